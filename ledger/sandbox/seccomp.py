"""A filter of system calls, for the few ways out that namespaces leave open.

The kernel's key rings would last from one case to the next. Sockets such as AF_VSOCK belong to no network namespace.
And io_uring opens sockets without the call that is filtered here.
"""

import errno
import platform
import struct
from typing import NamedTuple


class _Processor(NamedTuple):
    architecture: int  # as linux/audit.h numbers them
    socket: int
    forbidden: tuple[int, ...]  # add_key, request_key, keyctl and io_uring_setup


_PROCESSORS = {
    "x86_64": _Processor(0xC000003E, socket=41, forbidden=(248, 249, 250, 425)),
    "aarch64": _Processor(0xC00000B7, socket=198, forbidden=(217, 218, 219, 425)),
}
_FAMILIES = (1, 2, 10, 16)  # AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK
_X32 = 0x40000000  # the calls from here on are the same ones under other numbers

# Classic BPF, and the places in `struct seccomp_data`.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_AT_LEAST = 0x35
_RETURN = 0x06
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_ALLOW = 0x7FFF0000
_DENY = 0x00050000 | errno.EPERM


def program() -> bytes | None:
    """Return the BPF program, or None on a processor whose calls are not listed here."""
    machine = _PROCESSORS.get(platform.machine())
    if machine is None:
        return None
    steps = [_step(_LOAD, _ARCHITECTURE), _return_unless(machine.architecture, _DENY)]
    steps += [_step(_LOAD, _NUMBER), _return_if(_JUMP_IF_AT_LEAST, _X32, _DENY)]
    steps += [_return_if(_JUMP_IF_EQUAL, number, _DENY) for number in machine.forbidden]
    steps += [_return_unless(machine.socket, _ALLOW), _step(_LOAD, _FIRST_ARGUMENT)]
    steps += [_return_if(_JUMP_IF_EQUAL, family, _ALLOW) for family in _FAMILIES]
    return b"".join([*steps, _step(_RETURN, _DENY)])


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def _return_if(jump: int, value: int, verdict: int) -> bytes:
    return _step(jump, value, skip_if_false=1) + _step(_RETURN, verdict)


def _return_unless(value: int, verdict: int) -> bytes:
    return _step(_JUMP_IF_EQUAL, value, skip_if_true=1) + _step(_RETURN, verdict)
