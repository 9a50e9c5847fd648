"""Declaring a check: one function in one file, and every command shows it where it belongs."""

import copy
import pickle
import sys
from pathlib import Path

import pytest

import ledger.checks
from ledger import InputError, Policy
from ledger.checks import registry
from ledger.checks.registry import CheckScope, Observation, all_checks, check
from ledger.kernel.codes import Code

NEW_MODULE = """
from ledger.checks.registry import about, check


@check("any-case", severity="warning", clause="the check saw {cases}")
def any_case(selection):
    yield from about([(case, case.declared_at) for case in selection.cases], "nothing wrong")
"""


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Forget the checks that a test registers."""
    all_checks()
    monkeypatch.setattr(registry, "_CHECKS", dict(registry._CHECKS))


@pytest.fixture
def new_module(tmp_path, monkeypatch):
    folder = tmp_path / "more-checks"
    folder.mkdir()
    (folder / "new_subject.py").write_text(NEW_MODULE)
    monkeypatch.setattr(ledger.checks, "__path__", [*ledger.checks.__path__, str(folder)])
    registry._import_every_module.cache_clear()
    yield
    del sys.modules["ledger.checks.new_subject"]


def always(code, **options):
    check(code, **options)(lambda selection: [Observation("it always fires")])


def codes(findings):
    return [finding["code"] for finding in findings]


@pytest.mark.slow
def test_a_new_module_is_found_and_its_warning_shows_with_every_score(finished, new_module):
    assert "any-case" in codes(finished.verify().to_dict()["findings"])
    assert "any-case" in codes(finished.audit()["findings"])
    assert "any-case" in codes(finished.score().details["caveats"])
    assert "any-case" in codes(finished.replay()["caveats"])
    assert "any-case" in codes(finished.compare()["caveats"])
    finished.report("report.html")
    page = Path("report.html").read_text("utf-8")
    assert "cases with nothing wrong" in page
    assert "the check saw 4 cases" in page


@pytest.mark.slow
def test_a_new_warning_fails_strict_until_it_is_ignored(finished):
    always("new", severity="warning")
    assert finished.verify().ok
    assert not finished.verify(Policy(strict=True)).ok
    assert finished.verify(Policy(strict=True, ignore=["new"])).ok


def test_a_new_note_is_no_finding_but_ignore_accepts_it(finished):
    with pytest.raises(InputError, match='ignore does not know "new"'):
        finished.verify(Policy(ignore=["new"]))
    always("new", severity="note")
    verification = finished.verify(Policy(strict=True))
    assert verification.ok
    assert verification.findings == []
    assert "new" in codes(verification.to_dict()["caveats"])
    assert finished.verify(Policy(strict=True, ignore=["new"])).ok


@pytest.mark.slow
def test_a_warning_about_the_record_is_no_caveat(finished):
    always("new", severity="warning", scope=CheckScope.RECORD)
    assert "new" in codes(finished.verify().to_dict()["findings"])
    assert "new" in codes(finished.compare()["warnings"])
    assert "new" not in codes(finished.compare()["caveats"])
    assert "new" not in codes(finished.replay()["caveats"])


@pytest.mark.slow
def test_a_new_check_leaves_earlier_attestations_confirmed(finished):
    finished.attest("r", "score.json")
    always("new", severity="warning", clause="it is new")
    assert finished.verify(Policy(attestation="score.json")).attestation["confirmed"]


@pytest.mark.slow
def test_findings_follow_their_order_and_those_that_share_one_go_run_by_run(finished):
    finished.run("u", "uniform", unblinded=True)

    def for_each_run(selection):
        return [Observation(name, run=name) for name in selection.run_names]

    always("last", severity="note")
    check("second", severity="note", order=2)(for_each_run)
    check("third", severity="note", order=2)(for_each_run)
    always("first", severity="note", order=1)
    notes = [note for note in finished.verify().caveats if note.code in ("first", "second", "third", "last")]
    assert notes[0].code == "first"
    assert [f"{note.code} {note.message}" for note in notes[1:5]] == ["second r", "third r", "second u", "third u"]
    assert notes[-1].code == "last"


@pytest.mark.parametrize("code", ["late-void", Code.LATE_PREDICTION.value])
def test_a_code_cannot_be_taken_twice(code):
    with pytest.raises(ValueError, match="already taken"):
        always(code, severity="note")


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_finding_of_a_check_can_be_copied(finished, copied):
    always("new", severity="warning", is_a_leak=True)
    (finding,) = copied(finished.verify(Policy(ignore=["new"]))).findings
    assert finding.code == "new"
    assert finding.code.severity == "warning"
    assert finding.code.is_a_leak
