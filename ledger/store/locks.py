"""Who on this machine is at work on a run, and whose folder is whose."""

import os
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.log.reader import lock_timeout

_SCRATCH = "eval-ledger-scratch-"


class FileLock:
    """SQLite's own lock on an empty file. It works on every system, and a process that dies lets go."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = sqlite3.connect(path, timeout=lock_timeout(), isolation_level=None, check_same_thread=False)

    def share(self) -> None:
        """Hold it together with any others who share it."""
        self._db.execute("BEGIN")
        self._db.execute("SELECT 1 FROM sqlite_master").fetchall()

    def take(self, *, wait: bool) -> bool:
        """Stop sharing the lock, and have it alone. False if others have it."""
        try:
            if not wait:
                self._db.execute("PRAGMA busy_timeout = 0")
            self._db.executescript("BEGIN EXCLUSIVE")  # a script first ends the transaction that `share` began
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname != "SQLITE_BUSY"  # a lock that cannot work stops nobody
        return True

    def close(self) -> None:
        self._db.close()

    def remove(self) -> None:
        """Once nobody can need the lock again."""
        with suppress(OSError):
            self._path.unlink()


def run_lock(ledger: Path, *names: str) -> FileLock:
    digest = sha256(repr((ledger.resolve(), names)).encode(errors="replace")).hexdigest()[:32]
    return FileLock(Path(tempfile.gettempdir(), f"eval-ledger-{digest}.lock"))


@contextmanager
def alone(ledger: Path, run: str, split: str) -> Iterator[FileLock]:
    """A second copy of a command waits for the first, so that no case is paid for twice."""
    with closing(run_lock(ledger, run, split)) as lock:
        if not lock.take(wait=True):
            raise Unavailable(Code.BUSY, f'another process is at work on run "{run}". Wait for it to end, or stop it.')
        yield lock


class OwnedFolder:
    """A new folder, which others can tell to be abandoned once this process has ended. Raises OSError.

    Its owner shares a lock beside it, from before the folder is made.
    """

    def __init__(self, parent: Path, prefix: str) -> None:
        self.path = parent / f"{prefix}{secrets.token_hex(8)}"
        _lock_of(self.path).touch(0o600)  # SQLite would not say why it cannot
        try:
            self._lock = FileLock(_lock_of(self.path))
            self._lock.share()
        except sqlite3.Error as error:
            raise OSError(f"cannot lock {self.path}: {error}") from None
        self.path.mkdir(0o700)

    def abandon(self) -> None:
        self._lock.close()


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def abandoned_folders(parent: Path, prefix: str) -> list[Path]:
    found = []
    for path in parent.glob(f"{prefix}*.lock"):
        folder = path.with_suffix("")
        with suppress(OSError, sqlite3.Error):  # it is another user's
            if folder.is_dir() and os.access(path, os.W_OK):
                with closing(FileLock(path)) as lock:
                    if lock.take(wait=False):
                        found.append(folder)
    return found


def remove_folder(folder: Path) -> None:
    """One that has been abandoned."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        _lock_of(folder).unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. If this process is killed, the next run removes it."""
    folder = OwnedFolder(Path(tempfile.gettempdir()), _SCRATCH)
    try:
        yield folder.path
    finally:
        folder.abandon()
        remove_folder(folder.path)


def remove_abandoned_scratch() -> None:
    for folder in abandoned_folders(Path(tempfile.gettempdir()), _SCRATCH):
        remove_folder(folder)
