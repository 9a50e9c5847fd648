"""The second process, in which a replay checks a large log."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from ledger import Unavailable, Unverified
from ledger.kernel.log.reader import inflate
from ledger.kernel.replay import replay
from ledger.store.executor import SubprocessExecutor, default_executor
from ledger.store.reading import open_store
from studies import wait_for, write

pytestmark = pytest.mark.slow

SCRIPT_WITHOUT_A_GUARD = """
import os
from ledger.store.executor import SubprocessExecutor
print("started")
os.chdir("theirs")
print(SubprocessExecutor().submit(os.getpid).result() != os.getpid())
"""


@pytest.fixture(autouse=True)
def every_ledger_is_large(monkeypatch):
    monkeypatch.setattr("ledger.kernel.replay.EXECUTOR_THRESHOLD", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def workers():
    # Unlike children(), process_iter() copes with a process that ends while it is being looked at.
    children = [each for each in psutil.process_iter(["ppid", "cmdline"]) if each.info["ppid"] == os.getpid()]
    return [child for child in children if "ledger.store.executor" in " ".join(child.info["cmdline"] or [])]


def at_start_up(code, monkeypatch, tmp_path):
    """Every new interpreter runs this first."""
    write("sitecustomize.py", code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.parametrize("how", [["script.py"], ["-c", SCRIPT_WITHOUT_A_GUARD]], ids=["script", "prompt"])
def test_it_runs_neither_the_callers_script_nor_the_working_directorys_modules(how):
    write("script.py", SCRIPT_WITHOUT_A_GUARD)
    os.mkdir("theirs")
    for name in ("pickle", "ledger", "sitecustomize"):
        write(f"theirs/{name}.py", "import os; os._exit(1)")
    assert subprocess.check_output([sys.executable, *how], text=True) == "started\nTrue\n"


def test_an_exception_comes_back_as_it_was_raised():
    with pytest.raises(Unverified, match="blob-mismatch: blob abc"):
        SubprocessExecutor().submit(inflate, "abc", b"junk").result()


def test_what_an_interpreter_prints_as_it_starts_does_no_harm(monkeypatch, tmp_path):
    at_start_up("import sys; print('hello', end=''); print('a warning', file=sys.stderr)", monkeypatch, tmp_path)
    assert SubprocessExecutor().submit(abs, -3).result() == 3


@pytest.mark.parametrize("death", ["os._exit(0)", f"os.kill(os.getpid(), {signal.SIGKILL:d})"])
def test_a_worker_that_dies_gives_no_verdict(finished, death, monkeypatch, tmp_path):
    at_start_up(f"import os; {death}", monkeypatch, tmp_path)
    for command in (finished.verify, finished.replay, finished.score):
        with pytest.raises(Unavailable, match="gave no result"):
            command()


def test_an_interrupted_replay_ends_its_worker(finished, monkeypatch, tmp_path):
    def interrupt(task, done, total):
        started.extend(workers())
        raise KeyboardInterrupt

    started = []
    at_start_up("import time; time.sleep(600)", monkeypatch, tmp_path)
    with open_store(finished.path) as store, pytest.raises(KeyboardInterrupt):
        replay(store, {}, interrupt, executor=SubprocessExecutor())
    assert len(started) == 1
    wait_for(lambda: not started[0].is_running())


def test_a_frozen_program_is_not_started_again_as_a_worker(monkeypatch):
    assert default_executor() is not None
    monkeypatch.setattr(sys, "executable", "/opt/forecaster/bin/forecaster")
    assert default_executor() is None
