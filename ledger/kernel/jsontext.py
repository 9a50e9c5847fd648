"""Strict JSON, which every parser reads alike: UTF-8, no duplicate key, no NaN, and bounded nesting."""

import json
import re
from typing import Any

import orjson

MAX_DEPTH = 64
MAX_INNER_DEPTH = MAX_DEPTH - 8  # of a value in an entry or a transcript, which needs some levels too
_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


def loads(text: bytes, max_depth: int = MAX_DEPTH) -> Any:
    """Parse strictly, or raise ValueError."""
    value = orjson.loads(text)
    # With few brackets it cannot be deep, so most entries skip the walk.
    if _count_brackets(text) > max_depth:
        _limit_depth(value, max_depth)
    # Bytes that survive a round trip had no duplicate key. Others take the slow, exact path.
    if orjson.dumps(value) != text:
        return json.loads(text, object_pairs_hook=unique_keys, parse_int=_integer)
    return value


def dumps(value: Any) -> bytes:
    text = orjson.dumps(value)
    return text if text.isascii() else escape_controls(text)


def escape_controls(text: bytes) -> bytes:
    """Escape the C1 control characters. JSON allows them unescaped, and terminals obey them."""
    return _C1_CONTROL.sub(lambda match: b"\\u00%02x" % match[1][0], text)


def plain(value: Any) -> Any:
    """Return a caller's value as plain JSON data that fits inside an entry, or raise ValueError."""
    try:
        copy = json.loads(json.dumps(value, allow_nan=False, default=_from_array))
        _limit_depth(copy, MAX_INNER_DEPTH)
        orjson.dumps(copy)  # refuses what `json` lets pass: long integers, and lone surrogates
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return copy


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that raises ValueError on a duplicate key."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" appears twice in one object')
        found[key] = value
    return found


def _integer(digits: str) -> int:
    number = int(digits)
    if not -(2**63) <= number < 2**64:
        raise ValueError("an integer does not fit in 64 bits")
    return number


def _from_array(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _count_brackets(text: bytes) -> int:
    """Count the opening brackets. `replace` skips from one to the next, and so is five times as fast as `count`."""
    return len(text) - len(text.replace(b"{", b"").replace(b"[", b""))


def _limit_depth(value: Any, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    raise ValueError(f"JSON is nested more than {max_depth} deep")
