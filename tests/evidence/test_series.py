"""Time series as they stood at the cutoff."""

import re
import shutil
import subprocess
import sys
from datetime import date, timedelta

import pytest

from ledger import Reading, Search
from servers import chat
from studies import ROOT, Study, case, cli, cli_json, jsonl, write
from vintages import AT_THE_CUTOFF, PUBLISHED, ROWS, plain, published, series_file


def reports(brief):
    return {"probability": 0.5, "transcript": {"rain": plain(brief.series("rain")), "names": brief.series()}}


def as_of(cutoff, source):
    """Return what an agent gets on that day, and the run's notes."""
    study = Study.init(f"{cutoff}.db")
    study.declare([case("A", cutoff=cutoff)])
    notes = study.run("r", reports, source=source).notes
    return study.transcript(study.answers()["A"]), notes


def test_a_series_is_as_it_stood_at_the_end_of_the_cutoff_day():
    assert as_of("2025-03-01", series_file()) == ({"rain": AT_THE_CUTOFF, "names": ["rain"]}, [])
    later, _ = as_of("2025-03-02", series_file())
    assert (later["rain"][1], later["names"]) == (["2025-02-02", 99], ["rain", "snow"])


def test_the_order_of_rows_and_their_repeats_do_not_matter():
    assert as_of("2025-03-01", series_file([*reversed(ROWS), *ROWS]))[0]["rain"] == AT_THE_CUTOFF


def test_a_later_series_looks_like_one_that_never_came(study):
    def agent(brief):
        return {"probability": 0.5, "transcript": [brief.series("snow"), brief.series("rian")]}

    notes = study.run("r", agent, source=series_file()).notes
    assert study.seen() == [[], []]
    assert notes == [
        'Warning: series.csv has no series for 1 name, such as "rian". The nearest that it has: "rain", "snow".'
    ]


@pytest.mark.parametrize(("cutoff", "points"), [("2025-02-05", 0), ("2025-02-06", 1), ("2025-02-07", 2)])
def test_a_delay_moves_each_release(cutoff, points):
    seen, _ = as_of(cutoff, Search(series_file(), delay="4d"))
    assert (len(seen["rain"]), len(seen["names"])) == (points, min(points, 1))
    if points:
        (document,) = Study.open(f"{cutoff}.db").data("evidence.fetched")[0]["documents"]
        assert document["indexed_at"] == f"{cutoff}T09:00:00Z"


def test_a_lookup_with_another_delay_or_reading_is_not_served_again(study):
    source = series_file()
    study.run("plain", reports, source=source)
    study.run("delayed", reports, source=Search(source, delay="1d"))
    study.run("filtered", reports, source=Search(source, reading=Reading(where_not={"value": "1.5"})))
    firsts = [
        study.transcript(data)["rain"][0][1] for data in study.data("prediction.committed") if data["case"] == "A"
    ]
    assert firsts == [1.5, 1, 1]


@pytest.mark.parametrize("missing", ["", ".", "NA", "NaN"])
def test_a_release_can_withdraw_a_value(missing):
    seen, _ = as_of("2025-03-01", series_file([*ROWS, ("rain", "2025-02-20", "2025-02-06", missing)]))
    assert seen["rain"] == AT_THE_CUTOFF[:-1]


def test_a_price_history_is_known_from_its_own_times():
    prices = [("2025-03-01T08:00Z", 0.2), ("2025-03-01T20:00Z", 0.3), ("2025-03-02T08:00Z", 0.9)]
    reading = Reading(map={"date": "time", "indexed_at": "time"}, set={"series": "rain"})
    seen, notes = as_of("2025-03-01", Search(series_file(prices, header=("time", "value")), reading=reading))
    assert seen["rain"] == [["2025-03-01", 0.3]]
    assert notes == ["The dates in series.csv have times. Each UTC day has the value that was released last."]


