"""Ways in which cases give their own outcomes away: by a shown column, their ranges, or the order of their declaration.

`declare` looks for these in its file. Verification looks again, once the outcomes are revealed. Only exact patterns
count, so that a column which is merely a good predictor draws no warning.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, pairwise
from math import lgamma, log
from typing import NamedTuple

from ledger.cells import quantity
from ledger.core import baselines
from ledger.core.state import Case, Split, State
from ledger.core.tags import context_with_tags
from ledger.verify import numeric_leaks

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
    leaks += [Leak(name, with_a_range) for name in numeric_leaks.telling_columns(resolved, tags)]
    if numeric_leaks.is_sorted_by_number(resolved):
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
