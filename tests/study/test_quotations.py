"""The search for quotations takes short cuts, and must find what comparing every run of words finds."""

import random
import re

import pytest

from ledger.study import quotations
from ledger.study.quotations import CaseEvidence, words_of

WORDS = ["a", "B", "c3", "É"]
GAPS = [" ", ", ", "_", "\n", " — "]


def plain_words(text):
    return re.findall(r"[^\W_]+", text.casefold())


def runs(text, length):
    words = plain_words(text)
    return {tuple(words[at : at + length]) for at in range(len(words) - length + 1)}


def text_of(chance, words):
    return "".join(word + chance.choice(GAPS) for word in words)


def made_up(chance):
    """Some evidence, and texts that have parts of it, of lengths around those that count."""
    sources = [chance.choices(WORDS, k=chance.choice([0, 4, 5, 8, 11, 12, 13, 30])) for _ in range(4)]
    texts = []
    for _ in range(40):
        source = chance.choice(sources)
        start = chance.choice([0, chance.randint(0, len(source))])
        part = source[start : start + chance.choice([4, 5, 11, 12, 13])]
        texts.append(text_of(chance, ["x"] * chance.randint(0, 7) + part + ["y"] * chance.randint(0, 2)))
    return [text_of(chance, source) for source in sources], texts


def test_ascii_is_split_as_any_text_is():
    for code in range(128):
        text = f"A{chr(code)}b"
        assert [*words_of(text), "é".encode()] == words_of(f"{text} é")


@pytest.mark.parametrize("text", ["a b c d e", "市议会批准"])
def test_the_shortest_quotation(text):
    assert CaseEvidence([text]).quoting([text, text[:-1]]) == [text]


@pytest.mark.parametrize("seed", range(30))
def test_quotations_from_a_cases_own_evidence(seed):
    sources, (public, *texts) = made_up(random.Random(seed))
    evidence = CaseEvidence(sources)
    evidence.leave_out(public)
    lengths = {source: min(len(plain_words(source)), 12) for source in sources if len(plain_words(source)) >= 5}
    for text in texts:
        shared = [runs(text, n) & runs(source, n) - runs(public, n) for source, n in lengths.items()]
        assert evidence.quoting([text]) == ([text] if any(shared) else [])


@pytest.mark.parametrize("seed", range(30))
def test_long_quotations_from_any_evidence(seed, monkeypatch):
    monkeypatch.setattr(quotations, "_AT_ONCE", 40)  # several batches on each side
    sources, texts = made_up(random.Random(seed))
    batches = list(quotations.passages_in(texts))
    passages = quotations.distinct(batches)
    quoted = passages[quotations.occurring(passages, sources)]
    found = [number for batch in batches for number in batch.owners_of(quoted)]
    assert found == [at for at, text in enumerate(texts) if any(runs(text, 12) & runs(each, 12) for each in sources)]
