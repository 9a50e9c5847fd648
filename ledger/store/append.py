"""Appending: entries are chained in memory, then stored and signed in one SQLite transaction."""

import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple, Self

from ledger.kernel import identity, jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unverified
from ledger.kernel.log import merkle, schema
from ledger.kernel.log.integrity import NO_PREVIOUS
from ledger.kernel.log.notes import Checkpoint, log_key, signed_by
from ledger.kernel.log.reader import MAX_BLOB, MAX_ENTRY, Commit, Snapshot, Store
from ledger.store import index
from ledger.store.inserter import BackgroundInserter
from ledger.store.keys import Key

_ROWS_PER_INSERT = 4000  # SQLite takes 32,766 values in a statement


class SignedEnd(NamedTuple):
    """The end of a history: its last commit, and the hash of the last event that the commit covers."""

    commit: Commit
    head: Checkpoint
    key: str  # the public key that signed it
    last_hash: str

    def note(self) -> bytes:
        """Return the commit as a signed note. The signature is the stored one, so no private key is needed."""
        return log_key(self.head.origin, self.key).note(self.head.text(), self.commit.signature)


def signed_end(store: Store, size: int, origin: str, keys: Mapping[str, str]) -> SignedEnd:
    """Return the commit of that size. Raise Unverified unless the actor of its last event signed it.

    A signature covers the whole tree, but not where commits end. If a writer built on events that someone else
    had put in its name, they could drop the commit between, and its next signature would adopt those events.
    """
    commit = next(store.commits(size, size), None)
    entry = store.entry(size - 1)
    if commit is None or entry is None or not merkle.is_frontier(size, commit.frontier):
        raise _badly_signed(store)
    signer = commit.signer.decode(errors="replace")
    if signer not in keys or _actor(entry) != signer:
        raise _badly_signed(store)
    head = Checkpoint(origin, size, merkle.Frontier(size, commit.frontier).root())
    if not signed_by(identity.halves(keys[signer]).signing, commit.signature, head.text()):
        raise _badly_signed(store)
    return SignedEnd(commit, head, keys[signer], merkle.leaf(entry).hex())


def end_to_append_to(store: Store, snapshot: Snapshot, origin: str, keys: Mapping[str, str]) -> SignedEnd:
    """Return the last commit. Raise Unverified unless it is properly signed and no event follows it."""
    if snapshot.last_commit != snapshot.last_event + 1:
        raise _badly_signed(store)
    return signed_end(store, snapshot.last_commit, origin, keys)


def _badly_signed(store: Store) -> Unverified:
    return Unverified(Code.BAD_COMMIT, f"the end of {store.path} is not properly signed. Run `ledger verify`.")


def _actor(entry: bytes) -> object:
    try:
        return jsontext.loads(entry)["actor"]
    except (ValueError, LookupError, TypeError):
        return None


class Unrecordable(InputError):
    """An event is too large or malformed."""

    field: tuple[str, ...] = ()  # the field at fault, and perhaps the key inside it

    def in_field(self, field: tuple[str, ...]) -> Self:
        self.field = field
        return self


def _largest_field(data: dict[str, Any]) -> tuple[str, ...]:
    name = max(data, key=lambda name: len(jsontext.dumps(data[name])))
    if name in ("context", "tags"):  # whose keys are the columns that a user named
        return (name, _largest_field(data[name])[0])
    return (name,)


class Appender:
    """One transaction's entries and blobs. Use it inside `locked`. `end` is None for a new ledger."""

    def __init__(self, store: Store, key: Key, origin: str, end: SignedEnd | None) -> None:
        self._store = store
        self._has_lookup_columns = index.has_columns(store)
        self.key = key
        self._origin = origin
        self._tree = merkle.Frontier(end.commit.size, end.commit.frontier) if end else merkle.Frontier()
        self._previous = end.last_hash if end else NO_PREVIOUS
        self._time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._rows: list[tuple[Any, ...]] = []  # not yet handed to SQLite
        self._leaves = bytearray()  # not yet in the tree
        self._inserter = BackgroundInserter(store.db, "events")
        self.size = self._tree.size
        self.blobs: dict[str, bytes] = {}
        self._compressed_blobs: dict[str, bytes] = {}

    def entry(self, type: str, data: dict[str, Any]) -> bytes:
        """Return the bytes of the next event, for `append` to add."""
        entry = jsontext.dumps(
            {
                "seq": self.size,
                "prev": self._previous,
                "time": self._time,
                "actor": self.key.actor,
                "type": type,
                "data": data,
            }
        )
        if len(entry) > MAX_ENTRY:
            field = _largest_field(data)
            message = f"this {type} takes {len(entry):,} bytes, over the limit of 256 KiB."
            raise Unrecordable(f'{message} Shorten its "{".".join(field):.80}".').in_field(field)
        return entry

    def append(self, entry: bytes, lookups: tuple[int | None, ...]) -> None:
        if len(self._rows) == _ROWS_PER_INSERT:  # before this one is added, so that `commit` always has the last rows
            with self._store.errors():
                self._inserter.insert(self._take_rows())  # it is still one transaction
        leaf = merkle.leaf(entry)
        self._leaves += leaf
        self._previous = leaf.hex()
        row = (self.size, entry.decode(), self._previous)
        self._rows.append(row + lookups if self._has_lookup_columns else row)
        self.size += 1

    def blob(self, plain: bytes) -> str:
        """Store these bytes with the commit, and return the hash by which an event can name them."""
        if len(plain) > MAX_BLOB:
            raise InputError(f"a blob of {len(plain):,} bytes is over the limit of 32 MiB.")
        name = sha256(plain).hexdigest()
        self.blobs[name] = plain
        return name

    def compressed_blobs(self, bodies: Mapping[str, bytes]) -> None:
        """Store another ledger's blobs with the commit. The caller has checked each against its hash."""
        self._compressed_blobs |= bodies

    def head(self) -> Checkpoint:
        """Return the checkpoint that a commit would sign now."""
        self._tree.extend(self._leaves)
        self._leaves.clear()
        return Checkpoint(self._origin, self.size, self._tree.root())

    def _take_rows(self) -> dict[str, tuple[Any, ...]]:
        """Return, by column, the rows that SQLite has yet to be given."""
        names = schema.COLUMNS["events"]
        if self._has_lookup_columns:
            names += index.COLUMNS
        columns = dict(zip(names, zip(*self._rows, strict=True), strict=True))
        self._rows = []
        return columns

    def discard(self) -> None:
        """Drop what has not been committed. Call it before `locked` ends."""
        self._inserter.close()
        self._inserter = BackgroundInserter(self._store.db, "events")
        self._rows = []

    def commit(self) -> None:
        """Sign and store what was appended, if anything."""
        if not self._rows:
            return
        signature = self.key.signing.sign(self.head().text())
        bodies = [{"hash": name, "body": zlib.compress(plain)} for name, plain in self.blobs.items()]
        bodies += [{"hash": name, "body": body} for name, body in self._compressed_blobs.items()]
        db = self._store.db
        with self._store.errors():
            self._inserter.insert_here(self._take_rows())
            db.executemany(
                "INSERT INTO blobs (hash, body) SELECT :hash, :body "
                "WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE hash = :hash)",
                bodies,
            )
            db.execute(
                "INSERT INTO commits (size, signer, signature, frontier) VALUES (?, ?, ?, ?)",
                (self.size, self.key.actor, signature, bytes(self._tree)),
            )
        self._store.query("COMMIT")
        self.discard()
