"""HTTP with a time limit, a size limit and retries, for every service that the library calls."""

import random
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from math import inf
from typing import Any

import httpx
from socksio import SOCKSError

from ledger import __version__
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.providers.errors import RequestFailure, ServerError, Service, server_error
from ledger.providers.exchanges import request_text
from ledger.providers.rate_limit import RateLimiter
from ledger.providers.sse import EVENT_STREAM
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor, url_without_credentials
from ledger.stopping import is_out_of_files, too_many_files

MAX_REPLY = 8 << 20  # bytes, by default


@dataclass
class HttpResult:
    """The result of one attempt at a JSON request. `cause` is None if `reply` is usable."""

    status: int | None = None
    text: str | None = None  # without secrets, to be stored
    json: Any = None  # as it came, so that no answer is changed by redaction
    raw_text: str | None = None  # as it came
    cause: RequestFailure | None = None
    problem: str = ""
    error: ServerError | None = None
    is_transient: bool = False  # the fault lies with the server or the network, and may go away
    should_retry: bool = False
    stop: Unavailable | None = None  # for what would fail every request alike: the key, the credit, the address

    @property
    def reply(self) -> dict[str, Any]:
        """The body if it is a JSON object, and else an empty one."""
        return self.json if isinstance(self.json, dict) else {}

    @property
    def is_rejected(self) -> bool:
        """Whether the server rejected the request itself, and would do so again."""
        is_4xx = self.error is not None and 400 <= self.error.status < 500
        return is_4xx and self.cause == "service" and not self.is_transient


class Http:
    """A client for one service. Threads can share it. `timeout` is for the whole of each attempt, in seconds."""

    def __init__(
        self, timeout: float, retries: int = 0, limiter: RateLimiter | None = None, max_reply: int = MAX_REPLY
    ) -> None:
        self._timeout = timeout
        self._max_reply = max_reply
        self._retries = retries
        self._limiter = limiter or RateLimiter()
        try:
            self._tls = httpx.create_ssl_context()
        except OSError as error:
            raise Unavailable(Code.NO_SERVICE, f"cannot load certificates: {error}. Check SSL_CERT_FILE.") from None
        # A client for each request in flight: one shared pool spends its time on bookkeeping.
        self._idle: list[_TimedClient] = []
        self._lock = threading.Lock()
        self._redactor = cache(_redactor_for)

    def prepare(self) -> None:
        """Raise now if the environment names a proxy that cannot be used."""
        self._idle.append(self._new_client())

    def _new_client(self) -> "_TimedClient":
        try:
            return _TimedClient(self._tls)
        except (ValueError, httpx.InvalidURL):
            raise Unavailable(
                Code.NO_SERVICE,
                "the proxy settings cannot be used. ALL_PROXY, HTTPS_PROXY and HTTP_PROXY must start with http://, "
                "https://, socks5:// or socks5h://, and NO_PROXY must list hosts. Fix or unset them.",
            ) from None

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def send(
        self,
        method: str,
        url: str,
        body: bytes | None,
        headers: dict[str, str],
        time_left: float = inf,
        on_stream: Callable[[], None] | None = None,
    ) -> tuple[httpx.Response, bytes]:
        """Make one attempt. Redirects are not followed, so a key goes only where it was meant to.

        `on_stream` is called as soon as the server has begun a good reply that is a stream of events.
        """
        headers = {"User-Agent": f"eval-ledger/{__version__}", "Accept-Encoding": "identity"} | headers
        with self._lock:
            client = self._idle.pop() if self._idle else None
        client = client or self._new_client()
        content = bytearray()
        try:
            with client.stream(method, url, body, headers, min(self._timeout, time_left)) as response:
                is_stream = response.headers.get("content-type", "").startswith(EVENT_STREAM)
                if on_stream is not None and response.status_code == 200 and is_stream:
                    on_stream()
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > self._max_reply:
                        raise httpx.DecodingError(f"the reply is over {self._max_reply >> 20} MiB")
            # A response and its stream refer to each other. That would keep the request too, until a rare collection.
            response.stream = httpx.ByteStream(b"")
            return response, bytes(content)
        except SOCKSError as error:
            raise httpx.ProxyError(f"the SOCKS proxy does not follow the protocol: {error}") from None
        finally:
            self._idle.append(client)

    def last_attempt(self, url: str, body: Any, headers: dict[str, str], service: Service) -> HttpResult:
        """Return the last of the `attempts`. Raise Unavailable for an error that would fail every request alike."""
        *_, last = self.attempts(url, body, headers, service)
        if last.stop:
            raise last.stop
        return last

    def attempts(
        self,
        url: str,
        body: Any,
        headers: dict[str, str],
        service: Service,
        deadline: float = inf,
        on_stream: Callable[[], None] | None = None,
    ) -> Iterator[HttpResult]:
        """Post JSON, or GET if the body is None. Retry transient errors, and yield each attempt.

        `deadline` is on the monotonic clock.
        """
        method = "GET" if body is None else "POST"
        content = None if body is None else request_text(body).encode()
        headers = {"Content-Type": "application/json"} | headers
        for retries in range(self._retries + 1):
            is_last = retries == self._retries
            self._limiter.take()
            time_left = deadline - time.monotonic()
            if time_left <= 0:
                yield HttpResult(cause="timeout", problem=f"no answer within {self._timeout:g} s")
                return
            try:
                response, raw = self.send(method, url, content, headers, time_left, on_stream)
            except httpx.HTTPError as error:
                result = self._without_response(url, error, is_last=is_last)
            else:
                result = self._from_response(url, response, raw, service)
            retry_after = result.error.retry_after if result.error else None
            if result.should_retry and retry_after is not None:
                self._limiter.pause(retry_after)
            yield result
            if is_last or not result.should_retry or time.monotonic() >= deadline:
                return
            if retry_after is None:
                self._limiter.stop.sleep(min(30, 0.5 * 2**retries) * random.uniform(0.75, 1))

    def _without_response(self, url: str, error: httpx.HTTPError, *, is_last: bool) -> HttpResult:
        problem = self._redactor(url).text(f"{type(error).__name__}: {error}")
        cause: RequestFailure = "timeout" if isinstance(error, httpx.TimeoutException) else "service"
        result = HttpResult(cause=cause, problem=problem, is_transient=True, should_retry=True)
        if is_last and is_out_of_files(error):
            result.stop = too_many_files()
        elif is_last and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            advice = "Check the address, the network and any proxy, then repeat the command."
            result.stop = Unavailable(
                Code.NO_SERVICE, f"cannot reach {url_without_credentials(url)} ({problem}). {advice}"
            )
        return result

    def _from_response(self, url: str, response: httpx.Response, raw: bytes, service: Service) -> HttpResult:
        status = response.status_code
        raw_text = raw.decode("utf-8-sig", errors="replace")
        text = self._redactor(url).body(raw_text)
        result = HttpResult(status, text, service.parse(raw_text), raw_text)
        if status == 200 and result.reply and service.is_usable(result.reply):
            return result

        found = service.error_in(service.parse(text))  # its message is shown and stored, so it must hold no secret
        retry_after = _retry_after(response.headers)
        error = server_error(status, found, text, service.retry_after_in(found) if retry_after is None else retry_after)
        if status == 200 and result.json is None:
            result.problem = f"HTTP 200, not whole JSON: {error.message}"
        else:
            result.problem = f"HTTP {status}: {error.message}"
        handling = service.handling(error)
        if handling.stop:
            answered = f"{url_without_credentials(url)} answered {result.problem.rstrip('.')}"
            result.stop = Unavailable(handling.stop, f"{answered}. {handling.advice}, then repeat the command.")
        result.error = error
        result.cause = handling.cause
        result.is_transient = handling.retry
        result.should_retry = handling.retry and response.headers.get("x-should-retry") != "false"
        return result


