"""Small helpers for messages, and for showing users' strings safely."""

import re
from collections.abc import Iterable, Sequence
from math import floor, log10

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


def head_label(origin: str, size: int, root: str) -> str:
    """Return the words with which a ledger is cited, as of one root."""
    return f"{origin}, {count(size, 'event')}, root {root}"


def dollars(cost: float) -> str:
    """Format a cost with at least two significant digits, so that a small one does not read as zero."""
    if cost == 0 or cost >= 0.1:
        return f"${cost:,.2f}"
    return f"${cost:.{1 - floor(log10(cost))}f}"


def averaging(tag: str | None) -> str:
    """Return the words for the averaging in a heading."""
    return "averaged over cases" if tag is None else f'averaged over "{tag}"'


def metric_label(name: str, is_custom: bool) -> str:
    """Mark a custom metric as such, since it can have any name, even a built-in metric's."""
    return f"{name} (custom)" if is_custom else name


def splits_label(joined: str) -> str:
    """Shorten the names of many pooled splits, which are joined by "+", to the first and the last."""
    names = joined.split("+")
    return joined if len(names) <= 4 else f"{names[0]}+…+{names[-1]}"


def readable(content: bytes) -> str:
    """Decode a file well enough to search it for words, even if it is UTF-16."""
    return content.replace(b"\0", b"").decode(errors="replace")
