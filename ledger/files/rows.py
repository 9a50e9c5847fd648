"""Rows on their way into a ledger. A reader supplies them, and keeps the knowledge of where each came from."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.state import Case, State
from ledger.errors import InputError
from ledger.results import Notes
from ledger.running.predictions import CheckedPrediction
from ledger.text import count

T = TypeVar("T")
Place = Callable[[int, str], str]  # from a row's index and a field to: cases.csv, row 3, column "cutoff"


class GivenOutcome(NamedTuple):
    value: Any  # None for an empty cell
    resolved_on: str | None

    def agrees_with(self, value: Any, resolved_on: str | None) -> bool:
        """With a recorded outcome. A row with no `resolved_on` does not dispute the recorded one."""
        return self.value == value and self.resolved_on in (None, resolved_on)


@dataclass
class Rows(Generic[T]):
    """One value for each case. What a cell means depends on its case, so it is read once that is known."""

    ids: list[str]
    read: Callable[[int, ev.Declared], T]
    place: Place
    field: str  # the one that holds the values
    skip_unknown: bool = False
    edition_of: str | None = None  # the rows speak for every case whose id starts with this
    published: bool = False  # a benchmark's file, which also has outcomes that are new
    cites: bool = False
    notes: Notes = dataclasses.field(default_factory=Notes)

    def of_known_cases(
        self, state: State, counts: dict[str, int], notes: Notes, code_if_twice: Code
    ) -> Iterator[tuple[int, Case, T]]:
        """Each declared case once, between its row and its value. At the end, `counts` is told of the unknown ones."""
        first_seen: dict[str, tuple[int, T]] = {}
        unknown = 0
        notes += self.notes
        for row, name in enumerate(self.ids):
            case = state.cases.get(name)
            if case is None:
                if not self.skip_unknown:
                    message = f'case "{name}" is not declared. Declare it, or pass --skip-unknown.'
                    raise InputError(message, Code.UNKNOWN_CASE).at(self.place(row, "id"))
                unknown += 1
                continue
            value = self.read(row, case.spec)
            if name not in first_seen:
                first_seen[name] = (row, value)
                yield row, case, value
                continue
            first_row, first_value = first_seen[name]
            if value != first_value:
                raise twice(name, self.place(first_row, self.field), code_if_twice).at(self.place(row, self.field))
        counts["unknown"] = unknown
        if unknown:
            notes.info(f"Skipped {count(unknown, 'row')} about cases that are not declared.")


Outcomes = Rows[GivenOutcome]
Predictions = Rows[CheckedPrediction | None]  # None for an empty cell


@dataclass(kw_only=True)
class Cases:
    specs: list[ev.Declared]
    place: Place
    outcomes: Outcomes | None
    notes: Notes
    dropped: list[str]  # the file's columns that are not kept
    # A cutoff that depends on the day of reading. A case already declared with this one keeps it.
    earlier_cutoff: str | None


def twice(name: str, first: str, code: Code) -> InputError:
    return InputError(f'id "{name}" is also at {first}, with different content. Keep one of the two.', code)
