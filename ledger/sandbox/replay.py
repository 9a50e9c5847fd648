"""What the ledger holds of one case of a run, served to its agent once more. Nothing else is ever asked."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

from ledger.agents.base import Failure, browsed
from ledger.agents.briefs import Document
from ledger.evidence.lookups import results_of
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.log.reader import Store
from ledger.providers import apis, delta
from ledger.providers.exchanges import CHAT_PATH, RecordedExchange, RecordedReplies, exchanges_in
from ledger.sandbox.gateway.case import CaseEnded, ModelCall
from ledger.sandbox.gateway.guard import Guard
from ledger.secrets.redaction import may_stand_for

_AROUND = 40  # characters that are shown on each side of a difference


def diverge(message: str) -> NoReturn:
    raise CaseEnded(Failure("invalid", message))


def transcript_in(store: Store, name: str | None) -> Any:
    """Raises ValueError."""
    return {} if name is None else jsontext.loads(store.blob(name))


class ReplayedCalls:
    """The calls of one attempt through the gateway. The agent saw only the last try of each."""

    def __init__(self, transcript: Any, max_calls: int | None) -> None:
        self.served = 0
        last_tries = {exchange.call or 0: exchange for exchange in exchanges_in(transcript)}
        forwarded = [last_tries[call] for call in sorted(last_tries) if last_tries[call].result != "refused"]
        self._replies = RecordedReplies(forwarded)
        self._guard = Guard(max_calls)
        self._lock = threading.Lock()

    def answer(self, call: ModelCall) -> RecordedExchange:
        if refusal := self._guard.refusal(call):
            return refusal.of(call)
        with self._lock:
            exchange = self._replies.take(call.path, call.text)
            if exchange is None:
                diverge(_difference(call.path, call.text, self._replies.unused))
            self.served += 1
        self._guard.note(_unless_it_browsed(exchange, call.request or {}))
        return exchange


class ReplayedChat:
    """The requests of one attempt of an `openai:` agent, which are recorded without the operator's secrets."""

    def __init__(self, transcript: Any, config: dict[str, Any]) -> None:
        self.served = 0
        self._config = config
        self._replies = RecordedReplies(each for each in exchanges_in(transcript) if each.result == "answered")

    def take(self, requests: Sequence[str]) -> RecordedExchange:
        """The reply to the first of these requests that has one."""
        unused = self._replies.unused
        for request in requests:
            redacted = (each.request for each in unused if may_stand_for(each.request, request))
            if exchange := self._replies.take(CHAT_PATH, next(redacted, request)):
                self.served += 1
                _unless_it_browsed(exchange, self._config)
                return exchange
        diverge(_difference(CHAT_PATH, requests[0], unused))


def _unless_it_browsed(exchange: RecordedExchange, request: dict[str, Any]) -> dict[str, Any]:
    """Its reply. No honest run would have used one that shows the live web."""
    reply = apis.reply_in(exchange)
    if sign := apis.sign_of_browsing(reply, request):
        diverge(browsed(sign).message)
    return reply


def _difference(path: str, request: str, unused: list[RecordedExchange]) -> str:
    candidates = [exchange.request for exchange in unused if exchange.path == path]
    if not candidates:
        return f"it sent a request to {path}, and the record has no further one"
    nearest = max(candidates, key=lambda recorded: delta.shared_length(request, 0, recorded, 0))
    at = delta.shared_length(request, 0, nearest, 0)
    shown = slice(max(0, at - _AROUND), at + _AROUND)
    return f"it sent a request to {path} with «{request[shown]}» where the record has «{nearest[shown]}»"


class ReplayedSearches:
    """They come from the events, which the rules have held to the cutoff, and never from a transcript."""

    def __init__(self, store: Store, searches: Sequence[ev.Fetched]) -> None:
        self._store = store
        self._by_query: dict[str, deque[ev.Fetched]] = {}
        for search in searches:
            self._by_query.setdefault(search.query, deque()).append(search)
        self._lock = threading.Lock()

    def find(self, query: str) -> list[Document]:
        """A query that was asked again gets its results in turn, since the first try may have failed."""
        like_it = (searches for recorded, searches in self._by_query.items() if may_stand_for(recorded, query))
        searches = self._by_query.get(query) or next(like_it, None)
        if searches is None:
            diverge(f"it searched for «{query:.200}», which is not in the record")
        with self._lock:
            search = searches.popleft() if len(searches) > 1 else searches[0]
        return results_of(self._store, search)
