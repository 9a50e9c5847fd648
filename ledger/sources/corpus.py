"""BM25 over a file of dated documents, as the file stood at each cutoff.

The index holds only what was visible at the day being searched, so later documents cannot sway even the
word statistics. It is moved from day to day, which is cheap when searches come in cutoff order.
"""

import re
import sqlite3
import threading
from bisect import bisect_left
from datetime import datetime, timedelta

from ledger.files.corpus import read_corpus
from ledger.files.options import Reading
from ledger.workflow.sources import Reply, Request, Source

_MOST_WORDS = 64
_COMMON = frozenset(
    "a about an and any are as at be been before by did do does for from had has have how if in into is it its "
    "of on or s than that the their there this to was were what when which who will with would".split()
)


class Corpus(Source):
    name = "corpus"

    def __init__(self, path: str, reading: Reading, window: timedelta | None) -> None:
        self._versions, self._notes = read_corpus(path, reading)
        self._window = window
        self._starts = [version.indexed_at for version in self._versions]
        self._ends = sorted((end, row) for row, version in enumerate(self._versions) if (end := version.superseded_at))
        self._lock = threading.Lock()
        self._now = ""
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE docs USING fts5(body, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def warnings(self, days: list[str]) -> list[str]:
        early = bool(days) and min(days) < self._starts[0][:10]
        return self._notes + [f"Warning: the corpus starts on {self._starts[0][:10]}, after some cutoffs."] * early

    def _visible(self, row: int, now: str) -> bool:
        version = self._versions[row]
        return version.indexed_at < now and (version.superseded_at is None or version.superseded_at > now)

    def _move(self, now: str) -> None:
        low, high = sorted((self._now, now))
        rows = set(range(bisect_left(self._starts, low), bisect_left(self._starts, high)))
        rows |= {row for _, row in self._ends[bisect_left(self._ends, (low,)) : bisect_left(self._ends, (high,))]}
        changed = sorted(row for row in rows if self._visible(row, now) != self._visible(row, self._now))
        hits = [(row, self._versions[row].hit) for row in changed if self._visible(row, now)]
        with self._db:
            self._db.executemany(
                "DELETE FROM docs WHERE rowid = ?", [(r,) for r in changed if not self._visible(r, now)]
            )
            self._db.executemany(
                "INSERT INTO docs (rowid, body) VALUES (?, ?)", [(r, f"{h.title or ''}\n{h.text}") for r, h in hits]
            )
        self._now = now

    def search(self, request: Request) -> Reply:
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", request.query.lower())))
        words = ([word for word in words if word not in _COMMON] or words)[:_MOST_WORDS]
        if not words:
            return Reply()
        oldest = 0
        if self._window:
            since = datetime.fromisoformat(request.as_of) - datetime.min + timedelta(1) - self._window  # noqa: DTZ901
            oldest = bisect_left(self._starts, (datetime.min + max(since, timedelta())).isoformat())  # noqa: DTZ901
        with self._lock:
            self._move(f"{request.as_of}T24")  # as text, after every time of that day
            rows = self._db.execute(
                "SELECT rowid FROM docs WHERE docs MATCH ? AND rowid >= ? ORDER BY bm25(docs), rowid DESC LIMIT ?",
                (" OR ".join(f'"{word}"' for word in words), oldest, request.k),
            ).fetchall()
        return Reply([self._versions[row].hit for (row,) in rows])

    def close(self) -> None:
        with self._lock:
            self._db.close()
