"""OpenAI's chat completions API, as OpenAI and the many compatible servers speak it.

`openai:` agents use this API, so the module ends with what they need to ask for JSON and to read the answer.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ledger.providers import sse
from ledger.providers.apis import allowed, openai
from ledger.providers.apis.allowed import Checker
from ledger.providers.apis.base import Api, Folded, Json, Part, UsageRequest, as_list, non_empty
from ledger.providers.errors import ServerError
from ledger.providers.exchanges import CHAT_PATH

_FIELDS = openai.FIELDS.copy()
_FIELDS += """
    messages max_tokens max_completion_tokens n seed stop response_format reasoning_effort verbosity
    frequency_penalty presence_penalty logit_bias logprobs functions function_call modalities audio prediction
""".split()
# Compatible servers add these, for sampling, thinking and routing.
_FIELDS += """
    min_p top_a typical_p repetition_penalty repeat_penalty min_tokens random_seed cache_prompt grammar json_schema
    guided_json guided_choice guided_regex structured_outputs chat_template_kwargs thinking enable_thinking
    thinking_budget include_reasoning reasoning_format provider usage
""".split()
_SEARCH_RESULT_FIELDS = (
    "citations",
    "search_results",
    "executed_tools",
    "search_info",
    "web_search",
    "vertex_ai_grounding_metadata",
)


class ChatCompletions(Api):
    path = CHAT_PATH
    server = openai.OpenAiServer
    search_result_fields = _SEARCH_RESULT_FIELDS
    messages_field = "messages"

    def check(self, request: Json, checker: Checker) -> None:
        checker.top_level(request, _FIELDS)
        checker.function_tools(request.get("tools"))
        for message in allowed.objects(request.get("messages"), "messages"):
            openai.check_message(message, checker)
        checker.opaque_values(request.get("messages"))

    def asking_for_usage(self, request: Json) -> UsageRequest | None:
        """A stream reports its usage only if it is asked to."""
        options = request.get("stream_options") or {}
        if request.get("stream") is not True or not isinstance(options, dict) or options.get("include_usage"):
            return None
        body = request | {"stream_options": options | {"include_usage": True}}
        return UsageRequest(body, "stream_options", _without_usage_chunk)

    def fold(self, stream: str) -> Folded:
        reply: Json = {}
        by_index: dict[str, _StreamedChoice] = defaultdict(_StreamedChoice)
        for chunk in sse.events_in(stream):
            reply |= non_empty(chunk)
            for choice in as_list(chunk.get("choices")):
                if isinstance(choice, dict):
                    by_index[str(choice.get("index"))].add(choice)
        choices = [choice.joined() for choice in by_index.values()] or [{"message": {}}]
        for choice in choices[1:]:  # `error_in_reply` looks at the first choice alone
            if error := _error_in_choice(choice):
                reply.setdefault("error", error)
        has_finished = any("finish_reason" in choice for choice in choices)
        is_complete = has_finished or "error" in reply or stream.rstrip().endswith("[DONE]")
        return Folded(reply | {"choices": choices}, is_complete)

    def output(self, reply: Json) -> list[Any]:
        messages = []
        for choice in as_list(reply.get("choices")):
            match choice:
                case {"message": dict(message)}:
                    messages.append({"role": "assistant"} | message)
                case _:
                    messages.append(choice)
        return messages

    def error_in_reply(self, reply: Json) -> object:
        return reply.get("error") or _error_in_choice(_first_choice(reply))

    def is_usable(self, reply: Json) -> bool:
        """A reply with no choices is a proxy's transient error."""
        return super().is_usable(reply) and bool(_first_choice(reply))

    def wraps_output(self, value: Any) -> bool:
        match value:
            case {"choices": [{"message": dict()}, *_]}:
                return True
        return False

    def classify(self, part: Json) -> Part | None:
        match part:
            case {"type": "custom", "custom": dict()}:
                return Part("tool call", ["custom"])
            case {"function": dict()}:
                return Part("tool call", ["function"])
        return None


def _first_choice(reply: Json) -> Json:
    match reply.get("choices"):
        case [dict(choice), *_]:
            return choice
    return {}


