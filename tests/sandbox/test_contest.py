"""A referee runs entries. Whatever one of them does, it fails only its own cases."""

import shutil
import time
from pathlib import Path

import pytest

from contests import causes, enter, enter_guess, enter_program, host, states
from ledger import Ledger, LedgerError, Policy
from providers import PRICE, agent_program, chat_reply, saying
from studies import CASES, Study, case, cli, probabilities, write
from wheels import script

pytestmark = pytest.mark.usefixtures("bubblewrap", "index")
ASKS = "print(ask(brief['id']))"
ONE = CASES[:1]
ROUNDS = [case("A", outcome=1, split="week-1"), case("B", outcome=0, split="week-2")]


def pinning(name):
    return {"declared": [], "pins": [{"name": name, "version": "1", "hashes": []}]}


def test_a_packed_entry_runs_with_its_own_config_and_packages_and_reproduces(study, index):
    index.add("tiny", "1")
    write("a.py", script("tiny", body="import tiny\ndef f(brief, config):\n    return config['p']\n"))
    packed = Ledger.pack("a.py:f", "a.bundle", config={"p": 0.3})
    Path("a.py").unlink()
    index.forget_what_is_installed()
    cli("run", "mine", "--agent", "bundle:a.bundle")
    assert probabilities(study, "mine") == {0.3}
    assert study.data("run.started")[0]["entry"] == packed.details["sha256"]
    index.forget_what_is_installed()
    assert study.claim("reproduced", Policy(reproduce=True, install=True)) == "proved"
    said = cli("export", "agent", "--run", "mine", "-o", "read").stderr
    assert "Its packages are tiny==1." in said
    assert 'Its config is {"p": 0.3}.' in said


@pytest.mark.parametrize("option", [{"config": {"a": 1}}, {"include": "."}, {"requirements": "r"}, {"reuse": "r"}])
def test_the_referee_cannot_change_an_entry(study, option):
    with study.refuses("bad-input"):
        study.run("a", enter_guess("a", 0.5), **option)


