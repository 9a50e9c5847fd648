"""Creating a ledger's tables, and taking its write lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unavailable, Unverified
from ledger.kernel.log.reader import Store
from ledger.store.reading import require_file

# With `aspect` first in its index, a run's answers lie together there, and adding them rewrites few pages. An older
# ledger has `topic` first, which serves the same queries.
_TABLES = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, entry TEXT, hash TEXT,
                     topic INTEGER, aspect INTEGER, member INTEGER, part INTEGER, kin INTEGER);
CREATE TABLE commits (size INTEGER PRIMARY KEY, signer TEXT, signature BLOB, frontier BLOB);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, body BLOB);
CREATE INDEX events_aspect ON events (aspect, topic);
CREATE INDEX events_without_topic ON events (topic) WHERE topic IS NULL;
CREATE INDEX events_member ON events (member) WHERE member IS NOT NULL;
CREATE INDEX events_part ON events (part) WHERE part IS NOT NULL;
CREATE INDEX events_kin ON events (kin) WHERE kin IS NOT NULL;
"""
_REFUSED_INSERTS = {
    "events": "NEW.seq IS NOT coalesce((SELECT max(seq) FROM events), -1) + 1",
    "commits": "NEW.size IS NOT (SELECT max(seq) FROM events) + 1 OR NEW.size <= (SELECT max(size) FROM commits)",
    "blobs": "EXISTS (SELECT 1 FROM blobs WHERE hash = NEW.hash)",
}


# Only a published copy has this. It stops earlier releases too, which write to no file that has a foreign trigger.
_PUBLISHED_COPY_TRIGGER = (
    "CREATE TRIGGER published_copy BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'this is a published copy'); END"
)


def _triggers() -> Iterator[str]:
    """Yield the append-only triggers. They stop accidents; only verification detects deliberate changes.

    A writer recognises them by their exact text, so changing a letter would make those in older ledgers foreign.
    """
    refuse = "BEGIN SELECT RAISE(ABORT, 'a ledger is append-only'); END"
    for table, refused in _REFUSED_INSERTS.items():
        yield f"CREATE TRIGGER {table}_insert BEFORE INSERT ON {table} WHEN {refused} {refuse}"
        yield f"CREATE TRIGGER {table}_update BEFORE UPDATE ON {table} {refuse}"
        yield f"CREATE TRIGGER {table}_delete BEFORE DELETE ON {table} {refuse}"


def create(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"BEGIN;{_TABLES}{';'.join(_triggers())};COMMIT")
    except sqlite3.Error as error:
        raise Unavailable(Code.STORAGE, f"cannot make a ledger in {path.parent}: {error}.") from None


@contextmanager
def filling_published_copy(draft: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection to empty tables, which refuse further events once the block has ended."""
    try:
        with closing(sqlite3.connect(draft, isolation_level=None, check_same_thread=False)) as connection:
            connection.execute("PRAGMA cache_size = -65536")
            connection.executescript(f"PRAGMA journal_mode = OFF;BEGIN;{_TABLES}")  # a draft that fails is deleted
            yield connection
            for trigger in (*_triggers(), _PUBLISHED_COPY_TRIGGER):
                connection.execute(trigger)
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise Unavailable(Code.STORAGE, f"cannot write the copy in {draft.parent}: {error}. Check the disk.") from None


def is_published_copy(store: Store) -> bool:
    return bool(store.query("SELECT 1 FROM sqlite_master WHERE sql = ?", [_PUBLISHED_COPY_TRIGGER]))


class WritableStore(Store):
    """A read-write connection. SQLite rolls a hot journal back in the ledger itself, so it never works on a copy."""

    MODE = "rw"

    def __init__(self, path: Path) -> None:
        require_file(path)
        super().__init__(path)

    def check_tables(self) -> None:
        super().check_tables()
        if is_published_copy(self):
            message = f"{self.path} is a published copy, and takes no events. Write to the original, and publish again."
            raise RuleBroken(Code.PUBLISHED_COPY, message)


@contextmanager
def locked(store: Store) -> Iterator[None]:
    """Hold a writable store's write lock. Whatever `Appender.commit` has not committed by the end is rolled back."""
    with store.lock:
        store.query("PRAGMA journal_mode = DELETE")
        store.query("PRAGMA synchronous = EXTRA")  # FULL, and the journal's removal is synced too
        store.query("PRAGMA fullfsync = ON")
        store.query("PRAGMA cache_size = -65536")
        store.query("PRAGMA cache_spill = OFF")  # so that IMMEDIATE shuts readers out only while the commit is written
        store.query("PRAGMA temp_store = MEMORY")
        try:
            # A writer that waits without limit does so here. Waiting at the commit would block new readers meanwhile.
            store.query("BEGIN IMMEDIATE" if store.wait_policy is None else "BEGIN EXCLUSIVE")
            triggers = {sql for (sql,) in store.query("SELECT sql FROM sqlite_master WHERE type = 'trigger'")}
            if triggers - {sql.encode() for sql in _triggers()}:
                message = f"{store.path} has a foreign trigger, which could undo a write. Drop it first."
                raise Unverified(Code.DAMAGED_FILE, message)
            yield
        finally:
            if store.db.in_transaction:
                store.query("ROLLBACK")