def test_a_value_from_before_its_date_must_be_a_projection(study):
    source = series_file([("rain", "2025-02-01", "2025-02-02", 1), ("rain", "2025-02-28", "2025-03-04", 2)])
    for refused in (source, Search(source, delay="3d")):
        with study.refuses("bad-input", 'row 3, column "indexed_at": this value came out before the date'):
            study.run("r", reports, source=refused)
    assert as_of("2025-03-01", Search(source, projections=True))[0]["rain"][-1] == ["2025-03-04", 2]
    assert as_of("2025-03-02", Search(source, delay="4d"))[0]["rain"] == [["2025-02-02", 1]]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["[evidence.default]", '[runs.r]\nagent = "agent.py:f"'])
def test_a_corrected_reading_in_a_study_file_is_not_passed_over(table):
    jsonl("cases.jsonl", [case("A", outcome=1, query="rain")])
    write("agent.py", "def f(brief):\n    return len(brief.series('rain')) / 10\n")
    source = series_file([("rain", "2025-03-05", "2025-02-01", 1)])
    study = f'[[cases]]\nfile = "cases.jsonl"\n{table}\nsource = "{source}"\n'
    write("study.toml", study + 'map = { indexed_at = "date" }')
    cli("apply")
    write("study.toml", study)
    assert "indexed_at" in cli("apply", status=1).stderr


def applied(*tables, status=0):
    write("study.toml", "\n".join(['[[cases]]\nfile = "cases.jsonl"', *tables]))
    return cli("apply", status=status).stderr


@pytest.mark.slow
def test_a_source_that_was_taken_out_of_a_study_file_reaches_no_run(corpus):
    jsonl("cases.jsonl", [case("A", outcome=1, query="rain")])
    series, run = series_file(), '[runs.r]\nagent = "counter.py:f"'
    applied(f'[evidence.default]\nsource = ["{corpus}", "{series}"]')
    assert "series lookup of a source that is gone" in applied(
        f'[evidence.default]\nsource = "{corpus}"', run, status=1
    )
    renamed = f'[evidence.fixed]\nsource = "{series}"\ndelay = "40d"'
    assert 'Set `evidence` to "fixed"' in applied(renamed, run, status=2)
    applied(renamed, run, 'evidence = "fixed"')
    assert Study.open("ledger.db").answers()["A"]["probability"] == 0


@pytest.mark.slow
def test_a_study_file_says_that_a_run_read_an_earlier_file():
    jsonl("cases.jsonl", [case("A", outcome=1)])
    write("agent.py", "def f(brief):\n    return len(brief.series('rain')) / 10\n")
    run = f'[runs.r]\nagent = "agent.py:f"\nsource = "{series_file()}"'
    applied(run)
    assert "earlier version" not in applied(run)
    series_file(ROWS[1:])
    assert "earlier version" in applied(run)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("rain", "2025-02-02T09:00:00Z", "2025-02-01", 2)], 'row 2 has another value of "rain" for 2025-02-01'),
        ([("rain", "", "2025-02-01", 2)], 'column "indexed_at": this cell is empty'),
        ([("rain", "2025-02-20", "2025-02-01", "2 mm")], "is not a number"),
        ([("*", "2025-02-20", "2025-02-01", 2)], "cannot be named"),
    ],
)
def test_a_bad_row_is_refused(study, rows, message):
    with study.refuses("bad-input", message):
        study.run("r", reports, source=series_file([*ROWS, *rows]))


def test_a_file_with_no_release_times_is_refused(study):
    with study.refuses("bad-input", "when each value was published"):
        study.run("r", reports, source=series_file([("rain", "2025-02-01", 1)], header=("series", "date", "value")))


@pytest.mark.slow
def test_a_long_series_is_whole_for_code_and_cut_for_a_model(study, serve):
    days = [date(2025, 2, 28) - timedelta(n) for n in range(12_000)]
    source = series_file([("rain", day, day, n) for n, day in enumerate(days)])
    model = serve(lambda request: chat({"series": "rain"} if len(request.json["messages"]) == 2 else "0.5"))
    study.run("code", reports, source=source, limit=1)
    assert len(study.transcript(study.answers()["A"])["rain"]) == 12_000
    study.run("model", "openai:m", base_url=model.url, source=source, limit=1)
    lines = model.requests[1].json["messages"][3]["content"].splitlines()
    assert (lines[1], lines[-3]) == ("(11600 earlier lines are left out)", "2025-02-28,0")


# In briefs


