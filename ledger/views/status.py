"""`ledger status`: where a study stands, and what to do next."""

import shlex
from typing import TypedDict

from ledger.kernel.fields import Head, Mode, PinnedFunction, Plan
from ledger.kernel.log.notes import HeadDict
from ledger.kernel.state import Case, Role, RunOnSplit, RunProgress, Split, State
from ledger.store.workspace import Workspace
from ledger.study.replay import sound_replay
from ledger.verdict.analysis import AnalysisDict, as_dict, runs_to_come


class PinnedFunctionDict(TypedDict):
    name: str
    sha256: str
    worst: float


class PlanDict(TypedDict):
    metric: str
    missing: str
    average_over: str | None
    custom: PinnedFunctionDict | None


class SplitStatus(TypedDict):
    split: str
    role: Role
    declared: int
    voided: int
    fetched: int
    sealed: int
    revealed: int


class RunStatus(TypedDict):
    run: str
    split: str
    mode: Mode
    state: RunProgress
    primary: bool
    predicted: int
    failed: int


class StoredFile(TypedDict):
    name: str
    blob: str


class Status(TypedDict):
    origin: str
    size: int
    plan: PlanDict
    creator: str
    custodian: str
    granted: list[str]
    forked_from: HeadDict | None
    splits: list[SplitStatus]
    runs: list[RunStatus]
    analysis: AnalysisDict | None  # the last that was registered
    study_files: list[StoredFile]  # each version that changed the ledger, oldest first
    next: str


def status(workspace: Workspace) -> Status:
    with sound_replay(workspace) as replay:
        state = replay.state
    created = state.created
    return {
        "origin": created.origin,
        "size": replay.head.size,
        "plan": _plan(state.plan),
        "creator": created.creator,
        "custodian": created.custodian,
        "granted": sorted(state.granted),
        "forked_from": _head(created.forked_from) if created.forked_from else None,
        "splits": [_split(split) for split in state.splits.values()],
        "runs": [_run(run) for run in state.runs_on_splits()],
        "analysis": as_dict(state.analyses[-1] if state.analyses else None),
        "study_files": [{"name": each.name, "blob": each.stored} for each in state.study_files],
        "next": _with_the_study_file(state, _next_step(state)),
    }


def _plan(plan: Plan) -> PlanDict:
    custom = _pinned(plan.custom) if plan.custom else None
    return {"metric": plan.metric, "missing": plan.missing, "average_over": plan.average_over, "custom": custom}


def _pinned(pin: PinnedFunction) -> PinnedFunctionDict:
    return {"name": pin.name, "sha256": pin.sha256, "worst": pin.worst}


def _head(head: Head) -> HeadDict:
    return {"origin": head.origin, "size": head.size, "root": head.root}


def _split(split: Split) -> SplitStatus:
    return {
        "split": split.name,
        "role": split.role,
        "declared": len(split.cases),
        "voided": len([case for case in split.cases if case.is_voided]),
        "fetched": len([case for case in split.cases if _is_fetched(case)]),
        "sealed": len([case for case in split.cases if case.was_sealed]),
        "revealed": len([case for case in split.cases if case.is_revealed]),
    }


def _is_fetched(case: Case) -> bool:
    return any(lookup.is_final and not lookup.is_own for lookup in case.lookups)


def _run(run: RunOnSplit) -> RunStatus:
    return {
        "run": run.name,
        "split": run.split.name,
        "mode": run.mode,
        "state": run.progress,
        "primary": run.is_primary,
        "predicted": len(run.predictions),
        "failed": run.failed_count,
    }


def _with_the_study_file(state: State, step: str) -> str:
    """In a study that has a file, the steps are taken through that."""
    if not state.study_files or step == "ledger verify":
        return step
    name = state.study_files[-1].name
    command = "ledger apply" if name == "study.toml" else f"ledger apply {shlex.quote(name)}"
    if step.startswith(("ledger reveal --split", "ledger score")):
        return f"{command} --reveal"
    return f"{command}, once the file has all that the study needs. Or: {step}"


def _next_step(state: State) -> str:
    """Return the most pressing of the things that are left to do."""
    if not state.cases:
        return "ledger declare FILE"
    for run in state.runs_on_splits():
        if not run.is_closed:
            return _step_for_open_run(run)
    # The reveal of one round can give away cases of another, so each that can still be run blind comes before it.
    for split in sorted(state.splits.values(), key=lambda split: (split.role != "train", not _can_be_run_blind(split))):
        if step := _step_for_split(state, split):
            return step
    if any(run.is_ranked and not run.has_current_scores() for run in state.runs_on_splits()):
        return f"ledger score --scorer FILE.py:{state.plan.custom.name}" if state.plan.custom else "ledger score"
    return "ledger verify"


def _step_for_open_run(run: RunOnSplit) -> str:
    name = shlex.quote(run.name)
    if run.mode == "training":
        return f"open the training run {name} again from Python (ledger close {name} would end it for good)"
    command = "predict" if run.agent.kind == "imported" else "run"
    return f"ledger {command} {name} ... again (ledger close {name} would leave the rest unanswered for good)"


def _can_be_run_blind(split: Split) -> bool:
    """Return whether the split has no run to score yet, and a blind one is still possible."""
    has_none = all(run.is_abandoned for run in split.runs.values())
    return has_none and split.given_away_count == 0 and not all(case.is_voided for case in split.cases)


def _step_for_split(state: State, split: Split) -> str | None:
    flag = f"--split {shlex.quote(split.name)}"
    if split.role != "train" and (not split.runs or _can_be_run_blind(split)):
        step = f"ledger run NAME --agent SPEC {flag}"
        if split.role == "held-out" and split.given_away_count > 0:
            step += " --unblinded"
        if not any(case.lookups for case in split.cases):
            step = f"ledger fetch --source SOURCE (if agents need evidence), then {step}"
        return step
    if split.given_away_count == 0 and (names := runs_to_come(state, split)):
        return f"ledger run {shlex.quote(names[0])} --agent SPEC {flag}"
    if split.has_a_seal():
        return f"ledger reveal {flag}"
    if split.first_reveal_at is None:
        return f"ledger reveal FILE {flag}"
    return None
