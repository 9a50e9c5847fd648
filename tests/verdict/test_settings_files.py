"""A pyproject.toml that the auditor did not name can only add demands."""

from pathlib import Path

import pytest

from ledger import Ledger
from studies import PREDICTIONS, case, cli, cli_json, write

pytestmark = pytest.mark.slow


def settings(*lines, name="pyproject.toml"):
    return write(name, "\n".join(["[tool.ledger.verify]", *lines, ""]))


@pytest.mark.parametrize(
    "line",
    [
        'trust = ["KEY"]',
        'trust-custodian = ["KEY"]',
        'checkpoint = "checkpoint.txt"',
        'tsa-root = "root.pem"',
        'witness-key = "w"',
        'allow = ["unblinded"]',
        'ignore = ["outcome-shown"]',
        "max-missing = 1",
        "due-by = 2001-01-01",
        "integrity-only = true",
        'split = "test"',
        "margin = 1",
        'attestation = "score.json"',
    ],
)
def test_a_file_that_trusts_or_relaxes_is_refused(finished, line, monkeypatch):
    settings(line.replace("KEY", Ledger.public_key()))
    Path("below").mkdir()
    monkeypatch.chdir("below")
    said = cli("verify", finished.path, status=2).stderr
    assert f'sets "{line.partition(" ")[0]}"' in said
    assert "--config FILE" in said
    assert "--no-config" in said
    assert cli_json("verify", finished.path, "--no-config")["settings"] is None


def test_demands_are_added(finished):
    settings('run = "r"', "max-score = 0.01", "strict = true", 'require = ["order"]', "allow = []")
    assert "above 0.01" in cli_json("verify", status=1)["gate"]["problems"][0]


def test_a_named_file_may_trust_and_relax(finished):
    finished.void("A", reason="annulled")
    name = settings(f'trust = ["{Ledger.public_key()}"]', "max-missing = 0.5", name="mine.toml")
    found = cli_json("verify", "--config", name)
    assert found["claims"]["signer"]["status"] == "proved"
    assert [reason["code"] for reason in found["verdict"]["waived"]] == ["missing-cases"]


def test_a_named_file_must_hold_settings(finished):
    assert "cannot read" in cli("verify", "--config", "absent.toml", status=2).stderr
    assert "has no settings" in cli("verify", "--config", write("empty.toml", ""), status=2).stderr
    cli("verify", "--config", settings("strict = true"), "--no-config", status=2)


def test_a_file_cannot_excuse_a_rival_by_calling_it_the_old_run(study):
    study.predict("unlucky", PREDICTIONS)
    study.predict("lucky", PREDICTIONS)
    study.reveal(score=True)
    name = settings('run = "lucky"', 'not-worse-than = "unlucky"', "margin = 1")
    assert [reason["code"] for reason in cli_json("verify", status=1)["verdict"]["reasons"]] == ["not-primary"]
    cli("verify", "--config", name)


def test_a_file_cannot_turn_the_verdict_to_another_run(finished):
    finished.declare([case("E", outcome=1)], split="next")
    late = {"id": "E", "probability": 1, "made_at": "2025-05-01T00:00:00Z"}
    finished.predict("late", [late], split="next", primary=True)
    finished.reveal(split="next", score=True)
    cli("verify", status=1)
    name = settings('run = "r"')
    assert 'though the verdict is about "late"' in cli("verify", status=2).stderr
    cli("verify", "--config", name)
