"""Files of outcomes."""

from functools import cache

from ledger.cells import Cells
from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.kinds import KINDS, Kind
from ledger.errors import InputError
from ledger.files import forecastbench
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import GivenOutcome, Outcomes, ids_in
from ledger.files.table import Table, load

FIELDS = ("id", "outcome", "resolved_on")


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
            raise table.fail(row, "outcome", f"{error}. {hint}".strip(), Code.INVALID_VALUE) from None

    return Outcomes(ids, table.place, table.reading.skip_unknown, table.sheet.notes, read)


def read_outcomes(source: Input, reading: Reading) -> Outcomes:
    sheet = load(source, reading, FIELDS)
    due = forecastbench.recognise(sheet, "resolutions")
    if due:
        sheet = forecastbench.outcomes(sheet, reading.score_unresolved)
    elif reading.score_unresolved:
        raise InputError("--score-unresolved is for ForecastBench's resolution files, and this is not one.")
    table = Table(sheet, reading)
    rows = outcomes_in(table, ids_in(table), Dates([table.raw("resolved_on")], reading.date_order, reading.timezone))
    if due:
        rows.skip_unknown = True
        rows.published = True
        if not reading.where:  # a part of the file does not speak for the whole round
            rows.edition_of = f"{due}/"
    return rows
