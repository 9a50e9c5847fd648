"""Running a ledger's agents again, and holding what they give against what was recorded."""

import os
import secrets
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from ledger.agents.options import DEFAULT_TIMEOUT
from ledger.core import baselines
from ledger.core.state import Case, RunOnSplit
from ledger.errors import InputError, Unverified, at_least, whole
from ledger.running.agent import Failure
from ledger.running.briefs import in_cutoff_order
from ledger.sandbox import mounts, system
from ledger.sandbox.again import CannotReproduce, Machine, ModelAgain, Remaker, RunRecord, SandboxedAgain
from ledger.sandbox.gateway.case import CaseEnded
from ledger.sandbox.private import refuse_a_readable_ledger
from ledger.text import listed, some
from ledger.verify.baselines import is_taken_on_trust
from ledger.verify.policy import Policy
from ledger.verify.replay import Replay
from ledger.verify.reproduced import Mismatch, Reproduction
from ledger.writer.workspace import Workspace

_MOST_AT_ONCE = 4  # by default


@dataclass(frozen=True)
class _Checked:
    mismatch: Mismatch | None
    model_replies: int = 0


class Reproducing:
    """With the options of a policy. `sample` is how many of the predictions to draw, or None for all."""

    def __init__(self, workspace: Workspace, policy: Policy, sample: int | None = None) -> None:
        at_least(0.001, timeout=policy.timeout)
        self._workspace = workspace
        self._sample = whole("sample", sample, least=1)
        self._concurrency = whole("concurrency", policy.concurrency, least=1) or min(os.cpu_count() or 1, _MOST_AT_ONCE)
        self._machine = Machine(
            folders=mounts.checked_folders(policy.mount, workspace),
            timeout=policy.timeout or DEFAULT_TIMEOUT,
            max_memory=policy.max_memory,
        )

    def __call__(self, replay: Replay, runs: Sequence[RunOnSplit]) -> list[Reproduction]:
        """The replay must be sound, and have detail."""
        self._refuse_stray_mounts(runs)
        every = [(run, case) for run in runs for case in run.predictions]
        if self._sample is not None and self._sample < len(every):
            every = secrets.SystemRandom().sample(every, self._sample)  # which the operator cannot foresee
        drawn: dict[RunOnSplit, list[Case]] = {run: [] for run in runs}
        for run, case in every:
            drawn[run].append(replay.state.cases[case])
        return [self._of_a_run(replay, run, in_cutoff_order(cases)) for run, cases in drawn.items()]

    def _refuse_stray_mounts(self, runs: Sequence[RunOnSplit]) -> None:
        recorded = {Path(mount.path).name for run in runs for mount in run.agent.mounts}
        for folder in self._machine.folders:
            if folder.name not in recorded:
                names = some(sorted(recorded)) or "none"
                raise InputError(f'no such run had a mount named "{folder.name}", only {names}. Rename or link it.')

    def _of_a_run(self, replay: Replay, run: RunOnSplit, cases: list[Case]) -> Reproduction:
        found = Reproduction(run)
        if replay.log.withheld:
            found.obstacle = "cannot be run again from a published copy, which lacks its texts. That takes the original"
            return found
        if run.agent.kind in baselines.KINDS:
            results = [_of_a_baseline(replay, run, case) for case in cases]
        else:
            try:
                results = self._run_again(RunRecord(replay, run), cases)
            except CannotReproduce as error:
                found.obstacle = str(error)
                return found
        found.mismatches = [result.mismatch for result in results if result.mismatch is not None]
        found.matched = len(results) - len(found.mismatches)
        found.model_replies = sum(result.model_replies for result in results)
        found.has_mounts = bool(mounts.stand_ins(run.agent.mounts, self._machine.folders))
        found.hints = [" ".join(hint.split()) for hint in self._hints(replay, run)]  # no line is the operator's
        return found

    def _run_again(self, record: RunRecord, cases: list[Case]) -> list[_Checked]:
        # The stack ends first, and so kills the processes that the pool would wait for after an interrupt.
        with ThreadPoolExecutor(self._concurrency) as pool, ExitStack() as stack:
            remaker = self._remaker(record, stack)
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            results = []
            for result in pool.map(lambda case: _checked(remaker, record.run, case), cases):
                results.append(result)
                self._workspace.report(f"Reproducing {record.run.name}", len(results), len(cases))
            return results

    def _remaker(self, record: RunRecord, stack: ExitStack) -> Remaker:
        agent = record.run.agent
        if agent.bundle is not None:
            refuse_a_readable_ledger(self._workspace)
            return SandboxedAgain(record, self._machine, stack)
        if agent.kind == "openai":
            return ModelAgain(record)
        if agent.kind == "imported":
            raise CannotReproduce("imported its predictions, so there is no agent to run again")
        raise CannotReproduce("was not run with --sandbox, so its agent is not stored")

    def _hints(self, replay: Replay, run: RunOnSplit) -> list[str]:
        hints = []
        given = mounts.stand_ins(run.agent.mounts, self._machine.folders)
        if lacking := [mount.path for mount in run.agent.mounts if mount not in given]:
            hints.append(f"The run had {some(lacking)} mounted. If you trust your own copy, pass it with --mount.")
        if changed := changed_packages(replay, run):
            versions = (f"{name} {each['recorded']} (here {each['here'] or 'none'})" for name, each in changed.items())
            hints.append(f"The run had other versions than this machine: {listed(versions, 10)}.")
        return hints


def changed_packages(replay: Replay, run: RunOnSplit) -> dict[str, dict[str, str | None]]:
    """Those whose version here is not one that the run recorded. Those that are installed here come first."""
    changed: dict[str, dict[str, str | None]] = {}
    if run.agent.bundle is None:
        return changed
    here = system.versions()
    for seq in (run.started_at, *run.resumed_at):
        recorded = (replay.state.history[seq]["data"].meta or {}).get("packages")
        for name, version in recorded.items() if isinstance(recorded, dict) else ():
            if here.get(name) != version:
                changed[name] = {"recorded": str(version), "here": here.get(name)}
    return dict(sorted(changed.items(), key=lambda item: item[1]["here"] is None))


def _of_a_baseline(replay: Replay, run: RunOnSplit, case: Case) -> _Checked:
    """The replay has worked it out again already, and would not be sound if it differed."""
    if is_taken_on_trust(replay.state, run, case):
        return _diverged(case, "the recorded prediction was redacted")
    return _Checked(None)


def _checked(remaker: Remaker, run: RunOnSplit, case: Case) -> _Checked:
    try:
        attempt, model_replies = remaker.remake(case)
    except CaseEnded as ended:
        return _diverged(case, ended.failure.message)
    except (ValueError, Unverified):
        return _diverged(case, "its transcript or its evidence cannot be read")
    if isinstance(attempt, Failure):
        return _diverged(case, f"it failed ({attempt.cause}): {attempt.message:.500}")
    made = _exactly(attempt.prediction.value)
    recorded = _exactly(run.predictions[case.id])
    if made != recorded:
        return _Checked(Mismatch(case.id, False, f"it predicted {made:.200}, and the record has {recorded:.200}"))
    return _Checked(None, model_replies)


def _exactly(prediction: Any) -> str:
    """With no tolerance: a nudge to a tie would be enough to win on accuracy, or on a custom metric."""
    return orjson.dumps(prediction, option=orjson.OPT_SORT_KEYS).decode()


def _diverged(case: Case, message: str) -> _Checked:
    return _Checked(Mismatch(case.id, True, message))
