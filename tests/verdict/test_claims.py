"""Runs and settings that must not get a claim proved, or not without saying so."""

from pathlib import Path

import pytest

from authorities import Tsa
from scenes import (
    CUSTODIAN,
    by_code,
    declare,
    guarded,
    in_every_view,
    is_sure,
    predict,
    reveal_and_score,
    statuses,
    two_hundred,
)
from studies import CASES, PREDICTIONS, case, cli, cli_json, write

pytestmark = pytest.mark.slow

ROWS = two_hundred()
SURE = [row for row in ROWS if is_sure(row)]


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
    assert '"oracle"' in in_every_view("unblinded-run", about_subject=False)
    for command in ("verify", "audit"):
        about_it = cli_json(command, "--run", "oracle", "--allow", "unblinded")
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
    predict("rival", [row | {"probability": 0.5} for row in PREDICTIONS], "--split", "test")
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

    assert file in cli("verify", status=2).stderr
    verdict = cli_json("verify", "--config", file, "--require", "signer", "--require", "custody")
    assert verdict["settings"] == {"file": file, "names": ["trust", "trust-custodian", "max-missing", "ignore"]}
    assert naming_it(verdict) == ["complete", "signer", "custody"]
    assert naming_it(cli_json(*audit, "--config", file, "--trust", creator)) == ["complete"]
    assert cli_json("verify", "--no-config")["settings"] is None
