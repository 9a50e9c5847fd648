"""Running a recorded agent again: honest runs match, and forged ones do not."""

import hashlib
import json
import os
import shutil
import sqlite3
import zlib
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from forgery import as_format_1, forge, tamper
from ledger import LedgerError, Policy, Search
from providers import agent_program, saying
from servers import chat, hits
from studies import CASES, CORPUS, PREDICTIONS, ROOT, Study, case, cli, cli_json, jsonl, wait_for, write

pytestmark = pytest.mark.slow

AGAIN = Policy(reproduce=True)
SEARCH_AND_ASK = """
found = json.loads(post(os.environ["AGENT_SEARCH_URL"], {"query": "happen"})[1])["documents"]
print(ask(brief["question"] + found[0]["text"]))
"""


def counts(matched=0, differed=0, diverged=0):
    return {"matched": matched, "differed": differed, "diverged": diverged}


def counts_in(found):
    return {name: found[name] for name in counts()}


def with_blob(study, change, content):
    """A forgery that needs a new blob. `change` gets the events and its hash."""
    plain = json.dumps(content).encode()
    name = hashlib.sha256(plain).hexdigest()
    forged = forge(study, lambda events: change(events, name))
    with closing(sqlite3.connect(forged.path)) as db, db:
        db.execute("INSERT INTO blobs VALUES (?, ?)", (name, zlib.compress(plain)))
    return forged


