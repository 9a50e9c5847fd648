"""A large corpus, beside the format-1 release: python tests/bench/corpus.py DOCUMENTS

The documents are in no order, and are spread over one year, as are the cutoffs of 200 cases.
"""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate
from pathlib import Path

from inputs import write
from measure import LEDGER, beside, command, measured, row
from stages import copy_of, kept, released_program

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


def fetch_twice(folder, program):
    """The second time, there is nothing to fetch. Also returns the documents that were found."""
    with copy_of(folder):
        command("init", program=program)
        command("declare", "cases.csv", program=program)
        first, second = measured(*FETCH, program=program), measured(*FETCH, program=program)
        query = "SELECT case_id, rank, document_id FROM evidence ORDER BY 1, 2"
        return first, second, subprocess.check_output([LEDGER, "sql", query])


def main(documents):
    folder = kept(f"{documents}-documents", partial(make, documents))
    row(f"the corpus of {documents:,} documents", Path(folder, "corpus.jsonl").stat().st_size / 1e6, "MB")
    first, second, found = fetch_twice(folder, LEDGER)
    old_first, old_second, old_found = fetch_twice(folder, released_program(1))
    assert found == old_found
    beside("fetch", first, "the release", old_first)
    beside("with nothing to fetch", second, "the release", old_second)


if __name__ == "__main__":
    main(int(sys.argv[1]))
