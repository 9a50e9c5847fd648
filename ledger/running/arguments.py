"""Pinning the arguments that `functools.partial` has fixed, as a part of the function's name."""

import re
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

_SIMPLE = str | int | float | None
_WRITTEN_OUT = bytes | complex | Decimal | Fraction | date | time | timedelta | range | PurePath


class _NotData(Exception):
    """It is a client, a function or the like, whose state is not the same from one process to the next."""


def pin_of(arguments: Sequence[tuple[int | str, Any]]) -> str:
    """ "(HASH)" for the texts and numbers, as format 1 had it, then "[HASH]" for all other plain data."""
    simple = [(name, value) for name, value in arguments if isinstance(value, _SIMPLE)]
    others = []
    for name, value in arguments:
        if not isinstance(value, _SIMPLE):
            with suppress(_NotData, RecursionError):
                others.append((name, _data(value, skips_objects=True)))
    pin = ""
    if simple:
        pin += f"({_hash(simple)})"
    if others:
        pin += f"[{_hash(others)}]"
    return pin


def name_in_format_1(name: str) -> str:
    return re.sub(r"\[[0-9a-f]{12}\]", "", name)


def _hash(value: Any) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:12]


def _data(value: Any, *, skips_objects: bool) -> Any:
    """A form whose text is the same in every process. With `skips_objects`, a list or a dict may hold other things."""

    def inner(item: Any) -> Any:
        try:
            return _data(item, skips_objects=skips_objects)
        except _NotData:
            if skips_objects:
                return "an object"
            raise

    if isinstance(value, Enum):
        return type(value).__name__, value.name
    if isinstance(value, _SIMPLE):
        return value
    if isinstance(value, _WRITTEN_OUT):
        return "text", str(value)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, Mapping):
        return "dict", sorted(([inner(name), inner(item)] for name, item in value.items()), key=ascii)
    if isinstance(value, Set):
        return "set", sorted((inner(item) for item in value), key=ascii)
    if isinstance(value, type):
        raise _NotData
    # A client can be one of these too, so they count only if all that they hold is data.
    if isinstance(value, BaseModel):
        return _data(dict(value), skips_objects=False)
    if is_dataclass(value):
        return _data({field.name: getattr(value, field.name, None) for field in fields(value)}, skips_objects=False)
    if hasattr(type(value), "tolist"):  # an array, or one of NumPy's numbers
        return inner(value.tolist())
    raise _NotData
