"""A verified replay: every event goes through the rules, and the log through its integrity checks."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from ledger.core import events as ev
from ledger.core.rules import apply
from ledger.core.state import Scorer, State
from ledger.errors import Finding, InputError, Unavailable, Unverified, count
from ledger.log import check, merkle
from ledger.log.notes import Checkpoint
from ledger.log.store import Snapshot, Store
from ledger.workflow.site import Site, building


@dataclass
class Replay:
    store: Store
    state: State
    log: check.Checked
    broken: list[Finding]  # by the rules; `log.findings` has the rest

    @property
    def errors(self) -> list[Finding]:
        return self.log.findings + self.broken

    @property
    def head(self) -> Checkpoint:
        return Checkpoint(self.log.origin or "", len(self.log.leaves) // 32, self.log.root)

    def extends(self, earlier: Checkpoint) -> bool:
        leaves = memoryview(self.log.leaves)[: 32 * earlier.size]
        fits = earlier.origin == self.log.origin and len(leaves) == 32 * earlier.size
        return fits and merkle.root(leaves) == earlier.root

    def sound(self) -> "Replay":
        if errors := self.errors:
            where = "" if errors[0].seq is None else f" at event {errors[0].seq}"
            raise Unverified(
                errors[0].code,
                f"{self.store.path} fails verification{where}: {errors[0].message} "
                f"Run `ledger verify` to see its {count(len(errors), 'error')}.",
            )
        return self


def upgrade_needed(seq: int) -> Unavailable:
    return Unavailable("newer-format", f"event {seq} is of a type or format unknown here. Upgrade eval-ledger.")


def replay(
    site: Site,
    store: Store,
    scorers: Mapping[tuple[str, str], Scorer] | None = None,
    *,
    detail: bool = False,
    until: int | None = None,
) -> Replay:
    """With `until`, the state is as of that event. The log's integrity is always checked in full."""
    at = store.snapshot()
    if until is not None and not 0 <= until <= at.seq:
        raise InputError(f"there is no event {until}: they run from 0 to {at.seq}.")
    fold = _Fold(State(store.blob, dict(scorers or {}), detail, lean=not detail), at.seq if until is None else until)
    with building(), check.checking(store, at) as checked:
        fingerprint = fold.run(site, store, at)
        log = checked()
    if not log.findings and fingerprint != log.fingerprint:
        log.findings.append(Finding("damaged-file", "the events changed while they were being read."))
    unreadable = {found.seq for found in log.findings if found.code == "invalid-event"}
    broken = [found for found in fold.broken if not (found.code == "invalid-event" and found.seq in unreadable)]
    done = Replay(store, fold.state, log, broken)
    if fold.newer is not None:
        error = upgrade_needed(fold.newer)
        if not done.errors:
            raise error
        broken.append(Finding(error.code, error.message, fold.newer))  # so that nothing passes for proved
    return done


class _Fold:
    def __init__(self, state: State, last: int) -> None:
        self.state, self.last = state, last
        self.broken: list[Finding] = []
        self.newer: int | None = None

    def run(self, site: Site, store: Store, at: Snapshot) -> bytes:
        fingerprint = check.Fingerprint()
        try:
            for rows in store.entries(at.seq):
                fingerprint.add(rows)
                self.fold(rows)
                site.report("Verifying", rows[-1][0] + 1, at.seq + 1)
        except Unverified:
            return b""  # the log's own check meets the same damage, and reports it
        return fingerprint.digest()

    def fold(self, rows: list[tuple[int, bytes]]) -> None:
        state, decode = self.state, ev.decode
        for seq, entry in rows:
            if seq > self.last:
                return
            try:
                event = decode(entry)
            except ValidationError as error:
                self.undecodable(seq, error)
                continue
            if not state.allowed:
                state.genesis = merkle.leaf(entry)
            if broken := apply(state, event):
                self.flag(seq, *broken)

    def undecodable(self, seq: int, error: ValidationError) -> None:
        if ev.is_newer(error):
            # It may change what later events mean, so they cannot be judged.
            self.newer = self.last = seq
        else:
            self.flag(seq, Finding("invalid-event", f"event {seq} is malformed: {ev.explain(error)}.", seq))

    def flag(self, seq: int, *findings: Finding) -> None:
        self.broken += findings
        if len(self.broken) >= check.MAX_FINDINGS:
            self.broken.append(Finding("invalid-event", "the rules were not checked past this event.", seq))
        if len(self.broken) >= check.MAX_FINDINGS or not self.state.allowed:
            self.last = seq
