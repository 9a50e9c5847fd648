"""Many people's forecasts for one case, and their updates."""

import random

import pandas as pd
import pytest
from pytest import approx

from ledger import Reading
from studies import Study, case, write

CROWD = """id,forecaster,made_at,probability
A,f1,2025-02-20T09:00:00Z,0.3
A,f1,2025-02-24T09:00:00Z,0.8
A,f2,2025-02-25T09:00:00Z,0.9
A,f3,2025-03-01T23:59:59Z,0.1
A,f2,2025-03-02T00:00:00Z,1
"""


def imported(study, rows, **options):
    """The prediction for "A", and the notes."""
    source = write("p.csv", rows) if isinstance(rows, str) else rows
    notes = study.predict("r", source, reading=Reading(**options)).notes
    return study.answers()["A"], "\n".join(notes)


@pytest.mark.parametrize(("method", "expected"), [("mean", 0.6), ("median", 0.8)])
def test_each_forecasters_last_forecast_by_the_cutoff_counts(study, method, expected):
    answer, notes = imported(study, CROWD, aggregate=method)
    assert answer["probability"] == approx(expected)
    assert answer["meta"] == {"aggregate": method, "of": 3}
    assert answer["made_at"] == "2025-03-01T23:59:59Z"
    assert "Left out 1 forecast made after the cutoff day.\nPassed over 1 earlier forecast, since" in notes
    assert "Warning" not in notes


def test_last_is_refused_for_several_forecasters_and_its_advice_works(study):
    with study.refuses("bad-input", "has 3 forecasters.*--aggregate median or mean.*--where"):
        imported(study, CROWD, aggregate="last")
    answer, _ = imported(study, CROWD, aggregate="last", where={"forecaster": "f2"})
    assert answer["probability"] == 0.9


def test_last_without_names_counts_what_it_passed_over_and_names_the_field(study):
    answer, notes = imported(study, CROWD, aggregate="last", map={"forecaster": ""})
    assert answer["probability"] == 0.1
    assert "Passed over 3 earlier forecasts" in notes
    assert "--map forecaster=COLUMN" in notes


def test_a_mean_without_names_leaves_out_late_forecasts_and_names_the_field(study):
    answer, notes = imported(study, CROWD.replace("forecaster", "user"), aggregate="mean")
    assert answer["probability"] == approx((0.3 + 0.8 + 0.9 + 0.1) / 4)
    assert "Warning: the mean takes in forecasts of different times for 1 case" in notes


def test_a_forecast_with_no_time_in_a_mean_is_named(study):
    answer, notes = imported(study, f"{CROWD}A,f4,,0.2\n", aggregate="mean")
    assert answer["probability"] == approx(0.5)
    assert 'takes in 1 forecast with no time, which may be late. The first: p.csv, row 7, column "made_at"' in notes


@pytest.mark.parametrize(
    ("rows", "code", "problem"),
    [
        (f"{CROWD}A,,2025-02-26T09:00:00Z,0.2\n", "bad-input", 'row 7, column "forecaster": this cell is empty'),
        (f"{CROWD}A,NA,2025-02-26T09:00:00Z,0.2\n", "bad-input", 'row 7, column "forecaster": this cell is empty'),
        (f"{CROWD}A,f1,,0.2\n", "bad-input", 'row 7, column "made_at": this cell is empty'),
        (f"{CROWD}A,f1,2025-02-24T09:00:00Z,0.2\n", "duplicate-prediction", "made at the same time"),
        ("id,forecaster,probability\nA,f1,0.1\nA,f1,0.2\n", "duplicate-prediction", "--map made_at=COLUMN"),
    ],
)
def test_forecasts_that_cannot_be_put_in_order_are_refused(study, rows, code, problem):
    with study.refuses(code, problem):
        imported(study, rows, aggregate="mean")


def test_a_percentage_that_is_superseded_still_shows_that_1_is_no_certainty(study):
    rows = "id,made_at,probability\nA,2025-02-01,80\nA,2025-02-02,1\nA,2025-02-03,1\n"
    with study.refuses("invalid-value", "row 2.*--percent"):
        imported(study, rows, aggregate="last")
    assert imported(study, rows, aggregate="last", percent=True)[0]["probability"] == 0.01


