"""How keys are named, in the log and in the rules.

public key = "lpk1-" || hex(Ed25519 key[32] || X25519 key[32])
actor      = hex(SHA-256("eval-ledger/key/v1" || 0x00 || Ed25519 key || X25519 key))
"""

import re
from hashlib import sha256

PREFIX = "lpk1-"
PATTERN = f"^{PREFIX}[0-9a-f]{{128}}$"


def is_public_key(word: object) -> bool:
    return isinstance(word, str) and re.fullmatch(PATTERN, word) is not None


def halves(key: str) -> tuple[bytes, bytes]:
    """The signing key and the sealing key."""
    raw = bytes.fromhex(key.removeprefix(PREFIX))
    return raw[:32], raw[32:]


def actor_of(key: str) -> str:
    return sha256(b"eval-ledger/key/v1\0" + b"".join(halves(key))).hexdigest()
