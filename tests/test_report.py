"""The report in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from forgery import tamper
from ledger import Ledger
from studies import ROOT, Study, case, cli
from test_exports import HOSTILE, hostile_study


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "CI needs Chromium"
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a ledger's report, and afterwards demands that it asked for nothing and nothing went wrong."""
    trouble, pages = [], []

    def open_report(ledger, **options):
        ledger.report("report.html")
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: request.url.endswith("/report.html") or trouble.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, trouble.append)
        page.goto(Path("report.html").absolute().as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert trouble == []


def test_the_demos_report(visit):
    page = visit(Ledger.open(ROOT / "ledger.db.example"))
    expect(page.locator("#leaderboard tbody tr").first).to_contain_text("seasonal")
    expect(page.locator("#leaderboard svg")).to_have_count(4)
    expect(page.locator("#claims tr")).to_have_count(11)
    expect(page.locator("#accounting")).to_contain_text("200 answered")
    last, reveal = (page.locator(f"#timeline i.{kind}").last.bounding_box() for kind in ("blind", "reveal"))
    assert last["x"] < reveal["x"]
    page.fill("#search", "2015-01-02")
    expect(page.locator(".case")).to_have_count(1)
    page.click(".case summary")
    for part in ("Seattle weather on 2014-12-31", "The season suggests", "revealed at event"):
        expect(page.locator(".case")).to_contain_text(part)


def test_a_published_copy_says_what_it_withholds(visit):
    Ledger.open(ROOT / "ledger.db.example").publish("public.db")
    page = visit(Ledger.open("public.db"))
    expect(page.locator("header")).to_contain_text("This is a published copy")
    expect(page.locator("#claims")).to_contain_text("but not the withheld 600 blobs")
    page.fill("#search", "2015-01-02")
    page.click(".case summary")
    expect(page.locator(".case .text", has_text="[withheld]")).to_have_count(5)
    assert "Seattle weather on" not in Path("report.html").read_text("utf-8")


def test_light_dark_and_a_phone(visit):
    colours = set()
    for scheme in ("light", "dark"):
        page = visit(
            Ledger.open(ROOT / "tests/fixtures/format-1.db"),
            color_scheme=scheme,
            viewport={"width": 360, "height": 700},
        )
        page.click(".case summary")
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(colours) == 2
    expect(page.locator("#training")).to_contain_text("on test")
    expect(page.locator("#leaderboard")).to_contain_text("unblinded")


def test_text_stays_text_in_the_page(visit):
    page = visit(hostile_study())
    for summary in page.locator(".case summary").all():
        summary.click()
    expect(page.locator(".case").nth(2).locator("p.text").last).to_have_text(HOSTILE[2])
    expect(page.locator("#leaderboard")).to_contain_text(HOSTILE[2])
    assert (page.locator("script").count(), page.locator("a[href^=java]").count()) == (2, 0)


def test_a_ledger_that_fails_says_so_first(finished, visit):
    page = visit(tamper(finished, "DELETE FROM events WHERE seq = 3"))
    assert page.inner_text("body").startswith("This ledger fails verification")
    expect(page.locator("#leaderboard")).to_have_count(0)
    cli("report", "--db", "tampered.db", status=1)


def test_ten_thousand_cases(visit):
    study = Study.init()
    expect(visit(study).locator("#count")).to_have_text("Showing 0 of 0")
    study.declare([case(f"c{n}", outcome=n % 2) for n in range(10_000)])
    study.run("r", lambda brief: 0.0 if brief.id == "c9999" else 0.5)
    study.reveal()
    page = visit(study)
    page.click("#more")
    expect(page.locator("#count")).to_have_text("Showing 100 of 10,000")
    page.select_option("#order", "worst")
    expect(page.locator(".case").first).to_contain_text("c9999")


def test_numeric_cases_and_many_rounds(visit):
    study = Study.init()
    for week in range(5):
        row = case(f"n{week}", kind="numeric", low=0, high=200_000, levels=[0.1, 0.5, 0.9], outcome=123456 + week)
        study.declare([row], split=f"week-{week}")
    study.run("u", "uniform", split="week-*")
    study.reveal(split="week-*")
    page = visit(study)
    expect(page.locator("#leaderboard h3").first).to_contain_text(
        "week-0+…+week-4 held-out, pooled · numeric · scaled-wis"
    )
    expect(page.locator("#leaderboard svg").first.locator("circle")).to_have_count(3)
    page.locator(".case summary").first.click()
    for part in ("outcome 123456", "range 0 to 200000", "10%: 20000 · 50%: 100000 · 90%: 180000"):
        expect(page.locator(".case").first).to_contain_text(part)
