"""JSON Lines, parsed a batch at a time, and JSON in any of the layouts that programs and pandas write."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from ledger.files import limits
from ledger.files.sheet import BadRow, Sheet, from_grid, from_objects, header_score, normalize_name
from ledger.kernel import jsontext
from ledger.kernel.errors import InputError

_DECODER = json.JSONDecoder(object_pairs_hook=jsontext.unique_keys)
_NOT_SPACE = re.compile(r"\S")
_SAMPLE_LINES = 20  # by which JSON Lines is told from one document
_INDEX = "index"  # the column for a data frame's index


def is_json(name: str, head: str) -> bool:
    """Return whether a file is JSON or JSON Lines, by its name or by how it begins."""
    if re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", name.lower()):
        return True
    return re.match(r'\s*(\{\s*"|\[\s*([{\]]|\[\s*"))', head) is not None


def read(name: str, head: str, rest: Iterable[str], expected: set[str], rows_path: str | None) -> Iterator[Sheet]:
    """Yield JSON Lines in batches, and other JSON in one. The text is `head`, and then more blocks of whole lines."""
    blocks = chain([head], rest)
    if _is_json_lines(head):
        first_line = 1
        for text in _whole_objects(blocks):
            yield _with_row_sizes_checked(_from_lines(name, text, first_line), text)
            first_line += text.count("\n")
    else:
        text = "".join(blocks)
        yield _with_row_sizes_checked(_from_document(name, text, expected, rows_path), text)


def _with_row_sizes_checked(sheet: Sheet, text: str) -> Sheet:
    if len(text) > limits.MAX_ROW:
        sheet.check_row_sizes()
    return sheet


def _parse_values(name: str, text: str, first_line: int = 1) -> tuple[list[Any], list[int]]:
    """Return the JSON values that follow one another in the text, and the line on which each begins."""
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


# JSON Lines


def _is_json_lines(head: str) -> bool:
    """Return whether the text has several lines, and at least half of the first ones are each a whole object."""
    lines = [line for line in head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    if len(lines) < 2 or lines[0].rstrip().endswith("["):  # a list can have its commas on lines of their own
        return False
    objects = 0
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(line), dict):
                objects += 1
    return objects >= len(lines) / 2


def _whole_objects(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the same text, cut only before a line that begins an object, since an object may take several lines."""
    unfinished: list[str] = []
    for block in blocks:
        start = f"\n{block}".find("\n{")
        if unfinished and start >= 0:
            yield "".join([*unfinished, block[:start]])
            unfinished = [block[start:]]
        else:
            unfinished.append(block)
    yield "".join(unfinished)


def _from_lines(name: str, text: str, first_line: int) -> Sheet:
    with suppress(InputError):
        return from_objects(name, *_parse_values(name, text, first_line))

    # Some line is broken. Each is parsed alone, so that it spoils no other.
    values = []
    numbers = []
    broken = []
    for number, line in enumerate(text.split("\n"), first_line):
        try:
            on_line, _ = _parse_values(name, line, first_line=number)
        except InputError as error:
            broken.append(BadRow(number, error))
        else:
            values += on_line
            numbers += [number for _ in on_line]
    sheet = from_objects(name, values, numbers)
    sheet.malformed = sorted(sheet.malformed + broken, key=lambda row: row.number)
    return sheet


# One document


def _from_document(name: str, text: str, expected: set[str], rows_path: str | None) -> Sheet:
    """Return the rows that a JSON value holds. Of a series of values, as jq prints them, each is one row."""
    values, lines = _parse_values(name, text)
    document = values[0] if len(values) == 1 else None
    if isinstance(document, list):
        if document and all(isinstance(row, list) for row in document) and header_score(document[0], expected):
            return from_grid(name, enumerate(document, 1), expected, rows_may_be_short=False)
        return from_objects(name, document)
    if isinstance(document, dict) and document:
        steps = [] if rows_path is None else rows_path.split(".")
        if not steps or steps[0] not in document:
            if sheet := _rows_inside(name, document, expected):
                return sheet
        elif _is_data_frame(document) and document[steps[0]].keys().isdisjoint(steps[1:]):
            return _from_columns_by_key(name, document)
    return from_objects(name, values, lines)


def _rows_inside(name: str, document: dict[str, Any], expected: set[str]) -> Sheet | None:
    """Return the rows that one object holds, or None if it is a row itself."""
    members = list(document.values())
    if not any(normalize_name(key) in ("id", "question", "text") for key in document):
        lists = [member for member in members if isinstance(member, list) and member and isinstance(member[0], dict)]
        if len(lists) == 1 and not _has_columns_as_lists(document, expected):
            sheet = from_objects(name, lists[0])
            sheet.envelope = document
            return sheet
    if all(isinstance(member, dict) for member in members):
        return _from_objects_by_key(name, document, expected)
    if _is_pandas_split(document):
        rows = [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        return _with_index(from_objects(name, rows), document.get("index", []))
    if _has_columns_as_lists(document, expected):
        return Sheet(name, dict(document), list(range(1, len(members[0]) + 1)))
    return None


def _from_objects_by_key(name: str, document: dict[str, dict[str, Any]], expected: set[str]) -> Sheet | None:
    """pandas writes an object for each column by default, and can write one for each row. The names show which."""
    first = next(iter(document.values()))
    starts_of_paths = {path.partition(".")[0] for path in expected if "." in path}
    if header_score(document, starts_of_paths) > 0 and not all(key.isdecimal() for key in first):
        return None  # it is one row, whose fields --map finds inside these objects
    if header_score(first, expected) > header_score(document, expected):
        return _with_index(from_objects(name, list(document.values())), list(document))
    if header_score(document, expected | starts_of_paths) == 0:
        return None
    return _from_columns_by_key(name, document)


def _from_columns_by_key(name: str, document: dict[str, dict[str, Any]]) -> Sheet:
    rows: dict[str, dict[str, Any]] = {}
    for title, column in document.items():
        for key, cell in column.items():
            rows.setdefault(key, {})[title] = cell
    return _with_index(from_objects(name, list(rows.values())), list(rows))


def _is_data_frame(document: dict[str, Any]) -> bool:
    """Return whether it has an object for each column, and all with the same keys."""
    members = list(document.values())
    return len(members) > 1 and all(isinstance(each, dict) and each.keys() == members[0].keys() for each in members)


def _is_pandas_split(document: dict[str, Any]) -> bool:
    """Return whether it has pandas' layout "split": a list of column names beside a list of rows."""
    titles, rows = document.get("columns"), document.get("data")
    if not isinstance(titles, list) or not isinstance(rows, list):
        return False
    if not all(isinstance(title, str | int) for title in titles) or len(set(titles)) < len(titles):
        return False
    return all(isinstance(row, list) and len(row) == len(titles) for row in rows)


def _has_columns_as_lists(document: dict[str, Any], expected: set[str]) -> bool:
    """Return whether it has lists of one length, under the names of fields."""
    members = list(document.values())
    if header_score(document, expected) < 2:
        return False
    return all(isinstance(member, list) and len(member) == len(members[0]) for member in members)


def _with_index(sheet: Sheet, index: Any) -> Sheet:
    """Add a data frame's index as a column, unless it only counts the rows."""
    if isinstance(index, list) and len(index) == len(sheet.numbers):
        only_counts = all(str(key) == str(position) for position, key in enumerate(index))
        if not only_counts:
            sheet.columns.setdefault(_INDEX, index)
    return sheet
