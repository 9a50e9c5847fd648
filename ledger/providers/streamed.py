"""A streamed reply's pieces, joined into the parts that an unstreamed one would have, as far as it got."""

from collections import defaultdict
from typing import Any

from ledger.providers.messages import ASSISTANT, REASONING, Json, content_in


def joined(events: list[Json]) -> list[Any]:
    reply = _JoinedReply()
    errors = []
    for event in events:
        block = f"block {event.get('index')}"
        match event:
            case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": dict(whole)}:
                return [whole | {"object": "response"}]
            case {"type": "response.output_text.delta", "delta": piece}:
                reply.add("text", {"type": "text"}, "text", piece)
            case {"type": "content_block_start", "content_block": dict(start)}:
                reply.parts[block] = start
            case {"type": "content_block_delta", "delta": dict(delta)}:
                reply.add(block, {"type": "text"}, "text", delta.get("text"))
                reply.add(block, {"type": "thinking"}, "thinking", delta.get("thinking"))
                reply.add(block, {"name": ""}, "input", delta.get("partial_json"))
            case {"type": "error"} | {"error": dict() | str()}:
                errors.append({"error": event.get("error") or event})
            case {"choices": list(choices)}:
                for choice in choices:
                    if isinstance(choice, dict) and isinstance(choice.get("delta"), dict):
                        reply.add_chat(f"choice {choice.get('index')}", choice["delta"])
    return [*reply.whole_parts(), *errors]


class _JoinedReply:
    def __init__(self) -> None:
        self.parts: dict[str, Json] = {}  # by their place in the reply
        self._pieces: dict[tuple[str, str], list[str]] = defaultdict(list)  # by that place, and their field
        self._calls = 0  # that have begun

    def add(self, place: str, blank: Json, field: str, piece: Any) -> None:
        """`blank` is the part, if this is its first piece."""
        if isinstance(piece, str) and piece:
            self.parts.setdefault(place, blank)
            self._pieces[place, field].append(piece)

    def add_chat(self, choice: str, delta: Json) -> None:
        for role, text in [
            *content_in(delta.get("reasoning_content") or delta.get("reasoning"), REASONING),
            *content_in(delta.get("content"), ASSISTANT),
            *content_in(delta.get("refusal"), "refusal"),
        ]:
            self.add(f"{choice} {role}", {"role": role}, "content", text)
        calls = delta.get("tool_calls") or [{"function": delta.get("function_call")}]
        for call in calls if isinstance(calls, list) else []:
            if not isinstance(call, dict) or not isinstance(call.get("function"), dict):
                continue
            if call["function"].get("name"):
                self._calls += 1
            place = f"{choice} call {call.get('index', self._calls)}"  # some servers number none
            for field in ("name", "arguments"):
                self.add(place, {"name": "", "arguments": {}}, field, call["function"].get(field))
            if place in self.parts and call.get("id"):
                self.parts[place]["id"] = call["id"]

    def whole_parts(self) -> list[Json]:
        for (place, field), pieces in self._pieces.items():
            self.parts[place][field] = "".join(pieces)
        return list(self.parts.values())
