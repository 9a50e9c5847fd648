"""The report's charts and menus say what a reader needs in order not to be misled by them."""

import pytest
from playwright.sync_api import expect

from ledger import Prediction
from pages import go_to, heights, values_at
from studies import Study, case

# A question's forecasts


def at_two_cutoffs(name, early, late):
    """The rows of one question, with an outcome for each cutoff."""
    outcomes = {"2025-03-01": early, "2025-03-15": late}
    return [
        case(f"{name}@{cutoff}", question=f"Will {name} happen?", cutoff=cutoff, outcome=outcome)
        for cutoff, outcome in outcomes.items()
    ]


def test_a_cases_chart_draws_its_own_outcome(visit):
    study = Study.init()
    study.declare([*at_two_cutoffs("late", None, 1), *at_two_cutoffs("both", 0, 1), *at_two_cutoffs("same", 1, 1)])
    study.run("u", "uniform")
    study.reveal()
    page = visit(study)
    for name, fact, caption, lines in [
        ("late@2025-03-01", "none yet", "This case's outcome: none yet.", []),
        ("late@2025-03-15", "yes", "This case's outcome (dashed): yes.", [100]),
        ("both@2025-03-01", "no", "This case's outcome (dashed): no.", [0]),
        ("same@2025-03-01", "yes", "Outcome (dashed): yes.", [100]),
    ]:
        go_to(page, f"case={name}")
        row = page.locator(".case[open]")
        assert row.locator(".facts dd").first.inner_text().startswith(fact)
        expect(row.locator("figcaption")).to_contain_text(caption)
        assert heights(row.locator(".outcome-line"), "y1") == lines

    both = page.locator("#gallery figure", has_text="Will both")
    expect(both).to_contain_text("Outcome for the cutoff 2025-03-15 (dashed): yes. It is not the same for every cutoff")
    assert heights(both.locator(".outcome-line"), "x1") < heights(both.locator("circle").first, "cx")


def test_questions_with_an_outcome_are_drawn_first_and_can_be_filtered(visit):
    study = Study.init()
    outcomes = {f"open{n}": None for n in range(7)} | {"rain": 1, "snow": 0}
    study.declare([row for name, outcome in outcomes.items() for row in at_two_cutoffs(name, outcome, outcome)])
    study.run("u", "uniform")
    study.reveal()
    page = visit(study)
    titles = page.locator("#gallery a")
    assert titles.all_inner_texts()[:3] == ["Will rain happen?", "Will snow happen?", "Will open0 happen?"]
    page.select_option("#chart-show", "open")
    expect(page.locator("#drawn")).to_have_text("Showing 6 of 7 questions")
    page.select_option("#chart-show", "resolved")
    page.fill("#chart-search", "SNOW")
    expect(titles).to_have_text(["Will snow happen?"])
    page.reload()
    expect(titles).to_have_text(["Will snow happen?"])
    page.go_back()
    expect(titles).to_have_text(["Will rain happen?", "Will snow happen?"])


# The score by horizon


def test_the_horizon_chart_says_how_it_averages_and_where_few_cases_weigh_much(visit, read):
    expect(read().locator("figure.horizon")).to_contain_text("Each point is the plain mean of its cases.")

    study = Study.init(average_over="family")
    sizes = {("03-08", "dataset"): 40, ("03-08", "<b>market"): 13, ("03-31", "dataset"): 20}
    rows = [
        case(f"{day} {family} {n}", resolves=f"2025-{day}", family=family, outcome=int(family == "dataset"))
        for (day, family), size in sizes.items()
        for n in range(size)
    ]
    study.declare(rows, tag=["family"])
    study.predict("r", [{"id": row["id"], "probability": 1} for row in rows])
    study.reveal()
    chart = visit(study).locator("figure.horizon")
    assert values_at(chart, heights(chart.locator("circle"))) == [0, pytest.approx(0.5, abs=1e-3)]
    for part in (
        "averaged over “family”",
        "at 7 days, half of the point rests on 13 cases (<b>market)",
        "The points do not all have the same values",
    ):
        expect(chart.locator("figcaption")).to_contain_text(part)
    expect(chart.locator(".points li")).to_have_text(
        ["30 days: 20 cases (20 dataset)", "7 days: 53 cases (13 <b>market, 40 dataset)"]
    )


# The score against cost


def paid(probability, cost, answers=20):
    def agent(brief):
        if int(brief.id[1:]) >= answers:
            raise RuntimeError("no answer")
        return Prediction(probability, usage={"input": 1, "output": 1, "cost": cost})

    return agent


def test_the_cost_chart_marks_low_coverage_has_the_baselines_and_names_every_run(visit):
    study = Study.init()
    study.declare([case(f"c{n}", outcome=1) for n in range(20)])
    study.run("patchy", paid(1, 0.001, answers=11))
    study.close("patchy")
    for n in range(8):
        study.run(f"m{n}", paid(0.6 - n / 100, 10 * (n + 1)))
    study.run("uniform", "uniform")
    study.run("blend", "mean:m0,m3")
    study.reveal()
    page = visit(study)
    chart = page.locator("figure.cost")
    names = page.locator(".standings tbody th bdi").all_inner_texts()
    assert len(names) == 11
    assert chart.locator("li .run").all_inner_texts() == names
    entries = chart.locator("li").all_inner_texts()
    assert entries[0] == "1. patchy answered 55% $0.011"
    assert entries[-1] == "11. uniform $0.00"
    assert entries[names.index("blend")].endswith("blend $1,000.00")
    dots = {
        int(each.locator(".place").text_content()): each.locator("circle")
        for each in chart.locator("g:has(circle)").all()
    }
    assert sorted(dots) == list(range(1, 12))
    hollow = [
        place
        for place, dot in dots.items()
        if dot.evaluate("dot => getComputedStyle(dot).fill") == "rgb(255, 255, 255)"
    ]
    assert hollow == [1]
    assert dots[11].get_attribute("cx") == chart.get_by_text("free").get_attribute("x")
    expect(page.locator(".reliability .badge")).to_have_text(["answered 55%"])
    expect(page.locator(".standings tr", has_text="uniform").locator(".spent")).to_have_text("$0.00")


# Menus


def test_the_menus_and_the_timeline_mark_runs_that_are_no_fair_match(read):
    page = read()
    for menu in ("#run", "#vs"):
        marked = [text for text in page.locator(f"{menu} option").all_inner_texts() if "(" in text]
        assert marked == ["hindsight (unblinded)", "gave-up (abandoned)"]
    expect(page.locator("#timeline .lane", has_text="gave-up").locator(".badge")).to_have_text(["abandoned"])


def test_a_menu_says_on_which_split_a_run_is_marked(visit):
    study = Study.init()
    for week in (1, 2):
        study.declare([case(f"w{week}", outcome=1)], split=f"week-{week}")
    study.run("r", "uniform", split="week-1")
    study.run("r", "uniform", split="week-2", limit=0)
    expect(visit(study).locator("#run option").last).to_have_text("r (open on week-2)")
