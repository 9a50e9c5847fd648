"""The codes of errors and findings. The manual lists them all, and scripts rely on them.

The code of a heuristic is not here. It is declared beside its function, in `checks/`.
"""

from enum import StrEnum
from typing import Literal, Self

Severity = Literal["error", "warning", "note"]


class ClaimName(StrEnum):
    """The claims, in the order in which they are shown. `verdict/claims.py` says when each is proved."""

    INTEGRITY = "integrity"
    ORDER = "order"
    ACCOUNTING = "accounting"
    CUTOFF = "cutoff"
    SCORES = "scores"
    COMPLETE = "complete"
    SIGNER = "signer"
    ANCHORED = "anchored"
    CUSTODY = "custody"
    REFEREED = "refereed"
    PROSPECTIVE = "prospective"
    REPRODUCED = "reproduced"


class Code(StrEnum):
    """Each member is its string, its severity, and the claim that it fails, if any.

    An error that fails no claim can still keep claims from being proved: see `verdict/claims.py`.
    """

    severity: Severity
    fails: ClaimName | None

    def __new__(cls, text: str, severity: Severity, fails: ClaimName | None) -> Self:
        code = str.__new__(cls, text)
        code._value_ = text
        code.severity = severity
        code.fails = fails
        return code

    def __repr__(self) -> str:
        return repr(self.value)  # to a caller, a code is a plain string

    # The log is not intact, or an event is malformed or cannot stand where it does.
    HASH_MISMATCH = "hash-mismatch", "error", ClaimName.INTEGRITY
    CHAIN_BROKEN = "chain-broken", "error", ClaimName.INTEGRITY
    BAD_COMMIT = "bad-commit", "error", ClaimName.INTEGRITY
    BAD_SIGNATURE = "bad-signature", "error", ClaimName.INTEGRITY
    UNCOMMITTED_EVENT = "uncommitted-event", "error", ClaimName.INTEGRITY
    BLOB_MISMATCH = "blob-mismatch", "error", ClaimName.INTEGRITY
    BLOB_MISSING = "blob-missing", "error", ClaimName.INTEGRITY
    BLOB_WITHHELD = "blob-withheld", "error", ClaimName.INTEGRITY  # unless the auditor allows that
    INVALID_EVENT = "invalid-event", "error", ClaimName.INTEGRITY
    DAMAGED_FILE = "damaged-file", "error", ClaimName.INTEGRITY

    # An event breaks a rule.
    INVALID_VALUE = "invalid-value", "error", None
    CUTOFF_NOT_BEFORE_EVENT = "cutoff-not-before-event", "error", None
    CASE_REDECLARED = "case-redeclared", "error", None
    UNKNOWN_CASE = "unknown-case", "error", None
    SPLIT_FROZEN = "split-frozen", "error", None
    SPLIT_OVERLAP = "split-overlap", "error", None
    LATE_EVIDENCE = "late-evidence", "error", ClaimName.CUTOFF
    EVIDENCE_REPLACED = "evidence-replaced", "error", None
    LATE_PREDICTION = "late-prediction", "error", ClaimName.ORDER
    RUN_CHANGED = "run-changed", "error", None
    DUPLICATE_PREDICTION = "duplicate-prediction", "error", ClaimName.ACCOUNTING
    RUN_OPEN = "run-open", "error", ClaimName.ORDER
    UNACCOUNTED_CASE = "unaccounted-case", "error", ClaimName.ACCOUNTING
    OUTCOME_REPLACED = "outcome-replaced", "error", None
    COMMITMENT_MISMATCH = "commitment-mismatch", "error", None
    SCORE_MISMATCH = "score-mismatch", "error", ClaimName.SCORES
    BASELINE_MISMATCH = "baseline-mismatch", "error", ClaimName.SCORES
    NOT_AUTHORISED = "not-authorised", "error", None

    # The ledger is not the one that the auditor knows from outside, or a receipt in it is not for this history.
    CHECKPOINT_MISMATCH = "checkpoint-mismatch", "error", ClaimName.ANCHORED
    ANCHOR_INVALID = "anchor-invalid", "error", ClaimName.ANCHORED
    UNTRUSTED_CREATOR = "untrusted-creator", "error", ClaimName.SIGNER
    UNTRUSTED_CUSTODIAN = "untrusted-custodian", "error", ClaimName.CUSTODY

    # An agent that was run again did not give a recorded prediction.
    NOT_REPRODUCED = "not-reproduced", "error", ClaimName.REPRODUCED

    # One of the auditor's demands is not met. These are found after the claims are judged.
    CLAIM_UNPROVED = "claim-unproved", "error", None
    GATE_FAILED = "gate-failed", "error", None
    ATTESTATION_MISMATCH = "attestation-mismatch", "error", None
    VERDICT_FAILED = "verdict-failed", "error", None
    STRICT = "strict", "error", None

    # No rule is broken, but a score does not stand. Each fails the verdict on its run, unless the auditor waives it.
    UNBLINDED_RUN = "unblinded-run", "warning", None
    LATE_FORECAST = "late-forecast", "warning", None
    MODEL_BROWSED = "model-browsed", "warning", None
    MISSING_CASES = "missing-cases", "warning", None
    FLATTERING_CHANGES = "flattering-changes", "warning", None
    NOT_PRIMARY = "not-primary", "warning", None
    PARTIAL_SCORE = "partial-score", "warning", None
    ATTESTATION_STALE = "attestation-stale", "warning", None

    # No rule is broken, but the answer to one of the auditor's demands is weaker than it looks.
    ANCHOR_UNTRUSTED = "anchor-untrusted", "warning", None

    # A command is refused, or cannot run.
    NO_RUN = "no-run", "error", None
    HISTORY_FORKED = "history-forked", "error", None
    DIFFERENT_CASES = "different-cases", "error", None
    DIFFERENT_EVIDENCE = "different-evidence", "error", None
    PUBLISHED_COPY = "published-copy", "error", None
    WOULD_LEAK = "would-leak", "error", None
    BAD_INPUT = "bad-input", "error", None
    EXISTS = "exists", "error", None
    LIVE_WEB = "live-web", "error", None
    SCORER_MISMATCH = "scorer-mismatch", "error", None
    NO_LEDGER = "no-ledger", "error", None
    NO_KEY = "no-key", "error", None
    NEWER_FORMAT = "newer-format", "error", None
    BUSY = "busy", "error", None
    STORAGE = "storage", "error", None
    BAD_KEY = "bad-key", "error", None
    NO_CREDIT = "no-credit", "error", None
    NO_SERVICE = "no-service", "error", None
    NO_SANDBOX = "no-sandbox", "error", None
    INTERNAL_ERROR = "internal-error", "error", None
    INTERRUPTED = "interrupted", "error", None
    SEARCH_LIMIT = "search-limit", "error", None
    CALL_LIMIT = "call-limit", "error", None
    SEARCH_FAILED = "search-failed", "error", None
    BUDGET_SPENT = "budget-spent", "error", None


CODES = {code.value: code for code in Code}


class CheckCode(str):
    """The code of a check. It has the attributes of a `Code`, but can never fail a claim."""

    severity: Severity
    fails = None
    is_a_leak: bool  # whether it shows that outcomes reached a run, and so fails the verdict on that run

    def __new__(cls, text: str, severity: Severity, is_a_leak: bool = False) -> Self:
        code = str.__new__(cls, text)
        code.severity = severity
        code.is_a_leak = is_a_leak
        return code

    def __reduce__(self) -> tuple[type[Self], tuple[str, Severity, bool]]:
        return type(self), (self.value, self.severity, self.is_a_leak)  # so that a finding can be copied and pickled

    @property
    def value(self) -> str:
        return str(self)
