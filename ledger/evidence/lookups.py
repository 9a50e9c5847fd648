"""Answering lookups from a source or from the record, and recording them in an evidence set.

Two things are reused, so that nothing is paid for twice:

- A saved lookup serves the same case again, if it was made in the same set with the same settings.
- A remote source's saved reply serves the same request for any case, in any set. It is parsed again each time.

So `fetch` skips a lookup that is `ok` or `empty`, and sends a `failed` one again. A `degraded` one has a reply that
could not be read whole. That is parsed again first, and is sent again only if it is still degraded.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ledger.evidence.kinds import SEARCH, Document, LookupKind, R
from ledger.evidence.source import ConfiguredSource, Hit, Reply, Request, Source
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.kernel.fields import ListedDocument, LookupStatus
from ledger.kernel.log.reader import Store
from ledger.kernel.state import Case, SavedLookup, is_late
from ledger.secrets.redaction import Redactor
from ledger.store import index, texts
from ledger.store.documents import SavedDocument, documents
from ledger.store.session import Session, decoded
from ledger.store.transaction import Transaction


class _SavedReply(NamedTuple):
    reply: Reply
    is_final: bool  # if not, the request is worth sending again


class RecordedLookup(NamedTuple):
    event: ev.Fetched
    saved: SavedLookup  # what the state keeps of it
    problem: str | None


@dataclass
class LookupRecorder:
    """Answers requests, from a saved reply where there is one, and records the answers in an evidence set."""

    session: Session
    configured: ConfiguredSource
    set: str

    @property
    def source(self) -> Source:
        return self.configured.source

    def reusable_lookup(self, case: Case, request: Request, top_k: int | None) -> SavedLookup | None:
        """Return a final lookup in the set that was made exactly as this request would be. No other may serve it."""
        settings = self.configured.settings(request)
        for lookup in case.lookups:
            is_the_same = lookup.answers(self.set, request.kind.name, request.query) and lookup.settings == settings
            if is_the_same and lookup.is_final:
                assert lookup.data, "a state with detail keeps it"
                if (
                    lookup.reading == self.source.reading
                    and lookup.data.top_k == top_k
                    and self._may_reuse(lookup.data)
                ):
                    return lookup
        return None

    def needs_sending(self, request: Request) -> bool:
        saved = self._saved_reply(request)
        return saved is None or not saved.is_final

    def answer(self, request: Request) -> Reply:
        """Return the saved reply if it is final, and otherwise ask the source."""
        saved = self._saved_reply(request)
        if saved and saved.is_final:
            return saved.reply
        reply = self.source.look_up(request)
        if saved and reply.failed:
            saved.reply.problem = f"{saved.reply.problem}; asking again failed: {reply.problem}"
            return saved.reply
        return reply

    def record(
        self,
        tx: Transaction,
        case: str,
        request: Request,
        reply: Reply,
        run: str | None = None,
        top_k: int | None = None,
    ) -> RecordedLookup:
        """Record a reply for a case. `run` is the run whose agent asked for it, if any.

        An agent's `top_k` only cuts the ranking short, so that one reply serves every such limit.
        """
        try:
            event = self._event(tx, case, request, reply, run, top_k)
            tx.add(event)
        except InputError as error:  # too large to store
            reply = Reply(problem=error.message, failed=True)
            event = self._event(tx, case, request, reply, run, top_k)
            tx.add(event)
        return RecordedLookup(event, tx.state.cases[case].lookups[-1], redacted_problem(reply))

    def shown(self, request: Request, reply: Reply, top_k: int | None) -> list[Hit]:
        """Return the hits that an agent gets."""
        shown = [hit for hit in reply.hits if not is_late(hit.indexed_at, request.as_of)]
        if request.kind != SEARCH:  # only a ranking can be cut short
            return shown
        k = self.configured.settings(request).k
        return shown[: min(k, top_k or k)]

    def record_reuse(self, tx: Transaction, case: str, request: Request, earlier: SavedLookup, run: str) -> None:
        tx.add(ev.Reused(case=case, run=run, lookup=_as_stored(request), query=request.query, search=earlier.seq))

    def _may_reuse(self, event: ev.Fetched) -> bool:
        """Replies from another server, such as a mock, must not pass for the provider's."""
        return not _server(event) or bool(self.source.server)

    def _saved_reply(self, request: Request) -> _SavedReply | None:
        """Return what a remote source has already answered to this request, for any case and in any set."""
        if not self.source.is_remote:
            return None
        earlier = self._events_with_a_reply(request)
        if not earlier:
            return None
        good = [event for event in earlier if event.status != "degraded"]
        last = good[-1] if good else earlier[-1]
        assert last.reply
        reply = self.source.parse(request, self.session.store.blob(last.reply))
        reply.saved_from = _server(last)
        # A reply that once parsed well is not bought again because of a wrong field name now.
        return _SavedReply(reply, is_final=bool(good) or not reply.problem)

    def _events_with_a_reply(self, request: Request) -> list[ev.Fetched]:
        key = index.request_key(self.source.name, request.query, request.as_of, request.k, request.recency)
        found = []
        for _, event in decoded(index.replies(self.session.store, key)):
            data = event["data"]
            if not isinstance(data, ev.Fetched) or index.request_key_of(data) != key:
                continue
            if data.kind != request.kind.name:  # the index's key leaves the kind out
                continue
            if data.live and not (request.live and data.set == self.set):
                continue  # more may have been indexed since
            if data.reply and data.status != "failed" and self._may_reuse(data):
                found.append(data)
        return found

    def _event(
        self, tx: Transaction, case: str, request: Request, reply: Reply, run: str | None, top_k: int | None
    ) -> ev.Fetched:
        settings = self.configured.settings(request)
        shown = self.shown(request, reply, top_k)
        late = [hit for hit in reply.hits if is_late(hit.indexed_at, request.as_of)]
        server = self.source.server if reply.saved_from is None else reply.saved_from
        meta = {"server": server, "reading": self.source.reading, "stopped_by": reply.stopped_by}
        return ev.Fetched(
            case=case,
            run=run,
            set=self.set,
            lookup=_as_stored(request),
            query=request.query,
            as_of=request.as_of,
            source=settings.source,
            corpus=settings.corpus,
            live=settings.live,
            source_name=settings.source_name,
            k=settings.k,
            top_k=top_k,
            recency=settings.recency,
            status=_status(reply, shown),
            documents=_listed(shown),
            withheld=_listed(late),
            texts=tx.blob(jsontext.dumps([_body(hit) for hit in shown])) if shown else None,
            reply=tx.blob(reply.raw) if reply.raw else None,
            problem_blob=texts.stored(tx, redacted_problem(reply)),
            meta={name: value for name, value in meta.items() if value} or None,
        )


