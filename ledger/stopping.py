"""How a command stops early: on an interrupt, an error or a spent budget."""

import threading
import time
from math import inf
from typing import Any

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable

_MAX_PAUSE = 1  # seconds; a thread that waits for the ledger tries again sooner than this
GRACE = 5  # seconds for which an interrupt waits for work in progress; `docker stop` kills after ten


class BudgetSpent(Unavailable):
    """The command has spent all that it may. That ends it early, but is not a failure."""


class Stopped(Exception):
    """Raised instead of starting something new, once the command is stopping."""


class Stop:
    """The one way in which a command stops early, whatever the cause. Once it is set, nothing new is started."""

    def __init__(self) -> None:
        self.cause: BaseException | None = None
        self._interrupts = 0
        self.grace: float = GRACE
        self._deadline = inf  # when work in progress is abandoned, by `clock`
        self._paused = 0.0  # the seconds for which the clock has been paused
        self._paused_at = -inf
        self._event = threading.Event()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A Stop cannot reach a worker in another process, so a pickled copy is one that is never set."""
        return Stop, ()

    def set(self, cause: BaseException, *, wait: float = inf) -> None:
        """Stop, giving work in progress `wait` seconds to end. Only a more severe cause replaces the first."""
        with self._lock:
            if self.cause is None or _severity(cause) > _severity(self.cause):
                self.cause = cause
            self._deadline = min(self._deadline, self.clock() + wait if wait else -inf)
        self._event.set()

    def interrupt(self, cause: KeyboardInterrupt) -> None:
        self._interrupts += 1
        self.set(cause, wait=0 if self.is_urgent else self.grace)

    @property
    def is_urgent(self) -> bool:
        """Whether there has been a second interrupt, after which nothing is waited for."""
        return self._interrupts > 1

    @property
    def is_set(self) -> bool:
        return self.cause is not None

    @property
    def is_interrupted(self) -> bool:
        return isinstance(self.cause, KeyboardInterrupt)

    @property
    def is_past_deadline(self) -> bool:
        return self.clock() >= self._deadline

    def clock(self) -> float:
        """Return a monotonic time that leaves out waits for the ledger, which do not count against work in progress."""
        return time.monotonic() - self._paused

    def pause_clock(self) -> None:
        """Pause `clock`. Any thread that waits for the ledger calls this repeatedly."""
        with self._lock:
            now = time.monotonic()
            if now - self._paused_at < _MAX_PAUSE:
                self._paused += now - self._paused_at
            self._paused_at = now

    def check(self) -> None:
        if self.is_set:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        self._event.wait(seconds)
        self.check()


def _severity(cause: BaseException) -> int:
    if isinstance(cause, BudgetSpent):
        return 0
    return 2 if isinstance(cause, KeyboardInterrupt) else 1


def is_out_of_files(error: object) -> bool:
    """Whether an error, or what a program said, tells that no more files can be opened."""
    return "Too many open files" in str(error)


def too_many_files() -> Unavailable:
    advice = "Lower --concurrency, or raise the limit with `ulimit -n`, then repeat the command."
    return Unavailable(Code.STORAGE, f"too many files are open. {advice}")
