"""Several sources, of several kinds, followed from the agent through the record to the report."""

import json
from pathlib import Path

import pytest

from forgery import forge
from ledger import InputError, LedgerError, Policy, Reading, Search
from providers import agent_program
from servers import chat, hits
from studies import Study, case, cli, jsonl, write
from vintages import AT_THE_CUTOFF, ROWS, forecaster, series_file

SEEN = {"documents": ["About rain."], "points": AT_THE_CUTOFF}


def corpus_of(name, *texts):
    return "corpus:" + jsonl(name, [{"text": text, "indexed_at": "2025-02-20"} for text in texts])


@pytest.fixture
def sources():
    return [f"news={corpus_of('news.jsonl', 'About rain.')}", f"weather={series_file()}"]


@pytest.fixture
def two_corpora():
    return {"news": corpus_of("news.jsonl", "News of rain."), "blogs": corpus_of("blogs.jsonl", "Rain.", "Rain, rain.")}


@pytest.fixture
def study(tmp_path):
    """One case, whose own query is the name of the series."""
    made = Study.init(tmp_path / "ledger.db")
    made.declare([case("A", outcome=1, query="rain")])
    return made


@pytest.fixture
def ran(study, sources):
    study.run("r", forecaster, source=sources)
    return study


def seen(study):
    """Return the transcript of a Python agent that ran in this process."""
    return study.transcript(study.answers()["A"])


def trying(*lookups):
    """Return an agent that calls these with its brief, and reports how many items each gave, or its error."""

    def agent(brief):
        results = []
        for lookup in lookups:
            try:
                results.append(len(lookup(brief)))
            except LedgerError as error:
                results.append(str(error))
        return {"probability": 0.5, "transcript": results}

    return agent


def search(**choices):
    return lambda brief: brief.search("rain", **choices)


def series(brief):
    return brief.series("rain")


def codes_of_caveats(study):
    return {caveat.code for caveat in study.verify().caveats}


# The record


def test_each_lookup_is_recorded_with_its_source_and_its_release_time(ran):
    assert seen(ran) == SEEN
    search, lookup = ran.data("evidence.fetched")
    assert ("lookup" in search, search["source_name"]) == (False, "news")
    assert (lookup["lookup"], lookup["source_name"], lookup["query"], lookup["k"]) == ("series", "weather", "rain", 0)
    assert lookup["documents"] == [{"id": "rain", "indexed_at": "2025-03-01T23:59:59Z"}]
    assert ran.verify().claims["cutoff"].reason.startswith("2 lookups")
    assert ran.claim("cutoff") == "proved"


def test_a_function_gets_the_same_before_and_after_its_lookup_is_saved(study, sources):
    def agent(brief):
        found = [brief.search("rain")[0].model_dump(mode="json") for _ in range(2)]
        return {"probability": 0.5, "cites": [found[0]["id"]], "transcript": found}

    for name in ("first", "second"):
        study.run(name, agent, source=sources)
    first, second = study.data("prediction.committed")
    assert study.transcript(first) == study.transcript(second)
    assert "unseen" not in first
    assert (len(study.data("evidence.fetched")), len(study.data("evidence.reused"))) == (1, 3)


def test_a_resigned_lookup_that_shows_a_late_release_fails(ran):
    def postdate(events):
        events.data("evidence.fetched", lookup="series")["documents"][0]["indexed_at"] = "2025-03-02T00:00:00Z"

    assert forge(ran, postdate).codes() == ["late-evidence"]


def test_format_2_has_no_other_kind_and_no_names(ran):
    def downgrade(events):
        events[0]["data"]["format"] = 2

    messages = {finding.message for finding in forge(ran, downgrade).verify().findings}
    assert {f'evidence.fetched has no field "{name}" in format 2.' for name in ("lookup", "source_name")} <= messages


def test_the_kernel_needs_no_list_of_kinds(ran):
    assert (
        forge(ran, lambda events: events.data("evidence.fetched", lookup="series").update(lookup="map")).codes() == []
    )


@pytest.mark.slow
def test_a_resumed_run_is_served_each_kind_from_the_record(study, sources):
    def fails_at_first(brief):
        answer = forecaster(brief)
        assert Path("fixed").exists()
        return answer

    assert study.run("r", fails_at_first, source=sources).counts["failed"] == 1
    Path("fixed").touch()
    study.run("r", fails_at_first, source=sources)
    assert seen(study) == SEEN
    search, lookup = study.events("evidence.fetched")
    reused = [(data.get("lookup"), data["search"]) for data in study.data("evidence.reused")]
    assert reused == [(None, search["seq"]), ("series", lookup["seq"])]


