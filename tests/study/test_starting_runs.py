"""Starting a run: what is refused first, dry runs, and naming the primary run."""

from concurrent.futures import ProcessPoolExecutor

import pytest

from ledger import Search, Unavailable
from servers import chat
from studies import CORPUS, cli, cli_json, jsonl


@pytest.mark.parametrize(
    "spec",
    ["nothing", "absent.py:f", "absent:f", "json:absent", "cmd:no-such-program", "column:x", "mean:x", "base-rate"],
)
def test_an_agent_that_cannot_run_starts_no_run(study, spec):
    with study.refuses("bad-input"):
        study.run("r", spec)


@pytest.mark.slow
def test_a_run_with_no_answer_does_not_use_up_primary(study, serve):
    with pytest.raises(Unavailable, match="404"):
        study.run("typo", "openai:n", base_url=serve(lambda request: (404, {})).url, primary=True)
    assert "not the primary one" in " ".join(study.run("broken", lambda brief: 1 / 0, primary=True).notes)
    study.run("meant", "uniform", primary=True)
    assert [data["run"] for data in study.data("run.nominated")] == ["meant"]
    with study.refuses("run-changed"):
        study.run("another", "uniform", primary=True)


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("uniform", {"limit": 1.5}),
        ("uniform", {"concurrency": 2.5}),
        ("uniform", {"max_cost": -1}),
        ("cmd:echo 0.5", {"executor": "threads"}),
        ("cmd:echo 0.5", {"timeout": float("nan")}),
        ("cmd:echo 0.5", {"config": {"text": "x" * 200_000}}),
        ("cmd:echo \0", {}),
        ("cmd:sh missing.sh", {}),
        ("openai:m", {"samples": 2.5}),
        ("openai:m", {"retries": 0.5}),
        ("openai:m", {"config": {"model": "other"}}),
        ("openai:m", {"base_url": "http://127.0.0.1:99999"}),
        (lambda brief: 0.5, {"executor": ProcessPoolExecutor}),
    ],
)
def test_bad_arguments_start_no_run(study, serve, agent, options):
    if agent == "openai:m":
        options = {"base_url": serve(lambda request: {}).url} | options
    if options.get("executor") is ProcessPoolExecutor:
        options = {"executor": ProcessPoolExecutor(1)}
    with study.refuses("bad-input"):
        study.run("r", agent, **options)


@pytest.mark.slow
def test_a_source_with_no_key_starts_no_run(study, serve):
    with study.refuses("no-key"):
        study.run("r", lambda brief: 0.5, source=Search("ariselabs", base_url=serve(lambda request: {}).url))


def test_whole_numbers_may_be_floats_and_a_time_limit_may_be_none(study):
    assert study.run("r", "cmd:echo 0.5", limit=2.0, concurrency=2.0, timeout=None).counts["committed"] == 2


@pytest.mark.slow
def test_a_dry_run_writes_and_sends_nothing_and_shows_what_would_be_sent(study, serve):
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
    replies = [chat({"probability": 0.5})] * 4 + [(401, {})]
    server = serve(lambda request: replies.pop(0))
    command = ["run", "m", "--agent", "openai:m", "--base-url", server.url, "--samples", 3, "--concurrency", 1]
    before = study.path.read_bytes()
    found, text = cli_json(*command, "--dry-run"), cli(*command, "--dry-run").stdout
    assert (found["requests"], found["case"], server.requests, study.path.read_bytes()) == (12, "A", [], before)
    assert "12 requests" in text

    cli(*command, status=3)
    assert found["messages"] == server.requests[0].json["messages"]
    assert all(message["content"] in text for message in found["messages"])
    found = cli_json(*command, "--dry-run")
    assert (found["requests"], found["case"], found["skipped"]) == (8, "B", 1)
    assert "run-changed" in cli(*command, "--dry-run", "--config", '{"seed": 1}', status=1).stderr


def test_a_dry_run_calls_no_function(study):
    asked = []
    result = study.run("r", lambda brief: asked.append(brief), dry_run=True, limit=3, primary=True)
    assert (result.counts["requests"], result.details["messages"], asked, study.rows("runs")) == (3, None, [], [])
