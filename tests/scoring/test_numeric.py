"""Numeric cases: their forms, their scores, and all that other kinds can do."""

import csv
import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scoringrules
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import hubs
from forgery import as_format_1, forge
from ledger import Policy, Prediction, Reading
from ledger.kernel import events as ev
from ledger.kernel.commitments import opening_of
from ledger.kernel.fields import Plan
from ledger.scoring.cells import quantity
from ledger.scoring.kinds import KINDS
from scenes import by_code, declare, file_recipe, follow, in_every_view, predict, reveal_and_score, warnings
from servers import chat
from studies import CASES, PREDICTIONS, ROOT, Study, case, cli, cli_json, write

NUMERIC = KINDS["numeric"]
THREE = [0.1, 0.5, 0.9]
SCALED = NUMERIC.metric(Plan(metric="brier", missing="uniform"), {}).function


def numeric(name, **fields):
    return case(name, **{"kind": "numeric", "low": 0, "high": 100, "levels": THREE} | fields)


def by_level(*quantiles):
    return dict(zip(("0.1", "0.5", "0.9"), quantiles, strict=True))


def study_of(*rows, **plan):
    study = Study.init(**plan)
    study.declare(list(rows))
    return study


def recorded(study, run=None):
    return {
        data["case"]: data["quantiles"] for data in study.data("prediction.committed") if run in (None, data["run"])
    }


def values(found):
    return {(row["run"], row["metric"]): row["value"] for row in found["scores"]}


# Scores

# The WIS and two coverages that hubEvals gives for the hubverse's example hub (CC0).
HUB = {
    "Flusight-baseline": (329.454464, 0, 0.125),
    "MOBS-GLEAM_FLUH": (315.239286, 0.5, 0.5625),
    "PSI-DICE": (227.952679, 0.5, 0.5),
}


@pytest.mark.slow
def test_a_forecast_hub_as_it_is(data):
    """The recipe leaves out the national total, which would need another range than the states."""
    quantiles, levels = data / "hub/quantiles.csv", [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95]
    declaring, predicting, revealing, replaying = file_recipe("A forecast hub")
    hubs.lay_out(data / "hub")
    named = {"ID": "{location} {target_end_date}", "TARGET": hubs.TARGET}
    declaring = f"{declaring} --set levels={','.join(map(str, levels))}"  # the published figures are for these
    cli("init")
    for reference, cutoff in (("2022-11-19", "2022-11-14"), ("2022-12-17", "2022-12-12")):
        named |= {"ROUND": reference, "CUTOFF": cutoff}
        follow([declaring.replace("5000", "2000")], **named)  # so that some quantiles are clipped
        for model in HUB:
            follow([predicting], MODEL=model, **named)
    every_round = "--set", f"id={named['ID']}", "--split", "week-*"
    samples = data / "hub/samples.csv"
    draws = "predict", "samples", samples, *every_round, "--map", "draw=value"
    assert "Warning" not in cli(*draws, "--where", "model_id=PSI-DICE").stderr
    assert '3 values of "model_id"' in cli("predict", "pooled", *draws[2:]).stderr
    cli("predict", "ensemble", quantiles, *every_round, "--map", "level=output_type_id", "--aggregate", "median")
    (unfiltered,) = follow([revealing.replace('--where target="$TARGET"', "")], status=2, **named)
    assert "pass --where 'target=wk inc flu hosp' or --where 'target=wk flu hosp rate'" in unfiltered.stderr
    assert "--skip-invalid" not in unfiltered.stderr
    _, replayed = follow([revealing, f"{replaying} --json"], **named)

    found = values(json.loads(replayed.stdout))
    for model, expected in HUB.items():
        assert [found[model, name] for name in ("wis", "coverage-80", "coverage-90")] == approx(expected, abs=5e-7)

    keys = ["location", "target_end_date"]
    observed = pd.read_csv(data / "hub/observations.csv").set_index(keys)["observation"].sort_index()
    forecasts = {
        model: rows.pivot(index=keys, columns="output_type_id", values="value")
        for model, rows in pd.read_csv(quantiles).groupby("model_id")
    }
    forecasts["ensemble"] = pd.concat(forecasts.values()).groupby(keys).median()
    forecasts["samples"] = (
        pd.read_csv(samples).query("model_id == 'PSI-DICE'").groupby(keys)["value"].quantile(levels).unstack()
    )
    scores = values(cli_json("replay", "--split", "week-*"))
    recorded_scores = [row for row in cli_json("score")["scores"] if row["run"] == "PSI-DICE"]
    assert np.mean([row["value"] for row in recorded_scores]) == approx(scores["PSI-DICE", "scaled-wis"])
    for model, table in forecasts.items():
        crps = scoringrules.crps_quantile(
            observed.clip(0, 2000).to_numpy(float), table.clip(0, 2000).to_numpy(float), np.array(levels)
        )
        assert scores[model, "scaled-wis"] == approx(crps.mean() / 2000, abs=1e-12)
    cli("verify", "--require", "order,scores,complete")


