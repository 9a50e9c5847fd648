"""Model calls at concurrency 100, training rewards, and one writer's limit: python tests/bench/throughput.py"""

import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from ledger import Ledger
from measure import command, row, timed

sys.path.append(str(Path(__file__).parents[1] / "support"))
from servers import Server, chat


def cases(name, size, split="test"):
    ledger = Ledger.init(name)
    rows = [
        {"id": f"c{n}", "question": f"Will {n} happen?", "cutoff": "2025-01-01", "outcome": n % 2} for n in range(size)
    ]
    ledger.declare(rows, split=split)
    return ledger


def slow_server(pipe):
    pipe.send(Server(lambda request: time.sleep(0.5) or chat({"probability": 0.5})).url)
    pipe.recv()


def model_calls():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=slow_server, args=[theirs], daemon=True).start()
    ledger = cases("model.db", 1000)
    run = ["--agent", "openai:m", "--base-url", ours.recv(), "--concurrency", 100, "--db", "model.db"]
    start_up, whole = command("run", "nothing", *run, "--limit", 0), command("run", "all", *run)
    assert len(ledger.rows("predictions")) == 1000
    row("1,000 cases, 500 ms a reply, concurrency 100: whole command", whole, "s")
    row("  start-up aside, over the ideal 5 s", (whole - start_up) / 5, "times")


def rewards(batches=400):
    ledger = cases("training.db", 5000, "train")
    ledger.reveal(split="train")
    work = [
        ([f"c{random.randrange(5000)}" for _ in range(256)], [random.random() for _ in range(256)])
        for _ in range(batches)
    ]
    with ledger.train("t") as training:
        seconds = timed(lambda: [training.reward(*batch) for batch in work])
    assert ledger.verify().claims["scores"].status == "proved"
    row("rewards in batches of 256, each durable", 256 * batches / seconds, "a second")


def instant(brief):
    return 0.5


def one_writer(size=10_000):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import LocalCluster

    ledger = cases("writer.db", size)
    with ThreadPoolExecutor(4) as pool:
        row(
            "instant agent, on a thread pool",
            size / timed(lambda: ledger.run("threads", instant, executor=pool)),
            "cases a second",
        )
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        seconds = timed(lambda: ledger.run("dask", instant, cluster=cluster.scheduler_address, concurrency=32))
    assert len(ledger.rows("predictions")) == 2 * size
    row("instant agent, on Dask with two workers on the same cores", size / seconds, "cases a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = folder
        model_calls()
        rewards()
        one_writer()
