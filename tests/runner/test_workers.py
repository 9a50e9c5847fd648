"""The workers that ask an agent: interrupts, lost processes, rival commands and scarce files."""

import resource
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from servers import chat
from studies import LEDGER, Study, case, cli, cli_json, wait_for, write

pytestmark = pytest.mark.slow


def test_no_case_is_asked_before_an_interrupt_would_keep_its_answer(study, monkeypatch):
    """On a busy machine, the caller can still be starting the pool's first thread while that thread runs."""
    asked = threading.Event()
    start = threading.Thread.start

    def start_and_be_interrupted(thread):
        start(thread)
        if threading.current_thread() is threading.main_thread():
            asked.wait(0.5)
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start_and_be_interrupted)
    with pytest.raises(KeyboardInterrupt):
        study.run("r", lambda brief: asked.set() or 0.5)
    assert not asked.is_set()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_does_not_wait_for_ever_on_its_agent_and_resumes(stop):
    study = Study.init()
    study.declare([case(f"c{n:02}") for n in range(40)])
    write(
        "agent.py",
        "import os, time\n"
        "def agent(brief):\n"
        "    with open('asked', 'a') as file: print(brief.id, file=file)\n"
        "    while brief.id == 'c20' and not os.path.exists('go'): time.sleep(0.01)\n"
        "    return 0.5\n",
    )
    command = ["run", "r", "--agent", "agent.py:agent"]
    with subprocess.Popen(
        [*LEDGER, *command], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_for(lambda: Path("asked").exists() and "c20" in Path("asked").read_text())
        if stop == signal.SIGKILL:
            wait_for(lambda: len(study.answers()) == 20)
        process.send_signal(stop)
    assert (process.returncode, len(study.answers())) == (-9 if stop == signal.SIGKILL else 130, 20)
    write("go", "")
    cli(*command)
    assert Counter(Path("asked").read_text().split()).most_common(2) == [("c20", 2), ("c00", 1)]
    assert (len(study.events("prediction.committed")), len(study.answers()), study.codes()) == (40, 40, [])


def test_a_process_pool_whose_worker_dies_loses_no_case(study):
    spec = write(
        "agent.py",
        "import os\ndef agent(brief):\n    return 0.5 if brief.id < 'C' or os.path.exists('go') else os._exit(1)\n",
    )
    for closed in (False, True):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            assert study.run("r", f"{spec}:agent", executor=pool).details["closed"] == closed
        write("go", "")
    assert (study.causes(), len(study.answers())) == ({"C": "lost", "D": "lost"}, 4)


def test_two_copies_of_a_run_ask_once(study):
    write(
        "agent.py",
        "import time\ndef agent(b):\n    print(b.id, file=open('asked', 'a'))\n    return time.sleep(0.3) or 0.5\n",
    )
    copies = [subprocess.Popen([*LEDGER, "run", "r", "--agent", "agent.py:agent"]) for _ in range(2)]
    assert ([copy.wait() for copy in copies], Path("asked").read_text().split()) == ([0, 0], list("ABCD"))


def test_ctrl_c_keeps_the_samples_that_were_paid_for(serve):
    study, release = Study.init(), threading.Event()
    study.declare([case("A")])
    server = serve(lambda request: (len(server.requests) != 3 or release.wait(120)) and chat({"probability": 0.5}))
    command = ["run", "m", "--agent", "openai:m", "--base-url", server.url, "--samples", "4"]
    with subprocess.Popen([*LEDGER, *command]) as process:
        wait_for(lambda: len(server.requests) == 3)
        process.terminate()
    release.set()
    assert [data["cause"] for data in study.data("prediction.failed")] == ["interrupted"]
    cli(*command)
    assert (len(server.requests), study.rows("runs")[0]["input_tokens"]) == (5, 40)


@pytest.mark.parametrize("how", [[], ["--gateway"], ["--sandbox"]])
def test_too_many_open_files_says_so_and_the_run_can_go_on(request, how):
    if "--sandbox" in how:
        request.getfixturevalue("bubblewrap")
    study = Study.init()
    study.declare([case(f"c{number}") for number in range(24)])
    words = ["run", "r", "--agent", f"cmd:sh {write('slow.sh', 'sleep 1; echo 0.5')}", *how, "--concurrency", 24]

    def with_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))

    said = cli(*words, status=3, preexec_fn=with_few_files).stderr
    assert "Lower --concurrency" in said
    assert "bubblewrap" not in said
    assert cli_json(*words)["closed"]
