"""What a writing command reports."""

from dataclasses import dataclass, field
from typing import Any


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