NUMBERS = st.floats(-50, 150)
LEVELS = st.sets(st.integers(1, 4999), max_size=6).map(
    lambda steps: tuple(sorted({0.5, *(n / 10_000 for n in steps), *((10_000 - n) / 10_000 for n in steps)}))
)


def spec(levels):
    return ev.Declared(
        case="A", question="?", cutoff="2025-01-01", split="test", kind="numeric", low=0, high=100, levels=levels
    )


@pytest.mark.slow
@settings(max_examples=300, deadline=None)
@given(LEVELS, st.lists(NUMBERS, min_size=1, max_size=12), st.data())
def test_no_forecast_beats_the_true_quantiles_in_expectation(levels, outcomes, data):
    """The outcomes are equally likely, so the expectation is exact. Some lie outside the range."""
    true = np.quantile(outcomes, levels, method="inverted_cdf").tolist()
    nearby = [st.floats(quantile - 1, quantile + 1) | st.just(quantile) | NUMBERS for quantile in true]
    other = sorted(data.draw(st.tuples(*nearby)))
    assert NUMERIC.case_problem(spec(levels), None) is None

    def scores(quantiles):
        return [SCALED(spec(levels), dict(zip(map(repr, levels), quantiles, strict=True)), y) for y in outcomes]

    assert np.mean(scores(true)) <= np.mean(scores(other)) + 1e-12
    assert 0 <= min(scores(other)) <= max(scores(other)) <= 1


@pytest.mark.slow
def test_scores_by_hand_inside_and_outside_the_range():
    outcomes = {"in": 60, "far": 500, "above": "above_upper_bound", "below": "<0", "wrong": "Above"}
    study = study_of(*(numeric(name, outcome=outcome) for name, outcome in outcomes.items()), metric="log")
    forecasts = dict.fromkeys(outcomes, (20, 50, 200)) | {"wrong": (-9, -5, 0)}
    study.predict("r", [{"id": name, "quantiles": quantiles} for name, quantiles in forecasts.items()])
    study.reveal()
    rows = study.replay(metric=["scaled-wis", "wis", "coverage"], per_case=True)["cases"]
    found = {name: [row["score"] for row in rows if row["case"] == name] for name in outcomes}
    assert found == {
        "in": approx([(4 + 5 + 4) / 150, (4 + 5 + 14) / 1.5, 1]),
        "far": approx([(8 + 25) / 150, (48 + 225 + 270) / 1.5, 0]),
        "above": approx([(8 + 25) / 150, (8 + 25) / 1.5, 1]),
        "below": approx([(18 + 25 + 10) / 150, (18 + 25 + 20) / 1.5, 0]),
        "wrong": approx([1, (10.9 + 52.5 + 90) / 1.5, 0]),
    }
    assert [row["metric"] for row in study.score().details["scores"]] == ["scaled-wis"]
    assert "4 cases with an outcome outside the range, which scaled-wis counts as its end" in in_every_view(
        "outside-range"
    )


