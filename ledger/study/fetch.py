"""`fetch`: filling an evidence set with a lookup for each of each case's queries, as of its cutoff."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from ledger.evidence.kinds import SEARCH
from ledger.evidence.lookups import LookupRecorder, RecordedLookup
from ledger.evidence.sets import warn_of_mixed_corpora
from ledger.evidence.source import ConfiguredSource, Reply, Request
from ledger.evidence.sources.choose import open_source, separate
from ledger.evidence.sources.local import LocalFiles
from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.errors import InputError
from ledger.kernel.fields import LookupStatus
from ledger.kernel.rules.evidence import already_saved
from ledger.kernel.state import NO_EVIDENCE, Case, LookupSettings, SavedLookup
from ledger.kernel.text import count, listed, some
from ledger.results import Notes, Result, zero_counts
from ledger.runner.workers import Work, WorkerPool
from ledger.settings.evidence import FetchSettings, as_search
from ledger.stopping import BudgetSpent, Stopped
from ledger.store import advice
from ledger.store.index import Scope
from ledger.store.retry import wait_for_locks
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.names import splits_matching

_Requests = dict[Request, list[str]]  # each request to make, with the cases that it is for


class _PendingCase(NamedTuple):
    """A case, and those of its queries that still need a search."""

    case: Case
    queries: list[str]


def fetch(workspace: Workspace, settings: FetchSettings, files: LocalFiles | None = None) -> Result:
    search, *others = separate(as_search(settings.source)).values()
    if others:
        raise InputError("`fetch` takes one source at a time. Repeat it for each, with the same --name.")
    configured = open_source(search, files)
    with closing(configured.source):
        return _fetch_from(workspace, configured, settings)


def _fetch_from(workspace: Workspace, configured: ConfiguredSource, settings: FetchSettings) -> Result:
    if settings.name == NO_EVIDENCE:
        raise InputError(f'"{NO_EVIDENCE}" is what --evidence takes for no evidence at all. Choose another --name.')
    source = configured.source
    counts = zero_counts(
        *get_args(LookupStatus), "withheld", "untimed", "reused", "skipped", "waiting", "remaining", "requests"
    )
    with Session(workspace, writable=not settings.dry_run) as session:
        notes = session.notes
        recorder = LookupRecorder(session, configured, settings.name)
        cases = _cases(session, settings.split)
        others = _other_sources(recorder, cases)
        pending = _pending_cases(recorder, cases, counts)
        wanted = _requests(recorder, pending, settings.limit, counts)
        if wanted:
            source.load()
            source.add_notes(notes, [request.as_of for request in wanted])
            if source.kind != SEARCH:
                _require_names(recorder, pending)
                source.add_notes_on(notes, [request.query for request in wanted])
        notes.announce()
        to_send = len([request for request in wanted if source.is_remote and recorder.needs_sending(request)])
        if settings.dry_run:
            counts["remaining"] += sum(len(cases) for cases in wanted.values())
            counts["requests"] = to_send
            notes.info(f"A dry run: this would send {count(to_send, 'request')}, not counting retries.")
        else:
            with session.transaction() as tx:
                tx.require(ev.Fetched)  # before anything is paid for
            if to_send:
                source.prepare()
            _Fetcher(recorder, wanted, counts).run(settings.concurrency or source.concurrency)
            warn_of_mixed_corpora(notes, session.state, settings.name)
    _add_summary_notes(counts, notes)
    price = source.price if settings.price is None else settings.price
    cost = None if price is None else round(price * counts["requests"], 10)
    details: dict[str, Any] = {"set": settings.name, "source": source.name, "dry_run": settings.dry_run, "cost": cost}
    details["other_sources"] = list(others)
    return Result(counts, details=details, notes=notes.texts())


def _cases(session: Session, split: str | None) -> list[Case]:
    """Return the cases of the splits that match, or every case if no split is named."""
    if split or not session.state.splits:  # with no splits, this says that there are no cases
        names = [each.name for each in splits_matching(session.state, split)]
        state = session.focus(Scope(splits=names, evidence=True))
        return [case for name in names for case in state.splits[name].cases]
    return list(session.focus(Scope(every_case=True, evidence=True)).cases.values())


def _other_sources(recorder: LookupRecorder, cases: list[Case]) -> Counter[str]:
    """Count the set's searches that another source answered, or this one read otherwise, and warn of them."""
    source = recorder.source
    others: Counter[str] = Counter()
    for case in cases:
        for query in () if case.is_voided else case.queries:
            search = _fetched_search(recorder, case, query)
            if search is None:
                continue
            has_its_reading = recorder.session.state.format_at(search.seq) >= formats.READING_PINNED
            if search.settings.source != source.name:
                others[search.settings.source] += 1
            elif search.reading != source.reading and has_its_reading:
                others[f"{source.name}, read with {search.reading or 'no options'}"] += 1
    if others:
        recorder.session.notes.warn(
            f"the set keeps {_searches(others.total())} from another source: {listed(others)}. "
            "To use this source throughout, start a new set with --name."
        )
    return others


