"""Finding and starting the programs that the tests marked `peer` need."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from studies import wait_for


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not on PATH")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, url, ready):
    def is_ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return ready(httpx.get(url).status_code)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready)
            yield
        finally:
            process.kill()
