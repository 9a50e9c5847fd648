"""Cases that give their outcomes away, and outcomes that were known too early."""

import pytest

from scenes import (
    CUSTODIAN,
    by_code,
    declare,
    finished_study,
    guarded,
    in_every_view,
    predict,
    reasons,
    reveal_and_score,
    two_hundred,
    warnings,
)
from studies import CASES, PREDICTIONS, case, cli, cli_json

pytestmark = pytest.mark.slow

ROWS = two_hundred()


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
    message = in_every_view("outcome-shown", status=1)
    assert message.startswith('200 cases with an outcome that the column "hint" gives away')
    assert reasons(cli_json("verify", status=1)) == {"outcome-shown": message}


def test_a_leak_in_one_round_is_not_diluted_by_the_others():
    cli("init")
    for split, rows, column in (("one", ROWS[:100], "probability"), ("two", ROWS[100:], "outcome")):
        declare([row | {"hint": row[column]} for row in rows], "--show", "hint", "--split", split)
        predict("agent", rows, "--split", split)
        reveal_and_score("--split", split)
    assert reasons(cli_json("verify", status=1))["outcome-shown"].startswith("100 cases")
    assert "outcome-shown" not in by_code(cli_json("compare", "--split", "one"))


def test_a_tag_that_is_the_outcome_is_found_once_a_baseline_reads_it():
    finished_study([row | {"price": row["outcome"]} for row in ROWS], "--tag", "price")
    assert "outcome-shown" not in warnings()
    cli("run", "market", "--agent", "column:price", "--unblinded")
    assert "outcome-shown" in by_code(cli_json("audit"))
    assert "outcome-shown" in reasons(cli_json("verify", "--run", "market", "--allow", "unblinded", status=1))
    assert "outcome-shown" not in warnings()  # "agent" did not read it


def test_a_plan_that_makes_the_custodian_publish_the_result_is_found():
    guarded("--average-over", "winner")
    said = declare([row | {"winner": ["away", "home"][row["outcome"]]} for row in ROWS], *CUSTODIAN).stderr
    assert 'Kept the column "winner"' in said
    assert 'the tag "winner" gives the outcome away' in said
    predict("agent", ROWS)
    reveal_and_score(*CUSTODIAN)
    assert '"winner"' in in_every_view("outcome-shown", status=1)
    assert list(reasons(cli_json("verify", status=1))) == ["outcome-shown"]


def test_cases_declared_in_order_of_outcome_are_found():
    cli("init")
    rows = [case(f"c{n}", outcome=["no", "yes"][n % 2], probability=0.5) for n in range(40)]
    for outcome in ("yes", "no"):
        assert "gives the sealed outcomes away" in declare(rows, "--where", f"outcome={outcome}").stderr
    predict("agent", rows)
    reveal_and_score()
    assert "order in which the cases were declared" in in_every_view("outcome-shown", status=1)
    assert "outcome-shown" in reasons(cli_json("verify", status=1))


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
    assert "group-across-clusters" not in by_code(cli_json("audit"))


@pytest.mark.parametrize(("resolves", "is_later"), [("2025-03-01", False), ("2025-03-02", True)])
def test_tuning_on_a_held_out_split_that_resolves_later_is_noted(study, resolves, is_later):
    declare([case("E", cutoff="2025-02-01", resolves=resolves, outcome=1)], "--split", "val")
    predict("agent", [{"id": "E", "probability": 0.5}], "--split", "val")
    cli("reveal", "--split", "val")
    predict("agent", PREDICTIONS, "--split", "test")
    assert ("later-outcomes-seen" in by_code(reveal_and_score("--split", "test"))) == is_later
