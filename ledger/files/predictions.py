"""Files of predictions. A forecast is one row, or else a row for each of its quantiles or draws."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import Any

from ledger import cells
from ledger.cells import Cells
from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.kinds import KINDS, Kind
from ledger.errors import InputError
from ledger.files import forecastbench, nested
from ledger.files.dates import Dates, has_times_of_day
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.parts import Parts
from ledger.files.rows import Rows, ids_in
from ledger.files.sheet import has_content
from ledger.files.table import Table, load
from ledger.running.predictions import CheckedPrediction
from ledger.writer.trajectories import id_at

_FOR_ANY_KIND = "prediction"  # the column that serves where a kind's own is missing
_OF_WHOLE_FORECASTS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in (kind.column, *kind.other_forms)))
_OF_PARTS = ("level", "value", "draw")
FIELDS = ("id", *_OF_WHOLE_FORECASTS, *_OF_PARTS, "made_at", "confidence", "rationale", "cites")
_HINT = (
    ', or for options --set probabilities=\'{{"x": {a}, "y": {b}}}\', '
    "or for a row for each quantile --map level=COLUMN --map value=COLUMN, or for each draw --map draw=COLUMN"
)

Forecast = list[int]  # its rows


def read_predictions(source: Input, reading: Reading) -> "Predictions":
    sheet = load(source, reading, FIELDS)
    is_published = forecastbench.recognise(sheet, "forecasts") is not None
    if is_published:
        sheet = forecastbench.forecasts(sheet)
    table = Table(sheet, reading)
    predictions = Predictions(table, skip_unknown=reading.skip_unknown or is_published)
    ids = predictions.rows.ids
    if reading.percent and (given := table.raw("probability")) and all(map(_is_tiny, given)):
        sheet.notes.warn("with --percent, no probability in this file is above 1%.")
    if is_published and not reading.aggregate and len(set(ids)) < len(ids):
        raise InputError(f"{sheet.name} has several forecasts for one question. Pass --aggregate median.")
    return predictions


class Predictions:
    """What a cell means depends on its case, so it is read once that is known.

    A column is not looked at until a case of its kind needs it. A file about other kinds may use its name otherwise.
    """

    def __init__(self, table: Table, *, skip_unknown: bool) -> None:
        self.table = table
        self.rows = Rows(ids_in(table), table.place, skip_unknown, table.sheet.notes)
        if not any(table.has(name) for name in (*_OF_WHOLE_FORECASTS, *_OF_PARTS)):
            table.need("probability", _HINT)
        self.has_cites = table.raw("cites") is not None
        self._reader = Cells(percent=table.reading.percent)
        self._confidences = table.optional("confidence", self._reader.probability, Code.INVALID_VALUE)
        self._rationales = table.optional("rationale", cells.text, Code.INVALID_VALUE)
        self._cites = table.optional("cites", nested.listing, Code.INVALID_VALUE)
        self.made_at = _made_at(table)
        self._columns: dict[Kind, dict[str, list[Any]]] = {}
        self._parts = Parts(table, self.rows.ids)

    def field_of(self, spec: ev.Declared, row: int) -> str:
        """The one that holds a row's values, for a message."""
        columns = self._columns_of(spec)
        filled = [name for name, column in columns.items() if has_content([column[row]])]
        return (filled or list(columns))[-1]

    def _columns_of(self, spec: ev.Declared) -> dict[str, list[Any]]:
        kind = KINDS[spec.kind]
        if kind not in self._columns:
            self._columns[kind] = {name: self.table.need(name) for name in self._fields_for(spec)}
            if kind.has_range:
                self._reader = replace(self._reader, lone_signs=self.table.lone_signs)
        return self._columns[kind]

    def _fields_for(self, spec: ev.Declared) -> list[str]:
        table = self.table
        kind = KINDS[spec.kind]
        if own := [name for name in (kind.column, *kind.other_forms) if table.has(name)]:
            return own
        if kind.has_range and table.has("level"):
            return ["level", "value"]
        if kind.has_range and table.is_asked_for("draw"):  # a column of that name mostly numbers the draws
            return ["draw"]
        if table.has(_FOR_ANY_KIND):
            return [_FOR_ANY_KIND]
        of_other_kinds = [other.column for other in KINDS.values() if table.has(other.column)]
        if not of_other_kinds:
            table.need(kind.column, _HINT)
        problem = f'case "{spec.case}" is {kind.name}, so it needs a column "{kind.column}"'
        raise table.fail(self._row_of(spec), of_other_kinds[0], problem, Code.INVALID_VALUE)

    def _row_of(self, spec: ev.Declared) -> int:
        return next(row for row, name in enumerate(self.rows.ids) if spec.case in (name, id_at(name, spec.cutoff)))

    def forecasts(self, rows: list[int], spec: ev.Declared) -> list[Forecast]:
        """A case's rows, parted into forecasts. Rows that hold one number each belong together by id and time."""
        columns = self._columns_of(spec)
        if "level" not in columns and "draw" not in columns:
            return [[row] for row in rows]
        together = defaultdict(list)
        for row in rows:
            together[self.rows.ids[row], self.made_at[row]].append(row)
        return list(together.values())

    def read(self, forecast: Forecast, spec: ev.Declared) -> list[CheckedPrediction]:
        """There is none if its cells are empty, and several if it has each level several times."""
        columns = self._columns_of(spec)
        kind = KINDS[spec.kind]
        row = forecast[0]
        reader = self._reader
        if "level" in columns:
            reader = Cells()  # --percent has been applied to these levels
            given: list[Any] = self._parts.by_level(forecast, columns["level"], columns["value"])
        elif "draw" in columns:
            given = [{"draws": self._parts.draws(forecast, columns["draw"])}]
        elif kind.other_forms and _FOR_ANY_KIND not in columns:
            given = [{name: column[row] for name, column in columns.items()}]
        else:
            given = [column[row] for column in columns.values()]

        predictions = []
        for cell in given:
            try:
                value = kind.read_prediction(spec, cell, reader)
            except ValueError as error:
                raise self.table.fail(row, self.field_of(spec, row), error, Code.INVALID_VALUE) from None
            if value is not None:
                made_at = self.made_at[row]
                prediction = CheckedPrediction(
                    value, self._confidences[row], self._rationales[row], self._cites[row] or ()
                )
                prediction.made_at = None if made_at is None else made_at.isoformat().replace("+00:00", "Z")
                predictions.append(prediction)
        return predictions


