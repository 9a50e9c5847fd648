"""For each rule: the writer refuses it and writes nothing, and `verify` names it in a well-signed forgery."""

import re

import pytest

from forgery import forge, load
from ledger import Ledger, Search
from ledger.kernel import events as ev
from ledger.store.index import Scope
from ledger.store.session import Session
from studies import BRIER, CASES, CORPUS, PREDICTIONS, ROOT, Study, case, cli, cli_json, jsonl


def add(study, model, **data):
    """Straight to the writer, for the events that no command would ever offer it."""
    with (
        Session(study._workspace, Scope(every_case=True, seals=True, evidence=True)) as session,
        session.transaction() as tx,
    ):
        tx.add(model(**data))


def search(**fields):
    fixed = {"case": "A", "set": "s", "query": "q", "as_of": "2025-03-01", "source": "x", "k": 1}
    return fixed | {"status": "empty", "documents": []} | fields


def opened(study):
    study.predict("r", PREDICTIONS[:2])


def by_stranger(study):
    Ledger.new_key("stranger.pem")
    Ledger.open(study.path, key="stranger.pem").declare([case("E")])


LATE = [{"id": "d", "indexed_at": "2025-03-02T00:00:00Z"}]
COUNTS = {"declared": 4, "voided": 0, "unresolved": 0, "scored": 4, "answered": 4, "imputed": 0}
SCORE = {"run": "r", "split": "test", "kind": "binary", "mode": "blind", "metric": "brier", "counts": COUNTS}
REFUSALS = {
    "a probability above 1": ("invalid-value", None, lambda s: s.predict("r", [{"id": "A", "probability": 1.2}])),
    "a negative probability": (
        "invalid-value",
        opened,
        lambda s: add(s, ev.Committed, case="C", run="r", probability=-0.1),
    ),
    "an outcome that is no option": (
        "invalid-value",
        None,
        lambda s: s.declare([case("E", options="x|y", outcome="z")]),
    ),
    "an option given twice": ("invalid-value", None, lambda s: s.declare([case("E", options="x|x")])),
    "a custom case with no custom metric": ("invalid-value", None, lambda s: s.declare([case("E", kind="custom")])),
    "a cutoff on the day of the event": (
        "cutoff-not-before-event",
        None,
        lambda s: s.declare([case("E"), case("F", cutoff="2025-04-01")]),
    ),
    "an id with another question": ("case-redeclared", None, lambda s: s.declare([case("A", question="Other?")])),
    "a prediction for an undeclared case": (
        "unknown-case",
        None,
        lambda s: s.predict("r", [{"id": "Z", "probability": 0.5}]),
    ),
    "a void of an undeclared case": ("unknown-case", None, lambda s: s.void(["A", "Z"], reason="typo")),
    "a prediction by a run that never started": (
        "unknown-case",
        None,
        lambda s: add(s, ev.Committed, case="A", run="nobody", probability=0.5),
    ),
    "a new case after a run": ("split-frozen", opened, lambda s: s.declare([case("E")])),
    "a new case after a reveal": ("split-frozen", lambda s: s.reveal(force=True), lambda s: s.declare([case("E")])),
    "one group in train and test": (
        "split-overlap",
        None,
        lambda s: s.declare([case("A", id="A2", cutoff="2025-02-01")], split="train"),
    ),
    "a search as of a later day": ("late-evidence", None, lambda s: add(s, ev.Fetched, **search(as_of="2025-03-02"))),
    "a document indexed after the cutoff": (
        "late-evidence",
        None,
        lambda s: add(s, ev.Fetched, **search(status="ok", documents=LATE, texts="0" * 64)),
    ),
    "the same set with another k": (
        "evidence-replaced",
        Study.finish,
        lambda s: s.fetch(Search("corpus:corpus.jsonl", k=9)),
    ),
    "the same search twice": (
        "evidence-replaced",
        lambda s: add(s, ev.Fetched, **search()),
        lambda s: add(s, ev.Fetched, **search()),
    ),
    "a blind run after the reveal": ("late-prediction", Study.finish, lambda s: s.predict("second", PREDICTIONS)),
    "a primary chosen after the reveal": (
        "late-prediction",
        Study.finish,
        lambda s: s.predict("r", PREDICTIONS, primary=True),
    ),
    "a resume with another config": ("run-changed", opened, lambda s: s.predict("r", PREDICTIONS, config={"new": 1})),
    "a resume with another agent": ("run-changed", opened, lambda s: s.run("r", "uniform")),
    "a prediction after the close": (
        "run-changed",
        lambda s: (opened(s), s.close("r")),
        lambda s: s.predict("r", PREDICTIONS),
    ),
    "abandoning a closed run": ("run-changed", Study.finish, lambda s: s.close("r", abandon=True)),
    "a second primary": (
        "run-changed",
        lambda s: s.run("a", "uniform", primary=True),
        lambda s: s.run("b", "uniform", primary=True),
    ),
    "a second prediction for a case": (
        "duplicate-prediction",
        opened,
        lambda s: s.predict("r", [{"id": "A", "probability": 0.1}]),
    ),
    "a reveal while a run is open": ("run-open", opened, lambda s: s.reveal()),
    "a close with cases unaccounted for": (
        "unaccounted-case",
        opened,
        lambda s: add(s, ev.Closed, run="r", split="test"),
    ),
    "sealing another outcome": ("outcome-replaced", None, lambda s: s.seal([{"id": "A", "outcome": 0}])),
    "a correction before the reveal": (
        "outcome-replaced",
        None,
        lambda s: s.correct([{"id": "A", "outcome": 0}], reason="early"),
    ),
    "a seal after the reveal": ("outcome-replaced", Study.finish, lambda s: s.seal([{"id": "A", "outcome": 0}])),
    "a reveal that was not sealed": (
        "commitment-mismatch",
        None,
        lambda s: add(s, ev.Revealed, case="A", opening='{"outcome":0}', salt="0" * 64),
    ),
    "a better score": ("score-mismatch", Study.finish, lambda s: add(s, ev.Scored, **SCORE, value=0.01)),
    "a stranger's key": ("not-authorised", None, by_stranger),
}


