"""Reading a ledger file. Text comes back as the bytes that are stored."""

import os
import sqlite3
import subprocess
import sys
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from ledger.errors import InputError, LedgerError, Unavailable, Unverified
from ledger.log import schema

MAX_ENTRY = 256 * 1024
MAX_BLOB = 32 * 1024 * 1024
CHUNK = 500  # rows in one read, between which a writer gets its turn

Row = tuple[int, bytes, bytes]  # seq, entry, hash


def _bytes(column: str, most: int) -> str:
    return f"coalesce(substr(CAST({column} AS BLOB), 1, {most + 1}), x'')"


_EVENT = f"seq, {_bytes('entry', MAX_ENTRY)}, {_bytes('hash', 64)}"
_COMMIT = f"size, {_bytes('signer', 64)}, {_bytes('signature', 64)}, {_bytes('frontier', 2048)}"


class Commit(NamedTuple):
    size: int
    signer: bytes
    signature: bytes
    frontier: bytes


class Snapshot(NamedTuple):
    """The last row of each table at one moment. The tables only grow, so this bounds a consistent read."""

    seq: int
    size: int
    blob: int


def inflate(name: str, body: bytes) -> bytes:
    """A blob's plain bytes, in bounded memory, checked against its hash."""
    stream = zlib.decompressobj()
    try:
        plain = stream.decompress(body, MAX_BLOB + 1)
    except zlib.error:
        plain = b""
    if len(plain) > MAX_BLOB:
        raise Unverified("blob-mismatch", f"blob {name} inflates past the limit of 32 MiB.")
    if not stream.eof or stream.unused_data or sha256(plain).hexdigest() != name:
        raise Unverified("blob-mismatch", f"blob {name} does not match its hash.")
    return plain


def lock_timeout() -> float:
    try:
        return min(max(0.0, float(os.environ.get("LEDGER_LOCK_TIMEOUT", 60))), 86400)
    except ValueError:
        raise InputError("LEDGER_LOCK_TIMEOUT must be a number of seconds.") from None


