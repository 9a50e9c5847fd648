"""The JSON behind the report's case table, as cases.js reads it. Each document is in it once."""

from collections.abc import Mapping
from typing import Any

from ledger.analysis import tables
from ledger.text import visible
from ledger.verify.replay import Replay

MAX_TEXT = 1500  # characters of a document or a rationale

_OF_A_CASE = (
    "id",
    "split",
    "question",
    "cutoff",
    "resolves",
    "state",
    "outcome",
    "void_reason",
    "revealed_seq",
    "tags",
    "low",
    "high",
)
_OF_A_SEARCH = ("evidence_set", "query", "status", "run", "problem")
_OF_A_PREDICTION = ("run", "mode", "seq", "prediction", "score", "rationale", "cites", "unseen")
_OF_A_FAILURE = ("run", "mode", "seq", "cause", "score")
_OF_A_CORRECTION = ("seq", "outcome", "reason")


def _short(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_TEXT:
        return visible(value[:MAX_TEXT]) + "…"
    return visible(value)


def _filled(row: Mapping[str, Any], columns: tuple[str, ...]) -> dict[str, Any]:
    return {column: _short(row[column]) for column in columns if row[column] is not None}


def case_data(replay: Replay) -> dict[str, Any]:
    cases: dict[str, dict[str, Any]] = {}
    for case in tables.case_rows(replay):
        context = {name: _short(value) for name, value in (case["context"] or {}).items()}
        cases[case["id"]] = _filled(case, _OF_A_CASE) | {
            "context": context,
            "answers": [],
            "searches": {},
            "corrections": [],
        }
    documents = _add_searches(replay, cases)
    for prediction in tables.prediction_rows(replay):
        cases[prediction["case_id"]]["answers"].append(_filled(prediction, _OF_A_PREDICTION))
    for end in tables.accounting_rows(replay):
        if end["ended_as"] == "failed":
            cases[end["case_id"]]["answers"].append(_filled(end, _OF_A_FAILURE))
    for outcome in tables.outcome_rows(replay):
        if outcome["is_correction"] or not outcome["is_current"]:
            cases[outcome["case_id"]]["corrections"].append(_filled(outcome, _OF_A_CORRECTION))
    held_out = {split.name for split in replay.state.held_out()}
    held_out_first = sorted(cases.values(), key=lambda case: case["split"] not in held_out)
    return {"cases": held_out_first, "documents": documents}


def _add_searches(replay: Replay, cases: dict[str, dict[str, Any]]) -> list[tuple[Any, ...]]:
    """Returns the documents. A search holds their positions in that list."""
    positions: dict[tuple[Any, ...], int] = {}
    for row in tables.evidence_rows(replay):
        searches = cases[row["case_id"]]["searches"]
        seq = str(row["seq"])
        if seq not in searches:
            searches[seq] = _filled(row, _OF_A_SEARCH) | {"documents": [], "withheld": 0}
        if row["shown"]:
            parts = (row["document_id"], row["indexed_at"], row["title"], row["url"], row["text"])
            document = tuple(_short(part) for part in parts)
            searches[seq]["documents"].append(positions.setdefault(document, len(positions)))
        elif row["document_id"] is not None:
            searches[seq]["withheld"] += 1
    return list(positions)
