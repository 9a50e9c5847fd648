"""What a command reports: its result, and its notes for the user."""

import logging
import reprlib
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ledger.kernel.text import count

_TOO_LONG_FOR_A_REPR = ("origin", "root", "sentence")  # and of no use in part
_WARNING = "Warning: "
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
        """Return the note as a caller gets it."""
        if self.level is Level.WARNING:
            return _WARNING + self.text
        return self.text

    @classmethod
    def parse(cls, text: str) -> "Note":
        """Return the note behind one of a result's `notes`."""
        return cls(Level.WARNING if text.startswith(_WARNING) else Level.INFO, text.removeprefix(_WARNING))


class Notes(list[Note]):
    _announced = 0  # how many have been logged
    is_muted = False  # then none is logged, and they only come with the result

    def info(self, text: str) -> None:
        self.append(Note(Level.INFO, text))

    def warn(self, text: str) -> None:
        self.append(Note(Level.WARNING, text))

    def announce(self) -> None:
        """Log the notes so far, which should not wait for the end of a long or costly command. Each is logged once."""
        if self.is_muted:
            return
        for note in self[self._announced :]:
            announce(str(note))
        self._announced = len(self)

    def texts(self) -> list[str]:
        """Return each note once, since the rounds of a tournament can give the same ones."""
        return list(dict.fromkeys(str(note) for note in self))


@dataclass
class Result:
    """`counts` says what was done; `cases` names the cases behind some counts; `notes` are for the user.

    `details` holds the rest, such as a run's mode. docs/reference/python.md lists the keys.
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
        from ledger.views.notebook import result_html  # Jinja is slow to load, and only a notebook asks

        return result_html(self)


def zero_counts(*names: str) -> dict[str, int]:
    return dict.fromkeys(names, 0)
