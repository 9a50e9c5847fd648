"""Running an agent over a split, so that every case ends with a prediction or a recorded failure."""

from collections import Counter
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import NamedTuple

from ledger import jsontext
from ledger.core import events as ev
from ledger.core.rules.runs import cannot_be_primary
from ledger.core.state import Case, RunOnSplit, Split
from ledger.errors import InputError, LedgerError
from ledger.results import Notes, Result, zero_counts
from ledger.running import recording
from ledger.running.agent import Agent, Attempt, Failure, Transcript
from ledger.running.attempts import record_attempt
from ledger.running.briefs import Brief, brief_of, in_cutoff_order, warn_of_gaps
from ledger.running.locks import alone
from ledger.running.recording import RunRequest
from ledger.running.redact import Redactor
from ledger.running.searches import OwnSearches, Searcher, warn_of_mixed_corpora
from ledger.running.sources import BudgetSpent, Searching
from ledger.running.workers import WorkerPool
from ledger.text import count, some
from ledger.writer import advice
from ledger.writer.lookup import Scope
from ledger.writer.names import split_named
from ledger.writer.session import Session, decoded
from ledger.writer.workspace import Workspace

_EXECUTOR_WIDTH = 32  # cases at once on an executor that does not say how many workers it has


@dataclass(frozen=True, kw_only=True)
class Workload:
    limit: int | None = None
    concurrency: int | None = None
    executor: Executor | None = None
    searching: Searching | None = None
    max_searches: int | None = None


def run_agent(workspace: Workspace, request: RunRequest, agent: Agent, split: str | None, load: Workload) -> Result:
    counts = zero_counts("committed", "failed", "skipped", "remaining")
    with Session(workspace, detail=not agent.is_baseline) as session:
        split = split_named(session.state, split).name
        with alone(workspace.path, request.name, split) as lock:
            session.focus(_scope(request, agent, split))
            run, todo = _start_or_resume(session, request, agent, split, load)
            counts["skipped"] = len(run.predictions)
            if not agent.is_baseline and request.evidence:
                warn_of_gaps(session.notes, todo, request.evidence, run.started_at)
            agent.add_notes(session.notes)
            session.notes.announce()

            _Runner(session, run, agent, load, counts, wants_primary=request.primary).work_through(todo)

            with session.transaction() as tx:
                run = tx.state.splits[split].runs[request.name]
                if not run.is_closed and not run.unanswered():
                    recording.close(tx, run)
            if run.is_closed:
                lock.remove()
    if not run.is_closed:
        counts["remaining"] = len(run.unanswered())
    _explain(run, request, counts, session.notes)
    return recording.result_of(run, counts, session.notes)


def _scope(request: RunRequest, agent: Agent, split: str) -> Scope:
    """For a base rate it takes every case, since a train split may yet be declared before the run starts."""
    runs = [request.name, *agent.reads_runs]
    return Scope(splits=[split], every_case=agent.reads_training, evidence=not agent.is_baseline, runs=runs)


def _start_or_resume(
    session: Session, request: RunRequest, agent: Agent, split_name: str, load: Workload
) -> tuple[RunOnSplit, list[Case]]:
    """The run, and the cases to ask about now."""
    with session.transaction() as tx:
        split = tx.state.splits[split_name]
        is_resumed = request.name in split.runs
        if not is_resumed and not load.searching and not agent.is_baseline:
            _check_evidence_set(split, request.evidence, session.notes)
        agent.prepare(tx.state, split)
        # On a split that is given away, the rules speak instead, and ask for the flag.
        if not agent.can_be_blind(split) and split.given_away_count == 0:
            request = replace(request, unblinded=True)
        run = recording.begin(tx, request, split, recording.evaluation_mode(request, split))
        todo = [] if run.is_closed else _todo(run, load.limit)
        if is_resumed and todo:
            recording.resume(tx, request, split_name)
        if request.primary and not run.is_primary:
            if finding := cannot_be_primary(run):
                raise advice.refusal(finding, ev.Nominated)
            # The choice is for good, so it waits for an answer: a mistyped model must not use it up.
            if run.predictions or not todo:
                recording.nominate(tx, run)
    return run, todo


def _check_evidence_set(split: Split, evidence: str | None, notes: Notes) -> None:
    """A run with no evidence may be an experiment, but a near miss of a set's name would only waste it."""
    sets = sorted({search.set for case in split.cases for search in case.searches})
    if not sets or evidence in sets:
        return
    if close := get_close_matches(evidence or "", sets, 1):
        raise InputError(f'there is no evidence set "{evidence}". Pass --evidence {close[0]}, or fetch it first.')
    notes.info(f"This run does not use the saved evidence in {some(sets)}, which --evidence would choose.")


def _todo(run: RunOnSplit, limit: int | None) -> list[Case]:
    """`limit` takes untried cases first."""
    cases = in_cutoff_order(run.unanswered())
    if limit is None:
        return cases
    untried_first = sorted(cases, key=lambda case: case.id in run.failed_at)
    return in_cutoff_order(untried_first[:limit])


def _explain(run: RunOnSplit, request: RunRequest, counts: dict[str, int], notes: Notes) -> None:
    if request.primary and not run.is_primary:
        why = f'"{run.split.primary}" is' if run.split.primary else "that takes a prediction"
        notes.warn(f"this run is not the primary one: {why}.")
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'case')} already predicted.")
    if not run.is_closed:
        notes.info(
            f"The run is open, with {count(counts['remaining'], 'case')} unanswered. "
            f"Repeat the command to resume, or give up on them with `ledger close {run.name}`."
        )
    elif unanswered := run.unanswered():
        notes.info(f"The run is closed, so its {count(len(unanswered), 'failure')} cannot be retried.")


