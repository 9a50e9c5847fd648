"""Settings for runs: `run`, `pack`, `predict`, `register`, `close` and `train`."""

import calendar
import json
import os
import re
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import KW_ONLY, field, replace
from datetime import date
from math import inf
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, SkipValidation
from pydantic.dataclasses import dataclass

from ledger.kernel import jsontext
from ledger.kernel.errors import InputError
from ledger.kernel.fields import ENTRY_KIND
from ledger.kernel.state import DEFAULT_SET
from ledger.scoring import baselines
from ledger.settings.evidence import (
    DEFAULT_RETRIES,
    SEARCH_TIMEOUT,
    AnySources,
    Limit,
    Search,
    as_search,
    options_unused_by,
)
from ledger.settings.files import PREDICTION_FILE, Reading
from ledger.settings.model import (
    OUTPUT,
    Address,
    Amount,
    Argument,
    Count,
    Force,
    Group,
    Input,
    Many,
    MaxMemory,
    Nested,
    Number,
    Option,
    PositiveCount,
    Rate,
    Scorers,
    Seconds,
    Settings,
    Spec,
    SplitOrRounds,
    StrPath,
    Subset,
    flag,
    iso_day,
    subset_option,
)

AGENT_TIMEOUT = 600  # seconds
# For each case of an entry, unless the referee says otherwise. A stranger's code gets nothing without a limit.
ENTRY_CALLS = 100
ENTRY_SEARCHES = 10


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None


def _as_pinned(config: object) -> dict[str, Any] | None:
    """Return a config as plain JSON. An empty one is the same as none."""
    if not isinstance(config, dict):
        raise ValueError('must be a JSON object, such as {"temperature": 0}')
    try:
        plain: dict[str, Any] = jsontext.plain(config)
    except ValueError as error:
        raise ValueError(f"is not plain JSON: {error}") from None
    return plain or None


def _last_day(period: object) -> str:
    """A year or a month counts up to its last day."""
    match = re.fullmatch(r"(?P<year>[1-9]\d{3})(?:-(?P<month>0[1-9]|1[0-2]))?", str(period))
    if match is None:
        return iso_day(period)
    year, month = int(match["year"]), int(match["month"] or 12)
    _, days = calendar.monthrange(year, month)
    return date(year, month, days).isoformat()


