"""The next step that a refusal or `status` advises can be followed blindly."""

import re
import shlex

import pytest

from studies import CASES, Study, case, cli, cli_json

pytestmark = pytest.mark.slow


def test_after_a_reveal_nothing_advises_a_void_and_the_flag_voids_no_scored_case():
    study = Study.init()
    study.declare([*CASES, case("open")])
    study.run("mine", "uniform", primary=True)
    study.reveal(score=True)
    assert "void" not in cli("run", "late", "--agent", "uniform", status=1).stderr
    before = study.path.read_bytes()
    assert "Left alone 4 cases" in cli("void", "--given-away", "--reason", "to be blind").stderr
    assert study.path.read_bytes() == before


@pytest.fixture
def rounds():
    """The question of A comes again in the second round."""
    study = Study.init()
    study.declare([case("A", outcome=1, group="g")], split="one")
    study.declare([case("again", outcome=1, group="g"), case("new", outcome=0)], split="two")
    study.run("mine", "uniform", split="one")
    return study


def test_the_flag_spares_a_case_that_a_blind_run_has_answered(rounds):
    rounds.run("mine", "uniform", split="two")
    rounds.reveal(split="one")
    assert "void" not in cli("run", "late", "--agent", "uniform", "--split", "two", status=1).stderr
    assert cli_json("void", "--given-away", "--split", "two", "--reason", "recurs")["voided"] == 0


def test_where_a_void_is_advised_it_lets_the_run_start_and_costs_no_score(rounds):
    scores = rounds.reveal(split="one", score=True).details["scores"]
    words = ["run", "mine", "--agent", "uniform", "--split", "two"]
    (command,) = re.findall("`ledger (.*?)`", cli(*words, status=1).stderr)
    cli(*shlex.split(command))
    assert cli_json(*words)["mode"] == "blind"
    assert rounds.score().details["scores"][0]["value"] == scores[0]["value"]


def test_status_advises_every_blind_run_before_a_reveal_that_could_rule_it_out(rounds):
    assert rounds.status()["next"].endswith("ledger run NAME --agent SPEC --split two")


def test_status_does_not_advise_a_reveal_when_the_only_run_is_abandoned(study):
    study.run("u", "uniform", limit=1)
    study.close("u", abandon=True)
    assert "reveal" not in study.status()["next"]


def test_following_status_finishes_a_study(study):
    steps = [study.status()["next"]]
    for act in (lambda: study.run("u", "uniform", limit=1), lambda: study.close("u"), study.reveal, study.score):
        act()
        steps.append(study.status()["next"])
    assert [step.split()[1] for step in steps] == ["fetch", "run", "reveal", "score", "verify"]