@pytest.mark.slow
@pytest.mark.parametrize("names_the_event", [True, False])
def test_a_resigned_ledger_cannot_reuse_one_kind_as_another(study, sources, names_the_event):
    study.run("r", trying(series, series), source=sources)

    def relabel(events):
        reused = events.data("evidence.reused")
        del reused["lookup"]
        if not names_the_event:
            del reused["search"]

    assert forge(study, relabel).codes() == ["invalid-value"]


def test_a_fork_puts_no_agents_lookup_in_a_brief(ran):
    assert Study.open(ran.fork("fork.db").path).brief("A").evidence == []


# Choosing a source


@pytest.mark.slow
def test_an_agent_picks_a_source_and_a_k_within_the_runs(study, two_corpora):
    lookups = [search(), search(source="blogs"), search(source="blogs", k=1), search(source="blogs", k=50)]
    result = study.run("r", trying(*lookups), source=Search(two_corpora, k=2))
    assert study.seen() == [1, 2, 1, 2]
    assert result.notes == []
    rows = study.sql("SELECT source_name, k, count(*) AS n FROM evidence GROUP BY seq")
    assert [tuple(row.values()) for row in rows] == [("news", 2, 1), ("blogs", 2, 2), ("blogs", 1, 1), ("blogs", 2, 2)]
    study.run("other", trying(search()), source=Search(two_corpora, k=2))
    study.reveal()
    study.score()
    assert not {"search-mismatch", "different-searches", "mixed-corpora"} & codes_of_caveats(study)


@pytest.mark.slow
def test_runs_with_other_sources_are_noted(study, two_corpora):
    study.run("both", trying(search()), source=two_corpora)
    study.run("one", trying(search()), source={"blogs": two_corpora["blogs"]})
    study.reveal()
    study.score()
    assert "different-searches" in codes_of_caveats(study)


@pytest.mark.slow
def test_a_smaller_k_is_not_paid_for_again(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "key-of-the-test")
    server = serve(lambda request: hits("One.", "Two."))
    study.run("r", trying(search(k=1), search()), source=Search("ariselabs", base_url=server.url))
    assert (study.seen(), len(server.requests)) == ([1, 2], 1)


@pytest.mark.slow
def test_a_bad_choice_is_an_error_that_costs_no_lookup(study, sources):
    lookups = [search(source="weather"), search(k=0), search(k="2"), lambda brief: brief.page("Rain"), search(), series]
    study.run("r", trying(*lookups, series), source=sources, max_searches=2)
    assert study.seen() == [
        'bad-input: there is no source "weather" for a search. Choose from "news".',
        *["bad-input: k is a whole number of documents, from 1."] * 2,
        "bad-input: this run's source serves no page lookup. Add a --source that does.",
        1,
        6,
        "search-limit: this case has used its 2 lookups.",
    ]


@pytest.mark.slow
def test_a_run_keeps_its_sources(study, sources):
    study.run("r", forecaster, source=sources, limit=0)
    with study.refuses("run-changed", r'source\.weather\.source \("series" and "series \(delay 1d\)"\)'):
        study.run("r", forecaster, source=Search(sources, delay="1d"))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (["corpus:a", "corpus:b"], {}, 'two sources have the name "corpus"'),
        (["corpus:a", "mine.py:search"], {}, "needs a name"),
        (["two words=corpus:a"], {}, "cannot name a source"),
        ([], {}, "is empty"),
        (["series:a", "wikipedia"], {"k": 3}, "--k has no effect on these sources"),
        ("corpus:a", {"delay": "4d"}, "--delay has no effect on this source"),
        ("wikipedia", {"reading": Reading(timezone="UTC")}, "--timezone has no effect"),
        ("series:a", {"delay": "soon"}, "is not a delay"),
        (["ariselabs", "wikipedia"], {"base_url": "http://127.0.0.1:9"}, "cannot share an address"),
        (["corpus:a", "series:b"], {"reading": Reading(map={"text": "a", "date": "b"})}, "no one source can use all"),
        (["news=corpus:absent.csv", "wikipedia"], {}, 'source "news": .*absent.csv'),
    ],
)
def test_sources_that_cannot_be_meant_are_refused(study, source, options, message):
    with study.refuses("bad-input", message):
        study.run("r", forecaster, source=Search(source, **options))


def test_a_path_may_have_an_equals_sign(study):
    study.run("r", trying(series), source=series_file(name="day=1.csv"))
    assert study.seen() == [6]


