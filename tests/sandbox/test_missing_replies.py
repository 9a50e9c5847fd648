"""An agent behind the gateway cannot put a guess in the place of a reply that never came."""

import time
from collections import Counter

import pytest

from providers import agent_program, said_in, saying
from studies import cli, cli_json, many_cases, write

pytestmark = pytest.mark.slow

GUESSER = """
try:
    probability = float(ask(brief["id"], timeout=config.get("patience")))
except Exception:
    probability = 0.5
report(None, probability)
"""


@pytest.mark.parametrize("failure", [(429, {"error": "slow down"}), (503, b"busy"), (200, b'{"choi')])
def test_an_agent_cannot_guess_past_a_transient_failure(study, provider, failure):
    provider(lambda request: failure)
    words = ["run", "r", "--agent", agent_program(GUESSER), "--gateway", "--retries", 0]
    assert not cli_json(*words)["closed"]
    assert study.answers() == {}
    assert study.causes() == dict.fromkeys("ABCD", "service")
    provider()
    assert cli_json(*words)["closed"]
    assert {data["probability"] for data in study.answers().values()} == {0.25}


def test_nor_by_giving_up_during_the_retries(study, provider):
    tries = Counter()

    def handler(request):
        tries[said_in(request)] += 1
        return (
            (429, {"error": "slow down"}, {"Retry-After": 2}) if tries[said_in(request)] == 1 else saying(request, "1")
        )

    provider(handler)
    cli("run", "r", "--agent", agent_program(GUESSER), "--gateway", "--config", '{"patience": 1}', "--limit", 1)
    assert study.answers() == {}
    assert study.causes() == {"A": "service"}


def test_a_lasting_refusal_still_reaches_the_agent(study, provider):
    provider(lambda request: (404, {"error": {"code": "model_not_found", "message": "no such model"}}))
    assert cli_json("run", "r", "--agent", agent_program(GUESSER), "--gateway")["committed"] == 4


def test_an_agent_cannot_guess_past_a_source_that_is_down(study, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "made-up")
    write(
        "agent.py",
        "def f(brief):\n    try:\n        brief.search('x')\n    except Exception:\n        pass\n    return 1",
    )
    url = serve(lambda request: (503, b"busy")).url
    cli("run", "r", "--agent", "agent.py:f", "--source", "ariselabs", "--source-url", url, "--retries", 0)
    assert study.causes() == dict.fromkeys("ABCD", "service")
    assert study.answers() == {}


def test_nor_can_it_guess_past_a_slow_reply_which_the_resume_gets_for_nothing(provider):
    study = many_cases(1)
    server = provider(lambda request: time.sleep(2) or saying(request, "0.25"))
    words = ["run", "r", "--agent", agent_program(GUESSER), "--gateway", "--config", '{"patience": 1}']
    assert not cli_json(*words)["closed"]
    cli(*words)
    assert study.answers()["c00"]["probability"] == 0.25
    assert len(server.requests) == 1


def test_nor_past_a_request_that_is_too_large(provider):
    study = many_cases(1)
    provider()
    cli("run", "r", "--agent", agent_program("brief['id'] = 'x' * 17_000_000" + GUESSER), "--gateway")
    assert study.causes() == {"c00": "too-large"}


def test_an_agent_that_gets_a_slow_reply_on_its_own_retry_has_answered(provider):
    study = many_cases(1)
    provider(lambda request: time.sleep(1.5) or saying(request, "0.25"))
    retrying = """
while True:
    try:
        sys.exit(print(ask("q", timeout=1)))
    except TimeoutError:
        pass
"""
    cli("run", "r", "--agent", agent_program(retrying), "--gateway")
    assert study.answers()["c00"]["probability"] == 0.25
