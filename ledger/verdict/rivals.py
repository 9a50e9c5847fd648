"""The other attempts at a run's questions, from which it may have been picked. Gates and attestations count them."""

from collections.abc import Iterable

from ledger.kernel.state import RunOnSplit, Split, State


def splits_with_its_questions(state: State, split: Split) -> list[Split]:
    """The split itself, and those in which any of its questions was declared again."""
    groups = {case.group for case in split.cases if not case.is_voided}
    names = {name for group in groups for name in group.unvoided_counts}
    found = []
    for name in sorted(names):
        other = state.splits[name]
        # A copy that was voided before its split's first run was never predicted.
        if any(case.group in groups and not case.is_voided_before_any_run for case in other.cases):
            found.append(other)
    return found


def rivals_of(state: State, run: RunOnSplit) -> list[RunOnSplit]:
    """The other blind runs on its questions."""
    splits = splits_with_its_questions(state, run.split)
    return [other for split in splits for other in split.blind_runs() if other is not run]


def is_the_one_primary(run: RunOnSplit, rivals: Iterable[RunOnSplit]) -> bool:
    return _was_named_blind(run) and not any(rival.is_primary for rival in rivals)


def _was_named_blind(run: RunOnSplit) -> bool:
    """Whether it is the primary run, and was named before any case that it was asked about was given away.

    The rules overlook a case that was voided in between, but its outcome has still shown which run did best on it.
    """
    if not run.is_primary or run.nominated_at is None:
        return False
    for case in run.split.cases:
        given_away_at = case.group.given_away_at
        if given_away_at is not None and given_away_at < run.nominated_at and not case.is_voided_before_any_run:
            return False
    return True
