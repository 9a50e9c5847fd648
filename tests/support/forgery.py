"""A dishonest operator: rewrites a ledger, then chains and signs it properly. It shares no code with the product."""

import hashlib
import json
import os
import re
import sqlite3
from base64 import b64encode
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from studies import Study


def sha256(raw):
    return hashlib.sha256(raw).digest()


def load(path):
    signing, sealing = (
        load_pem_private_key(block, None)
        for block in re.findall(rb"(?s)-----BEGIN.*?END PRIVATE KEY-----", path.read_bytes())
    )
    raw = signing.public_key().public_bytes_raw() + sealing.public_key().public_bytes_raw()
    return sha256(b"eval-ledger/key/v1\0" + raw).hex(), signing


def root(leaves):
    if len(leaves) == 1:
        return leaves[0]
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + root(leaves[:half]) + root(leaves[half:]))


def frontier(leaves):
    half = 1 << len(leaves).bit_length() - 1 if leaves else 0
    return root(leaves[:half]) + frontier(leaves[half:]) if leaves else b""


class Events(list):
    def at(self, type, **data):
        return next(n for n, e in enumerate(self) if e["type"] == type and data.items() <= e["data"].items())

    def data(self, type, **data):
        return self[self.at(type, **data)]["data"]

    def move(self, source, target):
        self.insert(target, self.pop(source))

    def add(self, at, type, **data):
        self.insert(at, self[0] | {"type": type, "data": data})

    def drop(self, keep):
        self[:] = [event for event in self if keep(event)]


def forge(study, change, keys=(), text=lambda seq, entry: entry, name="forged.db"):
    """The result has only the format's own columns, and one commit for each event."""
    signers = dict(map(load, (Path(os.environ["LEDGER_HOME"], "key.pem"), *map(Path, keys))))
    events = Events(study.events())
    origin = events[0]["data"]["origin"]
    change(events)
    Path(name).unlink(missing_ok=True)
    with closing(sqlite3.connect(name)) as db, closing(sqlite3.connect(study.path)) as source:
        db.executescript(
            "CREATE TABLE events(seq INTEGER PRIMARY KEY, entry TEXT, hash TEXT);"
            "CREATE TABLE commits(size INTEGER PRIMARY KEY, signer TEXT, signature BLOB, frontier BLOB);"
            "CREATE TABLE blobs(hash TEXT PRIMARY KEY, body BLOB);"
        )
        db.executemany("INSERT INTO blobs VALUES (?, ?)", source.execute("SELECT hash, body FROM blobs"))
        leaves = []
        for seq, event in enumerate(events):
            prev = leaves[-1].hex() if leaves else "0" * 64
            entry = text(seq, json.dumps(event | {"seq": seq, "prev": prev}, separators=(",", ":"), ensure_ascii=False))
            leaves.append(sha256(b"\0" + entry.encode()))
            db.execute("INSERT INTO events VALUES (?, ?, ?)", (seq, entry, leaves[-1].hex()))
            signature = signers[event["actor"]].sign(
                f"{origin}\n{seq + 1}\n{b64encode(root(leaves)).decode()}\n".encode()
            )
            db.execute(
                "INSERT INTO commits VALUES (?, ?, ?, ?)", (seq + 1, event["actor"], signature, frontier(leaves))
            )
        db.commit()
    return Study.open(name)


def tamper(study, *statements, name="tampered.db"):
    """A copy changed by someone who has no key."""
    copy = study.copy(name)
    with closing(sqlite3.connect(name)) as db:
        for (trigger,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER {trigger}")
        for statement in statements:
            db.execute(*statement) if isinstance(statement, tuple) else db.execute(statement)
        db.commit()
    return copy


def as_format_1(events):
    """For `forge`. Every study has the counts of its rows, which would hide whatever else format 1 lacks."""
    events[0]["data"]["format"] = 1
    for event in events:
        event["data"].pop("file", None)
        event["data"].get("agent", {}).pop("files", None)