def _pending_cases(recorder: LookupRecorder, cases: list[Case], counts: dict[str, int]) -> list[_PendingCase]:
    """Return the cases that can be searched for now, each with the queries that have no final search in the set."""
    configured = recorder.configured
    pending = []
    from_other_corpora = 0
    for case in cases:
        if case.is_voided:
            continue
        if not configured.allows(case.spec.cutoff):
            counts["waiting"] += 1
            continue
        queries = []
        for query in case.queries:
            earlier = _fetched_search(recorder, case, query)
            if earlier is None:
                queries.append(query)
                continue
            saved = earlier.settings
            counts["skipped"] += 1
            if saved.source != configured.source.name:
                continue
            if difference := _other_setting(saved, configured):
                finding = already_saved(case, earlier)
                raise advice.refusal(replace(finding, message=f"{finding.message} {difference}"), ev.Fetched)
            if saved.corpus not in (None, configured.source.corpus):  # format 1 did not record it
                from_other_corpora += 1
        if queries:
            pending.append(_PendingCase(case, queries))
    if from_other_corpora:
        recorder.session.notes.warn(
            f"the set keeps {_searches(from_other_corpora)} of another corpus. "
            "To use this corpus throughout, start a new set with --name."
        )
    return pending


def _require_names(recorder: LookupRecorder, pending: list[_PendingCase]) -> None:
    """A question can be searched for, but it is the name of nothing."""
    if not any(each.case.spec.queries for each in pending):
        kind = recorder.source.kind
        raise InputError(
            f"a {kind.noun} takes the {kind.argument} in each case's `query`, and these cases have none. Declare cases "
            "with --map query=COLUMN, or let the agent ask with `ledger run --source`."
        )


def _fetched_search(recorder: LookupRecorder, case: Case, query: str) -> SavedLookup | None:
    """Return the search for this query that was fetched into the set, unless it can still be repeated."""
    search = case.standing_lookup(recorder.set, recorder.source.kind.name, query)
    return search if search is not None and search.is_final and not search.is_own else None


def _other_setting(saved: LookupSettings, configured: ConfiguredSource) -> str | None:
    """Say how this command asks for a different search, which must not be skipped as a harmless repeat."""
    if configured.source.own_settings or configured.source.kind != SEARCH:
        return None  # `fetch` did not choose them
    if saved.k != configured.k:
        return f"Its --k was {saved.k}, and not {configured.k}."
    if saved.recency != configured.recency:
        return f"Its --recency was {saved.recency or 'not set'}, and is now {configured.recency or 'not set'}."
    return None


def _requests(
    recorder: LookupRecorder, pending: list[_PendingCase], limit: int | None, counts: dict[str, int]
) -> _Requests:
    """Return the requests in cutoff order. `limit` takes untried cases first, so that it gets past a failure."""
    pending = sorted(pending, key=_cutoff_order)
    if limit is not None:
        kind = recorder.source.kind.name
        pending.sort(key=lambda each: any(lookup.kind == kind for lookup in each.case.briefed(recorder.set)))
        counts["remaining"] = sum(len(each.queries) for each in pending[limit:])
        pending = sorted(pending[:limit], key=_cutoff_order)
    wanted = defaultdict(list)
    for case, queries in pending:
        for query in queries:
            wanted[recorder.configured.request(query, case.spec.cutoff)].append(case.id)
    return wanted


