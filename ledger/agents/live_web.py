"""What lets a hosted model read the live web, which may know the outcome; and the signs that one has done so."""

import re
from collections.abc import Iterator
from typing import Any

from ledger.codes import Code
from ledger.errors import InputError
from ledger.text import some

# A preset is kept by the provider, and can switch search on unseen.
_MODEL = re.compile(r":online|(^|[-/])search(-|$)|deep-research|^groq/compound|@preset/", re.IGNORECASE)
_SEARCHES_BY_DEFAULT = re.compile(r"(^|/)sonar", re.IGNORECASE)
_OPTION = re.compile(
    r"^(plugins|tools|functions|models|data_sources|presets?)$|(?<!beam_)search|^web|grounding", re.IGNORECASE
)
_NEGATED = re.compile(r"^(disable|no)_", re.IGNORECASE)
_SWITCHES = ("enabled", "enable", "mode")


def refuse_settings(model: str, config: dict[str, Any]) -> None:
    options = {name: value for name, value in config.items() if name != "response_format"}  # a schema's names are free
    live = list(_live_options(options))
    if _MODEL.search(model) or (_SEARCHES_BY_DEFAULT.search(model) and config.get("disable_search") is not True):
        live.append(model)
    if live:
        advice = "Drop it; for search as of the cutoff, pass --source."
        raise InputError(f"{some(live)} can read the live web, which may know the outcome. {advice}", Code.LIVE_WEB)


def _live_options(value: Any) -> Iterator[str]:
    """At any depth."""
    if isinstance(value, list):
        for item in value:
            yield from _live_options(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if not _OPTION.search(name):
                yield from _live_options(item)
            elif not _switches_off(name, item):
                yield name


def _switches_off(name: str, value: Any) -> bool:
    if _NEGATED.search(name):
        return value is True
    return _is_off(value)


def _is_off(value: Any) -> bool:
    """An empty object is not: it asks for the provider's defaults."""
    if isinstance(value, list):
        return all(isinstance(item, dict) and _is_off(item) for item in value)
    if isinstance(value, dict):
        switches = [value[name] for name in _SWITCHES if name in value]
        return len(switches) > 0 and all(switch is False or switch == "off" for switch in switches)
    return value is None or value is False or value in ("off", "disabled")


def sign_of_browsing(reply: dict[str, Any], message: dict[str, Any]) -> str | None:
    """The part of a chat completion, or of its message, that shows that the model browsed."""
    match message.get("annotations"):
        case list(annotations):
            if any(isinstance(each, dict) and each.get("type") == "url_citation" for each in annotations):
                return "url_citation"
    for name in ("citations", "search_results", "executed_tools"):
        if reply.get(name) or message.get(name):
            return name
    match reply.get("usage"):
        case {"server_tool_use": dict(used)} if used.get("web_search_requests") or used.get("web_fetch_requests"):
            return "server_tool_use"
    return None
