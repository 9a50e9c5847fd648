"""The ids in a file: reading them, making them up, and matching them to declared cases."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256

from ledger.files.table import Table
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring import cells
from ledger.store import index
from ledger.store.case_ids import CaseFinder, focus_on_questions
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace

_KEEP_ZEROS = "Save the ids as text, in whichever file lost it."
_LEADING_ZEROS = re.compile(r"(?<![0-9])(?<![0-9][.,])0+(?=[0-9])")


def read_ids(table: Table) -> list[str]:
    """Return the id of each row. That of a rejected row is ""."""
    names = table.reject_empty("id", table.parse("id", table.require("id", ' or --set id="{a}-{b}"'), cells.label))
    return [name or "" for name in names]


@dataclass
class CaseRows:
    """Rows whose ids each name a case, or a question at all its cutoffs."""

    table: Table
    ids: list[str]
    skip_unknown: bool
    lost_zero: str | None = field(default=None, init=False)  # what `by_case` has to say of ids that may have lost one

    @contextmanager
    def looked_up(self, workspace: Workspace) -> Iterator[Session]:
        """Open the ledger for reading, with these rows' cases in its state."""
        with Session(workspace, writable=False) as session:
            focus_on_questions(session, Scope(cases=self.ids))
            yield session

    def by_case(self, session: Session, splits: Collection[str] = ()) -> tuple[dict[Case, list[int]], list[int]]:
        """Return each declared case's rows, and the rows about no such case.

        A question that has cases in `splits` stands for those alone.
        """
        finder = CaseFinder(session.state)
        rows_of_case = defaultdict(list)
        unknown = []
        ambiguities = []
        for row in self.table.invalid.valid_rows():
            name = self.ids[row]
            try:
                cases = finder.named(name)
            except InputError as error:
                if not self.skip_unknown:
                    raise error.at(self.table.place(row, "id")) from None
                ambiguities.append(error.message)
                cases = []
            if len(cases) > 1:
                cases = [case for case in cases if case.split.name in splits] or cases
            for case in cases:
                rows_of_case[case].append(row)
            if not cases:
                if not self.skip_unknown:
                    raise self._not_declared(session, row)
                unknown.append(row)
        notes = self.table.sheet.notes
        if ambiguities:
            notes.warn(f"{count(len(ambiguities), 'row')} could be about several questions. First: {ambiguities[0]}")
        if near_misses := self._near_misses(session, {self.ids[row]: None for row in unknown}):
            name, declared = next(iter(near_misses.items()))
            others = f" So it is for {count(len(near_misses) - 1, 'more id')}." if len(near_misses) > 1 else ""
            self.lost_zero = f"{_lost_zero(name, declared)}{others} Such rows were skipped. {_KEEP_ZEROS}"
            notes.warn(self.lost_zero)
        return rows_of_case, unknown

    def _not_declared(self, session: Session, row: int) -> InputError:
        name = self.ids[row]
        message = f'case "{name}" is not declared. If it was left out, pass --skip-unknown. If not, declare it.'
        if declared := self._near_misses(session, [name]).get(name):
            message = f"{_lost_zero(name, declared)} {_KEEP_ZEROS} If it is another case, pass --skip-unknown."
        return InputError(message, Code.UNKNOWN_CASE).at(self.table.place(row, "id"))

    def _near_misses(self, session: Session, unknown: Iterable[str]) -> dict[str, str]:
        """Return, by unknown id, a declared one that no row names, and that differs from it only in leading zeros."""
        without_zeros = {_LEADING_ZEROS.sub("", name): name for name in unknown}
        if not without_zeros:
            return {}
        in_the_file = set(self.ids)
        near_misses = {}
        for case in (*session.state.cases, *index.ids_with(session.store, "")):
            for declared in (case, case.rpartition("@")[0]):
                name = without_zeros.get(_LEADING_ZEROS.sub("", declared))
                if name is not None and declared not in in_the_file and case not in in_the_file:
                    near_misses[name] = declared
        return near_misses

    def report(self, unknown: list[int], counts: dict[str, int], notes: Notes) -> None:
        """Add the file's notes, its invalid rows and its rows about no declared case to the result."""
        notes += self.table.sheet.notes
        self.table.invalid.report(counts, notes)
        counts["unknown"] = len(unknown)
        if names := dict.fromkeys(self.ids[row] for row in unknown):
            cases = count(len(names), "case that is", "cases that are")
            notes.info(f"Skipped {count(len(unknown), 'row')} about {cases} not declared: {some(names, 3)}.")


def _lost_zero(name: str, declared: str) -> str:
    return f'case "{name}" is not declared, but "{declared}" is, so a leading zero may have been lost.'


def duplicate_id_error(
    table: Table, name: str, rows: tuple[int, int], field: str, code: Code, advice: str = "Keep one of the two"
) -> InputError:
    """Return the error for two rows that have one id, but differ in this field."""
    return table.conflict(rows, field, describe_duplicate(table, name, rows[0], field), advice, code)


def describe_duplicate(table: Table, name: str, first_row: int, field: str) -> str:
    return f'id "{name}" is also at {table.place(first_row, field)}, with different content'


def content_id(*parts: str | None) -> str:
    """Return an id for something that came with none, from a hash of its content."""
    return sha256("\0".join(part or "" for part in parts).encode(errors="replace")).hexdigest()[:16]
