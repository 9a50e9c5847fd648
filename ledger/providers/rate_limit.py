"""The rate limit and the budget of requests to one service."""

import threading
import time

from ledger.kernel.codes import Code
from ledger.kernel.text import count
from ledger.stopping import BudgetSpent, Stop


class RateLimiter:
    """The rate limit and the hard budget that all of a command's requests to one service share, retries included.

    Every try counts, since a provider may bill for a request that timed out on our side.
    """

    def __init__(self, rate: float | None = None, budget: int | None = None, stop: Stop | None = None) -> None:
        self._interval = 1 / rate if rate else 0.0
        self.budget = budget
        self.stop = stop or Stop()
        self._lock = threading.Lock()
        self._next = 0.0  # when the next request may go, on the monotonic clock
        self.sent = 0
        self.spent = False

    def take(self) -> None:
        """Wait until one more request may be sent. Raise BudgetSpent or Stopped if none will be."""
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
        """Make every thread wait, as a server that sends Retry-After asks."""
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)
