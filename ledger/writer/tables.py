"""Making a ledger's tables, and taking the lock to write to them."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal

from ledger.codes import Code
from ledger.errors import Unavailable, Unverified
from ledger.log.store import Store, lock_timeout

_TURN_MS = 1000
_BETWEEN_TURNS = 0.15  # seconds; a waiting SQLite reader tries every 0.1
_TABLES = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, entry TEXT, hash TEXT,
                     topic INTEGER, aspect INTEGER, member INTEGER, part INTEGER, kin INTEGER);
CREATE TABLE commits (size INTEGER PRIMARY KEY, signer TEXT, signature BLOB, frontier BLOB);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, body BLOB);
CREATE INDEX events_topic ON events (topic, aspect);
CREATE INDEX events_member ON events (member) WHERE member IS NOT NULL;
CREATE INDEX events_part ON events (part) WHERE part IS NOT NULL;
CREATE INDEX events_kin ON events (kin) WHERE kin IS NOT NULL;
"""
_REFUSED_INSERTS = {
    "events": "NEW.seq IS NOT coalesce((SELECT max(seq) FROM events), -1) + 1",
    "commits": "NEW.size IS NOT (SELECT max(seq) FROM events) + 1 OR NEW.size <= (SELECT max(size) FROM commits)",
    "blobs": "EXISTS (SELECT 1 FROM blobs WHERE hash = NEW.hash)",
}


def _triggers() -> Iterator[str]:
    """These stop accidents. Only verification detects intent.

    A writer knows them by their exact text, so changing a letter would make those in older ledgers foreign.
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


class WritableStore(Store):
    MODE = "rw"


@contextmanager
def locked(store: Store) -> Iterator[None]:
    """Hold a writable store's lock. Whatever `Appender.commit` has not made durable by the end is undone."""
    with store.lock, _transaction(store, "IMMEDIATE"):
        yield


@contextmanager
def locked_at_last(store: Store, while_waiting: Callable[[], None]) -> Iterator[None]:
    """As `locked`, but it waits for as long as it takes, or until `while_waiting` raises.

    It shuts readers out from the start, so that none can make the commit fail. It asks in short turns, between which
    other processes and threads can read.
    """
    while True:
        with store.lock, ExitStack() as held:
            store.query(f"PRAGMA busy_timeout = {_TURN_MS}")
            try:
                held.enter_context(_transaction(store, "EXCLUSIVE"))
            except Unavailable as error:
                if error.code != Code.BUSY:
                    raise
            finally:
                store.query(f"PRAGMA busy_timeout = {int(lock_timeout() * 1000)}")
            if store.db.in_transaction:
                yield
                return
        while_waiting()
        time.sleep(_BETWEEN_TURNS)


@contextmanager
def _transaction(store: Store, kind: Literal["IMMEDIATE", "EXCLUSIVE"]) -> Iterator[None]:
    store.query("PRAGMA journal_mode = DELETE")
    store.query("PRAGMA synchronous = EXTRA")  # FULL, and the journal's removal is synced too
    store.query("PRAGMA fullfsync = ON")
    store.query("PRAGMA cache_size = -65536")
    store.query("PRAGMA cache_spill = OFF")  # so that IMMEDIATE shuts readers out only while the commit is written
    store.query("PRAGMA temp_store = MEMORY")
    try:
        store.query(f"BEGIN {kind}")
        triggers = {sql for (sql,) in store.query("SELECT sql FROM sqlite_master WHERE type = 'trigger'")}
        if triggers - {sql.encode() for sql in _triggers()}:
            message = f"{store.path} has a foreign trigger, which could undo a write. Drop it first."
            raise Unverified(Code.DAMAGED_FILE, message)
        yield
    finally:
        if store.db.in_transaction:
            store.query("ROLLBACK")
