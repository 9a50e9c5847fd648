"""HTTP with a time limit, a size limit and retries. Secrets are gone from all that it returns."""

import json
import os
import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from ledger import __version__
from ledger.codes import Code
from ledger.errors import InputError, Unavailable
from ledger.net.services import Service, server_error
from ledger.running.agent import Cause
from ledger.running.redact import Redactor, address
from ledger.running.sources import Meter

MAX_REPLY = 8 * 1024 * 1024


def checked_url(url: str) -> str:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return url.rstrip("/")
    raise InputError("a server's address must start with http:// or https://, and name a host.")


def bearer(variable: str, *, required: bool) -> dict[str, str]:
    """The header for the API key in an environment variable."""
    key = os.environ.get(variable, "").strip()
    fits_a_header = key.isascii() and key.isprintable()
    if (required and not key) or not fits_a_header:
        raise Unavailable(Code.NO_KEY, f"{variable} is not set to a usable key. Set it, and repeat the command.")
    return {"Authorization": f"Bearer {key}"} if key else {}


@dataclass
class Exchange:
    """One attempt at a JSON request. `cause` is None where `reply` is usable."""

    status: int | None = None
    text: str | None = None
    json: Any = None
    cause: Cause | None = None
    problem: str = ""
    is_worth_retrying: bool = False
    retry_after: float | None = None  # seconds, if the server said

    @property
    def reply(self) -> dict[str, Any]:
        """The body, if it is a JSON object."""
        return self.json if isinstance(self.json, dict) else {}


class Http:
    def __init__(self, timeout: float, retries: int = 0, meter: Meter | None = None) -> None:
        self._timeout = timeout
        self._retries = retries
        self._meter = meter or Meter()
        self._tls = httpx.create_ssl_context()
        # A client for each request under way: one shared pool spends its time on bookkeeping.
        self._idle: list[httpx.Client] = []
        self._lock = threading.Lock()
        self._redact = Redactor()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def send(self, method: str, url: str, body: bytes | None, headers: dict[str, str]) -> tuple[httpx.Response, bytes]:
        """One attempt. Redirects are not followed, so a key goes only where it was meant to."""
        with self._lock:
            client = self._idle.pop() if self._idle else None
        client = client or httpx.Client(timeout=self._timeout, verify=self._tls)
        deadline = time.monotonic() + self._timeout
        content = bytearray()
        headers = {"User-Agent": f"eval-ledger/{__version__}", "Accept-Encoding": "identity"} | headers
        try:
            with client.stream(method, url, content=body, headers=headers) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the reply trickled on past the time limit")
                    if len(content) > MAX_REPLY:
                        raise httpx.DecodingError("the reply is over 8 MiB")
            return response, bytes(content)
        finally:
            self._idle.append(client)

    def post_json(self, url: str, body: Any, headers: dict[str, str], service: Service) -> Exchange:
        """Retry what may pass. Raise for what would fail every request alike: the key, the credit, the address."""
        content = json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | headers
        retries = 0
        while True:
            is_last = retries == self._retries
            self._meter.take()
            try:
                response, raw = self.send("POST", url, content, headers)
            except httpx.HTTPError as error:
                exchange = self._unanswered(url, error, is_last=is_last)
            else:
                exchange = self._answered(url, response, raw, service)
            if exchange.is_worth_retrying and exchange.retry_after is not None:
                self._meter.pause(exchange.retry_after)
            if is_last or not exchange.is_worth_retrying:
                return exchange
            if exchange.retry_after is None:
                time.sleep(min(30, 0.5 * 2**retries) * random.uniform(0.75, 1))
            retries += 1

    def _unanswered(self, url: str, error: httpx.HTTPError, *, is_last: bool) -> Exchange:
        problem = self._redact.text(f"{type(error).__name__}: {error}")
        if is_last and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            advice = "Check the address and the network, then repeat the command."
            raise Unavailable(Code.NO_SERVICE, f"cannot reach {address(url)} ({problem}). {advice}") from None
        cause: Cause = "timeout" if isinstance(error, httpx.TimeoutException) else "service"
        return Exchange(cause=cause, problem=problem, is_worth_retrying=True)

    def _answered(self, url: str, response: httpx.Response, raw: bytes, service: Service) -> Exchange:
        status = response.status_code
        text = self._redact.body(raw.decode(errors="replace"))
        exchange = Exchange(status, text, retry_after=_retry_after(response.headers))
        with suppress(ValueError, RecursionError):
            exchange.json = json.loads(text)
        if status == 200 and exchange.reply and service.is_usable(exchange.reply):
            return exchange

        error = server_error(status, service.error_in(exchange.reply), text, exchange.retry_after)
        if status == 200 and not exchange.reply:
            exchange.problem = f"HTTP 200, not whole JSON: {error.said}"
        else:
            exchange.problem = f"HTTP {status}: {error.said}"
        treatment = service.treatment(error)
        if treatment.stop:
            answered = f"{address(url)} answered {exchange.problem.rstrip('.')}"
            raise Unavailable(treatment.stop, f"{answered}. {treatment.advice}, then repeat the command.")
        exchange.cause = treatment.cause
        exchange.is_worth_retrying = treatment.retry and response.headers.get("x-should-retry") != "false"
        return exchange


def _retry_after(headers: httpx.Headers) -> float | None:
    """In seconds. The header may hold milliseconds, seconds or a date."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
