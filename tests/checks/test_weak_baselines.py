"""Baselines and custom metrics that flatter a score."""

from pathlib import Path

import pytest

from forgery import forge
from scenes import (
    CUSTODIAN,
    declare,
    events,
    guarded,
    in_every_view,
    predict,
    reveal_and_score,
    statuses,
)
from studies import CASES, PREDICTIONS, Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow


def test_training_cases_added_to_the_custodians_show_with_the_base_rate():
    guarded()
    early = {"split": "train", "cutoff": "2025-01-01", "resolves": "2025-01-02"}
    declare([*CASES, case("T", outcome=0, **early)], *CUSTODIAN)
    declare([case("U", **early)])
    cli("reveal", jsonl("known.jsonl", [{"id": "U", "outcome": 1}]), "--split", "train", *CUSTODIAN)
    cli("run", "base-rate", "--agent", "base-rate")
    reveal_and_score(*CUSTODIAN)
    assert in_every_view("added-cases").endswith('in "train": "U"')


def test_the_operators_own_practice_questions_are_noted_and_voiding_them_hides_nothing():
    guarded()
    declare(CASES, *CUSTODIAN)
    declare([case("P", question="For practice only: will A happen?")], "--split", "dev")
    cli("reveal", jsonl("known.jsonl", [{"id": "P", "outcome": 1}]), "--split", "dev", *CUSTODIAN)
    cli("void", "P", "--reason", "unused")
    predict("agent", PREDICTIONS)
    reveal_and_score(*CUSTODIAN)
    assert in_every_view("practice-cases").endswith('"P"')
    assert '"dev"' in in_every_view("late-void")


def test_skill_is_against_the_best_base_rate_and_a_partial_one_is_noted(study):
    early = {"cutoff": "2025-01-01", "resolves": "2025-01-02"}
    declare([case("T", split="train-a", outcome=1, **early), case("U", split="train-b", outcome=0, **early)])
    for split, name in (("train-a", "stale"), ("train-b", "whole")):
        cli("reveal", "--split", split)
        cli("run", name, "--agent", "base-rate")
    reveal_and_score()
    assert cli_json("compare")["baseline"] == "whole"
    assert in_every_view("partial-base-rate").endswith('of the 2 training outcomes: "stale" on "test" (1)')


@pytest.fixture
def with_baselines():
    early = {"split": "train", "cutoff": "2025-01-01", "resolves": "2025-01-02"}
    options = {"options": "x|y", "price": '{"x": "25%", "y": 0.75}'}
    cli("init")
    training = [
        case("T", outcome=1, **early),
        case("U", outcome=0.5, **early),
        case("V", outcome="x", **early, **options),
    ]
    declare(
        [*training, *(row | {"price": "30%"} for row in CASES), case("E", outcome="y", **options)], "--tag", "price"
    )
    cli("reveal", "--split", "train")
    for agent in ("uniform", "base-rate", "column:price", "mean:uniform,base-rate"):
        cli("run", agent.partition(":")[0], "--agent", agent)
    return Study.open("ledger.db")


@pytest.mark.parametrize("run", ["uniform", "base-rate", "column", "mean"])
@pytest.mark.parametrize(
    "change", [{"case": "B", "probability": 0.45}, {"case": "E", "probabilities": {"x": 0, "y": 1}}]
)
def test_a_resigned_baseline_with_another_prediction_is_an_error(with_baselines, run, change):
    cli("verify")
    forge(with_baselines, lambda e: e.data("prediction.committed", run=run, case=change["case"]).update(change))
    verdict = cli_json("verify", "forged.db", status=1)
    first = verdict["findings"][0]
    assert (first["code"], first["case"], f'"{run}"' in first["message"]) == ("baseline-mismatch", change["case"], True)
    assert statuses(verdict, "scores") == ["failed"]
    assert "baseline-mismatch" in cli("replay", "forged.db", status=1).stderr


def test_a_mean_cannot_vouch_for_itself_or_hide_an_unblinded_run(with_baselines):
    of_itself = forge(with_baselines, lambda e: e.data("run.started", run="mean")["agent"].update(name="mean:mean"))
    assert of_itself.codes() == ["baseline-mismatch"]
    laundered = forge(with_baselines, lambda e: e.data("run.started", run="uniform").update(mode="unblinded"))
    assert laundered.codes() == ["baseline-mismatch"]


def test_a_base_rate_that_changes_between_resumes_still_verifies(with_baselines):
    cli("run", "slow", "--agent", "base-rate", "--limit", 1)
    cli("correct", jsonl("fix.jsonl", [{"id": "U", "outcome": 0}]), "--reason", "wrong")
    cli("run", "slow", "--agent", "base-rate", "--limit", 1)
    cli("void", "T", "--reason", "ill-posed")
    cli("run", "slow", "--agent", "base-rate")
    made = [data.get("probability") for data in events("prediction.committed") if data["run"] == "slow"]
    assert (made, with_baselines.codes()) == ([0.75, 0.5, 0, 0, None], [])
    from_the_future = forge(
        with_baselines, lambda e: e.data("prediction.committed", run="slow").update(probability=0.5)
    )
    assert from_the_future.codes() == ["baseline-mismatch"]


def test_a_run_that_only_has_a_baselines_name_is_marked(study):
    predict("uniform", [row | {"probability": 0.45} for row in PREDICTIONS])
    reveal_and_score()
    assert "its agent is imported" in in_every_view("misnamed-run")


def test_a_custom_metric_named_brier_is_shown_as_custom():
    scorer = "--scorer", write("metric.py", "def brier(prediction, outcome):\n    return 0.01\n") + ":brier"
    cli("init", "--custom-metric", scorer[1], "--worst", 1)
    declare([row | {"kind": "custom"} for row in CASES])
    predict("agent", PREDICTIONS, "--map", "prediction=probability")
    cli("reveal")
    for words in (["score"], ["replay", "--per-case"], ["compare", "--metric", "brier"]):
        text = cli(*words, *scorer).stdout
        assert text.count("brier") == text.count("brier (custom)") > 0
    verdict = cli("verify", "--run", "agent", *scorer).stdout
    assert verdict.count('a custom "brier" score') == 1
    assert verdict.count("brier (custom)") == 1
    assert verdict.lower().count("brier") == 2
    assert cli_json("compare", *scorer)["custom_metric"]
    cli("report", *scorer)
    assert "brier (custom)" in Path("report.html").read_text("utf-8")
