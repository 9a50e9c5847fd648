"""`fetch` when questions have common words, on a study and on a tenth of it: python tests/bench/common_words.py CASES

The documents grow with the cases. The real data is the news and the ForecastBench questions in LEDGER_TEST_DATA.
"""

import gzip
import json
import os
import random
import sys
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from inputs import WORDS, write
from measure import command, in_turn, row
from stages import copy_of, kept

ROUNDS = ("2026-03-01", "2026-03-15")


def made_up(cases, query):
    """Each case has five documents of its own, and every document has the word "news". Ten cases share a cutoff."""
    chance = random.Random(0)
    rows, documents = [], []
    for n in range(cases):
        cutoff = date(2015, 1, 1) + timedelta(n // 10)
        words = {"own": f"index{n}", "frequent": " ".join(chance.sample(WORDS, 3))}
        rows.append({"id": n, "question": f"Will {query.format(**words)} be up, in case {n}?", "cutoff": cutoff})
        rows[-1]["query"] = query.format(**words)
        for k in range(5):
            text = f"index{n} news {' '.join(chance.choices(WORDS, k=chance.randint(10, 40)))}"
            documents.append({"id": f"doc-{n}-{k}", "indexed_at": f"{cutoff - timedelta(k)}T08:30:00Z", "text": text})
    declare(rows, documents)


def real(data, step):
    """Every `step`th question and news entry. A question is asked at its round's due date, and 3 and 6 weeks before."""
    questions = []
    for due in ROUNDS:
        listed = json.loads((data / f"forecastbench/{due}-llm.json").read_text(encoding="utf-8"))["questions"]
        questions += [(date.fromisoformat(due), each["question"]) for each in listed]
    rows = []
    for n, (due, question) in enumerate(questions[::step]):
        text = question.format_map({"forecast_due_date": due, "resolution_date": due + timedelta(30)})
        for weeks in (0, 3, 6):
            rows.append({"id": f"{n}-{weeks}", "question": text, "cutoff": due - timedelta(weeks=weeks)})
    with gzip.open(data / "current-events/events.jsonl.gz", "rt", encoding="utf-8") as file:
        entries = [json.loads(line) for line in file][::step]
    declare(rows, [{name: each[name] for name in ("id", "indexed_at", "superseded_at", "text")} for each in entries])


def declare(cases, documents):
    write("cases.csv", cases)
    write("corpus.csv", documents)
    Path("size.txt").write_text(f"{len(cases):,} cases and {len(documents):,} documents")
    command("init")
    command("declare", "cases.csv")


def fetch(folder, k):
    with copy_of(folder):
        return command("fetch", "--source", "corpus:corpus.csv", "--k", k)


def growth(name, small, large, k):
    """Medians of three. The second figure leaves out a `fetch` of one case, since start-up flatters a small study."""
    least = kept("common-words-least", partial(made_up, 1, "{own}"))
    folders = {"least": least, "small": small, "large": large}
    seconds = in_turn(3, {size: partial(fetch, folder, k) for size, folder in folders.items()})
    print(f"{name}: {(large / 'size.txt').read_text()}")
    row(
        f"  {seconds['large']:.2f} s, over {seconds['small']:.2f} s for a tenth",
        seconds["large"] / seconds["small"],
        "times",
    )
    without = (seconds["large"] - seconds["least"]) / (seconds["small"] - seconds["least"])
    row(f"  less {seconds['least']:.2f} s of start-up on each side", without, "times")


def main(cases):
    def studies(name, query, size):
        return [kept(f"common-words-{name}-{each}", partial(made_up, each, query)) for each in (size // 10, size)]

    everywhere = studies("everywhere", "{own} news", cases)
    growth("a word is in every document", *everywhere, k=5)
    growth("and that word alone finds half of the hits", *everywhere, k=10)
    # No document can be ruled out here, so each search takes time for the size of the corpus.
    frequent = studies("frequent", "{frequent} news", cases // 4)
    growth("no rare word, and three that are each in a fifth of the documents", *frequent, k=5)
    if "LEDGER_TEST_DATA" not in os.environ:
        sys.exit("Set LEDGER_TEST_DATA, for the real news and questions.")
    data = Path(os.environ["LEDGER_TEST_DATA"])
    news = [kept(f"common-words-real-{step}", partial(real, data, step)) for step in (10, 1)]
    growth("real questions on real news", *news, k=10)


if __name__ == "__main__":
    main(int(sys.argv[1]))