def _made_at(table: Table) -> list[datetime | None]:
    reading = table.reading
    if reading.aggregate != "last" and not table.has("made_at"):
        return [None] * table.size
    if reading.aggregate == "last" or table.is_asked_for("made_at"):
        column = table.need("made_at", ", since --aggregate last goes by it")
        return table.parse("made_at", column, _dates(column, reading, reading.timezone).utc_time)

    # The times only serve a warning now, and programs that know nothing of this column must not fail on it.
    times: list[datetime | None] = [None] * table.size
    problems = []
    try:
        column = table.raw("made_at") or []
        dates = _dates(column, reading, reading.timezone or "UTC")
    except InputError as error:
        problems.append(error)
        column = []
    for row, cell in enumerate(column):
        try:
            times[row] = dates.utc_time(cell)
        except ValueError as error:
            problems.append(table.fail(row, "made_at", error))
    if problems:
        table.sheet.notes.warn(f"nothing checks when some of these predictions were made: {problems[0].message}")
    return times


def _dates(column: list[Any], reading: Reading, zone: str | None) -> Dates:
    return Dates([column], reading.date_order, zone, are_times=zone is not None and has_times_of_day(column))


def _is_tiny(cell: Any) -> bool:
    """Whether it is empty or, as a percentage, at most 1%."""
    try:
        return (cells.number(cell, percent=True) or 0) <= 0.01
    except ValueError:
        return False
