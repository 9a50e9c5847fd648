"""A corpus's texts, put into SQLite one sheet at a time, so that they are never all in memory."""

import sqlite3
from dataclasses import replace
from typing import Any

from ledger.files.filters import filters_of
from ledger.files.large import MustBeReadWhole
from ledger.files.options import Reading
from ledger.files.sheet import Sheet, has_content
from ledger.files.table import NoSuchColumn, Table
from ledger.kernel.errors import InputError, LedgerError
from ledger.scoring import cells

TIMES = ("indexed_at", "superseded_at")
_STORED = ("text", "id", "title", "url")


class _PartOfTable(Table):
    """It may lack a column that other parts of its file have."""

    def __init__(self, sheet: Sheet, reading: Reading, columns: dict[str, InputError | None]) -> None:
        super().__init__(replace(sheet, faults=[]), replace(reading, where={}, where_not={}, skip_invalid=True))
        self._columns = columns

    def column(self, name: str) -> list[Any]:
        try:
            values = super().column(name)
        except NoSuchColumn as error:
            self._columns.setdefault(name, error)
            return [None] * self.size
        self._columns[name] = None
        return values


class Documents:
    """It fills the table `documents`. A row's position there counts the rows of all the sheets, from 0.

    Filters and dates are judged on a file as a whole, so `outline` keeps the columns that those need. Whatever is wrong
    with the other cells waits too, since a filter may leave their row out.
    """

    def __init__(self, db: sqlite3.Connection, reading: Reading) -> None:
        self.outline: Sheet | None = None
        self.textless: set[int] = set()
        self.errors: dict[int, LedgerError] = {}
        self._db = db
        self._reading = reading
        self._size = 0
        self._columns: dict[str, InputError | None] = {}  # each name asked for, with an error until a sheet has it
        self._titles: dict[str, str] = {}  # the column of each field, and of each name in a template
        self._needed: set[str | None] = set()  # the columns that the outline keeps
        db.execute("CREATE TABLE documents (position INTEGER PRIMARY KEY, id, title, url, text)")

    def add(self, sheet: Sheet) -> None:
        if sheet.numbers:
            self._store(_PartOfTable(sheet, self._reading, self._columns))
        if self.outline is None:
            self.outline = sheet
        else:
            self._extend(self.outline, sheet)
        self._size += len(sheet.numbers)

    def require_every_column(self) -> None:
        for error in self._columns.values():
            if error is not None:
                raise error

    def _store(self, part: Table) -> None:
        column = part.raw("text") or [None] * part.size
        self.textless.update(self._size + row for row in part.invalid.others() if not has_content([column[row]]))
        texts = part.parse("text", column, cells.text)
        ids = part.optional("id", cells.label)
        titles = part.optional("title", cells.text)
        urls = part.optional("url", cells.text)
        rows = ((self._size + row, ids[row], titles[row], urls[row], texts[row]) for row in part.invalid.others())
        self._db.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", rows)
        for row, error in part.invalid.errors.items():
            if self._size + row not in self.textless:
                self.errors[self._size + row] = error

        for field in _STORED:
            self._require_the_same_column(field, part)
        self._needed.update(part.title(each.column) for each in filters_of(self._reading))
        self._needed.update(part.title(name) for field in TIMES for name in part.sources(field))

    def _require_the_same_column(self, field: str, part: Table) -> None:
        """One sheet may have `case_id` where another has `id`. Which one counts is then for the whole file to say."""
        for name in part.sources(field):
            title = part.title(name)
            asked_for = name if field in self._reading.set else field
            if title is not None and self._titles.setdefault(asked_for, title) != title:
                raise MustBeReadWhole

    def _extend(self, outline: Sheet, sheet: Sheet) -> None:
        for title in {**outline.columns, **sheet.columns}:
            column = outline.columns.setdefault(title, [])
            if title in self._needed:
                column += [None] * (self._size - len(column))
                column += sheet.columns.get(title) or [None] * len(sheet.numbers)
            else:
                column.clear()
        assert isinstance(outline.numbers, list), "only text files come in several sheets"
        outline.numbers += sheet.numbers
        outline.faults += sheet.faults
        outline.notes += [note for note in sheet.notes if note not in outline.notes]
        outline.sha256 = sheet.sha256
