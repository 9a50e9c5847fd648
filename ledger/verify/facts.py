"""What a claim is judged on, and what is said of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ledger.core.state import State
from ledger.errors import Finding
from ledger.verify.anchors import Outside
from ledger.verify.policy import Policy
from ledger.verify.replay import Replay
from ledger.verify.reproduced import Reproduction
from ledger.verify.subject import Subject
from ledger.verify.trust import Trust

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
