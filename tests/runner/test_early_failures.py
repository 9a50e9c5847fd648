"""A run whose first cases all fail alike stops early."""

import pytest

from providers import agent_program
from servers import asked_about, chat
from studies import cli, cli_json, many_cases, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("way", ["function", "program", "gateway"])
def test_a_bug_that_fails_the_first_cases_stops_the_run(provider, way):
    study = many_cases(30)
    provider()
    write("bug.py", "def f(brief):\n    return {}[brief.id]\n")
    agents = {
        "function": ["bug.py:f"],
        "program": [f"cmd:sh {write('bug.sh', 'echo no such thing >&2; exit 1')}"],
        "gateway": [agent_program("ask(brief['id'])\nsys.exit('no probability')"), "--gateway"],
    }
    said = cli("run", "r", "--agent", *agents[way], "--concurrency", 1, status=3).stderr
    assert "the agent answered no case, and failed 5 cases with" in said
    assert len(study.causes()) == 5


def test_a_model_that_never_gives_a_usable_answer_stops_the_run(serve):
    many_cases(30)
    server = serve(lambda request: chat("I would rather not say."))
    cli("run", "r", "--agent", "openai:m", "--base-url", server.url, "--concurrency", 1, status=3)
    assert len(set(map(asked_about, server.requests))) == 5


def test_a_repeat_gets_past_first_cases_that_are_at_fault_themselves():
    many_cases(12)
    write("picky.py", "def f(brief):\n    assert brief.id > 'c05'\n    return 0.5\n")
    cli("run", "r", "--agent", "picky.py:f", status=3)
    assert cli_json("run", "r", "--agent", "picky.py:f")["committed"] == 6


def test_answers_that_are_all_out_of_range_stop_the_run():
    study = many_cases(12)
    write("percent.py", "def f(brief):\n    return 30 + int(brief.id[1:])\n")
    cli("run", "r", "--agent", "percent.py:f", status=3)
    assert len(study.causes()) == 5
