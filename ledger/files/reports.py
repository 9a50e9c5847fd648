"""The cells `model`, `usage` and `transcript` of a file of predictions, and how many answers they stand for.

A column that only has such a name may mean something else. It never changes a prediction, nor gets a row refused.
"""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from ledger.files import cleanup
from ledger.files.predictions import Predictions
from ledger.files.table import REPORT_FIELDS, Table
from ledger.kernel import events as ev
from ledger.kernel.errors import InputError
from ledger.scoring import cells

_BLOB_NAME = re.compile("[0-9a-f]{64}")  # which is all that `export predictions` has of a transcript


class ReportedCells(NamedTuple):
    """What a file says of one answer."""

    row: int  # the first that says it
    cells: dict[str, Any]  # by field, without the empty ones


def report_columns(table: Table) -> dict[str, list[Any]]:
    """Return the cells of each of those fields that the file has."""
    columns = {}
    for field in REPORT_FIELDS:
        if table.is_explicit(field):
            columns[field] = table.require(field)
        elif table.has(field):
            try:
                if not _gives_another_field(table, field):
                    columns[field] = table.require(field)
            except InputError as error:  # several columns have the name
                table.sheet.notes.warn(f"no {field} was recorded. {error.message}")
    return columns


def _gives_another_field(table: Table, name: str) -> bool:
    """As with --map probability=model."""
    explicit = [*table.reading.map, *table.reading.set]
    return any(table.locate(source) == table.locate(name) for field in explicit for source in table.sources(field))


class ReportRows:
    def __init__(self, file: Predictions, columns: dict[str, list[Any]], *, counts_repeats: bool) -> None:
        """With `counts_repeats`, as in an average, a forecast that repeats another is an answer of its own."""
        self._file = file
        self._columns = columns
        self._counts_repeats = counts_repeats
        self.unclear: list[str] = []  # the cases whose rows do not show how often their usage was spent

    def cells_of(self, row: int) -> dict[str, Any]:
        given = {field: cleanup.unpack(column[row]) for field, column in self._columns.items()}
        return {field: cell for field, cell in given.items() if not _is_empty(cell)}

    def answers(self, rows: list[int], spec: ev.Declared) -> list[ReportedCells]:
        """Return an item for each answer that was obtained for these rows, even one of which they say nothing."""
        if len(rows) == 1:
            return [ReportedCells(rows[0], self.cells_of(rows[0]))]
        return [each for together in self._file.by_forecast(rows).values() for each in self._in(together, spec)]

    def _in(self, rows: list[int], spec: ev.Declared) -> list[ReportedCells]:
        """A forecast's rows may all repeat its report, leave it to one of them, or each have their own."""
        parts = {row: self._file.part_of(row, spec) for row in rows}
        rows_of_part = Counter(parts.values())
        given = [ReportedCells(row, self.cells_of(row)) for row in rows]
        if len(rows_of_part) > 1:
            given = _with_shared_cells(given)
        alike = defaultdict(list)
        for each in _without_echoes(given):
            alike[repr(sorted(each.cells.items()))].append(each)

        answers = []
        unknown = ReportedCells(rows[0], {})
        for same in alike.values():
            times_by_part = Counter(parts[each.row] for each in same)
            answers += same[: max(times_by_part.values()) if self._counts_repeats else 1]
            if "usage" in same[0].cells and 1 < len(times_by_part) < len(rows_of_part):
                self.unclear.append(spec.case)
                answers.append(unknown)
        forecasts = max(rows_of_part.values()) if self._counts_repeats else 1
        while len(answers) < forecasts:
            answers.append(unknown)
        return answers


def _is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        with suppress(ValueError):
            return cells.is_empty(cell) or _BLOB_NAME.fullmatch(cell) is not None
        return True  # a spreadsheet's error
    return cell is None or (isinstance(cell, list | dict) and not cell)


def _with_shared_cells(given: list[ReportedCells]) -> list[ReportedCells]:
    """Give all the rows of a forecast its model and its transcript, where it has just one."""
    shared = {}
    for field in ("model", "transcript"):
        filled = [each.cells[field] for each in given if field in each.cells]
        if len({repr(cell) for cell in filled}) == 1:
            shared[field] = filled[0]
    return [ReportedCells(row, shared | own) for row, own in given]


def _without_echoes(given: list[ReportedCells]) -> list[ReportedCells]:
    """Leave out the empty rows, and those with no usage that say no more than a row with one."""
    paid_for = [each.cells for each in given if "usage" in each.cells]
    said = {(field, repr(cell)) for own in paid_for for field, cell in own.items()}
    return [
        each
        for each in given
        if "usage" in each.cells or not said.issuperset((field, repr(cell)) for field, cell in each.cells.items())
    ]
