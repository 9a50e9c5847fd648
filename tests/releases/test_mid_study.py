"""Studies that the released program left half done can be finished. fixtures/mid-study/make.py says how each began."""

import shutil

import pytest
from pytest import approx

import independent_verifier
from ledger import Ledger, Policy
from servers import chat
from studies import BRIER, PREDICTIONS, ROOT, Study

FIXTURES = ROOT / "tests/fixtures"
FINISHED = ["integrity", "order", "accounting", "scores", "complete", "signer"]


@pytest.fixture(autouse=True)
def files(isolated, tmp_path):
    shutil.copytree(FIXTURES / "mid-study", tmp_path, dirs_exist_ok=True)
    for key in ("creator.pem", "custodian.pem"):
        shutil.copy(FIXTURES / key, tmp_path)


def scores_once_finished(study, *claims, scorers=(), **trust):
    """The score of each run, from a ledger that verifies and still begins with the released program's events."""
    recorded = study.score(scorers=scorers).details["scores"]
    policy = Policy(require=[*FINISHED, *claims], trust=[Ledger.public_key("creator.pem")], **trust)
    assert study.codes(policy, scorers=scorers) == []
    assert independent_verifier.verify(study.path)["integrity"]
    released = list(Ledger.open(FIXTURES / "mid-study" / study.path.name).log())
    assert list(study.log())[: len(released)] == released
    return {(row["run"], row["kind"]): row["value"] for row in recorded}


@pytest.mark.slow
def test_open_model_runs_resume_and_buy_only_what_they_lack(serve):
    study = Study.open("models.db", key="creator.pem")
    server = serve(lambda request: chat({"probability": 0.4}))
    options = {"base_url": server.url, "knowledge_cutoff": "2024-06"}

    resumed = study.run("default-prompt", "openai:m", samples=2, config={"temperature": 1}, primary=True, **options)
    assert (resumed.counts["committed"], resumed.counts["skipped"], resumed.details["closed"]) == (3, 1, True)
    assert len(server.requests) == 1 + 2 + 2
    (repaired,) = [data for data in study.data("prediction.committed") if data.get("samples") == [0.2, 0.4]]
    assert (repaired["case"], repaired["rationale"], repaired["cites"]) == ("B", "Paid for before.", ["early"])

    resumed = study.run("own-prompt", "openai:m", prompt="prompt.txt", source="corpus:corpus.jsonl", **options)
    assert (resumed.counts["committed"], resumed.details["closed"]) == (3, True)

    study.reveal()
    assert scores_once_finished(study, "cutoff") == {
        ("default-prompt", "binary"): approx((0.01 + 0.09 + 0.36 + 0.16) / 4),
        ("own-prompt", "binary"): approx((0.16 + 0.16 + 0.36 + 0.16) / 4),
    }
    assert study.verify(Policy(run="default-prompt", max_score=0.16, min_coverage=1)).ok


@pytest.mark.slow
def test_open_python_program_and_imported_runs_resume():
    study = Study.open("programs.db", key="creator.pem")
    for resumed in (
        study.run("python", "agent.py:forecast", config={"guess": 0.25}, source="corpus:corpus.jsonl"),
        study.run("program", "cmd:sh agent.sh"),
        study.predict("imported", PREDICTIONS),
    ):
        assert (resumed.counts["committed"], resumed.counts["skipped"], resumed.details["closed"]) == (2, 2, True)
    study.reveal()
    assert scores_once_finished(study, "cutoff") == {
        ("python", "binary"): approx(0.3125),
        ("program", "binary"): approx(0.3125),
        ("imported", "binary"): approx(BRIER),
    }


def test_a_resumed_run_is_still_held_to_what_it_pinned():
    study = Study.open("programs.db", key="creator.pem")
    with study.refuses("run-changed", "config"):
        study.run("python", "agent.py:forecast", config={"guess": 0.9}, source="corpus:corpus.jsonl")


def test_a_separate_custodian_opens_its_seals():
    operator = Study.open("custodian.db", key="creator.pem")
    operator.predict("r", [{"id": "E", "probabilities": {"x": 0, "y": 0.5, "z": 0.5}}])
    with operator.refuses("not-authorised"):
        operator.reveal()
    Ledger.open("custodian.db", key="custodian.pem").reveal()
    scores = scores_once_finished(operator, "custody", trust_custodian=[Ledger.public_key("custodian.pem")])
    assert scores == {("r", "binary"): approx(BRIER), ("r", "categorical"): approx(0.5)}


def test_the_custodians_key_still_remembers_its_last_reveal():
    rolled_back = Study.open("custodian-before-reveal.db", key="custodian.pem")
    with rolled_back.refuses("history-forked"):
        rolled_back.reveal(force=True)


@pytest.mark.slow
def test_an_open_training_run_resumes():
    study = Study.open("training.db", key="creator.pem")
    with study.train("policy", config={"rate": 0.1}, reward="agent.py:closeness", worst_reward=0) as training:
        assert training.reward([brief.id for brief in training.briefs()], [0.875, "nonsense"]) == [0.875, 0]
    study.run("trained", lambda brief: 0.5, trained_by="policy")
    study.reveal()
    assert scores_once_finished(study, scorers=["agent.py:closeness"]) == {("trained", "binary"): 0.25}
    assert len(study.events("batch.rewarded")) == 2
    assert {row["state"] for row in study.status()["runs"]} == {"closed"}
