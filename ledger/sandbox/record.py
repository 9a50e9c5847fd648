"""What the ledger holds of one case of a run, served to its agent once more. Nothing else is ever asked."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

from ledger import jsontext
from ledger.core import events as ev
from ledger.log.store import Store
from ledger.running import repeats
from ledger.running.agent import Failure
from ledger.running.briefs import Document
from ledger.running.exchanges import CHAT_PATH, RecordedExchange, RecordedReplies, exchanges_in
from ledger.running.redact import may_stand_for
from ledger.running.searches import day_has_not_ended, results_of
from ledger.sandbox.gateway.case import CaseEnded, ModelCall

_AROUND = 40  # characters that are shown on each side of a difference


def diverge(message: str) -> NoReturn:
    raise CaseEnded(Failure("invalid", message))


def transcript_in(store: Store, name: str | None) -> Any:
    """Raises ValueError."""
    return {} if name is None else jsontext.loads(store.blob(name))


class ReplayedCalls:
    """The model calls of one attempt."""

    def __init__(self, exchanges: Sequence[RecordedExchange]) -> None:
        self.served = 0
        self._replies = RecordedReplies(exchanges)
        self._lock = threading.Lock()

    @classmethod
    def of_a_gateway(cls, transcript: Any) -> "ReplayedCalls":
        """The agent saw only the last try of each call."""
        last_tries = {exchange.call or 0: exchange for exchange in exchanges_in(transcript)}
        return cls([last_tries[call] for call in sorted(last_tries) if last_tries[call].result != "browsed"])

    @classmethod
    def of_a_model(cls, transcript: Any) -> "ReplayedCalls":
        return cls([exchange for exchange in exchanges_in(transcript) if exchange.result == "answered"])

    def answer(self, call: ModelCall) -> RecordedExchange:
        return self.take([call.text], call.path)

    def take(self, requests: Sequence[str], path: str = CHAT_PATH) -> RecordedExchange:
        """The reply to the first of these requests that has one."""
        with self._lock:
            for request in requests:
                if exchange := self._replies.take(path, request):
                    self.served += 1
                    return exchange
            diverge(_difference(path, requests[0], self._replies.unused))


def _difference(path: str, request: str, unused: list[RecordedExchange]) -> str:
    candidates = [exchange.request for exchange in unused if exchange.path == path]
    if not candidates:
        return f"it sent a request to {path}, and the record has no further one"
    nearest = max(candidates, key=lambda recorded: repeats.shared_length(request, 0, recorded, 0))
    at = repeats.shared_length(request, 0, nearest, 0)
    shown = slice(max(0, at - _AROUND), at + _AROUND)
    return f"it sent a request to {path} with «{request[shown]}» where the record has «{nearest[shown]}»"


class ReplayedSearches:
    """They come from the events, which the rules have held to the cutoff, and never from a transcript."""

    def __init__(self, store: Store, searches: Sequence[ev.Fetched], open_day: str | None) -> None:
        """`open_day` is the cutoff, if it had not ended when the case was answered."""
        self._store = store
        self._open_day = open_day
        self._by_query: dict[str, deque[ev.Fetched]] = {}
        for search in searches:
            self._by_query.setdefault(search.query, deque()).append(search)
        self._lock = threading.Lock()

    def find(self, query: str) -> list[Document]:
        """A query that was asked again gets its results in turn, since the first try may have failed."""
        like_it = (searches for recorded, searches in self._by_query.items() if may_stand_for(recorded, query))
        searches = self._by_query.get(query) or next(like_it, None)
        if searches is None and self._open_day is not None:
            raise day_has_not_ended(self._open_day)
        if searches is None:
            diverge(f"it searched for «{query:.200}», which is not in the record")
        with self._lock:
            search = searches.popleft() if len(searches) > 1 else searches[0]
        return results_of(self._store, search)
