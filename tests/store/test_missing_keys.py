"""A key that is missing, or is not the ledger's."""

import pytest

from studies import cli


@pytest.mark.parametrize("words", [["run", "u", "--agent", "uniform"], ["reveal"], ["init"]])
def test_a_missing_key_is_named_and_none_is_made(study, monkeypatch, tmp_path, words):
    needed = study.status()["creator"]
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "new machine"))
    said = cli(*words, status=3).stderr
    assert str(tmp_path / "new machine/key.pem") in said
    assert needed in said
    assert "grant" not in said
    assert not (tmp_path / "new machine").exists()


@pytest.mark.slow
def test_a_key_is_made_when_asked_to_show_one_and_a_wrong_one_is_named(study, monkeypatch, tmp_path):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "new"))
    assert cli("key", "show").stdout == cli("key", "show").stdout
    said = cli("run", "u", "--agent", "uniform", status=1).stderr
    assert str(tmp_path / "new/key.pem") in said
    assert study.status()["creator"] in said
