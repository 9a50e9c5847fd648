import gc
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import forked
import manual
from authorities import Tsa, Witness
from providers import ANTHROPIC_KEY, OPENAI_KEY, saying
from servers import Server, chat, hits
from studies import CASES, CORPUS, Study, cli, jsonl, write
from wheels import Index


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """The parent of each test's folder of keys. A run lists the folders above its own, so those must stay small."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def isolated(tmp_path, homes, monkeypatch):
    """Each test has its own folder and keys, and no way to a real service."""
    for name in list(os.environ):
        ours = name.startswith("LEDGER_") and not name.startswith("LEDGER_TEST_")
        if (
            ours
            or name.startswith(("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "ARISELABS_"))
            or name.lower().endswith("_proxy")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LEDGER_HOME", tempfile.mkdtemp(dir=homes))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("LEDGER_TEST_DATA")):
        pytest.skip("LEDGER_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def study(tmp_path):
    """Four held-out cases, sealed, with no run."""
    made = Study.init(tmp_path / "ledger.db")
    made.declare(CASES)
    return made


@pytest.fixture
def finished(study):
    """Those cases fetched, predicted by the run "r", revealed and scored."""
    return study.finish()


@pytest.fixture
def serve():
    servers = []

    def start(handler, kind=Server):
        servers.append(kind(handler))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def provider(serve, monkeypatch):
    """Starts the server to which the gateway forwards. By default its model says 0.25."""

    def start(handler=lambda request: saying(request, "0.25")):
        server = serve(handler)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
        return server

    return start


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap") and not os.environ.get("CI"):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    """The only package index that the test can reach. Nothing is installed from it yet."""
    made = Index(tmp_path_factory.mktemp("index"), tmp_path_factory.mktemp("cache"))
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_DEFAULT_INDEX", made.url)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(made.cache))
    return made


@pytest.fixture(scope="session")
def ready_demo(tmp_path_factory):
    """Most pages begin with the demo. It is run once, and they get a copy of its folder and its key."""
    folder = tmp_path_factory.mktemp("ready")
    cli("demo", cwd=folder, env={"LEDGER_HOME": str(folder / "home")})
    return f'cp -r {folder}/ledger-demo . && cp {folder}/home/* "$LEDGER_HOME"'


@pytest.fixture
def run_examples(serve, provider, tmp_path_factory, monkeypatch, request):
    """Runs the examples of a page of the manual, in a new folder and with new keys. `$CLONE` is `root`."""

    def run(root, page, blocks):
        ready_demo = request.getfixturevalue("ready_demo")
        monkeypatch.chdir(tmp_path_factory.mktemp("examples"))
        provider(lambda request: chat({"probability": 0.5}))
        tsa, witness = Tsa(), Witness()
        env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LEDGER_HOME": str(tmp_path_factory.mktemp("home")),
            "CLONE": str(root),
            "ARISELABS_BASE_URL": serve(lambda request: hits("news")).url,
            "ARISELABS_API_KEY": "test-key",
            "MODEL_URL": serve(lambda request: chat({"probability": 0.5})).url,
            "TSA_URL": serve(tsa).url,
            "TSA_ROOT": str(tsa.root),
            "WITNESS_URL": serve(witness).url,
            "WITNESS_KEY": witness.vkey,
        }
        with forked.shell_command() as forked_ledger:
            command = "command ledger" if root / page == manual.ROOT / "README.md" else forked_ledger
            script = f'ledger() {{ if [ "$*" = demo ]; then {ready_demo}; else {command} "$@"; fi; }}\n'
            if page == "ledger/demo/README.md":
                script += "ledger demo .\n"
            script += manual.script(blocks)
            if "--sandbox" in script or "ledger pack" in script:
                request.getfixturevalue("bubblewrap")
                request.getfixturevalue("index")
            return subprocess.run(
                ["bash", "-eo", "pipefail", "-c", script], env=os.environ | env, capture_output=True, text=True
            )

    return run


@pytest.fixture
def corpus():
    """A source with one document before the cutoff. The agent counter.py:f answers a quarter for each that it gets."""
    write("counter.py", "def f(brief):\n    return len(brief.evidence) / 4\n")
    return f"corpus:{jsonl('corpus.jsonl', CORPUS)}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs the browser, the sandbox or a peer is slow, whether or not it says so."""
    for item in items:
        if {"browser", "bubblewrap"} & set(item.fixturenames) or item.get_closest_marker("peer"):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The tests' modules and libraries live to the end, so no later collection need walk them."""
    gc.freeze()
