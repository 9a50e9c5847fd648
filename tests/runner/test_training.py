"""Training runs, and the split by time."""

import json
import subprocess
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from hashlib import sha256
from multiprocessing import get_context

import numpy as np
import pytest
from pytest import approx

from forgery import forge, tamper
from ledger import InputError, Ledger, Policy, RuleBroken, trl
from studies import CORPUS, ROOT, Study, case, cli, cli_json, jsonl


@pytest.fixture
def ready(study):
    study.declare([case("yes", outcome=1), case("no", outcome=0), case("open"), case("void", outcome=1)], split="train")
    study.declare([case("D1", outcome=1)], split="dev")
    study.void("void", reason="r")
    for split in ("train", "dev"):
        study.reveal(split=split)
    return study


@pytest.mark.slow
def test_rewards_are_committed_and_replayed(ready):
    with ready.train("t", config={"rate": 1}) as training:
        assert [brief.id for brief in training.briefs()] == ["no", "yes"]
        guesses = [0.9, {"probability": 0.2}, 1.5, "soon", float("nan"), object()]
        assert training.reward(["yes", "no", *["yes"] * 4], guesses) == approx([-0.01, -0.04, -1, -1, -1, -1])
        (event,) = ready.data("batch.rewarded")
    assert json.loads(ready.blob(event["batch"]))["predictions"] == [0.9, 0.2, None, None, None, None]
    assert (ready.codes(), ready.claim("scores"), ready.replay()["scores"]) == ([], "proved", [])
    with ready.refuses("run-changed"):
        training.reward(["yes"], [0.5])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["A", "D1", "open", "void", "absent"])
def test_no_other_case_is_briefed_or_rewarded(ready, name):
    with ready.train("t") as training:
        with ready.refuses("unknown-case"):
            training.reward(["yes", name], [0.5, 0.5])
        with ready.refuses("unknown-case"):
            training.briefs([name])
        with ready.refuses("bad-input"):
            training.reward(["yes"], {"yes": 0.5})
        assert training.reward(["yes"], np.ones((1, 1))) == [0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "reward", "code"), [("yes", 0.0, "score-mismatch"), ("D1", -0.25, "unknown-case")])
def test_verify_catches_a_forged_batch(ready, name, reward, code):
    with ready.train("t") as training:
        training.reward(["yes"], [0.5])
    blob = json.dumps({"cases": [name], "predictions": [0.5], "rewards": [reward]}).encode()
    digest = sha256(blob).hexdigest()
    spoiled = tamper(ready, ("INSERT INTO blobs VALUES (?, ?)", (digest, zlib.compress(blob))))
    assert forge(spoiled, lambda events: events.data("batch.rewarded").update(batch=digest)).codes() == [code]


def test_training_on_a_held_out_split_is_a_forgery(finished):
    assert "split-overlap" in forge(finished, lambda events: events.data("run.started").update(mode="training")).codes()


def closeness(prediction, outcome):
    return 1 - abs(prediction - outcome)


@pytest.mark.slow
def test_a_users_reward_is_pinned_and_replayed(ready):
    with ready.train("t", reward=closeness, worst_reward=-5) as training:
        assert training.reward(["yes", "no"], [0.75, None]) == [0.75, -5]
    assert (ready.claim("scores"), ready.claim("scores", scorers=[closeness])) == ("unproved", "proved")


@pytest.mark.slow
def test_an_interrupted_training_resumes_and_searches_within_bounds(ready):
    options = {"source": f"corpus:{jsonl('c.jsonl', CORPUS)}", "max_searches": 1}
    with pytest.raises(InputError, match="search-limit"), ready.train("t", **options) as training:
        brief = next(training.briefs())
        assert [document.id for document in brief.search("happen")] == ["early"]
        brief.search("again")
    with ready.train("t", **options) as training:
        training.reward(["yes"], [0.5])
    assert [len(ready.events(kind)) for kind in ("run.resumed", "run.closed")] == [1, 1]


def joins(path):
    with Ledger.open(path).train("t") as training:
        return uses(training)


def uses(training):
    return sum(training.reward(["yes", "no"], [0.5, 0.5])[0] for _ in range(10))


@pytest.mark.slow
def test_threads_and_processes_share_a_run(ready):
    with (
        ready.train("t") as training,
        ThreadPoolExecutor(3) as threads,
        ProcessPoolExecutor(2, get_context("spawn")) as processes,
    ):
        jobs = [pool.submit(uses, training) for pool in (threads, threads, threads, processes)]
        jobs += [processes.submit(joins, ready.path) for _ in range(2)]
        assert [job.result() for job in jobs] == [-2.5] * 6
        assert ready.events("run.closed") == []
    assert (len(ready.events("batch.rewarded")), len(ready.events("run.closed")), ready.codes()) == (60, 1, [])


def test_the_reward_function_for_trl(ready):
    with ready.train("t") as training:
        completions = ['So: {"probability": 0.9}', [{"role": "assistant", "content": "0.5"}], "rain, maybe"]
        rewards = trl.reward_function(training)(
            prompts=[], completions=completions, case_id=["yes"] * 3, trainer_state=None
        )
    assert rewards == approx([-0.01, -0.25, -1])


def test_an_evaluation_names_only_a_real_training_run(ready):
    with ready.refuses("invalid-value"):
        ready.run("r", "uniform", trained_by="t")


def test_splitting_by_time_keeps_groups_whole():
    rows = [
        case("past", cutoff="2025-01-01", resolves="2025-02-01"),
        case("future", cutoff="2025-02-02"),
        case("across", cutoff="2025-02-01"),
        case("twice", id="early", cutoff="2025-01-15"),
        case("twice", id="late", cutoff="2025-02-15"),
        case("undated", cutoff="2025-01-01", resolves=None),
    ]
    study = Study.init()
    assert cli_json("declare", jsonl("c.jsonl", rows), "--split-at", "2025-02-01")["splits"] == {
        "train": 1,
        "test": 1,
        "dev-straddle": 4,
    }
    assert [row["split"] for row in study.rows("cases")[:2]] == ["train", "test"]


@pytest.mark.slow
def test_the_example_policy_beats_the_base_rate_blind():
    cli("demo", "seattle")
    subprocess.run([sys.executable, ROOT / "docs/examples/train_policy.py", "seattle"], check=True)
    study = Study.open("seattle/training.db")
    assert study.compare("policy", "base-rate")["ci"][1] < 0
    assert study.verify(Policy(require=["order", "scores", "complete"], run="policy")).ok


def test_a_refused_start_does_not_keep_the_run_from_closing(ready):
    # The exception is kept, as a notebook keeps its last one.
    with ready.train("t", config={"rate": 1}), pytest.raises(RuleBroken) as kept:
        ready.train("t", config={"rate": 2})
    assert kept.value.code == "run-changed"
    assert {row["state"] for row in ready.rows("runs")} == {"closed"}


def test_a_case_id_may_be_a_number(study):
    study.declare([case(7, outcome=1)], split="train")
    study.reveal(split="train")
    with study.train("t") as training:
        assert [brief.id for brief in training.briefs([7])] == ["7"]
