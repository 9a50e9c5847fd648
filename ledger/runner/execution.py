"""Asking an agent about its cases, in this process or on an executor, and recording each attempt.

`CaseRunner` does that for one run on one split. `AttemptSummary` counts what a command has recorded, for its report to
the user. `CircuitBreaker` stops a run that fails in the same way from the start, before it has failed every case.
"""

import re
import threading
from collections import Counter
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import NamedTuple

from ledger.agents.base import Agent, Attempt, Failure, Success, Transcript, Turn, timed_out
from ledger.agents.briefs import Brief, brief_of
from ledger.agents.memory import MEMORY_VARIABLE, CaseMemory
from ledger.evidence.source import Sources
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import LedgerError, RuleBroken, Unavailable
from ledger.kernel.rules.primary import cannot_be_primary
from ledger.kernel.state import Case, RunOnSplit
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.runner import recording
from ledger.runner.budget import Spending
from ledger.runner.cluster import DaskCluster
from ledger.runner.journal import Journal
from ledger.runner.lookups import RunLookups
from ledger.runner.memory import RunMemory, with_memory
from ledger.runner.recording import as_failure, record_attempt
from ledger.runner.reuse import ReusableReplies
from ledger.runner.workers import Work, WorkerPool
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor
from ledger.settings.runs import RunSettings
from ledger.stopping import BudgetSpent, Stop, is_out_of_files, too_many_files
from ledger.store.retry import wait_for_locks
from ledger.store.session import Session

_FAILURES_TO_TRIP = 5  # similar failures, with no answer
_DEFAULT_EXECUTOR_WORKERS = 32  # for an executor that does not say how many it has
_RETURN_GRACE = 5  # seconds after the time limit for a remote worker to send back what it has


@dataclass(frozen=True)
class RunContext:
    """One command's settings, and what has been opened for them."""

    settings: RunSettings
    stop: Stop
    sources: Sources
    cluster: DaskCluster | None
    budget: float | None  # in US dollars, at which it stops

    @cached_property
    def spending(self) -> Spending:
        return Spending(self.budget, self.stop)

    @property
    def executor(self) -> Executor | None:
        return self.settings.executor if self.cluster is None else self.cluster.executor


class StartedRun(NamedTuple):
    """A run, and the cases to ask its agent about now."""

    session: Session
    agent: Agent
    run: RunOnSplit
    cases: list[Case]
    transcripts: dict[str, list[str]]  # for each case that has failed, the hashes of its transcripts
    reusable: ReusableReplies

    def brief(self, case: Case) -> Brief:
        return brief_of(self.session.store, case, [] if self.agent.is_baseline else self.run.briefed(case))

    def earlier_transcripts(self, case: Case) -> list[Transcript]:
        if not self.agent.is_model:
            return []
        return [jsontext.loads(self.session.store.blob(name)) for name in self.transcripts.get(case.id, [])]


class AttemptSummary:
    """Counts the attempts that a command has recorded, and words the notes about them."""

    def __init__(self, run: str, notes: Notes) -> None:
        self._run = run
        self.committed = 0
        self.reused = 0  # the predictions that rest on another run's replies
        self.sources: dict[str, None] = {}  # an ordered set of those runs
        self.causes: dict[str, str] = {}  # the cause of each failure, by case
        self._notes = notes
        self._first_failure: str | None = None
        self._answers_in_failures = 0
        self._unknown_keys: dict[str, None] = {}  # an ordered set
        self._announced: set[str] = set()

    @property
    def cases(self) -> int:
        return self.committed + len(self.causes)

    def add(self, case: str, attempt: Attempt) -> None:
        if isinstance(attempt, Failure):
            self.causes[case] = attempt.cause
            self._answers_in_failures += attempt.answers
            if self._first_failure is None and attempt.cause != "interrupted":
                self._first_failure = f'"{case}": {attempt.message:.800}'
            return
        self.committed += 1
        if attempt.prediction.reused:
            self.reused += 1
            self.sources.update(dict.fromkeys(attempt.prediction.reused))
        self._unknown_keys.update(dict.fromkeys(attempt.unknown_keys))
        for tell, text in ((self._notes.info, attempt.note), (self._notes.warn, attempt.warning)):
            if text is not None and text not in self._announced:
                self._announced.add(text)
                tell(text)
                self._notes.announce()

    def warn(self) -> None:
        if self._first_failure is not None:
            causes = ", ".join(f"{number:,} {cause}" for cause, number in Counter(self.causes.values()).most_common())
            self._notes.warn(f'failures were recorded ({causes}) for "{self._run}". First: {self._first_failure}')
            if f"KeyError: '{MEMORY_VARIABLE}'" in self._first_failure:
                self._notes.warn(f"an agent has {MEMORY_VARIABLE} only in a run with --memory.")
        if self._unknown_keys:
            keys = Redactor.of_environment().text(some(self._unknown_keys, 10))
            self._notes.warn(
                f"the agent's answers have {keys}, kept only in their transcripts. Beside the "
                "prediction, an answer may have confidence, rationale, cites, model (a name), usage (input and output "
                "tokens) and transcript."
            )

    def kept(self) -> str:
        """Return the sentence that tells the user what a stopped command has saved."""
        kept = count(self.committed, "prediction")
        if self._answers_in_failures:
            kept += f", and {count(self._answers_in_failures, 'answer')} about cases that are not finished"
        return f"Kept {kept}."