def _error_in_choice(choice: Json) -> object:
    """A proxy that fails after it has begun to answer puts the error inside the choice."""
    return choice.get("error") or choice.get("finish_reason") == "error"


def _text_of(content: object) -> str:
    """Return the text of a string or of a list of parts, without any part that is reasoning."""
    if not isinstance(content, list):
        return str(content or "")
    parts = [part for part in content if isinstance(part, dict) and part.get("type") not in ("thinking", "reasoning")]
    return "".join(str(part.get("text", "")) for part in parts)


# Streams.


@dataclass
class _StreamedCall:
    id: Any = None
    name: list[str] = field(default_factory=list)  # in pieces, as are the arguments
    arguments: list[str] = field(default_factory=list)

    def joined(self) -> Json:
        return {"id": self.id, "function": {"name": "".join(self.name), "arguments": "".join(self.arguments) or "{}"}}


class _StreamedChoice:
    """Collects one choice: its text, its reasoning, its tool calls, and whatever may show that the model browsed."""

    def __init__(self) -> None:
        self._fields: Json = {}  # of the choice itself, such as `finish_reason`
        self._texts: dict[str, list[str]] = defaultdict(list)  # the pieces of each text field of its message
        self._other_parts: list[Any] = []  # of its content
        self._annotations: list[Any] = []
        self._signs: Json = {}  # other fields of its message that `sign_of_browsing` reads
        self._calls: dict[str, _StreamedCall] = defaultdict(_StreamedCall)
        self._named_calls = 0

    def add(self, choice: Json) -> None:
        self._fields |= non_empty(choice)
        delta = non_empty(choice.get("delta"))
        for name, value in delta.items():
            match name:
                case "content" if isinstance(value, str):
                    self._texts[name].append(value)
                case "content":  # some servers send a list of parts
                    for part in value if isinstance(value, list) else [value]:
                        self._add_part(part)
                case "reasoning_content" | "refusal":
                    self._add_text(name, value)
                case "reasoning" if "reasoning_content" not in delta:  # some servers send it under both names
                    self._add_text("reasoning_content", value)
                case "tool_calls":
                    for call in as_list(value):
                        self._add_call(call)
                case "function_call" if "tool_calls" not in delta:  # the older form
                    self._add_call({"function": value})
                case "annotations":
                    self._annotations += as_list(value)
                case _ if name == "type" or name in _SEARCH_RESULT_FIELDS:
                    self._signs[name] = value

    def _add_text(self, name: str, piece: Any) -> None:
        self._texts[name].append(_text_of(piece))

    def _add_part(self, part: Any) -> None:
        match part:
            case {"annotations": [_, *_]}:
                self._other_parts.append(part)
            case {"type": "text", "text": text}:
                self._add_text("content", text)
            case {"type": "thinking", "thinking": thinking}:
                self._add_text("reasoning_content", thinking)
            case dict():
                self._other_parts.append(part)
            case _:
                self._add_text("content", part)

    def _add_call(self, piece: Any) -> None:
        if not isinstance(piece, dict) or not isinstance(function := piece.get("function"), dict):
            return
        if function.get("name"):
            self._named_calls += 1
        call = self._calls[str(piece.get("index", self._named_calls))]  # some servers do not number their calls
        call.id = piece.get("id") or call.id
        call.name.append(_text_of(function.get("name")))
        call.arguments.append(_text_of(function.get("arguments")))

    def joined(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items()}
        if self._other_parts:
            message["content"] = [{"type": "text", "text": message.get("content", "")}, *self._other_parts]
        message["tool_calls"] = [call.joined() for call in self._calls.values()]
        message["annotations"] = self._annotations
        return self._fields | {"message": non_empty(message) | self._signs}


def _without_usage_chunk(body: str) -> str:
    """Many clients read `choices[0]` of every chunk, and the one with the usage has no choices."""
    if not sse.is_stream(body):
        return body
    kept = []
    for event in sse.split(body):
        is_usage_alone = '"usage"' in event and any(
            chunk.get("usage") and not chunk.get("choices") for chunk in sse.events_in(event)
        )
        if not is_usage_alone:
            kept.append(event)
    return "".join(kept)


