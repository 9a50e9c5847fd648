"""What holds a command's work back: its stop, its rate, and its budgets of requests and of money."""

import threading
import time
from math import inf
from typing import Any

from ledger.codes import Code
from ledger.core.fields import Usage
from ledger.errors import InputError, Unavailable
from ledger.text import count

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


class Meter:
    """The rate limit and the hard budget that all of a command's requests to one service share, retries included."""

    def __init__(self, rate: float | None = None, budget: int | None = None, stop: Stop | None = None) -> None:
        self._interval = 1 / rate if rate else 0.0
        self.budget = budget
        self.stop = stop or Stop()
        self._lock = threading.Lock()
        self._next = 0.0  # when the next request may go, on the monotonic clock
        self.sent = 0
        self.spent = False

    def take(self) -> None:
        """Wait for the turn to send one request. Raises BudgetSpent or Stopped if there will be none."""
        self.stop.check()
        while True:
            with self._lock:
                if self.budget is not None and self.sent >= self.budget:
                    self.spent = True
                    raise BudgetSpent(Code.BUDGET_SPENT, f"the budget of {count(self.budget, 'request')} is spent.")
                wait = self._next - time.monotonic()
                if wait <= 0:
                    self._next = time.monotonic() + self._interval
                    self.sent += 1
                    return
            self.stop.sleep(wait)

    def pause(self, seconds: float) -> None:
        """Hold back every thread, as a server that sends Retry-After wants."""
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)


class Spending:
    """What a command's answers have cost, in US dollars. It stops the command at `limit`."""

    def __init__(self, limit: float | None, stop: Stop) -> None:
        self._limit = limit
        self._stop = stop
        self._lock = threading.Lock()
        self._by_case: dict[str, float] = {}
        self._sum = 0.0
        self._is_known = True
        self._stop_at_the_limit()

    @property
    def total(self) -> float | None:
        """None unless the cost of every answer is known."""
        return round(self._sum, 10) if self._is_known and self._by_case else None

    def note(self, case: str, usage: Usage | None) -> None:
        """`usage` is all that the case's answers have used so far."""
        if usage is None or "cost" not in usage:
            self._is_known = False
            self.lose_track(case)
            return
        with self._lock:
            self._sum += usage["cost"] - self._by_case.get(case, 0.0)
            self._by_case[case] = usage["cost"]
        self._stop_at_the_limit()

    def lose_track(self, case: str) -> None:
        if self._limit is not None:
            message = f'the attempt at "{case}" has no known cost. Resume, or drop --max-cost, which cannot be kept to.'
            self._stop.set(InputError(message))

    def _stop_at_the_limit(self) -> None:
        if self._limit is not None and round(self._sum, 10) >= self._limit:
            self._stop.set(BudgetSpent(Code.BUDGET_SPENT, f"the budget of ${self._limit:g} is spent."))
