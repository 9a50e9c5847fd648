"""What hubs' and surveys' files need: filters on numbers, quantiles in their forms, options in rows, ids with zeros."""

import pytest
from pytest import approx

import hubs
from forgery import as_format_1, forge
from ledger import Prediction, Reading
from samples import book, declared
from scenes import in_every_view
from servers import chat
from studies import Study, case, cli, write

HORIZONS = "id,question,cutoff,horizon\n" + "".join(
    f"{name},Beds?,2025-01-01,{horizon}\n" for name, horizon in zip("abcd", ("-1.0", "0.0", "1.00", "06"), strict=True)
)


def notes_of(result):
    return "\n".join(result.notes)


# Filters


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"where_not": {"horizon": "-1"}}, "bcd"),
        ({"where": {"horizon": -1}}, "a"),
        ({"where": {"horizon": "\N{MINUS SIGN}1.0"}}, "a"),
        ({"where": {"horizon": "1"}}, "c"),
        ({"where": [("horizon", "0"), ("Horizon", "06")]}, "bd"),
        ({"where": {"horizon": [0, 1], "id": ["c", "d"]}}, "c"),
        ({"where_not": {"horizon": "6"}}, "abcd"),
    ],
)
def test_filters_match_numbers_by_value_and_any_of_several(options, expected):
    assert declared(write("c.csv", HORIZONS), "id", **options) == [(name,) for name in expected]


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"where_not": {"horizon": 2}}, "Warning: --where-not horizon=2 matches no row, so it left out nothing."),
        ({"where": {"cutoff": "2025-01-01"}}, "--where cutoff=2025-01-01 left out nothing, since every remaining row"),
        ({"where": {"horizon": [1, 2]}}, 'Warning: no row of c.csv has horizon = "2".'),
    ],
)
def test_a_filter_or_a_value_that_does_nothing_says_so(study, options, note):
    assert note in notes_of(study.declare(write("c.csv", HORIZONS), reading=Reading(**options)))


def test_two_spellings_of_a_number_in_one_column_are_told_apart_with_a_warning(study):
    rows = [case("E", version="1.1"), case("F", version="1.10")]
    result = study.declare(rows, reading=Reading(where={"version": "1.10"}))
    assert [row["id"] for row in study.rows("cases")][4:] == ["F"]
    assert 'has both "1.10" and "1.1"' in notes_of(result)


@pytest.mark.parametrize("written", ["(1)", "1-"])
def test_a_filter_matches_a_negative_number_as_accounts_write_it(written):
    assert declared([case("E", horizon=written), case("F", horizon=1)], "id", where_not={"horizon": -1}) == [("F",)]


def test_values_that_are_joined_by_a_comma_are_not_taken_for_one_number(study):
    with study.refuses("bad-input", "Pass --where-not horizon=-1 --where-not horizon=0"):
        study.declare(write("c.csv", HORIZONS), reading=Reading(where_not={"horizon": "-1,0"}))
    rows = [case("E", horizon="-1,0"), case("F", horizon="0")]
    assert declared(rows, "id", where_not={"horizon": "-1,0"}) == [("F",)]


def test_a_negative_tag_is_one_however_it_is_written(study):
    study.declare([case("E", horizon="-1"), case("F", horizon="-1.0"), case("G", horizon=-1.0)], tag="horizon")
    assert [row["tags"] for row in study.rows("cases")][4:] == [{"horizon": "-1"}] * 3


def test_a_ledger_of_an_earlier_release_keeps_its_spelling_of_a_negative_tag(study):
    earlier = forge(study, as_format_1)
    earlier.declare([case("E", horizon="-1.0")], tag="horizon")
    assert earlier.show("E")["tags"] == {"horizon": "-1.0"}


def test_a_list_of_values_is_recorded_as_its_pairs_are():
    assert Reading(where_not={"a": [1, 2]}).as_recorded() == Reading(where_not=[("a", "2"), ("a", "1")]).as_recorded()


def test_rows_that_contradict_each_other_name_the_filter_that_sets_them_apart(study):
    rows = [
        {"row": number, "id": name, "target": target, "probability": chance}
        for number, (name, target, chance) in enumerate([("A", "x", 0.1), ("A", "y", 0.2), ("B", "x", 0.3)])
    ]
    with study.refuses("duplicate-prediction", "pass --where target=x or --where target=y") as caught:
        study.predict("r", rows)
    assert "--skip-invalid" not in caught.value.message


# Counts