# Asking for JSON, and reading the answer.

_BOUNDS = ("minimum", "maximum", "maxLength", "maxItems")
_ABOUT_THE_FORMAT = re.compile(
    r"response.?(format|mime)|schema|json.?(object|mode)|structured.?output|grammar|guided|requested parameters"
    r"|\b(minimum|maximum)\b(?! (context|length|number|of|token|size|allowed))|maxLength|maxItems",
    re.IGNORECASE,
)
_CUT_OFF = ("length", "model_length", "max_tokens", "abort", "insufficient_system_resource")  # as `finish_reason`
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")  # of a message


def reserved_fields_in(config: Json) -> set[str]:
    """Return the fields that an agent's config may not set. It may tell a server that streams by default not to."""
    reserved = config.keys() & {"model", "messages", "stream", "n"}
    return reserved - {"stream"} if config.get("stream") is False else reserved


class ResponseFormat(NamedTuple):
    name: str
    setting: Json | None  # the value of `response_format`


def response_formats(schema: Json | None, config: Json) -> list[ResponseFormat]:
    """Return the formats to try, strictest first. One in the config is pinned, and so is the only one.

    Claude refuses bounds in a schema, and reportedly `json_object`. DeepSeek refuses `json_schema`. llama.cpp takes the
    bounds but does not hold a number to them, so the answer is checked whatever the format.
    """
    text = ResponseFormat("text", None)
    if "response_format" in config:
        setting = config["response_format"]
        return [text if setting is None else ResponseFormat("config", setting)]
    without_schema = [ResponseFormat("json_object", {"type": "json_object"}), text]
    if schema is None:
        return without_schema
    return [
        ResponseFormat("json_schema", _schema_format(schema)),
        ResponseFormat("json_schema_without_bounds", _schema_format(_without_bounds(schema))),
        *without_schema,
    ]


def _schema_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "forecast", "strict": True, "schema": schema}}


def _without_bounds(schema: Json) -> Json:
    loose = {keyword: value for keyword, value in schema.items() if keyword not in _BOUNDS}
    if "items" in loose:
        loose["items"] = _without_bounds(loose["items"])
    if "properties" in loose:
        loose["properties"] = {name: _without_bounds(each) for name, each in loose["properties"].items()}
    return loose


def request_body(model: str, messages: list[dict[str, str]], format: ResponseFormat, config: Json, sample: int) -> Json:
    """Return the request for one sample. A case's samples are numbered from 0.

    No temperature or token limit is sent unless the config has one, since servers differ. Ollama knows only
    `max_tokens`, and OpenAI's reasoning models refuse that and `temperature`.
    """
    body = {"model": model, "messages": messages, "response_format": format.setting} | config
    body = {name: value for name, value in body.items() if value is not None}
    if isinstance(seed := body.get("seed"), int):
        body["seed"] = seed + sample  # or every sample would be the same
    return body


def rejects_format(error: ServerError) -> bool:
    """Return whether the server rejected the response format.

    No code says so, and every server has its own words. A proxy quotes its provider's deep in the body.
    """
    return error.status in (400, 404, 422, 500) and _ABOUT_THE_FORMAT.search(error.body) is not None


class Answer(NamedTuple):
    text: str = ""
    was_cut_off: bool = False  # at the token limit, or by the server
    refusal: str | None = None
    reasoning_field: str | None = None  # that holds reasoning, beside the text


def answer_in(reply: Json) -> Answer | None:
    """Return what the model said, or None if the reply lacks a message and does not say why."""
    choice = _first_choice(reply)
    message = choice["message"] if isinstance(choice.get("message"), dict) else {}
    finish_reason = str(choice.get("finish_reason")).lower()
    if message.get("refusal") or finish_reason == "content_filter":
        return Answer(refusal=str(message.get("refusal") or "stopped by a content filter"))
    if not message and finish_reason not in _CUT_OFF:
        return None
    return Answer(
        _text_of(message.get("content")),
        was_cut_off=finish_reason in _CUT_OFF,
        reasoning_field=next((name for name in REASONING_FIELDS if message.get(name)), None),
    )
