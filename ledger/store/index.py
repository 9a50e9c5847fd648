"""The index, which finds a few cases' events without reading the others. No verdict or score rests on it.

Each event is stored with five numbers, its lookup columns, which no signature covers. Older ledgers have them too, so
the way in which they are computed must never change.

    topic   the first event of the case's group, so that a case always comes with those that give it away
    aspect  which side of the case an event is about, so that a command skips what it does not need
    member  the hash of a declared case's id, or of the request behind a saved reply
    part    the hash of a split, on its declarations and on its reveals; negative on events that are only counted
    kin     the hash of a group, on its first event

A collision loads a little more than was asked for, which does no harm.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

from ledger.kernel import events as ev
from ledger.kernel.events import IndexScope
from ledger.kernel.log.reader import Row, Store
from ledger.kernel.state import State

_STUDY_TOPIC = -1
_NO_TOPIC = -2
_ASPECTS = {
    IndexScope.STUDY: 0,
    IndexScope.CASE: 0,
    IndexScope.SEALS: 1,
    IndexScope.EVIDENCE: 2,
    IndexScope.NEVER_LOADED: 3,
}
_FIRST_RUN_ASPECT = 4  # each run's answers have an aspect of their own, from here up
_TOPICS_WITHOUT_A_CASE = {IndexScope.STUDY: _STUDY_TOPIC, IndexScope.NEVER_LOADED: _NO_TOPIC}

_VALUES = "(SELECT value FROM json_each(?))"
# The topic of the first event of each part. That is one case of every split, and one reveal of every split that has
# any, so that even a narrow scope knows which splits exist and which are revealed.
_FIRST_OF_EACH_PART = """
    WITH RECURSIVE parts (part) AS (
        SELECT 0 UNION ALL
        SELECT (SELECT min(e.part) FROM events e WHERE e.part > parts.part) FROM parts WHERE part IS NOT NULL)
    SELECT (SELECT topic FROM events e WHERE e.part = parts.part LIMIT 1) FROM parts WHERE part > 0
"""


class IndexColumns(NamedTuple):
    topic: int
    aspect: int
    member: int | None = None
    part: int | None = None
    kin: int | None = None


COLUMNS = IndexColumns._fields


@dataclass(frozen=True)
class Scope:
    """The cases that a command touches. Their declarations, voids and outcomes are always loaded."""

    cases: Collection[str] = ()
    groups: Collection[str] = ()
    splits: Collection[str] = ()
    every_case: bool = False
    seals: bool = False
    evidence: bool = False
    runs: Collection[str] = ()  # whose answers to load

    def aspects_sql(self) -> str:
        aspects = [_ASPECTS[IndexScope.CASE]]
        if self.seals:
            aspects.append(_ASPECTS[IndexScope.SEALS])
        if self.evidence:
            aspects.append(_ASPECTS[IndexScope.EVIDENCE])
        aspects += [_run_aspect(run) for run in self.runs]
        return f"aspect IN ({','.join(map(str, aspects))})"


@lru_cache(maxsize=256)
def _part(*names: str) -> int:
    return 1 + int.from_bytes(blake2b(json.dumps(names).encode(), digest_size=6).digest(), "big")


def _hash(name: str) -> int:
    return crc32(name.encode(errors="replace"))


def _run_aspect(run: str) -> int:
    return _FIRST_RUN_ASPECT + _hash(run)


@lru_cache(maxsize=256)
def _of_predictions(run: str, split: str) -> tuple[int, int]:
    """Return the aspect and the part of a run's predictions on a split."""
    return _run_aspect(run), -_part("done", run, split)


def request_key(source: str, query: str, as_of: str, k: int, recency: str | None) -> str:
    return f"{source}\0{query}\0{as_of}\0{k}\0{recency or ''}"


def request_key_of(search: ev.Fetched) -> str:
    return request_key(search.source, search.query, search.as_of, search.k, search.recency)


def columns(state: State, data: Any) -> IndexColumns:
    """Compute the lookup columns of an event that has just been applied."""
    scope = data.TYPE.scope
    if scope in _TOPICS_WITHOUT_A_CASE:
        return IndexColumns(_TOPICS_WITHOUT_A_CASE[scope], _ASPECTS[scope])
    case = state.cases[data.case]
    split = case.split.name
    topic = case.group.declared_at
    if type(data) is ev.Committed:  # first, since most events of a large study are
        aspect, part = _of_predictions(data.run, split)
        return IndexColumns(topic, aspect, None, part)
    aspect = _run_aspect(data.run) if scope is IndexScope.ANSWERS else _ASPECTS[scope]
    if isinstance(data, ev.Declared):
        kin = _hash(case.group.name) if topic == case.declared_at else None
        return IndexColumns(topic, aspect, member=_hash(case.id), part=_part("cases", split), kin=kin)
    if isinstance(data, ev.Fetched) and data.reply:
        return IndexColumns(topic, aspect, member=_hash(request_key_of(data)))
    if isinstance(data, ev.Revealed):
        return IndexColumns(topic, aspect, part=_part("reveals", split))
    if isinstance(data, ev.Voided):
        return IndexColumns(topic, aspect, part=-_part("voids", split))
    return IndexColumns(topic, aspect)


