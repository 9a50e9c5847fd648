"""What a request to a model may hold. Only what is known to stay off the live web passes, since new tools keep coming.

Each check raises `NotAllowed`. A value of the wrong shape is refused too, as no one knows what a server makes of it.
"""

import re
from collections.abc import Container
from typing import Any

from ledger.providers import live_web

Json = dict[str, Any]

_COMMON_FIELDS = "model stream temperature top_p top_k tools tool_choice metadata service_tier cache_control"
_OPENAI_FIELDS = f"""
    {_COMMON_FIELDS} stream_options store user safety_identifier parallel_tool_calls top_logprobs reasoning moderation
    prompt_cache_key prompt_cache_options prompt_cache_retention
"""
_CHAT_FIELDS = f"""
    {_OPENAI_FIELDS} messages max_tokens max_completion_tokens n seed stop response_format reasoning_effort verbosity
    frequency_penalty presence_penalty logit_bias logprobs functions function_call modalities audio prediction
""".split()
# Those of servers that imitate it, for sampling, thinking and routing.
_CHAT_FIELDS += """
    min_p top_a typical_p repetition_penalty repeat_penalty min_tokens random_seed cache_prompt grammar json_schema
    guided_json guided_choice guided_regex structured_outputs chat_template_kwargs thinking enable_thinking
    thinking_budget include_reasoning reasoning_format provider usage
""".split()
_RESPONSES_FIELDS = f"""
    {_OPENAI_FIELDS} input instructions max_output_tokens max_tool_calls text include truncation context_management
""".split()
_MESSAGES_FIELDS = f"""
    {_COMMON_FIELDS} messages system max_tokens stop_sequences thinking output_config output_format context_management
    inference_geo speed
""".split()

# Tools that the agent runs itself.
_OPENAI_TOOLS = ("function", "custom", "local_shell", "apply_patch")
_ANTHROPIC_TOOL = re.compile(r"custom|(bash|text_editor|memory)_\d{8}")
_TOOL_FIELDS = """
    type function custom name description parameters input_schema output_schema format strict async tools cache_control
    defer_loading allowed_callers input_examples eager_input_streaming max_characters
""".split()
_TOOL_CHOICES = ("auto", "any", "none", "required", "tool", "allowed_tools", *_OPENAI_TOOLS)

# Agents send a reply back as their SDK gave it to them, with all that it added.
_MESSAGE_FIELDS = """
    type id index role name content status phase refusal annotations parsed prefix partial cache_control
    tool_calls tool_call_id function_call provider_specific_fields extra_content
    reasoning reasoning_content reasoning_details thinking_blocks
""".split()
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking")
_TEXT_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use")
_TEXT_FIELDS = """
    type id index text refusal annotations logprobs citations parsed parsed_output phase cache_control
    prompt_cache_breakpoint thinking signature closed data name input caller
""".split()
_CALL_ITEMS = [f"{name}_call" for name in ("function", "custom_tool", "local_shell", "apply_patch")]
_OWN_CONTENT = ("content", "arguments", "input", "action", "operation", "call_id", "tools", "encrypted_content")
_MEDIA_PARTS = ("image_url", "file", "input_image", "input_file", "input_audio")
_MEDIA_FIELDS = ("type", "detail", "filename", "format", "cache_control", "prompt_cache_breakpoint")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")


