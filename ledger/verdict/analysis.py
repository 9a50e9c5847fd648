"""The registered analysis of a run, and what in a cited score departs from it."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from ledger.kernel.state import Analysis, Run, RunOnSplit, Split, State, Where
from ledger.verdict.names import current_version
from ledger.verdict.pooling import PooledRun
from ledger.verdict.subject import was_named_blind

Choice = Literal["rival", "subset"]


class AnalysisDict(TypedDict):
    seq: int  # of its event
    run: str
    against: str | None
    where: dict[str, list[str]]
    split: str | None


def as_dict(analysis: Analysis | None) -> AnalysisDict | None:
    if analysis is None:
        return None
    return {
        "seq": analysis.seq,
        "run": analysis.run,
        "against": analysis.against,
        "where": subset_as_dict(analysis.where),
        "split": analysis.split,
    }


def subset_as_dict(where: Where) -> dict[str, list[str]]:
    return {tag: list(values) for tag, values in where.items()}


def analysis_of(run: Run) -> Analysis | None:
    """Return the last analysis that made this run primary, before any of its cases was given away."""
    parts = [part for part in run.held_out() if was_named_blind(part)]
    analyses = [each for part in parts if (each := part.split.analysis) is not None and each.is_about(run)]
    return max(analyses, key=lambda analysis: analysis.seq, default=None)


def governs(analysis: Analysis, splits: Sequence[Split]) -> bool:
    return all(split.analysis is analysis for split in splits)


def was_registered_for(part: RunOnSplit, analysis: Analysis) -> bool:
    """It stays so if another analysis takes the split over. Otherwise a round that went badly could be shed."""
    return part.split.analysis is analysis or part.nominated_at == analysis.seq


def runs_to_come(state: State, split: Split) -> list[str]:
    """Return the run and the rival of the split's analysis, as far as they have not started there."""
    if split.analysis is None or split.first_reveal_at is not None:
        return []
    names = (split.analysis.run, split.analysis.against)
    return [name for name in names if name is not None and current_version(state, name) not in split.runs]


def rival_in(state: State, analysis: Analysis) -> str | None:
    return None if analysis.against is None else current_version(state, analysis.against)


def has_the_registered_cases(run: PooledRun) -> bool:
    """Return whether, on these splits, the run is scored on just the cases of its analysis."""
    analysis = analysis_of(run.run)
    if analysis is None or not governs(analysis, run.splits):
        return False
    return all(split.selected(run.where) == split.selected(analysis.where) for split in run.splits)


def chosen_afterwards(state: State, run: PooledRun, rival: PooledRun | None) -> list[Choice]:
    """Return what was not registered. All the cases of the splits are no subset, and need no registration.

    Only a rival's name is registered. Unless it ran blind, anything may have been put under that name afterwards.
    """
    analysis = analysis_of(run.run)
    choices: list[Choice] = []
    if rival is not None and (analysis is None or rival.name != rival_in(state, analysis) or rival.mode != "blind"):
        choices.append("rival")
    is_a_subset = len(run.cases) < sum(len(split.cases) for split in run.splits)
    if is_a_subset and not has_the_registered_cases(run):
        choices.append("subset")
    return choices
