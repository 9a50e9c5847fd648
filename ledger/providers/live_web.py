"""The models and options that let a hosted model read the live web, which may know the outcome.

No list of names can be complete, so replies are checked too (`apis.sign_of_browsing`). An option that switches search
off is accepted, as these do: "enable_search": false, "search_parameters": {"mode": "off"}, a plugin with "enabled":
false, and "disable_search": true, which also admits `sonar`.
"""

import re
from collections.abc import Iterator
from typing import Any

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some

ADVICE = "Drop it; for search as of the cutoff, pass --source."
# A preset is kept by the provider, and can switch search on unseen.
_SEARCH_MODEL = re.compile(
    r"[:-]online\b|(^|[-/_])search\b|deep-?(re)?search|(^|/)compound(-beta|-mini|-beta-mini)?$|^groq/compound|@preset/",
    re.IGNORECASE,
)
_SEARCHES_BY_DEFAULT = re.compile(r"(^|[-/.])sonar", re.IGNORECASE)
_SEARCH_OPTION = re.compile(
    r"^(plugins|tools|functions|models|data_?sources|presets?|connectors|mcp_servers|url_context)$"
    r"|(?<!beam_)(?<!re)search|deep_?research|(^|_)web|grounding|brows|internet",
    re.IGNORECASE,
)
_MODEL_FIELDS = ("model", "fallbacks")  # for a proxy to use in place of the one that was asked for
_HAVE_NO_SWITCH = ("web_search_options", "tools", "functions")  # so whatever they hold switches them on
_NEGATED = re.compile(r"^(disable|no)_", re.IGNORECASE)
_SWITCHES = ("enabled", "enable", "mode")


def refuse_settings(model: str, config: dict[str, Any]) -> None:
    """Raise InputError if the model, or an option in its config, can read the live web."""
    options = {name: value for name, value in config.items() if name != "response_format"}  # a schema's names are free
    live = list(_live_options(options))
    if model_searches(model, config):
        live.append(model)
    if live:
        raise InputError(f"{some(live)} can read the live web, which may know the outcome. {ADVICE}", Code.LIVE_WEB)


def model_searches(model: str, config: dict[str, Any]) -> bool:
    if _SEARCHES_BY_DEFAULT.search(model) and config.get("disable_search") is not True:
        return True
    return _SEARCH_MODEL.search(model) is not None


def _live_options(value: Any) -> Iterator[str]:
    """Yield the options, and the names of models, that switch search on, at any depth."""
    if isinstance(value, list):
        for item in value:
            yield from _live_options(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name in _MODEL_FIELDS:
                models = item if isinstance(item, list) else [item]
                yield from (model for model in models if isinstance(model, str) and model_searches(model, {}))
            if not is_search_option(name):
                yield from _live_options(item)
            elif not _switches_off(name, item):
                yield name


def can_switch_search_on(value: Any) -> bool:
    return any(_live_options(value))


def is_search_option(name: str) -> bool:
    return _SEARCH_OPTION.search(name) is not None


def is_switched_off(name: str, value: Any) -> bool:
    """Return whether this is an option that could let the model browse, and is set so that it does not."""
    return is_search_option(name) and _switches_off(name, value)


def _switches_off(name: str, value: Any) -> bool:
    if _NEGATED.search(name):
        return value is True
    if name in _HAVE_NO_SWITCH:
        return value is None or value == []
    return _is_off(value)


def _is_off(value: Any) -> bool:
    """An empty object does not count as off: it asks for the provider's defaults."""
    if isinstance(value, list):
        return all(isinstance(item, dict) and _is_off(item) for item in value)
    if isinstance(value, dict):
        switches = [value[name] for name in _SWITCHES if name in value]
        return len(switches) > 0 and all(switch is False or switch == "off" for switch in switches)
    return value is None or value is False or value in ("off", "disabled")
