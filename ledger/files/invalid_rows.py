"""The rows that cannot be used. The first stops the command, unless --skip-invalid has them listed and left out."""

from collections import defaultdict
from collections.abc import Iterable

from ledger.files.sheet import BadRow, RowNumber, Sheet
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.settings.files import Reading

_MAX_EXPLAINED = 20  # invalid rows. The others are only listed
_ADVICE = " To leave out such rows, pass --skip-invalid."


class AmbiguousInput(InputError):
    """A cell that an option settles for the whole file. It is never skipped, which would pick rows by how they look."""


class MixedRows(InputError):
    """Rows that contradict each other, and that some column tells apart. To skip them would lose both kinds."""


def require_well_formed(sheet: Sheet, reading: Reading) -> None:
    """Raise the error of the first row that could not be split into cells, unless such rows are to be skipped."""
    if sheet.malformed and not reading.skip_invalid:
        error = sheet.malformed[0].error
        error.message += _ADVICE
        raise error


class InvalidRows:
    """The rows of a sheet that cannot be used, and why."""

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        require_well_formed(sheet, reading)
        self._sheet = sheet
        self.are_skipped = reading.skip_invalid
        self.errors: dict[int, LedgerError] = {}  # each row's first error, by the row's index
        self.copies = 1  # how often the sheet has each row of the file
        self.stopped_by: LedgerError | None = None  # the error that `reject` raised for a row

    def reject(self, rows: Iterable[int], error: LedgerError) -> None:
        """Raise the error or, with --skip-invalid, mark these rows as invalid."""
        if isinstance(error, AmbiguousInput):
            raise InputError(error.message, error.code) from None
        if not self.are_skipped:
            self.stopped_by = error
            raise self.with_advice(error) from None
        for row in rows:
            first_copy = row - row % self.copies
            for copy in range(first_copy, first_copy + self.copies):
                self.errors.setdefault(copy, error)

    def with_advice(self, error: LedgerError) -> LedgerError:
        if not self.are_skipped and not isinstance(error, MixedRows) and "--skip-invalid" not in error.message:
            error.message += _ADVICE
        return error

    def renumber(self, kept: list[int]) -> None:
        """Update the indexes, for a sheet that now has only these of its rows."""
        self.errors = {new: self.errors[old] for new, old in enumerate(kept) if old in self.errors}

    def valid_rows(self) -> list[int]:
        """Return the indexes of the rows that have not been rejected so far."""
        return [row for row in range(len(self._sheet.numbers)) if row not in self.errors]

    @property
    def count(self) -> int:
        return len(self._sheet.malformed) + len(self.errors) // self.copies

    @property
    def first(self) -> LedgerError:
        return self._bad_rows()[0].error

    def require_valid_rows(self) -> None:
        """Raise InputError if every row is invalid."""
        if self.count and not self.valid_rows():
            first = self.first
            raise InputError(f"no row of {self._sheet.name} can be used. The first: {first.message}", first.code)

    def _bad_rows(self) -> list[BadRow]:
        return [
            *self._sheet.malformed,
            *(BadRow(self._sheet.numbers[row], self.errors[row]) for row in sorted(self.errors)),
        ]

    def report(self, counts: dict[str, int], notes: Notes) -> None:
        """Add the invalid rows to the counts and the notes. Call it once every row has been parsed."""
        self.require_valid_rows()
        if self.are_skipped:
            counts["invalid"] = self.count
        if not self.count:
            return
        notes.warn(f"skipped {count(self.count, 'row')} of {self._sheet.name} that cannot be used:")
        numbers_by_message = defaultdict(list)  # one error can spoil several rows
        for number, error in self._bad_rows():
            numbers_by_message[error.message].append(number)
        by_error = list(numbers_by_message.items())
        for message, numbers in by_error[:_MAX_EXPLAINED]:
            with_others = f" This takes out rows {_join_numbers(numbers)}." if len(set(numbers)) > 1 else ""
            notes.info(f"  {message}{with_others}")
        if rest := [number for _, numbers in by_error[_MAX_EXPLAINED:] for number in numbers]:
            notes.info(f"  The other rows: {_join_numbers(rest)}.")


def _join_numbers(numbers: list[RowNumber]) -> str:
    return ", ".join(str(number) for number in dict.fromkeys(numbers))
