"""A database for one command's own use, where its data may be too large for memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable

_CACHE_KIB = 32 * 1024


def temporary_database() -> sqlite3.Connection:
    """Open one. SQLite gives it a file only once it outgrows its cache, and removes that however the process ends."""
    connection = sqlite3.connect("", check_same_thread=False)
    connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    return connection


@contextmanager
def storing(what: str) -> Iterator[None]:
    """Turn a failed write to such a database into Unavailable."""
    try:
        yield
    except sqlite3.OperationalError as error:
        advice = "Free some space there, or set TMPDIR to another folder."
        raise Unavailable(Code.STORAGE, f"cannot keep {what} in the temporary folder: {error}. {advice}") from None
