"""A file's columns as fields, after --map, --set, --where and --where-not."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ledger.files import decimals, formats, nested, unnesting
from ledger.files.filters import Filter, filters_of
from ledger.files.invalid import InvalidRows, Unsettled
from ledger.files.mending import mended_column
from ledger.files.options import Reading
from ledger.files.sheet import Sheet, plain_name
from ledger.files.templates import Template
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import count, some
from ledger.scoring import cells

T = TypeVar("T")
_NUMERIC_FIELDS = ("low", "high", "outcome", "quantiles", "level", "value", "draw")
_OF_ODDS = ("probability", "probabilities")
_OF_SEVERAL_NUMBERS = ("probabilities", "quantiles", "draws", "cdf", "levels")
_ALIASES = {"id": ("case_id",), "query": ("queries",)}


class Location(NamedTuple):
    """Where a name leads: to a column, and perhaps on into its cells."""

    title: str
    path: list[str]

    def overlaps(self, other: "Location") -> bool:
        """Whether the two reach the same value, or one holds the other."""
        return self.title == other.title and all(a == b for a, b in zip(self.path, other.path, strict=False))


class NoSuchColumn(InputError):
    pass


class Filtered(NamedTuple):
    filter: Filter
    left_out: int  # rows


def load(source: formats.Input, reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> Sheet:
    return formats.load(source, reading, expected_names(reading, fields, more))


def expected_names(reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> set[str]:
    """The plain names of the columns that a file may be asked for."""
    if unknown := {*reading.map, *reading.set} - set(fields):
        raise InputError(f"this kind of file has no field {some(unknown)}. Its fields are {', '.join(fields)}.")
    if both := reading.map.keys() & reading.set.keys():
        raise InputError(f"{some(both)} is given by both --map and --set. Use one.")
    used = [name for text in reading.set.values() for name in Template(text).columns]
    names = [*fields, *more, *reading.map.values(), *used, *(each.column for each in filters_of(reading))]
    return {plain_name(name) for name in names if name} | {"case_id"}


class Table:
    """A row that `invalid` has rejected keeps its place, but from then on its cells are read as None."""

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet = sheet
        self.reading = reading
        self._unfiltered = sheet.columns
        self._templates = {
            field: Template(text, holds_numbers=field in _OF_SEVERAL_NUMBERS) for field, text in reading.set.items()
        }
        self.used: set[str] = set()  # the columns that some field was taken from
        self.origins: Sequence[int] = range(len(sheet.numbers))  # each row's index before any was left out
        self.rows_read = len(sheet.numbers) + len(sheet.faults)
        self.invalid = InvalidRows(sheet, are_skipped=reading.skip_invalid)
        self.invalid.require_others()
        if not sheet.numbers:
            raise InputError(f"{sheet.name} has no rows. Check the step that made it.")
        self.filtered = [self._apply(each) for each in filters_of(reading)]
        self.used.clear()  # a column that only filters is not kept

    def _apply(self, filter: Filter) -> Filtered:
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
        return Filtered(filter, left_out)

    @property
    def size(self) -> int:
        return len(self.sheet.numbers)

    @cached_property
    def lone_signs(self) -> cells.LoneSigns:
        """Worked out only for a file that has numeric cases or odds, and from its rows before --where."""
        fields = (*_NUMERIC_FIELDS, *_OF_ODDS) if self.reading.odds else _NUMERIC_FIELDS
        titles = {self.title(name) for field in fields if self.has(field) for name in self.sources(field)}
        numbers = [cell for title, column in self._unfiltered.items() if title in titles for cell in column]
        return decimals.lone_signs(self.sheet, numbers, self.reading.decimal_mark)

    def lone_signs_of(self, field: str) -> cells.LoneSigns:
        """A constant was not written by whoever wrote the file."""
        is_constant = field in self.reading.set and not self.sources(field)
        return cells.PLAINLY if is_constant else self.lone_signs

    def drop(self, rows: Iterable[int]) -> None:
        """Rows that are of no use, but not at fault. The others get new indexes."""
        dropped = set(rows)
        kept = [row for row in range(self.size) if row not in dropped]
        self.invalid.renumber(kept)
        self._take(kept)

    def repeat(self, times: int) -> None:
        """Have each row so many times in a row."""
        self._take([row for row in range(self.size) for _ in range(times)])
        self.invalid.copies = times

    def _take(self, rows: Sequence[int]) -> None:
        """Keep these rows, each as often as it is listed."""
        sheet = self.sheet
        # A large corpus has only the names of the columns that it has put aside.
        sheet.columns = {
            title: [values[at] for at in rows] if values else [] for title, values in sheet.columns.items()
        }
        self.origins = [self.origins[at] for at in rows]
        sheet.numbers = [sheet.numbers[at] for at in rows]

    def locate(self, name: str) -> Location | None:
        """The longest start of a dotted path that names a column is that column."""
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
        """The column that a name means."""
        location = self.locate(name)
        return None if location is None else location.title

    def column(self, name: str) -> list[Any]:
        if location := self.locate(name):
            self.used.add(location.title)
            values = self.sheet.columns[location.title]
            if not location.path:
                return mended_column(values)
            values = [nested.follow(cell, location.path) for cell in values]
            if any(value is not None for value in values):
                return mended_column(values)
        raise self._no_column(name)

    def _no_column(self, name: str, advice: str = "") -> InputError:
        sentences = [f'{self.sheet.name} has no column "{name}". It has {some(self.sheet.columns, 30)}.']
        sentences += [each for each in (unnesting.advice(self.sheet), advice) if each]
        return NoSuchColumn(" ".join(sentences))

    def sources(self, field: str) -> list[str]:
        """The names of the columns that a field is made from."""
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
        """Unlike `sources`, it does not mind if several columns have the name."""
        if field in self.reading.map:
            return self.reading.map[field] != ""
        return field in self.reading.set or len(self.sheet.titles_like(field)) > 0

    def is_asked_for(self, field: str) -> bool:
        """By --map or --set, and not only by a column's name."""
        return field in self.reading.set or bool(self.reading.map.get(field))

    def belongs_to(self, name: str, sources: Iterable[str]) -> bool:
        """Whether a name reaches any value that one of these does."""
        location = self.locate(name)
        others = [self.locate(source) for source in sources]
        return location is not None and any(other is not None and location.overlaps(other) for other in others)

    def raw(self, field: str) -> list[Any] | None:
        """A field's cells, or None if the file does not have it."""
        names = self.sources(field)
        if field not in self._templates:
            return self.column(names[0]) if names else None
        template = self._templates[field]
        if not names:
            return [template.filled({})] * self.size
        rows = [dict(zip(names, row, strict=True)) for row in zip(*map(self.column, names), strict=True)]
        return self.parse(field, rows, template.filled)

    def need(self, field: str, hint: str = "") -> list[Any]:
        values = self.raw(field)
        if values is None:
            raise self._no_column(field, f"Pass --map {field}=COLUMN{hint}.")
        return values

    def place(self, row: int, field: str) -> str:
        """Where a cell is, in words that lead to it in the user's file."""
        names = self.sources(field)
        if not names and field not in self.reading.set and self.title(field):
            names = [field]
        column = f"column {some(names)}" if names else f'field "{field}"'
        return f"{self.sheet.name}, row {self.sheet.numbers[row]}, {column}"

    def fail(self, row: int, field: str, problem: object, code: Code = Code.BAD_INPUT) -> InputError:
        kind = Unsettled if isinstance(problem, cells.Ambiguous) else InputError
        return kind(f"{str(problem).rstrip('.')}.", code).at(self.place(row, field))

    def reject(self, row: int, field: str, problem: object, code: Code = Code.BAD_INPUT) -> None:
        """For a fault of this row alone."""
        self.invalid.reject([row], self.fail(row, field, problem, code))

    def empty_cell(self, row: int, field: str) -> InputError:
        return self.fail(row, field, "this cell is empty. Fill it in, or remove the row")

    def parse(self, field: str, values: list[Any], parser: Callable[[Any], T], code: Code = Code.BAD_INPUT) -> list[T]:
        rejected = self.invalid.errors
        found: list[Any] = []
        for row, cell in enumerate(values):
            try:
                found.append(None if row in rejected else parser(cell))
            except ValueError as error:
                self.reject(row, field, error, code)
                found.append(None)
        return found

    def optional(self, field: str, parser: Callable[[Any], T | None], code: Code = Code.BAD_INPUT) -> list[T | None]:
        values = self.raw(field)
        return [None] * self.size if values is None else self.parse(field, values, parser, code)

    def filled(self, field: str, values: list[T | None]) -> list[T]:
        """The same values. A row in which this one is empty is rejected."""
        if None in values:
            for row, value in enumerate(values):
                if value is None and row not in self.invalid.errors:
                    self.invalid.reject([row], self.empty_cell(row, field))
        return values  # type: ignore[return-value]


def _values_in(column: list[Any]) -> str:
    return some(dict.fromkeys("" if cell is None else f"{cell!s:.60}".strip() for cell in column))
