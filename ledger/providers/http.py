"""One time limit for the whole of a request. httpx limits each read, which a reply that trickles never exceeds.

HTTP with a time limit, a size limit and retries.
"""

import os
import random
import socket
import ssl
import threading
import time
from collections.abc import Iterator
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
from ledger.agents.base import Cause
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable, lacks_files, too_many_files
from ledger.providers.errors import ServerError, Service, server_error
from ledger.providers.exchanges import request_text
from ledger.providers.rate_limit import Meter
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor, address


class TimedClient:
    """For one request at a time, to one server. At the limit, it shuts its connection down."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._client = httpx.Client(verify=tls)
        self._socket: socket.socket | None = None  # which is kept from one request to the next
        self._is_late = False

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def stream(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], limit: float
    ) -> Iterator[httpx.Response]:
        """The limit holds until the block ends."""
        limit = min(limit, threading.TIMEOUT_MAX / 2)
        self._is_late = False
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
            if not self._is_late:
                raise
        finally:
            timer.cancel()
            timer.join()
        if self._is_late:  # even with no error, since a body may end where its connection does
            raise httpx.ReadTimeout(f"no whole reply within {limit:.3g} s")

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """httpx calls it at each step of a request."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self._is_late:
                self._cut_off()

    def _cut_off(self) -> None:
        self._is_late = True
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath any TLS, which another thread is using


MAX_REPLY = 8 * 1024 * 1024


