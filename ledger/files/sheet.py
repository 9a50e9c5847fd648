"""`Sheet`, the columns of raw cells that every parser gives, and how to build one from objects or from a grid."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ledger.files import limits
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count
from ledger.results import Notes

T = TypeVar("T")
HEADER_WITHIN = 30  # rows
BATCH_ROWS = 5_000  # at most, so that little is read past an invalid row
NumberedRow = tuple[int, list[Any]]
RowNumber = int | str  # as an editor or a spreadsheet shows it. With --rows, "3.2" is the second inside the third


class BadRow(NamedTuple):
    number: RowNumber
    error: LedgerError


@dataclass
class Sheet:
    """The rows of a file, or one batch of them, stored by column."""

    name: str
    columns: dict[str, list[Any]] = field(default_factory=dict)
    numbers: list[RowNumber] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    malformed: list[BadRow] = field(default_factory=list)  # the rows that could not be split into cells
    padding: int = 0  # how many cells are None because their row lacks the key
    envelope: dict[str, Any] = field(default_factory=dict)  # the JSON object around the rows
    repeated: set[str] = field(default_factory=set)  # names that head more than one column
    separator: str | None = None  # of a CSV file
    has_header: bool = False  # then no later row can bring another column
    is_part: bool = False  # of a file, whose other rows may show how to read these
    sha256: str | None = None  # of the file, once it is decompressed
    rows_path: str | None = None  # the value of --rows
    aliases: dict[str, str] = field(default_factory=dict)  # with --rows, the title that each dotted name stands for
    inherited: set[str] = field(default_factory=set)  # with --rows, the columns that come from the rows' parents

    def add_column(self, title: str, cells: list[Any]) -> None:
        if title in self.columns:
            self.repeated.add(title)
        else:
            self.columns[title] = cells

    def titles_like(self, name: str) -> list[str]:
        return [title for title in self.columns if normalize_name(title) == normalize_name(name)]

    def part(self, start: int, end: int) -> "Sheet":
        """Return a copy of the rows from one index up to another, with notes of its own."""
        columns = {title: cells[start:end] for title, cells in self.columns.items()}
        numbers = self.numbers[start:end]
        return replace(self, columns=columns, numbers=numbers, notes=Notes(), malformed=[], is_part=True)

    def extend(self, batch: "Sheet") -> None:
        """Append the file's next batch. A column that only one of the two has is padded with None."""
        titles = {**self.columns, **batch.columns}
        rows = len(self.numbers) + len(batch.numbers)
        values = self._value_count + batch._value_count
        limits.check_columns(self.name, len(titles))
        limits.check_sparseness(self.name, rows=rows, columns=len(titles), values=values)
        self.padding = rows * len(titles) - values
        for title in titles:
            if title not in self.columns:
                self.columns[title] = [None] * len(self.numbers)
            self.columns[title] += batch.columns.get(title) or [None] * len(batch.numbers)
        self.extend_without_cells(batch)

    def extend_without_cells(self, batch: "Sheet") -> None:
        """Append all of the next batch but its columns, for a caller that keeps those in its own way."""
        self.numbers += batch.numbers
        self.malformed += batch.malformed
        self.notes += batch.notes
        self.repeated |= batch.repeated
        self.sha256 = batch.sha256

    @property
    def _value_count(self) -> int:
        return len(self.numbers) * len(self.columns) - self.padding

    def check_row_sizes(self) -> None:
        """Raise InputError if the strings of a row are together over the limit. The message names the longest."""
        for number, *cells in zip(self.numbers, *self.columns.values(), strict=True):
            sizes = [len(cell) if type(cell) is str else 0 for cell in cells]
            if sum(sizes) > limits.MAX_ROW:
                title = list(self.columns)[sizes.index(max(sizes))]
                raise limits.row_too_large(f'{self.name}, row {number}, column "{title}"')


def normalize_name(name: str) -> str:
    """Return a column's name in a form that ignores its case, its padding and its kind of separator."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def header_score(row: Iterable[Any], expected: set[str]) -> int:
    """Return how many of the expected names, which are normalized, the row has."""
    return len({normalize_name(cell) for cell in row if isinstance(cell, str)} & expected)


def has_content(row: Iterable[Any]) -> bool:
    for cell in row:
        is_blank = cell is None or (isinstance(cell, str) and not cell.strip())
        if not is_blank:
            return True
    return False


def empty_file(name: str) -> InputError:
    return InputError(f"{name} is empty. Check the step that made it.")


def in_batches(rows: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch


def from_objects(name: str, items: Sequence[Any], numbers: Sequence[RowNumber] | None = None) -> Sheet:
    """Return a sheet with a row for each mapping, and a column for each key. Any other item is a malformed row."""
    sheet = Sheet(name)
    objects = []
    keys: dict[Any, Any] = {}  # of all the rows, in the order first met
    for number, item in zip(numbers or range(1, len(items) + 1), items, strict=True):
        if isinstance(item, dict | Mapping):  # the check for dict is far quicker
            keys.update(item)
            objects.append(item)
            sheet.numbers.append(number)
        else:
            error = InputError(f"{name}, row {number}: a row must be an object with named fields.")
            sheet.malformed.append(BadRow(number, error))
    values = sum(map(len, objects))
    limits.check_columns(name, len(keys))
    limits.check_sparseness(name, rows=len(objects), columns=len(keys), values=values)
    sheet.columns = {str(key): [item.get(key) for item in objects] for key in keys}
    sheet.padding = len(objects) * len(keys) - values
    return sheet


class Header:
    """The header of a grid of cells: the row near the top with the most expected names. A title may stand above it."""

    def __init__(self, name: str, top: Iterable[NumberedRow], expected: set[str]) -> None:
        candidates = {number: row for number, row in top if number <= HEADER_WITHIN and has_content(row)}
        if not candidates:
            raise empty_file(name)
        self._name = name
        self._number = max(candidates, key=lambda number: header_score(candidates[number], expected))
        self._row = candidates[self._number]
        self._titles = ["" if cell is None else str(cell).strip() for cell in self._row]
        while not self._titles[-1]:
            self._titles.pop()
        limits.check_columns(name, len(self._titles))

    def sheet_of(self, grid: Iterable[NumberedRow], *, rows_may_be_short: bool) -> Sheet:
        """Return a sheet of those of these rows that are below the header and not blank."""
        name = self._name
        width = len(self._titles)
        sheet = Sheet(name, has_header=True)
        rows = []
        has_rows_above = False
        for number, row in grid:
            if not has_content(row) or row == self._row:  # files that were concatenated repeat their header
                continue
            if number < self._number:
                has_rows_above = True
                continue
            if len(row) != width:
                # In a text file, such a row has had its values shifted, or was cut short.
                if has_content(row[width:]) or (len(row) < width and not rows_may_be_short):
                    sheet.malformed.append(BadRow(number, _wrong_width(len(row), width).at(f"{name}, row {number}")))
                    continue
                row = row[:width] + [None] * (width - len(row))
            rows.append(row)
            sheet.numbers.append(number)

        for position, title in enumerate(self._titles):
            cells = [row[position] for row in rows]
            if title or has_content(cells):
                sheet.add_column(title or f"column {position + 1}", cells)
        if has_rows_above:
            sheet.notes.info(f"Took row {self._number} of {name} as the header, and ignored what is above it.")
        return sheet


def _wrong_width(cells: int, width: int) -> InputError:
    advice = "Give every column a name and every row each cell, and quote a value that holds the separator."
    return InputError(f"{count(cells, 'cell')} under {width} column names. {advice}")
