"""A text as parts of an earlier one. Each request of a conversation repeats the last, and is stored so."""

from collections.abc import Sequence

Part = str | tuple[int, int]  # a text as it stands, or the start and end of a stretch of the earlier one
_SHORTEST_REPEAT = 64  # characters


def parts_of(text: str, earlier: str) -> list[Part]:
    parts: list[Part] = []
    new_from = 0  # where the text begins that is in no part yet
    at = 0
    expected = 0  # where the last repeat ended, in the earlier text
    while at + _SHORTEST_REPEAT <= len(text):
        beginning = text[at : at + _SHORTEST_REPEAT]
        start = earlier.find(beginning, expected)
        if start < 0:
            start = earlier.find(beginning)
        if start < 0:
            at += max(_SHORTEST_REPEAT, at - new_from)  # ever longer steps, so that much new text takes few searches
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
    """For how many characters two texts agree from those places on."""
    length = 0
    step = 1 << 14
    while step > 0:
        stretch = one[one_at + length : one_at + length + step]
        if len(stretch) == step and other.startswith(stretch, other_at + length):
            length += step
        else:
            step //= 2
    return length


def joined(parts: Sequence[Part], earlier: str, limit: int) -> str:
    """Raises ValueError for a text of over `limit` characters, which a few parts could make."""
    pieces = []
    for part in parts:
        pieces.append(part if isinstance(part, str) else earlier[part[0] : part[1]])
        limit -= len(pieces[-1])
        if limit < 0:
            raise ValueError("its requests are too long")
    return "".join(pieces)
