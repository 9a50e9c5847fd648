"""Finding a few cases' events without reading the others. No verdict or score rests on this.

    topic   the first event of the case's group, so that a case always comes with those that give it away
    aspect  which side of the case an event is about, so that a command skips what it does not need
    member  the hash of a declared case's id, or of the request behind a saved reply
    part    the hash of a split, on its declarations and on its reveals; negative on events that are counted
    kin     the hash of a group, on its first event

A collision loads a little more than was asked for, which does no harm.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any
from zlib import crc32

from ledger.core import events as ev
from ledger.core.state import State
from ledger.log.store import Row, Store

STUDY_WIDE, NEVER_LOADED = -1, -2  # topics
CORE, SEALS, EVIDENCE, UNNEEDED = range(4)  # aspects; each run's answers have one of their own
_WIDE = (ev.Created, ev.Granted, ev.Revoked, ev.Started, ev.Nominated, ev.Closed)
_VALUES = "(SELECT value FROM json_each(?))"
# The first event of each part: one case of every split, and one reveal of every split that has any.
_LANDMARKS = """
    WITH RECURSIVE parts (part) AS (
        SELECT 0 UNION ALL
        SELECT (SELECT min(e.part) FROM events e WHERE e.part > parts.part) FROM parts WHERE part IS NOT NULL)
    SELECT (SELECT topic FROM events e WHERE e.part = parts.part LIMIT 1) FROM parts WHERE part > 0
"""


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

    def aspects(self) -> list[int]:
        return [CORE, *[SEALS] * self.seals, *[EVIDENCE] * self.evidence, *map(_answers, self.runs)]


@lru_cache(maxsize=256)
def _part(*names: str) -> int:
    return 1 + int.from_bytes(blake2b(json.dumps(names).encode(), digest_size=6).digest(), "big")


def _hash(name: str) -> int:
    return crc32(name.encode(errors="replace"))


def _answers(run: str) -> int:
    return UNNEEDED + 1 + _hash(run)


def request_key(source: str, query: str, as_of: str, k: int, recency: str | None) -> str:
    return f"{source}\0{query}\0{as_of}\0{k}\0{recency or ''}"


def columns(state: State, data: Any) -> tuple[int | None, ...]:
    """The lookup columns of an event that has just been applied."""
    model = type(data)
    if not hasattr(data, "case"):
        return (STUDY_WIDE, CORE, None, None, None) if model in _WIDE else (NEVER_LOADED, UNNEEDED, None, None, None)
    case = state.cases[data.case]
    topic, split = case.group.seq, case.split.name
    if model is ev.Declared:
        return topic, CORE, _hash(case.id), _part("cases", split), _hash(case.group.name) if topic == case.seq else None
    if model is ev.Committed:
        return topic, _answers(data.run), None, -_part("done", data.run, split), None
    if model is ev.Sealed:
        return topic, SEALS, None, None, None
    if model is ev.Fetched:
        key = data.reply and request_key(data.source, data.query, data.as_of, data.k, data.recency)
        return topic, EVIDENCE, _hash(key) if key else None, None, None
    if model is ev.Revealed:
        return topic, CORE, None, _part("reveals", split), None
    if model is ev.Voided:
        return topic, CORE, None, -_part("voids", split), None
    return topic, CORE if model is ev.Corrected else _answers(data.run), None, None, None


def usable(store: Store) -> bool:
    """False where another program has rebuilt the events, which then have to be read in full."""
    return store.has_lookups and not store.query("SELECT 1 FROM events WHERE topic IS NULL LIMIT 1")


def rows(store: Store, scope: Scope, first: int, last: int) -> Iterator[list[Row]]:
    """The events from `first` to `last` that a scope needs. A tail is not narrowed to its cases."""
    if not usable(store):
        return store.events(last, first)
    aspects = f"aspect IN ({','.join(map(str, scope.aspects()))})"
    parts = [_part("cases", split) for split in scope.splits]
    if first:
        return store.events(last, first, aspects)
    many = max(last // 6, 100)  # cases, from which taking all is quicker than finding each
    if scope.every_case or len(scope.cases) > many or any(_exceeds(store, part, many) for part in parts):
        return _rows_at(store, last, f"SELECT seq FROM events WHERE {aspects}", ())
    sql = f"""
        SELECT seq FROM events WHERE {aspects} AND topic IN (
            SELECT {STUDY_WIDE}
            UNION ALL SELECT topic FROM events WHERE kin IN {_VALUES}
            UNION ALL SELECT topic FROM events WHERE member IN {_VALUES}
            UNION ALL SELECT topic FROM events WHERE part IN {_VALUES}
            UNION ALL SELECT * FROM ({_LANDMARKS}))
    """
    wanted = [*map(_hash, scope.groups)], [*map(_hash, scope.cases)], parts
    return _rows_at(store, last, sql, [json.dumps(values) for values in wanted])


def _rows_at(store: Store, last: int, sql: str, parameters: Sequence[Any]) -> Iterator[list[Row]]:
    return store.events_at(sorted([seq for (seq,) in store.query(sql, parameters) if seq <= last]))


def replies(store: Store, key: str, last: int) -> Iterator[list[Row]]:
    """Events among which are all the saved replies to a request."""
    if not usable(store):
        return store.events(last)
    return _rows_at(store, last, "SELECT seq FROM events WHERE member = ?", [_hash(key)])


def may_finish(store: Store, run: str, split: str, more: int) -> bool:
    """False if a run will surely still lack predictions after `more` of them."""
    if not usable(store):
        return True
    parts = -_part("done", run, split), -_part("voids", split)
    done = store.query("SELECT count(*) FROM events WHERE part IN (?, ?)", parts)[0][0] + more
    return not _exceeds(store, _part("cases", split), done)


def _exceeds(store: Store, part: int, size: int) -> bool:
    return bool(store.query("SELECT 1 FROM events WHERE part = ? LIMIT 1 OFFSET ?", (part, size)))
