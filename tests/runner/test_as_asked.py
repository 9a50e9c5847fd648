"""A run has the evidence, the code and the options that were asked for, or is refused."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

import reference
from studies import CORPUS, PREDICTIONS, Study, case, cli, cli_json, jsonl, write

COUNTER = "def f(brief):\n    return len(brief.evidence) / 4\n"


def probabilities(study, run):
    return {row["probability"] for row in study.rows("predictions") if row["run"] == run}


@pytest.fixture
def corpus():
    write("counter.py", COUNTER)
    return f"corpus:{jsonl('corpus.jsonl', CORPUS)}"


def test_a_brief_never_gains_what_another_agent_searched_for(study, corpus):
    write("searcher.py", "def f(brief):\n    return len(brief.search(brief.question)) / 4\n")
    cli("run", "searcher", "--agent", "searcher.py:f", "--source", corpus)
    assert probabilities(study, "searcher") == {0.25}
    cli("run", "closed-book", "--agent", "counter.py:f")
    assert probabilities(study, "closed-book") == {0}
    assert cli_json("brief", "A")["evidence"] == []
    assert study.fork("fork.db").brief("A").evidence == []
    cli("fetch", "--source", corpus)
    cli("run", "open-book", "--agent", "counter.py:f")
    assert probabilities(study, "open-book") == {0.25}


def test_evidence_none_shows_nothing_and_draws_no_warning(study, corpus):
    cli("fetch", "--source", corpus)
    assert cli("run", "r", "--agent", "counter.py:f", "--evidence", "none").stderr == ""
    assert probabilities(study, "r") == {0}
    cli("reveal", "--score")
    assert study.codes(severity="warning") == ["outside-information"]
    cli("fetch", "--source", corpus, "--name", "none", status=2)


@pytest.mark.parametrize(
    "words",
    [
        ["run", "r", "--agent", "counter.py:f"],
        ["run", "r", "--agent", "counter.py:f", "--source", "corpus:corpus.jsonl"],
        ["predict", "r", "predictions.jsonl"],
        ["brief", "A"],
        ["export", "briefs"],
    ],
)
def test_an_unknown_evidence_set_is_refused(study, corpus, words):
    jsonl("predictions.jsonl", PREDICTIONS)
    assert 'there is no evidence set "wiki"' in cli(*words, "--evidence", "wiki", status=2).stderr
    assert study.events("run.started") == []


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
    assert "The bundle differs in src/prompts.py." in cli(*words, status=1).stderr.replace('"', "")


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


def test_a_module_that_the_program_imported_and_that_was_edited_since_is_refused(study, monkeypatch, tmp_path):
    write("hosts_wording.py", "GUESS = 0.3\n")
    write("hosts_agent.py", "import hosts_wording\ndef f(brief):\n    return hosts_wording.GUESS\n")
    monkeypatch.syspath_prepend(tmp_path)
    agent = importlib.import_module("hosts_agent").f
    study.run("first", agent)
    write("hosts_wording.py", "GUESS = 0.45\n")
    with study.refuses("bad-input", "hosts_wording.py has been edited"):
        study.run("second", agent)
    importlib.reload(sys.modules["hosts_wording"])
    study.run("second", agent)
    assert probabilities(study, "second") == {0.45}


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


def test_no_command_takes_a_second_value_in_place_of_the_first():
    from ledger_cli.main import cli as group

    refused = []
    for name, command in reference.commands():
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple and not option.is_flag:
                with pytest.raises(click.UsageError, match="is given twice"):
                    group.main([*name.split()[1:], option.opts[0], "1", f"{option.opts[-1]}=2"], standalone_mode=False)
                refused.append(f"{name} {option.opts[-1]}")
    assert {"ledger run --source", "ledger run --evidence", "ledger key grant --label"} <= set(refused)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("run r --agent counter.py:f --evidence none --evidence default", "--evidence"),
        ("run r --agent counter.py:f --where family=market", "--where"),
        ("run r --agent counter.py:f --skip-invalid", "--skip-invalid"),
        ("run r --agent counter.py:f --max-searches 0", "--max-searches"),
        ("run r --agent counter.py:f --pass-env HOME", "--pass-env"),
        ("run r --agent counter.py:f --source corpus:corpus.jsonl --retries 9", "--retries"),
        ("run r --agent counter.py:f --source corpus:corpus.jsonl --source-url http://127.0.0.1:9", "url"),
        ("run r --agent openai:m --include counter.py", "--include"),
        ('run r --agent uniform --config {"a":1}', "--config"),
        ('run r --agent counter.py:f --config {"a":1}', "--config"),
        ('run r --agent counter.py:f --config {"a":1} --gateway', "--config"),
        ("run r --agent uniform --evidence default", "--evidence"),
        ("run r --agent uniform --timeout 5", "--timeout"),
        ("fetch --source corpus:corpus.jsonl --max-requests 5", "--max-requests"),
        ("fetch --source corpus:corpus.jsonl --sheet One", "--sheet"),
        ("fetch --source saved:. --k 9", "--k"),
        ("void A --reason why --split test", "--split"),
        ("reveal --force --where a=b", "--where"),
        ("export cases --evidence none", "--evidence"),
        ("export cases --force", "--force"),
        ("export sqlite -o t.db --format csv", "--format"),
        ("attest r -o s.json --json --format latex", "--format"),
        ("anchor --tsa http://127.0.0.1:9 --witness-key k", "--witness-key"),
        ("verify --ignore late-void", "--ignore"),
        ("verify ledger.db --db other.db", "--db"),
        ("demo --db other.db", "--db"),
        ("key new a.pem --key b.pem", "--key"),
    ],
)
def test_an_option_with_no_effect_is_refused(study, corpus, line, option):
    before = study.path.read_bytes()
    assert option in cli(*line.split(), status=2).stderr
    assert study.path.read_bytes() == before


def test_an_option_that_the_model_takes_is_not_held_against_the_source(study, corpus, provider):
    provider()
    assert cli_json("run", "r", "--agent", "openai:m", "--source", corpus, "--retries", 1, "--timeout", 30)["closed"]


def test_a_column_with_empty_cells_closes_with_those_unanswered():
    study = Study.init()
    prices = {"A": "0.7", "B": "", "C": "n/a", "D": "0.2"}
    study.declare([case(name, price=price, outcome=1) for name, price in prices.items()], show=["price"])
    ran = cli("run", "market", "--agent", "column:price")
    assert "closed" in ran.stdout
    assert "Repeat" not in ran.stderr
    assert study.causes() == {"B": "missing", "C": "missing"}
    assert cli_json("run", "mean", "--agent", "mean:market")["closed"]
    scores = cli_json("reveal", "--score")["scores"]
    assert scores[0]["counts"]["imputed"] == 2


def test_a_mean_stays_open_while_one_of_its_runs_may_yet_answer(study):
    cli("run", "u", "--agent", "uniform", "--limit", 2)
    assert not cli_json("run", "mean", "--agent", "mean:u")["closed"]
    cli("run", "u", "--agent", "uniform")
    assert cli_json("run", "mean", "--agent", "mean:u")["committed"] == 2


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
    ("edited", "reloads", "said"),
    [
        ("P = 0.95\ndef q():\n    return 1\n", False, "has been edited"),
        ("P = 0.1\ndef q():\n    return 0.75\n", False, "has been edited"),
        ("P = 0.95\ndef q():\n    return 1\n", True, "as it was before"),
    ],
)
def test_a_module_that_was_edited_before_the_first_run_is_refused(study, monkeypatch, tmp_path, edited, reloads, said):
    write("early_helper.py", "P = 0.1\ndef q():\n    return 1\n")
    write("early_agent.py", "from early_helper import P, q\ndef f(brief):\n    return P * q()\n")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("early_helper", "early_agent"):
        sys.modules.pop(name, None)
    agent = importlib.import_module("early_agent").f
    write("early_helper.py", edited)
    if reloads:
        importlib.reload(sys.modules["early_helper"])
    with study.refuses("bad-input", said):
        study.run("r", agent)
    for name in ("early_helper", "early_agent"):
        importlib.reload(sys.modules[name])
    assert study.run("r", sys.modules["early_agent"].f).details["closed"]


@pytest.fixture
def notebook(study, monkeypatch, tmp_path, request):
    """Writes a module and imports it. The parameter says whether Python keeps compiled files."""
    monkeypatch.setattr(sys, "dont_write_bytecode", not request.param)
    monkeypatch.syspath_prepend(tmp_path)

    def imported(name, source):
        write(f"{name}.py", source)
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    return imported


@pytest.mark.parametrize("notebook", [True, False], indirect=True)
def test_a_function_or_an_object_from_before_a_reload_is_refused(study, notebook):
    source = "def f(brief):\n    return {0}\nclass Agent:\n    def __call__(self, brief):\n        return {0}\n"
    module = notebook("reloaded", source.format(0.1))
    old = [module.f, module.Agent(), module.Agent().__call__]
    write("reloaded.py", source.format(0.33))
    importlib.reload(module)
    for agent in old:
        with study.refuses("bad-input", "was made before"):
            study.run("r", agent)
    assert study.run("r", module.Agent()).details["closed"]


@pytest.mark.parametrize("notebook", [True, False], indirect=True)
def test_a_constant_that_the_agent_sets_or_deletes_is_no_edit(study, notebook):
    notebook("its_settings", "GUESS = 0.1\nSPARE = 1\ndel SPARE\n")
    agent = notebook("setter", "import its_settings\nits_settings.GUESS = 0.4\nf = lambda brief: its_settings.GUESS\n")
    study.run("r", agent.f)
    assert probabilities(study, "r") == {0.4}


@pytest.mark.parametrize("notebook", [True], indirect=True)
def test_any_edit_before_the_first_run_is_found_by_the_compiled_file(study, notebook):
    agent = notebook("with_a_dict", "SETTINGS = {'p': 0.1}\ndef f(brief):\n    return SETTINGS['p']\n")
    write("with_a_dict.py", "SETTINGS = {'p': 0.44}\ndef f(brief):\n    return SETTINGS['p']\n")
    with study.refuses("bad-input", "has been edited"):
        study.run("r", agent.f)
