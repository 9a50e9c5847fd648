"""Programs as agents: their command lines, input, output and processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ledger import InputError
from ledger.agents.program import words_of
from studies import LEDGER, cli, wait_for, write


@pytest.mark.slow
def test_a_program_gets_the_brief_and_nothing_else(study):
    write(
        "agent.py",
        "import json, os, sys, time\n"
        "brief = json.load(sys.stdin)\n"
        "if brief['id'] == 'B': sys.exit('no luck')\n"
        "if brief['id'] == 'C': time.sleep(600)\n"
        "print('thinking')\n"
        "seen = json.dumps([os.listdir(), {**os.environ}])\n"
        "if brief['id'] == 'A': print(json.dumps({'probability': 0.7, 'rationale': seen}))\n",
    )
    env = {
        "LEDGER_DB": str(study.path),
        "COPY": str(study.path),
        "PWD": os.getcwd(),
        "ARISELABS_API_KEY": "k",
        "MINE": "1",
    }
    cli("run", "r", "--agent", f"cmd:{sys.executable} agent.py", "--timeout", 3, "--config", '{"a": 1}', env=env)
    files, seen = json.loads(study.answers()["A"]["rationale"])
    assert (files, seen["MINE"], seen["AGENT_CONFIG"]) == ([], "1", '{"a": 1}')
    assert not [n for n, value in seen.items() if n.startswith(("LEDGER", "ARISE")) or os.getcwd() in value]
    assert study.causes() == {"B": "exception", "C": "timeout", "D": "invalid"}


def test_a_program_reports_them_too(study):
    answer = {"probability": 0.5, "model": "mine", "usage": {"input": 5, "output": 1, "cost": 2}, "transcript": "Hm."}
    study.run("r", f"cmd:cat {write('answer.json', json.dumps(answer))}", limit=1)
    data = study.answers()["A"]
    assert (data["model"], data["usage"], study.transcript(data)["transcript"]) == ("mine", answer["usage"], "Hm.")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
def test_only_the_end_of_the_output_is_kept_and_none_is_written_to_disk(study):
    script = write("agent.sh", "head -c 5000000 /dev/zero | tr '\\0' x; echo; readlink /proc/$$/fd/1 >&2; echo 0.25\n")
    study.run("r", f"cmd:sh {script}", limit=1)
    data = study.answers()["A"]
    assert (data["probability"], len(study.transcript(data)["stdout"])) == (0.25, 1 << 20)
    assert study.transcript(data)["stderr"].startswith("pipe:")


@pytest.mark.slow
def test_an_answer_longer_than_the_recorded_output_is_read_whole(study):
    answer = {"probability": 0.5, "usage": {"input": 5, "output": 1}, "transcript": "x" * 1_200_000}
    study.run("r", f"cmd:cat {write('answer.json', json.dumps(answer))}", limit=1)
    data = study.answers()["A"]
    assert (data["usage"], study.transcript(data)["transcript"]) == (answer["usage"], answer["transcript"])


@pytest.mark.slow
@pytest.mark.parametrize("flood", ["yes", "yes >&2"])
def test_a_program_that_floods_its_output_is_killed(study, flood):
    study.run("r", f"cmd:sh {write('agent.sh', flood)}", limit=1)
    assert "over 256 MiB" in study.data("prediction.failed")[0]["message"]


def test_what_a_program_leaves_running_is_killed_and_does_not_hold_the_case(study, tmp_path):
    study.run("r", f"cmd:sh {write('agent.sh', f'sleep 600 & echo $! > {tmp_path}/pid; echo 0.5')}", limit=1)
    assert study.answers()["A"]["probability"] == 0.5
    wait_for(lambda: not is_alive(int(Path("pid").read_text())))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_programs_processes_end_when_the_command_does(study, tmp_path, stop):
    write("agent.sh", f"sleep 600 & echo $$ $! >> {tmp_path}/pids; wait")
    command = [*LEDGER, "run", "r", "--agent", "cmd:sh agent.sh", "--concurrency", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) == 4)
        process.send_signal(stop)
        if any(b"Interrupt again" in line for line in process.stderr):
            process.send_signal(stop)
    wait_for(lambda: not any(map(is_alive, Path("pids").read_text().split())))


KILLED_AS_THE_PROGRAM_STARTS = """
import os, signal, subprocess, time
from ledger.agents.processes import Process

class Popen(subprocess.Popen):
    def __init__(self, words, **options):
        super().__init__(words, **options)
        if "agent.sh" in words:
            while not os.path.exists("pids"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

subprocess.Popen = Popen
Process(["sh", "agent.sh"], b"", ".", os.environ)
"""


def test_a_program_ends_when_the_command_is_killed_in_the_act_of_starting_it():
    write("agent.sh", "sleep 600 & echo $$ $! > new; mv new pids; wait")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        assert subprocess.run([sys.executable, "-c", KILLED_AS_THE_PROGRAM_STARTS]).returncode == -signal.SIGKILL
        wait_for(lambda: not any(map(is_alive, Path("pids").read_text().split())))
    assert bystander.returncode == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r'"C:\Program Files\Python\python.exe" "my agent.py"', [r"C:\Program Files\Python\python.exe", "my agent.py"]),
        (r'node C:\O\'Brien\a.js --name="a b" ""', ["node", r"C:\O\'Brien\a.js", "--name=a b", ""]),
        ("python 'my agent.py' '{\"a\": 1}'", ["python", "my agent.py", '{"a": 1}']),
    ],
)
def test_quoted_words_on_windows(line, words):
    assert words_of(line, on_windows=True) == words


def test_an_unclosed_quote_on_windows():
    with pytest.raises(InputError, match="quotes"):
        words_of('python "agent.py', on_windows=True)


@pytest.mark.parametrize("script", ["echo 0.5\n", "#!/bin/sh\r\necho 0.5\r\n", "#!/no/such/shell\n"])
def test_a_script_that_cannot_be_started_starts_no_run(study, script):
    os.chmod(write("agent.sh", script), 0o755)
    with study.refuses("bad-input", "#!/bin/sh"):
        study.run("r", "cmd:./agent.sh")
    write("agent.sh", "#! /usr/bin/env sh\necho 0.5\n")
    assert study.run("r", "cmd:./agent.sh", limit=1).counts["committed"] == 1