@pytest.mark.slow
def test_on_the_command_line_each_option_goes_to_the_sources_that_can_use_it(study, sources):
    series_file(ROWS, header=("series", "as_of", "week", "value"))
    options = ["--map", "date=week", "--map", "indexed_at=as_of", "--k", "1", "--delay", "1h"]
    cli("run", "r", "--agent", "vintages:forecaster", "--source", sources[0], "--source", sources[1], *options)
    assert seen(study) == {"documents": ["About rain."], "points": [["2025-02-01", 1], *AT_THE_CUTOFF[1:]]}


@pytest.mark.slow
def test_in_a_study_file_each_source_can_have_its_own_table(sources):
    jsonl("cases.jsonl", [case("A", outcome=1, query="rain")])
    series_file(ROWS, header=("kind", "indexed_at", "date", "value"))
    write(
        "study.toml",
        """
        [[cases]]
        file = "cases.jsonl"
        [evidence.default.source]
        news = "corpus:news.jsonl"
        weather = { source = "series:series.csv", set = { series = "{kind}" } }
        [runs.listed]
        agent = "vintages:forecaster"
        source = ["news=corpus:news.jsonl", "weather=series:series.csv"]
        map = { series = "kind" }
        [runs.tables]
        agent = "vintages:forecaster"
        source.news = "corpus:news.jsonl"
        source.weather = { source = "series:series.csv", set = { series = "{kind}" } }
        """,
    )
    cli("apply", "--db", "applied.db")
    made = Study.open("applied.db")
    assert [made.transcript(data) for data in made.data("prediction.committed")] == [SEEN, SEEN]
    assert [document.text[:10] for document in made.brief("A").evidence] == ["About rain", "2025-02-01"]
    size = len(made.events())
    cli("apply", "--db", "applied.db")
    assert len(made.events()) == size


# Behind the gateway

OVER_HTTP_AND_MCP = """
def rpc(method, **params):
    return json.loads(post(os.environ["AGENT_MCP_URL"], {"id": 1, "method": method, "params": params})[1])

def texts(found):
    return [document["text"] for document in found["documents"]]

points = json.loads(post(os.environ["AGENT_SERIES_URL"], {"name": "rain"})[1])["points"]
in_blogs = texts(json.loads(post(os.environ["AGENT_SEARCH_URL"], {"query": "rain", "source": "blogs", "k": 1})[1]))
in_news = texts(rpc("tools/call", name="search", arguments={"query": "rain"})["result"]["structuredContent"])
tools = {tool["name"]: tool["inputSchema"]["properties"] for tool in rpc("tools/list")["result"]["tools"]}
report({
    "points": points,
    "names": json.loads(post(os.environ["AGENT_SERIES_URL"], {})[1])["names"],
    "wrong key": post(os.environ["AGENT_SERIES_URL"], {"query": "rain"})[0],
    "texts": in_blogs + in_news,
    "tools": {name: list(properties) for name, properties in tools.items()},
    "sources": tools["search"]["source"]["enum"],
    "mcp": rpc("tools/call", name="series", arguments={"name": "rain"})["result"]["structuredContent"]["points"],
}, probability=points[0][1] / 10 + len(in_blogs[0]) / 100)
"""


@pytest.mark.slow
def test_a_python_agent_behind_the_gateway_gets_the_same_result(study, sources, provider):
    provider()
    study.run("r", forecaster, source=sources, gateway=True)
    assert study.seen() == SEEN


def test_a_sandboxed_program_has_endpoints_and_mcp_tools_and_reproduces(study, two_corpora, provider, bubblewrap):
    provider()
    study.run("r", agent_program(OVER_HTTP_AND_MCP), source=two_corpora | {"weather": series_file()}, sandbox=True)
    assert study.seen() == {
        "points": AT_THE_CUTOFF,
        "names": ["rain"],
        "wrong key": 400,
        "texts": ["Rain, rain.", "News of rain."],
        "tools": {"search": ["query", "source"], "series": ["name"]},
        "sources": ["news", "blogs"],
        "mcp": AT_THE_CUTOFF,
    }
    for name in ("news.jsonl", "blogs.jsonl", "series.csv"):
        Path(name).unlink()
    assert study.reproduce("r").counts["matched"] == 1

    def swap(events):
        events.data("evidence.fetched", source_name="blogs")["source_name"] = "news"

    assert forge(study, swap).reproduce("r").counts["diverged"] == 1


# As a model's tool


@pytest.fixture
def model(serve):
    """Asks for the series, then searches the blogs, and then answers."""
    replies = {
        2: {"search": None, "series": "rain", "source": None},
        4: {"search": "rain", "series": None, "source": "blogs"},
        6: {"probability": 0.15, "source": None},
    }
    return serve(lambda request: chat(replies[len(request.json["messages"])]))