def has_columns(store: Store) -> bool:
    """Return whether the table of events has the lookup columns. A ledger is valid without them."""
    names = {name.decode(errors="replace").lower() for _, name, *_ in store.query("PRAGMA table_xinfo(events)")}
    return names >= set(COLUMNS)


def stored_columns(store: Store, first: int, size: int) -> list[tuple[Any, ...]]:
    """Return the lookup columns of `size` events, as they are stored."""
    return store.query(f"SELECT {', '.join(COLUMNS)} FROM events WHERE oid >= ? ORDER BY oid LIMIT ?", (first, size))


def usable(store: Store) -> bool:
    """Return False if another program has rebuilt the table of events, which then has to be read in full."""
    return has_columns(store) and not store.query("SELECT 1 FROM events WHERE topic IS NULL LIMIT 1")


def rows(store: Store, scope: Scope, last: int) -> Iterator[list[Row]]:
    """Return chunks of the events up to `last` that a scope needs."""
    if not usable(store):
        return store.events(last, 0)
    parts = [_part("cases", split) for split in scope.splits]
    many = max(last // 6, 100)  # above this many cases, loading all is quicker than finding each
    if scope.every_case or len(scope.cases) > many or any(_has_more_than(store, part, many) for part in parts):
        return _rows_at(store, last, f"SELECT seq FROM events WHERE {scope.aspects_sql()}", ())
    sql = f"""
        SELECT seq FROM events WHERE {scope.aspects_sql()} AND topic IN (
            SELECT {_STUDY_TOPIC}
            UNION ALL SELECT topic FROM events WHERE kin IN {_VALUES}
            UNION ALL SELECT topic FROM events WHERE member IN {_VALUES}
            UNION ALL SELECT topic FROM events WHERE part IN {_VALUES}
            UNION ALL SELECT * FROM ({_FIRST_OF_EACH_PART}))
    """
    kin = [_hash(group) for group in scope.groups]
    members = [_hash(case) for case in scope.cases]
    return _rows_at(store, last, sql, [json.dumps(kin), json.dumps(members), json.dumps(parts)])


def tail(store: Store, scope: Scope, first: int, last: int) -> Iterator[list[Row]]:
    """As `rows`, from `first` to `last`. These events are few, so they are not narrowed to the scope's cases."""
    if not usable(store):
        return store.events(last, first)
    return store.events(last, first, f"+{scope.aspects_sql()}")  # the plus keeps SQLite to the range, off the index


def _rows_at(store: Store, last: int, sql: str, parameters: Sequence[Any]) -> Iterator[list[Row]]:
    return store.events_at(sorted([seq for (seq,) in store.query(sql, parameters) if seq <= last]))


def replies(store: Store, key: str) -> Iterator[list[Row]]:
    """Return a superset of the events that hold a saved reply to a request."""
    last = store.snapshot().last_event
    if not usable(store):
        return store.events(last)
    return _rows_at(store, last, "SELECT seq FROM events WHERE member = ?", [_hash(key)])


def answers(store: Store, run: str) -> Iterator[list[Row]]:
    """Return a superset of a run's predictions."""
    last = store.snapshot().last_event
    if not usable(store):
        return store.events(last)
    return _rows_at(store, last, "SELECT seq FROM events WHERE aspect = ?", [_run_aspect(run)])


def ids_with(store: Store, sign: str) -> list[str]:
    """Return a superset of the case ids that contain `sign`. Without an index all cases are loaded, so it is empty."""
    if not usable(store):
        return []
    sql = """
        SELECT CAST(json_extract(entry, '$.data.case') AS BLOB) FROM events
        WHERE member IS NOT NULL AND part IS NOT NULL AND instr(entry, ?) AND json_valid(entry)
    """
    return [name.decode(errors="replace") for (name,) in store.query(sql, [sign]) if name is not None]


def evidence_sets(store: Store) -> list[str]:
    """Return the name of every evidence set that has a search."""
    where = f"aspect = {_ASPECTS[IndexScope.EVIDENCE]}" if usable(store) else "TRUE"
    sql = f"""
        SELECT DISTINCT CAST(json_extract(entry, '$.data.set') AS BLOB) FROM events WHERE {where} AND json_valid(entry)
    """
    return sorted(name.decode(errors="replace") for (name,) in store.query(sql) if name is not None)


def has_evidence(store: Store) -> bool:
    """Unlike `evidence_sets`, this stops at the first lookup."""
    if not usable(store):
        return bool(evidence_sets(store))
    return bool(store.query("SELECT 1 FROM events WHERE aspect = ? LIMIT 1", [_ASPECTS[IndexScope.EVIDENCE]]))


def may_finish(store: Store, run: str, split: str, more: int) -> bool:
    """Return False if a run will certainly still lack predictions after `more` of them."""
    if not usable(store):
        return True
    parts = (-_part("done", run, split), -_part("voids", split))
    ((done,),) = store.query("SELECT count(*) FROM events WHERE part IN (?, ?)", parts)
    return not _has_more_than(store, _part("cases", split), done + more)


def _has_more_than(store: Store, part: int, size: int) -> bool:
    return bool(store.query("SELECT 1 FROM events WHERE part = ? LIMIT 1 OFFSET ?", (part, size)))
