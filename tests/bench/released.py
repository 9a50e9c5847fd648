"""`verify` beside a released program's, on one ledger: python tests/bench/released.py VENV [CASES]

VENV has the release installed, and makes the ledger so that both can read it. CASES is 60,000 unless given, and
each takes five events. Install this checkout without -e, or compile it first, so that both start up alike.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from inputs import write_inputs
from measure import machine, row, run_measured

ROUNDS = 7
STEPS = [
    "init",
    "declare cases.csv",
    "seal outcomes.csv",
    "fetch --source corpus:corpus.csv",
    "predict bulk predictions.csv",
    "reveal",
    "score",
]
WAYS = {
    "ledger verify": ["-m", "ledger_cli", "verify"],
    # It leaves at once, since collecting the state on the way out is no part of the call.
    "Ledger.verify()": ["-c", "import os, ledger; os._exit(not ledger.Ledger.open().verify().ok)"],
}


def main(released, cases):
    print(machine())
    write_inputs(cases)
    for step in STEPS:
        subprocess.run([released, "-m", "ledger_cli", *step.split()], check=True, capture_output=True)
    for name, words in WAYS.items():
        # In turn, since the machine's speed drifts.
        rounds = [[run_measured([python, *words]) for python in (sys.executable, released)] for _ in range(ROUNDS)]
        for figure, unit in (("seconds", "s"), ("megabytes", "MB")):
            pairs = [(getattr(ours, figure), getattr(theirs, figure)) for ours, theirs in rounds]
            ours, theirs = map(median, zip(*pairs, strict=True))
            row(f"{name}: {ours:.1f} {unit}, over {theirs:.1f} {unit}", median(a / b for a, b in pairs), "times")


if __name__ == "__main__":
    python = Path(sys.argv[1], "bin/python").absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = folder
        main(python, int(sys.argv[2]) if len(sys.argv) > 2 else 60_000)
