"""A mount that is given by a relative path."""

import shutil
from pathlib import Path

import pytest

from studies import CASES, Study, cli, cli_json, write

pytestmark = pytest.mark.slow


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
