"""The checks on a request that the APIs share.

Only what is known to stay off the live web passes, since providers keep adding tools. Each check raises `NotAllowed`.
A value of the wrong shape is refused too, as no one knows what a server makes of it.

A reproduction works out each refusal again. So what is refused, and in which words, must not change for recorded runs.
"""

from typing import Any

from ledger.providers import live_web
from ledger.providers.apis.base import Json

COMMON_FIELDS = "model stream temperature top_p top_k tools tool_choice metadata service_tier cache_control".split()

_FUNCTION_TOOLS = ("function", "custom", "local_shell", "apply_patch")  # the agent runs these itself
_TOOL_FIELDS = """
    type function custom name description parameters input_schema output_schema format strict async tools cache_control
    defer_loading allowed_callers input_examples eager_input_streaming max_characters
""".split()
_TOOL_CHOICES = ("auto", "any", "none", "required", "tool", "allowed_tools", *_FUNCTION_TOOLS)

# Agents send a reply back as their SDK gave it to them, with all that it added, whichever API it came from.
_MESSAGE_FIELDS = """
    type id index role name content status phase refusal annotations parsed prefix partial cache_control
    tool_calls tool_call_id function_call provider_specific_fields extra_content
    reasoning reasoning_content reasoning_details thinking_blocks
""".split()
_TEXT_FIELDS = """
    type id index text refusal annotations logprobs citations parsed parsed_output phase cache_control
    prompt_cache_breakpoint thinking signature closed data name input caller
""".split()


class NotAllowed(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not known to stay off the live web and inside the record")


def check_top_level(request: Json, allowed_fields: list[str]) -> None:
    """Check a request's model, the names of its fields, and its choice of tool."""
    model = request.get("model") or ""
    if not isinstance(model, str) or live_web.model_searches(model, request):
        raise NotAllowed(f'the model "{model!s:.100}"')
    for name, value in request.items():
        if name in allowed_fields or value is None or live_web.is_switched_off(name, value):
            continue
        if (name, value) != ("background", False):
            raise NotAllowed(f'the field "{name:.60}"')
    if isinstance(choice := request.get("tool_choice"), dict):
        if choice.get("type") not in _TOOL_CHOICES:
            raise NotAllowed(f'the tool "{choice.get("type")!s:.60}"')
        check_function_tools(choice.get("tools"))


def check_function_tools(tools: Any) -> None:
    """Check a list of tools in OpenAI's form, which a `tool_choice` can hold too."""
    for tool in objects(tools, "tools"):
        kind = tool.get("type")
        if kind == "namespace":
            check_function_tools(tool.get("tools"))
        elif kind not in _FUNCTION_TOOLS:
            raise NotAllowed(f'the tool "{kind!s:.60}"')
        check_tool_fields(tool)


def check_tool_fields(tool: Json) -> None:
    """Refuse an unknown field even if it is empty, since some servers switch search on with `{"googleSearch": {}}`."""
    _check_names({name: value is not None for name, value in tool.items()}, _TOOL_FIELDS, "a tool")


def check_message_fields(message: Json) -> None:
    _check_names(message, _MESSAGE_FIELDS, "a message")


def check_text_fields(part: Json) -> None:
    _check_names(part, _TEXT_FIELDS, "content")


def _check_names(fields: Json, allowed: list[str], where: str) -> None:
    for name, value in fields.items():
        if name not in allowed and value:
            raise NotAllowed(f'"{name:.60}" in {where}')


def objects(value: Any, name: str) -> list[Json]:
    """Return the value of the field `name`, which must be null or a list of objects."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise NotAllowed(f'"{name}" that is no list of objects')
    return value


def parts(value: Any, name: str) -> list[Json]:
    """Like `objects`, for a field that may also be a plain string, which has no parts to check."""
    return [] if isinstance(value, str) else objects(value, name)
