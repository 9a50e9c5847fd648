"""Running only the easy splits, and what an auditor then sees."""

import pytest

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
    plain = cli_json("verify", status=1)
    assert statuses(plain, "complete") == ["unproved"]
    assert "160 in a held-out split that the run skipped" in reasons(plain)["missing-cases"]
    assert '"hard" (160 cases)' in in_every_view("other-splits", status=1)
    assert 'leaves out the 160 held-out cases in "hard"' in cli(*audit, "--split", "easy").stdout


@pytest.mark.parametrize("dodge", ["a dummy run", "voids"])
def test_the_hard_split_cannot_be_dodged(dodge):
    audit = easy_and_hard()
    if dodge == "voids":
        cli("void", *ids(UNSURE), "--reason", "unclear")
    else:
        cli("run", "dummy", "--agent", "uniform", "--split", "hard")
        reveal_and_score("--split", "hard", *CUSTODIAN)
    assert statuses(cli_json(*audit, status=1), "complete") == ["unproved"]
    assert reasons(cli_json("verify", status=1))["missing-cases"].startswith("160 of 200 due cases")


def test_an_unrun_split_that_is_pending_leaves_the_study_complete():
    audit = easy_and_hard(resolves="2026-01-01", outcome=None)
    assert '"hard" (160 cases)' in by_code(cli_json(*audit, "--due-by", "2025-12-31"))["other-splits"]
    due = cli_json(*audit, "--due-by", "2026-01-01", status=1)
    assert reasons(due)["missing-cases"].startswith("160 of 200 due cases")


def test_an_unrun_split_whose_outcomes_are_sealed_is_missing_before_its_day():
    audit = easy_and_hard(resolves="2026-01-01")
    verdict = cli_json(*audit, "--due-by", "2025-12-31", status=1)
    assert "160 in a held-out split that the run skipped" in reasons(verdict)["missing-cases"]
    assert statuses(verdict, "complete") == ["proved"]
    assert statuses(cli_json(*audit, "--due-by", "2026-01-01", status=1), "complete") == ["unproved"]


def test_a_split_cannot_be_skipped_by_giving_its_questions_the_groups_of_others():
    cli("init")
    declare([row | {"group": n} for n, row in enumerate(SURE)], "--split", "easy")
    declare([row | {"group": n // 4} for n, row in enumerate(UNSURE)], "--split", "hard")
    predict("agent", SURE, "--split", "easy")
    reveal_and_score("--split", "easy")
    assert "missing-cases" in reasons(cli_json("verify", status=1))


def test_a_whole_split_cannot_be_dropped_as_given_away():
    audit = guarded()
    declare([row | {"group": n} for n, row in enumerate(SURE)], "--split", "easy", *CUSTODIAN)
    declare([row | {"group": n // 4} for n, row in enumerate(UNSURE)], "--split", "hard", *CUSTODIAN)
    predict("agent", SURE, "--split", "easy")
    reveal_and_score("--split", "easy", *CUSTODIAN)
    assert cli_json("void", "--given-away", "--split", "hard", "--reason", "it recurs")["voided"] == 160
    assert statuses(cli_json(*audit, status=1), "complete") == ["unproved"]
    assert list(reasons(cli_json("verify", status=1))) == ["missing-cases"]
    assert '"hard" (160 cases)' in in_every_view("other-splits", "--max-missing", 0.8)


def test_a_split_that_the_custodian_voided_need_not_be_run_but_is_missing():
    audit = easy_and_hard()
    cli("void", *ids(UNSURE), "--reason", "withdrawn by its authors", *CUSTODIAN)
    verdict = cli_json(*audit, status=1)
    assert statuses(verdict, "complete") == ["proved"]
    assert list(reasons(verdict)) == ["missing-cases"]
    assert reasons(verdict)["missing-cases"].endswith("160 voided before any run")
    assert '"hard" (160 cases)' in by_code(cli_json(*audit, "--max-missing", 0.8))["other-splits"]


def test_the_verdicts_worst_case_counts_the_voids_of_a_split_that_was_not_run():
    easy_and_hard()
    cli("void", *ids(UNSURE), "--reason", "withdrawn by its authors", *CUSTODIAN)
    assert f"for each case left out, it would be {0.8 + 0.2 * brier(SURE):.4f}." in cli("verify", status=1).stdout


def test_a_sealed_round_cannot_hide_as_pending():
    audit = easy_and_hard(resolves="2030-01-01")
    predict("agent", UNSURE, "--split", "hard")
    verdict = cli_json(*audit, "--due-by", "2026-01-01", status=1)
    assert statuses(verdict, "custody") == ["unproved"]
    assert reasons(verdict)["missing-cases"].endswith("160 still sealed")


def test_compare_names_a_split_on_which_the_run_was_abandoned():
    easy_and_hard()
    predict("agent", UNSURE[:-1], "--split", "hard")
    cli("close", "agent", "--abandon")
    assert '"agent" on "hard" (blind, abandoned, 159 predictions)' in in_every_view("other-runs", status=1)
    assert in_every_view("other-splits", status=1).endswith('"hard" (160 cases)')
    assert reasons(cli_json("verify", status=1))["missing-cases"].startswith("160 of 200 due cases")


def test_a_name_cannot_fake_the_primary_mark(study):
    cli("run", "first", "--agent", "uniform", "--primary")
    predict("lucky *", PREDICTIONS)
    reveal_and_score()
    assert [row.split()[0] for row in cli("compare").stdout.splitlines() if "blind *" in row] == ["first"]


def test_with_no_separate_custodian_a_split_declared_after_the_run_is_only_named():
    finished_study(SURE)
    declare(UNSURE, "--split", "hard")
    assert '"hard" (160 cases)' in by_code(cli_json("verify", "--require", "complete"))["other-splits"]
    assert 'leaves out the 160 held-out cases in "hard"' in cli("verify").stdout
