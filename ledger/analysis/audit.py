"""The auditor's two questions, for each run and each case."""

from collections import Counter
from typing import Any

from ledger.analysis.tables import TABLES
from ledger.workflow.replay import Replay
from ledger.workflow.session import run_named
from ledger.workflow.verifier import Verification
from ledger.workflow.views import case_named


def audit(verdict: Verification, replay: Replay | None, run: str | None, case: str | None) -> dict[str, Any]:
    """A ledger with errors gets its findings and no answers."""
    report = verdict.to_dict() | {"findings": [found.to_dict() for found in verdict.findings], "runs": [], "cases": []}
    if replay is None or replay.errors:
        return report
    if run is not None:
        run_named(replay.state, run)
    if case is not None:
        case_named(replay.state, case)
    ends = {(row["run"], row["case_id"]): row for row in TABLES["accounting"].rows(replay)}
    rows = []
    tallies: dict[tuple[str, str], Counter[str]] = {
        (s.run.name, s.split.name): Counter() for s in replay.state.stints()
    }
    last: dict[tuple[str, str], int] = {}
    first: dict[tuple[str, str], int] = {}
    for row in TABLES["case_timeline"].rows(replay):
        end = ends.get((row["run"], row["case_id"]), {})
        row |= {name: end.get(name) for name in ("ended_as", "cause", "counted_as")}
        row["state"] = replay.state.cases[row["case_id"]].progress
        if end:
            key = row["run"], row["split"]
            tallies[key].update((row["counted_as"], {True: "before", False: "after", None: ""}[row["before_access"]]))
            if row["predicted_seq"]:
                last[key] = max(last.get(key, 0), row["predicted_seq"])
                if access := int(row["access_seq"] or 0):
                    first[key] = min(first.get(key, access), access)
        if run in (None, row["run"]) and case in (None, row["case_id"]):
            rows.append(row)
    for row in TABLES["runs"].rows(replay):
        key = row["run"], row["split"]
        counts = {name: tallies[key][name] for name in ("answered", "imputed", "unresolved", "voided", "waiting")}
        row |= {"last_prediction_seq": last.get(key), "first_access_seq": first.get(key)}
        row |= {"before_access": tallies[key]["before"], "after_access": tallies[key]["after"]}
        row["counts"] = {"declared": len(replay.state.splits[row["split"]].cases), **counts}
        report["runs"] += [row] if run in (None, row["run"]) else []
    return report | {"cases": rows}
