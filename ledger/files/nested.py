"""Cells that hold several values: lists, and objects that a dotted path leads into."""

from collections.abc import Sequence
from typing import Any

from ledger.files import literals
from ledger.files.mending import mended
from ledger.scoring.cells import structure, text


def unpacked(cell: Any) -> Any:
    """A list or an object, where a cell holds one as JSON or as Python prints it. Any other cell is left as it is."""
    value = structure(cell)
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{", "("):
        literal = literals.parsed(value.strip())
        if literal is not None:
            return mended(literal)
    return value


def listing(cell: Any, separator: str | None = "|") -> tuple[str, ...] | None:
    """Texts, from a list or from one text that joins them."""
    value = unpacked(cell)
    if not isinstance(value, list | tuple):
        whole = text(structure(cell))
        if whole is None:
            return None
        if separator is None:
            return (whole,)
        value = whole.split(separator)
    return tuple(name for item in value if (name := text(item))) or None


def follow(cell: Any, path: Sequence[str]) -> Any:
    """What a dotted path's steps lead to inside a cell, or None."""
    for step in path:
        cell = unpacked(cell)
        if isinstance(cell, list) and step.isdecimal() and int(step) < len(cell):
            cell = cell[int(step)]
        elif isinstance(cell, dict):
            cell = cell.get(step)
        else:
            return None
    return cell
