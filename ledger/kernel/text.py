"""The wording of messages, and showing users' text so that it stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from math import floor, log10

# Control characters but tab and newline, the marks that reorder text, and halves of surrogate pairs.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """The text with every character that a terminal would obey spelled out."""
    if text.isprintable():
        return text
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def listed(items: Iterable[str], most: int = 5) -> str:
    """The first few, for a message."""
    every = list(items)
    first = ", ".join(every[:most])
    if len(every) > most:
        return f"{first} and {len(every) - most:,} more"
    return first


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, each in quotes."""
    return listed((f'"{name}"' for name in names), most)


def count(number: int, noun: str, plural: str = "") -> str:
    """As in "1 case" and "1,200 cases"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def head_label(origin: str, size: int, root: str) -> str:
    """A ledger as of one root, as it is cited."""
    return f"{origin}, {count(size, 'event')}, root {root}"


def dollars(cost: float) -> str:
    """With at least two digits that count, so that a small cost does not read as none."""
    if cost == 0 or cost >= 0.1:
        return f"${cost:,.2f}"
    return f"${cost:.{1 - floor(log10(cost))}f}"


def averaging(tag: str | None) -> str:
    """How a heading names the averaging."""
    return "averaged over cases" if tag is None else f'averaged over "{tag}"'


def metric_label(name: str, is_custom: bool) -> str:
    """A custom metric can have any name, a built-in one's too."""
    return f"{name} (custom)" if is_custom else name


def splits_label(joined: str) -> str:
    """Pooled splits, whose names are joined by "+". Of many, the first and the last."""
    names = joined.split("+")
    return joined if len(names) <= 4 else f"{names[0]}+…+{names[-1]}"


def html_text(value: object) -> str:
    return escape(visible(str(value)))


def html_table(rows: Iterable[Sequence[str]], headings: Sequence[str] = ()) -> str:
    """For a notebook. The cells are HTML already; the headings are text."""
    head = "".join(f'<th style="text-align:left">{html_text(heading)}</th>' for heading in headings)
    body = "".join(
        "<tr>" + "".join(f'<td style="text-align:left">{cell}</td>' for cell in row) + "</tr>" for row in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def html_output(parts: Iterable[str]) -> str:
    """A notebook would take the text between two dollar signs for a formula, but for these classes."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def readable(content: bytes) -> str:
    """Enough of a file's text to look for words in, UTF-16 too."""
    return content.replace(b"\0", b"").decode(errors="replace")
