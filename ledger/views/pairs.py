"""Testing every pair of runs, without going through the cases once for each pair.

All runs are scored on the same cases, since a missing answer is imputed. So the mean of two runs' gaps is the gap
between their means, and likewise for each cluster's deviation. To rounding, the figures are `paired_estimate`'s.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple, TypedDict, cast

from ledger.kernel.state import Case
from ledger.scoring.intervals import Estimate, Span, estimate_from, gap_padding
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import (
    CaseValue,
    StandardError,
    average,
    cluster_deviations,
    error_from_squares,
    standard_error,
)

_ROUNDING = 1e-6  # as a share of a score. Above this, a gap between two means has nine sound digits


class Difference(TypedDict):
    """The score of `a` minus that of `b`, case by case."""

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


class Series(NamedTuple):
    """One side of a paired test: a run, or the mean of several."""

    name: str
    scores: Sequence[float]  # of each scored case
    possible: Sequence[float]  # its `all_possible_scores`
    mean: float | None
    deviations: Sequence[float]  # by cluster
    fingerprint: int  # the same for two that score alike on every case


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


class PairedTests:
    """Tests on these scored cases."""

    def __init__(self, cases: Sequence[Case], metric: Metric, tag: str | None) -> None:
        self.cases = cases
        self.metric = metric
        self.tag = tag
        self._case_by_case: dict[tuple[int, int], tuple[float | None, StandardError]] = {}

    def series(self, name: str, scores: Sequence[float], possible: Sequence[float]) -> Series:
        values = list(zip(self.cases, scores, strict=True))
        deviations = array("d", cluster_deviations(values, self.tag))
        mean = average(values, self.tag)
        return Series(name, array("d", scores), array("d", possible), mean, deviations, hash(tuple(scores)))

    def mean_of(self, name: str, several: Sequence[Series]) -> Series:
        """Average them case by case. Sorting first keeps the rounding from depending on their order."""
        import numpy as np  # slow to load

        scores = np.sort([each.scores for each in several], axis=0).mean(axis=0)
        possible = np.sort([each.possible for each in several], axis=0).mean(axis=0)
        return self.series(name, scores.tolist(), possible.tolist())

    def differences(self, best_first: Sequence[Series]) -> list[Difference]:
        """Test each against each one before it."""
        import numpy as np  # slow to load

        deviations = np.array([each.deviations for each in best_first])
        possible = np.array([each.possible or [0.0] for each in best_first])  # there are none before a reveal
        lowest_scores = possible.min(axis=1).tolist()
        pairs = []
        for at, better in enumerate(best_first):
            gaps = deviations[at + 1 :] - deviations[at]
            sums_of_squares = np.square(gaps).sum(axis=1).tolist()
            rounding = _ROUNDING * (abs(better.mean or 0) + float(np.abs(deviations[at]).sum()))
            possible_gaps = possible[at + 1 :] - possible[at]
            reached = map(Span, possible_gaps.min(axis=1).tolist(), possible_gaps.max(axis=1).tolist())
            others = zip(best_first[at + 1 :], sums_of_squares, reached, lowest_scores[at + 1 :], strict=True)
            for worse, squares, span, lowest_score in others:
                gap = None if worse.mean is None or better.mean is None else worse.mean - better.mean
                error = error_from_squares(squares, len(better.deviations))
                if gap is not None and abs(gap) <= rounding and squares <= rounding * rounding:
                    gap, error = self._exact_gap(worse, better)
                padding = gap_padding(self.metric, span, min(lowest_score, lowest_scores[at]))
                found = estimate_from(gap, error, len(self.cases), padding)
                pairs.append(difference_of(worse.name, better.name, found))
        return pairs

    def _exact_gap(self, a: Series, b: Series) -> tuple[float | None, StandardError]:
        """Go through the cases, for two that are so alike that rounding would decide the p-value."""
        key = (a.fingerprint, b.fingerprint)
        if key not in self._case_by_case:
            gaps = self.gaps(a, b)
            self._case_by_case[key] = (average(gaps, self.tag), standard_error(gaps, self.tag))
        return self._case_by_case[key]

    def gaps(self, a: Series, b: Series) -> list[CaseValue]:
        return [(case, one - other) for case, one, other in zip(self.cases, a.scores, b.scores, strict=True)]


def corrected(differences: list[Difference]) -> list[TestedPair]:
    """Add `p_holm` to each, in place. All are corrected together, because the data chose the leader."""
    pairs = cast(list[TestedPair], differences)
    for pair, p_holm in zip(pairs, _holm([pair["p_value"] for pair in pairs]), strict=True):
        pair["p_holm"] = p_holm
    return pairs


def _holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values for the number of tests, by Holm's method."""
    import numpy as np  # slow to load

    if None in p_values:  # there are too few clusters, and so all are
        return list(p_values)
    p = np.array(p_values, dtype=float)
    lowest_first = np.argsort(p)
    raised = p[lowest_first] * np.arange(len(p), 0, -1)
    # A larger p-value is never adjusted to below a smaller one.
    p[lowest_first] = np.minimum(1.0, np.maximum.accumulate(raised))
    return list(p.tolist())
