"""Reading a ledger whose writer was killed.

Such a writer leaves a journal, which SQLite must roll back before anything can be read. A reader may not change
the ledger, so that is done to a copy in a temporary folder. It is the only file that the trusted base ever writes.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable

COPY_NAME = "ledger.db"
_COPY_TWO_FILES = "import shutil, sys; shutil.copyfile(*sys.argv[1:3]); shutil.copyfile(*sys.argv[3:5])"


def copy_with_journal(path: Path) -> "TemporaryDirectory[str] | None":
    """A folder with the ledger, as `COPY_NAME`, and its journal. None if a writer recovered the ledger meanwhile."""
    journal = Path(f"{path.resolve()}-journal")
    folder = TemporaryDirectory(prefix="eval-ledger-")
    copy = Path(folder.name, COPY_NAME)
    before = _version(journal)
    # Another process copies, because closing a file drops all the locks that this one has on it.
    command = [sys.executable, "-I", "-c", _COPY_TWO_FILES, str(journal), f"{copy}-journal", str(path), str(copy)]
    copied = subprocess.run(command, capture_output=True).returncode == 0
    if before is None or before != _version(journal):
        folder.cleanup()
        return None
    if not copied:
        folder.cleanup()
        advice = "Make room in the temporary folder, or run any writing command."
        raise Unavailable(Code.STORAGE, f"cannot copy {path} to undo an unfinished write. {advice}")
    return folder


def _version(path: Path) -> tuple[int, int, int] | None:
    """Something that differs whenever the file has been changed or replaced. None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
