"""What an evidence source is."""

import threading
import time
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from ledger.codes import Code
from ledger.core.state import SearchSettings
from ledger.errors import Unavailable
from ledger.results import Notes
from ledger.writer.workspace import today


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


def content_id(*parts: str | None) -> str:
    """An id for something that came with none."""
    return sha256("\0".join(part or "" for part in parts).encode(errors="replace")).hexdigest()[:16]


@dataclass
class Reply:
    """With a `problem`, the search is degraded, or else `failed`. `raw` is saved, to be parsed again."""

    hits: list[Hit] = field(default_factory=list)
    problem: str | None = None
    failed: bool = False
    raw: bytes | None = None
    saved_from: str | None = None  # the server of a reply that was not sent for again


class BudgetSpent(Unavailable):
    """The command has sent all the requests that it may. That ends it early, but is no failure."""


class Meter:
    """The rate limit and the hard budget that all of a command's requests share, retries included."""

    def __init__(self, rate: float | None = None, budget: int | None = None) -> None:
        self._interval = 1 / rate if rate else 0.0
        self.budget = budget
        self._lock = threading.Lock()
        self._next = 0.0  # when the next request may go, on the monotonic clock
        self.sent = 0
        self.spent = False

    def take(self) -> None:
        """Wait for the turn to send one request, or raise BudgetSpent."""
        while True:
            with self._lock:
                if self.budget is not None and self.sent >= self.budget:
                    self.spent = True
                    raise BudgetSpent(Code.BUDGET_SPENT, f"the budget of {self.budget:,} requests is spent.")
                wait = self._next - time.monotonic()
                if wait <= 0:
                    self._next = time.monotonic() + self._interval
                    self.sent += 1
                    return
            time.sleep(wait)

    def pause(self, seconds: float) -> None:
        """Hold back every thread, as a server that sends Retry-After wants."""
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)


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

    def request(self, query: str, as_of: str) -> Request:
        return Request(query, as_of, self.k, self.recency, live=as_of >= today())

    def can_search(self, cutoff: str) -> bool:
        return self.allows_live or cutoff < today()

    def settings(self, request: Request) -> SearchSettings:
        """What the search for this request is recorded with."""
        answered = self.source.as_answered(request)
        return SearchSettings(self.source.name, self.source.corpus, answered.k, answered.recency, request.live)
