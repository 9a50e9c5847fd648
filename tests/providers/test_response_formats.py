"""Which response format an `openai:` agent uses, with stand-ins for servers that reject some. None was called live."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from chat_replies import GOOD, rejection
from ledger import Unavailable
from servers import asked_about, chat
from studies import Study, case

pytestmark = pytest.mark.slow


def format_of(request):
    setting = request.json.get("response_format", {"type": "text"})
    if setting["type"] == "json_schema" and b'"minimum"' not in request.raw:
        return "json_schema_without_bounds"
    return setting["type"]


BOUNDS = "response_format.json_schema.schema: For 'number' type, properties maximum, minimum are not supported"
THROUGH_A_PROXY = rejection("Provider returned error", code=400, metadata={"raw": json.dumps({"message": BOUNDS})})
UNAVAILABLE = rejection("This response_format type is unavailable now")
FORMATS = ["json_schema", "json_schema_without_bounds", "json_object", "text"]


@pytest.mark.parametrize(
    ("refused", "used"),
    [
        ([], "json_schema"),
        ([rejection(BOUNDS)], "json_schema_without_bounds"),
        ([THROUGH_A_PROXY], "json_schema_without_bounds"),
        ([(200, THROUGH_A_PROXY[1])], "json_schema_without_bounds"),
        ([UNAVAILABLE] * 2, "json_object"),
        ([rejection("No endpoints found that can handle the requested parameters.", 404)] * 2, "json_object"),
        ([rejection("json_schema is not supported", 500)] * 2, "json_object"),
        ([rejection("extra field: response_format", 422)] * 3, "text"),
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
def test_the_response_format_falls_back_once_for_the_command(study, serve, refused, used):
    rejections = dict(zip(FORMATS, refused, strict=False))
    server = serve(lambda request: rejections.get(format_of(request), GOOD))
    result = study.run("m", "openai:m", base_url=server.url, concurrency=1, retries=0)
    assert [format_of(request) for request in server.requests] == [*rejections, *[used] * 4]
    assert [data["meta"] for data in study.answers().values()] == [{"response_format": used}] * 4
    assert len([note for note in result.notes if used in note]) == (1 if refused else 0)


def test_claude_takes_a_custom_case_as_plain_text_and_others_with_a_schema(serve):
    study = Study.init(custom_metric=lambda prediction, outcome: 0, worst=1)
    study.declare([case("A", kind="custom"), case("B", kind="binary")])
    rejections = {
        "json_schema": rejection(BOUNDS),
        "json_object": rejection("response_format.type: Input should be ..."),
    }
    server = serve(lambda request: rejections.get(format_of(request), chat({"prediction": 3, "probability": 0.5})))
    study.run("m", "openai:m", base_url=server.url, concurrency=1)
    used = [data["meta"]["response_format"] for data in study.answers().values()]
    assert used == ["text", "json_schema_without_bounds"]


def test_a_worker_in_another_process_also_falls_back_once(study, serve):
    server = serve(lambda request: rejection(BOUNDS) if format_of(request) == "json_schema" else GOOD)
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        assert study.run("m", "openai:m", base_url=server.url, executor=pool).details["closed"]
    assert len(server.requests) == 5


def test_an_option_named_like_a_bound_keeps_its_place_in_the_schema(serve):
    study = Study.init()
    study.declare([case("A", options="maximum|other")])
    answer = chat({"probabilities": {"maximum": 1, "other": 0}})
    server = serve(lambda request: rejection(BOUNDS) if format_of(request) == "json_schema" else answer)
    study.run("m", "openai:m", base_url=server.url)
    schema = server.requests[1].json["response_format"]["json_schema"]["schema"]["properties"]["probabilities"]
    assert schema["properties"] == {"maximum": {"type": "number"}, "other": {"type": "number"}}


@pytest.mark.parametrize(
    ("message", "requests"),
    [("This model's maximum context length is 4096 tokens.", 1), ("Too long: {'response_format': ...}", 4)],
)
def test_one_cases_own_fault_does_not_make_the_others_fall_back(study, serve, message, requests):
    server = serve(lambda request: rejection(message) if asked_about(request) == "A" else GOOD)
    study.run("m", "openai:m", base_url=server.url, concurrency=1)
    assert (study.causes(), len(server.requests)) == ({"A": "service"}, requests + 3)
    assert {data["meta"]["response_format"] for data in study.answers().values()} == {"json_schema"}


def test_the_users_own_format_is_never_replaced(study, serve):
    server = serve(lambda request: UNAVAILABLE)
    with pytest.raises(Unavailable, match="--config"):
        study.run("m", "openai:m", base_url=server.url, config={"response_format": {"type": "json_object"}})
    assert {format_of(request) for request in server.requests} == {"json_object"}
