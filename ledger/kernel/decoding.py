"""Decoding stored bytes into the models of `events.py`. Malformed input raises ValueError."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal, Union

from pydantic import Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.fields import STRICT, Time


def _entry_with(model: type[ev.Data]) -> Any:
    """Return the type of a whole entry whose `data` is of this model."""
    name = model.TYPE.name
    fields = {"seq": int, "prev": str, "time": Time, "actor": str, "type": Literal[name], "data": model}
    return with_config(STRICT)(TypedDict(name, fields))  # type: ignore[operator]


_ANY_ENTRY: Any = Union[tuple(_entry_with(model) for model in ev.MODELS.values())]  # noqa: UP007
_EVENT: TypeAdapter[ev.Event] = TypeAdapter(Annotated[_ANY_ENTRY, Field(discriminator="type")])
_OPENING = TypeAdapter(ev.Opening)
_BATCH = TypeAdapter(ev.Batch)

# pydantic's compiled validator itself, with no Python function around it, since every event goes through it.
# It does not refuse duplicate keys: `log/integrity.py` does, for every entry.
decode_event: Callable[[bytes], ev.Event] = _EVENT.validator.validate_json


@lru_cache(maxsize=512)  # most openings in a study are one of a few strings
def decode_opening(text: str) -> ev.Opening:
    jsontext.loads(text.encode())  # refuses duplicate keys
    return _OPENING.validate_json(text)


def decode_batch(text: bytes) -> ev.Batch:
    jsontext.loads(text)  # refuses duplicate keys
    return _BATCH.validate_json(text)


def is_newer(error: ValidationError) -> bool:
    """Return whether an entry failed to decode because a later release wrote it: its type or format is unknown."""
    format_fields = [(model.TYPE.name, "data", "format") for model in (ev.Created, ev.Upgraded)]
    for problem in error.errors(include_url=False):
        if problem["type"] == "union_tag_invalid" and isinstance(problem["input"].get("type"), str):
            return True
        if problem["type"] == "less_than_equal" and problem["loc"] in format_fields:
            return True
    return False


def explain(error: Exception) -> str:
    """Describe the first thing that is wrong with a value, in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors(include_url=False)[0]
    field = ".".join(str(part) for part in first["loc"] if part not in ev.MODELS)
    problem = "is not in the required form" if first["type"] == "string_pattern_mismatch" else first["msg"]
    return f"{field:.200}: {problem:.200}" if field else f"{problem:.200}"
