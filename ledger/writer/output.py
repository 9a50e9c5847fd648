"""Files that commands write beside a ledger: exports, reports and remembered checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.codes import Code
from ledger.errors import InputError, Unavailable, Unverified
from ledger.log.store import Store
from ledger.writer import keys
from ledger.writer.disk import staged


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


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` once it is whole. A ledger or a key is never replaced."""
    if path.exists() and (not path.is_file() or may_be_a_ledger(path) or is_a_key(path)):
        message = f"{path} is a ledger, a key or no plain file, and will not be overwritten. Choose another."
        raise InputError(message, Code.EXISTS)
    with staged(path, replace=True) as draft:
        yield draft
