"""What each baseline predicts. The baseline agents answer with these functions, and a replay recomputes them.

Each raises ValueError if it has no prediction for the case.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ledger.kernel.fields import AgentPins, Shape
from ledger.kernel.state import Case, RunOnSplit, SavedLookup, State
from ledger.kernel.text import some
from ledger.scoring.cells import Cells
from ledger.scoring.kinds import Kind
from ledger.scoring.kinds.base import Example
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore, average, score_of, scored

# The values of `AgentPins.kind`. The last two take an argument, as in "column:price" and "mean:a,b".
UNIFORM = "uniform"
BASE_RATE = "base-rate"
COLUMN = "column"
MEAN = "mean"
KINDS = (UNIFORM, BASE_RATE, COLUMN, MEAN)


def is_baseline(run: RunOnSplit) -> bool:
    """A replay recomputes a baseline's predictions, so no other agent can pose as one."""
    return run.agent.kind in KINDS


def lookups_read(run: RunOnSplit, case: Case) -> list[SavedLookup]:
    """Return the lookups that the run was shown for a case. A baseline reads none."""
    return [] if is_baseline(run) else run.lookups_shown(case)


class ReferenceClass(NamedTuple):
    """What cases must have in common to share a base rate."""

    kind: Kind
    options: frozenset[str]

    @classmethod
    def of(cls, case: Case) -> "ReferenceClass":
        return cls(case.kind, frozenset(case.spec.options))


BaseRates = Mapping[ReferenceClass, Callable[[Shape], Any]]


def argument_of(agent: AgentPins) -> str:
    """Return what follows the colon in a baseline's name: the column, or the runs joined by commas."""
    return agent.name.removeprefix(f"{agent.kind}:")


def uniform(case: Case) -> Any:
    _require_means(case)
    return case.kind.uniform(case.spec)


def uniform_score(scores: Sequence[CaseScore], metric: Metric, tag: str | None) -> float | None:
    """Return what uniform answers would score on the same cases."""
    cases = [case for case, _ in scored(scores)]
    return average([(case, score_of(metric, case, uniform(case), case.outcome)) for case in cases], tag)


def base_rates(state: State, before: int | None = None) -> BaseRates:
    """Compute base rates from the outcomes of the unvoided training cases, as of now or just before an event."""
    examples = defaultdict(list)
    for case in state.training_cases():
        outcome = case.counted_outcome(before)
        if outcome is not None and case.kind.has_mean:
            examples[ReferenceClass.of(case)].append(Example(case.spec, outcome))
    return {reference: reference.kind.base_rate(its_examples) for reference, its_examples in examples.items()}


def base_rate(case: Case, rates: BaseRates) -> Any:
    reference = ReferenceClass.of(case)
    if reference not in rates:
        raise ValueError("no training case has this kind and these options")
    return rates[reference](case.spec)


def cell_of(case: Case, name: str) -> Any:
    """Return the value of a declared tag or a shown column."""
    return (case.spec.tags or {}).get(name) or (case.spec.context or {}).get(name)


def column(case: Case, name: str) -> Any:
    cell = cell_of(case, name)
    if cell is None:
        raise ValueError(f'the case has no "{name}"')
    return case.kind.read_prediction(case.spec, cell, Cells())


def mean(case: Case, names: Sequence[str], before: int | None = None) -> Any:
    """Return the mean of these runs' predictions, as of now or just before an event."""
    _require_means(case)
    predictions = []
    missing = []
    for name in dict.fromkeys(names):
        run = case.split.runs.get(name)
        if run is not None and case.id in run.predictions and (before is None or run.predicted_at[case.id] < before):
            predictions.append(run.predictions[case.id])
        else:
            missing.append(name)
    if missing:
        raise ValueError(f"{some(missing)} has no prediction for it")
    return case.kind.mean(predictions)


def _require_means(case: Case) -> None:
    if not case.kind.has_mean:
        raise ValueError(f"it has no meaning for a {case.kind.name} case")
