"""Codex CLI, Claude Code and OpenCode from npm, started by the manual's scripts, in the sandbox.

The models are stand-ins. Outside these tests, the same versions have also run with their shells and a stream of 330 s,
as has Node 20's `fetch` with that stream. So have Codex CLI and Claude Code with a subagent, and Codex CLI with code
mode and compaction.

A program's prompts change with each version, so a reproduction needs the same one. A case does not reproduce if its
model ran a command whose output varies, such as `date` or `ls -l`.
"""

import platform
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from outside_programs import need
from searching_model import searching_model
from studies import CORPUS, ROOT, jsonl, write

pytestmark = [pytest.mark.peer, pytest.mark.usefixtures("bubblewrap")]

PACKAGES = ["@openai/codex@0.177.4", "@anthropic-ai/claude-code@2.1.358", "opencode-ai@1.19.5"]


@pytest.fixture(scope="module")
def mounts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coding-agents")
    subprocess.run([need("npm"), "install", "--global", "--prefix", folder, *PACKAGES], check=True)
    node = Path(need("node")).resolve()
    return [folder] if node.is_relative_to("/usr") else [folder, node.parent.parent]


@pytest.mark.parametrize(
    ("name", "today"),
    [
        ("codex.sh", "<current_date>2025-03-01<"),
        ("claude.sh", "Today's date is 2025-03-01"),
        ("opencode.sh", "Today's date: Sat Mar 01 2025"),
    ],
)
def test_it_answers_with_an_mcp_search_on_the_cutoff_day_and_reproduces(study, provider, mounts, name, today):
    script = (ROOT / f"docs/examples/coding-agents/{name}").read_text()
    server = provider(searching_model)
    source = f"corpus:{jsonl('corpus.jsonl', CORPUS)}"
    result = study.run("r", f"cmd:sh {write(name, script)}", sandbox=True, mount=mounts, source=source, limit=1)
    assert [data["probability"] for data in study.answers().values()] == [0.25], study.data("prediction.failed")
    assert not any("refused" in note or "real date" in note for note in result.notes)
    assert "cost" in study.answers()["A"]["usage"]

    sent = b"".join(request.raw for request in server.requests).decode()
    assert "It may happen soon" in sent
    assert "did happen" not in sent
    assert today in sent
    assert f"{datetime.now(UTC):%Y-%m-%d}" not in sent  # so the day of a reproduction cannot matter
    assert platform.release() not in sent  # nor its machine's kernel

    server.stop()
    assert study.reproduce("r", mount=mounts).counts == {"matched": 1, "differed": 0, "diverged": 0}
