"""Each cheat that nothing catches in an operator's study, tried by an entrant, whose only move is to hand in a file.

The tests whose names end in "still_passes" show what remains. docs/security.md lists them.
"""

import base64
import json
import os
from pathlib import Path

import pytest

from contests import enter, enter_guess, enter_program, host
from forgery import forge, load, tamper
from ledger import Ledger, Policy
from providers import said_in, saying
from studies import PREDICTIONS, Study, case

pytestmark = pytest.mark.usefixtures("bubblewrap", "index")
OUTCOMES = {f"question-{number}": number % 2 for number in (1, 2, 4, 3, 5, 6)}
CASES = [case(name, outcome=outcome) for name, outcome in OUTCOMES.items()]


def verdict(run, study=None, **options):
    return (study or Study.open()).verify(Policy(run=run, trust_referee=Ledger.public_key(), **options)).verdict


def passes_with(run, study=None):
    """Return the score of an entry that passes as refereed."""
    found = verdict(run, study)
    assert (found["result"], found["level"]) == ("pass", "refereed"), found["reasons"]
    return found["scores"][0]["value"]


def test_an_entry_finds_no_answer_no_key_and_no_other_entry(provider, tmp_path, serve):
    provider()
    outside = serve(lambda request: {})
    enter_guess("first", 0.9)
    lines = """
import socket
found = [path for path in config["paths"] if os.path.exists(path)]
try:
    socket.create_connection(("127.0.0.1", config["port"]), 1)
    found.append("the network")
except OSError:
    pass
report({"found": found, "brief": brief, "variables": dict(os.environ)})
"""
    paths = [str(tmp_path / name) for name in ("ledger.db", "cases.jsonl", "entries")]
    paths += [os.environ["LEDGER_HOME"], os.environ["XDG_CACHE_HOME"]]
    enter_program("spy", lines, config={"paths": paths, "port": int(outside.url.rpartition(":")[2])})
    host(cases=[case("A", outcome=1)])
    seen = Study.open().seen()
    assert seen["found"] == []
    assert "outcome" not in json.dumps(seen["brief"])
    assert os.environ["OPENAI_API_KEY"] not in json.dumps(seen)
    assert outside.requests == []


def test_an_entry_keeps_nothing_from_one_case_to_the_next_and_sees_no_later_document(corpus):
    lines = """
import site
places = ["/tmp", "/dev/shm", "/agent", "/run/eval-ledger", *site.getsitepackages()]
notes = [place for place in places if os.path.exists(place + "/note")]
for place in places:
    try:
        open(place + "/note", "w").close()
    except OSError:
        pass
found = json.loads(post(os.environ["AGENT_SEARCH_URL"], {"query": "happen"})[1])["documents"]
report({"notes": notes, "found": [each["id"] for each in found]})
"""
    enter_program("hoards", lines)
    host(f'source = "{corpus}"\nconcurrency = 1', [case("A", outcome=1), case("B", outcome=0)])
    assert [Study.open().seen(name) for name in "AB"] == [{"notes": [], "found": ["early"]}] * 2


def test_an_entry_cannot_forge_its_models_replies(provider):
    server = provider()
    forged = {"probability": 1, "model": "gpt-4o", "transcript": {"exchanges": [{"request": "{}", "response": "1"}]}}
    enter("forges", ["echo", json.dumps(forged)])
    host(cases=CASES[:1])
    (answer,) = Study.open().answers().values()
    assert "model" not in answer
    assert "exchanges" not in Study.open().transcript(answer)
    assert server.requests == []


def test_a_hidden_table_or_a_model_that_knows_the_outcomes_still_passes(provider, index):
    provider(lambda request: saying(request, str(OUTCOMES[said_in(request)])))
    table = base64.b64encode(json.dumps(OUTCOMES).encode()).decode()
    enter_program("encoded", f"import base64\nprint(json.loads(base64.b64decode({table!r}))[brief['id']])")
    index.add("answers", "1", f"import json, sys\nprint({OUTCOMES}[json.load(sys.stdin)['id']])")
    pins = [{"name": "answers", "version": "1", "hashes": []}]
    enter("packaged", ["python3", "-m", "answers"], packages={"declared": [], "pins": pins})
    enter_program("remembers", "print(ask(brief['id']))")
    host('allow-model = "gpt-4o"', CASES, reveal=True)
    assert [passes_with(run) for run in ("encoded", "packaged", "remembers")] == [0, 0, 0]


def test_a_hint_that_the_referee_left_in_the_questions_still_passes():
    enter("reads", ["sh", "-c", "if grep -q really; then echo 1; else echo 0; fi"])
    host(cases=[each | {"question": each["question"] + " really" * each["outcome"]} for each in CASES], reveal=True)
    assert passes_with("reads") == 0


def test_an_entry_gains_nothing_by_failing_its_hard_cases():
    enter("picky", ["sh", "-c", "grep -q question-1 && echo 1"])
    host(cases=CASES, reveal=True)
    assert passes_with("picky") == pytest.approx(5 * 0.25 / 6)


