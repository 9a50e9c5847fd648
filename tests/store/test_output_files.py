"""Which files an output may replace."""

import os
import stat
from pathlib import Path

import pytest

from ledger import Ledger
from studies import cli, write

pytestmark = pytest.mark.slow

OUTPUTS = {
    "cases": ["export", "cases"],
    "cases as JSON Lines": ["export", "cases", "--format", "jsonl"],
    "scores": ["export", "scores"],
    "tables": ["export", "sqlite"],
    "report": ["report"],
    "attestation": ["attest", "r"],
    "copy": ["publish"],
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_an_output_replaces_only_an_earlier_one_of_its_kind_and_keeps_its_mode(finished, kind):
    words = OUTPUTS[kind]
    theirs = Path(write("theirs", "id,question,cutoff,outcome\nA,Will it?,2025-03-01,1\n"))
    assert "--force" in cli(*words, "-o", theirs, status=2).stderr
    assert theirs.read_text().startswith("id,question")
    theirs.chmod(0o640)
    cli(*words, "-o", theirs, "--force")
    cli(*words, "-o", theirs)
    assert stat.S_IMODE(theirs.stat().st_mode) == 0o640
    cli("export", "runs", "-o", theirs, status=2)


@pytest.mark.parametrize("kind", ["cases", "tables", "report", "attestation", "copy"])
def test_not_even_force_overwrites_a_ledger_or_a_keys_files(finished, kind):
    key = Path(os.environ["LEDGER_HOME"], "key.pem")
    Path("link").symlink_to(f"{key}.reveals")
    kept = {path: path.read_bytes() for path in (key, Path(f"{key}.reveals"), finished.path)}
    for path in (*kept, "link", "ledger.db-journal"):
        cli(*OUTPUTS[kind], "-o", path, "--force", status=2)
    assert {path: path.read_bytes() for path in kept} == kept


def test_a_copy_of_another_ledger_is_not_replaced(finished):
    Ledger.init("other.db").publish("public.db")
    cli("publish", "-o", "public.db", status=2)


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_an_export_from_which_cases_were_declared_keeps_its_outcomes(finished, name):
    finished.export("cases", name)
    before = Path(name).read_bytes()
    Ledger.init("second.db").declare(name)
    cli("export", "cases", "-o", name, "--db", "second.db", status=2)
    assert Path(name).read_bytes() == before
