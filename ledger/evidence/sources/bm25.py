"""BM25 as of a day: the ranking that SQLite's FTS5 would give if it held only the documents that stood on that day.

A document stands from the day on which it was indexed until the day before it was superseded. BM25 rests on three
statistics, and each is counted over the standing documents alone: their number, their mean length, and how many have
each word. So a later document cannot affect even the order of the results.

FTS5 splits the texts into tokens and keeps the inverted index. Its own `bm25()` is of no use here: for every search it
reads every document that has any of the words, so one common word makes a search cost as much as the corpus is large.
`Bm25Index._best` prunes as MaxScore does (Turtle and Flood, 1995), which leaves the result exact.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Word = tuple[str, bool]  # a word of a query, and whether it also matches the words that begin with it
Lifetime = tuple[str, str | None]  # the days on which a document was indexed and superseded, as YYYY-MM-DD

# These three are FTS5's.
_K1 = 1.2
_B = 0.75
_LEAST_IDF = 1e-6  # of a word that is in half the documents or more

_NEVER = 99999999  # as a day
_OFFSET_BITS = 32
_CACHED_WORDS = 16_384
_CACHED_RANKINGS = 1024
_FIRST_TIER = 1024  # postings; for so few, pruning costs more than it saves
_TIER_GROWTH = 4

# `docs` is the index. `word` holds a query's word for a moment, since SQL has no other way to call a tokenizer.
_TABLE = """
    CREATE VIRTUAL TABLE {name} USING fts5(body, content = '', tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE VIRTUAL TABLE {name}_tokens USING fts5vocab({name}, instance);
"""
# Tokens are passed as bytes, since the stemmer can cut a character short. No token has the byte FF.
_EVERY_PLACE = f"SELECT (doc << {_OFFSET_BITS}) + offset FROM docs_tokens"
_PLACES = f"{_EVERY_PLACE} WHERE term = CAST(? AS TEXT)"
_PLACES_BY_PREFIX = f"{_EVERY_PLACE} WHERE term >= CAST(?1 AS TEXT) AND term <= CAST(?1 AS TEXT) || x'ff'"


class _Postings(NamedTuple):
    """The documents that have a word, on any day."""

    documents: Integers  # ascending
    frequencies: NDArray[np.unsignedinteger]
    end_days: Integers  # of those that are ever superseded, ascending


class _Scope(NamedTuple):
    """What a search may see: the documents from `oldest` and before `unborn`, unless superseded by `day`."""

    day: int
    oldest: int
    unborn: int  # the first document that was indexed after the day
    size: int  # the number of standing documents, also those before `oldest`
    mean_length: float


class _Term(NamedTuple):
    """A word within a scope. Its documents include the superseded ones."""

    word: Word
    idf: float
    documents: Integers
    frequencies: NDArray[np.unsignedinteger]

    @property
    def ceiling(self) -> float:
        """More than it can add to any document's score."""
        return self.idf * (_K1 + 1)


class Bm25Index:
    """Documents are numbered from 0, in the order in which they were indexed. It serves one thread at a time."""

    def __init__(self, db: sqlite3.Connection, texts: Iterable[str], lifetimes: Iterable[Lifetime]) -> None:
        self._db = db
        db.executescript(_TABLE.format(name="docs"))
        with db:
            db.executemany("INSERT INTO docs (rowid, body) VALUES (?, ?)", enumerate(texts))
        self._tokenizer = sqlite3.connect(":memory:", check_same_thread=False)
        self._tokenizer.executescript(_TABLE.format(name="word"))

        days = np.fromiter(chain.from_iterable(map(_day_number, each) for each in lifetimes), np.int64)
        self._start_days = days[0::2].copy()
        self._end_days = days[1::2].copy()
        sizes = db.execute("SELECT sz FROM docs_docsize ORDER BY id")
        self._lengths = np.fromiter((_varint(size) for (size,) in sizes), np.int64)
        by_end = np.argsort(self._end_days)
        self._sorted_end_days = self._end_days[by_end]
        self._tokens_started = _running_total(self._lengths)
        self._tokens_ended = _running_total(self._lengths[by_end])

        self._postings = lru_cache(_CACHED_WORDS)(self._read_postings)
        self._best_by_common_words = lru_cache(_CACHED_RANKINGS)(self._best_without_pruning)

    def close(self) -> None:
        self._tokenizer.close()
        self._postings.cache_clear()

    def search(self, words: Sequence[Word], as_of: str, oldest: int, k: int) -> list[int]:
        """Return the best documents at the end of a day, from the number `oldest` on. In a tie, the newer is first."""
        day = _day_number(as_of)
        started = int(self._start_days.searchsorted(day, "right"))
        ended = int(self._sorted_end_days.searchsorted(day, "right"))
        tokens = int(self._tokens_started[started] - self._tokens_ended[ended])
        if tokens == 0 or k == 0:
            return []
        size = started - ended
        scope = _Scope(day, oldest, started, size, tokens / size)
        return [int(document) for document in self._best(self._terms(words, scope), scope, k)]

    def _best(self, terms: list[_Term], scope: _Scope, k: int) -> Integers:
        """Rank the documents of the rarest words first, and stop once no other document can be among the best."""
        best = np.empty(0, np.int64)
        score_to_beat = 0.0
        unread = sorted(terms, key=lambda term: term.idf, reverse=True)
        for tier in _tiers(unread):
            if sum(term.ceiling for term in unread) < score_to_beat:
                break
            unread = unread[len(tier) :]
            if not unread and _postings_in(tier) > _FIRST_TIER:
                # A document that is still unseen has no word but these, so only the best by these alone can count.
                # Questions of one template share their commonest words, and so this ranking.
                in_tier = {term.word for term in tier}
                words = tuple(term.word for term in terms if term.word in in_tier)
                found = [self._best_by_common_words(words, scope, k)]
            else:
                found = [term.documents for term in tier]
            best, scores = self._top([best, *found], terms, scope, k)
            if len(best) == k:
                score_to_beat = scores[-1]
        return best

    def _best_without_pruning(self, words: tuple[Word, ...], scope: _Scope, k: int) -> Integers:
        terms = self._terms(words, scope)
        best, _ = self._top([term.documents for term in terms], terms, scope, k)
        return best

    def _top(
        self, candidates: list[Integers], terms: list[_Term], scope: _Scope, k: int
    ) -> tuple[Integers, NDArray[np.float64]]:
        """Return the best of these documents that still stand, in order, and their scores."""
        documents = _union(candidates)
        # FTS5's formula, step for step and in the order of the query, so that even the rounding is the same.
        saturation = _K1 * (1 - _B + _B * self._lengths[documents] / scope.mean_length)
        scores = np.zeros(len(documents))
        for term in terms:
            here, there = _matches(documents, term.documents)
            frequencies = term.frequencies[there].astype(np.float64)
            scores[here] += term.idf * (frequencies * (_K1 + 1) / (frequencies + saturation[here]))
        is_standing = self._end_days[documents] > scope.day
        if not is_standing.all():
            documents, scores = documents[is_standing], scores[is_standing]
        if len(documents) > k:
            is_contender = scores >= np.partition(scores, -k)[-k]
            documents, scores = documents[is_contender], scores[is_contender]
        order = scores.argsort(kind="stable")[::-1][:k]
        return documents[order], scores[order]

    def _terms(self, words: Iterable[Word], scope: _Scope) -> list[_Term]:
        """Return the words that any document in the scope has, each with its weight on that day."""
        terms = []
        for word in words:
            postings = self._postings(word)
            first, started = postings.documents.searchsorted((scope.oldest, scope.unborn)).tolist()
            standing = started - int(postings.end_days.searchsorted(scope.day, "right"))
            if first < started and standing > 0:
                idf = log((scope.size - standing + 0.5) / (standing + 0.5))
                idf = idf if idf > 0 else _LEAST_IDF
                terms.append(_Term(word, idf, postings.documents[first:started], postings.frequencies[first:started]))
        return terms

    def _read_postings(self, word: Word) -> _Postings:
        """The tokenizer may see several tokens in a word. As in FTS5, those must then come in a row."""
        text, is_prefix = word
        tokens = self._tokens_of(text)
        starts = np.empty(0, np.int64)
        for at, token in enumerate(tokens):
            sql = _PLACES_BY_PREFIX if is_prefix and at == len(tokens) - 1 else _PLACES
            places = np.fromiter(chain.from_iterable(self._db.execute(sql, (token,))), np.int64)
            starts = places if at == 0 else np.intersect1d(starts, places - at)
        documents, frequencies = np.unique(starts >> _OFFSET_BITS, return_counts=True)
        end_days = self._end_days[documents]
        narrow = frequencies.astype(np.min_scalar_type(frequencies.max(initial=0)))
        return _Postings(documents, narrow, np.sort(end_days[end_days != _NEVER]))

    def _tokens_of(self, text: str) -> list[bytes]:
        self._tokenizer.execute("INSERT INTO word (rowid, body) VALUES (0, ?)", (text,))
        rows = self._tokenizer.execute("SELECT CAST(term AS BLOB) FROM word_tokens ORDER BY offset").fetchall()
        self._tokenizer.rollback()
        return [token for (token,) in rows]


def _tiers(terms: list[_Term]) -> Iterator[list[_Term]]:
    """Group the terms, in their order, into tiers that each have several times the postings of the one before."""
    tier: list[_Term] = []
    room = _FIRST_TIER
    for term in terms:
        if tier and _postings_in([*tier, term]) > room:
            yield tier
            tier = []
            room = _TIER_GROWTH * max(room, len(term.documents))
        tier.append(term)
    if tier:
        yield tier


def _postings_in(terms: list[_Term]) -> int:
    return sum(len(term.documents) for term in terms)


def _union(ascending: list[Integers]) -> Integers:
    if len(ascending) == 1:
        return ascending[0]
    merged = np.sort(np.concatenate(ascending), kind="stable")  # which merges runs, unlike the sort of `np.unique`
    is_first = np.ones(len(merged), bool)
    is_first[1:] = merged[1:] != merged[:-1]
    return merged[is_first]


def _matches(left: Integers, right: Integers) -> tuple[Integers | slice, Integers | slice]:
    """Return where two ascending arrays have the same numbers, in each. It takes time for the shorter one only."""
    if left is right:
        return slice(None), slice(None)
    if len(left) > len(right):
        in_right, in_left = _matches(right, left)
        return in_left, in_right
    places = right.searchsorted(left)
    (in_left,) = (right.take(places, mode="clip") == left).nonzero()
    return in_left, places[in_left]


def _running_total(numbers: Integers) -> Integers:
    """Return the sum of the first n numbers, for each n from 0."""
    return np.concatenate(([0], numbers.cumsum()))


def _day_number(day: str | None) -> int:
    return _NEVER if day is None else int(day.replace("-", ""))


def _varint(encoded: bytes) -> int:
    """Decode a document's number of tokens, as FTS5 keeps it: seven bits to a byte, the highest first."""
    number = 0
    for byte in encoded:
        number = number << 7 | byte & 0x7F
    return number
