"""Checks on what could be known of the outcomes before a run, though no rule was broken."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from ledger.checks.registry import CheckScope, Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel.codes import Code
from ledger.kernel.state import Case, State
from ledger.kernel.text import listed
from ledger.verdict import hindsight
from ledger.verdict.claims import why_not_prospective
from ledger.verdict.pooling import run_label
from ledger.verdict.subject import with_mean_members


@check(
    Code.UNBLINDED_RUN,
    severity="warning",
    order=180,
    clause="a run that was free to know the outcomes has a part in it",
)
def unblinded_runs(selection: Selection) -> Iterator[Observation]:
    held_out = [run for run in selection.runs if run.split.role == "held-out"]
    return map(Observation.of, hindsight.unblinded_runs(held_out))


@check(
    "early-outcome",
    severity="warning",
    scope=CheckScope.RECORD,
    order=60,
    clause="{cases} had resolved by the cutoff",
)
def early_outcomes(selection: Selection) -> Iterator[Observation]:
    """An outcome resolved on or before its case's cutoff."""
    places = []
    for case in selection.unvoided_cases:
        if case.outcomes:
            latest = case.outcomes[-1]
            if latest.resolved_on is not None and latest.resolved_on <= case.spec.cutoff:
                places.append((case, latest.seq))
    yield from about(places, "an outcome that resolved on or before the cutoff")


@check("unsealed-outcome", severity="note", scope=CheckScope.RECORD, order=70)
def unsealed_outcomes(selection: Selection) -> Iterator[Observation]:
    """A held-out outcome was not sealed before the first run, and the blind runs are not proved prospective."""
    places = []
    selected = set(selection.splits)
    for split in selection.state.held_out():
        if split not in selected:
            continue
        # Seals matter only for blind runs, and not for one that is known to be earlier than the outcomes.
        if all(why_not_prospective(run, selection.context.times) is None for run in split.blind_runs()):
            continue
        for case in split.cases:
            has_outcome = case.was_sealed or case.is_revealed
            if has_outcome and not case.is_voided and not case.was_sealed_before_any_run:
                places.append((case, case.sealed_at if case.was_sealed else case.revealed_at))
    yield from about(places, "an outcome that was not sealed before the first run")


@check(
    "custody-overridden",
    severity="warning",
    scope=CheckScope.RECORD,
    order=100,
    is_a_leak=True,
    clause="the custodian went on with a history that had lost a reveal",
)
def custody_overrides(selection: Selection) -> Iterator[Observation]:
    """The custodian revealed outcomes in a file that had lost an earlier reveal."""
    for seq, data in selection.state.overrides.items():
        message = f"the custodian revealed on a history that had lost an earlier reveal: {data.reason:.300}"
        yield Observation(message, seq)


@check(
    Code.LATE_FORECAST,
    severity="warning",
    order=100,
    clause="a forecast that was made after the cutoff day counts for {cases}",
)
def late_forecasts(selection: Selection) -> Iterator[Observation]:
    """A `mean:` run is as late as any of its members."""
    return map(Observation.of, hindsight.late_forecasts(selection.state, with_mean_members(selection.runs)))


class LateTraining(NamedTuple):
    cutoff: str  # the first held-out one
    cases: list[Case]


def late_training(state: State, tested: Iterable[Case]) -> LateTraining | None:
    """Return the train and dev cases that resolve after the first cutoff of the held-out cases among `tested`.

    A case that is not revealed yet is judged by its schedule.
    """
    to_learn_from = [case for split in state.train_and_dev() for case in split.cases]
    if not to_learn_from:
        return None
    cutoffs = [case.spec.cutoff for case in tested if case.split.role == "held-out" and not case.is_voided]
    if not cutoffs:
        return None
    first_cutoff = min(cutoffs)
    first_run_at = min((run.started_at for run in state.runs_on_splits()), default=None)  # on any split
    late = []
    for case in to_learn_from:
        if case.voided_at is not None and (first_run_at is None or case.voided_at < first_run_at):
            continue  # voided before any run could learn from it
        if case.reported_day > first_cutoff:
            late.append(case)
    return LateTraining(first_cutoff, late) if late else None


@check(
    "late-training-outcome",
    severity="warning",
    order=90,
    clause="{cases} for training or development resolved after a held-out cutoff",
)
def late_training_outcomes(selection: Selection) -> Iterator[Observation]:
    """A revealed train or dev outcome resolved after the earliest held-out cutoff.

    Voiding that case clears it only if no run has started. `declare` warns of it ahead.
    """
    if late := late_training(selection.state, selection.cases):
        places = [(case, case.revealed_at) for case in late.cases if case.is_revealed]
        yield from about(places, f"a train or dev outcome after the held-out cutoff {late.cutoff}")


@check(
    "practice-cases",
    severity="note",
    order=150,
    clause="the custodian answered {cases} for practice that another key chose",
)
def practice_cases(selection: Selection) -> Iterator[Observation]:
    """A separate custodian revealed train or dev cases that another key declared.

    Those can skew a base rate, or be held-out questions in other words.
    """
    if selection.state.separate_custodian is None or not selection.has_held_out:
        return
    cases = [case for split in selection.state.train_and_dev() for case in split.cases]
    places = [(case, case.revealed_at) for case in cases if case.is_revealed and not case.is_custodians]
    problem = "a train or dev outcome that the custodian revealed, for a question that another key chose"
    yield from about(places, problem)


@check(
    "later-outcomes-seen",
    severity="note",
    order=160,
    clause="later outcomes of another held-out split were known before the run ended",
)
def later_outcomes_seen(selection: Selection) -> Iterator[Observation]:
    """Another held-out split, with outcomes from after a blind run's cutoffs, was revealed before that run ended.

    Rounds that overlap do this honestly. So does tuning on a split called `val`, which is held out.
    """
    if len(selection.state.held_out()) < 2:
        return
    reveals = selection.context.once(_HeldOutReveals)
    runs = []
    for run in selection.ranked_runs:
        if run.mode != "blind" or run.split.role != "held-out" or not run.predicted_at:
            continue
        first_cutoff = min(selection.state.cases[name].spec.cutoff for name in run.predictions)
        if reveals.reach_past(first_cutoff, before=max(run.predicted_at.values())):
            runs.append(run_label(run))
    if runs:
        message = f"held-out outcomes from after their cutoffs were revealed before these runs ended: {listed(runs)}"
        yield Observation(message)


class _HeldOutReveals:
    """The latest day of any held-out outcome that had been revealed, as of each event."""

    def __init__(self, state: State) -> None:
        cases = [case for split in state.held_out() for case in split.cases]
        reveals = sorted((case.revealed_at, case.reported_day) for case in cases if case.revealed_at is not None)
        self._seqs = [seq for seq, _ in reveals]
        self._latest_days = list(accumulate((day for _, day in reveals), max))

    def reach_past(self, day: str, before: int) -> bool:
        revealed = bisect_left(self._seqs, before)
        return revealed > 0 and self._latest_days[revealed - 1] > day