_STATUS = re.compile(r"(HTTP|exit status) \d+")
_EXCEPTION = re.compile(r"(?P<type>\w+): .*(?P<place> \(\S+:\d+ in \S+\))", re.DOTALL)


class _SimilarFailures:
    """Counts failures by fingerprint. They are cleared by any sign that the cases are at fault, and not the run."""

    def __init__(self, threshold: int, exempt: set[str]) -> None:
        self._threshold = threshold
        self._exempt = exempt
        self._fingerprints: Counter[str] = Counter()
        self.is_cleared = False
        self.suspect: Failure | None = None  # an example of the failure that reached the threshold

    @property
    def is_suspicious(self) -> bool:
        return self.suspect is not None and not self.is_cleared

    @property
    def most(self) -> int:
        return max(self._fingerprints.values())

    def add(self, case: str, failure: Failure) -> None:
        if case not in self._exempt:
            fingerprint = _fingerprint(failure.message)
            self._fingerprints[fingerprint] += 1
            if self._fingerprints[fingerprint] >= self._threshold:
                self.suspect = failure


class CircuitBreaker:
    """Stops a run whose server rejects every request, or whose agent has a bug that fails every case.

    Failures come back sooner than answers. So once enough of them are similar, no new case starts, and the cases in
    flight decide: the run stops only if none of those gets an answer.
    """

    def __init__(self, run: RunOnSplit, cases: list[Case], stop: Stop) -> None:
        self._refusals = _SimilarFailures(min(_FAILURES_TO_TRIP, len(cases)), set())
        if run.predictions:
            # Such requests have been accepted before. Cases that fail again, or are few, are then at fault themselves.
            self._refusals = _SimilarFailures(_FAILURES_TO_TRIP, set(run.failed_at))
        self._bugs = _SimilarFailures(_FAILURES_TO_TRIP, set(run.failed_at))
        self._stop = stop
        self._lock = threading.Lock()
        self._in_flight: set[str] = set()

    @property
    def is_suspicious(self) -> bool:
        return self._refusals.is_suspicious or self._bugs.is_suspicious

    def began(self, case: str) -> None:
        self._in_flight.add(case)

    def ended(self, case: str, attempt: Attempt, secrets: Secrets) -> None:
        with self._lock:
            self._in_flight.discard(case)
            if attempt.answers:
                self._refusals.is_cleared = True
            if isinstance(attempt, Success):
                self._bugs.is_cleared = True
            elif attempt.is_lasting and not attempt.answers:
                self._refusals.add(case, attempt)
            elif attempt.cause in ("exception", "invalid"):
                self._bugs.add(case, attempt)
            if self.is_suspicious and not self._in_flight:
                self._stop.set(self._error(Redactor.of_environment(secrets)))

    def _error(self, redactor: Redactor) -> Unavailable:
        similar = self._refusals if self._refusals.is_suspicious else self._bugs
        assert similar.suspect, "the breaker has tripped"
        cases = count(similar.most, "case")
        said = redactor.message(similar.suspect.message).rstrip(".")[:1000]
        if similar is self._refusals:
            problem = f"the server answered no case, and turned down {cases} with {said}."
            advice = (
                "Fix the server or its address and repeat the command, or fix --config under a new run name. "
                "If only these cases are at fault, --limit takes the others first."
            )
        else:
            problem = f"the agent answered no case, and failed {cases} with {said}."
            advice = (
                "Fix the agent. Under `ledger apply` or on a dev split it then runs as a new version, and otherwise "
                "it needs a new name. "
                "If only these cases are at fault, or the fault lay outside its files, repeat the command."
            )
        return Unavailable(Code.NO_SERVICE, f"{problem} {advice}")


def _fingerprint(message: str) -> str:
    """Return an exception's type and place, or else the last line without what may be a count or a request id."""
    if raised := _EXCEPTION.fullmatch(message):
        return raised["type"] + raised["place"]
    status = _STATUS.match(message)
    last_line = message.strip().rpartition("\n")[2]
    words = [word for word in last_line.split() if not re.search(r"\d|\w{16}", word)]
    return " ".join([status[0] if status else "", *words])


