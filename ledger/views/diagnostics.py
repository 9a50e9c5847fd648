"""Accuracy, coverage, AUC, calibration and the Brier decomposition. Cases weigh as they do in the score."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ledger.scoring import scores as scoring
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore, imputed_prediction

BINS = 10
Array = NDArray[np.float64]


class YesNoQuestions(NamedTuple):
    """For each question: the forecast probability, how far it happened, and its weight."""

    p: Array
    y: Array
    w: Array


class Bin(NamedTuple):
    forecast: float  # the mean one
    observed: float
    weight: float
    size: int


def _forecast(each: CaseScore, metric: Metric) -> Any:
    if each.prediction is None:
        return imputed_prediction(metric, each.case, each.case.outcome)
    return each.prediction


def accuracies(scores: Sequence[CaseScore], metric: Metric) -> list[CaseScore]:
    """Return the same cases, each scored by the credit for its likeliest option."""
    found = []
    for each in scores:
        if each.score is not None:
            each = each._replace(score=each.case.kind.accuracy(_forecast(each, metric), each.case.outcome))
        found.append(each)
    return found


def coverages(scores: Sequence[CaseScore], metric: Metric) -> dict[str, list[CaseScore]]:
    """Return the cases that have each central interval, by width. A score is 1 if it holds the outcome, else 0."""
    by_width = defaultdict(list)
    for each in scores:
        case = each.case
        if each.score is None:
            for width in case.kind.interval_widths(case.spec):
                by_width[width].append(each)
        else:
            holds = case.kind.intervals_cover(case.spec, _forecast(each, metric), case.outcome)
            for width, is_inside in zip(case.kind.interval_widths(case.spec), holds, strict=True):
                by_width[width].append(each._replace(score=1.0 if is_inside else 0.0))
    return {width: by_width[width] for width in sorted(by_width, key=float)}


def yes_no_questions(scores: Sequence[CaseScore], metric: Metric, tag: str | None) -> YesNoQuestions:
    """Turn each option or level of each scored case into a yes/no question."""
    scored = [each for each in scores if each.score is not None]
    forecasts = []
    outcomes = []
    weights = []
    for each, weight in zip(scored, scoring.weights([each.case for each in scored], tag), strict=True):
        case = each.case
        for probability, happened in case.kind.yes_no_questions(case.spec, _forecast(each, metric), case.outcome):
            forecasts.append(probability)
            outcomes.append(happened)
            weights.append(weight)
    return YesNoQuestions(*np.array([forecasts, outcomes, weights], dtype=float))


def auc(questions: YesNoQuestions) -> float | None:
    """Return the chance that a yes outranks a no, ties counting half. A fractional outcome is partly each."""
    p, y, w = questions
    _, rank = np.unique(p, return_inverse=True)
    yes = np.bincount(rank, w * y)  # at each distinct probability, lowest first
    no = np.bincount(rank, w * (1 - y))
    if yes.sum() == 0 or no.sum() == 0:
        return None
    return float(yes @ (np.cumsum(no) - no / 2) / (yes.sum() * no.sum()))


def bins(questions: YesNoQuestions) -> list[Bin]:
    """Return the non-empty bins among [0, 0.1], (0.1, 0.2], and so on."""
    p, y, w = questions
    index = np.searchsorted(np.arange(1, BINS) / BINS, p)
    sizes = np.bincount(index)
    weights = np.bincount(index, w)
    forecasts = np.bincount(index, w * p)
    observed = np.bincount(index, w * y)
    return [
        Bin(
            forecast=float(forecasts[at] / weights[at]),
            observed=float(observed[at] / weights[at]),
            weight=float(weights[at]),
            size=int(sizes[at]),
        )
        for at in np.flatnonzero(sizes)
    ]


def figures(questions: YesNoQuestions) -> dict[str, float | None]:
    """Return each metric. brier = reliability - resolution + uncertainty + remainder, which binning hides."""
    p, y, w = questions
    if len(p) == 0:
        return {}
    occupied = bins(questions)
    rate = float(np.average(y, weights=w))
    reliability = sum(each.weight * (each.forecast - each.observed) ** 2 for each in occupied)
    resolution = sum(each.weight * (each.observed - rate) ** 2 for each in occupied)
    uncertainty = float(w @ (y - rate) ** 2)
    return {
        "auc": auc(questions),
        "ece": sum(each.weight * abs(each.forecast - each.observed) for each in occupied) / float(w.sum()),
        "reliability": reliability,
        "resolution": resolution,
        "uncertainty": uncertainty,
        "remainder": float(w @ (p - y) ** 2) - (reliability - resolution + uncertainty),
    }
