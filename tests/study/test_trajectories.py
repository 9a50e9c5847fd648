"""One question at several cutoffs."""

from datetime import date, timedelta

import numpy as np
import pytest
from pytest import approx

from forgery import as_format_1, forge
from ledger import Ledger, Policy, Reading
from ledger.scoring.intervals import Padding, Span, estimate, unpadded
from scenes import by_code, declare, in_every_view, is_sure, predict, reasons, reveal_and_score, two_hundred, warnings
from simulation import trajectories
from studies import Study, case, cli, cli_json

LAST = Reading(aggregate="last")
CUTOFFS = ["2025-03-04", "2025-03-18", "2025-03-25"]


def question(name, **fields):
    return {"id": name, "question": f"Will {name} happen?", "resolves": "2025-04-01", **fields}


def made(name, time, probability):
    return {"id": name, "made_at": time, "probability": probability}


def answers(study, run):
    return {data["case"]: data["probability"] for data in study.data("prediction.committed") if data["run"] == run}


@pytest.fixture
def two():
    study = Study.init()
    study.declare([question("A"), question("B@home")], lead_days=[28, 14, 7])
    return study


@pytest.mark.slow
def test_each_lead_is_a_case_and_one_is_as_it_was():
    cli("init")
    assert (
        "6 declared, 3 sealed" in declare([question("A", outcome=1), question("B")], "--lead-days", "28, 14,7").stdout
    )
    declare([question("C")], "--lead-days", "7")
    declare([{"question": "Unnamed?", "resolves": "2025-04-01"}], "--lead-days", "2,1")
    rows = Study.open().rows("cases")
    assert [row["id"] for row in rows[:7]] == [*(f"{name}@{day}" for name in "AB" for day in CUTOFFS), "C"]
    assert len({row["case_group"] for row in rows}) == len({row["id"].partition("@")[0] for row in rows}) == 4
    for leads in ("7,7", "7,0", "7,x", ""):
        cli("declare", "cases.jsonl", "--lead-days", leads, status=2)


@pytest.mark.slow
def test_an_outcome_a_correction_and_a_void_go_to_every_cutoff(two):
    two.declare([case(f"other{n}") for n in range(200)], split="dev")  # so that a command loads only some cases
    assert two.seal([{"id": "B@home", "outcome": 0}]).counts["sealed"] == 3
    assert two.seal([{"id": "B@home", "outcome": 0}]).counts["skipped"] == 3
    two.run("u", "uniform")
    with two.refuses("outcome-replaced", "also at"):
        two.reveal([{"id": "A", "outcome": 1}, {"id": "A@2025-03-18", "outcome": 0}])
    assert two.reveal([{"id": "A", "outcome": 1}]).counts["revealed"] == 6
    assert two.correct([{"id": "B@home", "outcome": 1}], reason="r").counts["corrected"] == 3
    assert two.void("B@home", reason="r").cases["voided"] == [f"B@home@{day}" for day in CUTOFFS]
    with two.refuses("unknown-case"):
        two.void("B", reason="r")


def test_an_id_stands_only_for_itself_or_for_its_own_cutoffs():
    study = Study.init()
    study.declare([case("A"), case("A@2025-03-01"), case("B@2020-01-01")])
    assert study.seal([{"id": "A", "outcome": 1}]).counts["sealed"] == 1
    with study.refuses("unknown-case"):
        study.seal([{"id": "B", "outcome": 1}])


def test_each_case_takes_the_last_forecast_made_by_the_end_of_its_cutoff_day(two):
    rows = [
        made("A", "2025-03-26", 0.99),
        made("A", "2025-03-04T23:59:59.9Z", 0.2),
        made("A", "2025-03-04T23:59:59Z", 0.1),
        made("A", "2025-03-04T19:00:00-05:00", 0.3),
        made("A@2025-03-25", "2025-03-20", 0.4),
        made("A", "2025-03-21", None),
        made("B@home", "2025-03-19", 0.6),
    ]
    result = two.predict("r", rows, reading=LAST)
    expected = {f"A@{day}": p for day, p in zip(CUTOFFS, (0.2, 0.3, 0.4), strict=True)} | {"B@home@2025-03-25": 0.6}
    assert (answers(two, "r"), result.counts["late"], result.counts["empty"]) == (expected, 1, 0)
    assert "No forecast was made in time for 2 cases" in " ".join(result.notes)
    assert two.rows("predictions")[1]["made_at"] == "2025-03-05T00:00:00Z"
    assert two.predict("r", rows[::-1], reading=LAST).counts["skipped"] == 4
    assert "late-forecast" not in two.codes(severity="warning")


