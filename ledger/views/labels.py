"""Short labels and figures, worded alike on the terminal, in sentences and in the report."""

from math import floor, log10

from ledger.kernel.text import count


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