class NotAllowed(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not known to stay off the live web and inside the record")


def check_chat(request: Json, known_ids: Container[str]) -> None:
    _check_fields(request, _CHAT_FIELDS)
    _check_openai_tools(request.get("tools"))
    for message in _objects(request.get("messages"), "messages"):
        _check_names(message, _MESSAGE_FIELDS, "a message")
        _check_parts(message.get("content"))


def check_responses(request: Json, known_ids: Container[str]) -> None:
    """`known_ids` are those of the items in this case's own replies."""
    _check_fields(request, _RESPONSES_FIELDS)
    _check_openai_tools(request.get("tools"))
    for item in _content(request.get("instructions"), "instructions") + _content(request.get("input"), "input"):
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            _check_names(item, _MESSAGE_FIELDS, "a message")
            _check_parts(item.get("content"))
        elif kind in [f"{name}_output" for name in _CALL_ITEMS]:
            _check_parts(item.get("output"))
        elif kind == "additional_tools":
            _check_openai_tools(item.get("tools"))
        elif kind not in ("reasoning", "compaction", "item_reference", *_CALL_ITEMS):
            raise NotAllowed(f'an input item of type "{kind!s:.60}"')
        has_content = kind != "item_reference" and any(item.get(name) for name in _OWN_CONTENT)
        if item.get("id") and not has_content and str(item["id"]) not in known_ids:
            raise NotAllowed("an input item that the provider holds from elsewhere")


def check_messages(request: Json, known_ids: Container[str]) -> None:
    _check_fields(request, _MESSAGES_FIELDS)
    for tool in _objects(request.get("tools"), "tools"):
        kind = str(tool.get("type") or "custom")
        if not _ANTHROPIC_TOOL.fullmatch(kind):
            raise NotAllowed(f'the tool "{kind:.60}"')
        _check_tool_fields(tool)
    _check_blocks(request.get("system"))
    for message in _objects(request.get("messages"), "messages"):
        _check_names(message, _MESSAGE_FIELDS, "a message")
        _check_blocks(message.get("content"))


def _check_fields(request: Json, known: list[str]) -> None:
    model = request.get("model") or ""
    if not isinstance(model, str) or live_web.model_searches(model, request):
        raise NotAllowed(f'the model "{model!s:.100}"')
    for name, value in request.items():
        if name in known or value is None or live_web.is_switched_off(name, value):
            continue
        if (name, value) != ("background", False):
            raise NotAllowed(f'the field "{name:.60}"')
    if isinstance(choice := request.get("tool_choice"), dict):
        if choice.get("type") not in _TOOL_CHOICES:
            raise NotAllowed(f'the tool "{choice.get("type")!s:.60}"')
        _check_openai_tools(choice.get("tools"))


def _check_names(found: Json, known: list[str], where: str) -> None:
    for name, value in found.items():
        if name not in known and value:
            raise NotAllowed(f'"{name:.60}" in {where}')


def _check_tool_fields(tool: Json) -> None:
    """Even an empty one, since some servers switch their search on with `{"googleSearch": {}}`."""
    _check_names({name: value is not None for name, value in tool.items()}, _TOOL_FIELDS, "a tool")


def _objects(value: Any, name: str) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise NotAllowed(f'"{name}" that is no list of objects')
    return value


def _content(value: Any, name: str) -> list[Json]:
    return [] if isinstance(value, str) else _objects(value, name)


def _check_openai_tools(tools: Any) -> None:
    for tool in _objects(tools, "tools"):
        kind = tool.get("type")
        if kind == "namespace":
            _check_openai_tools(tool.get("tools"))
        elif kind not in _OPENAI_TOOLS:
            raise NotAllowed(f'the tool "{kind!s:.60}"')
        _check_tool_fields(tool)


def _check_parts(content: Any) -> None:
    for part in _content(content, "content"):
        kind = part.get("type")
        if kind in _MEDIA_PARTS:
            _check_inline(part)
        elif kind in _TEXT_PARTS:
            _check_names(part, _TEXT_FIELDS, "content")
        else:
            raise NotAllowed(f'content of type "{kind!s:.60}"')


def _check_inline(media: Json) -> None:
    """A picture or a file must be in the request itself. The provider would fetch a URL, or look up an id."""
    for name, value in media.items():
        if name in _MEDIA_FIELDS or value is None:
            continue
        if isinstance(value, dict):
            _check_inline(value)
            continue
        is_a_data_url = name in ("url", "image_url", "file_data", "data") and str(value).startswith("data:")
        is_bare_data = name in ("file_data", "data") and _BASE64.fullmatch(str(value))
        if not is_a_data_url and not is_bare_data:
            raise NotAllowed(f'"{name:.60}" in content, other than a data: URL,')


def _check_blocks(content: Any) -> None:
    for block in _content(content, "content"):
        kind = block.get("type")
        if kind in ("tool_result", "search_result"):
            _check_blocks(block.get("content"))
        elif kind in ("image", "document"):
            _check_source(block.get("source"))
        elif kind in _TEXT_BLOCKS:
            _check_names(block, _TEXT_FIELDS, "content")
        else:
            raise NotAllowed(f'content of type "{kind!s:.60}"')


def _check_source(source: Any) -> None:
    kind = source.get("type") if isinstance(source, dict) else None
    if kind == "content":
        _check_blocks(source.get("content"))
    elif kind not in ("base64", "text"):
        raise NotAllowed(f'a source of type "{kind!s:.60}"')