class Store:
    """One connection, which threads may share. Unless `writable`, the file is never changed."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        if not path.is_file():
            raise Unavailable("no-ledger", f"there is no ledger at {path}. Pass --db PATH, or run `ledger init`.")
        self.path = self.file = path  # `file` is what is really read: a copy, after a recovery
        self.lock = threading.RLock()
        self._writable = writable
        self._copy: TemporaryDirectory[str] | None = None
        with self.errors():
            self._connect("rw" if writable else "ro")
        try:
            self.has_lookups = schema.check(path, self.query)
            pages, size = self.query("SELECT * FROM pragma_page_count, pragma_page_size")[0]
            # SQLite reads a partial last page as if it ended in zeros. In WAL mode, pages lie elsewhere too.
            if 0 < pages * size - self.file.stat().st_size < size:
                raise Unverified("damaged-file", f"{path} was cut short. Get an intact copy.")
        except BaseException:
            self.close()
            raise

    def _connect(self, mode: str) -> None:
        uri = f"{self.file.absolute().as_uri()}?mode={mode}"
        self.db = sqlite3.connect(uri, timeout=lock_timeout(), isolation_level=None, check_same_thread=False, uri=True)
        self.db.text_factory = bytes
        self.db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BLOB + (1 << 20))
        self.db.execute("PRAGMA trusted_schema = OFF")
        self.db.execute("PRAGMA cell_size_check = ON")

    def close(self) -> None:
        with self.lock:
            self.db.close()
        if self._copy:
            self._copy.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # the second, for a message that quotes garbage
            raise self._translate(error) from None

    def _translate(self, error: Exception) -> LedgerError:
        kind = (getattr(error, "sqlite_errorname", None) or "_").split("_")[1]
        if kind in ("BUSY", "LOCKED"):
            advice = "Try again, or raise LEDGER_LOCK_TIMEOUT."
            return Unavailable("busy", f"another process held {self.path} for {lock_timeout():g} s. {advice}")
        if kind == "NOTADB":
            return Unavailable("no-ledger", f"{self.path} is not a ledger, nor any SQLite file. Check the path.")
        if kind in ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOLFS"):
            advice = "Check the disk and the permissions, then repeat the command."
            return Unavailable("storage", f"cannot use {self.path}: {error}. {advice}")
        return Unverified("damaged-file", f"{self.path} is damaged: {error}. Get an intact copy.")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.lock, self.errors():
            while True:
                try:
                    return self.db.execute(sql, parameters).fetchall()
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK" or self._copy or self._writable:
                        raise
                    self._recover()

    def _recover(self) -> None:
        """A killed writer left a journal, which only a writer may roll back. Do that to a copy."""
        journal = Path(f"{self.path.resolve()}-journal")
        folder = TemporaryDirectory(prefix="eval-ledger-")
        copy = Path(folder.name, "ledger.db")
        # Another process copies, because closing a file drops all the locks that this one has on it.
        script = "import shutil, sys; [shutil.copyfile(sys.argv[n], sys.argv[n + 1]) for n in (1, 3)]"
        before = _stamp(journal)
        command = [sys.executable, "-I", "-c", script, journal, f"{copy}-journal", self.path, copy]
        failed = subprocess.run(command, capture_output=True).returncode  # type: ignore[arg-type]
        if before is None or before != _stamp(journal):  # a writer recovered it meanwhile
            folder.cleanup()
            return
        if failed:
            folder.cleanup()
            advice = "Make room in the temporary folder, or run any writing command."
            raise Unavailable("storage", f"cannot copy {self.path} to undo an unfinished write. {advice}")
        self.db.close()
        self._copy, self.file = folder, copy
        self._connect("rw")

    def snapshot(self) -> Snapshot:
        parts = ("max(seq), -1) FROM events", "max(size), 0) FROM commits", "max(oid), 0) FROM blobs")
        return Snapshot(*self.query("SELECT " + ", ".join(f"(SELECT coalesce({part})" for part in parts))[0])

    def _scan(self, columns: str, table: str, first: int, last: int, where: str = "1") -> Iterator[list[Any]]:
        sql = f"SELECT {columns} FROM {table} WHERE oid BETWEEN ? AND ? AND {where} ORDER BY oid LIMIT {CHUNK}"
        while first <= last and (rows := self.query(sql, (first, last))):
            if rows[-1][0] < first:
                raise Unverified("damaged-file", f"the {table} of {self.path} are out of order.")
            yield rows
            first = rows[-1][0] + 1

    def events(self, last: int, first: int = -(2**63), where: str = "1") -> Iterator[list[Row]]:
        return self._scan(_EVENT, "events", first, last, where)

    def entries(self, last: int) -> Iterator[list[tuple[int, bytes]]]:
        """All the events, without their stored hashes."""
        return self._scan(f"seq, {_bytes('entry', MAX_ENTRY)}", "events", -(2**63), last)

    def lookups(self, last: int) -> Iterator[list[tuple[Any, ...]]]:
        """Each event's number, then its lookup columns."""
        return self._scan(", ".join(("seq", *schema.LOOKUPS)), "events", 0, last)

    def events_at(self, seqs: Sequence[int]) -> Iterator[list[Row]]:
        """`seqs` must be in rising order."""
        for at in range(0, len(seqs), CHUNK):
            chunk = seqs[at : at + CHUNK]
            if chunk[-1] - chunk[0] == len(chunk) - 1:
                yield from self.events(chunk[-1], chunk[0])
            else:
                marks = ",".join("?" * len(chunk))
                yield self.query(f"SELECT {_EVENT} FROM events WHERE seq IN ({marks}) ORDER BY seq", chunk)

    def commits(self, last: int, first: int = -(2**63)) -> Iterator[Commit]:
        return (Commit(*row) for rows in self._scan(_COMMIT, "commits", first, last) for row in rows)

    def blobs(self, last: int) -> Iterator[tuple[str, bytes]]:
        """Each blob's name and stored body. Large bodies are read one at a time."""
        body = f"CASE WHEN length(CAST(body AS BLOB)) < 65536 THEN {_bytes('body', 65536)} END"
        for rows in self._scan(f"oid, {_bytes('hash', 64)}, {body}", "blobs", -(2**63), last):
            for number, name, small in rows:
                yield name.decode(errors="replace"), self._body("oid", number) if small is None else small

    def _body(self, column: str, key: object) -> bytes:
        rows = self.query(f"SELECT CAST(body AS BLOB) FROM blobs WHERE {column} = ? LIMIT 1", (key,))
        if not rows:
            raise Unverified("blob-missing", f"blob {key} is not in {self.path}.")
        return rows[0][0] or b""

    def blob(self, name: str) -> bytes:
        return inflate(name, self._body("hash", name))


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
