"""Exports, forks, and text that must stay text."""

import csv
import io
import json
import os
import pty
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest
import sqlite_utils

from ledger import Ledger
from ledger.views.tables import TABLES
from studies import CORPUS, LEDGER, PREDICTIONS, ROOT, Study, case, cli, jsonl

pytestmark = pytest.mark.slow

HOSTILE = [
    "=cmd()",
    "@SUM(1)",
    "<script>alert(1)</script>",
    "\x1b[2J\x1b]0;owned\x07\x9b31m\u202e",
    "[bold red]x[/]",
    "'; DROP TABLE cases; --",
]


@pytest.mark.parametrize("what", ["briefs", "cases", "predictions", "scores", "events", "evidence", "accounting"])
def test_every_form_of_an_export_has_the_same_rows(finished, what):
    rows = finished.rows(what)
    assert [*map(json.loads, cli("export", what, "--format", "jsonl").stdout.splitlines())] == rows != []
    finished.export(what, "out.csv")
    frame = pd.read_csv("out.csv")
    assert (list(frame.columns), len(frame)) == (list(pd.DataFrame(rows).columns), len(rows))


@pytest.mark.parametrize(
    ("file", "form", "cause"),
    [("out.csv", "xml", "format must be 'csv' or 'jsonl', not 'xml'"), ("out.xlsx", "csv", "there is no .xlsx export")],
)
def test_a_refused_export_names_its_cause(finished, file, form, cause):
    with finished.refuses("bad-input", cause):
        finished.export("cases", file, format=form)


def test_the_sqlite_export(finished):
    cli("export", "sqlite", "-o", "tables.db")
    cli("export", "sqlite", "-o", "tables.db")
    with closing(sqlite3.connect("tables.db")) as db:
        assert db.execute("SELECT id, outcome FROM cases").fetchall() == [("A", 1), ("B", 0), ("C", 1), ("D", 0)]


def test_the_sqlite_export_has_types_keys_and_links_that_hold():
    every_type = Ledger.open(ROOT / "tests/fixtures/format-1.db")
    every_type.export("sqlite", "tables.db")
    with closing(sqlite_utils.Database("tables.db")) as db:
        assert {table.name: table.count for table in db.tables if table.name != "scores"} == {
            name: len(every_type.rows(name)) for name in TABLES if name != "scores"
        }
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        assert {name: db[name].pks for name in ("cases", "runs", "predictions", "outcomes", "accounting")} == {
            "cases": ["id"],
            "runs": ["run", "split"],
            "predictions": ["seq"],
            "outcomes": ["seq"],
            "accounting": ["run", "case_id"],
        }
        for table in db.tables:
            links = {key.columns: (key.other_table, key.other_columns) for key in table.foreign_keys}
            assert ("case_id" in table.columns_dict) == (links.get(("case_id",)) == ("cases", ("id",)))
        types = {column.name: column.type for column in db["predictions"].columns}
        assert [types[name] for name in ("seq", "score", "run", "cites")] == ["INTEGER", "REAL", "TEXT", "TEXT"]


