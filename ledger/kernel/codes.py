"""Every code that a finding or an error can have. The manual lists them all, and scripts rely on them."""

from enum import StrEnum
from typing import Literal, Self

Severity = Literal["error", "warning", "note"]


class ClaimName(StrEnum):
    """The claims, in the order in which they are shown. `verify/claims.py` says when each is proved."""

    INTEGRITY = "integrity"
    ORDER = "order"
    ACCOUNTING = "accounting"
    CUTOFF = "cutoff"
    SCORES = "scores"
    COMPLETE = "complete"
    SIGNER = "signer"
    ANCHORED = "anchored"
    CUSTODY = "custody"
    PROSPECTIVE = "prospective"
    REPRODUCED = "reproduced"


class Code(StrEnum):
    """Each member is its text, its severity, and the claim that it fails, if any.

    An error that fails no claim can still keep claims from being proved: see `verify/claims.py`.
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
        return repr(self.value)  # to a caller, a code is a plain text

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
    STRICT = "strict", "error", None

    # No rule is broken, but a result is weaker than it looks.
    NO_INDEX_TIME = "no-index-time", "warning", None
    EVIDENCE_EMPTY = "evidence-empty", "warning", None
    EVIDENCE_DEGRADED = "evidence-degraded", "warning", None
    EVIDENCE_FAILED = "evidence-failed", "warning", None
    NO_RESOLVES = "no-resolves", "warning", None
    KNOWLEDGE_CUTOFF = "knowledge-cutoff", "warning", None
    OUTSIDE_INFORMATION = "outside-information", "warning", None
    EARLY_OUTCOME = "early-outcome", "warning", None
    LATE_TRAINING_OUTCOME = "late-training-outcome", "warning", None
    UNSEALED_OUTCOME = "unsealed-outcome", "warning", None
    LATE_VOID = "late-void", "warning", None
    EARLY_VOID = "early-void", "warning", None
    UNRUN_SPLIT = "unrun-split", "warning", None
    UNBLINDED_RUN = "unblinded-run", "warning", None
    THIN_STRATUM = "thin-stratum", "warning", None
    SMALL_STRATA = "small-strata", "warning", None
    MIXED_GROUP = "mixed-group", "warning", None
    LOOSE_RANGE = "loose-range", "warning", None
    EXTREME_LEVELS = "extreme-levels", "warning", None
    LATE_FORECAST = "late-forecast", "warning", None
    FILTERED_BY_OUTCOME = "filtered-by-outcome", "warning", None
    ADDED_CASES = "added-cases", "warning", None
    PENDING_SEALED = "pending-sealed", "warning", None
    GROUP_ACROSS_CLUSTERS = "group-across-clusters", "warning", None
    OUTCOME_SHOWN = "outcome-shown", "warning", None
    SEARCH_MISMATCH = "search-mismatch", "warning", None
    MODEL_BROWSED = "model-browsed", "warning", None
    BUNDLE_NAMES_CASES = "bundle-names-cases", "warning", None
    CORRECTED_OUTCOME = "corrected-outcome", "warning", None
    STALE_SCORE = "stale-score", "warning", None
    UNSEEN_CITATION = "unseen-citation", "warning", None
    NEAR_DUPLICATE = "near-duplicate", "warning", None
    MANY_RUNS = "many-runs", "warning", None
    CUSTODY_OVERRIDDEN = "custody-overridden", "warning", None
    ANCHOR_UNTRUSTED = "anchor-untrusted", "warning", None
    CAPPED_SCORE = "capped-score", "warning", None
    GATE_PARTIAL = "gate-partial", "warning", None
    GATE_ROUGH = "gate-rough", "warning", None
    ATTESTATION_STALE = "attestation-stale", "warning", None
    LOOKUP_CHANGED = "lookup-changed", "warning", None
    EVIDENCE_UNREADABLE = "evidence-unreadable", "warning", None

    # Nothing is amiss, but whoever reads a score should know this. A note is among the caveats, and is no finding.
    AVERAGED = "averaged", "note", None
    SCALED = "scaled", "note", None
    OUTSIDE_RANGE = "outside-range", "note", None
    GIVEN_AWAY = "given-away", "note", None
    ROWS_LEFT_OUT = "rows-left-out", "note", None
    NO_OUTCOME = "no-outcome", "note", None
    NO_ANSWER = "no-answer", "note", None
    REPEATED_QUESTIONS = "repeated-questions", "note", None
    OTHER_RUNS = "other-runs", "note", None
    OTHER_SPLITS = "other-splits", "note", None
    PRIMARY_REPLACED = "primary-replaced", "note", None
    MISNAMED_RUN = "misnamed-run", "note", None
    PARTIAL_BASE_RATE = "partial-base-rate", "note", None
    PRACTICE_CASES = "practice-cases", "note", None
    LATER_OUTCOMES_SEEN = "later-outcomes-seen", "note", None
    DIFFERENT_SEARCHES = "different-searches", "note", None
    MIXED_CORPORA = "mixed-corpora", "note", None
    OLDER_FORMULA = "older-formula", "note", None
    SANDBOX_UNCHECKED = "sandbox-unchecked", "note", None
    WEAK_BASELINE = "weak-baseline", "note", None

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
