"""Files that commands write beside a ledger: exports, reports and remembered checkpoints."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.codes import Code
from ledger.errors import InputError, Unavailable, Unverified
from ledger.log.store import Store
from ledger.writer import keys
from ledger.writer.disk import staged

_SQLITE = b"SQLite format 3\0"


def may_be_a_ledger(path: Path) -> bool:
    """One that is damaged, busy or unreadable counts."""
    try:
        Store(path).close()
    except (Unavailable, Unverified) as error:
        return error.code != Code.NO_LEDGER
    return True


def is_a_key(path: Path) -> bool:
    try:
        keys.load(path)
    except Unavailable:
        return False
    return True


def kind_of_private(file: Path) -> str | None:
    """What no agent may be given. A ledger or a key is known by its content, so a copy under any name is too."""
    mode = file.lstat().st_mode
    if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
        return "a socket or a pipe, and so a way out"
    if not stat.S_ISREG(mode):
        return None
    with file.open("rb") as opened:
        start = opened.read(1024)
    if start.startswith(_SQLITE) and may_be_a_ledger(file):
        return "a ledger"
    if b"PRIVATE KEY" in start and is_a_key(file):
        return "a ledger's key"
    return None


def pending_folder(ledger: Path) -> Path:
    """Where paid replies wait until their case is recorded."""
    real = ledger.resolve()
    return real.with_name(f"{real.name}-pending")


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` once it is whole. A ledger or a key is never replaced."""
    if path.exists() and (not path.is_file() or may_be_a_ledger(path) or is_a_key(path)):
        message = f"{path} is a ledger, a key or no plain file, and will not be overwritten. Choose another."
        raise InputError(message, Code.EXISTS)
    with staged(path, replace=True) as draft:
        yield draft
