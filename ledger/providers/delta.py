"""Delta encoding of a string against an earlier one. Each request of a conversation repeats most of the last."""

from collections.abc import Sequence

Part = str | tuple[int, int]  # a literal, or the start and end of a slice to copy from the earlier string
_MIN_MATCH = 64  # characters


def encode(text: str, earlier: str) -> list[Part]:
    """Return the parts from which `decode` rebuilds `text`, given `earlier`."""
    parts: list[Part] = []
    new_from = 0  # where the text begins that is in no part yet
    at = 0
    expected = 0  # where the last match ended, in the earlier string
    while at + _MIN_MATCH <= len(text):
        prefix = text[at : at + _MIN_MATCH]
        start = earlier.find(prefix, expected)
        if start < 0:
            start = earlier.find(prefix)
        if start < 0:
            at += max(_MIN_MATCH, at - new_from)  # ever longer steps, so that much new text takes few searches
            continue
        if new_from < at:
            parts.append(text[new_from:at])
        length = shared_length(text, at, earlier, start)
        expected = start + length
        parts.append((start, expected))
        at += length
        new_from = at
    if new_from < len(text):
        parts.append(text[new_from:])
    return parts


def shared_length(one: str, one_at: int, other: str, other_at: int) -> int:
    """Return the length of the common prefix of `one[one_at:]` and `other[other_at:]`."""
    length = 0
    step = 1 << 14
    while step > 0:
        block = one[one_at + length : one_at + length + step]
        if len(block) == step and other.startswith(block, other_at + length):
            length += step
        else:
            step //= 2
    return length


def decoded_length(parts: Sequence[Part], earlier: str) -> int:
    """Return the length that `decode` would give. A few parts can make it vast."""
    positions = range(len(earlier))
    return sum(len(part if isinstance(part, str) else positions[part[0] : part[1]]) for part in parts)


def decode(parts: Sequence[Part], earlier: str) -> str:
    return "".join(part if isinstance(part, str) else earlier[part[0] : part[1]] for part in parts)
