"""Files of predictions. A forecast is one row, or else a row for each of its options, quantiles or draws."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from ledger.files import forecastbench, nested
from ledger.files.dates import Dates, has_times_of_day
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.parts import Parts
from ledger.files.rows import Rows, ids_in
from ledger.files.shares import ExportedCells, Rescalings, is_above_one
from ledger.files.sheet import has_content
from ledger.files.table import Table, load
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.scoring import cells
from ledger.scoring.cells import Cells
from ledger.scoring.kinds import KINDS, Kind
from ledger.store.case_ids import id_at
from ledger.store.predictions import CheckedPrediction
from ledger.store.workspace import Workspace

_FOR_ANY_KIND = "prediction"  # the column that serves where a kind's own is missing
_OF_WHOLE_FORECASTS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in (kind.column, *kind.other_forms)))
_OF_PARTS = ("level", "value", "draw")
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
    if reading.skip_invalid and not reading.percent and not reading.odds:
        _require_mostly_probabilities(table)
    if is_published and not reading.aggregate and len(set(ids)) < len(ids):
        raise InputError(f"{sheet.name} has several forecasts for one question. Pass --aggregate median.")
    return predictions


def _require_mostly_probabilities(table: Table) -> None:
    """Or --skip-invalid would skip a file's 75 and 60, and keep its 1 as a certainty."""
    filled = [cell for cell in table.raw("probability") or [] if has_content([cell])]
    if len([cell for cell in filled if is_above_one(cell)]) > len(filled) / 2:
        message = f"most probabilities of {table.sheet.name} are above 1. Pass --percent, or --odds for decimal odds."
        raise InputError(message, Code.INVALID_VALUE)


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
        self.made_at = _made_at(table)  # first, so that a row that is rejected for another cell still has its time
        self._confidences = table.optional(
            "confidence", Cells(percent=table.reading.percent).probability, Code.INVALID_VALUE
        )
        self._rationales = table.optional("rationale", cells.text, Code.INVALID_VALUE)
        self._cites = table.optional("cites", nested.listing, Code.INVALID_VALUE)
        self._columns: dict[Kind, dict[str, list[Any]]] = {}
        self._readers: dict[Kind, Cells] = {}
        self._parts = Parts(table, self.rows.ids)
        self._rejected = {self._forecast_key(row) for row in table.invalid.errors}

    def field_of(self, spec: ev.Declared, row: int) -> str:
        """The one that holds a row's values, for a message."""
        columns = self._columns_of(spec)
        filled = [name for name, column in columns.items() if name != "option" and has_content([column[row]])]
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
        if kind.column == "probability" and self._has_rows_for_yes_and_no():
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
        elif kind.column == "probability" and table.has("probabilities"):
            problem += ". Name the one for yes, as in --map probability=probabilities.Yes"
        raise table.fail(self._row_of(spec), of_other_kinds[0], problem, Code.INVALID_VALUE)

    def _has_rows_for_yes_and_no(self) -> bool:
        """A column that is only named option may hold the forecaster's pick, beside the probability of yes."""
        table = self.table
        if not table.has("option") or not table.has("probability"):
            return False
        if table.is_asked_for("option"):
            return True
        options_of_id = defaultdict(set)
        for name, option in zip(self.rows.ids, table.need("option"), strict=True):
            options_of_id[name].add(str(option).strip().casefold())
        if any(len(options) > 1 for options in options_of_id.values()):
            return True
        if any(not options.isdisjoint(cells.NO) for options in options_of_id.values()):
            table.sheet.notes.warn(
                "each probability was taken as that of yes, even where the option is no. "
                "If it is that option's, pass --map option=option, under a new run name."
            )
        return False

    def _row_of(self, spec: ev.Declared) -> int:
        return next(row for row, name in enumerate(self.rows.ids) if spec.case in (name, id_at(name, spec.cutoff)))

    def _forecast_key(self, row: int) -> tuple[str, datetime | None]:
        return self.rows.ids[row], self.made_at[row]

    def has_a_forecast_in_each_row(self, spec: ev.Declared) -> bool:
        return self._columns_of(spec).keys().isdisjoint(("option", "level", "draw"))

    def forecasts(self, rows: list[int], spec: ev.Declared) -> list[Forecast]:
        """A case's rows, parted into forecasts. Rows that hold one number each belong together by id and time."""
        if self.has_a_forecast_in_each_row(spec):
            return [[row] for row in rows]
        if "option" not in self._columns_of(spec):
            self._require_an_id_in_every_row()
        together = defaultdict(list)
        for row in rows:
            together[self._forecast_key(row)].append(row)
        forecasts = []
        for (name, made_at), forecast in together.items():
            if (name, made_at) in self._rejected or (name, None) in self._rejected:
                error = self.table.fail(forecast[0], "id", "another row of its forecast is invalid")
                self.table.invalid.reject(forecast, error)
            else:
                forecasts.append(forecast)
        return forecasts

    def _require_an_id_in_every_row(self) -> None:
        """A forecast that lacks an option is refused. One that lacks a quantile or a draw would be taken as whole."""
        sheet = self.table.sheet
        if sheet.faults or ("", None) in self._rejected:
            number = sheet.faults[0].number if sheet.faults else sheet.numbers[self.rows.ids.index("")]
            raise InputError(
                f"{sheet.name}, row {number} cannot be read, so it is not known which forecast to skip with it. "
                "Mend or remove that row."
            )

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
        elif "option" in columns and spec.options:
            given = self._parts.by_option(forecast, spec.options, columns["option"], columns["probability"])
        elif "option" in columns:
            return self._parts.chances_of_yes(forecast, columns["option"], columns["probability"], reader)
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
