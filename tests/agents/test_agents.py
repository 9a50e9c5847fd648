"""Runs of Python functions, programs, models and baselines."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from ledger import Prediction, Unavailable
from servers import asked_about, chat, hits
from studies import CORPUS, LEDGER, PREDICTIONS, Study, case, cli, cli_json, jsonl, wait_for, write

KEY = "sk-model-0123456789"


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
    release, asked, mended = threading.Event(), [], []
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
        return 0.5 if mended else acts[brief.id]()

    study = Study.init()
    study.declare(map(case, acts))
    assert not study.run("r", agent, timeout=1).details["closed"]
    release.set()
    invalid = dict.fromkeys(("nan", "true", "none", "huge"), "invalid")
    assert study.causes() == {"raises": "exception", "exits": "exception", "hangs": "timeout", **invalid}
    mended.append(True)
    assert study.run("r", agent, concurrency=2).details["closed"]
    assert (asked.count("fine"), len(study.answers()), len(study.events("run.resumed"))) == (1, 8, 1)
    assert KEY.encode() not in study.path.read_bytes()


def test_cases_go_in_cutoff_order_and_evidence_is_as_the_run_found_it():
    study, seen = Study.init(), []
    study.declare([case(f"c{day}", cutoff=f"2025-03-0{day}") for day in (3, 1, 2)])

    def agent(brief):
        seen.append((brief.id, len(brief.evidence)))
        return 0.5

    assert "missing for 1 case" in study.run("r", agent, limit=1).notes[0]
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
    study.run("r", agent)
    study.run("later", agent)
    assert seen == [("c1", 0), ("c2", 0), ("c3", 0), ("c1", 1), ("c2", 2), ("c3", 2)]


def test_an_edited_agent_cannot_resume(study):
    write("agent.py", "import os\ndef agent(brief):\n    print(os.system('echo noise'))\n    return 0.5\n")
    assert cli_json("run", "r", "--agent", "agent.py:agent", "--limit", 1)["committed"] == 1
    write("agent.py", "def agent(brief):\n    return 0.6\n")
    assert "run-changed" in cli("run", "r", "--agent", "agent.py:agent", status=1).stderr


@pytest.mark.parametrize(
    "spec",
    ["nothing", "absent.py:f", "absent:f", "json:absent", "cmd:no-such-program", "column:x", "mean:x", "base-rate"],
)
def test_an_agent_that_cannot_run_starts_no_run(study, spec):
    with study.refuses("bad-input"):
        study.run("r", spec)


def test_the_baselines():
    study = Study.init()
    study.declare([case(f"t{n}", outcome=int(n == 0)) for n in range(4)], split="train")
    study.declare([case("A", price="70%"), case("B")], tag=["price"])
    study.reveal(split="train")
    for name, spec in {"rate": "base-rate", "price": "column:price", "both": "mean:rate,price"}.items():
        study.run(name, spec)
    assert [(d["run"], d["probability"]) for d in study.data("prediction.committed") if d["case"] == "A"] == [
        ("rate", 0.25),
        ("price", 0.7),
        ("both", approx(0.475)),
    ]
    assert [(d["run"], d["case"]) for d in study.data("prediction.failed")] == [("price", "B"), ("both", "B")]


def test_a_mean_of_an_unblinded_run_is_unblinded(study):
    study.predict("peeked", PREDICTIONS, unblinded=True)
    assert study.run("laundered", "mean:peeked").details["mode"] == "unblinded"


def test_no_case_is_asked_before_an_interrupt_would_keep_its_answer(study, monkeypatch):
    """On a busy machine, the caller can still be starting the pool's first thread while that thread runs."""
    asked = threading.Event()
    start = threading.Thread.start

    def start_and_be_interrupted(thread):
        start(thread)
        if threading.current_thread() is threading.main_thread():
            asked.wait(0.5)
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start_and_be_interrupted)
    with pytest.raises(KeyboardInterrupt):
        study.run("r", lambda brief: asked.set() or 0.5)
    assert not asked.is_set()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_does_not_wait_for_ever_on_its_agent_and_resumes(stop):
    study = Study.init()
    study.declare([case(f"c{n:02}") for n in range(40)])
    write(
        "agent.py",
        "import os, time\n"
        "def agent(brief):\n"
        "    with open('asked', 'a') as file: print(brief.id, file=file)\n"
        "    while brief.id == 'c20' and not os.path.exists('go'): time.sleep(0.01)\n"
        "    return 0.5\n",
    )
    command = ["run", "r", "--agent", "agent.py:agent"]
    with subprocess.Popen(
        [*LEDGER, *command], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_for(lambda: Path("asked").exists() and "c20" in Path("asked").read_text())
        if stop == signal.SIGKILL:
            wait_for(lambda: len(study.answers()) == 20)
        process.send_signal(stop)
    assert (process.returncode, len(study.answers())) == (-9 if stop == signal.SIGKILL else 130, 20)
    write("go", "")
    cli(*command)
    assert Counter(Path("asked").read_text().split()).most_common(2) == [("c20", 2), ("c00", 1)]
    assert (len(study.events("prediction.committed")), len(study.answers()), study.codes()) == (40, 40, [])


def test_a_program_gets_the_brief_and_nothing_else(study):
    write(
        "agent.py",
        "import json, os, sys, time\n"
        "brief = json.load(sys.stdin)\n"
        "if brief['id'] == 'B': sys.exit('no luck')\n"
        "if brief['id'] == 'C': time.sleep(600)\n"
        "print('thinking')\n"
        "seen = json.dumps([os.listdir(), {**os.environ}])\n"
        "if brief['id'] == 'A': print(json.dumps({'probability': 0.7, 'rationale': seen}))\n",
    )
    env = {
        "LEDGER_DB": str(study.path),
        "COPY": str(study.path),
        "PWD": os.getcwd(),
        "ARISELABS_API_KEY": "k",
        "MINE": "1",
    }
    cli("run", "r", "--agent", f"cmd:{sys.executable} agent.py", "--timeout", 3, "--config", '{"a": 1}', env=env)
    files, seen = json.loads(study.answers()["A"]["rationale"])
    assert (files, seen["MINE"], seen["AGENT_CONFIG"]) == ([], "1", '{"a": 1}')
    assert not [n for n, value in seen.items() if n.startswith(("LEDGER", "ARISE")) or os.getcwd() in value]
    assert study.causes() == {"B": "exception", "C": "timeout", "D": "invalid"}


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


def test_a_prompt_file_is_used_and_pinned(study, serve):
    server = serve(lambda request: chat({"probability": 0.5}))
    options = {"base_url": server.url, "prompt": write("prompt.txt", 'As of {cutoff}: {question} {"a": 1}'), "limit": 1}
    study.run("m", "openai:m", **options)
    assert server.requests[0].json["messages"][0]["content"].startswith('As of 2025-03-01: Will A happen? {"a": 1}')
    write("prompt.txt", "Changed: {question}")
    with study.refuses("run-changed"):
        study.run("m", "openai:m", **options)


def test_a_process_pool_whose_worker_dies_loses_no_case(study):
    spec = write(
        "agent.py",
        "import os\ndef agent(brief):\n    return 0.5 if brief.id < 'C' or os.path.exists('go') else os._exit(1)\n",
    )
    for closed in (False, True):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            assert study.run("r", f"{spec}:agent", executor=pool).details["closed"] == closed
        write("go", "")
    assert (study.causes(), len(study.answers())) == ({"C": "lost", "D": "lost"}, 4)


def test_a_mistyped_evidence_set_starts_no_run(study):
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}", name="web")
    with study.refuses("bad-input", "--evidence web"):
        study.run("r", lambda brief: 0.5, evidence="wbe")
    assert '"web"' in study.run("r", lambda brief: 0.5).notes[0]