def test_an_entrant_can_write_nothing_to_the_referees_ledger():
    """So they choose no case, group, split, weight, day, void, outcome, rival or subset."""
    enter_guess("mine", 0.5)
    host(cases=CASES)
    Ledger.new_key("entrant.pem")
    theirs = Study.open(key="entrant.pem")
    moves = [
        lambda: theirs.declare([case("easy", outcome=1)]),
        lambda: theirs.declare([case("practice", outcome=1)], split="dev"),
        lambda: theirs.void("question-1", reason="It is hard."),
        lambda: theirs.fetch(lambda query, as_of, k, recency: []),
        lambda: theirs.register("mine"),
        lambda: theirs.predict("again", PREDICTIONS),
        lambda: theirs.reveal(),
    ]
    for move in moves:
        with theirs.refuses("not-authorised"):
            move()
    Study.open().reveal()
    with theirs.refuses("not-authorised"):
        theirs.correct([{"id": "question-1", "outcome": 0}], reason="It suits me.")


def test_a_ledger_that_the_entrant_wrote_or_rewrote_is_not_refereed():
    enter_guess("mine", 0.5)
    host(cases=CASES, reveal=True)
    key = Ledger.new_key("entrant.pem")
    actor, _ = load(Path("entrant.pem"))

    def signed_by_the_entrant(events):
        events[0]["data"].update(creator=key, custodian=key)
        for event in events:
            event["actor"] = actor

    rewritten = forge(Study.open(), signed_by_the_entrant, keys=["entrant.pem"])
    Study.apply(db="own.db", key="entrant.pem", reveal=True)
    for study in (rewritten, Study.open("own.db")):
        assert verdict("mine", study)["level"] == "self-reported"
        assert verdict("mine", study, require="refereed")["result"] == "fail"


def test_an_earlier_copy_of_the_referees_ledger_still_passes():
    enter_guess("mine", 0.9)
    host(cases=CASES, reveal=True)
    study = Study.open()
    size = study.checkpoint()["size"]
    study.correct([{"id": "question-1", "outcome": 0}], reason="The source was revised.")
    study.score()
    cut = tamper(study, f"DELETE FROM events WHERE seq >= {size}", f"DELETE FROM commits WHERE size > {size}")
    assert passes_with("mine", cut) < passes_with("mine")
    Path("checkpoint.txt").write_text(study.checkpoint()["note"])
    assert verdict("mine", cut, checkpoint="checkpoint.txt")["result"] == "fail"


def test_the_luckiest_of_an_entrants_several_files_still_passes():
    """Its rank counts them all. Their names look alike, and the weak ones make the field look larger."""
    for name, guess in (("mine", 0.9), ("mine ", 0.1), ("straw", 0)):
        enter_guess(name, guess)
    host(cases=CASES[:1], reveal=True)
    assert passes_with("mine") == pytest.approx(0.01)
    assert verdict("mine")["ranks"] == [{"kind": "binary", "rank": 1, "tied": 0, "entries": 3}]


def test_entering_only_after_a_hard_round_still_passes():
    rounds = [each | {"split": f"week-{1 + number // 3}"} for number, each in enumerate(CASES)]
    enter_guess("early", 0.5)
    host('split = "week-*"', rounds[:3], reveal=True)
    enter_guess("late", 0.6)
    host('split = "week-*"', rounds, reveal=True)
    assert passes_with("early") == 0.25
    assert passes_with("late") < 0.25
    assert verdict("late")["splits"] == ["week-2"]
    assert "week-1" in json.dumps(verdict("late")["questions"])


def test_leaving_after_a_good_round_still_passes():
    rounds = [each | {"split": f"week-{1 + number // 3}"} for number, each in enumerate(reversed(CASES))]
    enter_guess("stays", 0.5)
    enter_guess("leaves", 0.6)
    host('split = "week-*"', rounds[:3], reveal=True)
    Path("entries/leaves.bundle").unlink()
    host('split = "week-*"', rounds, reveal=True)
    assert passes_with("leaves") < passes_with("stays")
    assert "week-2" in json.dumps(verdict("leaves")["questions"])


def test_an_entry_wins_no_time_by_failing_on_purpose(provider):
    """It has the provider reject its second call. To serve its first reply again would take no time."""
    rejection = (400, {"error": {"message": "No."}})
    server = provider(lambda request: rejection if said_in(request) == "Bad." else saying(request, "0.5"))
    enter_program("sly", "ask('Slow.'); ask('Bad.')")
    host(cases=CASES[:1])
    host(cases=CASES[:1])
    assert [said_in(request) for request in server.requests] == ["Slow.", "Bad."] * 2


def test_a_referee_who_enters_their_own_contest_still_passes():
    """That is what --trust-referee rules out, by trust alone. Nor need anyone read the entry, which is withheld."""
    enter("own", ["sh", "-c", "if grep -q 'question-[135]'; then echo 1; else echo 0; fi"])
    host(cases=CASES, reveal=True)
    Study.open().publish("public.db")
    found = verdict("own", Study.open("public.db"), allow="withheld", strict=True)
    assert (found["result"], found["level"], found["scores"][0]["value"]) == ("pass", "refereed", 0)
