"""A program written against a release keeps working. Never regenerate a fixtures/interface-N.txt."""

import re

import interface
from studies import ROOT

GIVEN_UP = re.compile(
    # A new event keeps its rationale in a blob. docs/changelog.md has the upgrade step.
    r"`ledger log` for prediction.committed .* \$.data.rationale is"
    # These options were declared so only in order to refuse a second value. --lead-days now does so too.
    r"|`ledger (close|declare|export|fetch|predict|reproduce|reveal|run|verify|void)` takes --split several times"
    r"|`ledger \w+` takes --(against|agent-file|attestation|lead-days|not-worse-than) several times"
)


def required(facts):
    """The arguments that each function or command cannot do without."""
    parts = (fact.partition(" requires:") for fact in facts)
    return {name: set(arguments.split()) for name, found, arguments in parts if found}


def test_nothing_that_was_released_is_lost():
    current = interface.facts()
    now = required(current)
    records = sorted((ROOT / "tests/fixtures").glob("interface-*.txt"))
    assert len(records) == 2
    for record in records:
        released = set(record.read_text("utf-8").splitlines())
        assert (
            sorted(fact for fact in released - current if " requires:" not in fact and not GIVEN_UP.match(fact)) == []
        )
        assert {name: now[name] - then for name, then in required(released).items() if now[name] - then} == {}
