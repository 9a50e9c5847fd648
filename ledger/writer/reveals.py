"""Where a key last revealed, for each origin. It is kept beside the key, out of the operator's reach."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ledger.codes import Code
from ledger.errors import Unavailable
from ledger.log.notes import Checkpoint
from ledger.log.store import lock_timeout
from ledger.writer.keys import Key


class RevealMemory:
    """`known` is a history that any further reveal must extend.

    `attempt` is set from just before a reveal is committed until just after. If it is still set, the
    writer died in between, and the reveal may or may not have reached the file.
    """

    def __init__(self, db: sqlite3.Connection, origin: str) -> None:
        self._db = db
        self.known: Checkpoint | None = None
        self.attempt: Checkpoint | None = None
        row = db.execute("SELECT size, root, next_size, next_root FROM reveals WHERE origin = ?", (origin,)).fetchone()
        if row is not None:
            size, root, next_size, next_root = row
            self.known = Checkpoint(origin, size, root)
            if next_size is not None:
                self.attempt = Checkpoint(origin, next_size, next_root)

    def save(self, known: Checkpoint, attempt: Checkpoint | None = None) -> None:
        next_size, next_root = (attempt.size, attempt.root) if attempt else (None, None)
        row = (known.origin, known.size, known.root, next_size, next_root)
        self._db.execute("REPLACE INTO reveals VALUES (?, ?, ?, ?, ?)", row)


@contextmanager
def recall(key: Key, origin: str) -> Iterator[RevealMemory]:
    """Locked throughout, so that two copies of a ledger cannot both be revealed at once."""
    path = f"{key.path.resolve()}.reveals"
    try:
        with closing(sqlite3.connect(path, timeout=lock_timeout(), isolation_level=None)) as db:
            db.executescript(
                "PRAGMA synchronous = EXTRA; BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS reveals (origin PRIMARY KEY, size, root, next_size, next_root);"
                "COMMIT"
            )
            yield RevealMemory(db, origin)
    except sqlite3.Error as error:
        advice = "A key that reveals needs a writable folder. Mend that, then repeat the command."
        raise Unavailable(Code.STORAGE, f"cannot keep {path}: {error}. {advice}") from None
