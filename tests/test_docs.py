"""The docs stay true: their examples run, and they name everything."""

import dataclasses
import re

import pytest

import ledger
import manual
import reference
from ledger.checks.registry import all_checks
from ledger.kernel import events
from ledger.kernel.codes import Code
from ledger.verdict.policy import CLAIMS, LIFTS
from ledger.views.tables import TABLES
from studies import ROOT, cli_json, write

PAGES = manual.pages(ROOT)


def text(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", manual.pages_with_examples(ROOT))
def test_the_examples_run(page, run_examples):
    done = run_examples(ROOT, page, manual.examples(ROOT / page))
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.slow
def test_the_documented_settings_pass_on_the_example():
    write("pyproject.toml", re.search(r"(?s)```toml\n(.*?)```", text("gates.md"))[1])
    assert cli_json("verify", ROOT / "ledger.db.example")["gate"]["passed"]


def test_the_command_reference_is_current():
    assert text("commands.md") == reference.page(), "run: python tests/reference.py"


def missing(names, page):
    return [name for name in names if f"`{name}`" not in page]


def test_everything_is_documented():
    rows = {
        line.split("`")[1]: line
        for name in ("format.md", "audit.md")
        for line in text(name).splitlines()
        if line.startswith("| `")
    }
    for kind, model in events.MODELS.items():
        assert missing([field.name for field in dataclasses.fields(model) if field.name != "meta"], rows[kind]) == []
    for name, table in TABLES.items():
        assert missing(table.columns, rows[name]) == []
    codes = [*Code, *(check.code.value for check in all_checks())]
    assert len(set(codes)) > 50
    everything = "".join(page.read_text("utf-8") for page in PAGES)
    assert missing([*codes, *CLAIMS, *ledger.__all__, *(f"--allow {lift}" for lift in LIFTS)], everything) == []
    assert all(getattr(ledger, name) for name in ledger.__all__)


def test_links_and_named_tests_exist():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    for page in PAGES:
        assert [
            name for name in re.findall(r"`(test_\w+)`", page.read_text("utf-8")) if f"def {name}(" not in tests
        ] == []
        for target, anchor in re.findall(r"\]\(([^)#]+)(?:#([^)]+))?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text("utf-8"))
                slugs = [re.sub("['?.`]", "", title.lower()).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page, anchor)
