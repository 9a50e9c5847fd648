"""Gating one release against the last, and on the file that ships."""

import re
import shlex
from functools import partial
from math import hypot
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.stats import t

import simulation
from ledger import Ledger, LedgerError, Policy
from ledger.kernel import events as ev
from ledger.kernel.rules import apply
from scenes import two_hundred
from servers import chat
from studies import CASES, CORPUS, PREDICTIONS, ROOT, Study, case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

ROWS = two_hundred()
COIN = [{"id": row["id"], "probability": 0.5} for row in ROWS]
AGENT = "def agent(brief):\n    return 0.3\n"


@pytest.fixture
def thirty():
    """The fewest cases on which two runs with the same answers pass."""
    study = Study.init()
    study.declare(ROWS[:30])
    return study


def releases(cases=ROWS, new=ROWS, old=COIN, **plan):
    study = Study.init(**plan)
    study.declare(cases)
    study.predict("old", old)
    study.predict("new", new)
    study.reveal(close_runs=True)
    return study


def gate(study, *allow, run="new", old="old", scorers=(), **demands):
    study.score(scorers=scorers)
    return study.verify(Policy(run=run, not_worse_than=old, allow=allow, **demands), scorers=scorers).gate


def difference(study, *allow, **demands):
    return gate(study, *allow, **demands)["comparisons"][0]["difference"]


def problems(study, *allow, **demands):
    return " ".join(gate(study, *allow, **demands)["problems"])


def test_the_gate_turns_at_the_upper_end_of_its_padded_interval():
    study = releases()
    gaps = np.array([(row["probability"] - row["outcome"]) ** 2 - 0.25 for row in ROWS])
    for new, old, mean in (("new", "old", gaps.mean()), ("old", "new", -gaps.mean())):
        pad = (1 - mean) / 201
        high = mean + pad + t.ppf(0.975, 200) * hypot(200 / 201 * gaps.std(ddof=1) / 200**0.5, pad)
        assert gate(study, run=new, old=old, margin=float(high + 1e-9))["passed"]
        assert not gate(study, run=new, old=old, margin=float(high - 1e-9))["passed"]


def test_a_narrow_gate_turns_at_the_upper_end_of_the_interval_that_compare_gives():
    study = releases()
    study.score()
    narrow = "verify", "--allow", "narrow-interval"
    for new, old in (("new", "old"), ("old", "new")):
        compared = study.compare(new, old)
        high = compared["ci"][1]
        (found,) = cli_json(*narrow, "--run", new, "--not-worse-than", old, "--margin", high)["gate"]["comparisons"]
        assert found["difference"] == compared["difference"]
        assert found["ci"] == compared["ci"]
        assert found["cases"] == 200
        assert not gate(study, "narrow-interval", run=new, old=old, margin=high - 1e-9)["passed"]
    assert "new - old = -0.0" in cli(*narrow, "--run", "new", "--not-worse-than", "old", "--margin", 0.01).stdout
    assert "above the margin of 0" in cli(*narrow, "--run", "old", "--not-worse-than", "new", status=1).stdout


def test_a_better_mean_is_not_enough_and_the_same_answers_are():
    study = releases(ROWS[:30], ROWS[:30], COIN[:30])
    assert difference(study) < 0
    assert not gate(study)["passed"]
    study.predict("same", ROWS[:30], unblinded=True)
    assert gate(study, "unblinded", run="same", old="new")["passed"]


@pytest.mark.parametrize(
    "words",
    [
        "--not-worse-than r",
        "--agent-file a.py",
        "--run r --margin 0.1",
        "--run r --not-worse-than r",
        "--run r --not-worse-than a --not-worse-than b",
        "--run r --not-worse-than u --margin nan",
        "--run r --not-worse-than u --margin inf",
        "--run r --agent-file ''",
    ],
)
def test_a_demand_that_could_not_be_met_as_meant_is_refused(finished, words):
    cli("verify", *shlex.split(words), status=2)


