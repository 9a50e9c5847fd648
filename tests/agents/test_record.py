"""What is recorded beside a prediction: its model, tokens, cost and transcript. And what is pinned or kept secret."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import BaseModel
from pytest import approx

from forgery import as_format_1, forge
from ledger import InputError, Prediction, Unavailable
from servers import chat
from studies import Study, case, cli, jsonl, write

SONNET = "claude-sonnet-4-5"
SONNETS_USAGE = {"input": 1000, "output": 100, "cached": 400, "cost": approx(0.00342)}  # at $3, $0.30 and $15


def custom(*cases):
    study = Study.init(custom_metric=lambda prediction, outcome: 0, worst=1)
    study.declare(cases)
    return study


class Message(BaseModel):
    role: str
    content: str


class Answer(BaseModel):
    probability: float
    model: str
    usage: dict
    transcript: list[Message]


@dataclass
class Plain:
    probability: float
    model: str
    usage: object
    transcript: list


def test_an_agent_reports_its_model_usage_and_transcript_in_any_form(study):
    said = [Message(role="user", content="Well?")]
    details = SimpleNamespace(cached_tokens=400)
    chat_usage = SimpleNamespace(prompt_tokens=1000, completion_tokens=100, prompt_tokens_details=details)
    anthropics = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 100}
    responses = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 400}, "output_tokens": 100}
    forms = {
        "A": Prediction(0.5, model=SONNET, usage={"input": 1000, "output": 100, "cached": 400}, transcript=said),
        "B": {"probability": 0.5, "model": SONNET, "usage": anthropics, "transcript": said},
        "C": Answer(probability=0.5, model=SONNET, usage=responses, transcript=said),
        "D": Plain(0.5, SONNET, chat_usage, said),
    }
    result = study.run("r", lambda brief: forms[brief.id])
    for data in study.answers().values():
        assert (data["model"], data["usage"]) == (SONNET, SONNETS_USAGE)
        assert study.transcript(data) == {"transcript": [{"role": "user", "content": "Well?"}]}
    assert (len(study.answers()), result.details["cost"]) == (4, approx(4 * 0.00342))
    assert not [note for note in result.notes if "answers have" in note]


def test_a_program_reports_them_too(study):
    answer = {"probability": 0.5, "model": "mine", "usage": {"input": 5, "output": 1, "cost": 2}, "transcript": "Hm."}
    study.run("r", f"cmd:cat {write('answer.json', json.dumps(answer))}", limit=1)
    data = study.answers()["A"]
    assert (data["model"], data["usage"], study.transcript(data)["transcript"]) == ("mine", answer["usage"], "Hm.")


def test_a_record_of_options_or_a_custom_value():
    @dataclass
    class Shares:
        x: float
        y: float

    @dataclass
    class Valued:
        value: Shares
        model: str

    study = custom(case("A", options="x|y"), *(case(name, kind="custom") for name in "BCD"))
    forms = {
        "A": Shares(1, 0),
        "B": Valued(Shares(1, 2), "m"),
        "C": {"prediction": 3, "model": "m", "usage": None},
        "D": {"prediction": 1, "model": "m"},
    }
    assert "the whole of it" in " ".join(study.run("r", lambda brief: forms[brief.id]).notes)
    found = study.answers()
    assert found["A"]["probabilities"] == {"x": 1, "y": 0}
    assert [(found[name]["value"], found[name].get("model")) for name in "BCD"] == [
        ({"x": 1, "y": 2}, "m"),
        (3, "m"),
        ({"prediction": 1, "model": "m"}, None),
    ]


def test_unknown_keys_draw_one_warning_and_cost_no_answer(study):
    loop = []
    loop.append(loop)
    extras = {
        "A": {"rational": "typo"},
        "B": {"rational": "typo", 7: float("nan")},
        "C": {"usage": "a lot", "model": object()},
        "D": {"transcript": [loop, b"\xff", "\ud800", 10**30]},
    }
    result = study.run("r", lambda brief: {"probability": 0.5, **extras[brief.id]})
    (warning,) = [note for note in result.notes if "answers have" in note]
    assert 'have "rational", "7", "model", "usage",' in warning
    assert (result.details["closed"], study.transcript(study.answers()["A"])) == (True, {"unknown_keys": extras["A"]})


def test_an_answer_that_cannot_be_committed_keeps_its_usage_and_transcript():
    study = custom(case("large", kind="custom"), case("wrong"), case("chatty"))
    reported = {"usage": {"input": 5, "output": 1}, "transcript": {"said": "this"}}
    forms = {
        "large": Prediction(value="x" * 300_000, **reported),
        "wrong": Prediction(7, **reported),
        "chatty": Prediction(0.5, transcript={"said": "this", "log": '"' * 20_000_000}),
    }
    study.run("r", lambda brief: forms[brief.id])
    large, wrong = study.data("prediction.failed")
    assert [(data["usage"], study.transcript(data)["said"]) for data in (large, wrong)] == [
        (reported["usage"], "this")
    ] * 2
    assert study.transcript(large)["answer_too_large"]["prediction"] == forms["large"].value
    assert (set(study.transcript(study.answers()["chatty"])), study.codes()) == ({"said", "cut"}, [])


def test_a_models_answer_that_is_too_large_is_kept_and_asked_for_afresh(serve):
    study = custom(case("A", kind="custom"))
    replies = [chat({"prediction": "x" * 300_000}), chat({"prediction": "x"})]
    url = serve(lambda request: replies.pop(0)).url
    study.run("m", "openai:m", base_url=url)
    (failure,) = study.data("prediction.failed")
    assert (failure["usage"]["input"], len(study.transcript(failure)["exchanges"])) == (10, 1)
    study.run("m", "openai:m", base_url=url)
    assert study.answers()["A"]["value"] == "x"


TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100}
CACHED = TOKENS | {"prompt_tokens_details": {"cached_tokens": 400}}
PLAIN = {"input": 1000, "output": 100}


@pytest.mark.parametrize(
    ("model", "reported", "recorded"),
    [
        (SONNET, CACHED, SONNETS_USAGE),
        (SONNET, CACHED | {"cost": 0.5}, SONNETS_USAGE | {"cost": 0.5}),
        ("mine", TOKENS | {"completion_tokens_details": {"reasoning_tokens": 60}}, PLAIN | {"reasoning": 60}),
        ("mine", TOKENS | {"total_tokens": 1600}, {"input": 1000, "output": 600, "reasoning": 500}),
        (
            "mine",
            TOKENS | {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            PLAIN | {"cost": 2},
        ),
        (SONNET, CACHED | {"cost": 0}, SONNETS_USAGE),
        ("mine", {"prompt_tokens": 1000.0, "completion_tokens": 100, "cost": "0.5"}, PLAIN | {"cost": 0.5}),
        ("mine", TOKENS | {"reasoning_tokens": 500}, {"input": 1000, "output": 600, "reasoning": 500}),
        (SONNET, {"prompt_tokens": 0, "completion_tokens": 100}, {"input": 0, "output": 100}),
        ("mine", TOKENS | {"cost": 0}, PLAIN),
        ("mine", TOKENS | {"cost": -1}, PLAIN),
        ("mine", TOKENS | {"cost": float("nan")}, PLAIN),
        (SONNET, {"prompt_tokens": 0, "completion_tokens": 0}, {"input": 0, "output": 0}),
        (SONNET, {"prompt_tokens": 1000}, {"input": 1000, "output": 0}),
        (SONNET, TOKENS | {"prompt_tokens_details": {"cached_tokens": 5000}}, PLAIN | {"cached": 5000}),
        (SONNET, None, None),
    ],
)
def test_cost_is_the_servers_own_or_the_list_price_or_unknown(study, serve, model, reported, recorded):
    reply = chat({"probability": 0.5}) | {"model": model, "usage": reported}
    study.run("m", "openai:gpt-4o", base_url=serve(lambda request: reply).url, limit=1)
    assert study.answers()["A"].get("usage") == recorded
    cost = (recorded or {}).get("cost")
    assert (study.rows("predictions")[0]["cost"], study.rows("runs")[0]["cost"]) == (cost, cost)


def test_cost_joins_the_tables_and_the_leaderboard_and_a_partial_sum_is_none(study):
    usage = {"input": 10, "output": 5, "cached": 4, "reasoning": 2, "cost": 0.25}
    tries = iter([7, 0.5, 0.5, 0.5, 0.5])
    for _ in range(2):
        study.run("known", lambda brief: Prediction(next(tries), usage=usage))
    study.run("partly", lambda brief: Prediction(0.5, usage=usage if brief.id == "A" else None))
    study.reveal()
    assert study.sql("SELECT run, cached_tokens, reasoning_tokens, cost FROM runs") == [
        {"run": "known", "cached_tokens": 20, "reasoning_tokens": 10, "cost": 1.25},
        {"run": "partly", "cached_tokens": 4, "reasoning_tokens": 2, "cost": None},
    ]
    assert {row["run"]: row["cost"] for row in study.compare()["leaderboard"]} == {"known": 1.25, "partly": None}
    study.report("report.html")
    assert ("$1.25" in cli("compare").stdout, "$1.25" in Path("report.html").read_text()) == (True, True)


def test_a_failure_that_was_paid_for_at_an_unknown_price_leaves_the_runs_cost_unknown(study, serve):
    replies = [chat(None, "length") | {"usage": None}, chat({"probability": 0.5}) | {"model": SONNET}]
    study.run("m", "openai:m", base_url=serve(lambda request: replies.pop(0)).url, limit=2, concurrency=1)
    assert (study.rows("predictions")[0]["cost"] > 0, study.rows("runs")[0]["cost"]) == (True, None)


def test_an_hours_cache_has_its_own_price(study):
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 100_000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 100_000}
    result = study.run("r", lambda brief: Prediction(0.5, model=SONNET, usage=usage), limit=1)
    assert result.details["cost"] == approx(0.6)  # at $6, twice the price of input


def test_an_agents_own_usage_can_show_that_its_model_browsed(study):
    usage = {"input_tokens": 5, "output_tokens": 1, "server_tool_use": {"web_search_requests": 3}}
    with pytest.raises(InputError, match=r"^live-web: "):
        study.run("r", lambda brief: Prediction(0.5, usage=usage))
    assert (study.causes(), study.answers()) == ({"A": "live-web"}, {})


def test_the_start_of_a_secret_is_redacted_where_a_message_cuts_it(study, serve, monkeypatch):
    key = "sk-" + "0123456789" * 10
    monkeypatch.setenv("OPENAI_API_KEY", key)
    study.run("r", lambda brief: f"Error: bad key {key}", limit=1)
    study.run("m", "openai:m", base_url=serve(lambda request: chat({"probability": key})).url, limit=1)
    stored = [*study.log(), json.dumps(study.transcript(study.data("prediction.failed")[1]))]
    assert key[:20] not in "".join(stored)


def test_a_resume_does_not_show_a_model_its_own_words_redacted(serve, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "swordfish")
    study = custom(case("A", kind="custom"))
    replies = [chat("It is swordfish"), (402, {}), chat({"prediction": "swordfish"})]
    server = serve(lambda request: replies.pop(0))
    with pytest.raises(Unavailable):
        study.run("m", "openai:m", base_url=server.url)
    study.run("m", "openai:m", base_url=server.url)
    assert b"redacted" not in server.requests[-1].raw


def test_format_1_has_no_cost(study):
    study.run("r", lambda brief: Prediction(0.5, usage={"input": 1, "output": 1, "cost": 1}), limit=1)
    assert forge(study, as_format_1).codes() == ["invalid-event"]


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


def weighted(brief, weights=None, client=None):
    return 0.5


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (0.1, 0.9),
        ([0.1], [0.9]),
        ({"a": (1, {2})}, {"a": (1, {3})}),
        (np.array([0.1]), np.array([0.9])),
        (np.int64(1), np.int64(2)),
        (Path("a.json"), Path("b.json")),
        (Message(role="a", content=""), Message(role="b", content="")),
        (Plain(0.1, "m", object(), []), Plain(0.9, "m", object(), [])),
        (SimpleNamespace(w=1), SimpleNamespace(w=2)),
        (partial(print, 1), partial(print, 2)),
        ([object(), 0.1], [object(), 0.9]),
        (object(), [0.9]),
    ],
)
def test_a_partials_plain_data_is_pinned(study, first, second):
    study.run("r", partial(weighted, weights=first, client=object()), limit=1)
    with study.refuses("run-changed"):
        study.run("r", partial(weighted, weights=second, client=object()))
    assert study.run("r", partial(weighted, weights=first, client=object())).details["closed"]


def test_a_partial_in_the_agents_file_is_pinned_too(study, monkeypatch):
    write("agent.py", "import functools, os\nagent = functools.partial(lambda brief, w: 0.5, w=[os.environ['W']])\n")
    for weight, status in (("0.1", 0), ("0.9", 1), ("0.1", 0)):
        monkeypatch.setenv("W", weight)
        cli("run", "r", "--agent", "agent.py:agent", "--limit", 1, status=status)


def test_a_partials_pin_is_the_same_in_every_process(study):
    write(
        "script.py",
        "from functools import partial\nfrom ledger import Ledger\n"
        "def agent(brief, data): return 0.5\n"
        "Ledger.open().run('r', partial(agent, data=[set('abcdefgh'), object()]), limit=1)\n",
    )
    for seed in "12":
        subprocess.run(["env", f"PYTHONHASHSEED={seed}", sys.executable, "script.py"], check=True)
    assert len(study.answers()) == 2
