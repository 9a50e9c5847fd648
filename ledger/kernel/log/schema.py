"""The three tables of a ledger, and the check that a file has them as plain tables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable, Unverified

Query = Callable[[str], list[Any]]

COLUMNS = {
    "events": ("seq", "entry", "hash"),
    "commits": ("size", "signer", "signature", "frontier"),
    "blobs": ("hash", "body"),
}


class _ColumnInfo(NamedTuple):
    name: bytes
    is_key: bool
    is_hidden: bool  # as a generated column is


def _columns(query: Query, table: str) -> list[_ColumnInfo]:
    rows = query(f"PRAGMA table_xinfo({table})")
    return [_ColumnInfo(name, key > 0, hidden > 0) for _, name, _, _, _, key, hidden in rows]


def _names(columns: list[_ColumnInfo]) -> set[str]:
    return {column.name.decode(errors="replace").lower() for column in columns}


def check(path: Path, query: Query) -> None:
    """Raise unless all three are plain tables, since a view could show each reader different rows."""
    names = "('events', 'commits', 'blobs')"
    found = query(f"SELECT name, type, rootpage FROM sqlite_master WHERE name IN {names} AND name = tbl_name")
    if len(found) < 2:  # with two of the three, it is a damaged ledger
        raise Unavailable(Code.NO_LEDGER, f"{path} is not a ledger. Check the path, or run `ledger init`.")
    # A virtual table is listed as a table, but has no pages of its own.
    stored = {name.decode() for name, kind, page in found if kind == b"table" and page}
    for table in COLUMNS:
        if table not in stored or not _is_plain(query, table):
            message = f'"{table}" in {path} is not the plain table that a ledger has. Get an intact copy.'
            raise Unverified(Code.DAMAGED_FILE, message)


def _is_plain(query: Query, table: str) -> bool:
    """Return whether a table is plain. Rows are read in the order of SQLite's row id, so no column may hide `oid`."""
    columns = _columns(query, table)
    names = _names(columns)
    if not names >= set(COLUMNS[table]) or "oid" in names or any(column.is_hidden for column in columns):
        return False
    if table == "blobs":
        return True
    # The number of an event or a commit must be that row id. It is, if it is the only key and has no index.
    keys = [column.name for column in columns if column.is_key]
    key_has_index = any(origin == b"pk" for _, _, _, origin, _ in query(f"PRAGMA index_list({table})"))
    return keys == [COLUMNS[table][0].encode()] and not key_has_index
