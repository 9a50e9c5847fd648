"""`score` and `reveal` verify before they take the write lock, and under it verify only what has come since."""

import sqlite3
from contextlib import closing

import pytest

from forgery import forge, tamper
from ledger import LedgerError, Policy
from ledger.store.session import Session
from studies import CORPUS, PREDICTIONS, Study, case, cli, jsonl


def meanwhile(study, act):
    """The study, opened so that `act` is done once, when its verification has read every event."""
    pending = [act]

    def progress(task, done, total):
        if task == "Verifying" and pending:
            pending.pop()()

    return Study.open(study.path, progress=progress)


def overwrite(study, other):
    with closing(sqlite3.connect(other.path)) as source, closing(sqlite3.connect(study.path)) as target:
        source.backup(target)


@pytest.fixture(autouse=True)
def impatient(isolated, monkeypatch):
    monkeypatch.setenv("LEDGER_LOCK_TIMEOUT", "0.1")


@pytest.mark.slow
def test_a_score_with_nothing_to_record_takes_no_write_lock(finished):
    with closing(sqlite3.connect(finished.path)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert "already recorded" in cli("score").stderr


@pytest.mark.slow
def test_a_score_takes_in_what_was_written_while_it_verified(study):
    study.predict("r", PREDICTIONS)
    study.reveal()

    def write():
        study.void(["D"], reason="late")
        study.run("u", "uniform", unblinded=True)

    scores = meanwhile(study, write).score().details["scores"]
    assert [(row["run"], row["counts"]["voided"]) for row in scores] == [("r", 1), ("u", 1)]
    assert len(study.events("score.computed")) == 2
    assert study.codes(Policy(allow="late-voids")) == []


def test_a_reveal_sees_a_run_that_opened_while_it_verified(study):
    study.predict("r", PREDICTIONS)
    with pytest.raises(LedgerError, match="run-open"):
        meanwhile(study, lambda: study.predict("new", PREDICTIONS[:1])).reveal()
    assert meanwhile(study, lambda: study.close("new")).reveal().counts["revealed"] == 4
    assert study.codes() == []


def test_a_new_event_may_name_a_blob_that_was_checked_before(study):
    corpus = f"corpus:{jsonl('corpus.jsonl', CORPUS)}"
    study.fetch(corpus)
    study.predict("r", PREDICTIONS)
    assert meanwhile(study, lambda: study.fetch(corpus, name="again")).reveal().counts["revealed"] == 4


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        ("UPDATE events SET entry = replace(entry, 'Will E', 'Will F')", "hash-mismatch"),
        ("UPDATE commits SET signature = zeroblob(64) WHERE size = {size} + 1", "bad-signature"),
        ("DELETE FROM blobs", "blob-missing"),
        ("UPDATE blobs SET body = x'00'", "blob-mismatch"),
    ],
)
def test_damage_that_comes_after_the_verification_stops_a_reveal(study, spoil, code):
    study.predict("r", PREDICTIONS)
    size = study.verify().size
    later = study.copy("later.db")
    later.declare([case("E")], split="other")
    later.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    spoilt = tamper(later, spoil.format(size=size))
    with pytest.raises(LedgerError, match=code):
        meanwhile(study, lambda: overwrite(study, spoilt)).reveal()
    assert study.events("outcome.revealed") == []


def test_a_broken_rule_that_comes_after_the_verification_stops_a_reveal(study):
    study.predict("r", PREDICTIONS)
    honest = forge(study, lambda events: None, name="honest.db")
    again = {"case": "A", "run": "r", "probability": 1}
    forged = forge(study, lambda events: events.add(len(events), "prediction.committed", **again))
    with pytest.raises(LedgerError, match="duplicate-prediction"):
        meanwhile(honest, lambda: overwrite(honest, forged)).reveal()


def test_a_false_baseline_that_comes_after_the_verification_stops_a_reveal(study):
    study.run("u", "uniform", limit=3)
    honest = forge(study, lambda events: None, name="honest.db")
    false = {"case": "D", "run": "u", "probability": 0.0}
    forged = forge(study, lambda events: events.add(len(events), "prediction.committed", **false))
    with pytest.raises(LedgerError, match="baseline-mismatch"):
        meanwhile(honest, lambda: overwrite(honest, forged)).reveal(close_runs=True)


def test_a_file_that_is_swapped_after_the_verification_is_not_written_to(study, monkeypatch):
    other = study.copy("other.db")
    study.predict("r", PREDICTIONS)
    other.predict("s", PREDICTIONS)
    locked = Session.locked

    def swap_then_lock(session):
        overwrite(study, other)
        return locked(session)

    monkeypatch.setattr(Session, "locked", swap_then_lock)
    with pytest.raises(LedgerError, match="was replaced"):
        study.reveal()
    assert study.events("outcome.revealed") == []


def test_a_reveal_scores_what_another_writer_adds_straight_after_it(study, monkeypatch):
    study.predict("r", PREDICTIONS)
    verified_after = Session.verified_after

    def after_another_writer(session, *arguments):
        study.void(["D"], reason="late")
        return verified_after(session, *arguments)

    monkeypatch.setattr(Session, "verified_after", after_another_writer)
    (row,) = study.reveal(score=True).details["scores"]
    assert (row["counts"]["voided"], study.claim("scores")) == (1, "proved")
