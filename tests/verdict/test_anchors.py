"""Checkpoints, witnesses and time stamps, against an operator who holds the key."""

import subprocess
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import pytest

from authorities import Tsa, Witness
from forgery import forge
from ledger import Ledger, Policy
from studies import PREDICTIONS, Study, case, cli, cli_json, write

pytestmark = pytest.mark.slow


def drop_the_hard_case(events):
    events.drop(lambda event: event["data"].get("case") != "D" and event["type"] != "score.computed")


def test_a_rewritten_history_fails_only_against_a_checkpoint(finished):
    kept = write("kept.txt", cli("checkpoint", env={"LEDGER_HOME": "nowhere"}).stdout)
    assert cli_json("verify", "--checkpoint", kept, "--require", "anchored")["ok"]
    assert not Path("nowhere").exists()
    rewritten = forge(finished, drop_the_hard_case)
    for _ in range(3):
        rewritten.score()
        assert rewritten.verify().ok
        assert rewritten.codes(Policy(checkpoint=[kept])) == ["checkpoint-mismatch"]
        rewritten.run(f"padding{rewritten.verify().size}", "uniform", unblinded=True)


def test_a_cut_off_tail_fails_against_a_checkpoint(finished):
    kept = write("kept.txt", finished.checkpoint()["note"])
    forge(finished, lambda events: events.pop())
    verdict = cli_json("verify", "forged.db", "--checkpoint", kept, status=1)
    assert (verdict["findings"][0]["code"], verdict["claims"]["anchored"]["status"]) == (
        "checkpoint-mismatch",
        "failed",
    )


def test_an_old_checkpoint_holds_but_does_not_anchor_what_came_later(study):
    old = write("old.txt", study.checkpoint()["note"])
    study.finish()
    assert (study.codes(Policy(checkpoint=[old])), study.claim("anchored", Policy(checkpoint=[old]))) == (
        [],
        "unproved",
    )
    Path("new.txt").write_bytes(study.checkpoint()["note"].replace("\n", "\r\n").encode("utf-16"))
    assert study.claim("anchored", Policy(checkpoint=[old, "new.txt"])) == "proved"


def test_another_ledger_is_no_substitute(finished):
    kept = write("kept.txt", finished.checkpoint()["note"])
    Ledger.new_key("other.pem")
    other = Study.init("other.db", key="other.pem")
    assert other.codes(Policy(checkpoint=[kept])) == ["checkpoint-mismatch"]
    pinned = Policy(trust=[cli("key", "show").stdout])
    assert (finished.claim("signer", pinned), finished.claim("signer")) == ("proved", "unproved")
    assert (other.claim("signer", pinned), other.codes(pinned)) == ("failed", ["untrusted-creator"])


def test_remember_demands_that_the_next_ledger_extend_the_last(study):
    study.copy("old.db")
    assert cli_json("verify", "--remember", "seen")["claims"]["anchored"]["status"] == "unproved"
    study.finish()
    cli("verify", "--remember", "seen")
    cli("verify", "old.db", "--remember", "seen", status=1)
    assert Path("seen").read_text("utf-8") == study.checkpoint()["note"]


def test_a_witness_cosigns_and_refuses_a_fork(study, serve):
    witness = Witness()
    url, trusted = serve(witness).url, Policy(witness_key=[witness.vkey])
    study.anchor(witness=url)
    fork = study.copy("fork.db")
    study.finish()
    assert study.claim("anchored", trusted) == "unproved"
    cli("anchor", "--witness", url, "--witness-key", witness.vkey)
    assert study.anchor(witness=url).counts["anchored"] == 0
    assert (study.claim("anchored", trusted), study.claim("anchored")) == ("proved", "unproved")
    assert study.claim("anchored", Policy(witness_key=[Witness().vkey])) == "unproved"
    for name in ("short", "a", "b", "c"):  # first shorter than the witness knows, then longer
        fork.run(name, "uniform")
        with fork.refuses("checkpoint-mismatch"):
            fork.anchor(witness=url)


def test_asking_the_witness_finds_a_rollback_to_an_anchored_state(study, serve):
    witness = Witness()
    url = serve(witness).url
    study.anchor(witness=url)
    rolled_back = study.copy("old.db")
    study.finish().anchor(witness=url)
    assert rolled_back.claim("anchored", Policy(witness_key=[witness.vkey])) == "proved"
    asking = Policy(witness_key=[witness.vkey], ask_witness=[url])
    assert (rolled_back.codes(asking), study.codes(asking)) == (["checkpoint-mismatch"], [])


