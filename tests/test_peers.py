"""Opt-in tests against outside programs, all on 127.0.0.1: pytest -m peer"""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import combinations

import httpx
import pytest

from ledger import Policy
from ledger.kernel.log import merkle
from ledger.kernel.log.notes import b64
from studies import CORPUS, ROOT, Study, case, cli, cli_json, jsonl, wait_for, write

pytestmark = pytest.mark.peer


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not on PATH")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, url, ready):
    def is_ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return ready(httpx.get(url).status_code)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready)
            yield
        finally:
            process.kill()


def test_go_accepts_our_checkpoints_and_proofs():
    env = os.environ | {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
    subprocess.run([need("go"), "build", "-o", "check", ROOT / "tests/fixtures/check_tree.go"], env=env, check=True)
    study, heads = Study.init(), []
    for n in range(18):
        heads.append((n + 1, write(f"{n}.txt", study.checkpoint()["note"])))
        study.declare([case(f"c{n}")])
    vkey, leaves = (
        cli("checkpoint", "--vkey").stdout.strip(),
        bytes.fromhex("".join(row["hash"] for row in study.rows("events"))),
    )
    for (old, before), (new, after) in combinations(heads, 2):
        proof = [*map(b64, merkle.consistency_proof(leaves[: 32 * new], old))]
        subprocess.run(["./check", vkey, before, after, *proof], check=True)
    assert subprocess.run(["./check", vkey, before, after, *proof[::-1]], capture_output=True).returncode == 1


def test_a_real_witness_cosigns_and_refuses_a_fork(study):
    program, address, head = need("aics-witness"), f"127.0.0.1:{free_port()}", study.checkpoint()
    made = subprocess.run(
        [program, "init", "--name", "witness.example/w1", "--listen", address],
        capture_output=True,
        text=True,
        check=True,
    )
    vkey, url = re.search(r"witness\.example/w1\+\S+", made.stdout)[0], f"http://{address}"
    with running([program, "serve", "--listen", address], url, bool):
        assert head["vkey"] in cli("anchor", "--witness", url, status=3).stderr
    subprocess.run([program, "add-log", "--origin", head["origin"], "--vkey", head["vkey"]], check=True)
    with running([program, "serve", "--listen", address], url, bool):
        cli("anchor", "--witness", url, "--witness-key", vkey)
        fork = study.copy("fork.db")
        study.finish().anchor(witness=url, witness_key=[vkey])
        cli("verify", "--witness-key", vkey, "--ask-witness", url, "--require", "anchored")
        for name in "abcd":
            fork.run(name, "uniform")
            with fork.refuses("checkpoint-mismatch"):
                fork.anchor(witness=url)
        assert fork.codes(Policy(witness_key=[vkey], ask_witness=[url])) == ["checkpoint-mismatch"]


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


def test_a_few_grpo_steps():
    trl = pytest.importorskip("trl")
    from ledger.trl import dataset, reward_function

    study = Study.init()
    study.declare([case(f"c{n}", outcome=n % 2, split="train" if n else "test") for n in range(9)])
    study.reveal(split="train")
    settings = {"max_steps": 3, "per_device_train_batch_size": 4, "num_generations": 4, "max_completion_length": 8}
    args = trl.GRPOConfig(
        "out",
        **settings,
        scale_rewards="none",
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
        logging_steps=1,
    )
    with study.train("grpo", config=settings) as training:
        assert dataset(training).column_names == ["prompt", "case_id"]
        # So small a model seldom writes JSON. Its text's length stands in, so that rewards differ.
        reward = reward_function(training, parse=lambda text: len(text) % 10 / 10)
        trainer = trl.GRPOTrainer(
            "HuggingFaceTB/SmolLM2-135M-Instruct", reward_funcs=reward, train_dataset=dataset(training), args=args
        )
        trainer.train()
    batches = [json.loads(study.blob(data["batch"])) for data in study.data("batch.rewarded")]
    logged = [step for step in trainer.state.log_history if "reward" in step]
    assert [step["reward"] for step in logged] == pytest.approx(
        [sum(batch["rewards"]) / 4 for batch in batches], abs=1e-5
    )
    assert (len(batches), any(step["grad_norm"] > 0 for step in logged), study.claim("scores")) == (3, True, "proved")
