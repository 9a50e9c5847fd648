"""How the servers that imitate OpenAI's differ, each played on loopback. None of these has been called live."""

import json
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from ledger import InputError, Unavailable
from servers import RawServer, asked_about, chat
from studies import Study, case, cli, cli_json, wait_for

GOOD = chat({"probability": 0.7})
KEY = "sk-model-0123456789"


def many(size):
    study = Study.init()
    study.declare([case(f"c{n:03}") for n in range(size)])
    return study


def refusal(message, status=400, **fields):
    return status, {"error": {"message": message, "type": "invalid_request_error", **fields}}


def format_of(request):
    setting = request.json.get("response_format", {"type": "text"})
    if setting["type"] == "json_schema" and b'"minimum"' not in request.raw:
        return "json_schema_without_bounds"
    return setting["type"]


BOUNDS = "response_format.json_schema.schema: For 'number' type, properties maximum, minimum are not supported"
THROUGH_A_GATEWAY = refusal("Provider returned error", code=400, metadata={"raw": json.dumps({"message": BOUNDS})})
UNAVAILABLE = refusal("This response_format type is unavailable now")
FORMATS = ["json_schema", "json_schema_without_bounds", "json_object", "text"]


@pytest.mark.parametrize(
    ("refused", "used"),
    [
        ([], "json_schema"),
        ([refusal(BOUNDS)], "json_schema_without_bounds"),
        ([THROUGH_A_GATEWAY], "json_schema_without_bounds"),
        ([(200, THROUGH_A_GATEWAY[1])], "json_schema_without_bounds"),
        ([UNAVAILABLE] * 2, "json_object"),
        ([refusal("No endpoints found that can handle the requested parameters.", 404)] * 2, "json_object"),
        ([refusal("json_schema is not supported", 500)] * 2, "json_object"),
        ([refusal("extra field: response_format", 422)] * 3, "text"),
    ],
    ids=[
        "OpenAI",
        "Claude",
        "Claude through OpenRouter",
        "the same inside a 200",
        "DeepSeek",
        "404",
        "500",
        "none at all",
    ],
)
def test_the_response_format_steps_down_once_for_the_command(study, serve, refused, used):
    refusals = dict(zip(FORMATS, refused, strict=False))
    server = serve(lambda request: refusals.get(format_of(request), GOOD))
    result = study.run("m", "openai:m", base_url=server.url, concurrency=1, retries=0)
    assert [format_of(request) for request in server.requests] == [*refusals, *[used] * 4]
    assert [data["meta"] for data in study.answers().values()] == [{"response_format": used}] * 4
    assert len([note for note in result.notes if used in note]) == (1 if refused else 0)


def test_claude_takes_a_custom_case_as_plain_text_and_others_with_a_schema(serve):
    study = Study.init(custom_metric=lambda prediction, outcome: 0, worst=1)
    study.declare([case("A", kind="custom"), case("B", kind="binary")])
    refusals = {"json_schema": refusal(BOUNDS), "json_object": refusal("response_format.type: Input should be ...")}
    server = serve(lambda request: refusals.get(format_of(request), chat({"prediction": 3, "probability": 0.5})))
    study.run("m", "openai:m", base_url=server.url, concurrency=1)
    used = [data["meta"]["response_format"] for data in study.answers().values()]
    assert used == ["text", "json_schema_without_bounds"]


def test_a_worker_in_another_process_also_steps_down_once(study, serve):
    server = serve(lambda request: refusal(BOUNDS) if format_of(request) == "json_schema" else GOOD)
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        assert study.run("m", "openai:m", base_url=server.url, executor=pool).details["closed"]
    assert len(server.requests) == 5


def test_an_option_named_like_a_bound_keeps_its_place_in_the_schema(serve):
    study = Study.init()
    study.declare([case("A", options="maximum|other")])
    answer = chat({"probabilities": {"maximum": 1, "other": 0}})
    server = serve(lambda request: refusal(BOUNDS) if format_of(request) == "json_schema" else answer)
    study.run("m", "openai:m", base_url=server.url)
    schema = server.requests[1].json["response_format"]["json_schema"]["schema"]["properties"]["probabilities"]
    assert schema["properties"] == {"maximum": {"type": "number"}, "other": {"type": "number"}}


@pytest.mark.parametrize(
    ("message", "requests"),
    [("This model's maximum context length is 4096 tokens.", 1), ("Too long: {'response_format': ...}", 4)],
)
def test_one_cases_own_fault_does_not_step_the_others_down(study, serve, message, requests):
    server = serve(lambda request: refusal(message) if asked_about(request) == "A" else GOOD)
    study.run("m", "openai:m", base_url=server.url, concurrency=1)
    assert (study.causes(), len(server.requests)) == ({"A": "service"}, requests + 3)
    assert {data["meta"]["response_format"] for data in study.answers().values()} == {"json_schema"}


