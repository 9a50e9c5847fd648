"""Who on this machine is at work on a run. It is a lock on a side file, so a process that dies lets go."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ledger.errors import Unavailable
from ledger.log.store import lock_timeout


class Presence:
    def __init__(self, ledger: Path, *names: str) -> None:
        digest = sha256(repr((ledger.resolve(), names)).encode(errors="replace")).hexdigest()[:32]
        self._path = Path(tempfile.gettempdir(), f"eval-ledger-{digest}.lock")
        self._db = sqlite3.connect(self._path, timeout=lock_timeout(), isolation_level=None, check_same_thread=False)

    def join(self) -> None:
        self._db.execute("BEGIN")
        self._db.execute("SELECT 1 FROM sqlite_master").fetchall()

    def take(self, *, wait: bool) -> bool:
        """Stop sharing the lock, and have it alone. False if others have it."""
        try:
            self._db.executescript("PRAGMA busy_timeout = 0;" * (not wait) + "BEGIN EXCLUSIVE")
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
def alone(ledger: Path, run: str, split: str) -> Iterator[Presence]:
    """A second copy of a command waits for the first, so that no case is paid for twice."""
    with closing(Presence(ledger, run, split)) as presence:
        if not presence.take(wait=True):
            raise Unavailable("busy", f'another process is at work on run "{run}". Wait for it to end, or stop it.')
        yield presence
