"""CSV, JSON, JSON Lines, xlsx and a caller's own rows, each brought to a `Sheet`."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from ledger import jsontext
from ledger.errors import InputError
from ledger.files import delimited
from ledger.files.decode import read_bytes, text_of
from ledger.files.options import Reading
from ledger.files.sheet import HEADER_WITHIN, Grid, Sheet, empty_file, from_grid, from_objects, header_fit, plain_name
from ledger.results import Notes
from ledger.text import some

Input = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_ZIP = b"PK\x03\x04"  # which an xlsx workbook is
_UNREADABLE = (b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF", b"SQLi")  # how old Excel, Parquet, PDF and SQLite files begin
_NOT_SPACE = re.compile(r"\S")


def load(source: Input, reading: Reading, expected: set[str]) -> Sheet:
    """`expected` has plain names of columns, by which the header is told from a title above it."""
    if not isinstance(source, str | os.PathLike):
        return _from_python(source)
    path = os.fspath(source)
    name = "stdin" if path == "-" else path
    raw = read_bytes(path)
    sheet = _from_bytes(name, raw, reading, expected)
    sheet.sha256 = sha256(raw).hexdigest()
    return sheet


def _from_bytes(name: str, raw: bytes, reading: Reading, expected: set[str]) -> Sheet:
    if raw.startswith(_ZIP):
        return from_grid(name, _best_sheet(raw, name, reading.sheet, expected), expected, rows_may_be_short=True)
    if raw.startswith(_UNREADABLE):
        raise InputError(f"{name} is in a format that cannot be read. Save it as CSV, JSON or xlsx.")
    notes = Notes()
    text = text_of(raw, name, reading.encoding, notes)
    if not text.strip():
        raise empty_file(name)
    if re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name.lower()) or re.match(r'\s*(\{\s*"|\[\s*[{\]])', text):
        sheet = _from_json(name, text)
    else:
        grid, separator = delimited.grid(name, text, expected, notes)
        sheet = from_grid(name, grid, expected, rows_may_be_short=False)
        sheet.separator = separator
    sheet.notes += notes
    return sheet


def _from_python(rows: Any) -> Sheet:
    if hasattr(rows, "notna"):  # a data frame or a series, in which NaN means an empty cell
        frame = rows.to_frame() if rows.ndim == 1 else rows
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise InputError("give a path, a list of dicts or a pandas data frame.")
    return from_objects("rows", list(rows))


def _from_json(name: str, text: str) -> Sheet:
    """The rows are a list, or the one list of objects inside an object, or else the file's values themselves."""
    values, lines = _json_values(name, text)
    whole = values[0] if len(values) == 1 else None
    if isinstance(whole, list):
        return from_objects(name, whole)
    if isinstance(whole, dict) and not _looks_like_a_row(whole):
        lists = [item for item in whole.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
        if len(lists) == 1:
            sheet = from_objects(name, lists[0])
            sheet.envelope = whole
            return sheet
    return from_objects(name, values, lines)


def _looks_like_a_row(value: dict[str, Any]) -> bool:
    return any(plain_name(key) in ("id", "question", "text") for key in value)


def _json_values(name: str, text: str) -> tuple[list[Any], list[int]]:
    """The JSON values that follow one another in a text, and the line on which each begins."""
    decoder = json.JSONDecoder(object_pairs_hook=jsontext.unique_keys)
    values = []
    lines = []
    line = 1
    end = 0
    while match := _NOT_SPACE.search(text, end):
        start = match.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"{name}, row {error.lineno}, column {error.colno}"
            raise InputError(f"{where}: this is not JSON ({error.msg}). Remove any comment or extra comma.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, row {line}: this JSON cannot be used: {error}.") from None
        values.append(value)
        lines.append(line)
        line += text.count("\n", start, end)
    return values, lines


def _best_sheet(raw: bytes, name: str, wanted: str | None, expected: set[str]) -> Grid:
    from ledger.files.workbook import grids  # openpyxl is slow to load

    sheets = grids(raw, name, wanted)
    if not sheets:
        raise InputError(f'{name}: there is no sheet "{wanted}". Name one with --sheet.')
    fits = {}
    for title, grid in sheets.items():
        fits[title] = max((header_fit(row, expected) for row in grid[:HEADER_WITHIN]), default=0)
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(f"{name}: the sheets {some(best)} fit equally well. Name one with --sheet.")
    return sheets[best[0]]
