"""Advice can be followed blindly, and no output or missing key costs anything."""

import os
import re
import resource
import shlex
import shutil
import stat
from pathlib import Path

import pytest

from ledger import Ledger
from studies import CASES, Study, case, cli, cli_json, write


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


@pytest.mark.parametrize("words", [["run", "u", "--agent", "uniform"], ["reveal"], ["init"]])
def test_a_missing_key_is_named_and_none_is_made(study, monkeypatch, tmp_path, words):
    needed = study.status()["creator"]
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "new machine"))
    said = cli(*words, status=3).stderr
    assert str(tmp_path / "new machine/key.pem") in said
    assert needed in said
    assert "grant" not in said
    assert not (tmp_path / "new machine").exists()


def test_a_key_is_made_when_asked_to_show_one_and_a_wrong_one_is_named(study, monkeypatch, tmp_path):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "new"))
    assert cli("key", "show").stdout == cli("key", "show").stdout
    said = cli("run", "u", "--agent", "uniform", status=1).stderr
    assert str(tmp_path / "new/key.pem") in said
    assert study.status()["creator"] in said


@pytest.mark.parametrize("how", [[], ["--gateway"], ["--sandbox"]])
def test_too_many_open_files_says_so_and_the_run_can_go_on(request, how):
    if "--sandbox" in how:
        request.getfixturevalue("bubblewrap")
    study = Study.init()
    study.declare([case(f"c{number}") for number in range(24)])
    words = ["run", "r", "--agent", f"cmd:sh {write('slow.sh', 'sleep 1; echo 0.5')}", *how, "--concurrency", 24]

    def with_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))

    said = cli(*words, status=3, preexec_fn=with_few_files).stderr
    assert "Lower --concurrency" in said
    assert "bubblewrap" not in said
    assert cli_json(*words)["closed"]


@pytest.mark.parametrize("agent", ["cmd:sh agent.sh", "cmd:weights/bin/guess"])
def test_a_run_with_a_relative_mount_resumes_after_its_folder_has_moved(bubblewrap, monkeypatch, tmp_path, agent):
    Path("before/weights/bin").mkdir(parents=True)
    monkeypatch.chdir("before")
    Study.init().declare(CASES)
    write("weights/guess.txt", "0.75")
    write("agent.sh", "cat weights/guess.txt")
    Path(write("weights/bin/guess", "#!/bin/sh\ncat weights/guess.txt")).chmod(0o755)
    words = ["run", "r", "--agent", agent, "--sandbox", "--mount", "weights"]
    cli(*words, "--limit", 2)
    monkeypatch.chdir(shutil.move(tmp_path / "before", tmp_path / "after"))
    assert cli_json(*words)["committed"] == 2
    assert cli_json("reproduce", "r", "--mount", "weights")["matched"] == 4


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_an_export_from_which_cases_were_declared_keeps_its_outcomes(finished, name):
    finished.export("cases", name)
    before = Path(name).read_bytes()
    Ledger.init("second.db").declare(name)
    cli("export", "cases", "-o", name, "--db", "second.db", status=2)
    assert Path(name).read_bytes() == before
