"""Reading the documents that a saved lookup returned."""

from typing import TYPE_CHECKING, Any, NamedTuple

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified

if TYPE_CHECKING:  # each case's process loads this module, and these are slow to import
    from ledger.kernel import events as ev
    from ledger.kernel.log.reader import Store

WITHHELD = "[withheld]"  # what a reader is shown for a text that a published copy leaves out


class SavedDocument(NamedTuple):
    """A document as the ledger holds it."""

    id: str
    text: str
    indexed_at: str | None
    title: str | None
    url: str | None
    fields: dict[str, Any]  # any further ones, from a user's own source

    def to_dict(self) -> dict[str, Any]:
        """Return it as an agent gets it. No further field can take the place of a standard one."""
        standard = self._asdict()
        del standard["fields"]
        return standard | {name: value for name, value in self.fields.items() if name not in standard}


def documents(store: "Store", event: "ev.Fetched") -> list[SavedDocument]:
    """Return a lookup's shown documents. The event says which they are, and its blob adds their content."""
    if event.texts is None:
        return []
    found = []
    try:
        for listed, body in zip(event.documents, jsontext.loads(store.blob(event.texts)), strict=True):
            document = SavedDocument(
                listed["id"],
                body["text"],
                listed["indexed_at"],
                body.get("title"),
                body.get("url"),
                dict(body.get("fields", {})),
            )
            if not isinstance(document.text, str) or not isinstance(document.title or document.url or "", str):
                raise TypeError("not a string")
            found.append(document)
    except (ValueError, KeyError, TypeError):
        raise Unverified(Code.BLOB_MISMATCH, f'blob {event.texts} is not the evidence of "{event.case}".') from None
    return found


def documents_or_marks(store: "Store", event: "ev.Fetched") -> list[SavedDocument]:
    """Like `documents`, but a text that a published copy withholds becomes a placeholder. Never use this for agents."""
    try:
        return documents(store, event)
    except Unverified as error:
        if error.code != Code.BLOB_WITHHELD:
            raise
    return [SavedDocument(listed["id"], WITHHELD, listed["indexed_at"], None, None, {}) for listed in event.documents]
