"""Running one case in a process of its own, with its gateway. A run and its reproduction both go through here."""

from dataclasses import replace
from datetime import date
from hashlib import sha256

from ledger.agents.base import Attempt, Failure
from ledger.agents.briefs import Brief, offered_kinds
from ledger.agents.memory import CaseMemory
from ledger.agents.processes import Process, ProcessResult
from ledger.evidence.kinds import LOOKUP_KINDS, Kinds
from ledger.kernel import formats
from ledger.providers.exchanges import RecordedExchange
from ledger.sandbox.bubblewrap import Sandbox
from ledger.sandbox.entry_points import Config, EntryPoint, Loaded, PythonWorker
from ledger.sandbox.gateway.case import CaseEnded, CaseGateway, ModelCall, ModelCalls
from ledger.sandbox.gateway.server import HttpServer
from ledger.sandbox.preloading import Preloader
from ledger.sandbox.runtimes import Runtime
from ledger.scoring.kinds import KINDS

_STDERR_TAIL = 10_000  # how many characters at the end of stderr are searched for a known error
_TRIAL_BRIEF = Brief(
    id="trial",
    question="",
    cutoff=date(2025, 1, 1),
    resolves=None,
    kind=next(iter(KINDS)),
    options=(),
    context={},
    evidence=[],
)


def seed_of(case: str) -> int:
    """Derive a seed from the case's id, so that an operator cannot pick a lucky one. NumPy takes at most 32 bits."""
    return int.from_bytes(sha256(case.encode()).digest()[:4]) >> 1


class Isolated:
    """Runs an agent's code in a new process for each case, in the sandbox or on the host."""

    def __init__(self, entry_point: EntryPoint, config: Config, place: Runtime, timeout: float) -> None:
        self.config = config
        self._entry_point = entry_point
        self._place = place
        self._timeout = timeout
        self._running: set[Process] = set()
        self._is_closed = False
        self._preloader = None
        if isinstance(entry_point, PythonWorker) and isinstance(place, Sandbox):
            self._preloader = Preloader(place, entry_point.sdk_modules, timeout)

    def attempt(
        self, brief: Brief, calls: ModelCalls, memory: CaseMemory | None = None, format: int = formats.NEWEST
    ) -> Attempt:
        """Run the agent on one case, as a run in that format did. Raise CaseEnded if the gateway ended it."""
        ended = self._run(brief, offered_kinds(brief), calls, memory, format, is_trial=False)
        attempt = self._entry_point.attempt(brief, ended, self._timeout)
        return self._with_advice(attempt, ended) if isinstance(attempt, Failure) else attempt

    def trial(self, *, can_search: bool) -> Failure | Loaded | None:
        """Check that the agent loads, before any case. Raise Unavailable if the sandbox cannot start."""
        # The source is not open yet, and the agent may read any kind's URL from its environment while it loads.
        kinds = list(LOOKUP_KINDS.values()) if can_search else []
        try:
            ended = self._run(_TRIAL_BRIEF, kinds, NoCalls(), None, formats.NEWEST, is_trial=True)
        except CaseEnded as error:
            return error.failure
        found = self._entry_point.after_trial(ended, self._timeout)
        return self._with_advice(found, ended) if isinstance(found, Failure) else found

    def _with_advice(self, failure: Failure, ended: ProcessResult) -> Failure:
        """Add advice if the place may have caused the failure. The line that shows it may be far up a stack trace."""
        if failure.cause != "exception":
            return failure
        lines = ended.stderr[-_STDERR_TAIL:].splitlines() if ended.status != 0 else []
        for line in [*reversed(lines), failure.message.removesuffix(" Fix it.")]:
            if advice := self._place.advice_on(line):
                return replace(failure, message=f"{line.strip().rstrip('.'):.1000}. {advice}")
        return failure

    def _run(
        self, brief: Brief, kinds: Kinds, calls: ModelCalls, memory: CaseMemory | None, format: int, *, is_trial: bool
    ) -> ProcessResult:
        gateway = CaseGateway(brief, kinds, calls, self._place.token_for(brief.id), format)
        invocation = self._entry_point.invocation(brief, kinds, self.config, is_trial=is_trial)
        own = invocation.variables | {"AGENT_TODAY": brief.cutoff.isoformat(), "AGENT_SEED": str(seed_of(brief.id))}
        today = brief.cutoff if format >= formats.SANDBOX_CLOCK_SET else None

        def variables(url: str) -> dict[str, str]:
            return own | gateway.variables(url)

        if self._preloader is not None and not is_trial and format >= formats.SDKS_PRELOADED:
            launching = self._preloader.launched(invocation.stdin, variables, today, memory)
        else:
            launching = self._place.launched(invocation.words, invocation.stdin, variables, today, memory)
        with launching as (process, listener):
            self._running.add(process)
            if self._is_closed:
                process.kill()
            server = HttpServer(
                listener,
                lambda request: gateway.handle(request, process.kill),
                lambda error: gateway.end(error, process.kill),
            )
            try:
                ended = process.wait(self._timeout, self._place.excess_of)
            finally:
                self._running.discard(process)
                server.close()  # which waits for the replies that are being paid for
        if gateway.ended_by is not None:
            raise gateway.ended_by
        return ended

    def close(self) -> None:
        self._is_closed = True
        if self._preloader is not None:
            self._preloader.close()
        for process in list(self._running):
            process.kill()


class NoCalls:
    def answer(self, call: ModelCall) -> RecordedExchange:
        raise CaseEnded(Failure("exception", "it calls a model while it is loaded. Do that inside its function"))
