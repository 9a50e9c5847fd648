"""What a metric is, and how a user's own function is clamped to its declared worst score."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from ledger.kernel.fields import LARGEST, Counts, PinnedFunction, Shape

Scorer = Callable[[Any, Any], float]  # takes a prediction and an outcome


class FunctionId(NamedTuple):
    sha256: str  # of its source file
    name: str


Scorers = Mapping[FunctionId, Scorer]  # the users' functions that the caller has loaded


@dataclass(frozen=True, slots=True, kw_only=True)
class Metric:
    """Lower is better. A missing answer counts as the uniform answer if `imputes_uniform`, and else as `worst`."""

    name: str
    # Takes a case, a prediction and an outcome. None for a custom metric that the caller did not supply.
    function: Callable[[Shape, Any, Any], float] | None
    worst: float  # infinite only for a metric that is never recorded or gated
    imputes_uniform: bool
    is_custom: bool
    unclipped: Callable[[Shape, Any, Any], float] | None = None  # the same, if `function` clips to a case's range


class Figures(TypedDict):
    """One run's score on one kind of case, as `score.computed` records it."""

    metric: str
    value: float | None
    stderr: float | None
    worst_case: float | None
    counts: Counts


def checked_score(function: Scorer, prediction: Any, outcome: Any) -> float:
    """Call a user's function, which may raise anything. Raise too if its result is no number that could be recorded."""
    value = float(function(deepcopy(prediction), deepcopy(outcome)))  # copies, so that it cannot change the state
    if not -LARGEST <= value <= LARGEST:  # this catches NaN too
        raise ValueError(f"{value} is not a score")
    return value


def pinned_scorer(scorers: Scorers, pin: PinnedFunction, *, higher_is_better: bool) -> Scorer | None:
    """Return the pinned function, or None if the caller did not supply it.

    It is wrapped so that an exception, or a result beyond its worst, counts as its worst.
    """
    function = scorers.get(FunctionId(pin.sha256, pin.name))
    if function is None:
        return None

    def guarded(prediction: Any, outcome: Any) -> float:
        try:
            value = checked_score(function, prediction, outcome)
        except Exception:
            return pin.worst
        return float(max(value, pin.worst) if higher_is_better else min(value, pin.worst))

    return guarded
