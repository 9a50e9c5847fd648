"""`predict` records a row's model, usage and transcript as an agent's own, and counts each usage once."""

import json

import openpyxl
import pandas as pd
import pytest
from pytest import approx

from ledger import Ledger, Reading
from studies import PREDICTIONS, Study, case, cli, jsonl, recorded_cost, write

TALK = [{"role": "user", "content": "Will it?"}, {"role": "assistant", "content": "Surely, I reckon."}]
REPORTS = {"model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}, "transcript": TALK}
SEARCHED = {"input_tokens": 10, "output_tokens": 1, "server_tool_use": {"web_search_requests": 1}}
MEAN, LAST = Reading(aggregate="mean"), Reading(aggregate="last")


def paid(cost, probability=0.5, **fields):
    return {"id": "A", "probability": probability, "usage": {"input": 10, "output": 1, "cost": cost}, **fields}


def reports_of(data):
    return {name: data.get(name) for name in ("model", "usage", "transcript")}


def csv_of(rows):
    return write("p.csv", pd.DataFrame(rows).to_csv(index=False))


FORMS = {
    "dicts": lambda rows: rows,
    "frame": pd.DataFrame,
    "JSON": lambda rows: write("p.json", json.dumps(rows)),
    "JSON Lines": lambda rows: jsonl("p.jsonl", rows),
    "CSV by pandas": csv_of,
    "CSV with JSON": lambda rows: csv_of(
        [row | {name: json.dumps(row[name]) for name in ("usage", "transcript")} for row in rows]
    ),
}


def test_a_row_of_any_form_is_recorded_as_an_agents_answer_is(study, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := "made0up1key2for3this4test5only")
    reports = REPORTS | {"transcript": [*TALK, {"role": "user", "content": f"Use {secret}."}]}
    write("agent.py", f"def f(brief):\n    return {{'probability': 0.5, **{reports}}}\n")
    study.run("agent", "agent.py:f", limit=1)
    for name, form in FORMS.items():
        study.predict(name, form([{"id": "A", "probability": 0.5, **reports}]))
    agents, *imported = study.data("prediction.committed")
    assert [reports_of(data) for data in imported] == [reports_of(agents)] * len(FORMS)
    assert agents["usage"] == {"input": 1000, "output": 100, "cost": approx(0.0035)}
    assert secret not in json.dumps(study.transcript(agents))


@pytest.mark.slow
def test_they_are_shown_and_the_transcript_is_withheld(study):
    study.predict("r", [row | REPORTS for row in PREDICTIONS])
    study.reveal()
    assert "Surely, I reckon." in cli("show", "A", "--run", "r").stdout
    (standing,) = study.compare()["leaderboard"]
    assert (standing["input_tokens"], standing["cost"]) == (4000, approx(0.014))
    assert study.publish("public.db").counts["transcripts"] == 1
    assert {row["transcript_withheld"] for row in Ledger.open("public.db").rows("predictions")} == {True}


def test_a_transcript_that_no_blob_can_hold_is_cut(study, monkeypatch):
    monkeypatch.setattr("ledger.runner.recording.MAX_BLOB", 1000)
    study.predict("r", [paid(1, transcript="word " * 1000)])
    assert list(study.transcript(study.answers()["A"])) == ["cut"]


def test_usage_can_be_made_of_plain_columns(study):
    reading = Reading(set={"usage": '{{"input": {sent}, "output": {got}, "cost": {usd}}}', "model": "gpt-4o"})
    study.predict("r", write("p.csv", "id,probability,sent,got,usd\nA,0.5,1000,100,\nB,0.5,,,\n"), reading=reading)
    assert [data.get("usage", {}).get("cost") for data in study.answers().values()] == [approx(0.0035), None]


# Columns that mean something else


def test_what_is_no_usage_stays_out_of_the_ledger(study):
    rows = [{"id": "A", "probability": 0.5, "model": model, "usage": 731.25, "transcript": "#N/A"} for model in (1, 2)]
    result = study.predict("r", rows)
    assert study.answers()["A"] == {"case": "A", "run": "r", "probability": 0.5}
    assert "left out the usage of 2 rows" in " ".join(result.notes)
    with study.refuses("invalid-value", 'row 1, column "usage": this is not an object with tokens'):
        study.predict("told", rows, reading=Reading(map={"usage": "usage", "model": ""}, skip_invalid=True))


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("id,model\nA,0.5\n", Reading(map={"probability": "model"})),
        ("id,probability,Model,model,usage,usage\nA,0.5,x,y,1,2\n", Reading()),
        ("model,usage,transcript\nid,probability,\nA,0.5,\n", Reading()),
        ("id,probability,model\nA,0.5,Corolla\n", Reading(map={"model": ""})),
    ],
    ids=["another field", "repeated", "a title", "ignored"],
)
def test_a_column_of_the_same_name_changes_no_prediction(study, text, reading):
    study.predict("r", write("p.csv", text), reading=reading)
    assert study.answers()["A"] == {"case": "A", "run": "r", "probability": 0.5}


def test_those_names_do_not_choose_a_workbooks_sheet(study):
    book = openpyxl.Workbook()
    for row in (["id", "probability"], ["A", 0.5]):
        book.active.append(row)
    book.create_sheet().append(["id", "model", "usage"])
    book.save("p.xlsx")
    assert study.predict("r", "p.xlsx").counts["committed"] == 1


def test_an_exported_hash_is_no_transcript(study):
    study.predict("r", [PREDICTIONS[0] | REPORTS])
    study.predict("again", study.rows("predictions"))
    assert reports_of(study.answers()["A"]) == {"model": "gpt-4o", "usage": None, "transcript": None}


# Each usage is counted once


