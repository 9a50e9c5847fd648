"""Many runs on 1,000 cases: python tests/bench/runs.py RUNS

`compare` and `report` test every pair of runs. No run is primary, so `verify` judges no score.
"""

import random
import shutil
import sys
from functools import partial

from inputs import write
from ledger import Ledger
from measure import beside, command, in_turn, measured, row, timed
from stages import copy_of, kept

CASES = 1000


def predictions(number):
    chance = random.Random(number)
    return [{"id": f"c{n}", "probability": round(chance.random(), 3)} for n in range(CASES)]


def make(runs):
    """Ledgers that are one run short of a tenth of them, and of all of them."""
    ledger = Ledger.init()
    common = {"cutoff": "2025-01-01", "resolves": "2025-02-01"}
    cases = [
        {"id": f"c{n}", "question": f"Will {n} happen?", "cluster": n // 4, "outcome": n % 2} for n in range(CASES)
    ]
    ledger.declare([case | common for case in cases])
    for number in range(1, runs):
        if number == runs // 10:
            shutil.copy("ledger.db", "tenth.db")
        ledger.predict(f"run-{number}", predictions(number))
    write("last.csv", predictions(runs))


def main(runs):
    folder = kept(f"{runs}-runs", partial(make, runs))

    def whole_command(db):
        with copy_of(folder):
            return command("predict", "last", "last.csv", "--db", db)

    def in_process(db):
        with copy_of(folder):
            return timed(lambda: Ledger.open(db).predict("last", "last.csv"))

    for name, way in {"ledger predict": whole_command, "Ledger.predict()": in_process}.items():
        found = in_turn(11, {db: partial(way, db) for db in ("tenth.db", "ledger.db")})
        early, late = found["tenth.db"], found["ledger.db"]
        row(f"{name}, run {runs}: {late:.3f} s, over {early:.3f} s for run {runs // 10}", late / early, "times")

    with copy_of(folder):
        command("predict", "last", "last.csv")
        command("reveal", "--score")
        found = in_turn(5, {name: partial(measured, name) for name in ("verify", "compare", "report")})
    for name in ("compare", "report"):
        beside(name, found[name], "verify", found["verify"])


if __name__ == "__main__":
    main(int(sys.argv[1]))
