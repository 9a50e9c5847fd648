"""Files of outcomes, and the outcome column of a file of cases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ledger.files import forecastbench
from ledger.files.dates import Dates
from ledger.files.ids import CaseRows, duplicate_id_error, read_ids
from ledger.files.loading import load_sheet
from ledger.files.sheet import normalize_name
from ledger.files.table import Table
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case
from ledger.scoring.cells import Cells
from ledger.scoring.kinds import KINDS, Kind
from ledger.settings.files import Reading
from ledger.settings.model import Input
from ledger.store.session import Session
from ledger.store.workspace import Workspace

FIELDS = ("id", "outcome", "resolved_on")
# These stand for no outcome, unless the case can take them as one: as an option, or as a custom value.
_ANNULLED = ("annulled", "ambiguous", "cancel", "cancelled", "canceled", "void", "voided", "invalid")
_MISSING = ("nan", "<na>")  # as pandas prints a missing value


class GivenOutcome(NamedTuple):
    """An outcome as a file gives it."""

    value: Any  # None for an empty cell, or an annulled question
    resolved_on: str | None
    is_annulled: bool = False

    def agrees_with(self, value: Any, resolved_on: str | None) -> bool:
        """Return whether it matches a recorded outcome. A row with no `resolved_on` does not dispute that day."""
        return self.value == value and self.resolved_on in (None, resolved_on)


@dataclass
class Outcomes(CaseRows):
    """The outcomes of a file. What a cell means depends on its case's kind, so `read` parses it once that is known."""

    read: Callable[[int, ev.Declared], GivenOutcome]
    edition_of: str | None = None  # the file covers every case whose id starts with this
    published: bool = False  # a benchmark's file, which also has outcomes that are new

    def of_rows(self, rows: list[int], spec: ev.Declared) -> GivenOutcome | None:
        """Return the one outcome that a case's rows give, or None if they are rejected."""
        try:
            outcome = self.read(rows[0], spec)
            for row in rows[1:]:
                other = self.read(row, spec)
                if (other.value, other.resolved_on) != (outcome.value, outcome.resolved_on):
                    raise duplicate_id_error(self.table, spec.case, (rows[0], row), "outcome", Code.OUTCOME_REPLACED)
        except InputError as error:
            self.table.invalid.reject(rows, error)
            return None
        return outcome

    def of_known_cases(self, session: Session, counts: dict[str, int]) -> Iterator[tuple[int, Case, GivenOutcome]]:
        """Yield the first row, the case and the outcome of each declared case. Then add to the counts and notes."""
        rows_of_case, unknown = self.by_case(session)
        for case, rows in rows_of_case.items():
            if outcome := self.of_rows(rows, case.spec):
                yield rows[0], case, outcome
        self.report(unknown, counts, session.notes)


def read_outcomes(source: Input, reading: Reading, workspace: Workspace) -> Outcomes:
    def check(part: Table) -> None:
        outcomes = _outcomes_in(part)
        with outcomes.looked_up(workspace) as session:
            rows_of_case, _ = outcomes.by_case(session)
        for case, rows in rows_of_case.items():
            outcomes.of_rows(rows, case.spec)

    sheet = load_sheet(source, reading, FIELDS, check)
    due = forecastbench.recognise(sheet, "resolutions")
    if due:
        sheet = forecastbench.outcomes(sheet, workspace, reading.score_unresolved)
    elif reading.score_unresolved:
        raise InputError("--score-unresolved is for ForecastBench's resolution files, and this is not one.")
    table = Table(sheet, reading)
    rows = _outcomes_in(table)
    for filter, left_out in table.filtered:
        if left_out and is_outcome_column(table, filter.column):
            sheet.notes.warn(f"--{filter.option} picks these rows by their outcome, which can flatter a score.")
    if due:
        rows.skip_unknown = True
        rows.published = True
        if not table.filtered and not table.invalid.count:  # a part of the file does not cover the whole round
            rows.edition_of = f"{due}/"
    return rows


def _outcomes_in(table: Table) -> Outcomes:
    dates = Dates([table.raw("resolved_on")], table.reading.date_order, table.reading.timezone)
    return parse_outcomes(table, read_ids(table), dates)


def parse_outcomes(table: Table, ids: list[str], dates: Dates, hint: str = "") -> Outcomes:
    """Return a table's outcomes. The `hint` is added to the message about a cell that cannot be read."""
    column = table.require("outcome")
    days = table.optional("resolved_on", dates.day)

    @cache
    def reader(kind: Kind) -> Cells:
        return Cells(lone_signs=table.lone_signs_of("outcome")) if kind.has_range else Cells()

    def read(row: int, spec: ev.Declared) -> GivenOutcome:
        kind = KINDS[spec.kind]
        try:
            return GivenOutcome(kind.read_outcome(spec, column[row], reader(kind)), days[row])
        except ValueError as error:
            word = str(column[row]).strip().casefold()
            if word in _MISSING or word in _ANNULLED:
                return GivenOutcome(None, days[row], is_annulled=word in _ANNULLED)
            problem = f"{error}. {hint}" if hint else error
            raise table.error(row, "outcome", problem, Code.INVALID_VALUE) from None

    return Outcomes(table, ids, table.reading.skip_unknown, read)


def is_outcome_column(table: Table, column: str) -> bool:
    """Return whether a column holds outcomes.

    If the field has no column, one that is named "outcome" counts, even though the command was told to ignore it.

    Outcomes under any other name go unnoticed, so an auditor has to read the names of the filtered columns.
    """
    if sources := table.sources("outcome"):
        return table.belongs_to(column, sources)
    return normalize_name(table.title(column) or "") == "outcome"