@pytest.mark.parametrize(
    ("rows", "reading", "cost"),
    [
        ([paid(1), paid(1), {"id": "A", "probability": 0.5}], Reading(), 1),
        ([paid(1, model="x"), paid(2, model="y")], Reading(), 3),
        ([paid(1), paid(1), paid(2, 0.8)], MEAN, 4),
        ([paid(1), {"id": "A", "probability": 0.5}], MEAN, None),
        ([paid(1), paid(2, None), paid(4, "perhaps")], Reading(aggregate="mean", skip_invalid=True), 7),
        ([paid(1, None), {"id": "A", "probability": 0.5}], Reading(), None),
    ],
    ids=["duplicates", "two answers", "samples", "one unknown", "in vain", "only in vain"],
)
def test_the_cost_of_several_rows(study, rows, reading, cost):
    for _ in range(2):
        study.predict("r", rows, reading=reading)
        assert recorded_cost(study) == cost


@pytest.mark.parametrize(
    ("costs", "reading", "cost"),
    [
        ([1, 1, 1], Reading(), 1),
        ([None, 1, None], Reading(), 1),
        ([1, 2, 4], Reading(), 7),
        ([1, 1, 4], Reading(), None),
        ([1, 1, 1, 1, 1, 1], Reading(), 1),
        ([1, 1, 1, 1, 1, 1], MEAN, 2),
        ([1, None, None, 1, None, None], MEAN, 2),
        ([1, 1, 1, None, None, None], MEAN, None),
    ],
)
def test_the_cost_of_a_row_for_each_option(costs, reading, cost):
    study = Study.init()
    study.declare([case("A", options="x|y|z")])
    parts = [("x", 0.5), ("y", 0.3), ("z", 0.2)] * (len(costs) // 3)
    rows = [
        paid(each, probability, option=option, model="m") | ({} if each else {"usage": None})
        for (option, probability), each in zip(parts, costs, strict=True)
    ]
    rows[0]["transcript"] = TALK
    study.predict("r", rows, reading=reading)
    assert recorded_cost(study) == cost
    assert study.answers()["A"]["model"] == "m"


def test_draws_that_repeat_a_usage_count_it_once():
    study = Study.init()
    study.declare([case("A", kind="numeric", low=0, high=10)])
    rows = [{"id": "A", "x": draw, "usage": {"cost": 1}} for draw in range(1, 6)]
    study.predict("r", rows, reading=Reading(map={"draw": "x"}))
    assert recorded_cost(study) == 1


def test_an_average_keeps_every_conversation(study):
    study.predict("r", [paid(1, model=model, transcript=TALK) for model in "xy"], reading=MEAN)
    (attempt,) = study.show("A", run="r")["answer"]["attempts"]
    said = ["Will it?", "Surely, I reckon."]
    assert [each["text"] for each in attempt["conversation"]] == ["By x.", *said, "By y.", *said]
    assert attempt["model"] is None


def test_a_row_that_was_paid_for_in_vain_is_not_counted_again(study):
    rows = [paid(1, None, transcript=TALK), paid(2, None, id="B"), paid(4, id="C")]
    assert [study.predict("r", rows).counts["failed"] for _ in range(2)] == [2, 0]
    assert (study.causes(), recorded_cost(study)) == ({"A": "invalid", "B": "invalid"}, 7)
    rows[0]["probability"] = 0.5  # the same reply, read better
    study.predict("r", [*rows, paid(2, id="B")])
    assert recorded_cost(study) == 9


def test_a_usage_that_goes_with_a_skipped_row_is_named(study):
    result = study.predict("r", [paid(1), paid(2, id="B", confidence=7)], reading=Reading(skip_invalid=True))
    assert "Warning: the run's tokens and cost leave out the usage in 1 invalid row." in result.notes


@pytest.mark.parametrize("splits", [["day-*"], ["day-1", "day-5", "day-9"]], ids=["at once", "in turn"])
def test_a_forecast_that_stands_at_several_cutoffs_is_counted_once(splits):
    study = Study.init()
    for day in (1, 5, 9):
        study.declare([case(f"A@2025-03-0{day}", cutoff=f"2025-03-0{day}", question="A?")], split=f"day-{day}")
    days = {1: "02-27", 2: "03-01", 4: "03-08", 8: "03-20"}
    rows = [paid(cost, made_at=f"2025-{day}T12:00:00Z", model=f"m{cost}") for cost, day in days.items()]
    for split in splits:
        study.predict("r", rows, split=split, reading=LAST)
    assert [(row["model"], row["cost"]) for row in study.rows("predictions")] == [("m2", 3), ("m2", 0), ("m4", 4)]


# The live web


@pytest.mark.parametrize("reading", [Reading(), Reading(aggregate="mean", skip_invalid=True)])
def test_a_usage_that_searched_is_a_failure_that_stays_with_the_score(study, reading):
    rows = [*PREDICTIONS, PREDICTIONS[0] | {"usage": SEARCHED, "transcript": TALK}]
    assert 'read the live web for 1 case: "A"' in " ".join(study.predict("r", rows, reading=reading).notes)
    study.close("r")
    study.predict("r", rows, reading=reading)
    (failure,) = study.data("prediction.failed")
    assert (failure["cause"], failure["usage"]) == ("live-web", {"input": 10, "output": 1})
    assert list(study.answers()) == [*"BCD"]
    study.reveal(score=True)
    assert "model-browsed" in [each["code"] for each in study.verify().to_dict()["verdict"]["reasons"]]


@pytest.mark.parametrize("split", ["test", "t*"])
def test_a_file_in_which_every_answer_searched_is_recorded_too(study, split):
    study.predict("r", [{"id": "A", "probability": 1, "usage": {"num_search_queries": 2}}], split=split)
    assert study.causes() == {"A": "live-web"}
