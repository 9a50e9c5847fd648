"""What an evidence source is."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ledger.kernel.fields import AgentPins
from ledger.kernel.state import LookupSettings
from ledger.providers.rate_limit import Meter
from ledger.results import Notes
from ledger.store.workspace import today


class Request(NamedTuple):
    query: str
    as_of: str
    k: int
    recency: str | None
    live: bool  # whether its day has yet to end


class Hit(NamedTuple):
    id: str
    text: str
    indexed_at: str | None
    title: str | None = None
    url: str | None = None


@dataclass
class Reply:
    """With a `problem`, the search is degraded, or else `failed`. `raw` is saved, to be parsed again."""

    hits: list[Hit] = field(default_factory=list)
    problem: str | None = None
    failed: bool = False
    is_transient: bool = False  # of a failure that outlasted the retries
    raw: bytes | None = None
    saved_from: str | None = None  # the server of a reply that was not sent for again


class Source:
    """A paid source takes from the meter for each request, and can `parse` its saved replies."""

    name: str
    paid = False
    server = ""  # its address, if that is not the provider's own
    concurrency = 1
    corpus: str | None = None  # the SHA-256 of the local files that it searches
    reading: str | None = None  # the options with which those were read, if any, as JSON
    own_settings = False  # whether its replies come with their own k and recency

    def as_answered(self, request: Request) -> Request:
        """The request with the k and recency that its reply will have."""
        return request

    def load(self) -> None:
        """Read what is to be searched. That can take long, so it waits until a search may come."""

    def prepare(self) -> None:
        """Raise now if no request could succeed."""

    def search(self, request: Request) -> Reply:
        raise NotImplementedError

    def parse(self, raw: bytes) -> Reply:
        raise NotImplementedError

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        """Tell the user what they should know before searches as of these days are made."""

    def close(self) -> None:
        """Let go of connections."""


@dataclass(frozen=True)
class Searching:
    """A source, with the settings for every search of one command."""

    source: Source
    meter: Meter
    k: int
    recency: str | None
    allows_live: bool

    def pins(self, max_searches: int | None) -> dict[str, Any]:
        """What a run that searches for itself must keep. Its corpus may grow between rounds, so that is no pin."""
        return {"search": {"source": self.source.name, "k": self.k, "recency": self.recency, "most": max_searches}}

    def name_as_pinned(self, agent: AgentPins) -> None:
        """For a run that format 1 began, and which knows its source by an older name."""
        assert agent.settings, "a run that searches pins its source"
        self.source.name = agent.settings["search"]["source"]

    def request(self, query: str, as_of: str) -> Request:
        return Request(query, as_of, self.k, self.recency, live=as_of >= today())

    def can_search(self, cutoff: str) -> bool:
        return self.allows_live or cutoff < today()

    def settings(self, request: Request) -> LookupSettings:
        """What the search for this request is recorded with."""
        answered = self.source.as_answered(request)
        return LookupSettings(self.source.name, self.source.corpus, answered.k, answered.recency, request.live)
