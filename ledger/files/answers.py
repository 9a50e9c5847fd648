"""Files of outcomes and of predictions."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean, median
from typing import Any

from ledger import cells
from ledger.cells import Cells
from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.kinds import KINDS
from ledger.errors import InputError
from ledger.files import forecastbench, nested
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import GivenOutcome, Outcomes, Predictions, Rows
from ledger.files.table import Table, load
from ledger.running.predictions import CheckedPrediction

_FOR_ANY_KIND = "prediction"  # the column that serves where a kind's own is missing
_PREDICTION_COLUMNS = tuple(dict.fromkeys([*(kind.column for kind in KINDS.values()), _FOR_ANY_KIND]))
OUTCOME_FIELDS = ("id", "outcome", "resolved_on")
PREDICTION_FIELDS = ("id", *_PREDICTION_COLUMNS, "confidence", "rationale", "cites")
_MIDDLES: dict[str, Callable[[list[float]], float]] = {"median": median, "mean": fmean}


def _ids(table: Table) -> list[str]:
    return table.filled("id", table.parse("id", table.need("id", ' or --set id="{a}-{b}"'), cells.label))


def outcomes_in(table: Table, ids: list[str], dates: Dates) -> Outcomes:
    column = table.need("outcome")
    days = table.optional("resolved_on", dates.day)
    reader = Cells()

    def read(row: int, spec: ev.Declared) -> GivenOutcome:
        try:
            return GivenOutcome(KINDS[spec.kind].read_outcome(spec, column[row], reader), days[row])
        except ValueError as error:
            raise table.fail(row, "outcome", error, Code.INVALID_VALUE) from None

    return Rows(ids, read, table.place, "outcome", table.reading.skip_unknown)


def read_outcomes(source: Input, reading: Reading) -> Outcomes:
    sheet = load(source, reading, OUTCOME_FIELDS)
    due = forecastbench.recognise(sheet, "resolutions")
    if due:
        sheet = forecastbench.outcomes(sheet, reading.score_unresolved)
    elif reading.score_unresolved:
        raise InputError("--score-unresolved is for ForecastBench's resolution files, and this is not one.")
    table = Table(sheet, reading)
    rows = outcomes_in(table, _ids(table), Dates([table.raw("resolved_on")], reading.date_order, reading.timezone))
    rows.notes = sheet.notes
    if due:
        rows.skip_unknown = True
        rows.published = True
        if not reading.where:  # a part of the file does not speak for the whole round
            rows.edition_of = f"{due}/"
    return rows


def read_predictions(source: Input, reading: Reading) -> Predictions:
    sheet = load(source, reading, PREDICTION_FIELDS)
    is_published = forecastbench.recognise(sheet, "forecasts") is not None
    if is_published:
        sheet = forecastbench.forecasts(sheet)
    table = Table(sheet, reading)
    ids = _ids(table)
    columns = _PredictionColumns(table)
    if reading.percent and "probability" in columns.given and all(map(_is_tiny, columns.given["probability"])):
        sheet.notes.warn("with --percent, no probability in this file is above 1%.")
    if is_published and not reading.aggregate and len(set(ids)) < len(ids):
        raise InputError(f"{sheet.name} has several forecasts for one question. Pass --aggregate median.")
    rows = Rows(
        ids,
        columns.read,
        table.place,
        columns.first,
        skip_unknown=reading.skip_unknown or is_published,
        cites=table.raw("cites") is not None,
        notes=sheet.notes,
    )
    return _aggregated(rows, reading.aggregate) if reading.aggregate else rows


class _PredictionColumns:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.reader = Cells(percent=table.reading.percent)
        self.given = {name: column for name in _PREDICTION_COLUMNS if (column := table.raw(name))}
        if not self.given:
            table.need("probability", ', or for options --set probabilities=\'{{"x": {a}, "y": {b}}}\'')
        self.first = next(iter(self.given))
        self.confidences = table.optional("confidence", self.reader.probability, Code.INVALID_VALUE)
        self.rationales = table.optional("rationale", cells.text, Code.INVALID_VALUE)
        self.cites = table.optional("cites", nested.listing, Code.INVALID_VALUE)

    def read(self, row: int, spec: ev.Declared) -> CheckedPrediction | None:
        kind = KINDS[spec.kind]
        name = kind.column if kind.column in self.given else _FOR_ANY_KIND
        if name not in self.given:
            problem = f'case "{spec.case}" is {kind.name}, so it needs a column "{kind.column}"'
            raise self.table.fail(row, self.first, problem, Code.INVALID_VALUE)
        try:
            value = kind.read_prediction(spec, self.given[name][row], self.reader)
        except ValueError as error:
            raise self.table.fail(row, name, error, Code.INVALID_VALUE) from None
        if value is None:
            return None
        return CheckedPrediction(value, self.confidences[row], self.rationales[row], self.cites[row] or ())


def _is_tiny(cell: Any) -> bool:
    """Whether it is empty or, as a percentage, at most 1%."""
    try:
        return (cells.number(cell, percent=True) or 0) <= 0.01
    except ValueError:
        return False


def _aggregated(rows: Predictions, how: str) -> Predictions:
    """One prediction for each case, from all its rows."""
    if how not in _MIDDLES:
        raise InputError("aggregate is median or mean.")
    rows_of_case = defaultdict(list)
    for row, name in enumerate(rows.ids):
        rows_of_case[name].append(row)
    ids = list(rows_of_case)

    def place(at: int, field: str) -> str:
        return rows.place(rows_of_case[ids[at]][0], field)

    def read(at: int, spec: ev.Declared) -> CheckedPrediction | None:
        predictions = [rows.read(row, spec) for row in rows_of_case[ids[at]]]
        values = [prediction.value for prediction in predictions if prediction is not None]
        if not values:
            return None
        middle = KINDS[spec.kind].aggregate(spec, values, _MIDDLES[how])
        if middle is None:
            raise InputError(f"these predictions have no {how}. Drop --aggregate.").at(place(at, rows.field))
        return CheckedPrediction(middle, meta={"aggregate": how, "of": len(values)})

    return Rows(ids, read, place, rows.field, rows.skip_unknown, notes=rows.notes)
