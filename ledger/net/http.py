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
from ledger.errors import InputError, Unavailable
from ledger.workflow.redact import Redactor, address
from ledger.workflow.sources import Meter

MAX_REPLY = 8 * 1024 * 1024
LONGEST_WAIT = 300  # seconds; a server that asks for more stops the command
_NO_CREDIT = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
)
_BAD_KEY = ("invalid_api_key", "authentication_error")


def checked_url(url: str) -> str:
    with suppress(httpx.InvalidURL, ValueError):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return url.rstrip("/")
    raise InputError("a server's address must start with http:// or https://, and name a host.")


def bearer(variable: str, *, required: bool) -> dict[str, str]:
    key = os.environ.get(variable, "").strip()
    if (required and not key) or not (key.isascii() and key.isprintable()):
        raise Unavailable("no-key", f"{variable} is not set to a usable key. Set it, and repeat the command.")
    return {"Authorization": f"Bearer {key}"} if key else {}


@dataclass
class Exchange:
    """The last attempt of a JSON request. `cause` is None where `json` holds a usable object."""

    status: int | None = None
    text: str | None = None
    json: Any = None
    cause: str | None = None
    problem: str = ""


class Http:
    def __init__(self, timeout: float, retries: int = 0, meter: Meter | None = None) -> None:
        self._timeout, self._retries, self._meter = timeout, retries, meter or Meter()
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
        deadline, content = time.monotonic() + self._timeout, bytearray()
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

    def post_json(self, url: str, body: Any, headers: dict[str, str], needs: str) -> Exchange:
        """Retry what may pass. Raise for what would fail every request alike: the key, the credit, the address."""
        content, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        attempt = 0
        while True:
            self._meter.take()
            asked = None
            try:
                response, raw = self.send("POST", url, content, headers)
            except httpx.HTTPError as error:
                problem = self._redact.text(f"{type(error).__name__}: {error}")
                if attempt == self._retries and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    advice = "Check the address and the network, then repeat the command."
                    raise Unavailable("no-service", f"cannot reach {address(url)} ({problem}). {advice}") from None
                timed_out = isinstance(error, httpx.TimeoutException)
                exchange, again = Exchange(cause="timeout" if timed_out else "service", problem=problem), True
            else:
                exchange = Exchange(response.status_code, self._redact.body(raw.decode(errors="replace")))
                asked = _retry_after(response.headers)
                again = _judge(exchange, url, needs, asked) and response.headers.get("x-should-retry") != "false"
            if again and asked is not None:
                self._meter.pause(asked)
            if not again or attempt == self._retries:
                return exchange
            time.sleep(0 if asked is not None else min(30, 0.5 * 2**attempt) * random.uniform(0.75, 1))
            attempt += 1


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * scale)
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None


def _judge(exchange: Exchange, url: str, needs: str, asked: float | None) -> bool:
    """Fill in what went wrong, if anything, and say whether to try again."""
    with suppress(ValueError, RecursionError):
        exchange.json = json.loads(exchange.text or "")
    reply = exchange.json if isinstance(exchange.json, dict) else {}
    status, error = exchange.status or 0, reply.get("error")
    if (
        needs == "choices"
        and isinstance(choices := reply.get(needs), list)
        and choices
        and isinstance(choices[0], dict)
    ):
        error = error or choices[0].get("error") or choices[0].get("finish_reason") == "error"
    if status == 200 and reply and not (error and (needs == "choices" or not reply.get(needs))):
        return False
    details = error if isinstance(error, dict) else {}
    if status == 200:  # an error inside a success, or a body that was cut off
        code = details.get("code")
        status = int(str(code)) if str(code).isdecimal() and len(str(code)) == 3 else 502
    said = str(details.get("message") or error or exchange.text or "no body")[:300]
    exchange.cause = "service"
    exchange.problem = f"HTTP {exchange.status}{'' if reply or exchange.status != 200 else ', not whole JSON'}: {said}"
    marks = f"{details.get('code')} {details.get('type')} {error if isinstance(error, str) else ''}"
    if status == 403 and any(word in said.lower() for word in ("moderation", "flagged")):
        exchange.cause = "refusal"
    elif any(mark in marks for mark in _NO_CREDIT) or (status == 402 and asked is None):
        raise _stop("no-credit", url, exchange, "Add credit")
    elif status in (401, 403) or any(mark in marks for mark in _BAD_KEY):
        raise _stop("bad-key", url, exchange, "Check the API key")
    elif status in (404, 405) or 300 <= status < 400:
        raise _stop("no-service", url, exchange, "Check the address and the model's name")
    elif status == 400 and str(details.get("code")).startswith("unsupported_"):
        raise _stop("no-service", url, exchange, "Mend --config under a new run name")
    elif asked is not None and asked > LONGEST_WAIT:
        raise _stop("no-service", url, exchange, f"Wait the {asked:,.0f} s that it asks for")
    return status in (402, 408, 409, 429) or status >= 500


def _stop(code: str, url: str, exchange: Exchange, advice: str) -> Unavailable:
    return Unavailable(
        code, f"{address(url)} answered {exchange.problem.rstrip('.')}. {advice}, then repeat the command."
    )
