"""Forecasts with several options, in every form that files have."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from ledger import Reading
from studies import Study, case, cli, write

SHARES = {"Reds": 0.5, "Draw": 0.3, "Blues": 0.2}
COLUMNS = {"probabilities": "[{r}, {d}, {b}]"}


@pytest.fixture
def cup():
    study = Study.init()
    study.declare([case("a", options="Reds|Draw|Blues", outcome="Reds"), case("b", outcome=1)])
    return study


def forecast(study, source, **options):
    notes = study.predict(f"r{len(study.events())}", source, reading=Reading(**options)).notes
    data = study.data("prediction.committed")[-1]
    return data.get("probabilities", data.get("probability")), " ".join(notes)


@pytest.mark.slow
def test_lists_and_dicts_in_every_spelling(cup):
    cells = [
        "[0.5,0.3,0.2]",
        "0.5|0.3|0.2",
        "50%|30%|20%",
        [0.5, 0.3, 0.2],
        (0.5, 0.3, 0.2),
        np.array([0.5, 0.3, 0.2]),
        list(np.array([0.5, 0.3, 0.2])),
        {"Blues": np.float64(0.2), "Reds": 0.5, "Draw": 0.3},
    ]
    for cell in cells:
        rows = [{"id": "a", "probabilities": cell}]
        pd.DataFrame(rows).to_csv("p.csv")
        assert forecast(cup, rows)[0] == forecast(cup, "p.csv")[0] == SHARES, cell
    assert forecast(cup, [{"id": "a", "probabilities": pd.Series(SHARES)[::-1]}])[0] == SHARES


def test_options_as_pandas_writes_them():
    options = ["Reds", "Côte d'Ivoire", 'a|b, "c"']
    rows = [case(n, options=form(options), query=form(["x", "y"])) for n, form in enumerate([list, tuple, np.array])]
    pd.DataFrame([*rows, case(3, options="[A] x|[B] y", query="[breaking] news")]).to_csv("c.csv")
    study = Study.init()
    study.declare("c.csv")
    found = [(data["options"], data["queries"]) for data in study.data("case.declared")]
    assert found == [(options, ["x", "y"])] * 3 + [(["[A] x", "[B] y"], ["[breaking] news"])]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.5, 0.5]", "one probability for each"),
        ("[0.5, None, 0.5]", r"empty for \['Draw'\]"),
        ("[0.5 ... 0.2]", "give a list"),
        ("{'Reds': 0.1, 'Reds': 0.5, 'Draw': 0.3, 'Blues': 0.2}", "give a list"),
        ("[__import__('os').getpid(), 0, 0]", "give a list"),
        ("[0.5, 0.3, 0.3]", "sum to 1.1.*--rescale"),
        ("[0.4567, 0.2716, 0.2713]", "--rescale"),
        ("[0, 0, 0]", "is 0"),
        ("[1.9, 3.8, 3.8]", "--percent.*--odds"),
        ('{"Reds": 0.5}', "--map option=COLUMN"),
    ],
)
def test_a_doubtful_forecast_is_refused(cup, cell, message):
    with cup.refuses("invalid-value", message):
        cup.predict("r", [{"id": "a", "probabilities": cell}])


@pytest.mark.slow
def test_numbers_in_a_template_are_read_like_any_other(cup):
    write("p.csv", "id;r;d;b;home\na;0,5;30 %;.2;Reds\n")
    by_option = '{{"{home}": {r}, "Draw": {d}, "Blues": {b}}}'
    for template in (COLUMNS["probabilities"], by_option, by_option.replace('"', "'"), "{r}|{d}|{b}"):
        assert forecast(cup, "p.csv", set={"probabilities": template})[0] == SHARES
    rows = [{"id": "a", "r": 50, "d": 30, "b": 20}]
    assert forecast(cup, rows, set=COLUMNS, percent=True)[0] == SHARES
    assert forecast(cup, rows, set={"probabilities": '["{r}%", 0.{d}, {b}e-2]'})[0] == SHARES
    with cup.refuses("invalid-value", r"empty for \['Draw'\]"):
        forecast(cup, [rows[0] | {"d": None}], set=COLUMNS, percent=True)


def test_quantiles_in_a_template_follow_the_files_decimal_mark():
    study = Study.init()
    study.declare([case("a", kind="numeric", low=0, high=5000, levels="0.1|0.5|0.9")])
    write("p.csv", "id;x;y;z\na;12,5;1.234;2.000,5\n")
    study.predict("r", "p.csv", reading=Reading(set={"quantiles": "[{x}, {y}, {z}]"}))
    assert list(study.answers()["a"]["quantiles"].values()) == [12.5, 1234, 2000.5]


def test_a_rounded_sum_is_rescaled_with_a_note(cup):
    shares, notes = forecast(cup, write("p.csv", "id,r,d,b\na,0.4567,0.2716,0.2716\n"), set=COLUMNS)
    assert sum((share - (name == "Reds")) ** 2 for name, share in shares.items()) == approx(0.442688, abs=5e-7)
    assert "summed to 0.9999" in notes
    assert forecast(cup, [{"id": "a", "probabilities": "33|33|33"}], percent=True)[0]["Draw"] == approx(1 / 3)
    shares, notes = forecast(cup, [{"id": "a", "probabilities": [0.333333] * 3}])
    assert (shares["Draw"], "Rescaled" in notes) == (0.333333, False)
    shares, notes = forecast(cup, [{"id": "a", "probabilities": [1, 0.6, 0.4]}], rescale=True)
    assert (shares, "summed to 2" in notes) == (SHARES, True)


@pytest.mark.slow
def test_decimal_odds(cup):
    write("p.csv", "id;r;d;b;confidence\na;1,9;3,8;3,800;0,5\n")
    shares, notes = forecast(cup, "p.csv", set=COLUMNS, odds=True)
    assert (shares, "Warning" in notes) == (approx({"Reds": 0.5, "Draw": 0.25, "Blues": 0.25}), False)
    assert "summed to 1.05263" in notes
    for cell in (1.25, "\uff11\uff0e\uff12\uff15"):
        assert forecast(cup, [{"id": "b", "probability": cell}], odds=True)[0] == 0.8
    assert "may not be decimal odds" in forecast(cup, [{"id": "a", "probabilities": "50|30|20"}], odds=True)[1]
    for cell, message in (("+150", "American"), ("5/2", "fractional"), (0.5, "above 1"), (1, "above 1")):
        with cup.refuses("invalid-value", message):
            forecast(cup, [{"id": "b", "probability": cell}], odds=True)
    assert "Drop --odds or --percent" in cli("predict", "r", "p.csv", "--odds", "--percent", status=2).stderr


@pytest.mark.slow
def test_a_row_for_each_option(cup):
    write("p.csv", "id,option,p\na,blues,0.2\na,Reds,0.5\na,Draw,0.3\n")
    assert "--map option=COLUMN --map probability=COLUMN" in cli("predict", "r", "p.csv", status=2).stderr
    assert forecast(cup, "p.csv", map={"probability": "p"})[0] == SHARES
    by_template = {"set": {"probabilities": '{{"{option}": {p}}}'}, "aggregate": "mean"}
    assert forecast(cup, "p.csv", map={"option": "option", "probability": "p"}, **by_template)[0] == SHARES


@pytest.mark.slow
def test_rows_of_several_forecasters_or_times(cup):
    def rows(*shares, **more):
        return [{"id": "a", "option": name, "probability": p} | more for name, p in zip(SHARES, shares, strict=False)]

    two = rows(0.6, 0.3, 0.1, made_at="2025-02-01") + rows(0.4, 0.3, 0.3, made_at="2025-02-02")
    assert forecast(cup, two, aggregate="last")[0]["Reds"] == 0.4
    undated = rows(0.6, 0.3, 0.1) + rows(0.4, 0.3, 0.3)
    assert forecast(cup, undated, aggregate="mean")[0] == approx(SHARES)
    with cup.refuses("duplicate-prediction", "--aggregate"):
        forecast(cup, undated)
    with cup.refuses("invalid-value", "0 for option Blues"):
        forecast(cup, rows(0.5, 0.5))
    with cup.refuses("invalid-value", "2 rows for option Reds, but 1"):
        forecast(cup, undated[:4], aggregate="mean")


def test_yes_and_no_are_one_forecast_and_never_averaged(cup):
    rows = [{"id": "b", "option": "No", "probability": 0.3}, {"id": "b", "option": "Yes", "probability": 0.7}]
    assert forecast(cup, rows)[0] == forecast(cup, rows, aggregate="mean")[0] == 0.7
    odds = [row | {"probability": 0.95 / row["probability"]} for row in rows]
    assert forecast(cup, odds, odds=True)[0] == approx(0.7)


@pytest.mark.slow
def test_a_lone_no_is_not_taken_for_yes(cup):
    no = {"id": "b", "option": "No", "probability": 0.3}
    of_a = [{"id": "a", "option": name, "probability": share} for name, share in SHARES.items()]
    assert forecast(cup, [*of_a, no])[0] == forecast(cup, [no], map={"option": "option"})[0] == 0.7
    assert forecast(cup, [*of_a, no | {"option": None}])[0] == 0.3
    revised = [no | {"option": True, "made_at": "2025-02-01"}, no | {"made_at": "2025-02-02"}]
    assert forecast(cup, revised, aggregate="last")[0] == 0.7
    with cup.refuses("invalid-value", '"Reds" is not yes or no.*--map option='):
        forecast(cup, [row | {"id": "b"} for row in of_a], aggregate="mean")
    with cup.refuses("invalid-value", r"column .probability.: .*empty for \['yes'\]"):
        forecast(cup, [no | {"option": "yes", "probability": None}, no])


def test_a_column_that_is_only_named_option_is_ignored(cup):
    probability, notes = forecast(cup, [{"id": "b", "option": "No", "probability": 0.3}])
    assert (probability, "Warning" in notes, "--map option=option" in notes) == (0.3, True, True)
    assert "Warning" not in forecast(cup, [{"id": "b", "option": "call", "probability": 0.3}])[1]


def test_a_binary_case_with_an_object_names_the_path_to_yes(cup):
    rows = [{"id": "b", "probabilities": "{'Yes': 0.7, 'No': 0.3}"}]
    with cup.refuses("invalid-value", "--map probability=probabilities.Yes"):
        forecast(cup, rows)
    assert forecast(cup, rows, map={"probability": "probabilities.Yes"})[0] == 0.7


@pytest.mark.slow
def test_agents_are_held_to_the_strict_form(cup):
    cup.run("r", lambda brief: dict.fromkeys(brief.options, 0.33) if brief.options else 0.5)
    assert cup.causes() == {"a": "invalid"}


@pytest.mark.parametrize("aggregate", [None, "median", "last"])
def test_made_at_is_read_alike_with_any_aggregate(study, aggregate):
    row = {"id": "A", "probability": 0.5}
    with study.refuses("bad-input", 'column "made_at".*is not a date'):
        study.predict("r", [row | {"made_at": "soon"}], reading=Reading(aggregate=aggregate))
    rows = [row | {"made_at": "2025-02-01 10:00"}]
    with study.refuses("bad-input", "--timezone"):
        study.predict("r", rows, reading=Reading(aggregate=aggregate))
    study.predict("r", rows, reading=Reading(aggregate=aggregate, timezone="+01:00"))
    assert study.answers()["A"]["made_at"] == "2025-02-01T09:00:00Z"


def test_a_column_named_made_at_can_be_ignored(study):
    study.predict("r", [{"id": "A", "probability": 0.5, "made_at": "home"}], reading=Reading(map={"made_at": ""}))
    assert "made_at" not in study.answers()["A"]
