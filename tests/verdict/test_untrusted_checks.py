"""Whatever the checks do, they can add a failure but cannot turn a fail into a pass."""

import json
from pathlib import Path

import pytest

from forgery import tamper
from ledger import Policy
from ledger.checks.verification import RegisteredChecks
from ledger.kernel.codes import CheckCode
from ledger.kernel.errors import Finding
from ledger.verdict.trust import read_trust
from ledger.verdict.verifier import CheckResults, verifying
from studies import BRIER


class SilentChecks(RegisteredChecks):
    def run(self, inputs):
        return CheckResults([])


class RewritingChecks(RegisteredChecks):
    """They make every prediction perfect, in the state that they are given."""

    def run(self, inputs):
        for run in inputs.state.runs_on_splits():
            for name in run.predictions:
                run.predictions[name] = inputs.state.cases[name].outcome
        return CheckResults([])


class FailingChecks(RegisteredChecks):
    def run(self, inputs):
        return CheckResults([Finding(CheckCode("suspect", "error"), "it looks wrong")])


class CrashingChecks(RegisteredChecks):
    def run(self, inputs):
        raise ZeroDivisionError


def verify(study, checks, **demands):
    policy = Policy(**demands)
    with verifying(study.path, policy, read_trust(policy), checks, scorers={}) as result:
        return result.verification


def errors(verification):
    return [finding.code for finding in verification.findings if finding.severity == "error"]


@pytest.mark.parametrize("checks", [SilentChecks(), RewritingChecks()])
@pytest.mark.parametrize(
    ("demands", "code"), [({"run": "r", "max_score": 0.01}, "gate-failed"), ({"require": "custody"}, "claim-unproved")]
)
def test_an_unmet_demand_stays_unmet(finished, checks, demands, code):
    verification = verify(finished, checks, **demands)
    assert not verification.ok
    assert errors(verification) == [code]


@pytest.mark.parametrize("checks", [SilentChecks(), RewritingChecks()])
def test_a_score_that_does_not_stand_still_falls(finished, checks):
    finished.void("A", reason="annulled")
    verification = verify(finished, checks)
    assert not verification.ok
    assert [reason["code"] for reason in verification.verdict["reasons"]] == ["missing-cases"]


def test_a_check_cannot_change_the_verdicts_figure(finished):
    (score,) = verify(finished, RewritingChecks()).verdict["scores"]
    assert score["value"] == pytest.approx(BRIER)


def test_a_damaged_ledger_stays_damaged(finished):
    assert not verify(tamper(finished, "DELETE FROM events WHERE seq = 3"), SilentChecks()).ok


@pytest.mark.slow
def test_a_false_score_is_not_confirmed(finished):
    statement = finished.attest("r", "score.json").details["statement"]
    statement["predicate"]["scores"][0]["value"] = 0.0
    Path("score.json").write_text(json.dumps(statement))
    verification = verify(finished, RewritingChecks(), attestation="score.json")
    assert not verification.ok
    assert errors(verification) == ["attestation-mismatch"]
    assert verification.findings[0].message.startswith("predicate.scores[0].value is 0.0")


@pytest.mark.slow
def test_a_check_can_fail_a_ledger_and_changes_no_claim(finished):
    verification = verify(finished, FailingChecks())
    assert not verification.ok
    assert errors(verification) == ["suspect"]
    assert verification.claims == verify(finished, SilentChecks()).claims


@pytest.mark.slow
def test_a_check_that_crashes_gives_no_pass(finished):
    with pytest.raises(ZeroDivisionError):
        verify(finished, CrashingChecks())
