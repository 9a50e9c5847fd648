"""Searches that differ where a reader would take them to be the same."""

import hashlib
from pathlib import Path

import pytest

from scenes import (
    by_code,
    declare,
    events,
    reveal_and_score,
)
from studies import case, cli, cli_json, jsonl, write

pytestmark = pytest.mark.slow

DOCUMENTS = [{"id": f"d{n}", "text": f"news {n}", "indexed_at": "2025-02-01T00:00:00Z"} for n in range(5)]
COUNTER = "def agent(brief):\n    return len(brief.search('news')) / 10\n"


def found_by(name, *words):
    """How many documents a run's search gives it."""
    cli("run", name, "--agent", f"{write('counter.py', COUNTER)}:agent", *words)
    (probability,) = {data["probability"] for data in events("prediction.committed") if data["run"] == name}
    return round(probability * 10)


def test_a_saved_search_serves_only_the_same_source_k_and_recency(study):
    whole, part = (f"corpus:{jsonl(name, rows)}" for name, rows in (("a.jsonl", DOCUMENTS), ("b.jsonl", DOCUMENTS[:2])))
    plugin = write("archive.py", "def search(query, as_of, k, recency):\n    return [{'text': 'x'}] * 4\n") + ":search"
    assert found_by("one", "--source", whole, "--k", 1) == 1
    assert found_by("three", "--source", whole, "--k", 3) == 3
    assert found_by("recent", "--source", whole, "--k", 3, "--recency", "1d") == 0
    assert found_by("filtered", "--source", whole, "--k", 3, "--where", "id=d1") == 1
    assert found_by("part", "--source", part, "--k", 3) == 2
    assert found_by("plugin", "--source", plugin) == 4
    assert events("evidence.reused") == []
    assert found_by("again", "--source", whole, "--k", 3) == 3
    assert len(events("evidence.reused")) == 4
    assert "search-mismatch" not in by_code(cli_json("audit"))
    reveal_and_score()
    assert "k 3, recency 1d" in by_code(cli_json("compare", "three", "recent"))["different-searches"]
    assert "different-searches" in by_code(cli_json("compare", "three", "part"))
    assert "different-searches" not in by_code(cli_json("compare", "three", "again"))
    cli("fork", "ledger.db", "fork.db")
    cli("verify", "fork.db")


def test_a_fetch_does_not_take_an_agents_search_for_its_own():
    cli("init")
    declare([case("A", query="news")])
    source = "--source", f"corpus:{jsonl('a.jsonl', DOCUMENTS)}"
    found_by("one", *source, "--k", 1)
    cli("fetch", *source, "--k", 4)
    found_by("two", *source, "--k", 2)
    cli("fork", "ledger.db", "fork.db")
    assert [len(cli_json("brief", "A", "--db", db)["evidence"]) for db in ("ledger.db", "fork.db")] == [4, 4]
    assert cli_json("fetch", *source, "--k", 5, status=1)["error"]["code"] == "evidence-replaced"


@pytest.mark.parametrize("in_two_splits", [False, True])
def test_a_corpus_is_recorded_by_its_hash_and_a_mixed_set_says_so(in_two_splits):
    cli("init")
    declare([case("A", split="one"), case("B", split="two" if in_two_splits else "one")])
    hashes, said = [], []
    for rows, split in ((DOCUMENTS, "one"), (DOCUMENTS[:2], "two" if in_two_splits else "one")):
        done = cli("fetch", "--source", f"corpus:{jsonl('news.jsonl', rows)}", "--limit", 1, "--split", split)
        hashes.append(hashlib.sha256(Path("news.jsonl").read_bytes()).hexdigest())
        said.append("mixes 2 corpora" in done.stderr)
    assert ([data["corpus"] for data in events("evidence.fetched")], said) == (hashes, [False, True])
    assert hashes[1][:12] in by_code(cli_json("verify"))["mixed-corpora"]
