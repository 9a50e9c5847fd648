"""An entry in a contest: a bundle that a stranger handed in, as an agent.

Nothing that an entry does may stop the command or reach another entry. So each fault of its own only fails one of its
cases. A fault of the referee's provider, source or package index has the cause "service", and the case is asked again.
"""

import errno
import threading
from contextlib import ExitStack
from dataclasses import replace
from hashlib import file_digest
from pathlib import Path

from ledger.agents.base import Attempt, Failure, Success, Turn
from ledger.agents.briefs import Brief
from ledger.kernel import events as ev
from ledger.kernel.bundles import Bundle, decode_entry, encode_bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.kernel.fields import ENTRY_KIND, AgentPins
from ledger.kernel.log.reader import MAX_BLOB
from ledger.kernel.state import RunOnSplit, State
from ledger.providers.exchanges import RecordedExchange
from ledger.runner.budget import Spending
from ledger.runner.pins import Pinned
from ledger.runner.recording import as_failure
from ledger.sandbox import bundles, mounts, system
from ledger.sandbox.agent import GatewayAgent, SharedByAgents, isolated_in_sandbox, sandbox_folders
from ledger.sandbox.gateway.case import CaseEnded, ModelCall
from ledger.sandbox.gateway.forwarding import ForwardedCalls
from ledger.settings.runs import ENTRY_CALLS, ENTRY_SEARCHES, RunSettings, entry_path
from ledger.stopping import BudgetSpent, Stop
from ledger.store.workspace import Workspace

_CALLS_AT_ONCE = 8  # in one case. Those in flight when the budget runs out are paid for all the same
_MOST_TIMEOUTS = 10  # with no answer, after which it is asked no more
_MOST_RECORDED = 1 << 30  # characters, for each split
_NO_BUNDLE = "is not a file that `ledger pack` wrote, or is damaged. Ask its author to pack it again"


def read_entry(path: Path) -> Bundle | None:
    """Return None for a file that is no entry. Raise InputError if it cannot be read."""
    if not path.is_file():
        advice = "For a whole folder, use a study file." if path.is_dir() else "Check its path."
        raise InputError(f"there is no file {path}. {advice}")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BLOB + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check its permissions.") from None
    try:
        bundle = decode_entry(content)
        return bundle if max(len(content), len(encode_bundle(bundle))) <= MAX_BLOB else None
    except ValueError:
        return None


