"""`ledger audit`: for each run and each case, did the prediction precede outcome access, and how did it end?"""

from collections import Counter
from collections.abc import Iterator
from typing import TypedDict

from ledger.kernel.fields import FileRows
from ledger.kernel.replay import Replay
from ledger.kernel.state import CaseProgress, State
from ledger.settings.checking import AuditSettings
from ledger.store.workspace import Workspace
from ledger.verdict.names import case_named, run_named
from ledger.verdict.verifier import Verification, VerificationDict
from ledger.views import tables
from ledger.views.columns import AccountedAs, EndedAs, RunRow, TimelineRow
from ledger.views.verify import verifying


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


def audit(workspace: Workspace, settings: AuditSettings) -> Audit:
    checking = verifying(workspace, settings.policy, settings.scorers, scan_storage=True, about_run=settings.run)
    with checking as (verification, replay):
        return _audit(verification, replay, settings.run, settings.case, per_case=settings.per_case)


def _audit(
    verification: Verification, replay: Replay | None, run: str | None, case: str | None, *, per_case: bool
) -> Audit:
    """Add the rows, which `run` and `case` narrow. With no sound replay, there are only the findings."""
    findings = [finding.to_dict() for finding in verification.findings]  # each with all its cases
    caveats = [caveat.to_dict() for caveat in verification.caveats]
    found: Audit = {
        **verification.to_dict(),
        "findings": findings,
        "caveats": caveats,
        "files": [],
        "runs": [],
        "cases": [],
    }
    if replay is None:
        return found
    if run is not None:
        run_named(replay.state, run)
    if case is not None:
        case_named(replay.state, case)

    found["files"] = [{"seq": file.seq, "splits": file.splits, **file.counts} for file in replay.state.files]
    for row in tables.run_rows(replay):
        if run in (None, row["run"]):
            found["runs"].append(_audited_run(replay.state, row))
    if per_case:
        found["cases"] = list(_audited_cases(replay, run, case))
    return found


def _audited_cases(replay: Replay, only_run: str | None, only_case: str | None) -> Iterator[AuditedCase]:
    for split in replay.state.splits.values():
        cases = [case for case in split.cases if only_case in (None, case.id)]
        for run in tables.runs_of_timeline(split):
            if not cases or only_run not in (None, run.name if run else None):
                continue
            ends = {row["case_id"]: row for row in tables.accounting_rows_of(replay, run)} if run else {}
            for case in cases:
                end = ends.pop(case.id, None)
                yield {
                    **tables.timeline_row(case, run),
                    "ended_as": end["ended_as"] if end else None,
                    "cause": end["cause"] if end else None,
                    "counted_as": end["counted_as"] if end else None,
                    "state": case.progress,
                }


def _audited_run(state: State, row: RunRow) -> AuditedRun:
    run = state.runs[row["run"]].splits[row["split"]]
    is_evaluated = run.mode != "training"
    predicted = [state.cases[name] for name in run.predictions] if is_evaluated else []
    accessed_at = [case.group.given_away_at for case in predicted if case.group.given_away_at is not None]
    before_access = [case for case in predicted if tables.precedes_access(run, case)]
    counted = tables.accounting_counts(run) if is_evaluated else Counter()
    return {
        **row,
        "last_prediction_seq": max((run.predicted_at[case.id] for case in predicted), default=None),
        "first_access_seq": min(accessed_at, default=None),
        "before_access": len(before_access),
        "after_access": len(predicted) - len(before_access),
        "counts": {
            "declared": len(run.split.cases),
            "answered": counted["answered"],
            "imputed": counted["imputed"],
            "unresolved": counted["unresolved"],
            "voided": counted["voided"],
            "waiting": counted["waiting"],
        },
    }
