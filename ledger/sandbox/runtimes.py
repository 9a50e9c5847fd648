"""Where a case's process runs. The sandbox is one such place, and the operator's own system the other."""

import os
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple, Protocol

from ledger.agents.memory import MEMORY_VARIABLE, CaseMemory
from ledger.agents.processes import Process
from ledger.agents.program import folder_with, start
from ledger.store.locks import scratch_folder

Variables = Callable[[str], dict[str, str]]  # those of one case, given the address at which it finds its gateway


class LaunchedProcess(NamedTuple):
    process: Process
    listener: socket.socket  # for the gateway to serve


class Runtime(Protocol):
    def launched(
        self, words: Sequence[str], stdin: bytes, variables: Variables, today: date | None, memory: CaseMemory | None
    ) -> AbstractContextManager[LaunchedProcess]:
        """Start the process. Wait for it inside the block, and on the same thread.

        Its clock shows `today`, if this place can set a clock. It has the `memory`, which is collected afterwards.
        """

    def token_for(self, case: str) -> str:
        """Return what the case's keys and its search address are made from."""

    def excess_of(self, pid: int) -> str | None:
        """Say which limit the process is past, if any."""

    def advice_on(self, line: str) -> str | None:
        """Return advice on a line of an agent's error, if this place may be the cause."""


class HostRuntime:
    """No sandbox. With no `folder`, each case has its own, with the `links` in it."""

    def __init__(
        self, environment: dict[str, str], folder: str | None, links: dict[Path, Path], *, has_memory: bool
    ) -> None:
        self._has_memory = has_memory
        self._folder = folder
        self._links = links
        self._environment = dict(environment)
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if direct != "*":
            for name in ("no_proxy", "NO_PROXY"):
                self._environment[name] = f"{direct},127.0.0.1" if direct else "127.0.0.1"

    @contextmanager
    def launched(
        self, words: Sequence[str], stdin: bytes, variables: Variables, today: date | None, memory: CaseMemory | None
    ) -> Iterator[LaunchedProcess]:
        with (
            folder_with(self._links) as own,
            socket.create_server(("127.0.0.1", 0)) as listener,
            ExitStack() as stack,
        ):
            folder = self._folder or own
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            environment = self._environment | variables(url) | {"PWD": folder}
            if self._has_memory:
                environment[MEMORY_VARIABLE] = str(stack.enter_context(_folder_holding(memory)))
            yield LaunchedProcess(start(words, stdin, folder, environment), listener)

    def token_for(self, case: str) -> str:
        return secrets.token_hex(16)  # other processes can reach the port

    def excess_of(self, pid: int) -> str | None:
        return None

    def advice_on(self, line: str) -> str | None:
        return None


@contextmanager
def _folder_holding(memory: CaseMemory | None) -> Iterator[Path]:
    """Yield a new folder. A trial has no memory, and gets an empty one."""
    memory = memory or CaseMemory({})
    with scratch_folder() as scratch:
        path = scratch / "memory"
        path.mkdir()
        with _descriptor_of(path) as folder:
            memory.fill(folder)
        yield path
        with suppress(FileNotFoundError), _descriptor_of(path) as folder:  # the agent may have replaced or removed it
            memory.collect(folder)


@contextmanager
def _descriptor_of(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
