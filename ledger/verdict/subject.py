"""What the claims and the gate are about: the whole ledger, or the run and the split that the auditor names."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from ledger.kernel.state import RunOnSplit, Split, State
from ledger.scoring import baselines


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


def subject_of(state: State, run: str | None, split: str | None, attested: Collection[str] = ()) -> Subject:
    """A run with no split means that run on all its held-out splits, or failing those, on all its others.

    The splits on which it is `attested` count as well, so that the claims cover the number that is cited.
    """
    runs = [each for each in state.runs_on_splits() if run in (None, each.name) and split in (None, each.split.name)]
    if run is None:
        return Subject(run, split, runs, [each for each in state.splits.values() if split in (None, each.name)])
    if any(each.split.role == "held-out" for each in runs):
        runs = [each for each in runs if each.split.role == "held-out" or each.split.name in attested]
    return Subject(run, split, runs, [each.split for each in runs])


def with_the_runs_in_their_means(chosen: Iterable[RunOnSplit]) -> list[RunOnSplit]:
    """A mean is no better than the runs in it."""
    runs = list(chosen)
    for run in runs:  # which grows
        if run.agent.kind == baselines.MEAN and run.predictions:
            members = [run.split.runs[name] for name in dict.fromkeys(baselines.argument_of(run.agent).split(","))]
            runs += [member for member in members if member not in runs]
    return runs
