"""A user's code can import its neighbours, and `sys.path` is put back afterwards."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from ledger import Search
from studies import CASES, Study, case, write

USERS_CODE = """
import {name}_at_load

def agent(brief):
    import {name}_in_agent
    return {name}_in_agent.VALUE

async def later(brief):
    import {name}_in_coroutine
    return {name}_in_coroutine.VALUE

def search(query, as_of, k, recency):
    import {name}_in_source
    yield {{"text": str({name}_in_source.VALUE), "indexed_at": "2025-01-01"}}

def metric(prediction, outcome):
    import {name}_in_metric
    return {name}_in_metric.VALUE
"""


@pytest.mark.slow
@pytest.mark.parametrize("named_as", ["file", "module"])
def test_users_code_imports_its_neighbours_and_the_path_is_put_back(named_as):
    name = f"neighbourly_{named_as}"
    folder = Path("elsewhere" if named_as == "file" else ".")
    folder.mkdir(exist_ok=True)
    write(folder / f"{name}.py", USERS_CODE.format(name=name))
    for place in ("at_load", "in_agent", "in_coroutine", "in_source", "in_metric"):
        write(folder / f"{name}_{place}.py", "VALUE = 0.25\n")
    where = folder / f"{name}.py" if named_as == "file" else name
    before = list(sys.path)

    study = Study.init(custom_metric=f"{where}:metric", worst=1)
    study.declare([row | {"kind": "custom"} for row in CASES])
    assert study.fetch(Search(f"{where}:search")).counts["ok"] == 4
    assert study.run("sync", f"{where}:agent", concurrency=4).counts["committed"] == 4
    assert study.run("async", f"{where}:later").counts["committed"] == 4
    study.reveal()
    assert [row["value"] for row in study.score(scorers=[f"{where}:metric"]).details["scores"]] == [0.25, 0.25]
    assert sys.path == before


def test_the_folder_stays_on_the_path_between_an_agents_calls(study, tmp_path):
    on_path = []
    study = Study.open(study.path, progress=lambda *_: on_path.append(str(tmp_path) in sys.path))
    study.run("r", f"{write('idle.py', 'agent = lambda brief: 0.5')}:agent")
    assert (set(on_path), str(tmp_path) in sys.path) == ({True}, False)


@pytest.mark.slow
def test_a_spawned_process_finds_the_reward_of_a_pickled_training_run(study):
    study.declare([case("T", outcome=1)], split="train")
    study.reveal(split="train")
    write("own_reward.py", "def reward(prediction, outcome):\n    return prediction - outcome\n")
    with (
        study.train("t", reward="own_reward:reward", worst_reward=-1) as training,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        assert pool.submit(training.reward, ["T"], [0.25]).result() == [-0.75]


def test_the_path_is_put_back_after_a_failure_and_the_hosts_own_entry_stays(study, tmp_path, monkeypatch):
    before = list(sys.path)
    with study.refuses("bad-input", "ZeroDivisionError"):
        study.run("r", f"{write('broken.py', '1 / 0')}:agent")
    assert sys.path == before
    monkeypatch.syspath_prepend(tmp_path)
    study.run("r", f"{write('fine.py', 'agent = lambda brief: 0.5')}:agent")
    assert sys.path == [str(tmp_path), *before]
