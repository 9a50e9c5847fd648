"""Writing many events, beside the peers: python tests/bench/bulk.py write|run CASES"""

import gc
import sys
from functools import partial

import peers
from ledger import Ledger
from measure import command, in_turn, row, timed
from stages import copy_of, study


def on_a_copy(cases, stage, work):
    """In microseconds for each case."""
    with copy_of(study(cases, stage)):
        return 1e6 * work() / cases


def predict_in_process():
    gc.collect()
    return timed(lambda: Ledger.open().predict("bulk", "predictions.csv"))


def append(cases):
    with copy_of(study(cases, "init")):
        return peers.EventSourcing().append(cases)


def write(cases):
    works = {
        "eventsourcing append": partial(append, cases),
        "ledger declare": partial(on_a_copy, cases, "init", partial(command, "declare", "cases.csv")),
        "ledger predict": partial(on_a_copy, cases, "fetch", partial(command, "predict", "bulk", "predictions.csv")),
        "Ledger.predict()": partial(on_a_copy, cases, "fetch", predict_in_process),
    }
    found = in_turn(7, works)
    for name, microseconds in found.items():
        row(f"{name}: {microseconds:.1f} µs an event", microseconds / found["eventsourcing append"], "times")


def run(cases):
    """Inspect AI takes minutes, so it is timed once, between rounds of ours. Its samples have no documents."""
    instant = partial(command, "run", "instant", "--agent", "agent.py:agent")
    works = {
        "no evidence": partial(on_a_copy, cases, "seal", instant),
        "five documents": partial(on_a_copy, cases, "fetch", instant),
    }
    before = in_turn(3, works)
    with copy_of(study(cases, "init")):
        theirs = peers.inspect_ai(cases)
    after = in_turn(3, works)
    row("Inspect AI", theirs, "µs a case")
    for name in works:
        ours = (before[name] + after[name]) / 2
        row(f"ledger run, with {name}: {ours:.0f} µs a case", theirs / ours, "times as fast")


if __name__ == "__main__":
    {"write": write, "run": run}[sys.argv[1]](int(sys.argv[2]))
