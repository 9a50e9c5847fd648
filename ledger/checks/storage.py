"""Damage to the parts of the file that no verdict rests on, but `show`, `brief` and exports do.

Finding it takes every event, so only `audit` and `report` look for it.
"""

from collections.abc import Iterator, Sequence

from ledger.checks.registry import CheckScope, Observation, check
from ledger.checks.selection import Selection
from ledger.kernel import events as ev
from ledger.kernel.errors import Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.state import State
from ledger.kernel.text import count


class StorageScan:
    """Observes a replay, so that no event has to be kept or read again."""

    def __init__(self) -> None:
        self.changed_index: list[int] = []  # the events concerned
        self.unreadable_evidence: list[int] = []
        self._has_index: bool | None = None
        self._events_seen = 0

    def observe(self, store: Store, state: State, events: Sequence[ev.Event]) -> None:
        from ledger.store import documents, index  # `ledger verify` loads this module, and needs neither

        if self._has_index is None:
            self._has_index = index.usable(store)
        if self._has_index:
            # The rows line up with the events unless some are missing, and then the ledger fails, with no warnings.
            rows = index.stored_columns(store, self._events_seen, len(events))
            self._events_seen += len(events)
            for event, stored in zip(events, rows, strict=False):
                if stored != index.columns(state, event["data"]):
                    self.changed_index.append(event["seq"])
        for event in events:
            if type(event["data"]) is ev.Fetched:
                try:
                    documents.documents_or_marks(store, event["data"])
                except Unverified:
                    self.unreadable_evidence.append(event["seq"])


@check("lookup-changed", severity="warning", scope=CheckScope.RECORD, order=110)
def changed_index(selection: Selection) -> Iterator[Observation]:
    """Someone changed the unsigned columns that `show` and `brief` use to find events.

    `audit`, `sql`, `export` and `log` do not use those. Only `audit` and `report` look for this.
    """
    scan = selection.context.storage
    if scan is not None and scan.changed_index:
        events = count(len(scan.changed_index), "event")
        message = f"{events} with changed lookup columns, so `show` and `brief` may be wrong."
        yield Observation(message, scan.changed_index[0])


@check("evidence-unreadable", severity="warning", scope=CheckScope.RECORD, order=120)
def unreadable_evidence(selection: Selection) -> Iterator[Observation]:
    """A search's event lists documents whose texts are not in its blob.

    Only `audit` and `report` look for this.
    """
    scan = selection.context.storage
    if scan is not None and scan.unreadable_evidence:
        events = count(len(scan.unreadable_evidence), "event")
        message = f"{events} with a blob that does not hold the texts of the documents shown."
        yield Observation(message, scan.unreadable_evidence[0])
