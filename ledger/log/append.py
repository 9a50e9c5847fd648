"""Writing: entries are chained in memory, then stored and signed in one SQLite transaction."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from ledger import identity, jsontext
from ledger.errors import InputError, Unverified
from ledger.log import merkle, schema
from ledger.log.keys import Key
from ledger.log.notes import Checkpoint, signed_by
from ledger.log.store import MAX_BLOB, MAX_ENTRY, Commit, Snapshot, Store


@contextmanager
def locked(store: Store) -> Iterator[None]:
    """Hold the write lock. Whatever `Appender.commit` has not made durable by the end is undone."""
    with store.lock:
        store.query("PRAGMA journal_mode = DELETE")
        store.query("PRAGMA synchronous = EXTRA")  # FULL, and the journal's removal is synced too
        store.query("PRAGMA fullfsync = ON")
        store.query("PRAGMA cache_size = -65536")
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
    """The last commit, if a known key signed it and no event follows it."""
    for commit in store.commits(at.size, at.size):
        key = keys.get(commit.signer.decode(errors="replace"))
        if key and at.size == at.seq + 1 and len(commit.frontier) == 32 * at.size.bit_count():
            head = Checkpoint(origin, at.size, merkle.Frontier(at.size, commit.frontier).root())
            if signed_by(identity.halves(key)[0], commit.signature, head.text()):
                return commit, head
    raise Unverified("bad-commit", f"the end of {store.path} is not properly signed. Run `ledger verify`.")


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
        self.blobs: dict[str, bytes] = {}

    def entry(self, kind: str, data: dict[str, Any]) -> bytes:
        """The bytes of the next event, which `append` then adds."""
        fields = {"seq": self.size, "prev": self.prev, "time": self._time, "actor": self._key.actor}
        fields["type"], fields["data"] = kind, data
        entry = jsontext.dumps(fields)
        if len(entry) > MAX_ENTRY:
            raise InputError(f"this {kind} takes {len(entry):,} bytes, over the limit of 256 KiB. Shorten it.")
        return entry

    def append(self, entry: bytes, lookups: tuple[int | None, ...]) -> None:
        leaf = merkle.leaf(entry)
        self._leaves += leaf
        self.prev = leaf.hex()
        self._rows.append((self.size, entry.decode(), self.prev, *lookups))
        self.size += 1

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

    def discard(self) -> None:
        self._rows = []

    def commit(self) -> None:
        if not self._rows:
            return
        signature = self._key.signing.sign(self.head().text())
        columns = schema.COLUMNS["events"] + schema.LOOKUPS * self._store.has_lookups
        rows = self._rows if self._store.has_lookups else [row[:3] for row in self._rows]
        db = self._store.db
        with self._store.errors():
            db.executemany(
                "INSERT INTO blobs (hash, body) SELECT :hash, :body "
                "WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE hash = :hash)",
                ({"hash": name, "body": zlib.compress(plain)} for name, plain in self.blobs.items()),
            )
            db.executemany(f"INSERT INTO events ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})", rows)
            db.execute(
                "INSERT INTO commits (size, signer, signature, frontier) VALUES (?, ?, ?, ?)",
                (self.size, self._key.actor, signature, bytes(self._tree)),
            )
            db.execute("COMMIT")
        self.discard()