@pytest.fixture
def fetched():
    study = Study.init()
    study.declare([case("A", outcome=1, query=["rain", "happen"]), case("B", outcome=0, query="snow")])
    study.fetch(series_file())
    return study


def test_fetch_puts_a_cases_series_in_its_brief(fetched):
    (document,) = fetched.brief("A").evidence
    assert (document.id, document.text.splitlines()[0]) == ("rain", "2025-02-01,1.5")
    assert plain(fetched.brief("A").series("rain")) == AT_THE_CUTOFF
    assert (fetched.brief("A").series(), fetched.brief("B").series(), fetched.brief("B").series("snow")) == (
        ["rain"],
        [],
        [],
    )
    with fetched.refuses("bad-input", 'the brief has only "snow"'):
        fetched.brief("B").series("rain")
    assert fetched.fetch(series_file()).counts["skipped"] == 3


def test_a_set_has_news_and_series_with_no_noise(fetched, corpus):
    assert fetched.fetch(corpus).notes == []
    assert [document.id for document in fetched.brief("A").evidence] == ["early", "rain"]
    fetched.void("B", reason="nothing is found for it")
    assert fetched.run("r", "counter.py:f").notes == []
    assert "evidence-empty" not in fetched.codes(severity="warning")


def test_a_gap_in_one_kind_is_not_hidden_by_another(fetched, corpus):
    fetched.fetch(corpus, limit=1)
    assert "is missing for 1 case" in fetched.run("r", "counter.py:f").notes[0]


def test_a_sandboxed_agent_reads_its_briefs_series(fetched, bubblewrap):
    write("agent.py", "def f(brief):\n    return sum(len(brief.series(name)) for name in brief.series()) / 10\n")
    fetched.run("r", "agent.py:f", sandbox=True)
    assert [data["probability"] for _, data in sorted(fetched.answers().items())] == [0.6, 0]
    assert fetched.reproduce("r").counts["matched"] == 2


def test_cases_with_no_query_name_no_series(study):
    with study.refuses("bad-input", "these cases have none"):
        study.fetch(series_file())


# The published file

READS_ONE_WEEK = """
from datetime import date

def f(brief):
    points = brief.series("US wk inc covid hosp")
    seen = {"value": dict(points).get(date(2025, 1, 4)), "points": len(points), "first": str(points[0][0])}
    return {"probability": (seen["value"] or 0) / 1e5, "transcript": seen}
"""
WEEK_TO_4_JANUARY = {
    "2025-01-07": None,
    "2025-01-08": 17_721,
    "2025-01-15": 18_499,
    "2025-01-28": 18_499,
    "2025-01-29": 17_912,
    "2026-08-19": 18_839,
}


def test_the_published_vintages_in_the_sandbox(data, bubblewrap):
    study = Study.init()
    study.declare([case(day, cutoff=day, resolves=None) for day in WEEK_TO_4_JANUARY])
    study.run("r", write("agent.py", READS_ONE_WEEK) + ":f", source=published(data), sandbox=True)
    assert {day: study.seen(day)["value"] for day in WEEK_TO_4_JANUARY} == WEEK_TO_4_JANUARY
    assert study.seen("2025-01-08") == {"value": 17_721, "points": 9, "first": "2024-11-09"}
    assert study.reproduce("r").counts["matched"] == 6
    assert study.claim("cutoff") == "proved"


@pytest.mark.long
def test_the_manuals_backtest_on_revised_data(data):
    """The gap's interval is wide, since three figures of the first release that were later corrected make 44% of it."""
    shutil.copytree(ROOT / "docs/examples/revisions", ".", dirs_exist_ok=True)
    shutil.copy(data / PUBLISHED, "time-series.parquet")
    subprocess.run([sys.executable, "make_cases.py"], check=True)
    cli("apply", "--reveal")
    scores = {row["run"]: row["value"] for row in cli_json("replay", "--metric", "wis")["scores"]}
    manual = (ROOT / "docs/evidence.md").read_text("utf-8")
    assert {run: f"{value:.2f}" for run, value in scores.items()} == dict(
        re.findall(r"\| `(as-\w+)` .*\| (\S+) \|", manual)
    )