@pytest.mark.parametrize(("missing", "expected"), [("uniform", [13 / 150, 13 / 1.5, 1]), ("worst", [1, 60, 0])])
def test_a_missing_answer_counts_in_every_metric(missing, expected):
    study = study_of(numeric("A", outcome=60), numeric("open"), missing=missing)
    study.predict("r", [{"id": "open", "draws": [1, 2]}])
    study.reveal(close_runs=True)
    rows = study.replay(metric=["scaled-wis", "wis", "coverage"])["scores"]
    assert [row["value"] for row in rows] == approx(expected)
    assert [(row["worst_case"], row["counts"]["unresolved"]) for row in rows] == [(1, 1), (None, 1), (None, 1)]


def test_kinds_and_levels_that_are_mixed():
    study = study_of(*CASES, numeric("N", outcome=50), numeric("M", outcome=1, levels=None))
    study.run("u", "uniform")
    study.reveal()
    rows = study.replay(metric=["coverage", "log"])["scores"]
    found = {row["metric"]: (row["value"], row["counts"]["scored"]) for row in rows}
    assert (len(found), found["coverage-80"], found["coverage-98"], found["log"][1]) == (12, (0.5, 2), (1, 1), 4)
    assert "binary cases have no" in study.replay(metric="wis")["notes"][0]
    assert study.compare(metric="wis")["kind"] == "numeric"
    with study.refuses("bad-input", "scaled-wis or wis"):
        study.compare(kind="numeric", metric="log")


# Cases and outcomes


@settings(deadline=None)
@given(st.floats(-1e100, 1e100) | st.sampled_from(["below", "above", -1.2345678901234567e-5, -1.2345678901234567e15]))
def test_every_outcome_fits_one_seal(outcome):
    assert len(opening_of(outcome, "2025-01-01")) <= NUMERIC.seal_width(spec((0.5,)), 0)


@pytest.mark.slow
def test_a_seal_has_one_length_and_the_brief_has_the_scale():
    outcomes = [1, -1.2345678901234567e-100, "below", "above"]
    study = study_of(*(numeric(f"c{n}", outcome=y, levels=None) for n, y in enumerate(outcomes)), case("B"))
    assert len({len(data["ciphertext"]) for data in study.data("outcome.sealed")}) == 1
    brief = cli_json("brief", "c0")
    assert (brief["low"], brief["high"]) == (0, 100)
    assert brief["levels"] == [0.01, 0.025, *np.arange(0.05, 0.96, 0.05).round(2), 0.975, 0.99]
    assert "low" in cli("brief", "c0").stdout
    assert "low" not in cli_json("brief", "B")
    assert [row["high"] for row in csv.DictReader(cli("export", "briefs").stdout.splitlines())] == ["", *["100.0"] * 4]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"high": 0}, "less than its high"),
        ({"high": None}, "needs a low and a high"),
        ({"high": "1e200"}, "less than its high"),
        ({"levels": [0.1, 0.9]}, "the level 0.5"),
        ({"levels": [0.1, 0.5, 0.8]}, "0.1 without 0.9"),
        ({"levels": [0, 0.5, 1]}, "between 0 and 1"),
        ({"levels": [0.5, 0.5]}, "each once"),
        ({"levels": [1 / 3, 0.5, 2 / 3]}, "4 decimals"),
        ({"options": "a|b"}, "no options"),
        ({"outcome": "yes"}, "is not a number"),
        ({"outcome": "inf"}, "is not a number"),
        ({"outcome": ">50"}, "is not a number"),
        ({"outcome": "1e200"}, "too large"),
        ({"outcome": "1,234"}, "1234 or 1.234"),
    ],
)
def test_a_case_that_does_not_fit_is_refused(fields, message):
    study = Study.init()
    with study.refuses("invalid-value", f"row 1, column .*{message}"):
        study.declare([numeric("A", **fields)])


@pytest.mark.parametrize(
    "text", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1\u202f234.5", "1'234.5", "1.2345E+03"]
)
def test_a_number_as_people_write_it(text):
    assert (quantity(text), quantity(f"\N{MINUS SIGN}{text}")) == (1234.5, -1234.5)


