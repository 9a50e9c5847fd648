"""Running a program once: its time and its output are bounded, and its processes end when ours does.

The program's whole process group is killed when its case ends, or when we die, even of SIGKILL. These survive:

- A process that has left the group.
- Outside Linux, a program that was just starting when we were killed.
- On Windows, whatever the program started, and the program itself if we die.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, NamedTuple

KEPT_OUTPUT = 32 << 20  # bytes, from the end of each stream
MAX_OUTPUT = 256 << 20  # a program that writes more to one stream is killed
_BETWEEN_LOOKS = 0.1  # seconds
_DRAIN = 1  # seconds for the rest of the output, which a process that left the group could hold open for ever
# It is told a process group, and kills that when its input ends: as it does when we die, even of SIGKILL.
# We may die between starting the program and naming it. The guard's stdout is the private file that is the
# program's stdin, so that on Linux it can then find the program by that.
_GUARD = """
if read group; then
    read nothing
    kill -s KILL -- "-$group"
else
    cd /proc || exit
    for pid in [0-9]*; do
        if [ "$pid/fd/0" -ef self/fd/1 ]; then kill -s KILL -- "-$pid"; fi
    done
fi
"""


class ProcessResult(NamedTuple):
    status: int | None  # None if it ran out of time
    stdout: str
    stderr: str
    excess: str | None  # what it did past a limit, for which it was killed


class Process:
    """A running program. Raises OSError if the program cannot be started."""

    def __init__(
        self,
        words: Sequence[str],
        stdin: bytes,
        folder: str,
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._excess: str | None = None
        with TemporaryFile() as given:  # a file, so that a program need not read it all
            given.write(stdin)
            given.seek(0)
            self._guard = _start_guard(given)
            try:
                self._process = subprocess.Popen(
                    words,
                    bufsize=0,
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=folder,
                    env=environment,
                    start_new_session=True,
                    pass_fds=pass_fds,
                )
            except BaseException:
                self._dismiss_guard()
                raise
        if self._guard is not None and self._guard.stdin is not None:
            self._guard.stdin.write(b"%d\n" % self._process.pid)
        assert self._process.stdout and self._process.stderr
        self._stdout = _Tail(self._process.stdout, self)
        self._stderr = _Tail(self._process.stderr, self)

    def wait(self, seconds: float, excess_of: Callable[[int], str | None] | None = None) -> ProcessResult:
        """Wait for it, then kill whatever it started. `excess_of` is polled with its process id."""
        deadline = time.monotonic() + seconds
        waiter = threading.Thread(target=self._process.wait, daemon=True)  # a wait with a time limit only polls
        waiter.start()
        try:
            while waiter.is_alive() and time.monotonic() < deadline:
                waiter.join(min(_BETWEEN_LOOKS, deadline - time.monotonic()))
                if waiter.is_alive() and excess_of is not None and (excess := excess_of(self._process.pid)):
                    self.kill(excess)
            status = self._process.returncode
        finally:
            self.kill()
            self._dismiss_guard()
            self._process.wait()
        stdout = self._stdout.text()
        stderr = self._stderr.text()
        return ProcessResult(status, stdout, stderr, self._excess)

    def kill(self, excess: str | None = None) -> None:
        self._excess = self._excess or excess
        with suppress(OSError, AttributeError):  # no process groups on Windows
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    def _dismiss_guard(self) -> None:
        if self._guard is not None:
            with self._guard:
                self._guard.kill()


def _start_guard(programs_input: IO[bytes]) -> "subprocess.Popen[bytes] | None":
    """Start the guard in a session of its own, so that no signal for our terminal or our group reaches it."""
    if os.name != "posix":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=programs_input,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    )


class _Tail:
    """Reads a stream as it is written, and keeps only its end."""

    def __init__(self, stream: IO[bytes], process: Process) -> None:
        self._end = bytearray()
        self._thread = threading.Thread(target=self._read, args=(stream, process), daemon=True)
        self._thread.start()

    def _read(self, stream: IO[bytes], process: Process) -> None:
        size = 0
        with stream:
            while chunk := stream.read(1 << 16):
                self._end += chunk
                del self._end[:-KEPT_OUTPUT]
                size += len(chunk)
                if size > MAX_OUTPUT:
                    process.kill(f"wrote over {MAX_OUTPUT >> 20} MiB of output")
                    return

    def text(self) -> str:
        self._thread.join(_DRAIN)
        return bytes(self._end).decode("utf-8-sig", errors="replace")
