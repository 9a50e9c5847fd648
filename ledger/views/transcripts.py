"""A transcript as one conversation, for `show` and the report. What a request repeats is given once."""

from collections.abc import Iterator
from typing import Any

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified
from ledger.kernel.log.reader import Store
from ledger.kernel.text import count
from ledger.providers import streamed
from ledger.providers.exchanges import RecordedExchange, exchanges_in
from ledger.providers.messages import (
    ASSISTANT,
    OTHER_FIELDS,
    REASONING,
    Message,
    as_text,
    in_a_request,
    is_a_message,
    json_or_text,
    messages_in,
    without_its_id,
)
from ledger.providers.sse import events_in, is_a_stream

# Beside its exchanges, these only repeat them for the sake of a resume.
_FOR_A_RESUME = ("exchanges", "samples", "models", "response_formats", "draft")
_ASIDES = (REASONING, OTHER_FIELDS)  # which some agents send back to the model, and some do not
_REMARKS = {
    "reused": "This reply was taken from an earlier attempt.",
    "refused": "The gateway refused this request.",
    "browsed": "This reply was not used, since it shows that the model read the live web.",
}

_Branches = dict[Message, "_Branches"]  # all that has followed a message, and what followed that


def conversation_in(store: Store, name: str) -> list[Message]:
    try:
        body = store.blob(name)
    except Unverified as error:
        if error.code != Code.BLOB_WITHHELD:
            raise
        return [Message(None, "The transcript is withheld from this published copy.")]
    try:
        return list(_conversation(jsontext.loads(body)))
    except (ValueError, RecursionError):  # no rule reads a transcript, so it can be anything
        return [Message(None, f"The transcript cannot be read as a conversation. `ledger blob {name:.12}` prints it.")]


def _conversation(transcript: Any) -> Iterator[Message]:
    if not _has_exchanges(transcript):
        yield from _reported("transcript", transcript)
        return
    thread = _Thread()
    for exchange in exchanges_in(transcript):
        yield from thread.asked(list(in_a_request(jsontext.loads(exchange.request.encode()))))
        yield from thread.replied(exchange)
    rest = {name: value for name, value in transcript.items() if name not in _FOR_A_RESUME}
    if reported := list(_reported("transcript", rest)):
        yield Message(None, "The rest came from the agent, and not from the record of its model calls.")
        yield from reported


def _has_exchanges(transcript: Any) -> bool:
    """An agent's own transcript may mean something else by that word."""
    match transcript:
        case {"exchanges": list(exchanges)}:
            return all(
                isinstance(each, dict) and "status" in each and ("request" in each or "request_parts" in each)
                for each in exchanges
            )
    return False


def _reported(name: str, value: Any) -> Iterator[Message]:
    """What an agent handed in or printed. It reads as a conversation where it has the shape of one."""
    if is_a_message(value) or (isinstance(value, list) and any(is_a_message(each) for each in value)):
        yield from messages_in(value, name)
    elif name == "transcript" and isinstance(value, dict):
        for its_name, part in value.items():
            yield from _reported(its_name, part)
    elif isinstance(value, list) and value and all(isinstance(each, str) for each in value):  # such as a traceback
        yield Message(name, "\n".join(value))
    elif value not in (None, "", [], {}):
        yield Message(name, as_text(value))


def _in_a_reply(text: str) -> list[Message]:
    return list(messages_in(streamed.joined(events_in(text)) if is_a_stream(text) else json_or_text(text), ASSISTANT))


class _Thread:
    """Remembers what has been said, as a tree, since samples and parallel calls branch off from one beginning."""

    def __init__(self) -> None:
        self._root: _Branches = {}
        self._end = self._root  # of what was said last
        self._asides: set[Message] = set()

    def asked(self, request: list[Message]) -> Iterator[Message]:
        """The messages that are new, led by a remark if they do not follow on from the last ones."""
        messages = [each for each in request if each not in self._asides]
        reached = self._root
        repeated = 0
        while repeated < len(messages) and _key(messages[repeated]) in reached:
            reached = reached[_key(messages[repeated])]
            repeated += 1
        if reached is not self._end and repeated == 0:
            yield Message(None, "A new request begins here.")
        elif reached is not self._end:
            yield Message(None, f"A new request begins here, after repeating {count(repeated, 'earlier message')}.")
        self._end = reached
        yield from self._said(messages[repeated:])

    def replied(self, exchange: RecordedExchange) -> Iterator[Message]:
        if exchange.result in _REMARKS:
            yield Message(None, _REMARKS[exchange.result])
        if exchange.unheard:
            yield Message(None, "The agent had hung up before this reply came.")
        if exchange.status is None or exchange.response is None:
            yield Message(None, "No reply came.")
        elif exchange.status >= 400 or exchange.result == "failed":
            yield Message(None, f"The request failed, with HTTP status {exchange.status}.")
            yield from (each._replace(role="error") for each in _in_a_reply(exchange.response))
        elif reply := _in_a_reply(exchange.response):
            yield from self._said(reply)
        else:
            yield Message(None, "The reply was empty.")

    def _said(self, messages: list[Message]) -> Iterator[Message]:
        for message in messages:
            if message.role in _ASIDES:
                self._asides.add(message)
            else:
                self._end = self._end.setdefault(_key(message), {})
            yield message


def _key(message: Message) -> Message:
    """An agent may trim a reply, or give its calls other ids, before it sends it back."""
    return Message(without_its_id(message.role), message.text.strip())
