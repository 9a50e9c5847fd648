"""The cases on which two runs disagree most: those that the page lists first when a reader compares them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from heapq import nlargest
from itertools import combinations, islice
from typing import Any, NamedTuple

from ledger.kernel.state import Case, State
from ledger.verdict.pooling import ROLES_BY_PRIORITY
from ledger.views.tables import evaluated_cases

ROWS_AT_ONCE = 50  # in the page's list of cases
_MOST_PAIRS = 15  # all those of six runs. No budget for text would reach further

Pair = tuple[str, str]


class Disagreement(NamedTuple):
    case: Case
    runs: Pair


def pairs_to_compare(
    state: State, runs: Sequence[str], judged: Sequence[str], explained: Collection[str]
) -> list[Pair]:
    """Return the pairs of runs that a reader is likeliest to compare, the likeliest first.

    That is the verdict's pair, then pairs of `explained` runs, which have rationales or conversations, and then the
    rest. Among equals, the runs that lead the leaderboards come first. `runs` are in that order.
    """

    def priority(places: tuple[int, int]) -> tuple[bool, int, int]:
        pair = {runs[at] for at in places}
        return pair != set(judged), len(pair.difference(explained)), max(places)

    pairs = ((runs[a], runs[b]) for a, b in sorted(combinations(range(len(runs)), 2), key=priority))
    on_a_shared_split = ((a, b) for a, b in pairs if state.runs[a].splits.keys() & state.runs[b].splits.keys())
    return list(islice(on_a_shared_split, _MOST_PAIRS))


def largest_disagreements(state: State, pairs: Sequence[Pair], cases: Sequence[Case]) -> list[Disagreement]:
    """Return each pair's first rows in both of the page's orders for two runs, with held-out cases first.

    The second pair goes down its lists half as fast as the first, the third pair a third as fast, and so on. So a
    budget that ends early has covered the first pair well, and has the very largest of the others.
    """

    @cache
    def scores_of(name: str) -> list[float | None]:
        on_splits = state.runs[name].splits.values()
        by_case = {each.case: each.score for run in on_splits for each in evaluated_cases(state, run)}
        return [by_case.get(case) for case in cases]

    @cache
    def forecasts_of(name: str) -> list[Any]:
        return [case.split.runs[name].predictions.get(case.id) if name in case.split.runs else None for case in cases]

    ranked = []
    for number, (a, b) in enumerate(pairs, start=1):
        gaps = _sizes(cases, scores_of(a), scores_of(b), _difference)
        distances = _sizes(cases, forecasts_of(a), forecasts_of(b), _distance)
        for sizes in (list(gaps), list(distances)):
            for priority, role in enumerate(ROLES_BY_PRIORITY):
                of_the_role = (each for each in sizes if each.case.split.role == role)
                for place, each in enumerate(nlargest(ROWS_AT_ONCE, of_the_role, key=lambda each: each.size), start=1):
                    ranked.append(((priority, place * number), Disagreement(each.case, (a, b))))
    ranked.sort(key=lambda each: each[0])
    return [disagreement for _, disagreement in ranked]


class _Sized(NamedTuple):
    case: Case
    size: float


def _sizes(
    cases: Sequence[Case], of_one: Sequence[Any], of_another: Sequence[Any], measure: Callable[[Case, Any, Any], float]
) -> Iterator[_Sized]:
    for case, a, b in zip(cases, of_one, of_another, strict=True):
        if a is not None and b is not None and a != b:
            yield _Sized(case, measure(case, a, b))


# How far two forecasts are from each other, from 0 to 1. A reader can compare any two runs, so the page has to work
# this out too: it is `apart` in scripts/forms.js.


def _distance(case: Case, a: Any, b: Any) -> float:
    return _DISTANCES[case.kind.field](case, a, b)


def _difference(case: Case, a: float, b: float) -> float:
    return abs(a - b)


def _between_probabilities(case: Case, a: dict[str, float], b: dict[str, float]) -> float:
    return sum(abs(a[option] - b[option]) for option in case.spec.options) / 2


def _between_quantiles(case: Case, a: dict[str, float], b: dict[str, float]) -> float:
    low, high = case.spec.low, case.spec.high
    assert low is not None and high is not None, "a case with quantiles has a range"
    total = sum(abs(min(max(a[level], low), high) - min(max(b[level], low), high)) for level in sorted(a, key=float))
    return total / len(a) / (high - low)


def _between_values(case: Case, a: Any, b: Any) -> float:
    return float(a != b)


_DISTANCES: dict[str, Callable[[Case, Any, Any], float]] = {
    "probability": _difference,
    "probabilities": _between_probabilities,
    "quantiles": _between_quantiles,
    "value": _between_values,
}
