"""fixtures/format-1.db has every event type of format 1. Every later release must read it as this one does.

Never regenerate these files. The keys in fixtures/ protect nothing, and are for this test alone.
"""

import shutil

from pytest import approx

import independent_verifier
from ledger import Ledger, Policy
from ledger.kernel import events
from studies import ROOT, Study

FIXTURES = ROOT / "tests/fixtures"
ADDED_LATER = {"ledger.upgraded", "analysis.registered", "study.applied"}
SCORERS = [f"{FIXTURES / 'scorers.py'}:{name}" for name in ("distance", "closeness")]


def test_it_has_every_event_type():
    types = {event["type"] for event in Study.open(FIXTURES / "format-1.db").events()}
    assert types == set(events.MODELS) - ADDED_LATER


def test_it_verifies_against_its_checkpoint_and_receipts():
    policy = Policy(
        require=["integrity", "order", "accounting", "cutoff", "scores", "signer", "anchored"],
        trust=[Ledger.public_key(FIXTURES / "creator.pem")],
        checkpoint=[FIXTURES / "checkpoint.txt"],
        tsa_root=[FIXTURES / "tsa-root.pem"],
        witness_key=[(FIXTURES / "witness.txt").read_text()],
        integrity_only=True,
    )
    verdict = Ledger.open(FIXTURES / "format-1.db").verify(policy, scorers=SCORERS)
    assert verdict.ok
    assert "anchor-untrusted" not in {found.code for found in verdict.findings}


def test_its_score_does_not_stand():
    """To have every event type, it voids a case, leaves others open and restores a backup."""
    verdict = Ledger.open(FIXTURES / "format-1.db").verify(scorers=SCORERS).verdict
    assert verdict["subject"]["run"] == "policy"
    assert {reason["code"] for reason in verdict["reasons"]} == {"missing-cases", "custody-overridden"}


def test_its_scores():
    rows = Ledger.open(FIXTURES / "format-1.db").replay(scorers=SCORERS)["scores"]
    found = {"{run} {split} {kind}".format(**row): row["value"] for row in rows}
    assert found.pop("policy test custom") == 2
    assert [found[f"policy test {kind}"] for kind in ("binary", "categorical")] == approx([(0.64 + 0.25) / 2, 0.08])
    assert independent_verifier.verify(FIXTURES / "format-1.db") == {
        "integrity": True,
        "order": True,
        "brier": approx(found),
    }


def test_its_keys_still_open_what_is_sealed_and_append():
    study = Study.open(shutil.copy(FIXTURES / "format-1.db", "."), key=shutil.copy(FIXTURES / "custodian.pem", "."))
    study.reveal(split="sealed", force=True)
    assert study.show("S")["outcome"] == 0.25
    assert study.codes(Policy(integrity_only=True)) == []
    operator = Study.open(study.path, key=FIXTURES / "creator.pem")
    with operator.refuses("late-prediction"):
        operator.run("new", "uniform", split="sealed")
