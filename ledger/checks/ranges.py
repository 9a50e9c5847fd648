"""Checks on numeric cases. A score is a share of the range, so whoever chooses the ranges also scales the score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from statistics import fmean

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.state import Case, Role, RunOnSplit
from ledger.kernel.text import count, some
from ledger.scoring.scores import CaseValue, case_scores, is_clipped, scored

_NEAR_ZERO = 0.002  # about a hundredth of what uniform answers score
_ENOUGH_CASES = 5


def _scored_cases(selection: Selection) -> list[Case]:
    splits = [split for split in selection.scored_splits if any(kind.has_range for kind in split.seen_kinds)]
    cases = [case for split in splits for case in split.cases if case.kind.has_range]
    return [case for case in cases if case.counted_outcome() is not None]


@check(
    "scaled",
    severity="note",
    order=30,
    clause="numeric scores are scaled by the ranges and levels that came with the cases",
)
def scaling(selection: Selection) -> Iterator[Observation]:
    """Numeric scores are shares of ranges that the declarer chose.

    Give the widths, and how much of them the outcomes take up, so that a reader can judge the choice.
    """
    cases = _scored_cases(selection)
    if not cases:
        return
    widths = [
        case.spec.high - case.spec.low for case in cases if case.spec.high is not None and case.spec.low is not None
    ]
    narrowest, widest = f"{min(widths):,.12g}", f"{max(widths):,.12g}"
    wide = widest if narrowest == widest else f"from {narrowest} to {widest}"
    message = f"scaled-wis is a share of each case's range, which its declarer chose: the ranges are {wide} wide"
    places = [place for case in cases if (place := case.kind.position_in_range(case.spec, case.outcome)) is not None]
    if len(places) > 1:
        message += f", and the outcomes lie from {min(places):.1%} to {max(places):.1%} of the way up"
    if with_own_levels := [case for case in cases if case.spec.levels != case.kind.default_levels]:
        message += f"; the levels scale it too, and are not the default ones in {count(len(with_own_levels), 'case')}"
    yield Observation(message)


@check(
    "outside-range",
    severity="warning",
    order=105,
    clause="the outcome of {cases} lay outside the range, and the score counts it as the range's end",
)
def outcomes_outside_range(selection: Selection) -> Iterator[Observation]:
    """Some numeric outcomes lie outside their ranges, so read the unclipped score."""
    cases = [case for case in _scored_cases(selection) if is_clipped(case)]
    problem = "an outcome outside the range, which scaled-wis counts as its end, so that even a far miss can score 0"
    if only_by_side := [case for case in cases if isinstance(case.outcome, str)]:
        problem += (
            f" ({len(only_by_side):,} with no number, for which wis and the unclipped score can be too low as well)"
        )
    yield from about([(case, case.revealed_at) for case in cases], problem)


@check(
    "interpolated",
    severity="note",
    order=40,
    clause="the forecasts for {cases} lacked some levels, whose quantiles were interpolated",
)
def interpolated_quantiles(selection: Selection) -> Iterator[Observation]:
    """A run's forecasts lacked some of their cases' levels, so those quantiles were interpolated."""
    by_run: dict[str, dict[Case, int]] = defaultdict(dict)
    for run in selection.ranked_runs:
        for case in selection.cases_of([run.split]) if run.interpolated else ():
            if case.id in run.interpolated and not case.is_voided:
                by_run[run.name][case] = run.interpolated[case.id]
    for name, counts in by_run.items():
        first = next(iter(counts))
        seq = first.split.runs[name].predicted_at[first.id]
        yield Observation(
            f'for run "{name}", {describe_interpolation(counts)}', seq, [case.id for case in counts], name
        )


def describe_interpolation(counts: Mapping[Case, int]) -> str:
    """`counts` has the cases whose forecasts lacked levels, each with how many."""
    levels = sum(len(case.spec.levels) for case in counts)
    cases = f"{count(len(counts), 'case')} ({some((case.id for case in counts), 3)})"
    return f"{sum(counts.values()):,} of {levels:,} quantiles were interpolated in {cases}"


@check(
    "loose-range",
    severity="warning",
    order=110,
    clause="the score of {cases} is all but zero, perhaps by the choice of ranges",
)
def loose_ranges(selection: Selection) -> Iterator[Observation]:
    """Most numeric scores are so small that the ranges may be far too wide.

    That is over half of five or more, on one split or all of one role, below 0.002. An outcome at the very end of its
    range, such as no rain, does not count. Judge each split alone, and with the others of its role, so that ordinary
    cases elsewhere hide nothing.
    """
    on_split: dict[RunOnSplit, list[CaseValue]] = defaultdict(list)
    for run in selection.ranked_runs:
        for kind in run.split.kinds():
            if kind.has_range:
                on_split[run] += scored(case_scores(run, kind, selection.state.metric(kind)))
    in_role: dict[tuple[str, Role], list[CaseValue]] = defaultdict(list)
    tiny: dict[str, list[Case]] = defaultdict(list)
    for run, scores in on_split.items():
        in_role[run.name, run.split.role] += scores
        tiny[run.name] += _if_mostly_tiny(scores)
    for (name, _), scores in in_role.items():
        tiny[name] += _if_mostly_tiny(scores)
    for name, cases in tiny.items():
        problem = f'a score below {_NEAR_ZERO} for "{name}", which may say more of the range than of the run'
        yield from about([(case, case.declared_at) for case in cases], problem)


def _if_mostly_tiny(scores: list[CaseValue]) -> list[Case]:
    """Return the cases with tiny scores, if most have one.

    An outcome at the very end of its range, such as no rain at all, is often foreseen exactly, and does not count.
    """
    tiny = [
        case for case, score in scores if score < _NEAR_ZERO and case.outcome not in (case.spec.low, case.spec.high)
    ]
    return tiny if len(scores) >= _ENOUGH_CASES and len(tiny) > len(scores) / 2 else []


@check("extreme-levels", severity="warning", order=120, clause="extreme levels shrink the score of {cases}")
def extreme_levels(selection: Selection) -> Iterator[Observation]:
    """Extreme quantile levels make scores under a third of what the default levels give.

    A quantile far out in a tail costs almost nothing, so many such levels shrink the mean over them.
    """
    numeric = _scored_cases(selection)
    cases = [case for case in numeric if _scale(case.spec.levels) < _scale(case.kind.default_levels) / 3]
    problem = "levels so extreme that scores are under a third of what the default ones give"
    yield from about([(case, case.declared_at) for case in cases], problem)


@lru_cache(maxsize=64)
def _scale(levels: tuple[float, ...]) -> float:
    """Return what uniform answers score in expectation, if outcomes are uniform too."""
    return fmean(level * (1 - level) for level in levels)
