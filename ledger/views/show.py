"""Quick looks at a ledger: `brief`, `show`, `log` and `blob`. They read a few events and do not verify the rest.

The `Shown...` types are the JSON of `show`, whose keys are stable.
"""

import re
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from ledger.agents.briefs import Brief, brief_of
from ledger.evidence.sets import require_known_set, warn_of_gaps
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unverified
from ledger.kernel.fields import SEARCH_KIND, KindName, LookupStatus, Mode, Usage
from ledger.kernel.log.reader import Store
from ledger.kernel.state import Case, CaseProgress, RunProgress, SavedLookup, State
from ledger.kernel.text import listed, some
from ledger.providers.exchanges import PastLimit, unpacked
from ledger.scoring import baselines
from ledger.settings.views import LogSettings
from ledger.store import index, texts
from ledger.store.documents import documents_or_marks
from ledger.store.index import Scope
from ledger.store.reading import open_store
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.names import case_named, run_named
from ledger.views.transcripts import conversation_in, has_exchanges, read_within_limits


class ShownMessage(TypedDict):
    role: str | None  # None for a remark that the ledger adds
    text: str


class ShownMemory(TypedDict):
    start: str | None  # the case that left it
    changes: str | None  # the hash of a blob


class ShownAttempt(TypedDict):
    """A failure has a `cause` and a `message`. A prediction has neither."""

    seq: int
    cause: str | None
    message: str | None
    prediction: Any
    confidence: float | None
    rationale: str | None
    cites: list[str]
    unseen: list[str]
    model: str | None
    usage: Usage | None
    transcript: str | None
    conversation: list[ShownMessage]
    memory: NotRequired[ShownMemory]  # of a prediction, in a run that has one


class ShownLookup(TypedDict):
    seq: int
    query: str
    asked_by_agent: bool  # or else it was in the brief
    status: LookupStatus
    problem: str | None
    documents: list[dict[str, Any]]
    lookup: NotRequired[str]  # its kind, unless it is a search
    source_name: NotRequired[str]


class ShownAnswer(TypedDict):
    """Everything that one run did about one case, as `show --run` gives it."""

    run: str
    mode: Mode
    state: RunProgress
    attempts: list[ShownAttempt]
    searches: list[ShownLookup]  # of every kind


class ShownPrediction(TypedDict):
    run: str
    mode: Mode
    seq: int
    prediction: Any


class StoredEvent(TypedDict):
    seq: int
    prev: str
    time: str
    actor: str
    type: str
    data: dict[str, Any]


class ShownCase(TypedDict):
    id: str
    question: str
    cutoff: str
    split: str
    kind: KindName
    resolves: str | None
    known_on: str | None
    options: tuple[str, ...]
    low: float | None
    high: float | None
    levels: tuple[float, ...]
    queries: tuple[str, ...]
    group: str
    cluster: str
    context: dict[str, Any] | None
    tags: dict[str, str] | None
    state: CaseProgress
    outcome: Any
    predictions: list[ShownPrediction]
    events: list[StoredEvent]
    answer: ShownAnswer | None  # of the run that was named


def brief(workspace: Workspace, name: str, evidence: str) -> Brief:
    with Session(workspace, Scope(cases=[name], evidence=True), writable=False, detail=True) as session:
        case = case_named(session.state, name)
        require_known_set(session.store, evidence)
        if index.has_evidence(session.store):  # a study needs no evidence
            warn_of_gaps(session.notes, [case], evidence)
        session.notes.announce()
        return brief_of(session.store, case, case.briefed(evidence), read=documents_or_marks)


def show(workspace: Workspace, name: str, run_name: str | None) -> ShownCase:
    with Session(workspace, writable=False, detail=True) as session:
        state = session.focus(Scope(cases=[name], seals=True, evidence=True, runs=list(session.state.runs)))
        case = case_named(state, name)
        seqs = [event["seq"] for event in state.history if getattr(event["data"], "case", None) == name]
        stored = [jsontext.loads(entry) for rows in session.store.events_at(seqs) for _, entry, _ in rows]
        events = [texts.filled_in(session.store, event) for event in stored]
        answer = None if run_name is None else _answer(session.store, state, case, run_name)
    predictions: list[ShownPrediction] = []
    for run in case.split.runs.values():
        if name in run.predictions:
            predictions.append(
                {"run": run.name, "mode": run.mode, "seq": run.predicted_at[name], "prediction": run.predictions[name]}
            )
    spec = case.spec
    return {
        "id": name,
        "question": spec.question,
        "cutoff": spec.cutoff,
        "split": spec.split,
        "kind": spec.kind,
        "resolves": spec.resolves,
        "known_on": spec.known_on,
        "options": spec.options,
        "low": spec.low,
        "high": spec.high,
        "levels": spec.levels,
        "queries": spec.queries,
        "group": case.group.name,
        "cluster": case.cluster,
        "context": spec.context,
        "tags": spec.tags,
        "state": case.progress,
        "outcome": case.outcome,
        "predictions": predictions,
        "events": events,
        "answer": answer,
    }


