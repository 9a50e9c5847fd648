"""Language models as agents: their answers, errors, samples and searches."""

import json
import time

import pytest
from pytest import approx

from ledger import Unavailable
from providers import KEY
from servers import asked_about, chat, hits
from studies import CORPUS, Study, case, cli, custom, jsonl

pytestmark = pytest.mark.slow


def test_a_model_answers_and_all_of_it_is_recorded(study, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
    server = serve(
        lambda r: chat({"probability": 0.7, "confidence": 0.6, "cites": ["early", "late"], "rationale": "why"})
    )
    cli("run", "m", "--agent", "openai:asked-for", "--base-url", f"{server.url}/v1", "--knowledge-cutoff", "2024-02")
    request, found = server.requests[0], study.answers()["A"]
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert set(request.json) == {"model", "messages", "response_format"}
    assert b"It may happen soon" in request.raw
    assert b"It did happen" not in request.raw
    assert (found["model"], found["usage"], found["unseen"]) == ("served-model", {"input": 10, "output": 3}, ["late"])
    assert json.loads(study.blob(found["transcript"]))["exchanges"][0]["request"] in [r.json for r in server.requests]
    assert study.data("run.started")[0]["agent"]["knowledge_cutoff"] == "2024-02-29"


def test_every_kind_of_model_trouble_is_accounted_for(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    good = chat({"probability": 0.5})
    scripts = {
        "busy": ([(429, {}, {"retry-after-ms": 10}), good], None),
        "repaired": ([chat({"probability": 75}), chat('{"probab', "length"), good], None),
        "fenced": ([chat('Sure:\n```json\n{"probability": 0.5}\n```')], None),
        "echo": ([chat({"probability": 0.5, "rationale": KEY})], None),
        "broken": ([(500, KEY.encode())] * 2, "service"),
        "inside": ([{"error": {"code": 502, "message": KEY}}] * 2, "service"),
        "midway": ([chat("", "error")] * 2, "service"),
        "cut": ([b'{"choices": [{"mess'] * 2, "service"),
        "choiceless": ([{"choices": []}] * 2, "service"),
        "long": ([(400, {"error": {"type": "exceed_context_size_error"}})], "service"),
        "slow": ([None] * 2, "timeout"),
        "fragment": ([chat('Like {"probability": 0.1}. So: {"probability": 0.8, "rationale": "cu')] * 3, "invalid"),
        "refuses": ([chat(None, refusal="no")], "refusal"),
        "prose": ([chat("Probably."), chat(None), chat("[]")], "invalid"),
    }
    server = serve(lambda request: scripts[asked_about(request)][0].pop(0) or time.sleep(5) or good)
    study = Study.init()
    study.declare(map(case, scripts))
    done = cli("run", "m", "--agent", "openai:m", "--base-url", server.url, "--timeout", 2, "--retries", 1)
    assert study.causes() == {name: cause for name, (_, cause) in scripts.items() if cause}
    assert not any(replies for replies, _ in scripts.values())
    blobs = [study.blob(e["data"]["transcript"]).decode() for e in study.events() if "transcript" in e["data"]]
    assert KEY not in "".join([done.stdout, done.stderr, *study.log(), *blobs])
    study.close("m")
    assert (study.codes(), study.claim("accounting")) == ([], "proved")


def test_recorded_llama_replies_are_all_handled(data, serve):
    exchanges = json.loads((data / "llama_server_exchanges.json").read_text())
    replies = {e["name"]: (e["status"], e["response"]) for e in exchanges if e["status"] != 401}
    study = Study.init()
    study.declare(map(case, replies))
    counts = study.run("m", "openai:m", base_url=serve(lambda r: replies[asked_about(r)]).url, retries=0).counts
    assert counts["committed"] + counts["failed"] == len(replies)
    assert study.answers()["json_schema"]["cites"] == ["e1", "e2"]


def test_a_bad_model_key_stops_the_run_and_another_address_resumes_it(study, serve):
    with pytest.raises(Unavailable, match="bad-key"):
        study.run("m", "openai:m", base_url=serve(lambda request: (401, {})).url)
    assert study.causes() == {}
    assert study.run("m", "openai:m", base_url=serve(lambda request: chat({"probability": 0.5})).url).details["closed"]


def test_samples_are_kept_averaged_and_not_bought_twice(study, serve):
    replies = [chat({"probability": 0.2}), chat({"probability": 0.3}), (500, b""), chat({"probability": 0.7})]
    server = serve(lambda request: replies.pop(0))
    study.void(["B", "C", "D"], reason="one is enough")
    for _ in range(2):
        study.run("m", "openai:m", base_url=server.url, samples=3, retries=0, config={"seed": 5})
    assert (study.answers()["A"]["samples"], study.answers()["A"]["probability"]) == ([0.2, 0.3, 0.7], approx(0.4))
    assert [request.json["seed"] for request in server.requests] == [5, 6, 7, 7]


def test_a_model_searches_within_its_limit(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", KEY)
    archive = serve(lambda request: hits("found it", id="d1"))
    model = serve(lambda r: chat({"search": f"q{len(r.json['messages'])}", "probability": 0.5, "cites": ["d1"]}))
    cli(
        *("run", "m", "--agent", "openai:m", "--base-url", model.url, "--limit", 1),
        *("--source", "ariselabs", "--source-url", archive.url, "--max-searches", 2),
    )
    assert [(r.json["query"], r.json["as_of_date"]) for r in archive.requests] == [
        ("q2", "2025-03-01"),
        ("q4", "2025-03-01"),
    ]
    assert b"found it" in model.requests[-1].raw
    assert "unseen" not in study.answers()["A"]


def test_a_models_answer_that_is_too_large_is_kept_and_asked_for_afresh(serve):
    study = custom(case("A", kind="custom"))
    replies = [chat({"prediction": "x" * 300_000}), chat({"prediction": "x"})]
    url = serve(lambda request: replies.pop(0)).url
    study.run("m", "openai:m", base_url=url)
    (failure,) = study.data("prediction.failed")
    assert (failure["usage"]["input"], len(study.transcript(failure)["exchanges"])) == (10, 1)
    study.run("m", "openai:m", base_url=url)
    assert study.answers()["A"]["value"] == "x"
