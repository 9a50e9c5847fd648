"""Files of dated documents, each read into a temporary database of its own.

That has two tables. `documents` holds the texts, and `versions` says when each was current:

    documents (position, title, url, text)
    versions  (age_rank, position, id, indexed_at, superseded_at)        oldest first
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from ledger.files import large
from ledger.files.dates import Dates
from ledger.files.documents import TIMES, Documents
from ledger.files.options import Reading
from ledger.files.rows import content_id, twice
from ledger.files.sheet import Sheet
from ledger.files.table import Table, expected_names, load
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.store.temp_db import storing, temporary_database

FIELDS = ("text", "indexed_at", "id", "title", "url", "superseded_at")
# Of one id's versions that start together, the one that never ends comes last.
_BY_END = "superseded_at IS NULL, superseded_at"


class CorpusFile(NamedTuple):
    db: sqlite3.Connection
    sha256: str | None
    notes: Notes


class _Version(NamedTuple):
    id: str
    indexed_at: str
    superseded_at: str | None
    title: str | None
    url: str | None
    text: str


def read_corpus(path: str, reading: Reading) -> CorpusFile:
    """Versions may share an id if each ends before the next."""
    try:
        return _read(large.sheets_of(path, reading, expected_names(reading, FIELDS)), reading)
    except large.MustBeReadWhole:
        pass  # so that what was read so far is freed first
    return _read([load(path, reading, FIELDS)], reading)


def _read(sheets: Iterable[Sheet], reading: Reading) -> CorpusFile:
    with ExitStack() as on_failure, storing("the corpus"):
        db = temporary_database()
        on_failure.callback(db.close)
        documents = Documents(db, reading)
        for sheet in sheets:
            documents.add(sheet)
        table = _rows_with_text(documents, reading)
        _add_times(db, table)
        _rank(db, table)
        db.commit()
        table.invalid.account({}, table.sheet.notes)
        on_failure.pop_all()
    return CorpusFile(db, table.sheet.sha256, table.sheet.notes)


def _rows_with_text(documents: Documents, reading: Reading) -> Table:
    assert documents.outline, "a file has at least one sheet"
    table = Table(documents.outline, reading)
    if not table.sources("text") and "text" not in reading.set:
        table.need("text")  # which says what to do
    documents.require_every_column()
    textless = [row for row, position in enumerate(table.origins) if position in documents.textless]
    if textless:
        sheet = table.sheet
        if len(textless) == table.size:
            raise InputError(f"no row of {sheet.name} has any text. Pass --map text=COLUMN.")
        first = sheet.numbers[textless[0]]
        sheet.notes.info(f"Skipped {count(len(textless), 'row')} of {sheet.name} with no text, first row {first}.")
        table.drop(textless)
    for row, position in enumerate(table.origins):
        if position in documents.errors:
            table.invalid.reject([row], documents.errors[position])
    return table


def _add_times(db: sqlite3.Connection, table: Table) -> None:
    """Fill the table `dated`, which has the valid rows under their indexes, each with an id."""
    db.create_function("content_id", 4, _content_id)
    db.execute("CREATE TABLE dated (row INTEGER PRIMARY KEY, position, id, indexed_at, superseded_at)")
    # As bytes, since a text would reach the function only up to its first NUL.
    parts = ", ".join(f"CAST({part} AS BLOB)" for part in ("text", "?3", "title", "url"))
    insert = f"""
        INSERT INTO dated SELECT ?1, position, coalesce(id, content_id({parts})), ?3, ?4
        FROM documents WHERE position = ?2
    """
    db.executemany(insert, _times(table))


def _times(table: Table) -> Iterator[tuple[int, int, str, str | None]]:
    """Each valid row's index and position, and the times at which it begins and ends."""
    dates = Dates(map(table.raw, TIMES), table.reading.date_order, table.reading.timezone)
    column = table.need("indexed_at", " (when it was captured, not when it was published)")
    times = table.filled("indexed_at", table.parse("indexed_at", column, dates.instant))
    ends = table.optional("superseded_at", dates.instant)
    for row, (position, time, end) in enumerate(zip(table.origins, times, ends, strict=True)):
        if row in table.invalid.errors:
            continue
        if end is not None and end < time:
            table.reject(row, "superseded_at", f"{end} is before the document was indexed. Mend one of the two")
        else:
            yield row, position, time, end


def _content_id(*parts: bytes | None) -> str:
    return content_id(*(None if part is None else part.decode() for part in parts))


def _rank(db: sqlite3.Connection, table: Table) -> None:
    db.executemany("DELETE FROM dated WHERE row = ?", [(row,) for row in _repeats_and_overlaps(db, table)])
    db.execute("CREATE TABLE versions (age_rank INTEGER PRIMARY KEY, position, id, indexed_at, superseded_at)")
    db.execute(f"""
        INSERT INTO versions (position, id, indexed_at, superseded_at)
        SELECT position, id, indexed_at, superseded_at FROM dated ORDER BY indexed_at, id, {_BY_END}, row
    """)
    db.execute("DROP TABLE dated")


def _repeats_and_overlaps(db: sqlite3.Connection, table: Table) -> Iterator[int]:
    """The rows to leave out. One that is repeated whole counts once. One that overlaps its id's last is invalid."""
    sharing_an_id = db.execute(f"""
        SELECT row, dated.id, indexed_at, superseded_at, title, url, text FROM dated JOIN documents USING (position)
        WHERE dated.id IN (SELECT id FROM dated GROUP BY id HAVING count(*) > 1)
        ORDER BY dated.id, indexed_at, {_BY_END}, row
    """)
    seen: set[_Version] = set()  # of the one id
    latest = None
    latest_row = 0
    for row, *fields in sharing_an_id:
        version = _Version(*fields)
        if latest is None or latest.id != version.id:
            seen = set()
            latest = None
        if version in seen:
            yield row
        elif latest is not None and (latest.superseded_at is None or latest.superseded_at > version.indexed_at):
            error = twice(version.id, table.place(latest_row, "id"), Code.BAD_INPUT)
            table.invalid.reject([row], error.at(table.place(row, "id")))
            yield row
        else:
            latest = version
            latest_row = row
        seen.add(version)
