"""A `ledger` command in a process of its own, forked from one that has already imported the product.

That takes a tenth of the time of a new interpreter. The README's examples start each one anew.
"""

import json
import multiprocessing
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from multiprocessing import forkserver
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from unittest.mock import patch

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["preloaded"])

# It hands its streams, its words, its folder and its environment to `shell_command`, and exits as the command did.
_CLIENT = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"!"], [0, 1, 2])
    server.sendall(json.dumps([sys.argv[2:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    sys.exit(int(server.recv(16)))
"""


def _main(words, folder, environment):
    from ledger_cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["ledger", *words]
    main()


def _writing_to_files(outputs, *call):
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    _main(*call)


def _for_a_client(client):
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w")  # these may not seek
    _main(*json.loads(client.makefile().readline()))


def _start_server():
    """Unless it is running. Python 3.11's does not inherit `sys.path`, so it is told where `preloaded` is."""
    folders = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, folders))):
        forkserver.ensure_running()


def _exit_status(target, *arguments):
    process = _CONTEXT.Process(target=target, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def run(words):
    _start_server()
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        status = _exit_status(_writing_to_files, [stdout.name, stderr.name], words, os.getcwd(), dict(os.environ))
        return subprocess.CompletedProcess(words, status, stdout.read().decode(), stderr.read().decode())


@contextmanager
def shell_command():
    """What a shell script can run in place of `ledger`, with its pipes and redirections."""
    _start_server()

    class Handler(BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"%d" % _exit_status(_for_a_client, self.request))

    with tempfile.TemporaryDirectory() as folder, ThreadingUnixStreamServer(f"{folder}/socket", Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield shlex.join([sys.executable, "-S", "-c", _CLIENT, server.server_address])
        server.shutdown()
