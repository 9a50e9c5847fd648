"""A large corpus: python tests/bench/corpus.py DOCUMENTS

The documents are in no order, and are spread over one year, as are the cutoffs of 200 cases.
"""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate
from pathlib import Path

from inputs import write
from measure import command, measured, row
from stages import copy_of, kept

START = datetime(2024, 1, 1, tzinfo=UTC)
FETCH = ["fetch", "--source", "corpus:corpus.jsonl"]


def make(documents):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(3, 9))) for _ in range(30_000)]
    weights = list(accumulate(1 / (rank + 10) for rank in range(len(words))))  # a few words are common, and most rare
    with open("corpus.jsonl", "w") as file:
        for n in range(documents):
            drawn = chance.choices(words, cum_weights=weights, k=44)
            time = START + timedelta(seconds=chance.randrange(365 * 86400))
            document = {"id": f"doc-{n}", "indexed_at": f"{time:%FT%TZ}", "url": f"https://news.example/{n}"}
            print(json.dumps(document | {"title": " ".join(drawn[:5]), "text": " ".join(drawn[5:])}), file=file)
    cases = []
    for n in range(200):
        cutoff = START.date() + timedelta(1 + n * 364 // 199)
        cases.append({"id": f"c{n}", "question": f"Will {' '.join(chance.choices(words, k=5))}?", "cutoff": cutoff})
    write("cases.csv", cases)


def main(documents):
    folder = kept(f"{documents}-documents", partial(make, documents))
    row(f"the corpus of {documents:,} documents", Path(folder, "corpus.jsonl").stat().st_size / 1e6, "MB")
    with copy_of(folder):
        command("init")
        command("declare", "cases.csv")
        for name in ("fetch", "with nothing left to fetch"):
            seconds, megabytes = measured(*FETCH)
            row(f"{name}, in {megabytes:.0f} MB", seconds, "s")


if __name__ == "__main__":
    main(int(sys.argv[1]))
