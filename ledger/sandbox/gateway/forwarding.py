"""A case's model calls during a run: refused, answered from an earlier attempt, or forwarded.

A resume starts the case again, and answers from the record each request that matches an earlier one. So a reply that
made the agent fail makes it fail again. A request that holds the time of day is paid for again, and so is one whose
reply was stored without a secret.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ledger.agents.base import STOPPED, Attempt, Failure, Success, Turn, browsed, timed_out
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.fields import Usage
from ledger.providers import apis, others
from ledger.providers.apis.base import Endpoint, Json
from ledger.providers.errors import MODEL_FORBIDDEN, Handling, ServerError, Service
from ledger.providers.exchanges import (
    MAX_EXCHANGES,
    MAX_REQUEST,
    MAX_STORED,
    MAX_UNPACKED,
    ExchangeLog,
    RecordedExchange,
    exchanges_in,
)
from ledger.providers.http import Http, HttpResult
from ledger.providers.matching import RecordedReplies
from ledger.providers.usage import failure_usage, free, is_billed, total_usage
from ledger.runner.recording import as_failure
from ledger.sandbox.gateway.case import ERROR_PREFIX, CaseEnded, ModelCall
from ledger.sandbox.gateway.guard import CallRules, Guard, Refusal
from ledger.sandbox.gateway.keep_alive import KeepAlive
from ledger.sandbox.gateway.real_date import RealDate
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor, Verbatim
from ledger.stopping import Stopped

_TOO_LARGE = Failure(
    "too-large",
    f"it went past the limit of {MAX_REQUEST >> 20} MiB for a request, of {MAX_STORED >> 20} MiB for a case's requests "
    f"and replies, of {MAX_UNPACKED >> 21} MiB for those with all that they repeat, or of {MAX_EXCHANGES:,} requests, "
    "so it was killed. Let the agent send less, under a new run name",
)
_NO_CALL = (
    "A case was answered with no model call through the gateway. If the agent sets its own base URL, or overrides "
    "its environment from a .env file, its calls are neither checked nor recorded."
)
_NO_OTHER_KEYS = f"An agent gets no other model provider's key, since those calls would go unrecorded. {others.ADVICE}"
_CONCURRENT_DUPLICATE = (
    "The agent sent the same request twice at once. When it is reproduced, those replies may come in another order. "
    "If that would change its answer, give each request its own `seed`."
)


class Upstream:
    """The servers to which the gateway forwards, as the operator's environment names them."""

    def __init__(self) -> None:
        self.servers = {server_type: server_type() for server_type in apis.SERVERS}
        self.addresses = {each.meta_key: each.address for each in self.servers.values() if each.can_be_called()}
        self.secrets: Secrets = {}
        for server in self.servers.values():
            self.secrets |= server.secrets()


class _ForwardedService(Service):
    """An API's replies and errors, where the agent chose the request."""

    def __init__(self, api: Endpoint) -> None:
        self._api = api

    def parse(self, text: str) -> Any:
        return self._api.parse(text)

    def error_in(self, body: Any) -> object:
        return self._api.error_in(body)

    def retry_after_in(self, error: object) -> float | None:
        return self._api.retry_after_in(error)

    def is_usable(self, reply: dict[str, Any]) -> bool:
        return self._api.is_usable(reply)

    def handling(self, error: ServerError) -> Handling:
        """The agent may do without a model or an option that the server lacks, so that does not stop the run."""
        if error.status in (404, 405) or (error.status == 400 and error.code.startswith("unsupported_")):
            return Handling()
        handling = self._api.handling(error)
        return Handling() if handling is MODEL_FORBIDDEN else handling


@dataclass(frozen=True, kw_only=True)
class Forwarding:
    """What a command's cases share."""

    upstream: Upstream
    http: Http
    rules: CallRules
    timeout: float
    is_sandboxed: bool


def _endpoint_of(call: ModelCall) -> Endpoint:
    endpoint = apis.endpoint_for(call.path)
    assert endpoint is not None, "or it was refused"
    return endpoint


