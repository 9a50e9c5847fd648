"""A copy without the texts of evidence, replies and transcripts."""

import json
import os
import shutil
import zlib
from hashlib import sha256
from pathlib import Path

import pytest

from authorities import Tsa
from forgery import forge, tamper
from ledger import Policy, Search, Unverified
from ledger.study import publish
from raw import contents, select
from servers import chat, hits
from studies import CASES, ROOT, Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

TEXT = "Licensed wire copy says that the council will very probably approve the harbour budget on Thursday evening"
SECRETS = (TEXT, "Licensed headline", "Licensed sidebar", "Licensed reasoning")
ALLOWED = Policy(allow=["withheld"])


@pytest.fixture
def original(study, serve, monkeypatch):
    """With a blob of each kind but a batch, and a model that was shown licensed evidence."""
    monkeypatch.setenv("ARISELABS_API_KEY", "test-key")
    source = serve(lambda request: hits(TEXT, title="Licensed headline", sidebar="Licensed sidebar"))
    study.fetch(Search("ariselabs", base_url=source.url))
    model = serve(lambda request: chat({"probability": 0.3, "rationale": "Unlikely."}, reasoning="Licensed reasoning"))
    study.run("m", "openai:m", base_url=model.url, primary=True)
    study.run("u", "uniform")
    study.reveal()
    study.score()
    study.anchor(tsa=serve(Tsa()).url)
    return study


@pytest.fixture
def copy(original):
    original.publish("public.db")
    return Study.open("public.db")


def test_it_has_the_same_events_and_commits_and_none_of_the_texts(original):
    before = original.path.read_bytes()
    done = cli("publish", "-o", "public.db", env={"LEDGER_HOME": "nowhere"})
    assert sorted(os.listdir()) == ["ledger.db", "public.db", "tsa"]
    for table in ("events", "commits"):
        assert select("public.db", f"SELECT * FROM {table}") == select(original.path, f"SELECT * FROM {table}")
    assert [secret.encode() in contents(original.path) for secret in SECRETS] == [True] * 4
    assert [secret for secret in SECRETS if secret.encode() in contents("public.db")] == []
    assert original.checkpoint()["root"] in done.stdout
    for said in ("evidence texts: 1, saved replies: 4, transcripts: 4", "0 of 4 rationales quote", "document ids"):
        assert said in done.stderr
    assert original.path.read_bytes() == before


def test_verify_fails_and_says_what_checks_the_rest(original, copy):
    for command in ("verify", "audit"):
        found = cli_json(command, "public.db", status=1)
        errors = [each for each in found["findings"] if each["severity"] == "error"]
        assert ([each["code"] for each in errors], "--allow withheld" in errors[0]["message"]) == (
            ["blob-withheld"],
            True,
        )
        assert {claim["status"] for claim in found["claims"].values()} == {"failed", "unproved"}
        assert cli_json(command, "public.db", "--allow", "withheld")["withheld"] == 9


def test_all_else_is_judged_as_on_the_original(original, copy):
    write("checkpoint.txt", original.checkpoint()["note"])
    original.attest("m", "score.json", against="u")
    demands = Policy(checkpoint="checkpoint.txt", attestation="score.json", run="m", max_score=0.3, allow="withheld")
    ours, theirs = original.audit(demands), copy.audit(demands)
    assert "but not the withheld 9 blobs" in theirs["claims"].pop("integrity")["reason"]
    assert ours["claims"].pop("integrity")["reason"].endswith("commit and blob")
    assert (theirs | {"withheld": 0} == ours, theirs["ok"], theirs["attestation"]["confirmed"]) == (True, True, True)
    proved = {name for name, claim in theirs["claims"].items() if claim["status"] == "proved"}
    assert proved == {"order", "accounting", "cutoff", "scores", "complete", "anchored"}
    copy.attest("m", "again.json", against="u")
    assert Path("again.json").read_bytes() == Path("score.json").read_bytes()


def test_an_allowance_from_a_settings_file_is_named(copy):
    write("pyproject.toml", '[tool.ledger.verify]\nallow = ["withheld"]\n')
    assert "--config FILE" in cli("verify", "public.db", status=2).stderr
    named = cli_json("verify", "public.db", "--config", "pyproject.toml")
    assert "pyproject.toml" in named["claims"]["integrity"]["reason"]


