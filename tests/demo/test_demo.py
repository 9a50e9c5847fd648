"""`ledger demo`."""

from pathlib import Path

import pytest

from studies import ROOT, Study, cli, write

pytestmark = pytest.mark.slow


def test_the_demo_makes_the_example_and_overwrites_nothing():
    example = ROOT / "ledger.db.example"
    demo = cli("demo", "here")
    assert "index times are assumed" in demo.stdout
    assert demo.stderr.endswith("`ledger verify --reproduce`.\n")
    made = Study.open("here/ledger.db")
    ours, theirs = made.replay(), Study.open(example).replay()
    assert [name for name in ours if ours[name] != theirs[name]] == ["origin", "root"]
    assert max(example.stat().st_size, made.path.stat().st_size) < 3_000_000
    before = made.path.read_bytes()
    cli("demo", "here")
    write("here/agents.py", "# mine\n")
    cli("demo", "here", status=2)
    assert (made.path.read_bytes(), Path("here/agents.py").read_text()) == (before, "# mine\n")
