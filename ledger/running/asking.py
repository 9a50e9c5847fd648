"""Asking an agent about its cases, here or on an executor, and saving its attempts."""

from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ledger.core.rules.runs import cannot_be_primary
from ledger.core.state import Case
from ledger.errors import LedgerError
from ledger.running import recording
from ledger.running.agent import Attempt, Failure, Success, Turn
from ledger.running.attempts import failed_after_all, record_attempt
from ledger.running.briefs import Brief
from ledger.running.first_cases import FirstCases
from ledger.running.limits import BudgetSpent, Spending
from ledger.running.redact import Redactor
from ledger.running.searches import OwnSearches, Searcher, warn_of_mixed_corpora
from ledger.running.starting import Begun, Workload
from ledger.running.tally import Tally
from ledger.running.workers import Work, WorkerPool
from ledger.text import count

_EXECUTOR_WIDTH = 32  # cases at once on an executor that does not say how many workers it has
_WAY_BACK = 5  # seconds for a worker that keeps to the time limit to send what it has


class _Asked(NamedTuple):
    case: str
    attempt: Attempt


class Asking(Work[Case, _Asked]):
    noun = "case"

    def __init__(self, begun: Begun, load: Workload, *, wants_primary: bool) -> None:
        self._begun = begun
        self._session = begun.session
        self._agent = begun.agent
        self._load = load
        self._stop = load.stop
        self._wants_primary = wants_primary
        self._executor = None if self._agent.is_baseline else load.executor
        self._futures: set[Future[Attempt]] = set()
        self._so_far: dict[str, Failure] = {}  # what has been paid for in the cases under way
        self._redactor = Redactor()
        self._first_cases = FirstCases(begun.run, begun.cases, load.stop)
        self.tally = Tally(self._session.notes)
        self.spending = Spending(load.max_cost, load.stop)
        self._searches = None
        if load.searching and begun.run.evidence:
            searcher = Searcher(self._session, load.searching, begun.run.evidence)
            self._searches = OwnSearches(searcher, begun.run.name, load.max_searches, load.stop)
        if not self._agent.keeps_to_timeout:
            self.timeout = self._agent.timeout
        elif self._executor:
            self.timeout = self._agent.timeout + _WAY_BACK

    def work_through(self) -> None:
        """If the run stops early, and not for its budget, this raises the cause."""
        if self._executor:
            usual = getattr(self._executor, "_max_workers", _EXECUTOR_WIDTH)
        else:
            usual = self._agent.concurrency
        pool = WorkerPool(self, self._stop, self._load.concurrency or usual)
        try:
            pool.run(self._begun.cases)
        finally:
            self._agent.close()
            for future in list(self._futures):
                with suppress(Exception):
                    future.cancel()

        notes = self._session.notes
        self.tally.warn()
        cause = self._stop.cause
        if cause is not None and not isinstance(cause, BudgetSpent):
            notes.announce()
            lost = sum(max(1, asked.attempt.answers) for asked in pool.unsaved)
            pool.fail(self.tally.kept(), lost + (self._searches.lost if self._searches else 0))
        if cause is not None and self.tally.committed < len(self._begun.cases):
            notes.warn(f"stopped, since {cause.message} {self.tally.kept()}")
        if self._searches and self._begun.run.evidence:
            warn_of_mixed_corpora(notes, self._session.state, self._begun.run.evidence)
            if failures := self._searches.failures:
                searches = count(len(failures), "search", "searches")
                notes.warn(f"the agent met a failure in {searches}. First: {failures[0]}")

    def watch(self) -> None:
        if self._load.cluster is not None:
            self._load.cluster.check(self._stop)
        self._session.workspace.report("Running", self.tally.cases, len(self._begun.cases))

    def do(self, job: Case) -> _Asked | None:
        attempt = self._ask(job)
        self._so_far.pop(job.id, None)
        if isinstance(attempt, Failure) and attempt.stop is not None:
            self._stop.set(attempt.stop)
        if attempt.answers:
            self.spending.note(job.id, attempt.usage)
        self._first_cases.note(job.id, attempt)
        if isinstance(attempt, Failure) and attempt.cause == "interrupted" and not attempt.answers:
            return None  # the fault is not the agent's, and nothing was paid for
        return _Asked(job.id, attempt)

    def _ask(self, case: Case) -> Attempt:
        brief = self._begun.brief(case)
        time_limit = self._agent.timeout if self._executor else None
        turn = Turn(self._begun.last_transcript(case), time_limit, partial(self._keep, case.id))
        if self._executor:
            return self._ask_remotely(self._executor, brief, turn)
        if self._searches is None:
            return self._agent.answer(brief, turn)

        attempt = self._agent.answer(self._searches.attach(brief), turn)
        if case.id not in self._searches.hindered:
            return attempt
        # It lacked a search, through no fault of its own. Only what it is known to have paid for is recorded.
        hindered = Failure("interrupted", "a search stopped the run")
        if isinstance(attempt, Failure):
            return Failure(hindered.cause, attempt.message, attempt.transcript, attempt.usage, attempt.answers)
        return failed_after_all(attempt, hindered) if attempt.usage else hindered

    def _ask_remotely(self, executor: Executor, brief: Brief, turn: Turn) -> Attempt:
        try:
            future = executor.submit(self._agent.answer, brief, turn)
            self._futures.add(future)
            try:
                return future.result()
            finally:
                self._futures.discard(future)
        except LedgerError:
            raise
        except (Exception, CancelledError) as error:
            if self._load.cluster is not None:
                self._load.cluster.check(self._stop)  # before a dead one has lost every case
            return Failure("lost", f"no answer came back from the executor: {type(error).__name__}: {error}")

    def _keep(self, case: str, so_far: Failure) -> None:
        if so_far.answers:
            self._so_far[case] = so_far
            self.spending.note(case, so_far.usage)

    def so_far(self, job: Case) -> _Asked | None:
        failure = self._so_far.get(job.id)
        return None if failure is None else _Asked(job.id, failure)

    def overdue(self, job: Case) -> _Asked:
        return _Asked(job.id, Failure("timeout", f"no answer within {self._agent.timeout:g} s"))

    def too_late(self, result: _Asked) -> _Asked | None:
        """The case has failed, but what was paid for is recorded. A model's samples then serve the resume."""
        case, attempt = result
        if not attempt.usage and not (self._agent.wants_last_transcript and attempt.answers):
            return None
        if isinstance(attempt, Success):
            attempt = failed_after_all(attempt, Failure("timeout", "the answer came after the time limit"))
        return _Asked(case, attempt)

    def save(self, results: list[_Asked]) -> None:
        recorded = []
        holding = count(sum(max(1, asked.attempt.answers) for asked in results), "answer")
        with self._session.patient_transaction(holding, lambda: self._stop.is_urgent) as tx:
            run = tx.state.splits[self._begun.run.split.name].runs[self._begun.run.name]
            for name, attempt in results:
                case = tx.state.cases[name]
                # Another machine may be resuming the same run, or the case may have been voided meanwhile.
                if name not in run.predictions and not case.is_voided:
                    recorded.append((name, record_attempt(tx, run, case, attempt, self._redactor) or attempt))
            # If it can no longer be primary, these answers are still kept, and the result says what became of it.
            if self._wants_primary and run.predictions and cannot_be_primary(run) is None:
                recording.nominate(tx, run)
        for name, attempt in recorded:  # only what was committed is counted
            self.tally.add(name, attempt)
