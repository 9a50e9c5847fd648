"""Voiding or adding cases to flatter a score, and what an auditor then sees."""

from pathlib import Path

import pytest
from pytest import approx

from forgery import forge
from scenes import (
    CUSTODIAN,
    brier,
    by_code,
    declare,
    finished_study,
    guarded,
    ids,
    in_every_view,
    is_sure,
    predict,
    reasons,
    reveal_and_score,
    statuses,
    two_hundred,
)
from studies import CASES, Study, case, cli, cli_json, jsonl

pytestmark = pytest.mark.slow

ROWS = two_hundred()
SURE = [row for row in ROWS if is_sure(row)]
UNSURE = [row for row in ROWS if not is_sure(row)]


def test_the_sure_cases_alone_would_pass():
    assert brier(SURE) < 0.15 < brier(ROWS)


def test_voiding_the_unsure_cases_before_the_run_fails_the_gate():
    audit = guarded()
    declare(ROWS, *CUSTODIAN)
    assert "gates count these as the worst" in cli("void", *ids(UNSURE), "--reason", "unclear").stderr
    predict("agent", ROWS)
    (score,) = reveal_and_score(*CUSTODIAN)["scores"]
    verdict = cli_json(*audit, status=1)
    (gated,) = verdict["gate"]["scores"]
    assert (gated["value"], gated["coverage"]) == approx((0.8 + 0.2 * brier(SURE), 0.2))
    assert (score["value"], score["worst_case"]) == approx((brier(SURE), gated["value"]))
    assert statuses(verdict, "custody", "complete") == ["proved", "unproved"]
    assert list(reasons(cli_json("verify", status=1))) == ["missing-cases", "flattering-changes"]
    message = in_every_view("early-void", status=1)
    assert "160 cases" in message
    assert f"the creator's key {cli('key', 'show').stdout[:21]}" in message


def test_a_void_before_the_seal_is_no_way_round():
    audit = guarded()
    declare(ROWS, "--map", "outcome=")
    cli("void", *ids(UNSURE), "--reason", "unclear")
    cli("seal", "cases.jsonl", *CUSTODIAN)
    predict("agent", ROWS)
    reveal_and_score(*CUSTODIAN)
    assert not cli_json(*audit, status=1)["gate"]["passed"]


def test_the_custodians_own_early_voids_are_missing_but_not_held_against_the_run():
    audit = guarded()
    declare(ROWS, *CUSTODIAN)
    cli("void", *ids(UNSURE), "--reason", "unclear", *CUSTODIAN)
    predict("agent", ROWS)
    reveal_and_score(*CUSTODIAN)
    verdict = cli_json(*audit, status=1)
    assert list(reasons(verdict)) == ["missing-cases"]
    assert reasons(verdict)["missing-cases"].endswith("160 voided before any run")
    waived = cli_json(*audit, "--max-missing", 0.8)
    assert waived["gate"]["scores"][0]["value"] == approx(brier(SURE))
    assert "the custodian's key" in by_code(waived)["early-void"]


def test_a_void_of_what_an_earlier_reveal_gave_away_is_exempt():
    audit = guarded(max_score=0.3)
    again = [row | {"id": f"again-{row['id']}"} for row in SURE[:5]]
    for split, rows in (("one", SURE[:20]), ("two", SURE[20:] + again)):
        declare(rows, "--split", split, *CUSTODIAN)
        cli("void", "--given-away", "--split", split, "--reason", "it recurs")
        predict("agent", rows, "--split", split)
        reveal_and_score("--split", split, *CUSTODIAN)
    verdict = cli_json(*audit, "--strict")
    assert by_code(verdict)["given-away"].startswith("5 cases")


def test_a_decoy_in_the_custodians_groups_does_not_excuse_a_void():
    audit = guarded()
    declare(ROWS, "--map", "group=id", *CUSTODIAN)
    decoys = [case(f"decoy-{row['id']}", group=row["id"], outcome=1, probability=1) for row in UNSURE]
    declare(decoys, "--map", "outcome=", "--split", "warmup")
    cli("seal", "cases.jsonl", *CUSTODIAN)
    predict("agent", decoys, "--split", "warmup")
    cli("reveal", "--split", "warmup", *CUSTODIAN)
    said = cli("void", "--given-away", "--split", "test", "--reason", "it recurs").stderr
    assert "gates count these as the worst" in said
    predict("agent", ROWS, "--split", "test")
    reveal_and_score("--split", "test", *CUSTODIAN)
    verdict = cli_json(*audit, "--split", "test", status=1)
    assert (verdict["gate"]["passed"], statuses(verdict, "complete")) == (False, ["unproved"])
    assert reasons(verdict)["missing-cases"].endswith("160 voided late")
    assert "early-void" in by_code(verdict)
    assert "added-cases" in by_code(cli_json("verify", status=1))


