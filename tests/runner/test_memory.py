"""An agent's memory: what each case starts from, what is recorded, and what a verifier makes of it."""

import json
import signal
import subprocess
import zlib
from hashlib import sha256
from pathlib import Path

import pytest

from forgery import forge, tamper
from ledger import Policy
from providers import said_in, saying
from studies import LEDGER, Study, case, cli, jsonl, wait_for, write

# It notes each case that it is asked about, and says how many it had noted before.
DIARIST = """
import os
from pathlib import Path

DIARY = Path(os.environ["AGENT_MEMORY"], "diary.txt")

def f(brief):
    before = DIARY.read_text().split() if DIARY.exists() else []
    DIARY.write_text(" ".join([*before, brief.id]))
    assert not os.path.exists(f"fails-{brief.id}")
    return {"probability": len(before) / 10, "transcript": {"noted": "".join(before)}}
"""
# The same, but it asks a model, which can fail it or keep it waiting.
ASKING = DIARIST.replace(
    'assert not os.path.exists(f"fails-{brief.id}")',
    """from urllib.request import Request, urlopen
    body = '{"model": "gpt-4o", "messages": [{"role": "user", "content": "%s"}]}' % brief.id
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode(), key))""",
)
DAYS = {"A": "2025-03-04", "B": "2025-03-03", "C": "2025-03-02", "D": "2025-03-01"}  # against the order of the ids


@pytest.fixture
def study():
    made = Study.init()
    made.declare([case(name, cutoff=day, outcome=1) for name, day in DAYS.items()])
    write("diarist.py", DIARIST)
    return made


def remembered(study):
    return {name: study.seen(name)["noted"] for name in study.answers()}


def starts(study):
    return {name: data.get("memory_from") for name, data in study.answers().items()}


def acting(*lines):
    """Return an agent that runs these lines in its memory's folder."""
    body = "".join(f"    {line}\n" for line in lines)
    head = "import os\nfrom pathlib import Path\ndef f(brief):\n    here = Path(os.environ['AGENT_MEMORY'])\n"
    return write("acts.py", f"{head}{body}    return 0.5\n") + ":f"


@pytest.mark.slow
def test_each_case_starts_from_the_one_before_in_cutoff_order(study):
    study.run("r", "diarist.py:f", memory=True)
    assert starts(study) == {"D": None, "C": "D", "B": "C", "A": "B"}
    assert {name: data["probability"] for name, data in study.answers().items()} == {
        "D": 0,
        "C": 0.1,
        "B": 0.2,
        "A": 0.3,
    }
    assert study.codes() == []


@pytest.mark.slow
def test_a_program_has_it_too(study):
    write("count.sh", 'echo 0.$(ls "$AGENT_MEMORY" | wc -l); mktemp -p "$AGENT_MEMORY" >/dev/null\n')
    study.run("r", "cmd:sh count.sh", memory=True)
    assert [data["probability"] for data in study.answers().values()] == [0, 0.1, 0.2, 0.3]


@pytest.mark.slow
def test_a_retry_starts_from_its_own_predecessor_and_a_failure_leaves_nothing(study):
    Path("fails-C").touch()
    study.run("r", "diarist.py:f", memory=True)
    Path("fails-C").unlink()
    study.run("r", "diarist.py:f", memory=True)
    assert remembered(study) == {"D": "", "B": "D", "A": "DB", "C": "D"}
    assert study.codes() == []


@pytest.mark.slow
def test_an_answer_that_cannot_be_recorded_leaves_nothing(study):
    cites = "'cites': [str(n) * 40 for n in range(9000)] if brief.id == 'C' else []"
    write("diarist.py", DIARIST.replace('"transcript":', f'{cites}, "transcript":'))
    study.run("r", "diarist.py:f", memory=True)
    assert study.causes() == {"C": "invalid"}
    assert remembered(study) == {"D": "", "B": "D", "A": "DB"}


@pytest.mark.slow
def test_it_goes_from_split_to_split_but_never_back_in_time(study):
    study.declare(
        [case("E", cutoff="2025-02-01"), case("F", cutoff="2025-03-03"), case("G", cutoff="2025-03-09")], split="dev"
    )
    study.declare([case("H", cutoff="2025-03-05")], split="next")
    for split in ("dev", "test", "next"):
        study.run("r", "diarist.py:f", memory=True, split=split)
    assert remembered(study) == {
        **{"E": "", "F": "E", "G": "EF"},
        **{"D": "E", "C": "ED", "B": "EDC", "A": "EDCB"},
        "H": "EDCBA",
    }

    def from_the_other_split(events):
        events.data("prediction.committed", case="H")["memory_from"] = "G"

    assert forge(study, from_the_other_split).codes() == ["late-evidence"]


