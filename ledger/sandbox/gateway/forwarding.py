"""A case's model calls while its run is under way: refused, answered from an earlier attempt, or forwarded."""

import threading
import time
from dataclasses import dataclass, replace
from typing import Any

from ledger.agents.base import STOPPED, Attempt, Failure, Success, Turn, browsed, timed_out
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.fields import Usage
from ledger.providers import apis, streams
from ledger.providers.apis import APIS, ForwardedService, Providers
from ledger.providers.exchanges import (
    CHAT_PATH,
    MAX_KEPT,
    MAX_REQUEST,
    MAX_STORED,
    MAX_UNPACKED,
    ExchangeLog,
    RecordedExchange,
    RecordedReplies,
    exchanges_in,
)
from ledger.providers.http import Exchange, Http
from ledger.providers.openai import as_recorded
from ledger.providers.sse import is_a_stream
from ledger.providers.usage import is_billed, total_usage, usage_of_a_failure
from ledger.runner.recording import failed_after_all
from ledger.sandbox.gateway.case import CaseEnded, ModelCall
from ledger.sandbox.gateway.guard import Guard, Refusal
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor, Verbatim
from ledger.stopping import Stopped

MAX_REPLY = 64 << 20  # a stream spends some 250 bytes on each token
_TOO_LARGE = Failure(
    "too-large",
    f"it went past the limit of {MAX_REQUEST >> 20} MiB for a request, of {MAX_STORED >> 20} MiB for a case's requests "
    f"and replies, or of {MAX_UNPACKED >> 21} MiB for those with all that they repeat, so it was killed. "
    "Let the agent send less, under a new run name",
)
_NO_CALL = (
    "A case was answered with no model call through the gateway. If the agent sets its own base URL, or overrides "
    "its environment from a .env file, its calls are neither checked nor recorded."
)
_SAME_AT_ONCE = (
    "The agent sent the same request twice at once. When it is reproduced, those replies may come in another order. "
    "If that would change its answer, give each request its own `seed`."
)


@dataclass(frozen=True, kw_only=True)
class Forwarding:
    """What a command's cases share."""

    providers: Providers
    http: Http
    max_calls: int | None
    timeout: float
    is_sandboxed: bool


