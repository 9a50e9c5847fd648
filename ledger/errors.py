"""The failures that a caller can tell apart, and the findings that verification reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self


class LedgerError(Exception):
    """`code` is stable and documented; `message` names the cause and the next step."""

    def __init__(self, code: str, message: str, cases: Sequence[str] = ()) -> None:
        super().__init__(code, message, cases)
        self.code = code
        self.message = message
        self.cases = list(cases)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def at(self, place: str) -> Self:
        """The same error, led by the place in a file that caused it."""
        self.message = f"{place}: {self.message}"
        return self


class RuleBroken(LedgerError):
    """The command would break a rule, so nothing was written."""


class Unverified(LedgerError):
    """The ledger is damaged or fails verification, so the command will not rely on it."""


class InputError(LedgerError):
    """An argument or a file is malformed or ambiguous."""

    def __init__(self, message: str, code: str = "bad-input") -> None:
        super().__init__(code, message)
        self.args = (message, code)


class Unavailable(LedgerError):
    """The command could not run: no ledger, key, lock, disk or service."""


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong in a ledger. `seq` and `case` name the first place; `cases` lists all concerned."""

    code: str
    message: str
    seq: int | None = None
    case: str | None = None
    severity: Literal["error", "warning"] = "error"
    cases: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("code", "severity", "seq", "case", "message")}
        return fields | {"cases": list(self.cases)}


def some(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message."""
    quoted = [f'"{name}"' for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def at_least(least: float, **values: float | None) -> None:
    """Refuse a numeric argument that is too small, or no finite number. None stands for a default."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float) and least <= value < float("inf")):
            raise InputError(f"{name.replace('_', '-')} must be a number of at least {least:g}, not {value!r}.")
