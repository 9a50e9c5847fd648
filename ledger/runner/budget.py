"""The budget of money for a command.

Work under way still finishes, so the total can pass the budget: by one request with its retries for each case in
flight, or by the whole case for a function, a program or an executor. Nothing counts an agent's searches, a request
that timed out, or what an agent without the gateway spent before it raised an error.
"""

import threading

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.fields import Usage
from ledger.stopping import BudgetSpent, Stop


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
            self.mark_cost_unknown(case)
            return
        with self._lock:
            self._sum += usage["cost"] - self._by_case.get(case, 0.0)
            self._by_case[case] = usage["cost"]
        self._stop_at_the_limit()

    def mark_cost_unknown(self, case: str) -> None:
        if self._limit is not None:
            message = (
                f'the attempt at "{case}" has no known cost, so --max-cost cannot be enforced. '
                "If its model has no known price, drop that option. Then resume."
            )
            self._stop.set(InputError(message))

    def _stop_at_the_limit(self) -> None:
        if self._limit is not None and round(self._sum, 10) >= self._limit:
            self._stop.set(BudgetSpent(Code.BUDGET_SPENT, f"the budget of ${self._limit:g} is spent."))
