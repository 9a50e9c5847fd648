"""What the sandbox adds to a case, and the gateway to a call: python tests/bench/sandbox.py

Cases run one at a time. A call's figure includes syncing its reply, so a slower disk adds more. The first call is left
out, since it also loads the table of prices. A figure for an SDK is CPU time, of all the run's processes.
"""

import ctypes
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from contextlib import suppress
from pathlib import Path
from statistics import median

from measure import row, timed
from throughput import cases

sys.path.append(str(Path(__file__).parents[1] / "support"))
from providers import ANTHROPIC_KEY, OPENAI_KEY, agent_program, saying
from servers import Server

ROUNDS = 5
# The agent times its own calls, in turn through the gateway and straight to the provider.
CALLER = """
import statistics, time
hosts = {"gateway": os.environ["ANTHROPIC_BASE_URL"], "direct": config["url"]}
connections = {name: http.client.HTTPConnection(url.split("/")[2]) for name, url in hosts.items()}
seconds = {name: [] for name in hosts}
messages = []
for turn in range(200):
    messages = messages[: len(messages) if config["grows"] else 0]
    messages.append({"role": "user", "content": os.urandom(1000).hex()})
    body = json.dumps({"model": "gpt-4o", "messages": messages, "stream": config["stream"]}).encode()
    for name, connection in connections.items():
        began = time.perf_counter()
        connection.request("POST", "/v1/chat/completions", body, {"x-api-key": os.environ["OPENAI_API_KEY"]})
        assert b"gpt-4o" in connection.getresponse().read()
        seconds[name].append(time.perf_counter() - began)
report(statistics.mean(seconds["gateway"][1:]) - statistics.mean(seconds["direct"][1:]))
"""
# Each makes one call.
ON_SDKS = {
    "openai": """
import openai
def agent(brief):
    messages = [{"role": "user", "content": brief.question}]
    return float(openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content)
""",
    "anthropic": """
import anthropic
def agent(brief):
    messages = [{"role": "user", "content": brief.question}]
    reply = anthropic.Anthropic().messages.create(model="claude-sonnet-4-5", max_tokens=9, messages=messages)
    return float(reply.content[0].text)
""",
    "pydantic-ai": """
from pydantic_ai import Agent
def agent(brief):
    return float(Agent("openai-chat:gpt-4o").run_sync(brief.question).output)
""",
    "mcp": """
import mcp, os
async def agent(brief):
    async with mcp.Client(os.environ["AGENT_MCP_URL"]) as client:
        (tool,) = (await client.list_tools()).tools
        return float((await client.call_tool(tool.name, {"query": "happen"})).is_error)
""",
}
FEW, MANY = 2, 12  # cases
PR_SET_CHILD_SUBREAPER = 36


def per_case(name, agent, size):
    ledger = cases(f"{name}.db", size)
    added = []
    for number in range(ROUNDS):
        plain = timed(lambda run=f"plain {number}": ledger.run(run, agent, concurrency=1))
        sandboxed = timed(lambda run=f"sandboxed {number}": ledger.run(run, agent, concurrency=1, sandbox=True))
        added.append((sandboxed - plain) / size)
    assert len(ledger.rows("predictions")) == 2 * ROUNDS * size
    row(f"the sandbox adds to a case of a {name} agent", 1000 * median(added), "ms")


def cpu_seconds(words):
    """Of a command and all that it starts. bubblewrap leaves an orphan, which holds the time of the whole sandbox."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    before = os.times()
    subprocess.run(words, check=True, capture_output=True)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def python_without_bytecode():
    """Return a Python with a copy of these packages, as `uv pip install` leaves them."""
    venv.create("uncompiled", symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": os.path.abspath("uncompiled")})
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(sysconfig.get_path("purelib"), packages, ignore=ignored, dirs_exist_ok=True)
    return os.path.abspath("uncompiled/bin/python")


def per_case_on_an_sdk(sdk, install, python, rounds):
    """The difference between two runs leaves out what a run pays once."""
    name = f"{sdk}, {install}"
    ledger = cases(f"{name}.db", MANY)
    Path("on_an_sdk.py").write_text(ON_SDKS[sdk])
    Path("news.jsonl").write_text(json.dumps({"id": "a", "text": "It may happen.", "indexed_at": "2024-12-01"}))
    words = [python, "-m", "ledger_cli", "run", "--db", f"{name}.db", "--sandbox", "--agent", "on_an_sdk.py:agent"]
    words += ["--concurrency", "1", *(["--source", "corpus:news.jsonl"] if sdk == "mcp" else [])]
    each, once = [], []
    for number in range(rounds):
        few, many = (cpu_seconds([*words, f"r{number}-{size}", "--limit", str(size)]) for size in (FEW, MANY))
        each.append((many - few) / (MANY - FEW))
        once.append(few - FEW * each[-1])
    assert len(ledger.rows("predictions")) == rounds * (FEW + MANY)
    row(f"CPU for each case on {name}", median(each), "s")
    row("  and once for the run", median(once), "s")


def on_sdks():
    server = Server(lambda request: saying(request, "0.25"))
    os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", ANTHROPIC_BASE_URL=server.url)
    os.environ.update(OPENAI_API_KEY=OPENAI_KEY, ANTHROPIC_API_KEY=ANTHROPIC_KEY)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    python = python_without_bytecode()
    for sdk in ON_SDKS:
        per_case_on_an_sdk(sdk, "not compiled", python, rounds=3)
    subprocess.run(
        [python, "-m", "compileall", "-qq", "-j0", "uncompiled/lib"], check=False
    )  # a stray file may not compile
    for sdk in ON_SDKS:
        per_case_on_an_sdk(sdk, "compiled", python, rounds=3)
    server.stop()


def provider(pipe):
    server = Server(lambda request: server.requests.clear() or saying(request, "word" * 100))
    pipe.send(server.url)
    pipe.recv()


def per_call():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=provider, args=[theirs], daemon=True).start()
    url = ours.recv()
    os.environ["OPENAI_BASE_URL"] = f"{url}/v1"
    ledger = cases("calls.db", ROUNDS)
    shapes = {
        "a call of 2 kB": {"grows": False, "stream": False},
        "one with a stream of 100 chunks": {"grows": False, "stream": True},
        "each of 200 turns that grow to 400 kB": {"grows": True, "stream": False},
    }
    for name, config in shapes.items():
        ledger.run(name, agent_program(CALLER), config=config | {"url": url}, gateway=True, concurrency=1)
        transcripts = [each["transcript"] for each in ledger.rows("predictions") if each["run"] == name]
        added = [json.loads(ledger.blob(transcript))["transcript"] for transcript in transcripts]
        assert len(added) == ROUNDS
        row(f"the gateway adds to {name}", 1000 * median(added), "ms")
    row("  the transcript of those turns", len(ledger.blob(transcripts[0])) / 1000, "kB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LEDGER_HOME"] = folder
        Path("agent.sh").write_text("echo 0.5")
        Path("instant.py").write_text("def agent(brief):\n    return 0.5")
        per_case("shell", "cmd:sh agent.sh", 100)
        per_case("Python", "instant.py:agent", 20)
        on_sdks()
        per_call()
