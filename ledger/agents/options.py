"""Which agent to run, with the options that only some kinds of agent take."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from os import PathLike
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options of `ledger run` that are for a language model. None stands for one that was not given."""

    prompt: str | PathLike[str] | None
    samples: int | None
    base_url: str | None
    retries: int | None
    rate: float | None

    def given_flags(self) -> list[str]:
        return [f"--{field.name.replace('_', '-')}" for field in fields(self) if getattr(self, field.name) is not None]


@dataclass(frozen=True)
class AgentSpec:
    agent: Any  # the text of `--agent`, or a function
    _: KW_ONLY
    timeout: float | None
    for_model: ModelOptions
    pass_env: Sequence[str]  # for a program
