"""Caveats about numeric cases. A score is a share of the range, so whoever chooses the ranges also scales the score."""

from collections import defaultdict
from collections.abc import Iterator

from ledger.codes import Code
from ledger.core import scoring
from ledger.core.scoring import CaseValue
from ledger.core.state import Case, State
from ledger.errors import Finding
from ledger.verify.caveats.cases import about
from ledger.verify.caveats.shown import Shown

_ALL_BUT_ZERO = 0.002  # about a hundredth of what uniform answers score
_ENOUGH_CASES = 5


def _scored_cases(shown: Shown) -> list[Case]:
    splits = [split for split in shown.scored_splits if any(kind.has_range for kind in split.seen_kinds)]
    cases = [case for split in splits for case in split.cases if case.kind.has_range]
    return [case for case in cases if case.counted_outcome() is not None]


def scaling(shown: Shown) -> Iterator[Finding]:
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
    yield Finding(Code.SCALED, message)


def outside(shown: Shown) -> Iterator[Finding]:
    cases = [case for case in _scored_cases(shown) if case.kind.place_in_range(case.spec, case.outcome) is None]
    what = "an outcome outside the range, which counts as its end"
    if only_by_side := [case for case in cases if isinstance(case.outcome, str)]:
        what += f" ({len(only_by_side):,} with no number, for which wis can only be too low)"
    return about(Code.OUTSIDE_RANGE, [(case, case.revealed_at) for case in cases], what)


def loose(state: State, shown: Shown) -> Iterator[Finding]:
    """Ranges that are vast or that miss the outcomes do this, and so do levels that are nearly all extreme."""
    by_run: dict[str, list[CaseValue]] = defaultdict(list)
    for run in shown.ranked_runs:
        for kind in run.split.kinds():
            if kind.has_range:
                by_run[run.name] += scoring.scored(scoring.case_scores(run, kind, state.metric(kind)))
    for name, scores in by_run.items():
        tiny = [(case, case.declared_at) for case, score in scores if score < _ALL_BUT_ZERO]
        if len(scores) >= _ENOUGH_CASES and len(tiny) > len(scores) / 2:
            what = f'a score below {_ALL_BUT_ZERO} for "{name}", which may say more of the range than of the run'
            yield from about(Code.LOOSE_RANGE, tiny, what)
