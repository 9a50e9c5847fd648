"""The second process in which a replay checks a large log, while the first process applies the rules.

`ProcessPoolExecutor` cannot do this job inside a library. Its `fork` is unsafe in a program that has threads. Its
`spawn` and `forkserver` run the caller's script again unless that has a `__main__` guard, and they start with the
working directory on the import path. An auditor's working directory may hold the operator's files.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable

P = ParamSpec("P")
T = TypeVar("T")

_WORKER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"
_RESULT_FOLLOWS = b"eval-ledger: the result follows\n"  # start-up hooks and warnings may print before it


def default_executor() -> Executor | None:
    """Return the executor to pass to a replay, or None where a second process is of no use."""
    if (os.cpu_count() or 1) == 1:
        return None
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return None  # a frozen or embedded Python has no interpreter to start
    return SubprocessExecutor()


class SubprocessExecutor(Executor):
    """Runs each call in a new interpreter. It keeps nothing between calls, so it needs no `shutdown`.

    Cancelling a future kills its process. If a process dies, its future raises Unavailable.
    """

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        call = pickle.dumps((fn, args, kwargs))
        command = [sys.executable, "-P", "-c", _WORKER, *_import_path()]  # -P keeps the working directory off the path
        try:
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        except OSError as error:
            raise _worker_failed(str(error)) from None

        future: Future[T] = Future()  # pending until the result is in, since a running future cannot be cancelled
        waiter = threading.Thread(target=_complete, args=(future, worker, call), daemon=True)
        future.add_done_callback(lambda _: worker.kill())
        waiter.start()
        return future


def _import_path() -> list[str]:
    """Return this process's import path, without the entries that mean "the working directory, whichever it is"."""
    absolute = [str(entry) for entry in sys.path if os.path.isabs(entry)]
    folder_of_this_package = Path(__file__).parents[2]  # it may have been found through one of those entries
    return [*absolute, str(folder_of_this_package)]


def _complete(future: Future[Any], worker: "subprocess.Popen[bytes]", call: bytes) -> None:
    """Wait for the worker, and give the future its result or its exception."""
    with suppress(OSError), worker:  # closing its input fails if it has died with some of that unread
        try:
            result, error = _exchange(worker, call)
        except Exception as failure:
            result, error = None, _worker_failed(str(failure))
        if not future.set_running_or_notify_cancel():
            return
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)


def _exchange(worker: "subprocess.Popen[bytes]", call: bytes) -> tuple[Any, Exception | None]:
    """Send the call, and return what it returned and what it raised. Raise if the worker dies first."""
    assert worker.stdin and worker.stdout
    worker.stdin.write(call)
    worker.stdin.close()
    last_line = b""
    for line in worker.stdout:
        if line.endswith(_RESULT_FOLLOWS):
            result, error = pickle.load(worker.stdout)
            return result, error
        last_line = line
    raise ChildProcessError(last_line.decode(errors="replace").strip() or f"exit status {worker.wait()}")


def _worker_failed(reason: str) -> Unavailable:
    message = f"the second process, which checks a large ledger, gave no result ({reason:.200}). Repeat the command."
    return Unavailable(Code.INTERRUPTED, message)


def _serve() -> None:
    """The worker's side: read one call, make it, and write back what it returned or raised."""
    function, args, kwargs = pickle.load(sys.stdin.buffer)
    result, error = None, None
    try:
        result = function(*args, **kwargs)
    except Exception as raised:
        error = raised
    sys.stdout.flush()
    sys.stdout.buffer.write(_RESULT_FOLLOWS)
    pickle.dump((result, error), sys.stdout.buffer, protocol=5)
    sys.stdout.buffer.flush()
