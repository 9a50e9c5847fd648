"""What the claims and the gate are about: the whole ledger, or the run and the split that the auditor names."""

from dataclasses import dataclass
from functools import cached_property

from ledger.core.state import RunOnSplit, Split, State


@dataclass(frozen=True)
class Subject:
    run: str | None  # as they were named
    split: str | None
    runs: list[RunOnSplit]
    splits: list[Split]

    @cached_property
    def split_names(self) -> set[str]:
        return {split.name for split in self.splits}

    def includes(self, run: RunOnSplit) -> bool:
        """For a run on one of its splits."""
        return self.run in (None, run.name)

    def held_out_blind_runs(self) -> list[RunOnSplit]:
        return [run for run in self.runs if run.mode == "blind" and run.split.role == "held-out"]

    def tested_splits(self) -> list[Split]:
        """The held-out splits on which one of its runs has started blind."""
        return list(dict.fromkeys(run.split for run in self.held_out_blind_runs()))


def subject_of(state: State, run: str | None, split: str | None) -> Subject:
    """A run with no split means that run on all its held-out splits, or failing those, on all its others."""
    runs = [each for each in state.runs_on_splits() if run in (None, each.name) and split in (None, each.split.name)]
    if run is None:
        return Subject(run, split, runs, [each for each in state.splits.values() if split in (None, each.name)])
    runs = [each for each in runs if each.split.role == "held-out"] or runs
    return Subject(run, split, runs, [each.split for each in runs])
