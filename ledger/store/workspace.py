"""Where a command works: the ledger's file, the caller's key and the progress callback."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from ledger.kernel.replay import Progress

T = TypeVar("T")
_STEP = 2000  # rows between reports of progress


@dataclass(frozen=True)
class Workspace:
    path: Path
    key_path: Path | None = None
    progress: Progress | None = None
    copy_of: "Workspace | None" = None  # for a rehearsal, on a copy of that ledger which is then thrown away

    @property
    def is_rehearsal(self) -> bool:
        return self.copy_of is not None

    def report(self, task: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(task, done, total)

    def tracked(self, task: str, items: Iterable[T], total: int) -> Iterable[T]:
        """Return the same items. If there are many, iterating over them reports progress."""
        if total < _STEP or not self.progress:
            return items
        return self._tracked(task, items, total)

    def _tracked(self, task: str, items: Iterable[T], total: int) -> Iterator[T]:
        for done, item in enumerate(items):
            if done % _STEP == 0:
                self.report(task, done, total)
            yield item
        self.report(task, total, total)


def today() -> str:
    return datetime.now(UTC).date().isoformat()
