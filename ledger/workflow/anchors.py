"""Checkpoints and outside receipts: making them, and holding a ledger against them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ledger import identity
from ledger.core import events as ev
from ledger.core.state import State
from ledger.errors import Finding, InputError, LedgerError, RuleBroken
from ledger.log import merkle, notes
from ledger.log.append import last_commit
from ledger.log.notes import Checkpoint, Note, Verifier
from ledger.log.store import Snapshot, Store
from ledger.workflow.policy import Policy
from ledger.workflow.replay import Replay
from ledger.workflow.result import Result
from ledger.workflow.session import Session
from ledger.workflow.site import Site

_YEAR_9000 = 221_845_392_000


def log_key(origin: str, key: str) -> Verifier:
    return Verifier(origin, notes.LOG, identity.halves(key)[0])


def checkpoint(store: Store, state: State, size: int) -> bytes:
    """The commit of that size as a signed note. The signature is the stored one, so no key is needed."""
    commit, head = last_commit(store, Snapshot(size - 1, size, 0), state.created.origin, state.keys)
    return log_key(head.origin, state.keys[commit.signer.decode()]).note(head.text(), commit.signature)


def describe(session: Session) -> dict[str, Any]:
    size = session.store.snapshot().size
    state = session.state
    note = checkpoint(session.store, state, size)
    origin, _, root = Note.parse(note).checkpoint()
    signer = state.keys[next(session.store.commits(size, size)).signer.decode()]
    vkeys = {"vkey": str(log_key(origin, signer)), "creator_vkey": str(log_key(origin, state.created.creator))}
    return {"origin": origin, "size": size, "root": root.hex(), "note": note.decode()} | vkeys


def anchor(site: Site, kind: str, where: str, obtain: Callable[[Session, Replay], bytes]) -> Result:
    """Record the receipt that `obtain` gets for a verified history. Others may write meanwhile."""
    with Session(site) as session:
        with session.transaction() as tx:
            tx.require(ev.Anchored)
        if kind == "witness" and session.key.public != session.state.created.creator:
            raise RuleBroken("not-authorised", "a witness knows a ledger by its creator's key. Pass that with --key.")
        replay = session.verified()
        head, anchors = replay.head, replay.state.anchors
        result = Result({"anchored": 0}, details={"kind": kind, "size": head.size, "root": head.root.hex()})
        needed = _last_work(replay) + 1
        if any((a.kind, (a.meta or {}).get("url")) == (kind, where) and a.size >= needed for _, a in anchors):
            result.notes.append("Skipped: nothing but anchors has been added since its last receipt.")
            return result
        receipt = obtain(session, replay)
        with session.transaction() as tx:
            fields = {"size": head.size, "root": head.root.hex(), "receipt": tx.blob(receipt)}
            tx.add(ev.Anchored, kind=kind, **fields, meta={"url": where})
    result.counts["anchored"] = 1
    return result


def _last_work(replay: Replay) -> int:
    """The last event that is not an anchor."""
    anchors, seq = {seq for seq, _ in replay.state.anchors}, replay.head.size - 1
    while seq in anchors:
        seq -= 1
    return seq


def witness_key(vkey: str) -> Verifier:
    try:
        if (verifier := Verifier.parse(vkey)).type != notes.WITNESS:
            raise ValueError("it is not a cosigning key (type 4)")
    except ValueError as error:
        raise InputError(f'"{vkey:.60}" is not a witness key: {error}. Ask the witness for its vkey.') from None
    return verifier


def _read(path: str | Path, what: str, parse: Callable[[bytes], Any]) -> Any:
    try:
        with Path(path).open("rb") as file:
            return parse(file.read(notes.MAX_NOTE + 1))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path} is not {what}: {error}. Use the file exactly as it was issued.") from None


def _checkpoint_note(raw: bytes) -> Note:
    # What a shell or a checkout on Windows does to a text file cannot change what the note says.
    text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    note = Note.parse(re.sub(r" *(\r\n?|\n)", "\n", text.rstrip() + "\n").encode())
    note.checkpoint()
    return note


@dataclass
class Trusted:
    """The auditor's checkpoints, witnesses and time-stamp roots, read before the ledger is."""

    checkpoints: list[tuple[str, Note]]
    witnesses: list[Verifier]
    roots: list[Any]
    answers: Sequence[tuple[str, Note]] = ()  # what witnesses say is the latest

    @classmethod
    def of(cls, policy: Policy) -> "Trusted":
        remembered = [policy.remember] if policy.remember and Path(policy.remember).exists() else []
        files = [*policy.checkpoint, *remembered]
        checkpoints = [(str(file), _read(file, "a checkpoint", _checkpoint_note)) for file in files]
        roots = []
        if policy.tsa_root:
            from ledger.log import stamps

            roots = [root for file in policy.tsa_root for root in _read(file, "a certificate", stamps.roots)]
        return cls(checkpoints, [*map(witness_key, policy.witness_key)], roots)


