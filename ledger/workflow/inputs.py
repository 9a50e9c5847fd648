"""Rows on their way into a ledger. A reader supplies them, and keeps the knowledge of where each came from."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ledger.core import events as ev
from ledger.core.state import Case, State
from ledger.errors import InputError, count
from ledger.workflow.result import Result

T = TypeVar("T")
Place = Callable[[int, str], str]  # a row's index and a field, as "cases.csv, row 3, column "cutoff""


@dataclass
class Rows(Generic[T]):
    """One value for each case. What a cell means depends on its case, so it is read once that is known."""

    ids: list[str]
    read: Callable[[int, ev.Declared], T]
    place: Place
    field: str
    skip_unknown: bool = False
    edition_of: str | None = None  # the rows speak for every case whose id starts with this
    published: bool = False  # a benchmark's file, which also has outcomes that are new
    cites: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)

    def known(self, state: State, result: Result, code: str) -> Iterator[tuple[int, Case, T]]:
        """Each declared case once, with its row and value. `code` is for an id with two different values."""
        seen: dict[str, tuple[int, T]] = {}
        unknown = 0
        result.notes += self.notes
        for row, name in enumerate(self.ids):
            case = state.cases.get(name)
            if case is None:
                if not self.skip_unknown:
                    message = f'case "{name}" is not declared. Declare it, or pass --skip-unknown.'
                    raise InputError(message, "unknown-case").at(self.place(row, "id"))
                unknown += 1
                continue
            value = self.read(row, case.spec)
            if name not in seen:
                seen[name] = row, value
                yield row, case, value
            elif seen[name][1] != value:
                raise twice(name, self.place(seen[name][0], self.field), code).at(self.place(row, self.field))
        result.counts["unknown"] = unknown
        if unknown:
            result.notes.append(f"Skipped {count(unknown, 'row')} about cases that are not declared.")


Outcomes = Rows[tuple[Any, str | None]]  # the outcome, or None for an empty cell, and `resolved_on`
Predictions = Rows[dict[str, Any] | None]  # the fields of `prediction.committed`


@dataclass
class Cases:
    fields: list[dict[str, Any]]  # of `case.declared`
    place: Place
    outcomes: Outcomes | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    # A cutoff that depends on the day of reading. A case already declared with this one keeps it.
    earlier_cutoff: str | None = None


def twice(name: str, first: str, code: str) -> InputError:
    return InputError(f'id "{name}" is also at {first}, with different content. Keep one of the two.', code)
