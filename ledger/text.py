"""The wording of messages, and showing users' text so that it stays text."""

import re
from collections.abc import Iterable

# Control characters but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """The text with every character that a terminal would obey spelled out."""
    if text.isprintable():
        return text
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def some(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message."""
    quoted = [f'"{name}"' for name in names]
    listed = ", ".join(quoted[:most])
    if len(quoted) > most:
        return f"{listed} and {len(quoted) - most:,} more"
    return listed


def count(number: int, noun: str, plural: str = "") -> str:
    """As in "1 case" and "1,200 cases"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"
