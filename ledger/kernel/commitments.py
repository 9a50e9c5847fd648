"""The commitment that binds a sealed outcome, so that a reveal cannot change it.

genesis    = the hash of event 0
opening    = the JSON text {"outcome": ..., "resolved_on": ...}
commitment = hex(SHA-256("eval-ledger/outcome/v1" || 0x00 || genesis || u32be(len(id)) || id || salt || opening))
"""

from hashlib import sha256
from typing import Any

from ledger.kernel import jsontext


def opening_of(outcome: Any, resolved_on: str | None) -> bytes:
    return jsontext.dumps({"outcome": outcome, "resolved_on": resolved_on})


def opening_size(outcome: Any) -> int:
    """Return the most bytes that an opening with this outcome can take, which is with a date and not null."""
    return len(opening_of(outcome, "2000-01-01"))


def commitment(genesis: bytes, case: str, salt: bytes, opening: bytes) -> str:
    name = case.encode()
    parts = (b"eval-ledger/outcome/v1\0", genesis, len(name).to_bytes(4, "big"), name, salt, opening)
    return sha256(b"".join(parts)).hexdigest()
