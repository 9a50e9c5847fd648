"""One time limit for the whole of a request. httpx limits each read, which a reply that trickles never exceeds."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx


class TimedClient:
    """For one request at a time, to one server. At the limit, it shuts its connection down."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._client = httpx.Client(verify=tls)
        self._socket: socket.socket | None = None  # which is kept from one request to the next
        self._is_late = False

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def stream(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], limit: float
    ) -> Iterator[httpx.Response]:
        """The limit holds until the block ends."""
        limit = min(limit, threading.TIMEOUT_MAX / 2)
        self._is_late = False
        timer = threading.Timer(limit, self._cut_off)
        timer.daemon = True
        timer.start()
        extensions = {"trace": self._trace}
        try:
            with self._client.stream(
                method, url, content=body, headers=headers, timeout=limit, extensions=extensions
            ) as response:
                yield response
        except httpx.ConnectTimeout:
            raise  # a server that cannot be reached, and not a slow one
        except Exception:
            if not self._is_late:
                raise
        finally:
            timer.cancel()
            timer.join()
        if self._is_late:  # even with no error, since a body may end where its connection does
            raise httpx.ReadTimeout(f"no whole reply within {limit:.3g} s")

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """httpx calls it at each step of a request."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self._is_late:
                self._cut_off()

    def _cut_off(self) -> None:
        self._is_late = True
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath any TLS, which another thread is using
