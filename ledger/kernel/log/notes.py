"""C2SP signed notes, checkpoints and witness cosignatures. Malformed input raises ValueError.

    checkpoint = origin LF size LF base64(root) LF
    note       = text LF, then for each signer: "— " name " " base64(key id[4] || signature) LF
    key id     = SHA-256(name LF type || public key)[:4], with type 1 for a log and 4 for a witness
    vkey       = name "+" hex(key id) "+" base64(type || public key)

A witness signs "cosignature/v1" LF "time " T LF text, and puts T (u64be) before its signature.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple, TypedDict

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ledger.kernel import identity

LOG = 1
WITNESS = 4
MAX_NOTE = 1 << 20
_MAX_SIGNATURES = 100
_NOT_A_NOTE = "it is not a text, a blank line and signature lines"


def b64(raw: bytes) -> str:
    return b64encode(raw).decode()


def unb64(text: str) -> bytes:
    """Decode base64. Only the canonical encoding is accepted."""
    raw = b64decode(text, validate=True)
    if b64(raw) != text:
        raise ValueError("the base64 is not in its standard form")
    return raw


def signed_by(public: bytes, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


class HeadDict(TypedDict):
    """A checkpoint in a command's result."""

    origin: str
    size: int
    root: str


class Checkpoint(NamedTuple):
    """A ledger's first `size` events, identified by the root of their tree."""

    origin: str
    size: int
    root: bytes

    def text(self) -> bytes:
        return f"{self.origin}\n{self.size}\n{b64(self.root)}\n".encode()

    def to_dict(self) -> HeadDict:
        return {"origin": self.origin, "size": self.size, "root": self.root.hex()}


class VerifierKey(NamedTuple):
    name: str
    type: int  # LOG or WITNESS
    public: bytes

    @classmethod
    def parse(cls, vkey: str) -> "VerifierKey":
        match = re.fullmatch(r"(?P<name>[^\s+]+)\+(?P<id>[0-9a-f]{8})\+(?P<key>\S+)", vkey.strip())
        if not match or len(raw := unb64(match["key"])) != 33:
            raise ValueError("it is not an Ed25519 verifier key of the form NAME+ID+BASE64")
        key = cls(match["name"], type=raw[0], public=raw[1:])
        if key.id.hex() != match["id"]:
            raise ValueError("its id does not match its name and key")
        return key

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + bytes([self.type]) + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64(bytes([self.type]) + self.public)}"

    def note(self, text: bytes, signature: bytes) -> bytes:
        return text + f"\n— {self.name} {b64(self.id + signature)}\n".encode()


def log_key(origin: str, public_key: str) -> VerifierKey:
    """Return one of a ledger's keys as a note names it."""
    return VerifierKey(origin, LOG, identity.halves(public_key).signing)


class SignatureLine(NamedTuple):
    name: str
    key_id: bytes
    signature: bytes  # a witness's begins with its time


class SignedNote(NamedTuple):
    text: bytes
    signatures: list[SignatureLine]

    @classmethod
    def parse(cls, raw: bytes) -> "SignedNote":
        if len(raw) > MAX_NOTE or re.search(rb"[\0-\x09\x0b-\x1f]", raw):
            raise ValueError("it is too long, or has control characters")
        text, blank, rest = raw.decode().rpartition("\n\n")
        lines = rest.removesuffix("\n").split("\n")
        if not blank or not rest.endswith("\n") or len(lines) > _MAX_SIGNATURES:
            raise ValueError(_NOT_A_NOTE)
        signatures = []
        for line in lines:
            match = re.fullmatch(r"— (?P<name>[^\s+]+) (?P<signed>\S{8,})", line)
            if not match:
                raise ValueError(_NOT_A_NOTE)
            signed = unb64(match["signed"])
            signatures.append(SignatureLine(match["name"], key_id=signed[:4], signature=signed[4:]))
        return cls(f"{text}\n".encode(), signatures)

    def checkpoint(self) -> Checkpoint:
        """Parse the text as a checkpoint. Extension lines after the root are allowed, and ignored."""
        pattern = r"(?P<origin>[^\n]+)\n(?P<size>0|[1-9][0-9]{0,18})\n(?P<root>[^\n]+)\n([^\n]+\n)*"
        match = re.fullmatch(pattern, self.text.decode())
        if not match or len(root := unb64(match["root"])) != 32:
            raise ValueError("its text is not an origin, a size and a root")
        return Checkpoint(match["origin"], int(match["size"]), root)

    def signature_times(self, keys: Iterable[VerifierKey]) -> list[int]:
        """Return a time for each signature by any of these keys. A log's signature has no time, and gives 0.

        Raise ValueError if a signature names one of the keys and is invalid.
        """
        times = []
        for key in keys:
            for line in self.signatures:
                if line.name == key.name and line.key_id == key.id:
                    times.append(self._checked_time(line, key))
        return times

    def is_signed_by_any(self, keys: Iterable[VerifierKey]) -> bool:
        return len(self.signature_times(keys)) > 0

    def _checked_time(self, line: SignatureLine, key: VerifierKey) -> int:
        if key.type == WITNESS:
            time = int.from_bytes(line.signature[:8], "big")
            is_valid = signed_by(key.public, line.signature[8:], f"cosignature/v1\ntime {time}\n".encode() + self.text)
        else:
            time = 0
            is_valid = signed_by(key.public, line.signature, self.text)
        if not is_valid:
            raise ValueError(f"the signature of {line.name} is wrong")
        return time
