"""Reproduction: running a recorded agent again, and comparing its predictions with the record.

`Reproducer` chooses the cases and makes the comparison. Each kind of agent that can be run again has a
`CaseReproducer`: one for sandboxed code, and one for `openai:` models. Baselines need none, since a replay recomputes
them. Model replies and lookups are served from the record, by `replay.py`.

Only the prediction is compared, and any memory that the case leaves, but not the rationale or the confidence. A match
does not rule out any of these:

- Answers that are written into the bundle, the prompt or the config, or that a model has memorised.
- Forged or cherry-picked model replies, errors, results of lookups and texts of evidence. No provider signs them.
- A choice among the memories that saw no later cutoff.
- Text that is hidden behind "[redacted]", in a query or in an `openai:` agent's request. Any text matches that mark.
- Data in a mount that the auditor passes, or in a package that both machines have installed.
- A failure that was recorded in place of a bad answer, since only predictions are run again.
"""

import os
import secrets
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import orjson

from ledger.agents.base import STOPPED, Attempt, Failure, Success, Transcript, Turn, transcript_to_resume
from ledger.agents.briefs import Brief, brief_of, in_cutoff_order, with_lookups
from ledger.agents.chat import Chat, RecordedChat
from ledger.agents.lookups import LimitedLookups
from ledger.agents.memory import CaseMemory
from ledger.agents.model import Sampler
from ledger.evidence.source import pinned_kinds
from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.bundles import Bundle, decode_bundle
from ledger.kernel.errors import InputError, Unverified
from ledger.kernel.fields import differing_files
from ledger.kernel.replay import Replay
from ledger.kernel.rules.baselines import is_taken_on_trust
from ledger.kernel.state import Case, RunOnSplit
from ledger.kernel.text import listed, some
from ledger.providers.exchanges import PastLimit
from ledger.runner.memory import RecordedMemory
from ledger.sandbox import bundles, mounts, packages, system
from ledger.sandbox.bubblewrap import Sandbox
from ledger.sandbox.entry_points import entry_point_of
from ledger.sandbox.gateway.case import CaseEnded
from ledger.sandbox.gateway.guard import CallRules
from ledger.sandbox.isolated import Isolated
from ledger.sandbox.replay import ReplayedCalls, ReplayedChat, ReplayedLookups, diverge, transcript_in
from ledger.sandbox.requirements import OUR_NAME
from ledger.sandbox.system import refuse_readable_ledger
from ledger.scoring import baselines
from ledger.secrets.redaction import Redactor
from ledger.settings.checking import ReproduceSettings
from ledger.settings.runs import AGENT_TIMEOUT
from ledger.stopping import Stop
from ledger.store.workspace import Workspace
from ledger.verdict.policy import Policy
from ledger.verdict.reproduction import Mismatch, Reproduction

_MAX_DEFAULT_CONCURRENCY = 4


class CannotReproduce(Exception):
    """A run cannot be reproduced at all. The message is a predicate that follows the run's name."""


@dataclass(frozen=True, kw_only=True)
class AuditorLimits:
    """What the auditor allows an agent. None of it is ever taken from the ledger."""

    folders: Sequence[Path]
    timeout: float
    max_memory: float | None
    may_install: bool


class Reproduced(NamedTuple):
    attempt: Attempt
    model_replies: int


class RecordedAttempt(NamedTuple):
    transcript: str | None  # its hash
    format: int  # in force at the time. A run that was resumed after an upgrade has attempts in both


class CaseReproducer(Protocol):
    def reproduce(self, case: Case) -> Reproduced:
        """Run one case. Raise CaseEnded if the agent diverges from the record, and ValueError if that is unreadable."""


