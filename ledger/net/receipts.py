"""Clients for a time-stamping authority (RFC 3161) and a witness (C2SP tlog-witness)."""

import re
from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256

import httpx

from ledger.errors import RuleBroken, Unavailable
from ledger.log import merkle
from ledger.log.notes import Note, Verifier, b64
from ledger.net.http import Http, checked_url
from ledger.workflow.anchors import log_key
from ledger.workflow.redact import address
from ledger.workflow.replay import Replay
from ledger.workflow.session import Session

_TIMEOUT = 30
_ATTEMPTS = 4


def _send(method: str, url: str, body: bytes | None = None, kind: str = "text/plain") -> tuple[int, bytes]:
    try:
        with closing(Http(_TIMEOUT)) as http:
            response, content = http.send(method, url, body, {"Content-Type": kind} if body else {})
    except httpx.HTTPError as error:
        raise _no_use(url, f"cannot be reached ({type(error).__name__})") from None
    return response.status_code, content


def _no_use(url: str, what: str, advice: str = "Check the address, and repeat the command.") -> Unavailable:
    return Unavailable("no-service", f"{address(url)} {what}. {advice}")


def time_stamp(url: str, replay: Replay) -> bytes:
    from ledger.log import stamps

    checked_url(url)
    text = replay.head.text()
    request, nonce = stamps.request(text)
    status, reply = _send("POST", url, request, "application/timestamp-query")
    try:
        if status != 200:
            raise ValueError(f"it answered HTTP {status}")
        if stamps.read(reply, text).tst_info.nonce != nonce:
            raise ValueError("it answered another request")
    except ValueError as error:
        raise _no_use(url, f"gave no time stamp: {error!s:.200}") from None
    return reply


def cosignature(url: str, keys: Sequence[Verifier], session: Session, replay: Replay) -> bytes:
    """The checkpoint, signed by the creator and cosigned by the witness."""
    head, leaves = replay.head, memoryview(replay.log.leaves)
    verifier = log_key(head.origin, session.key.public)
    note = verifier.note(head.text(), session.key.signing.sign(head.text()))
    earlier = [
        a.size for _, a in replay.state.anchors if a.kind == "witness" and (a.meta or {}).get("url") == address(url)
    ]
    old = max(earlier, default=0)
    for _ in range(_ATTEMPTS):
        proof = "".join(f"{b64(item)}\n" for item in merkle.consistency_proof(leaves, old))
        status, reply = _send("POST", f"{checked_url(url)}/add-checkpoint", f"old {old}\n{proof}\n".encode() + note)
        held = int(reply) if status == 409 and re.fullmatch(rb"[0-9]{1,19}\n?", reply) else None
        if held is not None and held != old and held <= head.size:
            old = held
        elif status in (409, 422):
            what = f"{held} events, more than this file has" if held and held > head.size else "another history"
            advice = "The ledger was rolled back or forked: find the file that the witness saw."
            raise RuleBroken("checkpoint-mismatch", f"the witness {address(url)} has seen {what}. {advice}")
        elif status in (403, 404):
            advice = f"Have its operator add the origin {head.origin} with the key {verifier}"
            raise _no_use(url, f"does not know this ledger (HTTP {status})", advice)
        elif status == 200:
            return _cosigned(url, note, reply, keys)
        else:
            break
    raise _no_use(url, f"did not cosign (HTTP {status})")


def _cosigned(url: str, note: bytes, lines: bytes, keys: Sequence[Verifier]) -> bytes:
    try:
        whole = Note.parse(note + lines)
        if whole.text != Note.parse(note).text or len(whole.signatures) < 2:
            raise ValueError("there is no signature line")
        if keys and not [time for key in keys for time in whole.signed(key)]:
            raise ValueError("it is not by any --witness-key")
    except ValueError as error:
        raise _no_use(url, f"gave no usable cosignature: {error}") from None
    return note + lines


def latest(url: str, origin: str) -> Note:
    """The newest checkpoint that a witness has cosigned for this origin."""
    status, reply = _send("GET", f"{checked_url(url)}/{sha256(origin.encode()).hexdigest()}/checkpoint")
    try:
        if status != 200:
            raise ValueError(f"HTTP {status}")
        note = Note.parse(reply)
        note.checkpoint()
    except ValueError as error:
        raise _no_use(url, f"has no checkpoint for {origin} ({error})") from None
    return note
