"""CSV, JSON, JSON Lines and xlsx, each brought to the same rows."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ledger import jsontext
from ledger.errors import InputError, count, some
from ledger.files.decode import read_bytes, text_of
from ledger.files.options import Reading

Input = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows


@dataclass
class Sheet:
    name: str
    columns: dict[str, list[Any]]
    numbers: Sequence[int]  # each row's number as an editor or a spreadsheet shows it
    notes: list[str] = field(default_factory=list)
    envelope: dict[str, Any] = field(default_factory=dict)  # the JSON object around the rows
    repeated: set[str] = field(default_factory=set)  # names that head more than one column


def plain_name(name: str) -> str:
    """A column's name with its case, padding and kind of separator ignored."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def load(source: Input, reading: Reading, expected: set[str]) -> Sheet:
    """`expected` has plain names of columns, by which the header is told from a title above it."""
    if not isinstance(source, str | os.PathLike):
        return _from_python(source)
    path = os.fspath(source)
    name, raw, notes = "stdin" if path == "-" else path, read_bytes(path), list[str]()
    if raw[:4] == b"PK\x03\x04":
        return _from_grid(name, _best_sheet(raw, name, reading.sheet, expected), expected, ragged=True)
    if raw[:4] in (b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF", b"SQLi"):
        raise InputError(f"{name} is in a format that cannot be read. Save it as CSV, JSON or xlsx.")
    text = text_of(raw, name, reading.encoding, notes)
    if not text.strip():
        raise InputError(f"{name} is empty. Check the step that made it.")
    is_json = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name.lower()) or re.match(r'\s*(\{\s*"|\[\s*[{\]])', text)
    sheet = _from_json(name, text) if is_json else _from_grid(name, _delimited(name, text, expected, notes), expected)
    sheet.notes += notes
    return sheet


def from_objects(name: str, objects: Sequence[Any], numbers: Sequence[int] | None = None) -> Sheet:
    numbers = numbers or range(1, len(objects) + 1)
    keys: dict[Any, Any] = {}
    for number, item in zip(numbers, objects, strict=True):
        if not isinstance(item, Mapping):
            raise InputError(f"{name}, row {number}: a row must be an object with named fields.")
        keys.update(item)
    return Sheet(name, {str(key): [item.get(key) for item in objects] for key in keys}, numbers)


def _from_python(rows: Any) -> Sheet:
    if hasattr(rows, "notna"):  # a data frame or a series, in which NaN means an empty cell
        rows = rows.to_frame() if rows.ndim == 1 else rows
        if named := [name for name in rows.index.names if name is not None and name not in rows.columns]:
            rows = rows.reset_index(named)
        rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise InputError("give a path, a list of dicts or a pandas data frame.")
    return from_objects("rows", list(rows))


