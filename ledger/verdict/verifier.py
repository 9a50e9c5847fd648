"""Verification, in this order:

1. Read what the auditor trusts (`trust.py`). The ledger adds nothing to that.
2. Check the log's integrity, and replay every event through the rules (`replay.py`, `baselines.py`).
3. Hold the ledger against the checkpoints, its own receipts (`anchors.py`) and the trusted keys. If the
   auditor asks, have its agents run again (`reproduced.py`).
4. Judge each claim (`claims.py`), about the run and the split that the auditor names, if any (`subject.py`).
5. Gather the whole ledger's warnings (`warnings.py`, `caveats/`), and the notes on the subject's scores.
6. Apply the auditor's demands: the required claims, the gate (`gate.py`), an attestation (`attestation/`) and `strict`.

Four things are left to the caller (`study/checking.py`), and done only if the auditor asks for them:

- loading a user's scoring function, once its file has the hash that the ledger pins
- asking witnesses for their latest checkpoints
- writing the file of `remember`
- running agents again, in the sandbox

`audit` and `report` also hand in two warnings of their own. Those can fail `strict`, but change no claim.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypedDict

from ledger.checks.caveats import Caveats, ScoreSelection
from ledger.checks.warnings import find_warnings
from ledger.kernel import events as ev
from ledger.kernel.codes import ClaimName, Code
from ledger.kernel.errors import Finding, FindingDict, InputError, Unverified, finding_of
from ledger.kernel.log.reader import Store, require_ledger
from ledger.kernel.replay import Progress, Replay, replay, what_is_withheld
from ledger.kernel.state import State
from ledger.scoring.metrics import Scorers
from ledger.verdict import anchors, claims, gate, reproduced
from ledger.verdict.attestation import confirming
from ledger.verdict.attestation.confirming import Confirmation
from ledger.verdict.facts import Claim, ClaimStatus, Facts
from ledger.verdict.gate import Gate
from ledger.verdict.not_worse import rough_interval_warnings
from ledger.verdict.policy import ALLOW_WITHHELD, CLAIMS, Policy, Settings
from ledger.verdict.reproduced import Reproducer
from ledger.verdict.subject import Subject, subject_of
from ledger.verdict.trust import Trust, read_trust
from ledger.views import notebook

LIMITS = (
    "No ledger can prove that nobody looked up a public outcome elsewhere, that a model has not memorised "
    "it, or that no other ledger exists. Without an outside anchor, whoever holds the key can rewrite the "
    "file or cut off its tail."
)


class MoreWarnings(Protocol):
    def see(self, store: Store, state: State, events: Sequence[ev.Event]) -> None:
        """As the replay's onlooker."""

    def warnings(self) -> list[Finding]: ...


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
    run: str | None = None  # that the claims are about
    split: str | None = None
    ignored: Sequence[str] = ()  # the warnings that `strict` waives
    settings: Settings | None = None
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

    def __repr__(self) -> str:
        return notebook.in_short(self)

    def _repr_html_(self) -> str:
        return notebook.as_html(self, LIMITS)


class Examined(NamedTuple):
    """A ledger is sound if its log is intact and no rule is broken."""

    replay: Replay | None  # None if it is unsound
    has_errors: bool  # True if it is unsound, or conflicts with the auditor's checkpoints or keys, or its own receipts
    verification: Verification  # not `ok` if it has errors, or misses one of the auditor's demands


def verify_file(path: Path, policy: Policy, progress: Progress | None = None) -> Verification:
    """Verify with nothing from outside the trusted base."""
    if policy.needs_more_than_the_trusted_base:
        raise InputError("ask_witness, remember and reproduce take more than the trusted base. Use Ledger.verify.")
    require_ledger(path)
    with verifying(path, policy, read_trust(policy), scorers={}, progress=progress) as examined:
        return examined.verification


@contextmanager
def verifying(
    path: Path,
    policy: Policy,
    trust: Trust,
    scorers: Scorers,
    progress: Progress | None,
    *,
    detail: bool = False,
    more_warnings: MoreWarnings | None = None,
    reproducer: Reproducer | None = None,
    about_run: str | None = None,
) -> Iterator[Examined]:
    """The file stays open inside the block, for a caller who goes on to read from the replay.

    `about_run` is a run that the claims are to be about, where the policy sets no gate on one.
    """
    with ExitStack() as stack:
        try:
            store = stack.enter_context(Store(path))
            onlooker = more_warnings.see if more_warnings else None
            replayed = replay(store, scorers, progress, detail=detail, onlooker=onlooker)
        except Unverified as error:
            examined = _unreadable(error)
        else:
            run = about_run if policy.run is None else policy.run
            examined = _judge(replayed, policy, trust, more_warnings, reproducer, run, progress)
        yield examined


