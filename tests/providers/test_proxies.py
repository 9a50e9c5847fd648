"""Requests through a proxy that the environment names."""

import socket
import threading

import pytest

from chat_replies import GOOD
from ledger import Unavailable
from servers import RawServer

pytestmark = pytest.mark.slow


def socks_proxy_to(port, asked):
    """A SOCKS5 proxy that takes every connection to that port of this machine."""

    def relay(source, target):
        while chunk := source.recv(1 << 16):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)

    def handle(client):
        client.recv(256)
        client.sendall(b"\5\0")
        asked.append(client.recv(256))
        with socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=relay, args=(client, server), daemon=True).start()
            relay(server, client)

    return handle


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_is_used(study, serve, monkeypatch, scheme):
    server, asked = serve(lambda request: GOOD), []
    proxy = serve(socks_proxy_to(int(server.url.rpartition(":")[2]), asked), RawServer)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
    assert study.run("m", "openai:m", base_url=server.url, concurrency=1).details["closed"]
    assert len(asked) == 1


def test_a_proxy_that_cannot_be_used_is_named(study, serve, monkeypatch):
    url = serve(lambda request: GOOD).url
    babbler = serve(lambda connection: connection.recv(256) and connection.sendall(b"What?"), RawServer)
    monkeypatch.setenv("ALL_PROXY", f"socks://127.0.0.1:{babbler.port}")
    with study.refuses("no-service", "socks5://"):
        study.run("m", "openai:m", base_url=url)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{babbler.port}")
    with pytest.raises(Unavailable, match="SOCKS proxy"):
        study.run("m", "openai:m", base_url=url, retries=0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert (study.run("m", "openai:m", base_url=url).details["closed"], study.causes()) == (True, {})
