"""A corpus search skips most documents, and must still find what ranking every one of them finds."""

import gzip
import json
import random
import re
import sqlite3
from contextlib import closing

import pytest

from ledger import Search
from ledger.evidence.sources import bm25
from ledger.evidence.sources.choose import open_source
from studies import jsonl

# Two forms of one stem, an accent, a word that FTS5 splits in two, one in which it sees no token, and one that the
# stemmer cuts in the middle of a character.
ODD_WORDS = ["election", "elections", "élection", "x\u19b0y", "x", "y", "\u19b0", "a\u1000ed"]
WORDS = [*(f"w{n}" for n in range(8)), *ODD_WORDS, *(f"rare{n}" for n in range(60))]


class Exhaustive:
    """FTS5's own ranking, over an index of just the documents that stood on one day."""

    def __init__(self, rows, day):
        standing = [row for row in rows if row["indexed_at"][:10] <= day < (row["superseded_at"] or "9")[:10]]
        self.rows = sorted(standing, key=lambda row: (row["indexed_at"], row["id"]))
        self.db = sqlite3.connect(":memory:")
        self.db.execute("CREATE VIRTUAL TABLE docs USING fts5(body, tokenize = 'porter unicode61 remove_diacritics 2')")
        self.db.executemany("INSERT INTO docs (rowid, body) VALUES (?, ?)", enumerate(row["text"] for row in self.rows))

    def best(self, words, k, since=""):
        sql = "SELECT rowid FROM docs WHERE docs MATCH ? ORDER BY bm25(docs), rowid DESC"
        ranked = [self.rows[number] for (number,) in self.db.execute(sql, [" OR ".join(f'"{w}"' for w in words)])]
        return [row["id"] for row in ranked if row["indexed_at"] >= since][:k]


def found(configured, words, day):
    return [hit.id for hit in configured.source.look_up(configured.request(" ".join(words), day)).hits]


def made_up(chance):
    """Every document has the word "news". The others run from common to rare."""
    weights = [1 / (rank + 1) for rank in range(len(WORDS))]
    rows = []
    for n in range(300):
        day = chance.randint(2, 27)
        words = ["news"] * chance.randint(1, 3) + chance.choices(WORDS, weights, k=chance.choice([0, 2, 5, 12, 150]))
        ends = f"2025-01-{chance.randint(day, 28):02}T12:00:00Z" if chance.random() < 0.3 else None
        rows.append({"id": f"d{n}", "text": " ".join(words), "indexed_at": f"2025-01-{day:02}", "superseded_at": ends})
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_made_up_corpora_are_ranked_as_if_every_document_were_scored(seed, monkeypatch):
    monkeypatch.setattr(bm25, "_FIRST_TIER", 4)  # so that a small corpus is pruned as a large one is
    chance = random.Random(seed)
    rows = made_up(chance)
    k = chance.choice([1, 3, 10, 40])
    recency = chance.choice([None, 5])
    configured = open_source(Search(f"corpus:{jsonl('c.jsonl', rows)}", k=k, recency=recency and f"{recency}d"))
    with closing(configured.source):
        for day in chance.sample(range(1, 29), 8):
            cutoff = f"2025-01-{day:02}"
            since = f"2025-01-{max(day - recency + 1, 1):02}" if recency else ""
            exhaustive = Exhaustive(rows, cutoff)
            for _ in range(25):
                words = chance.sample(["news", *WORDS[:16]], chance.randint(1, 3))
                words += chance.sample(WORDS[16:], chance.randint(0, 3))
                assert found(configured, words, cutoff) == exhaustive.best(words, k, since), (cutoff, words)


@pytest.mark.slow
def test_real_news_is_ranked_for_real_questions_as_if_every_document_were_scored(data):
    with gzip.open(data / "current-events/events.jsonl.gz", "rt", encoding="utf-8") as file:
        entries = [json.loads(line) for line in file]
    # Chinese and Japanese are indexed by pairs of characters, which the plain ranking knows nothing of.
    rows = [entry for entry in entries if max(entry["text"]) < "\u3000"]
    questions = json.loads((data / "forecastbench/2026-03-01-llm.json").read_text(encoding="utf-8"))["questions"]
    configured = open_source(Search(f"corpus:{jsonl('news.jsonl', rows)}", k=10))
    exhaustive = Exhaustive(rows, "2026-03-01")
    with closing(configured.source):
        for question in questions:
            words = list(dict.fromkeys(re.findall(r"[a-z]{6,}|\d+", question["question"].lower())))
            words = [word for word in words if word != "before"]  # the only stop word that is so long
            assert found(configured, words, "2026-03-01") == exhaustive.best(words, 10), words
