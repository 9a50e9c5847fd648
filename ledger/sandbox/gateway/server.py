"""HTTP/1.1 on a socket that is already listening, for a client that is not trusted."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import h11

from ledger.providers.exchanges import MAX_REQUEST

_MAX_CONNECTIONS = 128  # further ones wait
_BETWEEN_LOOKS = 0.05  # seconds; not every system wakes a thread whose socket is shut down


class HttpRequest(NamedTuple):
    method: str
    path: str
    query: str
    headers: dict[str, str]  # by their names in lower case
    body: bytes | None  # None if it is over the limit
    has_hung_up: Callable[[], bool]


class HttpReply(NamedTuple):
    status: int
    body: bytes = b""
    content_type: str = "application/json"
    is_held_back: bool = False  # until the client hangs up. One that has only stopped sending still gets it


class HttpServer:
    """`handle` is called on a thread for each connection. If it returns None, that request is never answered.

    `fail` is told if no more connections can be taken.
    """

    def __init__(
        self,
        listener: socket.socket,
        handle: Callable[[HttpRequest], HttpReply | None],
        fail: Callable[[OSError], None],
    ) -> None:
        self._listener = listener
        self._handle = handle
        self._fail = fail
        self._room = threading.Condition()
        self._connections: set[socket.socket] = set()
        self._is_closed = False
        listener.settimeout(_BETWEEN_LOOKS)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """It returns when every call of `handle` has."""
        with self._room:
            self._is_closed = True
            for each in (self._listener, *self._connections):
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
            self._room.wait_for(lambda: not self._connections)

    def _accept(self) -> None:
        with self._listener:
            while not self._is_closed:
                try:
                    connection, _ = self._listener.accept()
                except (TimeoutError, ConnectionAbortedError):
                    continue
                except OSError as error:
                    if not self._is_closed:
                        self._fail(error)
                    return
                with self._room:
                    self._room.wait_for(lambda: len(self._connections) < _MAX_CONNECTIONS)
                    if self._is_closed:
                        connection.close()
                        return
                    self._connections.add(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError, h11.ProtocolError):
                connection.setblocking(True)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._converse(connection)
        finally:
            with self._room:
                connection.close()
                self._connections.discard(connection)
                self._room.notify_all()

    def _converse(self, connection: socket.socket) -> None:
        protocol = h11.Connection(h11.SERVER)
        while request := _next_request(protocol, connection):
            reply = self._handle(request)
            while (reply is None or reply.is_held_back) and connection.recv(1 << 16):
                pass
            if reply is None:
                return
            headers = [
                ("Content-Type", reply.content_type),
                ("Content-Length", str(len(reply.body))),
                ("X-Should-Retry", "false"),  # for the SDKs: the gateway has retried already
            ]
            events = [h11.Response(status_code=reply.status, headers=headers), h11.Data(reply.body), h11.EndOfMessage()]
            connection.sendall(b"".join(protocol.send(event) or b"" for event in events))
            protocol.start_next_cycle()  # which raises if the connection is to close


def _next_request(protocol: h11.Connection, connection: socket.socket) -> HttpRequest | None:
    """None once the client is done."""
    head = None
    body = bytearray()
    while True:
        event = protocol.next_event()
        if event is h11.NEED_DATA:
            if protocol.they_are_waiting_for_100_continue:
                connection.sendall(protocol.send(h11.InformationalResponse(status_code=100, headers=[])))
            protocol.receive_data(connection.recv(1 << 18))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            if len(body) <= MAX_REQUEST:
                body += event.data
        elif isinstance(event, h11.EndOfMessage) and head is not None:
            path, _, query = head.target.decode("latin-1").partition("?")
            return HttpRequest(
                method=head.method.decode(),
                path=path,
                query=query,
                headers={name.decode(): value.decode("latin-1") for name, value in head.headers},
                body=bytes(body) if len(body) <= MAX_REQUEST else None,
                has_hung_up=lambda: _has_hung_up(connection),
            )
        else:
            return None


def _has_hung_up(connection: socket.socket) -> bool:
    connection.setblocking(False)
    try:
        return connection.recv(1, socket.MSG_PEEK) == b""
    except BlockingIOError:
        return False
    except OSError:
        return True
    finally:
        connection.setblocking(True)
