"""Stopping a run that fails in one way from the start, before it has failed every case."""

import re
import threading
from collections import Counter

from ledger.codes import Code
from ledger.core.state import Case, RunOnSplit
from ledger.errors import Unavailable
from ledger.running.agent import Attempt, Failure, Success
from ledger.running.credentials import Secrets
from ledger.running.limits import Stop
from ledger.running.redact import Redactor
from ledger.text import count

FIRST_CASES = 5
_STATUS = re.compile(r"(HTTP|exit status) \d+")
_RAISED = re.compile(r"(?P<type>\w+): .*(?P<place> \(\S+:\d+ in \S+\))", re.DOTALL)


class _Alike:
    """Counts the failures of one sort, until something shows that the cases are at fault and not the run."""

    def __init__(self, enough: int, excused: set[str]) -> None:
        self._enough = enough
        self._excused = excused
        self._gists: Counter[str] = Counter()
        self.is_cleared = False
        self.suspect: Failure | None = None  # one of those that are enough

    @property
    def is_in_doubt(self) -> bool:
        return self.suspect is not None and not self.is_cleared

    @property
    def most(self) -> int:
        return max(self._gists.values())

    def add(self, case: str, failure: Failure) -> None:
        if case not in self._excused:
            gist = _gist(failure.message)
            self._gists[gist] += 1
            if self._gists[gist] >= self._enough:
                self.suspect = failure


class FirstCases:
    """It watches a command's cases for a server that turns every request down, and for a bug in the agent.

    A failure comes sooner than an answer. So once enough are alike, the cases under way decide, and no other starts.
    """

    def __init__(self, run: RunOnSplit, cases: list[Case], stop: Stop) -> None:
        self._refusals = _Alike(min(FIRST_CASES, len(cases)), set())
        if run.predictions:
            # The request has been good enough before. Cases that fail again, or are few, are then at fault themselves.
            self._refusals = _Alike(FIRST_CASES, set(run.failed_at))
        self._bugs = _Alike(FIRST_CASES, set(run.failed_at))
        self._stop = stop
        self._lock = threading.Lock()
        self._under_way: set[str] = set()

    @property
    def is_in_doubt(self) -> bool:
        return self._refusals.is_in_doubt or self._bugs.is_in_doubt

    def began(self, case: str) -> None:
        self._under_way.add(case)

    def ended(self, case: str, attempt: Attempt, secrets: Secrets) -> None:
        with self._lock:
            self._under_way.discard(case)
            if attempt.answers:
                self._refusals.is_cleared = True
            if isinstance(attempt, Success):
                self._bugs.is_cleared = True
            elif attempt.is_lasting and not attempt.answers:
                self._refusals.add(case, attempt)
            elif attempt.cause in ("exception", "invalid"):
                self._bugs.add(case, attempt)
            if self.is_in_doubt and not self._under_way:
                self._stop.set(self._error(Redactor.of_environment(secrets)))

    def _error(self, redactor: Redactor) -> Unavailable:
        alike = self._refusals if self._refusals.is_in_doubt else self._bugs
        assert alike.suspect, "it is in doubt"
        cases = count(alike.most, "case")
        said = redactor.message(alike.suspect.message).rstrip(".")[:1000]
        if alike is self._refusals:
            problem = f"the server answered no case, and turned down {cases} with {said}."
            advice = (
                "Mend the server or its address and repeat the command, or mend --config under a new run name. "
                "If only these cases are at fault, --limit takes the others first."
            )
        else:
            problem = f"the agent answered no case, and failed {cases} with {said}."
            advice = (
                "Mend the agent, and run it under a new name. "
                "If only these cases are at fault, or the fault lay outside its files, repeat the command."
            )
        return Unavailable(Code.NO_SERVICE, f"{problem} {advice}")


def _gist(message: str) -> str:
    """An exception's type and place. Else without the words that may be a count of tokens, or the id of a request."""
    if raised := _RAISED.fullmatch(message):
        return raised["type"] + raised["place"]
    status = _STATUS.match(message)
    last_line = message.strip().rpartition("\n")[2]
    words = [word for word in last_line.split() if not re.search(r"\d|\w{16}", word)]
    return " ".join([status[0] if status else "", *words])
