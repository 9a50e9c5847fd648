"""`ledger pack`, which needs no ledger."""

import json
import os
from hashlib import sha256
from pathlib import Path

import pytest

from ledger import Ledger, LedgerError
from providers import agent_program
from studies import cli, write
from wheels import script

HALF = "def f(brief):\n    return 0.5\n"
TOKEN = "correct-horse-battery-staple"


def refused(match, *arguments, **options):
    with pytest.raises(LedgerError, match=match):
        Ledger.pack(*arguments, "a.bundle", **options)
    assert not Path("a.bundle").exists()


def test_the_same_input_gives_the_same_bytes_in_another_folder_on_another_day(index, bubblewrap, monkeypatch):
    index.add("tiny", "1")
    printed = []
    for folder, day in (("one", 0), ("two", 86_400)):
        Path(folder, "data").mkdir(parents=True)
        with monkeypatch.context() as inside:
            inside.chdir(folder)
            write("a.py", script("tiny", body="import tiny\ndef f(brief, config):\n    return config['p']\n"))
            os.utime(write("data/x.txt", "x"), (day, day))
            printed.append(cli("pack", "--agent", "a.py:f", "--include", "data", "--config", '{"p": 0.5}', "-o", "a.b"))
    packed = Path("one/a.b").read_bytes()
    assert packed == Path("two/a.b").read_bytes()
    assert sha256(packed).hexdigest() in printed[0].stdout
    assert "It answered a sample case." in printed[0].stderr
    assert [(pin["name"], pin["version"]) for pin in json.loads(packed)["packages"]["pins"]] == [("tiny", "1")]
    assert sorted(path.name for path in Path("one").iterdir()) == ["a.b", "a.py", "data"]
    assert not os.listdir(os.environ["LEDGER_HOME"])


def test_a_package_that_is_installed_here_but_not_declared_is_found_out(index, bubblewrap):
    refused("No module named 'numpy'.*Declare a package", f"{write('a.py', 'import numpy' + chr(10) + HALF)}:f")
    refused("No module named 'numpy'", f"{write('b.py', 'def f(brief): import numpy')}:f")


def test_a_config_that_the_function_ignores_is_refused(index, bubblewrap):
    refused("no parameter `config`", f"{write('a.py', HALF)}:f", config={"a": 1})


def test_a_failed_sample_only_warns_and_no_model_is_called(index, bubblewrap, provider):
    server = provider()
    write("a.py", "def f(brief):\n    return brief.context['price']\n")
    assert "KeyError" in Ledger.pack("a.py:f", "a.bundle").notes[0]
    assert "as far as a model call" in Ledger.pack(agent_program("ask('Well?')"), "a.bundle").notes[0]
    assert server.requests == []


@pytest.mark.parametrize("place", ["file", "config", "command", "dotenv"])
def test_a_secret_is_not_handed_in(place, index, monkeypatch):
    monkeypatch.setenv("NEWS_API_KEY", TOKEN)
    write("a.py", HALF + (f"KEY = {TOKEN!r}" if place == "file" else ""))
    options = {"config": {"config": {"api_key": TOKEN}}, "dotenv": {"include": write(".env", "A=1")}}.get(place, {})
    refused("which the referee would get", f"cmd:echo {TOKEN}" if place == "command" else "a.py:f", **options)


def test_with_no_sandbox_it_packs_and_says_so(index, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = Ledger.pack(f"{write('a.py', HALF)}:f", "a.bundle")
    assert not result.details["tried"]
    assert result.notes[0].startswith("Warning: the agent was packed without being tried")
    assert sha256(Path("a.bundle").read_bytes()).hexdigest() == result.details["sha256"]


def test_it_replaces_only_an_earlier_entry(index, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write("a.py", HALF)
    with pytest.raises(LedgerError, match="among the agent's own files"):
        Ledger.pack("a.py:f", "a.py", force=True)
    with pytest.raises(LedgerError, match="no earlier output"):
        Ledger.pack("a.py:f", write("notes.txt", "Keep me."))
    assert Ledger.pack("a.py:f", "a.bundle").details == Ledger.pack("a.py:f", "a.bundle").details


@pytest.mark.parametrize("agent", ["openai:gpt-4o", "uniform", "bundle:b"])
def test_only_code_can_be_packed(agent):
    refused("only code can be packed", agent)
