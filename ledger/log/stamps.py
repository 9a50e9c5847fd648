"""RFC 3161 time stamps over a checkpoint's text. Malformed input raises ValueError."""

import hashlib
from datetime import datetime, timedelta

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

_HASHES = {f"2.16.840.1.101.3.4.2.{n}": name for n, name in enumerate(("sha256", "sha384", "sha512"), 1)}


def request(text: bytes) -> tuple[bytes, int | None]:
    """The request to send, and its nonce."""
    built = TimestampRequestBuilder().data(text).hash_algorithm(HashAlgorithm.SHA256).build()
    return built.as_bytes(), built.nonce


def read(reply: bytes, text: bytes) -> TimeStampResponse:
    """Check that the reply grants a stamp on this text, whoever signed it."""
    response = decode_timestamp_response(reply)
    if response.status != 0:
        raise ValueError(f"the authority answered with status {response.status}")
    imprint = response.tst_info.message_imprint
    name = _HASHES.get(imprint.hash_algorithm.dotted_string)
    if name is None or hashlib.new(name, text).digest() != imprint.message:
        raise ValueError("the time stamp is for other data")
    return response


def roots(pem: bytes) -> list[x509.Certificate]:
    return x509.load_pem_x509_certificates(pem) if b"-----" in pem else [x509.load_der_x509_certificate(pem)]


def trusted_time(reply: bytes, text: bytes, trusted: list[x509.Certificate]) -> datetime | None:
    """The latest that the stamp can have been made, or None unless it chains to a trusted root."""
    response = read(reply, text)
    if not trusted:
        return None
    try:
        VerifierBuilder(roots=trusted).build().verify_message(response, text)
    except VerificationError:
        return None
    time: datetime = response.tst_info.gen_time
    accuracy = response.tst_info.accuracy
    slack: int = (accuracy and accuracy.seconds) or 0
    # The extra second covers the fraction that the stamp's time or its accuracy may drop.
    return time + timedelta(seconds=1 + slack)
