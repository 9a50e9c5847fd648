"""The codes of errors and findings. Scripts rely on them.

The reference in the manual is made from the comment above each group and the docstring under each member.
The code of a heuristic is not here. It is declared beside its function, in `checks/`.
"""

from enum import StrEnum
from typing import Literal, Self

Severity = Literal["error", "warning", "note"]


class ClaimName(StrEnum):
    """The claims, in the order in which they are shown. `verdict/claims.py` says when each is proved."""

    INTEGRITY = "integrity"
    """Every hash, link, signed commit and blob checks."""
    ORDER = "order"
    """Every blind prediction comes before every recorded reveal in its case's group."""
    ACCOUNTING = "accounting"
    """Every closed run has a prediction, a failure or a void for every case of its split."""
    CUTOFF = "cutoff"
    """Every document shown has an index time within the cutoff, as its source reported it."""
    SCORES = "scores"
    """Every recorded score, reward and baseline prediction comes out the same when recomputed."""
    COMPLETE = "complete"
    """The held-out runs are closed and scored, and no case is unresolved or voided late."""
    SIGNER = "signer"
    """The creator's key is one that you gave with `--trust`."""
    ANCHORED = "anchored"
    """Your checkpoint, or a trusted witness's cosignature, covers the whole ledger."""
    CUSTODY = "custody"
    """A trusted, separate custodian sealed every outcome before the first run, and revealed them all."""
    REFEREED = "refereed"
    """The runs are entries in a contest, and a trusted referee wrote every event that bears on them."""
    PROSPECTIVE = "prospective"
    """A trusted time stamp covers the runs, and is earlier than their cases' events, seals and reveals."""
    REPRODUCED = "reproduced"
    """With `--reproduce`, your own machine made every prediction again."""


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

    # The log is not intact.
    HASH_MISMATCH = "hash-mismatch", "error", ClaimName.INTEGRITY
    """An event's stored entry does not match its hash."""
    CHAIN_BROKEN = "chain-broken", "error", ClaimName.INTEGRITY
    """An event is missing or out of place."""
    BAD_COMMIT = "bad-commit", "error", ClaimName.INTEGRITY
    """A commit does not fit its events."""
    BAD_SIGNATURE = "bad-signature", "error", ClaimName.INTEGRITY
    """A commit's signature is wrong."""
    UNCOMMITTED_EVENT = "uncommitted-event", "error", ClaimName.INTEGRITY
    """No commit covers an event."""
    BLOB_MISMATCH = "blob-mismatch", "error", ClaimName.INTEGRITY
    """A blob was changed, or is over the size limit."""
    BLOB_MISSING = "blob-missing", "error", ClaimName.INTEGRITY
    """A blob is gone."""
    BLOB_WITHHELD = "blob-withheld", "error", ClaimName.INTEGRITY
    """The file is a published copy. Pass `--attestation` or `--allow withheld`."""
    INVALID_EVENT = "invalid-event", "error", ClaimName.INTEGRITY
    """An event's entry is malformed."""
    DAMAGED_FILE = "damaged-file", "error", ClaimName.INTEGRITY
    """The SQLite file or its tables are malformed."""

    # An event breaks a rule.
    INVALID_VALUE = "invalid-value", "error", None
    """A value is out of range, or does not fit its case."""
    CUTOFF_NOT_BEFORE_EVENT = "cutoff-not-before-event", "error", None
    """A cutoff is not before the day on which the outcome is known."""
    CASE_REDECLARED = "case-redeclared", "error", None
    """An id is declared twice."""
    UNKNOWN_CASE = "unknown-case", "error", None
    """A case is not declared, or is not this run's."""
    SPLIT_FROZEN = "split-frozen", "error", None
    """A split takes no new case once it has a run or a reveal."""
    SPLIT_OVERLAP = "split-overlap", "error", None
    """A group is in splits of two roles."""
    LATE_EVIDENCE = "late-evidence", "error", ClaimName.CUTOFF
    """A document or a memory is from after the cutoff."""
    EVIDENCE_REPLACED = "evidence-replaced", "error", None
    """A saved lookup is saved again."""
    LATE_PREDICTION = "late-prediction", "error", ClaimName.ORDER
    """A blind run, or the choice of a primary one, comes after a reveal."""
    RUN_CHANGED = "run-changed", "error", None
    """A run's pinned agent has changed, or the run is closed."""
    DUPLICATE_PREDICTION = "duplicate-prediction", "error", ClaimName.ACCOUNTING
    """A run answers a case twice."""
    RUN_OPEN = "run-open", "error", ClaimName.ORDER
    """A reveal comes while a blind run is open."""
    UNACCOUNTED_CASE = "unaccounted-case", "error", ClaimName.ACCOUNTING
    """A closed run has no prediction, failure or void for a case."""
    OUTCOME_REPLACED = "outcome-replaced", "error", None
    """A case is sealed or revealed twice."""
    COMMITMENT_MISMATCH = "commitment-mismatch", "error", None
    """A revealed outcome is not the sealed one."""
    SCORE_MISMATCH = "score-mismatch", "error", ClaimName.SCORES
    """A recorded score or reward is not what the events give."""
    BASELINE_MISMATCH = "baseline-mismatch", "error", ClaimName.SCORES
    """A baseline's run has a prediction that the baseline does not give."""
    NOT_AUTHORISED = "not-authorised", "error", None
    """This key may not write this event."""

    # The ledger disagrees with what you know from outside.
    CHECKPOINT_MISMATCH = "checkpoint-mismatch", "error", ClaimName.ANCHORED
    """The ledger does not extend your checkpoint, or a witness's."""
    ANCHOR_INVALID = "anchor-invalid", "error", ClaimName.ANCHORED
    """A recorded time stamp or cosignature is wrong, or is for another history."""
    UNTRUSTED_CREATOR = "untrusted-creator", "error", ClaimName.SIGNER
    """The creator's key is not one that you gave with `--trust`."""
    UNTRUSTED_CUSTODIAN = "untrusted-custodian", "error", ClaimName.CUSTODY
    """The custodian's key is not one that you gave with `--trust-custodian`."""
    NOT_REPRODUCED = "not-reproduced", "error", ClaimName.REPRODUCED
    """An agent that was run again did not give its prediction, or cannot be run again."""

    # A demand is not met.
    CLAIM_UNPROVED = "claim-unproved", "error", None
    """A claim that you gave with `--require` is not proved."""
    GATE_FAILED = "gate-failed", "error", None
    """The run does not pass the gate."""
    ATTESTATION_MISMATCH = "attestation-mismatch", "error", None
    """The ledger does not give this attestation. The message names the field."""
    VERDICT_FAILED = "verdict-failed", "error", None
    """The score does not stand."""
    STRICT = "strict", "error", None
    """There is a warning, and you passed `--strict`."""

    # No rule is broken, but a score does not stand. Each fails the verdict on its run, unless the auditor waives it.
    UNBLINDED_RUN = "unblinded-run", "warning", None
    """The run is marked as able to know its outcomes, as any is that began after their reveal."""
    LATE_FORECAST = "late-forecast", "warning", None
    """An imported forecast was made after the cutoff day."""
    MODEL_BROWSED = "model-browsed", "warning", None
    """A reply showed that the model read the live web. Its other answers may have too."""
    MISSING_CASES = "missing-cases", "warning", None
    """Too many due cases were voided, filtered by outcome, skipped or left unresolved."""
    FLATTERING_CHANGES = "flattering-changes", "warning", None
    """Voids and corrections improved the score by more than its standard error."""
    NOT_PRIMARY = "not-primary", "warning", None
    """Other blind runs took the same questions, and this is not the one primary run."""
    PARTIAL_SCORE = "partial-score", "warning", None
    """The score is on only some of the run's held-out cases, and not as registered, or on none."""
    ATTESTATION_STALE = "attestation-stale", "warning", None
    """Later events changed a figure that the attestation cites."""

    # No rule is broken, but the answer to one of the auditor's demands is weaker than it looks.
    ANCHOR_UNTRUSTED = "anchor-untrusted", "warning", None
    """A time stamp or a receipt is not signed by a root certificate or witness that you gave."""

    # A command is refused, with exit status 1.
    NO_RUN = "no-run", "error", None
    """The held-out split has no run, so revealing it would waste it."""
    HISTORY_FORKED = "history-forked", "error", None
    """The key has revealed outcomes on a history that this file does not extend."""
    DIFFERENT_CASES = "different-cases", "error", None
    """The runs have different cases, and cannot be compared."""
    DIFFERENT_EVIDENCE = "different-evidence", "error", None
    """The runs were briefed with different evidence."""
    PUBLISHED_COPY = "published-copy", "error", None
    """The command needs the original ledger."""
    WOULD_LEAK = "would-leak", "error", None
    """A secret or a long quotation cannot be left out of what you publish."""

    # The input is bad, with exit status 2.
    BAD_INPUT = "bad-input", "error", None
    """An argument or a file is malformed or ambiguous."""
    EXISTS = "exists", "error", None
    """The output would replace another kind of file. `--force` allows that, unless it is a ledger or a key."""
    LIVE_WEB = "live-web", "error", None
    """A model or an option could read the live web, or did."""
    SCORER_MISMATCH = "scorer-mismatch", "error", None
    """The function given with `--scorer` is not one that the ledger pins."""

    # A command cannot run, with exit status 3.
    NO_LEDGER = "no-ledger", "error", None
    """The ledger is missing, or the file is something else."""
    NO_KEY = "no-key", "error", None
    """The key is missing, or the file is something else."""
    NEWER_FORMAT = "newer-format", "error", None
    """A later release wrote the ledger. Upgrade eval-ledger."""
    BUSY = "busy", "error", None
    """A command waited `LEDGER_LOCK_TIMEOUT` seconds (60 by default) for another process, and gave up."""
    STORAGE = "storage", "error", None
    """The disk or its permissions failed, or memory or file handles ran out."""
    BAD_KEY = "bad-key", "error", None
    """A service refused the API key."""
    NO_CREDIT = "no-credit", "error", None
    """A service wants payment."""
    NO_SERVICE = "no-service", "error", None
    """A service cannot be used, or the agent fails every case alike."""
    NO_SANDBOX = "no-sandbox", "error", None
    """The sandbox cannot start on this machine."""
    INTERNAL_ERROR = "internal-error", "error", None
    """A bug in eval-ledger. `LEDGER_DEBUG=1` shows where."""
    INTERRUPTED = "interrupted", "error", None
    """Ctrl-C, SIGTERM or SIGHUP. Finished work is kept, and the exit status is 130."""

    # An agent is told this.
    SEARCH_LIMIT = "search-limit", "error", None
    """The case has used up `--max-searches`."""
    CALL_LIMIT = "call-limit", "error", None
    """The case has used up `--max-calls`."""
    SEARCH_FAILED = "search-failed", "error", None
    """The source gave no usable reply."""
    BUDGET_SPENT = "budget-spent", "error", None
    """The run's requests, or an entry's dollars, are spent."""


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
