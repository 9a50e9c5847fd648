"""An `openai:` agent may not read the live web: the settings that are refused, and the replies that show it did."""

import pytest

from chat_replies import GOOD
from ledger import InputError
from servers import chat


@pytest.mark.slow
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


@pytest.mark.slow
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
