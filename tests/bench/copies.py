"""The commands that copy a whole ledger, beside `verify`: python tests/bench/copies.py plain|reasoned CASES

Each is timed once, after a `verify` of its own, and is compared with the median of those. `reasoned` gives every
prediction a rationale, which `publish` must search for quotations.
"""

import os
import sys
from statistics import median

from measure import Measured, beside, measured
from stages import copy_of, reasoned_study, study

COPIES = {
    "publish": ["publish", "-o", "copy.db"],
    "fork": ["fork", "ledger.db", "copy.db"],
    "export sqlite": ["export", "sqlite", "-o", "copy.db"],
}


def main(folder):
    verifications, copies = [], {}
    with copy_of(folder):
        for name, words in COPIES.items():
            verifications.append(measured("verify"))
            copies[name] = measured(*words)
            os.remove("copy.db")
    verify = Measured(*map(median, zip(*verifications, strict=True)))
    for name, copy in copies.items():
        beside(name, copy, "verify", verify)


if __name__ == "__main__":
    main({"plain": study, "reasoned": reasoned_study}[sys.argv[1]](int(sys.argv[2])))
