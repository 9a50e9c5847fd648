"""Loading the rows of a file, and no more of them than it takes to come upon an error.

A file is judged as a whole, since any of its rows may show the order of its dates or its decimal mark. But a small
archive can hold millions of rows, and they should not all be loaded for the sake of an error in the second. So while a
large file is read, its earlier rows are checked, for the errors that no later row can take back.

So a bad cell stops the command by the time twenty times as many rows have been read. Parquet, a file with --rows, and
JSON other than JSON Lines or a list of objects are loaded whole first.
"""

from collections.abc import Callable, Iterable, Sequence

from ledger.files import file_types, nested_rows
from ledger.files.filters import filters_of
from ledger.files.invalid_rows import require_well_formed
from ledger.files.sheet import Sheet, normalize_name
from ledger.files.table import REPORT_FIELDS, NoSuchColumn, Table
from ledger.files.templates import Template
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import some
from ledger.settings.files import Reading
from ledger.settings.model import Input

Check = Callable[[Table], object]  # parses a part of a file as its command will, and so raises what that would
_FIRST_CHECK_AT = 100_000  # cells. A smaller file is soon read anyway
_CHECKED_SHARE = 0.1  # of the rows that have been read. Each is parsed again in the end, so a sound file pays for these


def load_sheet(source: Input, reading: Reading, fields: Sequence[str], check: Check, more: Iterable[str] = ()) -> Sheet:
    """Read a file that has these fields. `more` names other columns that the command will ask for."""
    batches = file_types.read_batches(source, reading, expected_names(reading, fields, more))
    sheet = next(batches)
    checked = 0  # rows
    next_check_at = _FIRST_CHECK_AT
    with file_types.out_of_memory_as_error(sheet.name):
        while True:
            require_well_formed(sheet, reading)
            cells = len(sheet.numbers) * len(sheet.columns)
            # Rows inside rows, or in the layout of a benchmark, are not yet those that the command will parse.
            if cells >= next_check_at and not reading.rows and not sheet.envelope:
                end = int(len(sheet.numbers) * _CHECKED_SHARE)
                check_part(sheet.part(checked, end), reading, check)
                checked = end
                next_check_at = 2 * cells
            batch = next(batches, None)
            if batch is None:
                break
            sheet.extend(batch)
    if reading.rows:
        return nested_rows.unnest(sheet, reading.rows)
    return sheet


def check_part(part: Sheet, reading: Reading, check: Check) -> None:
    """Raise an error that these rows hold, if it would stop the command whatever the rest of the file is like."""
    table = None
    try:
        table = Table(part, reading)
        check(table)
    except NoSuchColumn as error:
        if error.is_certain:
            raise
    except LedgerError as error:
        if error.code == Code.UNKNOWN_CASE or (table is not None and error is table.invalid.stopped_by):
            raise


def expected_names(reading: Reading, fields: Sequence[str], more: Iterable[str] = ()) -> set[str]:
    """Return the normalized names of the columns that a file may be asked for. Refuse a bad --map or --set."""
    if unknown := {*reading.map, *reading.set} - set(fields):
        raise InputError(f"this kind of file has no field {some(unknown)}. Its fields are {', '.join(fields)}.")
    if both := reading.map.keys() & reading.set.keys():
        raise InputError(f"{some(both)} is given by both --map and --set. Use one.")
    used = [name for text in reading.set.values() for name in Template(text).columns]
    telling = [field for field in fields if field not in REPORT_FIELDS]
    names = [*telling, *more, *reading.map.values(), *used, *(each.column for each in filters_of(reading))]
    return {normalize_name(name) for name in names if name} | {"case_id"}