@pytest.mark.parametrize(("code", "before", "act"), REFUSALS.values(), ids=REFUSALS)
def test_the_writer_refuses(study, code, before, act):
    if before:
        before(study)
    with study.refuses(code):
        act(study)


def repeat(events, type, at=None, **changes):
    number = events.at(type)
    events.add(number + 1 if at is None else at, type, **events[number]["data"] | changes)


def new_case(events, at, **changes):
    repeat(events, "case.declared", at, **{"case": "E", "question": "New?"} | changes)


def stranger_predicts(events):
    events[events.at("prediction.committed")]["actor"] = load(ROOT.cwd() / "stranger.pem")[0]


FORGERIES = {
    "a probability above 1": ("invalid-value", lambda e: e.data("prediction.committed").update(probability=1.2)),
    "a prediction in two fields": ("invalid-value", lambda e: e.data("prediction.committed").update(value=3)),
    "a correction to a text": (
        "invalid-value",
        lambda e: e.add(len(e), "outcome.corrected", case="A", reason="r", outcome="maybe"),
    ),
    "a correction to a boolean": (
        "invalid-value",
        lambda e: e.add(len(e), "outcome.corrected", case="A", reason="r", outcome=True),
    ),
    "a cutoff on the day of the event": (
        "cutoff-not-before-event",
        lambda e: e.data("case.declared").update(resolves="2025-03-01"),
    ),
    "an id with another question": ("case-redeclared", lambda e: repeat(e, "case.declared", question="Easier?")),
    "a declaration dropped": ("unknown-case", lambda e: e.pop(e.at("case.declared", case="D"))),
    "a prediction by a run that never started": (
        "unknown-case",
        lambda e: e.data("prediction.committed").update(run="other"),
    ),
    "a new case after a run": ("split-frozen", lambda e: new_case(e, e.at("run.closed") + 1)),
    "one group in train and test": ("split-overlap", lambda e: repeat(e, "case.declared", case="A2", split="train")),
    "a search as of a later day": ("late-evidence", lambda e: e.data("evidence.fetched").update(as_of="2025-03-02")),
    "a document indexed after the cutoff": (
        "late-evidence",
        lambda e: e.data("evidence.fetched").update(documents=LATE),
    ),
    "the same search twice": ("evidence-replaced", lambda e: repeat(e, "evidence.fetched")),
    "a reveal before the run": ("late-prediction", lambda e: e.move(e.at("outcome.revealed"), e.at("run.started"))),
    "a reveal before the predictions": (
        "late-prediction",
        lambda e: e.move(e.at("outcome.revealed", case="D"), e.at("prediction.committed")),
    ),
    "a prediction moved to the end": ("late-prediction", lambda e: e.move(e.at("prediction.committed"), len(e) - 1)),
    "a primary chosen after the reveal": (
        "late-prediction",
        lambda e: e.add(len(e), "run.nominated", run="r", split="test"),
    ),
    "a run started twice": ("run-changed", lambda e: repeat(e, "run.started")),
    "a prediction after the close": (
        "run-changed",
        lambda e: e.move(e.at("run.closed"), e.at("prediction.committed", case="D")),
    ),
    "a second prediction for a case": (
        "duplicate-prediction",
        lambda e: repeat(e, "prediction.committed", probability=1.0),
    ),
    "a reveal while a run is open": ("run-open", lambda e: e.move(e.at("outcome.revealed"), e.at("run.closed"))),
    "a prediction dropped": ("unaccounted-case", lambda e: e.pop(e.at("prediction.committed", case="D"))),
    "a second seal": ("outcome-replaced", lambda e: repeat(e, "outcome.sealed")),
    "a second reveal": ("outcome-replaced", lambda e: repeat(e, "outcome.revealed")),
    "another outcome than was sealed": (
        "commitment-mismatch",
        lambda e: e.data("outcome.revealed").update(opening='{"outcome":0.0,"resolved_on":null}'),
    ),
    "a reveal with no salt": ("commitment-mismatch", lambda e: e.data("outcome.revealed").pop("salt")),
    "a seal dropped": ("commitment-mismatch", lambda e: e.pop(e.at("outcome.sealed"))),
    "a slightly better score": ("score-mismatch", lambda e: e.data("score.computed").update(value=BRIER - 1e-9)),
    "a score with no standard error": ("score-mismatch", lambda e: e.data("score.computed").update(stderr=None)),
    "a score in another mode": ("score-mismatch", lambda e: e.data("score.computed").update(mode="unblinded")),
    "a score with other counts": ("score-mismatch", lambda e: e.data("score.computed")["counts"].update(declared=3)),
    "a second and better score": ("score-mismatch", lambda e: repeat(e, "score.computed", value=0.0)),
    "a stranger's prediction": ("not-authorised", stranger_predicts),
}


