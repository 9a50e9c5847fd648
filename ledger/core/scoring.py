"""Scores, their accounting and their clustered standard errors. docs/scores.md gives the formulas.

Sums use `math.fsum`, so that a recorded score depends on no library and on no order of cases.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import fsum, log, sqrt
from typing import Any, NamedTuple

from ledger.core import events as ev
from ledger.core.state import Case, Scorer, State, Stint

CLIP = 1e-6


def brier(prediction: Any, outcome: Any) -> float:
    if isinstance(prediction, dict):
        return fsum((p - (option == outcome)) ** 2 for option, p in prediction.items())
    return float((prediction - outcome) ** 2)


def log_score(prediction: Any, outcome: Any) -> float:
    if isinstance(prediction, dict):
        return -log(min(max(prediction[outcome], CLIP), 1 - CLIP))
    p = min(max(prediction, CLIP), 1 - CLIP)
    return float(-outcome * log(p) - (1 - outcome) * log(1 - p))


def uniform(spec: ev.Declared) -> Any:
    return dict.fromkeys(spec.options, 1 / len(spec.options)) if spec.options else 0.5


def guarded(function: Scorer, worst: float, better: Any = min) -> Scorer:
    """A user's function, held to its declared worst. What it cannot score counts as the worst."""

    def call(prediction: Any, outcome: Any) -> float:
        try:
            value = float(function(deepcopy(prediction), deepcopy(outcome)))
        except Exception:
            return worst
        return float(better(value, worst)) if abs(value) <= ev.LARGEST else worst

    return call


@dataclass(frozen=True, slots=True)
class Metric:
    """`function` is None for a custom metric whose code was not supplied."""

    name: str
    function: Scorer | None
    worst: float
    impute_uniform: bool

    def of(self, case: Case, prediction: Any, outcome: Any) -> float:
        if prediction is None and self.impute_uniform:
            prediction = uniform(case.spec)
        if prediction is None or self.function is None:
            return self.worst
        return self.function(prediction, outcome)


def metric_for(state: State, kind: ev.Kind, name: str | None = None) -> Metric:
    """The plan's metric for a kind of case, or the built-in one that is named."""
    plan = state.plan
    if kind == "custom" and plan.custom:
        scorer = state.scorer(plan.custom)
        return Metric(plan.custom.name, scorer and guarded(scorer, plan.custom.worst), plan.custom.worst, False)
    if (name or plan.metric) == "log":
        return Metric("log", log_score, -log(CLIP), plan.missing == "uniform")
    return Metric("brier", brier, 1.0 if kind == "binary" else 2.0, plan.missing == "uniform")


class Mark(NamedTuple):
    """Where a case ended up for one run. Only an answered or imputed case has a score."""

    case: Case
    status: str
    prediction: Any
    score: float | None


def marks(stint: Stint, kind: ev.Kind, metric: Metric) -> list[Mark]:
    found = []
    for case in stint.split.cases:
        if case.spec.kind != kind:
            continue
        prediction, outcome = stint.answers.get(case.id, (0, None))[1], case.outcome
        if case.voided or outcome is None:
            found.append(Mark(case, "voided" if case.voided else "unresolved", prediction, None))
        else:
            status = "imputed" if prediction is None else "answered"
            found.append(Mark(case, status, prediction, metric.of(case, prediction, outcome)))
    return found


def tally(found: Sequence[Mark]) -> ev.Counts:
    seen = Counter(mark.status for mark in found)
    return {
        "declared": len(found),
        "voided": seen["voided"],
        "unresolved": seen["unresolved"],
        "scored": seen["answered"] + seen["imputed"],
        "answered": seen["answered"],
        "imputed": seen["imputed"],
    }


def _strata(scores: Iterable[tuple[Case, float]], tag: str | None) -> list[list[tuple[Case, float]]]:
    if tag is None:
        return [whole] if (whole := list(scores)) else []
    strata = defaultdict(list)
    for item in scores:
        strata[item[0].tag(tag)].append(item)
    return list(strata.values())


def _mean(stratum: list[tuple[Case, float]]) -> float:
    return fsum([score for _, score in stratum]) / len(stratum)


def average(scores: Iterable[tuple[Case, float]], tag: str | None) -> float | None:
    strata = _strata(scores, tag)
    return fsum(map(_mean, strata)) / len(strata) if strata else None


def weigher(cases: Iterable[Case], tag: str | None) -> Callable[[Case], float]:
    """The weight that each of these cases has in their `average`."""
    sizes = Counter(tag and case.tag(tag) for case in cases)
    return lambda case: 1 / (len(sizes) * sizes[tag and case.tag(tag)])


def standard_error(scores: Sequence[tuple[Case, float]], tag: str | None) -> tuple[float | None, int]:
    """The clustered standard error of `average`, and the number of clusters."""
    clusters, weight_of = defaultdict(list), weigher((case for case, _ in scores), tag)
    for stratum in _strata(scores, tag):
        mean, weight = _mean(stratum), weight_of(stratum[0][0])
        for case, score in stratum:
            clusters[case.cluster].append(weight * (score - mean))
    size = len(clusters)
    if size < 2:
        return None, size
    return sqrt(size / (size - 1) * fsum([(total := fsum(c)) * total for c in clusters.values()])), size


def scored(found: Iterable[Mark]) -> list[tuple[Case, float]]:
    return [(mark.case, mark.score) for mark in found if mark.score is not None]


def summary(found: Sequence[Mark], metric: Metric, tag: str | None) -> dict[str, Any]:
    """The figures of `score.computed`."""
    scores = scored(found)
    pessimistic = [
        (case, score if status == "answered" and score is not None else metric.worst)
        for case, status, _, score in found
        if status != "voided" or case.voided_late
    ]
    return {
        "metric": metric.name,
        "value": average(scores, tag),
        "stderr": standard_error(scores, tag)[0],
        "worst_case": average(pessimistic, tag),
        "counts": tally(found),
    }


def rewards(state: State, code: ev.Code | None, pairs: Iterable[tuple[Case, Any]]) -> list[float] | None:
    """Training rewards, or None where they need a function that was not supplied."""
    if code:
        function = state.scorer(code)
        if function is None:
            return None
        reward = guarded(function, code.worst, max)
        return [code.worst if value is None else reward(value, case.outcome) for case, value in pairs]
    metrics: dict[ev.Kind, Metric] = {}
    found = []
    for case, value in pairs:
        kind = case.spec.kind
        metric = metrics.get(kind) or metrics.setdefault(kind, metric_for(state, kind))
        if metric.function is None:
            return None
        found.append(0.0 - (metric.worst if value is None else metric.function(value, case.outcome)))
    return found
