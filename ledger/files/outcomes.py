"""Files of outcomes."""

from functools import cache

from ledger.files import forecastbench
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import GivenOutcome, Outcomes, ids_in
from ledger.files.sheet import plain_name
from ledger.files.table import Table, load
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.scoring.cells import Cells
from ledger.scoring.kinds import KINDS, Kind
from ledger.store.workspace import Workspace

FIELDS = ("id", "outcome", "resolved_on")
# These stand for no outcome, unless the case can take them as one: as an option, or as a custom value.
_ANNULLED = ("annulled", "ambiguous", "cancel", "cancelled", "canceled", "void", "voided", "invalid")
_MISSING = ("nan", "<na>")  # as pandas prints a missing value


def outcomes_in(table: Table, ids: list[str], dates: Dates, hint: str = "") -> Outcomes:
    """The `hint` follows the message about a cell that cannot be read."""
    column = table.need("outcome")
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
            raise table.fail(row, "outcome", problem, Code.INVALID_VALUE) from None

    return Outcomes(table, ids, table.reading.skip_unknown, read)


def holds_the_outcome(table: Table, column: str) -> bool:
    """If no column is taken for the outcome, one of that name counts, though this command was told to ignore it."""
    if sources := table.sources("outcome"):
        return table.belongs_to(column, sources)
    return plain_name(table.title(column) or "") == "outcome"


def read_outcomes(source: Input, reading: Reading, workspace: Workspace) -> Outcomes:
    sheet = load(source, reading, FIELDS)
    due = forecastbench.recognise(sheet, "resolutions")
    if due:
        sheet = forecastbench.outcomes(sheet, workspace, reading.score_unresolved)
    elif reading.score_unresolved:
        raise InputError("--score-unresolved is for ForecastBench's resolution files, and this is not one.")
    table = Table(sheet, reading)
    rows = outcomes_in(table, ids_in(table), Dates([table.raw("resolved_on")], reading.date_order, reading.timezone))
    for filter, left_out in table.filtered:
        if left_out and holds_the_outcome(table, filter.column):
            sheet.notes.warn(f"--{filter.option} picks these rows by their outcome, which can flatter a score.")
    if due:
        rows.skip_unknown = True
        rows.published = True
        if not table.filtered and not table.invalid.count:  # a part of the file does not speak for the whole round
            rows.edition_of = f"{due}/"
    return rows
