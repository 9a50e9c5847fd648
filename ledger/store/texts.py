"""Free text that an agent or a server wrote: a rationale, a failure's message, or a lookup's problem.

It is stored in a blob, so that a published copy can withhold it. Before format 3, it was in the event itself.
"""

from typing import Any

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified
from ledger.kernel.log.reader import Store
from ledger.store.documents import WITHHELD
from ledger.store.transaction import Transaction


def stored(tx: Transaction, text: str | None) -> str | None:
    """Store the text as a blob, and return the hash by which an event names it."""
    return tx.blob(text.encode(errors="replace")) if text else None


def rationale_of(store: Store, data: ev.Committed) -> str | None:
    return _read(store, data.rationale_blob) or data.rationale


def message_of(store: Store, data: ev.Failed) -> str:
    return _read(store, data.message_blob) or data.message or ""


def problem_of(store: Store, data: ev.Fetched) -> str | None:
    return _read(store, data.problem_blob) or data.problem


def filled_in(store: Store, event: Any) -> Any:
    """Return an event's JSON, with each such text in the field that it had before format 3."""
    data = event["data"]
    names = [name for name in ("rationale", "message", "problem") if isinstance(data.get(f"{name}_blob"), str)]
    return event | {"data": data | {name: _read(store, data[f"{name}_blob"]) for name in names}}


def _read(store: Store, name: str | None) -> str | None:
    if name is None:
        return None
    try:
        return store.blob(name).decode(errors="replace")
    except Unverified as error:
        if error.code != Code.BLOB_WITHHELD:
            raise
    return WITHHELD
