"""The journal keeps every reply that was paid for, and counts it once, even if the command is killed."""

import json
import os
import random
import subprocess
import threading
import time
from pathlib import Path

import pytest
from pytest import approx

from providers import PRICE, agent_program, chat_reply, said_in, saying
from studies import LEDGER, cli, cli_json, many_cases, recorded_cost, wait_for, write

pytestmark = pytest.mark.slow

TALKER = """
for turn in range(config["turns"]):
    ask(f"{brief['id']} {turn}")
    with open(config["heard"], "a") as heard:
        heard.write(f"{brief['id']} {turn}\\n")
report(None)
"""


def killed_when(condition, words, temporary):
    temporary.mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([*LEDGER, *map(str, words)], env=environment, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: condition() or process.poll() is not None)
        process.kill()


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
