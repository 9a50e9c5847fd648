"""All that one run did about one case, as `show --run` gives it."""

from typing import Any, TypedDict

from ledger.analysis.transcripts import conversation_in
from ledger.core import baselines
from ledger.core import events as ev
from ledger.core.fields import Mode, SearchStatus, Usage
from ledger.core.state import Case, RunProgress, SavedSearch, State
from ledger.errors import InputError
from ledger.log.store import Store
from ledger.running import free_text
from ledger.running.briefs import documents_or_marks
from ledger.text import some
from ledger.verify.names import run_named


class ShownMessage(TypedDict):
    role: str | None  # None for a remark of the ledger's own
    text: str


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


class ShownSearch(TypedDict):
    seq: int
    query: str
    asked_by_agent: bool  # or else it was in the brief
    status: SearchStatus
    problem: str | None
    documents: list[dict[str, Any]]


class ShownAnswer(TypedDict):
    run: str
    mode: Mode
    state: RunProgress
    attempts: list[ShownAttempt]
    searches: list[ShownSearch]


def answer_of(store: Store, state: State, case: Case, name: str) -> ShownAnswer:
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
            attempt["message"] = free_text.message_of(store, data)
        else:
            attempt["prediction"] = run.predictions[case.id]
            attempt["confidence"] = data.confidence
            attempt["rationale"] = free_text.rationale_of(store, data)
            attempt["cites"] = list(data.cites)
            attempt["unseen"] = run.not_shown(case, data.cites)
            attempt["model"] = data.model
        attempts.append(attempt)
    own = run.own_searches.get(case.id, [])
    read = {search.seq: search for search in baselines.searches_read(run, case)}  # each once, however often asked
    searches = [_search(store, search, asked_by_agent=search in own) for search in read.values()]
    return {"run": name, "mode": run.mode, "state": run.progress, "attempts": attempts, "searches": searches}


def _attempt(store: Store, seq: int, data: ev.Committed | ev.Failed) -> ShownAttempt:
    """With what a prediction and a failure both have."""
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


def _search(store: Store, search: SavedSearch, *, asked_by_agent: bool) -> ShownSearch:
    assert search.data, "a state with detail keeps it"
    return {
        "seq": search.seq,
        "query": search.query,
        "asked_by_agent": asked_by_agent,
        "status": search.status,
        "problem": free_text.problem_of(store, search.data),
        "documents": [document._asdict() for document in documents_or_marks(store, search.data)],
    }
