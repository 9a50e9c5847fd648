"""Replaying one case's recorded model calls and lookups to its agent. No provider or source is ever contacted."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from ledger.agents.base import Failure, browsed
from ledger.evidence.kinds import SEARCH, Lookup, R
from ledger.evidence.lookups import recorded_result
from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.log.reader import Store
from ledger.providers import apis, delta
from ledger.providers.exchanges import CHAT_PATH, RecordedExchange, exchanges_in, parse_transcript
from ledger.providers.matching import RecordedReplies, essential_text
from ledger.sandbox.gateway.case import CaseEnded, ModelCall
from ledger.sandbox.gateway.guard import CallRules, Guard
from ledger.sandbox.gateway.keep_alive import send_fillers
from ledger.secrets.detection import REDACTED
from ledger.secrets.redaction import matches_redacted

_CONTEXT = 40  # characters that are shown on each side of a difference


def diverge(message: str) -> NoReturn:
    """End the case, because the agent has done something that is not in the record."""
    raise CaseEnded(Failure("invalid", message))


def transcript_in(store: Store, name: str | None) -> Any:
    """Return a transcript by its hash. Raise ValueError if it cannot be read."""
    return {} if name is None else parse_transcript(store.blob(name))


class ReplayedCalls:
    """The calls of one attempt through the gateway. The agent saw only the last try of each."""

    def __init__(self, transcript: Any, rules: CallRules, format: int) -> None:
        self.served = 0
        self._transcript = transcript
        self._replies = RecordedReplies()
        self._replies.add_attempt(each for each in _last_tries(transcript) if each.result != "refused")
        # An earlier gateway refused more, in other words. Those are served from the record, as a provider's errors are.
        self._refusals = RecordedReplies()
        if format < formats.TODAYS_GATEWAY:
            self._refusals.add_attempt(each for each in _last_tries(transcript) if each.result == "refused")
        self._guard = Guard(rules, format)
        self._lock = threading.Lock()

    def answer(self, call: ModelCall) -> RecordedExchange:
        refusal = self._guard.refusal(call)
        with self._lock:
            exchange = None if refusal else self._replies.take(call.path, call.text)
            if exchange is None:
                if recorded := self._refusals.take(call.path, call.text):
                    return recorded
                if refusal is None:
                    diverge(
                        _difference(call.path, call.text, filter(self._replies.has, exchanges_in(self._transcript)))
                    )
                return refusal.of(call)
            self.served += 1
        _refuse_browsing(exchange, call.request or {})
        self._guard.note(exchange)
        if exchange.fillers and not exchange.unheard:
            send_fillers(call, exchange.fillers)
        return exchange


def _last_tries(transcript: Any) -> Iterator[RecordedExchange]:
    last = {exchange.call or 0: at for at, exchange in enumerate(exchanges_in(transcript))}
    return (exchange for at, exchange in enumerate(exchanges_in(transcript)) if last[exchange.call or 0] == at)


class ReplayedChat:
    """The requests of one attempt of an `openai:` agent, which are recorded without the operator's secrets."""

    def __init__(self, transcript: Any, config: dict[str, Any]) -> None:
        self.served = 0
        self._config = config
        self._transcript = transcript
        self._replies = RecordedReplies(each for each in exchanges_in(transcript) if each.has_answer)
        self._redacted = [each for each in exchanges_in(transcript) if REDACTED in each.request]

    def take(self, requests: Sequence[str]) -> RecordedExchange:
        """Return the reply to the first of these requests that has one."""
        for request in requests:
            unused = filter(self._replies.has, self._redacted)
            redacted = (each.request for each in unused if matches_redacted(each.request, request))
            if exchange := self._replies.take(CHAT_PATH, next(redacted, request)):
                self.served += 1
                _refuse_browsing(exchange, self._config)
                return exchange
        diverge(_difference(CHAT_PATH, requests[0], filter(self._replies.has, exchanges_in(self._transcript))))


def _refuse_browsing(exchange: RecordedExchange, request: dict[str, Any]) -> None:
    """Diverge if the reply shows live web access, which no honest run would have accepted."""
    if sign := apis.sign_of_browsing(apis.reply_in(exchange), request):
        diverge(browsed(sign).message)


def _difference(path: str, request: str, unused: Iterable[RecordedExchange]) -> str:
    candidates = (essential_text(exchange.request) for exchange in unused if exchange.path == path)
    request = essential_text(request)
    nearest = max(candidates, key=lambda recorded: delta.shared_length(request, 0, recorded, 0), default=None)
    if nearest is None:
        return f"it sent a request to {path}, and the record has no further one"
    at = delta.shared_length(request, 0, nearest, 0)
    shown = slice(max(0, at - _CONTEXT), at + _CONTEXT)
    return f"it sent a request to {path} with «{request[shown]}» where the record has «{nearest[shown]}»"


class ReplayedLookups:
    """Serves lookups from their events, which the rules have checked against the cutoff, never from a transcript."""

    def __init__(self, store: Store, events: Sequence[ev.Fetched]) -> None:
        self._store = store
        # By kind, source and k, and then by query.
        self._recorded: dict[tuple[str, str | None, int | None], dict[str, deque[ev.Fetched]]] = {}
        for event in events:
            by_query = self._recorded.setdefault((event.kind, event.source_name, event.top_k), {})
            by_query.setdefault(event.query, deque()).append(event)
        self._lock = threading.Lock()

    def answer(self, lookup: Lookup[R]) -> R:
        """A repeated query gets its recorded results in order, since the first try may have failed."""
        kind, query, source, k = lookup
        by_query = self._recorded.get((kind.name, source, k), {})
        redacted = (events for recorded, events in by_query.items() if matches_redacted(recorded, query))
        events = by_query.get(query) or next(redacted, None)
        if events is None:
            asked = "searched for" if kind == SEARCH else f"made a {kind.noun} of"
            diverge(f"it {asked} «{query:.200}», which is not in the record")
        with self._lock:
            event = events.popleft() if len(events) > 1 else events[0]
        return recorded_result(self._store, kind, event)
