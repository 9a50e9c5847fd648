"""Caveats about numeric cases. A score is a share of the range, so whoever chooses the ranges also scales the score."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from statistics import fmean

from ledger.checks.caveats.cases import about
from ledger.checks.caveats.shown import ScoreSelection
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import Case, Role, RunOnSplit, State
from ledger.kernel.text import count
from ledger.scoring.scores import CaseValue, case_scores, scored

_ALL_BUT_ZERO = 0.002  # about a hundredth of what uniform answers score
_ENOUGH_CASES = 5


def _scored_cases(shown: ScoreSelection) -> list[Case]:
    splits = [split for split in shown.scored_splits if any(kind.has_range for kind in split.seen_kinds)]
    cases = [case for split in splits for case in split.cases if case.kind.has_range]
    return [case for case in cases if case.counted_outcome() is not None]


def scaling(shown: ScoreSelection) -> Iterator[Finding]:
    """It gives the widths, and how much of them the outcomes take up, so that a reader can judge the choice."""
    cases = _scored_cases(shown)
    if not cases:
        return
    widths = [
        case.spec.high - case.spec.low for case in cases if case.spec.high is not None and case.spec.low is not None
    ]
    wide = f"{min(widths):g}" if min(widths) == max(widths) else f"from {min(widths):g} to {max(widths):g}"
    message = f"scaled-wis is a share of each case's range, which its declarer chose: the ranges are {wide} wide"
    places = [place for case in cases if (place := case.kind.place_in_range(case.spec, case.outcome)) is not None]
    if len(places) > 1:
        message += f", and the outcomes lie from {min(places):.1%} to {max(places):.1%} of the way up"
    if with_own_levels := [case for case in cases if case.spec.levels != case.kind.default_levels]:
        message += f"; the levels scale it too, and are not the default ones in {count(len(with_own_levels), 'case')}"
    yield Finding(Code.SCALED, message)


def outside(shown: ScoreSelection) -> Iterator[Finding]:
    cases = [case for case in _scored_cases(shown) if case.kind.place_in_range(case.spec, case.outcome) is None]
    what = "an outcome outside the range, which counts as its end"
    if only_by_side := [case for case in cases if isinstance(case.outcome, str)]:
        what += f" ({len(only_by_side):,} with no number, for which wis can only be too low)"
    return about(Code.OUTSIDE_RANGE, [(case, case.revealed_at) for case in cases], what)


def loose(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """Each split is judged alone, and with the others of its role, so that ordinary cases elsewhere hide nothing."""
    on_split: dict[RunOnSplit, list[CaseValue]] = defaultdict(list)
    for run in shown.ranked_runs:
        for kind in run.split.kinds():
            if kind.has_range:
                on_split[run] += scored(case_scores(run, kind, state.metric(kind)))
    in_role: dict[tuple[str, Role], list[CaseValue]] = defaultdict(list)
    tiny: dict[str, list[Case]] = defaultdict(list)
    for run, scores in on_split.items():
        in_role[run.name, run.split.role] += scores
        tiny[run.name] += _if_mostly_tiny(scores)
    for (name, _), scores in in_role.items():
        tiny[name] += _if_mostly_tiny(scores)
    for name, cases in tiny.items():
        what = f'a score below {_ALL_BUT_ZERO} for "{name}", which may say more of the range than of the run'
        yield from about(Code.LOOSE_RANGE, [(case, case.declared_at) for case in cases], what)


def _if_mostly_tiny(scores: list[CaseValue]) -> list[Case]:
    """An outcome at the very end of its range, such as no rain at all, is often foreseen exactly."""
    tiny = [
        case for case, score in scores if score < _ALL_BUT_ZERO and case.outcome not in (case.spec.low, case.spec.high)
    ]
    return tiny if len(scores) >= _ENOUGH_CASES and len(tiny) > len(scores) / 2 else []


def extreme_levels(shown: ScoreSelection) -> Iterator[Finding]:
    """A quantile far out in a tail costs almost nothing, so many such levels shrink the mean over them."""
    cases = [case for case in _scored_cases(shown) if _scale(case.spec.levels) < _scale(case.kind.default_levels) / 3]
    what = "levels so extreme that scores are under a third of what the default ones give"
    return about(Code.EXTREME_LEVELS, [(case, case.declared_at) for case in cases], what)


@lru_cache(maxsize=64)
def _scale(levels: tuple[float, ...]) -> float:
    """What uniform answers score in expectation, if outcomes are uniform too."""
    return fmean(level * (1 - level) for level in levels)
