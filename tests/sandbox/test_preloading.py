"""Cases that start from a snapshot of their imports are as alone, as confined and as repeatable as any other."""

import platform
from contextlib import ExitStack
from datetime import date

import pytest

from ledger import Brief
from ledger.kernel.bundles import Bundle, BundledFile, PythonEntry
from ledger.sandbox import system
from ledger.sandbox.bubblewrap import Sandbox
from ledger.sandbox.entry_points import entry_point_of
from ledger.sandbox.isolated import Isolated
from ledger.sandbox.preloading import sdk_modules
from studies import write

BRIEF = Brief(
    id="",
    question="Will it?",
    cutoff=date(2025, 3, 1),
    resolves=None,
    kind="binary",
    options=(),
    context={},
    evidence=[],
)
with_snapshots = pytest.mark.skipif(platform.machine() != "x86_64", reason="snapshots are made on x86-64")


@pytest.fixture
def install_sdk(bubblewrap, tmp_path_factory, monkeypatch):
    """Installs a stand-in for `openai`. Cases that share one import of it see the same `IMPORTED_AT`."""

    def install(source=""):
        folder = tmp_path_factory.mktemp("packages")
        (folder / "openai.py").write_text(f"import time\nIMPORTED_AT = time.monotonic_ns()\n{source}")
        monkeypatch.setattr(system, "user_packages", lambda: [str(folder)])

    return install


LEAVER = """
import ctypes, os, socket, subprocess, openai
libc = ctypes.CDLL(None)
SNAPSHOT = "/run/eval-ledger/snapshot"
FILES = ["/tmp/left", "/dev/shm/left", "left"]

def succeeds(action):
    try:
        action()
        return True
    except OSError:
        return False

def agent(brief):
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    confinement = {
        "status": {name: value for name, value in status.items() if name.startswith(("Cap", "NoNew", "Sec", "Uid"))},
        "limits": open("/proc/self/limits").read(),
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "processes": sorted(name for name in os.listdir("/proc") if name.isdigit()),
        "personality": open("/proc/self/personality").read(),
    }
    found = {
        "a global": bool(openai.CASES),
        "a variable": "LEFT" in os.environ,
        "a file": any(map(os.path.exists, FILES)),
        "a socket": succeeds(lambda: socket.socket(socket.AF_UNIX).connect("\\0left")),
        "shared memory": libc.shmget(7, 0, 0) >= 0,
        "a way to write the snapshot": succeeds(lambda: open(SNAPSHOT, "r+b")) or succeeds(lambda: os.utime(SNAPSHOT)),
        "a user namespace": subprocess.run(["unshare", "--user", "true"], capture_output=True).returncode == 0,
    }

    openai.CASES.append(brief.id)
    os.environ["LEFT"] = "1"
    for path in FILES:
        open(path, "w").close()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("\\0left")
    listener.listen()
    subprocess.Popen(["sleep", "600"], pass_fds=[listener.fileno()], start_new_session=True)
    assert libc.shmget(7, 4096, 0o1600) >= 0
    found = [name for name, is_there in found.items() if is_there]
    return {"probability": 0.5, "transcript": {"found": found, "confinement": confinement, "at": openai.IMPORTED_AT}}
"""


@with_snapshots
def test_a_case_finds_nothing_that_an_earlier_one_left(study, install_sdk):
    install_sdk("CASES = []")
    study.run("r", f"{write('agent.py', LEAVER)}:agent", sandbox=True, concurrency=1)
    assert not study.data("prediction.failed")
    fresh, *restored = [study.seen(case) for case in "ABCD"]
    assert len({seen["at"] for seen in restored}) == 1
    assert fresh["at"] != restored[0]["at"]
    for seen in restored:
        assert seen["found"] == []
        assert seen["confinement"] == fresh["confinement"]


KEEPER = """
import datetime, os, random
from os import urandom
KEPT = [str(datetime.date.today()), os.environ.get("AGENT_SEED"), random.random(), urandom(4).hex()]
BUFFER = bytearray(1 << 20)
print("a greeting")
"""
DRAWER = """
import datetime, os, random, sqlite3, sys, threading, openai

def agent(brief):
    openai.BUFFER += bytes(200 << 20)  # which moves memory that was saved, and grows it past the snapshot's size
    drawn = [random.random(), openai.urandom(4).hex()]
    thread = threading.Thread(target=lambda: drawn.append(random.SystemRandom().random()))
    thread.start()
    thread.join()
    today = [str(datetime.date.today()), sqlite3.connect(":memory:").execute("select date()").fetchone()[0]]
    seen = {"kept": openai.KEPT, "drawn": drawn, "today": today, "variables": list(os.environ.items())}
    return {"probability": 0.5, "transcript": seen | {"arguments": sys.argv, "at": openai.IMPORTED_AT}}
"""


