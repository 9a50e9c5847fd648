"""What a reader can prove of a contest."""

import json
from pathlib import Path

import pytest

from contests import enter, enter_guess
from forgery import forge
from ledger import Ledger, Policy
from studies import CASES, PREDICTIONS, Study, case, cli, jsonl

pytestmark = pytest.mark.usefixtures("bubblewrap", "index")
MOSTLY_YES = [case(name, outcome=int(name != "D")) for name in "ABCD"]


def ended(study):
    study.reveal()
    study.score()
    return study


def refereed(study, run="a", **options):
    options.setdefault("trust_referee", Ledger.public_key())
    return study.verify(Policy(run=run, **options)).claims["refereed"]


@pytest.fixture
def contest():
    """Entries that guess 0.75, 0.9 and 0.9, and one that answered a case and was abandoned."""
    study = Study.init()
    study.declare(MOSTLY_YES)
    for name, guess in (("a", 0.75), ("b", 0.9), ("c", "0.90")):
        study.run(name, enter_guess(name, guess))
    study.run("gone", enter_guess("gone", 1), limit=1)
    study.close("gone", abandon=True)
    return ended(study)


def test_each_entry_passes_with_its_rank_among_all_of_them(contest):
    key = Ledger.public_key()
    verdict = contest.verify(Policy(run="b", trust_referee=key, require="refereed")).verdict
    assert (verdict["result"], verdict["level"]) == ("pass", "refereed")
    # Brier scores: a 0.1875; gone 0.1875, with 0.25 for each case that it missed; b and c 0.21.
    assert verdict["ranks"] == [{"kind": "binary", "rank": 3, "tied": 1, "entries": 4}]
    assert cli("verify", "--run", "b", "--trust-referee", key).stdout.startswith("PASS (refereed)")
    assert "of 4 entries" in contest.attest("b", output="b.json").details["sentence"]
    assert "this is a contest" in cli("verify").stdout


def test_scores_that_differ_only_by_rounding_are_tied():
    study = Study.init()
    study.declare([case(f"c{number}", outcome=int(number < 3)) for number in range(5)])
    for name, guess in (("a", 0.3), ("b", 0.9)):
        study.run(name, enter_guess(name, guess))
    ended(study)
    assert [study.verify(Policy(run=name)).verdict["ranks"][0]["tied"] for name in "ab"] == [1, 1]


def test_without_a_trusted_referee_it_is_self_reported(contest):
    verdict = contest.verify(Policy(run="a")).verdict
    assert (verdict["result"], verdict["level"]) == ("pass", "self-reported")
    assert "they may all be one author's attempts" in cli("verify", "--run", "a").stdout
    other = Ledger.new_key("other.pem")
    assert refereed(contest, trust_referee=other).status == "unproved"
    assert "which you do not trust as a referee" in cli("verify", "--run", "a", "--trust-referee", other).stdout


def test_an_agent_that_was_not_handed_in_is_not_refereed_and_no_rival_of_an_entry(study):
    study.run("a", enter_guess("a", 0.5))
    study.run("own", "cmd:echo 0.6", sandbox=True)
    ended(study)
    assert "was not handed in as a bundle" in refereed(study, "own").reason
    assert refereed(study).status == "proved"
    assert study.verify(Policy(run="a")).verdict["result"] == "pass"


def test_entries_do_not_excuse_picking_among_ones_own_runs(study):
    study.run("a", enter_guess("a", 0.5))
    study.predict("one", PREDICTIONS)
    study.predict("two", PREDICTIONS)
    assert ended(study).verify(Policy(run="one")).verdict["result"] == "fail"


