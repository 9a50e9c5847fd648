"""An option is declared once: the command line, the method, validation and the reference follow from its field."""

import inspect
import subprocess
import sys
from dataclasses import KW_ONLY, fields
from typing import Annotated, Literal

import click
import numpy as np
import pytest
from click.testing import CliRunner
from pydantic.dataclasses import dataclass

import reference
from ledger import InputError, Ledger, Policy, Reading, Search
from ledger.settings.checking import VerifySettings
from ledger.settings.files import ANY_FILE
from ledger.settings.model import Argument, Count, Many, Option, Settings
from ledger.settings.runs import RunSettings
from ledger.settings.study import VoidSettings
from ledger_cli.commands import command
from studies import ROOT, cli, write


@dataclass(frozen=True)
class BakeSettings(Settings):
    name: Annotated[str, Argument("NAME")]
    _: KW_ONLY
    max_loaves: Annotated[Count, Option("N", "How many.")] = 2
    flour: Annotated[Literal["rye", "wheat"] | None, Option(None, "Which flour.")] = None
    seed: Annotated[Many[str], Option("KIND", "Add this.")] = ()
    sliced: Annotated[bool, Option(None, "Slice it.")] = False
    oven: object = None
    reading: Annotated[Reading | None, ANY_FILE] = None


@pytest.fixture
def bake():
    """A command that is made from that model alone, and returns the settings that it was given."""

    @command(name="bake")
    def made(call):
        return BakeSettings(**call.arguments())

    made.model = BakeSettings
    return made


def test_the_command_line_gives_the_settings_that_python_would(bake):
    words = ["loaf", "--max-loaves", "3", "--flour", "rye", "--seed", "a", "--seed", "b", "--sliced", "--map", "id=key"]
    assert bake.main(words, standalone_mode=False) == BakeSettings(
        "loaf", max_loaves=3, flour="rye", seed=["a", "b"], sliced=True, reading=Reading(map={"id": "key"})
    )


def test_the_defaults_are_the_models(bake):
    assert bake.main(["loaf"], standalone_mode=False) == BakeSettings("loaf")
    assert "How many. Default: 2." in CliRunner().invoke(bake, ["--help"]).output


def test_a_field_with_no_mark_is_for_python_alone(bake):
    with pytest.raises(click.NoSuchOption):
        bake.main(["loaf", "--oven", "hot"], standalone_mode=False)


def test_one_rule_refuses_a_value_on_the_command_line_and_in_python(study):
    message = "limit must be at least 0, not -1."
    assert message in cli("run", "r", "--agent", "uniform", "--limit", -1, status=2).stderr
    with study.refuses("bad-input", message):
        study.run("r", "uniform", limit=-1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BakeSettings(), "name is missing"),
        (lambda: BakeSettings(3), "name must be a valid string, not 3"),
        (lambda: BakeSettings("a", "b"), "too many arguments"),
        (lambda: BakeSettings("a", name="b"), "name is given twice"),
        (lambda: BakeSettings("a", slices=True), 'no setting "slices". Did you mean "sliced"'),
        (lambda: BakeSettings("a", odd=True), 'no setting "odd". Choose from name, max_loaves, flour'),
        (lambda: BakeSettings("a", percent=True), r"Pass reading=Reading\(percent=...\)"),
        (lambda: VerifySettings(require=["order"]), r"Pass policy=Policy\(require=...\)"),
        (lambda: VoidSettings(["a"], "a reason"), "too many arguments"),
        (lambda: RunSettings("r", 0.3), "agent must be a function or its name, not 0.3"),
        (lambda: RunSettings("r", "openai:m", base_url=""), "base-url must have a value"),
        (lambda: Search("ariselabs", base_url=""), "base-url must have a value"),
        (lambda: Reading(map={"outcome": None}), 'map takes a string for each field, not None.*map it to ""'),
        (lambda: BakeSettings("a", sliced="thinly"), "sliced must be a valid boolean"),
        (lambda: BakeSettings("a", flour="oat"), "flour must be 'rye' or 'wheat', not 'oat'"),
        (lambda: BakeSettings("a", max_loaves=1.5), "max-loaves must be a valid integer"),
        (lambda: Policy(run="r", max_score=float("nan")), "max-score must be a number"),
        (lambda: Policy(trust=None), "trust must be a string or a list of strings, not None"),
        (lambda: Policy(require=None), "require must be a string or a list of strings, not None"),
        (lambda: Search("ariselabs", reading=None), "give a Reading, not None"),
        (lambda: VerifySettings({"strict": 1}), "strict must be a valid boolean"),
        (lambda: Policy(strict="no"), "strict must be a valid boolean"),
        (lambda: Policy(run="r", max_score=True), "max-score must be a valid number"),
        (lambda: Policy(run="r", min_coverage=95), "min-coverage is a share"),
        (lambda: Policy(due_by="2026-02-30"), "due-by takes a real date"),
        (lambda: Policy(attestation=""), "attestation must"),
        (lambda: Reading(where="a=b"), "where takes a dict"),
        (lambda: Search("ariselabs", k=501), "k must be at most 500"),
        (lambda: Search("corpus:a.csv", rate=1), "--rate has no effect"),
    ],
)
def test_a_wrong_argument_is_an_input_error_that_names_it(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    "words", [["verify", ""], ["replay", ""], ["run", "r2", "--agent", "uniform", "--cluster", ""]]
)
def test_an_unset_variable_does_not_pass_for_a_default(finished, words):
    assert "is empty" in cli(*words, status=2).stderr


