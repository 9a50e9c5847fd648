"""The commands that copy a whole ledger, beside `verify`: python tests/bench/copies.py plain|reasoned CASES

Each figure is the median of three. `reasoned` gives every prediction a rationale, which `publish` must search for
quotations.
"""

import os
import sys
from functools import partial

from measure import beside, in_turn, measured
from stages import copy_of, reasoned_study, study

COPIES = {
    "publish": ["publish", "-o", "copy.db"],
    "fork": ["fork", "ledger.db", "copy.db"],
    "export sqlite": ["export", "sqlite", "-o", "copy.db"],
}


def copying(words):
    found = measured(*words)
    os.remove("copy.db")
    return found


def main(folder):
    works = {"verify": partial(measured, "verify")} | {name: partial(copying, words) for name, words in COPIES.items()}
    with copy_of(folder):
        found = in_turn(3, works)
    for name in COPIES:
        beside(name, found[name], "verify", found["verify"])


if __name__ == "__main__":
    main({"plain": study, "reasoned": reasoned_study}[sys.argv[1]](int(sys.argv[2])))
