"""Clients for a time-stamping authority (RFC 3161) and a witness (C2SP tlog-witness)."""

import re
from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256

import httpx

from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken, Unavailable
from ledger.kernel.log import merkle
from ledger.kernel.log.notes import Checkpoint, SignedNote, VerifierKey, b64, log_key
from ledger.kernel.replay import Replay
from ledger.providers.http import Http
from ledger.providers.servers import checked_url
from ledger.secrets.redaction import url_without_credentials
from ledger.store.keys import Key

_TIMEOUT = 30
_ATTEMPTS = 4


def _send(method: str, url: str, body: bytes | None = None, content_type: str = "text/plain") -> tuple[int, bytes]:
    try:
        with closing(Http(_TIMEOUT)) as http:
            response, content = http.send(method, url, body, {"Content-Type": content_type} if body else {})
    except httpx.HTTPError as error:
        raise _no_service(url, f"cannot be reached ({type(error).__name__})") from None
    return response.status_code, content


def _no_service(url: str, what: str, advice: str = "Check the address, and repeat the command.") -> Unavailable:
    return Unavailable(Code.NO_SERVICE, f"{url_without_credentials(url)} {what}. {advice}")


def time_stamp(url: str, head: Checkpoint) -> bytes:
    """Ask an authority to stamp the checkpoint, and return its whole reply."""
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder  # slow to load

    from ledger.kernel.log import timestamps

    request = TimestampRequestBuilder().data(head.text()).hash_algorithm(HashAlgorithm.SHA256).build()
    status, reply = _send("POST", url, request.as_bytes(), "application/timestamp-query")
    try:
        if status != 200:
            raise ValueError(f"it answered HTTP {status}")
        if timestamps.read(reply, head.text()).tst_info.nonce != request.nonce:
            raise ValueError("it answered another request")
    except ValueError as error:
        raise _no_service(url, f"gave no time stamp: {error!s:.200}") from None
    return reply


def cosignature(url: str, trusted: Sequence[VerifierKey], creator: Key, replay: Replay, old_size: int) -> bytes:
    """Return the checkpoint, signed by the creator and cosigned by the witness.

    The witness wants proof that it extends the last one that it saw. `old_size` is our guess at that one's size.
    """
    head = replay.head
    key = log_key(head.origin, creator.public)
    note = key.note(head.text(), creator.signing.sign(head.text()))
    for _ in range(_ATTEMPTS):
        proof = "".join(f"{b64(item)}\n" for item in merkle.consistency_proof(memoryview(replay.log.leaves), old_size))
        status, reply = _send("POST", f"{url}/add-checkpoint", f"old {old_size}\n{proof}\n".encode() + note)
        if status == 200:
            return _cosigned(url, note, reply, trusted)
        if status in (403, 404):
            advice = f"Have its operator add the origin {head.origin} with the key {key}"
            raise _no_service(url, f"does not know this ledger (HTTP {status})", advice)
        if status not in (409, 422):
            break
        # A 409 gives the size that the witness has seen, where that is not the one we guessed.
        seen = int(reply) if status == 409 and re.fullmatch(rb"[0-9]{1,19}\n?", reply) else None
        if seen is None or seen == old_size:
            raise _forked(url, "another history")
        if seen > head.size:
            raise _forked(url, f"{seen} events, more than this file has")
        old_size = seen
    raise _no_service(url, f"did not cosign (HTTP {status})")


def _forked(url: str, seen: str) -> RuleBroken:
    advice = "The ledger was rolled back or forked: find the file that the witness saw."
    return RuleBroken(Code.CHECKPOINT_MISMATCH, f"the witness {url_without_credentials(url)} has seen {seen}. {advice}")


def _cosigned(url: str, note: bytes, lines: bytes, trusted: Sequence[VerifierKey]) -> bytes:
    try:
        whole = SignedNote.parse(note + lines)
        if whole.text != SignedNote.parse(note).text or len(whole.signatures) < 2:
            raise ValueError("there is no signature line")
        if trusted and not whole.is_signed_by_any(trusted):
            raise ValueError("it is not by any --witness-key")
    except ValueError as error:
        raise _no_service(url, f"gave no usable cosignature: {error}") from None
    return note + lines


def latest(url: str, origin: str) -> SignedNote:
    """Return the newest checkpoint that a witness has cosigned for this origin."""
    status, reply = _send("GET", f"{checked_url(url)}/{sha256(origin.encode()).hexdigest()}/checkpoint")
    try:
        if status != 200:
            raise ValueError(f"HTTP {status}")
        note = SignedNote.parse(reply)
        note.checkpoint()  # raises if it is some other note
    except ValueError as error:
        raise _no_service(url, f"has no checkpoint for {origin} ({error})") from None
    return note
