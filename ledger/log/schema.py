"""The tables of format 1: how they are made, and how a reader knows that it has the real thing."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ledger.errors import Unavailable, Unverified

COLUMNS = {
    "events": ("seq", "entry", "hash"),
    "commits": ("size", "signer", "signature", "frontier"),
    "blobs": ("hash", "body"),
}
# Numbers by which a writer finds events again. The log stores them and gives them no meaning.
LOOKUPS = ("topic", "aspect", "member", "part", "kin")

_TABLES = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, entry TEXT, hash TEXT,
                     topic INTEGER, aspect INTEGER, member INTEGER, part INTEGER, kin INTEGER);
CREATE TABLE commits (size INTEGER PRIMARY KEY, signer TEXT, signature BLOB, frontier BLOB);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, body BLOB);
CREATE INDEX events_topic ON events (topic, aspect);
CREATE INDEX events_member ON events (member) WHERE member IS NOT NULL;
CREATE INDEX events_part ON events (part) WHERE part IS NOT NULL;
CREATE INDEX events_kin ON events (kin) WHERE kin IS NOT NULL;
"""
_REFUSED = {
    "events": "NEW.seq IS NOT coalesce((SELECT max(seq) FROM events), -1) + 1",
    "commits": "NEW.size IS NOT (SELECT max(seq) FROM events) + 1 OR NEW.size <= (SELECT max(size) FROM commits)",
    "blobs": "EXISTS (SELECT 1 FROM blobs WHERE hash = NEW.hash)",
}
# These stop accidents. Only verification detects intent.
TRIGGERS = [
    f"CREATE TRIGGER {table}_{action.lower()} BEFORE {action} ON {table} "
    + (f"WHEN {refused} " if action == "INSERT" else "")
    + "BEGIN SELECT RAISE(ABORT, 'a ledger is append-only'); END"
    for table, refused in _REFUSED.items()
    for action in ("INSERT", "UPDATE", "DELETE")
]


def create(path: Path) -> None:
    from sqlite_utils import Database

    connection = sqlite3.connect(path)
    try:
        Database(connection, execute_plugins=False).executescript(f"BEGIN;{_TABLES}{';'.join(TRIGGERS)};COMMIT")
    except sqlite3.Error as error:
        raise Unavailable("storage", f"cannot make a ledger in {path.parent}: {error}.") from None
    finally:
        connection.close()


def check(path: Path, query: Callable[..., list[Any]]) -> bool:
    """Refuse all but three plain tables, since a view could show each reader something else.

    Returns whether the events have lookup columns.
    """
    names = "('events', 'commits', 'blobs')"
    kinds = query(f"SELECT name, type, rootpage FROM sqlite_master WHERE name IN {names} AND name = tbl_name")
    if len(kinds) < 2:
        raise Unavailable("no-ledger", f"{path} is not a ledger. Check the path, or run `ledger init`.")
    plain = {name.decode() for name, kind, page in kinds if kind == b"table" and page}
    found = {}
    for table, wanted in COLUMNS.items():
        rows = query(f"PRAGMA table_xinfo({table})") if table in plain else []
        found[table] = {row[1].decode(errors="replace").lower() for row in rows}
        keys = [row[1] for row in rows if row[5]]
        indexed_key = any(row[3] == b"pk" for row in query(f"PRAGMA index_list({table})"))
        numbered = table == "blobs" or (keys == [wanted[0].encode()] and not indexed_key)
        if not (found[table] >= set(wanted) and numbered) or any(row[6] for row in rows) or "oid" in found[table]:
            message = f'"{table}" in {path} is not the plain table that a ledger has. Get an intact copy.'
            raise Unverified("damaged-file", message)
    return found["events"] >= set(LOOKUPS)
