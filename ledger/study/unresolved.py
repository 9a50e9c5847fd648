"""Naming the cases for which a file has a row, but no outcome."""

from dataclasses import dataclass, field

from ledger.core.state import Case
from ledger.files.rows import GivenOutcome
from ledger.results import Notes
from ledger.text import count, some


@dataclass
class Unresolved:
    empty: list[str] = field(default_factory=list)
    annulled: list[str] = field(default_factory=list)

    def add(self, case: Case, given: GivenOutcome) -> None:
        if given.is_annulled:
            self.annulled.append(case.id)
        else:
            self.empty.append(case.id)

    def account(self, counts: dict[str, int], cases: dict[str, list[str]], notes: Notes) -> None:
        if self.empty:
            cases["empty"] = self.empty
            notes.info(f"The outcome is empty, and so unresolved, for {_named(self.empty)}.")
        if self.annulled:
            cases["annulled"] = self.annulled
            counts["annulled"] = len(self.annulled)
            notes.info(f"The outcome is annulled, and so unresolved, for {_named(self.annulled)}.")


def _named(ids: list[str]) -> str:
    return f"{count(len(ids), 'case')}: {some(ids, 10)}"
