"""A command's view of a ledger, and its transactions.

A session folds the study-wide events and those of the cases in its scope. Rules are not judged on that
partial history, only on what the session adds: whether the history is honest is for `verify` to say.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import ValidationError

from ledger.core import events as ev
from ledger.core import roles
from ledger.core.rules import apply
from ledger.core.state import Run, Scorer, Split, State
from ledger.errors import InputError, RuleBroken, Unverified, some
from ledger.log import merkle
from ledger.log.append import Appender, last_commit, locked
from ledger.log.store import Row, Store
from ledger.workflow import lookup
from ledger.workflow.lookup import Scope
from ledger.workflow.replay import Replay, replay, upgrade_needed
from ledger.workflow.site import Site, building


def decoded(chunks: Iterable[list[Row]]) -> Iterator[tuple[bytes, ev.Event]]:
    """Each stored event with its hash. Damage that is cheap to see stops the command."""
    for rows in chunks:
        for seq, entry, stored in rows:
            leaf = merkle.leaf(entry)
            if leaf.hex().encode() != stored:
                raise Unverified("hash-mismatch", f"event {seq} has been changed. Run `ledger verify`.")
            try:
                yield leaf, ev.decode(entry)
            except ValidationError as error:
                if ev.is_newer(error):
                    raise upgrade_needed(seq) from None
                raise Unverified("invalid-event", f"event {seq} is malformed. Run `ledger verify`.") from None


class Transaction:
    """Events that are stored together or not at all. Each passes the rules as it is added."""

    def __init__(self, site: Site, state: State, appender: Appender, actor: str) -> None:
        self.state, self.log, self._actor = state, appender, actor
        self.blob, self.tracked = appender.blob, site.tracked

    def require(self, model: type[ev.Data]) -> None:
        if model not in self.state.allowed.get(self._actor, ()):
            raise RuleBroken("not-authorised", roles.refusal(self.state, self._actor, model))

    def add(self, model: type[ev.Data], /, **data: Any) -> None:
        """Fields that are None are left out, except a score's. After an InputError the transaction can go on."""
        try:
            if None in data.values() and model is not ev.Scored:
                data = {name: value for name, value in data.items() if value is not None}
            entry = self.log.entry(model.TYPE, data)
            # The rules judge the very bytes that a verifier will read.
            event = ev.decode(entry)
        except (TypeError, ValueError) as error:
            problem = ev.explain(error) if isinstance(error, ValueError) else error
            raise InputError(f"this {model.TYPE} cannot be recorded: {problem}.") from None
        if broken := apply(self.state, event):
            raise RuleBroken(broken[0].code, broken[0].message, broken[0].cases)
        self.log.append(entry, lookup.columns(self.state, event["data"]))


class Session:
    def __init__(
        self,
        site: Site,
        scope: Scope | None = None,
        *,
        writable: bool = True,
        detail: bool = False,
        scorers: Mapping[tuple[str, str], Scorer] | None = None,
    ) -> None:
        self.site, self._scope, self._detail, self._scorers = site, scope or Scope(), detail, scorers or {}
        self.store = Store(site.path, writable=writable)
        self._state: State | None = None
        self._pending: dict[str, bytes] = {}
        self.size = 0
        try:
            if writable:
                self.key = site.key()
        except BaseException:
            self.store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.store.close()

    @property
    def state(self) -> State:
        with self.store.lock:
            return self._state or self.refresh()

    def focus(self, scope: Scope) -> State:
        self._scope, self._state = scope, None
        return self.state

    def refresh(self) -> State:
        """Take in what other writers have added."""
        with self.store.lock, building():
            last = self.store.snapshot().seq
            state, self._state = self._state, None
            if state is None or not self._fold(state, self.size, last):
                state = State(self._blob, dict(self._scorers), self._detail)
                self._fold(state, 0, last)
                if not state.allowed:
                    raise Unverified("chain-broken", f"{self.site.path} lacks event 0. Run `ledger verify`.")
            self._state, self.size = state, last + 1
            return state

    def _fold(self, state: State, first: int, last: int) -> bool:
        """False on a new case in the tail: its group may have a past that this state never loaded."""
        for leaf, event in decoded(lookup.rows(self.store, self._scope, first, last) if first <= last else ()):
            if first and event["type"] == ev.Declared.TYPE:
                return False
            state.genesis = state.genesis or leaf
            apply(state, event)
        return True

    def _blob(self, name: str) -> bytes:
        return self._pending.get(name) or self.store.blob(name)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self.locked(), self.writing(self.refresh()) as tx:
            yield tx

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.store), building():
            yield

    @contextmanager
    def writing(self, state: State) -> Iterator[Transaction]:
        """Inside `locked`, with a state that is up to date."""
        origin = state.created.origin
        last, _ = last_commit(self.store, self.store.snapshot(), origin, state.keys)
        appender = Appender(self.store, self.key, origin, last)
        self._pending, self._state = appender.blobs, state
        try:
            yield Transaction(self.site, state, appender, self.key.actor)
            appender.commit()
            self.size = appender.size
        except BaseException:
            self._state = None  # it holds events that were not stored
            raise
        finally:
            appender.discard()
            self._pending = {}

    def verified(self) -> Replay:
        return replay(self.site, self.store, self._scorers).sound()


def run_named(state: State, name: str) -> Run:
    if not isinstance(name, str) or name not in state.runs:
        raise InputError(f'there is no run "{name}". The runs are: {some(state.runs, 20) or "none"}.')
    return state.runs[name]


def split_named(state: State, name: str | None) -> Split:
    """The split that was asked for, or else the only held-out one."""
    if not state.splits:
        raise InputError("the ledger has no cases yet. Run `ledger declare FILE` first.")
    if name is None:
        if len(held_out := state.held_out()) == 1:
            return held_out[0]
        raise InputError(f"there is no single held-out split. Pass --split with one of {some(state.splits, 20)}.")
    if name not in state.splits:
        raise InputError(f'there is no split "{name}". The splits are {some(state.splits, 20)}.')
    return state.splits[name]
