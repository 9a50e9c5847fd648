"""Tampering without the key, and files that are no sound ledger."""

import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import independent_verifier
from forgery import tamper
from ledger import Ledger, LedgerError, Policy
from studies import LEDGER, Study, case, cli, cli_json

pytestmark = pytest.mark.slow

FUZZ = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
READERS = ["verify", "replay", "status", "log", "show A", "brief A", "audit", "checkpoint", "compare", "export cases"]


def select(study, sql):
    with closing(sqlite3.connect(study.path)) as db:
        return db.execute(sql).fetchall()


def places(study):
    verdict = study.verify()
    assert not verdict.ok
    assert "proved" not in {claim.status for claim in verdict.claims.values()}
    assert not independent_verifier.verify(study.path)["integrity"]
    return {found.seq for found in verdict.findings}


def test_every_changed_or_deleted_event_is_named(finished):
    for seq in range(finished.verify().size):
        for change in ('entry = replace(entry, \'"time":"2\', \'"time":"1\')', "entry = NULL", "hash = upper(hash)"):
            assert seq in places(tamper(finished, f"UPDATE events SET {change} WHERE seq = {seq}"))
        assert seq in places(tamper(finished, f"DELETE FROM events WHERE seq = {seq}"))


def test_every_swap_is_named(finished):
    rows = select(finished, "SELECT entry, hash FROM events")
    update = "UPDATE events SET entry = ?, hash = ? WHERE seq = ?"
    for a, b in combinations(range(len(rows)), 2):
        assert {a, b} <= places(tamper(finished, (update, (*rows[a], b)), (update, (*rows[b], a))))


def test_every_changed_commit_is_named(finished):
    for size, signature, frontier in select(finished, "SELECT size, signature, frontier FROM commits"):
        changes = {
            "signature": bytes([signature[0] ^ 1]) + signature[1:],
            "frontier": frontier[::-1],
            "signer": "0" * 64,
        }
        for column, value in [*changes.items(), ("signature", None), ("frontier", b"")]:
            assert size - 1 in places(
                tamper(finished, (f"UPDATE commits SET {column} = ? WHERE size = ?", (value, size)))
            )


def test_an_event_after_the_last_commit_fails(finished):
    tampered = tamper(finished, "DELETE FROM commits WHERE size = (SELECT max(size) FROM commits)")
    assert tampered.codes() == ["uncommitted-event"]
    with tampered.refuses("bad-commit"):
        tampered.void("A", reason="on top of it")


@pytest.mark.parametrize("body", [zlib.compress(b"[]"), b"junk", None, "trailing"])
def test_a_changed_blob_is_named(finished, body):
    ((name, stored),) = select(finished, "SELECT hash, body FROM blobs")
    tamper(finished, ("UPDATE blobs SET body = ?", (stored + b"x" if body == "trailing" else body,)))
    (finding,) = cli_json("verify", "tampered.db", status=1)["findings"]
    assert name in finding["message"]
    assert finished.events()[finding["seq"]]["data"]["texts"] == name
    cli("brief", "A", "--db", "tampered.db", status=1)


def test_a_missing_blob_is_named(finished):
    assert tamper(finished, "DELETE FROM blobs").codes() == ["blob-missing"]


def test_no_verdict_or_score_rests_on_the_lookup_columns(finished):
    tampered = tamper(finished, "UPDATE events SET topic = 5, aspect = 9, member = NULL, part = 1")
    assert tampered.verify() == finished.verify()
    assert tampered.replay() == finished.replay()