def test_a_given_away_void_of_another_question_says_so():
    cli("init")
    declare(
        [case("pilot", split="pilot", group="g", outcome=0), *(row | {"group": "g"} for row in CASES[:3]), CASES[3]]
    )
    cli("reveal", "--split", "pilot", "--force")
    cli("void", "--given-away", "--split", "test", "--reason", "it recurs")
    assert "(3 with another question" in by_code(cli_json("verify"))["given-away"]


def test_an_inherited_twin_does_not_excuse_a_void():
    guarded()
    declare(CASES, *CUSTODIAN)
    declare([case("twin", question=CASES[0]["question"])], "--split", "other")
    cli("void", "A", "--reason", "given away, they say")
    marked = forge(
        Study.open("ledger.db"),
        lambda e: e.data("case.declared", case="twin").update(inherited=True),
        ["custodian.pem"],
    )
    assert "early-void" in by_code(cli_json("verify", marked.path))


def test_voiding_revealed_training_cases_is_late():
    training = [
        row | {"id": f"t{row['id']}", "question": f"Did {row['id']}?", "resolves": "2025-02-01"} for row in ROWS
    ]
    cli("init")
    declare([row | {"cutoff": "2025-01-01"} for row in training], "--split", "train")
    declare(ROWS)
    cli("reveal", "--split", "train")
    cli("void", *ids([row for row in training if row["outcome"]]), "--reason", "noise")
    cli("run", "base-rate", "--agent", "base-rate")
    cli("run", "coin", "--agent", "uniform")
    reveal_and_score()
    assert '"train"' in in_every_view("late-void")
    assert "worse than uniform" in by_code(cli_json("compare"))["weak-baseline"]
    cli("fork", "ledger.db", "fork.db")
    assert "late-void" in by_code(cli_json("verify", "fork.db"))


def test_revealing_one_copy_of_a_question_and_voiding_it_is_late():
    cli("init")
    declare([case("A", group="a"), case("copy", question="Will A happen?", group="b")])
    cli("reveal", jsonl("known.jsonl", [{"id": "copy", "outcome": 1}]), "--force")
    cli("void", "copy", "--reason", "a duplicate")
    predict("agent", [{"id": "A", "probability": 1}])
    reveal_and_score(jsonl("rest.jsonl", [{"id": "A", "outcome": 1}]))
    verdict = cli_json("verify", "--run", "agent", status=1)
    assert reasons(verdict)["missing-cases"].endswith("1 voided late")
    assert (statuses(verdict, "complete"), verdict["gate"]["scores"][0]["value"]) == (["unproved"], 0.5)


def test_compare_shows_the_cases_that_were_voided_after_the_reveal():
    finished_study(ROWS)
    worst = sorted(ROWS, key=lambda row: -brier([row]))[:71]
    cli("void", *ids(worst), "--reason", "they went badly")
    text = cli("compare").stdout
    assert "200 cases declared: 129 scored, 71 voided, 0 unresolved" in text
    assert f"{(200 * brier(ROWS) - 71 * brier(worst) + 71) / 200:.6f}" in text
    assert list(reasons(cli_json("verify", status=1))) == ["missing-cases", "flattering-changes"]
    assert in_every_view("late-void", status=1).startswith("71 cases")
    assert "129 scored, 71 voided" in Path("report.html").read_text("utf-8")


def test_easy_cases_added_to_the_custodians_cannot_help():
    audit = guarded()
    declare(ROWS, *CUSTODIAN)
    padding = [case(f"pad{n}", outcome=n % 2, probability=n % 2) for n in range(200)]
    declare(padding, "--map", "outcome=")
    cli("seal", "cases.jsonl", *CUSTODIAN)
    predict("agent", ROWS + padding)
    reveal_and_score(*CUSTODIAN)
    verdict = cli_json(*audit, status=1)
    assert verdict["gate"]["scores"][0]["value"] == approx(brier(ROWS))
    assert "Another key declared 200" in verdict["claims"]["custody"]["reason"]
    assert in_every_view("added-cases").startswith("200 cases")
    cli(*audit, "--allow", "additions")
