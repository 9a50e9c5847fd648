import os
import shutil
from pathlib import Path

import pytest

from providers import ANTHROPIC_KEY, OPENAI_KEY, saying
from servers import Server
from studies import CASES, Study


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder and keys, and no way to a real service."""
    for name in list(os.environ):
        ours = name.startswith("LEDGER_") and not name.startswith("LEDGER_TEST_")
        if (
            ours
            or name.startswith(("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "ARISELABS_"))
            or name.lower().endswith("_proxy")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path_factory.mktemp("home")))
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
