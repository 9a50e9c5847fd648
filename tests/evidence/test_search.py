"""Evidence from a corpus, a search service, saved files and a user's own source."""

import gzip
import json
import random
import socket
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ledger import Reading, Search, Unavailable
from ledger.evidence.sources.choose import open_source
from servers import hits
from studies import Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

KEY = "sk-arise/0123456789"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", KEY)


def arise(server, **options):
    return Search("ariselabs", **{"base_url": server.url, "retries": 0} | options)


def shown(study, name="A", **options):
    return [document.id for document in study.brief(name, **options).evidence]


def document(name, day, text="it will happen", **fields):
    return {"id": name, "text": text, "indexed_at": day, **fields}


def test_a_corpus_shows_what_stood_at_the_end_of_the_cutoff_day(study):
    rows = [
        document("last-second", "2025-03-01T23:59:59.9Z"),
        document("next-day", "2025-03-02"),
        document("next-day-in-utc", "2025-03-01T20:00:00-05:00"),
        document("replaced", "2025-02-01", superseded_at="2025-03-01T23:00:00Z"),
        document("replaced-later", "2025-02-22T23:59:59Z", superseded_at="2025-03-02T00:00:00Z", hindsight="yes"),
        document("a-week-old", "2025-02-23"),
    ]
    Path("c.jsonl.gz").write_bytes(gzip.compress(Path(jsonl("c.jsonl", rows)).read_bytes()))
    study.fetch("corpus:c.jsonl.gz")
    study.fetch(Search("corpus:c.jsonl.gz", recency="7d"), name="week")
    assert shown(study) == ["last-second", "a-week-old", "replaced-later"]
    assert shown(study, evidence="week") == ["last-second", "a-week-old"]
    assert not {"superseded_at", "hindsight"} & set(study.brief("A").to_dict()["evidence"][2])


def test_later_documents_do_not_even_change_the_ranking():
    """Searches in any order of cutoffs, against corpora that end at each cutoff."""
    chance, words = random.Random(1), [f"w{n}" for n in range(12)]
    rows = []
    for n in range(400):
        day = chance.randint(1, 27)
        text = " ".join(chance.choices(words, [(day * k) % 11 + 1 for k in range(12)], k=chance.randint(2, 9)))
        ends = f"2025-01-{chance.randint(day, 28):02}T12:00:00Z" if n % 3 == 0 else None
        rows.append(document(f"d{n}", f"2025-01-{day:02}", text, superseded_at=ends))
    whole = open_source(Search(f"corpus:{jsonl('all.jsonl', rows)}", k=20))
    for day in chance.sample(range(1, 28), 27):
        cutoff = f"2025-01-{day:02}"
        then = [
            row | {"superseded_at": None}
            for row in rows
            if row["indexed_at"] <= cutoff < (row["superseded_at"] or "9")[:10]
        ]
        request = whole.request(" ".join(chance.sample(words, 3)), cutoff)
        expected = open_source(Search(f"corpus:{jsonl('then.jsonl', then)}")).source.look_up(request).hits
        assert whole.source.look_up(request).hits == expected != []


def test_query_syntax_is_only_words(study):
    study.declare([case("E", query=['"happen" AND (NEAR* -x:', "?!"])])
    assert study.fetch(f"corpus:{jsonl('c.jsonl', [document('d', '2025-01-01')])}").counts["failed"] == 0
    assert shown(study, "E") == ["d"]


def test_the_request_is_standard_and_as_of_the_cutoff(study, serve):
    server = serve(lambda request: hits("news", title="T", url="https://example.org/a", extra=[1]))
    cli(
        "fetch",
        "--source",
        "ariselabs",
        "--base-url",
        f"{server.url}/ignored",
        "--k",
        3,
        "--recency",
        "7d",
        "--limit",
        1,
    )
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/search", f"Bearer {KEY}")
    assert request.json == {
        "query": "Will A happen?",
        "mode": "standard",
        "k": 3,
        "as_of_date": "2025-03-01",
        "recency": "7d",
    }
    saved = json.loads(study.blob(study.data("evidence.fetched")[0]["reply"]))
    assert (saved["request"], saved["response"]["data"][0]["extra"]) == (request.json, [1])
    assert study.brief("A").evidence[0].title == "T"


