"""Which runs get a score on which splits, and how each score is labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from ledger.core import scoring
from ledger.core.fields import KindName, Mode
from ledger.core.kinds import Kind
from ledger.core.metrics import Figures, Metric
from ledger.core.scoring import CaseScore
from ledger.core.state import Role, Run, RunOnSplit, Split, State
from ledger.errors import InputError
from ledger.text import some
from ledger.verify.caveats import Shown
from ledger.writer.names import split_named

MOST_GUARDED_FIRST: tuple[Role, ...] = ("held-out", "dev", "train")


class ScoreLabel(TypedDict):
    """What a score is of. Pooled splits are joined by "+"."""

    run: str
    split: str
    kind: KindName
    mode: Mode


class Score(ScoreLabel, Figures):
    """The data of `score.computed`."""


class Method(TypedDict):
    """What every view says of how a score was worked out."""

    average_over: str | None
    custom_metric: bool  # the user's own function, whatever its name


class ShownScore(Score, Method):
    pass


def method_of(metric: Metric, tag: str | None) -> Method:
    return {"average_over": tag, "custom_metric": metric.is_custom}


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

    def label(self, kind: Kind) -> ScoreLabel:
        is_blind = all(part.mode == "blind" for part in self.on_splits)
        return {
            "run": self.name,
            "split": "+".join(split.name for split in self.splits),
            "kind": kind.name,
            "mode": "blind" if is_blind else "unblinded",
        }

    def kinds(self) -> list[Kind]:
        return sorted({kind for split in self.splits for kind in split.kinds()}, key=lambda kind: kind.name)

    def case_scores(self, kind: Kind, metric: Metric) -> list[CaseScore]:
        return [each for part in self.on_splits for each in scoring.case_scores(part, kind, metric)]


def planned_score(state: State, run: RunOnSplit, kind: Kind) -> Score:
    """What `ledger score` would record now."""
    label: ScoreLabel = {"run": run.name, "split": run.split.name, "kind": kind.name, "mode": run.mode}
    return {**label, **scoring.planned_figures(state, run, kind)}


def splits_to_pool(state: State, names: Sequence[str]) -> list[Split]:
    splits = [split_named(state, name) for name in dict.fromkeys(names)]
    if len({split.role for split in splits}) > 1:
        raise InputError(f"{some(names)} have different roles, so they cannot be pooled. Choose splits of one role.")
    return splits


def runs_on(state: State, splits: Sequence[Split]) -> list[PooledRun]:
    """The runs that have a score on all of these splits."""
    pooled = []
    for run in state.runs.values():
        taken_on = [run.splits[split.name] for split in splits if split.name in run.splits]
        ranked = [part for part in taken_on if part.is_ranked]
        if len(ranked) == len(splits):
            pooled.append(PooledRun(run, ranked))
    return pooled


def shown_pooled(splits: Sequence[Split], runs: Sequence[PooledRun], tag: str | None) -> Shown:
    return Shown(splits=splits, runs=[part for run in runs for part in run.on_splits], tag=tag, is_pooled=True)


def shown_apart(state: State, tag: str | None) -> Shown:
    """Every score, each on its own split."""
    evaluated = {run.split for run in state.runs_on_splits() if run.mode != "training"}
    splits = [split for split in state.splits.values() if split in evaluated]
    return Shown(splits=splits, runs=[run for run in state.runs_on_splits() if run.is_ranked], tag=tag)


def needs_scorer(metric: Metric) -> InputError:
    return InputError(f"custom cases are scored by the user's own function. Pass --scorer FILE.py:{metric.name}.")


def averaging(state: State, name: str | None) -> str | None:
    """The tag to average over: the plan's, the one named, or none for "none"."""
    if name is None:
        return state.plan.average_over
    if name == "none":
        return None
    return tag_named(state, name)


def tag_named(state: State, name: str) -> str:
    known = {tag for case in state.cases.values() for tag in case.spec.tags or ()}
    if name not in known:
        raise InputError(f'no case has the tag "{name}". The tags are: {some(sorted(known), 20) or "none"}.')
    return name