def _unreadable(error: Unverified) -> Examined:
    judged = dict.fromkeys(CLAIMS, Claim("unproved", "the file cannot be read"))
    judged["integrity"] = Claim("failed", error.message)
    verification = Verification(ok=False, origin=None, size=0, root=None, claims=judged, findings=[finding_of(error)])
    return Examined(replay=None, has_errors=True, verification=verification)


def _judge(
    replayed: Replay,
    policy: Policy,
    trust: Trust,
    more_warnings: MoreWarnings | None,
    reproducer: Reproducer | None,
    run: str | None,
    progress: Progress | None,
) -> Examined:
    state = replayed.state
    is_sound = not replayed.errors
    if run is None and trust.attestation is not None:
        subject = subject_of(state, trust.attestation.cited.run, policy.split, trust.attestation.cited.splits)
    else:
        subject = subject_of(state, run, policy.split)

    # Step 3.
    outside = anchors.examine(replayed, trust)
    errors = replayed.errors + [finding for finding in outside.findings if finding.severity == "error"]
    errors += _unallowed_withholding(replayed, policy)
    if state.has_begun:
        errors += _untrusted_keys(state, trust)
    reproductions = None
    if reproducer is not None and not errors:  # no code is run from a ledger that fails
        reproductions = reproducer(replayed, reproduced.runs_to_reproduce(state, subject))
        errors += reproduced.mismatches(reproductions)

    # Step 4.
    judged = claims.judge(Facts(replayed, subject, policy, trust, outside, reproductions, errors))

    # Step 5. A state that broken events have shaped is not worth warning about.
    warnings = [finding for finding in outside.findings if finding.severity == "warning"]
    notes: list[Finding] = []
    if is_sound:
        caveats = Caveats(state)
        warnings += caveats.warnings(_scores_of(state, subject_of(state, None, None), policy))
        warnings += find_warnings(state, state.splits.values(), state.runs, outside.times, reproductions or [])
        warnings += gate.unjudged_split_warnings(state, policy)
        notes += caveats.notes(_scores_of(state, subject, policy))
        if judged[ClaimName.REPRODUCED].status == "proved":  # its reason says what is left to the operator's word
            notes = [note for note in notes if note.code is not Code.SANDBOX_UNCHECKED]
        if more_warnings:
            warnings += more_warnings.warnings()

    # Step 6.
    unmet = _unproved_requirements(judged, policy)
    gated = None
    if policy.run is not None:
        if errors:
            gated = gate.failed(policy.run, "the ledger has errors")
        else:
            gated = gate.judge(state, policy.run, subject.runs, policy)
            warnings += rough_interval_warnings(gated["comparisons"])
        unmet += [Finding(Code.GATE_FAILED, problem) for problem in gated["problems"]]
    elif policy.split is not None and not subject.splits:
        unmet.append(Finding(Code.GATE_FAILED, f'there is no split "{policy.split}"'))
    confirmation = None
    if trust.attestation is not None:
        if errors:
            confirmation, findings = confirming.not_confirmed(trust.attestation)
        else:
            confirmation, findings = confirming.confirm(replayed, trust.attestation, progress)
        unmet += [finding for finding in findings if finding.severity == "error"]
        warnings = [finding for finding in findings if finding.severity == "warning"] + warnings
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
        caveats=notes,
        run=subject.run,
        split=policy.split,
        ignored=policy.ignore,
        settings=policy.settings,
        withheld=len(replayed.log.withheld),
        attestation=confirmation,
    )
    return Examined(replay=replayed if is_sound else None, has_errors=len(errors) > 0, verification=verification)


def _scores_of(state: State, subject: Subject, policy: Policy) -> ScoreSelection:
    return ScoreSelection(splits=subject.splits, runs=subject.runs, tag=state.plan.average_over, due_by=policy.due)


def _unallowed_withholding(replayed: Replay, policy: Policy) -> list[Finding]:
    if not replayed.log.withheld or ALLOW_WITHHELD in policy.allow:
        return []
    message = f"this copy withholds {what_is_withheld(replayed.log)}. Pass --allow withheld to check all the rest."
    return [Finding(Code.BLOB_WITHHELD, message)]


def _untrusted_keys(state: State, trust: Trust) -> list[Finding]:
    """An auditor who names no key for a role gets no error here, and the role's claim stays unproved."""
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