def test_every_kind_of_trouble_is_recorded_and_the_key_never_is(serve):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in KEY)
    replies = {
        "ok": (hits("fine"), "ok"),
        "busy": ((429, {"error": "slow down"}, {"Retry-After": 0}), "failed"),
        "broken": ((500, f"no good: {KEY}".encode()), "failed"),
        "slow": (None, "failed"),
        "cut": (b'{"data": [{"text": "unfini', "failed"),
        "inside": ({"error": {"message": f"bad {KEY}"}}, "failed"),
        "empty": ({"data": []}, "empty"),
        "late": (hits("hindsight", indexed_at="2025-03-02T00:00:00Z"), "empty"),
        "textless": ({"data": [{"url": "u"}, {"text": "some"}]}, "degraded"),
        "shapeless": ({"results": 3}, "degraded"),
        "undatable": (hits("when?", indexed_at="last week"), "degraded"),
        "echo": (json.dumps(hits(KEY)).replace("/", "\\/").encode(), "ok"),
        "escaped": (f'{{"data": [{{"text": "{escaped}"}}]}}'.encode(), "ok"),
    }
    server = serve(lambda request: replies[request.json["query"]][0] or time.sleep(5) or hits())
    study = Study.init()
    study.declare([case(name, query=name) for name in replies])
    done = cli("fetch", "--source", "ariselabs", "--base-url", server.url, "--timeout", 2, "--retries", 1)
    recorded = {data["case"]: data for data in study.data("evidence.fetched")}
    assert {name: data["status"] for name, data in recorded.items()} == {
        name: end for name, (_, end) in replies.items()
    }
    assert Counter(r.json["query"] for r in server.requests) == {
        n: 1 + (end == "failed") for n, (_, end) in replies.items()
    }
    assert shown(study, "late") == shown(study, "undatable") == []
    assert b"hindsight" in study.blob(recorded["late"]["reply"])
    blobs = [
        study.blob(data[name]).decode() for data in recorded.values() for name in ("reply", "texts") if name in data
    ]
    assert not [
        text for text in (done.stdout, done.stderr, *study.log(), *blobs) if "0123456789" in text or escaped in text
    ]
    assert "failed for 5 cases, degraded for 3" in study.run("r", lambda brief: 0.5).notes[0]
    assert {"evidence-empty", "evidence-degraded", "evidence-failed", "no-index-time"} <= set(
        study.codes(severity="warning")
    )
    assert (study.codes(), study.claim("accounting"), study.claim("cutoff")) == ([], "proved", "unproved")


def test_a_publication_date_is_never_an_index_time(study, serve):
    server = serve(lambda request: {"data": [{"text": "t", "published_at": "2025-01-01", "crawl": {"at": 1735776000}}]})
    study.fetch(arise(server))
    study.fetch(arise(server, reading=Reading(map={"indexed_at": "crawl.at"})), name="timed")
    assert study.brief("A").evidence[0].indexed_at is None
    assert study.brief("A", evidence="timed").evidence[0].indexed_at == datetime(2025, 1, 2, tzinfo=UTC)
    assert len(server.requests) == 4


def test_a_wrong_field_name_costs_nothing_to_mend(study, serve, monkeypatch):
    server = serve(lambda request: {"data": [{"prose": "found"}]})
    assert study.fetch(arise(server)).counts["degraded"] == 4
    assert study.fetch(arise(server)).counts["requests"] == 4  # still degraded, so it is sent again
    monkeypatch.delenv("ARISELABS_API_KEY")
    for name in ("default", "another"):
        assert study.fetch(arise(server, reading=Reading(map={"text": "prose"})), name=name).counts["ok"] == 4
    assert study.fetch(arise(server, reading=Reading(map={"text": "typo"})), name="third").counts["degraded"] == 4
    assert len(server.requests) == 8


def test_only_a_failed_search_is_sent_again(study, serve):
    server = serve(lambda r: (500, b"") if "B" in r.json["query"] and len(server.requests) <= 4 else hits("x"))
    assert study.fetch(arise(server)).counts["failed"] == 1
    again = study.fetch(arise(server)).counts
    assert (again["ok"], again["skipped"], again["requests"]) == (1, 3, 1)
    assert "evidence-failed" not in study.codes(severity="warning")


