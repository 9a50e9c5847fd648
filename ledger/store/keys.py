"""A private key, and the record of where it last revealed.

A key file is PEM: an Ed25519 signing key, then an X25519 sealing key.

Beside it, KEY.reveals is a small SQLite file with the history on which the key last revealed, for each ledger. That is
out of the operator's reach, so a custodian can refuse to reveal on a copy that was rolled back or forked.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from ledger.kernel import identity
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.log.reader import lock_timeout
from ledger.store.atomic import staged

_PEM_BLOCK = re.compile(rb"-----BEGIN PRIVATE KEY-----[^-]+-----END PRIVATE KEY-----")


class Key:
    """A private key. `public` and `actor` are its names in the log (see `kernel/identity.py`)."""

    def __init__(self, path: Path, signing: Ed25519PrivateKey, sealing: X25519PrivateKey) -> None:
        self.path = path
        self.signing = signing
        self.sealing = sealing
        raw = signing.public_key().public_bytes_raw() + sealing.public_key().public_bytes_raw()
        self.public = identity.PREFIX + raw.hex()
        self.actor = identity.actor_of(self.public)


def home() -> Path:
    """Return the folder of the user's default key."""
    if folder := os.environ.get("LEDGER_HOME"):
        return Path(folder).expanduser().absolute()
    from platformdirs import user_config_path

    return user_config_path("eval-ledger")


def path_of(path: Path | None) -> Path:
    """Return the path of the key to use: the one given, else $LEDGER_KEY, else the user's default key."""
    if path is None and (named := os.environ.get("LEDGER_KEY")):
        return Path(named).expanduser()
    return path or home() / "key.pem"


def create(path: Path) -> Key:
    """Generate a key, and save it. Raise FileExistsError if the path is taken."""
    key = Key(path, Ed25519PrivateKey.generate(), X25519PrivateKey.generate())
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    with suppress(OSError):  # writing the file will report what is wrong
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with staged(path, replace=False, mode=0o600) as draft:
        draft.write_bytes(key.signing.private_bytes(*encoding) + key.sealing.private_bytes(*encoding))
    return key


def load(path: Path) -> Key:
    """Read a key file, or raise Unavailable."""
    try:
        with path.open("rb") as file:
            blocks = _PEM_BLOCK.findall(file.read(1 << 16))
        parts = [serialization.load_pem_private_key(block, None) for block in blocks]
    except OSError as error:
        advice = "Check the path and its permissions."
        raise Unavailable(Code.NO_KEY, f"cannot read the key {path}: {error.strerror}. {advice}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        parts = []
    match parts:
        case [Ed25519PrivateKey() as signing, X25519PrivateKey() as sealing]:
            return Key(path, signing, sealing)
    expected = "an Ed25519 key and then an X25519 key, in PEM"
    raise Unavailable(Code.NO_KEY, f"{path} is not a ledger key ({expected}). Restore it from a backup.")


def load_or_create(path: Path) -> Key:
    if not path.exists():
        with suppress(FileExistsError):  # another process created it first
            return create(path)
    return load(path)


class RevealRecord:
    """Where a key last revealed, on one ledger. `known` is a history that any further reveal must extend.

    `attempt` is set from just before a reveal is committed until just after. If it is still set, the writer died in
    between, and the reveal may or may not have reached the file.
    """

    def __init__(self, db: sqlite3.Connection, origin: str) -> None:
        self._db = db
        self.known: Checkpoint | None = None
        self.attempt: Checkpoint | None = None
        row = db.execute("SELECT size, root, next_size, next_root FROM reveals WHERE origin = ?", (origin,)).fetchone()
        if row is not None:
            size, root, next_size, next_root = row
            self.known = Checkpoint(origin, size, root)
            if next_size is not None:
                self.attempt = Checkpoint(origin, next_size, next_root)

    def save(self, known: Checkpoint, attempt: Checkpoint | None = None) -> None:
        next_size, next_root = (attempt.size, attempt.root) if attempt else (None, None)
        row = (known.origin, known.size, known.root, next_size, next_root)
        self._db.execute("REPLACE INTO reveals VALUES (?, ?, ?, ?, ?)", row)


@contextmanager
def open_reveal_record(key: Key, origin: str, *, is_rehearsal: bool = False) -> Iterator[RevealRecord]:
    """Open the key's record for one ledger. It stays locked, so that two copies cannot both be revealed at once."""
    path = ":memory:" if is_rehearsal else f"{key.path.resolve()}.reveals"
    try:
        with closing(sqlite3.connect(path, timeout=lock_timeout(), isolation_level=None)) as db:
            db.executescript(
                "PRAGMA synchronous = EXTRA; BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS reveals (origin PRIMARY KEY, size, root, next_size, next_root);"
                "COMMIT"
            )
            yield RevealRecord(db, origin)
    except sqlite3.Error as error:
        advice = "A key that reveals needs a writable folder. Fix that, then repeat the command."
        raise Unavailable(Code.STORAGE, f"cannot keep {path}: {error}. {advice}") from None
