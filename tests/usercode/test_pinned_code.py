"""What a run pins of its agent: the file, the modules that it imports, its included files and a partial's data."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sample_agents import Message, Plain, weighted
from studies import cli, cli_json, probabilities, write

pytestmark = pytest.mark.slow


def test_an_edited_agent_cannot_resume(study):
    write("agent.py", "import os\ndef agent(brief):\n    print(os.system('echo noise'))\n    return 0.5\n")
    assert cli_json("run", "r", "--agent", "agent.py:agent", "--limit", 1)["committed"] == 1
    write("agent.py", "def agent(brief):\n    return 0.6\n")
    assert "run-changed" in cli("run", "r", "--agent", "agent.py:agent", status=1).stderr


@pytest.fixture
def project(study):
    """An agent with a module at its top, and a package that it imports only inside its function."""
    Path("src/helpers").mkdir(parents=True)
    write("src/prompts.py", "GUESS = 0.3\n")
    write("src/unused.py", "")
    write("src/helpers/__init__.py", "")
    write("src/helpers/maths.py", "from . import constants\ndef scaled(p):\n    return p * constants.ONE\n")
    write("src/helpers/constants.py", "ONE = 1\n")
    body = "def f(brief):\n    from helpers.maths import scaled\n    return scaled(prompts.GUESS)\n"
    write("src/agent.py", f"import json, httpx, prompts\n{body}if __name__ == '__main__':\n    print(f(None))\n")
    return study


KINDS = {
    "function": ["--agent", "src/agent.py:f"],
    "gateway": ["--agent", "src/agent.py:f", "--gateway"],
    "program": ["--agent", f"cmd:{sys.executable} src/agent.py"],
}
MODULES = ["helpers/__init__.py", "helpers/constants.py", "helpers/maths.py", "prompts.py"]


def pinned_files(study):
    return list(study.data("run.started")[-1]["agent"].get("files", {}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_names_the_imported_module_that_differs(project, kind):
    cli("run", "r", *KINDS[kind], "--limit", 1)
    assert pinned_files(project) == MODULES
    write("src/helpers/constants.py", "ONE = 2.0\n")
    assert "helpers/constants.py" in cli("run", "r", *KINDS[kind], status=1).stderr
    Path("src/helpers/constants.py").write_bytes(b"ONE = 1\r\n")
    write("src/unused.py", "# edited\n")
    assert cli_json("run", "r", *KINDS[kind], "--limit", 1)["committed"] == 1


def test_a_resume_names_the_file_of_a_bundle_that_differs(project, bubblewrap):
    words = ["run", "r", "--agent", "src/agent.py:f", "--sandbox", "--include", "src"]
    cli(*words, "--limit", 0)
    write("src/prompts.py", "GUESS = 0.45\n")
    assert "It differs in the file src/prompts.py." in cli(*words, status=1).stderr.replace('"', "")


def test_the_gate_names_the_imported_module_that_differs(project):
    cli("run", "r", *KINDS["function"])
    cli("reveal", "--score")
    shutil.copytree("src", "elsewhere")
    gate = ["verify", "--run", "r", "--agent-file", "elsewhere/agent.py"]
    assert "was not pinned" not in cli(*gate).stdout
    write("elsewhere/prompts.py", "raise SystemExit\n")
    assert "elsewhere/prompts.py" in cli(*gate, status=1).stdout


def test_a_module_of_a_package_is_pinned_with_what_it_reaches(study):
    Path("pkg/styles").mkdir(parents=True)
    write("pkg/__init__.py", "")
    write("pkg/styles/short.py", "GUESS = 0.3\n")
    write("pkg/shared.py", "")
    body = "def f(brief, config):\n    return import_module(f\"pkg.styles.{config['style']}\").GUESS\n"
    write("pkg/agent.py", f"from importlib import import_module\nfrom . import shared\n{body}")
    cli("run", "r", "--agent", "pkg.agent:f", "--config", '{"style": "short"}')
    assert pinned_files(study) == ["__init__.py", "shared.py", "styles/short.py"]


def test_a_module_that_is_found_through_the_agents_own_path_is_pinned(study):
    Path("lib").mkdir()
    Path("agents").mkdir()
    write("lib/wording_of_ours.py", "GUESS = 0.3\n")
    write(
        "agents/a.py",
        "import sys\nsys.path.append('lib')\nfrom wording_of_ours import GUESS\nf = lambda brief: GUESS\n",
    )
    cli("run", "r", "--agent", "agents/a.py:f")
    assert pinned_files(study) == ["../lib/wording_of_ours.py"]


@pytest.mark.parametrize("agent", [["reader.py:f"], ["cmd:sh reader.sh"], ["cmd:sh reader.sh", "--gateway"]])
def test_an_included_file_is_pinned_without_the_sandbox(study, agent):
    Path("texts").mkdir()
    write("texts/guess.txt", "0.3")
    write("reader.py", "def f(brief):\n    return float(open('texts/guess.txt').read())\n")
    write("reader.sh", "cat texts/guess.txt")
    words = ["run", "r", "--agent", *agent, "--include", "texts"]
    assert cli_json(*words, "--limit", 1)["committed"] == 1
    write("texts/guess.txt", "0.4")
    assert "texts/guess.txt" in cli(*words, status=1).stderr
    cli("run", "other", "--agent", *agent, "--include", ".", status=2)  # which holds the ledger


@pytest.mark.parametrize("kind", ["gateway", "program"])
def test_an_edit_in_mid_run_stops_it_and_no_answer_of_the_edited_agent_counts(project, kind):
    counted = "import os\nif os.path.exists(MARK):\n    open(__file__, 'w').write('GUESS = 0.95')\n"
    write("src/prompts.py", f"MARK = {str(Path('mark').absolute())!r}\n{counted}GUESS = 0.3\n")
    write("src/helpers/constants.py", "import prompts\nopen(prompts.MARK, 'w').close()\nONE = 1\n")
    said = cli("run", "r", *KINDS[kind], "--concurrency", 1, status=1).stderr
    assert "prompts.py has changed since the run began" in said
    assert [data["probability"] for data in project.answers().values()] == [0.3]


def test_runs_in_one_process_each_have_the_module_that_they_pin(project):
    project.run("first", "src/agent.py:f")
    write("src/prompts.py", "GUESS = 0.45\n")
    project.run("second", "src/agent.py:f")
    shutil.copytree("src", "other")
    write("other/prompts.py", "GUESS = 0.125\n")
    project.run("third", "other/agent.py:f")
    assert [probabilities(project, run) for run in ("first", "second", "third")] == [{0.3}, {0.45}, {0.125}]
    assert len({data["agent"]["files"]["prompts.py"] for data in project.data("run.started")}) == 3


def test_a_run_records_whether_its_checkout_was_dirty(project):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words], check=True)

    def is_dirty(run):
        cli("run", run, *KINDS["function"], "--limit", 0)
        return project.data("run.started")[-1]["meta"]["git_dirty"]

    git("init", "-q")
    git("add", "ledger.db", "src/agent.py", "src/unused.py")
    git("commit", "-qm", "Some of it")
    assert is_dirty("with untracked modules")
    git("add", "src/prompts.py", "src/helpers")
    git("commit", "-qm", "The rest")
    assert not is_dirty("clean")
    write("src/unused.py", "# edited\n")
    assert is_dirty("edited")


@pytest.mark.parametrize(
    ("agent", "pinned"),
    [
        (f"cmd:{sys.executable} on_its_path.py", ["lib/util.py"]),
        ("cmd:sh wrapper.sh", ["lib/util.py", "on_its_path.py"]),
        ("cmd:sh by_variable.sh", ["lib/util.py", "on_its_path.py"]),
        ("cmd:sh as_module.sh", ["lib/util.py", "on_its_path.py"]),
        ("joined.py:f", ["lib/util.py"]),
        ("lib/any.py:f", ["util.py"]),
    ],
)
def test_code_that_is_reached_by_a_roundabout_way_is_pinned(study, agent, pinned):
    Path("lib").mkdir()
    write("lib/util.py", "P = 0.3\n")
    adding = "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib'))\n"
    write("on_its_path.py", f"{adding}import util\nprint(util.P)\n")
    write("wrapper.sh", f'{sys.executable} "$(dirname "$0")/on_its_path.py"\n')
    write("by_variable.sh", f'D=$(dirname "$0")\n{sys.executable} "$D/on_its_path.py"\n')
    write("as_module.sh", f'cd "$(dirname "$0")"\n{sys.executable} -m on_its_path\n')
    importing = "from importlib import import_module\nname = 'util'\nf = lambda brief: import_module({}).P\n"
    write("joined.py", importing.format("'lib.' + name"))
    write("lib/any.py", importing.format("name"))
    assert cli_json("run", "r", "--agent", agent, "--limit", 1)["committed"] == 1
    assert [name for name in pinned_files(study) if name != "lib/any.py"] == pinned


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (0.1, 0.9),
        ([0.1], [0.9]),
        ({"a": (1, {2})}, {"a": (1, {3})}),
        (np.array([0.1]), np.array([0.9])),
        (np.int64(1), np.int64(2)),
        (Path("a.json"), Path("b.json")),
        (Message(role="a", content=""), Message(role="b", content="")),
        (Plain(0.1, "m", object(), []), Plain(0.9, "m", object(), [])),
        (SimpleNamespace(w=1), SimpleNamespace(w=2)),
        (partial(print, 1), partial(print, 2)),
        ([object(), 0.1], [object(), 0.9]),
        (object(), [0.9]),
    ],
)
def test_a_partials_plain_data_is_pinned(study, first, second):
    study.run("r", partial(weighted, weights=first, client=object()), limit=1)
    with study.refuses("run-changed"):
        study.run("r", partial(weighted, weights=second, client=object()))
    assert study.run("r", partial(weighted, weights=first, client=object())).details["closed"]


def test_a_partial_in_the_agents_file_is_pinned_too(study, monkeypatch):
    write("agent.py", "import functools, os\nagent = functools.partial(lambda brief, w: 0.5, w=[os.environ['W']])\n")
    for weight, status in (("0.1", 0), ("0.9", 1), ("0.1", 0)):
        monkeypatch.setenv("W", weight)
        cli("run", "r", "--agent", "agent.py:agent", "--limit", 1, status=status)


def test_a_partials_pin_is_the_same_in_every_process(study):
    write(
        "script.py",
        "from functools import partial\nfrom ledger import Ledger\n"
        "def agent(brief, data): return 0.5\n"
        "Ledger.open().run('r', partial(agent, data=[set('abcdefgh'), object()]), limit=1)\n",
    )
    for seed in "12":
        subprocess.run(["env", f"PYTHONHASHSEED={seed}", sys.executable, "script.py"], check=True)
    assert len(study.answers()) == 2
