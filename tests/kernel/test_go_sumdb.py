"""Opt-in, against Go's own packages for checkpoints and proofs: pytest -m peer"""

import os
import subprocess
from itertools import combinations

import pytest

from ledger.kernel.log import merkle
from ledger.kernel.log.notes import b64
from outside_programs import need
from studies import ROOT, Study, case, cli, write

pytestmark = pytest.mark.peer


def test_go_accepts_our_checkpoints_and_proofs():
    env = os.environ | {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
    subprocess.run([need("go"), "build", "-o", "check", ROOT / "tests/fixtures/check_tree.go"], env=env, check=True)
    study, heads = Study.init(), []
    for n in range(18):
        heads.append((n + 1, write(f"{n}.txt", study.checkpoint()["note"])))
        study.declare([case(f"c{n}")])
    vkey, leaves = (
        cli("checkpoint", "--vkey").stdout.strip(),
        bytes.fromhex("".join(row["hash"] for row in study.rows("events"))),
    )
    for (old, before), (new, after) in combinations(heads, 2):
        proof = [*map(b64, merkle.consistency_proof(leaves[: 32 * new], old))]
        subprocess.run(["./check", vkey, before, after, *proof], check=True)
    assert subprocess.run(["./check", vkey, before, after, *proof[::-1]], capture_output=True).returncode == 1
