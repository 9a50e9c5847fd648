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

Grid = list[list[Any]]


def grids(raw: bytes, name: str, wanted: str | None) -> dict[str, Grid]:
    """The sheet that is wanted, or else every visible one, by title."""
    try:
        with ZipFile(io.BytesIO(raw)) as archive, warnings.catch_warnings(action="ignore"):
            # The streaming reader is far lighter, but knows nothing of merged cells.
            merged = any(b"mergeCell " in archive.read(part) for part in archive.namelist() if "sheets/" in part)
            saved, written = (_read(raw, wanted, merged, data_only) for data_only in (True, False))
    except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
        raise InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from None
    return {
        title: [[*map(_cell, *rows)] for rows in zip(grid, written[title], strict=True)]
        for title, grid in saved.items()
    }


def _read(raw: bytes, wanted: str | None, merged: bool, data_only: bool) -> dict[str, Grid]:
    found = {}
    for sheet in load_workbook(io.BytesIO(raw), read_only=not merged, data_only=data_only).worksheets:
        if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible"):
            if not merged:
                sheet.reset_dimensions()
            grid = found[sheet.title] = [[*map(_as_shown, row)] for row in sheet.iter_rows()]
            if merged:
                _fill_down(grid, sheet.merged_cells.ranges)
    return found


def _fill_down(grid: Grid, blocks: Any) -> None:
    """A merged cell holds for each row that it spans. A row with nothing of its own only adds height."""
    own = [any(cell is not None for cell in row) for row in grid]
    for block in blocks:
        for row in range(block.min_row, min(block.max_row, len(grid))):
            if own[row]:
                grid[row][block.min_col - 1] = grid[block.min_row - 1][block.min_col - 1]


def _as_shown(cell: Any) -> Any:
    """A number's format is part of what its author saw: 75% is not 0.75 percent, and the id 007 is not 7."""
    value = cell.value
    if type(value) not in (int, float):
        return value
    form = cell.number_format
    if "%" in form:
        scaled = "%" in re.sub(r'"[^"]*"|\\.', "", form)  # a quoted sign is only a suffix
        return f"{Decimal(repr(value)).scaleb(2 * scaled):f}%"
    return f"{int(value):0{len(form)}}" if re.fullmatch("00+", form) and value == int(value) else value


def _cell(value: Any, written: Any) -> Any:
    if value is None and written is not None and written != "":
        return "#FORMULA-WITH-NO-SAVED-VALUE"
    if isinstance(value, str):
        return text_of(value.encode(errors="replace"), "", "utf-8", [])
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, time | timedelta) else value
