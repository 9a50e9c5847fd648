"""Quick looks at a ledger. They read a few events and do not verify the rest."""

import re
from collections.abc import Iterator
from typing import Any, TypedDict

from ledger import jsontext
from ledger.codes import Code
from ledger.core.fields import KindName, Mode
from ledger.core.state import CaseProgress
from ledger.errors import InputError, Unverified
from ledger.log.store import Store
from ledger.running import free_text
from ledger.running.briefs import Brief, brief_of, documents_or_marks
from ledger.running.evidence_sets import require_known_set, warn_of_gaps
from ledger.running.exchanges import unpacked
from ledger.study.answers import ShownAnswer, answer_of
from ledger.text import listed
from ledger.verify.names import case_named
from ledger.writer.lookup import Scope
from ledger.writer.session import Session
from ledger.writer.workspace import Workspace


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
        warn_of_gaps(session.notes, [case], evidence)
        session.notes.announce()
        return brief_of(session.store, case, case.briefed(evidence), read=documents_or_marks)


def show(workspace: Workspace, name: str, run_name: str | None) -> ShownCase:
    with Session(workspace, writable=False, detail=True) as session:
        state = session.focus(Scope(cases=[name], seals=True, evidence=True, runs=list(session.state.runs)))
        case = case_named(state, name)
        seqs = [event["seq"] for event in state.history if getattr(event["data"], "case", None) == name]
        stored = [jsontext.loads(entry) for rows in session.store.events_at(seqs) for _, entry, _ in rows]
        events = [free_text.filled_in(session.store, event) for event in stored]
        answer = None if run_name is None else answer_of(session.store, state, case, run_name)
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


def entries(
    workspace: Workspace, *, case: str | None, run: str | None, type: str | None, start: int, with_texts: bool
) -> Iterator[str]:
    """The stored entries that match each filter that is given."""
    with Store(workspace.path) as store:
        last = store.snapshot().last_event
        if start < 0:
            start = max(0, last + 1 + start)
        for rows in store.events(last, start):
            for seq, entry, _ in rows:
                try:
                    event = jsontext.loads(entry)
                    is_of_case = case in (None, event["data"].get("case"))
                    is_of_run = run in (None, event["data"].get("run"))
                    is_of_type = type in (None, event["type"])
                except (ValueError, KeyError, TypeError, AttributeError):
                    raise Unverified(Code.INVALID_EVENT, f"event {seq} is malformed. Run `ledger verify`.") from None
                if is_of_case and is_of_run and is_of_type:
                    yield (jsontext.dumps(free_text.filled_in(store, event)) if with_texts else entry).decode()


def _blob_named(store: Store, prefix: str) -> str:
    """The whole hash of the one blob whose hash begins so."""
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
    with Store(workspace.path) as store:
        body = store.blob(_blob_named(store, name))
    if not unpack:
        return body
    try:
        return jsontext.dumps(unpacked(jsontext.loads(body)))
    except (ValueError, TypeError):
        raise InputError(f'blob "{name:.64}" is no transcript that can be unpacked. Drop --unpack.') from None
