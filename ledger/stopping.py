"""How a command stops early: on an interrupt, an error or a spent budget."""

import threading
import time
from math import inf
from typing import Any

from ledger.kernel.errors import Unavailable

_LONGEST_HOLD = 1  # seconds; a thread that waits for the ledger tries again sooner than this
GRACE = 5  # seconds for which an interrupt waits for work under way; `docker stop` kills after ten


class BudgetSpent(Unavailable):
    """The command has spent all that it may. That ends it early, but is no failure."""


class Stopped(Exception):
    """Raised in place of starting something new, once the command is stopping."""


class Stop:
    """The one way in which a command stops early, whatever the cause. Once it is set, nothing new is started."""

    def __init__(self) -> None:
        self.cause: BaseException | None = None
        self._interrupts = 0
        self.grace: float = GRACE
        self._leave_at = inf  # when work under way is left behind, by `clock`
        self._held = 0.0  # the seconds for which the clock has stood still
        self._held_at = -inf
        self._event = threading.Event()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """It cannot reach a worker in another process, which gets one that is never set."""
        return Stop, ()

    def set(self, cause: BaseException, *, wait: float = inf) -> None:
        """Work under way has `wait` seconds to end. The first cause stands, unless a graver one comes."""
        with self._lock:
            if self.cause is None or _gravity(cause) > _gravity(self.cause):
                self.cause = cause
            self._leave_at = min(self._leave_at, self.clock() + wait if wait else -inf)
        self._event.set()

    def interrupt(self, cause: KeyboardInterrupt) -> None:
        self._interrupts += 1
        self.set(cause, wait=0 if self.is_urgent else self.grace)

    @property
    def is_urgent(self) -> bool:
        """After a second interrupt, nothing is waited for."""
        return self._interrupts > 1

    @property
    def is_set(self) -> bool:
        return self.cause is not None

    @property
    def is_interrupted(self) -> bool:
        return isinstance(self.cause, KeyboardInterrupt)

    @property
    def is_time_to_leave(self) -> bool:
        return self.clock() >= self._leave_at

    def clock(self) -> float:
        """The time that work under way has had. A wait for the ledger is not its fault, and does not count."""
        return time.monotonic() - self._held

    def hold_the_clock(self) -> None:
        """Called again and again by any thread that waits for the ledger."""
        with self._lock:
            now = time.monotonic()
            if now - self._held_at < _LONGEST_HOLD:
                self._held += now - self._held_at
            self._held_at = now

    def check(self) -> None:
        if self.is_set:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        self._event.wait(seconds)
        self.check()


def _gravity(cause: BaseException) -> int:
    if isinstance(cause, BudgetSpent):
        return 0
    return 2 if isinstance(cause, KeyboardInterrupt) else 1
