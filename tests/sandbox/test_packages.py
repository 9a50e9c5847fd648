"""An agent's own packages: how they are declared, pinned, installed and found again by an auditor."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from forgery import forge
from ledger import Ledger, LedgerError, Policy
from ledger.kernel.bundles import Bundle, BundledFile, Pin, PythonEntry
from ledger.sandbox import packages
from ledger.sandbox.requirements import declared_packages
from studies import case, cli, probabilities, write
from wheels import script

USES_TINY = "import tiny\ndef f(brief):\n    return int(tiny.VERSION) / 10\n"


def declared(source="", requirements=None):
    file = BundledFile(path="a.py", executable=False, content=source if isinstance(source, bytes) else source.encode())
    bundle = Bundle(entry=PythonEntry(function="f", module=None), main="a.py", files=[file])
    if requirements is not None:
        Path("r.txt").write_bytes(requirements)
    return declared_packages(bundle, None if requirements is None else "r.txt")


def test_a_script_block_is_read_as_editors_save_it():
    block = (
        '# /// script\n# requires-python = ">=3.11"\n#\n# dependencies = [\n#   "b>=2",  # why\n#   "a",\n# ]\n# ///\n'
    )
    assert declared(block + "# a comment\n") == ["a", "b>=2"]
    assert declared(block.replace("\n", " \r\n").encode("utf-8-sig")) == ["a", "b>=2"]


def test_declaring_no_package_differs_from_declaring_nothing():
    assert declared(script()) == []
    assert declared("import a\n") is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_is_read_as_pip_freeze_and_lock_tools_write_it(encoding):
    lines = "# locked\r\nb[x]==2 \\\r\n    --hash=sha256:00 \\\r\n    --hash=sha256:11\r\n    # via a\r\n\r\n"
    lines += "eval_ledger @ file:///somewhere\r\nc ; os_name == 'nt'  # Windows\r\n"
    assert declared(script("a"), lines.encode(encoding)) == ["a", "b[x]==2", 'c; os_name == "nt"']


@pytest.mark.parametrize(
    "line", ["-e .", "./mine", "--index-url https://me:hunter2@x.test", "a @ https://me:hunter2@x.test/a.whl", "-r b"]
)
def test_only_names_can_be_declared(line):
    with pytest.raises(LedgerError, match="Give each package by its name") as caught:
        declared(requirements=line.encode())
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    "block", ["# dependencies = []\n", "# dependencies = [\n# ///\n", "# dependencies = 1\n# ///\n"]
)
def test_a_malformed_block_is_refused(block):
    with pytest.raises(LedgerError, match=r"a\.py"):
        declared(f"# /// script\n{block}")


@pytest.mark.parametrize("fields", [{"name": "-e"}, {"name": "a @ x"}, {"version": "1\n-e ."}, {"hashes": ["0 -e ."]}])
def test_a_pin_cannot_hold_an_option(fields):
    with pytest.raises(ValueError, match="pattern"):
        Pin(**{"name": "a", "version": "1", "hashes": []} | fields)


def test_a_marker_never_reaches_the_installer(index):
    with pytest.raises(LedgerError, match="malformed"):
        packages.install([Pin(name="pip", version="1", marker="os_name == 'posix'\n-e .", hashes=[])])


def test_pins_cover_what_the_packages_need_on_every_system(index):
    index.add("tiny", "1", requires=["below", "colours; os_name == 'nt'"])
    index.add("below", "3")
    index.add("colours", "2")
    pins = packages.pin(["tiny"], shares_our_process=True).pins
    assert [(each.name, each.version, each.marker) for each in pins] == [
        ("below", "3", None),
        ("colours", "2", "os_name == 'nt'"),
        ("tiny", "1", None),
    ]
    assert sorted(path.name for path in packages.install(pins).glob("*.py")) == ["below.py", "tiny.py"]


def test_a_function_cannot_pin_a_library_on_which_our_worker_would_break(index):
    index.add("pydantic", "1")
    assert packages.pin(["pydantic"], shares_our_process=False).pins[0].version == "1"
    with pytest.raises(LedgerError, match="pydantic>=2"):
        packages.pin(["pydantic"], shares_our_process=True)


def test_a_package_with_no_wheel_is_never_built(index, tmp_path):
    write("setup.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    (index.folder / "built").mkdir()
    with tarfile.open(index.folder / "built/built-1.tar.gz", "w:gz") as archive:
        archive.add("setup.py", "built-1/setup.py")
    index.list("built")
    with pytest.raises(LedgerError, match="as a wheel"):
        packages.pin(["built"], shares_our_process=False)
    with pytest.raises(LedgerError, match="as a wheel"):
        packages.install([Pin(name="built", version="1", hashes=[])])
    assert not Path("ran").exists()


def test_installing_runs_nothing_of_a_wheel(index, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ".:packages")
    mark = f"import os; open({str(tmp_path / 'ran')!r}, 'w')\n"
    names = ["start.pth", "sitecustomize.py", "usercustomize.py", "compileall.py", "py_compile.py", "warnings.py"]
    index.add("sly", "1", mark, files=dict.fromkeys(names, mark))
    folder = packages.install(packages.pin(["sly"], shares_our_process=False).pins)
    assert list(folder.glob("__pycache__/sly.*"))
    assert not Path("ran").exists()


def test_another_wheel_under_the_same_name_and_version_is_refused(index):
    index.add("tiny", "1")
    pins = packages.pin(["tiny"], shares_our_process=False).pins
    index.add("tiny", "1", "changed = True")
    with pytest.raises(LedgerError, match="Hash mismatch") as caught:
        packages.install(pins)
    assert caught.value.code == "bad-input"
    assert not packages.is_installed(pins)


def test_an_index_that_has_nothing_is_not_the_agents_fault(index):
    shutil.rmtree(index.folder / "pip")
    with pytest.raises(LedgerError, match="Check the network and your package index") as caught:
        packages.install([Pin(name="tiny", version="1", hashes=[])])
    assert caught.value.code == "no-service"


def test_the_index_of_pip_is_used(index, monkeypatch):
    index.add("tiny", "1")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_OFFLINE", "1")  # so that no default index is asked, should this fail
    assert packages.pin(["tiny"], shares_our_process=False).pins[0].version == "1"


def test_a_run_keeps_its_versions_and_an_auditor_installs_them(study, index, bubblewrap):
    index.add("tiny", "1")
    write("a.py", script("tiny", body=USES_TINY))
    study.run("r", "a.py:f", sandbox=True, limit=1)
    index.add("tiny", "2")
    study.run("r", "a.py:f", sandbox=True)
    assert probabilities(study, "r") == {0.1}

    index.forget_what_is_installed()
    with study.refuses("not-reproduced", r'needs its own packages \("tiny"\)\. Pass --install'):
        study.reproduce("r")
    assert "4 matched" in cli("reproduce", "r", "--install").stdout
    shutil.rmtree(index.folder / "tiny")
    assert study.claim("reproduced", Policy(reproduce=True)) == "proved"


def test_other_packages_make_another_agent(study, index, bubblewrap):
    index.add("tiny", "1")
    index.add("tiny", "2")
    write("a.py", USES_TINY)
    study.run("r", "a.py:f", sandbox=True, requirements=write("r.txt", "tiny<2"), limit=1)
    with study.refuses("run-changed", r'the package tiny \("1" and "2"\)'):
        study.run("r", "a.py:f", sandbox=True, requirements=write("r.txt", "tiny"))


def test_an_agent_with_its_own_packages_has_none_of_this_pythons(study, index, bubblewrap):
    index.add("tiny", "1")
    body = """
