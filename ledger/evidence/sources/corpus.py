"""Searching a file of dated documents, as the file stood at each cutoff. `bm25.py` ranks them."""

import re
import sqlite3
import unicodedata
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from ledger.evidence.source import Hit, Reply, Request, Source
from ledger.evidence.sources.local import LocalFile, LocalFiles
from ledger.files.corpus import FIELDS, CorpusFile, read_corpus
from ledger.files.loading import expected_names
from ledger.results import Notes
from ledger.settings.files import Reading
from ledger.store.temp_db import storing

if TYPE_CHECKING:
    from ledger.evidence.sources.bm25 import Bm25Index

_MAX_TERMS = 64
_STOP_WORDS = frozenset(
    "a about an and any are as at be been before by did do does for from had has have how if in into is it its "
    "of on or s than that the their there this to was were what when which who will with would".split()
)
# Chinese and Japanese have no spaces between words: Han characters, and kana.
_UNSPACED = re.compile(
    "[\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]+"
)
_WIDTH_VARIANTS = re.compile("[\uff01-\uff9f]+")  # wide Latin letters and digits, and narrow kana

_TEXTS = "SELECT title, text FROM versions JOIN documents USING (position) ORDER BY age_rank"
_LIFETIMES = "SELECT substr(indexed_at, 1, 10), substr(superseded_at, 1, 10) FROM versions ORDER BY age_rank"
_OLDEST_SINCE = "SELECT age_rank FROM versions WHERE indexed_at >= ? ORDER BY indexed_at, age_rank LIMIT 1"
# `superseded_at` comes from the future, so it stays out of a hit.
_HIT = (
    "SELECT versions.id, text, indexed_at, title, url FROM versions JOIN documents USING (position) WHERE age_rank = ?"
)


def _segmented(text: str, *, is_query: bool = False) -> str:
    """Split Chinese and Japanese into overlapping pairs of characters. A document also keeps the last one alone."""

    def pairs(match: re.Match[str]) -> str:
        run = match[0]
        starts = range(len(run) - 1 if is_query and len(run) > 1 else len(run))
        return f" {' '.join(run[at : at + 2] for at in starts)} "

    if text.isascii():
        return text
    text = _WIDTH_VARIANTS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _UNSPACED.sub(pairs, text)


def _keywords(query: str) -> list[str]:
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", _segmented(query, is_query=True).lower())))
    keywords = [word for word in words if word not in _STOP_WORDS] or words
    return keywords[:_MAX_TERMS]


def _is_prefix(word: str) -> bool:
    """A lone character also matches the pairs that begin with it."""
    return len(word) == 1 and _UNSPACED.match(word) is not None


class CorpusIndex(LocalFile):
    """One file's documents and their index. Sources that search it with different settings can share it."""

    def __init__(self, path: str, reading: Reading) -> None:
        expected_names(reading, FIELDS)  # refuses a bad --map or --set, even if the file is never parsed
        self._ranking: Bm25Index | None = None
        self._file: CorpusFile | None = None
        super().__init__(path, reading)

    def _read(self) -> str | None:
        from ledger.evidence.sources.bm25 import Bm25Index  # NumPy is slow to load

        self._file = read_corpus(self._path, self._reading)
        with storing("the corpus's index"):
            self._db.execute("CREATE INDEX starts ON versions (indexed_at)")
            texts = (_segmented(f"{title or ''}\n{text}") for title, text in self._db.execute(_TEXTS))
            self._ranking = Bm25Index(self._db, texts, self._db.execute(_LIFETIMES))
        return self._file.sha256

    @property
    def _db(self) -> sqlite3.Connection:
        assert self._file, "it is loaded before it is searched"
        return self._file.db

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        assert self._file, "it is loaded before it is searched"
        notes += self._file.notes
        (first_day,) = self._db.execute("SELECT substr(min(indexed_at), 1, 10) FROM versions").fetchone()
        if any(day < first_day for day in days):
            notes.warn(f"the corpus starts on {first_day}, after some cutoffs.")

    def search(self, query: str, as_of: str, since: str, k: int) -> list[Hit]:
        """Return the best documents as of the end of a day, among those that were indexed since that time."""
        words = [(word, _is_prefix(word)) for word in _keywords(query)]
        if not words:
            return []
        with self._lock:
            self.load()
            assert self._ranking, "loading makes it"
            oldest = self._db.execute(_OLDEST_SINCE, (since,)).fetchone()
            if oldest is None:
                return []
            best = self._ranking.search(words, as_of, oldest[0], k)
            return [Hit(*self._db.execute(_HIT, (rank,)).fetchone()) for rank in best]

    def close(self) -> None:
        with self._lock:
            if self._ranking is not None:
                self._ranking.close()
            if self._file is not None:
                self._db.close()


class Corpus(Source):
    name = "corpus"

    def __init__(self, path: str, reading: Reading, window: timedelta | None, shared: LocalFiles | None) -> None:
        self._own = LocalFiles()
        self._index = (shared or self._own).open(CorpusIndex, path, reading)
        self._window = window
        self.reading = reading.as_recorded()
        self.corpus = self._index.sha256

    def load(self) -> None:
        self._index.load()

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        self._index.add_notes(notes, days)

    def _window_start(self, as_of: str) -> str:
        """Return the start of the recency window, which ends with that day."""
        if self._window is None:
            return ""
        try:
            return (datetime.fromisoformat(as_of) + (timedelta(days=1) - self._window)).isoformat()
        except OverflowError:  # the window reaches back past the year 1
            return ""

    def look_up(self, request: Request) -> Reply:
        return Reply(self._index.search(request.query, request.as_of, self._window_start(request.as_of), request.k))

    def close(self) -> None:
        self._own.close()