def test_a_number_that_is_clear_only_by_its_separators():
    assert [quantity(text) for text in ("1,234,567", "1.234.567", "0,125", "1.234", "N/A")] == [
        1234567,
        1234567,
        0.125,
        1.234,
        None,
    ]
    for text in ("1,234,5", "12,34.5", "4%", "$4", "1e999", "125¹", True):
        with pytest.raises(ValueError, match="not a number"):
            quantity(text)


@pytest.mark.slow
def test_columns_with_the_new_names_leave_other_kinds_as_they_were(study):
    odd = {
        "low": "cold",
        "high": 9,
        "levels": "many",
        "level": "top",
        "value": "?",
        "Value": "!",
        "draws": 3,
        "cdf": "no",
    }
    result = study.declare([case("E") | odd], split="dev")
    assert (study.show("E")["kind"], "--set kind=numeric" in result.notes[1]) == ("binary", True)
    with study.refuses("invalid-value", "--set kind=numeric"):
        study.declare([case("F", outcome=3) | odd], split="dev")
    assert study.predict("r", [row | odd for row in PREDICTIONS]).counts["committed"] == 4
    study.run("own", lambda brief: {"probability": 0.5, "draws": [1, 0]})
    assert study.transcript(study.answers()["A"])["unknown_keys"] == {"draws": [1, 0]}


@pytest.mark.slow
def test_a_custom_record_with_quantiles_is_still_the_whole_prediction():
    @dataclass
    class Answer:
        value: int
        quantiles: list

    study = study_of(case("A", kind="custom"), custom_metric=lambda prediction, outcome: 0, worst=1)
    study.run("r", lambda brief: Answer(1, [2]))
    assert study.answers()["A"]["value"] == {"value": 1, "quantiles": [2]}


# Forecasts

FORMS = [
    {"quantiles": {"0.1": 10, "0.5": 50, "0.9": 90}},
    {"quantiles": {"90%": "90", "0.50": 50.0, ".1": 10}},
    {"quantiles": {0.05: 5, 0.25: 25, 0.95: 95}},
    {"quantiles": [10, 50, 90]},
    {"draws": [100, 0, 50]},
    {"cdf": [0, 0.25, 0.5, 0.75, 1]},
]


@pytest.mark.slow
def test_every_form_from_agents_and_files_gives_the_same_quantiles():
    study = study_of(*(numeric(str(n)) for n in range(len(FORMS))))
    rows = [{"id": n} | form for n, form in enumerate(FORMS)]
    study.predict("rows", rows)
    pd.DataFrame([{name: json.dumps(cell) for name, cell in row.items()} for row in rows]).to_csv("p.csv")
    study.predict("csv", "p.csv")
    study.run("dict", lambda brief: FORMS[int(brief.id)] | {"rationale": "r"})
    study.run("class", lambda brief: Prediction(**FORMS[int(brief.id)]))
    study.run("bare", lambda brief: {level: 100 * level for level in brief.levels})
    study.run("numpy", lambda brief: {"cdf": np.cumsum([0] + [0.1] * 10)})
    study.run("pandas", lambda brief: pd.Series([0, 100]).quantile(np.arange(0.1, 1, 0.2)))
    study.run("single", lambda brief: {"quantiles": dict(zip(np.float32(THREE), (10, 50, 90), strict=True))})
    study.run("series", lambda brief: {"cdf": pd.Series(np.float32([0, 0.5, 1.0000001]))})
    study.run("program", f"cmd:echo '{json.dumps(FORMS[4])}'")
    study.predict("exported", [row for row in study.rows("predictions") if row["run"] == "rows"])
    committed = study.data("prediction.committed")
    assert [data["quantiles"] for data in committed] == [approx(by_level(10, 50, 90))] * 11 * len(FORMS)
    assert not any("transcript" in data for data in committed if data["run"] != "program")


