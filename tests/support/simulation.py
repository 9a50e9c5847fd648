"""Simulated releases that are truly worse by a known amount. Their events go through the real rules and the real gate.

Each model gives rows of (cluster, old forecast, new forecast, outcome). With a true chance p, a forecast f has the
expected Brier score p(1 - p) + (f - p)², so each model's margin is exact.
"""

from functools import partial

import numpy as np
from scipy.special import ndtr

from ledger import Policy
from ledger.kernel import events as ev
from ledger.kernel.fields import AgentPins, Plan
from ledger.kernel.identity import actor_of
from ledger.kernel.rules import apply
from ledger.kernel.state import State
from ledger.verdict import gate

KEY = "lpk1-" + "ab" * 64
CREATED = ev.Created(format=2, origin="o", creator=KEY, custodian=KEY, plan=Plan(metric="brier", missing="uniform"))


def noisier(chance, size, in_a_cluster=1):
    """Both miss the true chance, by 0.05 and by 0.15. The cases of a cluster share their errors and half their luck."""
    cluster = np.arange(size) // in_a_cluster
    p = chance.uniform(0.15, 0.85, size)
    old, new = (p + error * chance.choice([-1, 1], size)[cluster] for error in (0.05, 0.15))
    luck = ndtr((chance.normal(size=size)[cluster] + chance.normal(size=size)) / 2**0.5)
    return zip(cluster, old, new, luck < p, strict=True), 0.15**2 - 0.05**2


def certain(chance, size):
    """Where the chance is 0.97 to 0.99 and the old release says so, the new one says 1."""
    p = chance.uniform(0.97, 0.99, size)
    return zip(range(size), p, np.ones(size), chance.random(size) < p, strict=True), 0.02**2 + 0.02**2 / 12


def blundering(chance, size, in_a_cluster=1):
    """The new release moves the old one's answer of 0.9 by 0.01, but turns one cluster in fifty round."""
    cluster = np.arange(size) // in_a_cluster
    new = np.where(chance.random(size)[cluster] < 0.02, 0.1, 0.9 + chance.choice([-0.01, 0.01], size))
    return zip(cluster, np.full(size, 0.9), new, chance.random(size) < 0.9, strict=True), 0.02 * 0.8**2 + 0.98 * 0.01**2


def equally_good(chance, size):
    """Both miss the true chance by 0.05. The margin is 0.02."""
    p = chance.uniform(0.15, 0.85, size)
    old, new = (p + chance.choice([-0.05, 0.05], size) for _ in range(2))
    return zip(range(size), old, new, chance.random(size) < p, strict=True), 0.02


WORSE_BY_THE_MARGIN = {
    "certain": certain,
    "blundering": blundering,
    "blundering, in clusters of five": partial(blundering, in_a_cluster=5),
}


def state_of(rows):
    rows = list(rows)
    events = [CREATED]
    for n, (cluster, *_) in enumerate(rows):
        where = {"split": "test", "group": str(n), "cluster": str(cluster)}
        events.append(ev.Declared(case=str(n), question=str(n), cutoff="2025-01-01", kind="binary", **where))
    for run, column in (("old", 1), ("new", 2)):
        events.append(ev.Started(run=run, split="test", mode="blind", agent=AgentPins(kind="imported", name=run)))
        events += [ev.Committed(case=str(n), run=run, probability=float(row[column])) for n, row in enumerate(rows)]
        events.append(ev.Closed(run=run, split="test"))
    for n, (*_, outcome) in enumerate(rows):
        events.append(ev.Revealed(case=str(n), opening=f'{{"outcome":{float(outcome)},"resolved_on":null}}'))
    return applied(events)


def trajectories(cutoffs):
    """The cases of questions that have so many cutoffs each."""
    events = [CREATED]
    for n, size in enumerate(cutoffs):
        for cutoff in (f"2025-01-{day + 1:02}" for day in range(size)):
            events.append(
                ev.Declared(case=f"{n}@{cutoff}", question=str(n), cutoff=cutoff, kind="binary", split="test")
            )
    return list(applied(events).cases.values())


def applied(events):
    state, actor = State({}.__getitem__), actor_of(KEY)
    for seq, data in enumerate(events):
        assert apply(state, {"seq": seq, "actor": actor, "type": data.TYPE.name, "data": data}) == []
    return state


def gate_of(state, margin, *allow):
    policy = Policy(run="new", not_worse_than="old", margin=margin, allow=["stale", *allow])
    return gate.judge(state, "new", [state.run_on("new", "test")], policy)


def share_that_passes(model, trials, *, seed, times_the_margin=1):
    chance, passed = np.random.default_rng(seed), 0
    for _ in range(trials):
        rows, margin = model(chance)
        passed += gate_of(state_of(rows), margin * times_the_margin)["passed"]
    return passed / trials
