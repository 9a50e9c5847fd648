"""Rows on their way into a ledger. A reader supplies them, and keeps the knowledge of where each came from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from ledger.files.table import Table
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.fields import LeftOut
from ledger.kernel.state import Case, State
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.scoring import cells
from ledger.store.case_ids import CaseFinder


class GivenOutcome(NamedTuple):
    value: Any  # None for an empty cell, or an annulled question
    resolved_on: str | None
    is_annulled: bool = False

    def agrees_with(self, value: Any, resolved_on: str | None) -> bool:
        """With a recorded outcome. A row with no `resolved_on` does not dispute the recorded one."""
        return self.value == value and self.resolved_on in (None, resolved_on)


def ids_in(table: Table) -> list[str]:
    """That of a rejected row is empty."""
    names = table.filled("id", table.parse("id", table.need("id", ' or --set id="{a}-{b}"'), cells.label))
    return [name or "" for name in names]


@dataclass
class Rows:
    """Rows that are each about a case, or about a question at all its cutoffs."""

    table: Table
    ids: list[str]
    skip_unknown: bool

    def by_case(self, state: State, splits: Collection[str] = ()) -> tuple[dict[Case, list[int]], list[int]]:
        """Each declared case's rows, and the rows about no such case.

        A question that has cases in `splits` stands for those alone.
        """
        finder = CaseFinder(state)
        rows_of_case = defaultdict(list)
        unknown = []
        doubts = []
        for row in self.table.invalid.others():
            name = self.ids[row]
            try:
                cases = finder.named(name)
            except InputError as error:
                if not self.skip_unknown:
                    raise error.at(self.table.place(row, "id")) from None
                doubts.append(error.message)
                cases = []
            if len(cases) > 1:
                cases = [case for case in cases if case.split.name in splits] or cases
            for case in cases:
                rows_of_case[case].append(row)
            if not cases:
                if not self.skip_unknown:
                    message = f'case "{name}" is not declared. Declare it, or pass --skip-unknown.'
                    raise InputError(message, Code.UNKNOWN_CASE).at(self.table.place(row, "id"))
                unknown.append(row)
        if doubts:
            self.table.sheet.notes.warn(
                f"{count(len(doubts), 'row')} could be about several questions. First: {doubts[0]}"
            )
        return rows_of_case, unknown

    def account(self, unknown: int, counts: dict[str, int], notes: Notes) -> None:
        """Pass on the reader's notes, and say which rows were invalid, and how many were about no declared case."""
        notes += self.table.sheet.notes
        self.table.invalid.account(counts, notes)
        counts["unknown"] = unknown
        if unknown:
            notes.info(f"Skipped {count(unknown, 'row')} about cases that are not declared.")


@dataclass
class Outcomes(Rows):
    """What a cell means depends on its case, so it is read once that is known."""

    read: Callable[[int, ev.Declared], GivenOutcome]
    edition_of: str | None = None  # the rows speak for every case whose id starts with this
    published: bool = False  # a benchmark's file, which also has outcomes that are new

    def of_rows(self, rows: list[int], spec: ev.Declared) -> GivenOutcome | None:
        """The one outcome that a case's rows give. None if they are rejected."""
        place = self.table.place
        try:
            outcome = self.read(rows[0], spec)
            for row in rows[1:]:
                other = self.read(row, spec)
                if (other.value, other.resolved_on) != (outcome.value, outcome.resolved_on):
                    raise twice(spec.case, place(rows[0], "outcome"), Code.OUTCOME_REPLACED).at(place(row, "outcome"))
        except InputError as error:
            self.table.invalid.reject(rows, error)
            return None
        return outcome

    def of_known_cases(
        self, state: State, counts: dict[str, int], notes: Notes
    ) -> Iterator[tuple[int, Case, GivenOutcome]]:
        """Each declared case once, between its row and its outcome. At the end, `counts` and `notes` are told."""
        rows_of_case, unknown = self.by_case(state)
        for case, rows in rows_of_case.items():
            if outcome := self.of_rows(rows, case.spec):
                yield rows[0], case, outcome
        self.account(len(unknown), counts, notes)


@dataclass(kw_only=True)
class Cases:
    table: Table
    specs: dict[int, ev.Declared]  # by row
    outcomes: Outcomes | None
    left_out: list[LeftOut]
    dropped: list[str]  # the file's columns that are not kept
    # A cutoff that depends on the day of reading. A case already declared with this one keeps it.
    earlier_cutoff: str | None


def twice(name: str, first: str, code: Code, advice: str = "Keep one of the two") -> InputError:
    return InputError(f'id "{name}" is also at {first}, with different content. {advice}.', code)


def content_id(*parts: str | None) -> str:
    """An id for something that came with none."""
    return sha256("\0".join(part or "" for part in parts).encode(errors="replace")).hexdigest()[:16]
