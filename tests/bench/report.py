"""How soon the report answers a reader, with 10,000 cases and 10 runs. It needs Chromium on PATH."""

import os
import random
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from ledger import Ledger, Prediction
from measure import command, row, timed

CASES = 10_000
RUNS = 10
ROUNDS = 7
LIMIT = 200  # milliseconds
WORDS = [f"{start}{end}" for start in ("café", "rate", "vote", "Zürich", "storm", "poll") for end in range(500)]

# From setting a control until the browser has drawn the next frame.
ANSWER_TIME = """async ([id, value]) => {
    const control = document.getElementById(id);
    const began = performance.now();
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    return performance.now() - began;
}"""
# Each step adds to those before it.
STEPS = [
    ("Sort by the mean of all runs", "order", "worst"),
    ("Search all runs for one letter", "search", "e"),
    ("Search all runs for three words", "search", "cafe1 zurich2 storm"),
    ("Clear the search", "search", ""),
    ("Choose a run", "run", "run-3"),
    ("Choose a second run", "vs", "run-7"),
    ("Sort by the gap", "order", "gap"),
    ("Sort by the forecasts' distance", "order", "apart"),
    ("Choose a tag with 2,500 values", "tag", "item"),
    ("Choose a tag with 20 values", "tag", "topic"),
    ("Filter by its value", "value", "topic-7"),
    ("Filter by failure", "show", "failed"),
]


def words(chance, number):
    return " ".join(chance.choices(WORDS, k=number))


def build(chance):
    """Each question has four cutoffs. Each answer has a rationale and a conversation, and one in fifty fails."""
    ledger = Ledger.init("ledger.db")
    questions = [
        {
            "id": f"q{n}",
            "question": f"Will {words(chance, 12)} happen?",
            "resolves": date(2025, 3, 1) + timedelta(n % 300),
            "topic": f"topic-{n % 20}",
            "item": f"item-{n}",
            "outcome": chance.randrange(2),
        }
        for n in range(CASES // 4)
    ]
    ledger.declare(questions, lead_days=[1, 7, 14, 28], tag=["topic", "item"])

    def agent(brief):
        if chance.random() < 0.02:
            raise RuntimeError(words(chance, 20))
        rationale = words(chance, 30)
        transcript = [{"role": "user", "content": brief.question}, {"role": "assistant", "content": rationale}]
        usage = {"input": 900, "output": 60, "cost": 0.002}
        return Prediction(round(chance.random(), 3), rationale=rationale, usage=usage, transcript=transcript)

    for n in range(RUNS):
        ledger.run(f"run-{n}", agent)
        ledger.close(f"run-{n}")
    ledger.reveal()
    ledger.score()


def slowest_step():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        print(f"Chromium {browser.version}")
        loads = []
        times = {name: [] for name, _, _ in STEPS}
        for _ in range(ROUNDS):  # each on a new page, so that no step gains from having been done before
            page = browser.new_page(offline=True)
            loads.append(timed(lambda page=page: page.goto(Path("report.html").absolute().as_uri() + "#section=cases")))
            assert page.inner_text("#count") == f"Showing 50 of {CASES:,}"
            for name, control, value in STEPS:
                times[name].append(page.evaluate(ANSWER_TIME, [control, value]))
                assert page.locator(".case").count() > 0, name
            page.close()
    row("Opening the page", median(loads), "s")
    for name, each in times.items():
        row(name, median(each), f"ms, and at most {max(each):.0f}")
    return max(median(each) for each in times.values())


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = folder
        build(random.Random(0))
        row("ledger report", command("report"), "s")
        row("The page", Path("report.html").stat().st_size / 1e6, "MB")
        if slowest_step() > LIMIT:
            sys.exit(f"A step took over {LIMIT} ms.")


if __name__ == "__main__":
    main()
