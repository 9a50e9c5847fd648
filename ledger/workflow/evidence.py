"""Searching as of a case's cutoff, and saving what came back."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, get_args

from ledger import jsontext
from ledger.core import events as ev
from ledger.core.rules import already_saved, is_late
from ledger.core.state import Case, Search
from ledger.errors import InputError, LedgerError, Unavailable, count, some
from ledger.workflow import lookup
from ledger.workflow.briefs import Brief, Document, documents
from ledger.workflow.lookup import Scope
from ledger.workflow.pump import Pump
from ledger.workflow.redact import Redactor
from ledger.workflow.result import Result, announce, counting
from ledger.workflow.session import Session, Transaction, decoded, split_named
from ledger.workflow.site import Site, today
from ledger.workflow.sources import BudgetSpent, Hit, Reply, Request, Searching


@dataclass
class Finder:
    """Answers requests, from a saved reply where there is one, and records the answers."""

    session: Session
    searching: Searching
    set: str

    def saved(self, request: Request) -> tuple[Reply | None, bool]:
        """The saved reply, parsed afresh, and whether it settles the request."""
        source, store = self.searching.source, self.session.store
        if not source.paid:
            return None, False
        key = lookup.request_key(source.name, *request)
        found = [
            data
            for _, event in decoded(lookup.replies(store, key, store.snapshot().seq))
            if isinstance(data := event["data"], ev.Fetched) and data.reply and data.status != "failed"
            if lookup.request_key(data.source, data.query, data.as_of, data.k, data.recency) == key
            if source.server or not _server(data)  # a rehearsal's replies must not pass for the provider's
        ]
        if not found:
            return None, False
        good = [data for data in found if data.status != "degraded"]
        last = (good or found)[-1]
        reply = source.parse(store.blob(last.reply or ""))
        reply.saved_from = _server(last)
        # A reply that once parsed well is not bought again because of a wrong field name now.
        return reply, bool(good) or not reply.problem

    def answer(self, request: Request) -> Reply:
        saved, settled = self.saved(request)
        if saved and settled:
            return saved
        reply = self.searching.source.search(request)
        if saved and reply.failed:
            saved.problem = f"{saved.problem}; asking again failed: {reply.problem}"
            return saved
        return reply

    def record(self, tx: Transaction, case: str, request: Request, reply: Reply, run: str | None = None) -> Search:
        try:
            tx.add(ev.Fetched, case=case, run=run, **self._fields(tx, request, reply))
        except InputError as error:  # too large to store
            failure = Reply(problem=error.message, failed=True)
            tx.add(ev.Fetched, case=case, run=run, **self._fields(tx, request, failure))
        return tx.state.cases[case].searches[-1]

    def _fields(self, tx: Transaction, request: Request, reply: Reply) -> dict[str, Any]:
        settings = reply.request or request
        shown = [hit for hit in reply.hits if not is_late(hit.indexed_at, request.as_of)][: settings.k]
        late = [hit for hit in reply.hits if is_late(hit.indexed_at, request.as_of)]
        bodies = [{k: v for k in ("text", "title", "url") if (v := getattr(hit, k)) is not None} for hit in shown]
        server = self.searching.source.server if reply.saved_from is None else reply.saved_from
        return {
            "set": self.set,
            "query": request.query,
            "as_of": request.as_of,
            "source": self.searching.source.name,
            "k": settings.k,
            "recency": settings.recency,
            "status": "failed" if reply.failed else "degraded" if reply.problem else "ok" if shown else "empty",
            "documents": _listed(shown),
            "withheld": _listed(late) or None,
            "texts": tx.blob(jsontext.dumps(bodies)) if shown else None,
            "reply": reply.raw and tx.blob(reply.raw),
            "problem": reply.problem and Redactor().text(reply.problem)[:2000],
            "meta": {"server": server} if server else None,
        }


def _server(search: ev.Fetched) -> str:
    return str((search.meta or {}).get("server", ""))


def _listed(hits: list[Hit]) -> list[dict[str, Any]]:
    return [{"id": hit.id, "indexed_at": hit.indexed_at} for hit in hits]


def fetch(
    site: Site,
    searching: Searching,
    name: str,
    split: str | None,
    *,
    limit: int | None,
    concurrency: int | None,
    dry_run: bool,
    price: float | None,
) -> Result:
    source = searching.source
    result = counting(
        *get_args(ev.Status), "withheld", "untimed", "reused", "skipped", "waiting", "remaining", "requests"
    )
    result.details = {"set": name, "source": source.name, "dry_run": dry_run}
    with Session(site, writable=not dry_run, detail=True) as session:
        if split or not session.state.splits:
            split_named(session.state, split)
        state = session.focus(Scope(splits=[split] if split else (), every_case=not split, evidence=True))
        finder = Finder(session, searching, name)
        cases = state.splits[split].cases if split else list(state.cases.values())
        wanted = _wanted(finder, cases, limit, result)
        result.notes += source.warnings([request.as_of for request in wanted])
        announce(result.notes)
        unsaved = sum(not finder.saved(request)[1] for request in wanted) if source.paid else 0
        if dry_run:
            result.counts["remaining"] += sum(map(len, wanted.values()))
            result.counts["requests"] = unsaved
            result.notes.append(f"A dry run: this would send {count(unsaved, 'request')}, retries apart.")
        else:
            with session.transaction() as tx:
                tx.require(ev.Fetched)  # before anything is paid for
            if unsaved:
                source.prepare()
            _fetch_all(finder, wanted, concurrency or source.concurrency, result)
    result.details["cost"] = None if price is None else round(price * result.counts["requests"], 10)
    _explain(result)
    return result


def _wanted(finder: Finder, cases: list[Case], limit: int | None, result: Result) -> dict[Request, list[str]]:
    """The cases behind each request to make, in cutoff order."""
    searching, now = finder.searching, today()
    todo, foreign = [], 0
    for case in cases:
        if case.voided:
            continue
        if case.spec.cutoff >= now:
            result.counts["waiting"] += 1
            continue
        queries = []
        for query in case.queries:
            earlier = case.search(finder.set, query)
            if earlier and earlier.settled and earlier.data:
                if _other_settings(searching, earlier.data):
                    raise already_saved(case, earlier)
                foreign += earlier.data.source != searching.source.name
                result.counts["skipped"] += 1
            else:
                queries.append(query)
        if queries:
            todo.append((bool(case.briefed(finder.set)), case.spec.cutoff, case.seq, case.id, queries))
    if foreign:
        advice = "To use this source throughout, start a new set with --name."
        result.notes.append(
            f"Warning: the set keeps {count(foreign, 'search', 'searches')} from another source. {advice}"
        )
    todo.sort()  # cases never tried come first, so that --limit makes progress past a failure
    limit = len(todo) if limit is None else limit
    result.counts["remaining"] = sum(len(item[-1]) for item in todo[limit:])
    wanted = defaultdict(list)
    for _, cutoff, _, name, queries in sorted(todo[:limit], key=lambda item: item[1:3]):
        for query in queries:
            wanted[searching.request(query, cutoff)].append(name)
    return wanted


def _other_settings(searching: Searching, earlier: ev.Fetched) -> bool:
    """Other settings ask for another search, which must not pass for a harmless repeat."""
    comparable = earlier.source == searching.source.name and not searching.source.own_settings and not earlier.run
    return comparable and (earlier.k, earlier.recency) != (searching.k, searching.recency)


def _fetch_all(finder: Finder, wanted: dict[Request, list[str]], concurrency: int, result: Result) -> None:
    counts, total = result.counts, sum(map(len, wanted.values()))
    problems: list[str] = []
    saved: set[Request] = set()
    servers: set[str] = set()

    def work(request: Request) -> tuple[Request, Reply] | None:
        try:
            return request, finder.answer(request)
        except BudgetSpent:
            return None  # later requests may still be served from saved replies

    def save(answers: list[tuple[Request, Reply] | None]) -> None:
        fresh = [answer for answer in answers if answer and answer[0] not in saved]
        with finder.session.transaction() as tx:
            done = [
                finder.record(tx, name, request, reply)
                for request, reply in fresh
                for name in wanted[request]
                if not ((earlier := tx.state.cases[name].search(finder.set, request.query)) and earlier.settled)
            ]
        saved.update(request for request, _ in fresh)
        reused = [reply.saved_from for _, reply in fresh if reply.saved_from is not None]
        counts["reused"] += len(reused)
        servers.update(reused)
        for search in done:
            counts[search.status] += 1
            counts["untimed"] += search.timeless
            if search.data:
                counts["withheld"] += len(search.data.withheld)
                problems.extend([search.data.problem] if search.data.problem and not problems else [])
        finder.session.site.report("Fetching", len(saved), len(wanted))

    try:
        Pump(work, save, concurrency).run(wanted)
    except LedgerError as error:
        error.message += f" {count(len(saved), 'answer')} came before this and will not be asked for again."
        raise
    counts["remaining"] += total - sum(len(wanted[request]) for request in saved)
    counts["requests"] = finder.searching.meter.sent
    if finder.searching.meter.spent:
        result.notes.append(f"Warning: stopped at the budget of {count(counts['requests'], 'request')}.")
    if others := sorted(servers - {finder.searching.source.server, ""}):
        result.notes.append(f"Warning: saved replies from another server were used again: {some(others)}.")
    if problems:
        result.notes.append(f"Warning: not every search went well; repeat the command to retry. First: {problems[0]}")


def _explain(result: Result) -> None:
    texts = {
        "skipped": "Skipped {} already saved. For another --map or a changed corpus, start a new set with --name.",
        "untimed": "Warning: documents have no index time in {}, so nothing checks them against the cutoff. "
        "If a field has it, pass --map indexed_at=FIELD with a new --name.",
        "waiting": "Left {} alone, since the cutoff day has not ended.",
        "withheld": "Withheld {} indexed after the cutoff.",
        "remaining": "Still to do: {}.",
    }
    nouns = {"waiting": ("case",), "withheld": ("document",)}
    for name, text in texts.items():
        if number := result.counts[name]:
            result.notes.append(text.format(count(number, *nouns.get(name, ("search", "searches")))))


class OwnSearches:
    """Gives briefs their `search`. Each search is in the ledger before the agent sees its results."""

    def __init__(self, finder: Finder, run: str, most: int | None) -> None:
        self._finder, self._run, self._most = finder, run, most
        self._asking: dict[Request, threading.Lock] = defaultdict(threading.Lock)
        self.fatal: LedgerError | None = None  # stops the run, even if the agent catches it
        self.hindered: set[str] = set()  # the cases that met it
        self.failures: list[str] = []

    def attach(self, brief: Brief) -> Brief:
        used = 0

        def search(query: str) -> list[Document]:
            nonlocal used
            if not isinstance(query, str) or not 0 < len(query.strip()) <= 2000:
                raise InputError("a query is a text of 1 to 2,000 characters.")
            if self._most is not None and used >= self._most:
                raise InputError(f"this case has used its {count(used, 'search', 'searches')}.", "search-limit")
            used += 1
            return self._search(brief.id, Redactor().text(query.strip()), brief.cutoff.isoformat())

        return brief._searching(search)

    def _search(self, case: str, query: str, cutoff: str) -> list[Document]:
        if cutoff >= today():
            raise InputError(f"the cutoff day {cutoff} has not ended, so it cannot be searched.", "search-limit")
        request = self._finder.searching.request(query, cutoff)
        try:
            with self._asking[request]:  # two cases that ask the same at once pay once
                data = self._recorded(case, request).data
        except LedgerError as error:
            self.fatal = self.fatal or error
            self.hindered.add(case)
            raise
        assert data
        if data.status == "failed":
            self.failures.append(str(data.problem))
            raise Unavailable("search-failed", f"the search failed: {data.problem}")
        return [Document.model_validate(found) for found in documents(self._finder.session.store, data)]

    def _recorded(self, case: str, request: Request) -> Search:
        finder = self._finder
        earlier = finder.session.state.cases[case].search(finder.set, request.query)
        reply = None if earlier and earlier.settled else finder.answer(request)
        with finder.session.transaction() as tx:
            earlier = tx.state.cases[case].search(finder.set, request.query)
            if reply and not (earlier and earlier.settled):
                return finder.record(tx, case, request, reply, self._run)
            assert earlier
            tx.add(ev.Reused, case=case, run=self._run, query=request.query)
            return earlier
