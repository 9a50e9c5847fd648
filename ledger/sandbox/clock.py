"""Setting the wall clock of a sandboxed program, and of all that it starts. The launcher loads this, in the sandbox.

Linux has no namespace for the wall clock, and libfaketime cannot reach a static program, such as Codex CLI. So the
launcher stays, and traces the program:

1. When a program starts, its vDSO is hidden from it. It must then ask the kernel for the time.
2. `seccomp.clock_filter` stops it at each call that reads the wall clock, or waits for a time on it.
3. A reading is moved to our clock after the call. For a deadline, the call gets a copy on the real clock.

The kernel's version is fixed in the same way, since Claude Code tells its model that too, and an auditor has another.

This keeps an honest agent from telling its model the real date. It confines nothing, and has these limits:

- The times of files, and those in /proc, are still real. So is a deadline of a POSIX timer or a message queue.
- Under `strace -f` the clock is the real one, and no debugger can attach to the program: a process has one tracer.
- Each reading of the wall clock takes about 50 µs. The monotonic clock is not affected.
"""

import ctypes
import os
import signal
import time
from contextlib import suppress
from functools import cache

# What the filter says of a call that it stops. It adds the index of the argument that points at the value.
READING = 0x10
DEADLINE = 0x20
RETURNED_READING = 0x30  # x86-64's `time`, which also returns the seconds
UNAME = 0x40
TIMER = 0x50  # a deadline that follows an interval, for a timer that may be on any clock

_RELEASE_OFFSET = 130  # in `struct utsname`
_RELEASE = int.from_bytes(b"5.10.0", "little")  # an old one, so that no program counts on what this kernel lacks

# From linux/ptrace.h.
_PEEKDATA = 2
_POKEDATA = 5
_CONT = 7
_SYSCALL = 24
_GETREGSET = 0x4204
_SETREGSET = 0x4205
_SEIZE = 0x4206
_LISTEN = 0x4208
_GET_SYSCALL_INFO = 0x420E
_OPTIONS = 0x10009F  # TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACEEXEC, TRACESECCOMP and EXITKILL
_EVENT_EXEC = 4
_EVENT_SECCOMP = 7
_EVENT_STOP = 128
_CALL_RETURNED = 0x85  # SIGTRAP, with the mark of TRACESYSGOOD
_GENERAL_REGISTERS = 1  # NT_PRSTATUS
_ARGUMENT_REGISTERS = {"x86_64": {2: 12, 3: 7}, "aarch64": {2: 2, 3: 3}}  # their places there, by the argument's index
_RAX = 10
_BELOW_THE_STACK = 256  # bytes, which is past the part that x86-64 lets a function use

_ALL_THREADS = 0x40000000  # __WALL
_PR_SET_SECCOMP = 22
_SECCOMP_MODE_FILTER = 2
_AT_IGNORE = 1
_AT_SYSINFO_EHDR = 33  # the address of the vDSO
_WORD = 8  # bytes
_LATEST = 2**63 - 1


class _Call(ctypes.Structure):
    """`struct ptrace_syscall_info`."""

    _fields_ = (
        ("header", ctypes.c_int64 * 2),
        ("stack", ctypes.c_int64),
        ("result", ctypes.c_int64),  # once the call has returned
        ("arguments", ctypes.c_int64 * 6),
        ("verdict", ctypes.c_uint32),  # the filter's
    )

    @property
    def kind(self) -> int:
        return int(self.verdict & 0xF0)

    @property
    def index(self) -> int:
        return int(self.verdict & 0x0F)

    @property
    def address(self) -> int:
        return int(self.arguments[self.index])


class _Filter(ctypes.Structure):
    """`struct sock_fprog`."""

    _fields_ = (("steps", ctypes.c_ushort), ("code", ctypes.c_char_p))


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.ptrace.argtypes = [ctypes.c_long] * 4
    libc.ptrace.restype = ctypes.c_long
    return libc


def _ptrace(request: int, pid: int, address: int = 0, data: int = 0) -> int:
    ctypes.set_errno(0)
    result: int = _libc().ptrace(request, pid, address, data)
    if result == -1 and ctypes.get_errno():
        raise OSError(ctypes.get_errno(), "ptrace failed")
    return result


def _call_of(pid: int) -> _Call:
    call = _Call()
    _ptrace(_GET_SYSCALL_INFO, pid, ctypes.sizeof(call), ctypes.addressof(call))
    return call