@pytest.mark.slow
def test_draws_are_as_numpy_has_them_and_a_cdf_ends_with_the_range():
    study = study_of(numeric("draws", levels=None), numeric("open"), numeric("flat"))
    draws = np.random.default_rng(0).normal(50, 40, 137)
    answers = {"draws": {"draws": draws}, "open": {"cdf": [0.2, 0.4, 0.8]}, "flat": {"cdf": [0, 0.5, 0.5, 0.5, 1]}}
    study.run("r", lambda brief: answers[brief.id])
    found = recorded(study)
    assert list(found["draws"].values()) == approx(np.quantile(draws, study.brief("draws").levels))
    assert (found["open"], found["flat"]) == (approx(by_level(0, 62.5, 100)), approx(by_level(5, 25, 95)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"quantiles": {0.25: 1, 0.9: 2}}, "never extrapolated"),
        ({"quantiles": {0.1: 1, 0.75: 2}}, "never extrapolated"),
        ({"quantiles": by_level(1, 3, 2)}, "must not decrease"),
        ({"quantiles": by_level(1, 2, 3) | {"0.7": 9}}, "must not decrease"),
        ({"quantiles": by_level(1, 2, 3) | {"50%": 2}}, "named twice"),
        ({"quantiles": by_level(1, 2, float("inf"))}, "not a number"),
        ({"quantiles": by_level(1, None, 3)}, "is empty"),
        ({"quantiles": {10: 1, 50: 2, 90: 3}}, "not a level"),
        ({"quantiles": [1, 2]}, "3 levels"),
        ({"draws": [4]}, "two or more"),
        ({"draws": [True, False]}, "not a number"),
        ({"cdf": [0, 0.6, 0.5, 1]}, "must not decrease"),
        ({"cdf": [0, 50, 100]}, "from 0 to 1"),
        ({"draws": [1, 2], "cdf": [0, 1]}, "both draws and cdf"),
        ({"prediction": [1, 2, 3]}, "say that a list is"),
        ({"cdf": pd.Series([0.1, 0.5, 0.9], index=[40, 50, 60])}, "no keys or index"),
        ({"prediction": {"samples": [1, 2]}}, "say that a list is"),
        ({"prediction": 7}, "give quantiles"),
    ],
)
def test_a_forecast_that_does_not_fit_is_refused(answer, message):
    study = study_of(numeric("A"))
    with study.refuses("invalid-value", f"row 1.*{message}"):
        study.predict("file", [{"id": "A"} | answer])
    study.run("agent", lambda brief: answer.get("prediction", answer))
    assert message in study.data("prediction.failed")[0]["message"]


@pytest.mark.slow
def test_nan_is_no_quantile():
    study, answer = study_of(numeric("A")), {"quantiles": by_level(1, 2, float("nan"))}
    with study.refuses("invalid-value", "one of its numbers is empty"):
        study.predict("file", [{"id": "A"} | answer])
    study.run("agent", lambda brief: answer)
    assert "not a number" in study.data("prediction.failed")[0]["message"]


@pytest.mark.slow
def test_a_row_for_each_level():
    study = study_of(numeric("A"))

    def rows(*forecasts):
        return [{"id": "A", "level": level, "value": value} for each in forecasts for level, value in each.items()]

    several = [by_level(1, 2, 3), by_level(0, 5, 30), by_level(2, 2, 6)]
    study.predict("one", rows(several[0], several[0])[::-1])
    study.predict("median", rows(*several), reading=Reading(aggregate="median"))
    study.predict("mean", rows(*several), reading=Reading(aggregate="mean"))
    found = [recorded(study, run)["A"] for run in ("one", "median", "mean")]
    assert found == [by_level(1, 2, 3), by_level(1, 2, 6), by_level(1, 3, 13)]
    with study.refuses("duplicate-prediction", "--where"):
        study.predict("r", rows(*several))
    with study.refuses("invalid-value", "but 2 for level 0.9"):
        study.predict("r", rows(*several)[:-1], reading=Reading(aggregate="median"))
    study.predict("percent", rows({10: 1, 50: 2, 90: 3}), reading=Reading(percent=True))
    assert recorded(study, "percent")["A"] == several[0]
    with study.refuses("invalid-value", "row 2.*is empty"):
        study.predict("r", rows(by_level(1, None, 3)))
    numbered = [{"id": "A", "draw": n, "value": 10 * n} for n in range(3)]
    with study.refuses("bad-input", "--map draw="):
        study.predict("r", numbered)
    with study.refuses("bad-input", "Drop --aggregate"):
        study.predict("r", numbered, reading=Reading(map={"draw": "value"}, aggregate="median"))
    with study.refuses("bad-input", "--map level="):  # and they are not taken for draws
        study.predict("r", rows(several[0]), reading=Reading(map={"level": ""}))


