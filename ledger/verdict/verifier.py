"""Verification, in this order:

1. Read what the auditor trusts (`trust.py`). The ledger adds nothing to that.
2. Check the log's integrity, and replay every event through the rules (`kernel/replay.py`).
3. Check the ledger against the checkpoints, its own receipts (`anchors.py`) and the trusted keys. If the auditor asks,
   have its agents run again (`reproduction.py`).
4. Judge each claim (`claims.py`), about the run and the split that the auditor names, if any (`subject.py`).
5. Choose the run whose score is judged, and ask the three questions about it (`questions.py`).
6. Apply the auditor's demands: the required claims, the gate (`gate.py`) and an attestation (`attestation.py`).
7. Add what the caller's checks find, and apply `strict`. By now all else is decided, so a check can add a failure, but
   cannot take one away.
8. Give the verdict (`result.py`).

Four things are left to the caller (`study/verify.py`), and done only if the auditor asks for them:

- loading a user's scoring function, once its file has the hash that the ledger pins
- asking witnesses for their latest checkpoints
- writing the file of `remember`
- running agents again, in the sandbox
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypedDict

from ledger.kernel.codes import CheckCode, ClaimName, Code, Severity
from ledger.kernel.errors import Finding, FindingDict, InputError, Unverified, finding_of
from ledger.kernel.log.reader import Store
from ledger.kernel.replay import Progress, Replay, ReplayObserver, describe_withheld, replay
from ledger.kernel.state import State
from ledger.kernel.text import some
from ledger.scoring.metrics import Scorers
from ledger.settings.model import as_tuple
from ledger.verdict import anchors, attestation, claims, counting, gate, questions, reproduction, result
from ledger.verdict.anchors import TrustedTime
from ledger.verdict.attestation import Confirmation, ConfirmationResult, Confirmed
from ledger.verdict.claims import Claim, ClaimInputs, ClaimStatus
from ledger.verdict.gate import Gate
from ledger.verdict.names import require_subset, tested_version
from ledger.verdict.policy import ALLOW_WITHHELD, CLAIMS, FileSettings, Policy
from ledger.verdict.questions import JudgedRun, Objections
from ledger.verdict.reproduction import Reproducer, Reproduction
from ledger.verdict.result import Examined, Verdict
from ledger.verdict.subject import Subject, default_run, subject_of
from ledger.verdict.trust import Trust


class CheckInputs(NamedTuple):
    """What the checks are given. Beside the state, it is what the auditor asked for and what came of that."""

    state: State
    subject: Subject  # of the claims
    judged: JudgedRun | None  # the subject of the verdict
    due_by: str | None
    times: Sequence[TrustedTime]
    reproductions: Sequence[Reproduction]
    is_reproduced: bool  # whether that claim is proved


class CheckResults(NamedTuple):
    findings: list[Finding]  # the errors and warnings about the judged run, or with none, about everything; the notes
    other_warnings: Sequence[Finding] = ()  # about everything, for an audit. They have no part in the verdict


class Checks(Protocol):
    """The heuristics, which the caller passes in. They are not trusted."""

    def codes(self) -> Collection[str]:
        """Return the code of every warning and note that `run` can give."""

    def run(self, inputs: CheckInputs) -> CheckResults:
        """Check a ledger that breaks no rule."""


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
    verdict: Verdict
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
    """`ok` means that the verdict is not `fail`."""

    ok: bool
    verdict: Verdict
    origin: str | None
    size: int
    root: str | None
    claims: dict[str, Claim]
    findings: list[Finding]
    gate: Gate | None = None
    caveats: Sequence[Finding] = ()  # the notes on the scores; their warnings are among the findings
    run: str | None = None  # this and `split` are what the claims are about
    split: str | None = None
    ignored: Sequence[str] = ()  # the codes that the auditor waived
    settings: FileSettings | None = None
    withheld: int = 0  # how many blobs, in a published copy
    attestation: Confirmation | None = None

    def to_dict(self) -> VerificationDict:
        settings: SettingsDict | None = None
        if self.settings is not None:
            settings = {"file": str(self.settings.file), "names": self.settings.options()}
        return {
            "ok": self.ok,
            "verdict": self.verdict,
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
    confirmed: Confirmed | None = None  # the auditor's attestation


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

    `about_run` is a run to judge, where the policy sets no gate on one.
    """
    require_known_codes(policy.ignore, checks)
    named = about_run if policy.run is None else policy.run
    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(path))
            detail = reproducer is not None
            replayed = replay(store, scorers, progress, detail=detail, observer=observer, executor=executor)
        except Unverified as error:
            found = _unreadable(error)
        else:

            def replay_until(seq: int) -> Replay:
                return replay(store, scorers, progress, until=seq, executor=executor)

            found = judge(replayed, policy, trust, checks, replay_until, reproducer, named)
        yield found


