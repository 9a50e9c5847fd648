"""The report's budgets for text reach the cases on which two runs disagree most."""

import random

import pytest

from ledger import Prediction
from ledger.views.report import texts
from pages import go_to, open_every_row
from studies import Study, case, jsonl

SIZE = 60
ROWS = 5


def probability(chance):
    return {"probability": chance.random()}


def probabilities(chance):
    x = chance.random()
    y = (1 - x) * chance.random()
    return {"probabilities": {"x": x, "y": y, "z": 1 - x - y}}


def quantiles(chance):
    return {"quantiles": sorted(chance.uniform(-5, 15) for _ in range(3))}


KINDS = {
    probability: {"outcome": 1},
    probabilities: {"options": "x|y|z", "outcome": "y"},
    quantiles: {"kind": "numeric", "low": 0, "high": 10, "levels": [0.1, 0.5, 0.9], "outcome": 4},
}


def talkative(name, forecast):
    def agent(brief):
        said = f"{name} on {brief.id}. " + "x" * 1000
        answer = forecast(random.Random(said))
        return Prediction(**answer, rationale=f"Since {said}", transcript=[{"role": "assistant", "content": said}])

    return agent


def study_of(forecast, names):
    """Each case has a document of its own, and every other one has no outcome."""
    study = Study.init()
    rows = [case(f"c{n}", query=f"topic{n}x", **KINDS[forecast]) for n in range(SIZE)]
    study.declare([row | {"outcome": None} if n % 2 else row for n, row in enumerate(rows)])
    corpus = [{"id": f"d{n}", "text": f"topic{n}x " + "y" * 2000, "indexed_at": "2025-01-01"} for n in range(SIZE)]
    study.fetch(f"corpus:{jsonl('corpus.jsonl', corpus)}")
    for name in names:
        study.run(name, talkative(name, forecast))
    return study


@pytest.fixture
def tight(monkeypatch):
    """There is room for two fifths of two runs' texts, and the page lists only a few rows at once."""
    for budget, size in {"conversations": 53_000, "rationales": 53_000, "evidence": 55_000}.items():
        monkeypatch.setitem(texts.BUDGETS, budget, size)
    for module in ("disagreements", "cases"):
        monkeypatch.setattr(f"ledger.views.report.{module}.ROWS_AT_ONCE", ROWS)


def rows_at(page, address):
    go_to(page, address)
    return open_every_row(page)


@pytest.mark.parametrize("forecast", KINDS)
def test_the_largest_disagreements_have_both_runs_texts_and_the_evidence(tight, visit, forecast):
    study = study_of(forecast, "ab")
    study.reveal()
    page = visit(study)
    for part in ("the rationales of", "the conversations of", "the evidence of"):
        assert part in page.inner_text("#budget")
    for order in ("gap", "apart"):
        rows = rows_at(page, f"run=a&vs=b&sort={order}")
        assert rows.locator(".conversation").count() == 2 * ROWS
        assert rows.locator(".answer > .text", has_text="Since").count() == 2 * ROWS
        assert rows.locator(".document").count() == ROWS
    for run in "ab":
        rows = rows_at(page, f"run={run}&sort=worst")
        assert rows.locator(".conversation", has_text=f"{run} on c").count() == ROWS


def test_among_many_runs_the_verdicts_pair_comes_first(tight, visit):
    study = Study.init()
    study.declare([case(f"c{n}", outcome=None if n else 1) for n in range(SIZE)])
    study.register("e", against="d")
    chance = random.Random(0)
    for place, name in enumerate("abcde"):  # in the order of the leaderboard
        forecasts = [1 - place / 10, *(chance.random() for _ in range(1, SIZE))]
        rows = [{"id": f"c{n}", "probability": p, "rationale": f"{name}{n} " * 250} for n, p in enumerate(forecasts)]
        study.predict(name, rows)
    study.reveal()
    page = visit(study)
    go_to(page, "run=e&vs=d&sort=apart")
    for row in open_every_row(page).all()[:3]:
        for answer in row.locator(".answer").all()[:2]:
            assert answer.locator(".text").count() == 1


def test_a_run_with_no_text_is_not_said_to_lack_some(tight, visit):
    study = Study.init()
    study.declare([case(f"c{n}", outcome=1, notes=f"{n} " + "z" * 2000) for n in range(SIZE)], show=["notes"])
    study.run("u", "uniform")
    last = visit(study, f"#case=c{SIZE - 1}").locator(".case[open]")
    assert "evidence or columns did not fit" in last.inner_text()
    assert "did not fit" not in last.locator(".answer").inner_text()
