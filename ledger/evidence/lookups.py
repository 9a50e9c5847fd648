"""Searching as of a case's cutoff, and saving what came back."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ledger.agents.base import Failure
from ledger.agents.briefs import Brief, Document
from ledger.checks.caveats.searches import mixed_corpora
from ledger.evidence.source import Hit, Reply, Request, Searching
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable
from ledger.kernel.fields import ListedDocument, LookupStatus
from ledger.kernel.log.reader import Store
from ledger.kernel.state import Case, SavedLookup, State, is_late
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.secrets.detection import Secrets
from ledger.secrets.redaction import Redactor
from ledger.stopping import Stop
from ledger.store import lookup, texts
from ledger.store.documents import documents
from ledger.store.retry import when_there_is_room
from ledger.store.session import Session, decoded
from ledger.store.transaction import Transaction


class SavedReply(NamedTuple):
    reply: Reply  # parsed afresh
    is_final: bool  # if not, the request is worth sending again


class RecordedSearch(NamedTuple):
    event: ev.Fetched
    saved: SavedLookup  # what the state keeps of it
    problem: str | None


@dataclass
class Searcher:
    """Answers requests, from a saved reply where there is one, and records the answers in an evidence set."""

    session: Session
    searching: Searching
    set: str

    def fetched_search(self, case: Case, query: str) -> SavedLookup | None:
        """The search for this query that was fetched into the set, unless it can still be repeated."""
        search = case.search(self.set, query)
        return search if search is not None and search.is_final and not search.is_own else None

    def same_search(self, case: Case, request: Request) -> SavedLookup | None:
        """A final search in the set that was made just as this request would be. No other may stand in for it."""
        source = self.searching.source
        settings = self.searching.settings(request)
        for search in case.searches:
            if search.is_final and (search.set, search.query, search.settings) == (self.set, request.query, settings):
                assert search.data, "a state with detail keeps it"
                if self._may_serve(search.data) and (search.data.meta or {}).get("reading") == source.reading:
                    return search
        return None

    def _may_serve(self, search: ev.Fetched) -> bool:
        """A rehearsal's replies must not pass for the provider's."""
        return not _server(search) or bool(self.searching.source.server)

    def saved_reply(self, request: Request) -> SavedReply | None:
        """What a paid source has already answered to this request, for any case and in any set."""
        source = self.searching.source
        if not source.paid:
            return None
        earlier = self._earlier_searches(request)
        if not earlier:
            return None
        good = [search for search in earlier if search.status != "degraded"]
        last = good[-1] if good else earlier[-1]
        assert last.reply
        reply = source.parse(self.session.store.blob(last.reply))
        reply.saved_from = _server(last)
        # A reply that once parsed well is not bought again because of a wrong field name now.
        return SavedReply(reply, is_final=bool(good) or not reply.problem)

    def _earlier_searches(self, request: Request) -> list[ev.Fetched]:
        source = self.searching.source
        key = lookup.request_key(source.name, request.query, request.as_of, request.k, request.recency)
        found = []
        for _, event in decoded(lookup.replies(self.session.store, key)):
            search = event["data"]
            if not isinstance(search, ev.Fetched) or lookup.request_key_of(search) != key:
                continue
            if search.live and not (request.live and search.set == self.set):
                continue  # more may have been indexed since
            if search.reply and search.status != "failed" and self._may_serve(search):
                found.append(search)
        return found

    def needs_sending(self, request: Request) -> bool:
        saved = self.saved_reply(request)
        return saved is None or not saved.is_final

    def answer(self, request: Request) -> Reply:
        saved = self.saved_reply(request)
        if saved and saved.is_final:
            return saved.reply
        reply = self.searching.source.search(request)
        if saved and reply.failed:
            saved.reply.problem = f"{saved.reply.problem}; asking again failed: {reply.problem}"
            return saved.reply
        return reply

    def record(
        self, tx: Transaction, case: str, request: Request, reply: Reply, run: str | None = None
    ) -> RecordedSearch:
        try:
            search = self._event(tx, case, request, reply, run)
            tx.add(search)
        except InputError as error:  # too large to store
            reply = Reply(problem=error.message, failed=True)
            search = self._event(tx, case, request, reply, run)
            tx.add(search)
        return RecordedSearch(search, tx.state.cases[case].searches[-1], _problem(reply))

    def _event(self, tx: Transaction, case: str, request: Request, reply: Reply, run: str | None) -> ev.Fetched:
        source = self.searching.source
        settings = self.searching.settings(request)
        shown = [hit for hit in reply.hits if not is_late(hit.indexed_at, request.as_of)][: settings.k]
        late = [hit for hit in reply.hits if is_late(hit.indexed_at, request.as_of)]
        meta = {"server": source.server if reply.saved_from is None else reply.saved_from, "reading": source.reading}
        return ev.Fetched(
            case=case,
            run=run,
            set=self.set,
            query=request.query,
            as_of=request.as_of,
            source=settings.source,
            corpus=settings.corpus,
            live=settings.live,
            k=settings.k,
            recency=settings.recency,
            status=_status(reply, shown),
            documents=_listed(shown),
            withheld=_listed(late),
            texts=tx.blob(jsontext.dumps([_body(hit) for hit in shown])) if shown else None,
            reply=tx.blob(reply.raw) if reply.raw else None,
            problem_blob=texts.stored(tx, _problem(reply)),
            meta={name: value for name, value in meta.items() if value} or None,
        )


def _problem(reply: Reply) -> str | None:
    return Redactor.of_environment().message(reply.problem)[:2000] if reply.problem else None


def _status(reply: Reply, shown: list[Hit]) -> LookupStatus:
    if reply.failed:
        return "failed"
    if reply.problem:
        return "degraded"
    return "ok" if shown else "empty"


def _server(search: ev.Fetched) -> str:
    """Where a search was sent, or "" for the provider's own server."""
    return str((search.meta or {}).get("server", ""))


