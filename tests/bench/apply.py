"""`apply` with nothing to do, beside `verify`: python tests/bench/apply.py RUNS CASES

Half of the runs are a matrix of one Python agent. The others are files of predictions, which `apply` must read again.

It also copies the ledger to the temporary folder, verifies it and prints the leaderboard.
"""

import random
import sys
from functools import partial
from pathlib import Path

from inputs import write
from measure import beside, command, in_turn, measured
from stages import copy_of, kept

AGENT = """
import random

def forecast(brief, config):
    return round(random.Random(f"{config['seed']} {brief.id}").random(), 3)
"""
STUDY = """
[[cases]]
file = "cases.csv"

[runs."agent-{{n}}"]
agent = "agent.py:forecast"
config = {{ seed = "{{n}}" }}
matrix = {{ n = {numbers} }}

[runs."file-{{n}}"]
file = "predictions-{{n}}.csv"
matrix = {{ n = {numbers} }}

[primary]
run = "agent-0"
against = "file-0"
"""


def make(runs, cases):
    common = {"cutoff": "2025-01-01", "resolves": "2025-02-01"}
    rows = [{"id": f"c{n}", "question": f"Will {n} happen?", "cluster": n // 4, "outcome": n % 2} for n in range(cases)]
    write("cases.csv", [row | common for row in rows])
    numbers = list(range(runs // 2))
    for number in numbers:
        chance = random.Random(number)
        write(
            f"predictions-{number}.csv", [{"id": row["id"], "probability": round(chance.random(), 3)} for row in rows]
        )
    Path("agent.py").write_text(AGENT)
    Path("study.toml").write_text(STUDY.format(numbers=numbers))
    command("apply", "--reveal")


def main(runs, cases):
    with copy_of(kept(f"study-file-{runs}-{cases}", partial(make, runs, cases))):
        before = Path("ledger.db").stat().st_mtime_ns
        found = in_turn(3, {line: partial(measured, *line.split()) for line in ("verify", "apply", "apply --reveal")})
        assert Path("ledger.db").stat().st_mtime_ns == before
    for line in ("apply", "apply --reveal"):
        beside(line, found[line], "verify", found["verify"])


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