def test_the_second_process_finds_what_one_process_does(finished, monkeypatch):
    tampered = tamper(finished, "UPDATE events SET entry = entry || ' ' WHERE seq = 3", "UPDATE blobs SET body = x'00'")
    alone = [finished.verify(), tampered.verify()]
    monkeypatch.setattr("ledger.kernel.replay.EXECUTOR_THRESHOLD", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr("ledger.kernel.replay.check", None)  # so this process cannot do the check itself
    assert [finished.verify(), tampered.verify()] == alone


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET entry = ''",
        "DELETE FROM commits",
        "DELETE FROM blobs",
        "REPLACE INTO events (seq, entry, hash) VALUES (1, '', '')",
        "INSERT INTO events (seq, entry, hash) VALUES (99, '', '')",
        "REPLACE INTO blobs SELECT hash, x'' FROM blobs",
        "REPLACE INTO commits SELECT * FROM commits ORDER BY size DESC LIMIT 1",
    ],
)
def test_triggers_stop_accidents(finished, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        select(finished, statement)


@pytest.mark.parametrize("kind", ["missing", "empty", "text", "other database"])
def test_what_is_no_ledger_never_passes_and_is_left_alone(tmp_path, kind):
    path = tmp_path / "ledger.db"
    if kind == "other database":
        with closing(sqlite3.connect(path)) as db:
            db.execute("CREATE TABLE events (title)")
    elif kind != "missing":
        path.write_text("" if kind == "empty" else "id,question\n" * 100)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for command in [*READERS, "score"]:
        assert cli_json(*command.split(), status=3)["error"]["code"] == "no-ledger"
    if kind != "missing":
        cli("init", status=2)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_tables_with_no_events_do_not_pass(finished):
    assert not tamper(finished, "DELETE FROM events", "DELETE FROM commits").verify().ok


def test_a_file_cut_short_fails(finished):
    whole = finished.path.read_bytes()
    for size in [*range(4096, len(whole), 4096), len(whole) - 1]:
        Path("cut.db").write_bytes(whole[:size])
        assert not Ledger.open("cut.db").verify().ok


ENDLESS = "WITH RECURSIVE n (seq) AS (SELECT 0 UNION ALL SELECT seq + 1 FROM n) SELECT seq, '' entry, '' hash FROM n"


@pytest.mark.parametrize(
    "statements",
    [
        ["DROP TABLE events", f"CREATE VIEW events AS {ENDLESS}"],
        ["ALTER TABLE events RENAME TO real", "CREATE VIEW events AS SELECT * FROM real"],
        ["ALTER TABLE events RENAME TO real", "CREATE TABLE events AS SELECT * FROM real"],
        ["DROP TABLE blobs", "CREATE VIRTUAL TABLE blobs USING fts5(hash, body)"],
        ["DROP TABLE blobs", "CREATE TABLE blobs (hash, body AS (zeroblob(1000000000)))"],
        ["DROP TABLE commits"],
    ],
)
def test_only_plain_tables_are_read(finished, statements):
    tamper(finished, *statements)
    assert cli_json("verify", "tampered.db", status=1)["findings"][0]["code"] == "damaged-file"


def test_a_trigger_that_would_swallow_a_write_is_refused(study):
    tampered = tamper(study, "CREATE TRIGGER t BEFORE INSERT ON events BEGIN SELECT RAISE(IGNORE); END")
    with tampered.refuses("damaged-file"):
        tampered.reveal(force=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_blob_that_inflates_without_end_fails_in_bounded_memory(finished):
    stream = zlib.compressobj()
    block = stream.compress(bytes(1 << 24)) + stream.flush(zlib.Z_FULL_FLUSH)
    bomb = block + (stream.compress(bytes(1 << 24)) + stream.flush(zlib.Z_FULL_FLUSH)) * 500  # 8 GB
    tamper(finished, ("UPDATE blobs SET body = ?", (bomb,)))
    command = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", *LEDGER, "verify", "tampered.db"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "32 MiB" in done.stdout) == (1, True)


def test_an_entry_over_the_limit_is_refused(study):
    with study.refuses("bad-input", "row 1.*256 KiB"):
        study.declare([case("E", question="x" * 300_000)])


@pytest.mark.parametrize("killed_writer", [False, True])
def test_every_reading_command_works_in_a_read_only_folder(finished, tmp_path, killed_writer):
    folder = tmp_path / "archive"
    folder.mkdir()
    path = Path(shutil.copy(finished.path, folder))
    if killed_writer:
        script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1')\n"
        script += "db.execute('INSERT INTO blobs VALUES (1, zeroblob(500000))'); os._exit(0)"
        subprocess.run([sys.executable, "-c", script, path], check=True)
    files = sorted(folder.iterdir())
    assert len(files) == 1 + killed_writer
    for file in files:
        file.chmod(0o444)
    folder.chmod(0o555)
    # Without these capabilities, root obeys file modes too.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("setpriv") or subprocess.run([*prefix, "touch", folder / "x"]).returncode != 1):
        pytest.skip("cannot make a folder read-only for root here")
    env = os.environ | {"LEDGER_DB": str(path), "LEDGER_HOME": str(folder / "home")}
    for command in [*map(str.split, READERS), ["sql", "SELECT 1"], ["report", "-o", "page.html"]]:
        done = subprocess.run([*prefix, *LEDGER, *command], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    env["LEDGER_HOME"] = os.environ["LEDGER_HOME"]
    assert (
        subprocess.run([*prefix, *LEDGER, "void", "A", "--reason", "x"], env=env, capture_output=True).returncode == 3
    )
    assert sorted(folder.iterdir()) == files


EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4)


def spoil(original, edits, name):
    raw = bytearray(original)
    for at, patch in edits:
        at = at * 7919 % len(raw)
        raw[at : at + len(patch)] = patch
    Path(name).write_bytes(raw)
    return name


@settings(FUZZ, max_examples=int(os.environ.get("LEDGER_TEST_FUZZ", 300)))
@given(edits=EDITS)
def test_a_fuzzed_ledger_fails_clearly_or_says_the_same(finished, edits):
    path = spoil(finished.path.read_bytes(), edits, "fuzzed.db")
    for read in (
        lambda s: s.show("A"),
        lambda s: s.brief("A"),
        lambda s: list(s.log()),
        Study.checkpoint,
        Study.verify,
    ):
        try:
            found = read(Study.open(path))
        except LedgerError:
            continue
        if read is Study.verify and found.ok:
            assert found == finished.verify()


@FUZZ
@given(edits=EDITS)
def test_a_fuzzed_checkpoint_fails_clearly_or_is_the_same(finished, edits):
    note = finished.checkpoint()["note"].encode()
    path = spoil(note, edits, "fuzzed.txt")
    try:
        verdict = finished.verify(Policy(checkpoint=[path]))
    except LedgerError as error:
        assert error.code == "bad-input"
    else:
        assert verdict.ok == (Path(path).read_bytes().rstrip(b"\r\n") == note.rstrip(b"\n"))


@FUZZ
@given(edits=EDITS)
def test_a_fuzzed_key_fails_clearly_or_is_a_key(study, edits):
    path = spoil(Path(os.environ["LEDGER_HOME"], "key.pem").read_bytes(), edits, "fuzzed.pem")
    try:
        assert Ledger.public_key(path).startswith("lpk1-")
    except LedgerError as error:
        assert error.code == "no-key"


def test_a_missing_ledger_is_named_before_a_missing_checkpoint():
    assert cli_json("verify", "none.db", "--checkpoint", "none.txt", status=3)["error"]["code"] == "no-ledger"
