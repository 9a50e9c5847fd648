"""Where a command works: the ledger's file, the caller's key and who to tell of progress."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ledger.log import keys

Progress = Callable[[str, int, int], None]  # the task, how much is done, and the total


@dataclass(frozen=True)
class Site:
    path: Path
    key_path: Path | None = None
    progress: Progress | None = None

    def key(self, *, make: bool = False) -> keys.Key:
        return keys.find(self.key_path, make=make)

    def report(self, task: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(task, done, total)


def today() -> str:
    return datetime.now(UTC).date().isoformat()


@contextmanager
def building() -> Iterator[None]:
    """Pause the cycle collector while a state grows: it would walk millions of live objects for nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