from importlib.util import find_spec
print(__import__("json").dumps({"probability": 0.5, "transcript": [name for name in NAMES if find_spec(name)]}))
"""
    write("a.py", script("tiny", body=f"NAMES = ['tiny', 'pytest', 'numpy', 'pip']{body}"))
    study.run("r", f"cmd:{sys.executable} a.py", sandbox=True, limit=1)
    assert study.seen() == ["tiny"]


def test_our_worker_needs_no_package_of_the_agents_for_any_kind_of_case(index, bubblewrap, corpus):
    study = Ledger.init(custom_metric=lambda prediction, outcome: 0, worst=1)
    kinds = {"categorical": {"options": ["x", "y"]}, "numeric": {"low": 0, "high": 9}, "custom": {}, "binary": {}}
    study.declare([case(kind, kind=kind, **fields) for kind, fields in kinds.items()])
    body = """
from ledger import Prediction
def f(brief):
    brief.search("it")
    if brief.kind == "binary":
        return Prediction(probability=0.5, usage={"input": 1, "output": 1}, model="gpt-4o", rationale="A hunch.")
    if brief.kind == "numeric":
        return {"draws": [1, 4, 5, 8]}
    return {"probabilities": {"x": 0.5, "y": 0.5}} if brief.options else {"value": "a"}
"""
    write("a.py", script(body=body))
    result = study.run("r", "a.py:f", sandbox=True, source=corpus)
    assert result.counts["committed"] == 4, result.notes


def test_a_run_on_the_operators_packages_gets_the_recorded_versions(study, index, bubblewrap):
    """The record is made to say that the operator had tiny 1, which this Python lacks, and one that no index has."""
    index.add("tiny", "1")
    body = "def f(brief):\n    try:\n        import tiny\n    except ImportError:\n        return 0.5\n    return 0.1\n"
    study.run("r", f"{write('a.py', body)}:f", sandbox=True, limit=1)

    def had_tiny(events):
        events.data("run.started")["meta"]["packages"] = {"tiny": "1", "private": "2", "-e": "."}
        events.data("prediction.committed")["probability"] = 0.1

    other = forge(study, had_tiny)
    without = other.reproduce("r")
    assert without.counts["differed"] == 1
    assert "With --install, the sandbox gets the run's versions." in without.notes
    assert other.reproduce("r", install=True).counts["matched"] == 1


def test_a_run_that_began_with_no_pins_goes_on_without(study, index, bubblewrap, monkeypatch):
    """Format 2 took no notice of a script block."""
    write("a.py", script("not-on-the-index"))
    with monkeypatch.context() as earlier:
        earlier.setattr("ledger.sandbox.agent.declared_packages", lambda bundle, requirements: None)
        study.run("r", "a.py:f", sandbox=True, limit=1)
    assert study.run("r", "a.py:f", sandbox=True).details["closed"]
    assert "packages" not in json.loads(study.blob(study.data("run.started")[0]["stored"]))