def test_two_copies_of_a_run_ask_once(study):
    write(
        "agent.py",
        "import time\ndef agent(b):\n    print(b.id, file=open('asked', 'a'))\n    return time.sleep(0.3) or 0.5\n",
    )
    copies = [subprocess.Popen([*LEDGER, "run", "r", "--agent", "agent.py:agent"]) for _ in range(2)]
    assert ([copy.wait() for copy in copies], Path("asked").read_text().split()) == ([0, 0], list("ABCD"))


def test_ctrl_c_keeps_the_samples_that_were_paid_for(serve):
    study, release = Study.init(), threading.Event()
    study.declare([case("A")])
    server = serve(lambda request: (len(server.requests) != 3 or release.wait(120)) and chat({"probability": 0.5}))
    command = ["run", "m", "--agent", "openai:m", "--base-url", server.url, "--samples", "4"]
    with subprocess.Popen([*LEDGER, *command]) as process:
        wait_for(lambda: len(server.requests) == 3)
        process.terminate()
    release.set()
    assert [data["cause"] for data in study.data("prediction.failed")] == ["interrupted"]
    cli(*command)
    assert (len(server.requests), study.rows("runs")[0]["input_tokens"]) == (5, 40)


def test_missing_evidence_is_said_once_and_before_the_first_answer(study):
    write("agent.py", "def agent(brief):\n    print('asked')\n    return 0.5\n")
    command = ["run", "r", "--agent", "agent.py:agent", "--limit", 1]
    said = cli(*command).stderr
    assert (said.count("is missing"), said.index("is missing") < said.index("asked")) == (1, True)
    study.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    assert "fetched after it started" in cli(*command).stderr


def test_a_run_with_no_answer_does_not_use_up_primary(study, serve):
    with pytest.raises(Unavailable, match="404"):
        study.run("typo", "openai:n", base_url=serve(lambda request: (404, {})).url, primary=True)
    assert "not the primary one" in " ".join(study.run("broken", lambda brief: 1 / 0, primary=True).notes)
    study.run("meant", "uniform", primary=True)
    assert [data["run"] for data in study.data("run.nominated")] == ["meant"]
    with study.refuses("run-changed"):
        study.run("another", "uniform", primary=True)


def test_a_prompt_cannot_lose_the_evidence_in_silence(study, serve):
    url = serve(lambda request: chat({"probability": 0.5})).url
    with study.refuses("bad-input", "Write {evidence}"):
        study.run("m", "openai:m", base_url=url, prompt=write("p.txt", "{question} {evidnce}"))
    result = study.run("m", "openai:m", base_url=url, prompt=write("p.txt", "{question} Think of {x}."))
    assert any("shown no documents" in note for note in result.notes)


def test_a_second_split_is_refused_where_one_is_taken(study):
    assert "given twice" in cli("run", "u", "--agent", "uniform", "--split", "a", "--split", "test", status=2).stderr
