"""Corrected results apply to a ledger that the released program wrote, and its recorded scores still replay.

fixtures/flattering/make.py says what is in it.
"""

import os
import shutil
from pathlib import Path

import pytest

from forgery import forge
from scenes import by_code, events, statuses
from studies import ROOT, Study, cli, cli_json

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(autouse=True)
def old(isolated):
    shutil.copy(FIXTURES / "creator.pem", Path(os.environ["LEDGER_HOME"], "key.pem"))
    return Study.open(shutil.copy(FIXTURES / "flattering/study.db", "ledger.db"))


def forged(old, change):
    return forge(old, change).codes()


def by_run(scores):
    return {(score["run"], score["split"]): score for score in scores}


def test_it_verifies_with_the_new_warnings():
    verdict = cli_json("verify", "--split", "test", "--require", "order,scores,complete")
    assert {"late-void", "thin-stratum", "search-mismatch", "older-formula"} <= set(by_code(verdict))
    assert by_code(verdict)["search-mismatch"].startswith('4 cases with a search that was served to "k3"')
    assert statuses(verdict, "integrity") == ["proved"]


@pytest.mark.slow
def test_views_give_the_corrected_figures_and_the_record_keeps_its_own():
    recorded, shown = by_run(events("score.computed")), by_run(cli_json("replay")["scores"])
    del shown["spare", "next"]  # it has no recorded score
    assert [shown[key]["value"] for key in shown] == [recorded[key]["value"] for key in shown]
    assert shown["column", "test"]["stderr"] > recorded["column", "test"]["stderr"]
    assert (recorded["on-train", "train"]["worst_case"], shown["on-train", "train"]["worst_case"]) == (0.25, 0.5)


@pytest.mark.slow
def test_a_score_is_judged_by_the_format_in_force_at_its_place(old):
    shown = by_run(cli_json("replay")["scores"])["column", "test"]

    def score_again(upgrades, stderr):
        def change(events):
            data = events.data("score.computed", run="column")
            if upgrades:
                events.add(len(events), "ledger.upgraded", format=2)
            events.add(len(events), "score.computed", **data | ({"stderr": stderr} if stderr else {}))

        return forged(old, change)

    assert score_again(False, None) == score_again(True, shown["stderr"]) == []
    assert score_again(True, None) == score_again(False, shown["stderr"]) == ["score-mismatch"]


@pytest.mark.slow
def test_a_primary_that_the_release_saw_abandoned_can_be_replaced(old):
    assert forged(old, lambda e: e.add(len(e), "run.nominated", run="spare", split="next")) == ["run-changed"]
    cli("run", "spare", "--agent", "uniform", "--split", "next", "--primary")
    assert "primary-replaced" in by_code(cli_json("verify"))


@pytest.mark.parametrize(
    ("type", "fields"),
    [
        ("evidence.fetched", {"live": True}),
        ("evidence.fetched", {"corpus": "0" * 64}),
        ("evidence.reused", {"search": 53}),
    ],
)
def test_format_1_has_no_field_of_format_2(old, type, fields):
    assert forged(old, lambda events: events.data(type).update(fields)) == ["invalid-event"]


def test_format_1_saves_an_agents_search_once(old):
    def repeat(events):
        at = events.at("evidence.fetched")
        events.insert(at, events[at])

    assert forged(old, repeat) == ["evidence-replaced"]