@pytest.mark.slow
def test_a_model_is_told_the_scale_repaired_sampled_and_reproduced(serve):
    study = study_of(numeric("A", outcome=5))
    replies = [{"quantiles": by_level(3, 2, 1)}, {"Quantiles": by_level("1", 2, 3)}, 'So: {"draws": [0, 10]}']
    server = serve(lambda request: chat(replies.pop(0)))
    study.run("m", "openai:m", base_url=server.url, samples=2)
    first, repair, _ = (request.json for request in server.requests)
    assert "range 0 to 100" in first["messages"][1]["content"]
    assert first["response_format"]["json_schema"]["schema"]["properties"]["quantiles"]["required"] == [
        "0.1",
        "0.5",
        "0.9",
    ]
    assert "must not decrease" in repair["messages"][-1]["content"]
    assert recorded(study)["A"] == by_level(1, 3.5, 6)
    assert study.reproduce("m").details["ok"]
    own = write("prompt.txt", '{question} Give JSON with "quantiles".')
    (message,) = study.run("own", "openai:m", prompt=own, dry_run=True).details["messages"]
    assert message["content"].endswith("not to exceed: 0.1, 0.5, 0.9.")


def test_a_sandboxed_agents_draws_reproduce(bubblewrap):
    study = study_of(numeric("A"))
    write(
        "agent.py",
        "import random\ndef f(b):\n    return {'draws': [random.uniform(b.low, b.high) for _ in range(9)]}\n",
    )
    assert study.run("r", "agent.py:f", sandbox=True).counts["committed"] == 1
    assert study.reproduce("r").counts["matched"] == 1


# Baselines, rewards, gates and comparisons


@pytest.mark.slow
def test_baselines_rewards_gates_and_attestations():
    chance = np.random.default_rng(1)
    past, future = chance.uniform(20, 60, 12), chance.uniform(20, 60, 40)
    study = study_of(
        *(
            numeric(f"t{n}", split="train", outcome=y, resolves="2025-02-02", cutoff="2025-02-01")
            for n, y in enumerate(past)
        ),
        numeric("wide", split="train", outcome=1000, high=1000, resolves="2025-02-02", cutoff="2025-02-01"),
        *(numeric(f"c{n}", split="test", outcome=y) for n, y in enumerate(future)),
        numeric("other", split="test", outcome=3, high=10),
    )
    study.reveal(split="train")
    with study.train("learner") as training:
        rewards = training.reward(["t0"] * 3, [{"draws": [past[0]] * 2}, by_level(0, 0, 0), by_level(2, 1, 0)])
    assert rewards == approx([0, -past[0] / 100, -1])
    for name, agent in (("uniform", "uniform"), ("base-rate", "base-rate"), ("both", "mean:uniform,base-rate")):
        study.run(name, agent, primary=name == "base-rate")
    rate = np.quantile(past, THREE)
    assert list(recorded(study, "base-rate")["c0"].values()) == approx(rate)
    assert list(recorded(study, "base-rate")["other"].values()) == approx(np.quantile([*past / 10, 10], THREE))
    assert list(recorded(study, "both")["c0"].values()) == approx((rate + np.array([10, 50, 90])) / 2)
    study.reveal()
    study.score()

    board = study.compare()
    assert ([row["run"] for row in board["leaderboard"]], board["baseline"]) == (
        ["base-rate", "both", "uniform"],
        "base-rate",
    )
    assert "median 50 (80%: 10 to 90)" in cli("compare", "base-rate", "uniform").stdout
    score = board["leaderboard"][0]["value"]
    against = {"not_worse_than": "uniform", "allow": "narrow-interval"}  # 41 cases are too few for the gate's own
    gates = [Policy(run="base-rate", max_score=score + step, **against) for step in (1e-9, -1e-9)]
    assert [study.verify(policy).ok for policy in gates] == [True, False]
    (worse,) = study.verify(Policy(run="uniform", not_worse_than="base-rate")).gate["comparisons"]
    assert worse["answer"] == "worse"
    assert "scaled by the ranges" in study.attest("base-rate", "score.json").details["sentence"]
    assert study.verify(Policy(attestation="score.json")).ok
    assert study.fork("fork.db").show("c0")["levels"] == tuple(THREE)

    def better(events):
        events.data("prediction.committed", run="base-rate", case="c0")["quantiles"]["0.1"] -= 1
        events.drop(lambda event: event["type"] != "score.computed")

    assert set(forge(study, better).codes()) == {"baseline-mismatch"}


