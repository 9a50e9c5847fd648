"""The locks on runs and folders, against real processes."""

import errno
import fcntl
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from ledger import Unavailable
from ledger.store.locks import OwnedFolder, RunLock, TrainingLock, abandoned_folders

LEDGER = Path("ledger.db")
HOLDER = """
import os, subprocess, sys
from pathlib import Path
from ledger.store.locks import OwnedFolder, RunLock, TrainingLock

held = RunLock(Path("ledger.db"), "r", "test").__enter__(), TrainingLock(Path("ledger.db"), "r")
folder = OwnedFolder(Path.cwd(), "owned-")
if sys.argv[1] == "spawned":
    subprocess.Popen([sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()"], close_fds=False)
elif sys.argv[1] == "none" or os.fork() == 0:
    print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0")
    return folder


@contextmanager
def holder(child="none"):
    """A process that holds a lock of each kind. Its child, if it has one, lives until the block ends."""
    with subprocess.Popen([sys.executable, "-c", HOLDER, child], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proc:
        assert proc.stdout.readline() == b"\n"
        yield proc


@pytest.mark.slow
def test_a_living_holder_keeps_others_out():
    with holder():
        with pytest.raises(Unavailable, match='busy: another process is at work on run "r"'):
            RunLock(LEDGER, "r", "test").__enter__()
        assert not TrainingLock(LEDGER, "r").is_last()
        assert abandoned_folders(Path.cwd(), "owned-") == []
        with RunLock(LEDGER, "r", "dev"), RunLock(LEDGER, "other", "test"):
            assert TrainingLock(LEDGER, "other").is_last()


@pytest.mark.slow
@pytest.mark.parametrize("child", ["none", "forked", "spawned"])
def test_a_killed_holder_lets_go_even_if_its_child_lives_on(child, temporary):
    with holder(child) as process:
        process.kill()
        process.wait()
        with RunLock(LEDGER, "r", "test") as lock:
            lock.remove()
        training = TrainingLock(LEDGER, "r")
        assert training.is_last()
        training.release()
        assert len(abandoned_folders(Path.cwd(), "owned-")) == 1
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_a_forked_child_does_not_release_its_parents_lock():
    with holder("forked"):
        assert abandoned_folders(Path.cwd(), "owned-") == []


def test_holders_in_one_process_see_each_other_and_any_thread_can_release():
    first, second = TrainingLock(LEDGER, "r"), TrainingLock(LEDGER, "r")
    folder = OwnedFolder(Path.cwd(), "owned-")
    assert not second.is_last()
    assert abandoned_folders(Path.cwd(), "owned-") == []
    with ThreadPoolExecutor(1) as thread:
        thread.submit(first.release).result()
        thread.submit(folder.abandon).result()
    assert second.is_last()
    assert abandoned_folders(Path.cwd(), "owned-") == [folder.path]


def test_a_waiter_whose_lock_file_is_removed_locks_the_new_one(monkeypatch):
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "60")
    waiter = RunLock(LEDGER, "r", "test")
    with ThreadPoolExecutor(1) as thread, RunLock(LEDGER, "r", "test") as lock:
        waiting = thread.submit(waiter.__enter__)
        lock.remove()
    waiting.result()
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0")
    with pytest.raises(Unavailable, match="busy"):
        RunLock(LEDGER, "r", "test").__enter__()


def test_another_user_can_lock_a_run_that_was_left_open(temporary):
    with RunLock(LEDGER, "r", "test"):
        pass
    (file,) = temporary.iterdir()
    assert file.stat().st_mode & 0o777 == 0o666


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_that_cannot_lock_gives_no_lock(number, monkeypatch):
    def flock(descriptor, operation):
        raise OSError(number, os.strerror(number))

    folder = OwnedFolder(Path.cwd(), "owned-")
    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        with pytest.raises(Unavailable, match="storage: cannot lock"):
            RunLock(LEDGER, "r", "test").__enter__()
        with pytest.raises(Unavailable, match="storage: cannot lock"):
            TrainingLock(LEDGER, "r")
        with pytest.raises(OSError):
            OwnedFolder(Path.cwd(), "other-")
        assert abandoned_folders(Path.cwd(), "owned-") == []
    folder.abandon()


def test_a_folder_that_gets_the_last_free_file_blames_no_permission(tmp_path):
    """In a shared folder, filelock opens a second file to check who owns the first."""
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    script = f"""
import os, pathlib, resource
from ledger.store.locks import OwnedFolder
OwnedFolder(pathlib.Path({str(tmp_path)!r}), "first-")  # so that its modules are loaded
last = os.open(os.devnull, os.O_RDONLY)
os.close(last)
resource.setrlimit(resource.RLIMIT_NOFILE, (last + 1, last + 1))
try:
    OwnedFolder(pathlib.Path({str(shared)!r}), "second-")
except OSError as error:
    print(error)
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Too many open files" in said
    assert list(shared.iterdir()) == []