def test_a_few_rows_for_every_cutoff_close_the_run(two):
    two.declare([case(f"other{n}") for n in range(200)], split="dev")
    assert two.predict("r", [made(name, "2025-01-01", 0.5) for name in ("A", "B@home")], reading=LAST).details["closed"]


def test_quantile_rows_are_one_forecast_for_each_time():
    study = Study.init()
    study.declare([question("A", kind="numeric", low=0, high=9, levels="0.25 0.5 0.75")], lead_days=[28, 7])
    rows = [
        {"id": "A", "made_at": f"2025-03-{day:02}", "level": level, "value": day * level}
        for level in (0.25, 0.5, 0.75)
        for day in (2, 20, 30)
    ]
    assert study.predict("r", rows, reading=LAST).counts["late"] == 1
    assert [data["quantiles"]["0.5"] for data in study.data("prediction.committed")] == [1, 10]


@pytest.mark.parametrize(
    ("rows", "reading", "code", "message"),
    [
        ([{"id": "A", "probability": 0.5}], LAST, "bad-input", "--map made_at="),
        ([made("A", None, 0.5), made("A", "2025-01-01", 0.5)], LAST, "bad-input", 'row 1, column "made_at"'),
        ([made("A", "2025-01-01 10:00", 0.5)], LAST, "bad-input", "--timezone"),
        ([made("A", "2025-01-01", 0.5), made("A", "2025-01-01", 0.6)], LAST, "duplicate-prediction", "same time"),
        ([made("A", "2025-04-01", 0.5)], LAST, "bad-input", "made after its cutoff"),
        (
            [made("A", "2025-01-01", 0.5), made("A", "2025-01-02", 0.6)],
            Reading(),
            "duplicate-prediction",
            "--aggregate",
        ),
        ([{"id": "A", "probability": 0.5}], Reading(), "bad-input", "several cutoffs"),
        ([{"id": "A", "probability": 0.5}], Reading(aggregate="mean"), "bad-input", "several cutoffs"),
        (
            [made("A", "2025-01-01", 0.5), made("A", None, 0.9)],
            Reading(aggregate="mean"),
            "bad-input",
            "row 2.*several",
        ),
    ],
)
def test_forecasts_whose_time_is_unclear_are_refused(two, rows, reading, code, message):
    with two.refuses(code, message):
        two.predict("r", rows, reading=reading)


@pytest.mark.slow
def test_a_late_forecast_that_is_taken_in_stays_with_the_score():
    cli("init")
    declare([case("A", outcome=1), case("B", outcome=1)])
    rows = [made("A", "2025-03-02 00:30Z", 0.9), made("B", "2025-03-01T23:59:59Z", 0.5), made("B", None, 0.5)]
    assert "Warning: a forecast that was made after the cutoff day counts in 1" in predict("r", rows).stderr
    cli("run", "copy", "--agent", "mean:r")
    reveal_and_score()
    message = '1 case with a forecast by "r" that was made after the cutoff day: "A"'
    assert in_every_view("late-forecast", status=1) == message
    assert reasons(cli_json("verify", status=1)) == {"late-forecast": message}
    assert reasons(cli_json("verify", "--run", "copy", status=1))["late-forecast"] == message
    assert "late-forecast" in by_code(cli_json("compare", "copy"))


def twelve_and_one(study, group=None):
    study.declare([question("A", outcome=1, group=group)], lead_days=range(1, 13))
    study.declare([question("B", outcome=0, group=group and "other")], lead_days=1)
    study.run("r", lambda brief: 0.5 if brief.id == "B" else 1 - (brief.resolves - brief.cutoff).days / 20)
    study.reveal()
    return [np.mean([(days / 20) ** 2 for days in range(1, 13)]), 0.25]


