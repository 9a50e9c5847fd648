"""A Dask cluster as an executor.

On any executor, a FILE.py agent is sent as its source. Modules, programs, API keys and this package must already be on
the workers. A case's time limit includes its wait in the executor's queue. Stopping a run does not reach another
process, so a case that was handed to one runs to its end. Only the caller's process writes to the ledger, which limits
the throughput.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.stopping import Stop

_CONNECT_TIMEOUT = 15  # seconds
_CLOSE_TIMEOUT = 5
_WORKER_TIMEOUT = 60
_POLL_INTERVAL = 1


class DaskCluster:
    """Dask gives a lost worker's cases to another. With none left, it would hold them for ever."""

    def __init__(self, client: Any, address: str, timeout: float) -> None:
        self.executor: Executor = client.get_executor(pure=False)
        self.concurrency = 2 * sum(client.nthreads().values())  # cases that keep its workers busy
        self._client = client
        self._address = address
        self._worker_timeout = min(_WORKER_TIMEOUT, max(timeout, 3 * _POLL_INTERVAL))
        self._had_a_worker_at = time.monotonic()
        threading.Thread(target=self._poll_workers, daemon=True).start()

    def _poll_workers(self) -> None:
        """Run on a thread of its own, since a scheduler that hangs never answers."""
        while self._client.status == "running":
            with suppress(Exception):
                if self._client.nthreads():
                    self._had_a_worker_at = time.monotonic()
            time.sleep(_POLL_INTERVAL)

    def check(self, stop: Stop) -> None:
        """Stop the command if no answer can come any more."""
        if self._client.status != "running":
            problem = f"the scheduler at {self._address} is gone"
        elif time.monotonic() - self._had_a_worker_at > self._worker_timeout:
            problem = f"the scheduler at {self._address} has reported no worker for {self._worker_timeout:g} s"
        else:
            return
        stop.set(Unavailable(Code.NO_SERVICE, f"{problem}. Start one, then repeat the command."), wait=0)


@contextmanager
def connect(address: str, timeout: float) -> Iterator[DaskCluster]:
    """Connect to a scheduler that has a worker. `timeout` is that of a case."""
    try:
        from distributed import Client
    except ImportError:
        raise Unavailable(
            Code.NO_SERVICE, '--cluster needs Dask. Install the extra: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(Code.NO_SERVICE, f"cannot reach the scheduler at {address}: {error}. Check it.") from None
    try:
        _wait_for_a_worker(client, address)
        yield DaskCluster(client, address, timeout)
    finally:
        with suppress(Exception):  # it may be dead, and the command has already said so
            client.close(timeout=_CLOSE_TIMEOUT)


def _wait_for_a_worker(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
    except TimeoutError:
        message = f"no worker has joined {address} in {_WORKER_TIMEOUT} s. Start one."
        raise Unavailable(Code.NO_SERVICE, message) from None
