"""`ledger apply`: a whole study from one file."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ledger import Ledger, LedgerError, Policy, Reading
from ledger.evidence.sources import corpus as corpus_source
from servers import chat, hits
from studies import CORPUS, Study, case, cli, cli_json, jsonl, write
from study_files import CASES, DEV, TEST, agent_saying, apply, edit, refusal, run_states, scores, steps, study_file

WHOLE = """
[evidence.default]
source = "corpus:corpus.jsonl"

[runs.market]
agent = "column:price"
split = ["dev", "test"]

[runs.mine]
agent = "agent.py:forecast"
split = ["dev", "test"]

[primary]
run = "mine"
against = "market"
where = { family = "market" }
"""
MINE = '[runs.mine]\nagent = "agent.py:forecast"\n'
SWEEP = """
[runs."{model}-{t}"]
agent = "openai:{model}"
config = { temperature = "{t}" }
split = "dev"
matrix = { model = ["gpt-4o", "gpt-4o-mini"], t = [0, 0.5] }
concurrency = 1
"""


@pytest.fixture
def whole():
    jsonl("corpus.jsonl", CORPUS)
    agent_saying(0.4)
    study_file(WHOLE)


def costing(dollars):
    def reply(request):
        return chat({"probability": 0.5}) | {"usage": {"prompt_tokens": 10, "completion_tokens": 3, "cost": dollars}}

    return reply


# What it does


def test_a_file_takes_a_study_to_its_verdict(whole):
    applied = apply(reveal=True)
    assert steps(applied) == [
        "init ledger.db",
        "declare cases.jsonl",
        "fetch default",
        'register "mine" against "market", on the cases with "family" = "market"',
        "reveal dev",
        "run market on dev",
        "run mine on dev",
        "run market on test",
        "run mine on test",
        "reveal test",
        "score the revealed splits",
    ]
    assert scores(applied["leaderboards"][0]) == {"market": 0.085, "mine": 0.26}
    assert applied["verification"]["verdict"]["result"] == "pass"
    assert applied["verification"]["verdict"] == Study.open().verify().verdict


def test_held_out_outcomes_stay_sealed_without_reveal(whole):
    applied = apply()
    assert [board["split"] for board in applied["leaderboards"]] == ["dev"]
    assert applied["verification"] is None
    assert {data["case"] for data in Study.open().data("outcome.revealed")} == {row["id"] for row in DEV}
    assert {data["split"] for data in Study.open().data("score.computed")} == {"dev"}
    assert Study.open().status()["next"] == "ledger apply --reveal"


@pytest.mark.parametrize("reveal", [False, True])
def test_repeating_it_changes_nothing(whole, reveal):
    apply(reveal=reveal)
    before = Path("ledger.db").read_bytes()
    assert apply(reveal=reveal)["steps"] == []
    assert Path("ledger.db").read_bytes() == before


def test_each_version_that_changed_the_ledger_is_stored(whole):
    first = Path("study.toml").read_text()
    apply()
    write("study.toml", first + "# only a remark\n")
    apply()
    third = first + '[runs.even]\nagent = "uniform"\n'
    write("study.toml", third)
    apply()
    study = Study.open()
    assert [study.blob(each["blob"]).decode() for each in study.status()["study_files"]] == [first, third]
    assert [event["type"] for event in study.events()[:2]] == ["ledger.created", "study.applied"]


@pytest.mark.slow
def test_paths_are_relative_to_the_file(tmp_path):
    os.mkdir("lab")
    os.chdir("lab")
    write("agent.sh", "echo 0.25\n")
    study_file('[runs.mine]\nagent = "cmd:sh agent.sh"\n')
    os.chdir(tmp_path)
    assert scores(apply(file="lab/study.toml", reveal=True)["leaderboards"][0]) == {"mine": 0.3125}
    assert Path.cwd() == tmp_path
    assert "Nothing to do" in cli("apply", "--reveal", cwd="lab").stdout
    cli("apply", "lab/study.toml", "--db", "other.db")
    assert Path("other.db").exists()


def test_an_open_ledger_applies_a_file_to_itself(whole):
    Ledger.init("other.db").apply()
    assert len(Study.open("other.db").rows("runs")) == 4
    assert not Path("ledger.db").exists()


def test_a_study_that_began_with_commands_goes_on_from_a_file():
    agent_saying(0.4)
    study_file(MINE)
    study = Study.init()
    study.declare("cases.jsonl", tag=["family", "price"])
    study.run("mine", "agent.py:forecast", limit=1)
    assert steps(apply()) == ["reveal dev", "run mine on test"]
    assert run_states() == {"mine on test": "closed"}


@pytest.mark.parametrize("with_the_ledger", [False, True])
def test_a_clone_gives_the_same_scores_on_another_key(whole, with_the_ledger, monkeypatch, tmp_path_factory):
    apply(reveal=True)
    expected = Study.open().replay()["scores"]
    clone = shutil.copytree(".", tmp_path_factory.mktemp("clone") / "study")
    monkeypatch.chdir(clone)
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path_factory.mktemp("home")))
    if not with_the_ledger:
        os.remove("ledger.db")
    assert apply(reveal=True)["verification"]["verdict"]["result"] == "pass"
    assert Study.open().replay()["scores"] == expected


def test_another_keys_ledger_is_not_added_to(whole, monkeypatch, tmp_path_factory):
    apply()
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path_factory.mktemp("home")))
    error = refusal()
    assert error.code == "not-authorised"
    assert "To repeat the study under your own key, start another ledger with --db" in error.message


def test_with_a_custodian_the_operator_runs_and_the_custodian_reveals():
    custodian = Ledger.new_key("custodian.pem")
    agent_saying(0.4)
    study_file(f'[plan]\ncustodian = "{custodian}"\n{MINE}', cases=CASES + 'map = { outcome = "" }\n')
    Ledger.init(custodian=custodian).declare(
        "cases.jsonl", tag=["family", "price"], reading=Reading(map={"outcome": ""})
    )
    Ledger.open(key="custodian.pem").seal("cases.jsonl")
    assert 'Only the custodian\'s key can reveal "dev".' in Ledger.apply().notes
    assert refusal(reveal=True).code == "not-authorised"
    assert apply(reveal=True, key="custodian.pem")["verification"]["verdict"]["result"] == "pass"


def test_a_custom_metric_needs_no_scorer():
    write("metric.py", "def gap(prediction, outcome):\n    return abs(prediction - outcome)\n")
    write("agent.py", "def forecast(brief):\n    return 3\n")
    jsonl("custom.jsonl", [case("A", kind="custom", outcome=5), case("B", kind="custom", outcome=3)])
    write("study.toml", f'[plan]\ncustom-metric = "metric.py:gap"\nworst = 9\n[[cases]]\nfile = "custom.jsonl"\n{MINE}')
    assert apply(reveal=True)["verification"]["verdict"]["scores"][0]["value"] == 1


# Matrices


def test_a_matrix_makes_a_run_for_each_combination(provider):
    server = provider(costing(0.01))
    study_file(SWEEP)
    applied = apply()
    assert {(request.json["model"], request.json["temperature"]) for request in server.requests} == {
        (model, t) for model in ("gpt-4o", "gpt-4o-mini") for t in (0, 0.5)
    }
    factors = {row["run"]: row["factors"] for row in Study.open().rows("runs")}
    assert factors["gpt-4o-mini-0.5"] == {"model": "gpt-4o-mini", "t": "0.5"}
    assert len(factors) == 4
    assert applied["cost"] == pytest.approx(0.16)


def test_only_picks_runs(provider):
    provider(costing(0.01))
    study_file(SWEEP)
    apply(only="*-mini-*")
    assert list(run_states()) == ["gpt-4o-mini-0 on dev", "gpt-4o-mini-0.5 on dev"]
    assert 'matches no run of study.toml: "gpt-4o-0"' in refusal(only="claude*").message


def test_runs_and_sets_that_share_a_corpus_read_it_once(monkeypatch):
    reads = []
    read_corpus = corpus_source.read_corpus
    monkeypatch.setattr(corpus_source, "read_corpus", lambda *given: reads.append(given) or read_corpus(*given))
    jsonl("corpus.jsonl", CORPUS)
    write("agent.py", "def forecast(brief):\n    return len(brief.search('happen')) / 4\n")
    study_file("""