def test_cases_that_share_a_request_pay_once(serve):
    study, server = Study.init(), serve(lambda request: hits("x"))
    study.declare([case(f"c{n}", query="same", split="test" if n else "dev") for n in range(6)])
    assert study.fetch(arise(server), split="test").counts["ok"] + study.fetch(arise(server)).counts["ok"] == 6
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ((401, {"error": f"bad key {KEY}"}), "bad-key"),
        ((402, {}), "no-credit"),
        ((429, {"error": {"type": "insufficient_quota"}}), "no-credit"),
        ((429, {}, {"Retry-After": 86400}), "no-service"),
        ((302, b"", {"Location": "/elsewhere"}), "no-service"),
    ],
)
def test_a_bad_key_or_spent_credit_stops_the_command(study, serve, reply, code):
    server = serve(lambda request: hits("x") if len(server.requests) == 1 else reply)
    error = cli_json("fetch", "--source", "ariselabs", "--base-url", server.url, "--concurrency", 1, status=3)["error"]
    assert (error["code"], len(server.requests), KEY in error["message"]) == (code, 2, False)
    assert [data["status"] for data in study.data("evidence.fetched")] == ["ok"]


def test_a_server_that_is_not_there_fails_no_case(study):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with study.refuses("no-service"):
            study.fetch(Search("ariselabs", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}", retries=0))


def test_retry_after_and_the_rate_limit_are_never_undercut(study, serve):
    times = []
    server = serve(
        lambda r: times.append(time.monotonic()) or ((429, {}, {"Retry-After": 1}) if len(times) == 1 else hits())
    )
    assert study.fetch(arise(server, retries=1, rate=10), concurrency=1).counts["empty"] == 4
    assert times[1] - times[0] >= 1
    assert times[-1] - times[0] >= 1.3


def test_a_dry_run_and_a_hard_budget(study, serve):
    server = serve(lambda request: (500, b"") if len(server.requests) == 1 else hits("x"))
    before = study.path.read_bytes()
    plan = cli_json("fetch", "--source", "ariselabs", "--base-url", server.url, "--dry-run", "--price", 0.25)
    assert (plan["requests"], plan["cost"], server.requests, study.path.read_bytes()) == (4, 1, [], before)
    counts = study.fetch(arise(server, max_requests=3, retries=2), concurrency=1).counts
    assert (len(server.requests), counts["ok"], counts["remaining"]) == (3, 2, 2)


def test_an_unfinished_day_is_not_searched_and_early_days_draw_a_warning(serve):
    study, server = Study.init(), serve(lambda request: hits())
    study.declare([case("old", cutoff="2024-06-01"), case("future", cutoff="2999-01-01", resolves="2999-02-01")])
    result = study.fetch(arise(server))
    assert (result.counts["waiting"], [r.json["as_of_date"] for r in server.requests]) == (1, ["2024-06-01"])
    assert "starts in 2025" in result.notes[0]


def test_saved_files_serve_only_their_own_query_and_date(study):
    request = {"query": "will a happen?", "mode": "standard", "k": 8, "as_of_date": "2025-03-01", "recency": "7d"}
    Path("saved").mkdir()
    write("saved/2025-03-01.json", json.dumps({"request": request, "response": hits("then", id="then")}))
    write(
        "saved/2025-03-09.json",
        json.dumps({"request": request | {"as_of_date": "2025-03-09"}, "response": hits("later")}),
    )
    counts = study.fetch("saved:saved").counts
    assert (counts["ok"], counts["failed"], shown(study), study.data("evidence.fetched")[0]["k"]) == (1, 3, ["then"], 8)
    write("saved/live.json", json.dumps({"request": request | {"as_of_date": "1/3/2025"}, "response": hits("odd")}))
    with study.refuses("bad-input", "as_of_date"):
        study.fetch("saved:saved")
    write("saved/live.json", json.dumps({"request": request | {"mode": "advanced"}, "response": hits("live")}))
    with study.refuses("late-evidence"):
        study.fetch("saved:saved")


def test_a_users_own_source(study):
    write(
        "own_source.py",
        "class Archive:\n"
        "    def search(self, query, as_of, k, recency):\n"
        "        assert 'B' not in query\n"
        "        return [{'id': 'in', 'text': query, 'indexed_at': as_of}, "
        "{'text': 'x', 'indexed_at': '2030-01-01'}]\n",
    )
    counts = cli_json("fetch", "--source", "own_source:Archive")
    assert (counts["ok"], counts["failed"], counts["withheld"], shown(study)) == (3, 1, 3, ["in"])


def searcher(brief):
    found = brief.search("more") + brief.search("more")
    return {"probability": 0.5, "rationale": found[0].text, "cites": [found[0].id, "invented"]}


def test_an_agents_own_searches_are_dated_logged_and_served_again(study, serve):
    server = serve(lambda request: hits(f"reply {len(server.requests)}"))
    study.run("first", searcher, source=arise(server), concurrency=4)
    study.run("second", searcher, source=arise(server))
    assert [request.json["as_of_date"] for request in server.requests] == ["2025-03-01"]
    assert {(d["rationale"], *d["unseen"]) for d in study.data("prediction.committed")} == {("reply 1", "invented")}
    assert (len(study.events("evidence.fetched")), len(study.events("evidence.reused")), shown(study)) == (4, 12, [])
    assert study.codes() == []


def test_an_agents_searches_keep_to_the_budget_and_the_limit(study, serve):
    server = serve(lambda request: hits("x"))

    def greedy(brief):
        return len([brief.search(f"{brief.id} {n}") for n in range(2)]) / 10

    result = study.run("r", greedy, source=arise(server, max_requests=3))
    assert (len(server.requests), result.counts["committed"], result.counts["failed"]) == (3, 1, 0)
    assert study.run("r", greedy, source=arise(server)).details["closed"]
    assert len(server.requests) == 8
    assert study.run("limited", greedy, source=arise(server), max_searches=1).counts["failed"] == 4


def test_an_agent_cannot_swallow_a_bad_search_key(study, serve):
    def careless(brief):
        try:
            brief.search("q")
        except Unavailable:
            return 0.5

    with pytest.raises(Unavailable, match="bad-key"):
        study.run("r", careless, source=arise(serve(lambda request: (401, {}))))
    assert len(study.events("prediction.committed")) == 0


def test_a_saved_reply_is_known_by_its_server(study, serve):
    mock, other = (serve(lambda request: hits("rehearsal", indexed_at=None)) for _ in range(2))
    assert study.fetch(arise(mock)).counts["untimed"] == 4
    again = study.fetch(arise(other), name="again")
    assert (again.counts["reused"], other.requests) == (4, [])
    assert any(f'another server were used again: "{mock.url}' in note for note in again.notes)
    assert study.fetch("ariselabs", name="real", dry_run=True).counts["requests"] == 4


def test_a_run_reports_the_failed_searches_that_its_agent_swallowed(study, serve):
    def agent(brief):
        with pytest.raises(Unavailable):
            brief.search(brief.id)
        return 0.5

    result = study.run("r", agent, source=arise(serve(lambda request: (400, {}))))
    assert result.counts["committed"] == 4
    assert any("a failure in 4 searches" in note for note in result.notes)


def test_a_query_that_moderation_refuses_fails_alone(study, serve):
    refused = (403, {"error": {"message": "flagged by moderation"}})
    server = serve(lambda request: refused if " B " in request.json["query"] else hits("news"))
    counts = study.fetch(Search("ariselabs", base_url=server.url)).counts
    assert (counts["ok"], counts["failed"]) == (3, 1)


def test_an_unsupported_request_stops_the_command(study, serve):
    server = serve(lambda request: (400, {"error": {"code": "unsupported_parameter"}}))
    with study.refuses("no-service"):
        study.fetch(Search("ariselabs", base_url=server.url), concurrency=1)
    assert len(server.requests) == 1


def crawler(query, as_of, k, recency):
    return [{"id": "late", "text": "It did happen.", "crawled": "2025-04-02"}]


def counting_documents(brief):
    return len(brief.search("news")) / 2


def test_a_search_that_was_read_without_its_index_times_does_not_serve_a_run_that_reads_them(study):
    study.run("untimed", counting_documents, source=crawler)
    study.run("timed", counting_documents, source=Search(crawler, reading=Reading(map={"indexed_at": "crawled"})))
    answers = {(row["run"], row["probability"]) for row in study.data("prediction.committed")}
    assert answers == {("untimed", 0.5), ("timed", 0)}


def test_reading_options_are_recorded_as_earlier_releases_did():
    reading = Reading(
        sheet="s", encoding="utf-8", timezone="UTC", date_order="dmy", where=[("a", "b")], map={"id": "k"}
    )
    assert reading.as_recorded() == (
        '{"map": {"id": "k"}, "where": [["a", "b"]], "date_order": "dmy", "timezone": "UTC", '
        '"encoding": "utf-8", "sheet": "s"}'
    )
