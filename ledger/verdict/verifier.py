"""Verification, in this order:

1. Read what the auditor trusts (`trust.py`). The ledger adds nothing to that.
2. Check the log's integrity, and replay every event through the rules (`kernel/replay.py`).
3. Check the ledger against the checkpoints, its own receipts (`anchors.py`) and the trusted keys. If the auditor asks,
   have its agents run again (`reproduction.py`).
4. Judge each claim (`claims.py`), about the run and the split that the auditor names, if any (`subject.py`).
5. Apply the auditor's demands: the required claims, the gate (`gate.py`) and an attestation (`attestation.py`).
6. Add what the caller's checks find, and apply `strict`. By now the claims and the gate are decided, so a check can add
   a failure, but cannot take one away.

Four things are left to the caller (`study/verify.py`), and done only if the auditor asks for them:

- loading a user's scoring function, once its file has the hash that the ledger pins
- asking witnesses for their latest checkpoints
- writing the file of `remember`
- running agents again, in the sandbox
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypedDict

from ledger.kernel.codes import ClaimName, Code, Severity
from ledger.kernel.errors import Finding, FindingDict, InputError, Unverified, finding_of
from ledger.kernel.log.reader import Store
from ledger.kernel.replay import Progress, Replay, ReplayObserver, describe_withheld, replay
from ledger.kernel.state import State
from ledger.kernel.text import some
from ledger.scoring.metrics import Scorers
from ledger.verdict import anchors, attestation, claims, gate, reproduction
from ledger.verdict.anchors import TrustedTime
from ledger.verdict.attestation import (
    AttestedRuns,
    Confirmation,
    ConfirmationResult,
    Statement,
    StatementCaveats,
)
from ledger.verdict.claims import Claim, ClaimInputs, ClaimStatus
from ledger.verdict.gate import Gate
from ledger.verdict.policy import ALLOW_WITHHELD, CLAIMS, FileSettings, Policy
from ledger.verdict.reproduction import Reproducer, Reproduction
from ledger.verdict.subject import Subject, subject_of
from ledger.verdict.trust import Trust


class CheckInputs(NamedTuple):
    """What the checks are given. Beside the state, it is what the auditor asked for and what came of that."""

    state: State
    subject: Subject
    due_by: str | None
    times: Sequence[TrustedTime]
    reproductions: Sequence[Reproduction]
    is_reproduced: bool  # whether that claim is proved


class Checks(Protocol):
    """The heuristics, which the caller passes in. They are not trusted."""

    def warning_codes(self) -> Collection[str]:
        """Return the code of every warning that `findings` can give."""

    def findings(self, inputs: CheckInputs) -> list[Finding]:
        """Return the errors, warnings and notes, for a ledger that breaks no rule."""

    def statement_caveats(self, state: State, attested: AttestedRuns) -> StatementCaveats:
        """Return the caveats that an attestation of these runs must list."""


class ClaimDict(TypedDict):
    status: ClaimStatus
    reason: str


class AboutDict(TypedDict):
    run: str | None
    split: str | None


class SettingsDict(TypedDict):
    file: str
    names: list[str]


class VerificationDict(TypedDict):
    ok: bool
    origin: str | None
    size: int
    root: str | None
    gate: Gate | None
    claims: dict[str, ClaimDict]
    findings: list[FindingDict]
    caveats: list[FindingDict]
    about: AboutDict
    ignored: list[str]
    settings: SettingsDict | None
    withheld: int
    attestation: Confirmation | None


@dataclass(frozen=True)
class Verification:
    """`ok` means that there is no error, and that every demand of the policy is met."""

    ok: bool
    origin: str | None
    size: int
    root: str | None
    claims: dict[str, Claim]
    findings: list[Finding]
    gate: Gate | None = None
    caveats: Sequence[Finding] = ()  # the notes on the scores; their warnings are among the findings
    run: str | None = None  # this and `split` are what the claims are about
    split: str | None = None
    ignored: Sequence[str] = ()  # the warnings that `strict` waives
    settings: FileSettings | None = None
    withheld: int = 0  # how many blobs, in a published copy
    attestation: Confirmation | None = None

    def to_dict(self) -> VerificationDict:
        settings: SettingsDict | None = None
        if self.settings is not None:
            settings = {"file": str(self.settings.file), "names": self.settings.options()}
        return {
            "ok": self.ok,
            "origin": self.origin,
            "size": self.size,
            "root": self.root,
            "gate": self.gate,
            "claims": {name: {"status": claim.status, "reason": claim.reason} for name, claim in self.claims.items()},
            "findings": [finding.to_short_dict() for finding in self.findings],
            "caveats": [caveat.to_short_dict() for caveat in self.caveats],
            "about": {"run": self.run, "split": self.split},
            "ignored": list(self.ignored),
            "settings": settings,
            "withheld": self.withheld,
            "attestation": self.attestation,
        }


class VerifierResult(NamedTuple):
    """A ledger is *sound* if its log is intact and no rule is broken."""

    replay: Replay | None  # None if it is unsound
    has_errors: bool  # True if it is unsound, or conflicts with the auditor's checkpoints or keys, or its own receipts
    verification: Verification  # not `ok` if it has errors, or misses one of the auditor's demands
    statement: Statement | None = None  # the auditor's attestation, if it is confirmed


@contextmanager
def verifying(
    path: Path,
    policy: Policy,
    trust: Trust,
    checks: Checks,
    *,
    scorers: Scorers,
    progress: Progress | None = None,
    reproducer: Reproducer | None = None,
    about_run: str | None = None,
    observer: ReplayObserver | None = None,
    open_store: Callable[[Path], Store] = Store,
    executor: Executor | None = None,
) -> Iterator[VerifierResult]:
    """Verify a ledger. The file stays open inside the block, for a caller who goes on to read from the replay.

    `about_run` is a run that the claims are to be about, where the policy sets no gate on one.
    """
    _require_known_warnings(policy.ignore, checks)
    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(path))
            detail = reproducer is not None
            replayed = replay(store, scorers, progress, detail=detail, observer=observer, executor=executor)
        except Unverified as error:
            result = _unreadable(error)
        else:

            def replay_until(seq: int) -> Replay:
                return replay(store, scorers, progress, until=seq, executor=executor)

            subject = _subject(replayed.state, policy, trust, about_run)
            result = _judge(replayed, subject, policy, trust, checks, reproducer, replay_until)
        yield result


def _require_known_warnings(codes: Sequence[str], checks: Checks) -> None:
    known = {*checks.warning_codes(), *(code.value for code in Code if code.severity == "warning")}
    if unknown := set(codes) - known:
        raise InputError(f"ignore does not know {some(sorted(unknown))}. Choose from {', '.join(sorted(known))}.")


def _unreadable(error: Unverified) -> VerifierResult:
    judged = dict.fromkeys(CLAIMS, Claim("unproved", "the file cannot be read"))
    judged["integrity"] = Claim("failed", error.message)
    verification = Verification(ok=False, origin=None, size=0, root=None, claims=judged, findings=[finding_of(error)])
    return VerifierResult(replay=None, has_errors=True, verification=verification)


def _subject(state: State, policy: Policy, trust: Trust, about_run: str | None) -> Subject:
    run = about_run if policy.run is None else policy.run
    if run is None and trust.attestation is not None:
        return subject_of(state, trust.attestation.cited.run, policy.split, trust.attestation.cited.splits)
    return subject_of(state, run, policy.split)


def _judge(
    replayed: Replay,
    subject: Subject,
    policy: Policy,
    trust: Trust,
    checks: Checks,
    reproducer: Reproducer | None,
    replay_until: Callable[[int], Replay],
) -> VerifierResult:
    state = replayed.state
    is_sound = not replayed.errors

    # Step 3.
    anchored = anchors.check_anchors(replayed, trust)
    errors = replayed.errors + _with_severity("error", anchored.findings)
    errors += _unallowed_withholding(replayed, policy)
    if state.has_begun:
        errors += _untrusted_keys(state, trust)
    reproductions = None
    if reproducer is not None and not errors:  # no code is run from a ledger that fails
        reproductions = reproducer(replayed, reproduction.runs_to_reproduce(state, subject))
        errors += reproduction.mismatches(reproductions)

    # Step 4.
    judged = claims.judge(ClaimInputs(replayed, subject, policy, trust, anchored, reproductions, errors))

    # Step 5.
    unmet = _unproved_requirements(judged, policy)
    gate_warnings = gate.unjudged_split_warnings(state, policy) if is_sound else []
    gated = None
    if policy.run is not None:
        if errors:
            gated = gate.failed(policy.run, "the ledger has errors")
        else:
            gated = gate.judge(state, policy.run, subject.runs, policy)
            gate_warnings += gate.rough_interval_warnings(gated["comparisons"])
        unmet += [Finding(Code.GATE_FAILED, problem) for problem in gated["problems"]]
    elif policy.split is not None and not subject.splits:
        unmet.append(Finding(Code.GATE_FAILED, f'there is no split "{policy.split}"'))

    warnings = []
    confirmed: ConfirmationResult | None = None
    if trust.attestation is not None:
        if errors:
            confirmed = attestation.not_confirmed(trust.attestation)
        else:
            confirmed = attestation.confirm(replayed, trust.attestation, replay_until, checks.statement_caveats)
        unmet += _with_severity("error", confirmed.findings)
        warnings += _with_severity("warning", confirmed.findings)
    warnings += _with_severity("warning", anchored.findings)

    # Step 6. A state that broken events have shaped is not worth checking.
    found = []
    if is_sound:
        is_reproduced = judged[ClaimName.REPRODUCED].status == "proved"
        inputs = CheckInputs(state, subject, policy.due, anchored.times, reproductions or [], is_reproduced)
        found = checks.findings(inputs)
    unmet += _with_severity("error", found)
    warnings += _with_severity("warning", found) + gate_warnings
    unwaived = dict.fromkeys(warning.code for warning in warnings if warning.code not in policy.ignore)
    if policy.strict and unwaived:
        unmet.append(Finding(Code.STRICT, f"--strict makes these warnings fail: {', '.join(unwaived)}."))

    verification = Verification(
        ok=not errors and not unmet,
        origin=replayed.log.origin,
        size=replayed.head.size,
        root=replayed.head.root.hex() or None,
        claims=judged,
        findings=errors + unmet + warnings,
        gate=gated,
        caveats=_with_severity("note", found),
        run=subject.run,
        split=policy.split,
        ignored=policy.ignore,
        settings=policy.settings,
        withheld=len(replayed.log.withheld),
        attestation=None if confirmed is None else confirmed.confirmation,
    )
    return VerifierResult(
        replay=replayed if is_sound else None,
        has_errors=len(errors) > 0,
        verification=verification,
        statement=None if confirmed is None else confirmed.statement,
    )


def _with_severity(severity: Severity, findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == severity]


def _unallowed_withholding(replayed: Replay, policy: Policy) -> list[Finding]:
    if not replayed.log.withheld or ALLOW_WITHHELD in policy.allow:
        return []
    message = f"this copy withholds {describe_withheld(replayed.log)}. Pass --allow withheld to check all the rest."
    return [Finding(Code.BLOB_WITHHELD, message)]


def _untrusted_keys(state: State, trust: Trust) -> list[Finding]:
    """Check the creator and the custodian. A role with no trusted key gets no error, and its claim stays unproved."""
    findings = []
    creator, custodian = state.created.creator, state.created.custodian
    if trust.creators and creator not in trust.creators:
        message = f"the creator's key is {creator}, which is not one that you trust."
        findings.append(Finding(Code.UNTRUSTED_CREATOR, message, seq=0))
    if trust.custodians and custodian not in trust.custodians:
        message = f"the custodian's key is {custodian}, which is not one that you trust."
        findings.append(Finding(Code.UNTRUSTED_CUSTODIAN, message, seq=0))
    return findings


def _unproved_requirements(judged: dict[str, Claim], policy: Policy) -> list[Finding]:
    required = list(policy.require)
    if policy.reproduce:  # or a run that cannot be reproduced would pass
        required.append(ClaimName.REPRODUCED)
    findings = []
    for name in dict.fromkeys(required):
        claim = judged[name]
        if claim.status != "proved":
            findings.append(
                Finding(Code.CLAIM_UNPROVED, f"`{name}` is required, but is {claim.status}: {claim.reason}")
            )
    return findings
