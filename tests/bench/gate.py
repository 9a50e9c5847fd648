"""How often a release that is truly worse by the margin passes --not-worse-than.

That should be at most 2.5%. The equally good release shows how many cases a pass takes.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from simulation import WORSE_BY_THE_MARGIN, equally_good, noisier, share_that_passes

TRIALS = 2000
MODELS = {"noisier": noisier, **WORSE_BY_THE_MARGIN, "equally good": equally_good}

for name, model in MODELS.items():
    for size in (50, 200, 1000):
        share = share_that_passes(partial(model, size=size), TRIALS, seed=size)
        print(f"{name}, {size} cases: {share:.1%}", flush=True)
