"""Running only the easy splits, and what an auditor then sees."""

import pytest

from scenes import (
    CUSTODIAN,
    by_code,
    declare,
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
from studies import PREDICTIONS, cli, cli_json

pytestmark = pytest.mark.slow

ROWS = two_hundred()
SURE = [row for row in ROWS if is_sure(row)]
UNSURE = [row for row in ROWS if not is_sure(row)]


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
