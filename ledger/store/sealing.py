"""Encryption of a batch of secrets to one key.

    wrapped key = HPKE(X25519, HKDF-SHA256, ChaCha20-Poly1305) of key[32] || u32be(size of the batch),
                  with info = "eval-ledger/seal/v1" || 0x00 || hash of event 0
    ciphertext  = nonce[12] || ChaCha20-Poly1305(key, nonce, secret), with aad = hash of event 0 || name

Both are stored as base64. A failure to decrypt raises ValueError.
"""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from ledger.kernel.log.notes import b64, unb64
from ledger.store.keys import Key

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_INFO = b"eval-ledger/seal/v1\0"


class Envelope:
    """The symmetric key of one batch. `wrapped` is that key as it is stored, and `size` is the number of secrets."""

    def __init__(self, genesis: bytes, contents: bytes, wrapped: str) -> None:
        self._genesis = genesis
        self._cipher = ChaCha20Poly1305(contents[:32])
        self.size = int.from_bytes(contents[32:], "big")
        self.wrapped = wrapped

    @classmethod
    def new(cls, key: Key, genesis: bytes, size: int) -> "Envelope":
        contents = os.urandom(32) + size.to_bytes(4, "big")
        return cls(genesis, contents, b64(_SUITE.encrypt(contents, key.sealing.public_key(), _INFO + genesis)))

    @classmethod
    def unwrap(cls, key: Key, genesis: bytes, wrapped: str) -> "Envelope":
        try:
            return cls(genesis, _SUITE.decrypt(unb64(wrapped), key.sealing, _INFO + genesis), wrapped)
        except InvalidTag:
            raise ValueError("it was not sealed to this key") from None

    def seal(self, name: str, secret: bytes) -> str:
        nonce = os.urandom(12)
        return b64(nonce + self._cipher.encrypt(nonce, secret, self._genesis + name.encode()))

    def open(self, name: str, ciphertext: str) -> bytes:
        raw = unb64(ciphertext)
        try:
            return self._cipher.decrypt(raw[:12], raw[12:], self._genesis + name.encode())
        except InvalidTag:
            raise ValueError("it was not sealed for this case") from None