class ForwardedCalls:
    """Answers and records the model calls of one attempt at one case."""

    def __init__(self, forwarding: Forwarding, turn: Turn, secrets: Secrets, real_date: RealDate) -> None:
        self._real_date = real_date
        self._forwarding = forwarding
        self._turn = turn
        # A request outlasts a case that runs out of time, so that the reply is kept for the resume.
        self._deadline = time.monotonic() + 2 * forwarding.timeout
        self._keys = Redactor(forwarding.upstream.secrets)
        self._lock = threading.Lock()
        # A sandboxed agent knows no secret. Its record must be what it was given, or it would not reproduce.
        self._log = ExchangeLog(Redactor({}) if forwarding.is_sandboxed else Redactor.of_environment(secrets))
        self._storable = 0  # how many of its entries a transcript can hold
        self._has_reused = False
        self._abandoned: set[bytes] = set()  # the keys of the requests that the agent stopped waiting for
        self._served: set[bytes] = set()  # of those that it got a reply to, perhaps on a retry
        self._earlier = RecordedReplies()
        for transcript in turn.earlier:
            paid_for = (each for each in exchanges_in(transcript) if each.result == "answered" and not each.redacted)
            self._earlier.add_attempt(paid_for)
        for exchange in turn.reusable:
            self._earlier.add(exchange)
        self._usages: list[Usage | None] = []
        self._models: dict[str, None] = {}  # in the order in which they came
        self._guard = Guard(forwarding.rules)
        self._in_flight: list[bytes] = []  # their keys
        self._note: str | None = None
        self._refusal: Refusal | None = None  # of its latest call
        self._was_rejected = False  # that call, by the gateway or the provider

    @property
    def was_rejected_by_the_provider(self) -> bool:
        """Whether that was the end of its latest call."""
        return self._was_rejected and self._refusal is None

    @property
    def has_gone_without_a_reply(self) -> bool:
        """Whether the agent stopped waiting for one, and never got it. That shows only if it hung up, as SDKs do."""
        return bool(self._abandoned - self._served)

    def answer(self, call: ModelCall) -> RecordedExchange:
        with self._lock:
            if call.http.body is None or not self._log.has_room_for(call.text):  # before anything is paid for
                raise CaseEnded(_TOO_LARGE)
        refusal = self._guard.refusal(call)
        self._refusal = refusal
        self._was_rejected = refusal is not None and refusal.code is not Code.CALL_LIMIT
        if refusal is not None:
            self._note = f"The gateway refused a request, and the agent answered without it: {refusal.problem}"
            return self._record(call, refusal.of(call))
        self._real_date.note_sent(call.text)
        exchange = self._reused(call) or self._forwarded(call)
        self._guard.note(exchange)
        self._real_date.note_given(exchange.response or "")
        return exchange

    def _reused(self, call: ModelCall) -> RecordedExchange | None:
        with self._lock:
            earlier = self._earlier.take(call.path, self._log.without_secrets(call.text))
        if earlier is None:
            return None
        self._has_reused = True
        return self._record(call, earlier.served_again(call.text))

    def _forwarded(self, call: ModelCall) -> RecordedExchange:
        assert call.request is not None, "or it was refused"
        if self._forwarding.is_sandboxed and call.key in self._in_flight:
            self._note = _CONCURRENT_DUPLICATE
        self._in_flight.append(call.key)
        try:
            with KeepAlive(call) as keep_alive:
                exchange = self._with_usage(call, call.request, keep_alive.note_stream)
        except Stopped:
            raise CaseEnded(STOPPED) from None
        except Unavailable as error:  # the key, the credit or the address, which would fail every case alike
            raise CaseEnded(Failure("interrupted", error.message, stop=error)) from None
        finally:
            self._in_flight.remove(call.key)
        if keep_alive.sent:
            with self._lock:
                self._log.note_fillers(call.number, keep_alive.sent)
        return exchange

    def _with_usage(self, call: ModelCall, request: Json, on_stream: Callable[[], None]) -> RecordedExchange:
        with_usage = _endpoint_of(call).asking_for_usage(request)
        if with_usage is None:
            return self._send(call, request, on_stream)
        last = self._send(call, with_usage.body, on_stream, with_usage.restore)
        if last.status in (400, 422) and with_usage.option in (last.response or ""):
            return self._send(call, request, on_stream)  # the server does not know the option
        return last

    def _send(
        self, call: ModelCall, body: Json, on_stream: Callable[[], None], restore: Callable[[str], str] | None = None
    ) -> RecordedExchange:
        """Record each attempt, and return the last. If `body` is not the agent's, `restore` adapts the reply to it."""
        api = _endpoint_of(call)
        server = self._forwarding.upstream.servers[api.server_for(call.http.headers)]
        url = server.url(call.path, call.http.query)
        headers = server.headers(call.http.headers)
        sent = body if api.method == "POST" else None
        was_waiting = not call.http.client.has_hung_up()  # a client that stops sending at once may still be listening
        attempts = self._forwarding.http.attempts(url, sent, headers, _ForwardedService(api), self._deadline, on_stream)
        for result in attempts:
            sign = apis.sign_of_browsing(result.reply, body)
            tried = api.record(call.path, body, result, server.address, has_browsed=sign is not None)
            self._was_rejected = result.is_rejected
            response = self._response_for_agent(result, restore)
            model = tried.model and self._keys.excerpt(tried.model)
            last = self._record(call, replace(tried, request=call.text, response=response, model=model))
            if sign is not None:
                raise CaseEnded(browsed(sign))
            if result.stop is not None:
                raise result.stop
            if result.cause == "timeout":  # so the case's own time is up too
                raise CaseEnded(timed_out(self._forwarding.timeout))
            if last.unheard and was_waiting:
                self._abandoned.add(call.key)
                return last
        if result.is_transient:  # the agent is not told, or it might answer with a guess
            raise CaseEnded(Failure("service", result.problem))
        return last

    def _response_for_agent(self, result: HttpResult, restore: Callable[[str], str] | None) -> str | None:
        """Return the reply's body without the operator's keys, which a provider may echo."""
        if result.raw_text is None:
            return None
        text = self._keys.body(result.raw_text)
        if result.cause is not None:
            text = self._keys.excerpt(text)
        return text if restore is None else restore(text)

    def _record(self, call: ModelCall, exchange: RecordedExchange) -> RecordedExchange:
        """Add an exchange to the log, and return it as logged. One that was paid for is saved at once."""
        exchange = replace(exchange, call=call.number, unheard=call.http.client.has_hung_up())
        with self._lock:
            self._log.add(exchange)
            if self._log.is_storable:
                self._storable = len(self._log.entries)
            if not exchange.unheard and exchange.result != "failed":
                self._served.add(call.key)
            if exchange.unheard and exchange.result == "answered":  # for the agent's next try
                self._earlier.add(replace(exchange, request=self._log.without_secrets(exchange.request)))
            if exchange.model is not None:
                self._models[exchange.model] = None
            is_paid = exchange.result in ("answered", "browsed") and _endpoint_of(call).is_paid(call.path)
            if is_paid or is_billed(exchange.usage):
                self._usages.append(exchange.usage)
                self._turn.keep(self._failed(STOPPED))
            if self._storable < len(self._log.entries):
                raise CaseEnded(_TOO_LARGE)
        return exchange

    def completed(self, attempt: Attempt) -> Attempt:
        """Return the attempt with its calls. If it made any, the gateway's account of them replaces the agent's own."""
        if not self._log.entries:
            return self._without_calls(attempt)
        if self.has_gone_without_a_reply and isinstance(attempt, Success):
            problem = "the agent stopped waiting for a reply, and answered without it. A resume gives it any that came"
            attempt = replace(as_failure(attempt, Failure("service", problem)), secrets=attempt.secrets)
        if isinstance(attempt, Failure):
            if self._refusal is not None and attempt.cause == "exception":  # whose own message may hide the cause
                then = "" if ERROR_PREFIX in attempt.message else f" Then: {attempt.message}"
                attempt.message = f"a refusal by the gateway: {self._refusal.problem}{then}"
            return replace(self._failed(attempt), is_lasting=self._was_rejected)
        attempt.prediction.model = ", ".join(self._models)[:1000] or None
        attempt.transcript["exchanges"] = self._exchanges()
        attempt.prediction.reused = tuple(self._log.reused_from)
        attempt.usage = free() if self._log.reused_from and not self._usages else total_usage(self._usages)
        attempt.answers = len(self._usages)
        attempt.note = self._note or attempt.note
        attempt.warning = self._warning()
        return attempt

    def _without_calls(self, attempt: Attempt) -> Attempt:
        if isinstance(attempt, Failure):
            if attempt.cause == "exception" and others.misses_a_key(attempt.message):
                return replace(attempt, message=f"{attempt.message.rstrip('.')}. {_NO_OTHER_KEYS}")
        elif not self._forwarding.is_sandboxed:
            attempt.note = attempt.note or _NO_CALL
        elif attempt.usage is None:
            attempt.usage = free()  # it had no other way to spend
        return attempt

    def _warning(self) -> str | None:
        if self._real_date.sent is None:
            return None
        if self._forwarding.is_sandboxed:
            advice = (
                "It may not reproduce on another day. See where it got the date with `ledger show CASE --run NAME`."
            )
        else:
            advice = "Let it use AGENT_TODAY, or pass --sandbox, which sets its clock to the cutoff."
        return f"the agent told its model the real date ({self._real_date.sent}), which is after the cutoff. {advice}"

    def _failed(self, failure: Failure) -> Failure:
        transcript = dict(failure.transcript)
        if self._usages or not self._has_reused:  # else an earlier attempt holds all that is worth keeping
            transcript["exchanges"] = self._exchanges()
        return replace(failure, transcript=transcript, usage=failure_usage(self._usages), answers=len(self._usages))

    def _exchanges(self) -> Verbatim:
        """The log has already redacted any secrets."""
        return Verbatim(self._log.entries[: self._storable])
