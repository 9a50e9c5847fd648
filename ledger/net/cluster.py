"""A Dask cluster as an executor."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from ledger.codes import Code
from ledger.errors import Unavailable
from ledger.running.limits import Stop

_TO_CONNECT = 15  # seconds
_FOR_A_WORKER = 60  # seconds


class DaskCluster:
    """Dask gives a lost worker's cases to another. With none left, it would hold them for ever."""

    def __init__(self, client: Any, address: str, timeout: float) -> None:
        self.executor: Executor = client.get_executor(pure=False)
        self.width = 2 * sum(client.nthreads().values())  # cases that keep its workers busy
        self._client = client
        self._address = address
        self._patience = min(_FOR_A_WORKER, timeout)
        self._had_a_worker_at = time.monotonic()

    def check(self, stop: Stop) -> None:
        """Stop the command if no answer can come any more. It asks only the client, and so cannot hang."""
        if self._client.status != "running":
            problem = f"the scheduler at {self._address} is gone"
        elif self._client._scheduler_identity.get("workers"):  # which the client refreshes every few seconds
            self._had_a_worker_at = time.monotonic()
            return
        elif time.monotonic() - self._had_a_worker_at > self._patience:
            problem = f"{self._address} has had no worker for {self._patience:g} s"
        else:
            return
        stop.set(Unavailable(Code.NO_SERVICE, f"{problem}. Start one, then repeat the command."), wait=0)


@contextmanager
def connect(address: str, timeout: float) -> Iterator[DaskCluster]:
    """`timeout` is that of a case."""
    try:
        from distributed import Client
    except ImportError:
        raise Unavailable(
            Code.NO_SERVICE, '--cluster needs Dask. Install the extra: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(Code.NO_SERVICE, f"cannot reach the scheduler at {address}: {error}. Check it.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_FOR_A_WORKER)
        except TimeoutError:
            message = f"no worker has joined {address} in {_FOR_A_WORKER} s. Start one."
            raise Unavailable(Code.NO_SERVICE, message) from None
        yield DaskCluster(client, address, timeout)
