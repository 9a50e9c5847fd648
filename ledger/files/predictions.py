"""Files of predictions.

`Predictions` groups a case's rows into forecasts and parses them. A forecast is one row, or else a row for each of its
options, quantiles or draws. `Aggregator` then makes the case's one prediction from all its forecasts.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from statistics import fmean, median
from typing import Any, NamedTuple

from ledger.files import cleanup, forecastbench
from ledger.files.dates import Dates, has_times_of_day
from ledger.files.forecasts import MultiRowForecasts, ProbabilityCells, Rescalings, is_above_one
from ledger.files.ids import CaseRows, duplicate_id_error, read_ids
from ledger.files.sheet import has_content
from ledger.files.table import REPORT_FIELDS, Table, load_sheet
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import is_late
from ledger.scoring import cells
from ledger.scoring.cells import Cells
from ledger.scoring.kinds import KINDS, Kind
from ledger.settings.files import Reading
from ledger.settings.model import Input
from ledger.store.case_ids import id_at
from ledger.store.predictions import CheckedPrediction
from ledger.store.workspace import Workspace

_GENERIC_FIELD = "prediction"  # the column that serves where a kind's own is missing
_WHOLE_FORECAST_FIELDS = tuple(
    dict.fromkeys(name for kind in KINDS.values() for name in (kind.column, *kind.other_forms))
)
_PART_FIELDS = ("level", "value", "draw")
_OPTIONAL_FIELDS = ("option", "made_at", "confidence", "rationale", "cites", *REPORT_FIELDS)
FIELDS = ("id", *_WHOLE_FORECAST_FIELDS, *_PART_FIELDS, *_OPTIONAL_FIELDS)
_HINT = (
    ", or for options --set probabilities='[{a}, {b}]', "
    "or for a row for each option --map option=COLUMN --map probability=COLUMN, "
    "or for each quantile --map level=COLUMN --map value=COLUMN, or for each draw --map draw=COLUMN"
)
_AVERAGES: dict[str, Callable[[list[float]], float]] = {"median": median, "mean": fmean}

Forecast = list[int]  # its rows


def read_predictions(source: Input, reading: Reading, workspace: Workspace) -> "Predictions":
    if reading.odds and reading.percent:
        raise InputError("numbers are either odds or percentages. Drop --odds or --percent.")
    sheet = load_sheet(source, reading, FIELDS)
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
    """Refuse a file of percentages, of which --skip-invalid would skip 75 and 60, and keep 1 as a certainty."""
    filled = [cell for cell in table.raw("probability") or [] if has_content([cell])]
    if len([cell for cell in filled if is_above_one(cell)]) > len(filled) / 2:
        message = f"most probabilities of {table.sheet.name} are above 1. Pass --percent, or --odds for decimal odds."
        raise InputError(message, Code.INVALID_VALUE)


class Predictions:
    """The forecasts of a file. What a cell means depends on its case's kind, so it is parsed once that is known.

    A column is not looked at until a case of its kind needs it. A file about other kinds may use its name otherwise.
    """

    def __init__(self, table: Table, *, skip_unknown: bool) -> None:
        self.table = table
        self.rows = CaseRows(table, read_ids(table), skip_unknown)
        if not any(table.has(name) for name in (*_WHOLE_FORECAST_FIELDS, *_PART_FIELDS)):
            table.require("probability", _HINT)
        self.has_cites = table.raw("cites") is not None
        self.rescalings = Rescalings()
        self.made_at = _parse_made_at(
            table
        )  # first, so that a row that is rejected for another cell still has its time
        self._confidences = table.optional(
            "confidence", Cells(percent=table.reading.percent).probability, Code.INVALID_VALUE
        )
        self._rationales = table.optional("rationale", cells.text, Code.INVALID_VALUE)
        self._cites = table.optional("cites", cleanup.string_list, Code.INVALID_VALUE)
        self.empty_rows: set[int] = set()  # of the forecasts that were read, and held no prediction
        self._columns: dict[Kind, dict[str, list[Any]]] = {}
        self._readers: dict[Kind, Cells] = {}
        self._multi_row = MultiRowForecasts(table, self.rows.ids)
        self._rejected = {self._forecast_key(row) for row in table.invalid.errors}

    def field_of(self, spec: ev.Declared, row: int) -> str:
        """Return the field that holds a row's values, for a message."""
        columns = self._columns_of(spec)
        filled = [name for name, column in columns.items() if name != "option" and has_content([column[row]])]
        return (filled or list(columns))[-1]

    def _columns_of(self, spec: ev.Declared) -> dict[str, list[Any]]:
        kind = KINDS[spec.kind]
        if kind not in self._columns:
            self._columns[kind] = {name: self.table.require(name) for name in self._fields_for(spec)}
            self._readers[kind] = self._reader_for(kind)
        return self._columns[kind]

    def _reader_for(self, kind: Kind) -> Cells:
        reading = self.table.reading
        if kind.has_range:
            return Cells(percent=reading.percent, lone_signs=self.table.lone_signs)
        return ProbabilityCells(
            percent=reading.percent,
            lone_signs=self.table.lone_signs if reading.odds else cells.DEFAULT_LONE_SIGNS,
            odds=reading.odds,
            rescale=reading.rescale,
            rescalings=self.rescalings,
        )

    def _fields_for(self, spec: ev.Declared) -> list[str]:
        """Return the fields from which forecasts for this kind of case are read."""
        table = self.table
        kind = KINDS[spec.kind]
        has_a_row_for_each_option = len(spec.options) > 0 and table.has("option") and table.has("probability")
        if has_a_row_for_each_option and table.is_explicit("option"):
            return ["option", "probability"]
        if kind.column == "probability" and self._has_rows_for_yes_and_no():
            return ["option", "probability"]
        if own := [name for name in (kind.column, *kind.other_forms) if table.has(name)]:
            return own
        if kind.has_range and table.has("level"):
            return ["level", "value"]
        if kind.has_range and table.is_explicit("draw"):  # a column of that name mostly numbers the draws
            if table.reading.aggregate in ("median", "mean"):
                raise InputError("a case's draws are all one forecast, so there are none to combine. Drop --aggregate.")
            return ["draw"]
        if table.has(_GENERIC_FIELD):
            return [_GENERIC_FIELD]
        if has_a_row_for_each_option:
            return ["option", "probability"]
        of_other_kinds = [other.column for other in KINDS.values() if table.has(other.column)]
        if not of_other_kinds:
            table.require(kind.column, _HINT)
        problem = f'case "{spec.case}" is {kind.name}, so it needs a column "{kind.column}"'
        if spec.options:
            problem += ", or a row for each option, with --map option=COLUMN"
        elif kind.column == "probability" and table.has("probabilities"):
            problem += ". Name the one for yes, as in --map probability=probabilities.Yes"
        raise table.error(self._row_of(spec), of_other_kinds[0], problem, Code.INVALID_VALUE)

    def _has_rows_for_yes_and_no(self) -> bool:
        """Return whether `option` says which answer each probability is for.

        A column that only has that name may instead hold the forecaster's pick, beside the probability of yes.
        """
        table = self.table
        if not table.has("option") or not table.has("probability"):
            return False
        if table.is_explicit("option"):
            return True
        options_of_id = defaultdict(set)
        for name, option in zip(self.rows.ids, table.require("option"), strict=True):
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

    def part_of(self, row: int, spec: ev.Declared) -> object:
        """Return the option, level or draw that a row gives of its forecast, or None if it gives the whole."""
        columns = self._columns_of(spec)
        for name in ("option", "level"):
            if name in columns:
                return str(columns[name][row]).strip().casefold()
        return row if "draw" in columns else None

    def by_id_and_time(self, rows: list[int]) -> dict[tuple[str, datetime | None], list[int]]:
        together = defaultdict(list)
        for row in rows:
            together[self._forecast_key(row)].append(row)
        return together

    def forecasts(self, rows: list[int], spec: ev.Declared) -> list[Forecast]:
        """Group a case's rows into forecasts. Rows that hold one number each belong together by id and time."""
        if self.has_a_forecast_in_each_row(spec):
            return [[row] for row in rows]
        if "option" not in self._columns_of(spec):
            self._require_an_id_in_every_row()
        forecasts = []
        for (name, made_at), forecast in self.by_id_and_time(rows).items():
            if (name, made_at) in self._rejected or (name, None) in self._rejected:
                error = self.table.error(forecast[0], "id", "another row of its forecast is invalid")
                self.table.invalid.reject(forecast, error)
            else:
                forecasts.append(forecast)
        return forecasts

    def _require_an_id_in_every_row(self) -> None:
        """Raise InputError for a row with no readable id, since its forecast would pass as whole without it.

        That holds for quantiles and draws. A forecast that lacks an option is refused anyway.
        """
        sheet = self.table.sheet
        if sheet.malformed or ("", None) in self._rejected:
            number = sheet.malformed[0].number if sheet.malformed else sheet.numbers[self.rows.ids.index("")]
            raise InputError(
                f"{sheet.name}, row {number} cannot be read, so it is not known which forecast to skip with it. "
                "Fix or remove that row."
            )

    def read(self, forecast: Forecast, spec: ev.Declared) -> list[CheckedPrediction]:
        """Return a forecast's predictions: none if it is empty or rejected, and several if it repeats each part."""
        row = forecast[0]
        try:
            values = self._values(forecast, spec)
        except ValueError as error:
            self.table.invalid.reject(
                forecast, self.table.error(row, self.field_of(spec, row), error, Code.INVALID_VALUE)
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
        if not predictions:
            self.empty_rows.update(forecast)
        return predictions

    def _values(self, forecast: Forecast, spec: ev.Declared) -> list[Any]:
        columns = self._columns_of(spec)
        kind = KINDS[spec.kind]
        reader = self._readers[kind]
        row = forecast[0]
        given: list[Any]
        if "level" in columns:
            reader = Cells()  # --percent has been applied to these levels
            given = self._multi_row.by_level(forecast, columns["level"], columns["value"])
        elif "draw" in columns:
            given = [{"draws": self._multi_row.draws(forecast, columns["draw"])}]
        elif "option" in columns and spec.options:
            given = self._multi_row.by_option(forecast, spec.options, columns["option"], columns["probability"])
        elif "option" in columns:
            return self._multi_row.probabilities_of_yes(forecast, columns["option"], columns["probability"], reader)
        elif kind.other_forms and _GENERIC_FIELD not in columns:
            given = [{name: cleanup.unpack(reader.structure(column[row])) for name, column in columns.items()}]
        elif spec.options or kind.has_range:
            given = [cleanup.unpack(reader.structure(column[row])) for column in columns.values()]
        else:
            given = [column[row] for column in columns.values()]
        return [kind.read_prediction(spec, cell, reader) for cell in given]


def _parse_made_at(table: Table) -> list[datetime | None]:
    reading = table.reading
    if reading.aggregate != "last" and not table.has("made_at"):
        return [None] * table.size
    column = table.require("made_at", ", since --aggregate last goes by it")
    are_times = reading.timezone is not None and has_times_of_day(column)
    dates = Dates([column], reading.date_order, reading.timezone, are_times=are_times)
    return table.parse("made_at", column, dates.utc_time)


def _is_tiny(cell: Any) -> bool:
    """Return whether a cell is empty or, as a percentage, at most 1%."""
    try:
        return (cells.number(cell, percent=True) or 0) <= 0.01
    except ValueError:
        return False


class SourcedPrediction(NamedTuple):
    """A prediction, with the rows that it comes from."""

    row: int  # the one to name in a message. Of several, one that has no time and names only the question is preferred
    prediction: CheckedPrediction
    rows: list[int]  # all of them


class Aggregator:
    """Makes one prediction for each case: its only forecast, or by --aggregate the median, mean or last."""

    def __init__(self, file: Predictions, method: str | None) -> None:
        if method and method not in (*_AVERAGES, "last"):
            raise InputError("aggregate is median, mean or last.")
        self._file = file
        self._method = method
        # Forecasts by their first rows. One can be too late for a question's first cutoff, and in time for the next.
        self._late: set[int] = set()
        self._in_time: set[int] = set()
        self.with_only_late_forecasts: list[str] = []

    @property
    def late_count(self) -> int:
        """How many forecasts `last` has left out, as too late for every case that they are about."""
        return len(self._late - self._in_time)

    @property
    def is_averaging(self) -> bool:
        return self._method in _AVERAGES

    def leaves_out(self, row: int, spec: ev.Declared) -> bool:
        """Return whether `last` leaves a row out of a case, as made after its cutoff."""
        made_at = self._file.made_at[row]
        return self._method == "last" and made_at is not None and is_late(made_at.isoformat(), spec.cutoff)

    def of_case(self, rows: list[int], spec: ev.Declared) -> SourcedPrediction | None:
        """Return the case's prediction, or None if no row holds one that counts."""
        if len(rows) == 1 and not self._method and self._file.has_a_forecast_in_each_row(spec):
            # The fast path, for most cases.
            predictions = self._file.read(rows, spec)
            return SourcedPrediction(rows[0], predictions[0], rows) if predictions else None
        forecasts = self._file.forecasts(rows, spec)
        if self._method == "last":
            return self._last(forecasts, spec)
        given = self._read(forecasts, spec)
        if not given:
            return None
        if self._method:
            return self._average(given, spec, self._method)
        return self._unanimous(given, spec, "Keep one of the two, or pass --aggregate median, mean or last")

    def _read(self, forecasts: list[Forecast], spec: ev.Declared) -> list[SourcedPrediction]:
        return [
            SourcedPrediction(rows[0], prediction, rows)
            for rows in forecasts
            for prediction in self._file.read(rows, spec)
        ]

    def _unanimous(self, given: list[SourcedPrediction], spec: ev.Declared, advice: str) -> SourcedPrediction | None:
        """Return the first prediction if all are equal. Otherwise reject their rows."""
        first = given[0]
        for other in given[1:]:
            if other.prediction != first.prediction:
                table = self._file.table
                field = self._file.field_of(spec, other.row)
                if other.row == first.row:
                    problem = (
                        f'id "{spec.case}" has several values for one level or option. '
                        "Keep one forecaster's rows with --where, or pass --aggregate median"
                    )
                    error = table.error(other.row, field, problem, Code.DUPLICATE_PREDICTION)
                else:
                    error = duplicate_id_error(
                        spec.case, table.place(first.row, field), Code.DUPLICATE_PREDICTION, advice
                    )
                    error.at(table.place(other.row, field))
                table.invalid.reject(_rows_of(given), error)
                return None
        return first

    def _average(self, given: list[SourcedPrediction], spec: ev.Declared, method: str) -> SourcedPrediction | None:
        ids = self._file.rows.ids
        undated = [each.row for each in given if each.prediction.made_at is None and ids[each.row] != spec.case]
        row = undated[0] if undated else given[0].row
        average = KINDS[spec.kind].aggregate(spec, [each.prediction.value for each in given], _AVERAGES[method])
        if average is None:
            problem = f"these predictions have no {method}. Drop --aggregate"
            table = self._file.table
            table.invalid.reject(_rows_of(given), table.error(row, self._file.field_of(spec, row), problem))
            return None
        times = [each.prediction.made_at for each in given if each.prediction.made_at is not None]
        latest = max(times, key=datetime.fromisoformat, default=None)
        prediction = CheckedPrediction(average, meta={"aggregate": method, "of": len(given)}, made_at=latest)
        return SourcedPrediction(row, prediction, _rows_of(given))

    def _last(self, forecasts: list[Forecast], spec: ev.Declared) -> SourcedPrediction | None:
        """Return the latest valid prediction that was made by the cutoff."""
        in_time = defaultdict(list)
        has_late_ones = False
        for forecast in forecasts:
            row = forecast[0]
            made_at = self._file.made_at[row]
            if made_at is None:
                if self._file.read(forecast, spec):
                    self._file.table.invalid.reject(forecast, self._file.table.empty_cell_error(row, "made_at"))
            elif self.leaves_out(row, spec):
                self._late.add(row)
                has_late_ones = True
            else:
                self._in_time.add(row)
                in_time[made_at].append(forecast)

        for made_at in sorted(in_time, reverse=True):
            if given := self._read(in_time[made_at], spec):
                last = self._unanimous(given, spec, "They were made at the same time. Keep one, or give exact times")
                if last is not None:
                    last.prediction.meta = {"aggregate": "last"}
                    return last
        if has_late_ones:
            self.with_only_late_forecasts.append(spec.case)
        return None


def _rows_of(given: list[SourcedPrediction]) -> list[int]:
    return [row for each in given for row in each.rows]