class RunRecord:
    """A run's events on one split, by case. It needs a replay with detail."""

    def __init__(self, replay: Replay, run: RunOnSplit) -> None:
        self.replay = replay
        self.run = run
        try:
            self.kinds = pinned_kinds(run.agent)
        except ValueError as error:
            raise CannotReproduce(f"was offered {error}") from None
        self._events: dict[str, list[ev.Event]] = {case: [] for case in run.predictions}
        for event in replay.state.history[run.started_at :]:
            data = event["data"]
            is_of_a_case = getattr(data, "run", None) == run.name and getattr(data, "case", None) in self._events
            if is_of_a_case and event["seq"] <= run.predicted_at[data.case]:
                self._events[data.case].append(event)

    def setting(self, *names: str) -> int | None:
        """Return an integer from the pinned settings, or None. No rule has checked them, so they may hold anything."""
        value: Any = self.run.agent.settings
        for name in names:
            value = value.get(name) if isinstance(value, dict) else None
        return value if type(value) is int else None

    def attempts(self, case: Case) -> list[RecordedAttempt]:
        """Return a case's failures that have a transcript, and last its prediction."""
        *earlier, last = self._events[case.id]
        failed = [event for event in earlier if isinstance(event["data"], ev.Failed) and event["data"].transcript]
        format_at = self.replay.state.format_at
        return [RecordedAttempt(event["data"].transcript, format_at(event["seq"])) for event in [*failed, last]]

    def last_start(self, case: Case) -> int:
        """Return the number of the last start or resume before the case was predicted."""
        return max(seq for seq in (self.run.started_at, *self.run.resumed_at) if seq < self.run.predicted_at[case.id])

    def lookups(self, case: Case, since: int) -> ReplayedLookups:
        """Return the lookups that the agent made for a case, after the event `since`."""
        asked = [event for event in self._events[case.id] if isinstance(event["data"], ev.Fetched | ev.Reused)]
        served = self.run.own_lookups.get(case.id, [])
        events = [
            lookup.data for event, lookup in zip(asked, served, strict=False) if event["seq"] > since and lookup.data
        ]
        return ReplayedLookups(self.replay.store, events)

    def brief(self, case: Case, lookups: ReplayedLookups) -> Brief:
        """Return the brief for one attempt, with the limit on lookups that the run had."""
        brief = brief_of(self.replay.store, case, self.run.briefed(case))
        if not self.kinds:
            return brief
        return with_lookups(brief, LimitedLookups(self.kinds, self.setting("search", "most"), lookups.answer))


class SandboxReproducer:
    """Runs the stored bundle of a sandboxed agent."""

    def __init__(self, record: RunRecord, limits: AuditorLimits, stack: ExitStack) -> None:
        self._record = record
        agent = record.run.agent
        assert agent.bundle, "the caller has checked"
        stored = record.replay.store.blob(agent.bundle)
        try:
            bundle = decode_bundle(stored)
        except ValueError:
            raise CannotReproduce("has a bundle that cannot be read") from None
        if agent.is_entry:
            own = bundles.pins_of_entry(stored, agent.mounts)
        else:
            own = bundles.pins_of(bundle, stored, agent.mounts, agent.config)
        if (own.kind, own.name, own.sha256, own.config) != (agent.kind, agent.name, agent.sha256, agent.config):
            raise CannotReproduce("has a bundle that is not the agent that it names")
        if problem := mounts.problem_with(agent.mounts, bundle):
            raise CannotReproduce(f"cannot be run again, since {problem}")
        stand_ins = mounts.stand_ins(agent.mounts, limits.folders)
        installed = _own_packages(record, bundle, limits)
        sandbox = Sandbox(bundle, stand_ins, limits.max_memory, stack, installed, has_memory=agent.memory)
        self._memory = RecordedMemory(record.run.name)
        config = bundle.config if agent.is_entry else agent.config
        self._isolated = Isolated(entry_point_of(bundle), config, sandbox, limits.timeout)
        stack.callback(self._isolated.close)

    def reproduce(self, case: Case) -> Reproduced:
        """An attempt's transcript also has the replies that it took from earlier ones, so the last is enough."""
        record = self._record
        last = record.attempts(case)[-1]
        agent = record.run.agent
        rules = CallRules(record.setting("gateway", "max_calls"), agent.allowed_fields, agent.allowed_models)
        calls = ReplayedCalls(transcript_in(record.replay.store, last.transcript), rules, last.format)
        brief = record.brief(case, record.lookups(case, since=record.last_start(case)))
        state = record.replay.state
        memory = None
        if agent.memory:
            memory = CaseMemory(self._memory.left_by(state, state.runs[record.run.name].memory[case.id].start))
        try:
            attempt = self._isolated.attempt(brief, calls, memory, last.format)
        except InputError as error:  # a config that no program can be given
            raise ValueError(error.message) from None
        if memory is not None and isinstance(attempt, Success):
            # Later cases start from the record. If that were not checked, anything could be slipped into it.
            if memory.problem is not None:
                diverge(f"it left a memory that cannot be kept: {memory.problem}")
            if paths := differing_files(memory.after, self._memory.left_by(state, case.id)):
                diverge(f"it left another memory than the record has, in {some(paths)}")
        return Reproduced(attempt, calls.served)