def require_known_codes(codes: Sequence[str], checks: Checks) -> None:
    known = {*checks.codes(), *(code.value for code in Code if code.severity == "warning")}
    if unknown := set(codes) - known:
        raise InputError(
            f"ignore does not know {some(sorted(unknown))}. Drop it, or correct it. "
            f"Choose from {', '.join(sorted(known))}."
        )


def _unreadable(error: Unverified) -> VerifierResult:
    judged = dict.fromkeys(CLAIMS, Claim("unproved", "the file cannot be read"))
    judged["integrity"] = Claim("failed", error.message)
    errors = [finding_of(error)]
    verdict = result.verdict_of(result.without_a_score(_HAS_ERRORS), [], [], errors, [])
    verification = Verification(False, verdict, origin=None, size=0, root=None, claims=judged, findings=errors)
    return VerifierResult(replay=None, has_errors=True, verification=verification)


_HAS_ERRORS = "the ledger has errors"


def judge(
    replayed: Replay,
    policy: Policy,
    trust: Trust,
    checks: Checks,
    replay_until: Callable[[int], Replay],
    reproducer: Reproducer | None = None,
    named: str | None = None,
) -> VerifierResult:
    """Do steps 3 to 8. `named` is the run that the auditor names, if any."""
    state = replayed.state
    is_sound = not replayed.errors
    tested = partial(tested_version, state, splits=as_tuple(policy.split))
    named = named and tested(named)
    old = policy.not_worse_than
    policy = replace(policy, run=policy.run and tested(policy.run), not_worse_than=old and tested(old))
    if trust.attestation is not None and named not in (None, trust.attestation.cited.run):
        cited_run = trust.attestation.cited.run
        raise InputError(f'the attestation is about run "{cited_run}", and not "{named}". Verify each by itself.')
    if named is None and trust.attestation is not None:
        subject = subject_of(state, trust.attestation.cited.run, policy.split, trust.attestation.cited.splits)
    else:
        subject = subject_of(state, named, policy.split)

    # Step 3.
    anchored = anchors.check_anchors(replayed, trust)
    errors = replayed.errors + _with_severity("error", anchored.findings)
    errors += _unallowed_withholding(replayed, policy, trust)
    if state.has_begun:
        errors += _untrusted_keys(state, trust)
    reproductions = None
    if reproducer is not None and not errors:  # no code is run from a ledger that fails
        reproductions = reproducer(replayed, reproduction.runs_to_reproduce(state, subject))
        errors += reproduction.mismatches(reproductions)

    # Step 4.
    claim_inputs = ClaimInputs(replayed, subject, policy, trust, anchored, reproductions, errors)
    judged_claims = claims.judge(claim_inputs)

    # Step 5.
    run, examined = _examine(claim_inputs, judged_claims)
    # Neither a gate nor a cited figure may pass just because the run has no held-out score yet.
    is_asked = run is not None and (run.scored is not None or policy.run is not None or run.cited is not None)
    objections = questions.objections_to(run) if run is not None and is_asked else Objections([], [])

    # Step 6.
    unmet = _unproved_requirements(judged_claims, policy)
    gated = None if policy.run is None else _gate(state, policy.run, subject, policy, run, errors)
    if gated is not None:
        why_no_score = examined.figures["why_no_score"]
        if gated["passed"] and why_no_score is not None:  # imputed answers alone can meet a limit
            gated = {**gated, "passed": False, "problems": [f"there is no score to gate on: {why_no_score}"]}
        unmet += [Finding(Code.GATE_FAILED, problem) for problem in gated["problems"]]
    elif policy.split is not None and not subject.splits:
        unmet.append(Finding(Code.GATE_FAILED, f'there is no split "{policy.split}"'))

    warnings = []
    confirmed: ConfirmationResult | None = None
    if trust.attestation is not None:
        if errors:
            confirmed = attestation.not_confirmed(trust.attestation)
        else:
            confirmed = attestation.confirm(replayed, trust.attestation, replay_until)
        unmet += _with_severity("error", confirmed.findings)
        warnings += _with_severity("warning", confirmed.findings)
    if run is not None:  # a figure that has changed does not stand, even if the run now has no score at all
        objections = objections.adding("picked", [each for each in warnings if each.code is Code.ATTESTATION_STALE])
    warnings += _with_severity("warning", anchored.findings)

    # Step 7. A state that broken events have shaped is not worth checking.
    checked = CheckResults([])
    if is_sound:
        is_reproduced = judged_claims[ClaimName.REPRODUCED].status == "proved"
        inputs = CheckInputs(state, subject, run, policy.due, anchored.times, reproductions or [], is_reproduced)
        checked = checks.run(inputs)
    unmet += _with_severity("error", checked.findings)
    warnings += _with_severity("warning", checked.findings)
    if is_asked:
        objections = objections.adding("known", [warning for warning in warnings if _is_a_leak(warning)])
    warnings += _with_new_codes([each.finding for each in objections.raised], warnings)
    standing, waived = objections.standing(policy), objections.waived(policy)
    said = {*policy.ignore, *(each.finding.code for each in standing + waived)}
    if policy.strict and (unwaived := dict.fromkeys(each.code for each in warnings if each.code not in said)):
        unmet.append(Finding(Code.STRICT, f"--strict makes these warnings fail: {', '.join(unwaived)}."))

    # Step 8.
    stated = None if confirmed is None else confirmed.confirmed
    cited = [] if stated is None else stated.statement["predicate"]["scores"]
    verdict = result.verdict_of(examined, standing, waived, errors + unmet, warnings, cited)
    if standing:
        failing = dict.fromkeys(each.finding.code for each in standing)
        unmet.append(Finding(Code.VERDICT_FAILED, f"the score does not stand: {', '.join(failing)}."))
    if standing and gated is not None:
        problems = [f"{each.finding.message} ({each.waiver})" for each in standing]
        gated = {**gated, "passed": False, "problems": problems + gated["problems"]}
        unmet += [Finding(Code.GATE_FAILED, problem) for problem in problems]
    if checked.other_warnings:
        warnings = _with_new_codes(warnings, checked.other_warnings) + list(checked.other_warnings)
    verification = Verification(
        ok=verdict["result"] != "fail",
        verdict=verdict,
        origin=replayed.log.origin,
        size=replayed.head.size,
        root=replayed.head.root.hex() or None,
        claims=judged_claims,
        findings=errors + unmet + warnings,
        gate=gated,
        caveats=_with_severity("note", checked.findings),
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
        confirmed=stated,
    )


