"""Files of predictions. A forecast is one row, or else a row for each of its options, quantiles or draws."""

from collections import defaultdict
from datetime import datetime
from functools import cached_property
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
from ledger.files.shares import ExportedCells, Rescalings
from ledger.files.sheet import has_content
from ledger.files.table import Table, load
from ledger.running.predictions import CheckedPrediction
from ledger.writer.trajectories import id_at
from ledger.writer.workspace import Workspace

_FOR_ANY_KIND = "prediction"  # the column that serves where a kind's own is missing
_OF_WHOLE_FORECASTS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in (kind.column, *kind.other_forms)))
_OF_PARTS = ("level", "value", "draw")
_YES_OR_NO = ("yes", "no")
FIELDS = ("id", *_OF_WHOLE_FORECASTS, *_OF_PARTS, "option", "made_at", "confidence", "rationale", "cites")
_HINT = (
    ", or for options --set probabilities='[{a}, {b}]', "
    "or for a row for each option --map option=COLUMN --map probability=COLUMN, "
    "or for each quantile --map level=COLUMN --map value=COLUMN, or for each draw --map draw=COLUMN"
)

Forecast = list[int]  # its rows


def read_predictions(source: Input, reading: Reading, workspace: Workspace) -> "Predictions":
    if reading.odds and reading.percent:
        raise InputError("numbers are either odds or percentages. Drop --odds or --percent.")
    sheet = load(source, reading, FIELDS)
    is_published = forecastbench.recognise(sheet, "forecasts") is not None
    if is_published:
        sheet = forecastbench.forecasts(sheet, workspace)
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
        self.rows = Rows(table, ids_in(table), skip_unknown)
        if not any(table.has(name) for name in (*_OF_WHOLE_FORECASTS, *_OF_PARTS)):
            table.need("probability", _HINT)
        self.has_cites = table.raw("cites") is not None
        self.rescalings = Rescalings()
        self._confidences = table.optional(
            "confidence", Cells(percent=table.reading.percent).probability, Code.INVALID_VALUE
        )
        self._rationales = table.optional("rationale", cells.text, Code.INVALID_VALUE)
        self._cites = table.optional("cites", nested.listing, Code.INVALID_VALUE)
        self.made_at = _made_at(table)
        self._columns: dict[Kind, dict[str, list[Any]]] = {}
        self._readers: dict[Kind, Cells] = {}
        self._parts = Parts(table, self.rows.ids)
        self._rejected = {self._forecast_key(row) for row in table.invalid.errors}

    def field_of(self, spec: ev.Declared, row: int) -> str:
        """The one that holds a row's values, for a message."""
        columns = self._columns_of(spec)
        filled = [name for name, column in columns.items() if has_content([column[row]])]
        return (filled or list(columns))[-1]

    def _columns_of(self, spec: ev.Declared) -> dict[str, list[Any]]:
        kind = KINDS[spec.kind]
        if kind not in self._columns:
            self._columns[kind] = {name: self.table.need(name) for name in self._fields_for(spec)}
            self._readers[kind] = self._reader_for(kind)
        return self._columns[kind]

    def _reader_for(self, kind: Kind) -> Cells:
        reading = self.table.reading
        if kind.has_range:
            return Cells(percent=reading.percent, lone_signs=self.table.lone_signs)
        return ExportedCells(
            percent=reading.percent,
            lone_signs=self.table.lone_signs if reading.odds else cells.PLAINLY,
            odds=reading.odds,
            rescale=reading.rescale,
            rescalings=self.rescalings,
        )

    def _fields_for(self, spec: ev.Declared) -> list[str]:
        table = self.table
        kind = KINDS[spec.kind]
        has_a_row_for_each_option = len(spec.options) > 0 and table.has("option") and table.has("probability")
        if has_a_row_for_each_option and table.is_asked_for("option"):
            return ["option", "probability"]
        if own := [name for name in (kind.column, *kind.other_forms) if table.has(name)]:
            return own
        if kind.has_range and table.has("level"):
            return ["level", "value"]
        if kind.has_range and table.is_asked_for("draw"):  # a column of that name mostly numbers the draws
            if table.reading.aggregate in ("median", "mean"):
                raise InputError("a case's draws are all one forecast, so there are none to combine. Drop --aggregate.")
            return ["draw"]
        if table.has(_FOR_ANY_KIND):
            return [_FOR_ANY_KIND]
        if has_a_row_for_each_option:
            return ["option", "probability"]
        of_other_kinds = [other.column for other in KINDS.values() if table.has(other.column)]
        if not of_other_kinds:
            table.need(kind.column, _HINT)
        problem = f'case "{spec.case}" is {kind.name}, so it needs a column "{kind.column}"'
        if spec.options:
            problem += ", or a row for each option, with --map option=COLUMN"
        raise table.fail(self._row_of(spec), of_other_kinds[0], problem, Code.INVALID_VALUE)

    def _row_of(self, spec: ev.Declared) -> int:
        return next(row for row, name in enumerate(self.rows.ids) if spec.case in (name, id_at(name, spec.cutoff)))

    def _forecast_key(self, row: int) -> tuple[str, datetime | None]:
        return self.rows.ids[row], self.made_at[row]

    def forecasts(self, rows: list[int], spec: ev.Declared) -> list[Forecast]:
        """A case's rows, parted into forecasts. Rows that hold one number each belong together by id and time."""
        columns = self._columns_of(spec)
        if columns.keys().isdisjoint(("option", "level", "draw")) and not self._has_both_answers(rows, spec):
            return [[row] for row in rows]
        together = defaultdict(list)
        for row in rows:
            together[self._forecast_key(row)].append(row)
        for key in together.keys() & self._rejected:
            spoilt = together.pop(key)
            self.table.invalid.reject(
                spoilt, self.table.fail(spoilt[0], "id", "another row of its forecast is invalid")
            )
        return list(together.values())

    @cached_property
    def _options(self) -> list[Any]:
        return self.table.need("option")

    def _has_both_answers(self, rows: list[int], spec: ev.Declared) -> bool:
        """Whether a binary case has rows for the options yes and no, as it does among cases with more options."""
        if len(rows) < 2 or "probability" not in self._columns_of(spec) or spec.options or not self.table.has("option"):
            return False
        return {str(self._options[row]).strip().casefold() for row in rows} == set(_YES_OR_NO)

    def read(self, forecast: Forecast, spec: ev.Declared) -> list[CheckedPrediction]:
        """There is none if its cells are empty or it is rejected, and several if it has each part several times."""
        row = forecast[0]
        try:
            values = self._values(forecast, spec)
        except ValueError as error:
            self.table.invalid.reject(
                forecast, self.table.fail(row, self.field_of(spec, row), error, Code.INVALID_VALUE)
            )
            return []
        except InputError as error:
            self.table.invalid.reject(forecast, error)
            return []

        predictions = []
        made_at = self.made_at[row]
        for value in values:
            if value is not None:
                prediction = CheckedPrediction(
                    value, self._confidences[row], self._rationales[row], self._cites[row] or ()
                )
                prediction.made_at = None if made_at is None else made_at.isoformat().replace("+00:00", "Z")
                predictions.append(prediction)
        return predictions

    def _values(self, forecast: Forecast, spec: ev.Declared) -> list[Any]:
        columns = self._columns_of(spec)
        kind = KINDS[spec.kind]
        reader = self._readers[kind]
        row = forecast[0]
        given: list[Any]
        if "level" in columns:
            reader = Cells()  # --percent has been applied to these levels
            given = self._parts.by_level(forecast, columns["level"], columns["value"])
        elif "draw" in columns:
            given = [{"draws": self._parts.draws(forecast, columns["draw"])}]
        elif "option" in columns:
            given = self._parts.by_option(forecast, spec.options, columns["option"], columns["probability"])
        elif len(forecast) > 1:
            pairs = self._parts.by_option(forecast, _YES_OR_NO, self._options, columns["probability"])
            return [(reader.shares(pair, _YES_OR_NO) or {}).get("yes") for pair in pairs]
        elif kind.other_forms and _FOR_ANY_KIND not in columns:
            given = [{name: nested.unpacked(reader.structure(column[row])) for name, column in columns.items()}]
        elif spec.options or kind.has_range:
            given = [nested.unpacked(reader.structure(column[row])) for column in columns.values()]
        else:
            given = [column[row] for column in columns.values()]
        return [kind.read_prediction(spec, cell, reader) for cell in given]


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