@dataclass
class Outside:
    """What is known from outside the ledger."""

    findings: list[Finding] = field(default_factory=list)
    covered: int = 0  # events that a trusted checkpoint or witness has seen
    needed: int = 0  # events, trailing anchors apart
    stamps: list[tuple[int, datetime]] = field(default_factory=list)  # so many events existed by then
    cosigned: list[tuple[int, datetime]] = field(default_factory=list)  # those of them that are a witness's


class _Examiner:
    def __init__(self, replay: Replay, trusted: Trusted) -> None:
        self.replay, self.trusted, self.origin = replay, trusted, replay.head.origin
        sizes = {note.checkpoint().size for _, note in (*trusted.checkpoints, *trusted.answers)}
        self.roots = merkle.roots_at(replay.log.leaves, sizes | {data.size for _, data in replay.state.anchors})
        self.found = Outside(needed=_last_work(replay) + 1)

    def mismatch(self, note: Note) -> str | None:
        origin, size, root = note.checkpoint()
        if origin != self.origin:
            return f'is for the ledger "{origin:.80}", not this one'
        if size not in self.roots:
            return f"covers {size} events, but this file has {self.replay.head.size}: it was cut short or rolled back"
        if root != self.roots[size]:
            return f"has another root for the first {size} events: they were rewritten"
        try:
            if not [time for key in self.replay.state.keys.values() for time in note.signed(log_key(origin, key))]:
                return "is not signed by any key of this ledger"
        except ValueError as error:
            return f"is spoiled: {error}"
        return None

    def cosigned(self, note: Note) -> bool:
        times = [time for witness in self.trusted.witnesses for time in note.signed(witness)]
        size = note.checkpoint().size
        stamps = [(size, datetime.fromtimestamp(t + 1, UTC)) for t in times if 0 < t < _YEAR_9000]
        self.found.stamps += stamps
        self.found.cosigned += stamps
        if times:
            self.found.covered = max(self.found.covered, size)
        return bool(times)

    def supplied(self, name: str, note: Note, *, trusted: bool) -> None:
        size, problem = note.checkpoint().size, self.mismatch(note)
        try:
            if not problem and not self.cosigned(note) and not trusted and self.trusted.witnesses:
                problem = "is not cosigned by any --witness-key"
        except ValueError as error:
            problem = f"is spoiled: {error}"
        if problem:
            seq = min(size - 1, self.replay.head.size)
            self.found.findings.append(Finding("checkpoint-mismatch", f"the checkpoint from {name} {problem}.", seq))
        elif trusted:
            self.found.covered = max(self.found.covered, size)

    def receipt(self, seq: int, data: ev.Anchored) -> None:
        head = Checkpoint(self.origin, data.size, bytes.fromhex(data.root))
        try:
            if head.root != self.roots.get(data.size):
                raise ValueError(f"its root is not that of the first {data.size} events")
            raw = self.replay.store.blob(data.receipt)
            if data.kind == "witness":
                if (note := Note.parse(raw)).text != head.text():
                    raise ValueError("its receipt is for another checkpoint")
                unknown = not self.cosigned(note) and self.trusted.witnesses
            else:
                from ledger.log import stamps

                time = stamps.trusted_time(raw, head.text(), self.trusted.roots)
                self.found.stamps += [(data.size, time)] if time else []
                unknown = not time and self.trusted.roots
        except (ValueError, OverflowError, LedgerError) as error:
            self.found.findings.append(Finding("anchor-invalid", f"the anchor does not hold: {error!s:.200}.", seq))
        else:
            if unknown:
                message = f"this {data.kind} receipt is not signed by anyone you trust, so it counts for nothing."
                self.found.findings.append(Finding("anchor-untrusted", message, seq, severity="warning"))


def examine(replay: Replay, trusted: Trusted) -> Outside:
    examiner = _Examiner(replay, trusted)
    for name, note in trusted.checkpoints:
        examiner.supplied(name, note, trusted=True)
    for name, note in trusted.answers:
        examiner.supplied(name, note, trusted=False)
    for seq, data in replay.state.anchors:
        examiner.receipt(seq, data)
    return examiner.found
