"""What the sandbox adds to a case, and the gateway to a call: python tests/bench/sandbox.py"""

import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import row, timed
from throughput import cases

sys.path.append(str(Path(__file__).parents[1] / "support"))
from providers import agent_program, saying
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


def per_case(name, agent, size):
    ledger = cases(f"{name}.db", size)
    added = []
    for number in range(ROUNDS):
        plain = timed(lambda run=f"plain {number}": ledger.run(run, agent, concurrency=1))
        sandboxed = timed(lambda run=f"sandboxed {number}": ledger.run(run, agent, concurrency=1, sandbox=True))
        added.append((sandboxed - plain) / size)
    assert len(ledger.rows("predictions")) == 2 * ROUNDS * size
    row(f"the sandbox adds to a case of a {name} agent", 1000 * median(added), "ms")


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
        per_call()
