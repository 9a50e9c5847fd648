"""Files of dated documents. Each is streamed into a temporary database, so that its texts are never all in memory.

The database has two tables. `documents` holds the texts, and `versions` says when each was current:

    documents (position, id, title, url, text)                            position counts the file's rows, from 0
    versions  (age_rank, position, id, indexed_at, superseded_at)         age_rank counts from 0, oldest first

With its index, that database is larger than the file. Only CSV and JSON Lines stream, and not with --rows.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from ledger.files.dates import Dates
from ledger.files.file_types import read_batches
from ledger.files.filters import filters_of
from ledger.files.ids import content_id, describe_duplicate
from ledger.files.invalid_rows import require_well_formed
from ledger.files.loading import check_part, expected_names, load_sheet
from ledger.files.sheet import Sheet, has_content
from ledger.files.table import NoSuchColumn, Table
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring import cells
from ledger.settings.files import Reading
from ledger.store.temp_db import storing, temporary_database

FIELDS = ("text", "indexed_at", "id", "title", "url", "superseded_at")
_TIME_FIELDS = ("indexed_at", "superseded_at")
_STORED_FIELDS = ("text", "id", "title", "url")
# Of one id's versions that start together, the one that never ends comes last.
_BY_END = "superseded_at IS NULL, superseded_at"


class CorpusFile(NamedTuple):
    db: sqlite3.Connection
    sha256: str | None
    notes: Notes


def read_corpus(path: str, reading: Reading) -> CorpusFile:
    """Return the file as a database. Versions of a document may share an id if each ends before the next begins."""
    with ExitStack() as on_failure, storing("the corpus"):
        db = temporary_database()
        on_failure.callback(db.close)
        documents = _Documents(db, reading)
        for batch in _batches(path, reading):
            documents.add(batch)
        table = documents.rows_with_text()
        _add_times(db, table)
        _rank_versions(db, table)
        db.commit()
        table.invalid.report({}, table.sheet.notes)
        on_failure.pop_all()
    return CorpusFile(db, table.sheet.sha256, table.sheet.notes)


def _batches(path: str, reading: Reading) -> Iterator[Sheet]:
    """Yield the rows, each batch once it has been checked."""
    if reading.rows:  # a nested row's columns depend on those of all the others
        yield load_sheet(path, reading, FIELDS, _check)
        return
    for batch in read_batches(path, reading, expected_names(reading, FIELDS)):
        require_well_formed(batch, reading)
        check_part(batch.part(0, len(batch.numbers)), reading, _check)
        yield batch


def _check(part: Table) -> None:
    part.drop([row for row, cell in enumerate(part.require("text")) if not has_content([cell])])
    part.optional("id", cells.label)
    list(_times(part))


# The texts


class _BatchTable(Table):
    """One batch of a file, unfiltered. It may lack a column that other batches have."""

    def __init__(self, batch: Sheet, reading: Reading, missing: dict[str, InputError | None]) -> None:
        super().__init__(replace(batch, malformed=[]), replace(reading, where={}, where_not={}, skip_invalid=True))
        self._missing = missing

    def column(self, name: str) -> list[Any]:
        try:
            values = super().column(name)
        except NoSuchColumn as error:
            self._missing.setdefault(name, error)
            return [None] * self.size
        self._missing[name] = None
        return values


class _Documents:
    """Fills the table `documents`, a batch at a time.

    Filters and dates are judged on a file as a whole, so an outline of the file stays in memory, with only the columns
    that those need. An error in another cell waits until the end too, since a filter may leave its row out.
    """

    def __init__(self, db: sqlite3.Connection, reading: Reading) -> None:
        self._db = db
        self._reading = reading
        self._outline: Sheet | None = None
        self._outline_titles: set[str | None] = set()  # the columns whose cells the outline keeps
        self._size = 0  # in rows
        self._textless: set[int] = set()  # by position
        self._errors: dict[int, LedgerError] = {}  # by position
        self._missing: dict[str, InputError | None] = {}  # each name asked for, with an error until a batch has it
        self._source_titles: dict[tuple[str, int], str] = {}  # the column of each source of each stored field
        db.execute("CREATE TABLE documents (position INTEGER PRIMARY KEY, id, title, url, text)")

    def add(self, batch: Sheet) -> None:
        outline = self._outline
        if batch.numbers:
            if outline is not None:
                # A name is looked up among all the columns so far, as it would be in the whole file.
                batch.columns = dict.fromkeys(outline.columns, [None] * len(batch.numbers)) | batch.columns
            self._store(_BatchTable(batch, self._reading, self._missing))
        size = self._size + len(batch.numbers)
        if outline is None:
            self._outline = batch
        else:
            self._extend_outline(outline, batch)
        self._size = size

    def _store(self, table: Table) -> None:
        for field in _STORED_FIELDS:
            self._follow_sources(field, table)
        self._outline_titles.update(table.title(each.column) for each in filters_of(self._reading))
        self._outline_titles.update(table.title(name) for field in _TIME_FIELDS for name in table.sources(field))

        start = self._size
        column = table.raw("text") or [None] * table.size
        self._textless.update(start + row for row in table.invalid.valid_rows() if not has_content([column[row]]))
        texts = table.parse("text", column, cells.text)
        ids = table.optional("id", cells.label)
        titles = table.optional("title", cells.text)
        urls = table.optional("url", cells.text)
        rows = ((start + row, ids[row], titles[row], urls[row], texts[row]) for row in table.invalid.valid_rows())
        self._db.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", rows)
        for row, error in table.invalid.errors.items():
            if start + row not in self._textless:
                self._errors[start + row] = error

    def _follow_sources(self, field: str, table: Table) -> None:
        """Deal with a column that first appears in this batch, and outranks the one that the field was read from."""
        for index, name in enumerate(table.sources(field)):
            title = table.title(name)
            if title is None:
                continue
            earlier = self._source_titles.setdefault((field, index), title)
            if earlier == title:
                continue
            if field != "id" or table.is_explicit(field):
                raise InputError(f"{table.sheet.name} has the columns {some([earlier, title])}. Rename one of them.")
            # `id` outranks `case_id` for the whole file, and the rows so far have no `id`.
            self._db.execute("UPDATE documents SET id = NULL")
            self._source_titles[field, index] = title

    def _extend_outline(self, outline: Sheet, batch: Sheet) -> None:
        if batch.numbers:
            for title, cells_of_batch in batch.columns.items():
                column = outline.columns.setdefault(title, [])
                if title in self._outline_titles:
                    column += [None] * (self._size - len(column))
                    column += cells_of_batch
                else:
                    column.clear()
        outline.extend_without_cells(batch)

    def rows_with_text(self) -> Table:
        """Return the outline, filtered and without the rows that have no text. The errors that waited now count."""
        assert self._outline, "a file has at least one batch"
        table = Table(self._outline, self._reading)
        if not table.sources("text") and "text" not in self._reading.set:
            table.require("text")  # whose error says what to do
        for error in self._missing.values():
            if error is not None:
                raise error

        textless = [row for row, position in enumerate(table.origins) if position in self._textless]
        if textless:
            sheet = table.sheet
            if len(textless) == table.size:
                raise InputError(f"no row of {sheet.name} has any text. Pass --map text=COLUMN.")
            first = sheet.numbers[textless[0]]
            sheet.notes.info(f"Skipped {count(len(textless), 'row')} of {sheet.name} with no text, first row {first}.")
            table.drop(textless)
        for row, position in enumerate(table.origins):
            if position in self._errors:
                table.invalid.reject([row], self._errors[position])
        return table


# The versions


class _Version(NamedTuple):
    id: str
    indexed_at: str
    superseded_at: str | None
    title: str | None
    url: str | None
    text: str


def _add_times(db: sqlite3.Connection, table: Table) -> None:
    """Fill the table `dated`, which has the valid rows under their indexes, each with an id."""
    db.create_function("content_id", 4, _content_id)
    db.execute("CREATE TABLE dated (row INTEGER PRIMARY KEY, position, id, indexed_at, superseded_at)")
    # As bytes, since a string would reach the function only up to its first NUL.
    parts = ", ".join(f"CAST({part} AS BLOB)" for part in ("text", "?3", "title", "url"))
    insert = f"""
        INSERT INTO dated SELECT ?1, position, coalesce(id, content_id({parts})), ?3, ?4
        FROM documents WHERE position = ?2
    """
    db.executemany(insert, _times(table))


def _times(table: Table) -> Iterator[tuple[int, int, str, str | None]]:
    """Yield each valid row's index and position, and the times at which it begins and ends."""
    dates = Dates(map(table.raw, _TIME_FIELDS), table.reading.date_order, table.reading.timezone)
    column = table.require("indexed_at", " (when it was captured, not when it was published)")
    times = table.reject_empty("indexed_at", table.parse("indexed_at", column, dates.instant))
    ends = table.optional("superseded_at", dates.instant)
    for row, (position, time, end) in enumerate(zip(table.origins, times, ends, strict=True)):
        if row in table.invalid.errors:
            continue
        if end is not None and end < time:
            table.reject(row, "superseded_at", f"{end} is before the document was indexed. Fix one of the two")
        else:
            yield row, position, time, end


