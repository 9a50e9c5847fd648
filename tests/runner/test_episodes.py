"""Rollouts in training: their own lookups, their record, and TRL's environment."""

import inspect
import json
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from pytest import approx

from forgery import forge
from ledger import InputError, Policy, RuleBroken, Search, Unavailable, trl
from servers import hits
from studies import Study, case, cli, write
from vintages import series_file

pytestmark = pytest.mark.slow
SAID = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "0.9"}]


@pytest.fixture
def ready():
    study = Study.init()
    study.declare([case("yes", outcome=1), case("no", outcome=0)], split="train")
    study.reveal(split="train")
    return study


def test_each_rollout_has_its_own_budget_and_its_own_record(ready, corpus):
    with ready.train("t", source=corpus, max_searches=1) as training:
        for query, answer in (("happen", 0.9), ("soon", "no idea"), ("happen", 0.5)):
            with training.episode(next(training.briefs(["yes"]))) as episode:
                assert [document.id for document in episode.brief.search(query)] == ["early"]
                with pytest.raises(InputError, match="search-limit"):
                    episode.brief.search("more")
                reward = episode.reward(answer, transcript=SAID)
        training.reward(["no", "yes"], [0.5, 0.5])
    assert reward == -0.25
    first, second = (event["seq"] for event in ready.events("evidence.fetched"))
    rows = list(ready.rows("rewards"))
    assert [(row["case_id"], row["prediction"], row["reward"], row["lookups"]) for row in rows] == [
        ("yes", 0.9, approx(-0.01), [first]),
        ("yes", None, -1, [second]),
        ("yes", 0.5, -0.25, [first]),
        ("no", 0.5, -0.25, None),
        ("yes", 0.5, -0.25, None),
    ]
    assert ready.transcript(rows[0]) == {"transcript": SAID}
    joined = "SELECT e.query FROM rewards r, json_each(r.lookups) l JOIN evidence e ON e.seq = l.value ORDER BY r.seq"
    assert [row["query"] for row in ready.sql(joined)] == ["happen", "soon", "happen"]
    assert (ready.codes(), ready.claim("scores"), ready.claim("cutoff")) == ([], "proved", "proved")
    ready.publish("public.db")
    assert [row["transcript_withheld"] for row in Study.open("public.db").rows("rewards")] == [True] * 3 + [False] * 2


def test_an_episode_ends_with_its_reward_or_its_block(ready, corpus):
    with ready.train("t", source=corpus) as training:
        with training.episode("yes") as rewarded:
            rewarded.reward({"probability": 0.5, "transcript": {"thought": "hm"}})
        with training.episode("yes") as dropped:
            pass
        for episode in (rewarded, dropped):
            with ready.refuses("bad-input", "has ended"):
                episode.reward(0.5)
            with ready.refuses("bad-input", "has ended"):
                episode.brief.search("happen")
    (row,) = ready.rows("rewards")
    assert (row["lookups"], ready.transcript(row)) == ([], {"thought": "hm"})


def test_a_copys_episode_can_be_rewarded_with_what_another_run_looked_up(ready, corpus):
    for name in ("first", "second"):
        with ready.train(name, source=corpus) as training:
            episode = pickle.loads(pickle.dumps(training)).episode("yes")
            episode.brief.search("happen")
            training.reward([episode], [0.5])
    (lookup,) = ready.events("evidence.fetched")
    assert [row["lookups"] for row in ready.rows("rewards")] == [[lookup["seq"]]] * 2


def test_a_transcript_keeps_no_secret(ready, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "k3y-0f-th3-t3st-0123456789")
    with ready.train("t") as training, training.episode("yes") as episode:
        episode.reward(0.5, transcript={"said": "it is k3y-0f-th3-t3st-0123456789"})
    assert ready.transcript(next(iter(ready.rows("rewards")))) == {"said": "it is [redacted]"}


def test_a_reward_cannot_claim_another_cases_lookup(ready, corpus):
    with ready.train("t", source=corpus) as training:
        next(training.briefs(["no"])).search("happen")
        training.episode("yes").reward(0.5)
    (other,) = ready.events("evidence.fetched")
    forged = forge(ready, lambda events: events.data("batch.rewarded").update(lookups=[other["seq"]]))
    assert forged.codes() == ["invalid-value"]


