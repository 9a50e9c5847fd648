"""From an agent's SPEC to the agent."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ledger.errors import InputError
from ledger.workflow.policy import iso_day
from ledger.workflow.runner import Agent
from ledger.workflow.site import Site

_FOR_MODELS = ("prompt", "samples", "base_url", "retries", "rate")


@dataclass(frozen=True)
class Setup:
    config: dict[str, Any] | None
    timeout: float
    max_searches: int | None
    prompt: str | PathLike[str] | None
    samples: int | None
    base_url: str | None
    retries: int | None
    rate: float | None
    pass_env: Sequence[str]


def agent_for(spec: Any, setup: Setup, site: Site) -> Agent:
    kind, colon, rest = spec.partition(":") if isinstance(spec, str) else ("", ":", "function")
    if kind == "openai" and rest:
        from ledger.agents.openai import Model

        return Model(rest, setup.config, setup.prompt, setup.samples or 1, setup.max_searches or 0).served(
            setup.base_url, setup.timeout, 3 if setup.retries is None else setup.retries, setup.rate
        )
    if given := [name for name in _FOR_MODELS if getattr(setup, name) is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} is only for openai:MODEL agents. Drop it.")
    if kind == "cmd" and rest.strip():
        from ledger.agents.command import Command

        return Command(rest, setup.config, setup.timeout, setup.pass_env, site)
    if (kind in ("uniform", "base-rate") and not colon) or (kind in ("column", "mean") and rest):
        from ledger.agents.baselines import BASELINES

        return BASELINES[kind](kind, rest, setup.config)
    if rest and kind not in ("openai", "cmd"):
        from ledger.agents.python import Function

        return Function(spec, setup.config, setup.timeout)
    raise InputError(
        f'"{spec}" is not an agent. Use FILE.py:FUNCTION, MODULE:FUNCTION, cmd:COMMAND, openai:MODEL, '
        "uniform, base-rate, column:NAME or mean:RUN,RUN."
    )


def knowledge_day(value: object) -> str | None:
    """A year or a month counts up to its last day."""
    if match := re.fullmatch(r"([1-9]\d{3})(?:-(0[1-9]|1[0-2]))?", str(value)):
        year, month = int(match[1]), int(match[2] or 12)
        return f"{year}-{month:02}-{calendar.monthrange(year, month)[1]}"
    return None if value is None else iso_day(value, "--knowledge-cutoff")