def test_it_is_killed_and_resumed_and_retried_and_reproduces(study, provider, bubblewrap):
    troubles = {"C": "refuses", "A": "hangs"}

    def model(request):
        trouble = troubles.pop(said_in(request), None)
        if trouble == "hangs":
            wait_for(lambda: process.poll() is not None)
        return (400, {"error": {"message": "not now"}}) if trouble else saying(request, "ok")

    provider(model)
    write("asking.py", ASKING)
    command = ["run", "r", "--agent", "asking.py:f", "--sandbox", "--memory"]
    with subprocess.Popen([*LEDGER, *command], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: not troubles)
        process.send_signal(signal.SIGKILL)
    assert list(study.answers()) == ["D", "B"]
    cli(*command)
    assert remembered(study) == {"D": "", "B": "D", "C": "D", "A": "DB"}
    study.reveal()
    study.score()
    verification = study.verify(Policy(reproduce=True, require=["reproduced", "order"]))
    assert verification.ok
    assert study.reproduce("r", sample=1).counts["matched"] == 1

    def hand_on(events):
        events.data("prediction.committed", case="C")["memory_from"] = "B"

    forged = forge(study, hand_on)
    assert forged.codes() == ["late-evidence"]
    assert forged.claim("cutoff") == "failed"
    assert "has seen 2025-03-03" in cli("verify", forged.path, status=1).stdout


@pytest.mark.slow
def test_a_study_file_takes_the_splits_in_cutoff_order():
    jsonl("cases.jsonl", [case("A", split="week-10"), case("B", cutoff="2025-02-01", split="week-9")])
    write("diarist.py", DIARIST)
    run = '[runs.r]\nagent = "diarist.py:f"\nmemory = true\nsplit = ["week-10", "week-9"]'
    write("study.toml", f'[[cases]]\nfile = "cases.jsonl"\n{run}')
    cli("apply")
    assert remembered(Study.open("ledger.db")) == {"B": "", "A": "B"}


LEAVES_FILES_OPEN = """
import gzip, logging, os, sqlite3

os.chdir(os.environ["AGENT_MEMORY"])
logging.basicConfig(filename="log", format="%(message)s")
PACKED = gzip.open("packed", "rt").read() if os.path.exists("packed") else ""
PACKING = gzip.open("packed", "wt")
DIARY = open("diary", "a")
DB = sqlite3.connect("notes.db")

def f(brief):
    DB.execute("PRAGMA journal_mode = WAL")
    with DB:
        DB.execute("CREATE TABLE IF NOT EXISTS notes (id)")
        rows = len(DB.execute("SELECT * FROM notes").fetchall())
        DB.execute("INSERT INTO notes VALUES (?)", [brief.id])
    seen = [open("log").read(), open("diary").read(), PACKED, rows]
    PACKING.write(PACKED + brief.id)
    logging.warning(brief.id)
    DIARY.write(brief.id)
    return {"probability": 0.5, "transcript": seen}
"""


def test_what_a_function_leaves_open_is_kept_and_reproduces(study, bubblewrap):
    study.run("r", write("open.py", LEAVES_FILES_OPEN) + ":f", memory=True, sandbox=True)
    assert study.seen("A")["transcript"] == ["D\nC\nB\n", "DCB", "DCB", 3]
    assert study.reproduce("r").counts["matched"] == 4


@pytest.mark.slow
def test_a_run_without_one_says_what_is_missing(study):
    assert "only in a run with --memory" in study.run("r", acting(), limit=1).notes[-2]


def with_blob(study, blob):
    name = sha256(blob).hexdigest()
    return tamper(study, ("INSERT INTO blobs VALUES (?, ?)", (name, zlib.compress(blob)))), name


