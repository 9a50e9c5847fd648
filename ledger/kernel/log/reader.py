"""Reading an untrusted ledger file, in bounded chunks. Text columns come back as the bytes that are stored."""

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable, Unverified
from ledger.kernel.log import schema

MAX_ENTRY = 256 * 1024
MAX_BLOB = 32 * 1024 * 1024
WITHHELD = b"withheld"  # the body of a blob that a published copy leaves out. It is not a zlib stream
CHUNK = 500  # rows in one read, between which a writer gets its turn
# A lock is waited for in short attempts. Between them an interrupt is noticed, and other processes get their turn.
_LOCK_ATTEMPT = 0.25  # seconds
_BETWEEN_ATTEMPTS = 0.11  # a waiting SQLite connection tries every 0.1 s
_SMALL_BLOB = 64 * 1024  # a larger one is read alone, and not with its chunk
_TINY_BLOB = 16 * 1024  # a larger one is not read ahead
_BLOBS_AHEAD = 32
_MAX_BLOBS_CACHED = 1024  # a reader may take turns among several places, as for evidence and rationales
_LOWEST_ROW = -(2**63)  # a forged row can have a negative number, and must not be skipped

Row = tuple[int, bytes, bytes]  # an event's number, entry and stored hash


def _as_bytes(column: str, limit: int) -> str:
    """Return SQL for a column of any type as bytes. It is cut just past the limit, so too long stays too long."""
    return f"coalesce(substr(CAST({column} AS BLOB), 1, {limit + 1}), x'')"


_ENTRY = f"seq, {_as_bytes('entry', MAX_ENTRY)}"
_EVENT = f"{_ENTRY}, {_as_bytes('hash', 64)}"
_COMMIT = f"size, {_as_bytes('signer', 64)}, {_as_bytes('signature', 64)}, {_as_bytes('frontier', 2048)}"


class Commit(NamedTuple):
    """What each write ends with: its key's signature on the root of the tree of the first `size` events."""

    size: int
    signer: bytes
    signature: bytes
    frontier: bytes


class Snapshot(NamedTuple):
    """The last row of each table at one moment. The tables only grow, so this bounds a consistent read."""

    last_event: int
    last_commit: int  # its size
    last_blob: int


NOTHING_READ = Snapshot(_LOWEST_ROW - 1, _LOWEST_ROW - 1, _LOWEST_ROW - 1)


def inflate(name: str, body: bytes) -> bytes:
    """Decompress a blob in bounded memory. Raise Unverified unless the result has the hash `name`."""
    stream = zlib.decompressobj()
    try:
        plain = stream.decompress(body, MAX_BLOB + 1)
    except zlib.error:
        plain = b""
    if len(plain) > MAX_BLOB:
        raise Unverified(Code.BLOB_MISMATCH, f"blob {name} inflates past the limit of 32 MiB.")
    if not stream.eof or stream.unused_data or sha256(plain).hexdigest() != name:
        raise Unverified(Code.BLOB_MISMATCH, f"blob {name} does not match its hash.")
    return plain


def lock_timeout() -> float:
    """Return how many seconds to wait for another process's lock, up to a day."""
    try:
        seconds = float(os.environ.get("LEDGER_LOCK_TIMEOUT", 60))
    except ValueError:
        raise InputError("LEDGER_LOCK_TIMEOUT must be a number of seconds.") from None
    return min(max(0.0, seconds), 86400)


class HotJournal(Unavailable):
    """A killed writer left a journal, and a read-only connection cannot roll it back. See `store/reading.py`."""


