"""The failures that a caller can tell apart, and the findings that verification reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypedDict

from ledger.kernel.codes import CODES, CheckCode, Code, Severity

_CASES_LISTED = 20


class LedgerError(Exception):
    """`code` is stable and documented; `message` names the cause and the next step.

    The library's own codes are members of `Code`. A user's source may raise one with any string.
    """

    def __init__(self, code: str, message: str, cases: Sequence[str] = ()) -> None:
        super().__init__(code, message, cases)
        self.code = str(code)
        self.message = message
        self.cases = list(cases)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def at(self, place: str) -> Self:
        """Prefix the message with the place in a file that caused the error, and return the error."""
        self.message = f"{place}: {self.message}"
        return self


class RuleBroken(LedgerError):
    """The command would break a rule, so nothing was written."""


class Unverified(LedgerError):
    """The ledger is damaged or fails verification, so the command will not rely on it."""


class InputError(LedgerError):
    """An argument or a file is malformed or ambiguous."""

    def __init__(self, message: str, code: str = Code.BAD_INPUT) -> None:
        super().__init__(code, message)
        self.args = (message, code)  # so that it survives a pickle, on its way back from a worker


class Unavailable(LedgerError):
    """The command could not run: no ledger, key, lock, disk or service."""


class FindingDict(TypedDict):
    code: str
    severity: Severity
    seq: int | None
    case: str | None
    message: str
    cases: list[str]


@dataclass(frozen=True, slots=True)
class Finding:
    """An error, warning or note. `seq` and `case` name the first place; `cases` lists all that are concerned."""

    code: Code | CheckCode
    message: str
    seq: int | None = None
    case: str | None = None
    severity: Severity = field(init=False)
    cases: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "severity", self.code.severity)

    def to_dict(self) -> FindingDict:
        return {
            "code": self.code.value,
            "severity": self.severity,
            "seq": self.seq,
            "case": self.case,
            "message": self.message,
            "cases": list(self.cases),
        }

    def to_short_dict(self) -> FindingDict:
        """Like `to_dict`, but list only the first few cases. An audit lists them all."""
        return {**self.to_dict(), "cases": list(self.cases[:_CASES_LISTED])}


def finding_of(error: LedgerError, seq: int | None = None) -> Finding:
    """Turn one of the library's own errors into a finding, to report it instead of raising it."""
    return Finding(CODES[error.code], error.message, seq, cases=tuple(error.cases))
