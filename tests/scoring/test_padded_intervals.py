"""The padded intervals: their formula, how often they cover, and the gate's three answers."""

from functools import partial
from math import hypot

import numpy as np
import pytest
from pytest import approx
from scipy.stats import t

import simulation
from ledger import Ledger, Policy
from ledger.scoring.kinds import KINDS
from ledger.verdict.attestation import attested_runs, score_of_kind
from studies import ROOT, Study, case, cli

pytestmark = pytest.mark.slow

six = partial(approx, abs=5e-7)


def test_the_worked_examples():
    demo = Ledger.open(ROOT / "ledger.db.example")
    found = demo.compare("seasonal", "recent")
    assert found["leaderboard"][0]["ci"] == six([0.175775, 0.231014])
    assert found["leaderboard"][0]["stderr"] == approx(0.012944424, abs=5e-10)
    assert found["ci"] == six([-0.041250, -0.002978])
    assert found["p_value"] == six(0.022626)
    assert found["pairs"][0]["ci"] == six([0.002978, 0.041250])
    (gated,) = demo.verify(Policy(run="seasonal", not_worse_than="recent")).gate["comparisons"]
    assert gated["ci"][1] == six(0.038931)
    assert demo.verify().verdict["scores"][0]["ci"] == six([0.175775, 0.231014])


def upper_end(row, extreme, cases):
    shift = (extreme - row["value"]) / (cases + 1)
    return row["value"] + shift + t.ppf(0.975, cases) * hypot(cases / (cases + 1) * row["stderr"], shift)


def gap(prediction, outcome):
    return abs(prediction - outcome)


@pytest.mark.parametrize(
    ("shape", "outcomes", "answer", "extreme"),
    [
        ({"options": "x|y|z"}, "xy", {"probabilities": [0.5, 0.4, 0.1]}, 0.5**2 + 0.4**2 + 0.9**2),
        ({"kind": "numeric", "low": 0, "high": 10, "levels": [0.5]}, (2, 4), {"quantiles": {"0.5": 2.5}}, 0.75),
        ({"kind": "custom"}, (1, 2), {"prediction": 1}, 9),
    ],
)
def test_each_kind_is_padded_by_the_worst_that_its_answers_could_have_scored(shape, outcomes, answer, extreme):
    study = Study.init(custom_metric=gap, worst=9)
    rows = [case(f"c{n}", outcome=outcomes[n % 3 % 2], **shape, **answer) for n in range(40)]
    study.declare(rows)
    study.predict("r", rows)
    study.reveal()
    (row,) = study.compare(scorers=[gap])["leaderboard"]
    assert row["ci"][1] == approx(upper_end(row, extreme, 40))
    assert 0 <= row["ci"][0] < row["value"]


def test_the_interval_covers_the_score_on_fifty_rare_events():
    """The plain t interval covers it about 63% of the time."""
    chance, covered, binary = np.random.default_rng(0), 0, KINDS["binary"]
    expected = 0.02 - (0.02**2 + 0.02**2 / 12)  # the mean of p(1 - p)
    for _ in range(500):
        p = chance.uniform(0.01, 0.03, 50)
        state = simulation.state_of(zip(range(50), p, p, chance.random(50) < p, strict=True))
        low, high = score_of_kind(state, attested_runs(state, "new", ["test"], None, {}), binary)["ci"]
        covered += low <= expected <= high
    assert covered >= 0.95 * 500


@pytest.mark.parametrize("model", simulation.WORSE_BY_THE_MARGIN)
@pytest.mark.parametrize(("size", "trials"), [(50, 300), (200, 200), pytest.param(1000, 100, marks=pytest.mark.long)])
def test_a_run_whose_harm_is_rare_seldom_passes(model, size, trials):
    rows = partial(simulation.WORSE_BY_THE_MARGIN[model], size=size)
    assert simulation.share_that_passes(rows, trials, seed=size) <= 0.03


def test_an_equally_good_run_passes_on_enough_cases():
    assert simulation.share_that_passes(partial(simulation.equally_good, size=1000), 30, seed=0) == 1


def comparison(rows, margin=0, *allow):
    (found,) = simulation.gate_of(simulation.state_of(rows), margin, *allow)["comparisons"]
    return found


def test_two_cases_cannot_tell_and_the_number_that_is_named_can():
    pair = [(0.5, 0.6, 1), (0.5, 0.39, 0)]
    found = comparison([(n, *row) for n, row in enumerate(pair)])
    assert found["answer"] == "not enough cases"
    for cases, answer in ((found["cases_needed"], "not worse"), (found["cases_needed"] * 3 // 4, "not enough cases")):
        assert comparison([(n, *pair[n % 2]) for n in range(cases)])["answer"] == answer


def test_a_clear_loss_is_called_worse():
    found = comparison([(n, 0.9, 0.5, int(n % 10 > 0)) for n in range(200)])
    assert found["answer"] == "worse"
    assert found["cases_needed"] is None


@pytest.mark.parametrize(("clusters", "answer"), [(29, "not enough cases"), (30, "not worse")])
def test_the_very_same_answers_pass_on_thirty_clusters(clusters, answer):
    rows = [(n % clusters, 0.7, 0.7, n % 2) for n in range(60)]
    assert comparison(rows)["answer"] == answer
    assert comparison(rows)["same_answers"]
    assert comparison([*rows[1:], (0, 0.7, 0.7001, 1)])["answer"] == "not enough cases"
    assert comparison(rows, -0.01)["answer"] != "not worse"


def test_the_gate_says_only_that_the_answers_are_the_same():
    study = Study.init()
    study.declare([case(f"c{n}", outcome=n % 3 % 2) for n in range(30)])
    for name in ("old", "new"):
        study.run(name, lambda brief: 0.3)
    study.reveal(score=True)
    said = cli("verify", "--run", "new", "--not-worse-than", "old").stdout
    assert "new and old gave the very same answers on 30 binary cases. That is all that this shows." in said


def test_allowing_a_narrow_interval_uses_the_shown_one():
    demo = Ledger.open(ROOT / "ledger.db.example")
    gate = demo.verify(Policy(run="seasonal", not_worse_than="recent", allow="narrow-interval")).gate
    assert gate["passed"]
    assert gate["comparisons"][0]["ci"] == demo.compare("seasonal", "recent")["ci"]
