"""Checks on runs: what they did not answer or cover, and which others were tried."""

from collections.abc import Iterator

from ledger.checks.registry import Observation, check
from ledger.checks.selection import Selection
from ledger.kernel.state import Split, State
from ledger.kernel.text import count, listed, some
from ledger.verdict.pooling import run_label

_MANY_RUNS = 5


# Splits that were left out


@check(
    "unrun-split", severity="warning", order=170, attested=True, clause="a held-out set of {cases} was never run blind"
)
def unrun_splits(selection: Selection) -> Iterator[Observation]:
    splits = _unrun(selection.state, selection.context.due_by)
    if splits and selection.has_held_out:
        message = f"no run took on these held-out splits blind: {_with_sizes(splits)}"
        ids = [case.id for split in splits for case in split.cases]
        yield Observation(message, splits[0].cases[0].declared_at, ids)


# A statement has a field of its own for this.
@check("other-splits", severity="note", order=100)
def other_splits(selection: Selection) -> Iterator[Observation]:
    if not any(split.role == "held-out" for split in selection.scored_splits):
        return
    named = {*selection.scored_splits, *_unrun(selection.state, selection.context.due_by)}
    if splits := [split for split in selection.state.held_out() if split not in named]:
        yield Observation(f"no score here counts these held-out splits: {_with_sizes(splits)}")


def _unrun(state: State, due_by: str | None) -> list[Split]:
    """Return the held-out splits that have no blind run, provided that some other split has one."""
    if not any(split.blind_runs() for split in state.held_out()):
        return []
    return [split for split in state.held_out() if not split.blind_runs() and not split.is_yet_to_come(due_by)]


def _with_sizes(splits: list[Split]) -> str:
    return listed(f'"{split.name}" ({count(len(split.cases), "case")})' for split in splits)


# Other attempts


@check("many-runs", severity="warning", order=210, attested=True)
def many_runs(selection: Selection) -> Iterator[Observation]:
    splits = [split for split in selection.splits if split.role == "held-out" and len(split.runs) >= _MANY_RUNS]
    for split in splits:
        message = f'{len(split.runs)} runs took on "{split.name}", so the best of them is flattered by luck'
        yield Observation(message, split.first_run_at)


# A statement has a field of its own for this.
@check("other-runs", severity="note", order=90)
def other_runs(selection: Selection) -> Iterator[Observation]:
    """Name the runs on the same splits that have no score here, and the selected runs' unfinished work elsewhere."""
    tried = [run for split in selection.splits for run in split.runs.values()]
    for name in selection.run_names:
        tried += [run for run in selection.state.runs[name].splits.values() if not run.is_ranked]
    with_a_score = set(selection.ranked_runs)
    left_out = []
    for run in dict.fromkeys(tried):
        if run not in with_a_score and run.mode != "training":
            left_out.append(
                f"{run_label(run)} ({run.mode}, {run.progress}, {count(len(run.predictions), 'prediction')})"
            )
    if left_out:
        yield Observation(f"also tried, and left out here: {listed(left_out)}")


@check("primary-replaced", severity="note", order=110, attested=True, clause="an earlier primary run was abandoned")
def replaced_primaries(selection: Selection) -> Iterator[Observation]:
    for split in selection.splits:
        former = [run for run in split.runs.values() if run.nominated_at is not None and not run.is_primary]
        if former and split.primary is not None:
            names = some(run.name for run in former)
            message = f'"{split.primary}" was named the primary run of "{split.name}" after {names} was abandoned'
            yield Observation(message, split.runs[split.primary].nominated_at)


# Missing answers


@check("no-answer", severity="note", order=80, attested=True)
def without_answer(selection: Selection) -> Iterator[Observation]:
    gaps = []
    for run in selection.ranked_runs:
        if imputed := [case for case in run.unanswered() if case.outcome is not None]:
            gaps.append(f"{run_label(run)} ({len(imputed):,})")
    if gaps:
        message = f"these runs did not answer some resolved cases, which count by the plan: {listed(gaps)}"
        yield Observation(message)
