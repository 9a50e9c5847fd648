"""What a writing command reports."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_LOG = logging.getLogger("ledger")
_LOG.addHandler(logging.NullHandler())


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


def counting(*names: str) -> Result:
    return Result(dict.fromkeys(names, 0))


def announce(notes: Sequence[str]) -> None:
    """Log notes that should not wait for the end of a long or costly command."""
    for note in notes:
        _LOG.warning("%s", note)
