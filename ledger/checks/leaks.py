"""The check for cases that give their own outcomes away: by a column, ids, days, ranges, order, options or copies.

`declare` looks for these patterns in its file. Verification looks again, once the outcomes are revealed. Only exact
patterns count, so that a column which is merely a good predictor draws no warning.

A hint in the questions' own words is not looked for. This finds accidents: whoever knows the outcomes can hide them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from math import lgamma, log
from statistics import StatisticsError, linear_regression, quantiles
from typing import Any, NamedTuple

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel import events as ev
from ledger.kernel.fields import LARGEST
from ledger.kernel.state import Case, RunOnSplit, State, group_name, role_of
from ledger.scoring import baselines
from ledger.scoring.cells import quantity
from ledger.scoring.kinds import KINDS
from ledger.verdict.subject import with_mean_members

_ODDS = 1000  # a pattern is beyond chance if fewer than one in this many shuffles of the outcomes would show it
_DIGITS = re.compile(r"\d+")
_SPELLINGS = {"1.0": ("1", "1.0", "yes", "true"), "0.0": ("0", "0.0", "no", "false")}


class ShownCell(NamedTuple):
    value: str
    outcome: str
    cluster: str


class Leak(NamedTuple):
    problem: str  # what these cases have
    cases: list[Case]
    column: str | None = None

    @classmethod
    def in_column(cls, name: str, cases: list[Case]) -> "Leak":
        return cls(f'an outcome that the column "{name}" gives away', cases, name)


_IN_THE_ORDER = "an outcome that shows in the order in which the cases were declared"
_IN_THE_ID = "an outcome that its id gives away"
_IN_THE_DAY = "an outcome that its `resolves` day gives away"
_IN_THE_OPTIONS = "an outcome that always has the same place among its options"


@check(
    "outcome-shown",
    severity="warning",
    order=70,
    is_a_leak=True,
    clause="the cases themselves give outcomes away",
)
def outcomes_shown(selection: Selection) -> Iterator[Observation]:
    """The cases give their outcomes away: by a shown column, or their ids, days, ranges, order, options or copies."""
    splits = set(selection.splits)
    tags = _tags_within_reach(selection.state, selection.runs)
    by_problem: dict[str, list[tuple[Case, int]]] = defaultdict(list)
    for leak in selection.context.once(_leaks_in):
        for case in leak.cases:
            is_another_runs_tag = leak.column in (case.spec.tags or ()) and leak.column not in tags
            if case.split in splits and (not is_another_runs_tag or leak.column in (case.spec.context or ())):
                by_problem[leak.problem].append((case, case.declared_at))
    for problem, places in by_problem.items():
        yield from about(places, problem)
    twins = selection.context.once(_revealed_twins)
    if not twins:
        return
    for name in selection.run_names:
        runs = [run for run in selection.runs if run.name == name and run.mode == "blind"]
        places = [(case, run.predicted_at[case.id]) for run in runs for case in _told_by_a_twin(run, twins)]
        yield from about(places, f'a copy in another group, which was revealed before "{name}" predicted it')


def _revealed_twins(state: State) -> dict[Case, Case]:
    """Map each scored case to the first one revealed that asks the very same about the same day, in another group."""
    if len(state.splits) < 2:
        return {}
    first: dict[tuple[object, ...], Case] = {}
    twins = {}
    revealed = [case for case in state.cases.values() if case.is_revealed]
    for case in sorted(revealed, key=lambda each: each.outcomes[0].seq):
        spec = case.spec
        twin = first.setdefault((spec.question, spec.resolves or spec.cutoff, repr(spec.context)), case)
        if twin.group is not case.group and twin.split is not case.split and case.counted_outcome() is not None:
            twins[case] = twin
    return twins


def _told_by_a_twin(run: RunOnSplit, twins: Mapping[Case, Case]) -> list[Case]:
    """One wording can stand for different things, such as cities. It does not if the outcomes agree beyond chance."""
    told = [case for case in run.split.cases if case in twins and case.id in run.predictions]
    told = [case for case in told if twins[case].outcomes[0].seq < run.predicted_at[case.id]]
    if any(set(map(str, case.every_outcome())).isdisjoint(map(str, twins[case].every_outcome())) for case in told):
        return []
    outcomes = {twins[case].group: str(case.outcome) for case in told}
    is_seldom_equal = len(set(outcomes.values())) >= _ENOUGH_FOR_AN_ORDER  # as numbers are
    return told if is_seldom_equal or _are_blocks_beyond_chance(list(outcomes.values()), _ODDS) else []


def _tags_within_reach(state: State, runs: Iterable[RunOnSplit]) -> set[str]:
    """A tag is in no brief. But a `column:` baseline can read one, and so can an operator who is not the custodian.

    One that chooses the cases of an analysis tells as much as a column that all of them show.
    """
    if state.separate_custodian is not None:
        return state.tag_names
    read = {baselines.argument_of(run.agent) for run in with_mean_members(runs) if run.agent.kind == baselines.COLUMN}
    return read | {tag for analysis in state.standing_analyses() for tag in analysis.where}


def leaks_in_file(rows: Iterable[tuple[ev.Declared, Any]], *, with_tags: bool) -> Iterator[str]:
    """Yield warnings for whoever declares these cases, each with its outcome, while they can still start anew.

    Tags matter where the outcomes are kept from the operator, who can read the tags in the ledger.
    """
    columns: dict[str, list[ShownCell]] = defaultdict(list)
    tags: dict[str, list[ShownCell]] = defaultdict(list)
    held_out = []
    with_a_range = []
    with_options = []
    for spec, outcome in rows:
        if outcome is None:
            continue
        group = group_name(spec)
        if role_of(spec.split) == "held-out":
            held_out.append((group, outcome))
        if KINDS[spec.kind].has_range:
            with_a_range.append((spec, outcome))
        if spec.options:
            with_options.append((spec, outcome))
        for name, value in (spec.context or {}).items():
            columns[name].append(ShownCell(str(value), str(outcome), spec.cluster or group))
        if with_tags:
            for name, value in (spec.tags or {}).items():
                tags[name].append(ShownCell(value, str(outcome), spec.cluster or group))
    numeric = list(_leaking_numeric_columns(with_a_range, tags))
    for name in [*_leaking_in_a_file(columns), *(name for name in numeric if name not in tags)]:
        yield f'the shown column "{name}" gives the outcome away. Agents will see it in their briefs.'
    for name in [*_leaking_in_a_file(tags), *(name for name in numeric if name in tags)]:
        yield f'the tag "{name}" gives the outcome away, and anyone with this file can read it. Do not hand it on.'
    if _is_sorted_by_outcome(held_out) or _is_sorted_by_number(with_a_range):
        yield "the rows are grouped by outcome, and their order is public. Shuffle and start anew."
    if _has_one_place(with_options):
        yield "the outcome always has the same place among the options, which agents see. Sort them and start anew."


def _leaking_in_a_file(columns: dict[str, list[ShownCell]]) -> Iterator[str]:
    for name, cells in columns.items():
        if _spells_outcome(cells) or _determines_outcome(cells) or _separates_outcomes(cells):
            yield name


def _leaks_in(state: State) -> list[Leak]:
    """Look in the held-out splits, and separately in the dev ones. Training outcomes are no secret from anyone."""
    tags = _tags_within_reach(state, state.runs_on_splits())
    leaks = []
    for role in ("held-out", "dev"):
        splits = [split for split in state.splits.values() if split.role == role]
        leaks += _leaks_among([case for split in splits for case in split.cases], tags, _leaks_in_any_way, _ODDS)
        if len(splits) > 1:
            # This asks for more: in one round of many, a good predictor may well separate the outcomes.
            for split in splits:
                leaks += _leaks_among(split.cases, tags, _determines_outcome_beyond_chance, _ODDS * len(splits))
    for analysis in state.standing_analyses():  # or other cases could be added to hide a pattern among its own
        if analysis.where:
            splits = [split for split in state.held_out() if split.analysis is analysis]
            subset = [case for split in splits for case in split.selected(analysis.where)]
            leaks += _leaks_among(subset, tags, _leaks_in_any_way, _ODDS)
    return leaks


def _leaks_among(
    declared: Sequence[Case], tags: set[str], is_leak: Callable[[Sequence[ShownCell], int], bool], odds: int
) -> list[Leak]:
    cases = [case for case in declared if case.counted_outcome() is not None]
    leaks = _leaks_by({case: case.outcome for case in cases}, tags, is_leak, odds)
    if any(len(case.outcomes) > 1 for case in cases):  # or one correction would hide the pattern
        leaks += _leaks_by({case: case.outcomes[0].value for case in cases}, tags, is_leak, odds)
    return leaks


def _leaks_by(
    outcomes: Mapping[Case, Any], tags: set[str], is_leak: Callable[[Sequence[ShownCell], int], bool], odds: int
) -> list[Leak]:
    cases = list(outcomes)
    leaks = []
    for name, column in _columns(outcomes, tags).items():
        if is_leak(list(column.values()), odds):
            leaks.append(Leak.in_column(name, list(column)))
    if _is_sorted_by_outcome(((case.group, outcome) for case, outcome in outcomes.items()), odds):
        leaks.append(Leak(_IN_THE_ORDER, cases))
    if _ids_name_outcomes(outcomes, odds):
        leaks.append(Leak(_IN_THE_ID, cases))
    if days_separate_outcomes((case.spec, outcome) for case, outcome in outcomes.items()):
        leaks.append(Leak(_IN_THE_DAY, cases))
    with_options = [case for case in cases if case.spec.options]
    if _has_one_place([(case.spec, outcomes[case]) for case in with_options], odds):
        leaks.append(Leak(_IN_THE_OPTIONS, with_options))

    with_a_range = [case for case in cases if case.kind.has_range]
    resolved = [(case.spec, outcomes[case]) for case in with_a_range]
    leaks += [Leak.in_column(name, with_a_range) for name in _leaking_numeric_columns(resolved, tags)]
    if _is_sorted_by_number(resolved):
        leaks.append(Leak(_IN_THE_ORDER, with_a_range))
    return leaks


def days_separate_outcomes(cases: Iterable[tuple[ev.Declared, Any]]) -> bool:
    """Return whether `resolves` sorts the outcomes apart, as it does if it is the day on which a yes really came.

    That needs two outcomes to share a cutoff. Otherwise the world may simply have changed on some day.
    """
    cells = []
    by_cutoff: dict[str, set[str]] = defaultdict(set)
    outcome_of_day: dict[str, str] = {}
    for spec, outcome in cases:
        if spec.resolves is None or KINDS[spec.kind].has_range:
            return False
        text = str(outcome)
        if outcome_of_day.setdefault(spec.resolves, text) != text:  # which an honest study soon shows
            return False
        cells.append(ShownCell(spec.resolves.replace("-", ""), text, spec.cluster or group_name(spec)))
        by_cutoff[spec.cutoff].add(text)
    return any(len(seen) > 1 for seen in by_cutoff.values()) and _separates_outcomes(cells)


def _ids_name_outcomes(outcomes: Mapping[Case, Any], odds: int) -> bool:
    """Return whether the ids, without their digits, are one for each outcome, as "pos-1" and "neg-2" are."""
    outcome_of: dict[str, str] = {}
    for case, outcome in outcomes.items():
        if outcome_of.setdefault(_DIGITS.sub("", case.id), str(outcome)) != str(outcome):
            return False
    once_a_cluster = {(case.cluster, str(outcome)) for case, outcome in outcomes.items()}
    is_one_for_each = len(set(outcome_of.values())) == len(outcome_of)
    return is_one_for_each and _are_blocks_beyond_chance([outcome for _, outcome in once_a_cluster], odds)


def _leaks_in_any_way(cells: Sequence[ShownCell], odds: int) -> bool:
    return _spells_outcome(cells) or _separates_outcomes(cells) or _determines_outcome_beyond_chance(cells, odds)


def _columns(outcomes: Mapping[Case, Any], tags: set[str]) -> dict[str, dict[Case, ShownCell]]:
    columns: dict[str, dict[Case, ShownCell]] = defaultdict(dict)
    for case, outcome in outcomes.items():
        for name, value in context_with_tags(case.spec, tags).items():
            columns[name][case] = ShownCell(str(value), str(outcome), case.cluster)
    return columns


def _is_sorted_by_outcome(cases: Iterable[tuple[object, object]], odds: int = _ODDS) -> bool:
    """Return whether each outcome is one block, beyond chance. Each case is given as its group and its outcome."""
    outcomes: list[str] = []
    seen = set()
    for (_, outcome), _ in groupby(cases):  # one question at several cutoffs counts once
        text = str(outcome)
        if text in seen and text != outcomes[-1]:
            return False
        seen.add(text)
        outcomes.append(text)
    return _are_blocks_beyond_chance(outcomes, odds)


def _has_one_place(cases: Sequence[tuple[ev.Declared, Any]], odds: int = _ODDS) -> bool:
    """Return whether each outcome is as far from the first of its options, or from the last, beyond chance.

    If one label always wins, as "no change" may, its place tells an agent nothing that the label does not.
    """
    from_the_first = {spec.options.index(outcome) for spec, outcome in cases}
    from_the_last = {len(spec.options) - spec.options.index(outcome) for spec, outcome in cases}
    if min(len(from_the_first), len(from_the_last)) != 1:
        return False
    ((commonest, _),) = Counter(outcome for _, outcome in cases).most_common(1)
    choices = {spec.cluster or group_name(spec): len(spec.options) for spec, outcome in cases if outcome != commonest}
    return sum(log(number) for number in choices.values()) > log(odds)


def _are_blocks_beyond_chance(outcomes: Sequence[str], odds: int) -> bool:
    """Return whether a shuffle of these outcomes would rarely put each in one block."""
    sizes = Counter(outcomes).values()
    # lgamma(n + 1) is the logarithm of n!.
    all_orders = lgamma(len(outcomes) + 1) - sum(lgamma(size + 1) for size in sizes)
    orders_in_blocks = lgamma(len(sizes) + 1)
    return all_orders - orders_in_blocks > log(odds)


def _outcomes_once_a_cluster(cells: Sequence[ShownCell]) -> list[str]:
    return [cell.outcome for cell in set(cells)]


def _spells_outcome(cells: Sequence[ShownCell]) -> bool:
    return all(_spells(cell.value, cell.outcome) for cell in cells) and len({cell.outcome for cell in cells}) > 1


def _spells(value: str, outcome: str) -> bool:
    if value.casefold() in _SPELLINGS.get(outcome, (outcome.casefold(),)):
        return True
    try:
        return quantity(value) == float(outcome)
    except ValueError:
        return False


def _determines_outcome(cells: Sequence[ShownCell]) -> bool:
    """Return whether each value always goes with one outcome, and recurs in enough clusters to mean something."""
    outcome_of: dict[str, str] = {}
    for cell in cells:
        if outcome_of.setdefault(cell.value, cell.outcome) != cell.outcome:
            return False
    values = len(outcome_of)
    outcomes = len(set(outcome_of.values()))
    uses = len(set(cells))
    one_value_for_each = values == outcomes and values < uses
    return outcomes > 1 and (one_value_for_each or 3 * values <= uses)


def _determines_outcome_beyond_chance(cells: Sequence[ShownCell], odds: int) -> bool:
    return _determines_outcome(cells) and _are_blocks_beyond_chance(_outcomes_once_a_cluster(cells), odds)


def _separates_outcomes(cells: Sequence[ShownCell]) -> bool:
    """Return whether the values are numbers that sort each outcome into a range of its own, beyond chance."""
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


# Numeric outcomes seldom recur, so the patterns above do not show in them. These do.


_ENOUGH_FOR_A_PLACE = 4  # different outcomes, for the pattern to be no accident
_ENOUGH_FOR_A_LINE = 10
_ENOUGH_FOR_AN_ORDER = 7  # fewer than 1 in 1,000 shuffles of seven are sorted
_ROUNDING = 0.005  # of the outcomes' interquartile range

Resolved = Sequence[tuple[ev.Declared, Any]]  # cases that have a range, in their order, each with its outcome


def _leaking_numeric_columns(cases: Resolved, tags: Collection[str]) -> Iterator[str]:
    """Yield the leaking columns, among the shown ones, these tags, and the range itself."""
    if _ranges_leak(cases):
        yield "low"
    pairs = defaultdict(set)
    for spec, outcome in cases:
        for name, cell in context_with_tags(spec, tags).items():
            if not isinstance(outcome, str) and (number := _number(cell)) is not None:
                pairs[name].add((number, outcome))
    for name, of_column in pairs.items():
        if _lie_on_a_line(sorted(of_column)):
            yield name


def _ranges_leak(cases: Resolved) -> bool:
    """Return whether the ranges were made from the outcomes, so that each outcome has the same place in its own."""
    places = [KINDS[spec.kind].position_in_range(spec, outcome) for spec, outcome in cases]
    rounded = {None if place is None else round(place, 6) for place in places}
    return len(rounded) == 1 and None not in rounded and len({outcome for _, outcome in cases}) >= _ENOUGH_FOR_A_PLACE


def _number(cell: Any) -> float | None:
    try:
        number = quantity(cell)
    except ValueError:
        return None
    return number if number is not None and abs(number) <= LARGEST else None


def _lie_on_a_line(pairs: Sequence[tuple[float, float]]) -> bool:
    """Return whether the pairs lie on a line, as they do if the column is the outcome in another unit.

    Yesterday's value is seldom that close.
    """
    outcomes = [outcome for _, outcome in pairs]
    if len(set(outcomes)) < _ENOUGH_FOR_A_LINE:
        return False
    try:
        slope, intercept = linear_regression([number for number, _ in pairs], outcomes)
    except StatisticsError:  # the column is constant
        return False
    lower, _, upper = quantiles(outcomes)
    return all(abs(slope * number + intercept - outcome) <= _ROUNDING * (upper - lower) for number, outcome in pairs)


def _is_sorted_by_number(cases: Resolved) -> bool:
    """Return whether the cases are in order of outcome.

    A running total rises with its days, so cases that are also in the order of those days do not count.
    """
    numbers = [outcome for _, outcome in cases if not isinstance(outcome, str)]
    days = [spec.resolves or spec.cutoff for spec, _ in cases]
    if len(set(numbers)) < _ENOUGH_FOR_AN_ORDER or not _is_sorted(numbers):
        return False
    return len(set(days)) == 1 or not _is_sorted(days)


def _is_sorted(values: list[Any]) -> bool:
    return values in (sorted(values), sorted(values, reverse=True))


def context_with_tags(spec: ev.Declared, names: Collection[str]) -> Mapping[str, Any]:
    """Return a case's shown columns, with those of its declared tags that have these names."""
    shown = spec.context or {}
    if not names:
        return shown
    return shown | {name: value for name, value in (spec.tags or {}).items() if name in names}
