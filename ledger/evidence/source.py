"""The interface of an evidence source, and a command's sources together with its settings for them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ledger.evidence.kinds import LOOKUP_KINDS, SEARCH, Kinds, LookupKind
from ledger.kernel.errors import InputError
from ledger.kernel.fields import AgentPins
from ledger.kernel.state import LookupSettings
from ledger.providers.rate_limit import RateLimiter
from ledger.results import Notes
from ledger.store.workspace import today


class Request(NamedTuple):
    """One lookup. Only a search has a `k` and a `recency`: for any other kind they are 0 and None."""

    kind: LookupKind[Any]
    query: str
    as_of: str
    k: int
    recency: str | None
    live: bool  # whether the day `as_of` has not ended yet


class Hit(NamedTuple):
    """One item of a reply. It is withheld from agents if `indexed_at` is after the cutoff."""

    id: str
    text: str
    indexed_at: str | None  # when all of it was available, as in "2025-03-01T12:00:00Z"
    title: str | None = None
    url: str | None = None
    fields: Mapping[str, Any] | None = None  # any further ones, as plain JSON


@dataclass
class Reply:
    """A source's answer to a request. With a `problem`, the lookup is degraded, unless it has `failed` altogether."""

    hits: list[Hit] = field(default_factory=list)
    problem: str | None = None
    failed: bool = False
    is_transient: bool = False  # the failure is transient, but outlasted the retries
    stopped_by: str | None = None  # the code of an error that would fail every request alike, such as spent credit
    raw: bytes | None = None  # a remote source's reply as it came. It is saved, so that it can be parsed again
    saved_from: str | None = None  # if this is a saved reply, the `Source.server` that first gave it


class Source:
    """Answers lookups of one kind.

    A remote source takes from the rate limiter for each request, and can `parse` its saved replies.
    """

    name: str
    kind: LookupKind[Any] = SEARCH
    is_remote = False
    price: float | None = None  # of a request, in US dollars, if that is known
    server = ""  # its address, if that is not the provider's own
    concurrency = 1
    corpus: str | None = None  # the SHA-256 of the local files that it reads
    reading: str | None = None  # the options with which its files or its hits are read, if any, as JSON
    own_settings = False  # whether its replies come with their own k and recency

    def as_answered(self, request: Request) -> Request:
        """Return the request with the k and recency that its reply will have."""
        return request

    def load(self) -> None:
        """Read the source's data. That can be slow, so it is put off until a lookup may be needed."""

    def prepare(self) -> None:
        """Raise now if no request could succeed."""

    def look_up(self, request: Request) -> Reply:
        """Answer a request. Several threads may call this at once."""
        raise NotImplementedError

    def parse(self, request: Request, raw: bytes) -> Reply:
        """Rebuild a reply from the `raw` that was saved for the same request."""
        raise NotImplementedError

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        """Tell the user what they should know before lookups as of these days are made."""

    def add_notes_on(self, notes: Notes, queries: list[str]) -> None:
        """Tell the user of any among these queries that nothing can ever answer. No agent is told."""

    def close(self) -> None:
        """Release connections and files."""


@dataclass(frozen=True)
class ConfiguredSource:
    """A source, with the settings that apply to every lookup of one command."""

    source: Source
    name: str | None  # the run's name for it. Its only source needs none
    limiter: RateLimiter
    k: int
    recency: str | None
    allows_live: bool

    def pins(self) -> dict[str, Any]:
        """The corpus is not pinned: it may grow between rounds."""
        pinned: dict[str, Any] = {"source": self.source.name, "k": self.k, "recency": self.recency}
        if self.source.reading is not None:
            pinned["reading"] = json.loads(self.source.reading)
        if self.source.kind != SEARCH:
            pinned["kind"] = self.source.kind.name
        return pinned

    def allows(self, cutoff: str) -> bool:
        """Whether lookups may be made as of this day yet.

        A live lookup can only show less than the cutoff allows. It is not made again once its day has ended.
        """
        return self.allows_live or cutoff < today()

    def request(self, query: str, as_of: str) -> Request:
        live = as_of >= today()
        if self.source.kind == SEARCH:
            return Request(SEARCH, query, as_of, self.k, self.recency, live)
        return Request(self.source.kind, query, as_of, k=0, recency=None, live=live)

    def settings(self, request: Request) -> LookupSettings:
        """Return the settings with which the lookup for this request is recorded."""
        source = self.source
        answered = source.as_answered(request)
        return LookupSettings(source.name, source.corpus, answered.k, answered.recency, request.live, self.name)


class Sources(list[ConfiguredSource]):
    """The sources that a run's agent can use. Either it has one with no name, or each has a name."""

    def pins(self, max_lookups: int | None) -> dict[str, Any]:
        """Return the settings that a run with these sources pins."""
        if self[0].name is None:
            return {"search": self[0].pins() | {"most": max_lookups}}
        return {"search": {"sources": [{"name": each.name} | each.pins() for each in self], "most": max_lookups}}

    def name_as_pinned(self, agent: AgentPins) -> None:
        """Give each source the name that the run pinned, which differs if the run began in format 1."""
        for each in self:
            each.source.name = agent.sources[each.name]["source"]

    def load(self) -> None:
        for each in self:
            with blamed(each.name):
                each.source.load()

    def close(self) -> None:
        for each in self:
            each.source.close()

    @property
    def requests_sent(self) -> int:
        return sum(each.limiter.sent for each in self)


@contextmanager
def blamed(name: str | None) -> Iterator[None]:
    """Have an error from inside the block say which of a run's sources it is about."""
    try:
        yield
    except InputError as error:
        if name is None:
            raise
        raise error.at(f'source "{name}"') from None


def pinned_kinds(agent: AgentPins) -> Kinds:
    """Return the kinds of lookup that a run's agent is offered, each with the names of its sources.

    No rule checks the pinned settings, so raise ValueError if they name anything but known kinds.
    """
    offered: dict[str, LookupKind[Any]] = {}
    for name, pinned in agent.sources.items():
        kind_name = str(pinned.get("kind", SEARCH.name))
        if kind_name not in LOOKUP_KINDS:
            raise ValueError("a kind of lookup that this release does not have")
        kind = offered.get(kind_name, LOOKUP_KINDS[kind_name])
        offered[kind_name] = kind if name is None else replace(kind, sources=(*kind.sources, name))
    return tuple(offered.values())
