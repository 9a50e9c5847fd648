"""An edited agent runs as the next version of its name, and pays only for the requests that are new."""

import itertools
import json
from pathlib import Path

import pytest

from forgery import forge
from ledger import Ledger, Policy
from ledger.kernel.errors import Unavailable
from providers import agent_program
from servers import chat
from studies import Study, cli, write
from study_files import agent_saying, apply, edit, refusal, run_states, scores, steps, study_file

ON_DEV = '[runs.mine]\nagent = "agent.py:forecast"\nsplit = "dev"\n'
PRIMARY = '[primary]\nrun = "mine"\n'


@pytest.fixture
def tuning():
    study_file("")
    apply()
    return Study.open()


@pytest.fixture
def counting(provider):
    """A model whose every reply is new: 0.01, 0.02 and so on. Each costs a dollar."""
    numbers = itertools.count(1)

    def reply(request):
        usage = {"prompt_tokens": 10, "completion_tokens": 3, "cost": 1}
        return chat({"probability": next(numbers) / 100}) | {"usage": usage}

    return provider(reply)


def predicted(study, run):
    return {row["case_id"]: row["probability"] for row in study.rows("predictions") if row["run"] == run}


def to_the_test():
    edit("study.toml", 'split = "dev"', 'split = ["dev", "test"]')


# Versions


def test_each_edit_is_the_next_version_and_the_analysis_follows():
    study_file(ON_DEV + PRIMARY)
    for probability in (0.1, 0.2, 0.3):
        agent_saying(probability)
        result = Ledger.apply()
    assert '"mine" runs as "mine.3". It differs from "mine.2" in the file agent.py.' in result.notes
    assert scores(result.details["leaderboards"][0]) == {"mine": 0.41, "mine.2": 0.34, "mine.3": 0.29}
    to_the_test()
    verdict = apply(reveal=True)["verification"]["verdict"]
    assert verdict["result"] == "pass"
    assert verdict["subject"]["run"] == "mine.3"
    study = Study.open()
    assert study.verify(Policy(run="mine", max_score=0.3, agent_file="agent.py")).ok
    assert study.attest("mine").details["statement"]["predicate"]["run"] == "mine.3"
    assert len(study.data("analysis.registered")) == 1


def test_undoing_an_edit_goes_back_to_that_version():
    study_file(ON_DEV + PRIMARY)
    for probability in (0.1, 0.2, 0.1):
        agent_saying(probability)
        applied = apply()
    assert applied["steps"] == []
    to_the_test()
    assert apply(reveal=True)["verification"]["verdict"]["subject"]["run"] == "mine"


@pytest.mark.parametrize(("file", "named"), [("agent.py", "the file agent.py"), ("helper.py", "the file helper.py")])
def test_an_edit_after_a_held_out_answer_is_refused_with_its_file(file, named):
    write("helper.py", "P = 0.1\n")
    write("agent.py", "from helper import P\ndef forecast(brief):\n    return P\n")
    study_file(ON_DEV + "limit = 1\n")
    to_the_test()
    apply()
    write(file, Path(file).read_text() + "# an edit\n")
    error = refusal()
    assert error.code == "run-changed"
    assert f"It differs in {named}. An agent cannot change once it has begun a held-out split." in error.message


def test_an_edited_prompt_is_named(counting):
    write("short.txt", "Be brief.")
    study_file('[runs.m]\nagent = "openai:gpt-4o"\nprompt = "short.txt"\n')
    apply()
    write("short.txt", "Be very brief.")
    assert "It differs in the prompt short.txt." in refusal().message


def test_an_agent_that_answered_no_held_out_case_can_still_be_fixed():
    agent_saying("1 / 0")
    study_file('[runs.mine]\nagent = "agent.py:forecast"\n')
    apply()
    agent_saying(0.5)
    verdict = apply(reveal=True)["verification"]["verdict"]
    assert run_states() == {"mine on test": "abandoned", "mine.2 on test": "closed"}
    assert verdict["subject"]["run"] == "mine.2"
    assert verdict["result"] == "pass"


