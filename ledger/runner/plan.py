"""Planning a run: which splits one command covers, in what order, and how many cases of each.

The splits that a pattern matches are the rounds of a tournament.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.state import RunOnSplit, Split
from ledger.kernel.text import count, some
from ledger.runner.recording import RunRequest, left_to_ask
from ledger.store import advice
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import today
from ledger.verdict.names import is_pattern, splits_matching

MOST_NAMED = 200


@dataclass
class Rounds:
    """The splits that a pattern matches, by what a run can do on them. Each list is in cutoff order."""

    to_do: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # the run is closed there, so nothing more is recorded
    too_late: list[str] = field(default_factory=list)  # to start blind
    voided: list[str] = field(default_factory=list)  # in every case

    @property
    def passed_over(self) -> list[str]:
        return self.too_late + self.voided


def unfinished(request: RunRequest, splits: Sequence[Split]) -> list[str]:
    """Return the splits whose cases `rounds_of` needs."""
    return [split.name for split in splits if request.name not in split.runs or not split.runs[request.name].is_closed]


def rounds_of(session: Session, request: RunRequest, names: Sequence[str]) -> Rounds:
    """Sort the splits into rounds. The session must have in its scope the cases of those that are `unfinished`.

    A new run also covers each earlier round in which nothing has resolved or come due. Its briefs are as of that
    round's cutoff, but an agent that reads the web would know more.
    """
    rounds = Rounds()
    for split in sorted((session.state.splits[name] for name in names), key=first_cutoff):
        run = split.runs.get(request.name)
        if run is not None and run.is_closed:
            rounds.closed.append(split.name)
        elif run is None and all(case.is_voided for case in split.cases):
            rounds.voided.append(split.name)
        elif run is None and not request.unblinded and _is_too_late(session, split):
            rounds.too_late.append(split.name)
        else:
            rounds.to_do.append(split.name)
    return rounds


def first_cutoff(split: Split) -> str:
    return min(case.spec.cutoff for case in split.cases)


def _is_too_late(session: Session, split: Split) -> bool:
    """On other splits than held-out ones, a run is simply unblinded."""
    return split.role == "held-out" and (split.given_away_count > 0 or _was_live_and_has_come_due(session, split))


def _was_live_and_has_come_due(session: Session, split: Split) -> bool:
    """A case that was declared before its event may have resolved since, though no outcome is recorded yet.

    The rules allow such a run, as they do a backtest. But `prospective` could then never be proved of it.
    """
    entry = session.store.entry(split.cases[0].declared_at)
    assert entry, "the session has read it"
    declared_on = jsontext.loads(entry)["time"][:10]
    now = today()
    for case in split.cases:
        if not case.is_excused and case.is_scheduled_after(declared_on) and not case.is_scheduled_after(now):
            return True
    return False


def explain(session: Session, request: RunRequest, rounds: Rounds) -> None:
    """Name what is passed over. If that is every round, the command has failed."""
    notes = session.notes
    too_late = some(rounds.too_late, MOST_NAMED)
    if not rounds.to_do and not rounds.closed:
        if not rounds.too_late:
            raise InputError(f"every case of {some(rounds.voided)} is voided. Declare another round.")
        raise RuleBroken(
            Code.LATE_PREDICTION,
            f'run "{request.name}" can no longer be blind on {too_late}. '
            "Pass --unblinded to record an exploratory run, or name one split to see why.",
        )
    if rounds.too_late:
        notes.info(f"Passed over {count(len(rounds.too_late), 'round')}, as too late to be blind: {too_late}.")
    if rounds.voided:
        notes.info(f"Passed over the rounds in which every case is voided: {some(rounds.voided, MOST_NAMED)}.")
    # A choice that is made now would need a new time stamp, which may be too late for an earlier round.
    not_primary = [name for name in rounds.closed if session.state.splits[name].primary != request.name]
    if request.primary and not_primary:
        notes.warn(
            f"--primary leaves alone the rounds on which the run is closed, so it is not the primary run of "
            f"{some(not_primary)}. To make it that, name one with --split."
        )
    for name in rounds.too_late:
        split = session.state.splits[name]
        if command := advice.void_command(split, request.name):
            notes.warn(
                f'"{name}" has no run, since an earlier round gave away {count(split.given_away_count, "case")} of it. '
                f"To go on without those for good, {command}."
            )


class PlannedSplit(NamedTuple):
    split: str
    request: RunRequest
    limit: int | None  # of the cases to ask about

    def only_started(self) -> "PlannedSplit":
        """Plan to ask nothing, for a round that the command does not reach.

        The run is then open there, so no reveal can overtake it.
        """
        return PlannedSplit(self.split, replace(self.request, primary=False), 0)


@dataclass
class RunPlan:
    label: str  # the split's name, or the pattern
    splits: list[PlannedSplit]
    closed: list[RunOnSplit] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def plan_run(session: Session, request: RunRequest, split: str | None, limit: int | None) -> RunPlan:
    matching = splits_matching(session.state, split)
    if split is None or not is_pattern(session.state, split):
        return RunPlan(matching[0].name, [PlannedSplit(matching[0].name, request, limit)])

    state = session.focus(Scope(splits=unfinished(request, matching), runs=[request.name]))
    found = rounds_of(session, request, [each.name for each in matching])
    explain(session, request, found)
    splits = [PlannedSplit(name, request, None) for name in found.to_do]
    if limit is not None:
        shares = _divide_limit(limit, request.name, [state.splits[name] for name in found.to_do])
        splits = [
            planned._replace(limit=shares[planned.split]) if shares[planned.split] else planned.only_started()
            for planned in splits
        ]
    if not splits:  # it is still held to its pins
        splits = [PlannedSplit(found.closed.pop(), request, None).only_started()]
    return RunPlan(split, splits, [state.splits[name].runs[request.name] for name in found.closed], found.passed_over)


def _divide_limit(limit: int, name: str, splits: list[Split]) -> Counter[str]:
    """Divide a limit among the rounds in their order, with all the untried cases before those that have failed."""
    untried = []
    failed = []
    for split in splits:
        run = split.runs.get(name)
        for case in split.cases if run is None else left_to_ask(run):
            if case.is_voided:
                continue
            if run is not None and case.id in run.failed_at:
                failed.append(split.name)
            else:
                untried.append(split.name)
    return Counter((untried + failed)[:limit])
