"""A transcript as one conversation, for `show` and the report. What a request repeats is given once.

An auditor opens strangers' ledgers, in which a few kilobytes can stand for gigabytes. So a transcript is measured
before it is read, and one that is past a limit is named and passed over.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.text import count
from ledger.providers.exchanges import PastLimit, RecordedExchange, ask_about_json, exchanges_in, require_few_exchanges
from ledger.views.messages import (
    OTHER_FIELDS,
    REASONING,
    Message,
    as_text,
    is_message_or_reply,
    messages_in,
    reply_messages,
    request_messages,
    without_id,
)

MAX_VALUES = 1_000_000  # in the JSON of a transcript as it is stored, or of one request or reply
MAX_VALUES_IN_ALL = 5_000_000  # of its requests and replies.
MAX_SIZE = 320 << 20  # characters in those: all that the gateway lets a case send, and then a reply
MAX_TEXT = 32 << 20  # characters of a conversation, without what its requests repeat
_WORTH_REPEATING = 1000  # characters, up to which earlier messages are easier to read again than to look up
_SHORT = 2000  # characters
_COUNT_VALUES = f"SELECT count(*) FROM (SELECT 1 FROM json_tree(:json) LIMIT {MAX_VALUES + 1})"

# Beside its exchanges, these only repeat them for the sake of a resume.
_RESUME_FIELDS = ("exchanges", "samples", "models", "response_formats", "draft")
_ASIDES = (REASONING, OTHER_FIELDS)  # which some agents send back to the model, and some do not
_REMARKS = {
    "reused": "This reply was taken from an earlier attempt, or from another run.",
    "refused": "The gateway refused this request.",
    "browsed": "This reply was not used, since it shows that the model read the live web.",
}

_Branches = dict[Message, "_Branches"]  # all that has followed a message, and what followed that


def conversation_in(store: Store, name: str) -> list[Message]:
    """Return the conversation in the transcript whose hash is `name`, or a remark on why it cannot be read."""
    try:
        body = store.blob(name)
    except Unverified as error:
        if error.code != Code.BLOB_WITHHELD:
            raise
        return [Message(None, "The transcript is withheld from this published copy.")]
    messages: list[Message] = []
    size = 0
    try:
        for message in _conversation(read_within_limits(body)):
            size += len(message.text)
            if size > MAX_TEXT:
                raise PastLimit(f"more than the limit of {MAX_TEXT >> 20} MiB of different messages")
            messages.append(message)
        return messages
    except PastLimit as error:
        what = "The rest of the transcript" if messages else "The transcript"
        remark = f"{what} is passed over, since it has {error}. `ledger blob {name:.12}` prints it."
        return [*messages, Message(None, remark)]
    except (ValueError, RecursionError):  # no rule reads a transcript, so it can be anything
        return [Message(None, f"The transcript cannot be read as a conversation. `ledger blob {name:.12}` prints it.")]


def read_within_limits(body: bytes) -> Any:
    """Parse a transcript. Raise PastLimit if it would take too long to show, and ValueError if it is malformed."""
    require_few_exchanges(body)
    _count_values(body.decode())
    transcript = jsontext.loads(body)
    values = 0
    size = 0
    for exchange in exchanges_in(transcript) if has_exchanges(transcript) else ():
        for text in (exchange.request, exchange.response or ""):
            values += _count_values(text)
            size += len(text)
        if values > MAX_VALUES_IN_ALL or size > MAX_SIZE:
            limit = f"{MAX_SIZE >> 20} MiB" if size > MAX_SIZE else f"{MAX_VALUES_IN_ALL:,} values"
            raise PastLimit(f"more than the limit of {limit} in all its requests and replies")
    return transcript


def _count_values(text: str) -> int:
    values: int | None = ask_about_json(_COUNT_VALUES, text) if len(text) > _SHORT else None
    if values is None:  # an estimate, for a stream or a text that is not worth a query
        values = max(text.count("\n"), text.count("{") + text.count("["))
    if values > MAX_VALUES:
        raise PastLimit(f"more than the limit of {MAX_VALUES:,} values in one JSON text")
    return values


def _conversation(transcript: Any) -> Iterator[Message]:
    if not has_exchanges(transcript):
        yield from _reported("transcript", transcript)
        return
    thread = _Thread()
    for exchange in exchanges_in(transcript):
        yield from thread.add_request(list(request_messages(jsontext.loads(exchange.request.encode()))))
        yield from thread.add_reply(exchange)
    rest = {name: value for name, value in transcript.items() if name not in _RESUME_FIELDS}
    if reported := list(_reported("transcript", rest)):
        yield Message(None, "The rest came from the agent, and not from the record of its model calls.")
        yield from reported


def has_exchanges(transcript: Any) -> bool:
    """Check the shape too, since an agent's own transcript may mean something else by "exchanges"."""
    match transcript:
        case {"exchanges": list(exchanges)}:
            return all(
                isinstance(each, dict) and "status" in each and ("request" in each or "request_parts" in each)
                for each in exchanges
            )
    return False


