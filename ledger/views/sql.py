"""The audit tables in a SQLite database of their own, so that a query cannot reach the ledger.

sqlite-utils makes them from the rows' types. The ledger's own tables use `sqlite3` directly, for speed.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from math import isinf, nan
from operator import itemgetter
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_type_hints

from sqlite_utils import Database

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.kernel.replay import Replay
from ledger.store.temp_db import storing, temporary_database
from ledger.views.tables import TABLES, AuditTable

_BOUND_AS_IT_IS = (str, float)
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def _column_type(annotation: Any) -> type:
    if annotation is Any:
        return bytes  # a BLOB column is the one kind that converts nothing, so 1 stays a number and "1" a string
    if isinstance(annotation, UnionType):
        (annotation,) = [part for part in get_args(annotation) if part is not NoneType]
    if annotation in (bool, int, float):
        number: type = annotation
        return number
    return str  # lists and objects are JSON


def _build(connection: sqlite3.Connection, replay: Replay, filled: Iterable[str]) -> None:
    """Make every table, and fill those that are named."""
    db = Database(connection, execute_plugins=False)
    with db.atomic():
        for name, table in TABLES.items():
            db.table(name).create(
                {column: _column_type(annotation) for column, annotation in get_type_hints(table.row_type).items()},
                pk=table.key or None,
                foreign_keys=[(columns, other, TABLES[other].key) for columns, other in table.links.items()],
            )
        for name in filled:
            table = TABLES[name]
            places = ", ".join("?" for _ in table.columns)
            connection.executemany(f"INSERT INTO {name} VALUES ({places})", _values(table, replay))
        db.index_foreign_keys()


def _values(table: AuditTable, replay: Replay) -> Iterator[list[Any]]:
    """Yield each row as values that SQLite can bind."""
    cells_of = itemgetter(*table.columns)
    for row in table.rows(replay):
        yield [cell if type(cell) in _BOUND_AS_IT_IS else _cell(cell) for cell in cells_of(row)]


def _cell(value: Any) -> Any:
    """Python is slow to bind None, True and False. SQLite stores NaN, 1 and 0 as the same values."""
    if value is None:
        return nan
    if isinstance(value, int) and abs(value) < 2**63:  # a sum of tokens may be too large for SQLite
        return int(value)
    if isinstance(value, (str, float)):
        return value
    return jsontext.dumps(value).decode()


def write_database(replay: Replay, path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            _build(connection, replay, TABLES)
    except sqlite3.Error as error:
        raise Unavailable(Code.STORAGE, f"cannot write the export: {error}. Check the disk.") from None


def is_an_export(path: Path) -> bool:
    """Return whether the database has the audit tables, and no table or view of somebody's own."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            rows = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')").fetchall()
    except sqlite3.Error:
        return False
    names = {name for (name,) in rows if not name.startswith("sqlite_")}
    return names | {"rewards"} == set(TABLES)  # an earlier release wrote no such table


def _only_reading(action: int, table: str | None, *_: str | None) -> int:
    # SQLite asks this of its own schema when a query first uses a function such as json_each.
    is_own_schema = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or is_own_schema else sqlite3.SQLITE_DENY


def select(replay: Replay, query: str) -> list[dict[str, Any]]:
    """Run a query. Only the tables that it names are filled."""
    with closing(temporary_database()) as connection:
        with storing("the query's tables"):
            _build(connection, replay, [name for name in TABLES if name in query.lower()])
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(_only_reading)
        try:
            cursor = connection.execute(query)
            columns = _distinct([description[0] for description in cursor.description or ()])
            return [dict(zip(columns, map(_for_json, row), strict=True)) for row in cursor]
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"the query failed: {error}. Give one SELECT over: {', '.join(TABLES)}.") from None


def _for_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and isinf(value):
        return str(value)
    return value


def _distinct(names: list[str]) -> list[str]:
    """Add its position to a repeated name, so that no column is lost from a dict."""
    return [f"{name}:{at + 1}" if name in names[:at] else name for at, name in enumerate(names)]