class _Tracer:
    def __init__(self, offset: int) -> None:
        self._offset = offset  # seconds, from the real clock to ours
        self._calls: dict[int, _Call] = {}  # that are under way, by thread

    def follow(self, program: int) -> int:
        """Return the program's exit status, as a shell gives it."""
        while True:
            pid, status = os.waitpid(-1, _ALL_THREADS)
            if os.WIFSTOPPED(status):
                with suppress(ProcessLookupError):  # it was killed meanwhile
                    self._resume(pid, event=status >> 16, number=os.WSTOPSIG(status))
            elif pid == program:
                return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def _resume(self, pid: int, event: int, number: int) -> None:
        if event == _EVENT_SECCOMP:
            with suppress(OSError):  # a bad address is for the kernel to report
                self._before_call(pid)
            _ptrace(_SYSCALL, pid)
        elif number == _CALL_RETURNED:
            with suppress(OSError, KeyError):
                self._after_call(pid)
            _ptrace(_CONT, pid)
        elif event == _EVENT_EXEC:
            with suppress(OSError):  # a program that may be run but not read keeps the real clock
                _hide_vdso(pid)
            _ptrace(_CONT, pid)
        elif event == _EVENT_STOP and number != signal.SIGTRAP:  # it was told to stop, and stays so until SIGCONT
            _ptrace(_LISTEN, pid)
        elif event:  # a new thread or process
            _ptrace(_CONT, pid)
        else:
            _ptrace(_CONT, pid, data=number)  # a signal, which it now gets

    def _before_call(self, pid: int) -> None:
        call = _call_of(pid)
        self._calls[pid] = call
        if call.kind == DEADLINE:
            self._move_deadline(pid, call, length=2)
        elif call.kind == TIMER and _is_on_the_wall_clock(pid, descriptor=call.arguments[0]):
            self._move_deadline(pid, call, length=4)

    def _move_deadline(self, pid: int, call: _Call, length: int) -> None:
        """The argument has that many words, and ends in seconds and nanoseconds. Other threads may be using it too."""
        *interval, seconds, nanoseconds = [_ptrace(_PEEKDATA, pid, call.address + at * _WORD) for at in range(length)]
        if seconds or nanoseconds:  # zero switches a timer off
            seconds = min(max(seconds - self._offset, 1), _LATEST)
        copy = call.stack - _BELOW_THE_STACK
        for at, word in enumerate([*interval, seconds, nanoseconds]):
            _ptrace(_POKEDATA, pid, copy + at * _WORD, word)
        _set_argument(pid, call.index, copy)

    def _after_call(self, pid: int) -> None:
        call = self._calls.pop(pid)
        if call.kind in (DEADLINE, TIMER):
            _set_argument(pid, call.index, call.address)
        elif call.kind == UNAME:
            _ptrace(_POKEDATA, pid, call.address + _RELEASE_OFFSET, _RELEASE)
        elif call.address:
            _ptrace(_POKEDATA, pid, call.address, _ptrace(_PEEKDATA, pid, call.address) + self._offset)
        if call.kind == RETURNED_READING:
            _set_register(pid, _RAX, _call_of(pid).result + self._offset)


def _is_on_the_wall_clock(pid: int, descriptor: int) -> bool:
    with open(f"/proc/{pid}/fdinfo/{descriptor}", "rb") as about:
        return b"clockid: 0\n" in about


def _set_argument(pid: int, index: int, value: int) -> None:
    _set_register(pid, _ARGUMENT_REGISTERS[os.uname().machine][index], value)


def _set_register(pid: int, place: int, value: int) -> None:
    registers = (ctypes.c_int64 * 64)()
    buffer = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))  # `struct iovec`
    _ptrace(_GETREGSET, pid, _GENERAL_REGISTERS, ctypes.addressof(buffer))
    registers[place] = value
    _ptrace(_SETREGSET, pid, _GENERAL_REGISTERS, ctypes.addressof(buffer))


def _hide_vdso(pid: int) -> None:
    """A new program's stack has the count of its arguments, then two lists that end in null, then the ELF vector."""
    address = _call_of(pid).stack
    address += (_ptrace(_PEEKDATA, pid, address) + 2) * _WORD
    while _ptrace(_PEEKDATA, pid, address):
        address += _WORD
    address += _WORD
    while key := _ptrace(_PEEKDATA, pid, address):
        if key == _AT_SYSINFO_EHDR:
            _ptrace(_POKEDATA, pid, address, _AT_IGNORE)
        address += 2 * _WORD


def set_clock(start: int, calls: bytes) -> None:
    """Fork. Only the child returns, and the programs that it starts have the clock. The parent exits as it does.

    The clock runs on from `start`, in seconds since 1970. Where the system forbids tracing, it stays the real one.
    """
    reading_end, writing_end = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(writing_end)
        if os.read(reading_end, 1):
            program = _Filter(len(calls) // 8, calls)
            _libc().prctl(_PR_SET_SECCOMP, ctypes.c_long(_SECCOMP_MODE_FILTER), ctypes.byref(program))
        os.close(reading_end)
        return

    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # a script may signal its whole group
    with suppress(OSError):
        _ptrace(_SEIZE, child, data=_OPTIONS)
        os.write(writing_end, b"!")
    os.close(writing_end)
    os._exit(_Tracer(start - int(time.time())).follow(child))
