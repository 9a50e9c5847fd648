"""Which agent to run, with the options that only some kinds of agent take."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from math import inf
from os import PathLike
from typing import Any

from ledger.kernel.errors import at_least, whole

DEFAULT_RETRIES = 3
DEFAULT_TIMEOUT = 600  # seconds


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options of `ledger run` that are for a language model. None stands for one that was not given."""

    prompt: str | PathLike[str] | None
    samples: int | None
    base_url: str | None
    retries: int | None
    rate: float | None

    def checked_retries(self) -> int:
        return DEFAULT_RETRIES if self.retries is None else whole("retries", self.retries, least=0)

    def checked_rate(self) -> float | None:
        at_least(0.001, rate=self.rate)
        return self.rate


@dataclass(frozen=True, kw_only=True)
class SandboxOptions:
    mount: Sequence[str | PathLike[str]]
    max_memory: float | None


def given_flags(options: ModelOptions | SandboxOptions) -> list[str]:
    names = [field.name for field in fields(options) if getattr(options, field.name) not in (None, [])]
    return [f"--{name.replace('_', '-')}" for name in names]


@dataclass(frozen=True)
class AgentSpec:
    agent: Any  # the text of `--agent`, or a function
    _: KW_ONLY
    timeout: float | None
    for_model: ModelOptions
    pass_env: Sequence[str]  # for a program
    include: Sequence[str | PathLike[str]]
    gateway: bool
    max_calls: int | None
    sandbox: bool
    for_sandbox: SandboxOptions

    def time_limit(self) -> float:
        at_least(0.001, timeout=self.timeout)
        return self.timeout or inf  # None sets no limit
