"""What one command is to ask an agent: the splits in their order, and how many cases of each."""

from dataclasses import dataclass, field

from ledger.core.state import RunOnSplit
from ledger.running import rounds
from ledger.running.recording import RunRequest
from ledger.verify.names import is_pattern, splits_matching
from ledger.writer.lookup import Scope
from ledger.writer.session import Session


@dataclass
class Agenda:
    label: str  # the split's name, or the pattern
    limits: dict[str, int | None]  # the splits to take on, in order, each with the most cases to ask about
    unanswered: dict[str, int] = field(default_factory=dict)  # of each round, in case it is not reached
    closed: list[RunOnSplit] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def agenda_of(session: Session, request: RunRequest, split: str | None, limit: int | None) -> Agenda:
    matching = splits_matching(session.state, split)
    if split is None or not is_pattern(session.state, split):
        return Agenda(matching[0].name, {matching[0].name: limit})

    state = session.focus(Scope(splits=rounds.unfinished(request, matching), runs=[request.name]))
    found = rounds.rounds_of(session, request, [each.name for each in matching])
    rounds.explain(session, request, found)
    if not found.to_do:  # it is still held to its pins
        found.to_do.append(found.closed.pop())

    untried = {}
    unanswered = {}
    for name in found.to_do:
        run = state.run_on(request.name, name)
        cases = [case for case in state.splits[name].cases if not case.is_voided]
        if run is not None:
            cases = [] if run.is_closed else run.unanswered()
        unanswered[name] = len(cases)
        untried[name] = len([case for case in cases if run is None or case.id not in run.failed_at])
    limits: dict[str, int | None] = dict.fromkeys(found.to_do)
    if limit is not None:
        limits = {**_shared_out(limit, untried, unanswered)} or {found.to_do[0]: 0}
    closed = [state.splits[name].runs[request.name] for name in found.closed]
    return Agenda(split, limits, unanswered, closed, found.passed_over)


def _shared_out(limit: int, untried: dict[str, int], unanswered: dict[str, int]) -> dict[str, int]:
    """Among the rounds, the untried cases first. A round that gets none is left out, so that no run starts there."""
    shares = dict.fromkeys(untried, 0)
    for wanted in (untried, unanswered):
        for name in shares:
            more = min(limit, wanted[name] - shares[name])
            shares[name] += more
            limit -= more
    return {name: share for name, share in shares.items() if share > 0}
