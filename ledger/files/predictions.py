"""Files of predictions.

`Predictions` groups a case's rows into forecasts and parses them. A forecast is one row, or else a row for each of its
options, quantiles or draws. `aggregation` then makes the case's one prediction from all its forecasts.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from ledger.files import cleanup, forecastbench
from ledger.files.dates import Dates, has_times_of_day
from ledger.files.forecasts import (
    Adjustments,
    MultiRowForecasts,
    ProbabilityCells,
    QuantileCells,
    is_above_one,
    template_of_level_columns,
    without_empty_levels,
)
from ledger.files.ids import CaseRows, duplicate_id_error, read_ids
from ledger.files.loading import load_sheet
from ledger.files.sheet import has_content
from ledger.files.table import REPORT_FIELDS, Table
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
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
_NUMERIC_FIELDS = ("quantiles", "draws", "cdf", "level", _GENERIC_FIELD)
_OPTIONAL_FIELDS = ("option", "forecaster", "made_at", "confidence", "rationale", "cites", *REPORT_FIELDS)
FIELDS = ("id", *_WHOLE_FORECAST_FIELDS, *_PART_FIELDS, *_OPTIONAL_FIELDS)
_HINT = (
    ", or for options --set probabilities='[{a}, {b}]', "
    "or for a row for each option --map option=COLUMN --map probability=COLUMN. "
    "For a numeric case, pass --set quantiles='[{q10}, {q50}, {q90}]' with a column for each of its levels, "
    "or for a row for each quantile --map level=COLUMN --map value=COLUMN, or for each draw --map draw=COLUMN"
)
SAY_WHICH_CAME_LAST = "They are one forecaster's. Keep one, or say which came last with --map made_at=COLUMN"

Forecast = list[int]  # its rows


class ForecastKey(NamedTuple):
    """What the rows of one forecast have in common."""

    id: str
    forecaster: str | None
    made_at: datetime | None


def read_predictions(
    source: Input, reading: Reading, workspace: Workspace, check: Callable[["Predictions"], None]
) -> "Predictions":
    """`check` raises for a forecast that cannot be used. It is given parts of a large file, as that is read."""
    if reading.odds and reading.percent:
        raise InputError("numbers are either odds or percentages. Drop --odds or --percent.")
    sheet = load_sheet(source, reading, FIELDS, lambda part: check(Predictions(part)))
    is_published = forecastbench.recognise(sheet, "forecasts") is not None
    if is_published:
        sheet = forecastbench.forecasts(sheet, workspace)
    table = Table(sheet, reading)
    predictions = Predictions(table, is_published=is_published)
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

    def __init__(self, table: Table, *, is_published: bool = False) -> None:
        self.table = table
        self.is_published = is_published  # by a benchmark, in a layout whose columns are known
        self.rows = CaseRows(table, read_ids(table), table.reading.skip_unknown or is_published)
        has_another_form = table.is_explicit("draw") or any(table.has(name) for name in _NUMERIC_FIELDS)
        may_have_level_columns = not has_another_form and "quantiles" not in table.reading.map
        if may_have_level_columns and (template := template_of_level_columns(table.sheet.columns)):
            table.derive("quantiles", template)
        if not any(table.has(name) for name in (*_WHOLE_FORECAST_FIELDS, *_PART_FIELDS)):
            table.require("probability", _HINT)
        self.has_cites = table.raw("cites") is not None
        self.adjustments = Adjustments()
        # These come first, so that a row that is rejected for another cell still belongs to its forecast.
        self.forecasters = _parse_forecasters(table)
        self.made_at = _parse_made_at(table)
        self.has_forecasters = any(self.forecasters)
        self.has_times = any(self.made_at)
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
            return QuantileCells(
                percent=reading.percent, lone_signs=self.table.lone_signs, adjustments=self.adjustments
            )
        return ProbabilityCells(
            percent=reading.percent,
            lone_signs=self.table.lone_signs if reading.odds else cells.DEFAULT_LONE_SIGNS,
            odds=reading.odds,
            rescale=reading.rescale,
            adjustments=self.adjustments,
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
            if table.reading.aggregate in ("median", "mean") and not self.has_forecasters:
                raise InputError(
                    "a case's draws are all one forecast, so there are none to combine. "
                    "Drop --aggregate, or pass --map forecaster=COLUMN."
                )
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

    def _forecast_key(self, row: int) -> ForecastKey:
        return ForecastKey(self.rows.ids[row], self.forecasters[row], self.made_at[row])

    def has_a_forecast_in_each_row(self, spec: ev.Declared) -> bool:
        return self._columns_of(spec).keys().isdisjoint(("option", "level", "draw"))

    def part_of(self, row: int, spec: ev.Declared) -> object:
        """Return the option, level or draw that a row gives of its forecast, or None if it gives the whole."""
        columns = self._columns_of(spec)
        for name in ("option", "level"):
            if name in columns:
                return str(columns[name][row]).strip().casefold()
        return row if "draw" in columns else None

    def by_forecast(self, rows: list[int]) -> dict[ForecastKey, list[int]]:
        together = defaultdict(list)
        for row in rows:
            together[self._forecast_key(row)].append(row)
        return together

    def forecasts(self, rows: list[int], spec: ev.Declared) -> list[Forecast]:
        """Group a case's rows into forecasts. Rows that hold one number each belong together by their key."""
        if self.has_a_forecast_in_each_row(spec):
            return [[row] for row in rows]
        if "option" not in self._columns_of(spec):
            self._require_an_id_in_every_row()
        forecasts = []
        for key, forecast in self.by_forecast(rows).items():
            # A rejected row lacks the parts of its key that could not be read.
            if self._rejected & {key, key._replace(made_at=None), ForecastKey(key.id, None, None)}:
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
        if sheet.malformed or ForecastKey("", None, None) in self._rejected:
            number = sheet.malformed[0].number if sheet.malformed else sheet.numbers[self.rows.ids.index("")]
            raise InputError(
                f"{sheet.name}, row {number} cannot be read, so it is not known which forecast to skip with it. "
                "Fix or remove that row."
            )

    def read(self, forecast: Forecast, spec: ev.Declared) -> list[CheckedPrediction]:
        """Return a forecast's predictions: none if it is empty or rejected, and several if it repeats each part."""
        row = forecast[0]
        try:
            if self.has_forecasters and len(forecast) > 1:
                self._require_each_part_once(forecast, spec)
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
        for value, interpolated in values:
            if value is not None:
                prediction = CheckedPrediction(
                    value, self._confidences[row], self._rationales[row], self._cites[row] or ()
                )
                prediction.interpolated = interpolated
                prediction.made_at = None if made_at is None else made_at.isoformat().replace("+00:00", "Z")
                predictions.append(prediction)
        if not predictions:
            self.empty_rows.update(forecast)
        return predictions

    def check_alone(self, row: int, spec: ev.Declared) -> None:
        """Reject a row for what is wrong with it whatever the other rows of its forecast hold."""
        if self.has_a_forecast_in_each_row(spec):
            self.read([row], spec)
            return
        kind = KINDS[spec.kind]
        field, column = self._numbers_of(spec)
        parse = self._readers[kind].quantity if kind.has_range else self._readers[kind].probability
        try:
            parse(column[row])
        except ValueError as error:
            self.table.reject(row, field, error, Code.INVALID_VALUE)

    def reject_percentages(self, rows: list[int], spec: ev.Declared) -> None:
        """Even in a row that does not count, 80 shows that the 1 in another may be 1%, and no certainty."""
        reading = self.table.reading
        column = self._columns_of(spec).get("probability")
        if column is not None and not reading.percent and not reading.odds:
            for row in rows:
                if is_above_one(column[row]):
                    self.check_alone(row, spec)

    def _require_each_part_once(self, forecast: Forecast, spec: ev.Declared) -> None:
        """Raise InputError if one forecaster's rows give an option or a level two numbers at one time."""
        field, numbers = self._numbers_of(spec)
        first_rows: dict[object, int] = {}
        for row in forecast:
            first = first_rows.setdefault(self.part_of(row, spec), row)
            if numbers[row] != numbers[first]:
                advice = "Keep one, or give exact times" if self.has_times else SAY_WHICH_CAME_LAST
                raise duplicate_id_error(self.table, spec.case, (first, row), field, Code.DUPLICATE_PREDICTION, advice)

    def _numbers_of(self, spec: ev.Declared) -> tuple[str, list[Any]]:
        """Return the field that holds the numbers of a forecast that takes several rows, and its cells."""
        return list(self._columns_of(spec).items())[-1]

    def _values(self, forecast: Forecast, spec: ev.Declared) -> list[tuple[Any, int]]:
        """Return each prediction, with how many of its numbers are interpolated."""
        columns = self._columns_of(spec)
        kind = KINDS[spec.kind]
        reader = self._readers[kind]
        row = forecast[0]
        given: list[Any]
        if "level" in columns:
            reader = QuantileCells(adjustments=self.adjustments)  # --percent has been applied to these levels
            given = self._multi_row.by_level(forecast, columns["level"], columns["value"])
        elif "draw" in columns:
            given = [{"draws": self._multi_row.draws(forecast, columns["draw"])}]
        elif "option" in columns and spec.options:
            given = self._multi_row.by_option(forecast, spec.options, columns["option"], columns["probability"])
        elif "option" in columns:
            of_yes = self._multi_row.probabilities_of_yes(forecast, columns["option"], columns["probability"], reader)
            return [(probability, 0) for probability in of_yes]
        elif kind.other_forms and _GENERIC_FIELD not in columns:
            forms = {name: cleanup.unpack(reader.structure(column[row])) for name, column in columns.items()}
            given = [forms | {kind.column: without_empty_levels(forms.get(kind.column))}]
        elif spec.options or kind.has_range:
            given = [cleanup.unpack(reader.structure(column[row])) for column in columns.values()]
        else:
            given = [column[row] for column in columns.values()]
        values = []
        for cell in given:
            values.append((kind.read_prediction(spec, cell, reader), kind.count_interpolated(spec, cell, reader)))
        return values


def _parse_forecasters(table: Table) -> list[str | None]:
    """Forecasts with no name cannot be told from each other, so an aggregate needs one for each, or for none."""
    names = table.optional("forecaster", _parse_name)
    if table.reading.aggregate and any(names):
        table.reject_empty("forecaster", names)
    return names


def _parse_name(cell: Any) -> str | None:
    text = cells.text(cell)
    return None if cells.is_null(text) else cells.label(text)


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