def _require_an_executor(executor: Any) -> Any:
    """Otherwise every case would be recorded as lost. Some libraries' executors are no subclass of the standard one."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise ValueError("must be a concurrent.futures.Executor, such as a ProcessPoolExecutor()")
    return executor


Config = Annotated[SkipValidation[dict[str, Any]], AfterValidator(_as_pinned)]
EndOfPeriod = Annotated[SkipValidation[date | str], AfterValidator(_last_day)]  # a string, once it is validated
PinnedConfig = Annotated[Config | None, Option("JSON", "Settings to pin. An agent receives them.", parse=_parse_json)]
Requirements = Annotated[
    StrPath | None,
    Option("FILE", "The agent's Python packages, which the sandbox then has in place of yours.", group=Group.SANDBOX),
]


@dataclass(frozen=True)
class AnyRunSettings(Settings):
    """What `run` and `predict` are both told, whoever makes the predictions."""

    name: Annotated[str, Argument("NAME")]
    _: KW_ONLY
    split: SplitOrRounds = None
    evidence: Annotated[
        str | None, Option("SET", "The evidence set that the agent is shown, or none.", group=Group.OTHER)
    ] = None
    config: PinnedConfig = None
    unblinded: Annotated[
        bool, Option(None, "Record an exploratory run, after outcomes are known.", group=Group.OTHER)
    ] = False
    primary: Annotated[bool, Option(None, "Name this the one run that the study is about. See `register`.")] = False
    trained_by: Annotated[
        str | None, Option("RUN", "The training run that produced this policy.", group=Group.OTHER)
    ] = None
    knowledge_cutoff: Annotated[
        EndOfPeriod | None, Option("DATE", "The end of the model's training data.", group=Group.MODELS)
    ] = None


# The options of `run` that only some agents take.
_FOR_MODELS = ("base_url", "prompt", "samples")
_FOR_SERVERS = ("retries", "rate")  # for models, and for agents behind the gateway
_FOR_THE_SANDBOX = ("mount", "max_memory", "requirements")
_NOT_FOR_AN_ENTRY = ("config", "include", "requirements", "reuse")
_SEARCH = Nested(Search, without=("base_url", "timeout", *_FOR_SERVERS), group=Group.SOURCES)


@dataclass(frozen=True)
class RunSettings(AnyRunSettings):
    agent: Annotated[
        Spec,
        Option(
            "SPEC",
            "FILE.py:FUNCTION, MODULE:FUNCTION, cmd:COMMAND, bundle:FILE, openai:MODEL, "
            "uniform, base-rate, column:NAME or mean:RUN,RUN.",
        ),
    ]
    _: KW_ONLY
    limit: Limit = None
    concurrency: Annotated[
        PositiveCount | None, Option("N", "Default: 8 for a model, 4 for the gateway, else 1.", group=Group.LIMITS)
    ] = None
    timeout: Annotated[
        Seconds | None,
        Option(
            "SECONDS",
            f"For each case or a model's request, and for each search up to {SEARCH_TIMEOUT}.",
            group=Group.LIMITS,
        ),
    ] = AGENT_TIMEOUT
    max_cost: Annotated[
        Amount | None,
        Option(
            "USD",
            "Stop once this command has spent that much. For bundle:FILE, its budget for each split.",
            group=Group.LIMITS,
        ),
    ] = None
    dry_run: Annotated[
        bool, Option(None, "Count the requests and show the first case's messages. Write and send nothing.")
    ] = False
    cluster: Annotated[
        Address | None, Option("ADDRESS", "Run the agent on this Dask scheduler's workers.", group=Group.OTHER)
    ] = None
    executor: Annotated[Executor | None, PlainValidator(_require_an_executor)] = None

    base_url: Annotated[Address | None, Option("URL", "The model's server.", group=Group.MODELS)] = None
    prompt: Annotated[StrPath | None, Option("FILE", "The model's instructions or template.", group=Group.MODELS)] = (
        None
    )
    samples: Annotated[
        PositiveCount | None, Option("N", "Ask the model N times, and commit the mean.", group=Group.MODELS)
    ] = None
    retries: Annotated[
        Count | None,
        Option("N", f"Further attempts after a transient error. Default: {DEFAULT_RETRIES}.", group=Group.LIMITS),
    ] = None
    rate: Annotated[Rate | None, Option("N", "At most N requests a second to a server.", group=Group.LIMITS)] = None

    reuse: Annotated[
        Many[str],
        Option("RUN", "Answer a model request from this run's record, if it made the same.", group=Group.MODELS),
    ] = ()

    memory: Annotated[
        bool,
        Option(None, "As --gateway, with a folder, AGENT_MEMORY, that each case hands to the next.", group=Group.OTHER),
    ] = False
    include: Annotated[
        Many[StrPath],
        Option("PATH", "Pin this file or folder with the agent. The sandbox stores it.", group=Group.OTHER),
    ] = ()
    pass_env: Annotated[
        Many[str], Option("NAME", "Let a cmd: or --gateway agent have this withheld variable.", group=Group.OTHER)
    ] = ()
    gateway: Annotated[
        bool, Option(None, "Run each case in its own process, and record its SDK's model calls.", group=Group.SANDBOX)
    ] = False
    max_calls: Annotated[
        Count | None,
        Option(
            "N",
            f"Model calls for each case, through the gateway. Default: {ENTRY_CALLS} for bundle:FILE.",
            group=Group.SANDBOX,
        ),
    ] = None
    allow_model: Annotated[
        Many[str], Option("NAME", "Let the gateway pass calls to this model, and to no other.", group=Group.SANDBOX)
    ] = ()
    allow_field: Annotated[
        Many[str],
        Option(
            "NAME", "Let the gateway pass this field, which it does not know. It is disclosed.", group=Group.SANDBOX
        ),
    ] = ()
    sandbox: Annotated[
        bool, Option(None, "As --gateway, with no other network or file. The agent is stored, to be reproduced.")
    ] = False
    mount: Annotated[
        Many[StrPath], Option("PATH", "Let a sandboxed agent read this folder. It is not stored.", group=Group.SANDBOX)
    ] = ()
    requirements: Requirements = None
    max_memory: MaxMemory = None

    max_searches: Annotated[
        Count | None,
        Option(
            "N",
            f"Lookups for each case. Default: 3 for a model, {ENTRY_SEARCHES} for bundle:FILE, else no limit.",
            group=Group.SOURCES,
        ),
    ] = None
    source_url: Annotated[
        Address | None, Option("URL", "Another server for ariselabs or wikipedia.", group=Group.SOURCES)
    ] = None
    source: Annotated[SkipValidation[AnySources | None], _SEARCH] = None

    def __post_init__(self) -> None:
        """Refuse the options that would have no effect."""
        if self.source is None and (flags := self.given("max_searches", "source_url")):
            raise InputError(f"{flags[0]} needs somewhere to search. Pass --source.")
        if (
            self.source is not None
            and self.source_url
            and "base_url" in options_unused_by(as_search(self.source).source)
        ):
            raise InputError("--source-url has no effect on this source. Drop it.")
        if self.executor is not None and self.cluster is not None:
            raise InputError("an executor and a cluster both say where the agent runs. Pass one of them.")
        if self.source is not None and self.is_remote:
            raise InputError("workers get briefs only, and cannot search. Use one of source, executor and cluster.")
        if self.is_entry and (flags := self.given(*_NOT_FOR_AN_ENTRY)):
            raise InputError(f"an entry runs as it was packed, and by itself. Drop {flags[0]}.")
        if not self.is_sandboxed and (flags := self.given(*_FOR_THE_SANDBOX)):
            raise InputError(f"{flags[0]} is for the sandbox. Pass --sandbox too.")
        if self.memory:
            self._check_with_a_memory()
        if self.uses_gateway:
            self._check_with_the_gateway()
        else:
            self._check_without_the_gateway()

    def _check_with_a_memory(self) -> None:
        if _prefix_of(self.agent) in ("openai", *baselines.KINDS):
            raise InputError(f"--memory is for a function or a program, and {self.agent} reads no folder. Drop it.")
        if self.is_remote or (self.concurrency or 1) > 1:
            raise InputError("with --memory, cases go one at a time, on this machine. Drop --concurrency or --cluster.")
        if os.name != "posix":
            raise InputError("--memory needs Linux or macOS.")

    def _check_with_the_gateway(self) -> None:
        if self.is_remote:
            raise InputError("the gateway and its cases run on this machine. Drop the executor or the cluster.")
        if flags := self.given(*_FOR_MODELS):
            advice = "The gateway forwards to OPENAI_BASE_URL and ANTHROPIC_BASE_URL, and the agent chooses the rest."
            raise InputError(f"{flags[0]} is only for openai:MODEL agents, which need no gateway. {advice}")
        if self.is_sandboxed and self.pass_env:
            raise InputError(
                "an auditor could not give the agent that variable, so the sandbox takes none. Use --config."
            )

    def _check_without_the_gateway(self) -> None:
        if flags := self.given("max_calls", "allow_model", "allow_field"):
            raise InputError(f"{flags[0]} is for the calls through the gateway. Pass --gateway or --sandbox too.")
        if self.pass_env and _prefix_of(self.agent) != "cmd":
            raise InputError("--pass-env is only for cmd: and --gateway agents. Others have every variable. Drop it.")
        if _prefix_of(self.agent) == "openai":
            return
        if self.base_url is not None and self.source is not None:
            raise InputError("--base-url is only for openai:MODEL agents. Pass the source's address as --source-url.")
        if flags := self.given(*_FOR_MODELS):
            raise InputError(f"{flags[0]} is only for openai:MODEL agents. Drop it.")
        if flags := self.given(*_FOR_SERVERS, "reuse"):
            raise InputError(f"{flags[0]} is only for openai:MODEL agents, and those behind the gateway. Drop it.")

    @classmethod
    def arguments_from(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """On the command line, --timeout, --retries and --rate serve the agent and its source alike."""
        if "source" not in options:
            if stray := [each.name for each in _SEARCH.parameters() if each.name in options]:
                raise InputError(f"{flag(stray[0])} is for the agent's own searches. Pass --source too.")
            return super().arguments_from(options)

        arguments = super().arguments_from(options)
        shared = {name: options[name] for name in ("timeout", *_FOR_SERVERS) if name in options}
        for_the_source = {
            name: value for name, value in shared.items() if name not in options_unused_by(options["source"])
        }
        if "timeout" in for_the_source:
            for_the_source["timeout"] = min(for_the_source["timeout"], SEARCH_TIMEOUT)
        arguments["source"] = replace(arguments["source"], **for_the_source)
        calls_a_server = _prefix_of(options["agent"]) in ("openai", ENTRY_KIND)
        if not calls_a_server and not any(options.get(name) for name in ("gateway", "sandbox", "memory")):
            for name in for_the_source.keys() & _FOR_SERVERS:
                del arguments[name]
        return arguments

    @property
    def is_entry(self) -> bool:
        return entry_path(self.agent) is not None

    @property
    def is_sandboxed(self) -> bool:
        return self.sandbox or self.is_entry

    @property
    def uses_gateway(self) -> bool:
        """A memory needs a process for each case. Or else globals, open files and threads would carry notes too."""
        return self.gateway or self.is_sandboxed or self.memory

    @property
    def is_remote(self) -> bool:
        return self.executor is not None or self.cluster is not None

    @property
    def time_limit(self) -> float:
        """In seconds, for each case. A `timeout` of None sets no limit."""
        return self.timeout or inf

    @property
    def retries_or_default(self) -> int:
        return DEFAULT_RETRIES if self.retries is None else self.retries

    @property
    def search(self) -> Search | None:
        """The sources with all their settings, if the agent has any."""
        if self.source is None:
            return None
        search = as_search(self.source)
        return search if self.source_url is None else replace(search, base_url=self.source_url)


def _prefix_of(agent: Spec) -> str | None:
    return agent.partition(":")[0] if isinstance(agent, str) else None


def entry_path(agent: Spec) -> Path | None:
    """Return the path in bundle:PATH, or None for any other agent."""
    return Path(str(agent).partition(":")[2]) if _prefix_of(agent) == ENTRY_KIND else None


@dataclass(frozen=True)
class PackSettings(Settings):
    agent: Annotated[Spec, Option("SPEC", "FILE.py:FUNCTION, MODULE:FUNCTION or cmd:COMMAND.")]
    output: Annotated[StrPath, OUTPUT]
    _: KW_ONLY
    include: Annotated[Many[StrPath], Option("PATH", "Pack this file or folder with the agent.")] = ()
    config: PinnedConfig = None
    requirements: Requirements = None
    force: Force = False

    def __post_init__(self) -> None:
        if _prefix_of(self.agent) in ("openai", ENTRY_KIND, *baselines.KINDS):
            raise InputError("only code can be packed. Give FILE.py:FUNCTION, MODULE:FUNCTION or cmd:COMMAND.")


@dataclass(frozen=True)
class PredictSettings(AnyRunSettings):
    predictions: Annotated[Input, Argument("FILE")]
    _: KW_ONLY
    reading: Annotated[Reading, PREDICTION_FILE] = field(default_factory=Reading)


@dataclass(frozen=True)
class RegisterSettings(Settings):
    run: Annotated[str, Argument("RUN")]
    _: KW_ONLY
    against: Annotated[str | None, Option("RUN", "The rival that it is to be compared with.")] = None
    where: Annotated[Subset | None, subset_option("Only the cases with this tag. Default: all.")] = None
    split: Annotated[
        str | None, Option("NAME", "A name, or a pattern such as 'week-*'. Default: every held-out split.")
    ] = None


@dataclass(frozen=True)
class CloseSettings(Settings):
    name: Annotated[str, Argument("NAME")]
    _: KW_ONLY
    split: Annotated[str | None, Option("NAME", "A name or a pattern. Default: every split on which it is open.")] = (
        None
    )
    abandon: Annotated[bool, Option(None, "Also keep it off leaderboards. Audits still count it.")] = False


@dataclass(frozen=True)
class TrainSettings(Settings):
    """Training has no command, since it is driven from Python."""

    name: str
    _: KW_ONLY
    config: Config | None = None
    evidence: str = DEFAULT_SET
    source: SkipValidation[AnySources | None] = None
    max_searches: Count | None = None
    reward: Spec | None = None
    worst_reward: Number | None = None
    scorers: Scorers = ()

    def __post_init__(self) -> None:
        if self.max_searches is not None and self.source is None:
            raise InputError("max_searches needs somewhere to search. Pass a source.")
        if len(self.given("reward", "worst_reward")) == 1:
            raise InputError("a reward function needs its worst value. Pass both reward and worst_reward.")
