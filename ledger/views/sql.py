"""The audit tables in a SQLite database of their own, so that a query cannot reach the ledger.

sqlite-utils makes them from the rows' types. The ledger's own tables use `sqlite3` directly, for speed.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from math import isinf, nan
from operator import itemgetter
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, Unavailable
from ledger.kernel.replay import Replay
from ledger.kernel.state import State
from ledger.store.temp_db import storing, temporary_database
from ledger.study.replay import meanwhile
from ledger.views.tables import TABLES, AuditTable, evidence_rows_at

if TYPE_CHECKING:
    from sqlite_utils import Database

_COST_OF_A_DOCUMENT = 1.5  # in rows of other tables
_TOO_LARGE = 2**63  # for SQLite
# A draft that fails is deleted, and one that is whole is synced by its owner.
_DRAFT_PRAGMAS = "PRAGMA {schema}.journal_mode = OFF; PRAGMA {schema}.synchronous = OFF"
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


def _database(connection: sqlite3.Connection) -> "Database":
    from sqlite_utils import Database  # it is slow to load, and an export's second process has no use for it

    return Database(connection, execute_plugins=False)


def _create_tables(connection: sqlite3.Connection) -> None:
    db = _database(connection)
    with db.atomic():
        for name, table in TABLES.items():
            db.table(name).create(
                {column: _column_type(annotation) for column, annotation in get_type_hints(table.row_type).items()},
                pk=table.key or None,
                foreign_keys=[(columns, other, TABLES[other].key) for columns, other in table.links.items()],
            )


def _fill(connection: sqlite3.Connection, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
    table = TABLES[name]
    places = ", ".join("?" for _ in table.columns)
    with connection:
        connection.executemany(f"INSERT INTO {name} VALUES ({places})", _values(table, rows))


def _values(table: AuditTable, rows: Iterable[Mapping[str, Any]]) -> Iterator[list[Any]]:
    """Yield each row as values that SQLite can bind.

    Python is slow to bind None, True and False. SQLite stores NaN, 1 and 0 as the same values.
    """
    cells_of = itemgetter(*table.columns)
    annotations = get_type_hints(table.row_type).values()
    to_convert = [at for at, annotation in enumerate(annotations) if not _is_bound_as_it_is(annotation)]
    for row in rows:
        values = [nan if cell is None else cell for cell in cells_of(row)]
        for at in to_convert:
            cell = values[at]
            if isinstance(cell, int) and -_TOO_LARGE < cell < _TOO_LARGE:  # a sum of tokens may not be
                values[at] = int(cell)
            elif not isinstance(cell, (str, float)):
                values[at] = jsontext.dumps(cell).decode()
        yield values


def _is_bound_as_it_is(annotation: Any) -> bool:
    return annotation in (str, str | None, float, float | None)


def write_database(replay: Replay, path: Path) -> None:
    """A second process writes evidence into the file, while this one makes the other rows.

    A file has one writer at a time, so those wait in a temporary database.
    """
    lookups = sorted(replay.state.lookup_events())
    cut = round(len(lookups) * _share_of_evidence(replay.state))
    rows = {name: table.rows(replay) for name, table in TABLES.items() if name != "evidence"}
    rows["evidence"] = evidence_rows_at(replay, lookups[cut:])
    try:
        with closing(_open_draft(path)) as draft:
            _create_tables(draft)
        with (
            meanwhile(replay, _write_evidence, lookups[:cut], path) as finish_evidence,
            closing(temporary_database()) as waiting,
        ):
            with storing("the export's tables"):
                _create_tables(waiting)
                for name in TABLES:
                    _fill(waiting, name, rows[name])
            finish_evidence()
            waiting.execute("ATTACH ? AS draft", [str(path.absolute())])
            waiting.executescript(_DRAFT_PRAGMAS.format(schema="draft"))
            with waiting:
                for name in TABLES:
                    waiting.execute(f"INSERT INTO draft.{name} SELECT * FROM main.{name}")
        with closing(_open_draft(path)) as draft:
            _database(draft).index_foreign_keys()
    except sqlite3.Error as error:
        raise Unavailable(Code.STORAGE, f"cannot write the export: {error}. Check the disk.") from None


def _share_of_evidence(state: State) -> float:
    """Return how much of the evidence is about half of all the work."""
    documents = sum(lookup.joined_ids.count("\0") + 1 for case in state.cases.values() for lookup in case.lookups)
    of_evidence = _COST_OF_A_DOCUMENT * documents
    # A case has a row and an outcome. For each run, it has a prediction, a timeline and an accounting.
    of_the_rest = 2 * len(state.cases) + 3 * sum(len(run.split.cases) for run in state.runs_on_splits())
    return 1.0 if of_evidence <= of_the_rest else (of_evidence + of_the_rest) / 2 / of_evidence


def _write_evidence(replay: Replay, lookups: list[int], path: Path) -> None:
    with closing(_open_draft(path)) as draft:
        _fill(draft, "evidence", evidence_rows_at(replay, lookups))


def _open_draft(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)
    connection.executescript(_DRAFT_PRAGMAS.format(schema="main"))
    return connection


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
            _create_tables(connection)
            for name, table in TABLES.items():
                if name in query.lower():
                    _fill(connection, name, table.rows(replay))
            _database(connection).index_foreign_keys()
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
