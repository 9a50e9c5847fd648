"""A run's config holds no secret, and redaction changes no answer."""

import json

import pytest

from ledger import Unavailable
from sample_agents import weighted
from servers import chat
from studies import case, custom, jsonl


@pytest.mark.slow
def test_the_start_of_a_secret_is_redacted_where_a_message_cuts_it(study, serve, monkeypatch):
    key = "sk-" + "0123456789" * 10
    monkeypatch.setenv("OPENAI_API_KEY", key)
    study.run("r", lambda brief: f"Error: bad key {key}", limit=1)
    study.run("m", "openai:m", base_url=serve(lambda request: chat({"probability": key})).url, limit=1)
    stored = [*study.log(), json.dumps(study.transcript(study.data("prediction.failed")[1]))]
    assert key[:20] not in "".join(stored)


@pytest.mark.slow
def test_a_resume_does_not_show_a_model_its_own_words_redacted(serve, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "swordfish")
    study = custom(case("A", kind="custom"))
    replies = [chat("It is swordfish"), (402, {}), chat({"prediction": "swordfish"})]
    server = serve(lambda request: replies.pop(0))
    with pytest.raises(Unavailable):
        study.run("m", "openai:m", base_url=server.url)
    study.run("m", "openai:m", base_url=server.url)
    assert b"redacted" not in server.requests[-1].raw


@pytest.mark.slow
def test_redaction_never_changes_a_models_prediction_even_across_a_resume(serve, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "swordfish")
    study = custom(case("A", options="swordfish|other"))
    study.fetch(f"corpus:{jsonl('c.jsonl', [{'id': 'swordfish', 'text': 'happen', 'indexed_at': '2025-01-01'}])}")
    shares = {"swordfish": 0.75, "other": 0.25}
    answer = chat(
        {"probabilities": shares, "prediction": "swordfish", "rationale": "swordfish", "cites": ["swordfish"]}
    )
    replies = [answer, (401, {}), answer, answer]
    url = serve(lambda request: replies.pop(0)).url
    with pytest.raises(Unavailable):
        study.run("sampled", "openai:m", base_url=url, samples=2, split="test")
    study.run("sampled", "openai:m", base_url=url, samples=2, split="test")
    found = study.answers()["A"]
    assert found["samples"] == [shares, shares]
    assert found["rationale"] == "[redacted]\n\n[redacted]"
    assert "swordfish" in set(found["cites"]) - set(found.get("unseen", ()))
    assert "swordfish" not in study.transcript(found)["exchanges"][0]["response"]


@pytest.mark.parametrize(
    "config",
    [
        {"api_key": "abc"},
        {"openai_api_key": "abc"},
        {"auth": {"client_secret": "abc"}},
        {"token": "abc"},
        {"servers": [{"url": "x"}, [{"accessToken": "abc"}]]},
        {"headers": {"X-API-Key": "abc"}},
        {"HF_TOKEN": "abc"},
        {"api_keys": ["abc"]},
        {"aws_secret_access_key": "abc"},
        {"api_keys": {"openai": "abc"}},
        {"database": "postgresql://me:abc@host/db"},
        {"notes": ["it is hunter22"]},
        {"hunter22": 1},
    ],
)
def test_a_config_with_a_secret_is_refused(study, monkeypatch, config):
    monkeypatch.setenv("MY_PASSWORD", "hunter22")
    with study.refuses("bad-input", "the config holds") as caught:
        study.run("r", weighted, config=config)
    assert "hunter22" not in str(caught.value)
    with study.refuses("bad-input", "the config holds"):
        study.predict("r", [{"id": "A", "probability": 0.5}], config=config)


def test_what_only_sounds_like_a_secret_is_not(study):
    config = {"max_tokens": 5, "max_completion_tokens": "5", "tokenizer": "t", "eos_token": "</s>", "token": None}
    assert study.run(
        "r", weighted, config=config | {"key": "id", "secretary": "x", "schema": {"token": {"type": "string"}}}
    ).details["closed"]