@pytest.mark.slow
@pytest.mark.parametrize(("code", "change"), FORGERIES.values(), ids=FORGERIES)
def test_verify_names_a_forgery(finished, code, change):
    Ledger.new_key("stranger.pem")
    verdict = forge(finished, change, ["stranger.pem"]).verify()
    assert not verdict.ok
    assert [found for found in verdict.findings if found.code == code and found.seq is not None]
    assert verdict.claims["complete"].status != "proved"
    assert verdict.claims["integrity"].status == ("failed" if change is stranger_predicts else "proved")


def test_every_documented_rule_has_both_tests():
    section = (ROOT / "docs/reference/format.md").read_text().partition("## Rules")[2].partition("\n## ")[0]
    rules = set(re.findall(r"^\| `([a-z-]+)`", section, re.MULTILINE))
    assert len(rules) == 17
    assert rules == {code for code, *_ in REFUSALS.values()} == {code for code, _ in FORGERIES.values()}


@pytest.mark.slow
def test_an_unchanged_copy_by_the_forger_verifies_and_can_be_written_to(finished):
    copy = forge(finished, lambda events: None)
    assert copy.verify().root == finished.verify().root
    with copy.refuses("late-prediction"):
        copy.run("late", "uniform")
    copy.run("late", "uniform", unblinded=True)
    assert copy.verify().ok


@pytest.mark.slow
def test_a_late_prediction_fails_the_order_claim(finished):
    forge(finished, lambda e: e.move(e.at("outcome.revealed"), e.at("run.started")))
    verdict = cli_json("verify", "forged.db", status=1)
    assert verdict["claims"]["order"]["status"] == "failed"


def test_an_inherited_twin_is_no_reveal_to_prove_order_by(study):
    study.predict("r", PREDICTIONS)
    forged = forge(study, lambda e: repeat(e, "case.declared", len(e), case="A2", split="test-2", inherited=True))
    assert (forged.codes(), forged.claim("order")) == ([], "unproved")