[evidence.default]
source = "corpus:corpus.jsonl"
[runs."k{k}"]
agent = "agent.py:forecast"
source = "corpus:corpus.jsonl"
k = "{k}"
matrix = { k = [1, 2] }
""")
    apply()
    assert {row["probability"] for row in Study.open().rows("predictions")} == {0.25}
    assert len(reads) == 1


# Money


def test_a_dry_run_gives_requests_and_dollars_and_touches_nothing(provider):
    server = provider()
    agent_saying(0.4)
    study_file(SWEEP + MINE)
    result = Ledger.apply(dry_run=True)
    assert result.counts["requests"] == 16
    by_run = {step["about"]: step["cost"] for step in result.details["steps"]}
    assert by_run["gpt-4o-0 on dev"] > 4 * 300 * 10 / 1e6 > by_run["gpt-4o-mini-0 on dev"] > 0  # $10 for a million out
    assert result.details["unpriced"] == ["mine on test"]
    assert server.requests == []
    assert not Path("ledger.db").exists()
    assert list(Path(os.environ["LEDGER_HOME"]).iterdir()) == []


def test_a_dry_run_lists_the_steps_that_are_then_taken(whole):
    listed = steps(apply(dry_run=True, reveal=True))
    assert [*listed, "score the revealed splits"] == steps(apply(reveal=True))


def test_one_budget_covers_every_run(provider):
    server = provider(costing(1))
    study_file(SWEEP + '[runs.even]\nagent = "uniform"\nsplit = "dev"\n')
    assert apply(max_cost=6)["cost"] == 6
    assert run_states() == {"gpt-4o-0 on dev": "closed", "gpt-4o-0.5 on dev": "open", "even on dev": "closed"}
    apply()
    assert len(server.requests) == 16


def test_the_budget_covers_paid_searches_and_runs_wait_for_them(serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "test-key")
    server = serve(lambda request: hits("news"))
    study_file(
        f'[evidence.default]\nsource = "ariselabs"\nbase-url = "{server.url}"\n[runs.m]\nagent = "openai:gpt-4o"\n'
    )
    monkeypatch.setenv("OPENAI_BASE_URL", serve(costing(0.001)).url)
    assert "the price of a search is not known" in refusal(max_cost=1).message
    edit("study.toml", "[runs.m]", "price = 0.3\n[runs.m]")
    result = Ledger.apply(max_cost=1)
    assert len(server.requests) == 3
    assert run_states() == {}
    assert any("so its runs wait" in note for note in result.notes)
    apply()
    assert len(server.requests) == 8
    assert run_states() == {"m on test": "closed"}


def test_an_agent_of_unknown_cost_is_refused_under_a_budget(whole):
    assert "[runs.mine]: the price of this agent's answers is not known" in refusal(max_cost=1).message


def test_a_missing_api_key_is_found_before_any_step(whole):
    write("study.toml", Path("study.toml").read_text() + '[runs.last]\nagent = "openai:gpt-4o"\n')
    assert refusal().code == "no-key"


# The whole file is checked first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[run.a]\nagent = 'uniform'", 'there is no table "run". Did you mean "runs"?'),
        ("[plan]\naverage_over = 'family'", '[plan]: there is no key "average_over". Did you mean "average-over"?'),
        ("[runs.a]\nagnet = 'uniform'", '[runs.a]: there is no key "agnet". Did you mean "agent"?'),
        ("[runs.gpt-4.1]\nagent = 'uniform'", 'put the whole name in quotes, as in [runs."gpt-4.1"]'),
        ("[runs.a]\nsplit = 'dev'", "`agent` is missing"),
        ("[runs.a]\nagent = 'uniform'\nfile = 'a.csv'", "either an `agent` or a `file`"),
        ("[runs.a]\nagent = 'uniform'\ndry-run = true", 'there is no key "dry-run"'),
        ("[runs.a]\nagent = 'uniform'\nsplit = 'tset'", '[runs.a]: there is no split "tset"'),
        ("[runs.a]\nagent = 'uniform'\nsplit = []", "`split` must be a name or a list of names"),
        ("[runs.a]\nagent = 'uniform'\nsamples = 3", "`samples` is only for openai:MODEL agents"),
        ("[runs.a]\nagent = 'nowhere.py:f'", '[runs.a]: cannot find "nowhere.py"'),
        ("[runs.a]\nagent = 'agent.py:forecats'", 'has nothing named "forecats"'),
        ("[runs.a]\nagent = 'column:prise'", 'no case of "test" has "prise"'),
        ("[runs.a]\nagent = 'mean:mine,other'", '"other" has not run on "test"'),
        ("[runs.a]\nagent = 'base-rate'", "base-rate needs revealed training outcomes"),
        ("[runs.a]\nagent = 'agent.py:forecast'\nevidence = 'news'", 'there is no evidence set "news"'),
        ("[runs.a]\nfile = 'nowhere.csv'", "nowhere.csv"),
        ("[runs.a]\nagent = 'openai:x'\nprompt = 'nowhere.txt'", "nowhere.txt"),
        ("[evidence]\nsource = 'corpus:x'", "needs a name in its heading, as in [evidence.default]"),
        ("[evidence.default]\nsource = 'corpus:nowhere.jsonl'", "nowhere.jsonl"),
        ("[evidence.news]\nsource = 'corpus:corpus.jsonl'", 'Set `evidence` to "news", or to "none"'),
        ("[[outcomes]]\nfile = 7", "`file` must be one string"),
        ("[[outcomes]]\nskip-unknown = true", "`file` is missing"),
        ("[[primary]]\nrun = 'mine'", "a heading with single brackets"),
        ("[primary]\nrun = 'mien'", '`run` is "mien", and the study has no such run. Did you mean "mine"?'),
        ("[primary]\nrun = 'mine'\nwhere = { family = 'markets' }", 'Their values are: "data", "market"'),
        ("[runs.a]\nagent = 'uniform'\nprimary = true\n[primary]\nrun = 'mine'", "names several primary runs"),
        ("[runs.a]\nagent = uniform", "study.toml is not valid TOML"),
        ("[runs.'{m}']\nagent = 'openai:{n}'\nmatrix = { m = ['a'] }", "{n} is no factor of this table"),
        ("[runs.'{m}']\nagent = 'uniform'\nmatrix = { m = [1, 2] }", 'no key uses the factor "m"'),
        ("[runs.a]\nagent = 'openai:{m}'\nmatrix = { m = [1, 2] }", "Put {m} in the table's name"),
        ("[runs.'{m}']\nagent = 'openai:{m}'\nmatrix = { m = 'a' }", "must be a list"),
        ("[runs.'{m}']\nagent = 'openai:{m}'\nmatrix = { m = ['mine'] }", 'another table has a run "mine" too'),
        (f"[runs.'{{m}}']\nagent = 'openai:{{m}}'\nmatrix = {{ m = {list(range(1001))} }}", "the limit is 1,000"),
        ("[runs.a]\nagent = 'openai:x'\nbase-url = 'http://me:hunter2secret@127.0.0.1:1'", "public for good"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_in_the_last_table_is_found_before_anything_is_done(text, message):
    write("agent.py", "from pathlib import Path\ndef forecast(brief):\n    Path('asked').touch()\n    return 0.5\n")
    jsonl("corpus.jsonl", CORPUS)
    study_file(MINE + text)
    error = refusal()
    assert message in error.message
    assert "hunter2" not in error.message
    assert not Path("asked").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_the_same_file(whole, encoding):
    apply()
    Path("study.toml").write_text(Path("study.toml").read_text(), encoding, newline="\r\n")
    apply(reveal=True)
    assert len(Study.open().status()["study_files"]) == 1


# Contradictions


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[evidence", '[plan]\nmetric = "log"\n[evidence', '[plan]: `metric` is "brier" in the ledger, and "log" here'),
        ('["family", "price"]', '["family"]', "Or restore the file and this table, or start another ledger"),
        ("tag =", 'where-not = { id = "t3" }\nskip-sealed = true\ntag =', '1 case in "test" that the file no longer'),
        (
            'corpus.jsonl"',
            'corpus.jsonl"\nk = 2',
            "Its `k` was 5, and not 2. For another k or recency, start a new set by",
        ),
        ('"corpus:corpus.jsonl"', '"source.py:search"', "another `source`, or other options for it: corpus"),
        ('"column:price"', '"uniform"', '[runs.market]: run "market" began with another agent'),
        ('family = "market"', 'family = "data"', "and this differs in `where`. Keep to that one"),
        ('against = "market"', "", "and this differs in `against`"),
        ("[primary]", '[runs.late]\nagent = "uniform"\n[primary]', "Pass `unblinded` to record an exploratory run"),
    ],
    ids=lambda value: value[:24],
)
def test_a_contradiction_names_its_key_and_a_way_on(whole, old, new, message):
    write("source.py", "def search(query, as_of, k, recency):\n    return []\n")
    apply(reveal=True)
    edit("study.toml", old, new)
    assert message in refusal(reveal=True).message


# The reveal


def test_a_reveal_waits_for_a_run_with_failures_until_it_is_closed():
    write("agent.py", "def forecast(brief):\n    assert brief.id != 't1'\n    return 0.5\n")
    study_file(MINE)
    with pytest.raises(LedgerError, match='"mine" has not finished, so nothing held out is revealed'):
        apply(reveal=True)
    assert Study.open().status()["splits"][1]["revealed"] == 0
    applied = apply(reveal=True, close_runs=True)
    assert applied["verification"]["verdict"]["scores"][0]["counts"]["imputed"] == 1


def test_a_run_that_the_budget_stopped_is_not_closed(provider):
    provider(costing(1))
    study_file('[runs.m]\nagent = "openai:gpt-4o"\nconcurrency = 1\n')
    with pytest.raises(LedgerError, match="has not finished"):
        apply(reveal=True, close_runs=True, max_cost=2)
    assert run_states() == {"m on test": "open"}


def test_a_reveal_that_would_be_regretted_is_refused(whole):
    assert '--only leaves out "market", which could then never be blind' in refusal(reveal=True, only="mine").message
    edit("study.toml", 'forecast"\nsplit = ["dev", "test"]', 'forecast"\nsplit = "dev"')
    assert 'the primary analysis needs "mine" to run on "test"' in refusal(reveal=True).message


def test_a_reveal_with_no_outcomes_is_refused_before_the_runs():
    agent_saying(0.4)
    study_file(MINE, cases=CASES + 'map = { outcome = "" }\n')
    assert "no held-out outcome is sealed" in refusal(reveal=True).message


def test_later_outcomes_are_added_from_a_table():
    agent_saying(0.4)
    study_file(MINE, cases=CASES + 'map = { outcome = "" }\n')
    apply()
    write(
        "study.toml", Path("study.toml").read_text() + f'[[outcomes]]\nfile = "{jsonl("outcomes.jsonl", TEST[:3])}"\n'
    )
    result = Ledger.apply(reveal=True)
    assert any("1 of the 4 held-out cases that are due have no outcome" in note for note in result.notes)
    assert not result.details["verification"]["ok"]
    jsonl("outcomes.jsonl", TEST)
    assert apply(reveal=True)["verification"]["verdict"]["result"] == "pass"


def test_several_runs_with_no_primary_are_warned_of_in_time():
    agent_saying(0.4)
    study_file(MINE + MINE.replace("mine", "other"))
    assert any("none is primary" in note for note in Ledger.apply(dry_run=True).notes)
    write("study.toml", Path("study.toml").read_text() + "primary = true\n")
    assert apply(reveal=True)["verification"]["verdict"]["subject"]["run"] == "other"


def test_a_reveal_that_the_key_would_refuse_is_refused_before_any_run(whole):
    apply(only="market")
    shutil.copy("ledger.db", "copy.db")
    Ledger.open("copy.db").apply(reveal=True)
    assert refusal(reveal=True).code == "history-forked"


def test_a_column_that_is_not_kept_is_named_as_the_file_would_name_it():
    study_file('[runs.market]\nagent = "column:price"\n', cases='[[cases]]\nfile = "cases.jsonl"\n')
    assert refusal().message.endswith('Add tag = ["price"] to [[cases]].')


def test_compare_points_to_the_subset_that_the_tuning_board_shows(whole):
    apply()
    assert Study.open().compare("mine", "market", split="dev")["notes"][-1].endswith("pass --where family=market")


def test_the_refusal_of_a_mended_agent_has_every_step_of_the_way_on():
    write("agent.py", 'def forecast(brief):\n    return 1 / 0 if brief.id == "t3" else 0.4\n')
    study_file(MINE + '[primary]\nrun = "mine"\n')
    apply()
    agent_saying(0.4)
    assert refusal().message.endswith("the new name too. End the old run with `ledger close mine --abandon`.")
    edit("study.toml", "mine", "mended")
    Study.open().close("mine", abandon=True)
    assert apply(reveal=True)["verification"]["ok"]


def test_a_dry_run_warns_once_of_late_dev_outcomes_and_its_advice_works():
    jsonl("dev.jsonl", [*DEV, case("late", split="dev", cutoff="2025-01-01", resolves="2025-03-02", outcome=1)])
    jsonl("test.jsonl", TEST)
    write("study.toml", '[[cases]]\nfile = "test.jsonl"\n[[cases]]\nfile = "dev.jsonl"\n')
    warning, advice = [note for note in Ledger.apply(dry_run=True).notes if "scheduled" in note]
    assert warning.startswith('Warning: 1 case in "dev" is scheduled after the first held-out cutoff, 2025-03-01.')
    assert "set `due-by` to that cutoff" in advice
    edit("study.toml", '"dev.jsonl"', '"dev.jsonl"\ndue-by = 2025-03-01')
    assert not any("Warning" in note for note in Ledger.apply().notes)


def test_a_dry_run_leaves_no_reveal_in_the_keys_memory(whole):
    Study.init().declare("cases.jsonl", tag=["family", "price"])
    apply(dry_run=True, reveal=True)
    assert apply(reveal=True)["verification"]["ok"]


@pytest.mark.slow
def test_the_command_prints_the_leaderboard_and_the_verdict(whole):
    assert "Nothing was written or sent" in cli("apply", "--dry-run").stdout
    printed = cli("apply", "--reveal").stdout
    assert "0.085000" in printed
    assert 'on 2 held-out cases with "family" = "market"' in printed
    assert "PASS (self-reported)" in printed
    assert cli_json("apply", "--reveal")["changes"] == 0
    Study.open().void(["t1"], reason="in the way")
    assert "FAIL" in cli("apply", "--reveal", status=1).stdout


# Imported predictions


def test_an_edited_file_of_predictions_is_a_new_version_until_it_is_held_out():
    def predictions(rows, probability):
        jsonl("theirs.jsonl", [{"id": row["id"], "probability": probability} for row in rows])

    predictions(DEV, 0.5)
    study_file('[runs.theirs]\nfile = "theirs.jsonl"\nsplit = "dev"\n')
    apply()
    assert apply()["steps"] == []
    predictions(DEV, 0.4)
    assert scores(apply()["leaderboards"][0]) == {"theirs": 0.25, "theirs.2": 0.26}
    predictions(DEV + TEST, 0.4)
    edit("study.toml", '"dev"', '["dev", "test"]')
    assert steps(apply()) == ["predict theirs.2 on test"]
    predictions(DEV + TEST, 0.3)
    assert refusal().code == "duplicate-prediction"


# Kills

KILLED_AT_EACH_COMMIT = """
import os, signal
import ledger.views.apply, ledger.agents.model, genai_prices, scipy.special
from ledger import Ledger
from ledger.store.append import Appender

