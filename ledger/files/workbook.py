"""The cells of an xlsx workbook, as its author saw them, through openpyxl's read-only mode.

That mode does not tell which cells are merged or which formulas have no saved value, so a scan of each worksheet's XML
comes first. The normal mode is no way out: as it loads, it makes an object for every cell of a merged range.
"""

import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse
from zipfile import BadZipFile, ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import ARC_CONTENT_TYPES, SHEET_MAIN_NS

from ledger.files import limits
from ledger.files.decode import normalize_text
from ledger.files.sheet import HEADER_WITHIN, NumberedRow, Sheet, from_grid, has_content, header_score
from ledger.kernel.errors import InputError
from ledger.kernel.text import some

_ROW = f"{{{SHEET_MAIN_NS}}}row"
_FORMULA = f"{{{SHEET_MAIN_NS}}}f"
_VALUE = f"{{{SHEET_MAIN_NS}}}v"
_MERGED_RANGE = f"{{{SHEET_MAIN_NS}}}mergeCell"
_NO_SAVED_VALUE = "#FORMULA-WITH-NO-SAVED-VALUE"  # which is read as an error cell


@dataclass
class _Layout:
    """What the scan of a worksheet finds. Rows and columns count from 1."""

    filled: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))  # by row, the columns with content
    unsaved_formulas: set[tuple[int, int]] = field(default_factory=set)
    merged: list[CellRange] = field(default_factory=list)

    @property
    def height(self) -> int:
        return max(self.filled, default=0)

    @property
    def width(self) -> int:
        return max(map(max, self.filled.values()), default=0)


@dataclass
class _Worksheet:
    rows: dict[int, dict[int, Any]]  # the values by row and column
    merged: list[CellRange]

    def header_score(self, expected: set[str]) -> int:
        top = [row for number, row in self.rows.items() if number <= HEADER_WITHIN]
        return max((header_score(row.values(), expected) for row in top), default=0)


def is_workbook(raw: bytes, name: str) -> bool:
    """Return whether a zip archive has the structure of an Office file. Raise InputError if it cannot be opened."""
    try:
        with ZipFile(io.BytesIO(raw)) as archive:
            return ARC_CONTENT_TYPES in archive.namelist()
    except (BadZipFile, NotImplementedError, ValueError):
        raise InputError(f"{name} is a damaged xlsx workbook or zip archive. Get it again.") from None


def read(raw: bytes, name: str, wanted: str | None, expected: set[str]) -> Sheet:
    """Return the worksheet that is wanted, or else the visible one whose header has the most expected names."""
    worksheets = _load(raw, name, wanted)
    if not worksheets:
        raise InputError(f'{name}: there is no sheet "{wanted}". Name one with --sheet.')
    scores = {title: worksheet.header_score(expected) for title, worksheet in worksheets.items()}
    best_score = max(scores.values())
    best = [title for title, score in scores.items() if score == best_score]
    if len(best) > 1:
        raise InputError(f"{name}: the sheets {some(best)} fit equally well. Name one with --sheet.")

    worksheet = worksheets[best[0]]
    width = max((max(row) for row in worksheet.rows.values()), default=0)
    values = sum(len(row) for row in worksheet.rows.values())
    limits.check_sparseness(name, rows=len(worksheet.rows), columns=width, values=values)
    _apply_merges(worksheet, name, width)
    return from_grid(name, _grid(worksheet), expected, rows_may_be_short=True)


def _load(raw: bytes, name: str, wanted: str | None) -> dict[str, _Worksheet]:
    with ZipFile(io.BytesIO(raw)) as archive:  # which never gives more of a member than its stated size
        limits.check_inflation(name, len(raw), sum(member.file_size for member in archive.infolist()))
    worksheets = {}
    cells = 0
    values = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            # This is what `load_workbook` does. `data_only` gives what formulas last gave.
            reader = ExcelReader(io.BytesIO(raw), read_only=True, data_only=True, keep_links=False)
            reader.read()
            paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
            for source in reader.wb.worksheets:
                if source.title == wanted or (wanted is None and source.sheet_state == "visible"):
                    with reader.archive.open(paths[source.title]) as xml:
                        layout = _scan(xml)
                    # openpyxl passes over every row, and pads each one that has cells to the full width.
                    cells += layout.height + len(layout.filled) * layout.width
                    values += sum(map(len, layout.filled.values()))
                    limits.check_workbook_cells(name, cells=cells, values=values)
                    worksheets[source.title] = _Worksheet(_values(source, layout), layout.merged)
    except (MemoryError, InputError):
        raise
    except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
        raise InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from None
    return worksheets


