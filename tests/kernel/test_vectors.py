"""Published Merkle and signed-note test vectors."""

import json
from base64 import b64decode
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import forgery
from authorities import consistent
from ledger.kernel.log import merkle
from ledger.kernel.log.notes import Checkpoint, SignedNote, VerifierKey, b64


def vector(data, name):
    return json.loads((data / "vectors" / name).read_text("utf-8"))


def test_roots(data):
    found = vector(data, "rfc6962-roots.json")
    leaves = b"".join(merkle.leaf(bytes.fromhex(entry)) for entry in found["leaves_hex"])
    (roots,) = (value for name, value in found.items() if name.startswith("root"))
    assert [root.hex() for root in merkle.roots_at(leaves, set(range(9))).values()] == roots


def test_consistency_proofs(data):
    cases = [*map(json.loads, (data / "vectors/merkle-consistency.jsonl").read_text().splitlines())]
    leaves = bytes.fromhex("".join(vector(data, "rfc6962-roots.json")["leaf_hashes_hex"]))
    assert len(cases) == 98
    for case in cases:
        old, new, proof = case["size1"], case["size2"], [*map(b64decode, case["proof"] or [])]
        assert consistent(old, new, b64decode(case["root1"]), b64decode(case["root2"]), proof) != case["wantErr"]
        assert case["wantErr"] or merkle.consistency_proof(leaves[: 32 * new], old) == proof


def test_every_small_tree_and_proof():
    leaves = [merkle.leaf(b"%d" % n) for n in range(34)]
    for new in range(1, 35):
        joined, root = b"".join(leaves[:new]), forgery.root(leaves[:new])
        assert bytes(merkle.Frontier().extend(joined)) == forgery.frontier(leaves[:new])
        for old in range(1, new + 1):
            assert consistent(old, new, forgery.root(leaves[:old]), root, merkle.consistency_proof(joined, old))


def test_the_signed_note(data):
    (example,) = vector(data, "signed-note.json")
    verifier = VerifierKey.parse(example["vkey"])
    assert (str(verifier), SignedNote.parse(example["note"].encode()).signature_times([verifier])) == (
        example["vkey"],
        [0],
    )
    with pytest.raises(ValueError, match="wrong"):
        SignedNote.parse(example["note"].replace("an example", "another").encode()).signature_times([verifier])


def test_the_worked_example(data):
    example = vector(data, "worked-example.json")
    log, witness = VerifierKey.parse(example["log_vkey"]), VerifierKey.parse(example["witness_vkey"])
    key = Ed25519PrivateKey.from_private_bytes(sha256(example["log_seed_label"].encode()).digest())
    leaves = b"".join(merkle.leaf(entry.encode()) for entry in example["entries"])
    three, five = (Checkpoint(log.name, size, merkle.root(leaves[: 32 * size])).text() for size in (3, 5))
    assert log.note(three, key.sign(three)).decode() == example["checkpoint_3"]
    proof = "".join(f"{b64(item)}\n" for item in merkle.consistency_proof(leaves, 3))
    assert f"old 3\n{proof}\n{log.note(five, key.sign(five)).decode()}" == example["add_checkpoint_3_to_5"]
    cosigned = SignedNote.parse(log.note(five, key.sign(five)) + example["cosignature_5"].encode())
    assert cosigned.signature_times([witness]) == [example["cosignature_time"]]
