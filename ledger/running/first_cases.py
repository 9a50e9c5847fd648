"""Stopping a run whose server turns down every request, before it has failed every case."""

import re

from ledger.codes import Code
from ledger.core.state import Case, RunOnSplit
from ledger.errors import Unavailable
from ledger.running.agent import Attempt, Failure
from ledger.running.limits import Stop
from ledger.text import count

FIRST_CASES = 5


class FirstCases:
    """They are the first to start, and not the first to end, since a refusal comes sooner than an answer."""

    def __init__(self, run: RunOnSplit, cases: list[Case], stop: Stop) -> None:
        watched = cases[:FIRST_CASES]
        if run.predictions:
            # The request has been good enough before. Cases that fail again, or are few, are then at fault themselves.
            untried = [case for case in cases if case.id not in run.failed_at]
            watched = untried[:FIRST_CASES] if len(untried) >= FIRST_CASES else []
        self._watched = {case.id for case in watched}
        self._refusals: dict[str, str] = {}  # by case
        self._stop = stop

    def note(self, case: str, attempt: Attempt) -> None:
        if case not in self._watched or not isinstance(attempt, Failure) or not attempt.is_lasting:
            return
        self._refusals[case] = _gist(attempt.message)
        gists = list(self._refusals.values())
        if len(gists) == len(self._watched) and len(set(gists)) == 1:
            self._stop.set(
                Unavailable(
                    Code.NO_SERVICE,
                    f"the server turned down the first {count(len(gists), 'case')} with {attempt.message.rstrip('.')}. "
                    "Mend the server or its address and repeat the command, or mend --config under a new run name. "
                    "If only these cases are at fault, --limit takes the others first.",
                )
            )


def _gist(message: str) -> str:
    """Without the words that hold digits, such as a count of tokens or the id of a request."""
    status, _, said = message.partition(":")
    return " ".join([status, *(word for word in said.split() if not re.search(r"\d", word))])
