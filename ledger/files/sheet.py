"""The rows to which every format is brought, from named fields or from a grid of cells with a header."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ledger.errors import InputError
from ledger.results import Notes
from ledger.text import count

HEADER_WITHIN = 30  # rows
Grid = list[list[Any]]


@dataclass
class Sheet:
    name: str
    columns: dict[str, list[Any]]
    numbers: Sequence[int]  # each row's number as an editor or a spreadsheet shows it
    notes: Notes = field(default_factory=Notes)
    envelope: dict[str, Any] = field(default_factory=dict)  # the JSON object around the rows
    repeated: set[str] = field(default_factory=set)  # names that head more than one column
    separator: str | None = None  # of a CSV file
    sha256: str | None = None  # of the file, once any gzip is undone


def plain_name(name: str) -> str:
    """A column's name with its case, padding and kind of separator ignored."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def header_fit(row: Iterable[Any], expected: set[str]) -> int:
    """How many of the expected plain names a row has."""
    return len({plain_name(cell) for cell in row if isinstance(cell, str)} & expected)


def empty_file(name: str) -> InputError:
    return InputError(f"{name} is empty. Check the step that made it.")


def from_objects(name: str, objects: Sequence[Any], numbers: Sequence[int] | None = None) -> Sheet:
    numbers = numbers or range(1, len(objects) + 1)
    keys: dict[Any, Any] = {}  # of all the rows, in the order first met
    for number, item in zip(numbers, objects, strict=True):
        if not isinstance(item, Mapping):
            raise InputError(f"{name}, row {number}: a row must be an object with named fields.")
        keys.update(item)
    return Sheet(name, {str(key): [item.get(key) for item in objects] for key in keys}, numbers)


def has_content(row: Iterable[Any]) -> bool:
    for cell in row:
        is_blank = cell is None or (isinstance(cell, str) and not cell.strip())
        if not is_blank:
            return True
    return False


def from_grid(name: str, grid: Grid, expected: set[str], *, rows_may_be_short: bool) -> Sheet:
    """The header is the row near the top with the most expected names. A title may stand above it."""
    candidates = [at for at, row in enumerate(grid[:HEADER_WITHIN]) if has_content(row)]
    if not candidates:
        raise empty_file(name)
    header_at = max(candidates, key=lambda at: header_fit(grid[at], expected))
    header = ["" if cell is None else str(cell).strip() for cell in grid[header_at]]
    while not header[-1]:
        header.pop()

    rows = []
    numbers = []
    for number, row in enumerate(grid[header_at + 1 :], start=header_at + 2):
        if not has_content(row) or row == grid[header_at]:  # files that were joined repeat their header
            continue
        if len(row) != len(header):
            row = _fitted(f"{name}, row {number}", row, len(header), may_be_short=rows_may_be_short)
        rows.append(row)
        numbers.append(number)

    sheet = Sheet(name, {}, numbers)
    for position, title in enumerate(header):
        cells = [row[position] for row in rows]
        if title in sheet.columns:
            sheet.repeated.add(title)
        elif title or has_content(cells):
            sheet.columns[title or f"column {position + 1}"] = cells
    if header_at != candidates[0]:
        sheet.notes.info(f"Took row {header_at + 1} of {name} as the header, and ignored what is above it.")
    return sheet


def _fitted(place: str, row: list[Any], width: int, *, may_be_short: bool) -> list[Any]:
    """In a text file, a row with too few or too many cells has had its values shifted, or was cut short."""
    if has_content(row[width:]) or (len(row) < width and not may_be_short):
        advice = "Give every column a name and every row each cell, and quote a value that holds the separator."
        raise InputError(f"{place}: {count(len(row), 'cell')} under {width} column names. {advice}")
    return row[:width] + [None] * (width - len(row))
