"""Opt-in, against llama.cpp on 127.0.0.1: pytest -m peer

It answers with the model that it has loaded, whichever one a request names.
"""

import json
import os

import pytest

from outside_programs import free_port, need, running
from studies import CORPUS, cli, cli_json, jsonl, write

pytestmark = pytest.mark.peer


def llama_cpp(key):
    """Its address, and the block in which it runs."""
    program, port = need("llama-server"), free_port()
    model = os.environ.get("LEDGER_TEST_GGUF") or pytest.skip("LEDGER_TEST_GGUF is not set")
    command = [
        program,
        "-m",
        model,
        "--alias",
        "tiny",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "4096",
        "-np",
        "1",
    ]
    url = f"http://127.0.0.1:{port}"
    return url, running([*command, "--offline", "--api-key", key], f"{url}/health", lambda status: status == 200)


SDK_AGENT = """
import json, openai
SCHEMA = {"type": "object", "properties": {"percent": {"enum": list(range(0, 101, 5))}}, "required": ["percent"]}

def agent(brief):
    client = openai.OpenAI()
    messages = [{"role": "user", "content": f"{brief.search('happen')[0].text} {brief.question}"}]
    thought = client.chat.completions.create(model="any", messages=messages, max_tokens=30, temperature=1, stream=True)
    said = "".join(chunk.choices[0].delta.content or "" for chunk in thought)
    messages.append({"role": "assistant", "content": said})
    messages.append({"role": "user", "content": "Give the chance in percent."})
    form = {"type": "json_schema", "json_schema": {"name": "forecast", "schema": SCHEMA}}
    reply = client.chat.completions.create(model="any", messages=messages, response_format=form, max_tokens=100)
    return json.loads(reply.choices[0].message.content)["percent"] / 100
"""


def test_an_sdk_agent_on_llama_cpp_reproduces_with_the_server_gone(study, monkeypatch):
    url, server = llama_cpp("local-test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "local-test-key")
    source = f"corpus:{jsonl('corpus.jsonl', CORPUS)}"
    with server:
        study.run("r", write("agent.py", SDK_AGENT) + ":agent", sandbox=True, source=source, concurrency=1)
    assert [(data["model"], data["usage"]["output"] > 0) for data in study.answers().values()] == [("tiny", True)] * 4
    found = study.reproduce("r")
    assert (found.counts["matched"], found.details["model_replies"]) == (4, 8)


def test_llama_cpp_from_fetch_to_verify(study):
    key = "local-test-key"
    url, server = llama_cpp(key)
    cli("fetch", "--source", f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    run = [
        "run",
        "m",
        "--agent",
        "openai:any",
        "--base-url",
        f"{url}/v1",
        "--concurrency",
        1,
        "--knowledge-cutoff",
        "2024",
    ]
    run += [
        "--config",
        json.dumps({"temperature": 0, "max_tokens": 600}),
        "--source",
        "corpus:corpus.jsonl",
        "--max-searches",
        1,
    ]
    with server:
        assert "bad-key" in cli(*run, env={"OPENAI_API_KEY": "wrong-key"}, status=3).stderr
        counts = cli_json(*run, env={"OPENAI_API_KEY": key})
    print(counts)
    assert (counts["committed"] + counts["failed"], counts["committed"] > 0) == (4, True)
    assert all(data["model"] == "tiny" and data["usage"]["output"] > 0 for data in study.data("prediction.committed"))
    assert study.reproduce("m").counts["matched"] == counts["committed"]
    cli("reveal", "--close-runs")
    cli("score")
    cli(
        "verify",
        *(word for claim in ("order", "accounting", "cutoff", "scores", "complete") for word in ("--require", claim)),
    )
