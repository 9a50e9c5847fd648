"""The interface of an evidence source, and a source together with a command's settings for it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ledger.evidence.kinds import LOOKUP_KINDS, SEARCH, Kinds, LookupKind, is_search_only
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


@dataclass
class Reply:
    """A source's answer to a request. With a `problem`, the lookup is degraded, unless it has `failed` altogether."""

    hits: list[Hit] = field(default_factory=list)
    problem: str | None = None
    failed: bool = False
    is_transient: bool = False  # the failure is transient, but outlasted the retries
    raw: bytes | None = None  # a paid source's reply as it came. It is saved, so that it can be parsed again
    saved_from: str | None = None  # if this is a saved reply, the `Source.server` that first gave it


class Source:
    """Answers lookups of the `kinds` that it serves, and is never asked for another kind.

    A paid source takes from the rate limiter for each request, and can `parse` its saved replies.
    """

    name: str
    kinds: Kinds = (SEARCH,)
    paid = False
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
        """Tell the user what they should know before searches as of these days are made."""

    def close(self) -> None:
        """Release connections and files."""


@dataclass(frozen=True)
class ConfiguredSource:
    """A source, with the settings that apply to every lookup of one command."""

    source: Source
    limiter: RateLimiter
    k: int
    recency: str | None
    allows_live: bool

    def pins(self, max_lookups: int | None) -> dict[str, Any]:
        """Return the settings that a run with this source pins. The corpus is not one: it may grow between rounds."""
        pinned: dict[str, Any] = {"source": self.source.name, "k": self.k, "recency": self.recency, "most": max_lookups}
        if not is_search_only(self.source.kinds):
            pinned["kinds"] = [kind.name for kind in self.source.kinds]
        return {"search": pinned}

    def name_as_pinned(self, agent: AgentPins) -> None:
        """Give the source the name that the run pinned, which differs if the run began in format 1."""
        assert agent.settings, "a run with a source pins it"
        self.source.name = agent.settings["search"]["source"]

    def allows(self, cutoff: str) -> bool:
        """Whether lookups may be made as of this day yet."""
        return self.allows_live or cutoff < today()

    def request(self, kind: LookupKind[Any], query: str, as_of: str) -> Request:
        live = as_of >= today()
        if kind == SEARCH:
            return Request(kind, query, as_of, self.k, self.recency, live)
        return Request(kind, query, as_of, k=0, recency=None, live=live)

    def settings(self, request: Request) -> LookupSettings:
        """Return the settings with which the lookup for this request is recorded."""
        answered = self.source.as_answered(request)
        return LookupSettings(self.source.name, self.source.corpus, answered.k, answered.recency, request.live)


def pinned_kinds(agent: AgentPins) -> Kinds:
    """Return the kinds of lookup that a run's agent is offered, as `ConfiguredSource.pins` recorded them.

    No rule checks the pinned settings, so raise ValueError if they name anything but known kinds.
    """
    settings = agent.settings or {}
    if "search" not in settings:
        return ()
    pinned = settings["search"]
    if not isinstance(pinned, dict) or "kinds" not in pinned:
        return (SEARCH,)
    try:
        return tuple(LOOKUP_KINDS[name] for name in pinned["kinds"])
    except (KeyError, TypeError):
        raise ValueError("a kind of lookup that this release does not have") from None