def test_a_version_that_was_abandoned_with_answers_is_a_rival():
    agent_saying(0.1)
    study_file('[runs.mine]\nagent = "agent.py:forecast"\nlimit = 3\n')
    apply()
    Study.open().close("mine", abandon=True)
    agent_saying(0.5)
    edit("study.toml", "limit = 3", "")
    assert apply(reveal=True)["verification"]["verdict"]["result"] == "intact"
    assert Study.open().verify(Policy(run="mine.2")).verdict["reasons"][0]["code"] == "not-primary"


def test_a_version_takes_no_name_of_another_run():
    agent_saying(0.1)
    study_file(ON_DEV)
    apply()
    agent_saying(0.2)
    write("study.toml", Path("study.toml").read_text() + '[runs."mine.2"]\nagent = "uniform"\nsplit = "dev"\n')
    assert apply()["runs"] == {"mine": "mine.3", "mine.2": "mine.2"}


def test_a_mean_follows_its_members_versions():
    agent_saying(0.1)
    study_file(
        ON_DEV + '[runs.u]\nagent = "uniform"\nsplit = "dev"\n[runs.both]\nagent = "mean:mine,u"\nsplit = "dev"\n'
    )
    apply()
    agent_saying(0.3)
    assert steps(apply())[:2] == ["run mine.2 on dev", "run both.2 on dev"]
    assert set(predicted(Study.open(), "both.2").values()) == {0.4}


def test_the_command_run_makes_a_version_on_dev_and_none_on_a_held_out_split(tuning):
    agent_saying(0.1)
    tuning.run("mine", "agent.py:forecast", split="dev")
    agent_saying(0.2)
    with tuning.refuses("run-changed", "the file agent.py"):
        tuning.run("mine", "agent.py:forecast")
    assert "Run mine.2 on dev" in cli("run", "mine", "--agent", "agent.py:forecast", "--split", "dev").stdout
    assert tuning.run("mine", "agent.py:forecast", limit=1).details["run"] == "mine.2"
    assert tuning.close("mine").details["run"] == "mine.2"


def test_a_ledger_in_which_two_versions_are_tested_is_invalid(tuning):
    tuning.run("one", "uniform")
    tuning.run("two", "uniform")

    def as_a_version(events):
        next(each for each in events if each["data"].get("run") == "two")["data"]["version_of"] = "one"

    assert forge(tuning, as_a_version).codes() == ["run-changed"]


# Reuse


def test_a_new_version_of_a_model_agent_buys_only_what_is_new(counting):
    study_file('[runs.m]\nagent = "openai:gpt-4o"\nsplit = "dev"\nconcurrency = 1\n')
    apply()
    edit("study.toml", "concurrency", "samples = 2\nconcurrency")
    assert Ledger.apply(dry_run=True).counts["requests"] == 4
    result = Ledger.apply()
    assert 'Reused model replies of "m" for 4 cases.' in result.notes
    assert len(counting.requests) == 8
    study = Study.open()
    assert predicted(study, "m.2")["d0"] == pytest.approx((0.01 + 0.05) / 2)
    assert result.details["cost"] == 4
    assert study.reproduce("m.2", split="dev").counts["matched"] == 4
    (caveat,) = [each for each in study.compare("m.2", "m")["caveats"] if each["code"] == "reused-replies"]
    assert '"m.2" on "dev" from "m" (4 cases)' in caveat["message"]


def test_no_reply_serves_twice_though_it_is_in_several_versions(tuning, counting):
    for samples in (1, 2, 3):
        tuning.run("m", "openai:gpt-4o", split="dev", samples=samples, limit=1)
    (data,) = [data for data in tuning.data("prediction.committed") if data["run"] == "m.3"]
    assert sorted(data["samples"]) == [0.01, 0.02, 0.03]
    assert len(counting.requests) == 3


def test_a_resume_does_not_take_a_reused_reply_again(tuning, provider):
    replies = iter([chat({"probability": 0.1}), (400, {"error": "not now"}), chat({"probability": 0.3})])
    provider(lambda request: next(replies))
    tuning.void(["d1", "d2", "d3"], reason="one is enough")
    tuning.run("a", "openai:gpt-4o", split="dev")
    with pytest.raises(Unavailable):
        tuning.run("b", "openai:gpt-4o", split="dev", samples=2, reuse="a")
    tuning.run("b", "openai:gpt-4o", split="dev", samples=2, reuse="a")
    data = tuning.data("prediction.committed")[-1]
    assert data["samples"] == [0.1, 0.3]
    assert data["reused"] == ["a"]
    assert tuning.reproduce("b", split="dev").details["ok"]


