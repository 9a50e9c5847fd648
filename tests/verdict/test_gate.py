"""Release checks, and the ways of picking that they do not reward."""

import pytest
from pytest import approx

from ledger import Policy
from studies import BRIER, CASES, PREDICTIONS, Study, case, cli, cli_json, write

pytestmark = pytest.mark.slow


def gate(study, *allow, run="r", **demands):
    study.score()
    return study.verify(Policy(run=run, allow=allow, **demands)).gate


def value(study, *allow, **demands):
    return gate(study, *allow, **demands)["scores"][0]["value"]


def unsealed(**last):
    study = Study.init()
    study.declare([*map(case, "ABC"), case("D", **last)])
    study.predict("r", PREDICTIONS)
    return study


def test_a_gate_passes_and_fails_by_the_score(finished):
    assert cli_json("verify", "--run", "r", "--max-score", 0.12, "--min-coverage", 1)["gate"]["scores"][0][
        "value"
    ] == approx(BRIER)
    assert "gate-failed" in cli("verify", "--run", "r", "--max-score", 0.11, status=1).stdout
    cli("verify", "--run", "absent", status=1)
    for usage in (["--max-score", 1], ["--run", "r", "--max-score", "nan"], ["--require", "all"], ["--due-by", "soon"]):
        cli("verify", *usage, status=2)


def test_a_claim_with_nothing_to_check_is_unproved(study):
    assert [name for name, claim in study.verify().claims.items() if claim.status == "proved"] == ["integrity"]
    cli("verify", "--require", "order", status=1)
    cli("verify", "--strict")
    study.finish()
    cli("verify", "--require", "order", "--require", "complete", "--strict")


def test_a_late_void_counts_as_the_worst(finished):
    finished.void("D", reason="it went badly")
    assert (value(finished), value(finished, "late-voids")) == approx((1.21 / 4, 0.07))
    assert finished.claim("complete") == "unproved"


def test_an_early_void_does_not_count(study):
    study.void("D", reason="ambiguous")
    (figures,) = gate(study.finish())["scores"]
    assert (figures["value"], figures["coverage"], study.claim("complete")) == (approx(0.07), 1, "proved")


def test_revealing_only_the_good_ones_gains_nothing():
    study = unsealed()
    study.reveal(CASES[:2])
    assert (value(study), value(study, "unresolved")) == approx((2.05 / 4, 0.025))
    assert study.claim("complete") == "unproved"


def test_cases_scheduled_later_are_pending():
    study, due = unsealed(resolves="2026-01-01"), {"due_by": "2025-12-31"}
    study.reveal(CASES[:3])
    assert (value(study, **due), gate(study, **due)["scores"][0]["coverage"]) == approx((0.07, 1))
    assert (study.claim("complete", Policy(**due)), study.claim("complete", Policy(due_by="2026-01-01"))) == (
        "proved",
        "unproved",
    )
    study.reveal([{"id": "D", "outcome": 0.5}])  # a perfect score, revealed before it is due
    assert value(study, **due) == approx(0.07)


def test_a_correction_cannot_help(finished):
    finished.correct([{"id": "A", "outcome": 0}, {"id": "D", "outcome": 0.5}], reason="second thoughts")
    assert (value(finished), value(finished, "corrections")) == approx((1.26 / 4, 1.01 / 4))
    finished.correct([{"id": "C", "outcome": None}], reason="withdrawn")
    assert value(finished, due_by="2025-01-01") is None
    assert value(finished) == approx(2.1 / 4)


def test_coverage_counts_skipped_cases(study):
    study.predict("r", PREDICTIONS[:3])
    study.reveal(close_runs=True)
    assert [gate(study, min_coverage=share)["passed"] for share in (None, 0.75, 0.76)] == [True, True, False]


def test_only_the_primary_of_several_blind_runs_passes(study):
    study.run("lucky", lambda brief: 0.5)
    study.predict("r", PREDICTIONS)
    study.predict("r", PREDICTIONS, primary=True)
    study.reveal()
    assert [gate(study, run=run)["passed"] for run in ("r", "lucky")] == [True, False]
    assert gate(study, "not-primary", run="lucky")["passed"]


def test_an_abandoned_run_is_still_a_rival(study):
    study.run("first", lambda brief: 0.5, limit=1)
    study.close("first", abandon=True)
    study.finish()
    assert [row["run"] for row in study.compare()["leaderboard"]] == ["r"]
    assert not gate(study)["passed"]
    assert gate(study, "not-primary")["passed"]
    assert [row["state"] for row in study.audit()["runs"]] == ["abandoned", "closed"]


