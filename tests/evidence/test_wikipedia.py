"""Wikipedia against a stand-in with one page. `test_mediawiki.py` has the real thing, with moves and redirects."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from ledger import Search
from ledger.evidence.sources import wikipedia
from ledger.evidence.sources.wikitext import readable
from servers import chat
from studies import Study, case, write

REVISION = {"revid": 7, "timestamp": "2025-02-01T10:00:00Z", "slots": {"main": {"content": "'''Rain''' is [[wet]]."}}}


def wiki(request):
    asked = dict(parse_qsl(urlsplit(request.path).query))
    if "list" in asked:
        return {"query": {"logevents": []}}
    if "pageids" in asked:
        return {"query": {"pages": [{"pageid": 1}]}}
    if asked["titles"] != "Rain":
        return {"query": {"pages": [{"title": asked["titles"], "missing": True}]}}
    return {"query": {"pages": [{"pageid": 1, "title": "Rain", "revisions": [REVISION]}]}}


def reader(brief):
    return {"probability": 0.5, "transcript": [brief.page("Rain"), brief.page("Snow"), brief.page("Rain|Snow")]}


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        (
            "'''Seattle''' is a [[port city|city]] in [[Washington]].<ref>A book</ref>",
            "Seattle is a city in Washington.",
        ),
        (
            "{{Infobox city\n| population = 737,015\n| motto =\n| mayor = [[A B]]}}",
            "{Infobox city: population = 737,015; mayor = A B}",
        ),
        ("It is {{CURRENTYEAR}}. {{convert|5|km}}", "It is {CURRENTYEAR}. {convert: 5; km}"),
        ("== History ==\n* One&nbsp;day<!-- note -->\n* [https://a.example Two]", "## History\n- One day\n- Two"),
        ("{|\n! Year !! Rain\n|-\n| 2014 || ''1,232\n|}", "Year | Rain\n2014 | 1,232"),
        (
            "{|\n|+ Polls\n! By !! colspan=2 | Share\n|-\n| rowspan='2' | Gallup || 1 || 2\n|-\n| 3 || 4\n|}",
            "Polls\nBy | Share | Share\nGallup | 1 | 2\nGallup | 3 | 4",
        ),
        ("{|\n| A || rowspan=2 {{yes|55}} || 35\n|-\n| B || 36\n|}", "A | {yes: 55} | 35\nB | {yes: 55} | 36"),
        ('<span style="display:none">0009</span>900, <s>45</s>47, 10<ref>x</ref>20', "900, (struck out: 45)47, 10 20"),
        ("1<hr>2<div>3</div>4\n; At 10:30", "1\n2\n3\n4\nAt 10:30"),
        ("__NOTOC__10<sup>6</sup> t of CO<sub>2</sub>[[Datei:a.jpg|mini|Bild]][[de:Regen]]", "10^6 t of CO_2"),
        ("[[File:A.png|thumb|A [[map]]]]Text[[Category:Cities]]", "Text"),
    ],
)
def test_wikitext_becomes_readable(wikitext, text):
    assert readable(wikitext) == text


@pytest.mark.slow
def test_a_page_is_recorded_with_its_revision_and_asked_for_once(study, serve, monkeypatch):
    monkeypatch.setenv("WIKIPEDIA_CONTACT", "operator@example.org")
    server = serve(wiki)
    study.run("r", reader, source="wikipedia", source_url=server.url)
    assert study.seen("D") == ["Rain is wet.", None, None]
    assert len(server.requests) == 4  # the page and its history, and the other title and its log, for all four cases
    assert urlsplit(server.requests[0].path).path == "/w/api.php"
    assert "rvstart=2025-03-01T23%3A59%3A59Z" in server.requests[0].path
    assert server.requests[0].headers["User-Agent"].endswith("(operator@example.org)")
    row = next(iter(study.rows("evidence")))
    assert (row["lookup"], row["indexed_at"]) == ("page", REVISION["timestamp"])
    assert row["url"] == f"{server.url}/w/index.php/Special:PermanentLink/7"
    assert study.claim("cutoff") == "proved"


@pytest.mark.slow
def test_one_wikis_page_never_stands_in_for_anothers(study, serve):
    empty = serve(lambda request: {"query": {"pages": [{"title": "Rain", "missing": True}], "logevents": []}})
    wikis = {"en": Search("wikipedia", base_url=serve(wiki).url), "de": Search("wikipedia", base_url=empty.url)}

    def agent(brief):
        return {"probability": 0.5, "transcript": [brief.page("Rain"), brief.page("Rain", source="de")]}

    study.run("r", agent, source=wikis, limit=1)
    assert study.seen() == ["Rain is wet.", None]


@pytest.mark.slow
def test_a_model_reads_a_page_and_cannot_search(study, serve):
    model = serve(lambda request: chat({"page": "Rain"} if len(request.json["messages"]) == 2 else "0.5"))
    study.run("r", "openai:m", base_url=model.url, source="wikipedia", source_url=serve(wiki).url, limit=1)
    assert "search" not in model.requests[0].json["messages"][0]["content"]
    assert "[Rain] (indexed 2025-02-01) Rain\nRain is wet." in model.requests[1].json["messages"][3]["content"]
    assert study.reproduce("r").counts["matched"] == 1


@pytest.mark.slow
def test_fetch_puts_the_page_that_a_query_names_in_the_brief(serve):
    study = Study.init()
    study.declare([case("A", query="Rain")])
    assert study.fetch(Search("wikipedia", base_url=serve(wiki).url)).details["cost"] == 0
    assert study.brief("A").page("Rain") == "Rain is wet."


@pytest.mark.slow
def test_it_waits_as_it_is_told_and_fails_the_case_if_the_wiki_stays_down(study, serve):
    busy = serve(lambda request: (429, {}, {"Retry-After": "0"}) if len(busy.requests) == 1 else wiki(request))
    study.run("busy", reader, source=Search("wikipedia", base_url=busy.url), limit=1)
    assert study.seen()[0] == "Rain is wet."
    down = serve(lambda request: {"error": {"code": "internal", "info": "while reading [[A later title]]"}})
    write("snow.py", "def f(brief):\n    return 0.5 if brief.page('Hail') else 0.1\n")
    study.run("down", "snow.py:f", source=Search("wikipedia", base_url=down.url, retries=0), limit=1)
    (failure,) = study.data("prediction.failed")
    assert (failure["cause"], "later title" in failure["message"]) == ("service", False)


def test_it_keeps_to_wikimedias_limits(monkeypatch):
    monkeypatch.delenv("WIKIPEDIA_CONTACT", raising=False)
    assert wikipedia.usual_rate(Search("wikipedia")) == 10 / 60
    monkeypatch.setenv("WIKIPEDIA_CONTACT", "operator@example.org")
    assert wikipedia.usual_rate(Search("wikipedia", base_url="https://de.wikipedia.org")) == 200 / 60
    assert wikipedia.usual_rate(Search("wikipedia", base_url="http://127.0.0.1:9")) is None
