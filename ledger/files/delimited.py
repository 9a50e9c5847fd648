"""CSV files, with any of the usual separators, parsed a batch of rows at a time."""

import csv
import io
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from ledger.files import limits
from ledger.files.sheet import BATCH_ROWS, HEADER_WITHIN, Header, NumberedRow, Sheet, empty_file, header_score
from ledger.kernel.errors import InputError
from ledger.results import Notes

BATCH_SIZE = limits.MIB  # characters
_SEPARATORS = ",;\t|"
_SAMPLE_SIZE = 64 * 1024  # characters, in which to look for the header
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?(?=\n)')  # Excel's own first line
_QUOTED = re.compile(r'"[^"]*+"?')
_FIELD_LIMIT_LOCK = threading.Lock()


def read(name: str, head: str, rest: Iterable[str], expected: set[str], notes: Notes) -> Iterator[Sheet]:
    """Yield the rows in batches. The text is `head`, which has the header, and then more blocks of whole lines."""
    if declared := _SEPARATOR_LINE.match(head):
        separator = declared[1]
        head = head[declared.end() :]  # its line end stays, and keeps the rows' numbers
    else:
        separator = max(_SEPARATORS, key=lambda separator: _separator_score(head, separator, expected))

    parser = _Parser(name, chain([head], rest), separator)
    header = None
    while rows := parser.next_batch():
        header = header or Header(name, rows[:HEADER_WITHIN], expected)
        batch = header.sheet_of(rows, rows_may_be_short=False)
        batch.separator = separator
        if parser.batch_size > limits.MAX_ROW:
            batch.check_row_sizes()
        yield batch
    if header is None:
        raise empty_file(name)
    parser.warn_of_swallowed_rows(notes)


def _separator_score(head: str, separator: str, expected: set[str]) -> tuple[int, int]:
    """Return how many expected names the likeliest header has with this separator, and then how many cells."""
    rows = csv.reader(io.StringIO(head[:_SAMPLE_SIZE]), delimiter=separator, skipinitialspace=True)
    with _long_fields():
        header = max(islice(rows, HEADER_WITHIN), key=lambda row: header_score(row, expected))
    return header_score(header, expected), len(header)


@contextmanager
def _long_fields() -> Iterator[None]:
    """Raise the csv module's limit on a field. It is one for the whole process, so the host program's is put back."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit()
        csv.field_size_limit(max(before, limits.MAX_ROW))
        try:
            yield
        finally:
            csv.field_size_limit(before)


class _Parser:
    """A `csv.reader` that refuses stray quotes.

    Strict mode would do that, but it also refuses a space after a closing quote, which is common and harmless. Without
    it, an unclosed quote swallows the rows after it in silence. So the quotes in each row's text are checked here.
    """

    def __init__(self, name: str, blocks: Iterable[str], separator: str) -> None:
        self._name = name
        self._separator = separator
        self._starts_of_blank_rows = f' \t\n"{separator}'
        gap = re.escape(f" \t{separator}")
        self._blank_rows = re.compile(rf'[{gap}\n]*\n|(?:""(?:[{gap}]++"")*+[{gap}]*+\n)++')
        self._lines_of_row: list[str] = []  # that the reader has taken since its last row
        self._columns_of_row = 1  # in those, where they had to be counted
        self._reader = csv.reader(self._lines(blocks), delimiter=separator, skipinitialspace=True)
        field = rf' *+(?:"(?:[^"]++|"")*+" *+|(?!")[^{re.escape(separator)}\n]*+)'
        self._well_quoted = re.compile(rf"{field}(?:{re.escape(separator)}{field})*+\n?")
        self._number = 0  # of the last row that was read
        self.batch_size = 0  # of the last batch, in characters
        self._first_multiline: int | None = None
        self._all_multiline_look_like_rows = True

    def _lines(self, blocks: Iterable[str]) -> Iterator[str]:
        """Yield the text for the reader. A small file can hold millions of lines, so some are taken in one step."""
        for block in blocks:
            start = 0
            while start < len(block):
                is_in_quotes = len(self._lines_of_row) > 0  # the reader asks for more of a row for no other reason
                if is_in_quotes:  # all up to the next quote belongs to one value
                    end = block.find("\n", block.find('"', start)) + 1 or len(block)
                elif block[start] in self._starts_of_blank_rows and (blank := self._blank_rows.match(block, start)):
                    self._number += block.count("\n", start, blank.end())
                    start = blank.end()
                    continue
                else:
                    end = block.find("\n", start) + 1 or len(block)
                line = block[start:end]
                if is_in_quotes or len(line) >= limits.MAX_COLUMNS:
                    self._count_columns(f'"{line}' if is_in_quotes else line)
                self._lines_of_row.append(line)
                yield line
                start = end

    def _count_columns(self, line: str) -> None:
        """Refuse a row with too many cells, before the reader makes an object of each."""
        self._columns_of_row += _QUOTED.sub("", line).count(self._separator)
        limits.check_columns(f"{self._name}, row {self._number + 1}", self._columns_of_row)

    def next_batch(self) -> list[NumberedRow]:
        """Return the next rows, or none at the end. The first batch has every row that could be the header."""
        rows = []
        self.batch_size = 0
        try:
            with _long_fields():
                for row in self._reader:
                    self._number += 1
                    self._check(row)
                    rows.append((self._number, row))
                    if (self.batch_size >= BATCH_SIZE or len(rows) >= BATCH_ROWS) and self._number >= HEADER_WITHIN:
                        break
        except csv.Error:  # outside strict mode, and with plain line ends, only a field's length is an error
            raise limits.row_too_large(f"{self._name}, row {self._number + 1}") from None
        return rows

    def _check(self, row: list[str]) -> None:
        if len(self._lines_of_row) > 1:  # the first may have been too short to be counted
            limits.check_columns(f"{self._name}, row {self._number}", len(row))
        text = "".join(self._lines_of_row)
        self.batch_size += len(text)
        if '"' in text and not self._well_quoted.fullmatch(text):
            raise InputError(
                f"{self._name}, row {self._number}: a quote is not closed, or text follows it. "
                'Put the whole value in quotes, with "" for a quote inside.'
            )
        if len(self._lines_of_row) > 1 and self._all_multiline_look_like_rows:
            self._first_multiline = self._first_multiline or self._number
            self._all_multiline_look_like_rows = self._looks_like_several_rows(row)
        self._lines_of_row.clear()
        self._columns_of_row = 1

    def _looks_like_several_rows(self, row: list[str]) -> bool:
        lines = self._separator.join(row).split("\n")
        return len(row) > 1 and all(line.count(self._separator) == len(row) - 1 for line in lines)

    def warn_of_swallowed_rows(self, notes: Notes) -> None:
        """Two stray quotes in a column make valid CSV, in which one value holds all the rows between them.

        Real text can have that shape by chance, but hardly in every value of a file that has several lines.
        """
        if self._first_multiline and self._all_multiline_look_like_rows:
            notes.warn(
                f"{self._name}, row {self._first_multiline}: a quoted value spans lines that look like rows of their "
                "own, and was read as one value. If they are rows, remove the stray quotes."
            )
