"""A small study as a file, with a dev split to tune on and a held-out one."""

from pathlib import Path

import pytest

from ledger import Ledger, LedgerError
from studies import Study, case, jsonl, write

# Each split has two market questions, with a price, and two others.
DEV = [
    case(f"d{n}", split="dev", cutoff="2025-01-01", resolves="2025-02-01", outcome=n % 2, family=family, price=price)
    for n, (family, price) in enumerate([("market", 0.2), ("market", 0.7), ("data", None), ("data", None)])
]
TEST = [
    case(f"t{n}", split="test", outcome=n % 2, family=family, price=price)
    for n, (family, price) in enumerate([("market", 0.1), ("market", 0.6), ("data", None), ("data", None)])
]
CASES = """
[[cases]]
file = "cases.jsonl"
tag = ["family", "price"]
"""


def agent_saying(probability, name="agent.py"):
    write(name, f"def forecast(brief):\n    return {probability}\n")


def study_file(text, cases=CASES):
    jsonl("cases.jsonl", DEV + TEST)
    write("study.toml", cases + text)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    write(name, text.replace(old, new))


def apply(**options):
    return Ledger.apply(**options).details


def steps(applied):
    return [f"{step['command']} {step['about']}" for step in applied["steps"]]


def scores(leaderboard):
    return {row["run"]: pytest.approx(row["value"]) for row in leaderboard["leaderboard"]}


def run_states():
    return {f"{row['run']} on {row['split']}": row["state"] for row in Study.open().rows("runs")}


def refusal(**options):
    """The error of an apply that leaves the ledger, or the lack of one, as it was."""
    ledger = Path("ledger.db")
    before = ledger.exists() and ledger.read_bytes()
    with pytest.raises(LedgerError) as caught:
        apply(**options)
    assert (ledger.exists() and ledger.read_bytes()) == before
    return caught.value
