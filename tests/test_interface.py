"""A program written against a release keeps working. Never regenerate a fixtures/interface-N.txt."""

import pytest

import interface
from studies import ROOT


def required(facts):
    """The arguments that each function or command cannot do without."""
    parts = (fact.partition(" requires:") for fact in facts)
    return {name: set(arguments.split()) for name, found, arguments in parts if found}


@pytest.mark.parametrize(
    "record", sorted((ROOT / "tests/fixtures").glob("interface-*.txt")), ids=lambda path: path.stem
)
def test_nothing_that_was_released_is_lost(record):
    released, current = set(record.read_text("utf-8").splitlines()), interface.facts()
    assert sorted(fact for fact in released - current if " requires:" not in fact) == []
    now = required(current)
    assert {name: now[name] - then for name, then in required(released).items() if now[name] - then} == {}
