"""The caveats of one leaderboard. Checks look at whole splits, but each kind of case has a score of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ledger.checks.ranges import scaling
from ledger.checks.registry import all_checks, run_checks
from ledger.checks.selection import CheckContext, Selection, select_cited
from ledger.checks.weights import repeated_questions
from ledger.kernel.codes import CheckCode
from ledger.kernel.errors import Finding
from ledger.kernel.state import Case, Split
from ledger.scoring.kinds import Kind
from ledger.views.report.boards import DrawnBoard
from ledger.views.sentence import caveats_of


@dataclass(frozen=True, kw_only=True)
class _SelectionOfOneKind(Selection):
    kind: Kind

    def cases_of(self, splits: Sequence[Split]) -> list[Case]:
        return [case for case in super().cases_of(splits) if case.kind is self.kind]


def caveats_on_the_best(context: CheckContext, board: DrawnBoard) -> list[Finding]:
    """Return what `caveats_of` finds for the board's first run, less what concerns only other kinds of case."""
    runs = [board.rows[0].run]
    if not board.has_other_kinds:
        return caveats_of(context, runs)
    selection = _SelectionOfOneKind(**vars(select_cited(context, runs)), kind=board.kind)
    of_other_kinds = {case.id for split in board.splits for case in split.cases if case.kind is not board.kind}
    caveats = []
    # Not every check takes its cases from `cases_of`, so the findings are narrowed too.
    for finding in run_checks(selection, [each for each in all_checks() if each.clause is not None]):
        if not finding.cases:
            if _can_concern(finding, board):
                caveats.append(finding)
        elif isinstance(finding.code, CheckCode) and finding.code.is_a_leak:  # it counts anywhere in its splits
            caveats.append(finding)
        elif its_cases := [name for name in finding.cases if name not in of_other_kinds]:
            caveats.append(replace(finding, cases=its_cases))
    return caveats


def _can_concern(finding: Finding, board: DrawnBoard) -> bool:
    """Judge a finding that names no cases. All but two of those are about a run or the study as a whole."""
    if finding.code is scaling.code:
        return board.kind.has_range
    if finding.code is repeated_questions.code:
        groups = [(case.split, case.group) for case in board.cases if case.counted_outcome() is not None]
        return len(set(groups)) < len(groups)
    return True
