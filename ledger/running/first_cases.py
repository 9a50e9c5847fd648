"""Stopping a run whose server turns down every request, before it has failed every case."""

import re
import threading
from collections import Counter

from ledger.codes import Code
from ledger.core.state import Case, RunOnSplit
from ledger.errors import Unavailable
from ledger.running.agent import Attempt, Failure
from ledger.running.limits import Stop
from ledger.text import count

FIRST_CASES = 5


class FirstCases:
    """It watches a command's cases until one gets an answer.

    A refusal comes sooner than an answer. So once enough are alike, the cases under way decide, and no other starts.
    """

    def __init__(self, run: RunOnSplit, cases: list[Case], stop: Stop) -> None:
        self._enough = min(FIRST_CASES, len(cases))
        self._excused: set[str] = set()
        if run.predictions:
            # The request has been good enough before. Cases that fail again, or are few, are then at fault themselves.
            self._enough = FIRST_CASES
            self._excused = set(run.failed_at)
        self._stop = stop
        self._lock = threading.Lock()
        self._under_way: set[str] = set()
        self._has_an_answer = False
        self._refusals: Counter[str] = Counter()  # by their gist
        self._suspect: str | None = None  # the message of those that are enough

    @property
    def is_in_doubt(self) -> bool:
        return self._suspect is not None and not self._has_an_answer

    def began(self, case: str) -> None:
        self._under_way.add(case)

    def ended(self, case: str, attempt: Attempt) -> None:
        with self._lock:
            self._under_way.discard(case)
            if attempt.answers:
                self._has_an_answer = True
            if isinstance(attempt, Failure) and attempt.is_lasting and case not in self._excused:
                gist = _gist(attempt.message)
                self._refusals[gist] += 1
                if self._refusals[gist] >= self._enough:
                    self._suspect = attempt.message.rstrip(".")
            if self.is_in_doubt and not self._under_way:
                self._stop.set(self._error())

    def _error(self) -> Unavailable:
        refused = count(max(self._refusals.values()), "case")
        return Unavailable(
            Code.NO_SERVICE,
            f"the server answered no case, and turned down {refused} with {self._suspect}. "
            "Mend the server or its address and repeat the command, or mend --config under a new run name. "
            "If only these cases are at fault, --limit takes the others first.",
        )


def _gist(message: str) -> str:
    """Without the words that may be a count of tokens, or the id of a request."""
    status, _, said = message.partition(":")
    return " ".join([status, *(word for word in said.split() if not re.search(r"\d|\w{16}", word))])