def test_the_second_process_finds_the_same(copy, monkeypatch):
    alone = copy.verify(ALLOWED)
    monkeypatch.setattr("ledger.kernel.replay.EXECUTOR_THRESHOLD", 0)
    assert copy.verify(ALLOWED) == alone


def test_reading_works_and_marks_what_is_withheld(original, copy):
    for read in (Study.replay, Study.compare):
        ours, theirs = read(original), read(copy)
        assert (theirs | {"notes": []} == ours, "withholds 9 blobs" in theirs["notes"][0]) == (True, True)
    evidence = "SELECT DISTINCT text, title, text_withheld FROM evidence"
    assert original.sql(evidence) == [{"text": TEXT, "title": "Licensed headline", "text_withheld": 0}]
    assert copy.sql(evidence) == [{"text": "[withheld]", "title": None, "text_withheld": 1}]
    assert {(row["run"], row["transcript_withheld"]) for row in copy.rows("predictions")} == {("m", True), ("u", False)}
    for words in (["export", "briefs"], ["export", "evidence"], ["sql", evidence]):
        done = cli(*words, "--db", "public.db")
        assert ("[withheld]" in done.stdout, "published copy" in done.stderr) == (True, True)
    assert [document.text for document in copy.brief("A").evidence] == ["[withheld]"]
    assert (copy.show("A"), copy.status()) == (original.show("A"), original.status())
    copy.export("sqlite", "tables.db")
    copy.export("agent", "prompt", run="m")
    with copy.refuses("blob-withheld", "Ask its publisher"):
        copy.blob(copy.data("prediction.committed")[0]["transcript"])


@pytest.mark.parametrize(
    "words",
    [
        "declare cases.jsonl --split more",
        "void A --reason r",
        "score",
        "run new --agent uniform --unblinded",
        "predict new cases.jsonl --unblinded",
        "fetch --source corpus:cases.jsonl",
        "correct cases.jsonl --reason r",
        "fork public.db new.db",
        "publish -o new.db",
    ],
)
def test_writing_forking_and_publishing_again_are_refused(copy, words):
    jsonl("cases.jsonl", [case("E", outcome=1, probability=0.5, text="t", indexed_at="2025-01-01T00:00:00Z")])
    before = copy.path.read_bytes()
    assert cli_json(*words.split(), "--db", "public.db", status=1)["error"]["code"] == "published-copy"
    assert (copy.path.read_bytes(), Path("new.db").exists()) == (before, False)


def test_it_is_never_reproduced(original, copy):
    demands = Policy(reproduce=True, allow="withheld")
    assert (original.verify(demands).ok, copy.verify(demands).ok) == (True, False)
    for run in ("m", "u"):
        with copy.refuses("not-reproduced", "published copy"):
            copy.reproduce(run)


def test_without_its_trigger_it_still_shows_no_agent_a_mark_for_evidence(copy):
    opened = tamper(copy)
    with pytest.raises(Exception, match="blob-withheld"):
        opened.run("new", lambda brief: 0.5, unblinded=True)
    assert [data for data in opened.data("prediction.committed") if data["run"] == "new"] == []


@pytest.mark.parametrize(
    ("ledger", "type", "field"),
    [(None, "run.started", "stored"), (None, "anchor.recorded", "receipt"), ("format-1.db", "batch.rewarded", "batch")],
)
def test_only_three_kinds_of_blob_can_be_withheld(original, ledger, type, field):
    source = Study.open(ROOT / "tests/fixtures" / ledger) if ledger else original
    source.publish("public.db")
    copy = Study.open("public.db")
    assert copy.verify(Policy(allow=["withheld"], integrity_only=True)).ok
    marked = tamper(copy, ("UPDATE blobs SET body = 'withheld' WHERE hash = ?", [copy.data(type)[0][field]]))
    assert ("blob-missing" in marked.codes(ALLOWED), marked.claim("integrity", ALLOWED)) == (True, "failed")