def test_empty_forecasts_are_counted_and_supersede_none(study):
    answer, notes = imported(study, f"{CROWD}A,f1,2025-02-27T09:00:00Z,#N/A\nA,f4,2025-02-27,\n", aggregate="mean")
    assert answer["probability"] == approx(0.6)
    assert "Passed over 2 empty forecasts" in notes


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("id,target,probability\nA,x,0.1\nA,y,0.3\n", 'differ in "target". If that is another target or round'),
        (
            "id,forecaster,team,timestamp,probability\nA,1,a,x,0.1\nA,2,b,y,0.3\n",
            'differ in "timestamp". If that says when',
        ),
    ],
)
def test_an_average_names_the_columns_that_it_passes_over(study, rows, warning):
    assert f'Warning: the mean for "A" combines rows that {warning}' in imported(study, rows, aggregate="mean")[1]


def test_one_forecasters_updates_in_rows_for_options_need_their_times():
    study = Study.init()
    study.declare([case("A", options="a|b")])
    rows = "id,forecaster,option,probability\nA,1,a,0.1\nA,1,b,0.4\nA,1,a,0.6\nA,1,b,0.9\n"
    with study.refuses("duplicate-prediction", "row 4.*also at p.csv, row 2.*--map made_at=COLUMN"):
        imported(study, rows, aggregate="mean")


def test_a_repeated_row_gives_no_second_vote(study):
    answer, _ = imported(study, "id,forecaster,probability\nA,1,0.2\nA,1.0,0.2\nA,2,0.8\n", aggregate="mean")
    assert answer["probability"] == 0.5


def test_rows_for_options_belong_to_their_forecaster_in_any_order():
    study = Study.init()
    study.declare([case("A", options="a|b")])
    rows = [("x", 1, "a", 0.9), ("y", 1, "b", 0.8), ("y", 1, "a", 0.2), ("x", 2, "b", 0.4), ("x", 1, "b", 0.1)]
    rows.append(("x", 2, "a", 0.6))
    text = "".join(f"A,{who},2025-02-0{day},{option},{chance}\n" for who, day, option, chance in rows)
    answer, _ = imported(study, f"id,forecaster,made_at,option,probability\n{text}", aggregate="mean")
    assert answer["probabilities"] == approx({"a": 0.4, "b": 0.6})


def test_each_forecasters_draws_are_a_forecast_of_their_own():
    study = Study.init()
    study.declare([case("A", kind="numeric", low=0, high=100, levels="0.25|0.5|0.75")])
    rows = [{"id": "A", "forecaster": who, "x": x} for who, draws in (("a", (0, 4)), ("b", (40, 80))) for x in draws]
    with study.refuses("duplicate-prediction", "Choose one forecaster with --where"):
        imported(study, rows, map={"draw": "x"})
    answer, _ = imported(study, rows, map={"draw": "x"}, aggregate="mean")
    assert answer["quantiles"] == {"0.25": 25.5, "0.5": 31, "0.75": 36.5}


def test_superseded_forecasts_were_paid_for_but_did_not_lead_to_the_prediction(study):
    rows = [
        {"id": "A", "forecaster": who, "made_at": day, "probability": 0.5, "model": model, "usage": {"cost": cost}}
        for who, day, model, cost in (
            ("a", "2025-02-01", "old", 1),
            ("a", "2025-02-02", "new", 2),
            ("b", "2025-02-01", "new", 4),
            ("b", "2025-03-02", "late", 8),
        )
    ]
    answer, _ = imported(study, rows, aggregate="mean")
    assert (answer["model"], answer["usage"]["cost"]) == ("new", 7)


def test_a_crowd_at_several_cutoffs_agrees_with_pandas():
    chance = random.Random(0)
    times = pd.Timestamp("2025-02-20T00:00Z") + pd.to_timedelta(chance.sample(range(45 * 24), 400), unit="h")
    crowd = pd.DataFrame({"made_at": times})
    crowd["id"] = chance.choices("ABC", k=400)
    crowd["forecaster"] = chance.choices(range(20), k=400)
    crowd["probability"] = [chance.random() for _ in times]
    study = Study.init()
    study.declare(
        [case(name, cutoff=None) for name in "ABC"], lead_days=[28, 14, 7], reading=Reading(map={"cutoff": ""})
    )
    study.predict("r", crowd, reading=Reading(aggregate="median"))

    assert len(study.answers()) == 9
    for name, answer in study.answers().items():
        question, cutoff = name.split("@")
        in_time = crowd[(crowd["id"] == question) & (crowd["made_at"].dt.strftime("%Y-%m-%d") <= cutoff)]
        expected = in_time.sort_values("made_at").groupby("forecaster")["probability"].last().median()
        assert answer["probability"] == approx(expected)
