"""A real Dask scheduler and two worker processes, all on 127.0.0.1."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from studies import LEDGER, Study, case, wait_for, write

AGENT = """
import os, time
def agent(brief, config):
    open(os.path.join(config["marks"], str(os.getpid())), "a").close()
    while brief.id >= "c10" and not os.path.exists(os.path.join(config["marks"], "go")):
        open(os.path.join(config["marks"], f"stuck-{os.getpid()}"), "a").close()
        time.sleep(0.02)
    return {"probability": 0.5, "rationale": str(os.getpid())}
"""


def test_a_killed_worker_loses_no_case(tmp_path):
    study, marks, elsewhere = Study.init(), tmp_path / "marks", tmp_path / "elsewhere"
    study.declare([case(f"c{n:02}", outcome=n % 2) for n in range(40)])
    marks.mkdir()
    elsewhere.mkdir()
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s.json",
    ]

    def start(kind, *more):
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *local, *more]
        return subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL)

    processes = [
        start("scheduler", "--port", "0"),
        *(start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)),
    ]
    try:
        file = elsewhere / "s.json"
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        command = [
            "run",
            "r",
            "--agent",
            f"{write('agent.py', AGENT)}:agent",
            "--config",
            json.dumps({"marks": str(marks)}),
        ]
        command += ["--cluster", json.loads(file.read_text())["address"], "--concurrency", "4"]
        processes.append(run := subprocess.Popen([*LEDGER, *command]))
        wait_for(lambda: len(list(marks.glob("stuck-*"))) == 2)
        processes[1].kill()
        processes[1].wait()
        (marks / "go").touch()
        assert run.wait(120) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    committed = study.data("prediction.committed")
    assert sorted(data["case"] for data in committed) == [f"c{n:02}" for n in range(40)]
    assert {data["rationale"] for data in committed if data["case"] >= "c10"} == {str(processes[2].pid)}
    assert (study.codes(), study.claim("accounting")) == ([], "proved")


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
