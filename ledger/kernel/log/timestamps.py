"""RFC 3161 time stamps over a checkpoint's text. Malformed input raises ValueError."""

import hashlib
from datetime import datetime, timedelta
from typing import Annotated

from cryptography import x509
from cryptography.hazmat import asn1
from rfc3161_client import TimeStampResponse, VerificationError, VerifierBuilder, decode_timestamp_response

_HASHES = {
    "2.16.840.1.101.3.4.2.1": "sha256",
    "2.16.840.1.101.3.4.2.2": "sha384",
    "2.16.840.1.101.3.4.2.3": "sha512",
}


@asn1.sequence
class _SignedData:
    version: int
    digest_algorithms: asn1.TLV
    content: asn1.TLV
    certificates: Annotated[list[asn1.TLV] | None, asn1.Implicit(0)]  # a set, read as a list so that any order will do
    revocations: Annotated[list[asn1.TLV] | None, asn1.Implicit(1)]
    signers: asn1.TLV


@asn1.sequence
class _Token:
    content_type: x509.ObjectIdentifier
    signed_data: Annotated[_SignedData, asn1.Explicit(0)]


@asn1.sequence
class _StampReply:
    status: asn1.TLV
    token: _Token | None


def decode(reply: bytes) -> TimeStampResponse:
    """Parse an authority's reply.

    Many authorities list their certificates out of DER order, which rfc3161-client refuses. No signature covers that
    list, so sorting it changes nothing that is checked.
    """
    parsed = asn1.decode_der(_StampReply, reply)
    if parsed.token is not None and parsed.token.signed_data.certificates is not None:
        parsed.token.signed_data.certificates.sort(key=asn1.encode_der)
    return decode_timestamp_response(asn1.encode_der(parsed))


def read(reply: bytes, text: bytes) -> TimeStampResponse:
    """Parse a reply, and check that it grants a time stamp on this text, whoever signed it."""
    response = decode(reply)
    if response.status != 0:
        raise ValueError(f"the authority answered with status {response.status}")
    imprint = response.tst_info.message_imprint
    name = _HASHES.get(imprint.hash_algorithm.dotted_string)
    if name is None or hashlib.new(name, text).digest() != imprint.message:
        raise ValueError("the time stamp is for other data")
    return response


def roots(raw: bytes) -> list[x509.Certificate]:
    """Parse the certificates in a file, as PEM or DER."""
    if b"-----" in raw:
        return x509.load_pem_x509_certificates(raw)
    return [x509.load_der_x509_certificate(raw)]


def trusted_time(reply: bytes, text: bytes, trusted: list[x509.Certificate]) -> datetime | None:
    """Return the latest time at which the stamp can have been made, or None unless it chains to a trusted root."""
    response = read(reply, text)
    if not trusted:
        return None
    try:
        VerifierBuilder(roots=trusted).build().verify_message(response, text)
    except VerificationError:
        return None
    time: datetime = response.tst_info.gen_time
    accuracy = response.tst_info.accuracy
    if accuracy and accuracy.seconds:
        time += timedelta(seconds=accuracy.seconds)
    # The extra second covers the fraction that the stamp's time or its accuracy may drop.
    return time + timedelta(seconds=1)