def test_skipped_rows_and_cases_are_each_called_what_they_are(study):
    rows = [{"id": name, "probability": 0.5} for name in "AAAzzzz"]
    reading = Reading(aggregate="mean", skip_unknown=True)
    result = study.predict("r", rows, reading=reading)
    assert result.counts["unknown"] == 4
    assert 'Skipped 4 rows about 1 case that is not declared: "z".' in result.notes
    assert "Skipped 1 case already committed." in study.predict("r", rows, reading=reading).notes
    result = study.declare([case("E")] * 3, split="other")
    assert (result.counts["declared"], result.counts["skipped"]) == (1, 0)


# Ids


@pytest.mark.parametrize(("declared_as", "given"), [("06", "6"), ("6", "06"), ("06 flu@2025-03-01", "6 flu")])
def test_an_id_that_lost_its_leading_zero_gets_a_hint(declared_as, given):
    study = Study.init()
    study.declare([case(declared_as), case("12")])
    rows = [{"id": name, "probability": 0.5, "outcome": 1} for name in (given, "12")]
    hint = f'"{given}" is not declared, but "{declared_as.partition("@")[0]}" is, so a leading zero may have been lost'
    with study.refuses("unknown-case", hint):
        study.predict("r", rows)
    with study.refuses("bad-input", hint):
        study.predict("r", rows[:1], reading=Reading(skip_unknown=True))
    assert f"Warning: case {hint}" in notes_of(study.predict("r", rows, reading=Reading(skip_unknown=True)))
    assert f"Warning: case {hint}" in notes_of(study.seal(rows, reading=Reading(skip_unknown=True)))


def test_an_id_beside_its_twin_with_a_zero_has_lost_none():
    study = Study.init()
    study.declare([case("06")])
    rows = [{"id": name, "probability": 0.5} for name in ("6", "06")]
    assert "zero" not in notes_of(study.predict("r", rows, reading=Reading(skip_unknown=True)))


# Empty forecasts


def test_not_available_is_an_empty_forecast_but_no_outcome(study):
    book(["id", "probability"], ["A", 0.125], ["B", "#N/A"]).save("p.xlsx")
    for run, file in (("csv", write("p.csv", "id,probability\nA,0.125\nB,#N/A\n")), ("xlsx", "p.xlsx")):
        counts = study.predict(run, file).counts
        assert (counts["committed"], counts["empty"]) == (1, 1)
    with study.refuses("invalid-value", "#N/A is a spreadsheet's error"):
        study.correct([{"id": "A", "outcome": "#N/A"}], reason="a lookup that failed")


# Quantiles


def numeric(levels, outcome):
    study = Study.init()
    study.declare([case("A", kind="numeric", low=0, high=100, levels=levels, outcome=outcome)])
    return study


def by_level(quantiles):
    return [{"id": "A", "level": level, "value": value} for level, value in quantiles.items()]


def wis(study):
    study.reveal()
    return study.replay(metric="wis")["scores"][0]["value"]


CROSSING = {0.1: 9, 0.25: 10, 0.5: 10.000000000000002, 0.75: 10, 0.9: 19}


@pytest.mark.parametrize("rows", [by_level(CROSSING), [{"id": "A", "quantiles": list(CROSSING.values())}]])
def test_quantiles_that_cross_by_rounding_are_sorted(rows):
    study = numeric(list(CROSSING), 12)
    assert "Sorted the quantiles of 1 forecast, which crossed only by rounding." in study.predict("r", rows).notes
    assert wis(study) == approx(1.6)


def test_quantiles_that_really_cross_are_refused_with_both_rows():
    study = numeric(list(CROSSING), 12)
    with study.refuses("invalid-value", "row 4, .*level 0.75 has 10.0, and level 0.5 has 10.001 in row 3"):
        study.predict("r", by_level(CROSSING | {0.5: 10.001, 0.9: 1e9}))


@pytest.mark.parametrize(
    "text",
    [
        "id,0.1,0.5,0.9\nA,5,10,20.5\n",
        "id,90%,50%,10%,25%\nA,20.5,10,5,\n",
        "id,q0.1,Q0.50,X0.9,note\nA,5,10,20.5,x\n",
        "id,10%,Median,90%\nA,5,10,20.5\n",
        "id,1.0E-01,0.5,0.9\nA,5,10,20.5\n",
        "id;0,1;0,5;0,9\nA;5;10;20,5\n",
    ],
)
def test_a_column_for_each_level(text):
    study = numeric("0.1|0.5|0.9", 12)
    study.predict("r", write("p.csv", text))
    assert study.answers()["A"]["quantiles"] == {"0.1": 5, "0.5": 10, "0.9": 20.5}


