"""C2SP signed notes, checkpoints and witness cosignatures. Malformed input raises ValueError.

    checkpoint = origin LF size LF base64(root) LF
    note       = text LF, then for each signer: "— " name " " base64(key id[4] || signature) LF
    key id     = SHA-256(name LF type || public key)[:4], with type 1 for a log and 4 for a witness
    vkey       = name "+" hex(key id) "+" base64(type || public key)

A witness signs "cosignature/v1" LF "time " T LF text, and puts T (u64be) before its signature.
"""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

LOG, WITNESS = 1, 4
MAX_NOTE = 1 << 20
_MAX_SIGNATURES = 100


def b64(raw: bytes) -> str:
    return b64encode(raw).decode()


def unb64(text: str) -> bytes:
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


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    def text(self) -> bytes:
        return f"{self.origin}\n{self.size}\n{b64(self.root)}\n".encode()


class Verifier(NamedTuple):
    name: str
    type: int
    public: bytes

    @classmethod
    def parse(cls, vkey: str) -> "Verifier":
        match = re.fullmatch(r"([^\s+]+)\+([0-9a-f]{8})\+(\S+)", vkey.strip())
        if not match or len(raw := unb64(match[3])) != 33:
            raise ValueError("it is not an Ed25519 verifier key of the form NAME+ID+BASE64")
        verifier = cls(match[1], raw[0], raw[1:])
        if verifier.id.hex() != match[2]:
            raise ValueError("its id does not match its name and key")
        return verifier

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + bytes([self.type]) + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64(bytes([self.type]) + self.public)}"

    def note(self, text: bytes, signature: bytes) -> bytes:
        return text + f"\n— {self.name} {b64(self.id + signature)}\n".encode()


class Note(NamedTuple):
    text: bytes
    signatures: list[tuple[str, bytes]]

    @classmethod
    def parse(cls, raw: bytes) -> "Note":
        if len(raw) > MAX_NOTE or re.search(rb"[\0-\x09\x0b-\x1f]", raw):
            raise ValueError("it is too long, or has control characters")
        text, blank, rest = raw.decode().rpartition("\n\n")
        lines = [re.fullmatch(r"— ([^\s+]+) (\S{8,})", line) for line in rest[:-1].split("\n")]
        if not blank or not rest.endswith("\n") or not all(lines) or len(lines) > _MAX_SIGNATURES:
            raise ValueError("it is not a text, a blank line and signature lines")
        return cls(f"{text}\n".encode(), [(line[1], unb64(line[2])) for line in lines if line])

    def checkpoint(self) -> Checkpoint:
        match = re.fullmatch(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([^\n]+)\n([^\n]+\n)*", self.text.decode())
        if not match or len(root := unb64(match[3])) != 32:
            raise ValueError("its text is not an origin, a size and a root")
        return Checkpoint(match[1], int(match[2]), root)

    def signed(self, verifier: Verifier) -> list[int]:
        """The time of each signature by this key (0 for a log's). One bad signature sinks the note."""
        times = []
        for name, payload in self.signatures:
            if name != verifier.name or payload[:4] != verifier.id:
                continue
            time, signature, message = 0, payload[4:], self.text
            if verifier.type == WITNESS:
                time, signature = int.from_bytes(payload[4:12], "big"), payload[12:]
                message = f"cosignature/v1\ntime {time}\n".encode() + self.text
            if not signed_by(verifier.public, signature, message):
                raise ValueError(f"the signature of {name} is wrong")
            times.append(time)
        return times
