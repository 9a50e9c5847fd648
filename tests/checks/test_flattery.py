"""Ways to a flattering number that break no rule, each tried with the commands, and what an auditor then sees."""

import hashlib
import math
from pathlib import Path

import pytest
from pytest import approx

from authorities import Tsa
from forgery import forge
from scenes import (
    CUSTODIAN,
    brier,
    by_code,
    declare,
    events,
    finished_study,
    guarded,
    ids,
    in_every_view,
    is_sure,
    predict,
    reveal_and_score,
    statuses,
    two_hundred,
    warnings,
)
from studies import CASES, PREDICTIONS, Study, case, cli, cli_json, jsonl, write

ROWS = two_hundred()
SURE = [row for row in ROWS if is_sure(row)]
UNSURE = [row for row in ROWS if not is_sure(row)]


def test_the_sure_cases_alone_would_pass():
    assert brier(SURE) < 0.15 < brier(ROWS)


# Voids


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
    message = in_every_view("early-void")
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


def test_the_custodians_own_early_void_passes_with_a_warning():
    audit = guarded()
    declare(ROWS, *CUSTODIAN)
    cli("void", *ids(UNSURE), "--reason", "unclear", *CUSTODIAN)
    predict("agent", ROWS)
    reveal_and_score(*CUSTODIAN)
    assert "the custodian's key" in by_code(cli_json(*audit))["early-void"]


def test_a_void_of_what_an_earlier_reveal_gave_away_is_exempt():
    audit = guarded(max_score=0.3)
    again = [row | {"id": f"again-{row['id']}"} for row in SURE[:5]]
    for split, rows in (("one", SURE[:20]), ("two", SURE[20:] + again)):
        declare(rows, "--split", split, *CUSTODIAN)
        cli("void", "--given-away", "--split", split, "--reason", "it recurs")
        predict("agent", rows, "--split", split)
        reveal_and_score("--split", split, *CUSTODIAN)
    verdict = cli_json(*audit, "--strict", "--ignore", "outside-information")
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
    assert {"early-void", "added-cases"} <= set(by_code(verdict))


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
    assert "early-void" in warnings(marked.path)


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
    assert "late-void" in by_code(cli_json("verify", "--strict", status=1))["strict"]
    assert "worse than uniform" in by_code(cli_json("compare"))["weak-baseline"]
    cli("fork", "ledger.db", "fork.db")
    assert "late-void" in warnings("fork.db")


def test_revealing_one_copy_of_a_question_and_voiding_it_is_late():
    cli("init")
    declare([case("A", group="a"), case("copy", question="Will A happen?", group="b")])
    cli("reveal", jsonl("known.jsonl", [{"id": "copy", "outcome": 1}]), "--force")
    cli("void", "copy", "--reason", "a duplicate")
    predict("agent", [{"id": "A", "probability": 1}])
    reveal_and_score(jsonl("rest.jsonl", [{"id": "A", "outcome": 1}]))
    verdict = cli_json("verify", "--run", "agent")
    assert (statuses(verdict, "complete"), verdict["gate"]["scores"][0]["value"]) == (["unproved"], 0.5)


def test_compare_shows_the_cases_that_were_voided_after_the_reveal():
    finished_study(ROWS)
    worst = sorted(ROWS, key=lambda row: -brier([row]))[:71]
    cli("void", *ids(worst), "--reason", "they went badly")
    text = cli("compare").stdout
    assert "200 cases declared: 129 scored, 71 voided, 0 unresolved" in text
    assert f"{(200 * brier(ROWS) - 71 * brier(worst) + 71) / 200:.6f}" in text
    assert in_every_view("late-void").startswith("71 cases")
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


# Splits


def easy_and_hard(**hard):
    audit = guarded()
    declare(SURE, "--split", "easy", *CUSTODIAN)
    declare([row | hard for row in UNSURE], "--split", "hard", *CUSTODIAN)
    predict("agent", SURE, "--split", "easy")
    reveal_and_score("--split", "easy", *CUSTODIAN)
    return audit


def test_running_only_the_easy_split_is_not_complete():
    audit = easy_and_hard()
    assert '"hard"' in cli_json(*audit, status=1)["claims"]["complete"]["reason"]
    assert statuses(cli_json("verify"), "complete") == ["unproved"]
    assert '"hard" (160 cases)' in in_every_view("unrun-split")
    assert "unrun-split" in by_code(cli_json(*audit, "--split", "easy"))


