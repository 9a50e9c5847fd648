"""What an agent is, to the runner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ledger.core.fields import AgentPins, Usage
from ledger.core.state import Split, State
from ledger.errors import InputError
from ledger.results import Notes
from ledger.running.briefs import Brief
from ledger.running.predictions import CheckedPrediction, checked_prediction

Cause = Literal["exception", "timeout", "refusal", "invalid", "service", "lost", "interrupted"]
Transcript = dict[str, Any]  # any JSON that the agent wants kept


@dataclass
class Success:
    prediction: CheckedPrediction
    transcript: Transcript = field(default_factory=dict)


@dataclass
class Failure:
    cause: Cause
    message: str
    transcript: Transcript = field(default_factory=dict)
    usage: Usage | None = None


Attempt = Success | Failure


def attempt_with(brief: Brief, answer: Any, transcript: Transcript | None = None) -> Attempt:
    """A success if the answer fits the case, and else a failure that says why not."""
    try:
        return Success(checked_prediction(brief, answer), transcript or {})
    except ValueError as error:
        return Failure("invalid", str(error), transcript or {})


class Agent:
    """An agent returns its failures. It raises only to stop the run, as for a bad key."""

    pins: AgentPins
    meta: dict[str, Any] | None = None  # recorded with the run, but not pinned
    concurrency = 1
    timeout: float | None = None  # for the runner to enforce, where the agent cannot
    is_baseline = False  # a baseline reads the ledger, not the evidence, and so runs in the caller's process
    wants_last_transcript = False  # of a case's last failure, to use again what was paid for
    reads_training = False
    reads_runs: Sequence[str] = ()

    def allow_searches(self, max_searches: int | None) -> int | None:
        """The run has a source. Returns the limit on each case's searches, given the one that was asked for."""
        raise InputError("only Python and openai: agents can search. Drop --source, and use `ledger fetch`.")

    def prepare(self, state: State, split: Split) -> None:
        """Raise if it cannot take on the split."""

    def can_be_blind(self, split: Split) -> bool:
        return True

    def add_notes(self, notes: Notes) -> None:
        """Tell the user what they should know before the run begins."""

    def answer(self, brief: Brief, last_transcript: Transcript | None = None) -> Attempt:
        raise NotImplementedError

    def unfinished(self) -> dict[str, Failure]:
        """At an interrupt, failures that keep what has been paid for in the cases under way."""
        return {}

    def close(self) -> None:
        """Stop whatever it still has running."""
