"""The cells of an xlsx workbook, as its author saw them. Only those that hold something take time or memory."""

import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from ledger.files import limits
from ledger.files.decode import tidied
from ledger.files.sheet import HEADER_WITHIN, NumberedRow, Sheet, from_grid, has_content, header_fit
from ledger.kernel.errors import InputError
from ledger.kernel.text import some


@dataclass
class _Worksheet:
    rows: dict[int, dict[int, Any]]  # the values by row and column, which count from 1
    merged: list[Any]  # blocks of cells

    def fit(self, expected: set[str]) -> int:
        top = [row for number, row in self.rows.items() if number <= HEADER_WITHIN]
        return max((header_fit(row.values(), expected) for row in top), default=0)


class _CellParser(WorkSheetParser):
    """openpyxl's public readers make a cell for every gap up to the last formatted one, so this uses their parser."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if cell["value"] is None and element.find(FORMULA_TAG) is not None:
            gave_an_empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
            if not gave_an_empty_text:
                cell["value"] = "#FORMULA-WITH-NO-SAVED-VALUE"
        return cell


def read(raw: bytes, name: str, wanted: str | None, expected: set[str]) -> Sheet:
    """The sheet that is wanted, or else the visible one whose header fits best."""
    sheets = _worksheets(raw, name, wanted)
    if not sheets:
        raise InputError(f'{name}: there is no sheet "{wanted}". Name one with --sheet.')
    fits = {title: sheet.fit(expected) for title, sheet in sheets.items()}
    best_fit = max(fits.values())
    best = [title for title, fit in fits.items() if fit == best_fit]
    if len(best) > 1:
        raise InputError(f"{name}: the sheets {some(best)} fit equally well. Name one with --sheet.")

    sheet = sheets[best[0]]
    width = max((max(row) for row in sheet.rows.values()), default=0)
    values = sum(len(row) for row in sheet.rows.values())
    limits.require_few_gaps(name, rows=len(sheet.rows), columns=width, values=values)
    _apply_merges(sheet, name, width)
    return from_grid(name, _grid(sheet), expected, rows_may_be_short=True)


def _worksheets(raw: bytes, name: str, wanted: str | None) -> dict[str, _Worksheet]:
    with ZipFile(io.BytesIO(raw)) as archive:  # which never gives more of a member than its stated size
        limits.require_modest_inflation(name, len(raw), sum(member.file_size for member in archive.infolist()))
    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(io.BytesIO(raw), read_only=True, keep_links=False).worksheets:
                if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible"):
                    sheets[sheet.title] = _parsed(sheet)
    except MemoryError:
        raise
    except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
        raise InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from None
    return sheets


def _parsed(sheet: Any) -> _Worksheet:
    book = sheet.parent
    rows = {}
    with sheet._get_source() as source:
        parser = _CellParser(
            source,
            sheet._shared_strings,
            data_only=True,  # what formulas last gave
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            filled = [ReadOnlyCell(sheet, **cell) for cell in cells if has_content([cell["value"]])]
            if filled:
                rows[number] = {cell.column: _as_shown(cell) for cell in filled}
    return _Worksheet(rows, [] if parser.merged_cells is None else parser.merged_cells.mergeCell)


def _as_shown(cell: Any) -> Any:
    """A number's format is part of what its author saw: 75% is not 0.75 percent, and the id 007 is not 7."""
    value = cell.value
    if isinstance(value, str):
        return tidied(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, time | timedelta):
        return str(value)
    if type(value) not in (int, float):
        return value
    form = cell.number_format
    if "%" in form:
        is_scaled = "%" in re.sub(r'"[^"]*"|\\.', "", form)  # a quoted sign is only a suffix
        return f"{Decimal(repr(value)).scaleb(2 if is_scaled else 0):f}%"
    if re.fullmatch("00+", form) and value == int(value):
        return f"{int(value):0{len(form)}}"
    return value


def _apply_merges(sheet: _Worksheet, name: str, width: int) -> None:
    """A merged cell hides those under it, and holds for each row that it spans and that has a cell of its own."""
    numbers = sorted(sheet.rows)
    room = len(numbers) * width
    to_fill = []
    for block in sheet.merged:
        spanned = numbers[bisect_left(numbers, block.min_row) : bisect_right(numbers, block.max_row)]
        columns = range(block.min_col, min(block.max_col, width) + 1)
        room -= len(spanned) * len(columns)
        if room < 0:
            raise InputError(f"{name} has merged cells that overlap. Save it again, or as CSV.")
        value = sheet.rows.get(block.min_row, {}).get(block.min_col)
        for column in columns:
            for number in spanned:
                if (number, column) != (block.min_row, block.min_col):
                    sheet.rows[number].pop(column, None)
        if value is not None:
            to_fill.append((spanned, block.min_col, value))
    for spanned, column, value in to_fill:
        for number in spanned:
            if sheet.rows[number]:
                sheet.rows[number][column] = value


def _grid(sheet: _Worksheet) -> Iterator[NumberedRow]:
    for number, row in sorted(sheet.rows.items()):
        yield number, [row.get(column) for column in range(1, max(row, default=0) + 1)]
