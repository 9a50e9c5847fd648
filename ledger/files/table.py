"""A file's columns as fields, after --map, --set and --where."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from ledger import cells
from ledger.codes import Code
from ledger.errors import InputError
from ledger.files import decimals, formats, nested
from ledger.files.options import Reading
from ledger.files.sheet import Sheet, plain_name
from ledger.text import some

T = TypeVar("T")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_NUMERIC_FIELDS = ("low", "high", "outcome", "quantiles", "level", "value", "draw")
_ALIASES = {"id": ("case_id",), "query": ("queries",)}


def _names_in(template: str) -> list[str]:
    return [name for name in _PLACEHOLDER.findall(template) if name]


def _filled_in(template: str, texts: Mapping[str, str | None]) -> str:
    def replacement(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return match[0][0]  # a doubled brace stands for one
        return texts[name] or ""

    return _PLACEHOLDER.sub(replacement, template)


def _conditions(reading: Reading) -> list[tuple[str, str]]:
    return list(reading.where.items() if isinstance(reading.where, Mapping) else reading.where)


def _equals(cell: Any, wanted: object) -> bool:
    """For --where. The words for yes are all alike, and so are those for no."""
    try:
        found = cells.label(cell) or ""
        goal = cells.label(wanted) or ""
    except ValueError:
        return False
    if found == goal:
        return True
    words = {found.casefold(), goal.casefold()}
    return words <= set(cells.YES) or words <= set(cells.NO) or words in ({"1", "true"}, {"0", "false"})


def load(source: formats.Input, reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> Sheet:
    if unknown := {*reading.map, *reading.set} - set(fields):
        raise InputError(f"this kind of file has no field {some(unknown)}. Its fields are {', '.join(fields)}.")
    if both := reading.map.keys() & reading.set.keys():
        raise InputError(f"{some(both)} is given by both --map and --set. Use one.")
    used = [name for template in reading.set.values() for name in _names_in(template)]
    names = [*fields, *more, *reading.map.values(), *used, *(name for name, _ in _conditions(reading))]
    return formats.load(source, reading, {plain_name(name) for name in names if name} | {"case_id"})


class Table:
    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet = sheet
        self.reading = reading
        self._unfiltered = sheet.columns
        self.used: set[str] = set()  # the columns that some field was taken from
        if not sheet.numbers:
            raise InputError(f"{sheet.name} has no rows. Check the step that made it.")
        for name, wanted in _conditions(reading):
            column = self.column(name)
            keep = [at for at, cell in enumerate(column) if _equals(cell, wanted)]
            if not keep:
                found = some(dict.fromkeys(cells.text(cell) or "" for cell in column))
                raise InputError(f'no row of {sheet.name} has {name} = "{wanted}". It has {found}. Check --where.')
            self.take(keep)
        self.used.clear()  # a column that only filters is not kept

    @property
    def size(self) -> int:
        return len(self.sheet.numbers)

    @cached_property
    def lone_signs(self) -> cells.LoneSigns:
        """Worked out only for a file that has numeric cases, and from its rows before --where."""
        titles = {self.title(name) for field in _NUMERIC_FIELDS if self.has(field) for name in self.sources(field)}
        numbers = [cell for title, column in self._unfiltered.items() if title in titles for cell in column]
        return decimals.lone_signs(self.sheet, numbers, self.reading.decimal_mark)

    def lone_signs_of(self, field: str) -> cells.LoneSigns:
        """A constant was not written by whoever wrote the file."""
        is_constant = field in self.reading.set and not self.sources(field)
        return cells.PLAINLY if is_constant else self.lone_signs

    def take(self, rows: Sequence[int]) -> None:
        """Keep these rows, each as often as it is listed."""
        sheet = self.sheet
        sheet.columns = {title: [values[at] for at in rows] for title, values in sheet.columns.items()}
        sheet.numbers = [sheet.numbers[at] for at in rows]

    def title(self, name: str) -> str | None:
        """The column that a name means. A dotted path leads into its first part's column."""
        columns = self.sheet.columns
        found = [name] if name in columns else [t for t in columns if plain_name(t) == plain_name(name)]
        if len(found) > 1 or self.sheet.repeated & set(found):
            raise InputError(f'{self.sheet.name} has more than one column "{name}". Rename or remove the others.')
        if found:
            return found[0]
        if "." in name:
            return self.title(name.rpartition(".")[0])
        return None

    def column(self, name: str) -> list[Any]:
        title = self.title(name)
        if title is not None:
            self.used.add(title)
            path = name.split(".")[title.count(".") + 1 :]
            if not path:
                return self.sheet.columns[title]
            values = [nested.follow(cell, path) for cell in self.sheet.columns[title]]
            if any(value is not None for value in values):
                return values
        raise InputError(f'{self.sheet.name} has no column "{name}". It has {some(self.sheet.columns, 30)}.')

    def sources(self, field: str) -> list[str]:
        """The names of the columns that a field is made from."""
        if field in self.reading.set:
            return _names_in(self.reading.set[field])
        if field in self.reading.map:
            name = self.reading.map[field]
            return [name] if name else []
        alike = [title for title in self.sheet.columns if plain_name(title) == field]
        if len(alike) > 1:
            raise InputError(f"{self.sheet.name} has the columns {some(alike)}. Choose one with --map {field}=COLUMN.")
        present = [name for name in (field, *_ALIASES.get(field, ())) if self.title(name)]
        return present[:1]

    def has(self, field: str) -> bool:
        """Unlike `sources`, it does not mind if several columns have the name."""
        if field in self.reading.map:
            return self.reading.map[field] != ""
        return field in self.reading.set or any(plain_name(title) == field for title in self.sheet.columns)

    def is_asked_for(self, field: str) -> bool:
        """By --map or --set, and not only by a column's name."""
        return field in self.reading.set or bool(self.reading.map.get(field))

    def is_filtered_on(self, field: str) -> bool:
        filtering = {self.title(name) for name, _ in _conditions(self.reading)}
        return any(self.title(name) in filtering for name in self.sources(field))

    def raw(self, field: str) -> list[Any] | None:
        """A field's cells, or None if the file does not have it."""
        names = self.sources(field)
        if field not in self.reading.set:
            return self.column(names[0]) if names else None
        template = self.reading.set[field]
        if not names:
            return [_filled_in(template, {})] * self.size
        columns = {name: self.column(name) for name in names}
        values = []
        for row in range(self.size):
            texts = {name: cells.text(column[row]) for name, column in columns.items()}
            values.append(_filled_in(template, texts) if any(texts.values()) else None)
        return values

    def need(self, field: str, hint: str = "") -> list[Any]:
        values = self.raw(field)
        if values is None:
            raise InputError(
                f'{self.sheet.name} has no column "{field}". It has {some(self.sheet.columns, 30)}. '
                f"Pass --map {field}=COLUMN{hint}."
            )
        return values

    def place(self, row: int, field: str) -> str:
        """Where a cell is, in words that lead to it in the user's file."""
        names = self.sources(field)
        if not names and field not in self.reading.set and self.title(field):
            names = [field]
        column = f"column {some(names)}" if names else f'field "{field}"'
        return f"{self.sheet.name}, row {self.sheet.numbers[row]}, {column}"

    def fail(self, row: int, field: str, problem: object, code: Code = Code.BAD_INPUT) -> InputError:
        return InputError(f"{str(problem).rstrip('.')}.", code).at(self.place(row, field))

    def empty_cell(self, row: int, field: str) -> InputError:
        return self.fail(row, field, "this cell is empty. Fill it in, or remove the row")

    def parse(self, field: str, values: list[Any], parser: Callable[[Any], T], code: Code = Code.BAD_INPUT) -> list[T]:
        found: list[T] = []
        try:
            found.extend(map(parser, values))  # after an error, its length is the row at fault
        except ValueError as error:
            raise self.fail(len(found), field, error, code) from None
        return found

    def optional(self, field: str, parser: Callable[[Any], T | None], code: Code = Code.BAD_INPUT) -> list[T | None]:
        values = self.raw(field)
        return [None] * self.size if values is None else self.parse(field, values, parser, code)

    def filled(self, field: str, values: list[T | None]) -> list[T]:
        """The same values, if none is empty."""
        if None in values:
            raise self.empty_cell(values.index(None), field)
        return values  # type: ignore[return-value]
