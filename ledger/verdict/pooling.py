"""Runs on the same splits, each scored as one. Leaderboards, attestations and comparing gates start from these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from ledger.checks.caveats import ScoreSelection
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.fields import KindName, Mode
from ledger.kernel.state import Case, Role, Run, RunOnSplit, Split, State
from ledger.kernel.text import some
from ledger.scoring import scores
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore
from ledger.verdict.names import is_pattern, splits_matching
from ledger.verdict.subject import with_the_runs_in_their_means

MOST_GUARDED_FIRST: tuple[Role, ...] = ("held-out", "dev", "train")


class ScoreLabel(TypedDict):
    """What a score is of. Pooled splits are joined by "+"."""

    run: str
    split: str
    kind: KindName
    mode: Mode


@dataclass(frozen=True)
class PooledRun:
    """One run on one split, or on several that are scored as one."""

    run: Run
    on_splits: Sequence[RunOnSplit]

    @property
    def name(self) -> str:
        return self.run.name

    @property
    def splits(self) -> list[Split]:
        return [part.split for part in self.on_splits]

    @property
    def mode(self) -> Mode:
        return "blind" if all(part.mode == "blind" for part in self.on_splits) else "unblinded"

    def label(self, kind: Kind) -> ScoreLabel:
        return {
            "run": self.name,
            "split": "+".join(split.name for split in self.splits),
            "kind": kind.name,
            "mode": self.mode,
        }

    def kinds(self) -> list[Kind]:
        return sorted({kind for split in self.splits for kind in split.kinds()}, key=lambda kind: kind.name)

    def prediction(self, case: Case) -> Any:
        """None if it gave no answer."""
        return self.run.splits[case.split.name].predictions.get(case.id)

    def case_scores(self, kind: Kind, metric: Metric) -> list[CaseScore]:
        return [each for part in self.on_splits for each in scores.case_scores(part, kind, metric)]


def splits_to_pool(state: State, names: Sequence[str]) -> list[Split]:
    """A pattern passes over the splits on which no run has a score, such as the round that is under way."""
    splits: list[Split] = []
    for name in names:
        matching = splits_matching(state, name)
        if is_pattern(state, name):
            matching = [split for split in matching if any(run.is_ranked for run in split.runs.values())] or matching
        splits += [split for split in matching if split not in splits]
    if len({split.role for split in splits}) > 1:
        raise InputError(f"{some(names)} have different roles, so they cannot be pooled. Choose splits of one role.")
    return splits


def has_a_score(run: str, split: Split) -> bool:
    return run in split.runs and split.runs[run].is_ranked


def runs_on(state: State, splits: Sequence[Split]) -> list[PooledRun]:
    """The runs that have a score on all of these splits."""
    pooled = []
    for run in state.runs.values():
        if all(has_a_score(run.name, split) for split in splits):
            pooled.append(PooledRun(run, [split.runs[run.name] for split in splits]))
    return pooled


def names_of(splits: Sequence[Split]) -> str:
    return some(split.name for split in splits)


def default_splits(state: State, names: Sequence[str]) -> list[Split]:
    """Of the splits on which these runs (or any) have scores, those of the most guarded role."""
    scored = {run.split for run in state.runs_on_splits() if run.is_ranked and (not names or run.name in names)}
    for role in MOST_GUARDED_FIRST:
        splits = [split for split in state.splits.values() if split.role == role and split in scored]
        if splits:
            return splits
    raise InputError("no run is closed, so there is no score. See `ledger status`.")


def named_runs(state: State, splits: Sequence[Split], names: Sequence[str]) -> list[PooledRun]:
    by_name = {run.name: run for run in runs_on(state, splits)}
    if absent := [name for name in names if name not in by_name]:
        raise RuleBroken(
            Code.DIFFERENT_CASES,
            f"{some(absent)} has no score on all of {names_of(splits)}. "
            "An abandoned run has none. Runs are compared on the same cases, so "
            "pass --split with those that all took on, or to `compare`, --shared. If it is still open, finish it.",
        )
    return [by_name[name] for name in names]


def with_their_members(state: State, runs: Sequence[PooledRun]) -> list[PooledRun]:
    """These runs and the runs in their means, since a mean reads no evidence but through those."""
    names = {part.name for run in runs for part in with_the_runs_in_their_means(run.on_splits)}
    return [run for run in runs_on(state, runs[0].splits) if run.name in names]


def needs_scorer(metric: Metric) -> InputError:
    return InputError(f"custom cases are scored by the user's own function. Pass --scorer FILE.py:{metric.name}.")


def shown_pooled(splits: Sequence[Split], runs: Sequence[PooledRun], tag: str | None) -> ScoreSelection:
    return ScoreSelection(splits=splits, runs=[part for run in runs for part in run.on_splits], tag=tag, is_pooled=True)


def differing_evidence(runs: Sequence[PooledRun]) -> list[str]:
    """The unvoided cases on which runs that read saved evidence were briefed differently."""
    readers = [each for each in runs if each.run.evidence]
    if not readers:
        return []
    differing = []
    for split in readers[0].splits:
        for case in split.cases:
            briefs = {_documents_briefed(split.runs[reader.name], case) for reader in readers}
            if len(briefs) > 1 and not case.is_voided:
                differing.append(case.id)
    return differing


def _documents_briefed(run: RunOnSplit, case: Case) -> tuple[tuple[str, str | None], ...]:
    """For each search in a brief that found any, its documents' ids and the hash of their texts."""
    return tuple((search.joined_ids, search.texts) for search in run.briefed(case) if search.has_documents)
