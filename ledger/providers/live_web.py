"""What lets a hosted model read the live web, which may know the outcome; and the signs that one has done so."""

import re
from collections.abc import Iterator
from typing import Any

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.providers.usage import counts_web_requests

# A preset is kept by the provider, and can switch search on unseen.
_MODEL = re.compile(
    r"[:-]online\b|(^|[-/_])search\b|deep-?(re)?search|(^|/)compound(-beta|-mini|-beta-mini)?$|^groq/compound|@preset/",
    re.IGNORECASE,
)
_SEARCHES_BY_DEFAULT = re.compile(r"(^|[-/.])sonar", re.IGNORECASE)
_OPTION = re.compile(
    r"^(plugins|tools|functions|models|data_?sources|presets?|connectors|mcp_servers|url_context)$"
    r"|(?<!beam_)(?<!re)search|deep_?research|(^|_)web|grounding|brows|internet",
    re.IGNORECASE,
)
_NAMES_MODELS = ("model", "fallbacks")  # for a gateway to use in place of the one that was asked for
_HAVE_NO_SWITCH = ("web_search_options", "tools", "functions")  # so whatever they hold switches them on
_NEGATED = re.compile(r"^(disable|no)_", re.IGNORECASE)
_SWITCHES = ("enabled", "enable", "mode")
_HOSTED_TOOL = re.compile(r"web_search|web_fetch|file_search|code_interpreter|code_execution|server_tool_use|^mcp_")
_RESULTS = (
    "citations",
    "search_results",
    "executed_tools",
    "search_info",
    "web_search",
    "vertex_ai_grounding_metadata",
)


def refuse_settings(model: str, config: dict[str, Any]) -> None:
    options = {name: value for name, value in config.items() if name != "response_format"}  # a schema's names are free
    live = list(_live_options(options))
    if model_searches(model, config):
        live.append(model)
    if live:
        advice = "Drop it; for search as of the cutoff, pass --source."
        raise InputError(f"{some(live)} can read the live web, which may know the outcome. {advice}", Code.LIVE_WEB)


def model_searches(model: str, config: dict[str, Any]) -> bool:
    if _SEARCHES_BY_DEFAULT.search(model) and config.get("disable_search") is not True:
        return True
    return _MODEL.search(model) is not None


def _live_options(value: Any) -> Iterator[str]:
    """At any depth."""
    if isinstance(value, list):
        for item in value:
            yield from _live_options(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name in _NAMES_MODELS:
                models = item if isinstance(item, list) else [item]
                yield from (model for model in models if isinstance(model, str) and model_searches(model, {}))
            if not _OPTION.search(name):
                yield from _live_options(item)
            elif not _switches_off(name, item):
                yield name


def is_switched_off(name: str, value: Any) -> bool:
    """Whether it is an option that could let the model browse, and is set so that it does not."""
    return _OPTION.search(name) is not None and _switches_off(name, value)


def _switches_off(name: str, value: Any) -> bool:
    if _NEGATED.search(name):
        return value is True
    if name in _HAVE_NO_SWITCH:
        return value is None or value == []
    return _is_off(value)


def _is_off(value: Any) -> bool:
    """An empty object is not: it asks for the provider's defaults."""
    if isinstance(value, list):
        return all(isinstance(item, dict) and _is_off(item) for item in value)
    if isinstance(value, dict):
        switches = [value[name] for name in _SWITCHES if name in value]
        return len(switches) > 0 and all(switch is False or switch == "off" for switch in switches)
    return value is None or value is False or value in ("off", "disabled")


def sign_of_browsing(reply: dict[str, Any], message: dict[str, Any], config: dict[str, Any]) -> str | None:
    """The part of a reply, or of a message in it, that shows that the model browsed."""
    content = message.get("content")
    for part in [message, *(content if isinstance(content, list) else [])]:
        match part:
            case {"annotations": list(annotations)} if any(_is_a_url_citation(each) for each in annotations):
                return "a url_citation in the reply"
            case {"type": str(name)} if _HOSTED_TOOL.search(name):
                return f"a {name:.60} in the reply"
    for name in _RESULTS:
        if reply.get(name) or message.get(name):
            return f'"{name}" in the reply'
    if counts_web_requests(reply.get("usage")):
        return "the reply's usage"
    if isinstance(model := reply.get("model"), str) and model_searches(model, config):
        return "the name of the model that answered"
    return None


def _is_a_url_citation(annotation: Any) -> bool:
    return isinstance(annotation, dict) and annotation.get("type") == "url_citation"