def test_a_blob_that_is_also_a_bundle_cannot_be_withheld(original):
    stored = original.data("run.started")[0]["stored"]
    forged = forge(
        original, lambda events: (events.pop(), events.data("prediction.committed").update(transcript=stored))
    )
    forged.publish("public.db")
    copy = Study.open("public.db")
    assert (copy.verify(ALLOWED).ok, copy.blob(stored)) == (True, original.blob(stored))
    marked = tamper(copy, ("UPDATE blobs SET body = 'withheld' WHERE hash = ?", [stored]))
    assert marked.codes(ALLOWED) == ["blob-missing"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("DELETE FROM blobs WHERE body = CAST('withheld' AS BLOB)", "blob-missing"),
        ("UPDATE blobs SET body = NULL WHERE body = CAST('withheld' AS BLOB)", "blob-mismatch"),
        ("INSERT INTO blobs VALUES ('unnamed', 'withheld')", "blob-missing"),
        ("UPDATE events SET entry = replace(entry, '0.3', '0.4') WHERE entry LIKE '%probability%'", "hash-mismatch"),
    ],
)
def test_the_allowance_excuses_no_damage(copy, change, code):
    assert code in tamper(copy, change).codes(ALLOWED)


def test_a_blob_that_no_event_names_and_a_deleted_one_stay_behind(original):
    rows = [(sha256(text).hexdigest(), zlib.compress(text)) for text in (b"Licensed orphan", b"Licensed remnant")]
    rows[1] = rows[1][0], bytes(9000) + rows[1][1] + bytes(9000)  # SQLite writes over the start of a freed page
    inserts = [("INSERT INTO blobs VALUES (?, ?)", row) for row in rows]
    source = tamper(
        original, "PRAGMA secure_delete = OFF", *inserts, "COMMIT", ("DELETE FROM blobs WHERE hash = ?", rows[1][:1])
    )
    assert (b"Licensed orphan" in contents(source.path), b"Licensed remnant" in contents(source.path)) == (True, True)
    source.publish("public.db")
    assert b"Licensed" not in contents("public.db")


def test_a_damaged_ledger_is_not_published_and_no_ledger_is_replaced(original, copy):
    damaged = tamper(original, "UPDATE blobs SET body = x'00'")
    with damaged.refuses("blob-mismatch"):
        damaged.publish("new.db")
    with original.refuses("exists"):
        original.publish("ledger.db", force=True)
    assert not [name for name in os.listdir() if "new.db" in name]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE events SET entry = replace(entry, 'uniform', 'Uniform')",
        "UPDATE commits SET signature = zeroblob(64) WHERE size = 1",
        "DELETE FROM commits WHERE size = 1",
    ],
)
def test_a_ledger_that_changes_after_it_was_verified_is_not_copied(original, monkeypatch, change):
    changed = tamper(original, change)
    scan = publish.scan_for_leaks

    def scan_and_change(*args, **options):
        exposure = scan(*args, **options)
        shutil.copyfile(changed.path, original.path)
        return exposure

    monkeypatch.setattr(publish, "scan_for_leaks", scan_and_change)
    with pytest.raises(Unverified, match="changed after"):
        original.publish("public.db")
    assert not [name for name in os.listdir() if "public.db" in name]


def test_the_lookup_columns_of_the_copy_are_worked_out_again(original):
    source = tamper(original, "UPDATE events SET kin = 'Licensed smuggling'")
    source.publish("public.db")
    assert select("public.db", "SELECT * FROM events") == select(original.path, "SELECT * FROM events")


