"""A long transaction is inserted in batches, on another thread. It is still stored whole or not at all."""

import pytest

from ledger import RuleBroken
from ledger.store import append
from studies import Study, case

BATCH = 5


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.setattr(append, "_ROWS_PER_INSERT", BATCH)
    return Study.init(tmp_path / "long.db")


@pytest.mark.parametrize("size", [BATCH - 1, BATCH, BATCH + 1, 2 * BATCH])
def test_every_event_is_stored_wherever_the_last_batch_ends(empty, size):
    empty.declare([case(f"c{n}") for n in range(size)])
    verification = empty.verify()
    assert verification.ok
    assert verification.size == 1 + size


def test_a_refusal_after_some_batches_leaves_the_file_unchanged(empty):
    names = [f"c{n}" for n in range(3 * BATCH)]
    empty.declare([case(name) for name in [*names, "unanswered"]])
    empty.predict("r", [{"id": names[-1], "probability": 0.9}])
    before = empty.path.read_bytes()
    with pytest.raises(RuleBroken, match="duplicate-prediction"):
        empty.predict("r", [{"id": name, "probability": 0.5} for name in names])
    assert empty.path.read_bytes() == before
