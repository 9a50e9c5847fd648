"""Reports in headless Chromium: the fixtures that open one, and ways to read it."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

import troubled
from ledger import Policy

CLIPPED = """() => [...document.querySelectorAll("main *")].filter((each) => {
    const box = each.getBoundingClientRect();
    const spills = each.matches("td, th") && each.scrollWidth > each.clientWidth + 1;
    return box.width > 0 && (spills || box.left < 0 || box.right > document.documentElement.clientWidth);
}).map((each) => each.outerHTML.slice(0, 100))"""


@pytest.fixture(scope="module")
def browser():
    """One for each module: while Playwright is started, no other test could run an event loop."""
    # The headless shell opens a page in a quarter of the time.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        assert not os.environ.get("CI"), "CI needs Chromium"
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        # Without the last, Back would find the page as it was left, and not load it anew.
        arguments = ["--disable-quic", "--disable-gpu", "--disable-back-forward-cache"]
        yield playwright.chromium.launch(executable_path=path, args=arguments)


@pytest.fixture
def open_page(browser):
    """Afterwards it demands that the page asked for nothing and nothing went wrong."""
    trouble, pages = [], []

    def open_file(path, address="", **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: request.url.endswith("/report.html") or trouble.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(Path(path).absolute().as_uri() + address)
        return page

    yield open_file
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def visit(open_page):
    def open_report(ledger, address="", policy=None, **options):
        ledger.report("report.html", policy or Policy())
        return open_page("report.html", address, **options)

    return open_report


@pytest.fixture(scope="session")
def rough(tmp_path_factory):
    """The troubled study, with its report beside it."""
    folder = tmp_path_factory.mktemp("troubled")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        patch.setenv("OPENAI_API_KEY", "none-is-needed")
        study = troubled.troubled_study(folder)
    study.report(folder / "report.html")
    return study


@pytest.fixture
def read(rough, open_page):
    return lambda address="", **options: open_page(rough.path.with_name("report.html"), address, **options)


def said(page, heading):
    return page.locator(f"#summary div:has(> dt:text-is('{heading}')) dd").first.inner_text()


def listed(page):
    """The ids of the rows."""
    return page.locator("#list .id").all_inner_texts()


def opened(read, name, filters=""):
    return read(f"#{filters}&case={quote(name, safe='')}").locator(".case[open]")


def heights(shapes, attribute="cy"):
    """In percent of the plot, from its foot."""
    return [100 - float(shape.get_attribute(attribute).removesuffix("%")) for shape in shapes.all()]


def values_at(figure, places):
    """What those heights stand for, by the labels of the axis."""
    low, *_, high = [
        float(text.strip("%").replace(",", "")) for text in figure.locator("text[text-anchor=end]").all_text_contents()
    ]
    return [low + (high - low) * place / 100 for place in places]


def open_every_row(page):
    """Returns the rows, once each has been filled."""
    rows = page.locator("#list .case")
    rows.evaluate_all("rows => rows.forEach((row) => { row.open = true })")
    expect(rows.locator(".inside")).to_have_count(rows.count())
    return rows


def go_to(page, address):
    """As if the reader had typed it after the page's own."""
    page.evaluate(
        """address => new Promise((followed) => {
            addEventListener("hashchange", () => followed(), { once: true });
            location.hash = address;
        })""",
        address,
    )
