"""Audit answers, warnings and SQL."""

import re
import sqlite3
from contextlib import closing

import pytest
from pytest import approx

import independent_verifier
from forgery import forge, tamper
from ledger import Ledger, Policy
from servers import chat
from studies import BRIER, CASES, PREDICTIONS, ROOT, Study, case, cli, cli_json

pytestmark = pytest.mark.slow


def test_the_audit_gives_both_event_numbers_and_every_ending(study):
    study.declare([case("E"), case("idle", split="dev")])
    study.predict("r", [*PREDICTIONS[:2], {"id": "E", "probability": 0.5}])
    study.void("D", reason="unclear")
    study.reveal(close_runs=True)
    study.run("later", "uniform", unblinded=True)
    found = cli_json("audit", status=1)
    assert [reason["code"] for reason in found["verdict"]["reasons"]] == ["missing-cases"]
    rows = {(row["run"], row["case_id"]): row for row in found["cases"]}
    first = rows["r", "A"]
    assert [first["predicted_seq"], first["access_seq"]] == [
        study.events(t)[0]["seq"] for t in ("prediction.committed", "outcome.revealed")
    ]
    assert (first["before_access"], rows["later", "A"]["before_access"], rows[None, "idle"]["state"]) == (
        True,
        False,
        "unresolved",
    )
    assert [(rows["r", name]["ended_as"], rows["r", name]["counted_as"]) for name in "ACDE"] == [
        ("predicted", "answered"),
        ("failed", "imputed"),
        ("voided", "voided"),
        ("predicted", "unresolved"),
    ]
    assert "unblinded" in cli("audit", "--case", "A", "--max-missing", 0.4).stdout


def late_training(study):
    study.declare([case("T", split="train", outcome=1)])
    study.reveal(split="train")


def early_outcome(study):
    study.declare([case("E", outcome=1, resolved_on="2025-03-01")])
    study.reveal(force=True)


def unsealed(study):
    study.declare([case("E")])
    study.run("u", "uniform")
    study.reveal([{"id": "E", "outcome": 1}])


def similar(study):
    study.declare([case("E", question="Will the Fed cut interest rates in 2025?")])
    study.declare([case("F", question="In 2025, will the US Fed cut interest rates")], split="dev")


WARNINGS = {
    "no-resolves": lambda s: s.declare([case("E", resolves=None)]),
    "knowledge-cutoff": lambda s: s.run("u", "uniform", knowledge_cutoff="2025-04-01"),
    "early-outcome": early_outcome,
    "late-training-outcome": late_training,
    "unseen-citation": lambda s: s.predict("r", [{"id": "A", "probability": 1, "cites": "late"}]),
    "near-duplicate": similar,
}
NOTES = {
    "outside-information": lambda s: s.run("own", lambda brief: 0.5),
    "unsealed-outcome": unsealed,
    "early-void": lambda s: (s.void("A", reason="r"), s.run("u", "uniform")),
    "late-void": lambda s: (s.run("u", "uniform"), s.void("A", reason="r")),
    "corrected-outcome": lambda s: s.finish().correct([{"id": "A", "outcome": 0}], reason="r"),
}


@pytest.mark.parametrize("code", WARNINGS)
def test_each_warning(study, code):
    assert study.audit()["findings"] == []
    WARNINGS[code](study)
    found = study.audit()
    assert found["ok"]
    assert code in [finding["code"] for finding in found["findings"] if finding["severity"] == "warning"]


@pytest.mark.parametrize("code", NOTES)
def test_each_note(study, code):
    assert study.audit()["caveats"] == []
    NOTES[code](study)
    found = study.audit()
    assert found["ok"]
    assert code in [note["code"] for note in found["caveats"]]
    assert code not in [finding["code"] for finding in found["findings"]]


def test_the_verdict_gives_the_corrected_score_and_not_the_recorded_one(finished):
    finished.correct([{"id": "A", "outcome": 0}], reason="r")
    (score,) = finished.audit()["verdict"]["scores"]
    assert score["value"] == approx((0.81 + 0.04 + 0.16 + 0.25) / 4)


def test_the_best_of_many_runs_is_not_vouched_for(study):
    for number in range(5):
        study.predict(f"r{number}", PREDICTIONS)
    study.reveal()
    assert study.audit()["verdict"]["result"] == "intact"
    assert study.verify(Policy(run="r0")).verdict["reasons"][0]["code"] == "not-primary"


def test_only_the_audit_warns_of_other_runs(finished):
    finished.run("later", "uniform", unblinded=True)
    assert finished.verify().findings == []
    found = finished.audit()
    assert [finding["code"] for finding in found["findings"]] == ["unblinded-run"]
    assert found["verdict"] == finished.verify().verdict


def test_a_model_on_saved_evidence_with_an_early_cutoff_draws_no_warning(study, serve):
    url = serve(lambda request: chat({"probability": 0.5})).url
    study.run("dated", "openai:m", base_url=url, knowledge_cutoff="2025-03")
    assert study.codes(severity="warning") == []
    study.run("undated", "openai:m", base_url=url, primary=True)
    assert study.codes(severity="warning") == ["knowledge-cutoff"]


