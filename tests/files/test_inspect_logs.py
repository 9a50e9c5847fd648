"""The manual's recipe for Inspect AI, on a log that Inspect wrote."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

import forked
from outside_programs import need
from scenes import section_on_files
from studies import CASES, ROOT, Study

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests/fixtures/inspect"
(COMMANDS,) = re.findall(r"(?ms)^```\w+\n(.*?)^```", section_on_files("Inspect AI"))
WITHOUT_INSPECT = re.sub(r"(?m)^inspect .*\n", "", COMMANDS)
MOCKED = COMMANDS.replace("forecast.py", "mocked.py --ctl-server false --display none")
AS_JSON = MOCKED.replace("--log-dir", "--log-format json --log-dir").replace(
    "inspect log dump logs/*.eval", "cat logs/*"
)
PRICE = (600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6  # of each reply


def after(commands):
    study = Study.init()
    study.declare(CASES[:3])
    shutil.copytree(ROOT / "docs/examples/inspect", ".", dirs_exist_ok=True)
    env = os.environ | {"MODEL": "mockllm/model", "XDG_DATA_HOME": os.getcwd(), "XDG_CACHE_HOME": os.getcwd()}
    with forked.shell_command() as ledger:
        script = f'ledger() {{ {ledger} "$@"; }}\npython() {{ "{sys.executable}" "$@"; }}\n{commands}'
        done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return study


def check(study):
    """Of the six replies in mocked.py, three are forecasts, two are not, and one is an error."""
    assert {name: data["probability"] for name, data in study.answers().items()} == approx({"A": 0.8, "B": 0.2})
    assert study.causes() == {"B": "invalid", "C": "invalid"}
    (standing,) = study.compare()["leaderboard"]
    assert standing["value"] == approx((0.04 + 0.04 + 0.25) / 3)
    assert (standing["input_tokens"], standing["output_tokens"], standing["cost"]) == (5000, 500, approx(5 * PRICE))
    failed, answered = study.show("B", run="inspect")["answer"]["attempts"]
    assert failed["conversation"][-1] == {"role": "assistant", "text": "PROBABILITY: 0.6-0.7"}
    assert answered["model"] == "gpt-4o"
    assert [each["role"] for each in answered["conversation"]] == ["system", "user", "reasoning", "assistant"]
    assert answered["conversation"][2]["text"] == "Let me think."
    assert study.codes() == []


def test_the_recipe_on_a_saved_log():
    shutil.copy(FIXTURES / "log.json", ".")
    check(after(WITHOUT_INSPECT))


def test_a_sample_that_searched_fails_and_one_of_several_models_has_no_list_price():
    log = json.loads((FIXTURES / "log.json").read_text("utf-8"))
    of_a, of_b = (next(sample for sample in log["samples"] if sample["id"] == name) for name in "AB")
    of_a["model_usage"]["another/model"] = {"input_tokens": 7, "output_tokens": 0, "total_tokens": 7, "total_cost": 1}
    search = {"type": "tool_use", "tool_type": "web_search", "id": "1", "name": "", "arguments": "B", "result": ""}
    of_b["messages"][-1]["content"].insert(0, search)
    Path("log.json").write_text(json.dumps(log))
    study = after(WITHOUT_INSPECT)
    assert study.answers()["A"]["usage"] == {"input": 2007, "output": 200, "cached": 800}
    assert study.causes()["B"] == "live-web"


@pytest.mark.peer
@pytest.mark.parametrize("commands", [MOCKED, AS_JSON], ids=["eval", "json"])
def test_the_recipe_with_inspect_itself(commands):
    need("inspect")
    shutil.copy(FIXTURES / "mocked.py", ".")
    check(after(commands))
