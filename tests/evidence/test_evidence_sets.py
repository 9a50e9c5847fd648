"""Which evidence a run's briefs hold."""

import pytest

from studies import CORPUS, PREDICTIONS, Study, case, cli, cli_json, jsonl, probabilities, write

pytestmark = pytest.mark.slow


def test_cases_go_in_cutoff_order_and_evidence_is_as_the_run_found_it():
    study, seen = Study.init(), []
    study.declare([case(f"c{day}", cutoff=f"2025-03-0{day}") for day in (3, 1, 2)])

    def agent(brief):
        seen.append((brief.id, len(brief.evidence)))
        return 0.5

    assert "missing for 1 case" in study.run("r", agent, limit=1).notes[0]
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}")
    study.run("r", agent)
    study.run("later", agent)
    assert seen == [("c1", 0), ("c2", 0), ("c3", 0), ("c1", 1), ("c2", 2), ("c3", 2)]


def test_a_mistyped_evidence_set_starts_no_run(study):
    study.fetch(f"corpus:{jsonl('c.jsonl', CORPUS)}", name="web")
    with study.refuses("bad-input", "--evidence web"):
        study.run("r", lambda brief: 0.5, evidence="wbe")
    assert '"web"' in study.run("r", lambda brief: 0.5).notes[0]


def test_missing_evidence_is_said_once_and_before_the_first_answer(study):
    write("agent.py", "def agent(brief):\n    print('asked')\n    return 0.5\n")
    command = ["run", "r", "--agent", "agent.py:agent", "--limit", 1]
    said = cli(*command).stderr
    assert (said.count("is missing"), said.index("is missing") < said.index("asked")) == (1, True)
    study.fetch(f"corpus:{jsonl('corpus.jsonl', CORPUS)}")
    assert "fetched after it started" in cli(*command).stderr


def test_a_brief_never_gains_what_another_agent_searched_for(study, corpus):
    write("searcher.py", "def f(brief):\n    return len(brief.search(brief.question)) / 4\n")
    cli("run", "searcher", "--agent", "searcher.py:f", "--source", corpus)
    assert probabilities(study, "searcher") == {0.25}
    cli("run", "closed-book", "--agent", "counter.py:f")
    assert probabilities(study, "closed-book") == {0}
    assert cli_json("brief", "A")["evidence"] == []
    assert study.fork("fork.db").brief("A").evidence == []
    cli("fetch", "--source", corpus)
    cli("run", "open-book", "--agent", "counter.py:f")
    assert probabilities(study, "open-book") == {0.25}


def test_evidence_none_shows_nothing_and_draws_no_warning(study, corpus):
    cli("fetch", "--source", corpus)
    assert cli("run", "r", "--agent", "counter.py:f", "--evidence", "none").stderr == ""
    assert probabilities(study, "r") == {0}
    cli("reveal", "--score")
    assert study.codes(severity="warning") == []
    cli("fetch", "--source", corpus, "--name", "none", status=2)


@pytest.mark.parametrize(
    "words",
    [
        ["run", "r", "--agent", "counter.py:f"],
        ["run", "r", "--agent", "counter.py:f", "--source", "corpus:corpus.jsonl"],
        ["predict", "r", "predictions.jsonl"],
        ["brief", "A"],
        ["export", "briefs"],
    ],
)
def test_an_unknown_evidence_set_is_refused(study, corpus, words):
    jsonl("predictions.jsonl", PREDICTIONS)
    assert 'there is no evidence set "wiki"' in cli(*words, "--evidence", "wiki", status=2).stderr
    assert study.events("run.started") == []


def test_a_brief_warns_of_missing_evidence_only_in_a_study_that_has_some(study, corpus):
    assert cli("brief", "A").stderr == ""
    study.fetch(corpus, name="other")
    assert 'evidence in the set "default" is missing' in cli("brief", "A").stderr
