"""A streamed reply, folded into the shape of one that was not: enough to see its usage, errors and tools.

Each function returns None for a stream that breaks off.
"""

import re
from typing import Any

from ledger.providers.openai_errors import first_choice
from ledger.providers.sse import events_in

Json = dict[str, Any]
_EVENT_ENDS = re.compile(r"(?<=\n\n)|(?<=\r\n\r\n)")


def _filled(fields: Any) -> Json:
    """Those that say something, so that a later event does not blank what an earlier one said."""
    return {name: value for name, value in fields.items() if value} if isinstance(fields, dict) else {}


def fold_chat(text: str) -> Json | None:
    reply: Json = {}
    choice: Json = {}
    message: Json = {}
    for chunk in events_in(text):
        reply |= _filled(chunk)
        choice |= _filled(first_choice(chunk))
        message |= _filled(first_choice(chunk).get("delta"))
    has_ended = "finish_reason" in choice or "error" in reply or text.rstrip().endswith("[DONE]")
    return reply | {"choices": [choice | {"message": message}]} if has_ended else None


def fold_responses(text: str) -> Json | None:
    for event in reversed(events_in(text)):
        match event:
            case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": dict(reply)}:
                return reply
            case {"type": "error"}:
                return {"error": event.get("error") or event}
    return None


def fold_messages(text: str) -> Json | None:
    reply: Json = {}
    blocks = []
    for event in events_in(text):
        match event:
            case {"type": "message_start", "message": dict(message)}:
                reply = message
            case {"type": "content_block_start", "content_block": block}:
                blocks.append(block)
            case {"type": "message_delta", "usage": totals}:
                reply["usage"] = _filled(reply.get("usage")) | _filled(totals)
            case {"type": "error"}:
                return reply | {"error": event.get("error") or event}
            case {"type": "message_stop"}:
                return reply | {"content": blocks}
    return None


def without_the_usage_chunk(text: str) -> str:
    """For a chat stream whose agent did not ask for it. Many read `choices[0]` of every chunk, and this has none."""
    kept = []
    for event in _EVENT_ENDS.split(text):
        is_usage_alone = '"usage"' in event and any(
            each.get("usage") and not each.get("choices") for each in events_in(event)
        )
        if not is_usage_alone:
            kept.append(event)
    return "".join(kept)
