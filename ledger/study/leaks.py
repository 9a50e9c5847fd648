"""Ways in which a file of cases gives its own outcomes away: by a shown column, or by the order of its rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import lgamma, log
from typing import NamedTuple

from ledger.core import events as ev
from ledger.core.state import role_of
from ledger.files.rows import Outcomes
from ledger.results import Notes

_SPELLINGS = {"1.0": ("1", "1.0", "yes", "true"), "0.0": ("0", "0.0", "no", "false")}
_ROWS_FOR_A_THRESHOLD = 10  # with fewer, some column would part the outcomes by chance


class _ShownCell(NamedTuple):
    value: str
    outcome: str


def warn_of_leaks(notes: Notes, specs: Sequence[ev.Declared], outcomes: Outcomes) -> None:
    columns: dict[str, list[_ShownCell]] = defaultdict(list)
    held_out = []
    for row, spec in enumerate(specs):
        outcome = outcomes.read(row, spec).value
        if outcome is None:
            continue
        if role_of(spec.split) == "held-out":
            held_out.append(str(outcome))
        for name, value in (spec.context or {}).items():
            columns[name].append(_ShownCell(str(value), str(outcome)))
    for name, cells in columns.items():
        if _tells_the_outcome(cells):
            notes.warn(f'the shown column "{name}" gives the outcome away. Agents will see it in their briefs.')
    if _is_grouped(held_out):
        notes.warn("the rows are grouped by outcome, and their order is public. Shuffle and start anew.")


def _is_grouped(outcomes: list[str]) -> bool:
    """Whether each outcome is one block of rows, and under one in a thousand shuffles would give that."""
    sizes = Counter(outcomes).values()
    changes = [one for one, following in pairwise(outcomes) if one != following]
    if len(changes) >= len(sizes):
        return False
    # lgamma(n + 1) is the logarithm of n!.
    all_orders = lgamma(len(outcomes) + 1) - sum(lgamma(size + 1) for size in sizes)
    grouped_orders = lgamma(len(sizes) + 1)
    return all_orders - grouped_orders > log(1000)


def _tells_the_outcome(cells: list[_ShownCell]) -> bool:
    if len({cell.outcome for cell in cells}) < 2:
        return False
    return _stands_for_it(cells) or _spells_it(cells) or _has_thresholds(cells)


def _stands_for_it(cells: list[_ShownCell]) -> bool:
    """Whether each value always goes with one outcome, and values repeat enough for that to mean something."""
    values = {cell.value for cell in cells}
    outcomes = {cell.outcome for cell in cells}
    if len(set(cells)) > len(values):
        return False
    one_value_for_each = len(values) == len(outcomes) and len(values) < len(cells)
    return one_value_for_each or 3 * len(values) <= len(cells)


def _spells_it(cells: list[_ShownCell]) -> bool:
    return all(value.casefold() in _SPELLINGS.get(outcome, (outcome.casefold(),)) for value, outcome in cells)


def _has_thresholds(cells: list[_ShownCell]) -> bool:
    """Whether the values are numbers, and sorting by them puts each outcome in a range of its own."""
    try:
        ordered = sorted((float(value), outcome) for value, outcome in cells)
    except ValueError:
        return False
    thresholds = 0
    for (low, below), (high, above) in pairwise(ordered):
        if below != above:
            if not low < high:
                return False
            thresholds += 1
    return len(cells) >= _ROWS_FOR_A_THRESHOLD and thresholds == len({cell.outcome for cell in cells}) - 1