class _TimedClient:
    """Sends one request at a time to one server, and shuts the connection down at the time limit.

    httpx's own timeout applies to each read, so a reply that trickles in would never exceed it.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._client = httpx.Client(verify=tls)
        self._socket: socket.socket | None = None  # which is kept from one request to the next
        self._has_timed_out = False

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def stream(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], limit: float
    ) -> Iterator[httpx.Response]:
        """Send a request. The time limit, in seconds, holds until the block ends."""
        limit = min(limit, threading.TIMEOUT_MAX / 2)
        self._has_timed_out = False
        timer = threading.Timer(limit, self._cut_off)
        timer.daemon = True
        timer.start()
        extensions = {"trace": self._trace}
        try:
            with self._client.stream(
                method, url, content=body, headers=headers, timeout=limit, extensions=extensions
            ) as response:
                yield response
        except httpx.ConnectTimeout:
            raise  # a server that cannot be reached, and not a slow one
        except Exception:
            if not self._has_timed_out:
                raise
        finally:
            timer.cancel()
            timer.join()
        if self._has_timed_out:  # even with no error, since a body may end where its connection does
            raise httpx.ReadTimeout(f"no whole reply within {limit:.3g} s")

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """Note the socket of a new connection. httpx calls this at each step of a request."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self._has_timed_out:
                self._cut_off()

    def _cut_off(self) -> None:
        self._has_timed_out = True
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath any TLS, which another thread is using


def _redactor_for(url: str) -> Redactor:
    return Redactor.of_environment(detection.in_url(url))


def _retry_after(headers: httpx.Headers) -> float | None:
    """Return the seconds to wait. The headers may hold milliseconds, seconds or a date."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
