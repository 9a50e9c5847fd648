"""The lookups that a run's agent makes. Each one is in the ledger before the agent sees its result."""

import threading
from collections import defaultdict

from ledger.agents.base import Failure
from ledger.agents.briefs import Brief, with_lookups
from ledger.agents.lookups import LimitedLookups
from ledger.evidence.kinds import LookupKind, R, nouns_for
from ledger.evidence.lookups import LookupRecorder, recorded_result, redacted_problem
from ledger.evidence.sets import warn_of_mixed_corpora
from ledger.evidence.source import Reply, Request
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable
from ledger.kernel.state import SavedLookup
from ledger.kernel.text import count
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor
from ledger.stopping import Stop
from ledger.store import texts
from ledger.store.retry import retry_on_full_disk


class _SourceIsDown(Exception):
    """A transient failure has outlasted the retries."""


class RunLookups:
    """Connects a run's briefs to its source.

    With `can_resume`, a transient failure is not recorded as a result. It fails the case, whatever the agent does with
    the exception, so that a resume tries the case again.
    """

    def __init__(
        self, recorder: LookupRecorder, run: str, limit: int | None, stop: Stop, secrets: Secrets, *, can_resume: bool
    ) -> None:
        """`limit` is the most lookups for each attempt at a case."""
        self._recorder = recorder
        self._session = recorder.session
        self._run = run
        self._limit = limit
        self._stop = stop
        self._secrets = secrets
        self._can_resume = can_resume
        self._locks: dict[Request, threading.Lock] = defaultdict(threading.Lock)
        self._problems: list[str] = []  # of the failed lookups that the agent was told of
        self._case_failures: dict[str, Failure] = {}
        self.unsaved: list[Request] = []  # the requests that are paid for, and not yet recorded

    def attach(self, brief: Brief) -> Brief:
        """Let the brief make lookups, for one attempt."""

        def answer(kind: LookupKind[R], query: str) -> R:
            return self._answer(brief, kind, Redactor.of_environment(self._secrets).text(query))

        return with_lookups(brief, LimitedLookups(self._recorder.source.kinds, self._limit, answer))

    def pop_failure(self, case: str) -> Failure | None:
        """Return the failure of an attempt that went without a lookup through no fault of the agent's, if it did."""
        return self._case_failures.pop(case, None)

    def warn(self) -> None:
        notes = self._session.notes
        warn_of_mixed_corpora(notes, self._session.state, self._recorder.set)
        if self._problems:
            lookups = count(len(self._problems), *nouns_for(self._recorder.source.kinds))
            notes.warn(f"the agent met a failure in {lookups}. First: {self._problems[0]}")

    def _answer(self, brief: Brief, kind: LookupKind[R], query: str) -> R:
        configured = self._recorder.configured
        cutoff = brief.cutoff.isoformat()
        if not configured.allows(cutoff):
            message = f"the cutoff day {cutoff} has not ended. To search what there is so far, run with --live."
            raise InputError(message, Code.SEARCH_LIMIT)
        request = configured.request(kind, query, cutoff)
        try:
            with self._locks[request]:  # two cases that make the same request at once pay once
                event = self._record(brief.id, request).data
        except _SourceIsDown as error:
            failure = Failure("service", f"a {kind.noun} failed: {error}")
            self._case_failures[brief.id] = failure
            raise Unavailable(Code.NO_SERVICE, failure.message) from None
        except LedgerError as error:
            self._stop.set(error)  # even if the agent catches it
            self._case_failures[brief.id] = Failure("interrupted", f"a {kind.noun} stopped the run")
            raise
        assert event, "a state with detail keeps it"
        if event.status == "failed":
            self._problems.append(str(texts.problem_of(self._session.store, event)))
        return recorded_result(self._session.store, kind, event)

    def _record(self, case: str, request: Request) -> SavedLookup:
        """Record a new lookup, or the reuse of a saved one, and return it."""
        recorder = self._recorder
        reply = None
        if recorder.reusable_lookup(self._session.state.cases[case], request) is None:
            reply = recorder.answer(request)  # slow, so not under the write lock
            if reply.is_transient and self._can_resume:
                raise _SourceIsDown(redacted_problem(reply))
        was_paid_for = reply is not None and reply.saved_from is None and recorder.source.paid
        if was_paid_for:
            self.unsaved.append(request)
        saved = retry_on_full_disk(lambda: self._commit(case, request, reply), self._stop)
        if was_paid_for:
            self.unsaved.remove(request)
        return saved

    def _commit(self, case: str, request: Request, reply: Reply | None) -> SavedLookup:
        recorder = self._recorder
        with self._session.transaction() as tx:
            # Another writer may have saved the same lookup in the meantime.
            if earlier := recorder.reusable_lookup(tx.state.cases[case], request):
                recorder.record_reuse(tx, case, request, earlier, self._run)
                return earlier
            assert reply, "a final lookup stays final"
            return recorder.record(tx, case, request, reply, self._run).saved
