"""`replay` tries metrics that the ledger does not pin, and never takes one for the plan's."""

from pathlib import Path

import pytest
from pytest import approx

from forgery import forge
from studies import Study, case, cli, write

PINNED = "plan.py:gap"
GAP = "def gap(prediction, outcome):\n    return abs(prediction - outcome)\n"


def squared(prediction, outcome):
    return (prediction - outcome) ** 2


@pytest.fixture
def scored():
    """The run "r" is off by 1, 2 and 9, and the plan caps the last at 6. It also has a binary case."""
    write("plan.py", GAP)
    study = Study.init(custom_metric=PINNED, worst=6)
    cases = [case(name, kind="custom", outcome=10, side=side) for name, side in zip("ABC", "xxy", strict=True)]
    study.declare([*cases, case("Z", kind="binary", outcome=1, side="x")], tag="side")
    rows = [{"id": name, "prediction": value} for name, value in zip("ABCZ", (11, 12, 19, 0.5), strict=True)]
    study.predict("r", rows)
    study.reveal(score=True, scorers=[PINNED])
    return study


def custom_rows(found, *fields):
    return [tuple(row[field] for field in fields) for row in found["scores"] if row["kind"] == "custom"]


def test_it_is_shown_beside_the_plans_metric_and_is_not_capped(scored):
    found = scored.replay(scorers=[squared, PINNED, squared], per_case=True)
    assert custom_rows(found, "metric", "value", "worst_case", "exploratory", "custom_metric") == [
        ("gap", 3, 3, False, True),
        ("squared", approx(86 / 3), None, True, True),
    ]
    assert [row["metric"] for row in found["scores"] if row["kind"] == "binary"] == ["brier"]
    assert [row["score"] for row in found["cases"] if row["exploratory"]] == [1, 4, 81]
    assert custom_rows(scored.replay(scorers=[squared], average_over="side"), "value") == [((2.5 + 81) / 2,)]


@pytest.mark.slow
def test_an_edited_copy_is_not_the_pinned_metric_and_confirms_nothing(scored):
    write("edited.py", GAP.replace("abs(prediction - outcome)", "0.1"))
    write("again.py", GAP.replace("abs(prediction - outcome)", "0.2"))

    def flatter(events):
        (score,) = [event["data"] for event in events if event["data"].get("metric") == "gap"]
        score["value"] = 0.1

    found = forge(scored, flatter).replay(scorers=["edited.py:gap", "again.py:gap"])
    assert custom_rows(found, "metric", "value", "exploratory") == [
        ("gap (not pinned)", approx(0.1), True),
        ("gap (not pinned) #2", approx(0.2), True),
    ]
    done = cli("replay", "--scorer", "edited.py:gap")
    assert "gap (not pinned) (custom) (exploratory)" in done.stdout
    assert 'is not the "gap" that the plan pins' in done.stderr
    assert "The plan's metric is not shown" in done.stderr
    with scored.refuses("scorer-mismatch", "Only `ledger replay`"):
        scored.compare(scorers=["edited.py:gap"])


def test_an_unanswered_case_leaves_the_run_without_a_value(scored):
    scored.predict("picky", [{"id": "A", "prediction": 10}, {"id": "B", "prediction": 11}], unblinded=True)
    scored.close("picky")
    found = scored.replay(scorers=[squared])
    assert custom_rows(found, "run", "value") == [("r", approx(86 / 3)), ("picky", None)]
    assert 'gives run "picky" no value: the run did not answer 1 case ("C")' in found["notes"][-1]
    assert custom_rows(scored.replay(scorers=[squared], by="side"), "tag", "value")[2:] == [("x", 0.5), ("y", None)]


@pytest.mark.parametrize(
    ("on_the_last", "reason"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: float("nan"), "ValueError: nan"), (lambda: None, "TypeError")],
)
def test_a_failure_of_the_metric_is_named_and_gives_no_number(scored, on_the_last, reason):
    found = scored.replay(scorers=[lambda prediction, outcome: on_the_last() if prediction == 19 else 1], per_case=True)
    assert custom_rows(found, "value", "stderr") == [(None, None)]
    assert [row["score"] for row in found["cases"] if row["kind"] == "custom"] == [1, 1, None]
    assert f'failed on 1 case ("C"), first with {reason}' in found["notes"][-1]


def test_with_no_custom_case_it_is_not_run(finished):
    write("other.py", f"{GAP}open('ran', 'w').close()\n")
    found = finished.replay(scorers=["other.py:gap"])
    assert [row["metric"] for row in found["scores"]] == ["brier"]
    assert '"other.py:gap" was not run. --scorer is for custom cases' in found["notes"][0]
    assert not Path("ran").exists()
