"""Where a command works: the ledger's file, the caller's key and who to tell of progress."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from ledger.log import keys

T = TypeVar("T")
_STEP = 2000  # rows between reports of progress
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

    def tracked(self, task: str, items: Iterable[T], total: int) -> Iterable[T]:
        return items if total < _STEP or not self.progress else self._tracked(task, items, total)

    def _tracked(self, task: str, items: Iterable[T], total: int) -> Iterator[T]:
        for done, item in enumerate(items):
            if not done % _STEP:
                self.report(task, done, total)
            yield item
        self.report(task, total, total)


def today() -> str:
    return datetime.now(UTC).date().isoformat()


@contextmanager
def building() -> Iterator[None]:
    """Pause the cycle collector while a state grows: it would walk millions of live objects for nothing."""
    was_on = gc.isenabled()
    if was_on:
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