commit = Appender.commit

def commit_and_die(self):
    is_progress = any("run.resumed" not in str(row) for row in self._rows)
    commit(self)
    if is_progress and self._store.path == Ledger.open().path:
        os.kill(os.getpid(), signal.SIGKILL)

Ledger.init()
Appender.commit = commit_and_die
for kills in range(100):
    if os.fork() == 0:
        Ledger.apply(reveal=True)
        os._exit(0)
    if os.wait()[1] != signal.SIGKILL:
        break
print(kills)
"""


@pytest.mark.slow
def test_killed_after_each_commit_it_resumes_and_buys_nothing_twice(whole, provider):
    server = provider(costing(0.01))
    edit("study.toml", '"agent.py:forecast"', '"openai:gpt-4o"')
    done = subprocess.run([sys.executable, "-c", KILLED_AT_EACH_COMMIT], capture_output=True, text=True)
    assert done.stderr == ""
    assert 19 <= int(done.stdout) < 99
    assert len(server.requests) == 8
    applied = apply(reveal=True)
    assert applied["steps"] == []
    assert scores(applied["leaderboards"][0]) == {"market": 0.085, "mine": 0.25}
    assert Study.open().verify(Policy(reproduce=True)).verdict["result"] == "pass"


# On the published files


@pytest.mark.slow
def test_two_real_rounds_end_in_a_passing_attestation_against_the_market(data):
    agent_saying(0.3)
    rounds = data / "forecastbench"
    write(
        "study.toml",
        f"""
[[cases]]
file = '{rounds / "2026-03-01-llm.json"}'
split = "dev"
due-by = 2026-07-31
[[cases]]
file = '{rounds / "2026-03-15-llm.json"}'
due-by = 2026-06-30
skip-overlap = true
[[outcomes]]
file = '{rounds / "2026-03-15_resolution_set.json"}'
[runs.market]
agent = "column:market_price"
{MINE}
[primary]
run = "mine"
against = "market"
where = {{ family = "market" }}
""",
    )
    assert apply(reveal=True)["verification"]["verdict"]["result"] == "pass"
    Study.open().attest()
    (score,) = json.loads(Path("score.json").read_text())["predicate"]["scores"]
    assert score["counts"] == {"declared": 79, "voided": 0, "unresolved": 7, "scored": 72, "answered": 72, "imputed": 0}
    assert score["against"]["counts"]["imputed"] == 0
    assert Study.open().verify(Policy(attestation="score.json")).verdict["result"] == "pass"