@pytest.mark.parametrize("dodge", ["a dummy run", "voids"])
def test_the_hard_split_cannot_be_dodged(dodge):
    audit = easy_and_hard()
    if dodge == "voids":
        cli("void", *ids(UNSURE), "--reason", "unclear")
    else:
        cli("run", "dummy", "--agent", "uniform", "--split", "hard")
        reveal_and_score("--split", "hard", *CUSTODIAN)
    assert statuses(cli_json(*audit, status=1), "complete") == ["unproved"]


def test_an_unrun_split_that_is_pending_leaves_the_study_complete():
    audit = easy_and_hard(resolves="2026-01-01")
    assert "unrun-split" in by_code(cli_json(*audit, "--due-by", "2025-12-31"))
    cli(*audit, "--due-by", "2026-01-01", status=1)


def test_a_whole_split_cannot_be_dropped_as_given_away():
    audit = guarded()
    declare([row | {"group": n} for n, row in enumerate(SURE)], "--split", "easy", *CUSTODIAN)
    declare([row | {"group": n // 4} for n, row in enumerate(UNSURE)], "--split", "hard", *CUSTODIAN)
    predict("agent", SURE, "--split", "easy")
    reveal_and_score("--split", "easy", *CUSTODIAN)
    assert cli_json("void", "--given-away", "--split", "hard", "--reason", "it recurs")["voided"] == 160
    assert statuses(cli_json(*audit, status=1), "complete") == ["unproved"]
    assert '"hard" (160 cases)' in in_every_view("unrun-split")


def test_a_split_that_the_custodian_voided_need_not_be_run():
    audit = easy_and_hard()
    cli("void", *ids(UNSURE), "--reason", "withdrawn by its authors", *CUSTODIAN)
    assert {"unrun-split", "early-void"} <= set(by_code(cli_json(*audit)))


def test_a_sealed_round_cannot_hide_as_pending():
    audit = easy_and_hard(resolves="2030-01-01")
    predict("agent", UNSURE, "--split", "hard")
    verdict = cli_json(*audit, "--due-by", "2026-01-01", status=1)
    assert statuses(verdict, "custody") == ["unproved"]
    assert by_code(verdict)["pending-sealed"].startswith("160 cases")


def test_compare_names_a_split_on_which_the_run_was_abandoned():
    easy_and_hard()
    predict("agent", UNSURE[:-1], "--split", "hard")
    cli("close", "agent", "--abandon")
    assert '"agent" on "hard" (blind, abandoned, 159 predictions)' in in_every_view("other-runs")
    assert in_every_view("other-splits").endswith('"hard" (160 cases)')


def test_a_name_cannot_fake_the_primary_mark(study):
    cli("run", "first", "--agent", "uniform", "--primary")
    predict("lucky *", PREDICTIONS)
    reveal_and_score()
    assert [row.split()[0] for row in cli("compare").stdout.splitlines() if "blind *" in row] == ["first"]


def test_with_no_separate_custodian_an_unrun_split_only_warns():
    finished_study(SURE)
    declare(UNSURE, "--split", "hard")
    assert "unrun-split" in warnings("--require", "complete")


# Weights and clusters


def test_a_stratum_for_each_sure_case_gains_nothing():
    audit = guarded("--average-over", "topic")
    rows = [row | {"topic": row["id"] if is_sure(row) else "rest"} for row in ROWS]
    declare(rows, *CUSTODIAN)
    predict("agent", rows)
    (score,) = reveal_and_score(*CUSTODIAN)["scores"]
    value = (40 * brier(SURE) + 0.25) / 41
    spread = sum(((brier([row]) - value) / 41) ** 2 for row in SURE)  # the others all score their stratum's mean
    assert (score["value"], score["stderr"]) == approx((value, math.sqrt(200 / 199 * spread)))
    assert in_every_view("thin-stratum").startswith("40 cases")
    for words in (["score"], ["replay"], ["compare"], ["audit"], ["verify", "--run", "agent"]):
        assert 'averaged over "topic"' in cli(*words).stdout
    assert "averaged over &#34;topic&#34;" in Path("report.html").read_text("utf-8")
    assert "averaged over cases" in cli("compare", "--average-over", "none").stdout
    assert cli_json(*audit, status=1)["gate"]["scores"][0]["value"] == approx(brier(ROWS))
    audit = [0.16 if word == 0.15 else word for word in audit]
    assert cli_json(*audit, "--allow", "thin-strata")["gate"]["scores"][0]["value"] == approx(value)


@pytest.mark.parametrize(("size", "is_thin"), [(2, True), (10, True), (40, False)])
def test_a_small_stratum_is_thin_beside_a_large_one(size, is_thin):
    cli("init", "--average-over", "topic")
    declare([row | {"topic": n // size} for n, row in enumerate(SURE)] + [row | {"topic": "rest"} for row in UNSURE])
    predict("agent", ROWS)
    assert ("thin-stratum" in by_code(reveal_and_score())) == is_thin


def test_added_cases_do_not_thicken_a_stratum_for_the_gate():
    audit = guarded("--average-over", "topic")
    rows = [row | {"topic": n // 5} for n, row in enumerate(SURE)] + [row | {"topic": "rest"} for row in UNSURE]
    declare(rows, *CUSTODIAN)
    padding = [case(f"pad{n}", topic=n // 12, outcome=n % 2, probability=n % 2) for n in range(96)]
    declare(padding, "--map", "outcome=")
    cli("seal", "cases.jsonl", *CUSTODIAN)
    predict("agent", rows + padding)
    reveal_and_score(*CUSTODIAN)
    assert cli_json(*audit, status=1)["gate"]["scores"][0]["value"] == approx(brier(ROWS))


def test_copies_do_not_thicken_a_stratum():
    copies = [row | {"id": f"{row['id']}-{copy}", "topic": n // 2} for n, row in enumerate(SURE) for copy in range(10)]
    rows = copies + [row | {"topic": "rest"} for row in UNSURE]
    cli("init", "--average-over", "topic")
    declare(rows)
    predict("agent", rows)
    assert "thin-stratum" in by_code(reveal_and_score())


@pytest.mark.parametrize(("size", "is_narrow"), [(2, True), (3, True), (4, False)])
def test_many_small_strata_narrow_the_interval_and_say_so(size, is_narrow):
    cli("init", "--average-over", "topic")
    rows = [row | {"topic": n // size} for n, row in enumerate(ROWS[:192])]
    declare(rows)
    predict("agent", rows)
    assert ("small-strata" in by_code(reveal_and_score())) == is_narrow


@pytest.mark.parametrize(
    "apart", [["--map", "cluster=id"], ["--map", "group=id"], ["--set", "resolves=20{year}-01-01"]], ids=str
)
def test_copies_of_a_question_in_many_clusters_draw_a_warning(apart):
    finished_study([row | {"id": f"{row['id']}-{n}", "year": 30 + n} for n in range(40) for row in SURE[:5]], *apart)
    assert in_every_view("group-across-clusters").startswith("200 cases")


def test_copies_of_a_question_in_one_cluster_are_noted():
    finished_study([row | {"id": f"{row['id']}-{n}"} for n in range(40) for row in SURE[:5]])
    assert "200 scored cases are in 5 groups" in in_every_view("repeated-questions")
    assert warnings() == {"outside-information"}


# Runs


def test_an_unblinded_run_is_ranked_apart_and_proves_no_order():
    cli("init")
    declare(ROWS)
    cli("run", "dummy", "--agent", "uniform")
    predict("agent", ROWS)
    cli("reveal")
    predict("oracle", ROWS, "--map", "probability=outcome", "--unblinded")
    cli("score")
    board = cli_json("compare")
    assert [(row["run"], row["tier"]) for row in board["leaderboard"]] == [
        ("agent", "blind"),
        ("dummy", "blind"),
        ("oracle", "unblinded"),
    ]
    (pair,) = board["pairs"]
    assert (pair["a"], pair["b"], pair["p_holm"]) == ("dummy", "agent", pair["p_value"])
    assert "no fair test" in cli("compare", "oracle", "dummy").stdout
    assert '"oracle"' in in_every_view("unblinded-run")
    for command in ("verify", "audit"):
        about_it = cli_json(command, "--run", "oracle", *(["--allow", "unblinded"] if command == "verify" else []))
        assert statuses(about_it, "order", "complete", "accounting") == ["unproved", "unproved", "proved"]
    assert '"oracle"' in cli_json("verify")["claims"]["order"]["reason"]
    assert "200 blind" in cli_json("audit", "--run", "agent")["claims"]["order"]["reason"]


def test_claims_are_about_the_run_or_split_that_is_named(finished):
    declare([case("E", outcome=1)], "--split", "next")
    cli("run", "open", "--agent", "uniform", "--split", "next", "--limit", 0)
    claims = "order", "accounting", "cutoff", "scores", "complete"
    assert statuses(cli_json("verify"), *claims) == ["proved"] * 4 + ["unproved"]
    for words in (["--split", "test"], ["--run", "r"]):
        verdict = cli_json("verify", *words)
        assert (statuses(verdict, *claims), '"next"' in by_code(verdict)["other-splits"]) == (["proved"] * 5, True)
    assert statuses(cli_json("verify", "--split", "next"), *claims) == ["unproved"] * 5
    assert statuses(cli_json("verify", "--run", "open", status=1), *claims) == ["unproved"] * 5
    assert 'no split "nxt"' in cli("verify", "--split", "nxt", status=1).stdout


def test_a_run_that_answered_nothing_is_last_and_no_reference():
    cli("init")
    declare([*ROWS, case("T", split="train", outcome=1, cutoff="2025-01-01", resolves="2025-01-02")])
    cli("reveal", "--split", "train")
    cli("run", "empty", "--agent", "base-rate", "--limit", 0)
    wrong = [row | {"probability": 1 - row["outcome"]} for row in ROWS]
    for name, size in (("most", 190), ("fewer", 189)):
        predict(name, wrong[:size])
    reveal_and_score("--close-runs")
    board = cli_json("compare")
    assert [(row["run"], row["low_coverage"]) for row in board["leaderboard"]] == [
        ("fewer", True),
        ("most", False),
        ("empty", True),
    ]
    assert (board["baseline"], [(pair["a"], pair["b"]) for pair in board["pairs"]]) == ("uniform", [("most", "fewer")])
    assert "94.50% !" in cli("compare").stdout
    assert "answered none" in cli("compare", "--baseline", "empty", status=2).stderr
    assert '"empty" on "test" (200)' in in_every_view("no-answer")
    assert Path("report.html").read_text("utf-8").count("coverage below 95%") == 2


def test_a_primary_named_after_a_twins_reveal_does_not_pass(study):
    declare([CASES[0] | {"id": "twin"}], "--split", "other")
    predict("agent", PREDICTIONS, "--split", "test")
    cli("run", "rival", "--agent", "uniform", "--split", "test")
    cli("reveal", "--split", "other", "--force")
    cli("void", "A", "--reason", "given away")
    predict("agent", PREDICTIONS, "--split", "test", "--primary")
    reveal_and_score("--split", "test")
    assert "not the one primary run" in cli("verify", "--run", "agent", "--allow", "late-voids", status=1).stdout


def test_a_custodian_who_names_the_primary_has_no_custody():
    audit = guarded()
    declare(SURE, *CUSTODIAN)
    predict("agent", SURE)
    cli("key", "grant", cli("key", "show", *CUSTODIAN).stdout.strip())
    predict("agent", SURE, "--primary", *CUSTODIAN)
    reveal_and_score(*CUSTODIAN)
    assert statuses(cli_json(*audit, status=1), "custody", "complete") == ["unproved", "proved"]


def test_an_outcome_sealed_before_the_stamp_is_not_prospective(serve):
    tsa = Tsa()
    cli("init")
    declare([case("A", resolves="2999-01-01", outcome=1)])
    predict("agent", [{"id": "A", "probability": 1}])
    cli("anchor", "--tsa", serve(tsa).url)
    assert "was in the ledger before" in cli_json("verify", "--tsa-root", tsa.root)["claims"]["prospective"]["reason"]


# Outcomes that show


@pytest.mark.parametrize(
    "column",
    [
        lambda row: row["outcome"],
        lambda row: ["lost", "won"][row["outcome"]],
        lambda row: row["outcome"] + int(row["id"][1:]) / 999,
    ],
    ids=["itself", "renamed", "numbers"],
)
def test_a_shown_column_that_gives_the_outcome_away_is_found_after_the_reveal(column):
    cli("init")
    declare([row | {"hint": column(row)} for row in ROWS], "--show", "hint", "--show", "probability")
    predict("agent", ROWS)
    assert "outcome-shown" not in warnings()
    reveal_and_score()
    assert in_every_view("outcome-shown").startswith('200 cases with an outcome that the column "hint" gives away')


def test_a_leak_in_one_round_is_not_diluted_by_the_others():
    cli("init")
    for split, rows, column in (("one", ROWS[:100], "probability"), ("two", ROWS[100:], "outcome")):
        declare([row | {"hint": row[column]} for row in rows], "--show", "hint", "--split", split)
        predict("agent", rows, "--split", split)
        reveal_and_score("--split", split)
    assert by_code(cli_json("verify"))["outcome-shown"].startswith("100 cases")
    assert "outcome-shown" not in by_code(cli_json("compare", "--split", "one"))


def test_a_tag_that_is_the_outcome_is_found_once_a_baseline_reads_it():
    finished_study([row | {"price": row["outcome"]} for row in ROWS], "--tag", "price")
    assert "outcome-shown" not in warnings()
    cli("run", "market", "--agent", "column:price", "--unblinded")
    assert "outcome-shown" in warnings()


def test_a_plan_that_makes_the_custodian_publish_the_result_is_found():
    guarded("--average-over", "winner")
    said = declare([row | {"winner": ["away", "home"][row["outcome"]]} for row in ROWS], *CUSTODIAN).stderr
    assert 'Kept the column "winner"' in said
    assert 'the tag "winner" gives the outcome away' in said
    predict("agent", ROWS)
    reveal_and_score(*CUSTODIAN)
    assert '"winner"' in in_every_view("outcome-shown")


def test_cases_declared_in_order_of_outcome_are_found():
    cli("init")
    rows = [case(f"c{n}", outcome=["no", "yes"][n % 2], probability=0.5) for n in range(40)]
    for outcome in ("yes", "no"):
        assert "gives the sealed outcomes away" in declare(rows, "--where", f"outcome={outcome}").stderr
    predict("agent", rows)
    reveal_and_score()
    assert "order in which the cases were declared" in in_every_view("outcome-shown")


@pytest.mark.parametrize(("resolves", "is_late"), [("2025-03-01", False), ("2025-03-02", True)])
def test_a_dev_split_that_resolves_after_the_held_out_cutoff_draws_a_warning(study, resolves, is_late):
    declare([case("E", cutoff="2025-02-01", resolves=resolves, outcome=1)], "--split", "dev")
    cli("reveal", "--split", "dev")
    assert ("late-training-outcome" in warnings()) == is_late


def test_a_leak_through_a_copy_in_training_shows_with_the_score(study):
    declare([CASES[0] | {"id": "copy", "group": "another"}], "--split", "train")
    cli("reveal", "--split", "train")
    predict("agent", PREDICTIONS)
    reveal_and_score()
    assert '"copy"' in in_every_view("near-duplicate")
    assert '"copy"' in in_every_view("late-training-outcome")
    assert "group-across-clusters" not in warnings()


@pytest.mark.parametrize(("resolves", "is_later"), [("2025-03-01", False), ("2025-03-02", True)])
def test_tuning_on_a_held_out_split_that_resolves_later_is_noted(study, resolves, is_later):
    declare([case("E", cutoff="2025-02-01", resolves=resolves, outcome=1)], "--split", "val")
    predict("agent", [{"id": "E", "probability": 0.5}], "--split", "val")
    cli("reveal", "--split", "val")
    predict("agent", PREDICTIONS, "--split", "test")
    assert ("later-outcomes-seen" in by_code(reveal_and_score("--split", "test"))) == is_later


# Baselines and metrics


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
    for words in (["score"], ["replay", "--per-case"], ["compare", "--metric", "brier"], ["verify", "--run", "agent"]):
        text = cli(*words, *scorer).stdout
        assert text.count("brier") == text.count("brier (custom)") > 0
    assert cli_json("compare", *scorer)["custom_metric"]
    cli("report", *scorer)
    assert "brier (custom)" in Path("report.html").read_text("utf-8")


# Searches

DOCUMENTS = [{"id": f"d{n}", "text": f"news {n}", "indexed_at": "2025-02-01T00:00:00Z"} for n in range(5)]
COUNTER = "def agent(brief):\n    return len(brief.search('news')) / 10\n"


def found_by(name, *words):
    """How many documents a run's search gives it."""
    cli("run", name, "--agent", f"{write('counter.py', COUNTER)}:agent", *words)
    (probability,) = {data["probability"] for data in events("prediction.committed") if data["run"] == name}
    return round(probability * 10)


def test_a_saved_search_serves_only_the_same_source_k_and_recency(study):
    whole, part = (f"corpus:{jsonl(name, rows)}" for name, rows in (("a.jsonl", DOCUMENTS), ("b.jsonl", DOCUMENTS[:2])))
    plugin = write("archive.py", "def search(query, as_of, k, recency):\n    return [{'text': 'x'}] * 4\n") + ":search"
    assert found_by("one", "--source", whole, "--k", 1) == 1
    assert found_by("three", "--source", whole, "--k", 3) == 3
    assert found_by("recent", "--source", whole, "--k", 3, "--recency", "1d") == 0
    assert found_by("filtered", "--source", whole, "--k", 3, "--where", "id=d1") == 1
    assert found_by("part", "--source", part, "--k", 3) == 2
    assert found_by("plugin", "--source", plugin) == 4
    assert events("evidence.reused") == []
    assert found_by("again", "--source", whole, "--k", 3) == 3
    assert len(events("evidence.reused")) == 4
    assert "search-mismatch" not in warnings()
    reveal_and_score()
    assert "k 3, recency 1d" in by_code(cli_json("compare", "three", "recent"))["different-searches"]
    assert "different-searches" in by_code(cli_json("compare", "three", "part"))
    assert "different-searches" not in by_code(cli_json("compare", "three", "again"))
    cli("fork", "ledger.db", "fork.db")
    cli("verify", "fork.db")


def test_a_fetch_does_not_take_an_agents_search_for_its_own():
    cli("init")
    declare([case("A", query="news")])
    source = "--source", f"corpus:{jsonl('a.jsonl', DOCUMENTS)}"
    found_by("one", *source, "--k", 1)
    cli("fetch", *source, "--k", 4)
    found_by("two", *source, "--k", 2)
    cli("fork", "ledger.db", "fork.db")
    assert [len(cli_json("brief", "A", "--db", db)["evidence"]) for db in ("ledger.db", "fork.db")] == [4, 4]
    assert cli_json("fetch", *source, "--k", 5, status=1)["error"]["code"] == "evidence-replaced"


@pytest.mark.parametrize("in_two_splits", [False, True])
def test_a_corpus_is_recorded_by_its_hash_and_a_mixed_set_says_so(in_two_splits):
    cli("init")
    declare([case("A", split="one"), case("B", split="two" if in_two_splits else "one")])
    hashes, said = [], []
    for rows, split in ((DOCUMENTS, "one"), (DOCUMENTS[:2], "two" if in_two_splits else "one")):
        done = cli("fetch", "--source", f"corpus:{jsonl('news.jsonl', rows)}", "--limit", 1, "--split", split)
        hashes.append(hashlib.sha256(Path("news.jsonl").read_bytes()).hexdigest())
        said.append("mixes 2 corpora" in done.stderr)
    assert ([data["corpus"] for data in events("evidence.fetched")], said) == (hashes, [False, True])
    assert hashes[1][:12] in by_code(cli_json("verify"))["mixed-corpora"]


# Settings


def test_trust_from_the_operators_settings_file_is_named():
    audit = guarded()
    declare(SURE, *CUSTODIAN)
    predict("agent", SURE)
    reveal_and_score(*CUSTODIAN)
    creator, custodian = (cli("key", "show", *key).stdout.strip() for key in ((), CUSTODIAN))
    settings = f'trust = "{creator}"\ntrust-custodian = "{custodian}"\nmax-missing = 1\nignore = "late-void"\n'
    file = str(Path(write("pyproject.toml", f"[tool.ledger.verify]\n{settings}")).absolute())

    def naming_it(verdict):
        return [name for name, claim in verdict["claims"].items() if file in claim["reason"]]

    verdict = cli_json("verify", "--require", "signer", "--require", "custody")
    assert verdict["settings"] == {"file": file, "names": ["trust", "trust-custodian", "max-missing", "ignore"]}
    assert naming_it(verdict) == ["complete", "signer", "custody"]
    assert naming_it(cli_json(*audit, "--trust", creator)) == ["complete"]
    assert cli_json("verify", "--no-config")["settings"] is None
