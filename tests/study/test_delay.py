"""Outcomes that are reported some time after their cases resolve."""

import pytest

from forgery import forge
from ledger import Policy, Reading
from scenes import in_every_view
from studies import Study, case

ENDED = case("ended", cutoff="2025-01-08", resolves="2025-01-05", outcome=1)
AHEAD = case("ahead", cutoff="2025-01-08", resolves="2025-01-12", outcome=0)


@pytest.mark.slow
def test_a_week_that_has_ended_keeps_its_true_cutoff_and_the_verdict_says_whose_word_that_is():
    study = Study.init()
    with study.refuses("cutoff-not-before-event", "--delay 14d"):
        study.declare([ENDED, AHEAD])
    study.declare([ENDED, AHEAD], delay="14d")
    days = [(row["cutoff"], row["resolves"], row["known_on"]) for row in study.rows("cases")]
    assert days == [("2025-01-08", "2025-01-05", "2025-01-19"), ("2025-01-08", "2025-01-12", "2025-01-26")]
    study.run("r", lambda brief: 0.5, evidence="none")
    study.reveal(score=True)
    verification = study.verify(Policy(strict=True))
    assert verification.verdict["result"] == "pass"
    assert "1 case had resolved by the cutoff" in verification.verdict["questions"][0]["facts"]
    assert in_every_view("nowcast").endswith('reported only later: "ended"')


@pytest.mark.parametrize(
    ("delay", "code", "problem"),
    [
        ("3d", "cutoff-not-before-event", "its outcome is known on 2025-01-08"),
        ("36h", "bad-input", "whole days"),
        ("-1d", "bad-input", "whole days"),
    ],
)
def test_a_delay_that_does_not_fit_is_refused(study, delay, code, problem):
    with study.refuses(code, problem):
        study.declare([ENDED], delay=delay)


def test_a_case_keeps_its_delay(study):
    study.declare([AHEAD], delay="2w")
    with study.refuses("case-redeclared", "It differs in: known_on"):
        study.declare([AHEAD])


def test_a_case_is_one_to_learn_from_only_once_its_outcome_is_known():
    rows = [ENDED, AHEAD, case("later", cutoff="2025-01-21", resolves="2025-02-01")]
    study = Study.init()
    assert study.declare(rows, delay="14d", due_by="2025-01-20", dry_run=True).cases["due_later"] == ["ahead", "later"]
    study.declare(rows, delay="14d", split_at="2025-01-20", reading=Reading(map={"outcome": ""}))
    assert [row["split"] for row in study.rows("cases")] == ["train", "dev-straddle", "test"]


def test_a_training_outcome_that_is_reported_after_a_held_out_cutoff_draws_a_warning():
    study = Study.init()
    early = case("early", cutoff="2024-12-20", resolves="2025-01-01", resolved_on="2025-01-01", outcome=1)
    study.declare([early], delay="14d", split="train")
    study.declare([AHEAD])
    study.reveal(split="train")
    study.run("r", "base-rate")
    study.reveal()
    assert "late-training-outcome" in [each["code"] for each in study.replay()["caveats"]]


def test_a_long_delay_excuses_no_missing_outcome():
    study = Study.init()
    rows = [case(f"c{day}", resolves=f"2025-04-0{day}", outcome=1 if day == 1 else None) for day in range(1, 5)]
    study.declare(rows, delay="3650d")
    study.run("r", lambda brief: 0.9, evidence="none")
    study.reveal(score=True)
    assert [reason["code"] for reason in study.verify().verdict["reasons"]] == ["missing-cases"]


@pytest.mark.parametrize("change", [{"known_on": "2025-03-15"}, {"known_on": "2025-05-01", "resolves": None}])
def test_a_forged_day_that_is_not_after_resolves_fails(study, change):
    assert "invalid-value" in forge(study, lambda events: events.data("case.declared").update(change)).codes()
