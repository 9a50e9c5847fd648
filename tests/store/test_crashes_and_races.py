"""Crashes, disk faults and races.

A writer is killed, or given an I/O error or a full disk, at each open, write, sync and unlink. The ledger must then
verify and have all of the batch or none, and the command must be repeatable. Power loss is not tested.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from ledger import RuleBroken
from studies import CASES, PREDICTIONS, ROOT, Study, cli, jsonl

pytestmark = pytest.mark.slow

CALLS = "openat,pwrite64,fsync,fdatasync,unlink"
FAULTS = {"kill": "signal=KILL", "io error": "error=EIO", "full disk": "error=ENOSPC"}


@pytest.fixture
def traced():
    """Runs a command under strace. Only calls on the ledger, its journal and their folder are counted."""
    if not shutil.which("strace"):
        assert not os.environ.get("CI"), "CI needs strace"
        pytest.skip("strace is not on PATH")
    paths = [word for path in ("ledger.db", "ledger.db-journal", ".") for word in ("-P", os.path.abspath(path))]

    def run(command, *options):
        strace = ["-f", "-o", "trace", "-e", f"trace={CALLS}", *paths, *options]
        print(json.dumps([strace, command], default=str), file=tracer.stdin, flush=True)
        assert tracer.stdout.readline() == "0\n", "strace failed"
        ending = re.search(r"\+\+\+ (?:exited with (\d+)|killed by SIGKILL) \+\+\+$", Path("trace").read_text())
        return subprocess.CompletedProcess(command, int(ending[1] or -9), stderr=Path("stderr").read_text())

    script = [sys.executable, ROOT / "tests/support/tracer.py"]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tracer:
        yield run


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["predict", "reveal"])
def test_a_fault_at_each_call_of_a_commit(study, traced, name, fault):
    if name == "reveal":
        study.predict("r", PREDICTIONS)
    command = {"predict": ["predict", "r", jsonl("p.jsonl", PREDICTIONS)], "reveal": ["reveal"]}[name]
    repeat = {"predict": lambda: study.predict("r", PREDICTIONS), "reveal": study.reveal}[name]
    start, before = study.path.read_bytes(), study.verify()
    assert traced(command).returncode == 0
    whole = study.verify().size
    calls = Counter(re.findall(r"^\d+ +(\w+)\(", Path("trace").read_text(), re.MULTILINE))
    assert calls["pwrite64"] > 10
    sizes = set()
    for call, number in ((call, n + 1) for call, total in calls.items() for n in range(total)):
        study.path.write_bytes(start)
        for stale in (Path("ledger.db-journal"), Path(os.environ["LEDGER_HOME"], "key.pem.reveals")):
            stale.unlink(missing_ok=True)
        done = traced(command, "-e", f"inject={call}:{FAULTS[fault]}:when={number}")
        assert re.search("INJECTED|killed by SIGKILL", Path("trace").read_text())
        assert done.returncode in (0, -9) or (done.returncode == 3 and "repeat the command" in done.stderr), done.stderr
        left = {path: path.read_bytes() for path in Path().glob("ledger.db*")}
        verdict = study.verify()
        assert {path: path.read_bytes() for path in Path().glob("ledger.db*")} == left
        assert verdict.ok
        assert verdict.size == whole or (done.returncode != 0 and verdict.root == before.root)
        sizes.add(verdict.size)
        repeat()
        assert (study.verify().size, study.codes()) == (whole, [])
    assert sizes == {before.size, whole}
    print(f"{sum(calls.values())} calls")


def test_an_interrupted_reveal_cannot_be_followed_by_a_blind_run(study, traced):
    study.run("decoy", "uniform")
    # Killed as it removes the journal: the outcomes are in the file, but will be rolled back.
    assert traced(["reveal"], "-e", "inject=unlink:signal=KILL").returncode == -9
    assert b"outcome.revealed" in study.path.read_bytes()
    study.predict("oracle", PREDICTIONS)
    with study.refuses("history-forked"):
        study.reveal()


WRITER = """
import sys
from ledger import Ledger
for n in range(25):
    name = f"{sys.argv[1]}-{n}"
    Ledger.open().declare([{"id": name, "question": name, "cutoff": "2025-01-01", "outcome": 1}])
"""


def test_eight_writers_and_a_verifier():
    study = Study.init()
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(n)]) for n in range(8)]
    sizes = set()
    while any(writer.poll() is None for writer in writers):
        verdict = study.verify()
        assert verdict.ok, verdict.findings
        sizes.add(verdict.size)
    assert [writer.returncode for writer in writers] == [0] * 8
    assert (len(study.rows("cases")), study.verify().size, len(sizes) > 2) == (200, 401, True)


@pytest.mark.parametrize("attempt", range(8))
def test_a_reveal_racing_predictions(attempt):
    study = Study.init()
    study.declare(CASES)
    study.predict("r", PREDICTIONS[:1])

    def predict(run, row):
        with suppress(RuleBroken):
            study.predict(run, [row])

    jobs = [(predict, run, row) for run in ("r", "new") for row in PREDICTIONS[1:]]
    jobs.insert(attempt, (lambda: study.reveal(close_runs=True),))
    with ThreadPoolExecutor(len(jobs)) as pool:
        for future in [pool.submit(*job) for job in jobs]:
            future.result()
    assert study.events("prediction.committed")[-1]["seq"] < study.events("outcome.revealed")[0]["seq"]
    assert study.codes() == []


def test_a_lock_that_is_never_released_is_a_clear_failure(study):
    with closing(sqlite3.connect(study.path)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert "busy" in cli("void", "A", "--reason", "r", status=3, env={"LEDGER_LOCK_TIMEOUT": "0.1"}).stderr
        cli("verify")
