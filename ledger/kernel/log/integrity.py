"""The integrity of a log, whatever its events mean:

1. Events are numbered from 0 with no gap, and each entry is strict JSON within the limits.
2. Each stored hash is the hash of its entry, and each entry names the hash before it.
3. Commits cover every event. Each has the frontier of the Merkle tree so far, and is signed by the actor of its
   events, with a key that an event up to there has named.
4. No blob that an event names is missing, and each decompresses to bytes that have its hash. A blob may instead be
   marked as withheld, if every field that names it allows that. Those are listed, for the auditor to accept or not.

Whether a key may write what it signed is for the rules to say.
"""

import os
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from ledger.kernel import identity, jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, Unverified, finding_of
from ledger.kernel.log import merkle
from ledger.kernel.log.notes import Checkpoint, signed_by
from ledger.kernel.log.reader import MAX_ENTRY, NOTHING_READ, WITHHELD, Commit, Snapshot, Store, inflate

MAX_FINDINGS = 10_000
NO_PREVIOUS = "0" * 64  # the `prev` of event 0
_SIGNATURES_PER_JOB = 256
_MAX_PENDING_JOBS = 8


class References(NamedTuple):
    """For each type of event that has any, the fields of its `data` that name blobs, and those that hold keys."""

    blobs: Mapping[str, Sequence[str]]
    keys: Mapping[str, Sequence[str]]
    withholdable: Sequence[str]  # the fields, among `blobs`, whose blobs may be withheld


class Fingerprint:
    """A hash of all the entries read, by which two readers know that they saw the same bytes."""

    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, entries: list[bytes]) -> None:
        self._hash.update(b"\0".join(entries))

    def digest(self) -> bytes:
        return self._hash.digest()


class CommitsFingerprint:
    """A hash of all the commits read, by which a later reader knows that it has those that were checked."""

    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, commit: Commit) -> None:
        self._hash.update(b"%d %d %d %d " % (commit.size, *map(len, commit[1:])) + b"".join(commit[1:]))

    def digest(self) -> bytes:
        return self._hash.digest()


@dataclass
class CheckedLog:
    """The result of a check, and all that a later check needs to continue from it."""

    findings: list[Finding] = field(default_factory=list)
    origin: str | None = None
    leaves: bytearray = field(default_factory=bytearray)
    root: bytes = b""
    fingerprint: bytes = b""  # of the entries that the latest check read
    commits_fingerprint: bytes = b""  # of its commits
    tree: merkle.Frontier = field(default_factory=merkle.Frontier)
    keys: dict[str, bytes] = field(default_factory=dict)  # signing keys, by actor
    withheld: dict[str, str] = field(default_factory=dict)  # for each withheld blob, a field that names it
    reached: Snapshot = NOTHING_READ


class _Signature(NamedTuple):
    size: int  # of its commit
    public: bytes
    signature: bytes
    text: bytes


