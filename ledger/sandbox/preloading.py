"""Importing a Python function's SDK once for a run, and not once for each case.

A case's process first imports the worker and the SDKs that its bundle names. Only then does it learn anything of its
case. So up to there every case is the same, and a snapshot of one such process can stand in for that part of the rest.
With no snapshot, a case does the same imports itself, and behaves alike.

Either way, the imports see the year 2000, a fixed seed and none of the case's variables. So a variable that an SDK
reads on import, such as OPENAI_LOG, has no effect if the agent sets it. A snapshot needs x86-64, glibc, the right to
turn address randomisation off, and imports that start no thread. It lies in the temporary folder until the run ends,
and takes about 66 MB with `openai`.
"""

import pickle
import platform
import re
import shutil
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryFile

from ledger.agents.memory import CaseMemory
from ledger.agents.processes import Process
from ledger.kernel.bundles import Bundle
from ledger.sandbox.bubblewrap import SNAPSHOT, URL, Sandbox
from ledger.sandbox.runtimes import LaunchedProcess, Variables
from ledger.sandbox.worker import BEFORE_ANY_CASE, Request

# The modules to import, by the words that a bundle's Python must all have. Other libraries are left to each case,
# since one may keep the time, a variable or a seed from when it was imported.
_SDKS = {
    ("openai",): ("openai", "openai.resources.chat", "openai.resources.responses"),
    ("anthropic",): ("anthropic", "anthropic.resources.messages"),
    ("mcp",): ("mcp",),
    ("pydantic_ai",): ("pydantic_ai",),
    ("pydantic_ai", "openai"): ("pydantic_ai.models.openai", "pydantic_ai.providers.openai"),
    ("pydantic_ai", "anthropic"): ("pydantic_ai.models.anthropic", "pydantic_ai.providers.anthropic"),
}
_CHANGES_THE_PATH = re.compile(rb"\bsys\.path\b|\baddsitedir\b")
# A process that restores a snapshot goes on inside `main_after_preloading`. Garbage collection would slow the imports.
_WORKER = f"""
import gc; gc.disable()
from ledger.sandbox.snapshot import Snapshots
snapshots = Snapshots({SNAPSHOT!r})
snapshots.restore()
from ledger.sandbox.worker import main_after_preloading, preload
preload()
gc.freeze(); gc.enable()
main_after_preloading(snapshots)
"""


def sdk_modules(bundle: Bundle) -> list[str]:
    """Choose by the bundle alone, so that a reproduction chooses the same. Choose none if it may bring its own copy."""
    source = b"\n".join(file.content for file in bundle.files if file.path.endswith(".py"))
    own_names = {part.removesuffix(".py") for file in bundle.files for part in file.path.split("/")}
    if _CHANGES_THE_PATH.search(source) or any(words[0] in own_names for words in _SDKS):
        return []
    named = [words for words in _SDKS if all(re.search(rf"\b{word}\b".encode(), source) for word in words)]
    return [module for words in named for module in _SDKS[words]]


class Preloader:
    """Starts a function's cases in the sandbox. The snapshot is made for the second, since one alone gains nothing."""

    def __init__(self, sandbox: Sandbox, modules: Sequence[str], timeout: float) -> None:
        self._sandbox = sandbox
        self._words = [sys.executable, "-P", "-c", _WORKER, *modules]
        self._timeout = timeout
        self._lock = threading.Lock()
        self._cases = 0
        self._snapshot: Path | None = None
        self._preparing: Process | None = None
        self._is_closed = False

    def launched(
        self, job: bytes, variables: Variables, today: date | None, memory: CaseMemory | None
    ) -> AbstractContextManager[LaunchedProcess]:
        with self._lock:
            self._cases += 1
            if self._cases == 2 and platform.machine() == "x86_64":  # Arm signs return addresses for each process
                with suppress(OSError):  # such as a full disk
                    self._snapshot = self._make_snapshot()
        stdin = pickle.dumps(Request(variables=variables(URL))) + job
        return self._sandbox.launched_alike(self._words, stdin, today, memory, self._snapshot)

    def _make_snapshot(self) -> Path | None:
        """Return None unless a process could be saved, and another could start with the file."""
        path = self._sandbox.scratch / "snapshot"
        with TemporaryFile() as written:
            if not self._succeeds(Request(save_to=written.fileno()), None, [written.fileno()]):
                return None
            written.seek(0)
            with path.open("wb") as copy:  # so that no sandbox has ever had a way to write to it
                shutil.copyfileobj(written, copy)
        return path if self._succeeds(Request(), path, []) else None

    def _succeeds(self, request: Request, snapshot: Path | None, descriptors: Sequence[int]) -> bool:
        stdin = pickle.dumps(request)
        with self._sandbox.launched_alike(self._words, stdin, BEFORE_ANY_CASE, None, snapshot, descriptors) as launched:
            launched.listener.close()  # it has no gateway
            self._preparing = launched.process
            if self._is_closed:
                launched.process.kill()
            try:
                return launched.process.wait(self._timeout, self._sandbox.excess_of).status == 0
            finally:
                self._preparing = None

    def close(self) -> None:
        self._is_closed = True
        if process := self._preparing:
            process.kill()
