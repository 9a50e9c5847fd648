"""The registered analysis of a run, and what in a cited score departs from it."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict

from ledger.kernel.state import Analysis, Run, Split, State, Where
from ledger.verdict.names import current_version, describe_subset
from ledger.verdict.pooling import PooledRun, names_of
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


def registered_rival(state: State, run: PooledRun) -> str | None:
    """Return the rival of the run's analysis, if these are the cases that it was registered for."""
    analysis = analysis_of(run.run)
    return rival_in(state, analysis) if analysis is not None and has_the_registered_cases(run) else None


def chosen_afterwards(state: State, run: PooledRun, rival: PooledRun | None) -> list[Choice]:
    """Return what was not registered. All the cases of the splits are no subset, and need no registration.

    Only a rival's name is registered. Unless it ran blind, anything may have been put under that name afterwards.
    """
    analysis = analysis_of(run.run)
    registered = rival_in(state, analysis) if analysis is not None and governs(analysis, run.splits) else None
    choices: list[Choice] = []
    if rival is not None and (rival.name != registered or rival.mode != "blind"):
        choices.append("rival")
    if run.outside_count > 0 and not has_the_registered_cases(run):
        choices.append("subset")
    return choices


def left_unsaid(state: State, run: PooledRun, rival: PooledRun | None) -> Iterator[str]:
    """Yield a clause for each part of the run's analysis that this score is not about, or that never came about."""
    analysis = next((each for each in state.standing_analyses() if each.is_about(run.run)), None)
    if analysis is None:
        return
    if not governs(analysis, run.splits):
        governed = [split for split in state.held_out() if split.analysis is analysis]
        if governed:
            yield f"the registered analysis is about {names_of(governed)}"
        else:
            yield "the run was registered for other cases, and has no score there"
    if analysis.where and not has_the_registered_cases(run):
        yield f"the registered analysis is about the cases with {describe_subset(analysis.where)}"
    name = rival_in(state, analysis)
    if name is not None and rival is not None and rival.name != name:
        yield f'the registered rival is "{name}"'
    elif name is not None and rival is None and has_the_registered_cases(run):
        yield f'the registered rival, "{name}", has no score on these cases'
