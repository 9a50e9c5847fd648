"""What a command reports: its result, and its notes for the user."""

import logging
import reprlib
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ledger.kernel.text import count, html_output, html_table, html_text, listed

_MOST_ITEMS = 50  # of a list, in a notebook
_TOO_LONG_FOR_A_REPR = ("origin", "root", "sentence")  # and of no use in part
_LOG = logging.getLogger("ledger")
_LOG.addHandler(logging.NullHandler())


def announce(text: str) -> None:
    """Tell the user something at once. It is about the moment, and is not among the result's notes."""
    _LOG.warning("%s", text)


class Level(Enum):
    INFO = "info"
    WARNING = "warning"


@dataclass(frozen=True)
class Note:
    level: Level
    text: str

    def __str__(self) -> str:
        """The note as a caller gets it."""
        if self.level is Level.WARNING:
            return f"Warning: {self.text}"
        return self.text


class Notes(list[Note]):
    _announced = 0  # how many

    def info(self, text: str) -> None:
        self.append(Note(Level.INFO, text))

    def warn(self, text: str) -> None:
        self.append(Note(Level.WARNING, text))

    def announce(self) -> None:
        """Log the notes so far, which should not wait for the end of a long or costly command. Each is logged once."""
        for note in self[self._announced :]:
            announce(str(note))
        self._announced = len(self)

    def texts(self) -> list[str]:
        """Each once, since the rounds of a tournament can give the same ones."""
        return list(dict.fromkeys(str(note) for note in self))


@dataclass
class Result:
    """`counts` says what was done; `cases` names the cases behind some counts; `notes` are for the user.

    `details` holds the rest, such as a run's mode. docs/python.md lists the keys for each command.
    """

    counts: dict[str, int] = field(default_factory=dict)
    cases: dict[str, list[str]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {**self.details, **self.counts, "cases": self.cases, "notes": self.notes}

    def __repr__(self) -> str:
        parts = [f"{number:,} {name}" for name, number in self.counts.items() if number]
        for name, value in self.details.items():
            if isinstance(value, list | dict):
                if value:
                    parts.append(f"{name}: {count(len(value), 'item')}")
            elif value is not None and name not in _TOO_LONG_FOR_A_REPR:
                parts.append(f"{name}={reprlib.repr(value)}")
        if self.notes:
            parts.append(count(len(self.notes), "note"))
        return f"<Result: {', '.join(parts) or 'nothing to do'}>"

    def _repr_html_(self) -> str:
        notes = [f"<p>{html_text(note)}</p>" for note in self.notes]
        return html_output([*notes, _as_html({**self.counts, **self.details, "cases": self.cases})])


def _as_html(value: Any) -> str:
    """A dict or a list of dicts is a table. What is empty is left out."""
    if isinstance(value, dict):
        return html_table([html_text(name), _as_html(each)] for name, each in value.items() if not _is_empty(each))
    if not isinstance(value, list):
        return html_text(value)
    if not value or not all(isinstance(each, dict) for each in value):
        return html_text(listed((str(each) for each in value), _MOST_ITEMS))
    shown = [_with_its_counts(row) for row in value[:_MOST_ITEMS]]
    columns = list(dict.fromkeys(name for row in shown for name in row))
    table = html_table(([_as_html(row.get(name)) for name in columns] for row in shown), columns)
    if len(value) > len(shown):
        table += f"<p>And {len(value) - len(shown):,} more.</p>"
    return table


def _with_its_counts(row: dict[str, Any]) -> dict[str, Any]:
    """A score's counts are columns of its row."""
    flat = dict(row)
    flat.update(flat.pop("counts", {}))
    return flat


def _is_empty(value: Any) -> bool:
    return value is None or value in ([], {})


def zero_counts(*names: str) -> dict[str, int]:
    return dict.fromkeys(names, 0)