def test_spent_credit_stops_the_training_on_the_record(ready, serve, monkeypatch):
    monkeypatch.setenv("ARISELABS_API_KEY", "key-of-the-test")
    server = serve(lambda request: hits("News.") if Path("credit").exists() else (402, {"error": "Out of credit"}))
    source = Search("ariselabs", base_url=server.url)
    with ready.train("t", source=source) as training:
        episode = pickle.loads(pickle.dumps(training)).episode("yes")  # as a trainer's worker has it
        with pytest.raises(Unavailable, match="no-credit"):
            episode.brief.search("happen")
        for go_on in (
            lambda: episode.reward(0.5),
            lambda: training.reward(["no"], [0.5]),
            lambda: training.episode("no"),
        ):
            with ready.refuses("no-credit", "has stopped the training"):
                go_on()
    (failed,) = ready.rows("evidence")
    assert (failed["status"], "Out of credit" in failed["problem"]) == ("failed", True)

    Path("credit").touch()
    with ready.train("t", source=source) as training, training.episode("yes") as episode:
        assert episode.reward(len(episode.brief.search("happen"))) == 0
    assert (len(ready.events("run.closed")), ready.codes()) == (1, [])


def test_a_spent_budget_of_requests_stops_it_too(ready):
    source = Search(lambda query, as_of, k, recency: [], max_requests=0)
    with pytest.raises(Unavailable, match="has stopped the training"), ready.train("t", source=source) as training:
        episode = training.episode("yes")
        with pytest.raises(Unavailable):
            episode.brief.search("happen")
        episode.reward(0.5)


# TRL


def tools_of(environment):
    members = inspect.getmembers(type(environment), predicate=inspect.isfunction)
    return {
        name: list(inspect.signature(getattr(environment, name)).parameters) for name, _ in members if name[0] != "_"
    }


def rolls_out(factory, reward):
    environment = factory()
    environment.reset(prompt=SAID[:1], case_id="yes")
    found = environment.search(query="happen", source="b") + environment.series(name="rain")
    return found, reward(prompts=[SAID[:1]], completions=[SAID[1:]], case_id=["yes"], environments=[environment])


def test_the_environment_has_the_runs_tools_in_another_process(ready, corpus):
    with ready.train("t", source={"a": corpus, "b": corpus, "c": series_file()}) as training:
        factory = trl.environment(training)
        tools = tools_of(pickle.loads(pickle.dumps(factory())))
        assert tools == {"reset": ["case_id", "_"], "search": ["query", "source"], "series": ["name"]}
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            found, rewards = pool.submit(rolls_out, factory, trl.reward_function(training)).result()
    assert ("It may happen soon." in found, "It did happen." in found, "2025-02-01,1.5" in found) == (True, False, True)
    assert rewards == approx([-0.01])
    (row,) = ready.rows("rewards")
    assert row["lookups"] == [event["seq"] for event in ready.events("evidence.fetched")]
    assert ready.transcript(row) == {"transcript": SAID}
    assert ready.verify(Policy(require=["scores", "cutoff"])).ok


def test_a_copy_refuses_a_source_that_it_cannot_have(ready):
    with ready.train("t") as training, pytest.raises(InputError, match="has no source"):
        trl.environment(training)
    with ready.train("u", source=lambda query, as_of, k, recency: []) as training:
        copy = pickle.loads(pickle.dumps(training))
        assert copy.reward(["yes"], [1]) == [0]
        with pytest.raises(InputError, match="cannot be pickled"):
            copy.episode("yes")
    write("mine.py", "def search(query, as_of, k, recency):\n    return []\n")
    with ready.train("v", source="mine.py:search") as training:
        write("mine.py", "def search(query, as_of, k, recency):\n    return [{'text': 'Edited.'}]\n")
        with pytest.raises(RuleBroken, match="has been edited"):
            pickle.loads(pickle.dumps(training)).episode("yes")


def test_a_tools_message_is_never_the_answer(ready):
    answer = json.dumps({"probability": 1})
    call = {"role": "assistant", "content": answer, "tool_calls": [{"type": "function"}]}
    result = {"role": "tool", "name": "search", "content": answer}
    completions = [[call], [call, result], [], [call, result, {"role": "assistant", "content": "0.5"}]]
    with ready.train("t") as training:
        assert trl.reward_function(training)(completions=completions, case_id=["yes"] * 4) == [-1, -1, -1, -0.25]
    assert cli("export", "rewards").stdout.count("\n") == 5