def checked_url(url: str) -> str:
    with suppress(httpx.InvalidURL, ValueError, TypeError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return url.rstrip("/")
    raise InputError("a server's address must start with http:// or https://, and name a host.")


def api_key(variable: str, *, required: bool) -> str:
    """The key in an environment variable, or "" if there is none."""
    key = os.environ.get(variable, "").strip()
    fits_a_header = key.isascii() and key.isprintable()
    if (required and not key) or not fits_a_header:
        raise Unavailable(Code.NO_KEY, f"{variable} is not set to a usable key. Set it, and repeat the command.")
    return key


def bearer(variable: str, *, required: bool) -> dict[str, str]:
    key = api_key(variable, required=required)
    return {"Authorization": f"Bearer {key}"} if key else {}


@dataclass
class Exchange:
    """One attempt at a JSON request. `cause` is None where `reply` is usable."""

    status: int | None = None
    text: str | None = None  # without secrets, to be stored
    json: Any = None  # as it came, so that no answer is changed by redaction
    whole: str | None = None  # the text as it came
    cause: Cause | None = None
    problem: str = ""
    error: ServerError | None = None
    is_transient: bool = False  # the fault lies with the server or the network, and may pass
    is_worth_retrying: bool = False
    stop: Unavailable | None = None  # for what would fail every request alike: the key, the credit, the address

    @property
    def reply(self) -> dict[str, Any]:
        """The body, if it is a JSON object."""
        return self.json if isinstance(self.json, dict) else {}

    @property
    def is_turned_down(self) -> bool:
        """Whether the server found fault with the request, and would do so again."""
        is_4xx = self.error is not None and 400 <= self.error.status < 500
        return is_4xx and self.cause == "service" and not self.is_transient


def _redactor_for(url: str) -> Redactor:
    return Redactor.of_environment(detection.in_a_url(url))


class Http:
    def __init__(
        self, timeout: float, retries: int = 0, meter: Meter | None = None, max_reply: int = MAX_REPLY
    ) -> None:
        self._timeout = timeout
        self._max_reply = max_reply
        self._retries = retries
        self._meter = meter or Meter()
        try:
            self._tls = httpx.create_ssl_context()
        except OSError as error:
            raise Unavailable(Code.NO_SERVICE, f"cannot load certificates: {error}. Check SSL_CERT_FILE.") from None
        # A client for each request under way: one shared pool spends its time on bookkeeping.
        self._idle: list[TimedClient] = []
        self._lock = threading.Lock()
        self._redactor = cache(_redactor_for)

    def prepare(self) -> None:
        """Raise now if the environment names a proxy that cannot be used."""
        self._idle.append(self._new_client())

    def _new_client(self) -> TimedClient:
        try:
            return TimedClient(self._tls)
        except (ValueError, httpx.InvalidURL):
            raise Unavailable(
                Code.NO_SERVICE,
                "the proxy settings cannot be used. ALL_PROXY, HTTPS_PROXY and HTTP_PROXY must start with http://, "
                "https://, socks5:// or socks5h://, and NO_PROXY must list hosts. Mend or unset them.",
            ) from None

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def send(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], time_left: float = inf
    ) -> tuple[httpx.Response, bytes]:
        """One attempt. Redirects are not followed, so a key goes only where it was meant to."""
        headers = {"User-Agent": f"eval-ledger/{__version__}", "Accept-Encoding": "identity"} | headers
        with self._lock:
            client = self._idle.pop() if self._idle else None
        client = client or self._new_client()
        content = bytearray()
        try:
            with client.stream(method, url, body, headers, min(self._timeout, time_left)) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > self._max_reply:
                        raise httpx.DecodingError(f"the reply is over {self._max_reply >> 20} MiB")
            return response, bytes(content)
        except SOCKSError as error:
            raise httpx.ProxyError(f"the SOCKS proxy does not follow the protocol: {error}") from None
        finally:
            self._idle.append(client)

    def post_json(self, url: str, body: Any, headers: dict[str, str], service: Service) -> Exchange:
        """The last of its `attempts`. It raises what would fail every request alike."""
        *_, last = self.attempts(url, body, headers, service)
        if last.stop:
            raise last.stop
        return last

    def attempts(
        self, url: str, body: Any, headers: dict[str, str], service: Service, deadline: float = inf
    ) -> Iterator[Exchange]:
        """Post JSON, and retry what may pass. Nothing goes on past `deadline`, on the monotonic clock."""
        content = request_text(body).encode()
        headers = {"Content-Type": "application/json"} | headers
        for retries in range(self._retries + 1):
            is_last = retries == self._retries
            self._meter.take()
            time_left = deadline - time.monotonic()
            if time_left <= 0:
                yield Exchange(cause="timeout", problem=f"no answer within {self._timeout:g} s")
                return
            try:
                response, raw = self.send("POST", url, content, headers, time_left)
            except httpx.HTTPError as error:
                exchange = self._unanswered(url, error, is_last=is_last)
            else:
                exchange = self._answered(url, response, raw, service)
            retry_after = exchange.error.retry_after if exchange.error else None
            if exchange.is_worth_retrying and retry_after is not None:
                self._meter.pause(retry_after)
            yield exchange
            if is_last or not exchange.is_worth_retrying or time.monotonic() >= deadline:
                return
            if retry_after is None:
                self._meter.stop.sleep(min(30, 0.5 * 2**retries) * random.uniform(0.75, 1))

    def _unanswered(self, url: str, error: httpx.HTTPError, *, is_last: bool) -> Exchange:
        problem = self._redactor(url).text(f"{type(error).__name__}: {error}")
        cause: Cause = "timeout" if isinstance(error, httpx.TimeoutException) else "service"
        exchange = Exchange(cause=cause, problem=problem, is_transient=True, is_worth_retrying=True)
        if is_last and lacks_files(error):
            exchange.stop = too_many_files()
        elif is_last and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            advice = "Check the address, the network and any proxy, then repeat the command."
            exchange.stop = Unavailable(Code.NO_SERVICE, f"cannot reach {address(url)} ({problem}). {advice}")
        return exchange

    def _answered(self, url: str, response: httpx.Response, raw: bytes, service: Service) -> Exchange:
        status = response.status_code
        whole = raw.decode("utf-8-sig", errors="replace")
        text = self._redactor(url).body(whole)
        exchange = Exchange(status, text, service.parsed(whole), whole)
        if status == 200 and exchange.reply and service.is_usable(exchange.reply):
            return exchange

        found = service.error_in(service.parsed(text))  # its message is shown and stored, so it must hold no secret
        retry_after = _retry_after(response.headers)
        error = server_error(status, found, text, service.wait_asked_in(found) if retry_after is None else retry_after)
        if status == 200 and exchange.json is None:
            exchange.problem = f"HTTP 200, not whole JSON: {error.said}"
        else:
            exchange.problem = f"HTTP {status}: {error.said}"
        treatment = service.treatment(error)
        if treatment.stop:
            answered = f"{address(url)} answered {exchange.problem.rstrip('.')}"
            exchange.stop = Unavailable(treatment.stop, f"{answered}. {treatment.advice}, then repeat the command.")
        exchange.error = error
        exchange.cause = treatment.cause
        exchange.is_transient = treatment.retry
        exchange.is_worth_retrying = treatment.retry and response.headers.get("x-should-retry") != "false"
        return exchange


def _retry_after(headers: httpx.Headers) -> float | None:
    """In seconds. The header may hold milliseconds, seconds or a date."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
