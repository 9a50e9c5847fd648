"""`Table`, which gives a sheet's columns as fields, after --map, --set, --where and --where-not.

The first invalid row stops the command, unless --skip-invalid has such rows listed and left out. See `InvalidRows`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from ledger.files import cleanup, file_types, nested_rows
from ledger.files.filters import Filter, filters_of
from ledger.files.sheet import BadRow, RowNumber, Sheet, normalize_name
from ledger.files.templates import Template
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring import cells
from ledger.settings.files import Reading
from ledger.settings.model import Input

T = TypeVar("T")
_NUMERIC_FIELDS = ("low", "high", "outcome", "quantiles", "level", "value", "draw")
_ODDS_FIELDS = ("probability", "probabilities")
_NUMBER_LIST_FIELDS = ("probabilities", "quantiles", "draws", "cdf", "levels", "usage")
# Many a file has a column of such a name for its own ends, so they do not help to find its header or its sheet.
REPORT_FIELDS = ("model", "usage", "transcript")
_ALIASES = {"id": ("case_id",), "query": ("queries",)}
_MAX_REMEMBERED = 100_000  # different cells of one column
_MAX_EXPLAINED = 20  # invalid rows. The others are only listed


class Location(NamedTuple):
    """What a name refers to: a column, and perhaps a path inside its cells."""

    title: str
    path: list[str]

    def overlaps(self, other: "Location") -> bool:
        """Return whether the two refer to the same value, or one contains the other."""
        return self.title == other.title and all(a == b for a, b in zip(self.path, other.path, strict=False))


class NoSuchColumn(InputError):
    pass


class FilterResult(NamedTuple):
    filter: Filter
    left_out: int  # rows


def load_sheet(source: Input, reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> Sheet:
    """Read a file that has these fields. `more` names other columns that the command will ask for."""
    return file_types.read_sheet(source, reading, expected_names(reading, fields, more))


def expected_names(reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> set[str]:
    """Return the normalized names of the columns that a file may be asked for. Refuse a bad --map or --set."""
    if unknown := {*reading.map, *reading.set} - set(fields):
        raise InputError(f"this kind of file has no field {some(unknown)}. Its fields are {', '.join(fields)}.")
    if both := reading.map.keys() & reading.set.keys():
        raise InputError(f"{some(both)} is given by both --map and --set. Use one.")
    used = [name for text in reading.set.values() for name in Template(text).columns]
    telling = [field for field in fields if field not in REPORT_FIELDS]
    names = [*telling, *more, *reading.map.values(), *used, *(each.column for each in filters_of(reading))]
    return {normalize_name(name) for name in names if name} | {"case_id"}


class Table:
    """The fields of a file, each as a list with a value for every row.

    A row that `invalid` has rejected keeps its index, but from then on its cells are parsed as None.
    """

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet = sheet
        self.reading = reading
        self._unfiltered = sheet.columns
        self._templates = {
            field: Template(text, holds_numbers=field in _NUMBER_LIST_FIELDS) for field, text in reading.set.items()
        }
        self.used: set[str] = set()  # the columns that some field was taken from
        self.origins: Sequence[int] = range(len(sheet.numbers))  # each row's index before any was left out
        self.rows_read = len(sheet.numbers) + len(sheet.malformed)
        self.invalid = InvalidRows(sheet, are_skipped=reading.skip_invalid)
        self.invalid.require_valid_rows()
        if not sheet.numbers:
            raise InputError(f"{sheet.name} has no rows. Check the step that made it.")
        self.filtered = [self._apply(each) for each in filters_of(reading)]
        self.used.clear()  # a column that only filters is not kept

    def _apply(self, filter: Filter) -> FilterResult:
        name = self.sheet.name
        if filter.column.endswith("!") and self.locate(filter.column) is None:
            raise InputError(f"to leave rows out, pass --where-not {filter.column[:-1].strip()}={filter.value}")
        column = self.column(filter.column)
        keep = filter.kept_rows(column)
        left_out = len(column) - len(keep)
        if not keep and filter.option == "where":
            problem = f'no row of {name} has {filter.column} = "{filter.value}"'
            raise InputError(f"{problem}. It has {_values_in(column)}. Check --where.")
        if not keep:
            raise InputError(f"{filter} leaves no row of {name}. Check --where-not.")
        if filter.option == "where-not":
            found = "" if left_out else f" The column has {_values_in(column)}."
            self.sheet.notes.info(f"{filter} left out {count(left_out, 'row')}.{found}")
        self._take(keep)
        return FilterResult(filter, left_out)

    @property
    def size(self) -> int:
        return len(self.sheet.numbers)

    @cached_property
    def lone_signs(self) -> cells.LoneSigns:
        """The file's decimal mark. It is inferred only for numeric cases or odds, and from the rows before --where."""
        fields = (*_NUMERIC_FIELDS, *_ODDS_FIELDS) if self.reading.odds else _NUMERIC_FIELDS
        titles = {self.title(name) for field in fields if self.has(field) for name in self.sources(field)}
        numbers = [cell for title, column in self._unfiltered.items() if title in titles for cell in column]
        return cleanup.infer_decimal_mark(self.sheet, numbers, self.reading.decimal_mark)

    def lone_signs_of(self, field: str) -> cells.LoneSigns:
        """Return a field's decimal mark. A constant of --set was not written by whoever wrote the file."""
        is_constant = field in self.reading.set and not self.sources(field)
        return cells.DEFAULT_LONE_SIGNS if is_constant else self.lone_signs

    def drop(self, rows: Iterable[int]) -> None:
        """Remove rows that are of no use, but not invalid. The others get new indexes."""
        dropped = set(rows)
        kept = [row for row in range(self.size) if row not in dropped]
        self.invalid.renumber(kept)
        self._take(kept)

    def repeat(self, times: int) -> None:
        """Replace each row with this many copies of it."""
        self._take([row for row in range(self.size) for _ in range(times)])
        self.invalid.copies = times

    def _take(self, rows: Sequence[int]) -> None:
        """Keep these rows, each as often as it is listed."""
        sheet = self.sheet
        # The outline of a large corpus has only the titles of most columns, and none of their cells.
        sheet.columns = {
            title: [values[at] for at in rows] if values else [] for title, values in sheet.columns.items()
        }
        self.origins = [self.origins[at] for at in rows]
        sheet.numbers = [sheet.numbers[at] for at in rows]

    def locate(self, name: str) -> Location | None:
        """Return what a name refers to. Of a dotted path, the longest prefix that names a column is that column."""
        sheet = self.sheet
        steps = name.split(".")
        for end in range(len(steps), 0, -1):
            start = ".".join(steps[:end])
            found = [start] if start in sheet.columns else sheet.titles_like(sheet.aliases.get(start, start))
            if len(found) > 1 or sheet.repeated & set(found):
                raise InputError(f'{sheet.name} has more than one column "{start}". Rename or remove the others.')
            if found:
                return Location(found[0], steps[end:])
        return None

    def title(self, name: str) -> str | None:
        """Return the title of the column that a name refers to, if there is one."""
        location = self.locate(name)
        return None if location is None else location.title

    def column(self, name: str) -> list[Any]:
        """Return the cleaned cells that a name refers to. Raise NoSuchColumn if there are none."""
        if location := self.locate(name):
            self.used.add(location.title)
            values = self.sheet.columns[location.title]
            if not location.path:
                return cleanup.clean_column(values)
            values = [cleanup.follow_path(cell, location.path) for cell in values]
            if any(value is not None for value in values):
                return cleanup.clean_column(values)
        raise self._no_column(name)

    def _no_column(self, name: str, advice: str = "") -> InputError:
        sentences = [f'{self.sheet.name} has no column "{name}". It has {some(self.sheet.columns, 30)}.']
        sentences += [each for each in (nested_rows.suggest_rows_option(self.sheet), advice) if each]
        return NoSuchColumn(" ".join(sentences))

    def sources(self, field: str) -> list[str]:
        """Return the names of the columns that a field is made from."""
        if field in self._templates:
            return self._templates[field].columns
        if field in self.reading.map:
            name = self.reading.map[field]
            return [name] if name else []
        alike = self.sheet.titles_like(field)
        if len(alike) > 1:
            raise InputError(f"{self.sheet.name} has the columns {some(alike)}. Choose one with --map {field}=COLUMN.")
        present = [name for name in (field, *_ALIASES.get(field, ())) if self.title(name)]
        return present[:1]

    def has(self, field: str) -> bool:
        """Return whether the file has a field. Unlike `sources`, this allows several columns with its name."""
        if field in self.reading.map:
            return self.reading.map[field] != ""
        return field in self.reading.set or len(self.sheet.titles_like(field)) > 0

    def is_explicit(self, field: str) -> bool:
        """Return whether --map or --set gives the field, and not only a column's name."""
        return field in self.reading.set or bool(self.reading.map.get(field))

    def belongs_to(self, name: str, sources: Iterable[str]) -> bool:
        """Return whether a name refers to any value that one of these sources does."""
        location = self.locate(name)
        others = [self.locate(source) for source in sources]
        return location is not None and any(other is not None and location.overlaps(other) for other in others)

    def raw(self, field: str) -> list[Any] | None:
        """Return a field's cells, unparsed, or None if the file does not have the field."""
        names = self.sources(field)
        if field not in self._templates:
            return self.column(names[0]) if names else None
        template = self._templates[field]
        if not names:
            return [template.render({})] * self.size
        rows = [dict(zip(names, row, strict=True)) for row in zip(*map(self.column, names), strict=True)]
        return self.parse(field, rows, template.render)

    def require(self, field: str, hint: str = "") -> list[Any]:
        """Return a field's cells, unparsed. Raise NoSuchColumn, with the hint, if the file does not have it."""
        values = self.raw(field)
        if values is None:
            raise self._no_column(field, f"Pass --map {field}=COLUMN{hint}.")
        return values

    def place(self, row: int, field: str) -> str:
        """Return the file, row and column of a cell, for a message."""
        names = self.sources(field)
        if not names and field not in self.reading.set and self.title(field):
            names = [field]
        column = f"column {some(names)}" if names else f'field "{field}"'
        return f"{self.sheet.name}, row {self.sheet.numbers[row]}, {column}"

    def error(self, row: int, field: str, problem: object, code: Code = Code.BAD_INPUT) -> InputError:
        """Return an error about a cell. To raise it stops the command, even with --skip-invalid."""
        kind = AmbiguousInput if isinstance(problem, cells.Ambiguous) else InputError
        return kind(f"{str(problem).rstrip('.')}.", code).at(self.place(row, field))

    def reject(self, row: int, field: str, problem: object, code: Code = Code.BAD_INPUT) -> None:
        """Mark a row as invalid, for a problem that concerns it alone."""
        self.invalid.reject([row], self.error(row, field, problem, code))

    def empty_cell_error(self, row: int, field: str) -> InputError:
        return self.error(row, field, "this cell is empty. Fill it in, or remove the row")

    def parse(self, field: str, values: list[Any], parser: Callable[[Any], T], code: Code = Code.BAD_INPUT) -> list[T]:
        """Return the parsed values. A row is rejected if the parser raises ValueError for it."""
        rejected = self.invalid.errors
        found: list[Any] = []
        for row, cell in enumerate(values):
            try:
                found.append(None if row in rejected else parser(cell))
            except ValueError as error:
                self.reject(row, field, error, code)
                found.append(None)
        return found

    def parse_repetitive(self, field: str, values: list[Any], parser: Callable[[Any], T]) -> list[T]:
        """As `parse`, for a long column with few different cells, each of which is parsed once."""
        cached = lru_cache(maxsize=_MAX_REMEMBERED, typed=True)(parser)
        return self.parse(field, values, lambda cell: parser(cell) if isinstance(cell, list | dict) else cached(cell))

    def optional(self, field: str, parser: Callable[[Any], T | None], code: Code = Code.BAD_INPUT) -> list[T | None]:
        """Return a field's parsed values, which are all None if the file does not have the field."""
        values = self.raw(field)
        return [None] * self.size if values is None else self.parse(field, values, parser, code)

    def reject_empty(self, field: str, values: list[T | None]) -> list[T]:
        """Reject each row whose value is None, and return the same values."""
        if None in values:
            for row, value in enumerate(values):
                if value is None and row not in self.invalid.errors:
                    self.invalid.reject([row], self.empty_cell_error(row, field))
        return values  # type: ignore[return-value]


