"""The integrity of a log, whatever its events mean:

1. Events are numbered from 0, and each entry is strict JSON within the limits.
2. Each stored hash is the hash of its entry, and each entry names the hash before it.
3. Commits cover every event. Each has the tree's frontier, and is signed by its events' actor.
4. Each blob inflates to bytes with its hash, and none that an event names is missing.

A large log is checked in a second process, while the first applies the rules.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from ledger import identity, jsontext
from ledger.errors import Finding, Unverified
from ledger.log import merkle
from ledger.log.notes import Checkpoint, signed_by
from ledger.log.store import MAX_ENTRY, Commit, Snapshot, Store, inflate

MAX_FINDINGS = 10_000
SECOND_PROCESS_FROM = 30_000  # events; below this, starting a process costs more than it saves
_KEY_FIELDS = {"ledger.created": ("creator", "custodian"), "key.granted": ("key",)}

BLOB_FIELDS = {
    "evidence.fetched": ("texts", "reply"),
    "prediction.committed": ("transcript",),
    "prediction.failed": ("transcript",),
    "batch.rewarded": ("batch",),
    "anchor.recorded": ("receipt",),
}

_Signed = tuple[int, bytes, bytes, bytes]  # size, public key, signature, text


class Fingerprint:
    """A hash of all the entries read, by which two readers know that they saw the same bytes."""

    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, rows: list[Any]) -> None:
        self._hash.update(b"\0".join([row[1] for row in rows]))

    def digest(self) -> bytes:
        return self._hash.digest()


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    origin: str | None = None
    leaves: bytearray = field(default_factory=bytearray)
    root: bytes = b""
    fingerprint: bytes = b""


class _Checker:
    def __init__(self, store: Store, at: Snapshot, pool: ThreadPoolExecutor) -> None:
        self.store, self.at, self.pool = store, at, pool
        self.result = Checked()
        self.tree = merkle.Frontier()
        self.diverged = False
        self.keys: dict[bytes, bytes] = {}
        self.actors: list[tuple[int, object]] = []  # where the actor changes, since the last commit
        self.wanted: dict[str, int] = {}  # blobs, with an event that names each
        self.unsent: list[_Signed] = []
        self.jobs: deque[Future[list[int]]] = deque()

    def flag(self, code: str, seq: int | None, message: str) -> None:
        if len(self.result.findings) >= MAX_FINDINGS:
            raise Unverified("damaged-file", f"checking stopped after {MAX_FINDINGS:,} findings.")
        self.result.findings.append(Finding(code, message, seq))

    def events(self) -> None:
        commits = self.store.commits(self.at.size)
        commit = next(commits, None)
        leaves, actors, fingerprint = self.result.leaves, self.actors, Fingerprint()
        size, covered, prev = 0, 0, "0" * 64
        for rows in self.store.events(self.at.seq):
            fingerprint.add(rows)
            for seq, entry, stored in rows:
                if seq != size:
                    self.flag("chain-broken", size, f"event {size} is missing: the next row is {seq}.")
                leaf = sha256(b"\0" + entry).digest()
                leaves += leaf
                digest = leaf.hex()
                if digest.encode() != stored:
                    self.flag("hash-mismatch", seq, f"event {seq} does not match its stored hash.")
                try:
                    if len(entry) > MAX_ENTRY:
                        raise ValueError("it is over the limit of 256 KiB")
                    event = jsontext.loads(entry)
                    if event["prev"] != prev or event["seq"] != seq:
                        self.flag("chain-broken", seq, f"event {seq} does not follow the event before it.")
                    if not actors or event["actor"] != actors[-1][1]:
                        actors.append((seq, event["actor"]))
                    if (kind := event["type"]) in BLOB_FIELDS:
                        for name in BLOB_FIELDS[kind]:
                            if blob := event["data"].get(name):
                                self.wanted[blob] = seq
                    elif kind in _KEY_FIELDS:
                        self.learn(seq, event)
                except (ValueError, KeyError, TypeError, AttributeError) as error:
                    problem = error if isinstance(error, ValueError) else "it lacks the fields of an event"
                    self.flag("invalid-event", seq, f"event {seq} cannot be read: {problem!s:.200}.")
                size, prev = seq + 1, digest
                while commit and commit.size <= size:
                    self.commit(commit)
                    covered, commit = commit.size, next(commits, None)
        if commit:
            message = f"a commit covers {self.at.size} events, but event {size} and those after it are missing."
            self.flag("bad-commit", size, message)
        elif covered < size:
            self.flag("uncommitted-event", covered, f"no commit signs event {covered} or those after it.")
        elif not leaves:
            self.flag("chain-broken", 0, "the ledger has no events.")
        self.result.root = self.tree.extend(leaves[32 * self.tree.size :]).root()
        self.result.fingerprint = fingerprint.digest()

    def learn(self, seq: int, event: dict[str, Any]) -> None:
        """Note the keys that an event names. Whether they may write is for the rules to say."""
        data = event["data"]
        if seq == 0 and isinstance(data["origin"], str):
            self.result.origin = data["origin"]
        for name in _KEY_FIELDS[event["type"]]:
            if identity.is_public_key(key := data[name]):
                self.keys[identity.actor_of(key).encode()] = identity.halves(key)[0]

    def commit(self, commit: Commit) -> None:
        size, place = commit.size, f"the commit of size {commit.size}"
        for seq, actor in self.actors:
            if actor != commit.signer.decode(errors="replace"):
                self.flag("bad-commit", seq, f"the actor of event {seq} is not the signer of {place}.")
        self.actors.clear()
        if size < 1 or len(commit.frontier) != 32 * size.bit_count():
            return self.flag("bad-commit", size - 1, f"{place} has a malformed frontier.")
        self.tree.extend(self.result.leaves[32 * self.tree.size :])
        if bytes(self.tree) != commit.frontier and not self.diverged:
            self.diverged = True  # one changed event spoils every later commit; the first is the place
            self.flag("bad-commit", size - 1, f"{place} is for other events than those stored before it.")
        if commit.signer not in self.keys:
            return self.flag("not-authorised", size - 1, f"{place} is signed by a key that was never granted.")
        head = Checkpoint(self.result.origin or "", size, merkle.Frontier(size, commit.frontier).root())
        self.unsent.append((size, self.keys[commit.signer], commit.signature, head.text()))
        if len(self.unsent) >= 256:
            self.signatures(pending=8)

    def signatures(self, pending: int = 0) -> None:
        batch, self.unsent = self.unsent, []
        self.jobs.append(self.pool.submit(lambda: [size for size, *rest in batch if not signed_by(*rest)]))
        while len(self.jobs) > pending:
            for size in self.jobs.popleft().result():
                self.flag("bad-signature", size - 1, f"the signature of the commit of size {size} is wrong.")

    def blobs(self) -> None:
        for name, body in self.store.blobs(self.at.blob):
            seq = self.wanted.pop(name, None)
            try:
                inflate(name, body)
            except Unverified as error:
                self.flag(error.code, seq, error.message)
        for name, seq in self.wanted.items():
            self.flag("blob-missing", seq, f"blob {name!s:.64}, which event {seq} names, is missing.")


def check(store: Store, at: Snapshot) -> Checked:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        checker = _Checker(store, at, pool)
        try:
            checker.events()
            checker.signatures()
            checker.blobs()
        except Unverified as error:
            checker.result.findings.append(Finding(error.code, error.message))
    return checker.result


@contextmanager
def checking(store: Store, at: Snapshot) -> Iterator[Callable[[], Checked]]:
    """Start the check, and yield a function that waits for its result."""
    child = None
    if at.seq >= SECOND_PROCESS_FROM and (os.cpu_count() or 1) > 1:
        # -P keeps the working folder, which may be the operator's, off the import path.
        command = [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve()", str(store.file)]
        try:
            child = subprocess.Popen([*command, *map(str, at)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        except OSError:
            child = None

    def wait() -> Checked:
        if child and child.stdout:
            with suppress(EOFError, pickle.UnpicklingError):  # if it died, the check is done here
                result: Checked = pickle.load(child.stdout)
                return result
        return check(store, at)

    try:
        yield wait
    finally:
        if child:
            with child:
                child.kill()


def serve() -> None:
    with Store(Path(sys.argv[1])) as store:
        pickle.dump(check(store, Snapshot(*map(int, sys.argv[2:]))), sys.stdout.buffer, protocol=5)
