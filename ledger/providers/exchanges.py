"""The requests to a model and their replies, as a transcript holds them.

A transcript is a blob that holds any JSON object, and no rule reads it. That of an `openai:` agent, or of one behind
the gateway, has the list `exchanges`. Each is one try at a request, and they are in the order in which the replies
came. A field marked ? is left out if it is empty.

    path          such as "/v1/chat/completions"
    request       the JSON that the agent sent. For the list of models, the paging fields of its query
    status        the reply's HTTP status, or null if no reply came
    response      the reply's body as a string, which for a stream has all its events. Or null
    result        "answered", "reused", "failed", "refused" (by the gateway) or "browsed" (it read the live web)
    reused_from?  the run whose record had a reused reply. Without it, that was an earlier attempt of this run
    model?        the model that answered
    usage?        this reply's tokens and cost, in the form of a prediction's `usage`
    call?         the number of the agent's call to the gateway. Its tries share it, and the agent got the last
    unheard?      true if the agent had hung up before the reply came
    fillers?      how many keep-alive messages the gateway sent before the reply
    redacted?     true if the agent's reply had a secret, which `response` lacks

Format 1 has no `path` and no `result`. They are read as `CHAT_PATH` and "answered".

Once a transcript's requests and replies pass `_KEPT_WHOLE`, further exchanges are packed. `ledger blob HASH --unpack`
prints them whole.

    request_parts  replaces `request`. Joined, the parts are its JSON text. Each is a string, or a range [start, end]
                   to copy from the text of an earlier request. A range counts code points from 0, and excludes `end`
    like           the index in `exchanges` of that earlier request, which is packed too. The first packed one has none
    response_zlib  replaces a `response` of over `_LONG_REPLY`. It is the standard base64 of a zlib stream of its UTF-8

A few kilobytes can unpack to gigabytes. So unpacking stops at MAX_EXCHANGES, MAX_REQUEST, MAX_REPLY or MAX_UNPACKED,
and `views/transcripts.py` has further limits for what is shown. An agent's own transcript may mean something else by
"exchanges". The other keys hold what the agent reported or printed, or what a resume goes on from
(`agents/conversation.py`). A transcript that is too large for a blob has the start of its largest parts under "cut".
"""

import io
import sqlite3
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, Field

from ledger.kernel import jsontext
from ledger.kernel.fields import Usage
from ledger.providers import delta
from ledger.secrets.redaction import Redactor

CHAT_PATH = "/v1/chat/completions"  # of an exchange that names no path, as in format 1
MAX_REQUEST = 16 << 20  # bytes
MAX_REPLY = 64 << 20  # a stream spends some 250 bytes on each token
MAX_STORED = 24 << 20  # bytes of one attempt's exchanges, up to which the gateway sends a request on
MAX_KEPT = 30 << 20  # bytes up to which they are sure to be stored whole, with the replies that are still to come
MAX_UNPACKED = 512 << 20  # characters in all of one attempt's requests and replies
MAX_EXCHANGES = 20_000  # of one attempt. At a kilobyte each, about as many as can be stored
_KEPT_WHOLE = 256 << 10  # characters. Exchanges are easiest to read as they are, so only those after these are packed
_LONG_REPLY = 16 << 10  # characters. Longer ones are compressed: a stream spends a line of JSON on each token
_RECENT = 16  # how many earlier requests may serve as the base of a new one's delta
_ENDING = 256  # characters at the end of a request, where its settings follow its messages
_MAX_FILLERS = 1 << 20  # one is sent each second
_OPTIONAL = ("call", "unheard", "redacted", "reused_from", "fillers", "model", "usage")
_NO_SECRETS = Redactor({})

Json = dict[str, Any]
ExchangeStatus = Literal["answered", "reused", "failed", "refused", "browsed"]


class PastLimit(ValueError):
    """A transcript is too large to read. The message says in what, and follows "it has"."""


@dataclass(frozen=True, kw_only=True)
class RecordedExchange:
    path: str
    request: str  # from `request_text`
    status: int | None
    response: str | None
    result: ExchangeStatus
    call: int | None = None  # its number among the agent's calls, which its retries share
    unheard: bool = False  # the agent had hung up by then
    redacted: bool = False  # the agent got a secret that the recorded reply lacks
    reused_from: str | None = None  # the other run from whose record the reply was taken
    fillers: int = 0  # how many the agent got before the reply, to keep it waiting
    model: str | None = None
    usage: Usage | None = None

    @property
    def has_answer(self) -> bool:
        return self.result in ("answered", "reused")

    def served_again(self, request: str) -> "RecordedExchange":
        """Return it as the exchange of an equal request, for which nothing is paid."""
        return replace(self, request=request, result="reused", usage=None, call=None, unheard=False, fillers=0)


