"""Tokens and their cost, from the shapes in which servers and their SDKs report them.

The names of the counts are listed here and not with each API. An agent's own report does not say which API it came
from, proxies mix the names of several, and a case's process, which reads such reports, does not load the APIs.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from math import fsum
from numbers import Real
from typing import Any, NamedTuple

from ledger.kernel.fields import Usage

# For each count, its names: ours, those of Chat Completions, of Responses, of Anthropic, and of other clients.
_INPUT = ("input", "prompt_tokens", "input_tokens")
_OUTPUT = ("output", "completion_tokens", "output_tokens")
_CACHED = (
    "cached",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cache_read_input_tokens",
    "cached_tokens",
    "cache_read_tokens",
    "prompt_cache_hit_tokens",
    "input_tokens_cache_read",
)
_CACHE_WRITES = (
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "input_tokens_cache_write",
)
# Anthropic and Inspect AI leave these out of `input_tokens`.
_BESIDE_THE_INPUT = (
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "input_tokens_cache_read",
    "input_tokens_cache_write",
)
_REASONING = (
    "reasoning",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "reasoning_tokens",
)
_CACHE_WRITES_1H = ("cache_creation.ephemeral_1h_input_tokens",)  # which costs more
_WEB_REQUESTS = (
    "server_tool_use.web_search_requests",
    "server_tool_use.web_fetch_requests",
    "server_tool_use_details.web_search_requests",
    "prompt_tokens_details.web_search_requests",
    "num_search_queries",
    "num_sources_used",
)
_PREMIUM = ("priority", "fast", "ultrafast")  # as a request's `service_tier` or `speed`
_TOO_LARGE = 2**40  # a figure that an event could not hold must not cost the answer


def read_usage(reported: Any, model: str | None, server: str | None = None, billed_as: Any = None) -> Usage | None:
    """Read the usage in a dict or an SDK's object. Return None if it has neither tokens nor a cost.

    `billed_as` is a reply or a request, for its `service_tier` and its `speed`.
    """
    if reported is None:
        return None
    tariff = _Tariff(model, server, _variant(billed_as, reported))
    usage = _usage_of_one_step(reported, tariff)
    # Anthropic leaves compaction out of the totals. Each step is priced apart, since a long input costs more a token.
    iterations = _at(reported, "iterations")
    steps = [each for each in iterations if _at(each, "type") == "compaction"] if isinstance(iterations, list) else []
    if usage is None or not steps:
        return usage
    compactions = [_usage_of_one_step(step, tariff) for step in steps]
    total = total_usage([usage, *compactions] if is_billed(usage) else compactions)
    if total is not None and (cost := _reported_cost(reported)) is not None:
        total["cost"] = cost
    return total


class _Tariff(NamedTuple):
    model: str | None
    server: str | None
    variant: dict[str, str]  # its service tier and its speed


def _variant(billed_as: Any, reported: Any = None) -> dict[str, str]:
    """Anthropic's usage names the speed that it gave. Its tier there is paid for in advance, and changes no price."""
    variant = {
        "service_tier": _at(billed_as, "service_tier"),
        "speed": _at(reported, "speed") or _at(billed_as, "speed"),
    }
    return {name: value for name, value in variant.items() if isinstance(value, str)}


def _usage_of_one_step(reported: Any, tariff: _Tariff) -> Usage | None:
    tokens_in = _tokens(reported, _INPUT)
    tokens_out = _tokens(reported, _OUTPUT)
    cost = _reported_cost(reported)
    if tokens_in is None and tokens_out is None and cost is None:
        return None

    usage = Usage(input=tokens_in or 0, output=tokens_out or 0)
    if _at(reported, "input_tokens") is not None and _at(reported, "prompt_tokens") is None:
        for name in _BESIDE_THE_INPUT:
            usage["input"] += _tokens(reported, [name]) or 0
    if cached := _tokens(reported, _CACHED):
        usage["cached"] = cached
    reasoning = _tokens(reported, _REASONING)
    has_both = tokens_in is not None and tokens_out is not None
    hidden = (_tokens(reported, ["total_tokens"]) or 0) - usage["input"] - usage["output"]
    if has_both and hidden > 0:  # some servers count reasoning in the total alone, and bill it as output
        usage["output"] += hidden
        reasoning = reasoning or hidden
    if reasoning and reasoning > usage["output"]:  # and some beside the output
        usage["output"] += reasoning
    if reasoning:
        usage["reasoning"] = reasoning

    if cost is None and has_both and usage["input"] > 0:
        cost = _list_price(usage, reported, tariff)
    if cost is not None:
        usage["cost"] = cost
    return usage


