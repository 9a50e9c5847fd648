"""Code that was edited after the host program imported it is refused."""

import importlib
import sys

import pytest

from studies import probabilities, write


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