def test_two_processes_withhold_and_catch_what_one_does(monkeypatch):
    """Each case has evidence of its own, and an agent quotes that of a case in the other half."""
    texts = {name: f"{name} {TEXT.replace(' ', f' {name} ')}" for name in ("w", "x", "y", "z")}
    quoted = {"w": "z", "z": "w"}
    study = Study.init()
    study.declare([case(name, query=name) for name in texts])
    corpus = [{"id": name, "text": text, "indexed_at": "2025-01-01T00:00:00Z"} for name, text in texts.items()]
    study.fetch(f"corpus:{jsonl('corpus.jsonl', corpus)}")
    study.run("r", lambda brief: {"probability": 0.5, "rationale": texts.get(quoted.get(brief.id), f"On {brief.id}")})
    study.void(["x", "y"], reason="as https://me:hunter22@news.example says")

    def published():
        result = study.publish("public.db", force=True)
        return result.counts, result.cases, result.notes, select("public.db", "SELECT * FROM blobs")

    alone = published()
    assert alone[1]["quoting_rationales"] == ["w", "z"]
    assert alone[2][-1].count("a password in a URL") == 2
    monkeypatch.setattr("ledger.kernel.replay.EXECUTOR_THRESHOLD", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    assert published() == alone


def test_with_nothing_to_withhold_the_copy_is_whole_but_takes_no_events(study):
    assert "Nothing is withheld" in study.publish("public.db").notes[0]
    copy = Study.open("public.db")
    assert (copy.verify().ok, copy.fork("fork.db").verify().ok) == (True, True)
    with copy.refuses("published-copy"):
        copy.void("A", reason="r")


def test_it_says_what_quotes_the_evidence(serve):
    chinese = "市议会很可能在星期四晚上批准港口的预算方案"
    words = TEXT.split()
    rationales = {
        "A": f"I read: «{', '.join(words[2:14]).upper()}»",
        "B": " ".join(words[:11]),
        "C": f"报道称{chinese}",
    }

    def agent(brief):
        if brief.id == "D":
            raise ValueError(f"cannot parse {TEXT}")
        return {"probability": 0.5, "rationale": rationales[brief.id]}

    study = Study.init()
    study.declare(CASES)
    corpus = [{"id": "d", "text": f"{TEXT}, if it does happen. {chinese}。", "indexed_at": "2025-01-01T00:00:00Z"}]
    study.fetch(f"corpus:{jsonl('corpus.jsonl', corpus)}")
    study.run("r", agent)
    study.run("m", "openai:m", prompt=write("prompt.txt", f"For example: {TEXT}"), base_url=serve(dict).url, limit=0)
    found = cli_json("publish", "-o", "public.db", "--force")
    assert (found["rationales"], found["quoting_rationales"], found["quoting_runs"]) == (3, 2, ["m"])
    assert found["cases"] == {"quoting_rationales": ["A", "C"], "quoting_elsewhere": []}
    assert len([note for note in found["notes"] if note.startswith("Warning: ")]) == 1
    assert json.dumps(found["notes"]).count("2 of 3 rationales quote") == 1


def test_a_title_or_a_short_text_is_quoted_if_it_is_given_whole(study):
    title, text = "Harbour budget heads to a vote", "The vote may happen tonight"
    rationales = {"A": f"See “{title}”.", "B": f"{text}, it says.", "C": title.removesuffix(" vote"), "D": "Short note"}
    indexed = {"indexed_at": "2025-01-01T00:00:00Z"}
    corpus = [
        {"id": "d", "title": title, "text": f"{TEXT}, if it does happen", **indexed},
        {"id": "e", "title": "Short note", "text": text, **indexed},
    ]
    study.fetch(f"corpus:{jsonl('corpus.jsonl', corpus)}")
    study.run("r", lambda brief: {"probability": 0.5, "rationale": rationales[brief.id]})
    assert cli_json("publish", "-o", "public.db")["cases"]["quoting_rationales"] == ["A", "B"]


@pytest.mark.parametrize("text", [TEXT.replace(" ", "\n"), "Совет проголосует за бюджет порта в четверг " * 2])
@pytest.mark.parametrize("escaped", [json.dumps, repr, lambda text: json.dumps(json.dumps(text))])
def test_a_quote_is_found_behind_escapes(study, text, escaped):
    corpus = [{"id": "d", "text": f"{text} happen", "indexed_at": "2025-01-01T00:00:00Z"}]
    study.fetch(f"corpus:{jsonl('corpus.jsonl', corpus)}")
    study.run("r", lambda brief: {"probability": 0.5, "rationale": escaped(text)}, config={"example": escaped(text)})
    found = cli_json("publish", "-o", "public.db", "--force")
    assert (found["quoting_rationales"], found["quoting_runs"]) == (4, ["r"])


def test_a_copy_that_is_not_accepted_is_not_called_damaged(study, corpus):
    study.fetch(corpus)
    study.publish("public.db")
    assert cli_json("verify", "public.db", status=1)["verdict"]["why_no_score"] == "this is a published copy"