def test_one_value_is_a_list_of_one_and_numpys_values_are_taken():
    settings = BakeSettings("a", seed="poppy", max_loaves=np.int64(3), sliced=np.True_)
    assert settings == BakeSettings("a", seed=["poppy"], max_loaves=3, sliced=True)


def test_each_method_has_the_options_of_its_command():
    checked = []
    for name, made in reference.commands():
        method = name.split()[-1]
        if made.model is not None:
            parameters = inspect.signature(getattr(Ledger, method)).parameters
            assert set(parameters) - {"self"} == {field.name for field in fields(made.model)}
            checked.append(method)
    assert {"init", "declare", "run", "verify", "export"} <= set(checked)


@pytest.mark.slow
def test_the_public_models_have_signatures_before_their_first_use():
    script = "import inspect, ledger; print(*inspect.signature(ledger.Search).parameters)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [field.name for field in fields(Search)]


def run_settings(**options):
    return RunSettings(**RunSettings.arguments_from({"name": "r", **options}))


def test_a_model_and_its_source_share_the_limits_on_requests():
    settings = run_settings(agent="openai:m", source="ariselabs", retries=7, timeout=90)
    assert (settings.retries, settings.timeout) == (7, 90)
    assert settings.search == Search("ariselabs", retries=7, timeout=60)


def test_a_function_leaves_those_limits_to_its_source():
    settings = run_settings(agent="a.py:f", source="ariselabs", rate=2, source_url="http://127.0.0.1:1")
    assert settings.rate is None
    assert settings.search == Search("ariselabs", rate=2, base_url="http://127.0.0.1:1")


def test_the_base_url_of_a_run_is_never_its_sources():
    with pytest.raises(InputError, match="--source-url"):
        run_settings(agent="a.py:f", source="ariselabs", base_url="http://127.0.0.1:1")


@pytest.mark.slow
def test_a_type_checker_knows_each_methods_arguments():
    pytest.importorskip("mypy")
    script = """from ledger import Ledger
ledger = Ledger.init("a.db", metric="log")
ledger.run("r", "uniform", limit=3, include=["a.py"]).counts["committed"]
ledger.run("r", "uniform", limit="three")
ledger.run("r", "uniform", limits=3)
"""
    words = [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache", ROOT.cwd() / write("user.py", script)]
    printed = subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in printed.splitlines() if ": error:" in line] == ["4", "5"]
