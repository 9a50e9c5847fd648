"""Which runs get a score on which splits, and what is said of those that are left out."""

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
from ledger.results import Notes
from ledger.text import some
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


def runs_on(state: State, splits: Sequence[Split], notes: Notes | None = None) -> list[PooledRun]:
    """The runs that have a score on all of these splits. `notes` is told of those that have on only some."""
    pooled = []
    partial = []
    for run in state.runs.values():
        taken_on = [run.splits[split.name] for split in splits if split.name in run.splits]
        ranked = [part for part in taken_on if part.is_ranked]
        if len(ranked) == len(splits):
            pooled.append(PooledRun(run, ranked))
        elif ranked:
            partial.append(run.name)
    if partial and notes is not None:
        notes.info(f"Left out, as not closed on every pooled split: {some(partial)}.")
    return pooled


def note_left_out(state: State, notes: Notes) -> None:
    """Name the evaluations that have no score."""
    runs = [run for run in state.runs_on_splits() if run.mode != "training"]
    if still_open := dict.fromkeys(run.name for run in runs if not run.is_closed):
        notes.info(f"Left out, as still open: {some(still_open)}.")
    if abandoned := dict.fromkeys(run.name for run in runs if run.is_abandoned):
        notes.info(f"Left out, as abandoned: {some(abandoned)}.")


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
