"""Opening a ledger to read it, also after its writer was killed.

A killed writer leaves a hot journal, which SQLite must roll back before anything can be read. A reader may not change
the ledger, so it rolls back a temporary copy, and reads that. The kernel writes no file, so this is done here.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable, Unverified
from ledger.kernel.log.reader import HotJournal, Store

_COPY_NAME = "ledger.db"
_COPY_TWO_FILES = "import shutil, sys; shutil.copyfile(*sys.argv[1:3]); shutil.copyfile(*sys.argv[3:5])"


def open_store(path: Path) -> Store:
    """Open a ledger read-only. Use this, and not `Store` itself, for any file that a writer may have had open."""
    require_file(path)
    return _RecoveringStore(path)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise Unavailable(Code.NO_LEDGER, f"there is no ledger at {path}. Pass --db PATH, or run `ledger init`.")


def require_ledger(path: Path) -> None:
    """Raise if there is no ledger at the path. A damaged one is accepted, so that `verify` can report the damage."""
    with suppress(Unverified):
        open_store(path).close()


class _RecoveringStore(Store):
    """Switches to a rolled-back copy when it meets a hot journal, which can be at any query."""

    def __init__(self, path: Path) -> None:
        self._copy: TemporaryDirectory[str] | None = None
        super().__init__(path)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.lock:
            while True:
                try:
                    return super().query(sql, parameters)
                except HotJournal:
                    if self._copy is not None:
                        raise
                    self._switch_to_a_copy()

    def _switch_to_a_copy(self) -> None:
        self._copy = _copy_with_journal(self.path)
        if self._copy is not None:
            self.db.close()
            self.connect(Path(self._copy.name, _COPY_NAME), "rw")  # the next query rolls the journal back

    def close(self) -> None:
        super().close()
        if self._copy is not None:
            self._copy.cleanup()


def _copy_with_journal(path: Path) -> "TemporaryDirectory[str] | None":
    """Return a folder with copies of the ledger and its journal, or None if a writer has recovered it meanwhile."""
    journal = Path(f"{path.resolve()}-journal")
    folder = TemporaryDirectory(prefix="eval-ledger-")
    copy = Path(folder.name, _COPY_NAME)
    before = _version(journal)
    # Another process does the copying, because closing a file drops every POSIX lock that this process has on it.
    command = [sys.executable, "-I", "-c", _COPY_TWO_FILES, str(journal), f"{copy}-journal", str(path), str(copy)]
    copied = subprocess.run(command, capture_output=True).returncode == 0
    if before is None or before != _version(journal):
        folder.cleanup()
        return None
    if not copied:
        folder.cleanup()
        advice = "Make room in the temporary folder, or run any writing command."
        raise Unavailable(Code.STORAGE, f"cannot copy {path} to undo an unfinished write. {advice}")
    return folder


def _version(path: Path) -> tuple[int, int, int] | None:
    """Return a value that differs whenever the file has been changed or replaced, or None if the file is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
