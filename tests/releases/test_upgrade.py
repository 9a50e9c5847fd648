"""When an older ledger is upgraded, and how the work that a release began is finished."""

import io
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import independent_verifier
from authorities import Tsa, Witness
from forgery import forge, load
from ledger import Ledger, Policy
from studies import CASES, PREDICTIONS, ROOT, Study, case, cli, cli_json, write

FORMAT_1_RELEASE = "7fa2567879aafa7b1dc1d6f691f9c6cdc375d750"
FIXTURES = ROOT / "tests/fixtures"
SAID = "Upgraded the ledger to format 3."


def copy_of(name):
    """One of the released program's ledgers as ledger.db, with its creator's key as the user's own."""
    shutil.copy(FIXTURES / "creator.pem", Path(os.environ["LEDGER_HOME"], "key.pem"))
    return Study.open(shutil.copy(FIXTURES / "mid-study" / name, "ledger.db"))


@pytest.fixture
def old(isolated):
    """In format 1. The cases are sealed and fetched, and three runs are open with A and B answered."""
    return copy_of("programs.db")


def test_a_new_ledger_and_a_fork_are_in_the_newest_format(old):
    for path in (Study.init("new.db").path, old.fork("fork.db").path):
        study = Study.open(path)
        study.declare([case("E")], split="more")
        assert (study.data("ledger.created")[0]["format"], study.events("ledger.upgraded")) == (3, [])
    assert old.events("ledger.upgraded") == []


