"""The first program in the sandbox. Its arguments: `DESCRIPTOR PORT START FILTER MEMORY ADDRESSES PROGRAM [WORD ...]`.

It opens a port on the sandbox's own network, and hands that socket out to the gateway. So the gateway is reached with
no way out of that network, and with no process in between. Then it starts the agent, with its clock at START, unless
that is empty. It imports little, since it is started for every case.

Unless MEMORY is empty, that folder is handed out too. It is filled from outside before the agent starts, and is read
from there afterwards. So no folder of the machine's own is ever writable in the sandbox.
"""

import os
import signal
import socket
import sys

from ledger.sandbox.clock import set_clock
from ledger.sandbox.snapshot import randomise_addresses

MAX_FILE = 512 << 20  # bytes, and also the size of each folder that can be written
_MAX_THREADS = 4096
FIXED_ADDRESSES = "fixed"
RANDOM_ADDRESSES = "random"


def main() -> None:
    import resource  # which only Unix has

    descriptor, port, start, clock_filter, memory, addresses, *words = sys.argv[1:]
    with socket.socket(fileno=int(descriptor)) as outside, socket.create_server(("127.0.0.1", int(port))) as listener:
        folders = [os.open(memory, os.O_RDONLY)] if memory else []
        socket.send_fds(outside, [b"!"], [listener.fileno(), *folders])
        for folder in folders:
            os.close(folder)
            outside.recv(1)  # which returns when the other end is closed, and the folder is filled

    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: MAX_FILE, resource.RLIMIT_NPROC: _MAX_THREADS}
    for name, limit in limits.items():
        _, ceiling = resource.getrlimit(name)
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(name, (limit, limit))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that
        signal.signal(number, signal.SIG_DFL)
    if addresses == FIXED_ADDRESSES:
        randomise_addresses(False)
    if start:
        set_clock(int(start), bytes.fromhex(clock_filter))
    try:
        os.execvp(words[0], words)
    except OSError as error:
        sys.exit(f"cannot start {words[0]}: {error.strerror}")
