"""What one command is to ask an agent: the splits in their order, and how many cases of each."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ledger.core.state import RunOnSplit, Split
from ledger.running import rounds
from ledger.running.recording import RunRequest, left_to_ask
from ledger.verify.names import is_pattern, splits_matching
from ledger.writer.lookup import Scope
from ledger.writer.session import Session


class Task(NamedTuple):
    split: str
    request: RunRequest
    limit: int | None  # of the cases to ask about

    def only_started(self) -> "Task":
        """For a round that the command does not get to. The run is then open there, so no reveal can overtake it."""
        return Task(self.split, replace(self.request, primary=False), 0)


@dataclass
class Agenda:
    label: str  # the split's name, or the pattern
    tasks: list[Task]
    closed: list[RunOnSplit] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def agenda_of(session: Session, request: RunRequest, split: str | None, limit: int | None) -> Agenda:
    matching = splits_matching(session.state, split)
    if split is None or not is_pattern(session.state, split):
        return Agenda(matching[0].name, [Task(matching[0].name, request, limit)])

    state = session.focus(Scope(splits=rounds.unfinished(request, matching), runs=[request.name]))
    found = rounds.rounds_of(session, request, [each.name for each in matching])
    rounds.explain(session, request, found)
    tasks = [Task(name, request, None) for name in found.to_do]
    if limit is not None:
        shares = _shared_out(limit, request.name, [state.splits[name] for name in found.to_do])
        tasks = [
            task._replace(limit=shares[task.split]) if shares[task.split] else task.only_started() for task in tasks
        ]
    if not tasks:  # it is still held to its pins
        tasks = [Task(found.closed.pop(), request, None).only_started()]
    return Agenda(split, tasks, [state.splits[name].runs[request.name] for name in found.closed], found.passed_over)


def _shared_out(limit: int, name: str, splits: list[Split]) -> Counter[str]:
    """Among the rounds in their order, but all the untried cases before those that have failed."""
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