WRITES = {
    "declare": lambda study: study.declare([case("E")], split="more"),
    "void": lambda study: study.void("A", reason="ill-posed"),
    "fetch": lambda study: study.fetch(f"corpus:{FIXTURES / 'mid-study/corpus.jsonl'}", name="more"),
    "run": lambda study: study.run("new", "uniform"),
    "predict": lambda study: study.predict("imported", PREDICTIONS),
    "close": lambda study: study.close("python"),
    "reveal": lambda study: study.reveal(close_runs=True),
    "grant": lambda study: study.grant(Ledger.new_key("new.pem")),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_the_first_write_upgrades_in_its_own_transaction_and_says_so(old, write):
    before = list(old.log())
    assert len([note for note in write(old).notes if note.startswith(SAID)]) == 1
    assert list(old.log())[: len(before)] == before
    (upgrade,) = old.events("ledger.upgraded")
    assert (upgrade["seq"], upgrade["data"]) == (len(before), {"format": 3})
    assert len(before) + 1 not in sizes_of_commits(old)
    assert (old.codes(), independent_verifier.verify(old.path)["integrity"]) == ([], True)
    assert "lookup-changed" not in [finding["code"] for finding in old.audit()["findings"]]

    assert SAID not in " ".join(old.void("D", reason="a second write").notes)
    assert len(old.events("ledger.upgraded")) == 1


def sizes_of_commits(study):
    with closing(sqlite3.connect(study.path)) as db:
        return [size for (size,) in db.execute("SELECT size FROM commits")]


def test_the_command_says_so_once(old):
    assert cli("void", "A", "--reason", "r").stderr.count(SAID) == 1


def test_training_says_so_in_the_log(caplog):
    study = copy_of("training.db")
    with study.train("another"):
        assert [record.getMessage().startswith(SAID) for record in caplog.records] == [True]


@pytest.mark.slow
def test_reading_and_having_nothing_to_record_never_upgrade(old):
    before = old.path.read_bytes()
    for words in ("verify", "audit", "status", "replay", "show A", "brief A", "log", "checkpoint", "report", "init"):
        cli(*words.split())
    results = [
        old.declare(CASES),
        old.declare([case("E")], split="more", dry_run=True),
        old.seal(CASES),
        old.fetch(f"corpus:{FIXTURES / 'mid-study/corpus.jsonl'}"),
        old.predict("imported", PREDICTIONS[:2]),
        old.grant(Ledger.public_key()),
        old.score(),
    ]
    assert SAID not in " ".join(note for result in results for note in result.notes)
    assert old.path.read_bytes() == before


def test_a_refused_command_does_not_upgrade(old, caplog):
    with old.refuses("unknown-case"):
        old.void(["A", "nothing"], reason="the first is added before the second is refused")
    Ledger.new_key("stranger.pem")
    with old.refuses("not-authorised", "case.voided"):
        Ledger.open(old.path, key="stranger.pem").void("A", reason="r")
    assert caplog.records == []


def test_a_custodian_can_upgrade():
    study = copy_of("custodian.db")
    Ledger.open(study.path, key=FIXTURES / "custodian.pem").void("E", reason="ill-posed")
    assert study.events("ledger.upgraded")[0]["actor"] == load(FIXTURES / "custodian.pem")[0]
    assert study.codes() == []


@pytest.mark.slow
def test_an_upgrade_with_an_anchor_does_not_cost_the_claim(old, serve):
    witness, authority = Witness(), Tsa()
    Path("checkpoint.txt").write_text(old.checkpoint()["note"], "utf-8")
    policies = [Policy(witness_key=[witness.vkey]), Policy(checkpoint=["checkpoint.txt"])]
    url = serve(witness).url
    assert SAID in " ".join(old.anchor(witness=url, witness_key=[witness.vkey]).notes)
    assert [event["type"] for event in old.events()[-2:]] == ["ledger.upgraded", "anchor.recorded"]
    assert old.anchor(witness=url).counts == {"anchored": 0}
    old.anchor(tsa=serve(authority).url)
    assert [old.claim("anchored", policy) for policy in policies] == ["proved", "proved"]
    old.void("A", reason="real work, which nobody has seen")
    assert [old.claim("anchored", policy) for policy in policies] == ["unproved", "unproved"]


def add_upgrade(events, format=2, **fields):
    events.add(len(events), "ledger.upgraded", format=format)
    events[-1].update(fields)


FORGED_UPGRADES = {
    "a second one": ("invalid-event", lambda events: [add_upgrade(events), add_upgrade(events)]),
    "to the same format": ("invalid-event", lambda events: add_upgrade(events, 1)),
    "to no format": ("invalid-event", lambda events: add_upgrade(events, 0)),
    "by a stranger": ("not-authorised", lambda events: add_upgrade(events, actor=load(Path("stranger.pem"))[0])),
}


@pytest.mark.parametrize(("code", "change"), FORGED_UPGRADES.values(), ids=FORGED_UPGRADES)
def test_verify_names_a_forged_upgrade(old, code, change):
    Ledger.new_key("stranger.pem")
    assert set(forge(old, change, ["stranger.pem"]).codes()) == {code}


def test_an_upgrade_to_a_later_format_asks_for_a_later_release(old):
    forged = forge(old, lambda events: add_upgrade(events, 4))
    assert cli_json("verify", forged.path, status=3)["error"]["code"] == "newer-format"
    with forged.refuses("newer-format"):
        forged.void("A", reason="r")


@pytest.fixture(scope="module")
def released_code(tmp_path_factory):
    """The environment in which Python imports the release of format 1, which is taken from git's history."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", FORMAT_1_RELEASE, "ledger", "cli"], capture_output=True)
    if archive.returncode != 0:
        pytest.skip("the released commit is not in this checkout's history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": f"{folder}{os.pathsep}{folder / 'cli'}"}


WITH_PARTIALS = """
import sys
from contextlib import suppress
from functools import partial
from ledger import Ledger

def agent(brief, weights, scale): return len(brief.search("q")) * weights[0] * scale
def search(query, as_of, k, recency, texts): return [{"text": texts[0], "indexed_at": "2025-01-01"}]
def distance(prediction, outcome, weights): return weights[0] * abs(prediction - outcome)
def double(prediction, outcome, weights): return weights[0] * prediction

is_first = sys.argv[1] == "first"
metric = partial(distance, weights=[1])
ledger = Ledger.init(custom_metric=metric, worst=1)
for name, split in ("A", "test"), ("B", "test"), ("T", "train"):
    row = {"id": name, "question": name, "cutoff": "2025-03-01", "kind": "custom", "outcome": 1}
    ledger.declare([row], split=split)
source = partial(search, texts=["x"])
ledger.run("r", partial(agent, weights=[0.25], scale=1), config={"token": "BTC"}, source=source, limit=1)
ledger.reveal(split="train")
with suppress(KeyboardInterrupt), ledger.train("t", reward=partial(double, weights=[2]), worst_reward=0) as training:
    assert training.reward(["T"], [0.5]) == [1]
    if is_first:
        raise KeyboardInterrupt
if not is_first:
    ledger.reveal()
    assert [row["value"] for row in ledger.score(scorers=[metric]).details["scores"]] == [0.75]
    assert ledger.fork("fork.db").verify(scorers=[metric]).ok
"""


@pytest.mark.slow
def test_runs_that_the_released_program_pinned_more_loosely_can_be_finished(released_code):
    script = write("script.py", WITH_PARTIALS)
    subprocess.run([sys.executable, script, "first"], env=os.environ | released_code, check=True)
    study = Study.open()
    assert study.data("ledger.created")[0]["format"] == 1
    subprocess.run([sys.executable, script, "second"], check=True)
    assert ({row["state"] for row in study.rows("runs")}, study.codes()) == ({"closed"}, [])
    assert "search-mismatch" not in study.codes(severity="warning")
