"""The ids in a file: reading them, making them up, and matching them to declared cases."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

from ledger.files.table import Table
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case, State
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.scoring import cells
from ledger.store.case_ids import CaseFinder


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

    def by_case(self, state: State, splits: Collection[str] = ()) -> tuple[dict[Case, list[int]], list[int]]:
        """Return each declared case's rows, and the rows about no such case.

        A question that has cases in `splits` stands for those alone.
        """
        finder = CaseFinder(state)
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
                    message = (
                        f'case "{name}" is not declared. If it was left out, pass --skip-unknown. If not, declare it.'
                    )
                    raise InputError(message, Code.UNKNOWN_CASE).at(self.table.place(row, "id"))
                unknown.append(row)
        if ambiguities:
            self.table.sheet.notes.warn(
                f"{count(len(ambiguities), 'row')} could be about several questions. First: {ambiguities[0]}"
            )
        return rows_of_case, unknown

    def report(self, unknown: int, counts: dict[str, int], notes: Notes) -> None:
        """Add the file's notes, its invalid rows and the number of rows about no declared case to the result."""
        notes += self.table.sheet.notes
        self.table.invalid.report(counts, notes)
        counts["unknown"] = unknown
        if unknown:
            notes.info(f"Skipped {count(unknown, 'row')} about cases that are not declared.")


def duplicate_id_error(name: str, first: str, code: Code, advice: str = "Keep one of the two") -> InputError:
    """Return the error for an id that is also at the place `first`, with other content."""
    return InputError(f'id "{name}" is also at {first}, with different content. {advice}.', code)


def content_id(*parts: str | None) -> str:
    """Return an id for something that came with none, from a hash of its content."""
    return sha256("\0".join(part or "" for part in parts).encode(errors="replace")).hexdigest()[:16]
