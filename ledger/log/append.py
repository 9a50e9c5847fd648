"""Writing: entries are chained in memory, then stored and signed in one SQLite transaction."""

import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from hashlib import sha256
from itertools import chain
from typing import Any

from ledger import identity, jsontext
from ledger.errors import InputError, Unverified
from ledger.log import merkle, schema
from ledger.log.keys import Key
from ledger.log.notes import Checkpoint, signed_by
from ledger.log.store import MAX_BLOB, MAX_ENTRY, Commit, Snapshot, Store

_ROWS_AT_ONCE = 4000  # SQLite takes 32,766 values in a statement


@contextmanager
def locked(store: Store) -> Iterator[None]:
    """Hold the write lock. Whatever `Appender.commit` has not made durable by the end is undone."""
    with store.lock:
        store.query("PRAGMA journal_mode = DELETE")
        store.query("PRAGMA synchronous = EXTRA")  # FULL, and the journal's removal is synced too
        store.query("PRAGMA fullfsync = ON")
        store.query("PRAGMA cache_size = -65536")
        store.query("PRAGMA cache_spill = OFF")  # readers are shut out only while the commit is written
        store.query("PRAGMA temp_store = MEMORY")
        try:
            store.query("BEGIN IMMEDIATE")
            triggers = store.query("SELECT sql FROM sqlite_master WHERE type = 'trigger'")
            if {sql for (sql,) in triggers} - {sql.encode() for sql in schema.TRIGGERS}:
                advice = "which could undo a write. Drop it first."
                raise Unverified("damaged-file", f"{store.path} has a foreign trigger, {advice}")
            yield
        finally:
            if store.db.in_transaction:
                store.query("ROLLBACK")


def last_commit(store: Store, at: Snapshot, origin: str, keys: Mapping[str, str]) -> tuple[Commit, Checkpoint]:
    """The last commit, if the last event's actor signed it and no event follows it.

    A signature covers the whole tree, but not where commits end. If a writer built on events that someone else
    had put in its name, they could drop the commit between, and its next signature would adopt those events.
    """
    for commit in store.commits(at.size, at.size):
        key = keys.get(commit.signer.decode(errors="replace"))
        if key and at.size == at.seq + 1 and len(commit.frontier) == 32 * at.size.bit_count():
            head = Checkpoint(origin, at.size, merkle.Frontier(at.size, commit.frontier).root())
            if (
                signed_by(identity.halves(key)[0], commit.signature, head.text())
                and _actor(store, at.seq) == commit.signer.decode()
            ):
                return commit, head
    raise Unverified("bad-commit", f"the end of {store.path} is not properly signed. Run `ledger verify`.")


def _actor(store: Store, seq: int) -> object:
    with suppress(ValueError, LookupError, TypeError, StopIteration):
        return jsontext.loads(next(store.events_at([seq]))[0][1])["actor"]
    return None


class Appender:
    """One transaction's entries and blobs. Use it inside `locked`."""

    def __init__(self, store: Store, key: Key, origin: str, last: Commit | None) -> None:
        self._store, self._key, self._origin = store, key, origin
        self._tree = merkle.Frontier(last.size, last.frontier) if last else merkle.Frontier()
        self.size = self._tree.size
        self.prev = "0" * 64
        if last:
            self.prev = merkle.leaf(next(store.events_at([last.size - 1]))[0][1]).hex()
        self._time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._rows: list[tuple[Any, ...]] = []
        self._leaves = bytearray()
        self._pool: ThreadPoolExecutor | None = None
        self._sent: Future[None] | None = None
        self.blobs: dict[str, bytes] = {}

    def entry(self, kind: str, data: dict[str, Any]) -> bytes:
        """The bytes of the next event, which `append` then adds."""
        seq, prev, time, actor = self.size, self.prev, self._time, self._key.actor
        entry = jsontext.dumps({"seq": seq, "prev": prev, "time": time, "actor": actor, "type": kind, "data": data})
        if len(entry) > MAX_ENTRY:
            raise InputError(f"this {kind} takes {len(entry):,} bytes, over the limit of 256 KiB. Shorten it.")
        return entry

    def append(self, entry: bytes, lookups: tuple[int | None, ...]) -> None:
        leaf = merkle.leaf(entry)
        self._leaves += leaf
        self.prev = leaf.hex()
        self._rows.append((self.size, entry.decode(), self.prev, *lookups))
        self.size += 1
        if len(self._rows) == _ROWS_AT_ONCE:
            self._send()

    def blob(self, plain: bytes) -> str:
        if len(plain) > MAX_BLOB:
            raise InputError(f"a blob of {len(plain):,} bytes is over the limit of 32 MiB.")
        name = sha256(plain).hexdigest()
        self.blobs[name] = plain
        return name

    def head(self) -> Checkpoint:
        """The checkpoint that a commit would sign now."""
        self._tree.extend(self._leaves)
        self._leaves.clear()
        return Checkpoint(self._origin, self.size, self._tree.root())

    def _insert(self, rows: list[tuple[Any, ...]]) -> None:
        """One statement for all the rows, so that SQLite works through them without the interpreter's lock."""
        columns = schema.COLUMNS["events"] + schema.LOOKUPS * self._store.has_lookups
        values = ",".join([f"({','.join('?' * len(columns))})"] * len(rows))
        cells = chain.from_iterable(rows if self._store.has_lookups else (row[:3] for row in rows))
        self._store.db.execute(f"INSERT INTO events ({','.join(columns)}) VALUES {values}", [*cells])

    def _send(self) -> None:
        """A long batch is inserted on another core as it grows. It is still one transaction."""
        self._wait()
        self._pool = self._pool or ThreadPoolExecutor(1)
        self._sent, self._rows = self._pool.submit(self._insert, self._rows), []

    def _wait(self) -> None:
        if self._sent:
            with self._store.errors():
                self._sent.result()

    def discard(self) -> None:
        """Let go of what is not committed. Call it before `locked` ends."""
        if self._pool:
            self._pool.shutdown()
        self._rows, self._sent, self._pool = [], None, None

    def commit(self) -> None:
        if not self._rows and not self._sent:
            return
        signature = self._key.signing.sign(self.head().text())
        bodies = [{"hash": name, "body": zlib.compress(plain)} for name, plain in self.blobs.items()]
        self._wait()
        db = self._store.db
        with self._store.errors():
            if self._rows:
                self._insert(self._rows)
            db.executemany(
                "INSERT INTO blobs (hash, body) SELECT :hash, :body "
                "WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE hash = :hash)",
                bodies,
            )
            db.execute(
                "INSERT INTO commits (size, signer, signature, frontier) VALUES (?, ?, ?, ?)",
                (self.size, self._key.actor, signature, bytes(self._tree)),
            )
            db.execute("COMMIT")
        self.discard()
