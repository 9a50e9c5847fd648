"""JSON Lines and lists of objects, parsed a batch at a time, and the other layouts that programs and pandas write.

One document may be an object with just one list of objects inside, or a list of lists that begins with its header, as
the Wayback Machine's index does. It may be any layout of a data frame's `to_json` but `values`, which has no names.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from ledger.files import limits
from ledger.files.sheet import (
    HEADER_WITHIN,
    BadRow,
    Header,
    Sheet,
    from_objects,
    header_score,
    in_batches,
    normalize_name,
)
from ledger.kernel import jsontext
from ledger.kernel.errors import InputError

_DECODER = json.JSONDecoder(object_pairs_hook=jsontext.unique_keys)
_NOT_SPACE = re.compile(r"\S")
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*(?=\{)")
_AFTER_AN_ITEM = re.compile(r"[ \t\n]*(?:(?P<end>\])|,[ \t\n]*)?")
_SAMPLE_LINES = 20  # by which JSON Lines is told from one document
_INDEX = "index"  # the column for a data frame's index


def is_json(name: str, head: str) -> bool:
    """Return whether a file is JSON or JSON Lines, by its name or by how it begins."""
    if re.search(r"\.(json|jsonl|ndjson)(\.gz|\.zip)?$", name.lower()):
        return True
    return re.match(r'\s*(\{\s*"|\[\s*([{\]]|\[\s*"))', head) is not None


def read(name: str, head: str, rest: Iterable[str], expected: set[str], rows_path: str | None) -> Iterator[Sheet]:
    """Yield the rows in batches. The text is `head`, and then more blocks of whole lines."""
    blocks = chain([head], rest)
    if _is_json_lines(head):
        first_line = 1
        for text in _whole_objects(blocks):
            yield from _with_row_sizes_checked(_from_lines(name, text, first_line), text)
            first_line += text.count("\n")
    else:
        text = "".join(blocks)
        yield from _with_row_sizes_checked(_from_document(name, text, expected, rows_path), text)


def _with_row_sizes_checked(batches: Iterable[Sheet], text: str) -> Iterator[Sheet]:
    for batch in batches:
        if len(text) > limits.MAX_ROW:
            batch.check_row_sizes()
        yield batch


class _Value(NamedTuple):
    number: int  # the line on which it begins, or its place in a list
    content: Any


def _sheet_of(name: str, values: list[_Value]) -> Sheet:
    return from_objects(name, [value.content for value in values], [value.number for value in values])


def _values_in(name: str, text: str, first_line: int = 1) -> Iterator[_Value]:
    """Yield the JSON values that follow one another in the text."""
    line = first_line
    end = 0
    while match := _NOT_SPACE.search(text, end):
        start = match.start()
        line += text.count("\n", end, start)
        try:
            content, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _not_json(name, error, first_line, line) from None
        yield _Value(line, content)
        line += text.count("\n", start, end)


def _items_in(name: str, text: str, start: int) -> Iterator[_Value]:
    """Yield the items of the list that the text holds. `start` is where the first begins."""
    number = 0
    while True:
        number += 1
        try:
            content, end = _DECODER.raw_decode(text, start)
            after = _AFTER_AN_ITEM.match(text, end)
            assert after, "the pattern matches nothing too"
            start = after.end()
            if not after[0].strip():
                raise json.JSONDecodeError("Expecting ',' delimiter", text, start)
            if after["end"] and (extra := _NOT_SPACE.search(text, start)):
                raise json.JSONDecodeError("Extra data", text, extra.start())
        except (ValueError, RecursionError) as error:
            raise _not_json(name, error, 1, number) from None
        yield _Value(number, content)
        if after["end"]:
            return


def _not_json(name: str, error: Exception, first_line: int, row: int) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        where = f"{name}, row {first_line + error.lineno - 1}, column {error.colno}"
        return InputError(f"{where}: this is not JSON ({error.msg}). Remove any comment or extra comma.")
    return InputError(f"{name}, row {row}: this JSON cannot be used: {error}.")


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
    """Yield the same text, cut before a line that begins an object, since an object may take several lines."""
    unfinished: list[str] = []
    for block in blocks:
        start = f"\n{block}".find("\n{")
        if start < 0 and sum(map(len, unfinished)) > limits.MIB:  # these lines are no object, then
            start = 0
        if unfinished and start >= 0:
            yield "".join([*unfinished, block[:start]])
            unfinished = [block[start:]]
        else:
            unfinished.append(block)
    yield "".join(unfinished)


def _from_lines(name: str, text: str, first_line: int) -> Iterator[Sheet]:
    try:
        values = list(_values_in(name, text, first_line))
    except InputError:
        yield from _line_by_line(name, text, first_line)
    else:
        yield from (_sheet_of(name, batch) for batch in in_batches(values))


def _line_by_line(name: str, text: str, first_line: int) -> Iterator[Sheet]:
    """Some line is broken. Each is parsed alone, so that it spoils no other."""
    for lines in in_batches(enumerate(text.split("\n"), first_line)):
        values = []
        broken = []
        for number, line in lines:
            try:
                values += list(_values_in(name, line, first_line=number))
            except InputError as error:
                broken.append(BadRow(number, error))
        sheet = _sheet_of(name, values)
        sheet.malformed = sorted(sheet.malformed + broken, key=lambda row: row.number)
        yield sheet


# One document


def _from_document(name: str, text: str, expected: set[str], rows_path: str | None) -> Iterator[Sheet]:
    """Yield the rows that a JSON value holds. Of a series of values, as jq prints them, each is one row."""
    if opening := _LIST_OF_OBJECTS.match(text):
        rows = _items_in(name, text, opening.end())
    else:
        values = _values_in(name, text)
        first = list(islice(values, 2))
        if len(first) == 1 and (sheet := _rows_of(name, first[0].content, expected, rows_path)):
            yield sheet
            return
        rows = chain(first, values)
    for batch in in_batches(rows):
        yield _sheet_of(name, batch)


def _rows_of(name: str, document: Any, expected: set[str], rows_path: str | None) -> Sheet | None:
    """Return the rows that a file's only value holds, or None if it is a row itself."""
    if isinstance(document, list):
        if document and all(isinstance(row, list) for row in document) and header_score(document[0], expected):
            header = Header(name, enumerate(document[:HEADER_WITHIN], 1), expected)
            return header.sheet_of(enumerate(document, 1), rows_may_be_short=False)
        return from_objects(name, document)
    if isinstance(document, dict) and document:
        steps = [] if rows_path is None else rows_path.split(".")
        if not steps or steps[0] not in document:
            return _rows_inside(name, document, expected)
        if _is_data_frame(document) and document[steps[0]].keys().isdisjoint(steps[1:]):
            return _from_columns_by_key(name, document)
    return None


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
