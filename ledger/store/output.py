"""Files that commands write, such as exports and reports, and the files that those must never replace."""

import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, Unavailable, Unverified
from ledger.store import keys
from ledger.store.atomic import staged
from ledger.store.reading import open_store
from ledger.store.tables import is_published_copy

_SQLITE = b"SQLite format 3\0"


def may_be_ledger(path: Path) -> bool:
    """Return whether a file could be a ledger. One that is damaged, busy or unreadable counts."""
    try:
        open_store(path).close()
    except (Unavailable, Unverified) as error:
        return error.code != Code.NO_LEDGER
    return True


def is_key(path: Path) -> bool:
    try:
        keys.load(path)
    except Unavailable:
        return False
    return True


def describe_private(file: Path) -> str | None:
    """Describe a file that no agent may be given, or return None. Ledgers and keys are recognised by content."""
    mode = file.lstat().st_mode
    if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
        return "a socket or a pipe, and so a way out"
    if not stat.S_ISREG(mode):
        return None
    with file.open("rb") as opened:
        start = opened.read(1024)
    if start.startswith(_SQLITE) and may_be_ledger(file):
        return "a ledger"
    if b"PRIVATE KEY" in start and is_key(file):
        return "a ledger's key"
    return None


def pending_folder(ledger: Path) -> Path:
    """Return the folder in which paid replies wait until their case is recorded."""
    real = ledger.resolve()
    return real.with_name(f"{real.name}-pending")


def origin_of_published_copy(path: Path) -> str | None:
    """Return a published copy's origin, or None for any other file."""
    with suppress(LedgerError, ValueError, LookupError, TypeError), open_store(path) as store:
        if is_published_copy(store):
            return str(jsontext.loads(store.entry(0) or b"")["data"]["origin"])
    return None


def _is_side_file(path: Path) -> bool:
    """Return whether a path is for a ledger's or a key's side file. It goes by name: the file may not exist yet."""
    real = path.resolve()
    owner = re.sub(r"-(journal|wal|shm|pending)$", "", real.name)
    if owner.endswith(".reveals"):
        return True
    if owner != real.name and may_be_ledger(real.with_name(owner)):
        return True
    return any(folder.name.endswith("-pending") and _is_side_file(folder) for folder in real.parents)


def refuse_private_output(path: Path, *, is_copy: bool = False) -> None:
    """Raise if the path is a key, a ledger or a side file. Only a published copy (`is_copy`) may replace another."""
    is_private = _is_side_file(path)
    if path.exists() and not (is_copy and origin_of_published_copy(path)):
        is_private = is_private or not path.is_file() or may_be_ledger(path) or is_key(path)
    if is_private:
        what = "a ledger, a key, a file that belongs to one of those, or no plain file"
        raise InputError(f"{path} is {what}, and will not be overwritten. Choose another.", Code.EXISTS)


@contextmanager
def output_file(
    path: Path, is_of_the_same_kind: Callable[[Path], bool], *, force: bool, is_copy: bool = False
) -> Iterator[Path]:
    """Yield a draft that replaces `path` once it is complete."""
    refuse_private_output(path, is_copy=is_copy)
    if not force and path.exists() and path.stat().st_size > 0 and not is_of_the_same_kind(path):
        advice = "Choose another path. If what it holds can go, --force replaces it."
        raise InputError(f"{path} exists, and is no earlier output of this kind. {advice}", Code.EXISTS)
    with staged(path, replace=True) as draft:
        yield draft
