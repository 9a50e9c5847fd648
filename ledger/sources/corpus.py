"""BM25 over a file of dated documents, as the file stood at each cutoff.

The index holds only what was visible at the day being searched, so later documents cannot sway even the
word statistics. It is moved from day to day, which is cheap when searches come in cutoff order.
"""

import json
import re
import sqlite3
import threading
import unicodedata
from bisect import bisect_left
from datetime import datetime, timedelta

from ledger.files.corpus import read_corpus
from ledger.files.options import Reading
from ledger.results import Notes
from ledger.running.sources import Reply, Request, Source

_MOST_WORDS = 64
_COMMON = frozenset(
    "a about an and any are as at be been before by did do does for from had has have how if in into is it its "
    "of on or s than that the their there this to was were what when which who will with would".split()
)
# Chinese and Japanese have no spaces between words: Han characters, and kana.
_UNSPACED = re.compile(
    "[\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]+"
)
_OF_OTHER_WIDTHS = re.compile("[\uff01-\uff9f]+")  # wide Latin letters and digits, and narrow kana


def _in_words(text: str, *, is_query: bool = False) -> str:
    """Each character of unspaced text becomes a word, together with the next. A query needs no lone last one."""

    def pairs(match: re.Match[str]) -> str:
        run = match[0]
        starts = range(len(run) - 1 if is_query and len(run) > 1 else len(run))
        return f" {' '.join(run[at : at + 2] for at in starts)} "

    if text.isascii():
        return text
    text = _OF_OTHER_WIDTHS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _UNSPACED.sub(pairs, text)


def _query(text: str) -> str:
    """For FTS5. A lone character also finds the pairs that it begins."""
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", _in_words(text, is_query=True).lower())))
    telling = [word for word in words if word not in _COMMON] or words
    terms = [f'"{word}"*' if len(word) == 1 and _UNSPACED.match(word) else f'"{word}"' for word in telling]
    return " OR ".join(terms[:_MOST_WORDS])


class Corpus(Source):
    name = "corpus"

    def __init__(self, path: str, reading: Reading, window: timedelta | None) -> None:
        self._versions, self.corpus, self._notes = read_corpus(path, reading)
        if options := {name: value for name, value in vars(reading).items() if value}:
            self.reading = json.dumps(options, default=str)
        self._window = window
        self._starts = [version.indexed_at for version in self._versions]
        self._ends = sorted((end, row) for row, version in enumerate(self._versions) if (end := version.superseded_at))
        self._lock = threading.Lock()
        self._now = ""  # the moment that the index stands at; as text, this is before every time
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE docs USING fts5(body, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        notes += self._notes
        first_day = self._starts[0][:10]
        if any(day < first_day for day in days):
            notes.warn(f"the corpus starts on {first_day}, after some cutoffs.")

    def _visible(self, row: int, now: str) -> bool:
        version = self._versions[row]
        return version.indexed_at < now and (version.superseded_at is None or version.superseded_at > now)

    def _move(self, now: str) -> None:
        """Only a document that starts or ends between the two moments can have changed."""
        low, high = sorted((self._now, now))
        rows = set(range(bisect_left(self._starts, low), bisect_left(self._starts, high)))
        rows |= {row for _, row in self._ends[bisect_left(self._ends, (low,)) : bisect_left(self._ends, (high,))]}
        gone = []
        added = []
        for row in sorted(rows):
            was_visible, is_visible = self._visible(row, self._now), self._visible(row, now)
            if was_visible and not is_visible:
                gone.append((row,))
            elif is_visible and not was_visible:
                hit = self._versions[row].hit
                added.append((row, _in_words(f"{hit.title or ''}\n{hit.text}")))
        with self._db:
            self._db.executemany("DELETE FROM docs WHERE rowid = ?", gone)
            self._db.executemany("INSERT INTO docs (rowid, body) VALUES (?, ?)", added)
        self._now = now

    def _oldest_row(self, as_of: str) -> int:
        """The first document within the recency window, which ends with that day."""
        if self._window is None:
            return 0
        try:
            since = datetime.fromisoformat(as_of) + (timedelta(days=1) - self._window)
        except OverflowError:  # the window reaches back past the year 1
            return 0
        return bisect_left(self._starts, since.isoformat())

    def search(self, request: Request) -> Reply:
        query = _query(request.query)
        if not query:
            return Reply()
        with self._lock:
            self._move(f"{request.as_of}T24")  # as text, after every time of that day
            rows = self._db.execute(
                "SELECT rowid FROM docs WHERE docs MATCH ? AND rowid >= ? ORDER BY bm25(docs), rowid DESC LIMIT ?",
                (query, self._oldest_row(request.as_of), request.k),
            ).fetchall()
        return Reply([self._versions[row].hit for (row,) in rows])

    def close(self) -> None:
        with self._lock:
            self._db.close()
