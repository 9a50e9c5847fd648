"""A kind of lookup that the package does not have, followed from the agent through the record to the report."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from forgery import forge
from ledger import InputError, LedgerError, Policy, Search
from ledger.agents.briefs import look_up
from ledger.evidence.kinds import LOOKUP_KINDS, SEARCH
from ledger.evidence.sources import choose
from providers import agent_program
from series_kind import AT_THE_CUTOFF, SERIES, Archive, forecaster, series
from servers import chat
from statements import stated
from studies import CORPUS, Study, case, cli, jsonl

SEEN = {"documents": ["About rain."], "points": AT_THE_CUTOFF}


@pytest.fixture(autouse=True)
def archive(monkeypatch):
    """Stands in for the entry in LOOKUP_KINDS, and for the branch that would open the source "archive"."""
    source = Archive()
    built_in = choose._source
    monkeypatch.setitem(LOOKUP_KINDS, SERIES.name, SERIES)
    monkeypatch.setattr(
        choose, "_source", lambda search, *rest: source if search.source == "archive" else built_in(search, *rest)
    )
    return source


@pytest.fixture
def study(tmp_path):
    """One case, whose own query is the name of the series."""
    made = Study.init(tmp_path / "ledger.db")
    made.declare([case("A", outcome=1, query="rain")])
    return made


@pytest.fixture
def ran(study):
    study.run("r", forecaster, source="archive")
    return study


def seen(study):
    """Return the transcript of a Python agent that ran in this process."""
    return study.transcript(study.answers()["A"])


def asking_for(*lookups):
    """Return an agent that makes these lookups, and reports the error of each."""

    def agent(brief):
        errors = []
        for kind, query in lookups:
            try:
                look_up(brief, LOOKUP_KINDS[kind], query)
                errors.append(None)
            except LedgerError as error:
                errors.append(str(error))
        return {"probability": 0.5, "transcript": errors}

    return agent


def codes_of_caveats(study):
    return [caveat.code for caveat in study.verify().caveats]


# The record


def test_a_lookup_is_recorded_with_its_release_times_and_shows_nothing_late(ran):
    assert seen(ran) == SEEN
    search, lookup = ran.data("evidence.fetched")
    assert "lookup" not in search
    assert (lookup["lookup"], lookup["query"], lookup["k"]) == ("series", "rain", 0)
    assert len(lookup["documents"]) == 7  # more than the k of a search
    assert lookup["documents"][-1]["indexed_at"] == "2025-03-01T23:59:59Z"
    assert [late["indexed_at"] for late in lookup["withheld"]] == ["2025-03-02T00:00:00Z"]
    assert ran.claim("cutoff") == "proved"


def test_a_resigned_lookup_that_shows_a_late_release_fails(ran):
    def backdate(events):
        events[ran.events("evidence.fetched")[1]["seq"]]["data"]["documents"][0]["indexed_at"] = "2025-03-02T00:00:00Z"

    assert forge(ran, backdate).codes() == ["late-evidence"]


def test_format_2_has_no_other_kind(ran):
    def downgrade(events):
        events[0]["data"]["format"] = 2

    assert 'evidence.fetched has no field "lookup" in format 2.' in [
        finding.message for finding in forge(ran, downgrade).verify().findings
    ]


def test_the_kernel_needs_no_list_of_kinds(ran, monkeypatch):
    monkeypatch.delitem(LOOKUP_KINDS, "series")
    assert ran.codes() == []


@pytest.mark.slow
def test_a_resumed_run_is_served_each_kind_from_the_record(study, archive):
    def fails_at_first(brief):
        answer = forecaster(brief)
        assert Path("fixed").exists()
        return answer

    assert study.run("r", fails_at_first, source="archive").counts["failed"] == 1
    Path("fixed").touch()
    study.run("r", fails_at_first, source="archive")
    assert seen(study) == SEEN
    assert archive.asked == [("search", "rain"), ("series", "rain")]
    search, lookup = study.events("evidence.fetched")
    reused = [(data.get("lookup"), data["search"]) for data in study.data("evidence.reused")]
    assert reused == [(None, search["seq"]), ("series", lookup["seq"])]


@pytest.mark.slow
def test_a_saved_reply_serves_another_set(ran, archive):
    ran.run("other", forecaster, source="archive", evidence="none")
    assert seen(ran) == SEEN
    assert len(ran.data("evidence.fetched")) == 4
    assert len(archive.asked) == 2


@pytest.mark.slow
def test_two_kinds_with_the_same_query_and_settings_never_stand_in_for_each_other(study, archive, monkeypatch):
    page = replace(SEARCH, name="page")
    monkeypatch.setitem(LOOKUP_KINDS, "page", page)
    archive.kinds = (SERIES, page)
    study.run("r", asking_for(("series", "rain"), ("page", "rain")), source="archive")
    assert archive.asked == [("series", "rain"), ("page", "rain")]
    assert study.data("evidence.reused") == []


@pytest.mark.slow
@pytest.mark.parametrize("names_the_event", [True, False])
def test_a_resigned_ledger_cannot_reuse_one_kind_as_another(study, names_the_event):
    study.run("r", asking_for(("series", "rain"), ("series", "rain")), source="archive")

    def relabel(events):
        reused = events.data("evidence.reused")
        del reused["lookup"]
        if not names_the_event:
            del reused["search"]

    assert forge(study, relabel).codes() == ["invalid-value"]


def test_a_fork_keeps_a_lookup_and_puts_it_in_no_brief(ran):
    fork = Study.open(ran.fork("fork.db").path)
    assert [data.get("lookup") for data in fork.data("evidence.fetched")] == ["series"]
    assert fork.brief("A").evidence == []
    assert fork.fetch("archive").counts["ok"] == 1
    assert [document.text for document in fork.brief("A").evidence] == ["About rain."]


# What is offered


@pytest.mark.slow
def test_all_kinds_share_the_limit(study):
    study.run(
        "r", asking_for(("search", "rain"), ("series", "rain"), ("series", "sun")), source="archive", max_searches=2
    )
    assert study.seen() == [None, None, "search-limit: this case has used its 2 lookups."]


@pytest.mark.slow
def test_only_the_kinds_that_the_source_serves_are_offered(study):
    study.run("r", asking_for(("series", "rain")), source=f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    assert study.seen() == ["bad-input: this run's source serves no series lookup."]
    assert study.data("run.started")[0]["agent"]["settings"]["search"].keys() == {"source", "k", "recency", "most"}


def test_a_source_that_serves_no_search_refuses_what_only_a_search_uses(study, archive):
    archive.kinds = (SERIES,)
    with pytest.raises(InputError, match="cannot be searched"):
        study.fetch("archive")
    with pytest.raises(InputError, match="--k has no effect"):
        study.run("r", forecaster, source=Search("archive", k=3))


def test_a_run_keeps_the_kinds_that_it_was_offered(study, archive):
    study.run("r", forecaster, source="archive", limit=0)
    archive.kinds = (SEARCH,)
    with study.refuses("run-changed"):
        study.run("r", forecaster, source="archive")


def test_training_briefs_make_lookups(study):
    study.declare([case("T", outcome=1, split="train")])
    study.reveal(split="train")
    with study.train("t", source="archive") as training:
        (brief,) = training.briefs()
        assert [[day.isoformat(), value] for day, value in series(brief, "rain")] == AT_THE_CUTOFF
    assert [(data["run"], data["lookup"]) for data in study.data("evidence.fetched")] == [("t", "series")]


# Behind the gateway

OVER_HTTP_AND_MCP = """
def rpc(method, **params):
    return json.loads(post(os.environ["AGENT_MCP_URL"], {"id": 1, "method": method, "params": params})[1])

