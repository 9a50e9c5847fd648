"""Each run's attempts at each case. A study can have millions, so each is read from the ledger when it is needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ledger.kernel import events as ev
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, RunOnSplit
from ledger.views.details import annotated_attempts, events_as_listed


class Attempted(NamedTuple):
    seq: int
    data: ev.Committed | ev.Failed


class Attempts:
    """An index of the attempts of one run on one split. The sets hold case ids."""

    def __init__(self, replay: Replay, run: RunOnSplit) -> None:
        self.run = run
        self.with_a_rationale: set[str] = set()  # or with citations, or the name of a model
        self.with_a_transcript: set[str] = set()
        self._failures: dict[str, list[int]] = defaultdict(list)
        for event in annotated_attempts(replay, run):
            data = event["data"]
            name = replay.state.cases[data.case].id  # one copy for all the runs
            if isinstance(data, ev.Failed):
                self._failures[name].append(event["seq"])
            elif data.rationale or data.rationale_blob or data.cites or data.model:
                self.with_a_rationale.add(name)
            if data.transcript is not None:
                self.with_a_transcript.add(name)

    def to_read(self, case: Case) -> list[int]:
        """Return the events of all attempts at the case. A bare forecast needs none, since the state has it."""
        failures = self._failures.get(case.id, [])
        if case.id in self.run.predicted_at and (failures or self.run.is_annotated):
            return [*failures, self.run.predicted_at[case.id]]
        return failures


def read_attempts(replay: Replay, seqs: Sequence[int]) -> Iterator[Attempted]:
    for event in events_as_listed(replay, seqs):
        yield Attempted(event["seq"], event["data"])
