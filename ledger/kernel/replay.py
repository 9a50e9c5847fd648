"""Replaying a ledger: the whole check of a history, which this package's docstring lists point by point.

It is two passes over one snapshot of the file. One checks the log's integrity (`log/integrity.py`), and the other
puts every event through the rules (`rules/`). Neither needs the other, so they can run side by side. `_combine` then
checks that both read the same entries, and recomputes the baselines.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from pydantic import ValidationError

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.decoding import decode_event, explain, is_newer
from ledger.kernel.errors import Finding, InputError, Unavailable, Unverified, finding_of
from ledger.kernel.log import merkle
from ledger.kernel.log.integrity import MAX_FINDINGS, CheckedLog, Fingerprint, References, check, check_file
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.log.reader import NOTHING_READ, Snapshot, Store
from ledger.kernel.rules import apply, baselines
from ledger.kernel.state import State
from ledger.kernel.text import count
from ledger.scoring.metrics import Scorers

Progress = Callable[[str, int, int], None]  # the task, how much is done, and the total
# Called with the events as they are applied, a few hundred at a time, until one breaks a rule.
ReplayObserver = Callable[[Store, State, Sequence[ev.Event]], None]

EXECUTOR_THRESHOLD = 30_000  # events; for fewer, starting a process costs more than it saves

REFERENCES = References(
    blobs={name: model.TYPE.blobs for name, model in ev.MODELS.items()},
    keys={name: model.TYPE.keys for name, model in ev.MODELS.items()},
    withholdable=list(ev.WITHHOLDABLE),
)


@dataclass
class Replay:
    """The result of a replay. The history is valid if `errors` is empty, and only then can `state` be relied on."""

    store: Store
    state: State
    log: CheckedLog
    broken: list[Finding]  # violations of the rules, baselines included; `log.findings` has those of integrity

    @property
    def errors(self) -> list[Finding]:
        return self.log.findings + self.broken

    @property
    def head(self) -> Checkpoint:
        return Checkpoint(self.log.origin or "", merkle.count(self.log.leaves), self.log.root)

    @property
    def size_to_anchor(self) -> int:
        """The number of events that an anchor must cover for the whole ledger to count as anchored.

        That is all but any `anchor.recorded` and `ledger.upgraded` events at the very end. A receipt cannot cover its
        own event, nor an upgrade that is written with it. Neither changes a case, a prediction or a score.
        """
        size = self.head.size
        while size - 1 in self.state.anchors or size - 1 in self.state.upgrades:
            size -= 1
        return size

    def head_at(self, size: int) -> Checkpoint:
        """Return the checkpoint of the first `size` events."""
        return Checkpoint(self.head.origin, size, merkle.roots_at(memoryview(self.log.leaves), {size})[size])

    def extends(self, earlier: Checkpoint) -> bool:
        """Return whether this history begins with the one that `earlier` is a checkpoint of."""
        return 0 <= earlier.size <= self.head.size and self.head_at(earlier.size) == earlier

    def entries_at(self, seqs: Iterable[int]) -> Iterator[bytes]:
        """Read these entries again, in order. Raise Unverified if one no longer has the bytes that were verified."""
        wanted = sorted(seqs)
        entries = (entry for rows in self.store.events_at(wanted) for _, entry, _ in rows)
        for seq in wanted:
            entry = next(entries, b"")
            if merkle.leaf(entry) != merkle.leaf_at(self.log.leaves, seq):
                raise Unverified(Code.DAMAGED_FILE, f"event {seq} of {self.store.path} changed after it was verified.")
            yield entry

    def events_at(self, seqs: Iterable[int]) -> Iterator[ev.Event]:
        """As `entries_at`, decoded. Use it for the fields that the state does not keep."""
        return map(decode_event, self.entries_at(seqs))

    def sound(self) -> "Replay":
        """Raise Unverified if the replay found an error. Otherwise return it."""
        errors = self.errors
        if errors:
            where = "" if errors[0].seq is None else f" at event {errors[0].seq}"
            raise Unverified(
                errors[0].code,
                f"{self.store.path} fails verification{where}: {errors[0].message} "
                f"Run `ledger verify` to see its {count(len(errors), 'error')}.",
            )
        return self


def describe_withheld(log: CheckedLog) -> str:
    """Describe the withheld blobs, as in "3 blobs (evidence texts: 2, transcripts: 1)"."""
    by_field = Counter(log.withheld.values())
    parts = [f"{what}: {by_field[field]:,}" for field, what in ev.WITHHOLDABLE.items() if by_field[field] > 0]
    return f"{count(len(log.withheld), 'blob')} ({', '.join(parts)})"


def newer_format_error(seq: int) -> Unavailable:
    return Unavailable(Code.NEWER_FORMAT, f"event {seq} is of a type or format unknown here. Upgrade eval-ledger.")


def replay(
    store: Store,
    scorers: Scorers,
    progress: Progress | None,
    *,
    detail: bool = False,
    until: int | None = None,
    observer: ReplayObserver | None = None,
    executor: Executor | None = None,
) -> Replay:
    """Replay a whole ledger. With `until`, the state is as of that event, but the log is still checked in full.

    With an `executor`, a large log's integrity is checked there while the rules are applied here. The result is the
    same. If the executor fails, its exception is raised, and there is no result at all.
    """
    snapshot = store.snapshot()
    if until is not None and not 0 <= until <= snapshot.last_event:
        raise InputError(f"there is no event {until}: they run from 0 to {snapshot.last_event}.")
    state = State(store.blob, scorers, detail=detail)
    rules = _RulesPass(state, NOTHING_READ.last_event, snapshot.last_event if until is None else until)
    if executor is None or snapshot.last_event < EXECUTOR_THRESHOLD:
        rules.run(store, snapshot, progress, observer)
        log = check(store, snapshot, REFERENCES, CheckedLog())
    else:
        checking = executor.submit(check_file, store.file, snapshot, REFERENCES)
        try:
            rules.run(store, snapshot, progress, observer)
            log = checking.result()
        finally:
            checking.cancel()  # in case the rules pass raised, or was interrupted
    return _combine(store, rules, log)


def catch_up(earlier: Replay) -> Replay:
    """Extend a sound replay to the events that have been added since. The earlier one must not be used again."""
    store = earlier.store
    snapshot = store.snapshot()
    if snapshot == earlier.log.reached:
        return earlier
    rules = _RulesPass(earlier.state, earlier.log.reached.last_event, snapshot.last_event)
    rules.run(store, snapshot)
    return _combine(store, rules, check(store, snapshot, REFERENCES, earlier.log))


def _combine(store: Store, rules: "_RulesPass", log: CheckedLog) -> Replay:
    """Make one result of the two passes."""
    # The two passes read the file separately. Unless they saw the same bytes, no one history has passed both.
    if not log.findings and rules.fingerprint != log.fingerprint:
        log.findings.append(Finding(Code.DAMAGED_FILE, "the events changed while they were being read."))

    # An entry that neither pass can read is reported once.
    unreadable = {finding.seq for finding in log.findings if finding.code is Code.INVALID_EVENT}
    broken = []
    for finding in rules.broken:
        is_reported_by_log = finding.code is Code.INVALID_EVENT and finding.seq in unreadable
        if not is_reported_by_log:
            broken.append(finding)

    if rules.newer_at is not None:
        error = newer_format_error(rules.newer_at)
        if not log.findings and not broken:
            raise error  # no verdict at all: only a later release can give one
        # What the log and the rules have found is reported all the same. This error keeps the other claims unproved.
        broken.append(finding_of(error, rules.newer_at))
    if not broken:  # otherwise the state cannot be relied on to recompute them
        broken += baselines.mismatches(rules.state, rules.after)
    return Replay(store, rules.state, log, broken)


class _RulesPass:
    """Applies the rules to the events that follow `after`, in order, up to `last` or until it has to stop."""

    def __init__(self, state: State, after: int, last: int) -> None:
        self.state = state
        self.after = after
        self.last = last
        self.has_stopped = False  # set once the remaining events cannot be judged
        self.broken: list[Finding] = []
        self.newer_at: int | None = None  # the first event that a later release wrote
        self.fingerprint = b""  # of all the entries read, also those that are not judged

    def run(
        self, store: Store, snapshot: Snapshot, progress: Progress | None = None, observer: ReplayObserver | None = None
    ) -> None:
        fingerprint = Fingerprint()
        try:
            for rows in store.entries(snapshot.last_event, self.after + 1):
                fingerprint.add([entry for _, entry in rows])
                events = self.apply_chunk(rows, keep=observer is not None)
                if observer and events and not self.broken:
                    observer(store, self.state, events)
                if progress:
                    last_read, _ = rows[-1]
                    progress("Verifying", last_read + 1, snapshot.last_event + 1)
        except Unverified:
            return  # the log's own check meets the same damage, and reports it
        self.fingerprint = fingerprint.digest()

    def apply_chunk(self, rows: list[tuple[int, bytes]], *, keep: bool) -> list[ev.Event]:
        """Apply the rules to these rows. Return the events only with `keep`, since freeing each at once is faster."""
        state = self.state
        events = []
        for seq, entry in rows:
            if seq > self.last or self.has_stopped:
                break
            try:
                event = decode_event(entry)
            except ValidationError as error:
                self.flag_unreadable(seq, error)
                continue
            if not state.genesis:
                state.genesis = merkle.leaf(entry)
            if broken := apply(state, event):
                self.flag(seq, broken)
            if keep:
                events.append(event)
        return events

    def flag_unreadable(self, seq: int, error: ValidationError) -> None:
        if is_newer(error):
            self.newer_at = seq
            self.has_stopped = True  # it may change what later events mean
        else:
            self.flag(seq, [Finding(Code.INVALID_EVENT, f"event {seq} is malformed: {explain(error)}.", seq)])

    def flag(self, seq: int, findings: list[Finding]) -> None:
        self.broken += findings
        if len(self.broken) >= MAX_FINDINGS:
            # This code fails `integrity`, since the later events are then not even checked for their form.
            self.broken.append(Finding(Code.INVALID_EVENT, "the rules were not checked past this event.", seq))
            self.has_stopped = True
        if not self.state.has_begun:
            self.has_stopped = True  # without event 0 there are no keys and no plan to judge the rest by