@pytest.mark.parametrize("step", ["declare", "fetch", "start", "resume", "close", "void"])
def test_anything_that_another_key_wrote_leaves_it_unproved(step, corpus):
    study = Study.init()
    key = Ledger.new_key("other.pem")
    study.grant(key)
    other = Study.open(key="other.pem")

    def by(name):
        return other if name == step else study

    by("declare").declare([case(name) for name in "ABC"])
    by("void").void(["C"], reason="A duplicate.")
    by("fetch").fetch(corpus)
    by("start").run("a", enter_guess("a", 0.5), limit=1)
    if step == "close":
        other.close("a")
    else:
        by("resume").run("a", "bundle:entries/a.bundle")
    study.reveal([{"id": "A", "outcome": 1}, {"id": "B", "outcome": 1}])
    claim = refereed(study)
    assert claim.status == "unproved"
    assert key in claim.reason
    assert refereed(study, trust_referee=[key, Ledger.public_key()]).status == "proved"


def test_a_custodian_counts_only_if_trusted():
    key = Ledger.new_key("custodian.pem")
    study = Study.init(custodian=key)
    custodian = Study.open(key="custodian.pem")
    custodian.declare(CASES)
    study.run("a", enter_guess("a", 0.5))
    custodian.reveal()
    study.score()
    assert refereed(study).status == "unproved"
    assert refereed(study, trust_custodian=key).status == "proved"


def test_an_entry_that_ran_after_the_reveal_is_not_refereed(finished):
    finished.run("a", enter_guess("a", 0.5), unblinded=True)
    assert refereed(finished).status == "unproved"


def test_an_entry_must_be_the_bundle_that_it_pins(study):
    study.run("a", enter_guess("a", 0.5), limit=1)
    other = forge(study, lambda events: events.data("run.started")["agent"].update(bundle="0" * 64))
    assert other.codes() == ["invalid-value"]


def test_an_entrant_checks_that_their_own_file_ran_even_on_a_published_copy(contest):
    Path("resaved.bundle").write_text(json.dumps(json.loads(Path("entries/a.bundle").read_text()), indent=2), "utf-16")
    contest.publish("public.db")
    public = Study.open("public.db")
    for study, options in ((contest, {}), (public, {"allow": "withheld"})):
        assert study.verify(Policy(run="a", agent_file="entries/a.bundle", **options)).ok
        assert study.verify(Policy(run="a", agent_file="resaved.bundle", **options)).ok
        assert not study.verify(Policy(run="a", agent_file="entries/b.bundle", **options)).ok
    assert refereed(public, allow="withheld").status == "proved"


def test_publishing_withholds_an_entrys_code_and_config_unless_asked(study):
    study.run("a", enter("a", ["sh", "-c", "echo 0.5 # my-secret-recipe"], config={"trick": "my-secret-setting"}))
    ended(study).publish("public.db")
    entry = study.data("run.started")[0]["entry"]
    assert b"my-secret" not in Path("public.db").read_bytes()
    assert "withh" in cli("blob", entry, "--db", "public.db", status=1).stderr
    assert "withh" in cli("export", "agent", "--run", "a", "-o", "x", "--db", "public.db", status=1).stderr
    cli("report", "--db", "public.db", "--allow", "withheld", "-o", "report.html")
    study.publish("open.db", keep_entries=True)
    assert b"my-secret-recipe" in Study.open("open.db").blob(entry)


def test_a_table_of_answers_fails_its_verdict_even_where_it_is_withheld():
    cases = [case(f"question-{number}", outcome=1) for number in range(6)]
    study = Study.init()
    study.declare(cases)
    table = Path(jsonl("table.jsonl", cases)).read_text()
    study.run("table", enter("table", ["echo", "1"], {"table.jsonl": table}))
    study.run("a", enter_guess("a", 0.5))
    ended(study).publish("public.db")
    for each in (study, Study.open("public.db")):
        verdict = each.verify(Policy(run="table", allow="withheld")).verdict
        assert [reason["code"] for reason in verdict["reasons"]] == ["bundle-names-cases"]
        assert each.verify(Policy(run="a", allow="withheld")).ok


def test_an_entry_with_a_secret_still_runs_and_is_not_published(study, monkeypatch):
    token = "correct-horse-battery-staple"
    monkeypatch.setenv("NEWS_API_KEY", token)
    study.run("a", enter("a", ["echo", "0.5"], {"key.txt": token}))
    ended(study).publish("public.db")
    with study.refuses("would-leak"):
        study.publish("open.db", keep_entries=True)