def test_copying_the_cases_to_a_second_split_gives_no_second_chance(study):
    study.declare([row | {"id": row["id"] * 2} for row in CASES], split="again")
    study.predict("r", PREDICTIONS, split="test", primary=True)
    study.run("other", lambda brief: 0.5, split="again", primary=True)
    study.reveal(split="test")
    assert not gate(study)["passed"]
    assert gate(study, "not-primary")["passed"]


@pytest.mark.parametrize("lift", ["unblinded", "any-split", "stale"])
def test_only_a_blind_current_held_out_score_passes(lift):
    study, split = Study.init(), "dev" if lift == "any-split" else "test"
    study.declare(CASES, split=split)
    study.predict("r", PREDICTIONS, split=split, unblinded=lift == "unblinded")
    study.score()
    study.reveal(split=split)
    if lift != "stale":
        study.score()
    assert [study.verify(Policy(run="r", allow=allow)).ok for allow in ([], [lift])] == [False, True]


def test_settings_come_from_pyproject(finished):
    demands = '[tool.ledger.verify]\nrequire = ["signer"]\nrun = "r"\nmax-score = 0.01\n'
    write("pyproject.toml", demands)
    done = cli("verify", "--require", "order", status=1)
    assert "gate-failed" in done.stdout
    assert "claim-unproved" in done.stdout
    assert "pyproject.toml" in done.stderr
    assert "gate-failed" not in cli("verify", "--max-score", 0.5, status=1).stdout
    cli("verify", "--no-config")
    write("pyproject.toml", f"{demands}due-by = 2025-01-01\n")
    assert "no case is due" in cli("verify", "--config", "pyproject.toml", status=1).stdout
    for setting in ('scorer = "evil.py:f"', 'remember = "x"', "max-scor = 1", 'strict = "no"', "require = 3"):
        write("pyproject.toml", f"[tool.ledger.verify]\n{setting}\n")
        cli("verify", status=2)
        cli("verify", "--config", "pyproject.toml", status=2)


@pytest.mark.parametrize("table", ["tool.ledger", "tool.ledger.verfy", "tool.eval-ledger.verify", "tool.eval_ledger"])
def test_settings_in_another_table_do_not_turn_the_gate_off(finished, table):
    write("pyproject.toml", f'[{table}]\nrun = "r"\nmax-score = 0.01\n')
    assert "[tool.ledger.verify]" in cli("verify", status=2).stderr


def test_one_run_cannot_pick_between_two_copies_of_its_cases(study):
    study.declare([row | {"id": row["id"] * 2} for row in CASES], split="again")
    study.predict("r", PREDICTIONS, split="test")
    study.predict(
        "r", [{"id": row["id"] * 2, "probability": 1 - row["probability"]} for row in PREDICTIONS], split="again"
    )
    for split in ("test", "again"):
        study.reveal(split=split)
    assert not gate(study, split="test", max_score=0.2)["passed"]
    assert [gate(study, max_score=most)["passed"] for most in (0.2, 0.6)] == [False, True]


def test_early_reveals_do_not_raise_the_coverage():
    study = Study.init()
    study.declare([case("A"), case("B"), case("C", resolves="2027-01-01"), case("D", resolves="2027-01-01")])
    study.predict("r", PREDICTIONS[1:])
    study.reveal(CASES, close_runs=True)
    assert gate(study, due_by="2026-01-01")["scores"][0]["coverage"] == 0.5


def test_a_study_in_which_nothing_is_due_is_not_complete():
    study = unsealed()
    study.score()
    assert study.claim("complete", Policy(due_by="2000-01-01")) == "unproved"


def test_allowing_unresolved_cases_does_not_allow_withdrawals(finished):
    finished.correct([{"id": name, "outcome": None} for name in "CD"], reason="they went badly")
    values = value(finished), value(finished, "unresolved"), value(finished, "unresolved", "corrections")
    assert values == approx((2.05 / 4, BRIER, 0.025))


def test_a_gate_names_the_splits_that_it_passes_over(finished):
    assert "leaves out" not in cli("verify", "--run", "r").stdout
    finished.declare([case("E", split="other", outcome=0)])
    finished.run("unlucky", "uniform", split="other")
    assert 'the score leaves out the 1 held-out case in "other"' in cli("verify", "--run", "r").stdout


def test_an_agent_that_took_on_a_split_under_another_name_fails_the_gate(study):
    agent = write("agent.py", "def agent(brief):\n    return 0.3\n") + ":agent"
    study.run("r", agent)
    study.reveal()
    study.declare([case("E", split="other", outcome=1)])
    study.run("unlucky", agent, split="other")
    study.reveal(split="other")
    (problem,) = gate(study, max_score=0.3)["problems"]
    assert "1 in a held-out split that the run skipped" in problem
    assert gate(study, max_score=0.3, split="test")["passed"]
