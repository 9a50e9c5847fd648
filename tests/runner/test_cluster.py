"""A real Dask scheduler and two worker processes, all on 127.0.0.1."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from studies import LEDGER, Study, case, cli_json, wait_for, write

pytestmark = pytest.mark.slow

AGENT = """
import os, time
def agent(brief, config):
    open(os.path.join(config["marks"], str(os.getpid())), "a").close()
    while brief.id >= "c10" and not os.path.exists(os.path.join(config["marks"], "go")):
        open(os.path.join(config["marks"], f"stuck-{os.getpid()}"), "a").close()
        time.sleep(0.02)
    return {"probability": 0.5, "rationale": str(os.getpid())}
"""


@contextmanager
def dask_run(workers, *options):
    """A run that has answered the first ten cases, and is stuck on every worker. Yields it and Dask's processes."""
    Study.init().declare([case(f"c{n:02}", outcome=n % 2) for n in range(40)])
    marks, elsewhere = Path("marks").absolute(), Path("elsewhere")
    marks.mkdir()
    elsewhere.mkdir()
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json".split()

    def start(kind, *more):
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *local, *more]
        return subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(workers)]
    try:
        file = elsewhere / "s.json"
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        agent = f"{write('agent.py', AGENT)}:agent"
        command = ["run", "r", "--agent", agent, "--config", json.dumps({"marks": str(marks)})]
        cluster = ["--cluster", json.loads(file.read_text())["address"], "--concurrency", "4", *options]
        run = subprocess.Popen([*LEDGER, *command, *cluster], stderr=subprocess.PIPE, text=True)
        processes.append(run)
        wait_for(lambda: len(list(marks.glob("stuck-*"))) == workers)
        yield SimpleNamespace(process=run, command=command, scheduler=processes[0], workers=processes[1:-1])
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_a_killed_worker_loses_no_case():
    with dask_run(2) as run:
        run.workers[0].kill()
        run.workers[0].wait()
        Path("marks/go").touch()
        assert run.process.wait(120) == 0
    study = Study.open()
    committed = study.data("prediction.committed")
    assert sorted(data["case"] for data in committed) == [f"c{n:02}" for n in range(40)]
    assert {data["rationale"] for data in committed if data["case"] >= "c10"} == {str(run.workers[1].pid)}
    assert (study.codes(), study.claim("accounting")) == ([], "proved")


@pytest.mark.parametrize(("dies", "said"), [("worker", "has reported no worker"), ("scheduler", "is gone")])
def test_a_run_ends_when_its_only_worker_or_its_scheduler_dies(dies, said):
    with dask_run(1, "--timeout", "3") as run:
        (run.scheduler if dies == "scheduler" else run.workers[0]).kill()
        assert said in run.process.communicate(timeout=120)[1].splitlines()[-1]
        assert run.process.returncode == 3
    study = Study.open()
    assert (len(study.answers()) > 0, len(study.causes()) <= 12) == (True, True)
    Path("marks/go").touch()
    assert (cli_json(*run.command)["closed"], len(study.answers()), study.codes()) == (True, 40, [])


def half(brief):
    return 0.5


def test_workers_get_briefs_only(study):
    sent = []

    class Recording(ThreadPoolExecutor):
        def submit(self, *task):
            sent.append(pickle.dumps(task))
            return super().submit(*pickle.loads(sent[-1]))

    with Recording(2) as pool:
        assert study.run("r", half, executor=pool).counts["committed"] == 4
    for secret in (str(study.path), os.environ["LEDGER_HOME"], study.data("outcome.sealed")[0]["ciphertext"]):
        assert not [task for task in sent if secret.encode() in task]
    assert Path(os.environ["LEDGER_HOME"], "key.pem").exists()
