"""What other libraries take for like work, in microseconds for each event or case.

They are timed as library calls, on smaller events than ours, and for verifying on fewer. `eventsourcing` signs and
checks nothing. `preregister` checks a hash chain.
"""

import os
import sqlite3
from hashlib import sha256
from uuid import uuid4

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from measure import timed

PAYLOAD = {
    "case": "case-0001234",
    "question": "Will index 1234 close higher?",
    "cutoff": "2025-03-01",
    "probability": 0.25,
}


def bare_scan(path, events):
    def scan():
        for (entry,) in sqlite3.connect(path).execute("SELECT CAST(entry AS BLOB) FROM events"):
            sha256(entry).digest()

    return 1e6 * timed(scan) / events


class Study(Aggregate):
    @event("Noted")
    def note(self, data):
        self.last = data


class EventSourcing:
    """Appending to SQLite, 1,000 events a commit, and replaying them into one aggregate."""

    def append(self, events):
        settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": os.path.abspath(f"{uuid4()}.db")}
        self.application, self.study, self.events = Application(env=settings), Study(), events

        def work():
            for number in range(1, events + 1):
                self.study.note(PAYLOAD)
                if number % 1000 == 0 or number == events:
                    self.application.save(self.study)

        return 1e6 * timed(work) / events

    def replay(self):
        return 1e6 * timed(lambda: self.application.repository.get(self.study.id)) / self.events


def preregister(events):
    """Returns a function that times its verification."""
    from preregister.ledger import Ledger

    chain = Ledger(f"preregister-{events}.jsonl")
    chain.append_many([("init", {}), *[("link", PAYLOAD)] * (events - 1)], author="bench")
    assert chain.verify().ok
    return lambda: 1e6 * timed(chain.verify) / events


def inspect_ai(cases):
    """A solver that answers at once, with no model call."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.solver import solver

    @solver
    def instant():
        async def solve(state, generate):
            state.output.completion = "0.5"
            return state

        return solve

    def run(size):
        task = inspect_ai.Task(dataset=[Sample(input=f"Question {n}") for n in range(size)], solver=instant())
        (log,) = inspect_ai.eval(task, model="mockllm/model", display="none", log_dir="inspect")
        assert log.status == "success"

    run(1)  # its imports are not counted
    return 1e6 * timed(lambda: run(cases)) / cases
