"""How much a case behind the gateway can store."""

import json

import pytest
from pytest import approx

from providers import PRICE, agent_program
from studies import cli, cli_json, many_cases, recorded_cost

pytestmark = pytest.mark.slow

PICTURES = """
import base64, random
messages = []
for turn in range(config["pictures"]):
    data = base64.b64encode(random.Random(turn).randbytes(1_000_000)).decode()
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + data}}
    messages = [*messages[: len(messages) if config["grows"] else 0], {"role": "user", "content": [picture]}]
    assert call("/v1/chat/completions", {"model": "gpt-4o", "messages": messages})[0] == 200
report(None)
"""


@pytest.mark.parametrize("grows", [True, False])
def test_a_case_with_eleven_pictures_fits(provider, grows):
    many_cases(1)
    provider()
    config = json.dumps({"pictures": 11, "grows": grows})
    assert cli_json("run", "r", "--agent", agent_program(PICTURES), "--gateway", "--config", config)["committed"] == 1


def test_a_case_past_the_limit_names_it_and_is_stored_and_bought_once(provider):
    study = many_cases(1)
    server = provider()
    words = [
        "run",
        "r",
        "--agent",
        agent_program(PICTURES),
        "--gateway",
        "--config",
        '{"pictures": 30, "grows": false}',
    ]
    said = cli(*words).stderr
    assert "of 24 MiB for a case" in said
    assert "resume" not in said
    assert study.causes() == {"c00": "too-large"}
    assert recorded_cost(study) == approx(len(server.requests) * PRICE)
    before = study.path.read_bytes()
    assert cli_json(*words)["closed"]
    assert study.path.read_bytes() == before


def test_a_failure_that_bought_nothing_new_stores_no_reply_again(provider):
    study = many_cases(1)
    provider()
    words = ["run", "r", "--agent", agent_program("ask('once')\nsys.exit(1)"), "--gateway"]
    cli(*words)
    cli(*words)
    assert ["exchanges" in study.transcript(data) for data in study.data("prediction.failed")] == [True, False]
