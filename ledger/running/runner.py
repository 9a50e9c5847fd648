"""Running an agent over a split or over rounds, so that every case ends with a prediction or a recorded failure."""

from contextlib import closing
from dataclasses import replace

from ledger.core.state import RunOnSplit
from ledger.errors import LedgerError
from ledger.results import Notes, Result, zero_counts
from ledger.running import recording
from ledger.running.agenda import Agenda, Task, agenda_of
from ledger.running.agent import Agent
from ledger.running.asking import Asking
from ledger.running.limits import BudgetSpent, Spending
from ledger.running.locks import alone, remove_abandoned_scratch
from ledger.running.recording import RunRequest
from ledger.running.starting import Begun, Workload, start_or_resume
from ledger.running.tally import Tally
from ledger.text import count
from ledger.writer.session import Session
from ledger.writer.workspace import Workspace


def run_agent(workspace: Workspace, request: RunRequest, agent: Agent, split: str | None, load: Workload) -> Result:
    counts = zero_counts("committed", "failed", "skipped", "remaining")
    runs: list[RunOnSplit] = []
    remove_abandoned_scratch()
    with Session(workspace, detail=not agent.is_baseline) as session, closing(agent):
        agenda = agenda_of(session, request, split, load.limit)
        tally = Tally(session.notes)
        spending = Spending(load.max_cost, load.stop)
        is_cut_short = False  # by the budget
        for task in agenda.tasks:
            if runs and load.stop.is_set:
                task = task.only_started()
                is_cut_short = True
            with alone(workspace.path, request.name, task.split) as lock:
                try:
                    begun = _begin(session, task, agent, load, is_dry_run=False)
                except LedgerError as error:
                    if runs:
                        error.message += f' That is about "{task.split}". {tally.kept()}'
                    raise
                counts["skipped"] += len(begun.run.predictions)
                wanted = tally.committed + len(begun.cases)
                Asking(begun, load, tally, spending, wants_primary=task.request.primary).work_through()
                is_cut_short = is_cut_short or (load.stop.is_set and tally.committed < wanted)
                run = _closed_if_done(begun)
                if run.is_closed:
                    lock.remove()
            runs.append(run)
            if task.request.primary and not run.is_primary:
                why = f'"{run.split.primary}" is' if run.split.primary else "that takes a prediction"
                session.notes.warn(f'this run is not the primary one of "{task.split}": {why}.')

    tally.warn()
    if isinstance(load.stop.cause, BudgetSpent) and is_cut_short:
        session.notes.warn(f"stopped, since {load.stop.cause.message} {tally.kept()}")
    counts["committed"] = tally.committed
    counts["failed"] = len(tally.causes)
    if load.searching:
        counts["requests"] = load.searching.meter.sent
    counts["remaining"] = _remaining(runs)
    _explain(runs, counts, session.notes)
    result = _result(agenda, runs, counts, session.notes)
    result.details |= {"cost": spending.total, "dry_run": False}
    return result


def _begin(session: Session, task: Task, agent: Agent, load: Workload, *, is_dry_run: bool) -> Begun:
    load = replace(load, limit=task.limit)
    return start_or_resume(session, task.request, agent, task.split, load, is_dry_run=is_dry_run)


def _closed_if_done(begun: Begun) -> RunOnSplit:
    with begun.session.transaction() as tx:
        run = tx.state.splits[begun.run.split.name].runs[begun.run.name]
        recording.close_if_done(tx, run)
    return run


def dry_run(workspace: Workspace, request: RunRequest, agent: Agent, split: str | None, load: Workload) -> Result:
    """What `run_agent` would refuse, or else ask. Nothing is written or sent."""
    counts = zero_counts("committed", "failed", "skipped", "remaining", "requests")
    runs = []
    cases = 0
    first_case = None
    messages = None
    with Session(workspace, detail=not agent.is_baseline) as session:
        agenda = agenda_of(session, request, split, load.limit)
        for task in agenda.tasks:
            begun = _begin(session, task, agent, load, is_dry_run=True)
            runs.append(begun.run)
            cases += len(begun.cases)
            counts["skipped"] += len(begun.run.predictions)
            for case in begun.cases:
                preview = agent.preview(begun.brief(case), begun.earlier_transcripts(case))
                counts["requests"] += preview.requests
                if first_case is None and preview.requests > 0:
                    first_case = case.id
                    messages = preview.messages
    counts["remaining"] = _remaining(runs)
    would = f"{count(counts['requests'], 'request')} about {count(cases, 'case')}"
    session.notes.info(f"A dry run: this would make {would}, searches, repairs and retries apart.")
    result = _result(agenda, runs, counts, session.notes)
    result.details |= {"cost": None, "dry_run": True, "case": first_case, "messages": messages}
    return result


def _remaining(runs: list[RunOnSplit]) -> int:
    return sum(len(recording.left_to_ask(run)) for run in runs if not run.is_closed)


def _explain(runs: list[RunOnSplit], counts: dict[str, int], notes: Notes) -> None:
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'case')} already predicted.")
    if remaining := counts["remaining"]:
        notes.info(
            f"The run is open, with {count(remaining, 'case')} unanswered. "
            f"Repeat the command to resume. If they cannot be answered, `ledger close {runs[0].name}` is for good."
        )
    if failures := sum(len(run.unanswered()) for run in runs if run.is_closed):
        notes.info(f"The run is closed, with {count(failures, 'case')} unanswered for good.")


def _result(agenda: Agenda, runs: list[RunOnSplit], counts: dict[str, int], notes: Notes) -> Result:
    if agenda.closed:
        notes.info(f"Skipped {count(len(agenda.closed), 'round')} on which the run is closed.")
    return recording.result_of(agenda.label, [*agenda.closed, *runs], agenda.passed_over, counts, notes)
