"""What an agent is, to the runner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ledger.agents.briefs import Brief
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.fields import AgentPins, Usage
from ledger.results import Notes
from ledger.secrets import detection
from ledger.secrets.detection import Secrets
from ledger.store.predictions import CheckedPrediction

if TYPE_CHECKING:  # a case's own process loads this module, and is spared these
    from ledger.agents.memory import CaseMemory
    from ledger.kernel.state import RunOnSplit, Split, State
    from ledger.providers.exchanges import RecordedExchange
    from ledger.usercode.pinning import PinnedFiles

Cause = Literal[
    "exception",
    "timeout",
    "refusal",
    "rejected",
    "invalid",
    "service",
    "lost",
    "interrupted",
    "too-large",
    "missing",
    Code.LIVE_WEB,
    Code.BUDGET_SPENT,
]
FINAL_CAUSES = ("too-large", "missing")  # such a case would fail alike each time, so it is not asked again
OUTSIDE_CAUSES = ("service", "lost", "interrupted")  # which are not the agent's fault
Transcript = dict[str, Any]  # any JSON that the agent wants kept


@dataclass
class Success:
    prediction: CheckedPrediction
    transcript: Transcript = field(default_factory=dict)
    usage: Usage | None = None
    answers: int = 1  # that were obtained for it now. A model gives one for each sample, search and repair
    note: str | None = None  # for the user, who is told once
    warning: str | None = None  # likewise
    unknown_keys: Sequence[str] = ()
    secrets: Secrets = field(default_factory=dict, repr=False)  # of the process that answered, if that is another


@dataclass
class Failure:
    cause: Cause
    message: str
    transcript: Transcript = field(default_factory=dict)
    usage: Usage | None = None
    answers: int = 0
    stop: LedgerError | None = None  # if the run cannot go on
    is_lasting: bool = False  # a server turned the request down, and would do so again
    secrets: Secrets = field(default_factory=dict, repr=False)


Attempt = Success | Failure
STOPPED = Failure("interrupted", "the run was stopped")


def timed_out(seconds: float) -> Failure:
    return Failure("timeout", f"no answer within {seconds:g} s")


def config_is_ignored(name: str) -> InputError:
    return InputError(f"{name} has no parameter `config`, so --config would have no effect. Add one.")


def browsed(sign: str) -> Failure:
    """Return the failure of an answer whose model is seen to have read the live web."""
    problem = f"{sign} shows that the model read the live web, which may know the outcome"
    advice = "Use a model or a server that does not search, under a new run name."
    return Failure(Code.LIVE_WEB, problem, stop=InputError(f"{problem}. {advice}", Code.LIVE_WEB))


class Turn:
    """What an agent gets beside the brief, for one attempt at one case."""

    def __init__(
        self,
        earlier: Sequence[Transcript] = (),
        time_limit: float | None = None,
        keep: Callable[[Failure], None] | None = None,
        reusable: Sequence["RecordedExchange"] = (),
        memory: "CaseMemory | None" = None,
    ) -> None:
        self.memory = memory
        self.reusable = reusable  # what other runs asked a model about this case, with the replies
        self.earlier = earlier  # the transcripts of the case's failures, to use again what was paid for
        self.time_limit = time_limit  # in seconds, for the whole case
        self._keep = keep

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker in another process has no way back but its answer."""
        return Turn, (self.earlier, self.time_limit, None, self.reusable)

    def keep(self, so_far: Failure) -> None:
        """Hand over what has been paid for so far, to be recorded if the attempt never returns."""
        if self._keep is not None:
            self._keep(so_far)


class Preview(NamedTuple):
    """What an attempt at a case would send, if it took no search, repair or retry."""

    requests: int
    messages: list[dict[str, str]] | None  # of the first, for a language model


class Agent:
    """An agent returns its failures. If it raises, the run stops."""

    pins: AgentPins
    meta: dict[str, Any] | None = None  # recorded with the run, but not pinned
    stored: bytes | None = None  # the bundle or the prompt from which it can be run again
    files: "PinnedFiles | None" = None  # its own, unless a bundle holds them
    paths: Sequence[Path] = ()  # of all its files on this machine
    concurrency = 1
    timeout: float = inf
    enforces_timeout = True  # if it cannot, the runner gives up on it
    is_baseline = False  # a baseline reads the ledger, not the evidence, and so runs in the caller's process
    is_model = False  # each of its requests to a model is accounted for, and it goes on from its earlier transcripts
    ignores_config = False
    defect: Failure | None = None  # why an entry cannot even start. Each of its cases then fails with this
    reads_training = False
    reads_runs: Sequence[str] = ()

    def allow_searches(self, max_searches: int | None) -> int | None:
        """The run has a source. Return the limit on each case's searches, given the one that was asked for."""
        raise InputError(
            "this agent cannot search. A program can with --gateway. Or drop --source, and use `ledger fetch`."
        )

    def pin_files(self, files: "PinnedFiles") -> None:
        self.files = files
        self.paths = files.paths
        self.pins = replace(self.pins, files=files.pins)

    def secrets(self) -> Secrets:
        """Return the secrets that it may know beyond this process's environment."""
        return {} if self.is_baseline else detection.within_reach_of_agent(self.paths)

    def prepare(self, state: "State", split: "Split") -> None:
        """Raise if it cannot run on the split."""

    def check_settings(self) -> None:
        """Raise if no run may start with them. One that has started is not asked again, so that it can end."""

    def adopt_pins(self, pinned: AgentPins) -> None:
        """Adopt the run's own pins. They equal the agent's, but a config's keys may be in another order."""

    def go_on_from(self, state: "State", run: "RunOnSplit") -> None:
        """Take account of what the run has already done on the split that comes next."""

    def connect(self) -> None:
        """Raise now if no request could succeed."""

    def has_price(self) -> bool:
        """Whether its answers are sure to have a known cost."""
        return False

    def can_be_blind(self, split: "Split") -> bool:
        return True

    def add_notes(self, notes: Notes) -> None:
        """Tell the user what they should know before the run begins."""

    def preview(self, brief: Brief, turn: Turn) -> Preview:
        return Preview(0 if self.is_baseline else 1, None)

    def list_price(self, characters: int) -> float | None:
        """Return about what a request of this length costs, in US dollars, or None if that is not known."""
        return None

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        raise NotImplementedError

    def close(self) -> None:
        """Stop whatever it still has running."""


ANSWER_TOO_LARGE = "answer_too_large"  # the place in a transcript of an answer that no event could hold


def transcript_to_resume(earlier: Sequence[Transcript]) -> Transcript:
    """Return the last transcript. Return an empty one if resuming would only repeat an answer that is too large."""
    if not earlier or ANSWER_TOO_LARGE in earlier[-1]:
        return {}
    return earlier[-1]