@pytest.mark.slow
@pytest.mark.parametrize("group", [None, "named"])
def test_twelve_cutoffs_and_one_average_to_the_mean_of_two_questions(group):
    from scipy import stats  # slow to load

    study = Study.init(average_over="group")
    means = twelve_and_one(study, group)
    (score,) = study.score().details["scores"]
    assert (score["value"], score["stderr"]) == approx((np.mean(means), stats.sem(means)))
    (row,) = study.compare()["leaderboard"]
    assert unpadded(row | {"clusters": 2})["ci"] == approx(stats.ttest_1samp(means, 0).confidence_interval())
    shift = (0.95**2 - np.mean(means)) / (13 + 1)  # a pad of one more case, at the worst that any could have scored
    margin = stats.t.ppf(0.975, 2) * np.hypot(13 / 14 * stats.sem(means), shift)
    assert row["ci"] == approx([0, np.mean(means) + shift + margin])
    verdict = study.verify(Policy(run="r", max_score=score["value"] + 1e-9))
    assert verdict.ok
    assert verdict.findings == []
    assert {each.code for each in verdict.caveats} == {"outside-information", "averaged"}


@pytest.mark.slow
def test_scores_by_built_in_tags():
    study = Study.init()
    means = twelve_and_one(study)
    assert study.replay(average_over="group")["scores"][0]["value"] == approx(np.mean(means))
    rows = study.replay(by="horizon")["scores"]
    assert [row["tag"] for row in rows] == [str(days) for days in range(1, 13)]
    assert [row["value"] for row in rows[:2]] == approx([(0.05**2 + 0.25) / 2, 0.01])
    assert study.replay(by="cutoff")["scores"][0]["tag"] == "2025-03-20"
    assert sorted(row["value"] for row in study.replay(by="group")["scores"]) == approx(means)


@pytest.mark.slow
@pytest.mark.parametrize("cutoffs", [[12, 1], [12, 1] * 20], ids=["two questions", "forty"])
def test_the_interval_over_groups_covers_95_percent(cutoffs):
    """A question's scores share its difficulty. Forty have Brier scores. Two need normal ones, for a t interval."""
    chance, trials, covered, plain = np.random.default_rng(3), 2000, 0, 0
    padding = Padding(extremes=Span(0, 1), possible=Span(0, 1))
    cases = trajectories(cutoffs)
    of_question = np.repeat(np.arange(len(cutoffs)), cutoffs)
    for _ in range(trials):
        if len(cutoffs) == 2:
            truth, scores = 0.2, chance.normal(0.2, 0.1, 2)[of_question] + chance.normal(0, 0.05, len(cases))
        else:
            p = chance.uniform(0.1, 0.9, len(cutoffs))
            forecasts = p[of_question] + chance.uniform(-0.1, 0.1, len(cases))
            truth = 0.25 - 0.8**2 / 12 + 0.2**2 / 12
            scores = (forecasts - (chance.random(len(cutoffs)) < p)[of_question]) ** 2
        found = estimate(list(zip(cases, scores.tolist(), strict=True)), "group", padding)
        low, high = found["ci"]
        covered += low <= truth <= high
        low, high = unpadded(found)["ci"]
        plain += low <= truth <= high
    print(f"coverage {covered / trials:.4f}; unpadded {plain / trials:.4f}")
    assert 0.93 <= plain / trials <= 0.97
    assert covered / trials >= 0.93


def test_a_declared_tag_takes_the_place_of_a_built_in_one():
    study = Study.init()
    study.declare([case("A", outcome=1, horizon="long"), case("B", outcome=1)], tag="horizon")
    study.run("u", "uniform")
    study.reveal()
    assert [row["tag"] for row in study.replay(by="horizon")["scores"]] == [None, "long"]


def test_the_plans_tag_is_declared_by_every_case_or_by_none():
    declared, built_in = Study.init("a.db", average_over="horizon"), Study.init("b.db", average_over="horizon")
    declared.declare([case("A", horizon=2)])
    with declared.refuses("invalid-value", "no such tag"):
        declared.declare([case("B")])
    built_in.declare([case("A")])
    assert built_in.declare([case("B", horizon=2)]).details["dropped"] == ["horizon"]
    with built_in.refuses("invalid-value", "declares a tag of that name"):
        built_in.declare([case("C", horizon=2)], tag="horizon", split="dev")
    with built_in.refuses("invalid-value", "has no `resolves`"):
        built_in.declare([case("C", resolves=None)])
    assert set(forge(built_in, as_format_1).codes()) == {"invalid-value"}


