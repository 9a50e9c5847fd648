"""File locks, which tell which processes are working on a run, and which folders have lost their owner.

These are the operating system's locks, so a killed process releases its own. A child process inherits none, whether it
is forked or spawned. Where the file system cannot lock, as on NFS without its lock service, that is an error: a lock is
never assumed to be held. The ledger file itself is locked by SQLite (see `tables.locked`).
"""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.log.reader import lock_timeout

_SCRATCH = "eval-ledger-work-"  # earlier releases cannot see these locks, and delete any "eval-ledger-scratch-" folder
_PRIVATE = 0o600
_SHARED = 0o666  # a run's lock file can outlast its command, and another user of the ledger may resume the run


def _file_lock(path: Path, mode: int) -> FileLock:
    # A soft lock would outlive a killed holder. Any thread may release a lock, not only the one that acquired it.
    return FileLock(path, timeout=lock_timeout(), mode=mode, thread_local=False, fallback_to_soft=False)


def _is_held(path: Path, mode: int) -> bool:
    """Return whether anyone holds this lock, in this process or another. Raise OSError if that cannot be told."""
    try:
        with _file_lock(path, mode).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _unlink(path: Path) -> None:
    with suppress(OSError):  # a lock file that is left behind does no harm
        path.unlink()


# Runs. Their locks are in the temporary folder, so they cover the processes of one machine.


def _lock_name(ledger: Path, *names: str) -> str:
    digest = sha256(repr((ledger.resolve(), names)).encode(errors="replace")).hexdigest()[:32]
    return f"eval-ledger-{digest}"


def _cannot_lock(path: Path, error: OSError) -> Unavailable:
    advice = "Set TMPDIR to a writable folder on a local disk, then repeat the command."
    return Unavailable(Code.STORAGE, f"cannot lock {path}: {error.strerror or error}. {advice}")


class RunLock:
    """The exclusive right to work on one split of a run, held inside a `with` block.

    A second copy of a command waits for the first, so that no case is paid for twice.
    """

    def __init__(self, ledger: Path, run: str, split: str) -> None:
        self._run = run
        self._path = Path(tempfile.gettempdir(), f"{_lock_name(ledger, run, split)}.lock")
        self._lock = _file_lock(self._path, _SHARED)

    def __enter__(self) -> "RunLock":
        try:
            self._lock.acquire()
        except Timeout:
            message = f'another process is at work on run "{self._run}". Wait for it to end, or stop it.'
            raise Unavailable(Code.BUSY, message) from None
        except OSError as error:
            raise _cannot_lock(self._path, error) from None
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def remove(self) -> None:
        """Delete the lock file. Call it only once the run is closed, since the lock then excludes nobody."""
        _unlink(self._path)


class TrainingLock:
    """Marks this process as taking part in a training run, until `release`. Any number of processes can at once.

    Each holds a lock file of its own. A `ReadWriteLock` would tie the hold to one thread, and its file to one user.
    """

    def __init__(self, ledger: Path, run: str) -> None:
        self._prefix = f"{_lock_name(ledger, run)}-"
        self._path = Path(tempfile.gettempdir(), f"{self._prefix}{secrets.token_hex(8)}.lock")
        self._lock = _file_lock(self._path, _SHARED)
        try:
            self._lock.acquire()
        except OSError as error:
            raise _cannot_lock(self._path, error) from None

    def is_last(self) -> bool:
        """Return whether all the others have left or died. If so, delete the files of those that died."""
        others = [path for path in self._path.parent.glob(f"{self._prefix}*.lock") if path != self._path]
        for path in others:
            try:
                if _is_held(path, _SHARED):
                    return False
            except OSError as error:
                raise _cannot_lock(path, error) from None
        for path in others:
            _unlink(path)
        return True

    def release(self) -> None:
        self._lock.release()
        _unlink(self._path)


# Folders.


class OwnedFolder:
    """A new folder that others can recognise as abandoned once this process has ended. Raises OSError.

    Its owner holds a lock file beside it, from before the folder is created.
    """

    def __init__(self, parent: Path, prefix: str) -> None:
        self.path = parent / f"{prefix}{secrets.token_hex(8)}"
        self._lock = _file_lock(_lock_file_of(self.path), _PRIVATE)
        try:
            self._lock.acquire()
        except PermissionError:
            if not _lock_file_of(self.path).exists():
                raise
            # The file was just made, so it is ours. filelock doubts that only if it cannot open one more file to check.
            _unlink(_lock_file_of(self.path))
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
        self.path.mkdir(0o700)

    def abandon(self) -> None:
        self._lock.release()


def _lock_file_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def abandoned_folders(parent: Path, prefix: str) -> list[Path]:
    """Return the OwnedFolders with this prefix whose owners have died or abandoned them."""
    found = []
    for path in parent.glob(f"{prefix}*.lock"):
        folder = path.with_suffix("")
        with suppress(OSError):  # it is another user's, or cannot be locked. Either way its owner may be alive
            if folder.is_dir() and not _is_held(path, _PRIVATE):
                found.append(folder)
    return found


def remove_folder(folder: Path) -> None:
    """Delete an abandoned folder, and its lock file."""
    shutil.rmtree(folder, ignore_errors=True)
    _unlink(_lock_file_of(folder))


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a temporary folder, by default in the system's. If this process is killed, the next run removes it."""
    folder = OwnedFolder(parent or Path(tempfile.gettempdir()), _SCRATCH)
    try:
        yield folder.path
    finally:
        folder.abandon()
        remove_folder(folder.path)


def remove_abandoned_scratch(parent: Path | None = None) -> None:
    for folder in abandoned_folders(parent or Path(tempfile.gettempdir()), _SCRATCH):
        remove_folder(folder)
