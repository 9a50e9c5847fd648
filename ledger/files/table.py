"""A file's columns as fields, after --map, --set and --where."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ledger.errors import InputError, some
from ledger.files import cells, formats
from ledger.files.formats import Sheet, plain_name
from ledger.files.options import Reading

T = TypeVar("T")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_ALIASES = {"id": ("case_id",), "query": ("queries",)}


def _conditions(reading: Reading) -> list[tuple[str, str]]:
    return list(reading.where.items() if isinstance(reading.where, Mapping) else reading.where)


def load(source: formats.Input, reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> Sheet:
    if unknown := {*reading.map, *reading.set} - set(fields):
        raise InputError(f"this kind of file has no field {some(unknown)}. Its fields are {', '.join(fields)}.")
    if both := reading.map.keys() & reading.set.keys():
        raise InputError(f"{some(both)} is given by both --map and --set. Use one.")
    used = [name for text in reading.set.values() for name in _PLACEHOLDER.findall(text) if name]
    names = [*fields, *more, *reading.map.values(), *used, *(name for name, _ in _conditions(reading))]
    return formats.load(source, reading, {plain_name(name) for name in names if name} | {"case_id"})


class Table:
    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet, self.reading = sheet, reading
        self.used: set[str] = set()
        if not sheet.numbers:
            raise InputError(f"{sheet.name} has no rows. Check the step that made it.")
        for name, wanted in _conditions(reading):
            column = self.column(name)
            keep = [at for at, cell in enumerate(column) if cells.equals(cell, wanted)]
            if not keep:
                found = some(dict.fromkeys(cells.text(cell) or "" for cell in column))
                raise InputError(f'no row of {sheet.name} has {name} = "{wanted}". It has {found}. Check --where.')
            sheet.columns = {title: [values[at] for at in keep] for title, values in sheet.columns.items()}
            sheet.numbers = [sheet.numbers[at] for at in keep]
        self.used.clear()
        self.size = len(sheet.numbers)

    def title(self, name: str) -> str | None:
        """The column that a name means. A dotted path leads into its first part's column."""
        columns = self.sheet.columns
        found = [name] if name in columns else [t for t in columns if plain_name(t) == plain_name(name)]
        if len(found) > 1 or self.sheet.repeated & set(found):
            raise InputError(f'{self.sheet.name} has more than one column "{name}". Rename or remove the others.')
        return found[0] if found else self.title(name.rpartition(".")[0]) if "." in name else None

    def column(self, name: str) -> list[Any]:
        title = self.title(name)
        if title is not None:
            self.used.add(title)
            path = name.split(".")[title.count(".") + 1 :]
            values = (
                [cells.follow(cell, path) for cell in self.sheet.columns[title]] if path else self.sheet.columns[title]
            )
            if not path or any(value is not None for value in values):
                return values
        raise InputError(f'{self.sheet.name} has no column "{name}". It has {some(self.sheet.columns, 30)}.')

    def sources(self, field: str) -> list[str]:
        """The names of the columns that a field is made from."""
        if field in self.reading.set:
            return [name for name in _PLACEHOLDER.findall(self.reading.set[field]) if name]
        if field in self.reading.map:
            return [name] if (name := self.reading.map[field]) else []
        if len(alike := [title for title in self.sheet.columns if plain_name(title) == field]) > 1:
            raise InputError(f"{self.sheet.name} has the columns {some(alike)}. Choose one with --map {field}=COLUMN.")
        return [name for name in (field, *_ALIASES.get(field, ())) if self.title(name)][:1]

    def raw(self, field: str) -> list[Any] | None:
        names = self.sources(field)
        if field not in self.reading.set:
            return self.column(names[0]) if names else None
        template, columns = self.reading.set[field], {name: self.column(name) for name in names}

        def fill(row: int) -> str | None:
            parts = {name: cells.text(column[row]) for name, column in columns.items()}
            if parts and not any(parts.values()):
                return None
            return _PLACEHOLDER.sub(lambda match: parts[match[1]] or "" if match[1] else match[0][0], template)

        return [fill(row) for row in range(self.size)] if names else [fill(0)] * self.size

    def need(self, field: str, hint: str = "") -> list[Any]:
        if (values := self.raw(field)) is None:
            raise InputError(
                f'{self.sheet.name} has no column "{field}". It has {some(self.sheet.columns, 30)}. '
                f"Pass --map {field}=COLUMN{hint}."
            )
        return values

    def place(self, row: int, field: str) -> str:
        names = self.sources(field) or ([] if field in self.reading.set or not self.title(field) else [field])
        column = f"column {some(names)}" if names else f'field "{field}"'
        return f"{self.sheet.name}, row {self.sheet.numbers[row]}, {column}"

    def fail(self, row: int, field: str, problem: object, code: str = "bad-input") -> InputError:
        return InputError(f"{str(problem).rstrip('.')}.", code).at(self.place(row, field))

    def parse(self, field: str, values: list[Any], parser: Callable[[Any], T], code: str = "bad-input") -> list[T]:
        found: list[T] = []
        try:
            found.extend(map(parser, values))
        except ValueError as error:
            raise self.fail(len(found), field, error, code) from None
        return found

    def optional(self, field: str, parser: Callable[[Any], T | None], code: str = "bad-input") -> list[T | None]:
        values = self.raw(field)
        return [None] * self.size if values is None else self.parse(field, values, parser, code)

    def filled(self, field: str, values: list[T | None]) -> list[T]:
        if None in values:
            raise self.fail(values.index(None), field, "this cell is empty. Fill it in, or remove the row")
        return values  # type: ignore[return-value]
