"""How keys are named, in the log and in the rules.

public key = "lpk1-" || hex(Ed25519 key[32] || X25519 key[32])
actor      = hex(SHA-256("eval-ledger/key/v1" || 0x00 || Ed25519 key || X25519 key))
"""

import re
from hashlib import sha256
from typing import NamedTuple

from ledger.kernel.errors import InputError

PREFIX = "lpk1-"
PATTERN = f"^{PREFIX}[0-9a-f]{{128}}$"


class Halves(NamedTuple):
    """The two raw public keys that one of ours is made of."""

    signing: bytes
    sealing: bytes


def is_public_key(word: object) -> bool:
    return isinstance(word, str) and re.fullmatch(PATTERN, word) is not None


def parse_public_key(word: str) -> str:
    """Return a public key that a user typed, or raise InputError."""
    word = word.strip()
    if not is_public_key(word):
        shown = "a private key" if "PRIVATE" in word else f'"{word:.24}"'
        raise InputError(f"{shown} is not a public key. Give the whole word that `ledger key show` prints.")
    return word


def halves(key: str) -> Halves:
    raw = bytes.fromhex(key.removeprefix(PREFIX))
    return Halves(signing=raw[:32], sealing=raw[32:])


def same_holder(key: str, other: str) -> bool:
    """Return whether two keys count as one holder's: they share their signing half or their sealing half."""
    return not set(halves(key)).isdisjoint(halves(other))


def actor_of(key: str) -> str:
    signing, sealing = halves(key)
    return sha256(b"eval-ledger/key/v1\0" + signing + sealing).hexdigest()