def test_the_users_own_format_is_never_replaced(study, serve):
    server = serve(lambda request: UNAVAILABLE)
    with pytest.raises(Unavailable, match="--config"):
        study.run("m", "openai:m", base_url=server.url, config={"response_format": {"type": "json_object"}})
    assert {format_of(request) for request in server.requests} == {"json_object"}


def test_a_request_that_every_case_fails_on_stops_the_run(serve):
    study = many(500)
    server = serve(lambda request: refusal(f"Unknown parameter: 'top_k' (request req_{len(server.requests)})"))
    command = ["run", "m", "--agent", "openai:m", "--base-url", server.url]
    assert "Unknown parameter: 'top_k'" in cli(*command, "--concurrency", 1, status=3).stderr
    assert (len(server.requests), len(study.causes())) == (5, 5)
    cli(*command, status=3)
    assert cli_json(*command[:-1], serve(lambda request: GOOD).url, "--limit", 10)["committed"] == 10


def test_first_cases_that_are_at_fault_themselves_do_not_block_the_rest(serve):
    study = many(12)
    server = serve(lambda request: refusal("The prompt is too long") if asked_about(request) < "c005" else GOOD)
    options = {"base_url": server.url, "concurrency": 1}
    with pytest.raises(Unavailable, match="--limit"):
        study.run("m", "openai:m", **options)
    study.run("m", "openai:m", limit=1, **options)
    assert study.run("m", "openai:m", **options).counts == {"committed": 6, "failed": 5, "skipped": 1, "remaining": 5}


@pytest.mark.parametrize("first", ["is answered", "is turned down", "is filtered"])
def test_once_refusals_outrun_the_first_case_it_decides(serve, first):
    study = many(60)
    too_long = refusal("The prompt is too long")
    replies = {"is answered": GOOD, "is turned down": too_long, "is filtered": refusal("No.", code="content_filter")}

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
        (refusal("Your credit balance is too low to access the API."), "no-credit", "credit balance"),
        (gemini(400, "API key not valid.", {"reason": "API_KEY_INVALID"}), "bad-key", "400: API key not valid"),
        (gemini(400, "Please pass a valid API key"), "bad-key", "400: Please pass"),
        (gemini(404, "models/m is not found"), "no-service", "404: models/m is not found"),
        (gemini(429, "Over the daily quota.", {"retryDelay": "3600s"}), "no-service", "Wait the 3,600 s"),
        (refusal("Over the limit.", 429, code="project_spend_limit_exceeded"), "no-credit", "Over the limit"),
        (refusal("Insufficient credits", 402, code=402), "no-credit", "Insufficient"),
        (refusal("Only 1 is supported.", param="temperature", code="unsupported_value"), "no-service", "--config"),
        (refusal(f"Incorrect key: {KEY}", 401), "bad-key", r"key: \[redacted\]"),
    ],
)
def test_an_error_that_would_meet_every_request_stops_the_run(study, serve, monkeypatch, reply, code, said):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve(lambda request: reply)
    with pytest.raises(Unavailable, match=f"^{code}: .*{said}"):
        study.run("m", "openai:m", base_url=server.url, concurrency=1)
    assert (len(server.requests), study.causes()) == (1, {})


def test_geminis_retry_delay_is_kept_to(study, serve):
    times = []
    replies = [gemini(429, "You exceeded your current quota.", {"@type": "Help"}, {"retryDelay": "0.9s"}), GOOD]
    server = serve(lambda request: times.append(time.monotonic()) or replies.pop(0))
    assert study.run("m", "openai:m", base_url=server.url, limit=1).counts["committed"] == 1
    assert times[1] - times[0] >= 0.9  # the usual first wait is half a second at most


def test_a_key_in_the_address_is_not_repeated(study, serve):
    url = serve(lambda request: refusal(f"Cannot POST {request.path}", 404)).url
    with pytest.raises(Unavailable, match=r"key=\[redacted\]"):
        study.run("m", "openai:m", base_url=f"{url}?key={KEY}")


@pytest.mark.parametrize("fault", [{"choices": None}, {"choices": []}, {"id": "x"}])
def test_a_reply_with_no_choices_is_a_passing_fault(study, serve, fault):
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
    server = serve(lambda request: refusal("The prompt was filtered.", code="content_filter"))
    study.run("m", "openai:m", base_url=f"{server.url}/openai/deployments/d{end}?api-version=2024-10-21")
    request = server.requests[0]
    assert request.path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert (request.headers["api-key"], request.headers["Authorization"]) == (KEY, None)
    assert (study.causes(), len(server.requests)) == (dict.fromkeys("ABCD", "refusal"), 4)


def socks_proxy_to(port, asked):
    """A SOCKS5 proxy that takes every connection to that port of this machine."""

    def relay(source, target):
        while chunk := source.recv(1 << 16):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)

    def handle(client):
        client.recv(256)
        client.sendall(b"\5\0")
        asked.append(client.recv(256))
        with socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=relay, args=(client, server), daemon=True).start()
            relay(server, client)

    return handle


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_is_used(study, serve, monkeypatch, scheme):
    server, asked = serve(lambda request: GOOD), []
    proxy = serve(socks_proxy_to(int(server.url.rpartition(":")[2]), asked), RawServer)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
    assert study.run("m", "openai:m", base_url=server.url, concurrency=1).details["closed"]
    assert len(asked) == 1


