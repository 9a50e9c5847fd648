"""Events that are stored together or not at all. Each passes the rules as it is added."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.decoding import decode_event, explain
from ledger.kernel.fields import AgentPins, Head
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.rules import apply
from ledger.kernel.rules.keys import may_write, not_authorised
from ledger.kernel.state import State
from ledger.results import Notes
from ledger.store import advice, index
from ledger.store.append import Appender, Unrecordable
from ledger.store.keys import Key


class Transaction:
    """Only the newest format is written, so an upgrade goes before the first event added to an older ledger."""

    def __init__(self, state: State, appender: Appender, notes: Notes, ledger: Path) -> None:
        self.state = state
        self.ledger = ledger
        self._appender = appender
        self._notes = notes
        self._has_upgrade = False

    def require(self, model: type[ev.Data]) -> None:
        """Raise now, before any work is done or paid for, if this key may not write such events."""
        require_right(self.state, self._appender.key, model)

    def add(self, data: ev.Data) -> None:
        """Add an event. The transaction survives an InputError, but not RuleBroken, since the state has changed."""
        self.add_fields(type(data), _as_stored(data))

    def add_fields(self, model: type[ev.Data], fields: dict[str, Any]) -> None:
        """As `add`, for events so numerous that building a model for each would be slow."""
        if self.state.has_begun:
            self.require(model)
            if self.state.format < formats.NEWEST:
                self._append(ev.Upgraded, {"format": formats.NEWEST})
                self._has_upgrade = True
        self._append(model, fields)

    def require_recordable(self, data: ev.Data) -> None:
        """Raise if `add` would refuse the event for its size or its form. Nothing is added."""
        self._encoded(type(data), _as_stored(data))

    def _encoded(self, model: type[ev.Data], fields: dict[str, Any]) -> tuple[bytes, ev.Event]:
        name = model.TYPE.name
        try:
            entry = self._appender.entry(name, fields)
            return entry, decode_event(entry)  # the rules judge the very bytes that a verifier will read
        except (TypeError, ValueError) as error:
            raise Unrecordable(f"this {name} cannot be recorded: {explain(error)}.").in_field(
                _field_of(error)
            ) from None

    def _append(self, model: type[ev.Data], fields: dict[str, Any]) -> None:
        entry, event = self._encoded(model, fields)
        if broken := apply(self.state, event):
            raise advice.refusal_of_event(broken[0], event["data"], self.state)
        self._appender.append(entry, index.columns(self.state, event["data"]))

    def blob(self, plain: bytes) -> str:
        return self._appender.blob(plain)

    def compressed_blobs(self, bodies: Mapping[str, bytes]) -> None:
        self._appender.compressed_blobs(bodies)

    def head(self) -> Checkpoint:
        """Return the checkpoint that a commit would sign now."""
        return self._appender.head()

    def commit(self) -> None:
        self._appender.commit()
        if self._has_upgrade:
            self._has_upgrade = False
            self._notes.info(f"Upgraded the ledger to format {formats.NEWEST}. Earlier releases can no longer open it.")
            self._notes.announce()  # the command may yet fail, or have no result to say it in

    def discard(self) -> None:
        """Drop the events added so far."""
        self._appender.discard()
        self._has_upgrade = False


def _field_of(error: Exception) -> tuple[str, ...]:
    if not isinstance(error, ValidationError):
        return ()
    path = error.errors(include_url=False)[0]["loc"][2:]  # after the event's type, and "data"
    return tuple(str(step) for step in path)


def require_right(state: State, key: Key, model: type[ev.Data]) -> None:
    if not may_write(state, key.actor, model):
        raise advice.refusal_of_key(not_authorised(key.actor, model), model, key.path, state)


def head_of(checkpoint: Checkpoint) -> Head:
    """Return a checkpoint as events record it."""
    return Head(**checkpoint.to_dict())


def _as_stored(data: ev.Data) -> dict[str, Any]:
    """Return an event's fields without those at their defaults. A score always spells out its figures, even null."""
    stored = _without_defaults(data)
    if isinstance(data, ev.Scored):
        stored |= {"value": data.value, "stderr": data.stderr, "worst_case": data.worst_case}
    elif isinstance(data, ev.Started):
        stored["agent"] = _without_defaults(data.agent)
    return stored


def _without_defaults(record: ev.Data | AgentPins) -> dict[str, Any]:
    stored = {}
    model: type = type(record)
    for name, default in _defaults(model):
        value = getattr(record, name)
        if value != default:
            stored[name] = value
    return stored


@cache
def _defaults(model: type) -> list[tuple[str, Any]]:
    """Return each field's name and default, with `meta` last. No value equals a required field's default."""
    return [
        (field.name, field.default)
        for field in sorted(dataclasses.fields(model), key=lambda field: field.name == "meta")
    ]
