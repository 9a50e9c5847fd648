"""Check a ledger's hashes, links, commits, signatures and blobs, and that no blind prediction follows a reveal
in its group, then recompute its Brier scores. It follows docs/reference/format.md."""

import json
import math
import sqlite3
import sys
import zlib
from base64 import b64encode
from collections import Counter
from contextlib import closing
from functools import reduce
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

GARBAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def require(condition):
    if not condition:
        raise ValueError("the ledger is not intact")


def read_events(db):
    blobs = set()
    for name, body in db.execute("SELECT hash, body FROM blobs"):
        stream = zlib.decompressobj()
        require(sha256(stream.decompress(body, 32 << 20)).hexdigest() == name and stream.eof and not stream.unused_data)
        blobs.add(name)
    commits = {size: rest for size, *rest in db.execute("SELECT size, signer, signature, frontier FROM commits")}
    events, peaks, keys, actors, previous = [], [], {}, set(), "0" * 64
    for seq, entry, digest in db.execute("SELECT seq, entry, hash FROM events ORDER BY seq"):
        event = json.loads(entry)
        data = event["data"]
        require(event.keys() == {"seq", "prev", "time", "actor", "type", "data"} and None not in event.values())
        require(seq == event["seq"] == len(events) and event["prev"] == previous)
        require(digest == sha256(b"\0" + entry.encode()).hexdigest())
        fields = "texts reply transcript rationale_blob message_blob problem_blob stored entry batch receipt".split()
        require({data.get(field) for field in fields} - {None} <= blobs)
        for field in {"ledger.created": ("creator", "custodian"), "key.granted": ("key",)}.get(event["type"], ()):
            key = bytes.fromhex(data[field].removeprefix("lpk1-"))
            keys[sha256(b"eval-ledger/key/v1\0" + key).hexdigest()] = Ed25519PublicKey.from_public_bytes(key[:32])
        previous = digest
        events.append(event)
        actors.add(event["actor"])
        peaks.append(bytes.fromhex(digest))
        while len(peaks) > len(events).bit_count():
            peaks[-2:] = [sha256(b"\1" + peaks[-2] + peaks[-1]).digest()]
        if len(events) in commits:
            signer, signature, frontier = commits.pop(len(events))
            require(actors == {signer} and frontier == b"".join(peaks))
            root = reduce(lambda right, left: sha256(b"\1" + left + right).digest(), reversed(peaks))
            checkpoint = f"{events[0]['data']['origin']}\n{len(events)}\n{b64encode(root).decode()}\n"
            keys[signer].verify(signature, checkpoint.encode())
            actors.clear()
    require(events and not commits and not actors and events[0]["data"]["format"] in (1, 2, 3))
    return events


def brier(case, answer, outcome, missing):
    binary = case["kind"] == "binary"
    if answer is None and missing == "worst":
        return 1 if binary else 2
    if binary:
        return ((answer["probability"] if answer else 0.5) - outcome) ** 2
    shares = answer["probabilities"] if answer else dict.fromkeys(case["options"], 1 / len(case["options"]))
    return math.fsum((shares[option] - (option == outcome)) ** 2 for option in case["options"])


def replay(events):
    plan = events[0]["data"]["plan"]
    cases, groups, outcomes, modes, answers, scores = {}, {}, {}, {}, {}, {}
    revealed, voided, closed, order = set(), set(), [], True
    for event in events:
        kind, data, name = event["type"], event["data"], event["data"].get("case")
        if kind == "case.declared":
            cases[name] = data
            question = f"{data.get('resolves') or ''}\n{data['question']}"
            groups[name] = data.get("group") or "q-" + sha256(question.encode()).hexdigest()[:16]
            if data.get("inherited"):
                revealed.add(groups[name])
        elif kind == "case.voided":
            voided.add(name)
        elif kind == "outcome.revealed":
            outcomes[name] = json.loads(data["opening"])["outcome"]
            revealed.add(groups[name])
        elif kind == "outcome.corrected":
            outcomes[name] = data.get("outcome")
        elif kind == "run.started":
            modes[data["run"], data["split"]] = data["mode"]
        elif kind == "prediction.committed":
            answers[data["run"], name] = data
            if modes[data["run"], cases[name]["split"]] == "blind" and groups[name] in revealed:
                order = False
        elif kind == "run.closed" and not data.get("abandoned") and modes[data["run"], data["split"]] != "training":
            closed.append((data["run"], data["split"]))
    for name, case in cases.items():
        for run, split in closed:
            counted = case["split"] == split and name not in voided and outcomes.get(name) is not None
            if counted and case["kind"] in ("binary", "categorical"):
                tag = case["tags"][plan["average_over"]] if plan.get("average_over") else None
                score = brier(case, answers.get((run, name)), outcomes[name], plan["missing"])
                scores.setdefault(f"{run} {split} {case['kind']}", []).append((tag, score))
    return {"order": order, "brier": {label: average(pairs) for label, pairs in scores.items()}}


def average(pairs):
    sizes = Counter(tag for tag, _ in pairs)
    return math.fsum(score / (len(sizes) * sizes[tag]) for tag, score in pairs)


def verify(path):
    try:
        with closing(sqlite3.connect(Path(path).resolve().as_uri() + "?mode=ro", uri=True)) as db:
            return {"integrity": True, **replay(read_events(db))}
    except (*GARBAGE, sqlite3.Error, zlib.error, InvalidSignature):
        return {"integrity": False}


if __name__ == "__main__":
    result = verify(sys.argv[1])
    print(json.dumps(result, indent=2))
    sys.exit(0 if result["integrity"] and result["order"] else 1)
