"""Granted keys, and a custodian who is not the operator."""

import shutil
from types import SimpleNamespace

import pytest

from forgery import forge, load, tamper
from ledger import Ledger, Policy
from ledger.store import keys
from ledger.store.sealing import Envelope
from studies import CASES, PREDICTIONS, Study, case, cli

pytestmark = pytest.mark.slow


@pytest.fixture
def pair():
    key = cli("key", "new", "custodian.pem").stdout
    assert len(key.split()) == 1
    operator = Study.init(custodian=key)
    return SimpleNamespace(
        operator=operator, custodian=Study.open(operator.path, key="custodian.pem"), trust=Policy(trust_custodian=[key])
    )


def test_a_grant_lasts_until_it_is_revoked(study):
    key = Ledger.new_key("ci.pem")
    team = Study.open(study.path, key="ci.pem")
    cli("key", "grant", key)
    team.predict("r", PREDICTIONS)
    for forbidden in (lambda: team.grant(key), team.reveal, lambda: study.revoke(Ledger.public_key())):
        with study.refuses("not-authorised"):
            forbidden()
    cli("key", "revoke", key)
    with study.refuses("not-authorised"):
        team.run("u", "uniform")
    assert study.codes() == []
    early = forge(study, lambda e: e.move(e.at("key.revoked"), e.at("run.started")), ["ci.pem"])
    assert set(early.codes()) == {"not-authorised"}


def test_a_key_file_is_never_overwritten():
    key = cli("key", "new", "a.pem").stdout
    cli("key", "new", "a.pem", status=2)
    assert cli("key", "show", env={"LEDGER_KEY": "a.pem"}).stdout == key


def test_the_operator_can_neither_seal_nor_read_nor_reveal(pair):
    operator = pair.operator
    with operator.refuses("not-authorised"):
        operator.declare(CASES)
    pair.custodian.declare(CASES)
    operator.predict("r", PREDICTIONS[:3])
    for forbidden in (lambda: operator.seal(CASES), operator.reveal, lambda: operator.correct(CASES, reason="r")):
        with operator.refuses("not-authorised"):
            forbidden()
    with pytest.raises(ValueError, match="not sealed to this key"):
        Envelope.unwrap(
            keys.load(keys.path_of(None)),
            bytes.fromhex(operator.events()[1]["prev"]),
            operator.data("outcome.sealed")[0]["wrapped_key"],
        )
    assert operator.claim("custody", pair.trust) == "unproved"
    pair.custodian.reveal(close_runs=True)
    assert (operator.claim("custody", pair.trust), operator.claim("custody")) == ("proved", "unproved")
    assert operator.claim("custody", Policy(trust_custodian=[Ledger.public_key()])) == "failed"


def test_the_operator_cannot_forge_a_reveal(pair, tmp_path):
    pair.custodian.declare(CASES)
    pair.operator.predict("r", PREDICTIONS)
    pair.custodian.reveal()
    custodian = load(tmp_path / "custodian.pem")[0]
    forged = forge(
        pair.operator, lambda events: [e.update(actor=events[0]["actor"]) for e in events if e["actor"] == custodian]
    )
    assert (set(forged.codes()), forged.claim("custody", pair.trust)) == ({"not-authorised"}, "unproved")


def test_no_custody_where_the_creator_is_the_custodian(finished):
    assert finished.claim("custody", Policy(trust_custodian=[Ledger.public_key()])) == "unproved"


@pytest.mark.parametrize("fault", ["sealed late", "never sealed", "custodian predicts"])
def test_no_custody_where_the_custodian_slipped(pair, fault):
    pair.operator.declare([case(name) for name in "ABCD"])
    pair.custodian.seal(CASES if fault == "custodian predicts" else CASES[:3])
    with pair.operator.refuses("not-authorised"):
        pair.custodian.predict("r", PREDICTIONS)
    pair.operator.grant(Ledger.public_key("custodian.pem"))
    (pair.custodian if fault == "custodian predicts" else pair.operator).predict("r", PREDICTIONS)
    if fault == "sealed late":
        pair.custodian.seal(CASES)
    pair.custodian.reveal(CASES)
    assert (pair.operator.codes(), pair.operator.claim("custody", pair.trust)) == ([], "unproved")


def test_copy_reveal_restore_predict_is_stopped(pair):
    operator, custodian = pair.operator, pair.custodian
    custodian.declare(CASES)
    operator.run("decoy", "uniform")
    shutil.copy(operator.path, "backup.db")
    custodian.reveal()
    shutil.copy("backup.db", operator.path)
    operator.predict("oracle", [{"id": row["id"], "probability": row["outcome"]} for row in CASES])
    with operator.refuses("history-forked"):
        custodian.reveal()
    cli("reveal", "--key", "custodian.pem", "--restored", "the disk failed")
    verdict = operator.verify().verdict
    assert verdict["subject"]["run"] == "oracle"
    assert [reason["code"] for reason in verdict["reasons"]] == ["custody-overridden"]
    assert operator.codes() == ["verdict-failed"]
    assert operator.claim("custody", pair.trust) == "unproved"
    assert custodian.reveal().counts["skipped"] == 4


def test_the_custodian_cannot_be_made_to_adopt_forged_events(pair, tmp_path):
    pair.operator.declare([case("A"), case("B")])
    (custodian, _), (operator, signing) = load(tmp_path / "custodian.pem"), load(keys.path_of(None))

    def seal_in_their_name(events):
        events.add(3, "outcome.sealed", case="A", commitment="0" * 64, wrapped_key="x", ciphertext="x")
        events[3]["actor"] = custodian

    # The operator lacks that key, and so signs the last commit with their own.
    forged = forge(pair.operator, seal_in_their_name, ["custodian.pem"])
    signature = signing.sign(forged.checkpoint()["note"].partition("\n\n")[0].encode() + b"\n")
    tamper(forged, ("UPDATE commits SET signer = ?, signature = ? WHERE size = 4", (operator, signature)))
    handed_over = Study.open("tampered.db", key="custodian.pem")
    with handed_over.refuses("bad-commit"):
        handed_over.seal([{"id": "B", "outcome": 1}])
