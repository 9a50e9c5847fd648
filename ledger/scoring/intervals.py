"""Padded 95% intervals, for leaderboards, attestations, verdicts and gates alike.

A plain t interval is too narrow where the large errors are rare, since a sample can miss them all. So each end is
*padded*: it is worked out as if the sample had one more observation, at an extreme.

Agresti and Coull do the same for a proportion. The coverage is simulated, and not proved. It can still fall short if
the clusters are few or very uneven, or if each value of the averaged tag has only a few.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import hypot
from typing import Any, NamedTuple, TypedDict

from ledger.kernel.state import Case
from ledger.scoring import scores
from ledger.scoring.metrics import Figures, Metric
from ledger.scoring.scores import CaseScore, CaseValue, StandardError, score_of

ENOUGH_CLUSTERS = 30  # the usual rule of thumb for a t interval of values that are not normal


class Estimate(TypedDict):
    value: float | None
    stderr: float | None
    ci: list[float] | None  # the 95% interval's two ends
    p_value: float | None  # two-sided, against zero
    n: int
    clusters: int


class Span(NamedTuple):
    low: float
    high: float


class Padding(NamedTuple):
    extremes: Span  # the values at which the two ends are padded
    possible: Span  # the values to which they are clipped


class Gap(NamedTuple):
    """Two runs' scores on one case, and a minus b."""

    case: Case
    a: CaseScore
    b: CaseScore
    difference: float


class _Student(NamedTuple):
    """Student's t distribution."""

    cdf: Callable[[float], float]
    upper_quantile: float  # with 2.5% above it


@lru_cache(maxsize=8)  # every pair on a leaderboard has the same
def _student(degrees: int) -> _Student:
    from scipy.special import stdtr, stdtrit  # slow to load

    return _Student(cdf=partial(stdtr, float(degrees)), upper_quantile=float(stdtrit(degrees, 0.975)))


# The extremes


def extreme_scores(metric: Metric, case: Case, prediction: Any) -> list[float]:
    """Return what an answer would have scored by each extreme outcome."""
    found = []
    for outcome in case.kind.extreme_outcomes(case.spec):
        found.append(score_of(metric, case, prediction, outcome))
    return found


def all_possible_scores(case_scores: Sequence[CaseScore], metric: Metric) -> list[float]:
    """Return each scored case's score and `extreme_scores`. The lists of two runs on the same cases line up."""
    found = []
    for case, _, prediction, score in case_scores:
        if score is not None:
            found.append(score)
            found += extreme_scores(metric, case, prediction)
    return found


def score_padding(metric: Metric, reached: Span) -> Padding:
    """Return the padding of a run's score. `reached` spans its `all_possible_scores`.

    A custom metric has no known outcomes to try, so its declared worst stands in. Its best is taken to be 0, or the
    lowest score that it gave.
    """
    possible = Span(min(0.0, reached.low), metric.worst)
    return Padding(possible if metric.is_custom else reached, possible)


def gap_padding(metric: Metric, reached: Span, lowest_score: float) -> Padding:
    """Return the padding of a difference. `reached` spans the gaps between two runs' `all_possible_scores`."""
    widest = metric.worst - min(0.0, lowest_score)
    possible = Span(-widest, widest)
    return Padding(possible if metric.is_custom else reached, possible)


def padding_between(metric: Metric, a: Sequence[float], b: Sequence[float]) -> Padding:
    """Return the `gap_padding` for two runs' `all_possible_scores`."""
    gaps = [one - other for one, other in zip(a, b, strict=True)]
    return gap_padding(metric, span_of(gaps), min(span_of(a).low, span_of(b).low))


def span_of(values: Sequence[float]) -> Span:
    return Span(min(values, default=0.0), max(values, default=0.0))


# The intervals


class _Padded(NamedTuple):
    mean: float
    stderr: float


def _padded(mean: float, stderr: float, extreme: float, share: float) -> _Padded:
    shift = share * (extreme - mean)
    return _Padded(mean + shift, hypot((1 - share) * stderr, shift))


def padded_interval(mean: float, stderr: float, clusters: int, padding: Padding, share: float) -> Span:
    """Return the interval in which the extra observation has this share of the weight."""
    t = _student(clusters).upper_quantile
    low = _padded(mean, stderr, padding.extremes.low, share)
    high = _padded(mean, stderr, padding.extremes.high, share)
    return Span(
        max(low.mean - t * low.stderr, padding.possible.low), min(high.mean + t * high.stderr, padding.possible.high)
    )


def _p_value(mean: float, stderr: float, clusters: int, padding: Padding, share: float) -> float:
    """Pad toward zero, so that p is below 0.05 just where the interval leaves zero out."""
    padded = _padded(mean, stderr, padding.extremes.high if mean < 0 else padding.extremes.low, share)
    if padded.mean * mean <= 0:
        return 1.0
    if padded.stderr == 0:
        return 0.0
    return float(2 * _student(clusters).cdf(-abs(padded.mean) / padded.stderr))


def estimate_from(mean: float | None, error: StandardError, n: int, padding: Padding) -> Estimate:
    """Return the estimate that is shown, in which the extra observation weighs as one case."""
    stderr, clusters = error
    interval = None
    p_value = None
    if mean is not None and stderr is not None:
        share = 1 / (n + 1)
        interval = list(padded_interval(mean, stderr, clusters, padding, share))
        p_value = _p_value(mean, stderr, clusters, padding, share)
    return {"value": mean, "stderr": stderr, "ci": interval, "p_value": p_value, "n": n, "clusters": clusters}


def estimate(values: Sequence[CaseValue], tag: str | None, padding: Padding) -> Estimate:
    return estimate_from(scores.average(values, tag), scores.standard_error(values, tag), len(values), padding)


def score_estimate(figures: Figures, clusters: int, metric: Metric, possible: Sequence[float]) -> Estimate:
    """Return the estimate for a run's figures. `possible` is its `all_possible_scores`."""
    error = StandardError(figures["stderr"], clusters)
    return estimate_from(figures["value"], error, figures["counts"]["scored"], score_padding(metric, span_of(possible)))


def gaps_between(a: Sequence[CaseScore], b: Sequence[CaseScore]) -> list[Gap]:
    """Pair two runs' scores on the same cases, leaving out those with no score."""
    gaps = []
    for one, other in zip(a, b, strict=True):
        if one.score is not None and other.score is not None:
            gaps.append(Gap(one.case, one, other, one.score - other.score))
    return gaps


def paired_estimate(a: Sequence[CaseScore], b: Sequence[CaseScore], metric: Metric, tag: str | None) -> Estimate:
    """Estimate the mean of a minus b, paired case by case."""
    padding = padding_between(metric, all_possible_scores(a, metric), all_possible_scores(b, metric))
    return estimate([(gap.case, gap.difference) for gap in gaps_between(a, b)], tag, padding)


def unpadded(found: Estimate) -> Estimate:
    """Return the estimate with the plain t interval and p-value, which attestations of version 1 state."""
    mean, stderr = found["value"], found["stderr"]
    if mean is None or stderr is None:
        return found
    t = _student(found["clusters"] - 1)
    margin = t.upper_quantile * stderr
    if stderr > 0:
        p_value = float(2 * t.cdf(-abs(mean) / stderr))
    else:
        p_value = 1.0 if mean == 0 else 0.0
    return {**found, "ci": [mean - margin, mean + margin], "p_value": p_value}


def why_rough(ci: list[float] | None, clusters: int) -> str | None:
    """Return why an interval is unreliable, or None."""
    if ci is not None and clusters < ENOUGH_CLUSTERS:
        return f"rests on only {clusters} clusters"
    return None
