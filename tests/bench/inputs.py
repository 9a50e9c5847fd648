"""The input files of a study of any size, written to the current folder."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

WORDS = [f"{a}{b}{c}" for a in ("ra", "mo", "ti", "su", "ke") for b in ("ven", "lor", "pat", "dis") for c in "aeiou"]


def write(name, rows):
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def write_inputs(cases):
    chance, rows, documents = random.Random(0), [], []
    for n in range(cases):
        cutoff = date(2020, 1, 1) + timedelta(n * 2000 // cases)
        question = (
            f"Will the {' '.join(chance.choices(WORDS, k=6))} index {n} close higher by {cutoff + timedelta(30)}?"
        )
        rows.append({"id": f"case-{n:07}", "question": question, "cutoff": cutoff, "resolves": cutoff + timedelta(30)})
        rows[-1] |= {"query": f"index{n}", "cluster": f"c{n // 8}"}
        for k in range(5):
            text = f"index{n} {' '.join(chance.choices(WORDS, k=25))}"
            documents.append({"id": f"doc-{n}-{k}", "indexed_at": f"{cutoff - timedelta(k)}T08:30:00Z", "text": text})
    write("cases.csv", rows)
    write("corpus.csv", documents)
    write("outcomes.csv", [{"id": case["id"], "outcome": chance.choice(["yes", "no"])} for case in rows])
    predictions = [{"id": case["id"], "probability": round(chance.random(), 3)} for case in rows]
    write("predictions.csv", predictions)
    write("reasoned.csv", [row | {"rationale": " ".join(chance.choices(WORDS, k=60))} for row in predictions])
    write("corrections.csv", [{"id": case["id"], "outcome": 0.5} for case in rows])
    for n in range(8):
        write(f"one-{n}.csv", [{"id": rows[n * cases // 8]["id"], "probability": 0.5}])
    Path("agent.py").write_text("def agent(brief):\n    return 0.5\n")
