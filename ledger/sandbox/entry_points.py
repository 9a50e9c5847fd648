"""Entry points behind the gateway, a program or a Python function: how each starts, and how its answer is read."""

import json
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel, Field

from ledger.agents.answers import attempt_with
from ledger.agents.base import Attempt, Failure, Success, browsed
from ledger.agents.briefs import Brief
from ledger.agents.predictions import Prediction
from ledger.agents.processes import ProcessResult
from ledger.agents.program import attempt_of_a_program, brief_as_input, config_variable, failure_of, output_of
from ledger.evidence.kinds import Kinds
from ledger.kernel import jsontext
from ledger.kernel.bundles import Bundle, ProgramEntry
from ledger.kernel.codes import Code
from ledger.providers.usage import read_usage
from ledger.sandbox.bundles import packages_around
from ledger.sandbox.mounts import AGENT_FOLDER
from ledger.sandbox.preloading import sdk_modules
from ledger.sandbox.worker import Job
from ledger.scoring.kinds import KINDS
from ledger.secrets.detection import Secrets
from ledger.usercode.loading import UserCode

Config = dict[str, Any] | None
# The garbage collector is off during the imports, where it would take a sixth of the time.
_WORKER = [
    sys.executable,
    "-P",
    "-c",
    "import gc; gc.disable(); from ledger.sandbox.worker import main; gc.freeze(); gc.enable(); main()",
]


@dataclass(frozen=True)
class Invocation:
    words: Sequence[str]
    stdin: bytes
    variables: dict[str, str]


class Loaded(NamedTuple):
    """What a trial found out about a function."""

    name: str  # the name that the run pins
    modules: list[Path]  # the modules that it imports from its own project
    secrets: Secrets  # the secrets that its process holds
    ignores_config: bool


class EntryPoint(Protocol):
    def invocation(self, brief: Brief, kinds: Kinds, config: Config, *, is_trial: bool) -> Invocation:
        """Return how to start the process. A trial only loads the function, or checks that the program exists."""

    def attempt(self, brief: Brief, ended: ProcessResult, timeout: float) -> Attempt: ...

    def after_trial(self, ended: ProcessResult, timeout: float) -> Failure | Loaded | None: ...


@dataclass(frozen=True)
class Program:
    words: Sequence[str]

    def invocation(self, brief: Brief, kinds: Kinds, config: Config, *, is_trial: bool) -> Invocation:
        words = ["/bin/sh", "-c", 'command -v "$0"', self.words[0]] if is_trial else self.words
        return Invocation(words, brief_as_input(brief), config_variable(config))

    def attempt(self, brief: Brief, ended: ProcessResult, timeout: float) -> Attempt:
        return attempt_of_a_program(brief, ended, timeout)

    def after_trial(self, ended: ProcessResult, timeout: float) -> Failure | None:
        return None if ended.status == 0 else Failure("exception", f"the program {self.words[0]} is not found")


class _Report(BaseModel):
    """What the worker wrote. The agent's code ran in that process, and could have written anything."""

    name: str | None = None
    modules: list[Path] = []
    secrets: Secrets = {}
    ignores_config: bool = False
    cause: Literal["exception", "timeout", "invalid", Code.LIVE_WEB] | None = None
    message: str = ""
    prediction: Any = None
    interpolated: Annotated[int, Field(ge=0, le=10_000)] = 0  # no case has more levels
    beside: dict[Literal["confidence", "rationale", "cites", "model"], Any] = {}
    usage: Any = None
    transcript: dict[str, Any] = {}
    note: str | None = None
    unknown_keys: list[str] = []


@dataclass(frozen=True)
class PythonWorker:
    code: UserCode
    is_sandboxed: bool
    sdk_modules: Sequence[str] = ()  # which the sandbox imports ahead of the agent

    def invocation(self, brief: Brief, kinds: Kinds, config: Config, *, is_trial: bool) -> Invocation:
        job = Job(self.code, config, brief, kinds, self.is_sandboxed, is_trial)
        return Invocation(_WORKER, pickle.dumps(job), {})

    def attempt(self, brief: Brief, ended: ProcessResult, timeout: float) -> Attempt:
        report = _report_in(ended, timeout)
        if isinstance(report, Failure):
            return report
        transcript = {"stderr": output_of(ended)["stderr"]} if ended.stderr else {}
        if report.transcript:
            transcript["transcript"] = report.transcript  # nested, so that it cannot pass for the gateway's record
        usage = read_usage(report.usage, None)
        secrets = {} if self.is_sandboxed else report.secrets
        if report.cause is not None:
            failure = browsed("its usage") if report.cause == Code.LIVE_WEB else Failure(report.cause, report.message)
            return replace(failure, transcript=transcript, usage=usage, answers=1 if usage else 0, secrets=secrets)
        answer = {KINDS[brief.kind].field: report.prediction} | report.beside
        attempt = attempt_with(brief, Prediction(**answer), transcript)
        attempt.usage = usage
        attempt.secrets = secrets
        if isinstance(attempt, Success):
            attempt.prediction.interpolated = report.interpolated
            attempt.note = report.note
            attempt.unknown_keys = report.unknown_keys
        return attempt

    def after_trial(self, ended: ProcessResult, timeout: float) -> Failure | Loaded:
        report = _report_in(ended, timeout)
        if isinstance(report, Failure):
            return report
        if report.name is None:
            return Failure("exception", report.message)
        return Loaded(report.name, report.modules, report.secrets, report.ignores_config)


def _report_in(ended: ProcessResult, timeout: float) -> _Report | Failure:
    without_report = ended._replace(stdout="")  # stdout holds the secrets of the worker's process
    if failure := failure_of(without_report, timeout):
        return failure
    try:
        report = _Report.model_validate(json.loads(ended.stdout))
    except (ValueError, RecursionError):
        return Failure("exception", "its process ended with no answer", output_of(without_report))
    try:
        report.transcript = jsontext.plain(report.transcript)
    except ValueError:  # a bad transcript must not lose the answer
        report.transcript = {"text": ascii(report.transcript)}
    return report


def entry_point_of(bundle: Bundle) -> EntryPoint:
    """Return a bundle's entry point, with its paths as they are in the sandbox."""
    if isinstance(bundle.entry, ProgramEntry):
        return Program(bundle.entry.words)
    file = PurePosixPath(AGENT_FOLDER, bundle.main or "")
    module = bundle.entry.module
    folder = file.parent
    for _ in range(0 if module is None else packages_around(module, file)):
        folder = folder.parent
    code = UserCode(bundle.entry.function, str(file), bundle.main_source or b"", folder=str(folder), module=module)
    return PythonWorker(code, is_sandboxed=True, sdk_modules=sdk_modules(bundle))
