"""Letting a user's code import the modules beside it, without leaving its folder on the host program's path."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.Lock()
_users: Counter[str] = Counter()  # for each folder that was put on the path here, the blocks that still need it


@contextmanager
def importing_from(folder: str | None) -> Iterator[None]:
    """Inside the block, the folder is on `sys.path`. It comes last, so that it cannot stand in for a library."""
    if folder is None or not _borrow(folder):
        yield
        return
    try:
        yield
    finally:
        _give_back(folder)


def _borrow(folder: str) -> bool:
    """False if the host program has the folder on its path already."""
    with _LOCK:
        if _users[folder] == 0:
            if folder in sys.path:
                return False
            sys.path.append(folder)
        _users[folder] += 1
        return True


def _give_back(folder: str) -> None:
    with _LOCK:
        _users[folder] -= 1
        places = [at for at, entry in enumerate(sys.path) if entry == folder]
        if _users[folder] == 0 and places:
            del sys.path[places[-1]]  # an earlier one is the user's own doing, and stays