class Store:
    """A read-only connection to a ledger file. Threads may share it."""

    MODE = "ro"

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise Unavailable(Code.NO_LEDGER, f"there is no ledger at {path}.")
        self.path = path
        self.lock = threading.RLock()
        # Given the seconds waited for a lock so far, it says whether to wait longer. If None, the timeout decides.
        self.wait_policy: Callable[[float], bool] | None = None
        self._lock_timeout = lock_timeout()
        self._read_ahead: dict[str, bytes | None] = {}  # the stored bodies of a few blobs, by hash
        self.connect(path, self.MODE)
        try:
            self.check_tables()
        except BaseException:
            self.close()
            raise

    def check_tables(self) -> None:
        schema.check(self.path, self.query)
        self._require_whole_pages()

    def connect(self, file: Path, mode: str) -> None:
        self.file = file  # `path`, unless a subclass has switched to a copy of it
        uri = f"{file.absolute().as_uri()}?mode={mode}"
        timeout = min(_LOCK_ATTEMPT, self._lock_timeout)
        with self.errors():
            self.db = sqlite3.connect(uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True)
            self.db.text_factory = bytes
            # SQLite's own advice for an untrusted file.
            self.db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BLOB + (1 << 20))
            self.db.execute("PRAGMA trusted_schema = OFF")
            self.db.execute("PRAGMA cell_size_check = ON")

    def _require_whole_pages(self) -> None:
        """SQLite notices a missing page, but reads a partial last one as if it ended in zeros."""
        pages, page_size = self.query("SELECT * FROM pragma_page_count, pragma_page_size")[0]
        missing_bytes = pages * page_size - self.file.stat().st_size
        if 0 < missing_bytes < page_size:  # whole pages may legitimately be in the WAL file
            raise Unverified(Code.DAMAGED_FILE, f"{self.path} was cut short. Get an intact copy.")

    def close(self) -> None:
        with self.lock:
            self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Translate SQLite's errors into LedgerErrors."""
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # the second, for a message that quotes garbage
            raise self._translate(error) from None

    def _translate(self, error: Exception) -> LedgerError:
        name: str = getattr(error, "sqlite_errorname", None) or ""
        family = name.removeprefix("SQLITE_").partition("_")[0]  # IOERR, of SQLITE_IOERR_READ
        if family in ("BUSY", "LOCKED"):
            if self.wait_policy is not None:
                return Unavailable(Code.BUSY, f"another process holds {self.path}.")
            advice = "Try again, or raise LEDGER_LOCK_TIMEOUT."
            return Unavailable(Code.BUSY, f"another process held {self.path} for {self._lock_timeout:g} s. {advice}")
        if family == "NOTADB":
            return Unavailable(Code.NO_LEDGER, f"{self.path} is not a ledger, nor any SQLite file. Check the path.")
        if family in ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOLFS"):
            advice = "Check the disk and the permissions, then repeat the command."
            error_type = HotJournal if name == "SQLITE_READONLY_ROLLBACK" else Unavailable
            return error_type(Code.STORAGE, f"cannot use {self.path}: {error}. {advice}")
        return Unverified(Code.DAMAGED_FILE, f"{self.path} is damaged: {error}. Get an intact copy.")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, waiting for a lock if need be, and return all its rows."""
        with self.lock, self.errors():
            began = time.monotonic()
            while True:
                try:
                    return self.db.execute(sql, parameters).fetchall()
                except sqlite3.OperationalError as error:
                    name = getattr(error, "sqlite_errorname", "")
                    if not name.startswith("SQLITE_BUSY") or not self._should_wait(time.monotonic() - began):
                        raise
                time.sleep(_BETWEEN_ATTEMPTS)

    def _should_wait(self, waited: float) -> bool:
        return waited < self._lock_timeout if self.wait_policy is None else self.wait_policy(waited)

    def snapshot(self) -> Snapshot:
        (row,) = self.query(
            "SELECT (SELECT coalesce(max(seq), -1) FROM events),"
            "       (SELECT coalesce(max(size), 0) FROM commits),"
            "       (SELECT coalesce(max(oid), 0) FROM blobs)"
        )
        return Snapshot(*row)

    def _scan(self, columns: str, table: str, first: int, last: int, where: str = "TRUE") -> Iterator[list[Any]]:
        """Yield rows in chunks, in order. The first of `columns` must be the row id."""
        sql = f"SELECT {columns} FROM {table} WHERE oid BETWEEN ? AND ? AND {where} ORDER BY oid LIMIT {CHUNK}"
        while first <= last:
            rows = self.query(sql, (first, last))
            if not rows:
                return
            reached = rows[-1][0]
            if reached < first:  # a damaged file could otherwise make this loop forever
                raise Unverified(Code.DAMAGED_FILE, f"the {table} of {self.path} are out of order.")
            yield rows
            first = reached + 1

    def events(self, last: int, first: int = _LOWEST_ROW, where: str = "TRUE") -> Iterator[list[Row]]:
        return self._scan(_EVENT, "events", first, last, where)

    def entries(self, last: int, first: int) -> Iterator[list[tuple[int, bytes]]]:
        """Yield chunks of each event's number and entry."""
        return self._scan(_ENTRY, "events", first, last)

    def events_at(self, seqs: Sequence[int]) -> Iterator[list[Row]]:
        """Yield chunks of these events. `seqs` must be in ascending order."""
        for at in range(0, len(seqs), CHUNK):
            chunk = seqs[at : at + CHUNK]
            if chunk[-1] - chunk[0] == len(chunk) - 1:  # no gaps, so a range will do, and is quicker
                yield from self.events(chunk[-1], chunk[0])
            else:
                places = ",".join("?" * len(chunk))
                yield self.query(f"SELECT {_EVENT} FROM events WHERE seq IN ({places}) ORDER BY seq", chunk)

    def entry(self, seq: int) -> bytes | None:
        for rows in self.events(seq, seq):
            for _, entry, _ in rows:
                return entry
        return None

    def commits(self, last: int, first: int) -> Iterator[Commit]:
        for rows in self._scan(_COMMIT, "commits", first, last):
            for row in rows:
                yield Commit(*row)

    def blobs(self, last: int, first: int) -> Iterator[tuple[str, bytes]]:
        """Yield each blob's hash and stored body."""
        small_body = f"CASE WHEN length(CAST(body AS BLOB)) < {_SMALL_BLOB} THEN {_as_bytes('body', _SMALL_BLOB)} END"
        for rows in self._scan(f"oid, {_as_bytes('hash', 64)}, {small_body}", "blobs", first, last):
            for number, name, body in rows:
                if body is None:
                    body = self._body("oid", number)
                yield name.decode(errors="replace"), body

    def _body(self, column: str, key: object) -> bytes:
        rows = self.query(f"SELECT CAST(body AS BLOB) FROM blobs WHERE {column} = ? LIMIT 1", (key,))
        if not rows:
            raise Unverified(Code.BLOB_MISSING, f"blob {key} is not in {self.path}.")
        return rows[0][0] or b""

    def has_blob(self, name: str, last: int) -> bool:
        """Return whether the blob is among the rows up to `last`."""
        return bool(self.query("SELECT 1 FROM blobs WHERE hash = ? AND oid <= ?", (name, last)))

    def _read_ahead_from(self, name: str) -> bytes:
        """Return a blob's stored body, and cache the small ones that follow it.

        Blobs are mostly read in the order in which they were stored, and a query costs more than a small blob does.
        """
        tiny_body = f"CASE WHEN typeof(body) = 'blob' AND length(body) < {_TINY_BLOB} THEN body END"
        sql = f"""
            SELECT {_as_bytes("hash", 64)}, {tiny_body} FROM blobs
            WHERE oid >= (SELECT oid FROM blobs WHERE hash = ?) ORDER BY oid LIMIT {_BLOBS_AHEAD}
        """
        bodies = {stored.decode(errors="replace"): body for stored, body in self.query(sql, (name,))}
        if len(self._read_ahead) >= _MAX_BLOBS_CACHED:
            self._read_ahead = {}
        self._read_ahead |= bodies
        return bodies.get(name) or self._body("hash", name)

    def blob(self, name: str) -> bytes:
        """Return a blob's contents, checked against its hash."""
        return inflate(name, self.compressed_blob(name))

    def compressed_blob(self, name: str) -> bytes:
        """Return a blob as it is stored, unchecked."""
        body = self._read_ahead.get(name) or self._read_ahead_from(name)
        if body == WITHHELD:
            message = f"blob {name} is withheld from this published copy. Ask its publisher for the original."
            raise Unverified(Code.BLOB_WITHHELD, message)
        return body