def _listed(hits: list[Hit]) -> tuple[ListedDocument, ...]:
    return tuple(ListedDocument(id=hit.id, indexed_at=hit.indexed_at) for hit in hits)


def _body(hit: Hit) -> dict[str, str]:
    parts = {"text": hit.text, "title": hit.title, "url": hit.url}
    return {name: part for name, part in parts.items() if part is not None}


# An agent may put the messages of these two into its prompts. Were they reworded, its run would not reproduce.


def with_search(brief: Brief, find: Callable[[str], list[Document]], max_searches: int | None) -> Brief:
    """The brief, for one attempt. Its `search` hands `find` the queries that are allowed."""
    used = 0

    def search(query: str) -> list[Document]:
        nonlocal used
        if not isinstance(query, str) or not 0 < len(query.strip()) <= 2000:
            raise InputError("a query is a text of 1 to 2,000 characters.")
        if max_searches is not None and used >= max_searches:
            raise InputError(f"this case has used its {count(used, 'search', 'searches')}.", Code.SEARCH_LIMIT)
        used += 1
        return find(query.strip())

    return brief._searching(search)


def results_of(store: Store, search: ev.Fetched) -> list[Document]:
    if search.status == "failed":
        raise Unavailable(Code.SEARCH_FAILED, f"the search failed: {texts.problem_of(store, search)}")
    return [Document.model_validate(found._asdict()) for found in documents(store, search)]


def is_about_one_search(error: LedgerError) -> bool:
    """Whether the agent can go on after it. Any other error of a search has ended the case."""
    return error.code in (Code.SEARCH_FAILED, Code.SEARCH_LIMIT, Code.BAD_INPUT)


class _SourceIsDown(Exception):
    """A transient failure has outlasted the retries."""


class OwnSearches:
    """Gives briefs their `search`. Each search is in the ledger before the agent sees its results.

    With `can_resume`, a transient failure is no result: it fails the case, whatever the agent makes of it.
    """

    def __init__(
        self, searcher: Searcher, run: str, max_searches: int | None, stop: Stop, secrets: Secrets, *, can_resume: bool
    ) -> None:
        self._searcher = searcher
        self._run = run
        self._max_searches = max_searches
        self._asking: dict[Request, threading.Lock] = defaultdict(threading.Lock)
        self._stop = stop
        self._secrets = secrets
        self._can_resume = can_resume
        self.hindered: dict[str, Failure] = {}  # the cases that lack a search through no fault of the agent's
        self.unsaved: list[Request] = []  # whose replies were paid for
        self.failures: list[str] = []

    def attach(self, brief: Brief) -> Brief:
        def search(query: str) -> list[Document]:
            return self._search(brief.id, Redactor.of_environment(self._secrets).text(query), brief.cutoff.isoformat())

        return with_search(brief, search, self._max_searches)

    def _search(self, case: str, query: str, cutoff: str) -> list[Document]:
        if not self._searcher.searching.can_search(cutoff):
            message = f"the cutoff day {cutoff} has not ended. To search what there is so far, run with --live."
            raise InputError(message, Code.SEARCH_LIMIT)
        request = self._searcher.searching.request(query, cutoff)
        try:
            with self._asking[request]:  # two cases that ask the same at once pay once
                data = self._recorded(case, request).data
        except _SourceIsDown as error:
            self.hindered[case] = Failure("service", f"a search failed: {error}")
            raise Unavailable(Code.NO_SERVICE, self.hindered[case].message) from None
        except LedgerError as error:
            self._stop.set(error)  # even if the agent catches it
            self.hindered[case] = Failure("interrupted", "a search stopped the run")
            raise
        assert data, "a state with detail keeps it"
        if data.status == "failed":
            self.failures.append(str(texts.problem_of(self._searcher.session.store, data)))
        return results_of(self._searcher.session.store, data)

    def _recorded(self, case: str, request: Request) -> SavedLookup:
        searcher = self._searcher
        reply = None
        if searcher.same_search(searcher.session.state.cases[case], request) is None:
            reply = searcher.answer(request)  # slow, so not under the write lock
            if reply.is_transient and self._can_resume:
                raise _SourceIsDown(_problem(reply))
        was_paid_for = reply is not None and reply.saved_from is None and searcher.searching.source.paid
        if was_paid_for:
            self.unsaved.append(request)
        saved = when_there_is_room(lambda: self._save(case, request, reply), self._stop)
        if was_paid_for:
            self.unsaved.remove(request)
        return saved

    def _save(self, case: str, request: Request, reply: Reply | None) -> SavedLookup:
        searcher = self._searcher
        with searcher.session.transaction() as tx:
            # Another writer may have saved the same search meanwhile.
            if earlier := searcher.same_search(tx.state.cases[case], request):
                tx.add(ev.Reused(case=case, run=self._run, query=request.query, search=earlier.seq))
                return earlier
            assert reply, "a final search stays final"
            return searcher.record(tx, case, request, reply, self._run).saved


def warn_of_mixed_corpora(notes: Notes, state: State, evidence: str) -> None:
    """In the cases that the state has loaded, which take in one of every split."""
    searches = [search for case in state.cases.values() for search in case.searches if search.set == evidence]
    for caveat in mixed_corpora(searches):
        notes.warn(f"{caveat.message}. To use one corpus throughout, start a new set.")
