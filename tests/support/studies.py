"""Small honest studies, and the command line as a user meets it."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import forked
from ledger import Ledger, LedgerError

ROOT = Path(__file__).parents[2]
LEDGER = [sys.executable, "-P", "-m", "ledger_cli"]


def case(name, **fields):
    return {"id": name, "question": f"Will {name} happen?", "cutoff": "2025-03-01", "resolves": "2025-04-01", **fields}


CASES = [case(name, outcome=outcome) for name, outcome in zip("ABCD", (1, 0, 1, 0), strict=True)]
PREDICTIONS = [{"id": name, "probability": p} for name, p in zip("ABCD", (0.9, 0.2, 0.6, 0.5), strict=True)]
BRIER = (0.01 + 0.04 + 0.16 + 0.25) / 4
CORPUS = [
    {"id": "early", "text": "It may happen soon.", "indexed_at": "2025-03-01T23:59:59Z"},
    {"id": "late", "text": "It did happen.", "indexed_at": "2025-03-02T00:00:00Z"},
]


def jsonl(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(name)


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return str(name)


class Study(Ledger):
    def finish(self):
        self.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
        self.predict("r", PREDICTIONS)
        self.reveal()
        self.score()
        return self

    def events(self, type=None):
        return [json.loads(entry) for entry in self.log(type=type, texts=True)]

    def data(self, type):
        return [event["data"] for event in self.events(type)]

    def answers(self):
        return {data["case"]: data for data in self.data("prediction.committed")}

    def causes(self):
        return {data["case"]: data["cause"] for data in self.data("prediction.failed")}

    def transcript(self, data):
        return json.loads(self.blob(data["transcript"]))

    def seen(self, case="A"):
        """What an agent's program reported beside its prediction."""
        assert case in self.answers(), self.data("prediction.failed")
        return self.transcript(self.answers()[case])["transcript"]

    def codes(self, *policy, severity="error", **options):
        return [found.code for found in self.verify(*policy, **options).findings if found.severity == severity]

    def claim(self, name, *policy, **options):
        return self.verify(*policy, **options).claims[name].status

    def copy(self, name):
        return Study.open(shutil.copy(self.path, name))

    @contextmanager
    def refuses(self, code, match=None):
        """The block fails with this code, and leaves every byte of the ledger as it was."""
        before = self.path.read_bytes()
        with pytest.raises(LedgerError, match=match) as caught:
            yield caught
        assert caught.value.code == code, caught.value
        assert self.path.read_bytes() == before


def cli(*words, status=0, env=None, **options):
    words = [str(word) for word in words]
    if env or options:
        environment = os.environ | (env or {})
        done = subprocess.run([*LEDGER, *words], capture_output=True, encoding="utf-8", env=environment, **options)
    else:
        done = forked.run(words)
    assert "Traceback" not in done.stderr, done.stderr
    assert "internal-error" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout)


def wait_for(condition):
    """Not a measure of speed: the limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def custom(*cases):
    """A study whose plan has a custom metric."""
    study = Study.init(custom_metric=lambda prediction, outcome: 0, worst=1)
    study.declare(cases)
    return study


def many_cases(size):
    study = Study.init()
    study.declare([case(f"c{number:02}", outcome=1) for number in range(size)])
    return study


def recorded_cost(study):
    (run,) = study.rows("runs")
    return run["cost"]


def probabilities(study, run):
    """The different probabilities that a run gave."""
    return {row["probability"] for row in study.rows("predictions") if row["run"] == run}
