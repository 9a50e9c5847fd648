"""What a language model is told."""

import json

import pytest

from servers import chat
from studies import CORPUS, jsonl, write

pytestmark = pytest.mark.slow


def first_request(study, serve, prompt=None):
    server = serve(lambda request: chat({"probability": 0.5}))
    name = f"m{len(study.events())}"
    study.run(name, "openai:m", base_url=server.url, limit=1, prompt=prompt and write("prompt.txt", prompt))
    return server.requests[0].json


def properties(request):
    return request["response_format"]["json_schema"]["schema"]["properties"]


def test_citations_are_optional_and_not_asked_for_without_documents(study, serve):
    assert "cites" not in json.dumps(first_request(study, serve))
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
    request = first_request(study, serve)
    assert 'you may list their ids in "cites"' in request["messages"][0]["content"]
    assert "null" in properties(request)["cites"]["type"]


def test_a_users_prompt_is_told_nothing_about_length_or_what_else_to_write(study, serve):
    prompt = "Think step by step, in at least 500 words. {question} {evidence}"
    request = first_request(study, serve, prompt)
    added = request["messages"][0]["content"].partition("None.")[2]
    assert '"probability"' in added
    assert [words for words in ("nothing else", "few sentences", "brief", "alone") if words in added] == []
    assert properties(request)["rationale"] == {"type": ["string", "null"]}


def test_a_prompt_with_a_form_of_its_own_is_sent_as_it_is(study, serve):
    request = first_request(study, serve, '{question} Reply in JSON alone: {"steps": [...], "probability": 0.5}')
    assert (
        request["messages"][0]["content"] == 'Will A happen? Reply in JSON alone: {"steps": [...], "probability": 0.5}'
    )
    assert request["response_format"] == {"type": "json_object"}


def test_a_prompt_that_asks_for_a_percentage_draws_a_warning(study, serve):
    prompt = write("prompt.txt", 'Reply as JSON: {"probability": <0-100>}')
    result = study.run("m", "openai:m", base_url=serve(lambda request: {}).url, prompt=prompt, dry_run=True)
    assert "1 is certain" in " ".join(result.notes)


def test_a_prompt_file_is_used_and_pinned(study, serve):
    server = serve(lambda request: chat({"probability": 0.5}))
    options = {"base_url": server.url, "prompt": write("prompt.txt", 'As of {cutoff}: {question} {"a": 1}'), "limit": 1}
    study.run("m", "openai:m", **options)
    assert server.requests[0].json["messages"][0]["content"].startswith('As of 2025-03-01: Will A happen? {"a": 1}')
    write("prompt.txt", "Changed: {question}")
    with study.refuses("run-changed"):
        study.run("m", "openai:m", **options)


def test_a_prompt_cannot_lose_the_evidence_in_silence(study, serve):
    url = serve(lambda request: chat({"probability": 0.5})).url
    with study.refuses("bad-input", "Write {evidence}"):
        study.run("m", "openai:m", base_url=url, prompt=write("p.txt", "{question} {evidnce}"))
    result = study.run("m", "openai:m", base_url=url, prompt=write("p.txt", "{question} Think of {x}."))
    assert any("shown no documents" in note for note in result.notes)