def request_text(request: Any) -> str:
    """Return a request as compact JSON, the form in which it is sent, stored and compared."""
    try:
        return orjson.dumps(request).decode()
    except TypeError:  # half of a surrogate pair, from a model's reply
        return orjson.dumps(_NO_SECRETS.value(request)).decode()


class ExchangeLog:
    """Writes the `exchanges` of one attempt. Secrets are redacted first, since packing would hide them."""

    def __init__(self, redactor: Redactor) -> None:
        self.entries: list[Json] = []
        self.stored_size = len('{"exchanges":[]}')  # in bytes
        self.unpacked_size = 0
        self.redactor = redactor
        self.reused_from: dict[str, None] = {}  # an ordered set of runs
        self._recent: dict[int, str] = {}  # the packed requests, by their index

    def without_secrets(self, request: str) -> str:
        if not self.redactor.has_secret(request):
            return request
        return request_text(self.redactor.value(orjson.loads(request)))

    def add(self, exchange: RecordedExchange) -> None:
        request = self.without_secrets(exchange.request)
        response = None if exchange.response is None else self.redactor.body(exchange.response)
        exchange = replace(exchange, redacted=response != exchange.response)
        if exchange.reused_from is not None:
            self.reused_from[exchange.reused_from] = None
        self.unpacked_size += len(request) + len(response or "")

        entry: Json = self.redactor.value(_metadata(exchange)) | {"response": response}
        if self.unpacked_size <= _KEPT_WHOLE:
            entry["request"] = orjson.loads(request)
        else:
            entry |= self._packed(request)
            self._recent[len(self.entries)] = request
            self._recent.pop(len(self.entries) - _RECENT, None)
            if response is not None and len(response) > _LONG_REPLY:
                del entry["response"]
                entry["response_zlib"] = b64encode(zlib.compress(response.encode())).decode()
        self.stored_size += len(orjson.dumps(entry)) + len(",")
        self.entries.append(entry)

    def note_fillers(self, call: int, fillers: int) -> None:
        """Add them to the call's last try. They are counted only once that is safely in the log."""
        last = max(at for at, entry in enumerate(self.entries) if entry.get("call") == call)
        self.entries[last] = self.entries[last] | {"fillers": fillers}

    @property
    def is_storable(self) -> bool:
        """Whether a transcript can hold all of it. Replies and retries can take it past what `has_room_for` allows."""
        is_short_enough = self.stored_size <= MAX_KEPT and self.unpacked_size <= MAX_UNPACKED
        return is_short_enough and len(self.entries) <= MAX_EXCHANGES

    def has_room_for(self, request: str) -> bool:
        if self.unpacked_size + len(request) > MAX_UNPACKED // 2 or len(self.entries) >= MAX_EXCHANGES:
            return False
        room = MAX_STORED - self.stored_size
        return len(request) <= room or len(orjson.dumps(self._packed(self.without_secrets(request)))) <= room

    def _packed(self, request: str) -> Json:
        """Return the smaller delta: against the latest request, or against the one with the longest common prefix.

        The second wins where several conversations take turns.
        """
        candidates: list[Json] = []
        if self._recent:
            latest = max(self._recent)
            closest = latest
            start = self._recent[latest][:-_ENDING]
            if not start or not request.startswith(start):  # else it continues that one, as most do
                shared = {at: delta.shared_length(request, 0, text, 0) for at, text in self._recent.items()}
                closest = max(reversed(shared), key=shared.__getitem__)
            for like in sorted({latest, closest}):
                candidates.append({"like": like, "request_parts": delta.encode(request, self._recent[like])})
        return min(candidates, key=lambda candidate: len(orjson.dumps(candidate)), default={"request_parts": [request]})


def _metadata(exchange: RecordedExchange) -> Json:
    """Return all its fields but the request and the reply. Optional ones that are empty are left out."""
    metadata = {"path": exchange.path, "status": exchange.status, "result": exchange.result}
    return metadata | {name: getattr(exchange, name) for name in _OPTIONAL if getattr(exchange, name)}