def test_a_second_process_writes_the_same_sqlite_export(monkeypatch):
    every_type = Ledger.open(ROOT / "tests/fixtures/format-1.db")

    def dump(name):
        every_type.export("sqlite", name)
        with closing(sqlite3.connect(name)) as db:
            return list(db.iterdump())

    alone = dump("alone.db")
    assert any(line.startswith('INSERT INTO "evidence"') for line in alone)
    monkeypatch.setattr("ledger.kernel.replay.EXECUTOR_THRESHOLD", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr("ledger.views.sql._COST_OF_A_DOCUMENT", 1000)  # so that each process has some evidence
    assert dump("shared.db") == alone
    assert sorted(os.listdir()) == ["alone.db", "shared.db"]


def test_an_option_that_looks_like_a_number_stays_a_text_in_sql():
    study = Study.init()
    study.declare([case("A", outcome=1), case("B", options="1|2", outcome="1")])
    study.reveal(force=True)
    assert study.sql("SELECT typeof(outcome) AS type FROM cases ORDER BY id") == [{"type": "real"}, {"type": "text"}]


def test_no_output_replaces_a_ledger_or_a_key(finished):
    key = Path(os.environ["LEDGER_HOME"], "key.pem")
    for precious in (finished.path, finished.copy("other.db").path, key):
        before = precious.read_bytes()
        for command in (["export", "sqlite"], ["export", "cases"], ["report"]):
            cli(*command, "-o", precious, status=2)
        assert precious.read_bytes() == before


def test_exported_predictions_can_be_imported_again(finished):
    finished.export("predictions", "p.csv")
    finished.predict("again", "p.csv", unblinded=True)
    assert finished.compare("r", "again")["difference"] == 0


def test_a_second_process_reads_the_same_evidence_for_a_fork(finished, monkeypatch):
    monkeypatch.setattr("ledger.kernel.replay.EXECUTOR_THRESHOLD", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    fork = finished.fork("new.db")
    assert fork.verify().ok
    assert fork.brief("A") == finished.brief("A")
    assert len(fork.brief("A").evidence) > 0


def test_a_fork_has_the_evidence_and_is_never_blind(finished):
    finished.correct([{"id": "A", "outcome": 0}], reason="wrong")
    finished.declare([case("S", outcome=1)], split="sealed")
    key = Ledger.new_key("mine.pem")
    cli("fork", "ledger.db", "new.db", "--key", "mine.pem")
    cli("fork", "ledger.db", "new.db", status=2)
    fork = Study.open("new.db", key="mine.pem")
    created, source = fork.data("ledger.created")[0], finished.verify()
    assert (created["creator"], created["forked_from"]) == (
        key,
        {"origin": source.origin, "size": source.size, "root": source.root},
    )
    assert (fork.brief("A"), fork.show("A")["outcome"], fork.show("S")["state"]) == (
        finished.brief("A"),
        0,
        "unresolved",
    )
    for split in ("test", "sealed"):
        with fork.refuses("late-prediction"):
            fork.run("mine", "uniform", split=split)
    fork.predict("mine", PREDICTIONS, split="test", unblinded=True)
    assert fork.replay()["scores"][0]["value"] == finished.replay()["scores"][0]["value"]
    assert fork.codes() == []


def hostile_study():
    study = Study.init()
    rows = [
        case(text, question=text, note=text, outcome=1, probability=0.5, rationale=text, query="happen")
        for text in HOSTILE
    ]
    study.declare(rows, show="note", tag="note")
    documents = [CORPUS[0] | {"id": text, "title": text, "url": "javascript:alert(1)"} for text in HOSTILE]
    study.fetch(f"corpus:{jsonl('c.jsonl', documents)}")
    for name in HOSTILE[2:4]:
        study.predict(name, rows)
    study.void(HOSTILE[1], reason=HOSTILE[3])
    study.reveal()
    study.score()
    return study


def test_text_stays_text_in_a_spreadsheet():
    study = hostile_study()
    for what in ("cases", "predictions", "briefs", "evidence"):
        study.export(what, text := io.StringIO())
        cells = [cell for row in csv.reader(io.StringIO(text.getvalue())) for cell in row]
        assert "'=cmd()" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "@")) or "\x1b" in cell]
    assert [row["question"] for row in study.rows("cases")] == HOSTILE


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    env = os.environ | {"NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "400"}
    with (
        subprocess.Popen([*LEDGER, *words], stdout=theirs, stderr=theirs, env=env),
        open(ours, "rb", buffering=0) as screen,
    ):
        os.close(theirs)
        seen = b""
        with suppress(OSError):  # how a terminal says that it has closed
            while chunk := screen.read(65536):
                seen += chunk
    return seen.decode()


def test_text_stays_text_in_the_terminal():
    hostile_study()
    commands = [["log"], ["log", "--json"], ["status"], ["compare"], ["audit", "--cases"], ["export", "cases"]]
    commands += [
        ["show", HOSTILE[3]],
        ["brief", HOSTILE[3]],
        ["show", "no" + HOSTILE[3]],
        ["sql", "SELECT question FROM cases"],
    ]
    for words in commands:
        screen = on_a_terminal(*words)
        assert "owned" in screen
        assert not set(screen) & set("\x1b\x07\x9b")
    assert HOSTILE[4] in screen


def test_a_failure_into_a_closed_pipe_has_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*LEDGER, "status", "--json"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr.count("\n")) == (3, 1)


@pytest.mark.slow
def test_an_export_from_before_the_table_of_rewards_is_replaced(finished):
    finished.export("sqlite", output="tables.db")
    with closing(sqlite3.connect("tables.db")) as db:
        db.execute("DROP TABLE rewards")
    finished.export("sqlite", output="tables.db")
    with closing(sqlite3.connect("tables.db")) as db:
        assert db.execute("SELECT count(*) FROM rewards").fetchone() == (0,)
