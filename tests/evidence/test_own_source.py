"""The further fields of a user's own source, and the manual's recipe for AskNews.

The recipe follows the requests of AskNews's SDK 0.14.9, and runs only against a stand-in. It does not use that SDK,
which needs an older `cryptography` than this package.
"""

import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from ledger import Reading, Search, Unavailable
from servers import chat, hits
from studies import ROOT, Study, case, cli, write

pytestmark = pytest.mark.slow
SOURCE = """
def search(query, as_of, k, recency):
    own = {"author": "A. Writer", "tags": ["rain"], "rank": float("inf"), "summary": "Short.", "fields": 1}
    return [{"id": "a", "body": "Long.", "text": "Raw.", "seen": "2025-02-01", "superseded_at": "2025-04-01", **own}]
"""
FURTHER = {"author": "A. Writer", "tags": ["rain"], "rank": "inf", "summary": "Short.", "fields": 1}


@pytest.fixture
def study():
    made = Study.init()
    made.declare([case("A", outcome=1)])
    return made


@pytest.fixture
def source():
    return Search(write("mine.py", SOURCE) + ":search", reading=Reading(map={"text": "body", "indexed_at": "seen"}))


def test_a_brief_and_every_view_have_the_further_fields(study, source):
    study.fetch(source)
    (document,) = study.brief("A").evidence
    assert (document.text, document.author, document.model_extra) == ("Long.", "A. Writer", FURTHER)
    assert FURTHER.items() <= json.loads(cli("export", "briefs", "--format", "jsonl").stdout)["evidence"][0].items()
    assert "author=A. Writer" in cli("brief", "A").stdout
    assert [row["fields"] for row in study.rows("evidence")] == [FURTHER]
    study.report("report.html")
    assert "A. Writer" in Path("report.html").read_text()
    study.publish("public.db")
    assert [row["fields"] for row in Study.open("public.db").rows("evidence")] == [None]


def test_a_model_reads_them(study, source, serve):
    model = serve(lambda request: chat("0.5"))
    study.fetch(source)
    study.run("r", "openai:m", base_url=model.url)
    assert 'author: A. Writer\ntags: ["rain"]' in model.requests[0].json["messages"][1]["content"]


def test_a_sandboxed_agent_gets_them_and_reproduces(study, source, bubblewrap):
    write("agent.py", "def f(brief):\n    return len(brief.search('rain')[0].author) / 10\n")
    study.run("r", "agent.py:f", source=source, sandbox=True)
    assert study.answers()["A"]["probability"] == 0.9
    assert study.reproduce("r").counts["matched"] == 1


def test_a_providers_other_fields_are_not_shown(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "key-of-the-test")
    study.fetch(Search("ariselabs", base_url=serve(lambda request: hits("News.", views_today=9)).url))
    assert study.brief("A").evidence[0].model_extra == {}


def test_the_recipe_for_asknews(study, serve, monkeypatch):
    def article(name, crawled):
        about = {"article_url": f"https://news.example/{name}", "title": "T", "summary": "S", "pub_date": "2025-02-01"}
        return {"article_id": name, "crawl_date": crawled, **about}

    found = [article("early", "2025-03-01T23:00:00Z"), article("late", "2025-03-02T01:00:00Z"), article("never", None)]
    server = serve(lambda request: {"as_dicts": found} if len(server.requests) == 1 else (403, {}))
    monkeypatch.setenv("ASKNEWS_URL", server.url)
    monkeypatch.setenv("ASKNEWS_API_KEY", "key-of-the-test")
    recipe = (ROOT / "docs/examples/asknews_source.py").read_text("utf-8")
    source = write("asknews_source.py", recipe) + ":search"
    assert study.fetch(Search(source, k=3, recency="1d")).counts["withheld"] == 1
    assert [(document.id, document.published) for document in study.brief("A").evidence] == [("early", "2025-02-01")]
    (request,) = server.requests
    assert request.headers["Authorization"] == "Bearer key-of-the-test"
    assert urlsplit(request.path).path == "/v1/news/search"
    assert dict(parse_qsl(urlsplit(request.path).query)) == {
        "query": "Will A happen?",
        "n_articles": "3",
        "start_timestamp": "1740787199",
        "end_timestamp": "1740873599",
        "historical": "true",
        "time_filter": "crawl_date",
        "return_type": "dicts",
    }
    with pytest.raises(Unavailable, match="no-credit"):
        study.fetch(source, name="more")
