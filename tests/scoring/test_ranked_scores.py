"""The ranked probability score, for ordered options."""

import numpy as np
import pytest
import scoringrules
from pytest import approx

from studies import Study, case

OPTIONS = ["down", "flat", "up"]


def scores(study):
    return {row["run"]: row["value"] for row in study.replay(metric="rps")["scores"]}


def test_it_goes_by_the_declared_order_and_not_the_forecasts():
    study = Study.init()
    study.declare([case("A", options=["low", "moderate", "high"], outcome="high")])
    study.predict("r", [{"id": "A", "probabilities": {"high": 0.5, "low": 0.2, "moderate": 0.3}}])
    study.reveal()
    assert scores(study) == approx({"r": 0.29})


@pytest.mark.slow
def test_replay_and_compare_agree_with_scoringrules():
    chance = np.random.default_rng(0)
    outcomes = chance.integers(3, size=30)
    forecasts = {run: chance.dirichlet(np.ones(3), size=30) for run in "ab"}
    study = Study.init()
    study.declare([case(f"c{at}", options=OPTIONS, outcome=OPTIONS[each]) for at, each in enumerate(outcomes)])
    for run, rows in forecasts.items():
        study.predict(run, [{"id": f"c{at}", "probabilities": row.tolist()} for at, row in enumerate(rows)])
    study.reveal()
    expected = {run: scoringrules.rps_score(outcomes + 1, rows).mean() for run, rows in forecasts.items()}
    assert scores(study) == approx(expected)
    compared = study.compare("a", "b", metric="rps")
    assert compared["difference"] == approx(expected["a"] - expected["b"])
    assert compared["ci"][0] < compared["difference"] < compared["ci"][1]
    assert compared["exploratory"]


@pytest.mark.parametrize(("missing", "expected"), [("uniform", 1 / 9 + 4 / 9), ("worst", 2)])
@pytest.mark.parametrize("outcome", ["down", "up"])
def test_a_missing_answer_counts_as_the_plan_says(missing, expected, outcome):
    study = Study.init(missing=missing)
    study.declare([case(name, options=OPTIONS, outcome=outcome) for name in "AB"])
    study.predict("r", [{"id": "A", "probabilities": {option: float(option == outcome) for option in OPTIONS}}])
    study.reveal(close_runs=True)
    assert scores(study) == approx({"r": expected / 2})
