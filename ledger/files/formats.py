"""CSV, JSON, JSON Lines, xlsx, Parquet and a caller's own rows, each brought to a `Sheet`."""

import os
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from ledger.files import delimited, json_rows, limits, parquet, signatures, unnesting
from ledger.files.decode import ENCODING_ADVICE, decoded, read_bytes
from ledger.files.options import Reading
from ledger.files.sheet import Sheet, empty_file, from_grid, from_objects
from ledger.kernel.errors import InputError
from ledger.results import Notes

Input = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def load(source: Input, reading: Reading, expected: set[str]) -> Sheet:
    """`expected` has plain names of columns, by which the header is told from a title above it."""
    digest = None
    if isinstance(source, str | os.PathLike):
        sheet, digest = _from_file(os.fspath(source), reading, expected)
    else:
        _refuse_unused("what was given", reading, is_text=False)
        sheet = _from_python(source)
    if reading.rows:
        sheet = unnesting.unnested(sheet, reading.rows)
    sheet.sha256 = digest
    return sheet


def _from_file(path: str, reading: Reading, expected: set[str]) -> tuple[Sheet, str]:
    """With the hash of the file."""
    name = "stdin" if path == "-" else path
    try:
        raw = read_bytes(path)
        sheet = _from_bytes(name, raw, reading, expected)
    except MemoryError:
        raise InputError(f"there is too little memory to read {name}. Give it in parts.") from None
    return sheet, sha256(raw).hexdigest()


def _from_bytes(name: str, raw: bytes, reading: Reading, expected: set[str]) -> Sheet:
    if raw.startswith(signatures.ZIP):
        from ledger.files import workbook  # openpyxl is slow to load

        signatures.require_a_workbook(raw, name)
        _refuse_unused(name, reading, is_text=False, is_a_workbook=True)
        return workbook.read(raw, name, reading.sheet, expected)
    if raw.startswith(signatures.PARQUET):
        _refuse_unused(name, reading, is_text=False)
        return parquet.read(raw, name)
    signatures.require_no_other_format(raw, name)
    _refuse_unused(name, reading, is_text=True)

    notes = Notes()
    text, encoding = decoded(raw, name, reading.encoding, notes)
    if not text or text.isspace():
        raise empty_file(name)
    if encoding != "utf_8" and "\n" not in text and "{" not in text:  # nearly any bytes are some text in UTF-16
        raise InputError(f"{name} has no rows, when read as {encoding}. {ENCODING_ADVICE}")
    if json_rows.is_json(name, text):
        sheet = json_rows.read(name, text, expected, reading.rows)
    else:
        grid, separator = delimited.grid(name, text, expected, notes)
        sheet = from_grid(name, enumerate(grid, 1), expected, rows_may_be_short=False)
        sheet.separator = separator
    if len(text) > limits.MAX_ROW:
        _require_modest_rows(sheet)
    sheet.notes += notes
    return sheet


def _refuse_unused(name: str, reading: Reading, *, is_text: bool, is_a_workbook: bool = False) -> None:
    if reading.sheet and not is_a_workbook:
        raise InputError(f"{name} is no workbook, so it has no sheets. Drop --sheet.")
    if reading.encoding and not is_text:
        raise InputError(f"{name} is no text file, so it has no encoding to choose. Drop --encoding.")


def _require_modest_rows(sheet: Sheet) -> None:
    """A row's size is that of its texts. The message names the longest."""
    for row, cells in enumerate(zip(*sheet.columns.values(), strict=True)):
        sizes = [len(cell) if type(cell) is str else 0 for cell in cells]
        if sum(sizes) > limits.MAX_ROW:
            title = list(sheet.columns)[sizes.index(max(sizes))]
            raise limits.row_too_large(f'{sheet.name}, row {sheet.numbers[row]}, column "{title}"')


def _from_python(rows: Any) -> Sheet:
    if hasattr(rows, "notna"):  # a data frame or a series, in which NaN means an empty cell
        frame = rows.to_frame() if rows.ndim == 1 else rows
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise InputError("give a path, a list of dicts or a pandas data frame.")
    return from_objects("rows", list(rows))
