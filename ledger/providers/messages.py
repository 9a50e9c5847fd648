"""A request to a model, or its reply, as messages for a person to read.

Chat completions, Responses and Anthropic's Messages are told apart by their shapes, since an agent's own transcript may
hold any of them. What has no known shape is shown as its JSON, and so are a message's unknown fields.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ledger.kernel import jsontext

ASSISTANT = "assistant"
REASONING = "reasoning"
OTHER_FIELDS = "other fields"  # of the message before
_TOOL_CALL = "tool call"
_TOOL_RESULT = "tool result"
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")  # the first that is there pairs a result with its call
_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_MEDIA = ("image", "image_url", "input_image", "file", "input_file", "input_audio")
# These tell a reader nothing, or are encrypted.
_BOOKKEEPING = """
    type id index status call_id tool_call_id tool_use_id cache_control logprobs signature encrypted_content
    model usage stop_reason stop_sequence
""".split()

Json = dict[str, Any]


class Message(NamedTuple):
    role: str | None  # None for a remark of the ledger's own
    text: str


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _with_its_id(role: str, part: Json) -> str:
    """As in "tool result (call_1)", since several calls can be under way at once."""
    ids = [part[field] for field in _CALL_IDS if part.get(field)]
    return f"{role} ({ids[0]})" if ids else role


def without_its_id(role: str | None) -> str | None:
    if role is not None and role.startswith((_TOOL_CALL, _TOOL_RESULT)):
        return role.partition(" (")[0]
    return role


def json_or_text(text: str) -> Any:
    """The object or the list that the text spells, if it is one."""
    with suppress(ValueError):
        if isinstance(value := jsontext.loads(text.encode()), dict | list):
            return value
    return text


def is_a_message(value: Any) -> bool:
    """Or a model's whole reply."""
    match value:
        case {"role": str()} | {"choices": [{"message": dict()}, *_]} | {"object": "response"}:
            return True
    return False


def in_a_request(request: Any) -> Iterator[Message]:
    if not isinstance(request, dict) or not ("messages" in request or "input" in request):
        yield Message("request", as_text(request))
        return
    yield from messages_in([request.get("system"), request.get("instructions")], "system")
    yield from messages_in([request.get("messages"), request.get("input")], "user")


def messages_in(value: Any, role: str) -> Iterator[Message]:
    """`role` is that of any text which names none itself."""
    match value:
        case None | "":
            pass
        case list():
            for each in value:
                yield from messages_in(each, role)
        case {"role": str()}:
            yield from _in_a_message(value)
        # The rest of a whole reply is its ids, its usage and an echo of the request's settings.
        case {"choices": [{"message": dict()}, *_] as choices}:
            for choice in choices:
                message = choice.get("message") if isinstance(choice, dict) else None
                yield from messages_in({"role": ASSISTANT} | message if isinstance(message, dict) else choice, role)
            yield from _error_in(value)
        case {"object": "response"}:
            yield from messages_in(value.get("output"), ASSISTANT)
            yield from _error_in(value)
        case {"error": dict() | str()} if value.keys() <= {"error", "type", "request_id"}:
            yield from _error_in(value)
        case _:
            yield from content_in(value, role)


def _error_in(reply: Json) -> Iterator[Message]:
    if reply.get("error"):
        yield Message("error", as_text(reply["error"]))


def _in_a_message(message: Json) -> Iterator[Message]:
    left = dict(message)
    role = left.pop("role")
    name = left.pop("name", None)
    for field in ("reasoning_content", "reasoning", "thinking"):
        yield from content_in(left.pop(field, None), REASONING)
    if role in ("tool", "function"):
        yield from _tool_result(left.pop("content", None), message)
    else:
        role = f"{role} ({name})" if name else role
        for field in ("content", "parts", "text"):
            yield from content_in(left.pop(field, None), role)
    yield from content_in(left.pop("refusal", None), "refusal")
    yield from content_in([left.pop("tool_calls", None), left.pop("function_call", None)], _TOOL_CALL)
    yield from _other_fields(left)


def _tool_result(content: Any, within: Json) -> Iterator[Message]:
    """Its own data is never taken for a message."""
    if isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") in (*_TEXTS, *_MEDIA) for part in content
    ):
        texts = [message.text for message in content_in(content, _TOOL_RESULT)]
    else:
        texts = [] if content is None else [as_text(content)]
    for text in texts:
        yield Message(_with_its_id(_TOOL_RESULT, within), as_text(json_or_text(text)))  # often a long line of JSON


def content_in(content: Any, role: str) -> Iterator[Message]:
    """A text, a part of a message, or a list of those."""
    if isinstance(content, list):
        for part in content:
            yield from content_in(part, role)
    elif isinstance(content, dict):
        yield from _in_a_part(content, role)
    elif content not in (None, ""):
        yield Message(role, as_text(content))


def _in_a_part(part: Json, role: str) -> Iterator[Message]:
    left = dict(part)
    kind = str(part.get("type"))
    match part:
        case {"text": str()} if kind in _TEXTS or len(part) == 1:
            yield from content_in(left.pop("text"), role)
        case {"type": "thinking"}:
            yield from content_in(left.pop("thinking", None), REASONING)
        case {"type": "reasoning"}:
            yield from content_in([left.pop("summary", None), left.pop("content", None)], REASONING)
        case {"type": "refusal"}:
            yield from content_in(left.pop("refusal", None), "refusal")
        case {"type": "tool_result"}:
            yield from _tool_result(left.pop("content", None), part)
        case {"output": _} if kind.endswith("_call_output"):
            yield from _tool_result(left.pop("output"), part)
        case {"type": "function" | "custom"} if isinstance(part.get(kind), dict):
            yield from _in_a_part(left.pop(kind), _with_its_id(_TOOL_CALL, part))
        case {"function": dict()}:
            yield from _in_a_part(left.pop("function"), _with_its_id(_TOOL_CALL, part))
        case {"name": str(), "arguments": _} | {"name": str(), "input": _}:
            given = left.pop("arguments" if "arguments" in left else "input")
            arguments = json_or_text(given) if isinstance(given, str) else given
            label = _with_its_id(role if role.startswith(_TOOL_CALL) else _TOOL_CALL, part)
            yield Message(label, f"{left.pop('name')}({json.dumps(arguments, ensure_ascii=False)})")
        case _:
            is_data = kind in (*_MEDIA, "redacted_thinking") or _is_a_file(part)
            yield Message(role, f"[{kind}]" if is_data else as_text(part))
            return
    yield from _other_fields(left)


def _is_a_file(part: Json) -> bool:
    source = part.get("source")
    return isinstance(source, dict) and source.get("type") == "base64"


def _other_fields(left: Json) -> Iterator[Message]:
    others = {
        name: value for name, value in left.items() if name not in _BOOKKEEPING and value not in (None, "", [], {})
    }
    if others:
        yield Message(OTHER_FIELDS, as_text(others))
