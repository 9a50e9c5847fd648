"""A brief: what an agent is shown about a case, and the lookups that it can make."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import TYPE_CHECKING, Any, Protocol, overload

from pydantic import BaseModel, PrivateAttr

from ledger.evidence.kinds import EVERY_NAME, PAGE, SEARCH, SERIES, Document, Kinds, Lookup, R
from ledger.kernel.errors import InputError
from ledger.kernel.fields import KindName
from ledger.kernel.text import some
from ledger.store.documents import SavedDocument, documents

if TYPE_CHECKING:  # each case's process loads this module, and these are slow to import
    from ledger.kernel import events as ev
    from ledger.kernel.log.reader import Store
    from ledger.kernel.state import Case, SavedLookup

NUMERIC_FIELDS = {"low", "high", "levels"}  # the fields of a brief that only a numeric case has


class Lookups(Protocol):
    """What answers a brief's lookups: the run's source, the gateway, or the record."""

    kinds: Kinds  # those that the agent is offered

    def look_up(self, lookup: Lookup[R]) -> R: ...


class Brief(BaseModel, frozen=True):
    """Everything that an agent is shown about a case. Only a numeric case has `low`, `high` and `levels`."""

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
    # What `fetch` saved of other kinds than searches, by kind and then by query. It is in `evidence` too.
    _fetched: dict[str, dict[str, list[Document]]] = PrivateAttr(default_factory=dict)
    # A slot is not a field, so the connection to the ledger is never copied, dumped or pickled.
    __slots__ = ("_lookups",)

    def search(self, query: str, *, source: str | None = None, k: int | None = None) -> list[Document]:
        """Search as of the cutoff. The search is recorded, and a repeated one is not sent.

        `source` is one of the run's, by default the first that can be searched. `k` can only lower the run's own.

        Like every lookup, it blocks. Async code should call it through `asyncio.to_thread`.
        """
        return look_up(self, Lookup(SEARCH, query, source, k)).documents

    @overload
    def series(self, name: str, *, source: str | None = None) -> list[tuple[date, float]]: ...
    @overload
    def series(self, *, source: str | None = None) -> list[str]: ...
    def series(self, name: str = EVERY_NAME, *, source: str | None = None) -> list[tuple[date, float]] | list[str]:
        """Return a series as it stood at the end of the cutoff day, oldest first. With no name, list the names then."""
        if name == EVERY_NAME and SERIES not in offered_kinds(self) and SERIES.name in self._fetched:
            return sorted(query for query, found in self._fetched[SERIES.name].items() if found)
        result = look_up(self, Lookup(SERIES, name, source))
        return result.names if name == EVERY_NAME else result.points

    def page(self, title: str, *, source: str | None = None) -> str | None:
        """Return the text of a Wikipedia page's last revision by the cutoff, or None if there was no such page."""
        page = look_up(self, Lookup(PAGE, title, source)).page
        return None if page is None else page.text

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON that a program is given. It has the numeric fields only if the case is numeric."""
        return self.model_dump(mode="json", exclude=None if self.levels else NUMERIC_FIELDS)


def with_lookups(brief: Brief, lookups: Lookups) -> Brief:
    """Let the brief make lookups, and return it."""
    object.__setattr__(brief, "_lookups", lookups)
    return brief


def lookups_of(brief: Brief) -> Lookups | None:
    return getattr(brief, "_lookups", None)


def offered_kinds(brief: Brief) -> Kinds:
    lookups = lookups_of(brief)
    return () if lookups is None else lookups.kinds


def look_up(brief: Brief, lookup: Lookup[R]) -> R:
    """Make a lookup as of the brief's cutoff. Every way in which an agent can make one leads here.

    If the run has no source for it, what `fetch` put in the brief can answer it.
    """
    kind = lookup.kind
    lookups = lookups_of(brief)
    if lookups is not None and kind in lookups.kinds:
        return lookups.look_up(lookup)
    if fetched := brief._fetched.get(kind.name):
        if lookup.query not in fetched:
            raise InputError(f"this run's source serves no {kind.noun}, and the brief has only {some(fetched)}.")
        return kind.result.from_documents(fetched[lookup.query])
    if lookups is None:
        cannot = "search" if kind == SEARCH else f"make a {kind.noun}"
        raise InputError(f"this brief cannot {cannot}: it takes a run that was given a source (--source).")
    raise InputError(f"this run's source serves no {kind.noun}. Add a --source that does.")


def brief_of(
    store: "Store",
    case: "Case",
    lookups: Iterable["SavedLookup"],
    read: Callable[["Store", "ev.Fetched"], list[SavedDocument]] = documents,
) -> Brief:
    """Return the case's brief, with the documents of these lookups. They must come from a state with detail."""
    found = []
    for lookup in lookups:
        assert lookup.data, "a state with detail keeps it"
        found.append((lookup.data, read(store, lookup.data)))
    return brief_with(case, found)


def brief_with(case: "Case", found: list[tuple["ev.Fetched", list[SavedDocument]]]) -> Brief:
    """Return the case's brief, given each lookup's documents. A document that several of them found is shown once."""
    shown: dict[tuple[str, str], Document] = {}
    fetched: dict[str, dict[str, list[Document]]] = {}
    for event, saved in found:
        of_one_lookup = [Document.model_validate(document.to_dict()) for document in saved]
        for document in of_one_lookup:
            shown.setdefault((document.id, document.text), document)
        if event.kind != SEARCH.name and event.status != "failed":
            fetched.setdefault(event.kind, {})[event.query] = of_one_lookup
    spec = case.spec
    brief = Brief.model_validate(  # which parses the days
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
        }
    )
    brief._fetched.update(fetched)
    return brief


def in_cutoff_order(cases: Iterable["Case"]) -> list["Case"]:
    """Sort cases into the order in which agents get them, since a later brief can give away an earlier outcome."""
    return sorted(cases, key=cutoff_order)


def cutoff_order(case: "Case") -> tuple[str, str]:
    return case.spec.cutoff, case.id