def test_an_empty_or_unknown_name_fails_the_gate(finished):
    for run, old in (("r", "nobody"), ("r", ""), ("", "r")):
        assert "there is no run" in problems(finished, run=run, old=old)


def test_a_case_that_is_worst_for_the_new_run_is_best_for_the_old():
    old = [row | {"probability": 0.5} for row in PREDICTIONS]
    study = releases([*CASES[:3], case("D")], PREDICTIONS, old)
    gains = 0.01 + 0.04 + 0.16 - 3 * 0.25
    assert (difference(study), difference(study, "unresolved")) == approx(((gains + 1) / 4, gains / 3))
    assert "counts 1 case as unanswered" in cli("verify", "--run", "new", "--not-worse-than", "old", status=1).stdout
    study.void("C", reason="it went badly")
    assert difference(study, "unresolved") == approx((0.05 - 0.5 + 1) / 3)
    assert difference(study, "unresolved", "late-voids") == approx((0.05 - 0.5) / 2)


def test_a_correction_counts_with_the_outcome_that_is_worst_for_the_difference():
    study = releases()
    before = gate(study)["comparisons"][0]
    lost = [row for row in ROWS if abs(row["probability"] - row["outcome"]) > 0.5]
    study.correct([{"id": row["id"], "outcome": 1 - row["outcome"]} for row in lost], reason="second thoughts")
    assert gate(study)["comparisons"][0] == before
    assert difference(study, "corrections") == approx(before["difference"] - 0.8 * len(lost) / 200)


def test_no_void_or_correction_lowers_the_upper_end():
    """One cluster holds all the gains, so that a loss within it narrows the interval by more than it moves the mean."""
    rows = [(0, 0.1, 0.9, 1)] * 4 + [(n, 0.5, 0.5, n % 2) for n in range(1, 20)]
    chance = np.random.default_rng(1)
    for trial in (rows, *(list(simulation.noisier(chance, 12, 3)[0]) for _ in range(5))):
        high = simulation.gate_of(simulation.state_of(trial), 0)["comparisons"][0]["ci"][1]
        for n, (*_, outcome) in enumerate(trial):
            for data in (
                ev.Voided(case=str(n), reason="r"),
                ev.Corrected(case=str(n), reason="r", outcome=float(not outcome)),
                ev.Corrected(case=str(n), reason="r"),
            ):
                state = simulation.state_of(trial)
                assert apply(state, {"seq": 999, "actor": state.actor, "type": data.TYPE.name, "data": data}) == []
                assert simulation.gate_of(state, 0)["comparisons"][0]["ci"][1] >= high


def test_the_least_coverage_applies_to_both_runs():
    study = releases(old=COIN[:100])
    passed = [gate(study, margin=0.05, min_coverage=share)["passed"] for share in (None, 0.5, 0.51)]
    assert passed == [True, True, False]
    assert problems(study, margin=0.05, min_coverage=0.9) == 'run "old" on split "test" has coverage 0.5, below 0.9'


def test_the_cases_that_the_old_run_skipped_are_no_gift_to_the_new():
    hedged = [row | {"probability": 0.25 + row["probability"] / 2} for row in ROWS]
    study = releases(new=hedged, old=ROWS[:170], missing="worst")
    assert study.compare("new", "old")["ci"][1] < 0
    found = gate(study, "narrow-interval", min_coverage=0.85)
    assert (found["passed"], found["comparisons"][0]["cases"]) == (False, 170)
    assert "answered by the old run" in cli("verify", "--run", "new", "--not-worse-than", "old", status=1).stdout


