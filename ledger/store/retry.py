"""Retrying a write while the ledger is locked or its disk is full, so that what was paid for is not lost."""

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
_RETRY_INTERVAL = 0.25  # seconds
_ANNOUNCE_AFTER = 1  # seconds of waiting


def wait_for_locks(store: Store, stop: Stop) -> None:
    """Make the store wait for a lock for as long as that takes, or until a second interrupt."""
    announced_at = -inf

    def wait_policy(waited: float) -> bool:
        nonlocal announced_at
        if stop.is_urgent:
            store.query("PRAGMA busy_timeout = 0")  # or every thread would take a turn before the command could end
            return False
        stop.pause_clock()
        began = time.monotonic() - waited
        if waited >= _ANNOUNCE_AFTER and announced_at < began:
            announced_at = time.monotonic()
            announce(f"Another process has locked {store.path}. Waiting for it, so that no answer is lost.")
        return True

    store.wait_policy = wait_policy


def retry_on_full_disk(save: Callable[[], T], stop: Stop) -> T:
    """Call `save`. If the disk fails, stop the command, but retry for a while in case space is freed."""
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
        stop.pause_clock()
        time.sleep(_RETRY_INTERVAL)
