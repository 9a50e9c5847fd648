"""Telling whether a text quotes the evidence, which a published copy withholds."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

AT_LENGTH = 12  # words in a row
SHORTEST = 5  # words of a title or a text that is quoted whole
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: each character is a word
_ESCAPE = re.compile(r"\\+(?:u(?P<code>[0-9a-fA-F]{4})|xa0|[nrt])")  # as JSON and Python's repr write them
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_AT_ONCE = 1 << 20  # passages


class LongQuotes:
    """Holds numbered texts against all the evidence. Either may have millions of words, so only one is kept."""

    def __init__(self) -> None:
        self._passages = array("q")
        self._owners = array("i")

    def add(self, number: int, text: str) -> None:
        passages = list(_passages(_words(text), AT_LENGTH))
        self._passages.extend(passages)
        self._owners.extend(repeat(number, len(passages)))

    def quoting(self, evidence: Iterable[str], public: Iterable[str]) -> set[int]:
        """The numbers of those that share a passage with the evidence, which no `public` text has anyway."""
        if not self._passages:
            return set()
        distinct, places = np.unique(np.frombuffer(self._passages, np.int64), return_inverse=True)
        is_quoted = _occurs(distinct, evidence)
        if is_quoted.any():
            is_quoted &= ~_occurs(distinct, public)
        return set(np.frombuffer(self._owners, np.intc)[is_quoted[places]].tolist())


def _occurs(distinct: np.ndarray, texts: Iterable[str]) -> np.ndarray:
    """For each of some sorted passages, whether any of the texts has it."""
    occurs = np.zeros(len(distinct), bool)
    for batch in _batches(texts):
        places = np.searchsorted(distinct, batch).clip(max=len(distinct) - 1)
        occurs[places[distinct[places] == batch]] = True
    return occurs


def _batches(texts: Iterable[str]) -> Iterator[np.ndarray]:
    batch = array("q")
    for text in texts:
        batch.extend(_passages(_words(text), AT_LENGTH))
        if len(batch) >= _AT_ONCE:
            yield np.array(batch, np.int64)
            batch = array("q")
    yield np.array(batch, np.int64)


class CaseEvidence:
    """One case's titles and texts. Here a short one counts too, if it is quoted whole."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._passages: dict[int, set[int]] = defaultdict(set)  # by their length in words
        for text in set(texts):
            words = _words(text)
            if len(words) >= SHORTEST:
                length = min(len(words), AT_LENGTH)
                self._passages[length].update(_passages(words, length))

    def is_quoted_in(self, text: str) -> bool:
        words = _words(text) if self._passages else []
        if len(words) < SHORTEST:  # most fields of an event
            return False
        return any(not passages.isdisjoint(_passages(words, length)) for length, passages in self._passages.items())

    def leave_out(self, public: str) -> None:
        words = _words(public) if self._passages else []
        for length, passages in self._passages.items():
            passages.difference_update(_passages(words, length))


def _words(text: str) -> list[str]:
    """Without their case, punctuation or escapes."""
    return _WORD.findall(_ESCAPE.sub(_unescaped, text).casefold())


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape["code"], 16)) if escape["code"] else " "


def _passages(words: list[str], length: int) -> Iterator[int]:
    """The hash of each so many words in a row."""
    return map(hash, zip(*(words[start:] for start in range(length)), strict=False))