@pytest.mark.slow
def test_a_model_is_offered_each_kind_and_each_source_and_reproduces(study, model, two_corpora):
    study.run("r", "openai:m", base_url=model.url, source=two_corpora | {"weather": series_file()}, max_searches=2)
    first, _, last = (request.json for request in model.requests)
    assert 'put one of ["news", "blogs"] in "source"' in first["messages"][0]["content"]
    assert 'up to 2 times: put a name in "series".' in first["messages"][0]["content"]
    assert {"search", "series", "source"} <= first["response_format"]["json_schema"]["schema"]["properties"].keys()
    assert not {"search", "series", "source"} & last["response_format"]["json_schema"]["schema"]["properties"].keys()
    points = "\n".join(f"{day},{value}" for day, value in AT_THE_CUTOFF)
    assert last["messages"][3]["content"] == f"Results:\n{points}\n\nLookups left: 1."
    assert "Rain, rain." in last["messages"][5]["content"]
    assert study.reproduce("r").counts["matched"] == 1


@pytest.mark.slow
def test_a_model_that_was_stopped_before_its_lookup_resumes_with_that_source(study, model, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "key-of-the-test")
    blogs = serve(lambda request: hits("From a blog.") if len(blogs.requests) > 1 else (503, {}))
    paid = Search("ariselabs", base_url=blogs.url, retries=0)
    sources = {"news": corpus_of("news.jsonl", "Rain."), "blogs": paid, "weather": series_file()}
    study.run("r", "openai:m", base_url=model.url, source=sources)
    assert study.causes() == {"A": "service"}
    study.run("r", "openai:m", base_url=model.url, source=sources)
    assert len(model.requests) == 3
    assert "From a blog." in model.requests[-1].json["messages"][5]["content"]
    assert study.reproduce("r").counts["matched"] == 1


@pytest.mark.slow
def test_a_reproduction_is_served_no_other_kind_and_knows_its_own(study, model, sources):
    study.run("r", "openai:m", base_url=model.url, source=sources)

    def relabel(events):
        events.data("evidence.fetched", lookup="series")["lookup"] = "page"

    message = forge(study, relabel).reproduce("r").details["first"]["message"]
    assert "it made a series lookup of «rain», which is not in the record" in message

    def invent(events):
        events.data("run.started")["agent"]["settings"]["search"]["sources"][1]["kind"] = "map"

    claim = forge(study, invent).verify(Policy(reproduce=True, run="r")).claims["reproduced"]
    assert claim.status == "unproved"
    assert "a kind of lookup that this release does not have" in claim.reason


# Checks


def test_a_failed_lookup_is_not_fixed_by_a_fetch_of_another_kind(study):
    write("mine.py", "import os\ndef search(query, as_of, k, recency):\n    os.stat('fixed')\n    return []\n")
    study.fetch("mine.py:search")
    Path("fixed").touch()
    study.fetch("mine.py:search")
    assert "evidence-failed" not in study.codes(severity="warning")

    def relabel(events):
        events.data("evidence.fetched", status="failed")["lookup"] = "series"

    assert "evidence-failed" in forge(study, relabel).codes(severity="warning")


def test_fetch_takes_one_source_at_a_time(study, sources):
    with pytest.raises(InputError, match="one source at a time"):
        study.fetch(sources)


# Views


@pytest.mark.slow
def test_show_the_tables_and_the_report_name_the_kind_and_the_source(ran):
    search, lookup = ran.show("A", run="r")["answer"]["searches"]
    assert ("lookup" in search, lookup["lookup"], lookup["source_name"]) == (False, "series", "weather")
    shown = cli("show", "A", "--run", "r").stdout
    assert 'Its own series lookup for "rain" in weather' in shown
    assert "2025-02-01,1.5" in shown
    assert [row["lookup"] for row in ran.rows("evidence")] == ["search", "series"]
    ran.report("report.html")
    page = Path("report.html").read_text()
    assert '"lookup":"series"' in page
    assert "2025-02-01,1.5" in page


@pytest.mark.slow
def test_a_published_copy_withholds_the_values(ran):
    ran.publish("public.db")
    copy = Study.open("public.db")
    assert copy.sql("SELECT text FROM evidence WHERE lookup = 'series'") == [{"text": "[withheld]"}]
    assert copy.claim("cutoff", Policy(allow="withheld")) == "proved"
    assert json.loads(cli("show", "A", "--run", "r", "--json", "--db", "public.db").stdout)["answer"]["searches"]