MALFORMED = {
    "duplicate key": lambda entry: entry.replace('"case":"A"', '"case":"B","case":"A"'),
    "duplicate key in meta": lambda entry: entry.replace('"case":"A"', '"case":"A","meta":{"a":1,"\\u0061":2}'),
    "NaN": lambda entry: entry.replace('"case":"A"', '"case":"A","meta":{"a":NaN}'),
    "overflow": lambda entry: entry.replace('"case":"A"', '"case":"A","meta":{"a":1e999}'),
    "long integer": lambda entry: entry.replace('"case":"A"', f'"case":"A","meta":{{"a":{10**30}}}'),
    "unknown field": lambda entry: entry.replace('"case":"A"', '"case":"A","hint":1'),
    "unknown outer field": lambda entry: entry.replace('"seq"', '"hint":1,"seq"'),
    "unknown inner field": lambda entry: entry.replace('"id":"early"', '"id":"early","hint":1'),
    "impossible date": lambda entry: entry.replace('"as_of":"2025-03-01"', '"as_of":"2025-02-29"'),
    "time in a zone": lambda entry: entry.replace("23:59:59Z", "23:59:59-08:00"),
    "deep": lambda entry: entry.replace('"case":"A"', '"case":"A","meta":{"a":' + "[" * 62 + "]" * 62 + "}"),
    "deep objects": lambda entry: entry.replace('"case":"A"', '"case":"A","meta":' + '{"a":' * 63 + "0" + "}" * 63),
    "very deep": lambda entry: "[" * 100_000 + "]" * 100_000,
    "huge": lambda entry: entry + " " * 300_000,
    "no object": lambda entry: "7",
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_well_signed_but_malformed_entry_fails(finished, name):
    target = finished.events("evidence.fetched")[0]["seq"]
    forged = forge(finished, lambda e: None, text=lambda seq, entry: MALFORMED[name](entry) if seq == target else entry)
    verdict = forged.verify()
    assert ("invalid-event", target) in [(found.code, found.seq) for found in verdict.findings]
    assert "proved" not in {claim.status for claim in verdict.claims.values()}


@pytest.mark.slow
def test_entries_need_not_be_in_any_canonical_form(finished):
    assert (
        forge(finished, lambda e: None, text=lambda seq, entry: entry.replace(",", " ,\n") if seq == 1 else entry)
        .verify()
        .ok
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [lambda e: e.add(3, "case.merged", case="A"), lambda e: e[0]["data"].update(format=4)],
    ids=["an unknown type", "a higher format"],
)
def test_a_later_format_asks_for_an_upgrade(finished, change):
    forge(finished, change)
    assert "Upgrade" in cli("verify", "forged.db", status=3).stderr
    cli("void", "A", "--reason", "x", "--db", "forged.db", status=3)


@pytest.mark.slow
def test_an_unknown_event_does_not_excuse_an_earlier_fault(finished):
    forged = forge(finished, lambda e: (e.pop(e.at("prediction.committed")), e.add(len(e), "later.thing")))
    assert "unaccounted-case" in forged.codes()
    assert forged.claim("order") == "unproved"


@pytest.mark.slow
def test_voiding_what_is_given_away_lets_the_next_round_start_blind(finished):
    finished.declare([case("A", id="A2", cutoff="2025-03-15"), case("E")], split="round2")
    with finished.refuses("late-prediction", '"A2"') as caught:
        finished.run("r2", "uniform", split="round2")
    assert caught.value.cases == ["A2"]
    finished.void(given_away=True, split="round2", reason="recurs")
    assert finished.run("r2", "uniform", split="round2").details["mode"] == "blind"
    assert finished.verify().ok


def test_a_run_open_on_another_split_blocks_the_reveal_of_its_group(study):
    study.declare([case("A", id="A2", cutoff="2025-03-15"), case("E")], split="round2")
    study.run("r", "uniform", split="test")
    study.run("r", "uniform", split="round2", limit=1)
    with study.refuses("run-open", "round2"):
        study.reveal(split="test")
    assert study.reveal(split="test", close_runs=True).counts["closed_runs"] == 1


@pytest.mark.slow
def test_repeating_every_command_changes_nothing(finished):
    before = finished.path.read_bytes()
    assert not Ledger.init(finished.path).created
    results = [
        finished.declare(CASES),
        finished.seal(CASES),
        finished.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}"),
        finished.predict("r", PREDICTIONS),
        finished.close("r"),
        finished.reveal(CASES),
        finished.correct(CASES, reason="none"),
        finished.score(),
    ]
    assert all(result.counts["skipped"] and "Skipped" in " ".join(result.notes) for result in results)
    assert finished.path.read_bytes() == before


@pytest.mark.slow
def test_unblinded_takes_a_flag_only_on_a_held_out_split(finished):
    finished.declare([case("E", outcome=1)], split="dev")
    finished.reveal(split="dev")
    assert finished.run("a", "uniform", split="dev").details["mode"] == "unblinded"
    finished.run("b", "uniform", unblinded=True)
    assert {row["run"]: row["mode"] for row in finished.replay()["scores"]} == {
        "r": "blind",
        "a": "unblinded",
        "b": "unblinded",
    }
