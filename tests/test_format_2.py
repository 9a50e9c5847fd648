"""What the format-2 release stored opens whole, and can be finished. fixtures/format-2/make.py says how each began."""

import shutil

import pytest
from pytest import approx

import independent_verifier
from providers import saying
from studies import ROOT, Study, cli, cli_json

FIXTURES = ROOT / "tests/fixtures/format-2"
SANDBOXED = ("--sandbox", "--include", "wording.py")


@pytest.fixture(autouse=True)
def files(isolated, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("LEDGER_KEY", shutil.copy(FIXTURES.parent / "creator.pem", tmp_path))


@pytest.mark.parametrize("name", ["sandboxed.db", "unfetched.db", "numeric.db", "leaky.db"])
def test_each_ledger_verifies(name):
    assert cli_json("verify", name)["ok"]
    assert independent_verifier.verify(name)["integrity"]


def test_the_attestation_is_confirmed_by_the_ledger_and_by_its_published_copy():
    for name in ("numeric.db", "public.db"):
        assert "is confirmed" in cli("verify", name, "--attestation", "score.json", "--allow", "withheld").stdout


@pytest.mark.parametrize(("db", "run", "matched"), [("sandboxed", "guesser", 4), ("unfetched", "counter", 2)])
def test_sandboxed_runs_reproduce(bubblewrap, db, run, matched):
    assert cli_json("reproduce", run, "--db", f"{db}.db")["matched"] == matched


def test_a_half_done_sandboxed_run_buys_only_what_it_lacks_and_reproduces(bubblewrap, provider):
    server = provider(lambda request: saying(request, "0.4"))
    resumed = cli_json("run", "half", "--agent", "agent.py:forecast", *SANDBOXED, "--db", "sandboxed.db")
    assert resumed["closed"]
    assert len(server.requests) == 1 + 2 + 2
    rows = Study.open("sandboxed.db").rows("predictions")
    assert {row["case_id"]: row["probability"] for row in rows if row["run"] == "half"} == approx(
        {"A": 0.9, "B": 0.3, "C": 0.4, "D": 0.4}
    )
    assert cli_json("reproduce", "half", "--db", "sandboxed.db")["matched"] == 4
