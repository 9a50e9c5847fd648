"""Rows that cannot be used. The first one stops the command, unless --skip-invalid has them listed and left out."""

from collections import defaultdict
from collections.abc import Iterable

from ledger.files.sheet import Fault, RowNumber, Sheet
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count
from ledger.results import Notes

_MOST_EXPLAINED = 20


class Unsettled(InputError):
    """A cell that an option settles for the whole file. To skip it would pick rows by how they happen to look."""


class InvalidRows:
    def __init__(self, sheet: Sheet, *, are_skipped: bool) -> None:
        self._sheet = sheet
        self.are_skipped = are_skipped
        self.errors: dict[int, LedgerError] = {}  # the first of each row, by the row's index
        self.copies = 1  # how often the sheet has each row of the file
        if sheet.faults and not are_skipped:
            raise self.with_advice(sheet.faults[0].error)

    def reject(self, rows: Iterable[int], error: LedgerError) -> None:
        """Raise the error, or else remember to leave these rows out."""
        if isinstance(error, Unsettled):
            raise InputError(error.message, error.code) from None
        if not self.are_skipped:
            raise self.with_advice(error) from None
        for row in rows:
            first_copy = row - row % self.copies
            for copy in range(first_copy, first_copy + self.copies):
                self.errors.setdefault(copy, error)

    def with_advice(self, error: LedgerError) -> LedgerError:
        if not self.are_skipped:
            error.message += " To leave out such rows, pass --skip-invalid."
        return error

    def renumber(self, kept: list[int]) -> None:
        """For a sheet that now has only these of its rows."""
        self.errors = {new: self.errors[old] for new, old in enumerate(kept) if old in self.errors}

    def others(self) -> list[int]:
        """The rows that can be used, as far as is known yet."""
        return [row for row in range(len(self._sheet.numbers)) if row not in self.errors]

    @property
    def count(self) -> int:
        return len(self._sheet.faults) + len(self.errors) // self.copies

    def require_others(self) -> None:
        if self.count and not self.others():
            first = self._faults()[0].error
            raise InputError(f"no row of {self._sheet.name} can be used. The first: {first.message}", first.code)

    def _faults(self) -> list[Fault]:
        return [
            *self._sheet.faults,
            *(Fault(self._sheet.numbers[row], self.errors[row]) for row in sorted(self.errors)),
        ]

    def account(self, counts: dict[str, int], notes: Notes) -> None:
        """Once every row has been read."""
        self.require_others()
        if self.are_skipped:
            counts["invalid"] = self.count
        if not self.count:
            return
        notes.warn(f"skipped {count(self.count, 'row')} of {self._sheet.name} that cannot be used:")
        numbers_by_message = defaultdict(list)  # one error can spoil several rows
        for number, error in self._faults():
            numbers_by_message[error.message].append(number)
        by_error = list(numbers_by_message.items())
        for message, numbers in by_error[:_MOST_EXPLAINED]:
            with_others = f" This takes out rows {_listed(numbers)}." if len(set(numbers)) > 1 else ""
            notes.info(f"  {message}{with_others}")
        if rest := [number for _, numbers in by_error[_MOST_EXPLAINED:] for number in numbers]:
            notes.info(f"  The other rows: {_listed(rest)}.")


def _listed(numbers: list[RowNumber]) -> str:
    return ", ".join(str(number) for number in dict.fromkeys(numbers))
