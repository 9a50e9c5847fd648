"""Who on this machine is at work on a run."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ledger.codes import Code
from ledger.errors import Unavailable
from ledger.log.store import lock_timeout


class RunLock:
    """SQLite's own lock on an empty side file. It works on every system, and a process that dies lets go."""

    def __init__(self, ledger: Path, *names: str) -> None:
        digest = sha256(repr((ledger.resolve(), names)).encode(errors="replace")).hexdigest()[:32]
        self._path = Path(tempfile.gettempdir(), f"eval-ledger-{digest}.lock")
        self._db = sqlite3.connect(self._path, timeout=lock_timeout(), isolation_level=None, check_same_thread=False)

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
        """Once the run is closed, and nobody can need the lock again."""
        with suppress(OSError):
            self._path.unlink()


@contextmanager
def alone(ledger: Path, run: str, split: str) -> Iterator[RunLock]:
    """A second copy of a command waits for the first, so that no case is paid for twice."""
    with closing(RunLock(ledger, run, split)) as lock:
        if not lock.take(wait=True):
            raise Unavailable(Code.BUSY, f'another process is at work on run "{run}". Wait for it to end, or stop it.')
        yield lock
