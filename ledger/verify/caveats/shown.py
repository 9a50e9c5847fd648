"""The scores that a view shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ledger.core import baselines
from ledger.core.state import Case, RunOnSplit, Split, State


@dataclass(frozen=True, kw_only=True)
class Shown:
    splits: Sequence[Split]
    runs: Sequence[RunOnSplit]  # on those splits
    tag: str | None  # that is averaged over
    is_pooled: bool = False  # whether the splits have one score together, or one each
    due_by: str | None = None

    @property
    def has_held_out(self) -> bool:
        return any(split.role == "held-out" for split in self.splits)

    @cached_property
    def cases(self) -> list[Case]:
        return [case for split in self.splits for case in split.cases]

    @cached_property
    def ranked_runs(self) -> list[RunOnSplit]:
        return [run for run in self.runs if run.is_ranked]

    @cached_property
    def scored_splits(self) -> list[Split]:
        return list(dict.fromkeys(run.split for run in self.ranked_runs))

    def splits_rested_on(self, state: State) -> list[Split]:
        """Its own, and those that its runs may have learned from."""
        splits = list(self.splits)
        if self.has_held_out or any(run.agent.kind == baselines.BASE_RATE for run in self.runs):
            splits += [split for split in state.splits.values() if split.role != "held-out" and split not in splits]
        return splits


def label(run: RunOnSplit) -> str:
    """For a list of runs in a message."""
    return f'"{run.name}" on "{run.split.name}"'
