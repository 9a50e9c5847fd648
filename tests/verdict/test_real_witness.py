"""Opt-in, against a real witness on 127.0.0.1: pytest -m peer"""

import re
import subprocess

import pytest

from ledger import Policy
from outside_programs import free_port, need, running
from studies import cli

pytestmark = pytest.mark.peer


def test_a_real_witness_cosigns_and_refuses_a_fork(study):
    program, address, head = need("aics-witness"), f"127.0.0.1:{free_port()}", study.checkpoint()
    made = subprocess.run(
        [program, "init", "--name", "witness.example/w1", "--listen", address],
        capture_output=True,
        text=True,
        check=True,
    )
    vkey, url = re.search(r"witness\.example/w1\+\S+", made.stdout)[0], f"http://{address}"
    with running([program, "serve", "--listen", address], url, bool):
        assert head["vkey"] in cli("anchor", "--witness", url, status=3).stderr
    subprocess.run([program, "add-log", "--origin", head["origin"], "--vkey", head["vkey"]], check=True)
    with running([program, "serve", "--listen", address], url, bool):
        cli("anchor", "--witness", url, "--witness-key", vkey)
        fork = study.copy("fork.db")
        study.finish().anchor(witness=url, witness_key=[vkey])
        cli("verify", "--witness-key", vkey, "--ask-witness", url, "--require", "anchored")
        for name in "abcd":
            fork.run(name, "uniform")
            with fork.refuses("checkpoint-mismatch"):
                fork.anchor(witness=url)
        assert fork.codes(Policy(witness_key=[vkey], ask_witness=[url])) == ["checkpoint-mismatch"]
