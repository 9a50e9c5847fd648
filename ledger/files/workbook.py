"""The cells of an xlsx workbook, as its author saw them, a batch of rows at a time.

openpyxl parses the cells and their formats. Neither of its own ways to load a worksheet will do: the normal one makes
an object for every cell of a merged range, and the read-only one knows of no merged cell and no formula without a saved
value. Both may pass over a whole worksheet, and all its strings, before they give its first row.
"""

import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice, takewhile
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.xml.constants import MAX_ROW, SHARED_STRINGS, SHEET_MAIN_NS

from ledger.files import limits
from ledger.files.decode import normalize_text
from ledger.files.sheet import HEADER_WITHIN, Header, NumberedRow, Sheet, empty_file, has_content, header_score
from ledger.kernel.errors import InputError
from ledger.kernel.text import some

_ROW = f"{{{SHEET_MAIN_NS}}}row"
_CELL = f"{{{SHEET_MAIN_NS}}}c"
_FORMULA = f"{{{SHEET_MAIN_NS}}}f"
_VALUE = f"{{{SHEET_MAIN_NS}}}v"
_STRING = f"{{{SHEET_MAIN_NS}}}si"
_MERGED_RANGE = re.compile(rb"""mergeCell(?<=[<:]mergeCell)\s[^<>]*?\bref\s*=\s*["']([^"'<>]*)""")
_NO_SAVED_VALUE = "#FORMULA-WITH-NO-SAVED-VALUE"  # which is read as an error cell
_BATCH_CELLS = 20_000

_Row = dict[int, Any]  # the values by column. Rows and columns count from 1


def read(raw: bytes, name: str, wanted: str | None, expected: set[str]) -> Iterator[Sheet]:
    """Yield the rows of the worksheet that is wanted, or else of the visible one whose header fits best."""
    with _unreadable_as_error(name):
        book = _Workbook(raw, name)
        path = _choose(book, wanted, expected)
        merges = _Merges(name, book.merged_ranges(path))
    rows = book.rows(path)
    header = None
    height = width = values = 0
    while True:
        with _unreadable_as_error(name):
            batch = _next_batch(rows)
        if not batch:
            break
        height += len(batch)
        width = max(width, *map(max, batch.values()))
        values += sum(map(len, batch.values()))
        limits.check_sparseness(name, rows=height, columns=width, values=values)
        merges.apply(batch, width)
        header = header or Header(name, _grid(batch), expected)
        yield header.sheet_of(_grid(batch), rows_may_be_short=True)
    if header is None:
        raise empty_file(name)


@contextmanager
def _unreadable_as_error(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MemoryError, InputError):
        raise
    except Exception as error:  # openpyxl raises whatever its zip and XML parsers do
        raise InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from None


def _choose(book: "_Workbook", wanted: str | None, expected: set[str]) -> str:
    """Return the path of the worksheet to read."""
    scores = {}
    for title, path in book.paths.items():
        if title == wanted or (wanted is None and title not in book.hidden):
            top = takewhile(lambda row: row[0] <= HEADER_WITHIN, book.rows(path))
            scores[title] = max((header_score(row.values(), expected) for _, row in top), default=0)
    if not scores:
        raise InputError(f'{book.name}: there is no sheet "{wanted}". Name one with --sheet.')
    best_score = max(scores.values())
    best = [title for title, score in scores.items() if score == best_score]
    if len(best) > 1:
        raise InputError(f"{book.name}: the sheets {some(best)} fit equally well. Name one with --sheet.")
    return book.paths[best[0]]


def _next_batch(rows: Iterator[tuple[int, _Row]]) -> dict[int, _Row]:
    """Return the next rows that have a value. The first batch has every row that could be the header."""
    batch = {}
    cells = 0
    for number, row in rows:
        if row:
            batch[number] = row
            cells += max(row)
        if cells >= _BATCH_CELLS and number >= HEADER_WITHIN:
            break
    return batch


def _grid(rows: dict[int, _Row]) -> Iterator[NumberedRow]:
    for number, row in rows.items():
        yield number, [row.get(column) for column in range(1, max(row, default=0) + 1)]


