"""The rows to which every format is brought, from named fields or from a grid of cells with a header."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from ledger.files import limits
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count
from ledger.results import Notes

HEADER_WITHIN = 30  # rows
NumberedRow = tuple[int, list[Any]]
RowNumber = int | str  # as an editor or a spreadsheet shows it. With --rows, "3.2" is the second inside the third


class Fault(NamedTuple):
    """A row that cannot be used."""

    number: RowNumber
    error: LedgerError


@dataclass
class Sheet:
    name: str
    columns: dict[str, list[Any]]
    numbers: Sequence[RowNumber]
    notes: Notes = field(default_factory=Notes)
    faults: list[Fault] = field(default_factory=list)  # the rows that could not be parted into cells
    envelope: dict[str, Any] = field(default_factory=dict)  # the JSON object around the rows
    repeated: set[str] = field(default_factory=set)  # names that head more than one column
    separator: str | None = None  # of a CSV file
    sha256: str | None = None  # of the file, once any gzip is undone
    rows_path: str | None = None  # that --rows gave
    aliases: dict[str, str] = field(default_factory=dict)  # the dotted names that columns have besides, with --rows
    inherited: set[str] = field(default_factory=set)  # the columns that come from the rows' parents, with --rows

    def add_column(self, title: str, cells: list[Any]) -> None:
        if title in self.columns:
            self.repeated.add(title)
        else:
            self.columns[title] = cells

    def titles_like(self, name: str) -> list[str]:
        return [title for title in self.columns if plain_name(title) == plain_name(name)]


def plain_name(name: str) -> str:
    """A column's name with its case, padding and kind of separator ignored."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def header_fit(row: Iterable[Any], expected: set[str]) -> int:
    """How many of the expected plain names a row has."""
    return len({plain_name(cell) for cell in row if isinstance(cell, str)} & expected)


def empty_file(name: str) -> InputError:
    return InputError(f"{name} is empty. Check the step that made it.")


def from_objects(name: str, items: Sequence[Any], numbers: Sequence[RowNumber] | None = None) -> Sheet:
    objects = []
    their_numbers = []
    faults = []
    keys: dict[Any, Any] = {}  # of all the rows, in the order first met
    for number, item in zip(numbers or range(1, len(items) + 1), items, strict=True):
        if isinstance(item, dict | Mapping):  # the first is far quicker to ask about
            keys.update(item)
            objects.append(item)
            their_numbers.append(number)
        else:
            faults.append(
                Fault(number, InputError(f"{name}, row {number}: a row must be an object with named fields."))
            )
    limits.require_few_gaps(name, rows=len(objects), columns=len(keys), values=sum(map(len, objects)))
    return Sheet(name, {str(key): [item.get(key) for item in objects] for key in keys}, their_numbers, faults=faults)


def has_content(row: Iterable[Any]) -> bool:
    for cell in row:
        is_blank = cell is None or (isinstance(cell, str) and not cell.strip())
        if not is_blank:
            return True
    return False


def from_grid(name: str, grid: Iterable[NumberedRow], expected: set[str], *, rows_may_be_short: bool) -> Sheet:
    """The header is the row near the top with the most expected names. A title may stand above it."""
    filled = ((number, row) for number, row in grid if has_content(row))
    top = dict(islice(filled, HEADER_WITHIN))
    candidates = [number for number in top if number <= HEADER_WITHIN]
    if not candidates:
        raise empty_file(name)
    header_number = max(candidates, key=lambda number: header_fit(top[number], expected))
    header = ["" if cell is None else str(cell).strip() for cell in top[header_number]]
    while not header[-1]:
        header.pop()
    width = len(header)

    rows = []
    numbers = []
    faults = []
    for number, row in chain(top.items(), filled):
        if number < header_number or row == top[header_number]:  # files that were joined repeat their header
            continue
        if len(row) != width:
            # In a text file, such a row has had its values shifted, or was cut short.
            if has_content(row[width:]) or (len(row) < width and not rows_may_be_short):
                faults.append(Fault(number, _misfit(len(row), width).at(f"{name}, row {number}")))
                continue
            row = row[:width] + [None] * (width - len(row))
        rows.append(row)
        numbers.append(number)

    sheet = Sheet(name, {}, numbers, faults=faults)
    for position, title in enumerate(header):
        cells = [row[position] for row in rows]
        if title or has_content(cells):
            sheet.add_column(title or f"column {position + 1}", cells)
    if header_number != candidates[0]:
        sheet.notes.info(f"Took row {header_number} of {name} as the header, and ignored what is above it.")
    return sheet


def _misfit(cells: int, width: int) -> InputError:
    advice = "Give every column a name and every row each cell, and quote a value that holds the separator."
    return InputError(f"{count(cells, 'cell')} under {width} column names. {advice}")