def recorded_result(store: Store, kind: LookupKind[R], event: ev.Fetched) -> R:
    """Return what an agent gets from a recorded lookup, in a run and in its reproduction alike.

    Raise Unavailable if the lookup failed. An agent may put that message into a prompt, so it must not be reworded.
    """
    if event.status == "failed":
        raise Unavailable(Code.SEARCH_FAILED, f"the {kind.noun} failed: {texts.problem_of(store, event)}")
    return _result(kind, documents(store, event))


def result_of_hits(kind: LookupKind[R], shown: list[Hit]) -> R:
    """Return what `recorded_result` will, once these hits are recorded."""
    found = [
        SavedDocument(hit.id, hit.text, hit.indexed_at, hit.title, hit.url, dict(hit.fields or {})) for hit in shown
    ]
    return _result(kind, found)


def _result(kind: LookupKind[R], found: list[SavedDocument]) -> R:
    return kind.result.from_documents([Document.model_validate(document.to_dict()) for document in found])


def redacted_problem(reply: Reply) -> str | None:
    return Redactor.of_environment().message(reply.problem)[:2000] if reply.problem else None


def _as_stored(request: Request) -> str | None:
    """Return an event's `lookup` field, which a search leaves out."""
    return None if request.kind == SEARCH else request.kind.name


def _status(reply: Reply, shown: list[Hit]) -> LookupStatus:
    if reply.failed:
        return "failed"
    if reply.problem:
        return "degraded"
    return "ok" if shown else "empty"


def _server(event: ev.Fetched) -> str:
    """Return where a request was sent, or "" for the provider's own server."""
    return str((event.meta or {}).get("server", ""))


def _listed(hits: list[Hit]) -> tuple[ListedDocument, ...]:
    return tuple(ListedDocument(id=hit.id, indexed_at=hit.indexed_at) for hit in hits)


def _body(hit: Hit) -> dict[str, Any]:
    parts = {"text": hit.text, "title": hit.title, "url": hit.url, "fields": hit.fields or None}
    return {name: part for name, part in parts.items() if part is not None}
