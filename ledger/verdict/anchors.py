"""Checking a ledger against what is known from outside it.

Checkpoints that the auditor supplies, witnesses' answers, and the receipts in the ledger itself must all be for
this very history. One that is not is an error. Those that are can establish two things:

- That the first so many events are unchanged, which `anchored` needs. This takes a checkpoint from the auditor's
  own files, or the cosignature of a trusted witness. A time stamp will not do, since an authority would also stamp
  a rival version of the history.
- That the first so many events existed by some time, which `prospective` needs. This takes a time stamp that chains
  to a trusted root, or the cosignature of a trusted witness.

A receipt in the ledger cannot show that later events were cut off. Only a later checkpoint, or a witness's answer, can.

A checkpoint pins only the events that it covers, and several histories can extend it. So to rule out that the best of
several versions was kept, it must cover the predictions and have reached the auditor before the outcomes were known.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, Unverified
from ledger.kernel.log import merkle
from ledger.kernel.log.notes import Checkpoint, SignedNote, log_key
from ledger.kernel.replay import Replay
from ledger.verdict.trust import SuppliedNote, Trust

_YEAR_9000 = 221_845_392_000  # in Unix time; a later one may not fit in a datetime


class TrustedTime(NamedTuple):
    """The first `size` events existed by `time`."""

    size: int
    time: datetime
    by_witness: bool


@dataclass
class AnchorResult:
    """What the checkpoints and receipts establish, and what is wrong with them."""

    findings: list[Finding] = field(default_factory=list)
    unchanged_size: int = 0  # the most events that are known to be unchanged
    times: list[TrustedTime] = field(default_factory=list)


def check_anchors(replay: Replay, trust: Trust) -> AnchorResult:
    checker = _AnchorChecker(replay, trust)
    for supplied in trust.checkpoints:
        checker.check_own_checkpoint(supplied)
    for supplied in trust.witness_answers:
        checker.check_witness_answer(supplied)
    for seq, data in replay.state.anchors.items():
        checker.check_receipt(seq, data)
    return checker.result


class _AnchorChecker:
    """The private methods raise ValueError, which the three `check_` methods turn into findings."""

    def __init__(self, replay: Replay, trust: Trust) -> None:
        self.replay = replay
        self.trust = trust
        self.origin = replay.head.origin
        self.result = AnchorResult()
        sizes = {supplied.note.checkpoint().size for supplied in (*trust.checkpoints, *trust.witness_answers)}
        sizes |= {data.size for data in replay.state.anchors.values()}
        self.roots = merkle.roots_at(replay.log.leaves, sizes)  # this ledger's, by size

    def check_own_checkpoint(self, supplied: SuppliedNote) -> None:
        try:
            self._require_this_history(supplied.note)
            self._accept_cosignatures(supplied.note)
        except ValueError as error:
            self._report_mismatch(supplied, error)
        else:
            self._mark_unchanged(supplied.note.checkpoint().size)

    def check_witness_answer(self, supplied: SuppliedNote) -> None:
        """With no trusted witness, an answer can still show a rollback, but it anchors nothing."""
        try:
            self._require_this_history(supplied.note)
            is_cosigned = self._accept_cosignatures(supplied.note)
            if self.trust.witnesses and not is_cosigned:
                raise ValueError("it is not cosigned by any --witness-key")
        except ValueError as error:
            self._report_mismatch(supplied, error)

    def check_receipt(self, seq: int, data: ev.Anchored) -> None:
        head = Checkpoint(self.origin, data.size, bytes.fromhex(data.root))
        try:
            if head.root != self.roots.get(data.size):
                raise ValueError(f"its root is not that of the first {data.size} events")
            receipt = self.replay.store.blob(data.receipt)
            if data.kind == "witness":
                trusts_some = len(self.trust.witnesses) > 0
                is_trusted = self._accept_witness_receipt(receipt, head)
            else:
                trusts_some = len(self.trust.tsa_roots) > 0
                is_trusted = self._accept_time_stamp(receipt, head)
        except (ValueError, OverflowError, Unverified) as error:
            self.result.findings.append(Finding(Code.ANCHOR_INVALID, f"the anchor does not hold: {error!s:.200}.", seq))
            return
        if trusts_some and not is_trusted:  # an auditor who trusts nobody of this kind needs no telling
            message = f"this {data.kind} receipt is not signed by anyone you trust, so it counts for nothing."
            self.result.findings.append(Finding(Code.ANCHOR_UNTRUSTED, message, seq))

    def _require_this_history(self, note: SignedNote) -> None:
        origin, size, root = note.checkpoint()
        if origin != self.origin:
            raise ValueError(f'it is for the ledger "{origin:.80}", not this one')
        if size not in self.roots:
            has = self.replay.head.size
            raise ValueError(f"it covers {size} events, but this file has {has}, and so was cut short or rolled back")
        if root != self.roots[size]:
            raise ValueError(f"it has another root for the first {size} events, so they were rewritten")
        own_keys = [log_key(origin, key) for key in self.replay.state.keys.values()]  # revoked ones too
        if not note.is_signed_by_any(own_keys):
            raise ValueError("it is not signed by any key of this ledger")

    def _report_mismatch(self, supplied: SuppliedNote, error: ValueError) -> None:
        seq = min(supplied.note.checkpoint().size - 1, self.replay.head.size)
        message = f"the checkpoint from {supplied.source} does not hold: {error}."
        self.result.findings.append(Finding(Code.CHECKPOINT_MISMATCH, message, seq))

    def _mark_unchanged(self, size: int) -> None:
        self.result.unchanged_size = max(self.result.unchanged_size, size)

    def _accept_cosignatures(self, note: SignedNote) -> bool:
        """Record what the cosignatures on a note about this history show. Return whether any is trusted."""
        times = note.signature_times(self.trust.witnesses)
        if not times:
            return False
        size = note.checkpoint().size
        self._mark_unchanged(size)
        for seconds in times:
            if 0 < seconds < _YEAR_9000:  # 0 is a witness that gives no time
                latest = datetime.fromtimestamp(seconds + 1, UTC)  # its clock was rounded down
                self.result.times.append(TrustedTime(size, latest, by_witness=True))
        return True

    def _accept_witness_receipt(self, receipt: bytes, head: Checkpoint) -> bool:
        note = SignedNote.parse(receipt)
        if note.text != head.text():
            raise ValueError("its receipt is for another checkpoint")
        return self._accept_cosignatures(note)

    def _accept_time_stamp(self, receipt: bytes, head: Checkpoint) -> bool:
        """Record the time of a time stamp if it chains to a trusted root, and return whether it does."""
        from ledger.kernel.log import timestamps  # slow to load

        time = timestamps.trusted_time(receipt, head.text(), self.trust.tsa_roots)
        if time is None:
            return False
        self.result.times.append(TrustedTime(head.size, time, by_witness=False))
        return True
