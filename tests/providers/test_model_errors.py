"""How the errors of OpenAI and of compatible servers are handled, with stand-ins. None was called live.

The stand-ins follow the SDKs, the documentation and the users' reports of OpenAI, Azure OpenAI, Claude, Gemini and
OpenRouter. vLLM and Ollama get no special handling. Ollama silently cuts a long prompt, which nothing here can detect.
"""

import time

import pytest

from chat_replies import GOOD, rejection
from ledger import Unavailable
from servers import asked_about, chat
from studies import Study, case, cli, cli_json, wait_for

pytestmark = pytest.mark.slow

KEY = "sk-model-0123456789"


def study_of(size):
    study = Study.init()
    study.declare([case(f"c{n:03}") for n in range(size)])
    return study


def test_a_request_that_every_case_fails_on_stops_the_run(serve):
    study = study_of(500)
    server = serve(lambda request: rejection(f"Unknown parameter: 'top_k' (request req_{len(server.requests)})"))
    command = ["run", "m", "--agent", "openai:m", "--base-url", server.url]
    assert "Unknown parameter: 'top_k'" in cli(*command, "--concurrency", 1, status=3).stderr
    assert (len(server.requests), len(study.causes())) == (5, 5)
    cli(*command, status=3)
    assert cli_json(*command[:-1], serve(lambda request: GOOD).url, "--limit", 10)["committed"] == 10


def test_first_cases_that_are_at_fault_themselves_do_not_block_the_rest(serve):
    study = study_of(12)
    server = serve(lambda request: rejection("The prompt is too long") if asked_about(request) < "c005" else GOOD)
    options = {"base_url": server.url, "concurrency": 1}
    with pytest.raises(Unavailable, match="--limit"):
        study.run("m", "openai:m", **options)
    study.run("m", "openai:m", limit=1, **options)
    assert study.run("m", "openai:m", **options).counts == {"committed": 6, "failed": 5, "skipped": 1, "remaining": 5}


@pytest.mark.parametrize("first", ["is answered", "is rejected", "is filtered"])
def test_once_rejections_outrun_the_first_case_it_decides(serve, first):
    study = study_of(60)
    too_long = rejection("The prompt is too long")
    replies = {"is answered": GOOD, "is rejected": too_long, "is filtered": rejection("No.", code="content_filter")}

    def answer(request):
        if asked_about(request) != "c000":
            return too_long
        wait_for(lambda: len(study.causes()) >= 5)
        return replies[first]

    server = serve(answer)
    if first == "is answered":
        assert study.run("m", "openai:m", base_url=server.url, concurrency=2).counts["failed"] == 59
    else:
        with pytest.raises(Unavailable, match="too long"):
            study.run("m", "openai:m", base_url=server.url, concurrency=2)
        assert len(server.requests) == 6


def gemini(status, message, *details):
    return status, [{"error": {"code": status, "message": message, "status": "X", "details": list(details)}}]


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        (rejection("Your credit balance is too low to access the API."), "no-credit", "credit balance"),
        (gemini(400, "API key not valid.", {"reason": "API_KEY_INVALID"}), "bad-key", "400: API key not valid"),
        (gemini(400, "Please pass a valid API key"), "bad-key", "400: Please pass"),
        (gemini(404, "models/m is not found"), "no-service", "404: models/m is not found"),
        (gemini(429, "Over the daily quota.", {"retryDelay": "3600s"}), "no-service", "Wait the 3,600 s"),
        (rejection("Over the limit.", 429, code="project_spend_limit_exceeded"), "no-credit", "Over the limit"),
        (rejection("Insufficient credits", 402, code=402), "no-credit", "Insufficient"),
        (rejection("Only 1 is supported.", param="temperature", code="unsupported_value"), "no-service", "--config"),
        (rejection(f"Incorrect key: {KEY}", 401), "bad-key", r"key: \[redacted\]"),
    ],
)
def test_an_error_that_would_fail_every_request_stops_the_run(study, serve, monkeypatch, reply, code, said):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(lambda request: reply)
    with pytest.raises(Unavailable, match=f"^{code}: .*{said}"):
        study.run("m", "openai:m", base_url=server.url, concurrency=1)
    assert (len(server.requests), study.causes()) == (1, {})


def test_geminis_retry_delay_is_obeyed(study, serve):
    times = []
    replies = [gemini(429, "You exceeded your current quota.", {"@type": "Help"}, {"retryDelay": "0.9s"}), GOOD]
    server = serve(lambda request: times.append(time.monotonic()) or replies.pop(0))
    assert study.run("m", "openai:m", base_url=server.url, limit=1).counts["committed"] == 1
    assert times[1] - times[0] >= 0.9  # the usual first wait is half a second at most


def test_a_key_in_the_address_is_not_repeated(study, serve):
    url = serve(lambda request: rejection(f"Cannot POST {request.path}", 404)).url
    with pytest.raises(Unavailable, match=r"key=\[redacted\]"):
        study.run("m", "openai:m", base_url=f"{url}?key={KEY}")


@pytest.mark.parametrize("fault", [{"choices": None}, {"choices": []}, {"id": "x"}])
def test_a_reply_with_no_choices_is_a_transient_error(study, serve, fault):
    replies = [(200, fault, {"retry-after-ms": 1}), GOOD]
    assert study.run("m", "openai:m", base_url=serve(lambda request: replies.pop(0)).url, limit=1).counts["committed"]


def test_an_error_in_the_middle_of_a_reply_is_retried_and_its_tokens_count(study, serve):
    replies = [(200, chat("", "error"), {"retry-after-ms": 1}), GOOD]
    study.run("m", "openai:m", base_url=serve(lambda request: replies.pop(0)).url, limit=1)
    assert study.answers()["A"]["usage"] == {"input": 20, "output": 6}


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"])
@pytest.mark.parametrize("end", ["", "/", "/chat/completions"])
def test_azures_address_key_and_filter(study, serve, monkeypatch, variable, end):
    monkeypatch.setenv(variable, KEY)
    server = serve(lambda request: rejection("The prompt was filtered.", code="content_filter"))
    study.run("m", "openai:m", base_url=f"{server.url}/openai/deployments/d{end}?api-version=2024-10-21")
    request = server.requests[0]
    assert request.path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert (request.headers["api-key"], request.headers["Authorization"]) == (KEY, None)
    assert (study.causes(), len(server.requests)) == (dict.fromkeys("ABCD", "refusal"), 4)
