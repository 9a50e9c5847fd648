"""The cases of a file that `declare` leaves out: those that are due too late, and those that would overlap.

Only a case's `resolves`, delay, group and split decide, and never its outcome.
"""

from dataclasses import dataclass

from ledger.checks.leaks import days_separate_outcomes
from ledger.files.cases import Cases
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case, State, group_name, is_known_after, role_of
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.settings.study import DeclareSettings


@dataclass(frozen=True)
class Excluded:
    ids: dict[str, list[str]]  # for each option that was given, under the name that a result has for them
    declared_earlier: list[Case]  # those that --due-by leaves out, but that the ledger has already


def exclude(cases: Cases, settings: DeclareSettings, state: State, notes: Notes) -> Excluded:
    """Take those cases out of `cases`. The state must have the file's cases and groups in its scope."""
    ids = {}
    declared_earlier = []
    reasons = []
    # The day goes first: it does not depend on the ledger, so a repeat counts each row under the same option.
    if settings.due_by is not None:
        day = str(settings.due_by)
        rows = [row for row, spec in cases.specs.items() if is_known_after(spec, day)]
        if rows:
            _require_scheduled_days(cases)
        later = ids["due_later"] = cases.leave_out(rows, "due-by", "resolves")
        if later:
            reasons.append(f"--due-by left out {count(len(later), 'case')} scheduled after {day}.")
        known = [state.cases[name] for name in later if name in state.cases]
        declared_earlier = [case for case in known if is_known_after(case.spec, day)]
    if settings.skip_overlap:
        overlapping = ids["overlapping"] = cases.leave_out(_overlapping_rows(cases, state), "skip-overlap", "group")
        if overlapping:
            reasons.append(
                f"--skip-overlap left out {count(len(overlapping), 'case')} whose group is in a split of another "
                f"role: {some(overlapping, 3)}."
            )

    if reasons and not cases.specs:
        advice = "Check the file and --split." if settings.due_by is None else "Give a later --due-by, or another file."
        raise InputError(f"no case of {cases.table.sheet.name} is left to declare. {' '.join(reasons)} {advice}")
    for reason in reasons:
        notes.info(reason)
    if staying := [case.id for case in declared_earlier if not case.is_voided]:
        notes.info(
            f"--due-by takes nothing out of the ledger, which keeps {count(len(staying), 'such case')} declared "
            f"earlier: {some(staying, 3)}."
        )
    return Excluded(ids, declared_earlier)


def _require_scheduled_days(cases: Cases) -> None:
    """The cases that stay would have one outcome, and no later check could tell why. The cells are taken as text.

    Only an exact pattern in the file's own outcomes shows. In any other file, `resolves` is taken on trust.
    """
    cells = cases.table.raw("outcome") if cases.has_outcomes else None
    if cells is None:
        return
    words = {row: str(cells[row]).strip().casefold() for row in cases.specs if cells[row] is not None}
    if days_separate_outcomes((cases.specs[row], word) for row, word in words.items() if word):
        raise InputError(
            f"in {cases.table.sheet.name}, `resolves` gives the outcome away, so --due-by would choose cases by their "
            "outcome. Give `resolves` the day that was scheduled beforehand, and `resolved_on` the actual one."
        )


def _overlapping_rows(cases: Cases, state: State) -> list[int]:
    """A group has the role of its first case: in the ledger, or else in the file. That role never changes."""
    roles = {name: group.role for name, group in state.groups.items()}
    rows = []
    for row, spec in cases.specs.items():
        role = role_of(spec.split)
        if roles.setdefault(group_name(spec), role) != role:
            rows.append(row)
    return rows
