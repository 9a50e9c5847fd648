"""Atomic writes: a file appears whole or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable


@contextmanager
def staged(path: Path, *, replace: bool, mode: int = 0o666) -> Iterator[Path]:
    """Yield an empty draft that becomes `path` on success. Without `replace`, raise FileExistsError if that exists.

    A file that is replaced keeps its mode.
    """
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        os.close(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode))
        if replace and path.exists():
            shutil.copymode(path, draft)  # before anything is in it
            draft.chmod(draft.stat().st_mode | stat.S_IWUSR)
        yield draft
        _sync(draft, os.O_RDWR)
        if replace:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            os.replace(draft, path)
        else:
            _link_exclusively(draft, path)
        sync_folder(path.parent)
    except FileExistsError:
        raise
    except OSError as error:
        advice = "Check that its folder exists, is writable and has room."
        raise Unavailable(Code.STORAGE, f"cannot write {path}: {error.strerror}. {advice}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _link_exclusively(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:  # the name is taken, or the file system has no hard links
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
        os.replace(draft, path)


def sync_folder(path: Path) -> None:
    """Flush a folder, so that the names in it survive a power cut."""
    with suppress(OSError):  # not every system can
        _sync(path, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