def _at(reported: Any, path: str) -> Any:
    for name in path.split("."):
        reported = reported.get(name) if isinstance(reported, Mapping) else getattr(reported, name, None)
    return reported


def _number(reported: Any, path: str) -> float | None:
    value = _at(reported, path)
    if isinstance(value, Real | Decimal | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if 0 <= float(value) < _TOO_LARGE:
                return float(value)
    return None


def _tokens(reported: Any, paths: Sequence[str]) -> int | None:
    for path in paths:
        if (number := _number(reported, path)) is not None:
            return round(number)
    return None


def _reported_cost(reported: Any) -> float | None:
    """Return the reported cost. 0 counts as unknown, since that is also what a proxy says when it does not know."""
    cost = _number(reported, "cost") or _number(reported, "cost.total_cost") or _number(reported, "total_cost")
    if _at(reported, "is_byok") is True:  # OpenRouter, with the user's own key: `cost` is then its fee alone
        upstream = _number(reported, "cost_details.upstream_inference_cost")
        return (cost or 0) + upstream if upstream else None
    return cost or None


def counts_web_requests(reported: Any) -> bool:
    """Return whether the usage shows that the model searched or fetched the live web."""
    return reported is not None and any(_number(reported, path) for path in _WEB_REQUESTS)


def _list_price(usage: Usage, reported: Any, tariff: _Tariff) -> float | None:
    """Return genai-prices' price: at that server if it is listed, or else at the model's maker. Never 0.

    A model that the operator hosts therefore gets its maker's price too.
    """
    if tariff.model is None:
        return None
    import genai_prices  # slow to load

    tokens = genai_prices.Usage(
        input_tokens=usage["input"],
        output_tokens=usage["output"],
        cache_read_tokens=usage.get("cached"),
        cache_write_tokens=_tokens(reported, _CACHE_WRITES),
        cache_write_1h_tokens=_tokens(reported, _CACHE_WRITES_1H),
        input_audio_tokens=_tokens(reported, ["prompt_tokens_details.audio_tokens"]),
        output_audio_tokens=_tokens(reported, ["completion_tokens_details.audio_tokens"]),
    )
    is_premium = any(value in _PREMIUM for value in tariff.variant.values())
    # The package cannot tell the maker of some of OpenAI's models by their names, such as those for embeddings.
    providers: list[dict[str, Any]] = [{"provider_api_url": tariff.server}, {}, {"provider_id": "openai"}]
    for provider in providers:
        with suppress(LookupError, ValueError):  # an unknown model, or counts that contradict each other
            price_for = partial(genai_prices.calc_price, tokens, tariff.model, **provider)
            price = price_for(price_context=tariff.variant).total_price
            if is_premium and price == price_for().total_price:
                return None  # the table lacks that variant, and the ordinary price would be too low
            return float(price) or None
    return None


def list_price(usage: Usage, model: str, server: str, request: Mapping[str, Any]) -> float | None:
    return _list_price(usage, None, _Tariff(model, server, _variant(request)))


def has_list_price(model: str, server: str, request: Mapping[str, Any]) -> bool:
    return list_price(Usage(input=1000, output=1000), model, server, request) is not None


def free() -> Usage:
    """Return the usage of an answer that is known to have cost nothing."""
    return Usage(input=0, output=0, cost=0)


def total_usage(usages: Sequence[Usage | None]) -> Usage | None:
    """Add up usages, where None stands for an answer that reported nothing.

    The total has a cost only if every answer has, since a partial sum would understate it.
    """
    known = [usage for usage in usages if usage is not None]
    if not known:
        return None
    total = Usage(input=sum(usage["input"] for usage in known), output=sum(usage["output"] for usage in known))
    if cached := sum(usage.get("cached", 0) for usage in known):
        total["cached"] = cached
    if reasoning := sum(usage.get("reasoning", 0) for usage in known):
        total["reasoning"] = reasoning
    costs = [usage["cost"] for usage in known if "cost" in usage]
    if len(costs) == len(usages):
        total["cost"] = round(fsum(costs), 12)
    return total


def is_billed(usage: Usage | None) -> bool:
    """Return whether a reply that failed was charged for all the same."""
    return usage is not None and bool(usage["input"] or usage["output"] or usage.get("cost"))


def failure_usage(usages: Sequence[Usage | None]) -> Usage | None:
    """Like `total_usage`, but answers that reported nothing give a usage with no cost, so the run's cost is unknown."""
    if not usages:
        return None
    return total_usage(usages) or Usage(input=0, output=0)
