"""The rows of a JSON or JSON Lines text, in any of the layouts that programs and pandas write."""

import json
import re
from contextlib import suppress
from typing import Any

from ledger.files.sheet import Fault, Sheet, from_grid, from_objects, header_fit, plain_name
from ledger.kernel import jsontext
from ledger.kernel.errors import InputError

_DECODER = json.JSONDecoder(object_pairs_hook=jsontext.unique_keys)
_NOT_SPACE = re.compile(r"\S")
_SAMPLE = 20  # lines, by which JSON Lines is told from one broken document
_INDEX = "index"  # the column for a data frame's index


def is_json(name: str, text: str) -> bool:
    """By the file's name, or by how it begins."""
    if re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name.lower()):
        return True
    return re.match(r'\s*(\{\s*"|\[\s*([{\]]|\[\s*"))', text) is not None


def read_lines(name: str, text: str, first_line: int) -> Sheet:
    """A part of a file that is known to be JSON Lines."""
    try:
        values, lines = _values(name, text, first_line)
    except InputError:
        return _line_by_line(name, text, first_line)
    return from_objects(name, values, lines)


def read(name: str, text: str, expected: set[str], rows_path: str | None) -> Sheet:
    try:
        values, lines = _values(name, text)
    except InputError:
        if is_json_lines(text):
            return _line_by_line(name, text)
        raise
    whole = values[0] if len(values) == 1 else None
    if isinstance(whole, list):
        if whole and all(isinstance(row, list) for row in whole) and header_fit(whole[0], expected):
            return from_grid(name, enumerate(whole, 1), expected, rows_may_be_short=False)
        return from_objects(name, whole)
    if isinstance(whole, dict) and whole:
        steps = [] if rows_path is None else rows_path.split(".")
        if not steps or steps[0] not in whole:
            if sheet := _inside(name, whole, expected):
                return sheet
        elif _is_a_frame(whole) and whole[steps[0]].keys().isdisjoint(steps[1:]):
            return _from_columns_by_key(name, whole)
    return from_objects(name, values, lines)


def _inside(name: str, whole: dict[str, Any], expected: set[str]) -> Sheet | None:
    """The rows that one object holds, unless it is a row itself."""
    parts = list(whole.values())
    if not any(plain_name(key) in ("id", "question", "text") for key in whole):
        lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
        if len(lists) == 1 and not _are_columns(whole, expected):
            sheet = from_objects(name, lists[0])
            sheet.envelope = whole
            return sheet
    if all(isinstance(part, dict) for part in parts):
        return _from_objects_by_key(name, whole, expected)
    if _is_split(whole):
        rows = [dict(zip(whole["columns"], row, strict=True)) for row in whole["data"]]
        return _with_index(from_objects(name, rows), whole.get("index", []))
    if _are_columns(whole, expected):
        return Sheet(name, dict(whole), range(1, len(parts[0]) + 1))
    return None


def _from_objects_by_key(name: str, whole: dict[str, dict[str, Any]], expected: set[str]) -> Sheet | None:
    """pandas writes an object for each column by default, and can write one for each row. The names show which."""
    first = next(iter(whole.values()))
    starts_of_paths = {path.partition(".")[0] for path in expected if "." in path}
    if header_fit(whole, starts_of_paths) > 0 and not all(key.isdecimal() for key in first):
        return None  # it is one row, whose fields --map finds inside these objects
    if header_fit(first, expected) > header_fit(whole, expected):
        return _with_index(from_objects(name, list(whole.values())), list(whole))
    if header_fit(whole, expected | starts_of_paths) == 0:
        return None
    return _from_columns_by_key(name, whole)


def _is_a_frame(whole: dict[str, Any]) -> bool:
    """An object for each column, and all with the same keys."""
    parts = list(whole.values())
    return len(parts) > 1 and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts)


def _from_columns_by_key(name: str, whole: dict[str, dict[str, Any]]) -> Sheet:
    rows: dict[str, dict[str, Any]] = {}
    for title, column in whole.items():
        for key, cell in column.items():
            rows.setdefault(key, {})[title] = cell
    return _with_index(from_objects(name, list(rows.values())), list(rows))


def _is_split(whole: dict[str, Any]) -> bool:
    """pandas' name for a list of column names beside a list of rows."""
    titles, rows = whole.get("columns"), whole.get("data")
    if not isinstance(titles, list) or not isinstance(rows, list):
        return False
    if not all(isinstance(title, str | int) for title in titles) or len(set(titles)) < len(titles):
        return False
    return all(isinstance(row, list) and len(row) == len(titles) for row in rows)


def _are_columns(whole: dict[str, Any], expected: set[str]) -> bool:
    """Lists of one length, under the names of fields."""
    parts = list(whole.values())
    if header_fit(whole, expected) < 2:
        return False
    return all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts)


def _with_index(sheet: Sheet, index: Any) -> Sheet:
    """An index that only counts the rows is no column."""
    if isinstance(index, list) and len(index) == len(sheet.numbers):
        only_counts = all(str(key) == str(at) for at, key in enumerate(index))
        if not only_counts:
            sheet.columns.setdefault(_INDEX, index)
    return sheet


def is_json_lines(text: str) -> bool:
    """At least half of the first lines are each a whole object."""
    lines = [line for line in text.split("\n", _SAMPLE)[:_SAMPLE] if line.strip()]
    objects = 0
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(line), dict):
                objects += 1
    return objects >= max(len(lines) / 2, 1)


def _line_by_line(name: str, text: str, first_line: int = 1) -> Sheet:
    """Slower, but a line that is no JSON then spoils no other."""
    values = []
    lines = []
    faults = []
    for number, line in enumerate(text.split("\n"), first_line):
        try:
            on_line, _ = _values(name, line, first_line=number)
        except InputError as error:
            faults.append(Fault(number, error))
        else:
            values += on_line
            lines += [number for _ in on_line]
    sheet = from_objects(name, values, lines)
    sheet.faults = sorted(sheet.faults + faults, key=lambda fault: fault.number)
    return sheet


def _values(name: str, text: str, first_line: int = 1) -> tuple[list[Any], list[int]]:
    """The JSON values that follow one another in a text, and the line on which each begins."""
    values = []
    lines = []
    line = first_line
    end = 0
    while match := _NOT_SPACE.search(text, end):
        start = match.start()
        line += text.count("\n", end, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"{name}, row {first_line + error.lineno - 1}, column {error.colno}"
            raise InputError(f"{where}: this is not JSON ({error.msg}). Remove any comment or extra comma.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, row {line}: this JSON cannot be used: {error}.") from None
        values.append(value)
        lines.append(line)
        line += text.count("\n", start, end)
    return values, lines