def _reported(name: str, value: Any) -> Iterator[Message]:
    """Yield what an agent returned or printed, as a conversation if it has the shape of one."""
    if is_message_or_reply(value) or (isinstance(value, list) and any(is_message_or_reply(each) for each in value)):
        yield from messages_in(value, name)
    elif name == "transcript" and isinstance(value, dict):
        for field, part in value.items():
            yield from _reported(field, part)
    elif isinstance(value, list) and value and all(isinstance(each, str) for each in value):  # such as a traceback
        yield Message(name, "\n".join(value))
    elif value not in (None, "", [], {}):
        yield Message(name, as_text(value))


class _Thread:
    """Remembers what has been said, as a tree, since samples and parallel calls branch off from one beginning."""

    def __init__(self) -> None:
        self._root: _Branches = {}
        self._end = self._root  # of what was said last
        self._asides: set[Message] = set()
        self._said: dict[Message, Message] = {}  # each key once, however many branches have it

    def add_request(self, request: list[Message]) -> Iterator[Message]:
        """Yield the request's new messages, after a remark if they do not continue from the last ones."""
        messages = [each for each in request if each not in self._asides]
        reached = self._root
        repeated = 0
        for message in messages:
            following = reached.get(_key(message))
            if following is None:
                break
            reached = following
            repeated += 1
        if reached is self._end:
            yield from self._add(messages[repeated:])
            return
        if repeated == 0:
            yield Message(None, "A new request begins here.")
        else:
            yield Message(None, f"A new request begins here, after repeating {count(repeated, 'earlier message')}.")
        self._end = reached
        # A request whose first message has changed, or been dropped, still repeats most of the others.
        for was_said, group in groupby(messages[repeated:], key=lambda message: _key(message) in self._said):
            added = list(self._add(list(group)))
            if was_said and sum(len(each.text) for each in added) > _WORTH_REPEATING:
                yield Message(None, f"It repeats {count(len(added), 'earlier message')} here.")
            else:
                yield from added

    def add_reply(self, exchange: RecordedExchange) -> Iterator[Message]:
        if exchange.result in _REMARKS:
            yield Message(None, _REMARKS[exchange.result])
        if exchange.unheard:
            yield Message(None, "The agent had hung up before this reply came.")
        if exchange.status is None or exchange.response is None:
            yield Message(None, "No reply came.")
        elif exchange.status >= 400 or exchange.result == "failed":
            yield Message(None, f"The request failed, with HTTP status {exchange.status}.")
            yield from (each._replace(role="error") for each in reply_messages(exchange.response, exchange.path))
        elif reply := reply_messages(exchange.response, exchange.path):
            yield from self._add(reply)
        else:
            yield Message(None, "The reply was empty.")

    def _add(self, messages: list[Message]) -> Iterator[Message]:
        for message in messages:
            if message.role in _ASIDES:
                self._asides.add(message)
            else:
                key = _key(message)
                self._end = self._end.setdefault(self._said.setdefault(key, key), {})
            yield message


def _key(message: Message) -> Message:
    """Normalise a message: an agent may trim a reply, or give its calls other ids, before it sends it back."""
    return Message(without_id(message.role), message.text.strip())