def test_only_the_creator_goes_to_a_witness(study, serve):
    study.grant(Ledger.new_key("team.pem"))
    with study.refuses("not-authorised"):
        Ledger.open(study.path, key="team.pem").anchor(witness=serve(Witness()).url)


@pytest.mark.parametrize("kind", ["tsa", "witness"])
@pytest.mark.parametrize("reply", [(500, b""), b"junk", b""])
def test_a_bad_receipt_is_not_recorded(study, serve, kind, reply):
    with study.refuses("no-service"):
        study.anchor(**{kind: serve(lambda request: reply).url})


@pytest.mark.parametrize("kind", ["tsa", "witness"])
def test_a_receipt_cannot_be_moved_to_another_history(finished, serve, kind):
    finished.anchor(**{kind: serve(Tsa() if kind == "tsa" else Witness()).url})
    other = forge(finished, lambda e: (drop_the_hard_case(e), e.pop()), name="other.db").checkpoint()

    def move(events):
        drop_the_hard_case(events)
        events[-1]["data"].update(size=other["size"], root=other["root"])

    assert forge(finished, move).codes() == ["anchor-invalid"]
    assert forge(finished, lambda events: events[1].update(time="2020-01-01T00:00:00Z")).codes()[-1] == "anchor-invalid"


def future_study(**fields):
    study = Study.init()
    study.declare([case("A", **{"resolves": "2999-01-01"} | fields)])
    return study


def test_openssl_stamps_a_prospective_run(serve):
    study, tsa = future_study(), Tsa()
    url, trusted = serve(tsa).url, Policy(tsa_root=[tsa.root])
    study.anchor(tsa=url)
    study.predict("r", PREDICTIONS[:1])
    assert study.claim("prospective", trusted) == "unproved"  # the stamp came before the run
    cli("anchor", "--tsa", url)
    study.reveal([{"id": "A", "outcome": 1}])
    assert "With no witness" in cli("verify", "--tsa-root", tsa.root, "--require", "prospective", "--details").stdout
    assert "unsealed-outcome" in [note.code for note in study.verify().caveats]
    assert "unsealed-outcome" not in [note.code for note in study.verify(trusted).caveats]
    assert (study.claim("prospective"), study.claim("anchored", trusted)) == ("unproved", "unproved")
    assert study.claim("prospective", Policy(tsa_root=[Tsa("another").root])) == "unproved"

    anchor = study.data("anchor.recorded")[-1]
    Path("reply.tsr").write_bytes(study.blob(anchor["receipt"]))
    write(
        "text",
        f"{study.checkpoint()['origin']}\n{anchor['size']}\n{b64encode(bytes.fromhex(anchor['root'])).decode()}\n",
    )
    subprocess.run(["openssl", "ts", "-verify", "-in", "reply.tsr", "-data", "text", "-CAfile", tsa.root], check=True)

    study.correct([{"id": "A", "outcome": 1, "resolved_on": "2025-03-05"}], reason="it came early")
    assert study.claim("prospective", trusted) == "unproved"


@pytest.mark.parametrize("resolves", ["2025-04-01", None, "today"])
def test_a_backdated_run_is_not_prospective(serve, resolves):
    study = future_study(resolves=datetime.now(UTC).date() if resolves == "today" else resolves)
    study.predict("r", PREDICTIONS[:1])
    backdated, tsa = forge(study, lambda events: [event.update(time="2025-03-02T00:00:00Z") for event in events]), Tsa()
    backdated.anchor(tsa=serve(tsa).url)
    assert backdated.claim("prospective", Policy(tsa_root=[tsa.root])) == "unproved"


def test_a_primary_chosen_after_the_stamp_is_not_prospective(serve):
    study, tsa = future_study(), Tsa()
    study.run("r", "uniform")
    study.anchor(tsa=serve(tsa).url)
    assert study.claim("prospective", Policy(tsa_root=[tsa.root])) == "proved"
    study.run("r", "uniform", primary=True)
    assert study.claim("prospective", Policy(tsa_root=[tsa.root])) == "unproved"


def test_a_witness_before_the_events_leaves_no_room_for_other_versions(serve):
    study, witness = future_study(), Witness()
    study.run("r", "uniform")
    study.anchor(witness=serve(witness).url)
    claim = study.verify(Policy(witness_key=[witness.vkey])).claims["prospective"]
    assert (claim.status, "other versions" in claim.reason) == ("proved", False)