class EntryAgent(GatewayAgent):
    def __init__(
        self,
        settings: RunSettings,
        workspace: Workspace,
        stop: Stop,
        run_resources: ExitStack,
        *,
        earlier: Pinned | None,
        shared: SharedByAgents,
    ) -> None:
        if settings.max_calls is None:
            settings = replace(settings, max_calls=ENTRY_CALLS)
        super().__init__(settings, stop)
        self._budget = _Budget(settings.max_cost, 0.0)
        self._lock = threading.Lock()
        self._timeouts = 0
        self._has_answered = False
        self._recorded = 0
        self.meta |= {"max_cost": settings.max_cost, "timeout": settings.timeout}
        self.meta["packages"] = system.versions(has_own_packages=True)

        places = sandbox_folders(settings, workspace, earlier)
        path = entry_path(settings.agent)
        assert path is not None
        bundle = read_entry(path)
        if bundle is None:  # it could be any file of the referee's, so only its hash is recorded
            with path.open("rb") as file:
                found = file_digest(file, "sha256").hexdigest()
            self._pin(AgentPins(kind=ENTRY_KIND, name=bundles.name_of_entry(found), sha256=found))
            self.defect = Failure("invalid", f"{path.name} {_NO_BUNDLE}")
            return

        self.stored = encode_bundle(bundle)
        mounted = mounts.mounts_for(places, Path.cwd(), bundle)
        self._pin(bundles.pins_of_entry(self.stored, list(mounted)))
        try:
            self._isolated = isolated_in_sandbox(bundle, mounted, bundle.config, settings, run_resources)
            tried = self._trial(shared)
            self.defect = _as_an_entrys(tried) if isinstance(tried, Failure) else None
        except InputError as error:
            self.defect = Failure("invalid", error.message)
        except Unavailable as error:
            if error.code != Code.NO_SERVICE:
                raise
            self.defect = Failure("service", error.message)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            self.defect = Failure("invalid", "one of its files has too long a name")

    def allow_searches(self, max_searches: int | None) -> int | None:
        return ENTRY_SEARCHES if max_searches is None else max_searches

    def adopt_pins(self, pinned: AgentPins) -> None:
        """Its config is in its bundle."""

    def go_on_from(self, state: State, run: RunOnSplit) -> None:
        """Its budget is for each split, over all the commands that it takes."""
        spent = 0.0
        for model in (ev.Committed, ev.Failed):
            for _, data in state.kept(model):
                assert isinstance(data, ev.Committed | ev.Failed)
                if data.run == run.name and data.usage and state.cases[data.case].split is run.split:
                    spent += data.usage.get("cost", 0.0)
        self._budget = _Budget(self._settings.max_cost, spent)
        self._has_answered = bool(run.predictions)
        self._timeouts = 0
        self._recorded = 0

    def answer(self, brief: Brief, turn: Turn) -> Attempt:
        if failure := self._why_not_asked():
            return failure

        def keep(so_far: Failure) -> None:
            self._budget.spending.note(brief.id, so_far.usage)
            turn.keep(so_far)

        attempt = super().answer(brief, Turn(turn.earlier, turn.time_limit, keep, turn.reusable, turn.memory))
        if isinstance(attempt, Failure):
            attempt = _as_an_entrys(attempt)
        with self._lock:
            self._recorded += len(str(attempt))
            if turn.memory is not None:
                self._recorded += sum(len(turn.memory.after.get(path, b"")) for path in turn.memory.changed())
            if isinstance(attempt, Success):
                self._has_answered = True
            elif attempt.cause == "timeout":
                self._timeouts += 1
        return attempt

    def _why_not_asked(self) -> Failure | None:
        if self.defect is not None:
            return Failure(self.defect.cause, self.defect.message)
        if self._timeouts >= _MOST_TIMEOUTS and not self._has_answered:
            return Failure(
                "timeout", f"not asked, since it ran out of time on {_MOST_TIMEOUTS} cases and answered none"
            )
        if self._recorded > _MOST_RECORDED:
            return Failure("too-large", f"not asked, since its record has passed {_MOST_RECORDED >> 30} GiB")
        return None

    def _attempt(self, brief: Brief, calls: ForwardedCalls, turn: Turn) -> Attempt:
        assert self._isolated is not None, "or it has a defect"
        try:
            attempt = self._isolated.attempt(brief, _CallsOnABudget(calls, self._budget), turn.memory)
        except CaseEnded as ended:
            if ended.failure.cause == "timeout":
                return Failure("service", f"the provider gave {ended.failure.message}")
            return ended.failure
        # Only the gateway says which model it called, and at what cost.
        if isinstance(attempt, Failure):
            if calls.was_rejected_by_the_provider and not self._has_answered:  # which may lack the allowed model
                attempt = replace(attempt, cause="service")
            return replace(attempt, usage=None, answers=0)
        attempt = replace(attempt, prediction=replace(attempt.prediction, model=None), usage=None, note=None)
        if calls.has_gone_without_a_reply:  # by its own choice, and such an answer might not reproduce
            return as_failure(attempt, Failure("invalid", "it stopped waiting for a reply, and answered without it"))
        return attempt


def _as_an_entrys(failure: Failure) -> Failure:
    failure = replace(failure, message=" ".join(failure.message.split()))  # so that it cannot add a line to our output
    if failure.cause == Code.LIVE_WEB:
        return replace(failure, stop=None)  # the verdict fails this entry
    if failure.cause == "exception" and failure.is_lasting:
        return replace(failure, cause="rejected")
    return failure


class _Budget:
    """What an entry may still spend on one split."""

    def __init__(self, limit: float | None, spent: float) -> None:
        self._limit = limit
        self._stop = Stop()
        self.spending = Spending(None if limit is None else max(0.0, limit - spent), self._stop)

    def require_some_left(self) -> None:
        cause = self._stop.cause
        if isinstance(cause, BudgetSpent):
            raise CaseEnded(Failure(Code.BUDGET_SPENT, f"it called a model after its ${self._limit:g} was spent"))
        if isinstance(cause, InputError):  # a model with no price, which may be the referee's own choice
            raise CaseEnded(Failure("interrupted", cause.message, stop=cause))


class _CallsOnABudget:
    def __init__(self, calls: ForwardedCalls, budget: _Budget) -> None:
        self._calls = calls
        self._budget = budget
        self._at_once = threading.Semaphore(_CALLS_AT_ONCE)

    def answer(self, call: ModelCall) -> RecordedExchange:
        with self._at_once:
            self._budget.require_some_left()
            return self._calls.answer(call)
