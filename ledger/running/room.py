"""Holding on to what was paid for while the disk is full."""

import time
from collections.abc import Callable
from typing import TypeVar

from ledger.codes import Code
from ledger.errors import Unavailable
from ledger.log.store import lock_timeout
from ledger.results import announce
from ledger.running.limits import Stop

T = TypeVar("T")
_BETWEEN_TRIES = 0.25  # seconds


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
        time.sleep(_BETWEEN_TRIES)
