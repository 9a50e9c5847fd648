"""As `leaks.py`, for numeric cases. Their outcomes seldom recur, so the patterns that it looks for do not show."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import StatisticsError, linear_regression, quantiles
from typing import Any

from ledger.cells import quantity
from ledger.core import events as ev
from ledger.core.fields import LARGEST
from ledger.core.kinds import KINDS
from ledger.core.tags import context_with_tags

_ENOUGH_FOR_A_PLACE = 4  # different outcomes, for the pattern to be no accident
_ENOUGH_FOR_A_LINE = 10
_ENOUGH_FOR_AN_ORDER = 7  # fewer than 1 in 1,000 shuffles of seven are sorted
_ROUNDING = 0.005  # of the outcomes' interquartile range

Resolved = Sequence[tuple[ev.Declared, Any]]  # cases that have a range, in their order, each with its outcome


def telling_columns(cases: Resolved, tags: Collection[str]) -> Iterator[str]:
    """Among the shown columns, these tags, and the range's own."""
    if _ranges_tell(cases):
        yield "low"
    pairs = defaultdict(set)
    for spec, outcome in cases:
        for name, cell in context_with_tags(spec, tags).items():
            if not isinstance(outcome, str) and (number := _number(cell)) is not None:
                pairs[name].add((number, outcome))
    for name, of_column in pairs.items():
        if _lie_on_a_line(sorted(of_column)):
            yield name


def _ranges_tell(cases: Resolved) -> bool:
    """Whether the ranges were made from the outcomes, so that each outcome has the same place in its own."""
    places = [KINDS[spec.kind].place_in_range(spec, outcome) for spec, outcome in cases]
    rounded = {None if place is None else round(place, 6) for place in places}
    return len(rounded) == 1 and None not in rounded and len({outcome for _, outcome in cases}) >= _ENOUGH_FOR_A_PLACE


def _number(cell: Any) -> float | None:
    try:
        number = quantity(cell)
    except ValueError:
        return None
    return number if number is not None and abs(number) <= LARGEST else None


def _lie_on_a_line(pairs: Sequence[tuple[float, float]]) -> bool:
    """As they do if the column is the outcome in another unit. Yesterday's value is seldom that close."""
    outcomes = [outcome for _, outcome in pairs]
    if len(set(outcomes)) < _ENOUGH_FOR_A_LINE:
        return False
    try:
        slope, intercept = linear_regression([number for number, _ in pairs], outcomes)
    except StatisticsError:  # the column is constant
        return False
    lower, _, upper = quantiles(outcomes)
    return all(abs(slope * number + intercept - outcome) <= _ROUNDING * (upper - lower) for number, outcome in pairs)


def is_sorted_by_number(cases: Resolved) -> bool:
    """A running total rises with its days, so cases that are also in the order of those days do not count."""
    numbers = [outcome for _, outcome in cases if not isinstance(outcome, str)]
    days = [spec.resolves or spec.cutoff for spec, _ in cases]
    if len(set(numbers)) < _ENOUGH_FOR_AN_ORDER or not _is_sorted(numbers):
        return False
    return len(set(days)) == 1 or not _is_sorted(days)


def _is_sorted(values: list[Any]) -> bool:
    return values in (sorted(values), sorted(values, reverse=True))