class _StoredExchange(BaseModel):
    path: str = CHAT_PATH  # format 1 has neither this nor `result`
    status: Annotated[int, Field(ge=200, le=999)] | None
    result: ExchangeStatus = "answered"
    call: int | None = None
    unheard: bool = False
    redacted: bool = False
    reused_from: str | None = None
    fillers: Annotated[int, Field(ge=0, le=_MAX_FILLERS)] = 0
    model: str | None = None
    usage: Usage | None = None
    request: Any = None
    like: Annotated[int, Field(ge=0)] | None = None
    request_parts: list[delta.Part] | None = None
    response: str | None = None
    response_zlib: str | None = None


class _WithExchanges(BaseModel):
    exchanges: Annotated[list[_StoredExchange], Field(fail_fast=True)] = []


def ask_about_json(sql: str, text: str | bytes) -> Any:
    """Return one value that SQLite finds in a JSON text, or None if that is no JSON.

    A few kilobytes of a stranger's ledger can hold millions of values. SQLite counts them without making a Python
    object of each.
    """
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            return db.execute(sql, {"json": text}).fetchone()[0]
        except sqlite3.OperationalError:
            return None


def require_few_exchanges(body: bytes) -> None:
    """Raise PastLimit if a stored transcript has more exchanges than a run can record."""
    if len(body) > MAX_EXCHANGES:
        exchanges = ask_about_json("SELECT json_array_length(CAST(:json AS TEXT), '$.exchanges')", body)
        if exchanges is not None and exchanges > MAX_EXCHANGES:
            raise PastLimit(f"more than the limit of {MAX_EXCHANGES:,} exchanges")


def parse_transcript(body: bytes) -> Any:
    """Raise ValueError if it is not JSON, or has too many exchanges."""
    require_few_exchanges(body)
    return jsontext.loads(body)


def exchanges_in(transcript: Any) -> Iterator[RecordedExchange]:
    """Yield a transcript's exchanges, unpacked. Raise ValueError if it is malformed, since no rule checks it.

    Together, a conversation's requests grow with the square of its length. So each is held only while it is needed.
    """
    entries = _WithExchanges.model_validate(transcript).exchanges
    last_use = {entry.like: at for at, entry in enumerate(entries)}
    held: dict[int | None, str] = {None: ""}
    room = MAX_UNPACKED
    for at, entry in enumerate(entries):
        if entry.request_parts is None:
            request = request_text(entry.request)
        elif entry.like not in held:
            raise ValueError("a request is like one that comes after it")
        elif delta.decoded_length(entry.request_parts, held[entry.like]) > min(room, MAX_REQUEST):
            raise _too_long()
        else:
            request = delta.decode(entry.request_parts, held[entry.like])
        if last_use[entry.like] == at:
            held.pop(entry.like, None)
        if at in last_use:
            held[at] = request
        response = entry.response if entry.response_zlib is None else _decompressed(entry.response_zlib, room)
        room -= len(request) + len(response or "")
        metadata = entry.model_dump(include={"path", "status", "result", *_OPTIONAL})
        yield RecordedExchange(**metadata, request=request, response=response)


def _too_long() -> PastLimit:
    return PastLimit(
        f"more than the limit of {MAX_REQUEST >> 20} MiB in a request, of {MAX_REPLY >> 20} MiB in a reply, "
        f"or of {MAX_UNPACKED >> 20} MiB in all"
    )


def _decompressed(packed: str, limit: int) -> str:
    limit = max(min(limit, MAX_REPLY), 1)
    stream = zlib.decompressobj()
    try:
        plain = stream.decompress(b64decode(packed), limit)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not stream.eof:
        raise _too_long() if len(plain) == limit else ValueError("a reply breaks off")
    return plain.decode()


def unpacked(transcript: Json) -> bytes:
    """Return the JSON of a transcript that has exchanges, with every request and reply whole."""
    whole = io.BytesIO()  # a list of the pieces would take as much again
    whole.write(b'{"exchanges":[')
    for at, each in enumerate(exchanges_in(transcript)):
        whole.write(b"," if at else b"")
        whole.write(
            jsontext.dumps(_metadata(each) | {"request": orjson.loads(each.request), "response": each.response})
        )
    whole.write(b"]")
    for name, part in transcript.items():
        if name != "exchanges":
            whole.write(b"," + jsontext.dumps(name) + b":" + jsontext.dumps(part))
    whole.write(b"}")
    return whole.getvalue()