def _examine(inputs: ClaimInputs, judged_claims: dict[str, Claim]) -> tuple[JudgedRun | None, Examined]:
    """Return the run that the verdict is about, if there is one, and what the ledger gives for it."""
    state, policy = inputs.state, inputs.policy
    if inputs.errors:
        is_only_a_copy = all(error.code is Code.BLOB_WITHHELD for error in inputs.errors)
        return None, result.without_a_score("this is a published copy" if is_only_a_copy else _HAS_ERRORS)
    default = default_run(state, policy.split)
    name = default if inputs.subject.run is None else inputs.subject.run
    if inputs.trust.attestation is None:
        policy.refuse_a_found_run_other_than(default)
    if policy.integrity_only:
        why = "you passed --integrity-only"
    elif name is None:
        why = _why_no_default_run(inputs.subject)
    elif name not in state.runs:
        why = f'there is no run "{name}"'
    else:
        cited = None if inputs.trust.attestation is None else inputs.trust.attestation.cited
        run = JudgedRun(state, name, policy, cited, counting.last_reveal_day(inputs.replay))
        if run.parts:
            require_subset(state, [part.split for part in run.parts], policy.where or {})
            return run, result.examine(run, inputs)
        why = f'run "{name}" has not taken on that split'
    return None, result.without_a_score(why, result.level_of(inputs, judged_claims, inputs.subject.tested_splits()))


def _why_no_default_run(subject: Subject) -> str:
    names = dict.fromkeys(run.name for run in subject.held_out_blind_runs())
    if not names:
        return "no run has taken on a held-out split blind"
    standing = [run for run in subject.held_out_blind_runs() if not run.is_abandoned]
    if entries := dict.fromkeys(run.name for run in standing if run.agent.is_entry):
        return f"this is a contest, in which each entry has a verdict of its own ({some(entries)})"
    return f"none of the blind runs ({some(names)}) was named primary"


def _gate(
    state: State, name: str, subject: Subject, policy: Policy, run: JudgedRun | None, errors: Sequence[Finding]
) -> Gate:
    if errors:
        return gate.failed(name, _HAS_ERRORS, policy)
    runs = subject.runs
    if run is not None and not policy.has_gate_demands:  # with no limit to meet, a round under way counts for nothing
        runs = [each for each in runs if run.analysis is None or each in run.parts]
        runs = [each for each in runs if any(counting.is_due(case, run.due_by) for case in each.split.cases)] or runs
        policy = replace(policy, where=run.where if policy.where is None else policy.where)
    return gate.judge(state, name, runs, policy)


def _is_a_leak(finding: Finding) -> bool:
    return isinstance(finding.code, CheckCode) and finding.code.is_a_leak


def _with_new_codes(findings: Sequence[Finding], known: Sequence[Finding]) -> list[Finding]:
    codes = {finding.code for finding in known}
    return [finding for finding in findings if finding.code not in codes]


def _with_severity(severity: Severity, findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == severity]


def _unallowed_withholding(replayed: Replay, policy: Policy, trust: Trust) -> list[Finding]:
    # An attestation is made to go with a published copy.
    if not replayed.log.withheld or ALLOW_WITHHELD in policy.allow or trust.attestation is not None:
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