class _CaseResult(NamedTuple):
    case: str
    attempt: Attempt


class CaseRunner(Work[Case, _CaseResult]):
    """Runs the agent on each case of a started run, several at a time, and records the attempts."""

    noun = "case"

    def __init__(
        self,
        started: StartedRun,
        context: RunContext,
        summary: AttemptSummary,
        *,
        wants_primary: bool,
    ) -> None:
        """`summary` is the whole command's, which may cover several splits."""
        self._started = started
        self._session = started.session
        self._agent = started.agent
        self._context = context
        self._stop = context.stop
        self._wants_primary = wants_primary
        self._executor = context.executor
        self._futures: set[Future[Attempt]] = set()
        self._paid_so_far: dict[str, Failure] = {}  # what has been paid for in the cases in flight
        self._secrets = self._agent.secrets()  # grows as other processes report theirs
        self._redactor = Redactor.of_environment(self._secrets)  # cached, since every reply needs it
        self._journal = Journal(self._session, started.run)
        self._breaker = CircuitBreaker(started.run, started.cases, context.stop)
        self._summary = summary
        self._counted_before = summary.cases
        self._spending = context.spending
        self._lookups = None
        if context.sources:
            run = self._session.state.runs[started.run.name]
            limit = context.settings.max_searches
            self._lookups = RunLookups(
                self._session,
                run,
                context.sources,
                limit,
                context.stop,
                self._secrets,
                may_defer=not self._agent.is_model,
            )
        self._memory = RunMemory(self._session, started.run) if started.run.agent.memory else None
        self.is_sequential = self._memory is not None
        if not self._agent.enforces_timeout:
            self.timeout = self._agent.timeout
        elif self._executor:
            self.timeout = self._agent.timeout + _RETURN_GRACE
        if self._executor and self._agent.is_model:
            self._stop.grace = inf  # the samples that a worker has bought come back only with its case

    def run(self) -> None:
        """Run every case. If the run stops early for any reason but its budget, raise that reason."""
        if self._executor:
            usual = getattr(self._executor, "_max_workers", _DEFAULT_EXECUTOR_WORKERS)
        else:
            usual = self._agent.concurrency
        wait_for_locks(self._session.store, self._stop)
        pool = WorkerPool(self, self._stop, self._context.settings.concurrency or usual)
        try:
            pool.run(self._started.cases)
        finally:
            self._journal.close()
            for future in list(self._futures):
                with suppress(Exception):
                    future.cancel()

        cause = self._stop.cause
        if cause is not None and not isinstance(cause, BudgetSpent):
            self._summary.warn()
            self._session.notes.announce()
            lost = sum(max(1, attempt.answers) - self._journal.answers_kept(case) for case, attempt in pool.unsaved)
            pool.fail(self._summary.kept(), lost + (len(self._lookups.unsaved) if self._lookups else 0))
        if self._lookups:
            self._lookups.warn()

    def is_holding_back(self) -> bool:
        return self._breaker.is_suspicious

    def watch(self) -> None:
        if self._context.cluster is not None:
            self._context.cluster.check(self._stop)
        self._session.workspace.report("Running", self._summary.cases - self._counted_before, len(self._started.cases))

    def do(self, job: Case) -> _CaseResult | None:
        self._breaker.began(job.id)
        attempt = self._ask_with_files_unchanged(job)
        if attempt.secrets:
            self._secrets.update(attempt.secrets)
            self._redactor = Redactor.of_environment(self._secrets)
        if isinstance(attempt, Failure) and self._agent.is_model:
            self._keep(job.id, attempt)
        self._paid_so_far.pop(job.id, None)
        if isinstance(attempt, Failure) and attempt.stop is not None:
            self._stop.set(attempt.stop)
        if attempt.answers:
            self._spending.note(job.id, attempt.usage)
        elif isinstance(attempt, Failure):
            self._note_unpriced_failure(job.id, attempt)
        self._tell_breaker(job.id, attempt)
        if isinstance(attempt, Failure) and attempt.cause == "interrupted" and not attempt.answers:
            return None  # the fault is not the agent's, and nothing was paid for
        return _CaseResult(job.id, attempt)

    def _tell_breaker(self, case: str, attempt: Attempt) -> None:
        # A baseline costs nothing, and an entry's failures are its result.
        if not self._agent.is_baseline and not self._agent.pins.is_entry:
            self._breaker.ended(case, attempt, self._secrets)

    def _note_unpriced_failure(self, case: str, failure: Failure) -> None:
        """A function or a program may have paid before it failed."""
        if not self._agent.is_model and failure.cause != "interrupted":
            self._spending.mark_cost_unknown(case)

    def _ask_with_files_unchanged(self, case: Case) -> Attempt:
        """An agent may read its files at any moment, so an answer counts only if they are as pinned afterwards too."""
        if edited := self._file_change():
            return edited
        try:
            attempt = self._ask_with_its_memory(case)
        except OSError as error:
            if is_out_of_files(error):
                raise too_many_files() from None
            raise
        edited = self._file_change()
        return attempt if edited is None else _overruled(attempt, edited)

    def _file_change(self) -> Failure | None:
        changed = self._agent.files.changed() if self._agent.files else None
        if changed is None:
            return None
        advice = "Restore it and repeat the command, or use a new run name."
        error = RuleBroken(Code.RUN_CHANGED, f"{changed} has changed since the run began. {advice}")
        return Failure("interrupted", "a file of the agent's changed", stop=error)

    def _ask_with_its_memory(self, case: Case) -> Attempt:
        if self._memory is None:
            return self._ask(case, None)
        start, memory = self._memory.start_of(case)
        attempt = self._ask(case, memory)
        return with_memory(attempt, start, memory, Redactor.of_environment(self._secrets | attempt.secrets))

    def _ask(self, case: Case, memory: CaseMemory | None) -> Attempt:
        brief = self._started.brief(case)
        time_limit = self._agent.timeout if self._executor else None
        reusable = self._started.reusable.of_case(case.id)
        turn = Turn(self._started.earlier_transcripts(case), time_limit, partial(self._keep, case.id), reusable, memory)
        if self._executor:
            return self._ask_remotely(self._executor, brief, turn)
        if self._lookups is None:
            return self._agent.answer(brief, turn)

        attempt = self._agent.answer(self._lookups.attach(brief), turn)
        failure = self._lookups.pop_failure(case.id)
        return attempt if failure is None else _overruled(attempt, failure)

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
            if self._context.cluster is not None:
                self._context.cluster.check(self._stop)  # before a dead one has lost every case
            return Failure("lost", f"no answer came back from the executor: {type(error).__name__}: {error}")

    def _keep(self, case: str, so_far: Failure) -> None:
        if so_far.answers:
            self._paid_so_far[case] = so_far
            self._spending.note(case, so_far.usage)
            try:
                self._journal.keep(case, so_far, self._redactor)
            except Unavailable as error:
                self._stop.set(error)  # the reply is still in memory, and the ledger may yet take it

    def so_far(self, job: Case) -> _CaseResult | None:
        failure = self._paid_so_far.get(job.id)
        return None if failure is None else _CaseResult(job.id, failure)

    def overdue(self, job: Case) -> _CaseResult:
        failure = timed_out(self._agent.timeout)
        self._tell_breaker(job.id, failure)
        self._note_unpriced_failure(job.id, failure)
        return _CaseResult(job.id, failure)

    def too_late(self, result: _CaseResult) -> _CaseResult | None:
        """The case has failed, but what was paid for is recorded. A model's samples then serve the resume."""
        case, attempt = result
        if not attempt.usage and not (self._agent.is_model and attempt.answers):
            return None
        if isinstance(attempt, Success):
            attempt = as_failure(attempt, Failure("timeout", "the answer came after the time limit"))
        return _CaseResult(case, attempt)

    def save(self, results: list[_CaseResult]) -> None:
        recorded = []
        redactor = Redactor.of_environment(self._secrets)
        with self._session.transaction() as tx:
            run = tx.state.splits[self._started.run.split.name].runs[self._started.run.name]
            lookups = self._lookups.save_deferred(tx) if self._lookups else 0
            for name, attempt in results:
                case = tx.state.cases[name]
                # Another machine may be resuming the same run, or the case may have been voided meanwhile.
                if name in run.predictions or (case.is_voided and not attempt.usage):
                    continue
                if case.is_voided and isinstance(attempt, Success):
                    attempt = as_failure(attempt, Failure("interrupted", "the case was voided meanwhile"))
                recorded.append((name, record_attempt(tx, run, case, attempt, redactor) or attempt))
            # If it can no longer be primary, these answers are still kept, and the result says what became of it.
            if self._wants_primary and run.predictions and cannot_be_primary(run) is None:
                recording.nominate(tx, run)
        if self._lookups:
            self._lookups.forget_deferred(lookups)
        for name, _ in results:
            self._journal.forget(name)
        for name, attempt in recorded:  # only what was committed is counted
            self._summary.add(name, attempt)


def _overruled(attempt: Attempt, failure: Failure) -> Failure:
    """Turn an attempt into a failure that is not the agent's fault, keeping what it is known to have paid for."""
    if isinstance(attempt, Failure):
        if attempt.stop:
            return attempt
        return replace(attempt, cause=failure.cause, message=failure.message, stop=failure.stop)
    is_paid_for = attempt.usage or "exchanges" in attempt.transcript
    return replace(as_failure(attempt, failure) if is_paid_for else failure, secrets=attempt.secrets)