@pytest.fixture
def sandboxed(study, provider, bubblewrap):
    """The run "r", which searched and asked a model. Its files and its servers are gone."""
    server = provider()
    study.run("r", agent_program(SEARCH_AND_ASK), sandbox=True, source=f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    server.stop()
    os.remove("agent.py")
    os.remove("corpus.jsonl")
    return study


def test_a_stranger_reproduces_a_run_with_no_key_and_writes_nothing(sandboxed, monkeypatch):
    sandboxed.reveal()
    sandboxed.score()
    monkeypatch.setenv("LEDGER_HOME", "no-keys")
    before = sandboxed.path.read_bytes()
    found = cli_json("reproduce", "r")
    assert (found["ok"], counts_in(found), found["model_replies"], found["packages"]) == (True, counts(4), 4, {})
    assert "2 matched" in cli("reproduce", "r", "--sample", 2, "--concurrency", 1).stdout

    plain = cli_json("verify", "--require", "reproduced", status=1)
    assert plain["claims"]["reproduced"]["status"] == "unproved"
    assert "sandbox-unchecked" in [caveat["code"] for caveat in plain["caveats"]]
    again = cli_json("verify", "--reproduce", "--run", "r", "--strict", "--ignore", "knowledge-cutoff")
    assert (again["claims"]["reproduced"]["status"], again["caveats"]) == ("proved", [])
    assert "4 model replies as the operator recorded them" in again["claims"]["reproduced"]["reason"]
    assert [finding["code"] for finding in again["findings"]] == ["knowledge-cutoff"]
    assert (sandboxed.path.read_bytes(), os.listdir()) == (before, ["ledger.db"])


def test_a_resigned_ledger_with_one_altered_prediction_does_not_reproduce(sandboxed):
    def alter(events):
        events.data("prediction.committed", case="C")["probability"] = 0.25000000000000006
        events.data("run.started")["meta"]["packages"]["pydantic"] = "1.0"

    forged = forge(sandboxed, alter)
    assert forged.verify().ok
    found = cli_json("reproduce", "r", "--db", forged.path, status=1)
    assert (counts_in(found), found["cases"]["differed"], found["first"]["case"]) == (counts(3, 1), ["C"], "C")
    assert (list(found["packages"]), "pydantic 1.0 (here 2." in found["notes"][0]) == (["pydantic"], True)
    verdict = forged.verify(AGAIN)
    assert (verdict.ok, verdict.claims["reproduced"].status, verdict.findings[0].cases) == (False, "failed", ["C"])


def test_an_agent_that_leaves_the_record_diverges(sandboxed):
    def alter(events, name):
        events.data("case.declared", case="A")["question"] = "Will it be another question?"
        events.data("evidence.fetched", case="B")["query"] = "another query"
        events.data("prediction.committed", case="C").pop("transcript")
        events.data("prediction.committed", case="D")["transcript"] = name

    forged = with_blob(sandboxed, alter, {"exchanges": 5})
    found = forged.reproduce("r")
    assert found.counts == counts(diverged=4)
    assert all(words in found.details["first"]["message"] for words in ("Will it be another", "Will A happen"))


def test_a_sample_is_drawn_afresh_each_time():
    study = Study.init()
    study.declare([case(f"c{number}") for number in range(40)])
    study.run("r", "uniform")

    def pass_for_a_model(events):
        events.data("run.started")["agent"] |= {"kind": "openai", "sha256": name}
        events.data("run.started")["stored"] = name

    name = hashlib.sha256(b'"prompt"').hexdigest()
    forged = with_blob(study, lambda events, _: pass_for_a_model(events), "prompt")
    first, second = (forged.reproduce("r", sample=20).cases["diverged"] for _ in range(2))
    assert (len(first), first != second) == (20, True)


def test_an_agent_that_read_its_answers_from_a_mount_does_not_reproduce(study, bubblewrap):
    os.mkdir("weights")
    for row in CASES:
        write(f"weights/{row['id']}", str(row["outcome"]))
    agent = agent_program(f"print(open({str(Path('weights').absolute())!r} + '/' + brief['id']).read())")
    study.run("r", agent, sandbox=True, mount="weights")
    found = cli_json("reproduce", "r", status=1)  # though the folder is still there
    assert (counts_in(found), "--mount" in found["notes"][0]) == (counts(diverged=4), True)

    os.renames("weights", "auditor/weights")
    verdict = study.verify(Policy(reproduce=True, mount="auditor/weights"))
    assert "with the mounts that you gave" in verdict.claims["reproduced"].reason
    assert verdict.findings == []
    assert "outside-information" in [note.code for note in verdict.caveats]
    assert "weights" in cli("reproduce", "r", "--mount", "auditor", status=2).stderr


def test_a_run_that_only_claims_the_sandbox_does_not_reproduce(study, bubblewrap, tmp_path):
    write("answer", "0.75")
    agent = f"cmd:sh {write('agent.sh', f'touch {tmp_path}/ran; cat {tmp_path}/answer')}"
    study.run("template", agent, sandbox=True, limit=0)
    study.run("r", agent)
    os.remove("ran")

    def claim_it(events):
        template = events.data("run.started", run="template")
        events.data("run.started", run="r").update(agent=template["agent"], stored=template["stored"])

    forged = forge(study, claim_it)
    assert "outside-information" in [note.code for note in study.verify().caveats]
    assert "outside-information" not in [note.code for note in forged.verify().caveats]
    assert (forged.reproduce("r").counts, Path("ran").exists()) == (counts(diverged=4), False)


def bundle(*paths, main="a.sh"):
    files = [{"path": path, "executable": False, "content": "ZWNobyAwLjU="} for path in paths]
    return {"entry": {"words": ["sh", "a.sh"]}, "main": main, "files": files}


@pytest.mark.parametrize(
    ("content", "mounts", "said"),
    [
        (bundle("a.sh", "../escaped"), [], "cannot be read"),
        (bundle("a.sh", "/escaped"), [], "cannot be read"),
        (bundle("a.sh", "a.sh/b"), [], "cannot be read"),
        (bundle("a.sh", "x" * 300), [], "cannot be read"),
        (bundle("a.sh", "x/" * 40 + "x"), [], "cannot be read"),
        (bundle("a.sh", ".git/config"), [], "cannot be read"),
        (bundle("a.sh", "decoy.sh", main="decoy.sh"), [], "cannot be read"),
        (bundle("a.py", "b.py", main="a.py") | {"entry": {"function": "f", "module": "b"}}, [], "cannot be read"),
        (bundle("a.sh"), [{"path": f"/{number}"} for number in range(33)], "over 32 mounts"),
        (bundle("b.sh"), [], "cannot be read"),
        (bundle("a.sh", main=None), [], "not the agent that it names"),
        (bundle("a.sh"), [{"path": "/proc"}], "no place for a mount"),
        (bundle("a.sh"), [{"path": "/w", "beside": "../escaped"}], "would hide"),
    ],
)
def test_a_forged_bundle_is_neither_run_nor_written_outside_its_folder(study, bubblewrap, content, mounts, said):
    study.run("r", f"cmd:sh {write('a.sh', 'echo 0.5')}", sandbox=True, limit=1)

    def swap(events, name):
        events.data("run.started")["stored"] = name
        events.data("run.started")["agent"] |= {"bundle": name, "mounts": mounts}

    forged = with_blob(study, swap, content)
    with pytest.raises(LedgerError, match=said):
        forged.reproduce("r")
    assert (forged.verify(AGAIN).ok, forged.claim("reproduced", AGAIN)) == (False, "unproved")
    if said == "cannot be read":
        reason = forged.verify(Policy(run="r")).verdict["reasons"][0]
        assert reason["code"] == "bundle-names-cases"
        assert "a bundle that cannot be read" in reason["message"]
        with pytest.raises(LedgerError, match=said):
            forged.export("agent", "out", run="r")


def test_a_bundle_must_be_stored_and_intact(study, bubblewrap):
    study.run("r", "cmd:echo 0.5", sandbox=True, limit=1)
    assert forge(study, lambda events: events.data("run.started").pop("stored")).codes() == ["invalid-value"]
    assert "invalid-event" in forge(study, as_format_1).codes()
    damaged = tamper(study, ("DELETE FROM blobs WHERE hash = ?", [study.data("run.started")[0]["stored"]]))
    assert (damaged.codes(AGAIN)[0], damaged.claim("reproduced", AGAIN)) == ("blob-missing", "unproved")
    assert "blob-missing" in cli("reproduce", "r", "--db", damaged.path, status=1).stderr


def test_errors_refusals_and_a_resume_are_met_again_as_they_were(study, provider, serve, bubblewrap, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "test-key")
    monkeypatch.setenv("DB_PASSWORD", "happen")  # a word of every question, which the auditor does not know as a secret
    searches, numbers = iter([hits("first"), (400, {}), hits("second")]), count(1)
    source = Search("ariselabs", base_url=serve(lambda request: next(searches)).url, retries=0)
    replies = {3: (401, {}), 5: (400, {"error": "too long"})}

    def answer(request):
        number = next(numbers)
        return replies.get(number) or saying(request, f"reply {number}")

    provider(answer)
    agent = agent_program("""
import zlib
def search(query):
    return post(os.environ["AGENT_SEARCH_URL"], {"query": query})
seen = [search(brief["question"]), ask(brief["question"]), ask(brief["question"]), ask("stops the run")]
seen += [call("/v1/chat/completions", body) for body in ({}, {"plugins": [{}]}, {}, {})]
seen += [search("fails"), search("fails"), search("past the limit")]
report(None, zlib.crc32(repr(seen).encode()) / 2**32)
""")
    study.void(["B", "C", "D"], reason="one case is enough")
    options = {"sandbox": True, "source": source, "max_searches": 3, "max_calls": 6}
    with pytest.raises(LedgerError, match="bad-key"):
        study.run("r", agent, **options)
    study.run("r", agent, **options)
    monkeypatch.delenv("DB_PASSWORD")
    found = study.reproduce("r")
    assert (found.counts, found.details["model_replies"], next(numbers)) == (counts(1), 5, 7)


def test_a_reply_that_the_agent_did_not_wait_for_is_not_given_to_it_later(study, provider, bubblewrap):
    def answer(request):
        if b"slow" in request.raw:
            wait_for(lambda: len(server.requests) >= 2)
        return saying(request, "0.75" if b"slow" in request.raw else "0.25")

    server = provider(answer)
    agent = agent_program(
        "try:\n    print(ask('slow', timeout=0.3))\nexcept TimeoutError:\n    print(ask('quick'))\nask('slow')"
    )
    study.run("r", agent, sandbox=True, limit=1)
    data = study.answers()["A"]
    assert data["probability"] == 0.25
    assert data["usage"]["output"] == 100 * len(server.requests)
    assert study.reproduce("r").counts == counts(1)


def test_a_model_run_reproduces_with_no_sandbox_through_samples_searches_repairs_and_resumes(study, serve, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "happen")
    numbers = count(1)
    troubles = {4: (401, {}), 8: (400, {"error": "too long"}), 14: (500, {})}

    def answer(request):
        if request.json["response_format"]["type"] == "json_schema":
            return 400, {"error": "no schema is taken"}
        number, turns = next(numbers), len(request.json["messages"])
        steps = {2: {"search": "soon"}, 4: "no JSON"}
        return troubles.get(number) or chat(steps.get(turns, {"probability": number / 100}))

    server = serve(answer)
    options = {"base_url": server.url, "samples": 2, "retries": 0, "concurrency": 1, "max_searches": 2}
    options |= {"prompt": write("prompt.txt", "Be bold."), "source": f"corpus:{jsonl('corpus.jsonl', CORPUS)}"}
    with pytest.raises(LedgerError, match="bad-key"):
        study.run("m", "openai:m", **options)
    for _ in range(2):
        study.run("m", "openai:m", **options)
    assert len(study.data("prediction.failed")) == 3
    server.stop()
    monkeypatch.delenv("DB_PASSWORD")
    monkeypatch.setenv("PATH", "")
    assert (study.reproduce("m").counts, study.claim("reproduced", AGAIN)) == (counts(4), "proved")
    study.export("agent", "out", run="m")
    assert Path("out/prompt.txt").read_text() == "Be bold."

    # A sample that an earlier attempt kept is worked out again from its reply.
    failure = study.transcript(study.data("prediction.failed")[0])
    failure["samples"][0]["probability"] = 0.99

    def alter(events, name):
        events.data("prediction.failed")["transcript"] = name
        data = events.data("prediction.committed", case="A")
        data["probability"] = (0.99 + data["samples"][1]) / 2

    assert with_blob(study, alter, failure).reproduce("m").counts == counts(3, differed=1)


def test_an_events_time_cannot_stand_in_for_a_search(sandboxed):
    def drop_the_search(events):
        events[events.at("prediction.committed", case="A")]["time"] = "2025-03-01T00:00:00Z"
        del events[events.at("evidence.fetched", case="A")]

    assert "not in the record" in forge(sandboxed, drop_the_search).reproduce("r").details["first"]["message"]


def test_a_record_that_the_gateway_could_not_have_written_is_not_served(study, provider, bubblewrap):
    provider()
    bodies = {"A": {"web_search_options": {}}, "B": {}, "C": {}, "D": {"model": "m"}}
    agent = agent_program(f"print(call('/v1/chat/completions', {bodies}[brief['id']])[0] / 1000)")
    study.run("r", agent, sandbox=True)
    browsed = {"choices": [{"message": {"annotations": [{"type": "url_citation"}]}}]}
    records = {
        "A": {"request": bodies["A"], "response": "{}"},  # which was refused
        "B": {"request": {}, "response": json.dumps(browsed)},
        "C": {"request": {}, "response": "{}", "result": "refused"},
        "D": {"request": {"model": "[redacted]"}, "response": "{}"},
    }
    for name, record in records.items():
        study = with_blob(
            study.copy(f"{name}.db"),
            lambda events, blob, name=name: events.data("prediction.committed", case=name).update(
                transcript=blob, probability=0.2
            ),
            {"exchanges": [{"status": 200, "call": 1} | record]},
        )
    assert study.reproduce("r").cases == {"differed": ["A"], "diverged": ["B", "C", "D"]}


def test_a_model_that_the_record_does_not_name_still_needs_its_knowledge_cutoff(sandboxed):
    def hide_it(events):
        for event in events:
            event["data"].pop("model", None)

    assert forge(sandboxed, hide_it).codes(AGAIN, severity="warning") == ["knowledge-cutoff"]


@pytest.mark.parametrize("pins", [{"config": {"messages": []}}, {"name": "gpt-4o-search-preview"}])
def test_a_model_run_with_settings_that_no_run_may_have_does_not_reproduce(study, serve, pins):
    study.run("m", "openai:m", base_url=serve(lambda request: chat({"probability": 0.5})).url)
    with pytest.raises(LedgerError, match="no run may have"):
        forge(study, lambda events: events.data("run.started")["agent"].update(pins)).reproduce("m")


def test_an_agent_that_quotes_its_addresses_keys_and_config_reproduces_after_a_resume(study, provider, bubblewrap):
    provider()
    agent = agent_program("print(ask(repr(sorted(os.environ.items())) + repr(config)))")
    options = {"sandbox": True, "source": f"corpus:{jsonl('corpus.jsonl', CORPUS)}", "limit": 1}
    study.run("r", agent, config={"a": 1, "b": 2}, **options)
    study.run("r", agent, config={"b": 2, "a": 1.0}, **options)
    assert study.reproduce("r").counts == counts(2)


def test_baselines_reproduce_but_a_mean_is_no_better_than_its_runs(study):
    study.run("u", "uniform")
    assert (study.reproduce("u").counts, study.claim("reproduced", AGAIN)) == (counts(4), "proved")
    study.predict("imported", PREDICTIONS)
    study.run("mean", "mean:u,imported")
    assert study.reproduce("mean").counts == counts(4)
    claim = study.verify(Policy(reproduce=True, run="mean")).claims["reproduced"]
    assert (claim.status, '"imported"' in claim.reason) == ("unproved", True)


def test_a_run_that_cannot_be_made_again_passes_no_check(study):
    assert study.codes(AGAIN) == ["claim-unproved"]
    study.run("u", "uniform")
    study.run("plain", "cmd:echo 0.5")
    study.run("empty", "uniform", limit=0)
    assert "--sandbox" in cli("reproduce", "plain", status=1).stderr
    assert "no prediction" in cli("reproduce", "empty", status=1).stderr
    assert "was not run with --sandbox" in cli("verify", "--reproduce", status=1).stdout
    assert "--sandbox" in cli("export", "agent", "--run", "plain", "-o", "out", status=2).stderr
    for words in (["nobody"], ["u", "--split", "dev"], ["u", "--sample", 0], ["u", "--timeout", 0]):
        cli("reproduce", *words, status=2)
    cli("verify", "--mount", ".", status=2)
    write("pyproject.toml", "[tool.ledger.verify]\nreproduce = true")
    cli("verify", status=2)


def test_a_model_run_of_format_1_is_said_to_be_past_reproducing():
    study = Study.open(shutil.copy(ROOT / "tests/fixtures/mid-study/models.db", "."))
    name = next(run["run"] for run in study.rows("runs") if run["agent_kind"] == "openai" and run["predicted"])
    with pytest.raises(LedgerError, match="format 1"):
        study.reproduce(name)
