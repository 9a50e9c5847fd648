"""Testing every pair of runs on the same cases, without going through the cases once for each pair.

All runs are scored on the same cases, since a missing answer is imputed. So the mean of two runs' gaps is the gap
between their means, and likewise for each cluster's deviation. To rounding, the figures are `paired_estimate`'s.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict, cast

from ledger.scoring.intervals import Estimate, estimate_from, paired_estimate
from ledger.scoring.scores import CaseScore, average, cluster_deviations, error_from_squares, scored

_ROUNDING = 1e-6  # as a share of a score. Above this, a gap between two means has nine sound digits


class Difference(TypedDict):
    """The score of `a` less that of `b`, case by case."""

    a: str
    b: str
    difference: float | None
    stderr: float | None
    ci: list[float] | None
    p_value: float | None
    n: int
    clusters: int


class TestedPair(Difference):
    p_holm: float | None


class _Contender(NamedTuple):
    name: str
    score: float | None
    deviations: list[float]  # by cluster
    fingerprint: int  # the same for runs that score alike on every case


def difference_of(a: str, b: str, found: Estimate) -> Difference:
    return {
        "a": a,
        "b": b,
        "difference": found["value"],
        "stderr": found["stderr"],
        "ci": found["ci"],
        "p_value": found["p_value"],
        "n": found["n"],
        "clusters": found["clusters"],
    }


def _contender(name: str, scores: Sequence[CaseScore], tag: str | None) -> _Contender:
    values = scored(scores)
    fingerprint = hash(tuple([value for _, value in values]))
    return _Contender(name, average(values, tag), cluster_deviations(values, tag), fingerprint)


def tested_pairs(best_first: Mapping[str, Sequence[CaseScore]], tag: str | None) -> list[TestedPair]:
    """Each run less each better one. All are corrected together, because the data chose the leader."""
    import numpy as np  # slow to load

    runs = [_contender(name, scores, tag) for name, scores in best_first.items()]
    cases = len(scored(best_first[runs[0].name]))
    deviations = np.array([each.deviations for each in runs])
    case_by_case: dict[tuple[int, int], Estimate] = {}
    pairs = []
    for at, better in enumerate(runs):
        gaps = deviations[at + 1 :] - deviations[at]
        sums_of_squares = np.square(gaps).sum(axis=1).tolist()
        rounding = _ROUNDING * (abs(better.score or 0) + float(np.abs(deviations[at]).sum()))
        for worse, squares in zip(runs[at + 1 :], sums_of_squares, strict=True):
            gap = None if worse.score is None or better.score is None else worse.score - better.score
            if gap is not None and abs(gap) <= rounding and squares <= rounding * rounding:
                # The two are so alike that rounding would decide the p-value.
                key = (worse.fingerprint, better.fingerprint)
                if key not in case_by_case:
                    case_by_case[key] = paired_estimate(best_first[worse.name], best_first[better.name], tag)
                found = case_by_case[key]
            else:
                found = estimate_from(gap, error_from_squares(squares, len(better.deviations)), cases)
            pairs.append(cast(TestedPair, difference_of(worse.name, better.name, found)))
    for pair, p_holm in zip(pairs, _holm([pair["p_value"] for pair in pairs]), strict=True):
        pair["p_holm"] = p_holm
    return pairs


def _holm(p_values: Sequence[float | None]) -> list[float | None]:
    """The p-values, each raised for the number of tests."""
    import numpy as np  # slow to load

    if None in p_values:  # there are too few clusters, and so all are
        return list(p_values)
    p = np.array(p_values, dtype=float)
    lowest_first = np.argsort(p)
    raised = p[lowest_first] * np.arange(len(p), 0, -1)
    # A larger p-value is never adjusted to below a smaller one.
    p[lowest_first] = np.minimum(1.0, np.maximum.accumulate(raised))
    return list(p.tolist())
