"""The unclipped score, which stands beside `scaled-wis` when an outcome lies outside its range."""

from pathlib import Path

import pytest
from pytest import approx

from ledger import Policy
from studies import Study, case, cli

RANGE = {"kind": "numeric", "low": 0, "high": 100, "levels": "0.25|0.5|0.75"}


def scored(far_outcome, missing="uniform"):
    """With the outcome 900, "m" misses by 380, and "n" by 800."""
    study = Study.init(missing=missing)
    study.declare([case("a", outcome=far_outcome, **RANGE), case("b", outcome=10, **RANGE)])
    for run, far in (("m", 520), ("n", 100)):
        study.predict(run, [{"id": "a", "quantiles": [far] * 3}, {"id": "b", "quantiles": [10] * 3}])
    study.predict("silent", [{"id": "b", "quantiles": [10] * 3}])
    study.register("m", against="n")
    study.reveal(close_runs=True, score=True)
    return study


@pytest.mark.slow
def test_it_is_shown_wherever_the_score_is():
    study = scored(900)
    for rows in (
        study.score().details["scores"],
        study.replay()["scores"],
        study.compare()["leaderboard"],
        study.rows("scores"),
    ):
        assert {row["run"]: (row["value"], row["unclipped"]) for row in rows if row["run"] != "silent"} == {
            "m": (0, approx(1.9)),
            "n": (0, approx(4)),
        }
    assert [row["unclipped"] for row in study.replay(per_case=True)["cases"][:2]] == [approx(3.8), None]
    assert study.verify().verdict["unclipped"] == approx({"m": 1.9, "n": 4})
    assert study.verify(Policy(run="m", max_score=0.1)).gate["scores"][0]["unclipped"] == approx(1.9)

    for words in (["score"], ["replay"], ["compare"], ["verify", "--run", "m", "--max-score", "0.1"]):
        printed = cli(*words).stdout
        assert "unclipped" in printed and "1.900000" in printed, words
    for form in ("markdown", "latex", "csv"):
        assert "unclipped" in cli("compare", "--format", form).stdout
    for words in (["verify"], ["attest"]):
        printed = " ".join(cli(*words).stdout.split())
        assert "unclipped 1.900" in printed and "4.000" in printed, words
    cli("report")
    page = Path("report.html").read_text("utf-8")
    assert "1.9000 unclipped" in page and '"unclipped":3.8' in page


def test_wis_clips_nothing_and_a_miss_that_scores_zero_draws_a_warning():
    found = scored(900).replay(metric="wis")
    assert (found["scores"][0]["value"], found["scores"][0]["unclipped"]) == (190, None)
    (caveat,) = [each for each in found["caveats"] if each["code"] == "outside-range"]
    assert caveat["severity"] == "warning"
    assert "which scaled-wis counts as its end" in caveat["message"]


def test_there_is_none_while_every_outcome_is_in_its_range():
    study = scored(100)
    assert {row["unclipped"] for row in study.replay()["scores"]} == {None}
    assert study.verify().verdict["unclipped"] == {}


@pytest.mark.parametrize(("outcome", "expected"), [(900, 9), ("above", 1)])
def test_a_missing_answer_that_counts_as_the_worst_is_no_better_unclipped(outcome, expected):
    silent = scored(outcome, missing="worst").replay()["scores"][2]
    assert (silent["value"], silent["unclipped"]) == approx((1 / 2, expected / 2))
