"""Reading the documents that a saved lookup returned."""

from typing import TYPE_CHECKING, NamedTuple

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified

if TYPE_CHECKING:  # a case's own process loads this module, and is spared these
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


def documents(store: "Store", search: "ev.Fetched") -> list[SavedDocument]:
    """The event says which documents are shown. Its blob adds only their text, title and URL."""
    if search.texts is None:
        return []
    found = []
    try:
        for listed, body in zip(search.documents, jsontext.loads(store.blob(search.texts)), strict=True):
            document = SavedDocument(
                listed["id"], body["text"], listed["indexed_at"], body.get("title"), body.get("url")
            )
            if not isinstance(document.text, str) or not isinstance(document.title or document.url or "", str):
                raise TypeError("not a text")
            found.append(document)
    except (ValueError, KeyError, TypeError):
        raise Unverified(Code.BLOB_MISMATCH, f'blob {search.texts} is not the evidence of "{search.case}".') from None
    return found


def documents_or_marks(store: "Store", search: "ev.Fetched") -> list[SavedDocument]:
    """For a reader, and never for an agent: where a published copy withholds the texts, each is a mark that says so."""
    try:
        return documents(store, search)
    except Unverified as error:
        if error.code != Code.BLOB_WITHHELD:
            raise
    return [SavedDocument(listed["id"], WITHHELD, listed["indexed_at"], None, None) for listed in search.documents]