@pytest.mark.parametrize("empty", ["", "NA", "#N/A"])
def test_an_empty_cell_under_a_level_counts_as_interpolated(empty):
    study = numeric("0.1|0.5|0.9", 12)
    result = study.predict("r", write("p.csv", f"id,0.1,0.5,0.9\nA,5,{empty},9\n"))
    assert "Warning: 1 of 3 quantiles were interpolated" in notes_of(result)
    assert study.answers()["A"]["interpolated"] == 1


def test_columns_whose_names_do_not_tell_their_levels_get_advice_that_works():
    study = numeric("0.1|0.5|0.9", 12)
    rows = [{"id": "A", "q10": 5, "q50": 10, "q90": 20}]
    with study.refuses("bad-input") as caught:
        study.predict("r", rows)
    template = caught.value.message.partition("--set quantiles='")[2].partition("'")[0]
    study.predict("r", rows, reading=Reading(set={"quantiles": template}))
    assert study.answers()["A"]["quantiles"] == {"0.1": 5, "0.5": 10, "0.9": 20}


FIVE_LEVELS = "0.05|0.25|0.5|0.75|0.95"
THREE = {"0.05": 0, "0.50": 20, "0.95": 100}


@pytest.mark.slow
def test_interpolated_quantiles_are_counted_and_stay_with_the_score():
    study = numeric(FIVE_LEVELS, 20)
    assert "Warning: 2 of 5 quantiles were interpolated in 1 case" in notes_of(study.predict("r", by_level(THREE)))
    assert wis(study) == approx(7.555556)
    assert in_every_view("interpolated") == ('for run "r", 2 of 5 quantiles were interpolated in 1 case ("A")')


@pytest.mark.slow
def test_an_agents_interpolated_quantiles_are_counted_too(serve):
    study = numeric(FIVE_LEVELS, 20)
    write("agent.py", f"def f(brief):\n    return {THREE}\n")
    study.run("function", lambda brief: Prediction(quantiles=THREE))
    study.run("process", "agent.py:f", gateway=True)
    study.run("model", "openai:m", base_url=serve(lambda request: chat({"quantiles": THREE})).url, samples=2)
    study.run("draws", lambda brief: {"draws": [1, 2, 3]})
    assert [data.get("interpolated") for data in study.data("prediction.committed")] == [2, 2, 2, None]


# Options, one to a row

PMF = """id,question,cutoff,resolves,option,probability,outcome
a,Trend?,2025-01-01,2025-01-08,down,0.2,up
a,Trend?,2025-01-01,2025-01-08,flat,0.3,up
b,Other?,2025-01-01,2025-01-08,down,0.5,down
a,Trend?,2025-01-01,2025-01-08,up,0.5,up
b,Other?,2025-01-01,2025-01-08,up,0.5,down
"""


@pytest.mark.parametrize("ids", [{}, {"id": ""}], ids=["with ids", "without"])
def test_options_are_gathered_from_a_cases_rows(ids):
    found = declared(write("pmf.csv", PMF), "options", map={"options": "option"} | ids)
    assert found == [(["down", "flat", "up"],), (["down", "up"],)]


def test_options_in_different_orders_draw_a_warning(study):
    rows = [case(name, options=option) for name, order in (("E", "abc"), ("F", "bac")) for option in order]
    assert "list them in different orders" in notes_of(study.declare(rows))


def test_a_row_that_is_skipped_takes_no_option_from_its_case(study):
    options = {"map": {"options": "option"}, "skip_invalid": True}
    bad_date = write("date.csv", PMF.replace("2025-01-08,flat", "never,flat"))
    assert declared(bad_date, "options", **options)[0] == (["down", "flat", "up"],)
    with study.refuses("bad-input", "row 3.*would lack an option"):
        study.declare(write("short.csv", PMF.replace("flat,0.3,", "flat,")), reading=Reading(**options))


@pytest.mark.slow
def test_a_hubs_ordered_categories(data):
    hubs.lay_out(data / "hub")
    file = "model-output/PSI-DICE/2022-11-19-PSI-DICE.csv"
    rows = "--where", f"target={hubs.CATEGORY}", "--where", "output_type=pmf", "--set", "id={location} {horizon}"
    case_fields = "--set", "question=Level in {location}?", "--set", "cutoff=2022-11-14", "--set", "outcome=high"
    cli("init")
    cli("declare", file, *rows, *case_fields, "--map", "resolves=target_end_date", "--map", "options=output_type_id")
    cli("predict", "r", file, *rows, "--map", "option=output_type_id", "--map", "probability=value")
    study = Study.open("ledger.db")
    study.reveal()
    (score,) = study.replay(metric="rps")["scores"]
    assert (score["counts"]["answered"], score["value"]) == (8, approx(0.1**2 + 0.3**2 + 0.4**2))
