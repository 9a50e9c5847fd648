"""Cases of any format, under a user's own metric."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

from forgery import forge
from ledger import Policy
from servers import chat
from studies import ROOT, Study, case, cli, cli_json, jsonl, write

SCORER = "quantiles.py:pinball"


@pytest.fixture
def custom():
    source = (ROOT / "docs/examples/quantiles.py").read_text()
    write("quantiles.py", source + "\nopen('ran', 'w').close()\n")
    cli("init", "--custom-metric", SCORER, "--worst", 10)
    cli("declare", jsonl("cases.jsonl", [case(name, outcome=7) for name in "ABCD"]), "--set", "kind=custom")
    forecasts = {"A": {"0.1": 4, "0.5": 7, "0.9": 13}, "B": "no idea", "C": {"0.1": 900, "0.5": 900, "0.9": 900}}
    cli("predict", "q", jsonl("p.jsonl", [{"id": name, "prediction": value} for name, value in forecasts.items()]))
    cli("reveal", "--close-runs")
    return Study.open()


@pytest.mark.slow
def test_the_metric_runs_only_when_it_is_given(custom):
    cli("score", status=2)
    (row,) = cli_json("score", "--scorer", SCORER)["scores"]
    assert (row["metric"], row["value"]) == ("pinball", approx((0.3 + 30) / 4))
    Path("ran").unlink()
    assert cli_json("verify")["claims"]["scores"]["status"] == "unproved"
    cli("verify", "--run", "q", "--max-score", 99, status=1)
    assert cli_json("replay")["scores"] == []
    cli("report")
    assert not Path("ran").exists()
    cli("verify", "--scorer", f"{shutil.copy('quantiles.py', 'moved.py')}:pinball", "--require", "scores")
    assert cli_json("replay", "--scorer", SCORER)["scores"][0]["value"] == row["value"]


@pytest.mark.slow
def test_an_edited_metric_is_not_run(custom):
    Path("ran").unlink()
    write("quantiles.py", Path("quantiles.py").read_text() + "# edited\n")
    assert "scorer-mismatch" in cli("verify", "--scorer", SCORER, status=2).stderr
    assert not Path("ran").exists()


@pytest.mark.slow
def test_a_forged_custom_score_is_never_proved(custom):
    custom.score(scorers=[SCORER])
    forged = forge(custom, lambda events: events.data("score.computed").update(value=0.1))
    assert (forged.claim("scores"), forged.codes(scorers=[SCORER])) == ("unproved", ["score-mismatch"])
    assert [row["is_replayed"] for row in forged.rows("scores") + custom.rows("scores", scorers=[SCORER])] == [0, 1]


def test_free_text_is_sealed_without_its_length():
    study = Study.init(custom_metric=lambda prediction, outcome: float(prediction != outcome), worst=1)
    study.declare([case("A", kind="custom", outcome="no"), case("B", kind="custom", outcome="word " * 400)])
    assert len({len(data["ciphertext"]) for data in study.data("outcome.sealed")}) == 1
    study.run("r", lambda brief: {"prediction": "no", "rationale": "a guess"})
    assert [data["value"] for data in study.data("prediction.committed")] == ["no", "no"]


def test_a_worst_score_that_would_overflow_is_refused():
    cli("init", "--custom-metric", f"{ROOT}/docs/examples/quantiles.py:pinball", "--worst", "1e308", status=2)
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_a_low_cap_passes_no_gate(custom):
    custom.score(scorers=[SCORER])
    verdicts = [custom.verify(Policy(run="q", max_score=limit), scorers=[SCORER]) for limit in (9, 10)]
    assert [verdict.ok for verdict in verdicts] == [True, False]
    assert [found.cases for found in verdicts[0].findings if found.code == "capped-score"] == [["B", "C"]]


@pytest.mark.slow
def test_a_custom_answer_of_the_wrong_shape_is_not_taken_in_silence(serve):
    study = Study.init(custom_metric=(metric := lambda prediction, outcome: abs(prediction - outcome)), worst=9)
    study.declare([case("A", kind="custom", outcome=7)])
    replies = [{"prediction": 5, "rationale": "r", "unit": "mm"}, {"answer": 5}]
    study.run("m", "openai:m", base_url=serve(lambda request: chat(replies.pop())).url)
    for cell in (".5", "4.5%", "+3", "5,6", "NaN"):
        with study.refuses("invalid-value", "a number or a text"):
            study.predict("p", [{"id": "A", "prediction": cell}])
    study.predict("p", [{"id": "A", "prediction": "007"}])
    study.reveal()
    result = study.score(scorers=[metric])
    assert [row["value"] for row in result.details["scores"]] == [2, 9]
    assert "the metric failed on" in result.notes[0]


def test_a_placeholder_for_a_password_keeps_no_word_out_of_an_answer(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "postgres")
    study = Study.init(custom_metric=lambda prediction, outcome: 0, worst=1)
    study.declare([case("A", kind="custom")])
    study.run("r", lambda brief: {"prediction": "postgres", "rationale": "It is postgres."})
    (data,) = study.data("prediction.committed")
    assert (data["value"], data["rationale"]) == ("postgres", "It is postgres.")


@pytest.mark.slow
def test_a_reveal_that_lacks_its_scorer_reveals_nothing():
    shutil.copy(ROOT / "docs/examples/quantiles.py", ".")
    study = Study.init(custom_metric=SCORER, worst=10)
    study.declare([case("A", kind="custom", outcome=7)])
    study.predict("q", [{"id": "A", "prediction": {"0.1": 4, "0.5": 7, "0.9": 13}}])
    with study.refuses("bad-input", "--scorer"):
        study.reveal(score=True)
    with study.refuses("bad-input", "Pass --score too"):
        study.reveal(scorers=[SCORER])
    assert cli_json("reveal", "--score", "--scorer", SCORER)["scores"][0]["value"] == approx(0.3)
    assert study.claim("scores", scorers=[SCORER]) == "proved"


def test_a_scorer_is_shown_outcomes_only_once_their_reveal_is_recorded():
    def interrupted(prediction, outcome):
        raise KeyboardInterrupt

    study = Study.init(custom_metric=interrupted, worst=10)
    study.declare([case("A", kind="custom", outcome=7)])
    study.predict("q", [{"id": "A", "prediction": 1}])
    with pytest.raises(KeyboardInterrupt):
        study.reveal(score=True, scorers=[interrupted])
    with study.refuses("late-prediction"):
        study.predict("informed", [{"id": "A", "prediction": 7}])
