"""Strata and clusters that flatter a score or narrow its interval."""

import math
from pathlib import Path

import pytest
from pytest import approx

from scenes import (
    CUSTODIAN,
    brier,
    by_code,
    declare,
    finished_study,
    guarded,
    in_every_view,
    is_sure,
    predict,
    reveal_and_score,
    two_hundred,
    warnings,
)
from studies import case, cli, cli_json

pytestmark = pytest.mark.slow

ROWS = two_hundred()
SURE = [row for row in ROWS if is_sure(row)]
UNSURE = [row for row in ROWS if not is_sure(row)]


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
    assert warnings() == set()