def _answer(store: Store, state: State, case: Case, name: str) -> ShownAnswer:
    """The state must have detail, with the case's evidence and the run's answers."""
    run = run_named(state, name).splits.get(case.split.name)
    if run is None:
        raise InputError(
            f'run "{name}" did not take on "{case.split.name}", which has the case "{case.id}". '
            f"The runs that did: {some(case.split.runs, 20) or 'none'}."
        )
    attempts = []
    for event in state.history:
        data = event["data"]
        if not isinstance(data, ev.Committed | ev.Failed) or (data.case, data.run) != (case.id, name):
            continue
        attempt = _attempt(store, event["seq"], data)
        if isinstance(data, ev.Failed):
            attempt["cause"] = data.cause
            attempt["message"] = texts.message_of(store, data)
        else:
            attempt["prediction"] = run.predictions[case.id]
            attempt["confidence"] = data.confidence
            attempt["rationale"] = texts.rationale_of(store, data)
            attempt["cites"] = list(data.cites)
            attempt["unseen"] = run.not_shown(case, data.cites)
            attempt["model"] = data.model
            if run.agent.memory:
                attempt["memory"] = {"start": data.memory_from, "changes": data.memory}
        attempts.append(attempt)
    own = run.own_lookups.get(case.id, [])
    read = {lookup.seq: lookup for lookup in baselines.lookups_read(run, case)}  # each once, however often asked
    lookups = [_lookup(store, lookup, asked_by_agent=lookup in own) for lookup in read.values()]
    return {"run": name, "mode": run.mode, "state": run.progress, "attempts": attempts, "searches": lookups}


def _attempt(store: Store, seq: int, data: ev.Committed | ev.Failed) -> ShownAttempt:
    """Return an attempt with only the fields that a prediction and a failure share filled in."""
    messages = [] if data.transcript is None else conversation_in(store, data.transcript)
    return {
        "seq": seq,
        "cause": None,
        "message": None,
        "prediction": None,
        "confidence": None,
        "rationale": None,
        "cites": [],
        "unseen": [],
        "model": None,
        "usage": data.usage,
        "transcript": data.transcript,
        "conversation": [{"role": message.role, "text": message.text} for message in messages],
    }


def _lookup(store: Store, lookup: SavedLookup, *, asked_by_agent: bool) -> ShownLookup:
    assert lookup.data, "a state with detail keeps it"
    shown: ShownLookup = {
        "seq": lookup.seq,
        "query": lookup.query,
        "asked_by_agent": asked_by_agent,
        "status": lookup.status,
        "problem": texts.problem_of(store, lookup.data),
        "documents": [document.to_dict() for document in documents_or_marks(store, lookup.data)],
    }
    if lookup.kind != SEARCH_KIND:
        shown["lookup"] = lookup.kind
    if lookup.settings.source_name is not None:
        shown["source_name"] = lookup.settings.source_name
    return shown


def entries(workspace: Workspace, settings: LogSettings) -> Iterator[str]:
    """Yield the stored entries that match every filter that is given."""
    with open_store(workspace.path) as store:
        last = store.snapshot().last_event
        start = settings.start
        if start < 0:
            start = max(0, last + 1 + start)
        for rows in store.events(last, start):
            for seq, entry, _ in rows:
                try:
                    event = jsontext.loads(entry)
                    is_of_case = settings.case in (None, event["data"].get("case"))
                    is_of_run = settings.run in (None, event["data"].get("run"))
                    is_of_type = settings.type in (None, event["type"])
                except (ValueError, KeyError, TypeError, AttributeError):
                    raise Unverified(Code.INVALID_EVENT, f"event {seq} is malformed. Run `ledger verify`.") from None
                if is_of_case and is_of_run and is_of_type:
                    yield (jsontext.dumps(texts.filled_in(store, event)) if settings.texts else entry).decode()


def _blob_named(store: Store, prefix: str) -> str:
    """Return the full hash of the one blob whose hash starts with the prefix."""
    prefix = prefix.strip().lower()
    rows = []
    if re.fullmatch("[0-9a-f]{1,64}", prefix):
        rows = store.query("SELECT DISTINCT hash FROM blobs WHERE hash GLOB ? LIMIT 4", (f"{prefix}*",))
    names = [name.decode(errors="replace") for (name,) in rows]
    if not names:
        raise InputError(f'there is no blob "{prefix:.64}". Give a hash from an event, or its beginning.')
    if len(names) > 1:
        raise InputError(f'several blobs begin with "{prefix}", such as {listed(names)}. Give more of the hash.')
    return str(names[0])


def blob(workspace: Workspace, name: str, *, unpack: bool) -> bytes:
    with open_store(workspace.path) as store:
        body = store.blob(_blob_named(store, name))
    if not unpack:
        return body
    try:
        transcript = read_within_limits(body)
        if not isinstance(transcript, dict):
            raise ValueError("a transcript is an object")
        is_packed = has_exchanges(transcript) and any("request_parts" in each for each in transcript["exchanges"])
        return unpacked(transcript) if is_packed else jsontext.dumps(transcript)
    except PastLimit as error:
        raise InputError(f'blob "{name:.64}" is not unpacked, since it has {error}. Drop --unpack.') from None
    except (ValueError, TypeError):
        raise InputError(f'blob "{name:.64}" is no transcript that can be unpacked. Drop --unpack.') from None
