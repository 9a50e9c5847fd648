"""What a check is given: a ledger's state, and the runs and splits whose scores a command shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from ledger.kernel.state import Case, RunOnSplit, SavedLookup, Split, State, Where
from ledger.scoring import baselines
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore
from ledger.verdict.anchors import TrustedTime
from ledger.verdict.pooling import PooledRun
from ledger.verdict.reproduction import Reproduction
from ledger.verdict.strata import Stratum, strata_by_kind
from ledger.verdict.subject import with_mean_members

if TYPE_CHECKING:
    from ledger.checks.storage import StorageScan

T = TypeVar("T")


@dataclass
class CheckContext:
    """What all the selections of one command share. The state must not change while this is in use."""

    state: State
    # Only a verification has the rest.
    due_by: str | None = None
    times: Sequence[TrustedTime] = ()
    reproductions: Sequence[Reproduction] = ()
    is_reproduced: bool = False
    storage: "StorageScan | None" = None
    _results: dict[object, Any] = field(default_factory=dict, init=False)

    def once(self, analyse: Callable[[State], T]) -> T:
        """Return `analyse(state)`, computed only once. A report runs the checks for each of its leaderboards."""
        if analyse not in self._results:
            self._results[analyse] = analyse(self.state)
        return cast(T, self._results[analyse])


class Baseline(NamedTuple):
    """A run that others are measured against, with its scores on one kind of case."""

    name: str
    scores: Sequence[CaseScore]
    metric: Metric


@dataclass(frozen=True, kw_only=True)
class Selection:
    context: CheckContext
    splits: Sequence[Split]
    runs: Sequence[RunOnSplit]  # on those splits
    tag: str | None  # the tag that scores are averaged over
    is_pooled: bool = False  # whether the splits have one score together, or one each
    baselines: Sequence[Baseline] = ()
    where: Where = field(default_factory=dict)  # the subset that is scored. A leak counts anywhere in its splits

    @property
    def state(self) -> State:
        return self.context.state

    @property
    def has_held_out(self) -> bool:
        return any(split.role == "held-out" for split in self.splits)

    @cached_property
    def run_names(self) -> list[str]:
        return list(dict.fromkeys(run.name for run in self.runs))

    @cached_property
    def cases(self) -> list[Case]:
        """Split by split."""
        return self.cases_of(self.splits)

    def cases_of(self, splits: Sequence[Split]) -> list[Case]:
        return [case for split in splits for case in split.selected(self.where)]

    @cached_property
    def unvoided_cases(self) -> list[Case]:
        """In the order of declaration."""
        return sorted((case for case in self.cases if not case.is_voided), key=lambda case: case.declared_at)

    @cached_property
    def lookups(self) -> list[tuple[Case, SavedLookup]]:
        """Every saved lookup of an unvoided case."""
        return [(case, lookup) for case in self.unvoided_cases for lookup in case.lookups]

    def bears_on_it(self, case: Case, lookup: SavedLookup) -> bool:
        """Return whether a lookup matters here. For a pooled score, only those that its runs were shown do."""
        if not self.is_pooled:
            return True
        runs = [run for run in self.runs if run.split is case.split]
        return any(lookup in baselines.lookups_read(run, case) for run in runs)

    @cached_property
    def ranked_runs(self) -> list[RunOnSplit]:
        return [run for run in self.runs if run.is_ranked]

    @cached_property
    def scored_splits(self) -> list[Split]:
        return list(dict.fromkeys(run.split for run in self.ranked_runs))

    @cached_property
    def strata_of_each_score(self) -> list[list[Stratum]]:
        pools = [self.scored_splits] if self.is_pooled else [[split] for split in self.scored_splits]
        return [strata for splits in pools for strata in strata_by_kind(self.cases_of(splits), self.tag)]

    @cached_property
    def splits_relied_on(self) -> list[Split]:
        """The selected splits, and those that the runs may have learned from."""
        splits = list(self.splits)
        if self.has_held_out or any(run.agent.kind == baselines.BASE_RATE for run in self.runs):
            splits += [split for split in self.state.train_and_dev() if split not in splits]
        return splits


def select_all(context: CheckContext, tag: str | None, where: Where | None = None) -> Selection:
    """Select every score, each on its own split."""
    runs = context.state.runs_on_splits()
    evaluated = {run.split for run in runs if run.mode != "training"}
    splits = [split for split in context.state.splits.values() if split in evaluated]
    ranked = [run for run in runs if run.is_ranked]
    return Selection(context=context, splits=splits, runs=ranked, tag=tag, where=where or {})


def select_pooled(
    context: CheckContext,
    splits: Sequence[Split],
    runs: Sequence[PooledRun],
    tag: str | None,
    baselines: Sequence[Baseline] = (),
) -> Selection:
    parts = [part for run in runs for part in run.on_splits]
    where = runs[0].where if runs else {}
    return Selection(
        context=context, splits=splits, runs=parts, tag=tag, is_pooled=True, baselines=baselines, where=where
    )


def select_cited(context: CheckContext, runs: Sequence[PooledRun]) -> Selection:
    """Select runs as they are cited: by the plan's averaging, and with the members of any `mean:` run."""
    parts = with_mean_members([part for run in runs for part in run.on_splits])
    tag = context.state.plan.average_over
    return Selection(context=context, splits=runs[0].splits, runs=parts, tag=tag, is_pooled=True, where=runs[0].where)
