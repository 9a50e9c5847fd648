"""Clustered t intervals, for leaderboards, attestations and gates alike."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import isclose
from typing import NamedTuple, TypedDict

from ledger.kernel.state import Case
from ledger.scoring import scores
from ledger.scoring.scores import CaseScore, CaseValue, StandardError

ENOUGH_CLUSTERS = 30  # the usual rule of thumb for a t interval of values that are not normal


class Estimate(TypedDict):
    value: float | None
    stderr: float | None
    ci: list[float] | None  # the 95% interval's two ends
    p_value: float | None  # two-sided, against zero
    n: int
    clusters: int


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


def estimate(values: Sequence[CaseValue], tag: str | None) -> Estimate:
    return estimate_from(scores.average(values, tag), scores.standard_error(values, tag), len(values))


def estimate_from(mean: float | None, error: StandardError, n: int) -> Estimate:
    stderr, clusters = error
    interval = None
    p_value = None
    if mean is not None and stderr is not None:
        t = _student(clusters - 1)
        margin = t.upper_quantile * stderr
        interval = [mean - margin, mean + margin]
        if stderr > 0:
            p_value = float(2 * t.cdf(-abs(mean) / stderr))
        else:
            p_value = 1.0 if mean == 0 else 0.0
    return {"value": mean, "stderr": stderr, "ci": interval, "p_value": p_value, "n": n, "clusters": clusters}


@lru_cache(maxsize=8)  # every pair on a leaderboard has the same
def _student(degrees: int) -> _Student:
    from scipy.special import stdtr, stdtrit  # slow to load

    return _Student(cdf=partial(stdtr, float(degrees)), upper_quantile=float(stdtrit(degrees, 0.975)))


def gaps_between(a: Sequence[CaseScore], b: Sequence[CaseScore]) -> list[Gap]:
    """Pair two runs' scores on the same cases, leaving out those with no score."""
    gaps = []
    for one, other in zip(a, b, strict=True):
        if one.score is not None and other.score is not None:
            gaps.append(Gap(one.case, one, other, one.score - other.score))
    return gaps


def paired_estimate(a: Sequence[CaseScore], b: Sequence[CaseScore], tag: str | None) -> Estimate:
    """Estimate the mean of a minus b, paired case by case."""
    return estimate([(gap.case, gap.difference) for gap in gaps_between(a, b)], tag)


def why_rough(ci: list[float] | None, clusters: int) -> str | None:
    """Return why an interval is unreliable, or None. A few cases, or identical ones, say nothing of rare errors."""
    if ci is None:
        return None
    if clusters < ENOUGH_CLUSTERS:
        return f"rests on only {clusters} clusters"
    if isclose(*ci):
        return "has no width, since every case counts the same"
    return None