def bundle_of(files):
    listed = [BundledFile(path=path, executable=False, content=text.encode()) for path, text in files.items()]
    return Bundle(entry=PythonEntry(function="agent", module=None), main="agent.py", files=listed)


def seen_in(source, cases, **options):
    """Run the cases in turn, as one run does, and return each one's transcript."""
    bundle = bundle_of({"agent.py": source})
    seen = []
    with ExitStack() as stack:
        isolated = Isolated(entry_point_of(bundle), None, Sandbox(bundle, {}, None, stack), 60)
        for case in cases:
            brief = BRIEF.model_copy(update={"id": case})
            attempt = isolated.attempt(brief, None, **options)
            assert "transcript" in attempt.transcript, attempt
            seen.append(attempt.transcript["transcript"])
    return seen


@with_snapshots
def test_a_case_is_the_same_with_a_snapshot_and_without(install_sdk):
    install_sdk(KEEPER)
    fresh, other, restored = seen_in(DRAWER, ["A", "B", "A"])
    assert restored.pop("at") == other["at"]
    assert fresh.pop("at") != other["at"]
    assert restored == fresh
    assert restored["today"] == ["2025-03-01", "2025-03-01"]
    assert restored["kept"][:2] == ["2000-01-01", None]
    assert not set(restored["drawn"]) & set(other["drawn"])


def test_a_case_of_format_2_still_imports_its_sdk_itself(install_sdk):
    install_sdk(KEEPER)
    agent = "import openai\ndef agent(brief):\n    return {'probability': 0.5, 'transcript': {'kept': openai.KEPT}}"
    (seen,) = seen_in(agent, ["A"], format=2)
    assert seen["kept"][0] == "2025-03-01"
    assert seen["kept"][1].isdigit()


def test_an_sdk_that_starts_a_thread_is_imported_by_each_case_and_numpy_follows_the_case(install_sdk):
    install_sdk("""
import threading, numpy.random
THREAD = threading.Thread(target=time.sleep, args=[600], daemon=True)
THREAD.start()
""")
    agent = """
import os, numpy, openai
def agent(brief):
    has_thread = os.path.exists(f"/proc/self/task/{openai.THREAD.native_id}")
    return {"probability": 0.5, "transcript": {"has_thread": has_thread, "drawn": numpy.random.rand()}}
"""
    first, second = seen_in(agent, ["A", "B"])
    assert second["has_thread"]
    assert first["drawn"] != second["drawn"]


@with_snapshots
def test_a_real_sdk_calls_its_model_from_a_snapshot_and_reproduces(study, provider, bubblewrap):
    provider()
    agent = """
import openai
def agent(brief):
    reply = openai.OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": brief.id}])
    is_restored = "/run/eval-ledger/snapshot" in open("/proc/self/maps").read()
    return {"probability": float(reply.choices[0].message.content), "transcript": {"is_restored": is_restored}}
"""
    study.run("r", f"{write('agent.py', agent)}:agent", sandbox=True, limit=2, concurrency=1)
    assert study.seen("B")["is_restored"]
    assert study.reproduce("r").counts == {"matched": 2, "differed": 0, "diverged": 0}


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        ({"agent.py": "import json, numpy", "notes.txt": "openai"}, set()),
        ({"agent.py": "import helper", "helper.py": "import os, anthropic"}, {"anthropic"}),
        ({"agent.py": "from pydantic_ai import Agent\nAgent('openai:gpt-4o')"}, {"openai", "pydantic_ai"}),
        ({"agent.py": "import mcp", "mcp/__init__.py": ""}, set()),
        ({"agent.py": "sys.path.insert(0, 'vendored')\nimport openai"}, set()),
    ],
)
def test_which_sdks_a_bundle_gets(files, packages):
    assert {module.partition(".")[0] for module in sdk_modules(bundle_of(files))} == packages
