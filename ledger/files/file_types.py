"""The types of file that can be read, and the one reader that tells them apart and picks a parser."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain
from typing import Any

from ledger.files import delimited, json_rows, parquet
from ledger.files.decode import ENCODING_ADVICE, ZIP_MAGIC, UnknownEncoding, decode_chunks, display_name, read_chunks
from ledger.files.sheet import HEADER_WITHIN, Sheet, empty_file, from_objects
from ledger.kernel.errors import InputError
from ledger.results import Notes
from ledger.settings.files import Reading
from ledger.settings.model import Input

_PARQUET_MAGIC = b"PAR1"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
_MARKUP = re.compile(r"\s*<([!?]|(html|table|rss|feed)\b)", re.IGNORECASE)


def read_batches(source: Input, reading: Reading, expected: set[str]) -> Iterator[Sheet]:
    """Yield the rows of a file, or of a caller's own objects, in batches where the type of file allows that.

    `expected` has normalized column names, by which the header is told from a title above it.
    """
    if isinstance(source, str | os.PathLike):
        yield from _read_file(os.fspath(source), reading, expected)
    else:
        _refuse_unused_options("what was given", reading, is_text=False)
        yield _from_python(source)


def _read_file(path: str, reading: Reading, expected: set[str]) -> Iterator[Sheet]:
    """The last batch has no rows. It has what is known only at the end: the file's hash, and the notes on its text."""
    name = display_name(path)
    notes = Notes()
    digest = sha256()

    def hashed_chunks() -> Iterator[bytes]:
        for chunk in read_chunks(path):
            digest.update(chunk)
            yield chunk

    with out_of_memory_as_error(name):
        yield from _parse(name, hashed_chunks(), reading, expected, notes)
    yield Sheet(name, notes=notes, sha256=digest.hexdigest())


def _parse(name: str, chunks: Iterator[bytes], reading: Reading, expected: set[str], notes: Notes) -> Iterator[Sheet]:
    first = next(chunks, b"")
    content = chain([first], chunks)
    if first.startswith(ZIP_MAGIC):
        from ledger.files import workbook  # openpyxl is slow to load

        _refuse_unused_options(name, reading, is_text=False, is_workbook=True)
        yield from workbook.read(b"".join(content), name, reading.sheet, expected)
    elif first.startswith(_PARQUET_MAGIC):
        _refuse_unused_options(name, reading, is_text=False)
        yield parquet.read(b"".join(content), name)
    else:
        blocks = decode_chunks(content, name, reading.encoding, notes)
        head = _read_head(name, blocks)
        _refuse_unused_options(name, reading, is_text=True)
        if json_rows.is_json(name, head):
            yield from json_rows.read(name, head, blocks, expected, reading.rows)
        else:
            yield from delimited.read(name, head, blocks, expected, notes)


def _read_head(name: str, blocks: Iterator[str]) -> str:
    """Take enough blocks of text to find the header in. Raise InputError if they cannot be the start of a table."""
    head = ""
    try:
        for block in blocks:
            head += block
            if head.count("\n") >= HEADER_WITHIN:
                break
    except UnknownEncoding:
        raise _unsupported(name) from None
    if not head or head.isspace():
        raise empty_file(name)

    start = head[:4096].lstrip()
    # Windows-1252 decodes nearly any bytes, and an archive or a pickle can hold a whole CSV file after its own header.
    is_binary = _CONTROL_CHARACTER.search(start.partition("\n")[0]) is not None
    # So does UTF-16, as one long line.
    is_gibberish = "\n" not in head and not head.isascii() and not json_rows.is_json(name, head)
    if is_binary or is_gibberish or _MARKUP.match(start):
        raise _unsupported(name)
    return head


def _unsupported(name: str) -> InputError:
    return InputError(
        f"{name} is not a type of file that can be read, or its encoding is not UTF-8, UTF-16 or Windows-1252. "
        f"Save its rows as CSV, TSV, JSON, JSON Lines, xlsx or Parquet, and unpack any archive but gzip or zip. "
        f"Is it one of these already? {ENCODING_ADVICE}"
    )


@contextmanager
def out_of_memory_as_error(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"there is too little memory to read {name}. Give it in parts.") from None


def _refuse_unused_options(name: str, reading: Reading, *, is_text: bool, is_workbook: bool = False) -> None:
    if reading.sheet and not is_workbook:
        raise InputError(f"{name} is no workbook, so it has no sheets. Drop --sheet.")
    if reading.encoding and not is_text:
        raise InputError(f"{name} is no text file, so it has no encoding to choose. Drop --encoding.")


def _from_python(rows: Any) -> Sheet:
    if hasattr(rows, "notna"):  # a data frame or a series, in which NaN means an empty cell
        frame = rows.to_frame() if rows.ndim == 1 else rows
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise InputError("give a path, a list of dicts or a pandas data frame.")
    return from_objects("rows", list(rows))
