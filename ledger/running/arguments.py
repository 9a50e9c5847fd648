"""Pinning the arguments that `functools.partial` has fixed, as a part of the function's name."""

import re
from argparse import Namespace
from collections import deque
from collections.abc import Mapping, Set, ValuesView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from hashlib import sha256
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import AnyUrl

from ledger.running.predictions import fields_of

_SIMPLE = str | int | float | None
_WRITTEN_OUT = bytes | bytearray | complex | Decimal | Fraction | date | time | timedelta | PurePath | UUID | AnyUrl
_AN_OBJECT = "an object"  # such as a client or a function, whose state is not the same from one process to the next

Arguments = list[tuple[int | str, Any]]


class Unwrapped(NamedTuple):
    function: Any
    arguments: Arguments


def unwrapped(function: Any) -> Unwrapped:
    arguments: Arguments = []
    while isinstance(function, partial):
        arguments += [*enumerate(function.args), *sorted(function.keywords.items())]
        function = function.func
    return Unwrapped(function, arguments)


def pin_of(arguments: Arguments) -> str:
    """A hash in round brackets for the texts and numbers, as format 1 had it. Then the `data_pin` of the others."""
    simple = [(name, value) for name, value in arguments if isinstance(value, _SIMPLE)]
    others = [(name, value) for name, value in arguments if not isinstance(value, _SIMPLE)]
    return (f"({_hash(simple)})" if simple else "") + data_pin(others)


def data_pin(arguments: Arguments) -> str:
    """A hash in square brackets, or "" if no argument is data."""
    forms = [(name, _data(value, frozenset())) for name, value in arguments]
    forms = [(name, form) for name, form in forms if form is not _AN_OBJECT]
    return f"[{_hash(forms)}]" if forms else ""


def name_in_format_1(name: str) -> str:
    return re.sub(r"\[[0-9a-f]{12}\]", "", name)


def _hash(value: Any) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:12]


def _data(value: Any, around: frozenset[int]) -> Any:
    """A form whose text is the same in every process. `around` has the ids of the values that hold this one."""
    if isinstance(value, Enum):
        return type(value).__name__, value.name
    if isinstance(value, _SIMPLE):
        return value
    if isinstance(value, _WRITTEN_OUT | range):
        return "text", str(value)
    if isinstance(value, type) or id(value) in around:
        return _AN_OBJECT
    around |= {id(value)}
    if isinstance(value, list | tuple | deque | ValuesView):
        return [_data(item, around) for item in value]
    if isinstance(value, Set):
        return "set", sorted((_data(item, around) for item in value), key=ascii)
    if isinstance(value, Mapping):
        return "dict", sorted(([_data(name, around), _data(item, around)] for name, item in value.items()), key=ascii)
    if isinstance(value, partial):
        return _data(unwrapped(value).arguments, around)
    if (record := _fields_of(value)) is not None:
        return _data({name: item for name, item in record.items() if not name.startswith("_")}, around)
    if hasattr(type(value), "tolist"):  # an array, or one of NumPy's numbers
        return _data(value.tolist(), around)
    return _AN_OBJECT


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    return vars(value) if isinstance(value, Namespace | SimpleNamespace) else fields_of(value)