status, body = post(os.environ["AGENT_SERIES_URL"], {"name": "rain"})
report({
    "http": [status, json.loads(body)],
    "no name": post(os.environ["AGENT_SERIES_URL"], {"query": "rain"})[0],
    "tools": {tool["name"]: tool["inputSchema"]["required"] for tool in rpc("tools/list")["result"]["tools"]},
    "mcp": rpc("tools/call", name="series", arguments={"name": "rain"})["result"]["structuredContent"],
    "search": rpc("tools/call", name="search", arguments={"query": "rain"}).get("error"),
    "variables": sorted(name for name in os.environ if name.startswith("AGENT_") and name.endswith("_URL")),
}, probability=json.loads(body)["points"][0][1] / 10)
"""


@pytest.mark.slow
def test_a_python_agent_behind_the_gateway_gets_the_same_result(study, provider):
    provider()
    study.run("r", forecaster, source="archive", gateway=True)
    assert study.seen() == SEEN


@pytest.mark.slow
def test_a_sandboxed_program_has_an_endpoint_and_an_mcp_tool_and_reproduces(study, archive, provider, bubblewrap):
    provider()
    archive.kinds = (SERIES,)
    study.run("r", agent_program(OVER_HTTP_AND_MCP), source="archive", sandbox=True)
    assert study.seen() == {
        "http": [200, {"points": AT_THE_CUTOFF}],
        "no name": 400,
        "tools": {"series": ["name"]},
        "mcp": {"points": AT_THE_CUTOFF},
        "search": {"code": -32602, "message": 'The one tool is "series", which takes a "name".'},
        "variables": ["AGENT_MCP_URL", "AGENT_SERIES_URL"],
    }
    assert study.reproduce("r").counts["matched"] == 1
    assert archive.asked == [("series", "rain")]


# As a model's tool


@pytest.fixture
def model(serve):
    """Asks for the series, then searches, and then answers."""
    replies = {2: {"search": None, "series": "rain"}, 4: {"search": "rain", "series": None}, 6: {"probability": 0.15}}
    return serve(lambda request: chat(replies[len(request.json["messages"])]))


@pytest.mark.slow
def test_a_model_is_offered_each_kind_and_reproduces(study, model):
    study.run("r", "openai:m", base_url=model.url, source="archive", max_searches=2)
    first, _, last = (request.json for request in model.requests)
    assert 'You may first get a time series, up to 2 times: put a name in "series".' in first["messages"][0]["content"]
    assert {"search", "series"} <= first["response_format"]["json_schema"]["schema"]["properties"].keys()
    assert not {"search", "series"} & last["response_format"]["json_schema"]["schema"]["properties"].keys()
    points = "\n".join(f"{day}: {value}" for day, value in AT_THE_CUTOFF)
    assert last["messages"][3]["content"] == f"Results:\n{points}\n\nLookups left: 1."
    assert "About rain." in last["messages"][5]["content"]
    assert study.reproduce("r").counts["matched"] == 1


@pytest.mark.slow
def test_a_model_that_was_stopped_before_its_lookup_resumes_with_that_kind(study, model, archive):
    archive.is_down = True
    study.run("r", "openai:m", base_url=model.url, source="archive")
    assert study.causes() == {"A": "service"}
    archive.is_down = False
    study.run("r", "openai:m", base_url=model.url, source="archive")
    assert archive.asked == [("series", "rain"), ("series", "rain"), ("search", "rain")]
    assert len(model.requests) == 3
    assert study.reproduce("r").counts["matched"] == 1


@pytest.mark.slow
def test_a_reproduction_is_not_served_another_kind(study, model):
    study.run("r", "openai:m", base_url=model.url, source="archive")

    def relabel(events):
        events.data("evidence.fetched", lookup="series")["lookup"] = "page"

    found = forge(study, relabel).reproduce("r")
    assert found.counts["diverged"] == 1
    assert "it made a series lookup of «rain», which is not in the record" in found.details["first"]["message"]


@pytest.mark.slow
def test_a_run_with_a_kind_that_this_release_lacks_is_not_reproduced(study, model, monkeypatch):
    study.run("r", "openai:m", base_url=model.url, source="archive")
    monkeypatch.delitem(LOOKUP_KINDS, "series")
    claim = study.verify(Policy(reproduce=True, run="r")).claims["reproduced"]
    assert claim.status == "unproved"
    assert "a kind of lookup that this release does not have" in claim.reason


# Checks


@pytest.mark.slow
def test_runs_with_one_source_are_alike_whichever_kinds_they_use(ran):
    ran.run("searcher", asking_for(("search", "rain")), source="archive")
    ran.reveal()
    ran.score()
    assert not {"search-mismatch", "different-searches"} & set(codes_of_caveats(ran))


@pytest.mark.slow
def test_a_failed_lookup_is_not_fixed_by_a_search_with_the_same_query(study, archive):
    archive.failing = {("series", "rain")}
    study.run("r", asking_for(("series", "rain"), ("search", "rain")), source="archive")
    assert study.seen() == ["search-failed: the series lookup failed: no such table", None]
    study.run("new", asking_for(), source="archive")
    study.reveal()
    study.score()
    study.attest("new", "score.json", against="r", allow="not-primary")
    assert '"failed_searches": 1' in json.dumps(stated())


def test_a_failed_lookup_is_not_fixed_by_a_fetch_before_any_run(study, archive):
    archive.failing = {("search", "rain")}
    study.fetch("archive")
    archive.failing = set()
    study.fetch("archive")
    assert "evidence-failed" not in study.codes(severity="warning")

    def relabel(events):
        events.data("evidence.fetched", status="failed")["lookup"] = "series"

    assert "evidence-failed" in forge(study, relabel).codes(severity="warning")


@pytest.mark.slow
def test_a_corpus_and_a_file_of_series_are_not_mixed_corpora(study, archive):
    archive.corpus = "a" * 64
    study.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    result = study.run("r", asking_for(("series", "rain")), source="archive")
    assert not any("mixes" in note for note in result.notes)


# Views


@pytest.mark.slow
def test_show_the_tables_and_the_report_name_the_kind(ran):
    search, lookup = ran.show("A", run="r")["answer"]["searches"]
    assert "lookup" not in search
    assert lookup["lookup"] == "series"
    assert lookup["documents"][-1]["text"] == '["2025-02-01", 1.5]'
    assert 'Its own series lookup for "rain"' in cli("show", "A", "--run", "r").stdout
    assert ran.sql("SELECT lookup, shown, count(*) AS n FROM evidence GROUP BY 1, 2") == [
        {"lookup": "search", "shown": 1, "n": 1},
        {"lookup": "series", "shown": 0, "n": 1},
        {"lookup": "series", "shown": 1, "n": 7},
    ]
    ran.report("report.html")
    page = Path("report.html").read_text()
    assert '"lookup":"series"' in page
    assert "rain@2025-03-01T23:59:59Z" in page


@pytest.mark.slow
def test_a_published_copy_withholds_the_values(ran):
    ran.publish("public.db")
    copy = Study.open("public.db")
    assert copy.sql("SELECT DISTINCT text FROM evidence WHERE lookup = 'series' AND shown") == [{"text": "[withheld]"}]
    with pytest.raises(LedgerError, match="withh"):
        copy.blob(ran.data("evidence.fetched")[1]["reply"])
    assert copy.claim("cutoff", Policy(allow="withheld")) == "proved"
