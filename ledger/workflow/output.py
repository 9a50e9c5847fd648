"""Files that commands write beside a ledger: exports, reports and remembered checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.errors import InputError, Unavailable, Unverified
from ledger.log import keys
from ledger.log.disk import staged
from ledger.log.store import Store


def _precious(path: Path) -> bool:
    try:
        Store(path).close()
    except Unavailable as error:
        if error.code == "no-ledger":
            with suppress(Unavailable):
                return bool(keys.load(path))
            return False
    except Unverified:
        pass
    return True


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` once it is whole. A ledger or a key is never replaced."""
    if path.exists() and (not path.is_file() or _precious(path)):
        raise InputError(
            f"{path} is a ledger, a key or no plain file, and will not be overwritten. Choose another.", "exists"
        )
    with staged(path, replace=True) as draft:
        yield draft