class ForwardedCalls:
    """For one attempt at one case."""

    def __init__(self, forwarding: Forwarding, turn: Turn, secrets: Secrets) -> None:
        self._forwarding = forwarding
        self._turn = turn
        # A request outlasts a case that runs out of time, so that the reply is kept for the resume.
        self._deadline = time.monotonic() + 2 * forwarding.timeout
        self._keys = Redactor(forwarding.providers.secrets)
        self._lock = threading.Lock()
        # A sandboxed agent knows no secret. Its record must be what it was given, or it would not reproduce.
        self._log = ExchangeLog(Redactor({}) if forwarding.is_sandboxed else Redactor.of_environment(secrets))
        self._fitting = 0  # how many of its entries a transcript can hold
        self._has_reused = False
        self._given_up: set[int] = set()  # the hashes of the requests for whose replies the agent has stopped waiting
        self._served: set[int] = set()  # and of those that it has had a reply to, perhaps on another try
        self._earlier = RecordedReplies(self._paid_for_earlier())
        self._usages: list[Usage | None] = []
        self._models: dict[str, None] = {}  # in the order in which they came
        self._guard = Guard(forwarding.max_calls)
        self._under_way: list[str] = []  # the requests
        self._note: str | None = None
        self._refusal: Refusal | None = None  # of its latest call
        self._was_turned_down = False  # that call, by the gateway or the provider

    def _paid_for_earlier(self) -> list[RecordedExchange]:
        paid_for = []
        for transcript in self._turn.earlier:
            for exchange in sorted(exchanges_in(transcript), key=lambda exchange: exchange.call or 0):
                if exchange.result == "answered" and not exchange.redacted:
                    paid_for.append(exchange)
        return paid_for

    def answer(self, call: ModelCall) -> RecordedExchange:
        with self._lock:
            if call.http.body is None or not self._log.has_room_for(call.text):  # before anything is paid for
                raise CaseEnded(_TOO_LARGE)
        refusal = self._guard.refusal(call)
        self._refusal = refusal
        self._was_turned_down = refusal is not None and refusal.code is not Code.CALL_LIMIT
        if refusal is not None:
            self._note = f"The gateway refused a request, and the agent answered without it: {refusal.problem}"
            return self._recorded(call, refusal.of(call))
        with self._lock:
            earlier = self._earlier.take(call.path, self._log.without_secrets(call.text))
        if earlier is not None:
            self._has_reused = True
            self._guard.note(apis.reply_in(earlier))
            return self._recorded(call, replace(earlier, request=call.text, result="reused", usage=None))
        if self._forwarding.is_sandboxed and call.text in self._under_way:
            self._note = _SAME_AT_ONCE
        self._under_way.append(call.text)
        try:
            return self._forward(call)
        except Stopped:
            raise CaseEnded(STOPPED) from None
        except Unavailable as error:  # the key, the credit or the address, which would fail every case alike
            raise CaseEnded(Failure("interrupted", error.message, stop=error)) from None
        finally:
            self._under_way.remove(call.text)

    def _forward(self, call: ModelCall) -> RecordedExchange:
        assert call.request is not None, "or it was refused"
        options = call.request.get("stream_options") or {}
        is_streamed_chat = call.path == CHAT_PATH and call.request.get("stream") is True
        if not is_streamed_chat or not isinstance(options, dict) or options.get("include_usage"):
            return self._send(call, call.request)
        # Such a stream would not say what it cost. A server that does not know the option is asked without it.
        last = self._send(call, call.request | {"stream_options": options | {"include_usage": True}})
        if last.status in (400, 422) and "stream_options" in (last.response or ""):
            return self._send(call, call.request)
        return last

    def _send(self, call: ModelCall, body: dict[str, Any]) -> RecordedExchange:
        """Records each try, and returns the last."""
        url, headers, address = self._forwarding.providers.destination(call.path, call.http.query, call.http.headers)
        service = ForwardedService(call.path)
        was_waiting = not call.http.has_hung_up()  # a client that stops sending at once may still be listening
        for exchange in self._forwarding.http.attempts(url, body, headers, service, self._deadline):
            sign = apis.sign_of_browsing(exchange.reply, body)
            tried = as_recorded(exchange, call.path, body, address, has_browsed=sign is not None)
            self._guard.note(exchange.reply)
            self._was_turned_down = exchange.is_turned_down
            response = self._for_the_agent(exchange, has_added_usage=body is not call.request)
            model = tried.model and self._keys.excerpt(tried.model)
            last = self._recorded(call, replace(tried, request=call.text, response=response, model=model))
            if sign is not None:
                raise CaseEnded(browsed(sign))
            if exchange.stop is not None:
                raise exchange.stop
            if exchange.cause == "timeout":  # so the case's own time is up too
                raise CaseEnded(timed_out(self._forwarding.timeout))
            if last.unheard and was_waiting:
                self._given_up.add(hash(call.text))
                return last
        if exchange.is_transient:  # the agent is not told, or it might answer with a guess
            raise CaseEnded(Failure("service", exchange.problem))
        return last

    def _for_the_agent(self, exchange: Exchange, *, has_added_usage: bool) -> str | None:
        if exchange.whole is None:
            return None
        text = self._keys.body(exchange.whole)
        if exchange.cause is not None:
            text = self._keys.excerpt(text)
        return streams.without_the_usage_chunk(text) if has_added_usage and is_a_stream(text) else text

    def _recorded(self, call: ModelCall, exchange: RecordedExchange) -> RecordedExchange:
        exchange = replace(exchange, call=call.number, unheard=call.http.has_hung_up())
        with self._lock:
            self._log.add(exchange)
            if self._log.stored_size <= MAX_KEPT and self._log.unpacked_size <= MAX_UNPACKED:
                self._fitting = len(self._log.entries)
            if not exchange.unheard and exchange.result != "failed":
                self._served.add(hash(call.text))
            if exchange.unheard and exchange.result == "answered":  # for the agent's next try
                self._earlier.add(replace(exchange, request=self._log.without_secrets(exchange.request)))
            if exchange.model is not None:
                self._models[exchange.model] = None
            is_bought = exchange.result in ("answered", "browsed") and not APIS[call.path].is_free
            if is_bought or is_billed(exchange.usage):
                self._usages.append(exchange.usage)
                self._turn.keep(self._failed(STOPPED))
            if self._fitting < len(self._log.entries):
                raise CaseEnded(_TOO_LARGE)
        return exchange

    def completed(self, attempt: Attempt) -> Attempt:
        """The attempt with its calls. Where it made any, the gateway's account of them replaces the agent's own."""
        if not self._log.entries:
            return self._without_calls(attempt) if isinstance(attempt, Success) else attempt
        if self._given_up - self._served and isinstance(attempt, Success):
            problem = "the agent stopped waiting for a reply, and answered without it. A resume gives it any that came"
            attempt = replace(failed_after_all(attempt, Failure("service", problem)), secrets=attempt.secrets)
        if isinstance(attempt, Failure):
            if self._refusal is not None and attempt.cause == "exception":  # whose own message may hide the cause
                attempt.message = f"a refusal by the gateway: {self._refusal.problem} Then: {attempt.message}"
            return replace(self._failed(attempt), is_lasting=self._was_turned_down)
        attempt.prediction.model = ", ".join(self._models)[:1000] or None
        attempt.transcript["exchanges"] = self._exchanges()
        attempt.usage = total_usage(self._usages)
        attempt.answers = len(self._usages)
        attempt.note = self._note or attempt.note
        return attempt

    def _without_calls(self, success: Success) -> Success:
        if not self._forwarding.is_sandboxed:
            success.note = success.note or _NO_CALL
        elif success.usage is None:
            success.usage = Usage(input=0, output=0, cost=0)  # it had no other way to spend
        return success

    def _failed(self, failure: Failure) -> Failure:
        transcript = dict(failure.transcript)
        if self._usages or not self._has_reused:  # else an earlier attempt holds all that is worth keeping
            transcript["exchanges"] = self._exchanges()
        return replace(
            failure, transcript=transcript, usage=usage_of_a_failure(self._usages), answers=len(self._usages)
        )

    def _exchanges(self) -> Verbatim:
        """The log has taken out what secrets there can be."""
        return Verbatim(self._log.entries[: self._fitting])
