"""The splits that a pattern matches, as the rounds of a tournament: which of them a run takes on, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ledger import jsontext
from ledger.codes import Code
from ledger.core.rules.runs import cannot_be_primary
from ledger.core.state import Split
from ledger.errors import RuleBroken
from ledger.running.recording import RunRequest
from ledger.text import count, some
from ledger.writer.session import Session
from ledger.writer.workspace import today

_MOST_NAMED = 200


@dataclass
class Rounds:
    """Each list is in cutoff order."""

    to_do: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # on which the run has nothing more to record
    passed_over: list[str] = field(default_factory=list)  # on which it can no longer be blind


def unfinished(request: RunRequest, splits: Sequence[Split]) -> list[str]:
    """The splits whose cases `rounds_of` needs."""
    return [split.name for split in splits if request.name not in split.runs or not split.runs[request.name].is_closed]


def rounds_of(session: Session, request: RunRequest, names: Sequence[str]) -> Rounds:
    """The session must have in its scope the cases of those that are `unfinished`."""
    rounds = Rounds()
    for split in sorted((session.state.splits[name] for name in names), key=_first_cutoff):
        run = split.runs.get(request.name)
        if run is None and not request.unblinded and _is_too_late(session, split):
            rounds.passed_over.append(split.name)
        elif run is None or not run.is_closed or (request.primary and cannot_be_primary(run) is None):
            rounds.to_do.append(split.name)
        else:
            rounds.closed.append(split.name)
    return rounds


def _first_cutoff(split: Split) -> str:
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
    if not rounds.passed_over:
        return
    names = some(rounds.passed_over, _MOST_NAMED)
    if not rounds.to_do and not rounds.closed:
        raise RuleBroken(
            Code.LATE_PREDICTION,
            f'run "{request.name}" can no longer be blind on {names}. '
            "Pass --unblinded to record an exploratory run, or name one split to see why.",
        )
    session.notes.info(f"Passed over {count(len(rounds.passed_over), 'round')}, as too late to be blind: {names}.")
    for name in rounds.passed_over:
        split = session.state.splits[name]
        unvoided = [case for case in split.cases if not case.is_voided]
        if not split.runs and split.first_reveal_at is None and 0 < split.given_away_count < len(unvoided):
            session.notes.warn(
                f'"{name}" has no run, since an earlier round gave away {count(split.given_away_count, "case")} of it. '
                f"To go on without those, `ledger void --given-away --split {name} --reason TEXT`."
            )
