"""Caveats about what could be known of the outcomes before a run, though no rule was broken."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ledger.checks.caveats.cases import about
from ledger.checks.caveats.shown import ScoreSelection, label
from ledger.checks.duplicates import near_duplicates
from ledger.checks.leaks import Leak
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import Case, State
from ledger.kernel.text import listed
from ledger.verdict.subject import with_the_runs_in_their_means


def outcomes_shown(leaks: Sequence[Leak], shown: ScoreSelection) -> Iterator[Finding]:
    splits = set(shown.splits)
    by_column: dict[str | None, list[tuple[Case, int]]] = defaultdict(list)
    for leak in leaks:
        by_column[leak.column] += [(case, case.declared_at) for case in leak.cases if case.split in splits]
    for column, places in by_column.items():
        if column is None:
            what = "an outcome that shows in the order in which the cases were declared"
        else:
            what = f'an outcome that the column "{column}" gives away'
        yield from about(Code.OUTCOME_SHOWN, places, what)


def leaking_duplicates(state: State) -> list[tuple[Case, Case]]:
    if len(state.splits) < 2:
        return []
    candidates = [case for case in state.cases.values() if case.is_revealed or not case.is_voided]
    return [(first, second) for first, second in near_duplicates(candidates) if _can_leak(first, second)]


def _can_leak(one: Case, other: Case) -> bool:
    """Whether one of two near-duplicates may have given the other away.

    Voiding one of them settles it only if the other was revealed first: the voided one then told nothing new.
    """
    if one.is_voided and other.is_voided:
        return False
    if one.is_voided:
        return not _revealed_before(other, one)
    if other.is_voided:
        return not _revealed_before(one, other)
    return True


def _revealed_before(first: Case, second: Case) -> bool:
    return first.revealed_at is not None and second.revealed_at is not None and first.revealed_at < second.revealed_at


def duplicates(pairs: Sequence[tuple[Case, Case]], shown: ScoreSelection) -> Iterator[Finding]:
    splits = set(shown.splits)
    pairs = [(first, second) for first, second in pairs if first.split in splits or second.split in splits]
    if pairs:
        like, _ = pairs[0]
        what = f'a near-duplicate question in another split, such as that of "{like.id}"'
        yield from about(Code.NEAR_DUPLICATE, [(second, second.declared_at) for _, second in pairs], what)


def late_training_outcomes(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    to_learn_from = [case for split in state.train_and_dev() for case in split.cases]
    if not to_learn_from:
        return
    cutoffs = [case.spec.cutoff for case in shown.cases if case.split.role == "held-out" and not case.is_voided]
    if not cutoffs:
        return
    first_cutoff = min(cutoffs)
    first_run_at = min((run.started_at for run in state.runs_on_splits()), default=None)  # on any split
    places = []
    for case in to_learn_from:
        if case.voided_at is not None and (first_run_at is None or case.voided_at < first_run_at):
            continue  # voided before any run could learn from it
        if case.is_revealed and case.latest_known_day > first_cutoff:
            places.append((case, case.revealed_at))
    what = f"a train or dev outcome after the held-out cutoff {first_cutoff}"
    yield from about(Code.LATE_TRAINING_OUTCOME, places, what)


def late_forecasts(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """A mean is no better than the runs in it."""
    by_run: dict[str, list[tuple[Case, int]]] = defaultdict(list)
    for run in with_the_runs_in_their_means(shown.runs):
        by_run[run.name] += [(state.cases[name], run.predicted_at[name]) for name in run.made_late]
    for name, places in by_run.items():
        yield from about(Code.LATE_FORECAST, places, f'a forecast by "{name}" that was made after the cutoff day')


def practice_cases(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """A custodian who answers the operator's own questions may be telling held-out outcomes in other words."""
    if state.separate_custodian is None or not shown.has_held_out:
        return
    cases = [case for split in state.train_and_dev() for case in split.cases]
    places = [(case, case.revealed_at) for case in cases if case.is_revealed and not case.is_custodians]
    what = "a train or dev outcome that the custodian revealed, for a question that another key chose"
    yield from about(Code.PRACTICE_CASES, places, what)


class HeldOutReveals:
    """How far into the world's calendar the held-out outcomes had reached, at each event."""

    def __init__(self, state: State) -> None:
        cases = [case for split in state.held_out() for case in split.cases]
        reveals = sorted((case.revealed_at, case.latest_known_day) for case in cases if case.revealed_at is not None)
        self._seqs = [seq for seq, _ in reveals]
        self._latest_days = list(accumulate((day for _, day in reveals), max))

    def reach_past(self, day: str, before: int) -> bool:
        revealed = bisect_left(self._seqs, before)
        return revealed > 0 and self._latest_days[revealed - 1] > day


def later_outcomes_seen(state: State, reveals: HeldOutReveals, shown: ScoreSelection) -> Iterator[Finding]:
    """As `late_training_outcomes`, for another held-out split's. Rounds that overlap do this honestly."""
    runs = []
    for run in shown.ranked_runs:
        if run.mode != "blind" or run.split.role != "held-out" or not run.predicted_at:
            continue
        first_cutoff = min(state.cases[name].spec.cutoff for name in run.predictions)
        if reveals.reach_past(first_cutoff, before=max(run.predicted_at.values())):
            runs.append(label(run))
    if runs:
        message = f"held-out outcomes from after their cutoffs were revealed before these runs ended: {listed(runs)}"
        yield Finding(Code.LATER_OUTCOMES_SEEN, message)
