"""What an agent is shown, and what it may answer."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Real
from typing import Any

from pydantic import BaseModel

from ledger import jsontext
from ledger.core import events as ev
from ledger.core import values
from ledger.core.state import Case
from ledger.errors import InputError, Unverified, count
from ledger.log.store import Store


class Document(BaseModel, frozen=True):
    """`indexed_at` is None where the source reported no index time."""

    id: str
    text: str
    indexed_at: datetime | None
    title: str | None = None
    url: str | None = None


class Brief(BaseModel, frozen=True):
    """All that an agent is shown about a case."""

    id: str
    question: str
    cutoff: date
    resolves: date | None
    kind: ev.Kind
    options: tuple[str, ...]
    context: dict[str, Any]
    evidence: list[Document]
    # A slot is no field, so the way back to the ledger is never copied, dumped or pickled.
    __slots__ = ("_search",)

    def search(self, query: str) -> list[Document]:
        """Search the run's source as of the cutoff. The search is recorded, and a repeated one is not sent."""
        search: Callable[[str], list[Document]] | None = getattr(self, "_search", None)
        if search is None:
            raise InputError("this brief cannot search: it takes a run that was given a source (--source).")
        return search(query)

    def _searching(self, search: Callable[[str], list[Document]]) -> "Brief":
        object.__setattr__(self, "_search", search)
        return self

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


@dataclass(frozen=True)
class Prediction:
    """An agent's answer: `probability` for a binary case, `probabilities` by option, or a custom `value`."""

    probability: float | None = None
    probabilities: Mapping[str, float] | None = None
    value: Any = None
    confidence: float | None = None
    rationale: str | None = None
    cites: Sequence[str] = ()


def documents(store: Store, search: ev.Fetched) -> list[dict[str, Any]]:
    """The event says which documents are shown. Its blob adds only their text, title and URL."""
    if not search.texts:
        return []
    try:
        bodies = jsontext.loads(store.blob(search.texts))
        found = [
            {"id": shown["id"], "text": body["text"], "indexed_at": shown["indexed_at"]}
            | {"title": body.get("title"), "url": body.get("url")}
            for shown, body in zip(search.documents, bodies, strict=True)
        ]
        if all(isinstance(d["text"], str) and isinstance(d["title"] or d["url"] or "", str) for d in found):
            return found
    except (ValueError, KeyError, TypeError):
        pass
    raise Unverified("blob-mismatch", f'blob {search.texts} is not the evidence of "{search.case}".')


def brief_of(store: Store, case: Case, evidence: str | None, before: int | None = None) -> Brief:
    """From a state with detail. A document that several queries found is shown once."""
    shown: dict[tuple[str, str], dict[str, Any]] = {}
    for search in case.briefed(evidence, before):
        for document in documents(store, search.data) if search.data else ():
            shown.setdefault((document["id"], document["text"]), document)
    spec = case.spec
    fields = {name: getattr(spec, name) for name in ("question", "cutoff", "resolves", "kind", "options")}
    return Brief.model_validate(fields | {"id": case.id, "context": spec.context or {}, "evidence": [*shown.values()]})


def in_cutoff_order(cases: Iterable[Case]) -> list[Case]:
    """The order in which briefs go out, since a later one can give away an earlier outcome."""
    return sorted(cases, key=lambda case: (case.spec.cutoff, case.id))


def gaps(cases: Sequence[Case], evidence: str, before: int | None = None) -> list[str]:
    """A warning, if any of these cases' briefs lacks a search or has a bad one."""
    tally = {"missing": 0, "failed": 0, "degraded": 0}
    for case in cases:
        found = case.briefed(evidence, before)
        tally["missing"] += len(found) < len(case.queries)
        for status in {search.status for search in found} & tally.keys():
            tally[status] += 1
    parts = [f"{status} for {count(n, 'case')}" for status, n in tally.items() if n]
    if not parts:
        return []
    newer = any(case.briefed(evidence, before) != case.briefed(evidence) for case in cases)
    advice = " A run does not see what was fetched after it started: for that, use a new run name." * newer
    return [f'Warning: evidence in the set "{evidence}" is {", ".join(parts)}.{advice}']


EXTRAS = {"confidence", "rationale", "reasoning", "cites", "citations"}


def _number(value: Any) -> Any:
    if type(value) is float or isinstance(value, bool):
        return value
    value = value.item() if set(getattr(value, "shape", [0])) <= {1} else value  # an array of one number
    with suppress(OverflowError):
        return float(value) if isinstance(value, Real) and not isinstance(value, bool) else value
    return value


def answer_fields(case: values.Shape, answer: Any) -> dict[str, Any]:
    """An agent's answer as the fields of `prediction.committed`, or ValueError."""
    field = values.FIELD_OF[case.kind]
    if isinstance(answer, Prediction):
        parts = vars(answer)
    elif not isinstance(answer, Mapping) or (case.options and answer.keys() == set(case.options)):
        parts = {field: answer}
    elif case.kind == "custom":
        wrapped = answer.keys() - EXTRAS == {"prediction"}
        parts = {**answer, field: answer["prediction"]} if wrapped else {field: answer}
    else:
        parts = dict(answer) if field in answer else {field: answer}
    value = parts.get(field)
    if case.kind == "custom":
        value = jsontext.plain(value)
    else:
        value = {name: _number(p) for name, p in value.items()} if isinstance(value, Mapping) else _number(value)
    if problem := values.prediction_problem(case, value):
        raise ValueError(problem)
    return {field: value} | (_extras(parts) if len(parts) > 1 else {})


def _extras(parts: Mapping[str, Any]) -> dict[str, Any]:
    confidence, rationale = _number(parts.get("confidence")), parts.get("rationale") or parts.get("reasoning")
    cites = parts.get("cites") or parts.get("citations") or []
    if confidence is not None and not values.is_probability(confidence):
        raise ValueError(f"the confidence {confidence!r:.80} is not a number from 0 to 1")
    if not isinstance(rationale, str | None):
        rationale = json.dumps(rationale, default=str)
    cites = [cites] if isinstance(cites, str) else cites
    if not isinstance(cites, list | tuple | set) or not all(isinstance(c, str | int | Document) for c in cites):
        raise ValueError("cites must be a list of document ids")
    ids = [cite.id if isinstance(cite, Document) else str(cite) for cite in cites]
    found = {"confidence": confidence, "rationale": rationale or None, "cites": list(dict.fromkeys(ids)) or None}
    return {name: value for name, value in found.items() if value is not None}
