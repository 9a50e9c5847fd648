"""The cells of a CSV file, whatever its separator."""

import csv
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from ledger.files import limits
from ledger.files.sheet import HEADER_WITHIN, header_fit
from ledger.kernel.errors import InputError
from ledger.results import Notes

Grid = list[list[str]]

_SEPARATORS = ",;\t|"
_SAMPLE = 64 * 1024  # characters, in which to look for the header
_LIMIT_LOCK = threading.Lock()


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module has one limit for the whole process, so the host program's is put back."""
    with _LIMIT_LOCK:
        before = csv.field_size_limit()
        csv.field_size_limit(max(before, limits.MAX_ROW))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def grid(name: str, text: str, expected: set[str], notes: Notes) -> tuple[Grid, str]:
    """The rows, and their separator."""
    with _long_cells():
        if declared := re.match(r'"?sep=(.)"?(?=\n)', text):  # Excel's own first line
            separator = declared[1]
            text = text[declared.end() :]  # its line end stays, and keeps the rows' numbers
        else:
            separator = max(_SEPARATORS, key=lambda separator: _fit(text[:_SAMPLE], separator, expected))
        try:
            rows = _rows(name, text, separator)
        except InputError:
            # Spaces after a closing quote are common, and harmless; any other stray quote would swallow rows.
            rows = _rows(name, re.sub(rf'" +(?=[{re.escape(separator)}\n]|\Z)', '"', text), separator)
    lines = text.removesuffix("\n").count("\n") + 1
    if len(rows) < lines:
        _warn_of_swallowed_rows(name, rows, separator, notes)
    return rows, separator


def _fit(sample: str, separator: str, expected: set[str]) -> tuple[int, int]:
    """How many expected names the likeliest header has with this separator, and then how many cells."""
    rows = islice(csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True), HEADER_WITHIN)
    header = max(rows, key=lambda row: header_fit(row, expected))
    return header_fit(header, expected), len(header)


def _rows(name: str, text: str, separator: str) -> Grid:
    rows: Grid = []
    try:
        rows.extend(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.row_too_large(f"{name}, row {len(rows) + 1}") from None
        raise InputError(
            f"{name}, row {len(rows) + 1}: a quote is not closed, or text follows it. "
            'Put the whole value in quotes, with "" for a quote inside.'
        ) from None
    return rows


def _warn_of_swallowed_rows(name: str, rows: Grid, separator: str, notes: Notes) -> None:
    """Two stray quotes in a column make valid CSV, in which one value holds all the rows between them.

    Real text can have that shape by chance, but hardly in every value of a file that has several lines.
    """
    spanning = {number: row for number, row in enumerate(rows, 1) if any("\n" in cell for cell in row)}
    if spanning and all(_looks_like_several_rows(row, separator) for row in spanning.values()):
        notes.warn(
            f"{name}, row {min(spanning)}: a quoted value spans lines that look like rows of their own, "
            "and was read as one value. If they are rows, remove the stray quotes."
        )


def _looks_like_several_rows(row: list[str], separator: str) -> bool:
    lines = separator.join(row).split("\n")
    return len(row) > 1 and all(line.count(separator) == len(row) - 1 for line in lines)