def test_a_reproduction_finds_what_was_slipped_into_a_memory(study, bubblewrap):
    study.run("r", "diarist.py:f", memory=True, sandbox=True)
    hostile = {
        b'{"diary.txt": {"text": "outcome"}}': 'it left another memory than the record has, in "diary.txt"',
        b'{"../../out": {"text": "x"}}': "cannot be read",
        b'{"a": {"text": "x"}, "a/b": {"text": "x"}}': "cannot be read",
    }
    for blob, message in hostile.items():
        spoiled, name = with_blob(study, blob)
        forged = forge(
            spoiled, lambda events, name=name: events.data("prediction.committed", case="D").update(memory=name)
        )
        found = forged.reproduce("r")
        assert message in found.details["first"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("start", ["D", "A", "absent"])
def test_a_case_starts_from_no_memory_that_is_not_there_yet(study, start):
    study.run("r", "diarist.py:f", memory=True)
    forged = forge(study, lambda events: events.data("prediction.committed", case="D").update(memory_from=start))
    assert forged.codes() == ["invalid-value"]


@pytest.mark.slow
def test_a_run_cannot_disown_its_memory(study):
    study.run("r", "diarist.py:f", memory=True, limit=2)
    assert set(forge(study, lambda events: events.data("run.started")["agent"].pop("memory")).codes()) == {
        "invalid-value"
    }
    write("plain.py", "def f(brief):\n    return 0.5\n")
    study.run("p", "plain.py:f", limit=1)
    with study.refuses("run-changed", "memory"):
        study.run("p", "plain.py:f", memory=True)


@pytest.mark.slow
def test_only_changes_are_stored(study):
    agent = acting(
        "if brief.id == 'D': (here / 'big').write_bytes(bytes(range(256)) * 4000)",
        "if brief.id == 'D': (here / 'empty/er').mkdir(parents=True)",
        "if brief.id in 'DC': (here / 'log').open('a').write(brief.id * 3)",
        "if brief.id == 'A': assert (here / 'big').read_bytes() == bytes(range(256)) * 4000",
        "if brief.id == 'A': (here / 'empty/er').rmdir()",
    )
    study.run("r", agent, memory=True)
    changes = {
        name: json.loads(study.blob(data["memory"])) for name, data in study.answers().items() if "memory" in data
    }
    assert list(changes.pop("D")) == ["big", "empty/", "empty/er/", "log"]
    assert changes == {"C": {"log": {"text": "CCC", "append": True}}, "A": {"empty/er/": None}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("(here / 'big').write_bytes(bytes(17 << 20))", "past the limit of 16 MiB"),
        ("(here / 'key').symlink_to(__file__)", "'key' is a link"),
        ("(here / 'keys').symlink_to(os.getcwd())", "'keys' is a link"),
        ("os.mkfifo(here / 'pipe')", "no plain file"),
        ("(here / ('a/' * 40)).mkdir(parents=True)", "too deep"),
        ("(here / 'notes').write_text(os.environ['MY_API_KEY'])", "'notes' holds a secret"),
    ],
)
def test_a_memory_that_cannot_be_kept_fails_its_case_alone(study, line, message, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "k3y-0f-th3-t3st-0123456789")
    study.run(
        "r", acting(f"if brief.id == 'C': {line}", "if brief.id != 'C': assert not os.listdir(here)"), memory=True
    )
    (failure,) = study.data("prediction.failed")
    assert (failure["case"], failure["cause"]) == ("C", "invalid")
    assert message in failure["message"]


def test_a_sandboxed_agent_cannot_link_a_file_of_the_machine_into_its_memory(study, bubblewrap):
    secret = Path(write("outside.txt", "not for the agent")).absolute()
    study.run("r", acting(f"(here / 'link').symlink_to('{secret}')"), memory=True, sandbox=True, limit=1)
    assert "'link' is a link" in study.data("prediction.failed")[0]["message"]


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("uniform", {}, "reads no folder"),
        ("openai:m", {}, "reads no folder"),
        ("diarist.py:f", {"concurrency": 2}, "one at a time"),
        (lambda brief: 0.5, {}, "each case runs in a new process"),
    ],
)
def test_what_cannot_have_a_memory_is_refused(study, agent, options, message):
    with study.refuses("bad-input", message):
        study.run("r", agent, memory=True, **options)


@pytest.mark.slow
def test_it_is_shown_and_withheld(study):
    study.run("r", "diarist.py:f", memory=True)
    changes = study.answers()["C"]["memory"]
    shown = cli("show", "C", "--run", "r").stdout
    assert f'its memory: as "D" left it\nchanges to that: ledger blob {changes:.12}' in shown
    assert study.sql("SELECT memory_from, memory FROM predictions WHERE case_id = 'C'") == [
        {"memory_from": "D", "memory": changes}
    ]
    assert study.publish("public.db").counts["memories"] == 4
    assert Study.open("public.db").codes(Policy(allow="withheld")) == []
