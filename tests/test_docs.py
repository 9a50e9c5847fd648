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
from studies import ROOT, cli, cli_json, write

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
    write("pyproject.toml", re.search(r"(?s)```toml\n(\[tool.*?)```", text("gates.md"))[1])
    assert cli_json("verify", ROOT / "ledger.db.example")["gate"]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_current(name):
    assert text(f"reference/{name}") == reference.page(name), "run: python tests/reference.py"


def missing(names, page):
    return [name for name in names if f"`{name}`" not in page]


def test_the_format_names_every_field():
    lines = text("reference/format.md").splitlines()
    rows = {line.split("`")[1]: line for line in lines if line.startswith("| `")}
    for kind, model in events.MODELS.items():
        assert missing([field.name for field in dataclasses.fields(model) if field.name != "meta"], rows[kind]) == []


def test_every_code_waiver_and_public_name_is_documented():
    codes = [*Code, *(check.code.value for check in all_checks())]
    assert len(set(codes)) > 50
    assert missing([*codes, *CLAIMS], text("reference/codes.md")) == []
    assert missing(LIFTS, text("gates.md")) == []
    assert missing(ledger.__all__, text("reference/python.md") + text("reference/codes.md")) == []
    assert all(getattr(ledger, name) for name in ledger.__all__)


def test_the_readmes_verdict_is_that_of_the_example():
    shown = re.search(r"(?s)```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))[1]
    assert cli("verify", ROOT / "ledger.db.example").stdout.startswith(shown)


def test_links_exist():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
                slugs = [re.sub("['?.`]", "", title.lower()).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page, anchor)


def test_the_code_points_only_at_pages_that_exist():
    sources = [*(ROOT / "ledger").rglob("*.py"), *(ROOT / "cli").rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
