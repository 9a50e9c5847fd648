"""As `leaks.py`, for numeric cases. Their outcomes seldom recur, so the patterns that it looks for do not show.

Ways in which cases give their own outcomes away: by a shown column, their ranges, or the order of their declaration.

`declare` looks for these in its file. Verification looks again, once the outcomes are revealed. Only exact patterns
count, so that a column which is merely a good predictor draws no warning.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from math import lgamma, log
from statistics import StatisticsError, linear_regression, quantiles
from typing import Any, NamedTuple

from ledger.kernel import events as ev
from ledger.kernel.fields import LARGEST
from ledger.kernel.state import Case, Split, State
from ledger.kernel.tags import context_with_tags
from ledger.scoring import baselines
from ledger.scoring.cells import quantity
from ledger.scoring.kinds import KINDS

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


_ODDS = 1000  # a pattern is beyond chance if fewer than one in this many shuffles of the outcomes would show it
_SPELLINGS = {"1.0": ("1", "1.0", "yes", "true"), "0.0": ("0", "0.0", "no", "false")}


class ShownCell(NamedTuple):
    value: str
    outcome: str
    cluster: str


class Leak(NamedTuple):
    column: str | None  # None for the order of the cases
    cases: list[Case]


def leaks_in(state: State) -> list[Leak]:
    """In the held-out splits, and apart from them in the dev ones. Training outcomes are no secret from anyone."""
    # A tag is in no brief. But a `column:` baseline can read one, and so can an operator who is not the custodian.
    agents = [run.agent for run in state.runs.values() if run.agent.kind == baselines.COLUMN]
    tags = {baselines.argument_of(agent) for agent in agents}
    if state.separate_custodian is not None:
        tags |= {name for case in state.cases.values() for name in case.spec.tags or ()}
    leaks = []
    for role in ("held-out", "dev"):
        splits = [split for split in state.splits.values() if split.role == role]
        leaks += _leaks_among(splits, tags, _tells_in_any_way, _ODDS)
        if len(splits) > 1:
            # This asks for more: in one round of many, a good predictor may well part the outcomes.
            for split in splits:
                leaks += _leaks_among([split], tags, _stands_for_it_beyond_chance, _ODDS * len(splits))
    return leaks


def _leaks_among(
    splits: Sequence[Split], tags: set[str], tells: Callable[[Sequence[ShownCell], int], bool], odds: int
) -> list[Leak]:
    cases = [case for split in splits for case in split.cases if case.counted_outcome() is not None]
    leaks = []
    for name, column in _columns(cases, tags).items():
        if tells(list(column.values()), odds):
            leaks.append(Leak(name, list(column)))
    if is_sorted_by_outcome(((case.group, case.outcome) for case in cases), odds):
        leaks.append(Leak(None, cases))

    with_a_range = [case for case in cases if case.kind.has_range]
    resolved = [(case.spec, case.outcome) for case in with_a_range]
    leaks += [Leak(name, with_a_range) for name in telling_columns(resolved, tags)]
    if is_sorted_by_number(resolved):
        leaks.append(Leak(None, with_a_range))
    return leaks


def _tells_in_any_way(cells: Sequence[ShownCell], odds: int) -> bool:
    return spells_the_outcome(cells) or parts_the_outcomes(cells) or _stands_for_it_beyond_chance(cells, odds)


def _columns(cases: Sequence[Case], tags: set[str]) -> dict[str, dict[Case, ShownCell]]:
    columns: dict[str, dict[Case, ShownCell]] = defaultdict(dict)
    for case in cases:
        for name, value in context_with_tags(case.spec, tags).items():
            columns[name][case] = ShownCell(str(value), str(case.outcome), case.cluster)
    return columns


def is_sorted_by_outcome(cases: Iterable[tuple[object, object]], odds: int = _ODDS) -> bool:
    """Whether each outcome is one block, beyond chance. Each case is given as its group and its outcome."""
    outcomes: list[str] = []
    seen = set()
    for (_, outcome), _ in groupby(cases):  # one question at several cutoffs counts once
        text = str(outcome)
        if text in seen and text != outcomes[-1]:
            return False
        seen.add(text)
        outcomes.append(text)
    return _are_blocks_beyond_chance(outcomes, odds)


def _are_blocks_beyond_chance(outcomes: Sequence[str], odds: int) -> bool:
    """Whether a shuffle of these outcomes would rarely put each in one block."""
    sizes = Counter(outcomes).values()
    # lgamma(n + 1) is the logarithm of n!.
    all_orders = lgamma(len(outcomes) + 1) - sum(lgamma(size + 1) for size in sizes)
    orders_in_blocks = lgamma(len(sizes) + 1)
    return all_orders - orders_in_blocks > log(odds)


def _outcomes_once_a_cluster(cells: Sequence[ShownCell]) -> list[str]:
    return [cell.outcome for cell in set(cells)]


def spells_the_outcome(cells: Sequence[ShownCell]) -> bool:
    return all(_spells(cell.value, cell.outcome) for cell in cells) and len({cell.outcome for cell in cells}) > 1


def _spells(value: str, outcome: str) -> bool:
    if value.casefold() in _SPELLINGS.get(outcome, (outcome.casefold(),)):
        return True
    try:
        return quantity(value) == float(outcome)
    except ValueError:
        return False


def stands_for_the_outcome(cells: Sequence[ShownCell]) -> bool:
    """Whether each value always goes with one outcome, and recurs in enough clusters for that to mean something."""
    outcome_of: dict[str, str] = {}
    for cell in cells:
        if outcome_of.setdefault(cell.value, cell.outcome) != cell.outcome:
            return False
    values = len(outcome_of)
    outcomes = len(set(outcome_of.values()))
    uses = len(set(cells))
    one_value_for_each = values == outcomes and values < uses
    return outcomes > 1 and (one_value_for_each or 3 * values <= uses)


def _stands_for_it_beyond_chance(cells: Sequence[ShownCell], odds: int) -> bool:
    return stands_for_the_outcome(cells) and _are_blocks_beyond_chance(_outcomes_once_a_cluster(cells), odds)


def parts_the_outcomes(cells: Sequence[ShownCell]) -> bool:
    """Whether the values are numbers, and sorting by them puts each outcome in a range of its own, beyond chance."""
    try:
        ordered = sorted((float(cell.value), cell.outcome) for cell in cells)
    except ValueError:
        return False
    thresholds = 0
    for (low, below), (high, above) in pairwise(ordered):
        if below != above:
            if not low < high:
                return False
            thresholds += 1
    if thresholds != len({cell.outcome for cell in cells}) - 1:
        return False
    return _are_blocks_beyond_chance(_outcomes_once_a_cluster(cells), _ODDS)