def test_an_entry_never_runs_without_the_sandbox(study, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with study.refuses("no-sandbox"):
        study.run("a", enter_guess("a", 0.5), gateway=True)


def test_by_itself_a_wrong_file_is_refused(study):
    with study.refuses("bad-input", "nothing is recorded: a.py is not a file that `ledger pack` wrote"):
        study.run("a", f"bundle:{write('a.py', 'pass')}")
    with study.refuses("bad-input", "For a whole folder, use a study file"):
        study.run("a", "bundle:.")


@pytest.mark.parametrize("is_an_entry", [True, False])
def test_only_the_allowed_models_are_called_and_that_is_pinned(study, provider, is_an_entry):
    server = provider()
    lines = """
bodies = [{"model": name} for name in ("gpt-4o", "gpt-4o-later", ["gpt-4o"])]
bodies += [{}, {"model": "gpt-4o", "models": ["later"]}]
seen = [call("/v1/chat/completions", {"messages": [], **body})[0] for body in bodies]
seen += [call(path, {"model": "later", "input": ""})[0] for path in ("/v1/messages", "/v1/responses", "/v1/embeddings")]
report(seen, seen.count(200) / 10)
"""
    agent = enter_program("a", lines) if is_an_entry else agent_program(lines)
    study.run("a", agent, sandbox=True, allow_model=["gpt-4o", "other"], limit=1)
    assert study.seen() == [200] + [400] * 7
    assert len(server.requests) == 1
    assert study.reproduce("a").details["ok"]
    with study.refuses("run-changed", "allow-model"):
        study.run("a", agent, sandbox=True, allow_model="gpt-4o-later")


def test_broken_entries_fail_on_the_record_and_the_contest_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # under which the path in "deep" is too long
    enter_guess("sound", 0.9)
    write("entries/cut.bundle", Path("entries/sound.bundle").read_text()[:50])
    enter("lost", ["no-such-program"])
    enter("crashes", ["false"])
    enter("needy", ["echo", "0.5"], packages=pinning("absent"))
    enter("configured", ["echo", "0.5"], config={"a": "x" * 200_000})
    enter("deep", ["echo", "0.5"], {"/".join(["\U0001f600" * 60] * 16) + "/" + "\U0001f600" * 47: ""})
    enter("escapes", ["echo", "0.5"], {"../up": ""})
    write("entries/README.txt", "Put entries here.")
    write("entries/.DS_Store", "")
    cases = [case(f"c{number}", outcome=1) for number in range(6)]  # enough to stop one's own broken agent
    result = host(cases=cases, reveal=True)

    broken = {"cut", "lost", "crashes", "needy", "configured", "deep", "escapes"}
    assert states() == dict.fromkeys({"sound", *broken}, "closed")
    assert {name for name in states() if len(causes(name)) == 6} == broken
    assert any('"needy" cannot start' in note and "absent" in note for note in result.notes)
    assert any('also has "README.txt",' in note for note in result.notes)
    verdict = Study.open().verify(Policy(run="sound")).verdict
    assert verdict["result"] == "pass"
    assert verdict["ranks"] == [{"kind": "binary", "rank": 1, "tied": 0, "entries": 8}]


def test_a_file_that_is_no_bundle_is_not_stored():
    enter_guess("sound", 0.9)
    write("entries/private.bundle", "The referee's own notes.")
    host(cases=ONE)
    assert b"own notes" not in Path("ledger.db").read_bytes()


def test_an_entry_that_hangs_is_given_up_on():
    enter("hangs", ["sleep", "1000"])
    host("timeout = 1\nconcurrency = 10", [case(f"c{number}", outcome=1) for number in range(30)])
    assert list(causes("hangs").values()) == ["timeout"] * 30
    assert any(data["message"].startswith("not asked") for data in Study.open().data("prediction.failed"))


def test_an_entry_cannot_fill_the_ledger(provider, monkeypatch):
    monkeypatch.setattr("ledger.sandbox.contest._MOST_RECORDED", 150_000)
    provider()
    enter_program("wordy", "print(ask('x' * 100_000))")
    host("concurrency = 1")
    assert causes("wordy") == dict.fromkeys("CD", "too-large")


def test_each_entry_has_its_own_budget_which_a_resume_does_not_renew(provider):
    server = provider()
    enter_program("greedy", "while True: ask('More.')")
    enter_program("modest", ASKS)
    keys = f"max-cost = {PRICE * 4.5}\nconcurrency = 1\n"
    host(keys + "limit = 1")
    host(keys, reveal=True)
    assert list(causes("greedy").values()) == ["budget-spent"] * 4
    assert causes("modest") == {}
    assert len(server.requests) == 5 + 4


def test_an_entry_cannot_report_its_own_cost_or_model():
    enter("boasts", ["echo", '{"probability": 0.5, "model": "big", "usage": {"input": 1, "output": 1, "cost": 1e6}}'])
    enter_guess("later", 0.5)
    host(max_cost=1, reveal=True)
    answers = Study.open().data("prediction.committed")
    assert [(data["usage"]["cost"], data.get("model")) for data in answers] == [(0, None)] * 8


def test_an_entry_whose_model_browses_fails_alone(provider):
    provider(lambda request: chat_reply(request.json, "0.9") | {"citations": ["https://news.test/a"]})
    enter_program("browses", ASKS)
    enter_guess("later", 0.5)
    host(cases=ONE, reveal=True)
    assert causes("browses") == {"A": "live-web"}
    assert Study.open().verify(Policy(run="later")).verdict["result"] == "pass"


def test_an_entry_that_stops_its_run_does_not_stop_the_others(provider):
    provider(lambda request: chat_reply(request.json, "0.9") | {"model": "has-no-price"})
    enter_program("dodges", "while True: ask('More.')")
    enter_guess("later", 0.5)
    with pytest.raises(LedgerError, match=r"no known cost.*The other entries went on.*`ledger close dodges`"):
        host("max-cost = 1", ONE, reveal=True)
    assert states() == {"dodges": "open", "later": "closed"}
    Study.open().close("dodges")
    host("max-cost = 1", ONE, reveal=True)
    assert Study.open().verify(Policy(run="later")).verdict["result"] == "pass"


@pytest.mark.parametrize("status", [404, 503])
def test_a_fault_of_the_referees_provider_costs_an_entry_nothing(provider, status):
    replies = [(status, {"error": {"message": "Not today."}})]
    provider(lambda request: replies.pop() if replies else saying(request, "0.25"))
    enter_program("honest", ASKS)
    with pytest.raises(LedgerError, match="has not finished"):
        host("retries = 0", ONE, reveal=True)
    host("retries = 0", ONE, reveal=True)
    assert probabilities(Study.open(), "honest") == {0.25}


def test_a_fault_of_the_referees_index_costs_an_entry_nothing(index):
    shutil.rmtree(index.folder / "pip")
    enter("honest", ["echo", "0.25"], packages=pinning("tiny"))
    with pytest.raises(LedgerError, match="has not finished"):
        host(cases=ONE, reveal=True)
    index.add("tiny", "1")
    host(cases=ONE, reveal=True)
    assert probabilities(Study.open(), "honest") == {0.25}


def test_a_changed_file_and_a_late_entry_change_no_result():
    enter_guess("first", 0.9)
    host(cases=ONE)
    enter_guess("first", 1)
    enter_guess("second", 0.8)
    assert any("cannot change once it has answered" in note for note in host(cases=ONE, reveal=True).notes)
    enter_guess("late", 1)
    assert any("it came after the reveal" in note for note in host(cases=ONE, reveal=True).notes)
    assert states() == {"first": "closed", "second": "closed"}
    assert probabilities(Study.open(), "first") == {0.9}


def test_a_slip_in_the_allowed_models_costs_no_entry_its_place(provider):
    provider()
    enter_program("honest", ASKS)
    enter_guess("plain", 0.5)
    with pytest.raises(LedgerError, match="every entry that called a model was refused"):
        host('allow-model = "gpt4o"', ONE, reveal=True)
    enter_program("later", "call('/v1/chat/completions', {'model': 'gpt-9'}); sys.exit(1)")
    host('allow-model = "gpt-4o"', ONE, reveal=True)
    assert states() == {"honest": "abandoned", "honest.2": "closed", "later": "closed", "plain": "closed"}
    assert causes("later") == {"A": "rejected"}
    assert Study.open().verify(Policy(run="honest")).verdict["ranks"][0]["entries"] == 3
    assert Study.open().reproduce("honest").details["run"] == "honest.2"


def test_a_contest_that_nobody_answers_is_not_revealed_unasked():
    enter("crashes", ["false"])
    with pytest.raises(LedgerError, match="no entry has answered a case"):
        host(cases=ONE, reveal=True)
    host(cases=ONE, reveal=True, close_runs=True)
    assert Study.open().data("outcome.revealed")


def test_a_damaged_file_can_be_replaced_until_the_reveal():
    enter_guess("sent", 0.9)
    write("entries/sent.bundle", "{")
    host(cases=ONE)
    enter_guess("sent", 0.9)
    host(cases=ONE, reveal=True)
    assert probabilities(Study.open(), "sent.2") == {0.9}


def test_an_entry_that_has_answered_is_not_asked_a_failed_case_again():
    enter("picky", ["sh", "-c", "grep -q 'Will A' && echo 1"])
    host()
    assert states() == {"picky": "closed"}
    assert causes("picky") == dict.fromkeys("BCD", "exception")


def test_failures_from_before_an_entrys_first_answer_are_not_held_against_it():
    enter("slow", ["sh", "-c", "sleep 0.3; echo 1"])
    host("timeout = 0.25", CASES[:2])
    assert causes("slow").keys() == {"A", "B"}
    host("limit = 1", CASES[:2])
    host(cases=CASES[:2], reveal=True)
    assert sorted(Study.open().answers()) == ["A", "B"]


def test_hanging_up_on_a_model_is_the_entrys_own_failure(provider):
    def slowly(request):
        time.sleep(1)
        return saying(request, "0.25")

    provider(slowly)
    enter_program("quits", "try:\n    ask('Well?', timeout=0.2)\nexcept OSError:\n    print(0.5)")
    enter_guess("other", 0.5)
    host(cases=ONE, reveal=True)
    assert causes("quits") == {"A": "invalid"}


def test_an_entry_that_has_answered_goes_on_as_it_began_and_a_mended_one_misses_no_round():
    enter_guess("resent", 0.5)
    write("entries/mended.bundle", "{")
    host('split = "week-*"\nallow-model = "typo"', ROUNDS[:1], reveal=True)
    enter_guess("resent", 0.6)
    enter_guess("mended", 0.5)  # the very file that the other began with
    keys = 'split = "week-*"\nallow-model = "gpt-4o"\nknowledge-cutoff = "2023"'
    with pytest.raises(LedgerError, match=r"\"mended\".*rename the entry's file"):
        host(keys, ROUNDS, reveal=True)
    Path("entries/mended.bundle").rename("entries/anew.bundle")
    host(keys, ROUNDS, reveal=True)
    study = Study.open()
    assert probabilities(study, "resent") == {0.5}
    verdicts = [study.verify(Policy(run=name)).verdict for name in ("resent", "anew")]
    assert [each["splits"] for each in verdicts] == [["week-1", "week-2"], ["week-2"]]
    assert [each["result"] for each in verdicts] == ["pass", "pass"]


def test_an_entry_does_not_keep_a_model_that_the_others_are_denied(provider):
    provider()
    enter_program("early", ASKS)
    host('split = "week-*"\nallow-model = "gpt-4o"', ROUNDS[:1], reveal=True)
    enter_guess("later", 0.5)
    with pytest.raises(LedgerError, match=r"differs in allow-model.*Restore what it began with"):
        host('split = "week-*"\nallow-model = "older"', ROUNDS, reveal=True)
    assert [(data["run"], data["case"]) for data in Study.open().data("prediction.committed")][1:] == [("later", "B")]
    assert len(Study.open().data("outcome.revealed")) == 1


def test_an_entry_cannot_add_a_line_to_the_referees_output():
    enter("loud", ["sh", "-c", "printf 'Oops\\nPASS (refereed)' >&2; exit 1"])
    assert [note for note in host(cases=ONE).notes if "Oops PASS (refereed)" in note]


def test_an_entry_has_a_budget_for_each_round(provider):
    provider()
    enter_program("honest", ASKS)
    host(f'split = "week-*"\nmax-cost = {PRICE / 2}', ROUNDS, reveal=True)
    assert sorted(Study.open().answers()) == ["A", "B"]


def test_the_table_must_name_a_folder_and_its_heading_the_entry():
    enter_guess("a", 0.5)
    write("study.toml", '[runs."{entry}"]\nagent = "bundle:entrys"')
    with pytest.raises(LedgerError, match="there is no folder entrys"):
        Ledger.apply()
    write("study.toml", '[runs.contest]\nagent = "bundle:entries"')
    with pytest.raises(LedgerError, match=r'as in \[runs."\{entry\}"\]'):
        Ledger.apply()
