"""Warnings of what no verdict rests on, but `show`, `brief` and exports do."""

from collections.abc import Sequence

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.state import State
from ledger.kernel.text import count
from ledger.store import lookup
from ledger.store.documents import documents_or_marks


class SideChecks:
    """They look at the events as a replay goes through them, so that none has to be kept or read again."""

    def __init__(self) -> None:
        self._has_lookups: bool | None = None
        self._seen = 0  # events
        self._with_changed_lookups: list[int] = []
        self._with_unreadable_evidence: list[int] = []

    def see(self, store: Store, state: State, events: Sequence[ev.Event]) -> None:
        if self._has_lookups is None:
            self._has_lookups = lookup.usable(store)
        if self._has_lookups:
            self._check_lookups(store, state, events)
        for event in events:
            if type(event["data"]) is ev.Fetched:
                try:
                    documents_or_marks(store, event["data"])
                except Unverified:
                    self._with_unreadable_evidence.append(event["seq"])

    def _check_lookups(self, store: Store, state: State, events: Sequence[ev.Event]) -> None:
        # The rows fit the events unless some are missing, and then the ledger fails, with no warnings.
        rows = store.lookups(first=self._seen, size=len(events))
        self._seen += len(events)
        for event, stored in zip(events, rows, strict=False):
            if stored != lookup.columns(state, event["data"]):
                self._with_changed_lookups.append(event["seq"])

    def warnings(self) -> list[Finding]:
        warnings = []
        if seqs := self._with_changed_lookups:
            message = f"{count(len(seqs), 'event')} with changed lookup columns, so `show` and `brief` may be wrong."
            warnings.append(Finding(Code.LOOKUP_CHANGED, message, seqs[0]))
        if seqs := self._with_unreadable_evidence:
            message = f"{count(len(seqs), 'event')} with a blob that does not hold the texts of the documents shown."
            warnings.append(Finding(Code.EVIDENCE_UNREADABLE, message, seqs[0]))
        return warnings
