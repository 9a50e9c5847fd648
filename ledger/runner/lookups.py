"""The lookups that a run's agent makes.

Each one is in the ledger before the agent sees its result, with one exception. A function in this process that asks a
local file pays nothing, and would spend most of its time waiting for the disk. Its lookups are saved with its answers.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ledger.agents.base import Failure
from ledger.agents.briefs import Brief, with_lookups
from ledger.agents.lookups import LimitedLookups
from ledger.evidence.kinds import Lookup, R, nouns_for
from ledger.evidence.lookups import LookupRecorder, recorded_result, redacted_problem, result_of_hits
from ledger.evidence.sets import warn_of_mixed_corpora
from ledger.evidence.source import Reply, Request, Sources, pinned_kinds
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable
from ledger.kernel.state import Run, SavedLookup
from ledger.kernel.text import count
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor
from ledger.stopping import Stop
from ledger.store import texts
from ledger.store.retry import retry_on_full_disk
from ledger.store.session import Session
from ledger.store.transaction import Transaction

_MOST_DEFERRED = 50_000  # characters of a reply. A larger one may be too large to record, and then the lookup fails


class _Asked(NamedTuple):
    recorder: LookupRecorder
    case: str
    request: Request
    top_k: int | None


class _SourceIsDown(Exception):
    """A transient failure has outlasted the retries."""


class RunLookups:
    """Connects a run's briefs to its sources.

    In an evaluation, a failure that is the source's own is not recorded as a result. It fails the case, whatever the
    agent does with the exception, so that a resume tries the case again. Training has no cases to fail, so there every
    failure is recorded.
    """

    def __init__(
        self,
        session: Session,
        run: Run,
        sources: Sources,
        limit: int | None,
        stop: Stop,
        secrets: Secrets,
        *,
        may_defer: bool = False,
    ) -> None:
        """`limit` is the most lookups for each attempt at a case. With `may_defer`, the caller must `save_deferred`."""
        assert run.evidence, "a run with a source has an evidence set"
        self._recorders = {each.name: LookupRecorder(session, each, run.evidence) for each in sources}
        self._session = session
        self._run = run
        self._kinds = pinned_kinds(run.agent)
        self._limit = limit
        self._stop = stop
        self._secrets = secrets
        self._locks: dict[tuple[str | None, Request], threading.Lock] = defaultdict(threading.Lock)
        self._problems: list[str] = []  # of the failed lookups that the agent was told of
        self._unanswered: dict[str | None, list[str]] = defaultdict(list)  # the queries that found nothing, by source
        self._case_failures: dict[str, Failure] = {}
        self._may_defer = may_defer
        self._deferred: list[tuple[_Asked, Reply | None]] = []  # the reply is None for a lookup that is reused
        self.unsaved: list[Request] = []  # the requests that are paid for, and not yet recorded

    def attach(self, brief: Brief, served: list[int] | None = None) -> Brief:
        """Let the brief make lookups, for one attempt. The event of each is added to `served`."""

        def answer(lookup: Lookup[R]) -> R:
            return self._answer(brief, lookup, [] if served is None else served)

        return with_lookups(brief, LimitedLookups(self._kinds, self._limit, answer))

    def pop_failure(self, case: str) -> Failure | None:
        """Return the failure of an attempt that went without a lookup through no fault of the agent's, if it did."""
        return self._case_failures.pop(case, None)

    def warn(self) -> None:
        notes = self._session.notes
        warn_of_mixed_corpora(notes, self._session.state, str(self._run.evidence))
        for name, queries in self._unanswered.items():
            self._recorders[name].source.add_notes_on(notes, queries)
        if self._problems:
            lookups = count(len(self._problems), *nouns_for(self._kinds))
            notes.warn(f"the agent met a failure in {lookups}. First: {self._problems[0]}")

    def save_deferred(self, tx: Transaction) -> int:
        """Add the lookups so far to the transaction. Once it is committed, pass the result to `forget_deferred`."""
        deferred = list(self._deferred)
        for asked, reply in deferred:
            self._add(tx, asked, reply)
        return len(deferred)

    def forget_deferred(self, saved: int) -> None:
        del self._deferred[:saved]

    def _answer(self, brief: Brief, lookup: Lookup[R], served: list[int]) -> R:
        recorder = self._recorders[lookup.source]
        cutoff = brief.cutoff.isoformat()
        if not recorder.configured.allows(cutoff):
            message = f"the cutoff day {cutoff} has not ended. To search what there is so far, run with --live."
            raise InputError(message, Code.SEARCH_LIMIT)
        request = recorder.configured.request(Redactor.of_environment(self._secrets).text(lookup.query), cutoff)
        asked = _Asked(recorder, brief.id, request, lookup.k)
        # Two cases that make the same request at once pay once.
        with self._failing_the_case(brief.id, lookup.kind.noun), self._locks[lookup.source, request]:
            saved = recorder.reusable_lookup(self._session.state.cases[brief.id], request, lookup.k)
            reply = None if saved else self._reply_to(asked)  # slow, so not under the write lock
            if self._may_defer and not recorder.source.is_remote and _is_sure_to_be_recorded(reply):
                self._deferred.append((asked, reply))
            else:
                saved = self._commit(asked, reply)
        if reply is not None and not reply.hits:
            self._unanswered[lookup.source].append(request.query)
        if saved is None:
            assert reply
            return result_of_hits(lookup.kind, recorder.shown(request, reply, lookup.k))
        served.append(saved.seq)
        assert saved.data, "a state with detail keeps it"
        if saved.status == "failed":
            self._problems.append(str(texts.problem_of(self._session.store, saved.data)))
        return recorded_result(self._session.store, lookup.kind, saved.data)

    @contextmanager
    def _failing_the_case(self, case: str, noun: str) -> Iterator[None]:
        try:
            yield
        except _SourceIsDown as error:
            failure = Failure("service", f"a {noun} failed: {error}")
            self._case_failures[case] = failure
            raise Unavailable(Code.NO_SERVICE, failure.message) from None
        except LedgerError as error:
            self._stop.set(error)  # even if the agent catches it
            self._case_failures[case] = Failure("interrupted", f"a {noun} stopped the run")
            raise

    def _reply_to(self, asked: _Asked) -> Reply:
        try:
            reply = asked.recorder.answer(asked.request)
        except Unavailable as error:
            if self._run.is_training:
                self._commit(asked, Reply(problem=error.message, failed=True, stopped_by=str(error.code)))
            raise
        if reply.is_transient and not self._run.is_training:
            raise _SourceIsDown(redacted_problem(reply))
        return reply

    def _commit(self, asked: _Asked, reply: Reply | None) -> SavedLookup:
        def commit() -> SavedLookup:
            with self._session.transaction() as tx:
                return self._add(tx, asked, reply)

        was_paid_for = reply is not None and reply.saved_from is None and asked.recorder.source.is_remote
        if was_paid_for:
            self.unsaved.append(asked.request)
        saved = retry_on_full_disk(commit, self._stop)
        if was_paid_for:
            self.unsaved.remove(asked.request)
        return saved

    def _add(self, tx: Transaction, asked: _Asked, reply: Reply | None) -> SavedLookup:
        """Record a new lookup, or the reuse of a saved one. Another writer may have saved the same in the meantime."""
        recorder, case, request, top_k = asked
        if earlier := recorder.reusable_lookup(tx.state.cases[case], request, top_k):
            recorder.record_reuse(tx, case, request, earlier, self._run.name)
            return earlier
        assert reply, "a final lookup stays final"
        return recorder.record(tx, case, request, reply, self._run.name, top_k).saved


def _is_sure_to_be_recorded(reply: Reply | None) -> bool:
    if reply is None:
        return True
    return not reply.problem and sum(len(hit.id) + len(hit.text) for hit in reply.hits) <= _MOST_DEFERRED
