"""How often a release that is truly worse by the margin passes --not-worse-than."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from simulation import blundering, noisier, overconfident, share_that_passes

TRIALS = 4000
MODELS = {
    "noisier": noisier,
    "noisier, in clusters of five": partial(noisier, in_a_cluster=5),
    "overconfident": overconfident,
    "blundering": blundering,
}

for name, model in MODELS.items():
    for size in (50, 200, 1000):
        share = share_that_passes(partial(model, size=size), TRIALS, seed=size)
        print(f"{name}, {size} cases: {share:.1%}", flush=True)
