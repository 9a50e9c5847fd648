"""Quantile levels, and the one rule that converts every form of a numeric forecast to them.

Each form gives points of a distribution, each a level and a value. The quantile at a case's level is interpolated
linearly between the two points beside that level. Nothing is extrapolated beyond the first point or the last.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

Quantiles = dict[str, float]  # by the level's name, such as "0.05"

DEFAULT_LEVELS = (0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99)
_DECIMALS = 4  # of a case's level. With no more, each has one name, in any programming language


class Points(NamedTuple):
    """Points of a distribution. Neither list ever decreases."""

    levels: Sequence[float]
    values: Sequence[float]


@lru_cache(maxsize=64)  # most cases of a study have the same levels
def levels_problem(levels: tuple[float, ...]) -> str | None:
    if not all(0 < level < 1 and level == round(level, _DECIMALS) for level in levels):
        return f"needs levels between 0 and 1, with at most {_DECIMALS} decimals"
    if not all(lower < higher for lower, higher in pairwise(levels)):
        return "needs its levels in rising order, each once"
    if 0.5 not in levels:
        return "needs the level 0.5"
    for level in levels:
        opposite = round(1 - level, _DECIMALS)
        if opposite not in levels:
            return f"needs symmetric levels, but has {level} without {opposite}"
    return None


@lru_cache(maxsize=64)
def level_names(levels: tuple[float, ...]) -> tuple[str, ...]:
    return tuple(repr(level) for level in levels)


def points_of_quantiles(by_level: Mapping[float, float]) -> Points:
    levels = sorted(by_level)
    for lower, higher in pairwise(levels):
        if by_level[lower] > by_level[higher]:
            raise ValueError(
                f"quantiles must not decrease, but level {lower} has {by_level[lower]!r} "
                f"and level {higher} has {by_level[higher]!r}"
            )
    return Points(levels, [by_level[level] for level in levels])


def points_of_draws(draws: Sequence[float]) -> Points:
    """Space the sorted draws evenly from level 0 to level 1, as `numpy.quantile` does by default."""
    if len(draws) == 1:
        return Points([0, 1], [draws[0], draws[0]])
    return Points([rank / (len(draws) - 1) for rank in range(len(draws))], sorted(draws))


def points_of_cdf(cdf: Sequence[float], low: float, high: float) -> Points:
    """Put the mass beyond an end of the range at that end, which is also where the recorded score counts it.

    That does change `wis` and `coverage`. The values are evenly spaced, so a cdf on a log scale must be resampled
    first.
    """
    for step, (before, after) in enumerate(pairwise(cdf), start=1):
        if before > after:
            raise ValueError(f"a cdf must not decrease, but its point {step} is {before} and the next is {after}")
    values = [interpolate(low, high, step / (len(cdf) - 1)) for step in range(len(cdf))]
    return Points([0, *cdf, 1], [low, *values, high])


def interpolate(start: float, end: float, fraction: float) -> float:
    """Interpolate linearly. Rounding neither overshoots `end`, nor falls short of it when the fraction is 1."""
    if fraction == 1:
        return end
    return min(start + fraction * (end - start), end)


def quantiles_at(levels: tuple[float, ...], points: Points) -> Quantiles:
    """Return the quantile at each level. Where several points have that level, the first counts."""
    first, last = points.levels[0], points.levels[-1]
    if levels[0] < first or levels[-1] > last:
        raise ValueError(
            f"the case has the levels {levels[0]} to {levels[-1]}, but these quantiles go only from {first} to {last}, "
            "and are never extrapolated. Give the outer levels too"
        )
    quantiles = {}
    for name, level in zip(level_names(levels), levels, strict=True):
        after = bisect_left(points.levels, level)
        if points.levels[after] == level:
            quantiles[name] = points.values[after]
        else:
            before = after - 1
            fraction = (level - points.levels[before]) / (points.levels[after] - points.levels[before])
            quantiles[name] = interpolate(points.values[before], points.values[after], fraction)
    return quantiles
