"""Finding quotations: runs of words that a text shares with the evidence, whatever their case and punctuation."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

AT_LENGTH = 12  # words in a row
SHORTEST = 5  # words of a title or a text that is quoted whole
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: each character is a word
_ESCAPE = re.compile(r"\\+(?:u(?P<code>[0-9a-fA-F]{4})|xa0|[nrt])")  # as JSON and Python's repr write them
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
# For `bytes.translate`: it puts ASCII's letters in lower case, and a space for all that is in no word.
_ASCII_WORDS = bytes(ord(chr(code).lower() if _WORD.match(chr(code)) else " ") for code in range(128)).ljust(256)
_AT_ONCE = 1 << 18  # words
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that each word affects a passage's hash

Words = list[bytes]
Hashes = NDArray[np.uint64]


def words_of(text: str) -> Words:
    """Split into words, without their case, punctuation or escapes."""
    if "\\" in text:
        text = _ESCAPE.sub(_unescaped, text)
    if text.isascii():  # the same words, several times as fast
        return text.encode().translate(_ASCII_WORDS).split()
    return " ".join(_WORD.findall(text.casefold())).encode().split()


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape["code"], 16)) if escape["code"] else " "


# Of a case's own evidence


class CaseEvidence:
    """One case's titles and texts. Here a short one counts too, if it is quoted whole."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = [words for words in map(words_of, set(texts)) if len(words) >= SHORTEST]
        self._fewest_words = min([AT_LENGTH, *map(len, self._texts)])
        # Any quotation has one of these whole, and they are far fewer than the passages.
        self._blocks = set(_blocks(self._texts))

    def quoting(self, texts: Iterable[str]) -> list[str]:
        """Return those of the texts that quote it."""
        if not self._texts:
            return []
        shortest = 2 * self._fewest_words - 1  # in ASCII, where words need a gap. Most fields of an event are shorter
        return [text for text in texts if (len(text) >= shortest or not text.isascii()) and self._is_quoted_in(text)]

    def _is_quoted_in(self, text: str) -> bool:
        words = words_of(text)
        if len(words) < self._fewest_words or self._blocks.isdisjoint(_runs(words, SHORTEST)):
            return False
        return any(not passages.isdisjoint(_runs(words, length)) for length, passages in self._passages.items())

    def leave_out(self, public: str) -> None:
        words = words_of(public)
        for length, passages in self._passages.items():
            passages.difference_update(_runs(words, length))

    @cached_property
    def _passages(self) -> dict[int, set[int]]:
        """By their length in words."""
        passages: dict[int, set[int]] = defaultdict(set)
        for words in self._texts:
            length = min(len(words), AT_LENGTH)
            passages[length].update(_runs(words, length))
        return passages


def _runs(words: Words, length: int) -> Iterator[int]:
    """Hash each run of `length` words."""
    return map(hash, zip(*[words[start:] for start in range(length)], strict=False))


def _blocks(texts: list[Words]) -> Iterator[int]:
    """Hash the first SHORTEST words of each text, then the next so many, and so on."""
    whole: Words = []
    for words in texts:
        whole += words[: len(words) - len(words) % SHORTEST]
    return map(hash, zip(*[whole[start::SHORTEST] for start in range(SHORTEST)], strict=True))


# Of any evidence. Either side may have many millions of words, so they are hashed in bulk, and only one side is kept.


class Passages(NamedTuple):
    """Each run of AT_LENGTH words in some texts. Unlike Python's own, these hashes are the same in every process."""

    hashes: Hashes
    owners: NDArray[np.intc]  # the number of the text that has each

    def owners_of(self, wanted: Hashes) -> list[int]:
        """Return the numbers of the texts that have any of these passages, which are in ascending order."""
        if len(wanted) == 0:
            return []
        has_one = wanted.take(wanted.searchsorted(self.hashes), mode="clip") == self.hashes
        return [int(number) for number in np.unique(self.owners[has_one])]


def passages_in(texts: Iterable[str]) -> Iterator[Passages]:
    """Yield them in batches. The texts are numbered from 0."""
    words: Words = []
    sizes: list[int] = []
    first = 0
    for text in texts:
        its_words = words_of(text)
        if len(its_words) < AT_LENGTH:
            its_words = []
        words += its_words
        sizes.append(len(its_words))
        if len(words) >= _AT_ONCE:
            yield _hashed(words, sizes, first)
            first += len(sizes)
            words, sizes = [], []
    if words:
        yield _hashed(words, sizes, first)


def _hashed(words: Words, sizes: list[int], first: int) -> Passages:
    """`words` are those of several texts, which have these sizes and are numbered from `first`."""
    of_words = np.fromiter(map(crc32, words), np.uint64, len(words))
    runs = len(words) - AT_LENGTH + 1
    hashes = np.zeros(runs, np.uint64)
    for at in range(AT_LENGTH):
        hashes *= _MULTIPLIER
        hashes += of_words[at : at + runs]
    owners = np.arange(first, first + len(sizes), dtype=np.intc).repeat(sizes)
    is_in_one_text = owners[:runs] == owners[AT_LENGTH - 1 :]
    return Passages(hashes[is_in_one_text], owners[:runs][is_in_one_text])


def occurring(wanted: Hashes, texts: Iterable[str]) -> NDArray[np.bool_]:
    """Return, for each of some distinct passages in ascending order, whether any of the texts has it."""
    occurs = np.zeros(len(wanted), bool)
    if len(wanted) == 0:
        return occurs
    for batch in passages_in(texts):
        hashes = np.sort(batch.hashes)  # in order, they are found with far fewer misses of the cache
        places = wanted.searchsorted(hashes).clip(max=len(wanted) - 1)
        occurs[places[wanted[places] == hashes]] = True
    return occurs


def distinct(batches: Iterable[Passages]) -> Hashes:
    """Return their hashes in ascending order, each once."""
    hashes = np.concatenate([np.empty(0, np.uint64), *(batch.hashes for batch in batches)])
    hashes.sort()  # `np.unique` takes several times as long, and a copy
    is_first = np.ones(len(hashes), bool)
    is_first[1:] = hashes[1:] != hashes[:-1]
    return hashes[is_first]
