"""Asking an agent about its cases, here or on an executor, and saving its attempts."""

from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from ledger.codes import Code
from ledger.core.rules.runs import cannot_be_primary
from ledger.core.state import Case
from ledger.errors import LedgerError, RuleBroken, Unavailable, lacks_files, too_many_files
from ledger.running import recording
from ledger.running.agent import Attempt, Failure, Success, Turn, timed_out
from ledger.running.attempts import failed_after_all, record_attempt
from ledger.running.briefs import Brief
from ledger.running.first_cases import FirstCases
from ledger.running.journal import Journal
from ledger.running.limits import BudgetSpent, Spending
from ledger.running.patience import wait_for_locks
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

    def __init__(self, begun: Begun, load: Workload, tally: Tally, spending: Spending, *, wants_primary: bool) -> None:
        """`tally` and `spending` are the whole command's, which may take on several splits."""
        self._begun = begun
        self._session = begun.session
        self._agent = begun.agent
        self._load = load
        self._stop = load.stop
        self._wants_primary = wants_primary
        self._executor = None if self._agent.is_baseline else load.executor
        self._futures: set[Future[Attempt]] = set()
        self._so_far: dict[str, Failure] = {}  # what has been paid for in the cases under way
        self._secrets = self._agent.secrets()  # it grows, as other processes tell of theirs
        self._redactor = Redactor.of_environment(self._secrets)  # for each reply, which is too often to make it anew
        self._journal = Journal(self._session, begun.run)
        self._first_cases = FirstCases(begun.run, begun.cases, load.stop)
        self._tally = tally
        self._tallied_before = tally.cases
        self._spending = spending
        self._searches = None
        if load.searching and begun.run.evidence:
            searcher = Searcher(self._session, load.searching, begun.run.evidence)
            self._searches = OwnSearches(
                searcher, begun.run.name, load.max_searches, load.stop, self._secrets, can_resume=True
            )
        if not self._agent.keeps_to_timeout:
            self.timeout = self._agent.timeout
        elif self._executor:
            self.timeout = self._agent.timeout + _WAY_BACK
        if self._executor and self._agent.is_model:
            self._stop.grace = inf  # the samples that a worker has bought come back only with its case

    def work_through(self) -> None:
        """If the run stops early, and not for its budget, this raises the cause."""
        if self._executor:
            usual = getattr(self._executor, "_max_workers", _EXECUTOR_WIDTH)
        else:
            usual = self._agent.concurrency
        wait_for_locks(self._session.store, self._stop)
        pool = WorkerPool(self, self._stop, self._load.concurrency or usual)
        try:
            pool.run(self._begun.cases)
        finally:
            self._journal.close()
            for future in list(self._futures):
                with suppress(Exception):
                    future.cancel()

        notes = self._session.notes
        cause = self._stop.cause
        if cause is not None and not isinstance(cause, BudgetSpent):
            self._tally.warn()
            notes.announce()
            lost = sum(max(1, attempt.answers) - self._journal.answers_kept(case) for case, attempt in pool.unsaved)
            pool.fail(self._tally.kept(), lost + (len(self._searches.unsaved) if self._searches else 0))
        if self._searches and self._begun.run.evidence:
            warn_of_mixed_corpora(notes, self._session.state, self._begun.run.evidence)
            if failures := self._searches.failures:
                searches = count(len(failures), "search", "searches")
                notes.warn(f"the agent met a failure in {searches}. First: {failures[0]}")

    def is_holding_back(self) -> bool:
        return self._first_cases.is_in_doubt

    def watch(self) -> None:
        if self._load.cluster is not None:
            self._load.cluster.check(self._stop)
        self._session.workspace.report("Running", self._tally.cases - self._tallied_before, len(self._begun.cases))

    def do(self, job: Case) -> _Asked | None:
        self._first_cases.began(job.id)
        attempt = self._unless_files_change(job)
        if attempt.secrets:
            self._secrets.update(attempt.secrets)
            self._redactor = Redactor.of_environment(self._secrets)
        if isinstance(attempt, Failure) and self._agent.is_model:
            self._keep(job.id, attempt)
        self._so_far.pop(job.id, None)
        if isinstance(attempt, Failure) and attempt.stop is not None:
            self._stop.set(attempt.stop)
        if attempt.answers:
            self._spending.note(job.id, attempt.usage)
        elif isinstance(attempt, Failure):
            self._note_an_unpriced_failure(job.id, attempt)
        self._judge(job.id, attempt)
        if isinstance(attempt, Failure) and attempt.cause == "interrupted" and not attempt.answers:
            return None  # the fault is not the agent's, and nothing was paid for
        return _Asked(job.id, attempt)

    def _judge(self, case: str, attempt: Attempt) -> None:
        if not self._agent.is_baseline:  # which costs nothing
            self._first_cases.ended(case, attempt, self._secrets)

    def _note_an_unpriced_failure(self, case: str, failure: Failure) -> None:
        """A function or a program may have paid before it failed."""
        if not self._agent.is_model and failure.cause != "interrupted":
            self._spending.lose_track(case)

    def _unless_files_change(self, case: Case) -> Attempt:
        """An agent may read its files at any moment, so an answer counts only if they are as pinned afterwards too."""
        if edited := self._edited():
            return edited
        try:
            attempt = self._ask(case)
        except OSError as error:
            if lacks_files(error):
                raise too_many_files() from None
            raise
        edited = self._edited()
        return attempt if edited is None else _overruled(attempt, edited)

    def _edited(self) -> Failure | None:
        changed = self._agent.files.changed() if self._agent.files else None
        if changed is None:
            return None
        advice = "Restore it and repeat the command, or use a new run name."
        error = RuleBroken(Code.RUN_CHANGED, f"{changed} has changed since the run began. {advice}")
        return Failure("interrupted", "a file of the agent's changed", stop=error)

    def _ask(self, case: Case) -> Attempt:
        brief = self._begun.brief(case)
        time_limit = self._agent.timeout if self._executor else None
        turn = Turn(self._begun.earlier_transcripts(case), time_limit, partial(self._keep, case.id))
        if self._executor:
            return self._ask_remotely(self._executor, brief, turn)
        if self._searches is None:
            return self._agent.answer(brief, turn)

        attempt = self._agent.answer(self._searches.attach(brief), turn)
        hindered = self._searches.hindered.pop(case.id, None)
        return attempt if hindered is None else _overruled(attempt, hindered)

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
            self._spending.note(case, so_far.usage)
            try:
                self._journal.keep(case, so_far, self._redactor)
            except Unavailable as error:
                self._stop.set(error)  # the reply is still in memory, and the ledger may yet take it

    def so_far(self, job: Case) -> _Asked | None:
        failure = self._so_far.get(job.id)
        return None if failure is None else _Asked(job.id, failure)

    def overdue(self, job: Case) -> _Asked:
        failure = timed_out(self._agent.timeout)
        self._judge(job.id, failure)
        self._note_an_unpriced_failure(job.id, failure)
        return _Asked(job.id, failure)

    def too_late(self, result: _Asked) -> _Asked | None:
        """The case has failed, but what was paid for is recorded. A model's samples then serve the resume."""
        case, attempt = result
        if not attempt.usage and not (self._agent.is_model and attempt.answers):
            return None
        if isinstance(attempt, Success):
            attempt = failed_after_all(attempt, Failure("timeout", "the answer came after the time limit"))
        return _Asked(case, attempt)

    def save(self, results: list[_Asked]) -> None:
        recorded = []
        redactor = Redactor.of_environment(self._secrets)
        with self._session.transaction() as tx:
            run = tx.state.splits[self._begun.run.split.name].runs[self._begun.run.name]
            for name, attempt in results:
                case = tx.state.cases[name]
                # Another machine may be resuming the same run, or the case may have been voided meanwhile.
                if name in run.predictions or (case.is_voided and not attempt.usage):
                    continue
                if case.is_voided and isinstance(attempt, Success):
                    attempt = failed_after_all(attempt, Failure("interrupted", "the case was voided meanwhile"))
                recorded.append((name, record_attempt(tx, run, case, attempt, redactor) or attempt))
            # If it can no longer be primary, these answers are still kept, and the result says what became of it.
            if self._wants_primary and run.predictions and cannot_be_primary(run) is None:
                recording.nominate(tx, run)
        for name, _ in results:
            self._journal.forget(name)
        for name, attempt in recorded:  # only what was committed is counted
            self._tally.add(name, attempt)


def _overruled(attempt: Attempt, failure: Failure) -> Failure:
    """For an attempt that cannot count, through no fault of the agent's. What it is known to have paid for is kept."""
    if isinstance(attempt, Failure):
        if attempt.stop:
            return attempt
        return replace(attempt, cause=failure.cause, message=failure.message, stop=failure.stop)
    is_paid_for = attempt.usage or "exchanges" in attempt.transcript
    return replace(failed_after_all(attempt, failure) if is_paid_for else failure, secrets=attempt.secrets)
