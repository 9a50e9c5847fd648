"""Every reply that was paid for is kept and counted, and no guess takes the place of one that never came."""

import json
import os
import random
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from providers import agent_program, chat_reply, saying
from servers import asked_about, chat
from studies import LEDGER, Study, case, cli, cli_json, wait_for, write

PRICE = 0.0035  # of each of the provider's replies
TALKER = """
for turn in range(config["turns"]):
    ask(f"{brief['id']} {turn}")
    with open(config["heard"], "a") as heard:
        heard.write(f"{brief['id']} {turn}\\n")
report(None)
"""


def many_cases(size):
    study = Study.init()
    study.declare([case(f"c{number:02}", outcome=1) for number in range(size)])
    return study


def killed_when(condition, words, temporary):
    temporary.mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([*LEDGER, *map(str, words)], env=environment, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: condition() or process.poll() is not None)
        process.kill()


def recorded_cost(study):
    (run,) = study.rows("runs")
    return run["cost"]


def said_in(request):
    return request.json["messages"][-1]["content"]


@pytest.mark.parametrize("seed", range(3))
def test_after_sigkill_at_a_random_moment_only_requests_in_flight_are_bought_again(provider, tmp_path, seed):
    study = many_cases(8)
    server = provider(lambda request: time.sleep(0.01) or saying(request, "0.25"))
    heard = Path(write(tmp_path / "heard.txt", ""))
    config = json.dumps({"turns": 20, "heard": str(heard)})
    words = ["run", "r", "--agent", agent_program(TALKER), "--gateway", "--config", config]
    chance = random.Random(seed)
    for moment in sorted(chance.sample(range(5, 150), 2)):
        killed_when(lambda moment=moment: len(server.requests) >= moment, words, tmp_path / "tmp")
        had_arrived = set(heard.read_text().splitlines())
        before = len(server.requests)
    assert cli_json(*words, env={"TMPDIR": str(tmp_path / "tmp")})["closed"]

    assert had_arrived.isdisjoint(map(said_in, server.requests[before:]))
    assert len(server.requests) <= 8 * 20 + 2 * 4  # at each kill, one for each case under way
    assert recorded_cost(study) == approx(8 * 20 * PRICE)
    assert not Path("ledger.db-pending").exists()
    assert list((tmp_path / "tmp").iterdir()) == []
    cli("verify")


def holding_after(number, reply):
    """A provider that answers so many requests, and keeps the rest waiting until it is told."""
    go_on = threading.Event()
    lock = threading.Lock()
    seen = []

    def handler(request):
        with lock:
            seen.append(request)
            is_held = len(seen) > number
        if is_held:
            go_on.wait(120)
        return reply(request)

    return handler, go_on


def killed_model(provider, tmp_path):
    """Four cases of five samples each, killed with four replies in hand and four requests in flight."""
    handler, go_on = holding_after(4, lambda request: chat_reply(request.json, '{"probability": 0.25}'))
    server = provider(handler)
    words = ["run", "r", "--agent", "openai:gpt-4o", "--samples", 5, "--evidence", "none"]
    killed_when(lambda: len(server.requests) == 4 + 4, words, tmp_path / "tmp")
    go_on.set()
    return server, words


def test_a_models_samples_outlast_sigkill(study, provider, tmp_path):
    server, words = killed_model(provider, tmp_path)
    assert "Recorded 4 replies" in cli(*words).stderr
    assert len(server.requests) == 4 * 5 + 4
    assert recorded_cost(study) == approx(4 * 5 * PRICE)
    assert cli_json("reproduce", "r")["matched"] == 4


@pytest.mark.parametrize("command", [["close", "r"], ["reveal", "--close-runs"]])
def test_closing_a_killed_run_records_what_it_spent(study, provider, tmp_path, command):
    killed_model(provider, tmp_path)
    cli(*command)
    assert recorded_cost(study) == approx(4 * PRICE)
    assert not Path("ledger.db-pending").exists()


def test_replies_are_not_counted_twice_if_their_files_outlast_the_commit(study, provider, tmp_path):
    _, words = killed_model(provider, tmp_path)
    subprocess.run(["cp", "-r", "ledger.db-pending", "kept"], check=True)
    cli(*words, "--limit", 0)
    Path("kept").rename("ledger.db-pending")
    cli(*words)
    assert recorded_cost(study) == approx(4 * 5 * PRICE)


def test_a_line_that_was_cut_short_costs_no_earlier_reply(study, provider, tmp_path):
    _, words = killed_model(provider, tmp_path)
    for path in Path("ledger.db-pending").rglob("*.jsonl"):
        path.write_bytes(path.read_bytes() + b'{"case": "A", "failed')
    assert "Recorded 4 replies" in cli(*words).stderr


def test_another_ledger_at_the_same_path_leaves_the_replies_alone(study, provider, tmp_path):
    _, words = killed_model(provider, tmp_path)
    study.path.unlink()
    other = many_cases(2)
    cli(*words, "--limit", 0)
    cli(*words)
    assert other.causes() == {}
    assert list(Path("ledger.db-pending").rglob("*.jsonl"))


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


def test_answers_that_are_all_out_of_range_stop_the_run():
    study = many_cases(12)
    write("percent.py", "def f(brief):\n    return 30 + int(brief.id[1:])\n")
    cli("run", "r", "--agent", "percent.py:f", status=3)
    assert len(study.causes()) == 5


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
