"""The audit tables in a SQLite database of their own. A query never has the ledger in reach."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from math import inf
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from ledger import jsontext
from ledger.analysis.tables import TABLES, Row
from ledger.errors import InputError, Unavailable
from ledger.workflow.replay import Replay

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_INTEGERS = ("seq", "rank", "shown", "_tokens", "before_access", "predicted", "failed", "declared", "voided")
_COUNTS = ("unresolved", "scored", "answered", "imputed")
_REALS = ("probability", "score", "confidence", "value", "stderr", "worst_case")
_MIXED = ("outcome", "prediction")


def _type(column: str) -> str:
    if column.endswith(_INTEGERS + _COUNTS) or column.startswith("is_"):
        return "INTEGER"
    return "REAL" if column in _REALS else "" if column in _MIXED else "TEXT"


def _create(connection: sqlite3.Connection) -> None:
    db = Database(connection, execute_plugins=False)
    for name, table in TABLES.items():
        db.execute(f"CREATE TABLE {name} ({', '.join(f'[{c}] {_type(c)}' for c in table.columns)})")
        for column in {"id", "case_id"} & set(table.columns):
            db.table(name).create_index([column])


def _cell(value: Any) -> Any:
    as_json = isinstance(value, dict | list) or (isinstance(value, int) and abs(value) >= 2**63)
    return jsontext.dumps(value).decode() if as_json else value


def _fill(connection: sqlite3.Connection, replay: Replay, names: Iterable[str]) -> None:
    with connection:
        for name in names:
            rows = ([*map(_cell, values)] for values in TABLES[name].values(replay))
            connection.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(TABLES[name].columns))})", rows)


def write(replay: Replay, path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            _create(connection)
            _fill(connection, replay, TABLES)
    except sqlite3.Error as error:
        raise Unavailable("storage", f"cannot write the export: {error}. Check the disk.") from None


def query(replay: Replay, sql: str) -> list[Row]:
    """Only the tables that the query names are filled."""

    def authorise(action: int, table: str | None, *_: str | None) -> int:
        # SQLite asks this of its own schema when a query first uses a function such as json_each.
        schema = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
        return sqlite3.SQLITE_OK if action in _READING or schema else sqlite3.SQLITE_DENY

    with closing(sqlite3.connect(":memory:")) as connection:
        _create(connection)
        _fill(connection, replay, [name for name in TABLES if name in sql.lower()])
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(authorise)
        try:
            cursor = connection.execute(sql)
            columns = _distinct([column[0] for column in cursor.description or ()])
            rows = [dict(zip(columns, map(_for_json, r), strict=True)) for r in cursor]
        except (sqlite3.Error, ValueError) as error:
            advice = f"Give one SELECT over: {', '.join(TABLES)}."
            raise InputError(f"the query failed: {error}. {advice}") from None
    return rows


def _for_json(value: Any) -> Any:
    return value.hex() if isinstance(value, bytes) else str(value) if value in (inf, -inf) else value


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}:{at + 1}" if name in names[:at] else name for at, name in enumerate(names)]
