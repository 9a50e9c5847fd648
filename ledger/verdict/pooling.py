"""Scoring a run on several splits as one, and labelling scores. Gates, attestations and leaderboards start here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.fields import KindName, Mode
from ledger.kernel.state import Case, Role, Run, RunOnSplit, Split, State, Where
from ledger.kernel.text import some
from ledger.scoring import scores
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Figures, Metric
from ledger.scoring.scores import CaseScore
from ledger.verdict.names import is_pattern, splits_matching
from ledger.verdict.subject import with_mean_members

# The role whose scores mean the most comes first.
ROLES_BY_PRIORITY: tuple[Role, ...] = ("held-out", "dev", "train")


class ScoreLabel(TypedDict):
    """What was scored. The names of pooled splits are joined by "+"."""

    run: str
    split: str
    kind: KindName
    mode: Mode


class Score(ScoreLabel, Figures):
    """The data of `score.computed`."""


class ScoreMethod(TypedDict):
    """How a score was computed. Every view shows this."""

    average_over: str | None
    custom_metric: bool  # the user's own function, whatever its name


@dataclass(frozen=True)
class PooledRun:
    """One run on one split, or on several that are scored as one. `where` keeps it to a subset of their cases."""

    run: Run
    on_splits: Sequence[RunOnSplit]
    where: Where = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.run.name

    @property
    def splits(self) -> list[Split]:
        return [part.split for part in self.on_splits]

    @property
    def cases(self) -> list[Case]:
        return [case for split in self.splits for case in split.selected(self.where)]

    @property
    def outside_count(self) -> int:
        """How many cases of its splits the subset leaves out."""
        return sum(len(split.cases) for split in self.splits) - len(self.cases)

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
        if self.where:
            kinds = {case.kind for case in self.cases}
        else:
            kinds = {kind for split in self.splits for kind in split.seen_kinds}
        return sorted(kinds, key=lambda kind: kind.name)

    def prediction(self, case: Case) -> Any:
        """Return the run's prediction, or None if it gave no answer."""
        return self.run.splits[case.split.name].predictions.get(case.id)

    def case_scores(self, kind: Kind, metric: Metric) -> list[CaseScore]:
        return [each for part in self.on_splits for each in scores.case_scores(part, kind, metric, self.where)]

    def unclipped(self, state: State, kind: Kind) -> float | None:
        """Return the plan's score with nothing clipped to a range, or None if no outcome was."""
        metric = state.metric(kind)
        if metric.unclipped is None:
            return None
        return scores.unclipped(self.case_scores(kind, metric), metric, state.plan.average_over)


def splits_to_pool(state: State, names: Sequence[str]) -> list[Split]:
    """Return the splits that these names and patterns choose.

    A pattern skips the splits on which no run has a score, such as the round that is under way.
    """
    splits: list[Split] = []
    for name in names:
        matching = splits_matching(state, name)
        if is_pattern(state, name):
            matching = [split for split in matching if any(run.is_ranked for run in split.runs.values())] or matching
        splits += [split for split in matching if split not in splits]
    if len({split.role for split in splits}) > 1:
        raise InputError(f"{some(names)} have different roles, so they cannot be pooled. Choose splits of one role.")
    return splits


def has_score(run: str, split: Split) -> bool:
    return run in split.runs and split.runs[run].is_ranked


def runs_on(state: State, splits: Sequence[Split], where: Where | None = None) -> list[PooledRun]:
    """Return the runs that have a score on all of these splits."""
    pooled = []
    for run in state.runs.values():
        if all(has_score(run.name, split) for split in splits):
            pooled.append(PooledRun(run, [split.runs[run.name] for split in splits], where or {}))
    return pooled


def names_of(splits: Sequence[Split]) -> str:
    return some(split.name for split in splits)


def run_label(run: RunOnSplit) -> str:
    """Return a short label, for a list of runs in a message."""
    return f'"{run.name}" on "{run.split.name}"'


def default_splits(state: State, names: Sequence[str], *, any_version: bool = False) -> list[Split]:
    """Return the splits of one role on which these runs, or any, have scores.

    It is the first role in which each of the named runs has a score, or else the first in which one has. A run with no
    score at all has no say. With `any_version`, one of a run's named versions is enough.
    """
    scored = [run for run in state.runs_on_splits() if run.is_ranked and (not names or run.name in names)]
    roles = [role for role in ROLES_BY_PRIORITY if any(run.split.role == role for run in scored)]
    if not roles:
        raise InputError("no run is closed, so there is no score. See `ledger status`.")
    roles_by_run = defaultdict(set)
    for run in scored:
        name = state.runs[run.name].versions[0].name if any_version else run.name
        roles_by_run[name].add(run.split.role)
    shared = [role for role in roles if all(role in of_a_run for of_a_run in roles_by_run.values())]
    role = shared[0] if names and shared else roles[0]
    splits = {run.split for run in scored if run.split.role == role}
    return [split for split in state.splits.values() if split in splits]


def named_runs(
    state: State, splits: Sequence[Split], names: Sequence[str], where: Where | None = None
) -> list[PooledRun]:
    """Return these runs, pooled. Raise RuleBroken if one lacks a score on any of the splits."""
    by_name = {run.name: run for run in runs_on(state, splits, where)}
    if absent := [name for name in names if name not in by_name]:
        raise RuleBroken(
            Code.DIFFERENT_CASES,
            f"{some(absent)} has no score on all of {names_of(splits)}. "
            "An abandoned run has none. Runs are compared on the same cases, so "
            "pass --split with those that all took on, or to `compare`, --shared. If it is still open, finish it.",
        )
    return [by_name[name] for name in names]


def pooled_with_mean_members(state: State, runs: Sequence[PooledRun]) -> list[PooledRun]:
    """Add the members of any `mean:` run, since a mean reads evidence only through them."""
    names = {part.name for run in runs for part in with_mean_members(run.on_splits)}
    return [run for run in runs_on(state, runs[0].splits, runs[0].where) if run.name in names]


def needs_scorer(metric: Metric) -> InputError:
    return InputError(f"custom cases are scored by the user's own function. Pass --scorer FILE.py:{metric.name}.")


def method_of(metric: Metric, tag: str | None) -> ScoreMethod:
    return {"average_over": tag, "custom_metric": metric.is_custom}


def planned_score(state: State, run: RunOnSplit, kind: Kind) -> Score:
    """Return what `ledger score` would record now."""
    label: ScoreLabel = {"run": run.name, "split": run.split.name, "kind": kind.name, "mode": run.mode}
    return {**label, **scores.current_figures(state, run, kind)}
