"""A second verifier, for integrity, order and Brier scores: `python independent_verifier.py LEDGER`.

It follows docs/format.md and docs/scores.md, and uses only the standard library and cryptography.
"""

import json
import sqlite3
import sys
import zlib
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def demand(condition):
    if not condition:
        raise ValueError


def unique(pairs):
    demand(len(dict(pairs)) == len(pairs))
    return dict(pairs)


def read(path):
    """The events, if every hash, link, commit and blob checks."""
    db = sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)
    commits = {size: rest for size, *rest in db.execute("SELECT size, signer, signature, frontier FROM commits")}
    blobs = {name: zlib.decompress(body) for name, body in db.execute("SELECT hash, body FROM blobs")}
    demand(all(sha256(plain).hexdigest() == name for name, plain in blobs.items()))
    events, stack, keys, actors, prev = [], [], {}, set(), "0" * 64
    for seq, entry, stored in db.execute("SELECT seq, CAST(entry AS BLOB), hash FROM events ORDER BY seq").fetchall():
        event = json.loads(entry, object_pairs_hook=unique, parse_constant=lambda _: demand(False))
        data, leaf = event["data"], sha256(b"\0" + entry).digest()
        demand(seq == event["seq"] == len(events) and event["prev"] == prev and stored == leaf.hex())
        demand(
            all(data[name] in blobs for name in ("texts", "reply", "transcript", "batch", "receipt") if data.get(name))
        )
        for word in (data[name] for name in ("creator", "custodian", "key") if name in data):
            raw = bytes.fromhex(word.removeprefix("lpk1-"))
            keys[sha256(b"eval-ledger/key/v1\0" + raw).hexdigest()] = Ed25519PublicKey.from_public_bytes(raw[:32])
        events.append(event)
        actors.add(event["actor"])
        stack.append(leaf)
        prev = stored
        while len(stack) > len(events).bit_count():
            stack[-2:] = [sha256(b"\1" + stack[-2] + stack[-1]).digest()]
        if len(events) in commits:
            signer, signature, frontier = commits.pop(len(events))
            root = stack[-1]
            for left in reversed(stack[:-1]):
                root = sha256(b"\1" + left + root).digest()
            demand(actors == {signer} and frontier == b"".join(stack))
            text = f"{events[0]['data']['origin']}\n{len(events)}\n{b64encode(root).decode()}\n"
            keys[signer].verify(signature, text.encode())
            actors = set()
    demand(events and not commits and not actors)
    return events


def brier(case, prediction, outcome, plan):
    options = case.get("options")
    if prediction is None and plan["missing"] == "worst":
        return 2 if options else 1
    if not options:
        return ((0.5 if prediction is None else prediction) - outcome) ** 2
    return sum(((prediction[o] if prediction else 1 / len(options)) - (o == outcome)) ** 2 for o in options)


def verify(path):
    try:
        events = read(path)
    except (ValueError, KeyError, TypeError, InvalidSignature, zlib.error, sqlite3.Error):
        return {"integrity": False}
    plan, cases, modes, answers, outcomes = events[0]["data"]["plan"], {}, {}, {}, {}
    revealed, voided, closed, order = set(), set(), [], True
    for event in events:
        data, kind = event["data"], event["type"]
        case = cases.setdefault(data["case"], data) if "case" in data else {"question": ""}
        default = sha256(f"{case.get('resolves') or ''}\n{case['question']}".encode()).hexdigest()
        group = case.get("group") or f"q-{default[:16]}"
        if kind == "outcome.revealed" or data.get("inherited"):
            revealed.add(group)
        if kind in ("outcome.revealed", "outcome.corrected"):
            outcomes[data["case"]] = (json.loads(data["opening"]) if "opening" in data else data).get("outcome")
        elif kind == "case.voided":
            voided.add(data["case"])
        elif kind == "run.started":
            modes[data["run"], data["split"]] = data["mode"]
        elif kind == "prediction.committed":
            answers[data["run"], data["case"]] = data.get("probability", data.get("probabilities"))
            order = order and not (modes[data["run"], case["split"]] == "blind" and group in revealed)
        elif kind == "run.closed" and not data.get("abandoned") and modes[data["run"], data["split"]] != "training":
            closed.append((data["run"], data["split"]))
    strata = {}
    for run, split in closed:
        for name, case in cases.items():
            if (
                case["split"] == split
                and case["kind"] != "custom"
                and name not in voided
                and outcomes.get(name) is not None
            ):
                tag = case["tags"][plan["average_over"]] if plan.get("average_over") else None
                score = brier(case, answers.get((run, name)), outcomes[name], plan)
                strata.setdefault(f"{run} {split} {case['kind']}", {}).setdefault(tag, []).append(score)
    scores = {key: sum(sum(s) / len(s) for s in tags.values()) / len(tags) for key, tags in strata.items()}
    return {"integrity": True, "order": order, "brier": scores}


if __name__ == "__main__":
    print(json.dumps(found := verify(sys.argv[1]), indent=2))
    sys.exit(not (found["integrity"] and found["order"]))
