"""What an agent is shown."""

from collections.abc import Callable, Iterable
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ledger.kernel.errors import InputError
from ledger.kernel.fields import KindName
from ledger.store.documents import SavedDocument, documents

if TYPE_CHECKING:  # a case's own process loads this module, and is spared these
    from ledger.kernel import events as ev
    from ledger.kernel.log.reader import Store
    from ledger.kernel.state import Case, SavedLookup

OF_A_RANGE = {"low", "high", "levels"}  # the fields of a brief that only a numeric case has


class Document(BaseModel, frozen=True):
    """`indexed_at` is None where the source reported no index time."""

    id: str
    text: str
    indexed_at: datetime | None
    title: str | None = None
    url: str | None = None


class Brief(BaseModel, frozen=True):
    """All that an agent is shown about a case. Only a numeric one has `low`, `high` and `levels`."""

    id: str
    question: str
    cutoff: date
    resolves: date | None
    kind: KindName
    options: tuple[str, ...]
    context: dict[str, Any]
    evidence: list[Document]
    low: float | None = None
    high: float | None = None
    levels: tuple[float, ...] = ()
    # A slot is no field, so the way back to the ledger is never copied, dumped or pickled.
    __slots__ = ("_search",)

    def search(self, query: str) -> list[Document]:
        """Search the run's source as of the cutoff. The search is recorded, and a repeated one is not sent."""
        search: Callable[[str], list[Document]] | None = getattr(self, "_search", None)
        if search is None:
            raise InputError("this brief cannot search: it takes a run that was given a source (--source).")
        return search(query)

    def _searching(self, search: Callable[[str], list[Document]]) -> "Brief":
        object.__setattr__(self, "_search", search)
        return self

    def to_dict(self) -> dict[str, Any]:
        """Without the fields that its kind lacks, so that a released program is given the JSON that it knows."""
        return self.model_dump(mode="json", exclude=None if self.levels else OF_A_RANGE)


def brief_of(
    store: "Store",
    case: "Case",
    searches: Iterable["SavedLookup"],
    read: Callable[["Store", "ev.Fetched"], list[SavedDocument]] = documents,
) -> Brief:
    """From a state with detail."""
    found = []
    for search in searches:
        assert search.data, "a state with detail keeps it"
        found.append(read(store, search.data))
    return brief_with(case, found)


def brief_with(case: "Case", found: list[list[SavedDocument]]) -> Brief:
    """With the documents of each of its searches. One that several of them found is shown once."""
    shown: dict[tuple[str, str], SavedDocument] = {}
    for of_one_search in found:
        for document in of_one_search:
            shown.setdefault((document.id, document.text), document)
    spec = case.spec
    return Brief.model_validate(  # which turns the texts of days and times into dates
        {
            "id": case.id,
            "question": spec.question,
            "cutoff": spec.cutoff,
            "resolves": spec.resolves,
            "kind": spec.kind,
            "options": spec.options,
            "low": spec.low,
            "high": spec.high,
            "levels": spec.levels,
            "context": spec.context or {},
            "evidence": list(shown.values()),
        },
        from_attributes=True,
    )


def in_cutoff_order(cases: Iterable["Case"]) -> list["Case"]:
    """The order in which briefs go out, since a later one can give away an earlier outcome."""
    return sorted(cases, key=lambda case: (case.spec.cutoff, case.id))
