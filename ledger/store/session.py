"""A command's view of a ledger, and its transactions.

A session loads the study-wide events and those of the cases in its scope. It enforces the rules only on the events
that it adds, and not on that partial history: whether the history is valid is for a replay to say.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from pydantic import ValidationError

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.decoding import decode_event, is_newer
from ledger.kernel.errors import Unavailable, Unverified
from ledger.kernel.log import merkle
from ledger.kernel.log.integrity import check
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.log.reader import Row
from ledger.kernel.replay import REFERENCES, Replay, catch_up, newer_format_error, replay
from ledger.kernel.rules import apply
from ledger.kernel.rules.runs import mark_closed
from ledger.kernel.state import State
from ledger.results import Notes
from ledger.scoring.metrics import Scorers
from ledger.store import advice, index, keys
from ledger.store.append import Appender, end_to_append_to
from ledger.store.executor import default_executor
from ledger.store.index import Scope
from ledger.store.reading import open_store
from ledger.store.tables import WritableStore, locked
from ledger.store.transaction import Transaction
from ledger.store.workspace import Workspace


def decoded(chunks: Iterable[list[Row]]) -> Iterator[tuple[bytes, ev.Event]]:
    """Yield each stored event's hash, and the event. Raise Unverified on damage that is cheap to detect."""
    for rows in chunks:
        for seq, entry, stored_hash in rows:
            leaf = merkle.leaf(entry)
            if leaf.hex().encode() != stored_hash:
                raise Unverified(Code.HASH_MISMATCH, f"event {seq} has been changed. Run `ledger verify`.")
            try:
                event = decode_event(entry)
            except ValidationError as error:
                if is_newer(error):
                    raise newer_format_error(seq) from None
                raise Unverified(Code.INVALID_EVENT, f"event {seq} is malformed. Run `ledger verify`.") from None
            yield leaf, event


def _fold(state: State, event: ev.Event) -> None:
    """Apply a stored event to a partial state. Violations are ignored, since they mean nothing there."""
    data = event["data"]
    if type(data) is not ev.Closed:
        apply(state, event)
        return
    # Its rule would go through the split, for each of hundreds of runs, to list the answers that were not loaded.
    run = state.run_on(data.run, data.split)
    if run is not None and not run.is_closed:
        mark_closed(run, event["seq"], data)


class Session:
    """An open ledger, with the state of the cases in a scope. `notes` collects what to tell the user."""

    def __init__(
        self,
        workspace: Workspace,
        scope: Scope | None = None,
        *,
        writable: bool = True,
        detail: bool = False,
        scorers: Scorers | None = None,
    ) -> None:
        self.workspace = workspace
        self.notes = Notes()
        self.notes.is_muted = workspace.is_rehearsal
        self._scope = scope or Scope()
        self._detail = detail
        self._scorers = scorers or {}
        self._state: State | None = None
        self._size = 0  # how many events the state has been brought up to
        self._unstored_blobs: dict[str, bytes] = {}
        self.store = WritableStore(workspace.path) if writable else open_store(workspace.path)
        try:
            if writable:
                self.key = self.existing_key()
        except BaseException:
            self.store.close()
            raise

    def existing_key(self) -> keys.Key:
        """Load the caller's key. A missing one is not created, since a new key could not write to this ledger."""
        path = keys.path_of(self.workspace.key_path)
        if not path.exists():
            raise advice.missing_key(path, self.state)
        return keys.load(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.store.close()

    @property
    def state(self) -> State:
        with self.store.lock:
            return self._state or self.refresh()

    def focus(self, scope: Scope) -> State:
        """Reload the state for another scope."""
        self._scope = scope
        self._state = None
        return self.state

    def refresh(self) -> State:
        """Bring the state up to date with what other writers have added."""
        with self.store.lock:
            last = self.store.snapshot().last_event
            state = self._state
            self._state = None  # if the reading fails, a half-folded state must not be used again
            if state is None or not self._catch_up(state, last):
                state = self._load(last)
            self._state = state
            self._size = last + 1
            return state

    def _load(self, last: int) -> State:
        state = State(self._blob, self._scorers, detail=self._detail)
        for leaf, event in decoded(index.rows(self.store, self._scope, last)):
            if not state.genesis:
                state.genesis = leaf
            _fold(state, event)
        if not state.has_begun:
            raise Unverified(Code.CHAIN_BROKEN, f"{self.workspace.path} lacks event 0. Run `ledger verify`.")
        return state

    def _catch_up(self, state: State, last: int) -> bool:
        """Apply the new events. Return False if one declares a case, whose group this state may never have loaded."""
        if self._size > last:
            return True
        for _, event in decoded(index.tail(self.store, self._scope, self._size, last)):
            if isinstance(event["data"], ev.Declared):
                return False
            _fold(state, event)
        return True

    def _blob(self, name: str) -> bytes:
        return self._unstored_blobs.get(name) or self.store.blob(name)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Take the write lock, refresh the state, and yield a transaction that commits when the block ends."""
        with self.locked(), self.writing(self.refresh()) as tx:
            yield tx

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.store)

    @contextmanager
    def writing(self, state: State) -> Iterator[Transaction]:
        """Yield a transaction that commits unless the block raises. Call it inside `locked`, with a current state."""
        origin = state.created.origin
        end = end_to_append_to(self.store, self.store.snapshot(), origin, state.keys)
        appender = Appender(self.store, self.key, origin, end)
        tx = Transaction(state, appender, self.notes, self.workspace.path)
        self._unstored_blobs = appender.blobs
        self._state = state
        try:
            yield tx
            tx.commit()
            self._size = appender.size
        except BaseException:
            self._state = None  # it holds events that were not stored
            raise
        finally:
            tx.discard()
            self._unstored_blobs = {}

    def verified(self) -> Replay:
        """Replay the whole ledger. Raise Unverified if it has an error."""
        return replay(self.store, self._scorers, self.workspace.progress, executor=default_executor()).sound()

    def verified_after(self, earlier: Replay, written: Checkpoint) -> Replay:
        """As `verified`, after a `verified_transaction` on the earlier replay that ended at this head.

        Its events went through the rules as they were added, so only the log is left to check.
        """
        log = check(self.store, self.store.snapshot(), REFERENCES, earlier.log)
        later = Replay(self.store, earlier.state, log, [])
        return later.sound() if later.head == written else self.verified()  # another writer has appended too

    @contextmanager
    def verified_transaction(self, verified: Replay) -> Iterator[tuple[Transaction, Replay]]:
        """Write on a history that was verified without the lock. Only newer events are verified under the lock."""
        with self.locked():
            current = catch_up(verified).sound()
            with self.writing(current.state) as tx:
                if tx.head() != current.head:
                    message = f"{self.workspace.path} was replaced while it was being verified. Repeat the command."
                    raise Unavailable(Code.BUSY, message)
                yield tx, current
