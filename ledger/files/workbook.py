"""The cells of an xlsx workbook, as its author saw them."""

import io
import re
import warnings
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from ledger.errors import InputError
from ledger.files.decode import text_of
from ledger.files.sheet import Grid
from ledger.results import Notes


def grids(raw: bytes, name: str, wanted: str | None) -> dict[str, Grid]:
    """The sheet that is wanted, or else every visible one, by title."""
    try:
        with ZipFile(io.BytesIO(raw)) as archive, warnings.catch_warnings(action="ignore"):
            # The streaming reader is far lighter, but knows nothing of merged cells.
            merged = any(b"mergeCell " in archive.read(part) for part in archive.namelist() if "sheets/" in part)
            saved = _read(raw, wanted, merged=merged, data_only=True)  # what formulas last gave
            written = _read(raw, wanted, merged=merged, data_only=False)  # the formulas themselves
    except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
        raise InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from None
    sheets: dict[str, Grid] = {}
    for title in saved:
        sheets[title] = []
        for values, formulas in zip(saved[title], written[title], strict=True):
            sheets[title].append([_cell(value, formula) for value, formula in zip(values, formulas, strict=False)])
    return sheets


def _read(raw: bytes, wanted: str | None, *, merged: bool, data_only: bool) -> dict[str, Grid]:
    found = {}
    for sheet in load_workbook(io.BytesIO(raw), read_only=not merged, data_only=data_only).worksheets:
        if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible"):
            if not merged:
                sheet.reset_dimensions()  # the size that a file states is often wrong
            grid = [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
            if merged:
                _fill_down(grid, sheet.merged_cells.ranges)
            found[sheet.title] = grid
    return found


def _fill_down(grid: Grid, blocks: Any) -> None:
    """A merged cell holds for each row that it spans. A row with nothing of its own only adds height."""
    has_own_cells = [any(cell is not None for cell in row) for row in grid]
    for block in blocks:
        top = block.min_row - 1  # openpyxl counts from 1
        column = block.min_col - 1
        for row in range(top + 1, min(block.max_row, len(grid))):
            if has_own_cells[row]:
                grid[row][column] = grid[top][column]


def _as_shown(cell: Any) -> Any:
    """A number's format is part of what its author saw: 75% is not 0.75 percent, and the id 007 is not 7."""
    value = cell.value
    if type(value) not in (int, float):
        return value
    form = cell.number_format
    if "%" in form:
        is_scaled = "%" in re.sub(r'"[^"]*"|\\.', "", form)  # a quoted sign is only a suffix
        return f"{Decimal(repr(value)).scaleb(2 if is_scaled else 0):f}%"
    if re.fullmatch("00+", form) and value == int(value):
        return f"{int(value):0{len(form)}}"
    return value


def _cell(value: Any, written: Any) -> Any:
    if value is None and written is not None and written != "":
        return "#FORMULA-WITH-NO-SAVED-VALUE"
    if isinstance(value, str):
        return text_of(value.encode(errors="replace"), "", "utf-8", Notes())
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, time | timedelta) else value
