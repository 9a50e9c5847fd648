"""Cells that hold several values: lists, and objects that a dotted path leads into."""

from typing import Any

from ledger.cells import structure, text


def listing(cell: Any, separator: str | None = "|") -> tuple[str, ...] | None:
    """Texts, from a list or from one text that joins them."""
    value = structure(cell)
    if not isinstance(value, list | tuple):
        whole = text(value)
        if whole is None:
            return None
        if separator is None:
            return (whole,)
        value = whole.split(separator)
    return tuple(name for item in value if (name := text(item))) or None


def follow(cell: Any, path: list[str]) -> Any:
    """What a dotted path's steps lead to inside a cell, or None."""
    for step in path:
        cell = structure(cell)
        if isinstance(cell, list) and step.isdecimal() and int(step) < len(cell):
            cell = cell[int(step)]
        elif isinstance(cell, dict):
            cell = cell.get(step)
        else:
            return None
    return cell
