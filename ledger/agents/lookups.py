"""The checks on an agent's lookups that a run and its reproduction share.

An agent may put these error messages into its prompts. If they were reworded, its run would not reproduce.
"""

import threading
from typing import Protocol

from ledger.evidence.kinds import Kinds, Lookup, R, nouns_for
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count, some

# The errors that an agent can catch and go on after, each with the status that the gateway gives it.
# Any other error in a lookup has ended the case.
RECOVERABLE_ERRORS: dict[str, int] = {Code.BAD_INPUT: 400, Code.SEARCH_LIMIT: 403, Code.SEARCH_FAILED: 502}


def is_recoverable(error: LedgerError) -> bool:
    return error.code in RECOVERABLE_ERRORS


class Answerer(Protocol):
    def __call__(self, lookup: Lookup[R]) -> R: ...


class LimitedLookups:
    """The lookups of one attempt at one case. It passes on the valid ones, up to a limit that all kinds share."""

    def __init__(self, kinds: Kinds, limit: int | None, answer: Answerer) -> None:
        self.kinds = kinds
        self._limit = limit
        self._answer = answer
        self._used = 0
        self._lock = threading.Lock()

    def look_up(self, lookup: Lookup[R]) -> R:
        """Pass it on with the name of its source, if the run's sources have names."""
        kind, query, source, k = lookup
        if not isinstance(query, str) or not 0 < len(query.strip()) <= 2000:
            raise InputError(f"a {kind.argument} is a text of 1 to 2,000 characters.")
        if k is not None and (type(k) is not int or not 0 < k < 2**31):
            raise InputError("k is a whole number of documents, from 1.")
        names = self.kinds[self.kinds.index(kind)].sources
        if source is not None and source not in names:
            choice = f"Choose from {some(names, 20)}" if names else "This run's source has no name, so leave it out"
            raise InputError(f'there is no source "{source!s:.100}" for a {kind.noun}. {choice}.')
        if source is None and names:
            source = names[0]
        with self._lock:
            if self._limit is not None and self._used >= self._limit:
                used = count(self._used, *nouns_for(self.kinds))
                raise InputError(f"this case has used its {used}.", Code.SEARCH_LIMIT)
            self._used += 1
        return self._answer(Lookup(kind, query.strip(), source, k))
