"""Checks on numeric cases. A score is a share of the range, so whoever chooses the ranges also scales the score."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from statistics import fmean

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.state import Case, Role, RunOnSplit
from ledger.kernel.text import count
from ledger.scoring.scores import CaseValue, case_scores, scored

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
    """Give the widths, and how much of them the outcomes take up, so that a reader can judge the choice."""
    cases = _scored_cases(selection)
    if not cases:
        return
    widths = [
        case.spec.high - case.spec.low for case in cases if case.spec.high is not None and case.spec.low is not None
    ]
    wide = f"{min(widths):g}" if min(widths) == max(widths) else f"from {min(widths):g} to {max(widths):g}"
    message = f"scaled-wis is a share of each case's range, which its declarer chose: the ranges are {wide} wide"
    places = [place for case in cases if (place := case.kind.position_in_range(case.spec, case.outcome)) is not None]
    if len(places) > 1:
        message += f", and the outcomes lie from {min(places):.1%} to {max(places):.1%} of the way up"
    if with_own_levels := [case for case in cases if case.spec.levels != case.kind.default_levels]:
        message += f"; the levels scale it too, and are not the default ones in {count(len(with_own_levels), 'case')}"
    yield Observation(message)


@check(
    "outside-range",
    severity="note",
    order=40,
    clause="the outcome of {cases} lay outside the range and counts as its end",
)
def outcomes_outside_range(selection: Selection) -> Iterator[Observation]:
    cases = [case for case in _scored_cases(selection) if case.kind.position_in_range(case.spec, case.outcome) is None]
    problem = "an outcome outside the range, which counts as its end"
    if only_by_side := [case for case in cases if isinstance(case.outcome, str)]:
        problem += f" ({len(only_by_side):,} with no number, for which wis can only be too low)"
    yield from about([(case, case.revealed_at) for case in cases], problem)


@check(
    "loose-range",
    severity="warning",
    order=110,
    clause="the score of {cases} is all but zero, perhaps by the choice of ranges",
)
def loose_ranges(selection: Selection) -> Iterator[Observation]:
    """Judge each split alone, and with the others of its role, so that ordinary cases elsewhere hide nothing."""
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
    """A quantile far out in a tail costs almost nothing, so many such levels shrink the mean over them."""
    numeric = _scored_cases(selection)
    cases = [case for case in numeric if _scale(case.spec.levels) < _scale(case.kind.default_levels) / 3]
    problem = "levels so extreme that scores are under a third of what the default ones give"
    yield from about([(case, case.declared_at) for case in cases], problem)


@lru_cache(maxsize=64)
def _scale(levels: tuple[float, ...]) -> float:
    """Return what uniform answers score in expectation, if outcomes are uniform too."""
    return fmean(level * (1 - level) for level in levels)