def test_an_old_run_that_is_no_fair_mark_fails_the_gate():
    study = Study.init(missing="worst")
    study.declare(ROWS)
    study.run("silent", "uniform", limit=0)
    study.run("dropped", "uniform", limit=1)
    study.close("dropped", abandon=True)
    study.predict("new", ROWS, primary=True)
    study.reveal(close_runs=True)
    study.predict("sabotaged", [row | {"probability": 1 - row["outcome"]} for row in ROWS], unblinded=True)
    assert "answered nothing" in problems(study, old="silent")
    assert "the cases are not the same" in problems(study, old="dropped")
    assert problems(study, old="sabotaged") == 'run "sabotaged" on split "test" is unblinded (--allow unblinded)'


def test_the_old_run_is_no_rival_but_a_third_is():
    study = Study.init()
    study.declare(ROWS)
    study.predict("old", COIN, primary=True)
    study.predict("new", ROWS)
    third = study.copy("third.db")
    study.reveal()
    assert gate(study, margin=0.02)["passed"]
    third.predict("lucky", ROWS)
    third.reveal(restored="a copy")
    assert "not the one primary run" in problems(third, margin=0.02)


def test_rounds_are_pooled_and_the_old_run_must_have_taken_on_each():
    study = Study.init()
    for split, rows in (("one", ROWS[:100]), ("two", ROWS[100:190]), ("three", ROWS[190:])):
        study.declare(rows, split=split)
        study.predict("new", rows, split=split)
        if split == "three":
            assert gate(study, split="two")["comparisons"][0]["cases"] == 90
        else:
            study.run("old", "uniform", split=split)
        study.reveal(split=split)
        if split == "two":
            assert gate(study, "narrow-interval")["comparisons"][0]["ci"] == study.compare("new", "old")["ci"]
    assert 'run "old" has no score on "three"' in problems(study)


def test_a_pending_round_is_left_out_of_the_comparison():
    study = releases()
    study.declare([case("later", resolves="2030-01-01")], split="next")
    study.predict("new", [{"id": "later", "probability": 0.5}], split="next")
    found = gate(study, due_by="2026-01-01", margin=0.02)
    assert (found["passed"], found["pending"], found["comparisons"][0]["splits"]) == (True, ["next"], ["test"])


def test_the_runs_must_have_had_the_same_evidence(thirty):
    thirty.run("old", lambda brief: 0.5)
    thirty.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    thirty.run("new", lambda brief: 0.5)
    thirty.reveal()
    assert "different saved evidence on 30 cases" in problems(thirty)
    assert gate(thirty, "different-evidence")["passed"]


def test_the_runs_must_have_searched_alike(thirty):
    for name, corpus in (("old", CORPUS[1:]), ("new", CORPUS)):
        source = f"corpus:{jsonl('corpus.jsonl', corpus)}"
        thirty.run(name, lambda brief: 0.5 + 0 * len(brief.search("news")), source=source)
    thirty.reveal()
    assert "searched with different settings" in problems(thirty)
    assert gate(thirty, "different-evidence")["passed"]


@pytest.mark.parametrize("most", [None, 0])
def test_an_old_run_that_could_not_search_is_no_fair_mark(thirty, most):
    source = f"corpus:{jsonl('corpus.jsonl', CORPUS)}"
    thirty.run("old", lambda brief: 0.5, **({} if most is None else {"source": source, "max_searches": most}))
    thirty.run("new", lambda brief: 0.5 + 0 * len(brief.search("news")), source=source)
    thirty.reveal()
    assert ("no source to search" if most is None else "up to 0 a case") in problems(thirty)
    assert gate(thirty, "different-evidence")["passed"]


def searcher(brief):
    try:
        return 0.5 + 0 * len(brief.search("news"))
    except LedgerError:
        return 0.5


def sentence(study):
    return study.attest("new", "score.json", against="old", allow="not-primary").details["sentence"]