def test_a_proxy_that_cannot_be_used_is_named(study, serve, monkeypatch):
    url = serve(lambda request: GOOD).url
    babbler = serve(lambda connection: connection.recv(256) and connection.sendall(b"What?"), RawServer)
    monkeypatch.setenv("ALL_PROXY", f"socks://127.0.0.1:{babbler.port}")
    with study.refuses("no-service", "socks5://"):
        study.run("m", "openai:m", base_url=url)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{babbler.port}")
    with pytest.raises(Unavailable, match="SOCKS proxy"):
        study.run("m", "openai:m", base_url=url, retries=0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert (study.run("m", "openai:m", base_url=url).details["closed"], study.causes()) == (True, {})


@pytest.mark.parametrize(
    "reply",
    [
        chat({"probability": 1}, annotations=[{"type": "url_citation", "url_citation": {"url": "https://a.example"}}]),
        chat({"probability": 1}) | {"citations": ["https://a.example"]},
        chat({"probability": 1}, executed_tools=[{"type": "search"}]),
        chat({"probability": 1}) | {"usage": {"prompt_tokens": 10, "server_tool_use": {"web_search_requests": 1}}},
        GOOD | {"usage": {"prompt_tokens": 10, "server_tool_use_details": {"web_search_requests": 1}}},
        GOOD | {"model": "gpt-4o-search-preview"},
        chat("", "error") | {"citations": ["https://a.example"]},
    ],
    ids=["OpenAI", "Perplexity", "Groq", "Claude", "OpenRouter", "an alias", "a failed reply"],
)
def test_a_reply_that_browsed_is_a_failure_that_stops_the_run_and_stays_with_its_score(study, serve, reply):
    server = serve(lambda request: reply)
    with pytest.raises(InputError, match=r"^live-web: "):
        study.run("m", "openai:m", base_url=server.url, concurrency=1)
    assert (study.causes(), study.answers(), len(server.requests)) == ({"A": "live-web"}, {}, 1)
    assert study.data("prediction.failed")[0]["usage"]["input"] == 10

    study.run("m", "openai:m", base_url=serve(lambda request: GOOD).url)
    study.reveal()
    assert study.answers()["A"]["probability"] == 0.7
    assert "model-browsed" in [caveat["code"] for caveat in study.score().details["caveats"]]
    assert "model-browsed" in study.codes(severity="warning")


def test_empty_signs_of_browsing_are_none(study, serve):
    reply = chat({"probability": 0.5}, annotations=[], executed_tools=None) | {"citations": []}
    assert study.run("m", "openai:m", base_url=serve(lambda request: reply).url).details["closed"]


@pytest.mark.parametrize(
    ("model", "config"),
    [
        ("m:online", None),
        ("gpt-4o-search-preview", None),
        ("sonar", None),
        ("@preset/mine", None),
        ("openai/gpt-4o@preset/mine", None),
        ("m", {"preset": "mine"}),
        ("m", {"web_search_options": {}}),
        ("m", {"extra_body": {"plugins": [{"id": "web"}]}}),
        ("m", {"plugins": [{"id": "file", "enabled": False}, {"id": "web"}]}),
        ("m", {"routes": [{"enable_search": True}]}),
        ("m", {"disable_search": False}),
        ("m", {"disable_search": None}),
        ("m", {"search_parameters": {"mode": "auto"}}),
        ("m", {"web_search": {"enable": False, "mode": "on"}}),
        ("m", {"web_search_options": {"enabled": False}}),
        ("m", {"tools": [{"type": "web_search", "enabled": False}]}),
        ("m", {"fallbacks": ["m:online"]}),
        ("m", {"connectors": [{"id": "web-search"}]}),
        ("compound-beta", None),
        ("llama-3.1-sonar-large-128k-online", None),
        ("m:online", {"disable_search": True}),
    ],
)
def test_what_can_read_the_live_web_is_refused(study, serve, model, config):
    with study.refuses("live-web"):
        study.run("m", f"openai:{model}", config=config, base_url=serve(lambda request: GOOD).url)


@pytest.mark.parametrize(
    ("model", "config"),
    [
        ("sonar", {"disable_search": True}),
        ("m", {"enable_search": False}),
        ("m", {"search_parameters": {"mode": "off"}}),
        ("m", {"plugins": [{"id": "web", "enabled": False}]}),
        ("m", {"venice_parameters": {"enable_web_search": "off"}}),
        ("m", {"tools": [], "use_beam_search": True, "metadata": {"research_id": "a"}}),
    ],
)
def test_settings_that_switch_search_off_are_sent(study, serve, model, config):
    server = serve(lambda request: GOOD)
    study.run("m", f"openai:{model}", config=config, base_url=server.url, limit=1)
    assert config.items() <= server.requests[0].json.items()