def test_a_column_baseline_reads_no_built_in_tag(study):
    with study.refuses("bad-input", "no case of"):
        study.run("r", "column:horizon")


@pytest.mark.slow
@pytest.mark.parametrize("disguise", ["none", "one text", "shown", "a tag"])
def test_different_questions_in_one_group_gain_nothing(disguise):
    rows = [row | {"group": row["id"] if is_sure(row) else "hard"} for row in two_hundred()]
    words = ("--tag", "group", "--map", "group=") if disguise == "a tag" else ()
    if disguise == "shown":
        words = "--show", "match"
        rows = [row | {"group": row["group"] + str(row["outcome"]), "match": row["id"]} for row in rows]
    if disguise in ("one text", "shown"):
        for n, row in enumerate(rows):
            if not is_sure(row):
                row |= {"question": "Will it?", "cutoff": str(date(2025, 3, 1) - timedelta(n))}
    cli("init", "--average-over", "group")
    declare(rows, *words)
    predict("agent", rows)
    assert reveal_and_score()["scores"][0]["value"] < 0.17
    assert {"thin-stratum", "mixed-group"} & warnings() == {"thin-stratum" if disguise == "a tag" else "mixed-group"}
    cli("verify", "--run", "agent", "--max-score", 0.17, status=1)
    cli("verify", "--run", "agent", "--max-score", 0.17, "--allow", "thin-strata")


@pytest.mark.slow
def test_one_question_in_many_groups_is_named_and_one_whose_price_moves_is_not():
    for is_parted in (True, False):
        study = Study.init(f"{is_parted}.db", average_over="group")
        rows = [
            question(f"{name}@{day}", question=name, cutoff=day, outcome=1, price=day, cluster=name, group=name)
            for name in "AB"
            for day in CUTOFFS
        ]
        if is_parted:
            rows[0]["group"] = "a vote of its own"
        study.declare(rows, show="price")
        study.run("u", "uniform")
        study.reveal()
        assert study.codes(severity="warning") == ["mixed-group"] * is_parted


@pytest.mark.parametrize("decoy", ["A@2025-03-01", "A"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_decoy_with_a_questions_id_gets_no_outcome_or_costs_custody(decoy, is_first):
    key = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=key)
    custodian = Study.open(key="custodian.pem")
    outcomes = [{"id": "A", "outcome": 1}]
    study.declare([case(decoy, question="A harmless one?")], split="dev")
    if is_first:
        custodian.reveal(outcomes, split="dev")
    custodian.declare([question("A", outcome=1)], lead_days=[14, 7])
    is_refused = not is_first and decoy != "A"
    if is_refused:
        with study.refuses("unknown-case", "different groups"):
            custodian.reveal(outcomes, split="dev")
        result = custodian.reveal(outcomes, split="dev", reading=Reading(skip_unknown=True))
        assert (result.counts["revealed"], "several questions" in result.notes[0]) == (0, True)
    elif not is_first:
        custodian.reveal(outcomes, split="dev")
    study.run("u", "uniform")
    custodian.reveal()
    assert study.claim("custody", Policy(trust_custodian=[key])) == ("proved" if is_refused else "unproved")


def test_voiding_a_decoy_after_its_reveal_does_not_restore_custody():
    key = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=key)
    custodian = Study.open(key="custodian.pem")
    study.declare([case("A@2025-03-01", question="A harmless one?")], split="dev")
    custodian.reveal([{"id": "A", "outcome": 1}], split="dev")
    study.void("A", reason="r")
    study.declare([question("A")], lead_days=[14, 7])
    custodian.seal([{"id": "A", "outcome": 1}])
    study.run("u", "uniform")
    custodian.reveal()
    assert study.claim("custody", Policy(trust_custodian=[key])) == "unproved"


def test_midnight_is_a_time_among_times_and_a_day_among_days(two):
    in_tokyo = Reading(aggregate="last", timezone="Asia/Tokyo")
    two.predict("times", [made("A", "2025-03-03 00:00", 0.1), made("A", "2025-03-03 06:00", 0.2)], reading=in_tokyo)
    two.predict("days", [made("A", "2025-03-04 00:00", 0.1), made("A", "2025-03-05 00:00", 0.2)], reading=in_tokyo)
    assert [answers(two, run)["A@2025-03-04"] for run in ("times", "days")] == [0.2, 0.1]
