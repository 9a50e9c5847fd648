"""Runs of the built-in baselines."""

import pytest
from pytest import approx

from studies import PREDICTIONS, Study, case, cli, cli_json

pytestmark = pytest.mark.slow


def test_the_baselines():
    study = Study.init()
    study.declare([case(f"t{n}", outcome=int(n == 0)) for n in range(4)], split="train")
    study.declare([case("A", price="70%"), case("B")], tag=["price"])
    study.reveal(split="train")
    for name, spec in {"rate": "base-rate", "price": "column:price", "both": "mean:rate,price"}.items():
        study.run(name, spec)
    assert [(d["run"], d["probability"]) for d in study.data("prediction.committed") if d["case"] == "A"] == [
        ("rate", 0.25),
        ("price", 0.7),
        ("both", approx(0.475)),
    ]
    assert [(d["run"], d["case"]) for d in study.data("prediction.failed")] == [("price", "B"), ("both", "B")]


def test_a_mean_of_an_unblinded_run_is_unblinded(study):
    study.predict("peeked", PREDICTIONS, unblinded=True)
    assert study.run("laundered", "mean:peeked").details["mode"] == "unblinded"


def test_a_column_with_empty_cells_closes_with_those_unanswered():
    study = Study.init()
    prices = {"A": "0.7", "B": "", "C": "n/a", "D": "0.2"}
    study.declare([case(name, price=price, outcome=1) for name, price in prices.items()], show=["price"])
    ran = cli("run", "market", "--agent", "column:price")
    assert "closed" in ran.stdout
    assert "Repeat" not in ran.stderr
    assert study.causes() == {"B": "missing", "C": "missing"}
    assert cli_json("run", "mean", "--agent", "mean:market")["closed"]
    scores = cli_json("reveal", "--score")["scores"]
    assert scores[0]["counts"]["imputed"] == 2


def test_a_mean_stays_open_while_one_of_its_runs_may_yet_answer(study):
    cli("run", "u", "--agent", "uniform", "--limit", 2)
    assert not cli_json("run", "mean", "--agent", "mean:u")["closed"]
    cli("run", "u", "--agent", "uniform")
    assert cli_json("run", "mean", "--agent", "mean:u")["committed"] == 2
