"""A Dask cluster as an executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from ledger.codes import Code
from ledger.errors import Unavailable


@contextmanager
def connect(address: str) -> Iterator[tuple[Executor, int]]:
    """The executor, and how many cases keep its workers busy. Dask gives a lost worker's cases to another."""
    try:
        from distributed import Client
    except ImportError:
        raise Unavailable(
            Code.NO_SERVICE, '--cluster needs Dask. Install the extra: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(Code.NO_SERVICE, f"cannot reach the scheduler at {address}: {error}. Check it.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise Unavailable(Code.NO_SERVICE, f"no worker has joined {address} in 60 s. Start one.") from None
        yield client.get_executor(pure=False), 2 * sum(client.nthreads().values())