@pytest.mark.parametrize(
    ("type", "fields"),
    [
        ("prediction.committed", {"quantiles": by_level(3, 2, 1)}),
        ("prediction.committed", {"quantiles": {"0.5": 2}}),
        ("prediction.committed", {"probability": 0.5}),
        ("case.declared", {"levels": [0.1, 0.5]}),
        ("case.declared", {"high": 0}),
        ("case.declared", {"kind": "binary"}),
    ],
)
def test_a_forged_numeric_event_is_invalid(type, fields):
    study = study_of(numeric("A"))
    study.predict("r", [{"id": "A", "draws": [1, 2]}])
    assert "invalid-value" in forge(study, lambda events: events.data(type).update(fields)).codes()


def test_format_1_has_no_numeric_case_but_takes_one_after_its_upgrade():
    study = study_of(numeric("A"))
    assert set(forge(study, as_format_1).codes()) == {"invalid-event"}
    old = Study.open(ROOT / "tests/fixtures/format-1.db").copy("old.db")
    Study.open("old.db", key=ROOT / "tests/fixtures/creator.pem").declare([numeric("N")], split="more")
    assert old.verify(Policy(integrity_only=True)).ok
    assert old.show("N")["kind"] == "numeric"


@pytest.mark.slow
@pytest.mark.parametrize(("low", "high", "is_loose"), [(0, 100, False), (0, 100_000, True), (-2, -1, True)])
def test_a_range_that_shrinks_the_score_is_named(low, high, is_loose):
    outcomes = [35, 5, 65, 25, 75, 15, 55, 45]  # in no order, which would give them away
    rows = [numeric(f"c{y}", low=low, high=high, outcome=y, quantiles=[20, 40, 60]) for y in outcomes]
    cli("init")
    declare(rows)
    predict("agent", rows)
    assert f"the ranges are {high - low:,} wide" in by_code(reveal_and_score())["scaled"]
    declare([numeric(f"d{n}", outcome=n + 1) for n in range(9)], "--split", "dev")  # which must hide nothing
    predict("agent", [{"id": f"d{n}", "draws": [0, 99]} for n in range(9)], "--split", "dev")
    reveal_and_score("--split", "dev")
    assert ("loose-range" in warnings()) == is_loose
    if high > 100:
        assert "8 cases with a score below 0.002" in in_every_view("loose-range")
        assert "all but zero" in cli("attest", "agent", "-o", "score.json").stdout


@pytest.mark.slow
def test_dry_days_that_were_foreseen_draw_no_warning():
    study = study_of(*(numeric(f"c{n}", outcome=55 if n == 3 else 0) for n in range(9)))
    study.run("r", lambda brief: by_level(0, 0, 1))
    study.reveal()
    assert study.codes(severity="warning") == []