def test_the_same_corpora_must_have_served_the_same_cases(study):
    for name, limit in (("old", 3), ("new", 1)):
        study.run(name, searcher, source=f"corpus:{jsonl('corpus.jsonl', CORPUS[1:])}", limit=limit)
        study.run(name, searcher, source=f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    study.reveal()
    assert "searched with different settings" in problems(study)
    assert "searched with different settings" in sentence(study)


def test_a_mean_does_not_hide_the_evidence_of_its_runs(study):
    study.run("old", lambda brief: 0.5)
    study.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    study.run("inner", lambda brief: 0.5)
    study.run("new", "mean:inner", primary=True)
    study.reveal()
    assert "different saved evidence on 4 cases" in problems(study)
    assert "different evidence on 4 cases" in sentence(study)


def test_a_source_that_was_down_for_the_old_run_fails_the_gate(thirty):
    source = write("archive.py", "def search(query, as_of, k, recency):\n    return [{'text': open('up').read()}]\n")
    thirty.run("old", searcher, source=f"{source}:search", limit=2)
    write("up", "news")
    for name in ("old", "new"):
        thirty.run(name, searcher, source=f"{source}:search")
    thirty.reveal()
    said = 'a search by "old" failed or was degraded on 2 cases'
    assert said in problems(thirty)
    assert said in sentence(thirty)
    assert gate(thirty, "different-evidence")["passed"]
    assert gate(thirty, run="old", old="new")["passed"]


@pytest.mark.parametrize(("size", "is_rough"), [(29, True), (30, False)])
def test_the_sentence_says_when_an_interval_rests_on_few_clusters(size, is_rough):
    study = releases(ROWS[:size], ROWS[:size], COIN[:size])
    assert (f"rests on only {size} clusters" in sentence(study)) == is_rough


def test_a_slight_gain_with_no_spread_does_not_pass():
    """Its plain t interval has no width, and so lies wholly below zero."""
    study = releases(new=[row | {"probability": 0.49 + 0.02 * row["outcome"]} for row in ROWS])
    (found,) = gate(study)["comparisons"]
    assert found["difference"] == approx(0.49**2 - 0.25)
    assert found["answer"] == "not enough cases"


@pytest.mark.parametrize("way", ["copies", "pairs"])
def test_an_interval_that_is_too_narrow_does_not_pass(way):
    if way == "copies":
        study = releases([row | {"question": f"Q{n % 10}?", "cluster": row["id"]} for n, row in enumerate(ROWS)])
    else:
        study = releases([row | {"pair": n // 2} for n, row in enumerate(ROWS)], average_over="pair")
    assert "--allow narrow-interval" in problems(study, margin=0.1)
    assert gate(study, "narrow-interval", margin=0.1)["passed"]


def test_one_cluster_gives_no_interval_and_no_pass():
    study = releases([row | {"cluster": "all"} for row in ROWS])
    assert "no interval" in problems(study, margin=1)
    assert "no interval" in cli("verify", "--run", "new", "--not-worse-than", "old", status=1).stdout


def test_easy_cases_added_to_the_custodians_do_not_thin_out_the_difference():
    study = Study.init(custodian=Ledger.new_key("custodian.pem"))
    custodian = Study.open(key="custodian.pem")
    custodian.declare(ROWS)
    easy = [case(f"easy{n}", probability=1, outcome=1) for n in range(800)]
    study.declare([case(row["id"]) for row in easy])
    custodian.seal(easy)
    study.predict("old", ROWS + easy)
    study.predict("new", COIN + easy)
    custodian.reveal()
    assert [gate(study, *allow, margin=0.02)["passed"] for allow in ([], ["additions"])] == [False, True]


def gap(prediction, outcome):
    return abs(prediction - outcome)


@pytest.mark.parametrize(
    ("worst", "last", "problem"), [(9, 4, None), (0, 4, "caps every score"), (9, None, "no known")]
)
def test_a_custom_metric(worst, last, problem):
    cases = [case(f"c{n}", kind="custom", outcome=value) for n, value in enumerate([1, 2, 3] * 13 + [last])]
    new, old = ([{"id": row["id"], "prediction": value} for row in cases] for value in (2.5, 9))
    study = releases(cases, new, old, custom_metric=gap, worst=worst)
    found = gate(study, scorers=[gap])
    assert found["passed"] if problem is None else problem in found["problems"][0]
    assert not study.verify(Policy(run="new", not_worse_than="old", margin=99)).ok  # without the function


@pytest.mark.parametrize(("in_a_cluster", "ample"), [(1, 6), (5, 11)])
def test_a_run_that_is_truly_worse_by_the_margin_rarely_passes(in_a_cluster, ample):
    """It does pass with an ample margin. On 20 clusters, the pad alone takes up about seven times the true one."""
    model = partial(simulation.noisier, size=100, in_a_cluster=in_a_cluster)
    assert simulation.share_that_passes(model, 400, seed=14) <= 0.025
    assert simulation.share_that_passes(model, 50, seed=14, times_the_margin=ample) > 0.8


def pinned(study, path, run="r"):
    study.score()
    return study.verify(Policy(run=run, agent_file=path)).gate


def test_an_agent_that_was_replaced_fails_the_gate(study):
    study.run("r", f"{write('agent.py', AGENT)}:agent")
    study.reveal()
    study.score()
    words = "verify", "--run", "r", "--agent-file", "agent.py"
    assert '"r" is: agent "agent.py:agent". It pinned the agent that you gave.' in cli(*words).stdout
    Path("agent.py").write_bytes(AGENT.replace("\n", "\r\n").encode())
    cli(*words)
    write("agent.py", AGENT.replace("0.3", "1.0"))
    assert "pinned agent.py:agent with SHA-256" in cli(*words, status=1).stdout
    for path in ("absent.py", "."):
        assert "cannot read" in pinned(study, path)["problems"][0]


def test_the_gate_shows_the_config_that_the_file_does_not_hold(study):
    study.run("r", f"cmd:sh {write('agent.sh', 'echo 0.5')}", config={"model": "large"})
    study.reveal()
    assert pinned(study, "agent.sh")["agent_config"] == {"model": "large"}
    said = cli("verify", "--run", "r", "--agent-file", "agent.sh").stdout
    assert '"r" is: agent "sh agent.sh", config {"model": "large"}.' in said


def test_line_ends_count_only_in_a_bundles_binary_files(study, bubblewrap):
    Path("weights.bin").write_bytes(b"\0\n")
    write("agent.sh", "echo 0.5\n")
    study.run("r", "cmd:sh agent.sh", sandbox=True, include="weights.bin")
    study.reveal()
    Path("agent.sh").write_bytes(b"echo 0.5\r\n")
    assert pinned(study, ".")["passed"]
    Path("weights.bin").write_bytes(b"\0\r\n")
    assert "weights.bin" in pinned(study, ".")["problems"][0]


def test_the_file_of_a_program_and_a_prompt_but_not_of_a_baseline(study, serve):
    study.run("program", f"cmd:sh {write('agent.sh', 'echo 0.5')}")
    Path("prompt.txt").write_bytes(b"\xef\xbb\xbfBe careful.\r\nAnd brief.\r\n")
    study.run("model", "openai:m", prompt="prompt.txt", base_url=serve(lambda request: chat({"probability": 0.5})).url)
    study.run("uniform", "uniform")
    study.reveal()
    agents = {
        run: [pinned(study, path, run)["agent"] for path in ("agent.sh", "prompt.txt")]
        for run in ("program", "model", "uniform")
    }
    assert agents == {"program": ["sh agent.sh", None], "model": [None, "m"], "uniform": [None, None]}


def test_every_file_of_a_bundle_must_be_the_same(study, bubblewrap):
    Path("src").mkdir()
    write("src/agent.sh", "cat answer.txt")
    study.run("r", "cmd:sh src/agent.sh", sandbox=True, include=write("answer.txt", "0.3"))
    study.reveal()
    Path("bundle.json").write_bytes(study.blob(study.data("run.started")[0]["stored"]))
    study.export("agent", "exported", run="r")
    paths = ("src/agent.sh", ".", "bundle.json", "exported", "answer.txt", "src")
    assert [pinned(study, path)["passed"] for path in paths] == [True, True, True, True, False, False]
    write("answer.txt", "1.0")
    assert [pinned(study, path)["passed"] for path in paths[:2]] == [False, False]
    assert "answer.txt" in pinned(study, "src/agent.sh")["problems"][0]


def test_the_settings_file_takes_the_new_demands_and_paths_from_its_own_folder(study, monkeypatch):
    study.run("old", "uniform")
    study.run("new", f"{write('agent.py', AGENT)}:agent")
    study.reveal()
    study.score()
    study.attest("new", "score.json")
    settings = 'run = "new"\nnot-worse-than = "old"\nmargin = 1\nagent-file = "agent.py"\nattestation = "score.json"'
    write("pyproject.toml", f"[tool.ledger.verify]\n{settings}\n")
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    words = "verify", study.path, "--config", "../pyproject.toml"
    found = cli_json(*words)
    assert (found["gate"]["agent"], found["attestation"]["confirmed"]) == ("agent.py:agent", True)
    cli(*words, "--margin", 0, status=1)


def test_the_workflows_check_passes_and_an_empty_variable_fails_it(thirty):
    Path("last-release").mkdir()
    good = f"def agent(brief):\n    return { {row['id']: row['probability'] for row in ROWS[:30]} }[brief.id]\n"
    thirty.run("old", f"{write('last-release/agents.py', good)}:agent")
    thirty.run("new", f"{write('agents.py', good + '# The new release.')}:agent")
    thirty.reveal()
    thirty.score()
    command = re.search(r"(?s)>-\s+ledger (.*?)\n +- run", (ROOT / "docs/gates.md").read_text("utf-8"))[1]

    def check(creator, status):
        return cli(*shlex.split(command.replace("$CREATOR", creator)), status=status)

    check(Ledger.public_key(), 0)
    check("", 2)
    write("last-release/agents.py", good + "# Not what ran.")
    shown = check(Ledger.public_key(), 1).stdout
    assert "gate-failed" in shown
    assert "pass --against-file" not in shown


@pytest.mark.parametrize("demands", [[], ["--max-score", "0.3"]])
def test_a_run_that_answered_nothing_fails_though_its_imputed_score_meets_the_limit(thirty, demands):
    thirty.run("silent", lambda brief: 0.5, limit=0)
    thirty.reveal(close_runs=True, score=True)
    found = cli_json("verify", "--run", "silent", *demands, status=1)
    assert found["gate"]["scores"][0]["value"] == 0.25
    assert found["gate"]["problems"] == ['there is no score to gate on: run "silent" answered none of the scored cases']


def test_a_worse_run_within_the_margin_is_not_called_no_worse():
    releases(new=COIN, old=ROWS).score()
    shown = cli("verify", "--run", "new", "--not-worse-than", "old", "--margin", 0.5).stdout
    assert "Behind, but within your margin" in shown
    assert "Not worse" not in shown


def test_the_gate_is_said_to_pass_only_with_a_limit_and_no_other_failure():
    releases().score()
    named = ["verify", "--run", "new", "--allow", "not-primary"]
    assert "The gate on new passed" in cli(*named, "--max-score", 1).stdout
    assert "passed" not in cli(*named, "--max-score", 1, "--require", "signer", status=1).stdout
    assert "You set new no limit" in cli(*named).stdout


def test_the_gate_says_how_far_an_open_run_came(thirty):
    thirty.run("new", lambda brief: 1 / 0, limit=2)
    assert "it has 0 answered and 2 failed" in cli_json("verify", "--run", "new", status=1)["gate"]["problems"][-1]
