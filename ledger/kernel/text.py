"""Small helpers for messages, and for showing users' strings safely."""

import re
from collections.abc import Iterable, Sequence

# Control characters but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Escape every character that a terminal would obey rather than show."""
    if text.isprintable():
        return text
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def listed(items: Iterable[str], most: int = 5) -> str:
    """Join the first few items with commas, and say how many more there are."""
    every = list(items)
    first = ", ".join(every[:most])
    if len(every) > most:
        return f"{first} and {len(every) - most:,} more"
    return first


def some(names: Iterable[object], most: int = 5) -> str:
    """Like `listed`, with each name in quotes."""
    return listed((f'"{name}"' for name in names), most)


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, as in "1 case" and "1,200 cases"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def cases_with(ids: Sequence[str], problem: str) -> str:
    """Return a message such as '2 cases with a failed search: "a", "b"'."""
    message = f"{count(len(ids), 'case')} with {problem}: {some(ids[:3])}"
    if len(ids) > 3:
        message += ", …"
    return message


def readable(content: bytes) -> str:
    """Decode a file well enough to search it for words, even if it is UTF-16."""
    return content.replace(b"\0", b"").decode(errors="replace")
