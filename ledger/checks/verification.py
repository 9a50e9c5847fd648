"""The checks, in the form in which they are passed to the trusted code."""

from dataclasses import dataclass

from ledger.checks.registry import all_checks, run_checks
from ledger.checks.selection import CheckContext, Selection, select_cited
from ledger.checks.storage import StorageScan
from ledger.verdict.pooling import PooledRun
from ledger.verdict.subject import Subject, subject_of
from ledger.verdict.verifier import CheckInputs, CheckResults


@dataclass
class RegisteredChecks:
    """Implements `verifier.Checks`."""

    storage: StorageScan | None = None  # an audit has one observe the replay, and wants every run's warnings

    def codes(self) -> list[str]:
        return [each.code.value for each in all_checks() if each.code.severity != "error"]

    def run(self, inputs: CheckInputs) -> CheckResults:
        state = inputs.state
        context = CheckContext(
            state,
            due_by=inputs.due_by,
            times=inputs.times,
            reproductions=inputs.reproductions,
            is_reproduced=inputs.is_reproduced,
            storage=self.storage,
        )
        notes = run_checks(_select(context, inputs.subject), [each for each in all_checks() if each.is_note])
        checks = [each for each in all_checks() if not each.is_note]
        whole_ledger = _select(context, subject_of(state, None, None))
        if inputs.judged is None:
            return CheckResults(run_checks(whole_ledger, checks) + notes)
        judged = select_cited(
            context, [PooledRun(state.runs[inputs.judged.name], inputs.judged.parts, inputs.judged.where)]
        )
        others = [] if self.storage is None else run_checks(whole_ledger, checks)
        return CheckResults(run_checks(judged, checks) + notes, others)


def _select(context: CheckContext, subject: Subject) -> Selection:
    return Selection(context=context, splits=subject.splits, runs=subject.runs, tag=context.state.plan.average_over)