def _values_in(column: list[Any]) -> str:
    return some(dict.fromkeys("" if cell is None else f"{cell!s:.60}".strip() for cell in column))


class AmbiguousInput(InputError):
    """A cell that an option settles for the whole file. It is never skipped, which would pick rows by how they look."""


class InvalidRows:
    """The rows of a sheet that cannot be used, and why."""

    def __init__(self, sheet: Sheet, *, are_skipped: bool) -> None:
        self._sheet = sheet
        self.are_skipped = are_skipped
        self.errors: dict[int, LedgerError] = {}  # each row's first error, by the row's index
        self.copies = 1  # how often the sheet has each row of the file
        if sheet.malformed and not are_skipped:
            raise self.with_advice(sheet.malformed[0].error)

    def reject(self, rows: Iterable[int], error: LedgerError) -> None:
        """Raise the error or, with --skip-invalid, mark these rows as invalid."""
        if isinstance(error, AmbiguousInput):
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
        """Update the indexes, for a sheet that now has only these of its rows."""
        self.errors = {new: self.errors[old] for new, old in enumerate(kept) if old in self.errors}

    def valid_rows(self) -> list[int]:
        """Return the indexes of the rows that have not been rejected so far."""
        return [row for row in range(len(self._sheet.numbers)) if row not in self.errors]

    @property
    def count(self) -> int:
        return len(self._sheet.malformed) + len(self.errors) // self.copies

    def require_valid_rows(self) -> None:
        """Raise InputError if every row is invalid."""
        if self.count and not self.valid_rows():
            first = self._bad_rows()[0].error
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