def check(store: Store, snapshot: Snapshot, references: References, log: CheckedLog) -> CheckedLog:
    """Check the log up to the snapshot, and return `log` updated. That is new, or from a check that found nothing."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        checker = _Checker(store, references, pool, log)
        try:
            checker.check_events_and_commits(snapshot)
            checker.check_signatures(leave_pending=0)
            checker.check_blobs(snapshot)
        except Unverified as error:
            log.findings.append(finding_of(error))
    log.reached = snapshot
    return log


def check_file(file: Path, snapshot: Snapshot, references: References) -> CheckedLog:
    """Check a whole log over a connection of its own. The arguments and the result can cross to another process."""
    with Store(file) as store:
        return check(store, snapshot, references, CheckedLog())


class _Checker:
    def __init__(self, store: Store, references: References, pool: ThreadPoolExecutor, log: CheckedLog) -> None:
        self.store = store
        self.references = references
        self.pool = pool
        self.result = log
        self.tree = log.tree
        self.tree_has_diverged = False
        self.keys = log.keys
        self.actor_changes: list[tuple[int, object]] = []  # since the last commit: an event's number, and its actor
        self.named_blobs: dict[str, tuple[int, str]] = {}  # each with an event that names it, and the field
        self.needed_blobs: set[str] = set()  # those that may not be withheld, whatever else names them too
        self.unchecked: list[_Signature] = []
        self.jobs: deque[Future[list[_Signature]]] = deque()

    def flag(self, code: Code, seq: int | None, message: str) -> None:
        if len(self.result.findings) >= MAX_FINDINGS:
            raise Unverified(Code.DAMAGED_FILE, f"checking stopped after {MAX_FINDINGS:,} findings.")
        self.result.findings.append(Finding(code, message, seq))

    def check_events_and_commits(self, snapshot: Snapshot) -> None:
        """Walk the events, and check each commit as soon as the events that it covers have been read."""
        leaves = self.result.leaves
        commits = self.store.commits(snapshot.last_commit, self.result.reached.last_commit + 1)
        commit = next(commits, None)
        fingerprint = Fingerprint()
        commits_fingerprint = CommitsFingerprint()
        size = merkle.count(leaves)  # the events read
        committed = size  # the events that the commits so far cover
        previous = leaves[-merkle.HASH_SIZE :].hex() or NO_PREVIOUS
        for rows in self.store.events(snapshot.last_event, self.result.reached.last_event + 1):
            fingerprint.add([entry for _, entry, _ in rows])
            for seq, entry, stored_hash in rows:
                if seq != size:
                    self.flag(Code.CHAIN_BROKEN, size, f"event {size} is missing: the next row is {seq}.")
                previous = self.check_event(seq, entry, stored_hash, previous)
                size = seq + 1
                while commit is not None and commit.size <= size:
                    self.check_commit(commit)
                    commits_fingerprint.add(commit)
                    committed = commit.size
                    commit = next(commits, None)

        if commit is not None:
            message = f"a commit covers {snapshot.last_commit} events, but event {size} and those after it are missing."
            self.flag(Code.BAD_COMMIT, size, message)
        elif committed < size:
            self.flag(Code.UNCOMMITTED_EVENT, committed, f"no commit signs event {committed} or those after it.")
        elif not leaves:
            self.flag(Code.CHAIN_BROKEN, 0, "the ledger has no events.")
        self.result.root = self.tree.catch_up(leaves, merkle.count(leaves)).root()
        self.result.fingerprint = fingerprint.digest()
        self.result.commits_fingerprint = commits_fingerprint.digest()

    def check_event(self, seq: int, entry: bytes, stored_hash: bytes, previous: str) -> str:
        """Check one event, record what it refers to, and return its hash."""
        leaf = merkle.leaf(entry)
        self.result.leaves += leaf
        own_hash = leaf.hex()
        if own_hash.encode() != stored_hash:
            self.flag(Code.HASH_MISMATCH, seq, f"event {seq} does not match its stored hash.")
        try:
            if len(entry) > MAX_ENTRY:
                raise ValueError("it is over the limit of 256 KiB")
            event = jsontext.loads(entry)
            if event["prev"] != previous or event["seq"] != seq:
                self.flag(Code.CHAIN_BROKEN, seq, f"event {seq} does not follow the event before it.")
            if not self.actor_changes or event["actor"] != self.actor_changes[-1][1]:
                self.actor_changes.append((seq, event["actor"]))
            for name in self.references.blobs.get(event["type"], ()):
                if blob := event["data"].get(name):
                    self.named_blobs[blob] = (seq, name)
                    if name not in self.references.withholdable:
                        self.needed_blobs.add(blob)
            for name in self.references.keys.get(event["type"], ()):
                self.record_key(event["data"][name])
            if seq == 0:
                self.record_origin(event["data"].get("origin"))
        except ValueError as error:
            self.flag(Code.INVALID_EVENT, seq, f"event {seq} cannot be read: {error!s:.200}.")
        except (KeyError, TypeError, AttributeError):
            self.flag(Code.INVALID_EVENT, seq, f"event {seq} cannot be read: it lacks the fields of an event.")
        return own_hash

    def record_key(self, key: Any) -> None:
        if identity.is_public_key(key):
            self.keys[identity.actor_of(key)] = identity.halves(key).signing

    def record_origin(self, origin: object) -> None:
        if isinstance(origin, str):
            self.result.origin = origin

    def check_commit(self, commit: Commit) -> None:
        size = commit.size
        place = f"the commit of size {size}"
        signer = commit.signer.decode(errors="replace")
        for seq, actor in self.actor_changes:
            if actor != signer:
                self.flag(Code.BAD_COMMIT, seq, f"the actor of event {seq} is not the signer of {place}.")
        self.actor_changes.clear()

        if size < 1 or not merkle.is_frontier(size, commit.frontier):
            self.flag(Code.BAD_COMMIT, size - 1, f"{place} has a malformed frontier.")
            return
        self.tree.catch_up(self.result.leaves, merkle.count(self.result.leaves))
        if bytes(self.tree) != commit.frontier and not self.tree_has_diverged:
            self.tree_has_diverged = True  # one changed event breaks every later commit, so report only the first
            self.flag(Code.BAD_COMMIT, size - 1, f"{place} is for other events than those stored before it.")

        if signer not in self.keys:
            self.flag(Code.NOT_AUTHORISED, size - 1, f"{place} is signed by a key that no event has named.")
            return
        head = Checkpoint(self.result.origin or "", size, merkle.Frontier(size, commit.frontier).root())
        self.unchecked.append(_Signature(size, self.keys[signer], commit.signature, head.text()))
        if len(self.unchecked) >= _SIGNATURES_PER_JOB:
            self.check_signatures(leave_pending=_MAX_PENDING_JOBS)

    def check_signatures(self, leave_pending: int) -> None:
        """Hand the unchecked signatures to another thread, and wait for all but the newest jobs."""
        self.jobs.append(self.pool.submit(_invalid_signatures, self.unchecked))
        self.unchecked = []
        while len(self.jobs) > leave_pending:
            for wrong in self.jobs.popleft().result():
                message = f"the signature of the commit of size {wrong.size} is wrong."
                self.flag(Code.BAD_SIGNATURE, wrong.size - 1, message)

    def check_blobs(self, snapshot: Snapshot) -> None:
        for name, body in self.store.blobs(snapshot.last_blob, self.result.reached.last_blob + 1):
            seq, named_by = self.named_blobs.pop(name, (None, None))
            if body != WITHHELD:
                try:
                    inflate(name, body)
                except Unverified as error:
                    self.flag(Code.BLOB_MISMATCH, seq, error.message)
            elif named_by is None or name in self.needed_blobs:
                self.flag(Code.BLOB_MISSING, seq, f"blob {name} is marked as withheld, and is not one that may be.")
            else:
                self.result.withheld[name] = named_by
        for name, (seq, _) in self.named_blobs.items():
            if not self.was_checked_before(name):
                self.flag(Code.BLOB_MISSING, seq, f"blob {name!s:.64}, which event {seq} names, is missing.")

    def was_checked_before(self, blob: object) -> bool:
        """Return whether an earlier check read this blob. A blob is stored once, so a new event can name an old one."""
        reached = self.result.reached
        return reached != NOTHING_READ and isinstance(blob, str) and self.store.has_blob(blob, reached.last_blob)


def _invalid_signatures(signatures: list[_Signature]) -> list[_Signature]:
    return [each for each in signatures if not signed_by(each.public, each.signature, each.text)]
