"""One prediction for a case, from all the forecasts that a file has for it."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from ledger.files.predictions import Forecast, Predictions
from ledger.files.rows import twice
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import is_late
from ledger.scoring.kinds import KINDS
from ledger.store.predictions import CheckedPrediction

_MIDDLES: dict[str, Callable[[list[float]], float]] = {"median": median, "mean": fmean}


class Given(NamedTuple):
    row: int  # of several, one that has no time and names only the question, if there is such a one
    prediction: CheckedPrediction
    rows: list[int]  # all that it is made from


class Aggregator:
    def __init__(self, file: Predictions, how: str | None) -> None:
        if how and how not in (*_MIDDLES, "last"):
            raise InputError("aggregate is median, mean or last.")
        self._file = file
        self._how = how
        # Forecasts by their first rows. One can be too late for a question's first cutoff, and in time for the next.
        self._late: set[int] = set()
        self._in_time: set[int] = set()
        self.with_only_late_forecasts: list[str] = []

    @property
    def late_count(self) -> int:
        """How many forecasts `last` has left out, as too late for every case that they are about."""
        return len(self._late - self._in_time)

    def of_case(self, rows: list[int], spec: ev.Declared) -> Given | None:
        """None if no row holds a prediction that counts."""
        if len(rows) == 1 and not self._how and self._file.has_a_forecast_in_each_row(spec):
            # So it is with most cases, which are spared the rest.
            predictions = self._file.read(rows, spec)
            return Given(rows[0], predictions[0], rows) if predictions else None
        forecasts = self._file.forecasts(rows, spec)
        if self._how == "last":
            return self._last(forecasts, spec)
        given = self._read(forecasts, spec)
        if not given:
            return None
        if self._how:
            return self._middle(given, spec, self._how)
        return self._only(given, spec, "Keep one of the two, or pass --aggregate median, mean or last")

    def _read(self, forecasts: list[Forecast], spec: ev.Declared) -> list[Given]:
        return [Given(rows[0], prediction, rows) for rows in forecasts for prediction in self._file.read(rows, spec)]

    def _only(self, given: list[Given], spec: ev.Declared, advice: str) -> Given | None:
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
                    error = table.fail(other.row, field, problem, Code.DUPLICATE_PREDICTION)
                else:
                    error = twice(spec.case, table.place(first.row, field), Code.DUPLICATE_PREDICTION, advice)
                    error.at(table.place(other.row, field))
                table.invalid.reject(_rows_of(given), error)
                return None
        return first

    def _middle(self, given: list[Given], spec: ev.Declared, how: str) -> Given | None:
        ids = self._file.rows.ids
        undated = [each.row for each in given if each.prediction.made_at is None and ids[each.row] != spec.case]
        row = undated[0] if undated else given[0].row
        middle = KINDS[spec.kind].aggregate(spec, [each.prediction.value for each in given], _MIDDLES[how])
        if middle is None:
            problem = f"these predictions have no {how}. Drop --aggregate"
            table = self._file.table
            table.invalid.reject(_rows_of(given), table.fail(row, self._file.field_of(spec, row), problem))
            return None
        times = [each.prediction.made_at for each in given if each.prediction.made_at is not None]
        latest = max(times, key=datetime.fromisoformat, default=None)
        prediction = CheckedPrediction(middle, meta={"aggregate": how, "of": len(given)}, made_at=latest)
        return Given(row, prediction, _rows_of(given))

    def _last(self, forecasts: list[Forecast], spec: ev.Declared) -> Given | None:
        in_time = defaultdict(list)
        has_late_ones = False
        for forecast in forecasts:
            row = forecast[0]
            made_at = self._file.made_at[row]
            if made_at is None:
                if self._file.read(forecast, spec):
                    self._file.table.invalid.reject(forecast, self._file.table.empty_cell(row, "made_at"))
            elif is_late(made_at.isoformat(), spec.cutoff):
                self._late.add(row)
                has_late_ones = True
            else:
                self._in_time.add(row)
                in_time[made_at].append(forecast)

        for made_at in sorted(in_time, reverse=True):
            if given := self._read(in_time[made_at], spec):
                last = self._only(given, spec, "They were made at the same time. Keep one, or give exact times")
                if last is not None:
                    last.prediction.meta = {"aggregate": "last"}
                    return last
        if has_late_ones:
            self.with_only_late_forecasts.append(spec.case)
        return None


def _rows_of(given: list[Given]) -> list[int]:
    return [row for each in given for row in each.rows]
