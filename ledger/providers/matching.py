"""Matching a request to a recorded one, for a resume, for reuse and for reproduction.

Two requests match if they differ only in what cannot change the answer. Clients make much of that up anew each time.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from ledger.providers.apis.allowed import ITEM_LABEL
from ledger.providers.apis.responses import has_content
from ledger.providers.exchanges import RecordedExchange, request_text

# These label a request, for billing, abuse or a cache. No model reads them.
_LABELS = ("metadata", "client_metadata", "user", "safety_identifier", "prompt_cache_key", "storage_routing")
# Two coding agents add random ids and timings to a tool's result. A time can be a finding too, so only theirs count.
_CODEX_STAMPS = re.compile(
    r"\A(Chunk ID: [0-9a-f]{6}\n|Script [a-z]{1,10}\n)?Wall time:? \d{1,6}\.\d{1,4} seconds\n"
    r'|"chunk_id":"[0-9a-f]{6}","wall_time_seconds":[-+.e0-9]{1,24}'  # in its code mode
)
_CLAUDE_CODE_STAMPS = re.compile(
    r"agentId: (a[0-9a-f]{16}) \(use SendMessage with to: '\1'|(?<=\d\nduration_ms: )\d{1,9}(?=</usage>)"
)


class _Reply(NamedTuple):
    """Its request is kept only as hashes. All those of a long conversation would not fit in memory."""

    key: bytes
    exact: bytes  # the hash of the request's very text
    exchange: RecordedExchange  # with no request

    @classmethod
    def of(cls, exchange: RecordedExchange) -> "_Reply":
        key = request_key(exchange.path, exchange.request)
        return cls(key, sha256(exchange.request.encode()).digest(), replace(exchange, request=""))


class RecordedReplies:
    """Finds the recorded reply to a request. Each is served once, so a repeated request gets them in turn.

    Its methods raise ValueError for a request that is not JSON, or is nested too deep.
    """

    def __init__(self, exchanges: Iterable[RecordedExchange] = ()) -> None:
        self._unused: dict[bytes, deque[_Reply]] = defaultdict(deque)
        for exchange in exchanges:
            self.add(exchange)

    def add(self, exchange: RecordedExchange) -> None:
        reply = _Reply.of(exchange)
        self._unused[reply.key].append(reply)

    def add_attempt(self, exchanges: Iterable[RecordedExchange]) -> None:
        """Add one attempt's exchanges in the order of its calls. They are recorded in that of their replies."""
        for reply in sorted(map(_Reply.of, exchanges), key=lambda reply: reply.exchange.call or 0):
            self._unused[reply.key].append(reply)

    def has(self, exchange: RecordedExchange) -> bool:
        """Return whether a reply to its request is still unused."""
        return request_key(exchange.path, exchange.request) in self._unused

    def take(self, path: str, request: str) -> RecordedExchange | None:
        if not self._unused:
            return None
        key = request_key(path, request)
        if key not in self._unused:
            return None
        queue = self._unused[key]
        # Requests that are sent at once may differ in a label alone, which then tells their replies apart.
        exact = sha256(request.encode()).digest()
        reply = next((each for each in queue if each.exact == exact), queue[0])
        queue.remove(reply)
        if not queue:
            del self._unused[key]
        return replace(reply.exchange, request=request)


def request_key(path: str, request: str) -> bytes:
    """Hash what can change a request's answer. Its keys are sorted, since some languages write them in any order."""
    try:
        return sha256(orjson.dumps([path, _essentials(orjson.loads(request))], option=orjson.OPT_SORT_KEYS)).digest()
    except (TypeError, RecursionError) as error:  # nested too deep
        raise ValueError(str(error)) from None


def essential_text(request: str) -> str:
    """Return the part of a request that is compared, to show where two differ."""
    return request_text(_essentials(orjson.loads(request)))


def _essentials(request: Any) -> Any:
    if not isinstance(request, dict):
        return request
    essentials = {name: value for name, value in request.items() if name not in _LABELS}
    stamps = _CODEX_STAMPS if "client_metadata" in request else _CLAUDE_CODE_STAMPS
    for name in ("input", "messages"):
        if isinstance(items := request.get(name), list):
            essentials[name] = [_essentials_of_item(item, stamps) for item in items]
    return essentials


def _essentials_of_item(item: Any, stamps: re.Pattern[str]) -> Any:
    """Take a message, or a part of one. Where it has content, the id that a client gives it only names it."""
    if not isinstance(item, dict):
        return item
    essentials = {name: value for name, value in item.items() if name != ITEM_LABEL}
    if has_content(item):
        essentials.pop("id", None)
    if "output" in item:
        essentials["output"] = _without(stamps, item["output"])
    elif item.get("type") == "tool_result":
        essentials["content"] = _without(stamps, item.get("content"))
    elif "role" in item and isinstance(item.get("content"), list):
        essentials["content"] = [_essentials_of_item(part, stamps) for part in item["content"]]
    return essentials


def _without(stamps: re.Pattern[str], result: Any) -> Any:
    match result:
        case str():
            return stamps.sub("", result)
        case list():
            return [_without(stamps, part) for part in result]
        case {"text": str(text)}:
            return result | {"text": _without(stamps, text)}
    return result