def test_a_template_with_other_dates_is_no_duplicate(study):
    days = {"test": "4 March 2014", "dev": "4 April 2014", "train": "5 March 2014"}
    study.declare(
        [
            case(s, question=f"Will it rain hard at the main Seattle airport on {day}?", split=s)
            for s, day in days.items()
        ]
    )
    assert study.codes(severity="warning") == []


def test_an_unmarked_citation_is_found_anyway(study):
    WARNINGS["unseen-citation"](study)
    assert "unseen-citation" in forge(study, lambda e: e.data("prediction.committed").pop("unseen")).codes(
        severity="warning"
    )


def test_sql_reads_the_replay_and_can_change_nothing(finished, tmp_path):
    assert cli_json("sql", "SELECT avg(score) AS brier FROM accounting") == [{"brier": approx(BRIER)}]
    assert finished.sql("SELECT value FROM cases, json_each('[1]') WHERE cases.id = 'A'") == [{"value": 1}]
    attacks = ["DELETE FROM cases", f"ATTACH '{finished.path}' AS real", "VACUUM INTO 'x.db'", "PRAGMA query_only = 0"]
    for query in [*attacks, "SELECT 1; DROP TABLE cases", "SELECT * FROM events", "UPDATE sqlite_master SET sql = ''"]:
        with finished.refuses("bad-input"):
            finished.sql(query)
    assert not (tmp_path / "x.db").exists()


def test_nothing_is_answered_from_a_ledger_that_fails(finished):
    tamper(finished, "DELETE FROM events WHERE seq = 3")
    for command in (
        ["sql", "SELECT 1"],
        ["replay"],
        ["compare"],
        ["export", "cases"],
        ["score"],
        ["reveal"],
        ["status"],
    ):
        assert cli(*command, "--db", "tampered.db", status=1).stdout == ""
    assert cli_json("audit", "tampered.db", status=1)["runs"] == []
    cli("fork", "tampered.db", "new.db", status=1)


def test_the_documented_proofs(finished):
    order, accounting = re.findall(r"(?s)```sql\n(.*?)```", (ROOT / "docs/checking.md").read_text("utf-8"))
    raw_order, raw_accounting = re.findall(r"(?ms)^WITH .*?;", (ROOT / "docs/examples/proofs.sql").read_text())

    def raw(study, query):
        with closing(sqlite3.connect(study.path)) as db:
            return db.execute(query).fetchall()

    for honest in (finished, Ledger.open(ROOT / "ledger.db.example"), Ledger.open(ROOT / "tests/fixtures/format-1.db")):
        assert (
            honest.sql(order) == honest.sql(accounting) == raw(honest, raw_order) == raw(honest, raw_accounting) == []
        )
    peeked = forge(finished, lambda e: e.move(e.at("outcome.revealed"), e.at("run.started")))
    assert (len(raw(peeked, raw_order)), independent_verifier.verify(peeked.path)["order"]) == (1, False)
    assert len(raw(forge(finished, lambda e: e.pop(e.at("prediction.committed"))), raw_accounting)) == 1

    other = Study.init("other.db")
    other.declare(CASES)
    other.reveal(force=True)
    other.predict("r", PREDICTIONS[:3], unblinded=True)
    assert len(other.sql(order.replace("'blind'", "'unblinded'"))) == 3
    assert len(other.sql(accounting.replace("<> 'open'", "= 'open'"))) == 1


def test_a_blob_that_does_not_fit_its_event_blocks_no_audit(finished):
    forged = forge(finished, lambda e: e.data("evidence.fetched")["documents"].append({"id": "x", "indexed_at": None}))
    assert forged.sql("SELECT document_id, text FROM evidence WHERE case_id = 'A'")[1] == {
        "document_id": "x",
        "text": None,
    }
    with forged.refuses("blob-mismatch"):
        forged.brief("A")
    assert "evidence-unreadable" in [found["code"] for found in forged.audit()["findings"]]


def test_changed_lookup_columns_draw_a_warning(finished):
    finished.void("A", reason="r")
    hidden = tamper(finished, "UPDATE events SET aspect = 3 WHERE entry LIKE '%case.voided%'")
    assert hidden.show("A")["state"] == "revealed"
    assert [reason["code"] for reason in hidden.verify().verdict["reasons"]] == ["missing-cases"]
    assert hidden.verify(Policy(allow="late-voids")).ok
    every_type = Ledger.open(ROOT / "tests/fixtures/format-1.db")
    codes = [[found["code"] for found in study.audit()["findings"]] for study in (hidden, finished, every_type)]
    assert ["lookup-changed" in each for each in codes] == [True, False, False]


@pytest.mark.parametrize(("voided", "stays"), [("copy", True), ("A", False)])
def test_a_void_does_not_hide_a_revealed_duplicate(study, voided, stays):
    study.declare([CASES[0] | {"id": "copy", "group": "another", "split": "dev"}])
    study.reveal(split="dev")
    study.void(voided, reason="r")
    assert ("near-duplicate" in study.finish().codes(severity="warning")) == stays


@pytest.mark.parametrize("used", [True, False])
def test_a_void_does_not_hide_a_training_outcome_that_a_run_could_use(study, used):
    late_training(study)
    if used:
        study.run("r", "base-rate")
    study.void("T", reason="r")
    assert ("late-training-outcome" in study.codes(severity="warning")) == used