def _scan(xml: IO[bytes]) -> _Layout:
    layout = _Layout()
    number = 0
    for _, element in iterparse(xml):
        if element.tag == _ROW:
            previous = number
            number = int(float(element.get("r", previous + 1)))  # a row or a cell need not give its position
            if number <= previous:  # openpyxl would drop it in silence
                raise ValueError(f"row {number} is out of order")
            _scan_row(element, number, layout)
            element.clear()
        elif element.tag == _MERGED_RANGE:
            layout.merged.append(CellRange(element.attrib["ref"]))
    return layout


def _scan_row(row: Element, number: int, layout: _Layout) -> None:
    column = 0
    for cell in row:
        coordinate = cell.get("r")
        column = coordinate_to_tuple(coordinate)[1] if coordinate else column + 1
        if len(cell) == 0:  # it is only formatted
            continue
        layout.filled[number].append(column)
        if cell.find(_FORMULA) is not None:
            gave_an_empty_string = cell.get("t") == "str" and cell.find(_VALUE) is not None
            if not cell.findtext(_VALUE) and not gave_an_empty_string:
                layout.unsaved_formulas.add((number, column))


def _values(source: Any, layout: _Layout) -> dict[int, dict[int, Any]]:
    """Return the values by row and column. The range that a worksheet claims is often wrong, and is ignored."""
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    if not layout.filled:
        return {}
    for number, cells in enumerate(source.iter_rows(max_row=layout.height, max_col=layout.width), 1):
        for column in layout.filled.get(number, ()):
            cell = cells[column - 1]
            if has_content([cell.value]):
                rows[number][column] = _as_displayed(cell)
            elif (number, column) in layout.unsaved_formulas:
                rows[number][column] = _NO_SAVED_VALUE
    return dict(rows)


def _as_displayed(cell: Any) -> Any:
    """A number's format is part of what its author saw: 75% is not 0.75 percent, and the id 007 is not 7."""
    value = cell.value
    if isinstance(value, str):
        return normalize_text(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, time | timedelta):
        return str(value)
    if type(value) not in (int, float):
        return value
    number_format = cell.number_format
    if "%" in number_format:
        is_scaled = "%" in re.sub(r'"[^"]*"|\\.', "", number_format)  # a quoted sign is only a suffix
        return f"{Decimal(repr(value)).scaleb(2 if is_scaled else 0):f}%"
    if re.fullmatch("00+", number_format) and value == int(value):
        return f"{int(value):0{len(number_format)}}"
    return value


def _apply_merges(worksheet: _Worksheet, name: str, width: int) -> None:
    """A merged cell hides those under it, and holds for each row that it spans and that has a cell of its own."""
    rows = worksheet.rows
    numbers = sorted(rows)
    room = len(numbers) * width
    to_fill = []
    for merged in worksheet.merged:
        spanned = numbers[bisect_left(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)]
        columns = range(merged.min_col, min(merged.max_col, width) + 1)
        room -= len(spanned) * len(columns)
        if room < 0:
            raise InputError(f"{name} has merged cells that overlap. Save it again, or as CSV.")
        value = rows.get(merged.min_row, {}).get(merged.min_col)
        for column in columns:
            for number in spanned:
                if (number, column) != (merged.min_row, merged.min_col):
                    rows[number].pop(column, None)
        if value is not None:
            to_fill.append((spanned, merged.min_col, value))
    for spanned, column, value in to_fill:
        for number in spanned:
            if rows[number]:
                rows[number][column] = value


def _grid(worksheet: _Worksheet) -> Iterator[NumberedRow]:
    for number, row in sorted(worksheet.rows.items()):
        yield number, [row.get(column) for column in range(1, max(row, default=0) + 1)]
