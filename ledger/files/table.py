"""`Table`, which gives a sheet's columns as fields, after --map, --set, --where and --where-not."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from ledger.files import cleanup, nested_rows
from ledger.files.filters import Filter, filters_of
from ledger.files.invalid_rows import AmbiguousInput, InvalidRows, MixedRows
from ledger.files.sheet import Sheet
from ledger.files.templates import Template
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.scoring import cells
from ledger.settings.files import Reading

T = TypeVar("T")
_NUMERIC_FIELDS = ("low", "high", "outcome", "quantiles", "level", "value", "draw")
_ODDS_FIELDS = ("probability", "probabilities")
_NUMBER_LIST_FIELDS = ("probabilities", "quantiles", "draws", "cdf", "levels", "usage")
# Many a file has a column of such a name for its own ends, so they do not help to find its header or its sheet.
REPORT_FIELDS = ("model", "usage", "transcript")
# Surveys and statistical offices write a spreadsheet's #N/A for a figure that was not given. In any other field it is
# more likely a lookup that failed, and is refused.
_FIGURE_FIELDS = (*_ODDS_FIELDS, "quantiles", "draws", "cdf", "value", "draw", "prediction", "confidence")
_NOT_AVAILABLE = "#N/A"
_ALIASES = {"id": ("case_id",), "query": ("queries",)}
_LONGEST_FILTER = 80  # characters of a value that is suggested for one
_MAX_REMEMBERED = 100_000  # different cells of one column


class Location(NamedTuple):
    """What a name refers to: a column, and perhaps a path inside its cells."""

    title: str
    path: list[str]

    def overlaps(self, other: "Location") -> bool:
        """Return whether the two refer to the same value, or one contains the other."""
        return self.title == other.title and all(a == b for a, b in zip(self.path, other.path, strict=False))


class NoSuchColumn(InputError):
    is_certain = False  # whether rows that are still to be read cannot bring it


class FilterResult(NamedTuple):
    filter: Filter
    left_out: int  # rows


class Table:
    """The fields of a file, each as a list with a value for every row.

    A row that `invalid` has rejected keeps its index, but from then on its cells are parsed as None.
    """

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet = sheet
        self.reading = reading
        self._unfiltered = sheet.columns
        self._templates: dict[str, Template] = {}
        for field, text in reading.set.items():
            self.derive(field, text)
        self._variety: dict[str, int] = {}  # how many different cells a column has, once that is needed
        self.used: set[str] = set()  # the columns that some field was taken from
        self.origins: Sequence[int] = range(len(sheet.numbers))  # each row's index before any was left out
        self.rows_read = len(sheet.numbers) + len(sheet.malformed)
        self.invalid = InvalidRows(sheet, reading)
        self.invalid.require_valid_rows()
        if not sheet.numbers:
            raise InputError(f"{sheet.name} has no rows. Check the step that made it.")
        self.filtered = [self._apply(each) for each in filters_of(reading)]
        self.used.clear()  # a column that only filters is not kept

    def derive(self, field: str, template: str) -> None:
        """Make a field from a template, as --set does."""
        self._templates[field] = Template(template, holds_numbers=field in _NUMBER_LIST_FIELDS)

    def _apply(self, filter: Filter) -> FilterResult:
        if filter.column.endswith("!") and self.locate(filter.column) is None:
            raise InputError(f"to leave rows out, pass --where-not {filter.column[:-1].strip()}={filter.values[0]}")
        column = self.column(filter.column)
        keep = filter.kept_rows(column, self.sheet)
        left_out = len(column) - len(keep)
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
        error = NoSuchColumn(" ".join(sentences))
        error.is_certain = self.sheet.has_header and self.locate(name) is None
        return error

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
        return field in self._templates or len(self.sheet.titles_like(field)) > 0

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
        columns = [self.column(name) for name in names]
        if field in _FIGURE_FIELDS:
            columns = [_without_not_available(column) for column in columns]
        if field not in self._templates:
            return columns[0] if columns else None
        template = self._templates[field]
        if not names:
            return [template.render({})] * self.size
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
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

    def differing_columns(self, rows: Sequence[int]) -> dict[str, list[str]]:
        """Return the columns that no field uses and that tell some of these rows apart, each with those values."""
        differing = {}
        for title, column in self.sheet.columns.items():
            if title not in self.used and title not in self.sheet.repeated:
                values = list(dict.fromkeys("" if column[row] is None else str(column[row]).strip() for row in rows))
                if len(values) > 1 and max(map(len, values)) <= _LONGEST_FILTER:
                    differing[title] = values
        return differing

    def conflict(self, rows: Sequence[int], field: str, problem: str, advice: str, code: Code) -> InputError:
        """Return the error for rows that contradict each other, at the last. `advice` is for when no filter would help.

        Often they are about different things, such as a hub's two targets, and a column that no field uses says which.
        """
        differing = self.differing_columns(rows)
        for title in differing.keys() - self._variety.keys():
            self._variety[title] = len(set(map(str, self.sheet.columns[title])))
        if not differing:
            return self.error(rows[-1], field, f"{problem}. {advice}", code)
        title = min(differing, key=self._variety.__getitem__)  # a kind has few values, unlike a row's number or a note
        filters = " or ".join(f"--where {shlex.quote(f'{title}={value}')}" for value in differing[title][:2])
        message = f'{problem}. The rows also differ in "{title}". If that sets them apart, pass {filters}.'
        return MixedRows(f"{message} If not: {advice}.", code).at(self.place(rows[-1], field))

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


def _without_not_available(column: list[Any]) -> list[Any]:
    return [None if type(cell) is str and cell.strip() == _NOT_AVAILABLE else cell for cell in column]
