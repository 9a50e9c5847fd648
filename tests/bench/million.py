"""A ledger of a million events: python tests/bench/million.py verify|views|quick CASES

The cases have no shown columns. `verify` would keep those in memory, to check them against the outcomes.
"""

import sys
from functools import partial
from statistics import median

import peers
from ledger import Ledger
from measure import beside, command, in_turn, measured, row, timed
from stages import copy_of, study

VIEWS = {
    "audit": ["audit"],
    "compare": ["compare"],
    "report": ["report"],
    "sql on case_timeline": ["sql", "SELECT count(*) FROM case_timeline WHERE NOT before_access"],
    "sql on evidence": ["sql", "SELECT count(*) FROM evidence WHERE indexed_at > as_of || 'T24'"],
    "export predictions": ["export", "predictions", "-o", "predictions-out.csv"],
    "export evidence": ["export", "evidence", "-o", "evidence-out.csv"],
    "export sqlite": ["export", "sqlite", "-o", "export.sqlite"],
}


def verify(cases):
    with copy_of(study(cases)):
        events = Ledger.open().checkpoint()["size"]
        row(f"the ledger of {events:,} events", Ledger.open().path.stat().st_size / 1e6, "MB")
        peer = peers.EventSourcing()
        peer.append(cases)
        found = in_turn(
            3,
            {
                "verify": lambda: 1e6 * command("verify") / events,
                "eventsourcing replay": peer.replay,
                "preregister verify": peers.preregister(cases // 4),
                "bare scan and SHA-256": partial(peers.bare_scan, "ledger.db", events),
            },
        )
    for name, microseconds in found.items():
        row(name, microseconds, "µs an event")


def views(cases):
    with copy_of(study(cases)):
        found = in_turn(3, {name: partial(measured, *words) for name, words in {"verify": ["verify"], **VIEWS}.items()})
    for name in VIEWS:
        beside(name, found[name], "verify", found["verify"])


def quick(cases):
    """Commands on one case, in a small and a large ledger. The first prediction also starts its run.

    Closing a run, and starting a blind one on a ledger with reveals, read the run's whole split and are not timed here.
    With one event in each commit, the signatures dominate `verify`.
    """
    for size in (200, cases):
        with copy_of(study(size)):
            for name in ("show", "brief"):
                row(f"{name}, of {size:,} cases", median(command(name, "case-0000100") for _ in range(8)), "s")
            predictions = [command("predict", "single", f"one-{n}.csv", "--unblinded") for n in range(8)]
            row(f"a one-row predict, of {size:,} cases", median(predictions), "s")
    row("--help", median(command("--help") for _ in range(11)), "s")

    events = cases // 40
    rows = ([{"id": n, "question": f"Question {n}?", "cutoff": "2025-01-01"}] for n in range(events))
    with copy_of(study(200, "init")):
        ledger = Ledger.open()
        row("one event a commit: declare", 1e6 * timed(lambda: [*map(ledger.declare, rows)]) / events, "µs an event")
        row("one event a commit: verify, in process", 1e6 * timed(ledger.verify) / events, "µs an event")


if __name__ == "__main__":
    {"verify": verify, "views": views, "quick": quick}[sys.argv[1]](int(sys.argv[2]))
