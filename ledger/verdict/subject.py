"""The subject of a verification, and its rivals.

The claims are about the whole ledger, or the run and the split that the auditor names. The verdict is always about one
run: the named one, or else the `default_run`. A run's rivals are the other attempts at its questions, from which it may
have been picked.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from ledger.kernel.state import RunOnSplit, Split, State
from ledger.scoring import baselines
from ledger.verdict.names import current_version


@dataclass(frozen=True)
class Subject:
    run: str | None  # this and `split` are as the auditor named them
    split: str | None
    runs: list[RunOnSplit]
    splits: list[Split]

    @cached_property
    def split_names(self) -> set[str]:
        return {split.name for split in self.splits}

    def includes(self, run: RunOnSplit) -> bool:
        """Return whether a run on one of the subject's splits is part of the subject."""
        return self.run in (None, run.name)

    def held_out_blind_runs(self) -> list[RunOnSplit]:
        return [run for run in self.runs if run.mode == "blind" and run.split.role == "held-out"]

    def tested_splits(self) -> list[Split]:
        """Return the held-out splits on which one of the subject's runs has started blind."""
        return list(dict.fromkeys(run.split for run in self.held_out_blind_runs()))


def subject_of(state: State, run: str | None, split: str | None, attested: Collection[str] = ()) -> Subject:
    """Return the subject. A run with no split means all its held-out splits, or if it has none, all its others.

    The splits on which it is `attested` count as well, so that the claims cover the number that is cited.
    """
    runs = [each for each in state.runs_on_splits() if run in (None, each.name) and split in (None, each.split.name)]
    if run is None:
        return Subject(run, split, runs, [each for each in state.splits.values() if split in (None, each.name)])
    if any(each.split.role == "held-out" for each in runs):
        runs = [each for each in runs if each.split.role == "held-out" or each.split.name in attested]
    return Subject(run, split, runs, [each.split for each in runs])


def default_run(state: State, split: str | None) -> str | None:
    """Return the run that was last named primary, or else the only blind held-out run that is not a baseline."""
    splits = [each for each in state.held_out() if split in (None, each.name)]
    if primaries := [each.runs[each.primary] for each in splits if each.primary is not None]:
        return max(primaries, key=lambda run: run.nominated_at or 0).name
    if analyses := [each.analysis for each in splits if each.analysis is not None]:  # whose runs are yet to start
        return current_version(state, max(analyses, key=lambda analysis: analysis.seq).run)
    blind = [run for each in splits for run in each.blind_runs() if not is_false_start(state, run)]
    names = {run.name for run in blind if not baselines.is_baseline(run)}
    if not names:  # a column holds somebody's forecasts, so with no other run, the study is about it
        names = {run.name for run in blind if run.agent.kind == baselines.COLUMN}
    return names.pop() if len(names) == 1 else None


def with_mean_members(chosen: Iterable[RunOnSplit]) -> list[RunOnSplit]:
    """Add the members of any `mean:` run, recursively. A mean is no more trustworthy than they are."""
    runs = list(chosen)
    for run in runs:  # the list grows as it is read
        if run.agent.kind == baselines.MEAN and run.predictions:
            members = [run.split.runs[name] for name in dict.fromkeys(baselines.argument_of(run.agent).split(","))]
            runs += [member for member in members if member not in runs]
    return runs


# Rivals


def splits_sharing_questions(state: State, split: Split) -> list[Split]:
    """Return the split itself, and those in which any of its questions was declared again."""
    if all(case.is_voided for case in split.cases):
        return []
    shared = {case.group for case in split.cases if len(case.group.unvoided_counts) > 1 and not case.is_voided}
    names = {name for group in shared for name in group.unvoided_counts}
    found = []
    for name in sorted(names | {split.name}):
        other = state.splits[name]
        # A copy that was voided before its split's first run was never predicted.
        if other is split or any(case.group in shared and not case.is_voided_before_any_run for case in other.cases):
            found.append(other)
    return found


def rivals_of(state: State, run: RunOnSplit) -> list[RunOnSplit]:
    """Return the other blind runs on this run's questions.

    Later ones count too. So if an unresolved question recurs, the next round's runs become rivals of this one.
    """
    splits = splits_sharing_questions(state, run.split)
    blind = [other for split in splits for other in split.blind_runs()]
    return [other for other in blind if other is not run and not is_false_start(state, other)]


def is_false_start(state: State, run: RunOnSplit) -> bool:
    """Return whether the run answered nothing, and gave way to another version of itself. It is then no attempt."""
    return run.is_abandoned and not run.predictions and len(state.runs[run.name].versions) > 1


def is_sole_primary(run: RunOnSplit, rivals: Iterable[RunOnSplit]) -> bool:
    return was_named_blind(run) and not any(rival.is_primary for rival in rivals)


def was_named_blind(run: RunOnSplit) -> bool:
    """Return whether the run is primary, and was named so before any case that it was asked was given away.

    The kernel's rules overlook a case that was voided in between, but its outcome has still shown which run did best.
    """
    if not run.is_primary or run.nominated_at is None:
        return False
    for case in run.split.cases:
        given_away_at = case.group.given_away_at
        if given_away_at is not None and given_away_at < run.nominated_at and not case.is_voided_before_any_run:
            return False
    return True
