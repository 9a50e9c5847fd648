"""Accuracy, AUC, calibration and the Brier decomposition. Cases weigh as they do in the score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger.core import scoring
from ledger.core.scoring import Mark, Metric

BINS = 10
Array = NDArray[np.float64]


def _forecast(mark: Mark, metric: Metric) -> Any:
    """A missing answer counts by the plan: as uniform, or as sure and wrong."""
    spec, outcome = mark.case.spec, mark.case.outcome
    if mark.prediction is not None:
        return mark.prediction
    if metric.impute_uniform:
        return scoring.uniform(spec)
    if not spec.options:
        return float(outcome < 0.5)
    wrong = next(option for option in spec.options if option != outcome)
    return {option: float(option == wrong) for option in spec.options}


def hit(mark: Mark, metric: Metric) -> float:
    """The credit for the likeliest option. Options that tie share it."""
    forecast, outcome = _forecast(mark, metric), mark.case.outcome
    if not isinstance(forecast, dict):
        return float(outcome if forecast > 0.5 else 1 - outcome if forecast < 0.5 else 0.5)
    best = [option for option, p in forecast.items() if p == max(forecast.values())]
    return (outcome in best) / len(best)


def pairs(marks: Sequence[Mark], metric: Metric, tag: str | None) -> tuple[Array, Array, Array]:
    """Probabilities, outcomes and weights of the scored cases. Each option is a yes-or-no question."""
    marks = [mark for mark in marks if mark.score is not None]
    weight_of = scoring.weigher((mark.case for mark in marks), tag)
    rows = []
    for mark in marks:
        forecast, outcome = _forecast(mark, metric), mark.case.outcome
        weight = weight_of(mark.case)
        if isinstance(forecast, dict):
            rows += [(p, float(option == outcome), weight) for option, p in forecast.items()]
        else:
            rows.append((forecast, outcome, weight))
    p, y, w = np.array(rows, dtype=float).reshape(-1, 3).T
    return p, y, w


def auc(p: Array, y: Array, w: Array) -> float | None:
    """The chance that a yes outranks a no, ties counting half. A fractional outcome is partly each."""
    _, rank = np.unique(p, return_inverse=True)
    yes, no = np.bincount(rank, w * y), np.bincount(rank, w * (1 - y))
    if not yes.sum() or not no.sum():
        return None
    return float(yes @ (np.cumsum(no) - no / 2) / (yes.sum() * no.sum()))


def bins(p: Array, y: Array, w: Array) -> list[dict[str, float]]:
    """The occupied tenths [0, 0.1], (0.1, 0.2], ..., each with its mean forecast and observed rate."""
    index = np.searchsorted(np.arange(1, BINS) / BINS, p)
    return [
        {
            "forecast": float(np.average(p[inside], weights=w[inside])),
            "observed": float(np.average(y[inside], weights=w[inside])),
            "weight": float(w[inside].sum()),
            "size": int(inside.sum()),
        }
        for inside in (index == number for number in np.unique(index))
    ]


def figures(p: Array, y: Array, w: Array) -> dict[str, float | None]:
    """brier = reliability - resolution + uncertainty + remainder; the remainder is what binning hides."""
    if not len(p):
        return {}
    found, rate = bins(p, y, w), float(np.average(y, weights=w))
    reliability = sum(b["weight"] * (b["forecast"] - b["observed"]) ** 2 for b in found)
    resolution = sum(b["weight"] * (b["observed"] - rate) ** 2 for b in found)
    uncertainty = float(w @ (y - rate) ** 2)
    return {
        "auc": auc(p, y, w),
        "ece": sum(b["weight"] * abs(b["forecast"] - b["observed"]) for b in found) / float(w.sum()),
        "reliability": reliability,
        "resolution": resolution,
        "uncertainty": uncertainty,
        "remainder": float(w @ (p - y) ** 2) - (reliability - resolution + uncertainty),
    }
