"""The rule for baselines, whose predictions follow from the ledger, and so are recomputed and not taken on trust.

1. Each prediction of a baseline equals what `scoring/baselines.py` gives from the events before it.
2. A blind mean of runs is a mean of blind runs.

A replay checks this at its end. It is not in `RULES`, since a writer that loads only some cases could not apply it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import Case, RunOnSplit, State
from ledger.kernel.text import count
from ledger.scoring import baselines
from ledger.scoring.baselines import BaseRates, ReferenceClass


def mismatches(state: State, after: int) -> Iterator[Finding]:
    """Yield one error for each baseline that has a prediction, after event `after`, which it cannot have made.

    A prediction is judged by the events before it, so no later event changes the verdict on it.
    """
    runs = [run for run in state.runs_on_splits() if baselines.is_baseline(run)]
    if not runs:
        return
    recomputer = _Recomputer(state)
    for run in runs:
        unchecked = [name for name, seq in run.predicted_at.items() if seq > after]
        wrong = [name for name in unchecked if not recomputer.matches(run, state.cases[name])]
        if wrong:
            first = wrong[0]
            message = (
                f"{run} has {count(len(wrong), 'prediction')} that the baseline {run.agent.name} does not give. "
                f'The first is {run.predictions[first]!r:.80}, for "{first}".'
            )
            yield Finding(Code.BASELINE_MISMATCH, message, run.predicted_at[first], first, cases=wrong)


def is_taken_on_trust(state: State, run: RunOnSplit, case: Case) -> bool:
    """Return whether a baseline's prediction cannot be recomputed: an older format redacted a secret in it."""
    was_redacted = run.agent.kind == baselines.COLUMN and "[redacted]" in repr(run.predictions[case.id])
    return was_redacted and state.format_at(run.predicted_at[case.id]) < formats.PREDICTIONS_UNREDACTED


class _Recomputer:
    def __init__(self, state: State) -> None:
        self.state = state
        self.training_changes: list[int] = []  # the events that can change a base rate, in order
        for case in state.training_cases():
            self.training_changes += [outcome.seq for outcome in case.outcomes]
            if case.voided_at is not None:
                self.training_changes.append(case.voided_at)
        self.training_changes.sort()
        self.rates: dict[int, BaseRates] = {}  # by how many of those events had come

    def matches(self, run: RunOnSplit, case: Case) -> bool:
        recorded = run.predictions[case.id]
        seq = run.predicted_at[case.id]
        kind = run.agent.kind
        argument = baselines.argument_of(run.agent)
        try:
            if kind == baselines.UNIFORM:
                return bool(recorded == baselines.uniform(case))
            if kind == baselines.BASE_RATE:
                return self._is_a_base_rate(run, case, recorded, seq)
            if kind == baselines.COLUMN:
                return is_taken_on_trust(self.state, run, case) or bool(recorded == baselines.column(case, argument))
            names = argument.split(",")
            if recorded != baselines.mean(case, names, before=seq):
                return False
            return run.mode != "blind" or all(run.split.runs[name].mode == "blind" for name in names)
        except ValueError:
            return False

    def _is_a_base_rate(self, run: RunOnSplit, case: Case, recorded: Any, seq: int) -> bool:
        """A command takes the rates as they are when it starts or resumes the run, and several can run at once."""
        for began_at in reversed([run.started_at, *run.resumed_at]):
            if began_at < seq:
                rates = self._rates_before(began_at)
                if ReferenceClass.of(case) in rates and recorded == baselines.base_rate(case, rates):
                    return True
        return False

    def _rates_before(self, seq: int) -> BaseRates:
        changes = bisect_left(self.training_changes, seq)
        if changes not in self.rates:
            self.rates[changes] = baselines.base_rates(self.state, before=seq)
        return self.rates[changes]
