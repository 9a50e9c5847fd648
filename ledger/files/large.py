"""A large CSV or JSON Lines file, as sheets of a few megabytes each. Rows keep their numbers in the file.

Each part is cut at the end of a row, and is then read as any small file would be.
"""

import os
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain, count

from ledger.files import delimited, json_rows, limits, signatures
from ledger.files.decode import decoded, pieces_of
from ledger.files.options import Reading
from ledger.files.sheet import HEADER_WITHIN, Sheet, from_grid, header_fit
from ledger.kernel.errors import InputError
from ledger.results import Notes

PART_SIZE = 4 * limits.MIB


class MustBeReadWhole(Exception):
    """The file is small, or of another kind. Or a part has a flaw that only the whole file can explain."""


def sheets_of(path: str, reading: Reading, expected: set[str]) -> Iterator[Sheet]:
    """The last one has the hash of the file."""
    if not os.path.isfile(path) or reading.rows or reading.sheet:
        raise MustBeReadWhole
    rest = b""
    reader = None
    digest = sha256()
    try:
        for piece in pieces_of(path):
            digest.update(piece)
            rest += piece
            if len(rest) < PART_SIZE:
                continue
            reader = reader or _PartReader(path, rest, reading, expected)
            if end := reader.end_of_last_row(rest):
                yield reader.read(rest[:end])
                rest = rest[end:]
            elif len(rest) > limits.MAX_ROW // 2:  # well before a row could be over its limit
                raise MustBeReadWhole
        if reader is None:
            raise MustBeReadWhole
        last = reader.read(rest)
    except InputError:
        raise MustBeReadWhole from None
    last.sha256 = digest.hexdigest()
    yield last


class _PartReader:
    def __init__(self, name: str, start: bytes, reading: Reading, expected: set[str]) -> None:
        self._name = name
        self._encoding = reading.encoding
        self._expected = expected
        self._encodings: set[str] = set()  # in which its parts were read, but for those that are plain ASCII
        self._rows_before = 0  # but for a CSV file's header
        self._header = b""  # of CSV. It is put before each part but the first

        lines = start[: start.rfind(b"\n") + 1]
        if b"\0" in lines or not lines:  # as a workbook has, or text in which a line end is not one byte
            raise MustBeReadWhole
        signatures.require_no_other_format(lines, name)
        text = decoded(lines, name, self._encoding, Notes()).text
        self._is_json = json_rows.is_json(name, text)
        if self._is_json and not json_rows.is_json_lines(text):
            raise MustBeReadWhole

    def end_of_last_row(self, raw: bytes) -> int:
        """Or 0. A stray quote can mislead this, but the part then ends in an open quote, and cannot be read."""
        if self._is_json:
            return raw.rfind(b"\n{") + 1
        end = raw.rfind(b"\n")
        quotes = raw.count(b'"', 0, end)
        while quotes % 2 == 1 and end > 0:
            earlier = raw.rfind(b"\n", 0, end)
            quotes -= raw.count(b'"', earlier + 1, end)
            end = earlier
        return end + 1

    def read(self, raw: bytes) -> Sheet:
        notes = Notes()
        part = self._header + raw
        text, encoding = decoded(part, self._name, self._encoding, notes)
        if not part.isascii():
            self._encodings.add(encoding)
        if len(self._encodings) > 1:
            raise MustBeReadWhole
        if self._is_json:
            sheet = json_rows.read_lines(self._name, text, first_line=self._rows_before + 1)
            self._rows_before += text.count("\n")
        else:
            sheet = self._from_csv(text)
            self._header = self._header or _first_line(raw)
        sheet.notes += notes
        return sheet

    def _from_csv(self, text: str) -> Sheet:
        doubts = Notes()
        grid, separator = delimited.grid(self._name, text, self._expected, doubts)
        header = grid[0]
        if doubts or any("\n" in title for title in header):
            raise MustBeReadWhole
        if not self._header:
            best_fit = max(header_fit(row, self._expected) for row in grid[:HEADER_WITHIN])
            if best_fit == 0 or header_fit(header, self._expected) < best_fit:
                raise MustBeReadWhole
        numbers = chain([1], count(self._rows_before + 2))
        sheet = from_grid(self._name, zip(numbers, grid, strict=False), self._expected, rows_may_be_short=False)
        sheet.separator = separator
        self._rows_before += len(grid) - 1
        return sheet


def _first_line(raw: bytes) -> bytes:
    line = raw[: raw.index(b"\n") + 1]
    if len(line.splitlines()) > 1:  # a lone CR ends a line too
        raise MustBeReadWhole
    return line
