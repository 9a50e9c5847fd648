"""The data behind the report's case table. Each document is in it once."""

from typing import Any

from ledger.analysis.tables import TABLES
from ledger.text import visible
from ledger.workflow.replay import Replay

MAX_TEXT = 1500  # characters of a document or a rationale


def _short(text: Any) -> Any:
    return visible(text[:MAX_TEXT]) + "…" * (len(text) > MAX_TEXT) if isinstance(text, str) else text


def _some(row: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: _short(row[name]) for name in names if row[name] is not None}


def case_data(replay: Replay) -> dict[str, Any]:
    fields = (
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
    )
    cases: dict[str, Any] = {
        row["id"]: _some(row, *fields)
        | {"context": {name: _short(value) for name, value in (row["context"] or {}).items()}}
        | {"answers": [], "searches": {}, "corrections": []}
        for row in TABLES["cases"].rows(replay)
    }
    documents: dict[tuple[Any, ...], int] = {}
    for row in TABLES["evidence"].rows(replay):
        searches = cases[row["case_id"]]["searches"]
        if (search := searches.get(seq := str(row["seq"]))) is None:
            about = _some(row, "evidence_set", "query", "status", "run", "problem")
            search = searches[seq] = about | {"documents": [], "withheld": 0}
        search["withheld"] += row["shown"] is False
        if row["shown"]:
            document = tuple(_short(row[name]) for name in ("document_id", "indexed_at", "title", "url", "text"))
            search["documents"].append(documents.setdefault(document, len(documents)))
    for row in TABLES["predictions"].rows(replay):
        cases[row["case_id"]]["answers"].append(
            _some(row, "run", "mode", "seq", "prediction", "score", "rationale", "cites", "unseen")
        )
    for row in TABLES["accounting"].rows(replay):
        if row["cause"]:
            cases[row["case_id"]]["answers"].append(_some(row, "run", "mode", "seq", "cause", "score"))
    for row in TABLES["outcomes"].rows(replay):
        if row["is_correction"] or not row["is_current"]:
            cases[row["case_id"]]["corrections"].append(_some(row, "seq", "outcome", "reason"))
    held_out = {split.name for split in replay.state.held_out()}
    return {
        "cases": sorted(cases.values(), key=lambda case: case["split"] not in held_out),
        "documents": list(documents),
    }
