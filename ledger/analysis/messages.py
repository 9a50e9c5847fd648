"""A request to a model, or its reply, as messages for a person to read.

Chat completions, Responses and Anthropic's Messages are told apart by their shapes, since an agent's own transcript may
hold any of them. What has no known shape is shown as its JSON.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ledger import jsontext
from ledger.running.server_events import events_in, is_a_stream

REASONING = "reasoning"
_ASSISTANT = "assistant"
_TOOL_CALL = "tool call"
_TOOL_RESULT = "tool result"
_MEDIA = ("image", "image_url", "input_image", "file", "input_file", "input_audio")


class Message(NamedTuple):
    role: str | None  # None for a remark of the ledger's own
    text: str


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _json_or_text(text: str) -> Any:
    """The object or the list that the text spells, if it is one."""
    with suppress(ValueError):
        if isinstance(value := jsontext.loads(text.encode()), dict | list):
            return value
    return text


def in_a_request(request: Any) -> Iterator[Message]:
    if not isinstance(request, dict) or not ("messages" in request or "input" in request):
        yield Message("request", as_text(request))
        return
    yield from messages_in([request.get("system"), request.get("instructions")], "system")
    yield from messages_in([request.get("messages"), request.get("input")], "user")


def in_a_reply(text: str) -> Iterator[Message]:
    reply = _joined(events_in(text)) if is_a_stream(text) else _json_or_text(text)
    return messages_in(reply, _ASSISTANT)


def messages_in(value: Any, role: str) -> Iterator[Message]:
    """`role` is that of any text which names none itself."""
    match value:
        case None | "":
            pass
        case str() if role == _TOOL_RESULT:  # often a long line of JSON
            yield Message(role, as_text(_json_or_text(value)))
        case list():
            for each in value:
                yield from messages_in(each, role)

        # Whole replies.
        case {"error": dict() | str() as error}:
            yield from messages_in({**value, "error": None} if value.keys() & {"choices", "output"} else None, role)
            yield Message("error", as_text(error))
        case {"choices": list(choices)}:
            yield from messages_in(choices, _ASSISTANT)
        case {"message": dict(message)}:
            yield from messages_in({"role": _ASSISTANT} | message, role)
        case {"type": str(kind), "output": output} if kind.endswith("_call_output"):
            yield from messages_in(output, _TOOL_RESULT)
        case {"output": list(items)}:
            yield from messages_in(items, _ASSISTANT)

        case {"role": str(its_role)}:
            yield from messages_in(value.get("reasoning_content") or value.get("reasoning"), REASONING)
            yield from messages_in(value.get("content"), _TOOL_RESULT if its_role == "tool" else its_role)
            yield from messages_in(value.get("refusal"), "refusal")
            yield from messages_in([value.get("tool_calls"), value.get("function_call")], _TOOL_CALL)

        # The parts of a message.
        case {"type": "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text", "text": text}:
            yield from messages_in(text, role)
        case {"type": "thinking", "thinking": thinking}:
            yield from messages_in(thinking, REASONING)
        case {"type": "reasoning" | "redacted_thinking"}:  # all but a summary may be encrypted
            yield from messages_in([value.get("summary"), value.get("content")], REASONING)
        case {"type": "refusal", "refusal": refusal}:
            yield from messages_in(refusal, "refusal")
        case {"type": "tool_result"}:
            yield from messages_in(value.get("content"), _TOOL_RESULT)
        case {"function": dict(call)} | {"custom": dict(call)}:
            yield from messages_in(call, _TOOL_CALL)
        case {"name": str(name), "arguments": given} | {"name": str(name), "input": given}:
            arguments = _json_or_text(given) if isinstance(given, str) else given
            yield Message(_TOOL_CALL, f"{name}({json.dumps(arguments, ensure_ascii=False)})")
        case {"type": str(kind)} if kind in _MEDIA:
            yield Message(role, f"[{kind}]")
        case _:
            yield Message(role, as_text(value))


def _joined(events: list[dict[str, Any]]) -> list[Any]:
    """A stream's pieces as the parts of a reply, as far as it got."""
    parts: dict[str, dict[str, Any]] = {}  # by their place in the reply
    pieces: dict[tuple[str, str], list[str]] = defaultdict(list)  # by that place, and the field that they make up
    errors = []

    def add(place: str, blank: dict[str, Any], field: str, piece: Any) -> None:
        if isinstance(piece, str) and piece:
            parts.setdefault(place, blank)
            pieces[place, field].append(piece)

    for event in events:
        block = f"block {event.get('index')}"
        match event:
            case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": reply}:
                return [reply]
            case {"type": "response.output_text.delta", "delta": piece}:
                add("text", {"type": "text"}, "text", piece)
            case {"type": "content_block_start", "content_block": dict(start)}:
                parts[block] = start
            case {"type": "content_block_delta", "delta": dict(delta)}:
                add(block, {"type": "text"}, "text", delta.get("text"))
                add(block, {"type": "thinking"}, "thinking", delta.get("thinking"))
                add(block, {"name": ""}, "input", delta.get("partial_json"))
            case {"type": "error"} | {"error": dict() | str()}:
                errors.append({"error": event.get("error") or event})
            case {"choices": [{"delta": dict(delta)} as choice, *_]}:
                message = f"choice {choice.get('index')}"
                for field in ("reasoning_content", "reasoning", "content", "refusal"):
                    add(message, {"role": _ASSISTANT}, field, delta.get(field))
                for call in _tool_calls(delta):
                    for field in ("name", "arguments"):
                        place = f"{message} call {call.get('index')}"
                        add(place, {"name": "", "arguments": {}}, field, call["function"].get(field))
    for (place, field), of_the_field in pieces.items():
        parts[place][field] = "".join(of_the_field)
    return [*parts.values(), *errors]


def _tool_calls(delta: dict[str, Any]) -> list[dict[str, Any]]:
    calls = delta.get("tool_calls")
    if not isinstance(calls, list):
        return []
    return [call for call in calls if isinstance(call, dict) and isinstance(call.get("function"), dict)]