def _content_id(*parts: bytes | None) -> str:
    return content_id(*(None if part is None else part.decode() for part in parts))


def _rank_versions(db: sqlite3.Connection, table: Table) -> None:
    db.executemany("DELETE FROM dated WHERE row = ?", [(row,) for row in _duplicates_and_overlaps(db, table)])
    db.execute("CREATE TABLE versions (age_rank INTEGER PRIMARY KEY, position, id, indexed_at, superseded_at)")
    db.execute(f"""
        INSERT INTO versions
        SELECT row_number() OVER (ORDER BY indexed_at, id, {_BY_END}, row) - 1, position, id, indexed_at, superseded_at
        FROM dated
    """)
    db.execute("DROP TABLE dated")


def _duplicates_and_overlaps(db: sqlite3.Connection, table: Table) -> Iterator[int]:
    """Yield the rows to leave out. An exact duplicate counts once. A version that overlaps the last is invalid."""
    sharing_an_id = db.execute(f"""
        SELECT row, dated.id, indexed_at, superseded_at, title, url, text FROM dated JOIN documents USING (position)
        WHERE dated.id IN (SELECT id FROM dated GROUP BY id HAVING count(*) > 1)
        ORDER BY dated.id, indexed_at, {_BY_END}, row
    """)
    seen: set[_Version] = set()  # of the current id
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
            table.reject(row, "id", f"{describe_duplicate(table, version.id, latest_row, 'id')}. Keep one of the two")
            yield row
        else:
            latest = version
            latest_row = row
        seen.add(version)