def _cutoff_order(each: _PendingCase) -> tuple[str, int]:
    return each.case.spec.cutoff, each.case.declared_at


class _Answered(NamedTuple):
    request: Request
    reply: Reply


class _Fetcher(Work[Request, _Answered]):
    """Makes the requests on several threads, and saves the answers as they come."""

    noun = "request"

    def __init__(self, recorder: LookupRecorder, wanted: _Requests, counts: dict[str, int]) -> None:
        self.recorder = recorder
        self.stop = recorder.configured.limiter.stop
        self.wanted = wanted
        self.counts = counts
        self.saved: set[Request] = set()
        self.reused_servers: set[str] = set()
        self.first_problem: str | None = None

    def run(self, concurrency: int) -> None:
        wait_for_locks(self.recorder.session.store, self.stop)
        pool = WorkerPool(self, self.stop, concurrency)
        pool.run(self.wanted)
        if self.stop.is_set:
            kept = f"Kept {count(len(self.saved), 'answer')}, which will not be asked for again."
            pool.fail(kept, lost=len(pool.unsaved))
        configured = self.recorder.configured
        notes = self.recorder.session.notes
        self.counts["remaining"] += sum(
            len(cases) for request, cases in self.wanted.items() if request not in self.saved
        )
        self.counts["requests"] = configured.limiter.sent
        if configured.limiter.spent:
            notes.warn(f"stopped at the budget of {count(configured.limiter.sent, 'request')}.")
        if others := sorted(self.reused_servers - {configured.source.server, ""}):
            notes.warn(f"saved replies from another server were used again: {some(others)}.")
        if self.first_problem:
            notes.warn(f"not every search went well; repeat the command to retry. First: {self.first_problem}")

    def do(self, request: Request) -> _Answered | None:
        try:
            return _Answered(request, self.recorder.answer(request))
        except BudgetSpent:
            return None  # later requests may still be served from saved replies
        except Stopped:
            return None

    def save(self, results: list[_Answered]) -> None:
        recorded = []
        with self.recorder.session.transaction() as tx:
            for request, reply in results:
                for case in self.wanted[request]:
                    # Another process may have saved the same search in the meantime.
                    if _fetched_search(self.recorder, tx.state.cases[case], request.query) is None:
                        recorded.append(self.recorder.record(tx, case, request, reply))
        # Only what was committed is counted.
        for request, reply in results:
            self.saved.add(request)
            if reply.saved_from is not None:
                self.counts["reused"] += 1
                self.reused_servers.add(reply.saved_from)
        for search in recorded:
            self.count(search)

    def watch(self) -> None:
        self.recorder.session.workspace.report("Fetching", len(self.saved), len(self.wanted))

    def count(self, search: RecordedLookup) -> None:
        self.counts[search.event.status] += 1
        self.counts["withheld"] += len(search.event.withheld)
        if search.saved.lacks_index_time:
            self.counts["untimed"] += 1
        self.first_problem = self.first_problem or search.problem


def _searches(number: int) -> str:
    return count(number, "search", "searches")


def _add_summary_notes(counts: dict[str, int], notes: Notes) -> None:
    if counts["skipped"]:
        notes.info(
            f"Skipped {_searches(counts['skipped'])} already saved. "
            "To search again, as after a change of --map, start a new set with --name."
        )
    if counts["untimed"]:
        notes.warn(
            f"documents have no index time in {_searches(counts['untimed'])}, so nothing checks them against the "
            "cutoff. If a field has it, pass --map indexed_at=FIELD with a new --name."
        )
    if counts["waiting"]:
        notes.info(
            f"Left {count(counts['waiting'], 'case')} alone, since the cutoff day has not ended. "
            "Pass --live to search what there is so far."
        )
    if counts["withheld"]:
        notes.info(f"Withheld {count(counts['withheld'], 'document')} indexed after the cutoff.")
    if counts["remaining"]:
        notes.info(f"Still to do: {_searches(counts['remaining'])}.")