class _Workbook:
    def __init__(self, raw: bytes, name: str) -> None:
        self.name = name
        reader: Any = ExcelReader(io.BytesIO(raw), keep_links=False)
        self._archive = reader.archive  # which never gives more of a member than its stated size
        limits.check_inflation(name, len(raw), sum(member.file_size for member in self._archive.infolist()))
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(self._archive, reader.wb)
        self._book = reader.wb
        part = reader.package.find(SHARED_STRINGS)
        self._strings = _SharedStrings(iter(()) if part is None else self._strings_at(part.PartName[1:]))
        self.paths: dict[str, str] = {}  # of the worksheets, by title
        self.hidden: set[str] = set()
        for sheet, relation in reader.parser.find_sheets():
            if relation.target in reader.valid_files and "chartsheet" not in relation.Type:
                self.paths[sheet.name] = relation.target
                if sheet.state != "visible":
                    self.hidden.add(sheet.name)

    def _strings_at(self, path: str) -> Iterator[str]:
        with self._archive.open(path) as xml:
            for _, element in iterparse(xml):
                if element.tag == _STRING:
                    text: Any = Text.from_tree(element)  # type: ignore[arg-type]
                    yield text.content.replace("x005F_", "")  # the escape of an underscore
                    element.clear()

    def merged_ranges(self, path: str) -> list[CellRange]:
        """They are listed after the last row. A search of the bytes gets there without parsing every cell."""
        ranges = []
        unfinished = b""
        with self._archive.open(path) as xml:
            while chunk := xml.read(limits.MIB):
                whole_tags, _, unfinished = (unfinished[-limits.MIB :] + chunk).rpartition(b">")
                ranges += [CellRange(found.decode()) for found in _MERGED_RANGE.findall(whole_tags)]
        return ranges

    def rows(self, path: str) -> Iterator[tuple[int, _Row]]:
        """Yield each row with its number. The range that a worksheet claims is often wrong, and is ignored."""
        book = self._book
        worksheet = Worksheet(book)  # through which a cell finds its format
        with self._archive.open(path) as xml:
            parser: Any = WorkSheetParser(
                xml,
                self._strings,
                data_only=True,  # what formulas last gave
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            previous = 0
            cells_in_row = 0
            for _, element in iterparse(xml):
                if element.tag == _CELL:
                    cells_in_row += 1
                    limits.check_columns(self.name, cells_in_row)
                elif element.tag == _ROW:
                    if not any(map(len, element)):  # its cells are only formatted
                        del element[:]
                    number, cells = parser.parse_row(element)
                    if number <= previous:
                        raise ValueError(f"row {number} is out of order")
                    if number > MAX_ROW:
                        raise ValueError(f"it goes past row {MAX_ROW:,}, the last that a worksheet can have")
                    yield number, _values(worksheet, element, cells)
                    element.clear()
                    previous = number
                    cells_in_row = 0


class _SharedStrings:
    """The strings to which cells refer by number. They are read only as far as they are needed."""

    def __init__(self, strings: Iterator[str]) -> None:
        self._unread = strings
        self._read: list[str] = []

    def __getitem__(self, number: int) -> str:
        self._read += islice(self._unread, max(number + 1 - len(self._read), 0))
        return self._read[number]


def _values(worksheet: Any, elements: Element, cells: list[dict[str, Any]]) -> _Row:
    row = {}
    for element, cell in zip(elements, cells, strict=True):
        if has_content([cell["value"]]):
            row[cell["column"]] = _as_displayed(ReadOnlyCell(worksheet, **cell))
        elif element.find(_FORMULA) is not None:
            gave_an_empty_string = element.get("t") == "str" and element.find(_VALUE) is not None
            if not element.findtext(_VALUE) and not gave_an_empty_string:
                row[cell["column"]] = _NO_SAVED_VALUE
    return row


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


class _Merges:
    """A merged cell hides those under it, and holds for each row that it spans and that has a cell of its own."""

    def __init__(self, name: str, ranges: list[CellRange]) -> None:
        self._name = name
        self._ahead = sorted(ranges, key=lambda merged: merged.min_row, reverse=True)
        self._begun: list[tuple[CellRange, Any]] = []  # each with its value

    def apply(self, rows: dict[int, _Row], width: int) -> None:
        """Change the worksheet's next rows."""
        numbers = list(rows)
        while self._ahead and self._ahead[-1].min_row <= numbers[-1]:
            merged = self._ahead.pop()
            self._begun.append((merged, rows.get(merged.min_row, {}).get(merged.min_col)))
        room = len(numbers) * width
        to_fill = []
        for merged, value in self._begun:
            spanned = numbers[bisect_left(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)]
            columns = range(merged.min_col, min(merged.max_col, width) + 1)
            room -= len(spanned) * len(columns)
            if room < 0:
                raise InputError(f"{self._name} has merged cells that overlap. Save it again, or as CSV.")
            for number in spanned:
                for column in columns:
                    if (number, column) != (merged.min_row, merged.min_col):
                        rows[number].pop(column, None)
            if value is not None:
                to_fill.append((spanned, merged.min_col, value))
        for spanned, column, value in to_fill:
            for number in spanned:
                if rows[number]:
                    rows[number][column] = value
        self._begun = [(merged, value) for merged, value in self._begun if merged.max_row > numbers[-1]]
