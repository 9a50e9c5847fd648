"""Correcting and withdrawing revealed outcomes."""

from ledger.files.outcomes import GivenOutcome, Outcomes, read_outcomes
from ledger.kernel import events as ev
from ledger.kernel.errors import LedgerError
from ledger.kernel.state import Case, State
from ledger.kernel.text import count, some
from ledger.results import Result, zero_counts
from ledger.settings.study import CorrectSettings
from ledger.store.case_ids import focus_on_questions
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace


def correct(workspace: Workspace, settings: CorrectSettings) -> Result:
    rows = read_outcomes(settings.outcomes, settings.reading, workspace)
    counts = zero_counts("corrected", "withdrawn", "skipped", "unrevealed")
    corrected = []
    withdrawn = []
    scope = Scope(cases=rows.ids, every_case=rows.edition_of is not None)
    with Session(workspace) as session, session.locked(), session.writing(focus_on_questions(session, scope)) as tx:
        tx.require(ev.Corrected)
        wanted = list(rows.of_known_cases(session, counts))
        wanted += [(0, case, GivenOutcome(None, None)) for case in _dropped_from_edition(tx.state, rows)]
        for row, case, given in wanted:
            if case.is_revealed:
                latest = case.outcomes[-1]
                if given.agrees_with(latest.value, latest.resolved_on):
                    counts["skipped"] += 1
                    continue
            elif given.value is None:
                continue
            elif rows.published:  # in any other file, a new outcome is a mistake, which the rules refuse
                counts["unrevealed"] += 1
                continue
            try:
                tx.add(
                    ev.Corrected(
                        case=case.id, reason=settings.reason, outcome=given.value, resolved_on=_day(case, given)
                    )
                )
            except LedgerError as error:
                raise error.at(rows.table.place(row, "id")) from None
            if given.value is None:
                withdrawn.append(case.id)
            else:
                corrected.append(case.id)

    counts["corrected"] = len(corrected)
    counts["withdrawn"] = len(withdrawn)
    notes = session.notes
    if withdrawn:
        notes.info(f"Withdrew the outcomes that the file no longer gives: {some(withdrawn)}.")
    if counts["unrevealed"]:
        notes.info(f"Left {count(counts['unrevealed'], 'new outcome')} for `ledger reveal FILE`, after the last run.")
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'outcome')} that the record already has.")
    return Result(counts, cases={"corrected": corrected, "withdrawn": withdrawn}, notes=notes.texts())


def _dropped_from_edition(state: State, rows: Outcomes) -> list[Case]:
    """The revealed cases that a benchmark's file speaks for, and no longer lists."""
    if rows.edition_of is None:
        return []
    listed = set(rows.ids)
    of_edition = [case for case in state.cases.values() if case.id.startswith(rows.edition_of)]
    return [case for case in of_edition if case.is_revealed and case.id not in listed]


def _day(case: Case, given: GivenOutcome) -> str | None:
    """A corrected outcome keeps its day, unless the row gives another."""
    if given.resolved_on is None and given.value is not None and case.is_revealed:
        return case.outcomes[-1].resolved_on
    return given.resolved_on