def _from_json(name: str, text: str) -> Sheet:
    decoder = json.JSONDecoder(object_pairs_hook=jsontext.unique_keys)
    values, numbers, at, line = [], [], 0, 1
    skip = re.compile(r"\s*").match
    while (start := skip(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"{name}, row {error.lineno}, column {error.colno}"
            raise InputError(f"{where}: this is not JSON ({error.msg}). Remove any comment or extra comma.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, row {line}: this JSON cannot be used: {error}.") from None
        values.append(value)
        numbers.append(line)
        line += text.count("\n", start, at)
    whole = values[0]
    if len(values) == 1 and isinstance(whole, list):
        return from_objects(name, whole)
    if len(values) == 1 and isinstance(whole, dict) and not {"id", "question", "text"} & {*map(plain_name, whole)}:
        lists = [key for key, item in whole.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
        if len(lists) == 1:
            sheet = from_objects(name, whole[lists[0]])
            sheet.envelope = whole
            return sheet
    return from_objects(name, values, numbers)


def _matches(cells: Iterable[Any], expected: set[str]) -> int:
    return len({plain_name(cell) for cell in cells if isinstance(cell, str)} & expected)


def _delimited(name: str, text: str, expected: set[str], notes: list[str]) -> list[Any]:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))
    if declared := re.match(r'"?sep=(.)"?\n', text):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        start = text[: 1 << 16]

        def fit(separator: str) -> tuple[int, int]:
            rows = list(
                islice(csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True), _HEADER_WITHIN)
            )
            best = max(rows, key=lambda row: _matches(row, expected))
            return _matches(best, expected), len(best)

        separator = max(_SEPARATORS, key=fit)
    rows: list[Any] = []
    # Spaces after a closing quote are common, and harmless; any other stray quote would swallow rows.
    for attempt in (text, re.sub(rf'" +(?=[{re.escape(separator)}\n]|\Z)', '"', text) if '" ' in text else None):
        if attempt is not None:
            rows = []
            try:
                rows.extend(csv.reader(io.StringIO(attempt), delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                continue
            if len(rows) < text.count("\n") + (not text.endswith("\n")):
                notes += _swallowed(name, rows, separator)
            return rows
    raise InputError(
        f"{name}, row {len(rows) + 1}: a quote is not closed, or text follows it. "
        'Put the whole value in quotes, with "" for a quote inside.'
    )


def _swallowed(name: str, rows: list[list[str]], separator: str) -> list[str]:
    """Two stray quotes in a column make valid CSV, in which one value holds all the rows between them.

    Real text can have that shape by chance, but hardly in every value of a file that has several lines.
    """
    long = [(number, row) for number, row in enumerate(rows, 1) if any("\n" in cell for cell in row)]
    if not long or not all(
        line.count(separator) == len(row) - 1 > 0 for _, row in long for line in separator.join(row).split("\n")
    ):
        return []
    return [
        f"Warning: {name}, row {long[0][0]}: a quoted value spans lines that look like rows of their own, "
        "and was read as one value. If they are rows, remove the stray quotes."
    ]


def _best_sheet(raw: bytes, name: str, wanted: str | None, expected: set[str]) -> list[Any]:
    from ledger.files.workbook import grids

    sheets = grids(raw, name, wanted)
    fits = {t: max((_matches(row, expected) for row in g[:_HEADER_WITHIN]), default=0) for t, g in sheets.items()}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) != 1:
        problem = f"the sheets {some(best)} fit equally well" if best else f'there is no sheet "{wanted}"'
        raise InputError(f"{name}: {problem}. Name one with --sheet.")
    return sheets[best[0]]


def _filled(row: Sequence[Any]) -> bool:
    return any(cell is not None and (not isinstance(cell, str) or cell.strip()) for cell in row)


def _from_grid(name: str, grid: list[Any], expected: set[str], ragged: bool = False) -> Sheet:
    """In a text file, a row with too few or too many cells has had its values shifted, or was cut short."""
    top = [at for at, row in enumerate(grid[:_HEADER_WITHIN]) if _filled(row)]
    if not top:
        raise InputError(f"{name} is empty. Check the step that made it.")
    at = max(top, key=lambda at: _matches(grid[at], expected))
    header = ["" if cell is None else str(cell).strip() for cell in grid[at]]
    while not header[-1]:
        header.pop()
    width, rows, numbers = len(header), [], []
    for number, row in enumerate(grid[at + 1 :], at + 2):
        if not ((row and isinstance(row[0], str) and row[0].strip()) or _filled(row)) or row == grid[at]:
            continue
        if len(row) != width:
            if _filled(row[width:]) or (len(row) < width and not ragged):
                advice = "Give every column a name and every row each cell, and quote a value that holds the separator."
                raise InputError(
                    f"{name}, row {number}: {count(len(row), 'cell')} under {width} column names. {advice}"
                )
            row = [*row[:width], *[None] * (width - len(row))]
        rows.append(row)
        numbers.append(number)
    sheet = Sheet(name, {}, numbers)
    for position, (title, cells) in enumerate(
        zip(header, zip(*rows, strict=True) if rows else [()] * width, strict=True)
    ):
        if title in sheet.columns:
            sheet.repeated.add(title)
        elif title or _filled(cells):
            sheet.columns[title or f"column {position + 1}"] = list(cells)
    if at != top[0]:
        sheet.notes.append(f"Took row {at + 1} of {name} as the header, and ignored what is above it.")
    return sheet
