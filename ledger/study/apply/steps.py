"""What a step of a study file is, and what the steps of one command share."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from ledger.kernel.errors import LedgerError
from ledger.kernel.state import State
from ledger.results import Level, Note, Notes, Result
from ledger.settings.study import ApplySettings
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.study.apply.file import Place, StudyFile
from ledger.study.run import SharedByRuns

Command = Literal["init", "declare", "seal", "fetch", "reveal", "register", "run", "predict", "score"]


class StepReport(TypedDict):
    """What a step did, or in a dry run what it would do."""

    command: Command
    about: str  # its file, evidence set, split or run
    counts: dict[str, int]
    requests: int  # to a model or a paid source. For a real run, 0
    cost: float | None  # in US dollars, or None if that is not known. In a dry run, an estimate


def report(
    command: Command, about: str, counts: dict[str, int], requests: int = 0, cost: float | None = 0.0
) -> StepReport:
    done = {name: number for name, number in counts.items() if number}
    return {"command": command, "about": about, "counts": done, "requests": requests, "cost": cost}


@dataclass
class Context:
    study: StudyFile
    settings: ApplySettings
    shared: SharedByRuns
    notes: Notes = field(default_factory=Notes)
    spent: float = 0.0
    errors_of_entries: list[tuple[Place, LedgerError]] = field(default_factory=list)  # which wait for the other runs

    @property
    def budget_left(self) -> float | None:
        return None if self.settings.max_cost is None else max(0.0, round(self.settings.max_cost - self.spent, 10))

    def tell(self, place: Place, result: Result, *, only_warnings: bool = False) -> None:
        """Pass on a command's notes, in the words of its table. Each is said once, however many steps give it."""
        for note in map(Note.parse, result.notes):
            if note.level is Level.WARNING or not only_warnings:
                self.notes.append(Note(note.level, place.reworded(note.text)))
        self.notes.announce()


class Step:
    place: Place

    def rehearse(self, copy: Workspace) -> StepReport | None:
        """Try the step on the copy. Return what it would do, or None if the ledger is already as it should be."""
        raise NotImplementedError

    def carry_out(self, workspace: Workspace) -> StepReport | None:
        """Do it. Return None if it has to wait for another command, which a note then explains."""
        raise NotImplementedError


def state_of(workspace: Workspace, scope: Scope | None = None) -> State:
    """Read a part of the state. Its blobs cannot be read afterwards."""
    with Session(workspace, scope, writable=False) as session:
        return session.state


def held_out_state(workspace: Workspace) -> State:
    """Read the held-out cases, with their seals."""
    names = [split.name for split in state_of(workspace).held_out()]
    return state_of(workspace, Scope(splits=names, seals=True))


def describe_step(step: StepReport) -> str:
    parts = [f"{number:,} {name.replace('_', ' ')}" for name, number in step["counts"].items()]
    return f"{step['command']} {step['about']}: {', '.join(parts)}".removesuffix(": ")
