"""Inserting many rows on another thread, while the caller makes the next ones."""

import sqlite3
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

MAX_VALUES = 32_766  # that SQLite takes in a statement


class BackgroundInserter:
    """The connection must allow other threads. Call `wait` before using it again, and `close` in any case."""

    def __init__(self, connection: sqlite3.Connection, table: str) -> None:
        self._connection = connection
        self._table = table
        self._pool = ThreadPoolExecutor(1)
        self._inserting: Future[object] | None = None

    def insert(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """Insert a batch of up to MAX_VALUES. It is one statement, so that SQLite works through it without the GIL."""
        statement = self._statement(columns)
        self.wait()
        self._inserting = self._pool.submit(self._connection.execute, *statement)

    def insert_here(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """As `insert`, on the caller's thread. A writer with only one batch then starts no other."""
        statement = self._statement(columns)
        self.wait()
        self._connection.execute(*statement)

    def _statement(self, columns: Mapping[str, Sequence[Any]]) -> tuple[str, list[Any]]:
        # Python takes ten times as long to bind None as a number, so a column that is all None is left out.
        filled = {name: values for name, values in columns.items() if values.count(None) < len(values)}
        values = list(chain.from_iterable(zip(*filled.values(), strict=True)))
        row = f"({','.join('?' for _ in filled)})"
        row_count = len(values) // len(filled)
        return f"INSERT INTO {self._table} ({','.join(filled)}) VALUES {','.join([row] * row_count)}", values

    def wait(self) -> None:
        """Wait for the last batch, and raise its error if it had one."""
        if self._inserting is not None:
            self._inserting.result()

    def close(self) -> None:
        self._pool.shutdown()
