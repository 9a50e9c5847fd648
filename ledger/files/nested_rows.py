"""--rows: a row for each item of a list that lies inside a file's own rows."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from ledger.files import cleanup, limits
from ledger.files.sheet import BadRow, RowNumber, Sheet, from_objects, normalize_name
from ledger.kernel.errors import InputError
from ledger.kernel.text import count, some
from ledger.scoring import cells

_PARENT = "parent"
_SAMPLE_ROWS = 200  # rows, in which to look for lists
_MAX_DEPTH = 4  # steps


def unnest(sheet: Sheet, path: str) -> Sheet:
    """Return a sheet with a row for each item at the dotted path.

    A parent's field keeps its name, unless the rows have one of that name. It is always `parent.NAME` too.
    """
    inner = sheet
    for step in path.split("."):
        if step not in inner.columns:
            what_it_has = suggest_rows_option(sheet) or f"It has {some(inner.columns, 30)}."
            raise InputError(f'{sheet.name} has no "{path}" for --rows. {what_it_has}')
        inner = _children(inner, step)
    if not inner.numbers:
        raise InputError(f'{sheet.name} has no rows at "{path}". {suggest_rows_option(sheet) or "Check --rows."}')
    inner.rows_path = path
    return inner


def _children(outer: Sheet, step: str) -> Sheet:
    is_only_row = outer.numbers == [1]  # as the object around a file's rows is
    items = []
    numbers: list[RowNumber] = []
    parents = []  # of the items that are objects, and so become rows
    childless = 0
    malformed = []
    for row, (number, cell) in enumerate(zip(outer.numbers, outer.columns[step], strict=True)):
        value = cleanup.unpack(cell)
        if isinstance(value, Mapping):
            items.append(value)
            numbers.append(number)
            parents.append(row)
        elif isinstance(value, list | tuple) and value:
            items += value
            numbers += [at if is_only_row else f"{number}.{at}" for at in range(1, len(value) + 1)]
            parents += [row for item in value if isinstance(item, Mapping)]
        elif _is_empty(value):
            childless += 1
        else:
            problem = f'"{value!s:.60}" is not a list of rows. If it was cut short, get the file again.'
            malformed.append(BadRow(number, InputError(problem).at(f'{outer.name}, row {number}, column "{step}"')))

    inner = from_objects(outer.name, items, numbers)
    inner.notes = outer.notes
    inner.malformed = outer.malformed + malformed + inner.malformed
    if childless:
        inner.notes.info(f'Found no rows under "{step}" in {count(childless, "item")} of {outer.name}.')
    _inherit(inner, outer, step, parents)
    return inner


def _is_empty(value: Any) -> bool:
    try:
        return cells.is_empty(cleanup.clean_cell(value))
    except ValueError:  # a spreadsheet's error
        return False


def _inherit(inner: Sheet, outer: Sheet, step: str, parents: list[int]) -> None:
    """Copy the outer sheet's other columns to the inner one. `parents` has the outer index of each inner row."""
    values = len(inner.numbers) * len(inner.columns) + len(outer.numbers) * len(outer.columns)
    limits.check_sparseness(inner.name, rows=len(parents), columns=len(outer.columns), values=values)
    taken = {normalize_name(title) for title in inner.columns}
    inner.aliases = {f"{step}.{title}": title for title in inner.columns}
    titles = {}  # what each of the parent's columns is called here
    for title, column in outer.columns.items():
        if title != step:
            titles[title] = title
            while normalize_name(titles[title]) in taken:
                titles[title] = f"{_PARENT}.{titles[title]}"
            taken.add(normalize_name(titles[title]))
            inner.inherited.add(titles[title])
            inner.columns[titles[title]] = [column[row] for row in parents]
            inner.aliases[f"{_PARENT}.{title}"] = titles[title]
    for alias, title in outer.aliases.items():
        if title in titles:
            inner.aliases[f"{_PARENT}.{alias}" if alias.startswith(f"{_PARENT}.") else alias] = titles[title]


def suggest_rows_option(sheet: Sheet) -> str:
    """Return advice for a missing column that may be in a list inside the rows, or "" if there is no such list."""
    paths: dict[str, None] = {}
    for title, column in sheet.columns.items():
        if title not in sheet.inherited:
            for cell in column[:_SAMPLE_ROWS]:
                paths |= dict.fromkeys(_lists_of_objects(cleanup.unpack(cell), [title]))
    if not paths:
        return ""
    start = "" if sheet.rows_path is None else f"{sheet.rows_path}."
    options = [f"--rows {start}{path}" for path in islice(paths, 4)]
    return f"For a row for each item of a list in it, pass {' or '.join(options)}."


def _lists_of_objects(value: Any, steps: list[str]) -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield ".".join(steps)
        value = value[0]
    if isinstance(value, Mapping) and len(steps) < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _lists_of_objects(inner, [*steps, str(key)])