def _own_packages(record: RunRecord, bundle: Bundle, limits: AuditorLimits) -> Path | None:
    """Return the folder of the packages that the run had, or None to use this Python's."""
    try:
        if bundle.packages is not None:
            if not limits.may_install and not packages.is_installed(bundle.packages.pins):
                names = some(each.name for each in bundle.packages.pins)
                raise CannotReproduce(
                    f"needs its own packages ({names}). Pass --install, and only the sandbox has them"
                )
            return packages.install(bundle.packages.pins)
        if not limits.may_install or changed_packages(record.replay, record.run).keys() <= {"python", OUR_NAME}:
            return None
        return packages.install(packages.installable(_recorded_versions(record.replay, record.run.started_at)))
    except InputError as error:
        raise CannotReproduce(f"cannot be run again, since {error.message.rstrip('.')}") from None


class ModelReproducer:
    """Rebuilds an `openai:` agent's conversations. None of the operator's code runs, so this needs no sandbox."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        run = record.run
        if run.format < formats.MODELS_REPRODUCIBLE:
            raise CannotReproduce("began in format 1, whose requests were worded otherwise")
        stored = record.replay.state.runs[run.name].stored
        if stored is None:
            raise CannotReproduce("does not store its prompt")
        self._template = record.replay.store.blob(stored).decode(errors="replace")
        self._config = run.agent.config or {}
        try:
            Chat(run.agent.name, self._config).check_settings()
        except InputError as error:
            raise CannotReproduce(f"has settings that no run may have: {error.message.partition('. ')[0]}") from None

    def reproduce(self, case: Case) -> Reproduced:
        """Each attempt resumes from the reproduction of the one before, so no recorded sample is taken on trust."""
        record = self._record
        lookups = record.lookups(case, since=0)
        *failed, last = record.attempts(case)
        so_far: Transcript = {}
        served = 0
        for failure in failed:
            recorded = transcript_in(record.replay.store, failure.transcript)
            calls = ReplayedChat(recorded, self._config)
            so_far = self._kept_transcript(record.brief(case, lookups), self._sampler(calls, failure.format), so_far)
            served += calls.served
            if not transcript_to_resume([recorded]):
                so_far = {}
            if "draft" not in recorded:  # a server's error can end one, and those are not served again
                so_far.pop("draft", None)
        calls = ReplayedChat(transcript_in(record.replay.store, last.transcript), self._config)
        attempt = self._sampler(calls, last.format).answer(record.brief(case, lookups), Turn([so_far]))
        return Reproduced(attempt, served + calls.served)

    def _kept_transcript(self, brief: Brief, sampler: Sampler, so_far: Transcript) -> Transcript:
        """Replay a failed attempt until its replies run out, and return the transcript that it would have left."""
        kept: list[Attempt] = [replace(STOPPED, transcript=so_far)]
        with suppress(CaseEnded):
            kept.append(sampler.answer(brief, Turn([so_far], keep=kept.append)))
        plain: Transcript = Redactor({}).value(kept[-1].transcript)
        return plain

    def _sampler(self, calls: ReplayedChat, format: int) -> Sampler:
        record = self._record
        chat = RecordedChat(record.run.agent.name, self._config, calls.take)
        samples = max(1, record.setting("samples") or 1)
        return Sampler(
            chat, self._template, samples, record.kinds, record.setting("search", "most") or 0, Stop(), format
        )


@dataclass(frozen=True)
class _Checked:
    mismatch: Mismatch | None
    model_replies: int = 0


class Reproducer:
    """Reproduces runs for `ledger reproduce`, or for the policy of `ledger verify --reproduce`."""

    def __init__(self, workspace: Workspace, settings: ReproduceSettings | Policy, sample: int | None = None) -> None:
        """`sample` is how many predictions to draw, or None for all of them."""
        self._workspace = workspace
        self._sample = sample
        self._concurrency = settings.concurrency or min(os.cpu_count() or 1, _MAX_DEFAULT_CONCURRENCY)
        self._limits = AuditorLimits(
            folders=mounts.checked_folders(settings.mount, workspace),
            timeout=settings.timeout or AGENT_TIMEOUT,
            max_memory=settings.max_memory,
            may_install=settings.install,
        )

    def __call__(self, replay: Replay, runs: Sequence[RunOnSplit]) -> list[Reproduction]:
        """Reproduce these runs. The replay must be sound, and have detail."""
        self._refuse_unknown_mounts(runs)
        every = [(run, case) for run in runs for case in run.predictions]
        if self._sample is not None and self._sample < len(every):
            every = secrets.SystemRandom().sample(every, self._sample)  # which the operator cannot foresee
        drawn: dict[RunOnSplit, list[Case]] = {run: [] for run in runs}
        for run, case in every:
            drawn[run].append(replay.state.cases[case])
        return [self._reproduce_run(replay, run, in_cutoff_order(cases)) for run, cases in drawn.items()]

    def _refuse_unknown_mounts(self, runs: Sequence[RunOnSplit]) -> None:
        recorded = {Path(mount.path).name for run in runs for mount in run.agent.mounts}
        for folder in self._limits.folders:
            if folder.name not in recorded:
                names = some(sorted(recorded)) or "none"
                raise InputError(f'no such run had a mount named "{folder.name}", only {names}. Rename or link it.')

    def _reproduce_run(self, replay: Replay, run: RunOnSplit, cases: list[Case]) -> Reproduction:
        found = Reproduction(run)
        if replay.log.withheld:
            found.obstacle = "cannot be run again from a published copy, which lacks its texts. That takes the original"
            return found
        if baselines.is_baseline(run):
            results = [_check_baseline(replay, run, case) for case in cases]
        else:
            try:
                results = self._reproduce_cases(RunRecord(replay, run), cases)
            except CannotReproduce as error:
                found.obstacle = str(error)
                return found
        found.mismatches = [result.mismatch for result in results if result.mismatch is not None]
        found.matched = len(results) - len(found.mismatches)
        found.model_replies = sum(result.model_replies for result in results)
        found.has_mounts = bool(mounts.stand_ins(run.agent.mounts, self._limits.folders))
        found.hints = [" ".join(hint.split()) for hint in self._hints(replay, run)]  # so the operator cannot add a line
        return found

    def _reproduce_cases(self, record: RunRecord, cases: list[Case]) -> list[_Checked]:
        # The stack ends first, and so kills the processes that the pool would wait for after an interrupt.
        with ThreadPoolExecutor(self._concurrency) as pool, ExitStack() as stack:
            reproducer = self._case_reproducer(record, stack)
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            results = []
            for result in pool.map(lambda case: _check_case(reproducer, record.run, case), cases):
                results.append(result)
                self._workspace.report(f"Reproducing {record.run.name}", len(results), len(cases))
            return results

    def _case_reproducer(self, record: RunRecord, stack: ExitStack) -> CaseReproducer:
        agent = record.run.agent
        if agent.bundle is not None:
            refuse_readable_ledger(self._workspace)
            return SandboxReproducer(record, self._limits, stack)
        if agent.kind == "openai":
            return ModelReproducer(record)
        if agent.is_entry:
            raise CannotReproduce("was handed in as a file that is no bundle")
        if agent.kind == "imported":
            raise CannotReproduce("imported its predictions, so there is no agent to run again")
        raise CannotReproduce("was not run with --sandbox, so its agent is not stored")

    def _hints(self, replay: Replay, run: RunOnSplit) -> list[str]:
        hints = []
        given = mounts.stand_ins(run.agent.mounts, self._limits.folders)
        if lacking := [mount.path for mount in run.agent.mounts if mount not in given]:
            hints.append(f"The run had {some(lacking)} mounted. If you trust your own copy, pass it with --mount.")
        changed = changed_packages(replay, run)
        if self._limits.may_install:
            changed = {name: each for name, each in changed.items() if name == "python"}
        if changed:
            versions = (f"{name} {each['recorded']} (here {each['here'] or 'none'})" for name, each in changed.items())
            hints.append(f"The run had other versions than this machine: {listed(versions, 10)}.")
        if changed.keys() - {"python", OUR_NAME}:
            hints.append("With --install, the sandbox gets the run's versions.")
        return hints


def changed_packages(replay: Replay, run: RunOnSplit) -> dict[str, dict[str, str | None]]:
    """Return the packages whose version here differs from one that the run recorded, installed ones first."""
    changed: dict[str, dict[str, str | None]] = {}
    if run.agent.bundle is None:
        return changed
    here = system.versions()
    for seq in (run.started_at, *run.resumed_at):
        for name, version in _recorded_versions(replay, seq).items():
            if here.get(name) != version:
                changed[name] = {"recorded": str(version), "here": here.get(name)}
    return dict(sorted(changed.items(), key=lambda item: item[1]["here"] is None))


def _recorded_versions(replay: Replay, seq: int) -> dict[str, object]:
    recorded = (replay.state.history[seq]["data"].meta or {}).get("packages")
    return recorded if isinstance(recorded, dict) else {}


def _check_baseline(replay: Replay, run: RunOnSplit, case: Case) -> _Checked:
    """The replay has already recomputed the prediction, and would not be sound if it differed."""
    if is_taken_on_trust(replay.state, run, case):
        return _diverged(case, "the recorded prediction was redacted")
    return _Checked(None)


def _check_case(reproducer: CaseReproducer, run: RunOnSplit, case: Case) -> _Checked:
    try:
        attempt, model_replies = reproducer.reproduce(case)
    except CaseEnded as ended:
        return _diverged(case, ended.failure.message)
    except PastLimit as error:
        return _diverged(case, f"its transcript has {error}")
    except (ValueError, Unverified):
        return _diverged(case, "its transcript, its evidence or its memory cannot be read")
    if isinstance(attempt, Failure):
        return _diverged(case, f"it failed ({attempt.cause}): {attempt.message:.500}")
    made = _canonical(attempt.prediction.value)
    recorded = _canonical(run.predictions[case.id])
    if made != recorded:
        return _Checked(Mismatch(case.id, False, f"it predicted {made:.200}, and the record has {recorded:.200}"))
    return _Checked(None, model_replies)


def _canonical(prediction: Any) -> str:
    """Return JSON to compare exactly. Any tolerance would let a nudged tie win on accuracy, or on a custom metric."""
    return orjson.dumps(prediction, option=orjson.OPT_SORT_KEYS).decode()


def _diverged(case: Case, message: str) -> _Checked:
    return _Checked(Mismatch(case.id, True, message))
