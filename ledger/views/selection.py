"""Which runs get a score on which splits, and how each score is labelled."""

from typing import TypedDict

from ledger.checks.caveats import ScoreSelection
from ledger.kernel import tags
from ledger.kernel.errors import InputError
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import some
from ledger.scoring import scores
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Figures, Metric
from ledger.verdict.pooling import ScoreLabel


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


def planned_score(state: State, run: RunOnSplit, kind: Kind) -> Score:
    """What `ledger score` would record now."""
    label: ScoreLabel = {"run": run.name, "split": run.split.name, "kind": kind.name, "mode": run.mode}
    return {**label, **scores.current_figures(state, run, kind)}


def shown_apart(state: State, tag: str | None) -> ScoreSelection:
    """Every score, each on its own split."""
    evaluated = {run.split for run in state.runs_on_splits() if run.mode != "training"}
    splits = [split for split in state.splits.values() if split in evaluated]
    return ScoreSelection(splits=splits, runs=[run for run in state.runs_on_splits() if run.is_ranked], tag=tag)


def averaging(state: State, name: str | None) -> str | None:
    """The tag to average over: the plan's, the one named, or none for "none"."""
    if name is None:
        return state.plan.average_over
    if name == "none":
        return None
    return tag_named(state, name)


def tag_named(state: State, name: str) -> str:
    known = state.tag_names.union(tags.BUILT_IN)
    if name not in known:
        raise InputError(f'no case has the tag "{name}". The tags are: {some(sorted(known), 20)}.')
    return name
