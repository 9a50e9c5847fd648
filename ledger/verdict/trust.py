"""Reading the keys, checkpoints, certificates and attestation that a policy names, before the ledger is opened."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ledger.kernel.errors import InputError
from ledger.kernel.identity import parse_public_key
from ledger.kernel.log.notes import MAX_NOTE, WITNESS, SignedNote, VerifierKey
from ledger.settings.model import StrPath
from ledger.verdict.attestation import MAX_STATEMENT, SuppliedStatement, parse_statement
from ledger.verdict.policy import Policy

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

T = TypeVar("T")


class SuppliedNote(NamedTuple):
    source: str  # where it came from, for messages
    note: SignedNote


@dataclass(frozen=True)
class Trust:
    creators: list[str]
    custodians: list[str]
    referees: list[str]
    checkpoints: list[SuppliedNote]  # the auditor's own files
    witnesses: list[VerifierKey]
    tsa_roots: "list[Certificate]"
    attestation: SuppliedStatement | None  # which is not trusted, but checked
    witness_answers: Sequence[SuppliedNote] = ()  # for `ask_witness`; the caller asks, since that takes the network


def read_trust(policy: Policy) -> Trust:
    files = list(policy.checkpoint)
    if policy.remember and Path(policy.remember).exists():
        files.append(policy.remember)
    roots = []
    for file in policy.tsa_root:
        from ledger.kernel.log import timestamps  # slow to load

        roots += _read(file, "a certificate", timestamps.roots)
    attestation = None
    if policy.attestation is not None:
        attestation = _read(policy.attestation, "an attestation", parse_statement, MAX_STATEMENT)
    return Trust(
        creators=[parse_public_key(word) for word in policy.trust],
        custodians=[parse_public_key(word) for word in policy.trust_custodian],
        referees=[parse_public_key(word) for word in policy.trust_referee],
        checkpoints=[SuppliedNote(str(file), _read(file, "a checkpoint", _checkpoint_note)) for file in files],
        witnesses=[witness_key(vkey) for vkey in policy.witness_key],
        tsa_roots=roots,
        attestation=attestation,
    )


def witness_key(vkey: str) -> VerifierKey:
    try:
        key = VerifierKey.parse(vkey)
        if key.type != WITNESS:
            raise ValueError("it is not a cosigning key (type 4)")
    except ValueError as error:
        raise InputError(f'"{vkey:.60}" is not a witness key: {error}. Ask the witness for its vkey.') from None
    return key


def _read(path: StrPath, what: str, parse: Callable[[bytes], T], limit: int = MAX_NOTE) -> T:
    try:
        with Path(path).open("rb") as file:
            return parse(file.read(limit + 1))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path} is not {what}: {error}. Use the file exactly as it was issued.") from None


def _checkpoint_note(raw: bytes) -> SignedNote:
    """Parse a checkpoint, undoing what a shell or a checkout on Windows does to a text file.

    That cannot change what the note says.
    """
    text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    text = re.sub(r" *(\r\n?|\n)", "\n", text.rstrip() + "\n")
    note = SignedNote.parse(text.encode())
    note.checkpoint()  # raises if it is some other note
    return note
