"""Checking a large log in a second process, while the first applies the rules. The result is the same either way."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.kernel.log.check import CheckedLog, References, check
from ledger.kernel.log.reader import Snapshot, Store

SECOND_PROCESS_FROM = 30_000  # events; below this, starting a process costs more than it saves


@contextmanager
def checking(store: Store, snapshot: Snapshot, references: References) -> Iterator[Callable[[], CheckedLog]]:
    """Start the check, and yield a function that waits for its result."""
    child = None
    if snapshot.last_event >= SECOND_PROCESS_FROM and (os.cpu_count() or 1) > 1:
        child = _start(store.file, snapshot, references)

    def wait() -> CheckedLog:
        if child and child.stdout:
            with suppress(EOFError, pickle.UnpicklingError):  # if it died, the check is done here
                result: CheckedLog = pickle.load(child.stdout)
                return result
        return check(store, snapshot, references, CheckedLog())

    try:
        yield wait
    finally:
        if child:
            with child:
                child.kill()


def _start(file: Path, snapshot: Snapshot, references: References) -> "subprocess.Popen[bytes] | None":
    # -P keeps the working folder, which may be the operator's, off the import path.
    command = [sys.executable, "-P", "-m", __name__, str(file), json.dumps(snapshot), json.dumps(references)]
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError:
        return None


def _serve(file: str, snapshot: str, references: str) -> None:
    with Store(Path(file)) as store:
        result = check(store, Snapshot(*json.loads(snapshot)), References(*json.loads(references)), CheckedLog())
    pickle.dump(result, sys.stdout.buffer, protocol=5)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
