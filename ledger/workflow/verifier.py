"""Verification, in this order:

1. Read what the auditor trusts. The ledger adds nothing to that.
2. Replay every event through the rules, and check the log's integrity.
3. Hold the ledger against the pinned keys, the checkpoints and its own receipts.
4. Judge each claim, gather the warnings, and apply the auditor's demands and gate.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ledger.core.state import Scorer, State
from ledger.errors import Finding, Unverified
from ledger.log import keys
from ledger.log.store import Store
from ledger.workflow import anchors, claims, code, gate
from ledger.workflow.cautions import cautions
from ledger.workflow.claims import Claim
from ledger.workflow.misfits import misfits
from ledger.workflow.output import output_file
from ledger.workflow.policy import CLAIMS, Policy
from ledger.workflow.replay import Replay, replay
from ledger.workflow.session import Session
from ledger.workflow.site import Site, building

LIMITS = (
    "No ledger can prove that nobody looked up a public outcome elsewhere, that a model has not memorised "
    "it, or that no other ledger exists. Without an outside anchor, whoever holds the key can rewrite the "
    "file or cut off its tail."
)
_CASES_LISTED = 20


@dataclass(frozen=True)
class Verification:
    """`ok` means that there is no error, and that every demand of the policy is met."""

    ok: bool
    origin: str | None
    size: int
    root: str | None
    claims: dict[str, Claim]
    findings: list[Finding]
    gate: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Each finding lists only its first cases. An audit has them all."""
        findings = [found.to_dict() | {"cases": list(found.cases[:_CASES_LISTED])} for found in self.findings]
        fields = {name: getattr(self, name) for name in ("ok", "origin", "size", "root", "gate")}
        return fields | {"claims": {name: asdict(c) for name, c in self.claims.items()}, "findings": findings}


def load_scorers(site: Site, specs: Sequence[code.Spec]) -> dict[tuple[str, str], Scorer]:
    if specs:
        with suppress(Unverified), Session(site, writable=False) as session:  # the replay reports the damage
            return code.scorers(session.state, specs)
    return {}


@contextmanager
def verified(
    site: Site, scorers: Sequence[code.Spec] = (), *, detail: bool = False, until: int | None = None
) -> Iterator[Replay]:
    """A replay that can be relied on, or Unverified."""
    functions = load_scorers(site, scorers)
    with Store(site.path) as store, building():
        yield replay(site, store, functions, detail=detail, until=until).sound()


@contextmanager
def verifying(
    site: Site, policy: Policy, trusted: anchors.Trusted, scorers: Sequence[code.Spec], *, detail: bool = False
) -> Iterator[tuple[Verification, Replay | None]]:
    """The verdict, and the replay behind it where the file could be read at all."""
    pinned = [[*map(keys.public, words)] for words in (policy.trust, policy.trust_custodian)]
    functions = load_scorers(site, scorers)
    try:
        store = Store(site.path)
    except Unverified as error:
        yield _unreadable(error), None
        return
    with store, building():
        try:
            done = replay(site, store, functions, detail=detail)
        except Unverified as error:
            yield _unreadable(error), None
            return
        verdict = _judge(done, policy, trusted, *pinned)
        yield verdict, done if done.state.allowed else None


def _unreadable(error: Unverified) -> Verification:
    found = dict.fromkeys(CLAIMS, Claim("unproved", "the file cannot be read"))
    found["integrity"] = Claim("failed", error.message)
    return Verification(False, None, 0, None, found, [Finding(error.code, error.message)])


def _judge(
    done: Replay, policy: Policy, trusted: anchors.Trusted, creators: list[str], custodians: list[str]
) -> Verification:
    state, head, outside = done.state, done.head, anchors.examine(done, trusted)
    errors = done.errors + [found for found in outside.findings if found.severity == "error"]
    errors += _untrusted(state, creators, custodians) if state.allowed else []
    judged = claims.judge(done, policy, outside, errors)
    warnings = [found for found in outside.findings if found.severity == "warning"]
    if not done.errors:
        warnings += cautions(state, outside) + gate.unjudged(state, policy) + (misfits(done) if state.detail else [])
    demands = [
        Finding("claim-unproved", f"`{name}` is required, but is {judged[name].status}: {judged[name].reason}")
        for name in dict.fromkeys(policy.require)
        if judged[name].status != "proved"
    ]
    passed: dict[str, Any] | None = None
    if policy.run is not None:
        unsound: dict[str, Any] = {
            "run": policy.run,
            "passed": False,
            "problems": ["the ledger has errors"],
            "scores": [],
        }
        passed = unsound if errors else gate.judge(state, policy)
        demands += [Finding("gate-failed", problem) for problem in passed["problems"]]
    if policy.strict and warnings:
        demands.append(Finding("strict", "there are warnings, and --strict makes them fail."))
    if policy.remember and not errors:
        _remember(done, Path(policy.remember))
    ok, findings = not errors and not demands, errors + demands + warnings
    return Verification(ok, done.log.origin, head.size, head.root.hex() or None, judged, findings, passed)


def _untrusted(state: State, creators: list[str], custodians: list[str]) -> list[Finding]:
    roles = ("creator", state.created.creator, creators), ("custodian", state.created.custodian, custodians)
    return [
        Finding(f"untrusted-{role}", f"the {role}'s key is {key}, which is not one that you trust.", 0)
        for role, key, trusted in roles
        if trusted and key not in trusted
    ]


def _remember(done: Replay, path: Path) -> None:
    note = anchors.checkpoint(done.store, done.state, done.head.size)
    with output_file(path) as draft:
        draft.write_bytes(note)
