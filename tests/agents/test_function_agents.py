"""Python functions as agents: their answers, their failures, and what they report beside a prediction."""

import asyncio
import json
import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import BaseModel
from pytest import approx

from ledger import Prediction
from providers import KEY
from sample_agents import SONNET, SONNETS_USAGE, Message, Plain
from studies import Study, case, custom

pytestmark = pytest.mark.slow


def test_every_form_of_answer(study):
    study.declare([case(name, options="x|y") for name in "EF"])
    forms = {
        "A": 1,
        "B": np.float32(0.25),
        "C": {"probability": 0.3, "confidence": 0.9},
        "D": Prediction(0.4, rationale="x" * 300_000),
        "E": {"x": 0.1, "y": 0.9},
        "F": Prediction(probabilities={"x": 1, "y": 0}),
    }

    async def agent(brief, config):
        await asyncio.sleep(0)
        return forms[brief.id] if config == {"n": 1} else None

    assert study.run("r", agent, config={"n": 1}, concurrency=3).details["closed"]
    found = study.answers()
    assert [found[name]["probability"] for name in "ABCD"] == [1, 0.25, 0.3, 0.4]
    assert len(json.loads(study.blob(found["D"]["transcript"]))["rationale"]) == 300_000


def test_each_failure_is_recorded_and_retried_on_resume(monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", KEY)
    release, asked, fixed = threading.Event(), [], []
    acts = {
        "raises": lambda: int(KEY),
        "exits": sys.exit,
        "hangs": release.wait,
        "nan": lambda: float("nan"),
        "true": lambda: True,
        "none": lambda: None,
        "huge": lambda: {"probability": 0.5, "cites": [str(n) * 50 for n in range(5000)]},
        "fine": lambda: 0.5,
    }

    def agent(brief):
        asked.append(brief.id)
        return 0.5 if fixed else acts[brief.id]()

    study = Study.init()
    study.declare(map(case, acts))
    assert not study.run("r", agent, timeout=1).details["closed"]
    release.set()
    invalid = dict.fromkeys(("nan", "true", "none", "huge"), "invalid")
    assert study.causes() == {"raises": "exception", "exits": "exception", "hangs": "timeout", **invalid}
    fixed.append(True)
    assert study.run("r", agent, concurrency=2).details["closed"]
    assert (asked.count("fine"), len(study.answers()), len(study.events("run.resumed"))) == (1, 8, 1)
    assert KEY.encode() not in study.path.read_bytes()


class Answer(BaseModel):
    probability: float
    model: str
    usage: dict
    transcript: list[Message]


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
