"""What a claim is judged on, and what is said of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ledger.kernel.errors import Finding
from ledger.kernel.replay import Replay
from ledger.kernel.state import State
from ledger.verdict.anchors import Outside
from ledger.verdict.policy import Policy
from ledger.verdict.reproduced import Reproduction
from ledger.verdict.subject import Subject
from ledger.verdict.trust import Trust

ClaimStatus = Literal["proved", "failed", "unproved"]


@dataclass(frozen=True)
class Claim:
    status: ClaimStatus
    reason: str


@dataclass(frozen=True)
class Facts:
    replay: Replay
    subject: Subject
    policy: Policy
    trust: Trust
    outside: Outside
    reproductions: Sequence[Reproduction] | None  # None if no agent was run again
    errors: Sequence[Finding]  # of the log, the rules, the anchors, the trusted keys and the reproductions

    @property
    def state(self) -> State:
        return self.replay.state
