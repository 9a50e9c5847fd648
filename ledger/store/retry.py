"""Holding on to what was paid for while the ledger is locked, or its disk is full."""

import time
from collections.abc import Callable
from math import inf
from typing import TypeVar

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.log.reader import Store, lock_timeout
from ledger.results import announce
from ledger.stopping import Stop

T = TypeVar("T")
_BETWEEN_TRIES = 0.25  # seconds
_WORTH_SAYING = 1  # seconds of waiting


def wait_for_locks(store: Store, stop: Stop) -> None:
    """From now on, the store waits for a lock for as long as that takes, or until a second interrupt."""
    said_at = -inf

    def wait_policy(waited: float) -> bool:
        nonlocal said_at
        if stop.is_urgent:
            store.query("PRAGMA busy_timeout = 0")  # or every thread would take a turn before the command could end
            return False
        stop.hold_the_clock()
        began = time.monotonic() - waited
        if waited >= _WORTH_SAYING and said_at < began:
            said_at = time.monotonic()
            announce(f"Another process has locked {store.path}. Waiting for it, so that no answer is lost.")
        return True

    store.wait_policy = wait_policy


def when_there_is_room(save: Callable[[], T], stop: Stop) -> T:
    """A disk that fails stops the command. `save` is then tried again for a while, in case room is made."""
    deadline = None
    while True:
        try:
            return save()
        except Unavailable as error:
            if error.code != Code.STORAGE:
                raise
            stop.set(error)
            if deadline is None:
                deadline = time.monotonic() + lock_timeout()
                announce(f"The disk does not take the latest answers. Make room on it within {lock_timeout():g} s.")
            if time.monotonic() >= deadline or stop.is_urgent:
                raise
        stop.hold_the_clock()
        time.sleep(_BETWEEN_TRIES)
