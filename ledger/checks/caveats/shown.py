"""The scores that a view shows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ledger.kernel.state import Case, RunOnSplit, Split, State
from ledger.scoring import baselines


class Stratum(NamedTuple):
    value: str | None
    cases: list[Case]
    clusters: int


def strata_of(cases: Iterable[Case], tag: str) -> list[Stratum]:
    by_value = defaultdict(list)
    for case in cases:
        by_value[case.tag(tag)].append(case)
    return [Stratum(value, with_it, len({case.cluster for case in with_it})) for value, with_it in by_value.items()]


@dataclass(frozen=True, kw_only=True)
class ScoreSelection:
    splits: Sequence[Split]
    runs: Sequence[RunOnSplit]  # on those splits
    tag: str | None  # that is averaged over
    is_pooled: bool = False  # whether the splits have one score together, or one each
    due_by: str | None = None

    @property
    def has_held_out(self) -> bool:
        return any(split.role == "held-out" for split in self.splits)

    @property
    def run_names(self) -> list[str]:
        return list(dict.fromkeys(run.name for run in self.runs))

    @cached_property
    def cases(self) -> list[Case]:
        return [case for split in self.splits for case in split.cases]

    @cached_property
    def ranked_runs(self) -> list[RunOnSplit]:
        return [run for run in self.runs if run.is_ranked]

    @cached_property
    def scored_splits(self) -> list[Split]:
        return list(dict.fromkeys(run.split for run in self.ranked_runs))

    @cached_property
    def strata_of_each_score(self) -> list[list[Stratum]]:
        """Each kind of case has a score of its own. With no tag, there are no strata."""
        if self.tag is None:
            return []
        found = []
        pools = [self.scored_splits] if self.is_pooled else [[split] for split in self.scored_splits]
        for splits in pools:
            by_kind = defaultdict(list)
            for split in splits:
                for case in split.cases:
                    if case.counted_outcome() is not None:
                        by_kind[case.kind].append(case)
            found += [strata_of(cases, self.tag) for cases in by_kind.values()]
        return found

    def splits_rested_on(self, state: State) -> list[Split]:
        """Its own, and those that its runs may have learned from."""
        splits = list(self.splits)
        if self.has_held_out or any(run.agent.kind == baselines.BASE_RATE for run in self.runs):
            splits += [split for split in state.train_and_dev() if split not in splits]
        return splits


def label(run: RunOnSplit) -> str:
    """For a list of runs in a message."""
    return f'"{run.name}" on "{run.split.name}"'
