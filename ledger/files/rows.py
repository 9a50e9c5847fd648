"""Rows on their way into a ledger. A reader supplies them, and keeps the knowledge of where each came from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ledger import cells
from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.state import Case, State
from ledger.errors import InputError
from ledger.files.table import Table
from ledger.results import Notes
from ledger.text import count
from ledger.writer.trajectories import CaseFinder

Place = Callable[[int, str], str]  # from a row's index and a field to: cases.csv, row 3, column "cutoff"


class GivenOutcome(NamedTuple):
    value: Any  # None for an empty cell
    resolved_on: str | None

    def agrees_with(self, value: Any, resolved_on: str | None) -> bool:
        """With a recorded outcome. A row with no `resolved_on` does not dispute the recorded one."""
        return self.value == value and self.resolved_on in (None, resolved_on)


def ids_in(table: Table) -> list[str]:
    return table.filled("id", table.parse("id", table.need("id", ' or --set id="{a}-{b}"'), cells.label))


@dataclass
class Rows:
    """Rows that are each about a case, or about a question at all its cutoffs."""

    ids: list[str]
    place: Place
    skip_unknown: bool
    notes: Notes

    def by_case(self, state: State, splits: Collection[str] = ()) -> tuple[dict[Case, list[int]], list[int]]:
        """Each declared case's rows, and the rows about no such case.

        A question that has cases in `splits` stands for those alone.
        """
        finder = CaseFinder(state)
        rows_of_case = defaultdict(list)
        unknown = []
        doubts = []
        for row, name in enumerate(self.ids):
            try:
                cases = finder.named(name)
            except InputError as error:
                if not self.skip_unknown:
                    raise error.at(self.place(row, "id")) from None
                doubts.append(error.message)
                cases = []
            if len(cases) > 1:
                cases = [case for case in cases if case.split.name in splits] or cases
            for case in cases:
                rows_of_case[case].append(row)
            if not cases:
                if not self.skip_unknown:
                    message = f'case "{name}" is not declared. Declare it, or pass --skip-unknown.'
                    raise InputError(message, Code.UNKNOWN_CASE).at(self.place(row, "id"))
                unknown.append(row)
        if doubts:
            self.notes.warn(f"{count(len(doubts), 'row')} could be about several questions. First: {doubts[0]}")
        return rows_of_case, unknown

    def account(self, unknown: int, counts: dict[str, int], notes: Notes) -> None:
        """Pass on the reader's notes, and say how many rows were about no declared case."""
        notes += self.notes
        counts["unknown"] = unknown
        if unknown:
            notes.info(f"Skipped {count(unknown, 'row')} about cases that are not declared.")


@dataclass
class Outcomes(Rows):
    """What a cell means depends on its case, so it is read once that is known."""

    read: Callable[[int, ev.Declared], GivenOutcome]
    edition_of: str | None = None  # the rows speak for every case whose id starts with this
    published: bool = False  # a benchmark's file, which also has outcomes that are new

    def of_known_cases(
        self, state: State, counts: dict[str, int], notes: Notes
    ) -> Iterator[tuple[int, Case, GivenOutcome]]:
        """Each declared case once, between its row and its outcome. At the end, `counts` and `notes` are told."""
        rows_of_case, unknown = self.by_case(state)
        for case, (first, *others) in rows_of_case.items():
            outcome = self.read(first, case.spec)
            for row in others:
                if self.read(row, case.spec) != outcome:
                    error = twice(case.id, self.place(first, "outcome"), Code.OUTCOME_REPLACED)
                    raise error.at(self.place(row, "outcome"))
            yield first, case, outcome
        self.account(len(unknown), counts, notes)


@dataclass(kw_only=True)
class Cases:
    specs: list[ev.Declared]
    place: Place
    outcomes: Outcomes | None
    notes: Notes
    dropped: list[str]  # the file's columns that are not kept
    # A cutoff that depends on the day of reading. A case already declared with this one keeps it.
    earlier_cutoff: str | None


def twice(name: str, first: str, code: Code, advice: str = "Keep one of the two") -> InputError:
    return InputError(f'id "{name}" is also at {first}, with different content. {advice}.', code)
