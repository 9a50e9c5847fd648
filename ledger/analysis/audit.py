"""The auditor's two questions, for each run and each case: did it precede outcome access, and how did it end?"""

from collections import Counter, defaultdict
from typing import TypedDict

from ledger.analysis import tables
from ledger.analysis.columns import AccountedAs, EndedAs, RunRow, TimelineRow
from ledger.core.fields import FileRows
from ledger.core.state import CaseProgress
from ledger.verify.names import case_named, run_named
from ledger.verify.replay import Replay
from ledger.verify.verifier import Verification, VerificationDict


class AuditedCase(TimelineRow):
    ended_as: EndedAs | None
    cause: str | None
    counted_as: AccountedAs | None
    state: CaseProgress


class AuditedCounts(TypedDict):
    declared: int
    answered: int
    imputed: int
    unresolved: int
    voided: int
    waiting: int


class AuditedRun(RunRow):
    last_prediction_seq: int | None
    first_access_seq: int | None  # to any case that it predicted
    before_access: int  # predictions
    after_access: int
    counts: AuditedCounts


class AuditedFile(FileRows):
    seq: int  # of its first case
    splits: list[str]


class Audit(VerificationDict):
    files: list[AuditedFile]
    runs: list[AuditedRun]
    cases: list[AuditedCase]


def audit_of(verification: Verification, replay: Replay | None, run: str | None, case: str | None) -> Audit:
    """With no sound replay, there are the findings and no answers. `run` and `case` narrow the rows."""
    findings = [finding.to_dict() for finding in verification.findings]  # each with all its cases
    caveats = [caveat.to_dict() for caveat in verification.caveats]
    audit: Audit = {
        **verification.to_dict(),
        "findings": findings,
        "caveats": caveats,
        "files": [],
        "runs": [],
        "cases": [],
    }
    if replay is None:
        return audit
    if run is not None:
        run_named(replay.state, run)
    if case is not None:
        case_named(replay.state, case)

    audit["files"] = [{"seq": file.seq, "splits": file.splits, **file.counts} for file in replay.state.files]
    cases_of_run = defaultdict(list)
    for row in _audited_cases(replay):
        cases_of_run[row["run"], row["split"]].append(row)
        if run in (None, row["run"]) and case in (None, row["case_id"]):
            audit["cases"].append(row)
    for run_row in tables.run_rows(replay):
        if run in (None, run_row["run"]):
            declared = len(replay.state.splits[run_row["split"]].cases)
            audit["runs"].append(_audited_run(run_row, cases_of_run[run_row["run"], run_row["split"]], declared))
    return audit


def _audited_cases(replay: Replay) -> list[AuditedCase]:
    accounting = {(row["run"], row["case_id"]): row for row in tables.accounting_rows(replay)}
    audited: list[AuditedCase] = []
    for row in tables.timeline_rows(replay):
        end = None if row["run"] is None else accounting[row["run"], row["case_id"]]
        audited.append(
            {
                **row,
                "ended_as": end["ended_as"] if end else None,
                "cause": end["cause"] if end else None,
                "counted_as": end["counted_as"] if end else None,
                "state": replay.state.cases[row["case_id"]].progress,
            }
        )
    return audited


def _audited_run(row: RunRow, cases: list[AuditedCase], declared: int) -> AuditedRun:
    predicted_at = [case["predicted_seq"] for case in cases if case["predicted_seq"] is not None]
    predicted = [case for case in cases if case["predicted_seq"] is not None]
    accessed_at = [case["access_seq"] for case in predicted if case["access_seq"] is not None]
    before_access = [case for case in predicted if case["before_access"]]
    counted = Counter(case["counted_as"] for case in cases)
    return {
        **row,
        "last_prediction_seq": max(predicted_at, default=None),
        "first_access_seq": min(accessed_at, default=None),
        "before_access": len(before_access),
        "after_access": len(predicted) - len(before_access),
        "counts": {
            "declared": declared,
            "answered": counted["answered"],
            "imputed": counted["imputed"],
            "unresolved": counted["unresolved"],
            "voided": counted["voided"],
            "waiting": counted["waiting"],
        },
    }