class _Asked(NamedTuple):
    case: str
    attempt: Attempt | None  # None leaves the case as it was, for a resume


class _Runner:
    """Asks the agent on worker threads, and records its attempts on the calling one."""

    def __init__(
        self,
        session: Session,
        run: RunOnSplit,
        agent: Agent,
        load: Workload,
        counts: dict[str, int],
        *,
        wants_primary: bool,
    ) -> None:
        self.session = session
        self.run = run
        self.agent = agent
        self.searching = load.searching
        self.counts = counts
        self.wants_primary = wants_primary
        self.executor = None if agent.is_baseline else load.executor
        self.futures: set[Future[Attempt]] = set()
        self.redactor = Redactor()
        self.total = 0
        self.saved: set[str] = set()
        self.causes: Counter[str] = Counter()
        self.first_failure: str | None = None
        self.searches = None
        if load.searching and run.evidence:
            self.searches = OwnSearches(Searcher(session, load.searching, run.evidence), run.name, load.max_searches)
        usual = getattr(self.executor, "_max_workers", _EXECUTOR_WIDTH) if self.executor else agent.concurrency
        self.pool = WorkerPool(self.ask, self.save, load.concurrency or usual, agent.timeout, self.overdue)

    def work_through(self, cases: list[Case]) -> None:
        self.total = len(cases)
        try:
            self.pool.run(cases)
        except KeyboardInterrupt:
            self.save([_Asked(case, failure) for case, failure in self.agent.unfinished().items()])
            raise
        finally:
            self.agent.close()
            for future in list(self.futures):
                with suppress(Exception):
                    future.cancel()
        self.report()

    def report(self) -> None:
        notes = self.session.notes
        if self.causes:
            causes = ", ".join(f"{number:,} {cause}" for cause, number in self.causes.most_common())
            notes.warn(f"failures were recorded ({causes}). First: {self.first_failure}")
        if self.searching:
            self.counts["requests"] = self.searching.meter.sent
        if self.searches is None:
            return
        if self.run.evidence:
            warn_of_mixed_corpora(notes, self.session.state, self.run.evidence)
        if failures := self.searches.failures:
            notes.warn(f"the agent met a failure in {count(len(failures), 'search', 'searches')}. First: {failures[0]}")
        if isinstance(self.searches.fatal, BudgetSpent):
            notes.warn(f"stopped, since {self.searches.fatal.message}")
        elif self.searches.fatal:
            raise self.searches.fatal

    def ask(self, case: Case) -> _Asked:
        evidence = None if self.agent.is_baseline else self.run.evidence
        brief = brief_of(self.session.store, case, evidence, self.run.started_at)
        last_transcript = self.last_transcript(case)
        if self.executor:
            return _Asked(case.id, self.ask_remotely(self.executor, brief, last_transcript))
        if self.searches is None:
            return _Asked(case.id, self.agent.answer(brief, last_transcript))

        attempt = self.agent.answer(self.searches.attach(brief), last_transcript)
        if case.id in self.searches.hindered:
            self.pool.stop()
            usage = attempt.usage if isinstance(attempt, Failure) else attempt.prediction.usage
            if not usage:  # what a model was paid for is always recorded
                return _Asked(case.id, None)  # the fault is not the agent's
        return _Asked(case.id, attempt)

    def last_transcript(self, case: Case) -> Transcript | None:
        if not self.agent.wants_last_transcript or case.id not in self.run.failed_at:
            return None
        store = self.session.store
        _, event = next(decoded(store.events_at([self.run.failed_at[case.id]])))
        name = event["data"].transcript
        return None if name is None else jsontext.loads(store.blob(name))

    def ask_remotely(self, executor: Executor, brief: Brief, last_transcript: Transcript | None) -> Attempt:
        try:
            future = executor.submit(self.agent.answer, brief, last_transcript)
            self.futures.add(future)
            try:
                return future.result()
            finally:
                self.futures.discard(future)
        except LedgerError:
            raise
        except (Exception, CancelledError) as error:
            return Failure("lost", f"no answer came back from the executor: {type(error).__name__}: {error}")

    def overdue(self, case: Case) -> _Asked:
        return _Asked(case.id, Failure("timeout", f"no answer within {self.agent.timeout:g} s"))

    def save(self, results: list[_Asked]) -> None:
        recorded: dict[str, Failure | None] = {}
        with self.session.transaction() as tx:
            run = tx.state.splits[self.run.split.name].runs[self.run.name]
            for name, attempt in results:
                case = tx.state.cases[name]
                # Another process may be resuming the same run, or may have voided the case meanwhile.
                if (
                    attempt is not None
                    and name not in self.saved
                    and name not in run.predictions
                    and not case.is_voided
                ):
                    recorded[name] = record_attempt(tx, run, case, attempt, self.redactor)
            # If it can no longer be primary, these answers are still kept, and the result says what became of it.
            if self.wants_primary and run.predictions and cannot_be_primary(run) is None:
                recording.nominate(tx, run)
        # Only what was committed is counted.
        for name, failure in recorded.items():
            self.saved.add(name)
            if failure is None:
                self.counts["committed"] += 1
            else:
                self.counts["failed"] += 1
                self.causes[failure.cause] += 1
                self.first_failure = self.first_failure or f'"{name}": {failure.message:.300}'
        self.session.workspace.report("Running", len(self.saved), self.total)