@pytest.mark.parametrize(("lower", "is_extreme"), [([0.01], False), ([0.0001, 0.0002, 0.0003], True)])
def test_levels_that_shrink_the_score_are_named(lower, is_extreme):
    study = study_of(numeric("A", outcome=5, levels=[*lower, 0.5, *(1 - level for level in lower)]))
    study.run("u", "uniform")
    study.reveal()
    assert study.codes(severity="warning") == ["extreme-levels"] * is_extreme
    assert "the levels scale it too, and are not the default ones in 1 case" in by_code(study.replay())["scaled"]


@pytest.mark.slow
@pytest.mark.parametrize("leak", ["range", "column", "unit", "order", None])
def test_a_range_or_a_column_that_gives_the_number_away_is_found(leak):
    """The honest cases are a running total, with the day before's shown."""
    totals = [1, 7, 12, 30, 44, 45, 52, 61, 64, 80, 83, 99]
    rows = []
    for day, (last, y) in enumerate(pairwise(totals), start=1):
        shown = {"column": y, "unit": round(1.8 * y + 32, 1)}.get(leak, last)
        rows.append(numeric(f"c{y}", outcome=y, shown=shown, resolves=f"2025-04-{1 if leak == 'order' else day:02}"))
        if leak == "range":
            rows[-1] |= {"low": y / 2, "high": y * 2}
    cli("init")
    assert declare(rows, "--show", "shown").stderr.count("Warning") == (leak is not None)
    cli("reveal", "--force")
    assert ("outcome-shown" in warnings()) == (leak is not None)


def test_exported_cases_can_be_declared_again():
    study = study_of(numeric("A", low=-1.5), case("B"))
    cli("export", "cases", "-o", "cases.csv")
    assert "-1.5" in Path("cases.csv").read_text()
    again = Study.init("again.db")
    again.declare("cases.csv")
    assert again.brief("A") == study.brief("A")


@pytest.mark.parametrize(
    ("separator", "outcome", "other", "mark", "expected"),
    [
        (";", "1.929", "5,6", None, 1929),
        (";", "1,929", "5,6", None, 1.929),
        (";", "1.929", "5.6", None, 1.929),
        (";", "1.929", "1.000.000", None, 1929),
        (";", "1.929", "5", None, None),
        (";", "1.929", "5", "comma", 1929),
        ("\t", "1,929", "-5.6", None, 1929),
        ("\t", "1,929", "5", None, None),
        ("\t", "1,929", "5", "point", 1929),
        ("\t", "1.929", "5", None, 1.929),
    ],
)
def test_a_files_other_numbers_show_its_decimal_mark(separator, outcome, other, mark, expected):
    study = study_of(numeric("A", levels=[0.5]), numeric("B", levels=[0.5]))
    file = write("both.csv", f"id;outcome\nA;{outcome}\nB;{other}\n".replace(";", separator))
    if expected is None:
        with study.refuses("invalid-value", "1929 or 1.929.*--decimal-mark"):
            study.seal(file)
        return
    study.predict("r", file, reading=Reading(decimal_mark=mark, map={"quantiles": "outcome"}))
    study.reveal(file, reading=Reading(decimal_mark=mark))
    assert (study.show("A")["outcome"], recorded(study)["A"]) == (expected, {"0.5": expected})


def test_only_numeric_fields_show_the_decimal_mark_and_a_constant_is_plain():
    study = Study.init()
    header = "id\tquestion\tcutoff\tland\tfootnotes\toutcome\n"
    scale = {"low": "0.950", "high": "1.250"}
    study.declare(write("a.tsv", header + "A\tA?\t2025-01-01\tDE\t3,4\t1.085\n"), reading=Reading(set=scale))
    rows = "B\tB?\t2025-01-01\tDE\t2.1\t1.085\nC\tC?\t2025-01-01\tAT\t\t987,5\n"
    result = study.declare(write("b.tsv", header + rows), reading=Reading(set=scale, where={"land": "DE"}))
    assert "Read 1.085 as 1085, since other numbers of b.tsv have a decimal comma." in result.notes
    study.reveal(force=True)
    assert [(row["high"], row["outcome"]) for row in study.rows("cases")] == [(1.25, 1.085), (1.25, 1085)]
