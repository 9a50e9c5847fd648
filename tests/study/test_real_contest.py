"""A contest on a ForecastBench round, with real SDKs from a real package index. The model is a mock."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from contests import causes, states
from ledger import Ledger
from providers import OPENAI_KEY, said_in, saying
from studies import ROOT, Study, cli, cli_json, write
from wheels import script

ON_OPENAI = """
import openai, tenacity

@tenacity.retry(stop=tenacity.stop_after_attempt(2))
def f(brief):
    messages = [{"role": "user", "content": brief.question}]
    reply = openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages)
    return float(reply.choices[0].message.content)
"""
ON_ANTHROPIC = """
import anthropic, more_itertools

def f(brief):
    messages = [{"role": "user", "content": brief.question}]
    reply = anthropic.Anthropic().messages.create(model="claude-sonnet-4-5", max_tokens=9, messages=messages)
    return (float(more_itertools.one(reply.content).text) + 0.3) / 2
"""
LOOKS_UP = """
import json

def f(brief):
    return json.load(open("guesses.json")).get(brief.id, 0.5)
"""
SPIES = """
import os
from ledger import Prediction

def f(brief, config):
    found = [path for path in config["paths"] if os.path.exists(path)]
    return Prediction(0.5, transcript={"found": found, "variables": dict(os.environ)})
"""
HANGS = "import time\ndef f(brief):\n    while brief.id != 'sample':\n        time.sleep(1)\n    return 0.5\n"
STUDY = """
[plan]
average-over = "family"

[[cases]]
file = "{folder}/2024-07-21-human.json"

[[outcomes]]
file = "{folder}/2024-07-21_resolution_set.2026-08.json"

[runs."{{entry}}"]
agent = "bundle:entries"
allow-model = ["gpt-4o", "claude-sonnet-4-5"]
max-cost = 10
timeout = 30
"""


@pytest.mark.peer
def test_five_entries_on_a_forecastbench_round(data, provider, bubblewrap, index, monkeypatch):
    if not (real_index := os.environ.get("LEDGER_TEST_INDEX")):
        pytest.skip("LEDGER_TEST_INDEX is not set")
    monkeypatch.setenv("UV_DEFAULT_INDEX", real_index)
    provider(lambda request: saying(request, f"0.{len(said_in(request)) % 5 + 1}"))
    folder = data / "forecastbench"
    public = json.loads((folder / "2024-07-21_resolution_set.2025-01.json").read_text())["resolutions"]
    write("guesses.json", json.dumps({f"2024-07-21/{row['source']}/{row['id']}": row["resolved_to"] for row in public}))
    paths = [str(folder), os.environ["LEDGER_HOME"], os.path.abspath("ledger.db"), os.path.abspath("entries")]
    Path("entries").mkdir()
    for name, source, options in (
        ("on-openai", script("openai", "tenacity", body=ON_OPENAI), {}),
        ("on-anthropic", ON_ANTHROPIC, {"requirements": write("requirements.txt", "anthropic\nmore-itertools\n")}),
        ("table", LOOKS_UP, {"include": "guesses.json"}),
        ("spy", SPIES, {"config": {"paths": paths}}),
        ("hangs", HANGS, {}),
    ):
        Ledger.pack(f"{write('agent.py', source)}:f", f"entries/{name}.bundle", **options)
    write("study.toml", STUDY.format(folder=folder))
    cli("apply", "--reveal")

    study = Study.open()
    assert set(states().values()) == {"closed"}
    assert {name: set(causes(name).values()) for name in states() if causes(name)} == {"hangs": {"timeout"}}
    for answer in study.data("prediction.committed"):
        if answer["run"] == "spy":
            assert study.transcript(answer)["transcript"]["found"] == []
            assert OPENAI_KEY not in json.dumps(study.transcript(answer))
    trusting = ["--trust-referee", Ledger.public_key(), "--due-by", "2026-07-31"]
    reasons = cli_json("verify", "--run", "table", *trusting, status=1)["verdict"]["reasons"]
    assert "bundle-names-cases" in [reason["code"] for reason in reasons]

    subprocess.run([sys.executable, "-m", "venv", "clean"], check=True)
    subprocess.run(["clean/bin/pip", "install", "--quiet", "--index-url", real_index, ROOT], check=True)
    assert not [path for name in ("openai", "anthropic") for path in Path("clean/lib").glob(f"*/*/{name}")]
    index.forget_what_is_installed()
    for name in ("on-openai", "on-anthropic"):
        words = ["verify", "--run", name, *trusting, "--agent-file", f"entries/{name}.bundle", "--json"]
        done = subprocess.run(["clean/bin/ledger", *words, "--reproduce", "--install"], capture_output=True, text=True)
        found = json.loads(done.stdout)
        assert found["claims"]["reproduced"]["status"] == "proved", found["claims"]["reproduced"]
        assert (found["verdict"]["result"], found["verdict"]["level"]) == ("pass", "refereed"), found["verdict"][
            "reasons"
        ]
        assert found["verdict"]["ranks"][0]["entries"] == 5