def test_a_run_that_reuses_every_reply_costs_nothing(tuning, counting):
    tuning.run("a", "openai:gpt-4o")
    result = tuning.run("b", "openai:gpt-4o", reuse="a")
    assert result.counts["reused"] == 4
    assert predicted(tuning, "b") == predicted(tuning, "a")
    assert [row["cost"] for row in tuning.rows("runs")] == [4, 0]


def test_another_request_is_not_answered_from_the_record(tuning, counting):
    tuning.run("a", "openai:gpt-4o")
    assert "reused" not in tuning.run("b", "openai:gpt-4o", config={"temperature": 0}, reuse="a").counts
    assert len(counting.requests) == 8


def test_a_version_does_not_take_another_servers_replies_unasked(tuning, counting, serve):
    other = serve(lambda request: chat({"probability": 0.9}))
    tuning.run("m", "openai:gpt-4o", split="dev", base_url=other.url)
    result = tuning.run("m", "openai:gpt-4o", split="dev", knowledge_cutoff="2024")
    assert 'The replies of "m" came from another server. To reuse them, pass --reuse.' in result.notes
    assert len(counting.requests) == 4


def test_a_reused_server_is_named_with_the_run(tuning, counting, serve):
    other = serve(lambda request: chat({"probability": 0.9}))
    tuning.run("a", "openai:gpt-4o", base_url=other.url)
    tuning.run("b", "openai:gpt-4o", reuse="a", primary=True)
    assert other.url.removeprefix("http://") in tuning.verify().verdict["subject"]["agent"]["hosts"]


def test_reuse_needs_recorded_calls(tuning, counting):
    agent_saying(0.1)
    tuning.run("plain", "agent.py:forecast")
    with tuning.refuses("bad-input", "has no record of its model calls"):
        tuning.run("b", "openai:gpt-4o", reuse="plain")
    with tuning.refuses("bad-input", "--reuse is only for openai:MODEL agents, and those behind the gateway"):
        tuning.run("c", "agent.py:forecast", reuse="plain")


def test_a_prediction_cannot_claim_to_reuse_a_run_that_is_not_there(tuning):
    tuning.run("one", "uniform")

    def reusing(events):
        next(each for each in events if each["type"] == "prediction.committed")["data"]["reused"] = ["nobody"]

    assert forge(tuning, reusing).codes() == ["invalid-value"]


def test_a_blind_run_takes_no_reply_from_an_unblinded_one(tuning, counting):
    tuning.run("peek", "openai:gpt-4o", unblinded=True)
    result = tuning.run("mine", "openai:gpt-4o", reuse="peek")
    assert len(counting.requests) == 8
    assert any("it is unblinded and this run is blind" in note for note in result.notes)

    def reusing(events):
        [each for each in events if each["type"] == "prediction.committed"][-1]["data"]["reused"] = ["peek"]

    assert forge(tuning, reusing).codes() == ["late-prediction"]


def test_a_renamed_run_is_warned_of_before_it_buys_its_replies_again(counting):
    study_file('[runs.old]\nagent = "openai:gpt-4o"\nsplit = "dev"\n')
    apply()
    edit("study.toml", "runs.old", "runs.new")
    assert any('add reuse = "old"' in note for note in Ledger.apply(dry_run=True).notes)
    edit("study.toml", "split =", 'reuse = "old"\nsplit =')
    apply()
    assert len(counting.requests) == 4


def test_fixing_a_typo_in_a_sandboxed_agent_buys_nothing_and_reproduces(counting, bubblewrap):
    agent = agent_program("""
print(json.loads(ask(brief["question"]))["probabilty"])
""")
    study_file(f"[runs.mine]\nagent = {json.dumps(agent)}\nsplit = 'dev'\nsandbox = true\n")
    apply()
    assert run_states() == {"mine on dev": "open"}
    edit("agent.py", "probabilty", "probability")
    applied = apply()
    assert run_states() == {"mine on dev": "abandoned", "mine.2 on dev": "closed"}
    assert len(counting.requests) == 4
    assert applied["cost"] == 0
    assert Study.open().reproduce("mine.2", split="dev").counts["matched"] == 4
