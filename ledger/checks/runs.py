"""Checks on runs: what they did not answer or cover, and which others were tried."""

from collections.abc import Iterator

from ledger.checks.registry import Observation, check
from ledger.checks.selection import Selection
from ledger.kernel.text import count, listed, some
from ledger.verdict.pooling import run_label

# Splits that were left out


@check("other-splits", severity="note", order=100)
def other_splits(selection: Selection) -> Iterator[Observation]:
    """The ledger has held-out splits that no shown score counts."""
    if not any(split.role == "held-out" for split in selection.scored_splits):
        return
    scored = set(selection.scored_splits)
    if splits := [split for split in selection.state.held_out() if split not in scored]:
        sizes = listed(f'"{split.name}" ({count(len(split.cases), "case")})' for split in splits)
        yield Observation(f"no score here counts these held-out splits: {sizes}")


# Other attempts


@check("other-runs", severity="note", order=90)
def other_runs(selection: Selection) -> Iterator[Observation]:
    """Other runs took the same splits, counting open and abandoned ones.

    Name those that have no score here, and the selected runs' unfinished work elsewhere.
    """
    tried = [run for split in selection.splits for run in split.runs.values()]
    for name in selection.run_names:
        tried += [run for run in selection.state.runs[name].splits.values() if not run.is_ranked]
    with_a_score = set(selection.ranked_runs)
    left_out = []
    for run in dict.fromkeys(tried):
        if run not in with_a_score and run.mode != "training":
            mode = f"{run.mode}, " if run.split.role == "held-out" else ""
            left_out.append(f"{run_label(run)} ({mode}{run.progress}, {count(len(run.predictions), 'prediction')})")
    if left_out:
        yield Observation(f"also tried, and left out here: {listed(left_out)}")


@check("primary-replaced", severity="note", order=110, clause="an earlier primary run was replaced")
def replaced_primaries(selection: Selection) -> Iterator[Observation]:
    """Another run was named primary in place of the first, before the reveal."""
    for split in selection.splits:
        former = [run for run in split.runs.values() if run.nominated_at is not None and not run.is_primary]
        if former and split.primary is not None:
            names = some(run.name for run in former)
            message = f'"{split.primary}" was named the primary run of "{split.name}" in place of {names}'
            yield Observation(message, split.runs[split.primary].nominated_at)


@check("reused-replies", severity="note", order=115)
def reused_replies(selection: Selection) -> Iterator[Observation]:
    """The run took model replies from another run, so its tokens and cost leave those out."""
    reuses = []
    for run in selection.runs:
        for source, cases in run.reused.items():
            reuses.append(f'{run_label(run)} from "{source}" ({count(cases, "case")})')
    if reuses:
        yield Observation(f"model replies were reused, and are not in these runs' tokens or costs: {listed(reuses)}")


# Missing answers


@check("no-answer", severity="note", order=80)
def without_answer(selection: Selection) -> Iterator[Observation]:
    """A run did not answer some scored cases, which count as the plan says."""
    gaps = []
    for run in selection.ranked_runs:
        if imputed := [case for case in run.unanswered() if case.outcome is not None and case.is_in(selection.where)]:
            gaps.append(f"{run_label(run)} ({len(imputed):,})")
    if gaps:
        message = f"these runs did not answer some resolved cases, which count by the plan: {listed(gaps)}"
        yield Observation(message)
