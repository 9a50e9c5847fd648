"""The checks, in the form in which they are passed to the trusted code."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ledger.checks.registry import all_checks, run_checks
from ledger.checks.selection import Baseline, CheckContext, Selection, select_cited
from ledger.checks.storage import StorageScan
from ledger.kernel.codes import CheckCode, Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import State
from ledger.verdict.attestation import AttestedCaveat, AttestedRuns, StatementCaveats
from ledger.verdict.subject import Subject, subject_of
from ledger.verdict.verifier import CheckInputs


@dataclass
class RegisteredChecks:
    """Implements `verifier.Checks`."""

    storage: StorageScan | None = None  # if one observes the replay

    def warning_codes(self) -> list[str]:
        return [each.code.value for each in all_checks() if each.code.severity == "warning"]

    def findings(self, inputs: CheckInputs) -> list[Finding]:
        """Return the whole ledger's errors and warnings, and the notes on the subject's scores."""
        context = CheckContext(
            inputs.state,
            due_by=inputs.due_by,
            times=inputs.times,
            reproductions=inputs.reproductions,
            is_reproduced=inputs.is_reproduced,
            storage=self.storage,
        )
        whole_ledger = _select(context, subject_of(inputs.state, None, None))
        found = run_checks(whole_ledger, [each for each in all_checks() if not each.is_note])
        return found + run_checks(_select(context, inputs.subject), [each for each in all_checks() if each.is_note])

    def statement_caveats(self, state: State, attested: AttestedRuns) -> StatementCaveats:
        context = CheckContext(state)
        checks = [each for each in all_checks() if each.attested]
        run, rival = attested
        own = run_checks(select_cited(context, [run]), checks)
        if rival is None:
            return StatementCaveats(run=count_by_code(own), rival=[])

        baselines = []
        for kind in rival.kinds():
            metric = state.metric(kind)
            baselines.append(Baseline(rival.name, rival.case_scores(kind, metric), metric))
        together = run_checks(select_cited(context, [run, rival], baselines), checks)
        already_listed = {(finding.code, finding.message) for finding in own}
        added = [finding for finding in together if (finding.code, finding.message) not in already_listed]
        return StatementCaveats(run=count_by_code(own), rival=count_by_code(added))


def _select(context: CheckContext, subject: Subject) -> Selection:
    return Selection(context=context, splits=subject.splits, runs=subject.runs, tag=context.state.plan.average_over)


def count_by_code(findings: Iterable[Finding]) -> list[AttestedCaveat]:
    """Return each code with its number of cases: the warnings and then the notes, each in alphabetical order."""
    cases: dict[Code | CheckCode, set[str]] = defaultdict(set)
    for finding in findings:
        cases[finding.code].update(finding.cases)
    codes = sorted(cases, key=lambda code: (code.severity == "note", code.value))
    return [{"code": code.value, "severity": code.severity, "cases": len(cases[code]) or None} for code in codes]
