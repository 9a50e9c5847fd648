"""One prediction for a case, from all the forecasts that a file has for it."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.kinds import KINDS
from ledger.core.state import is_late
from ledger.errors import InputError
from ledger.files.predictions import Forecast, Predictions
from ledger.files.rows import twice
from ledger.running.predictions import CheckedPrediction

_MIDDLES: dict[str, Callable[[list[float]], float]] = {"median": median, "mean": fmean}


class Given(NamedTuple):
    row: int  # of several, one that has no time and names only the question, if there is such a one
    prediction: CheckedPrediction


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
        forecasts = self._file.forecasts(rows, spec)
        if self._how == "last":
            return self._last(forecasts, spec)
        given = self._read(forecasts, spec)
        if not given:
            return None
        if self._how:
            return self._middle(given, spec, self._how)
        return self._only(given, spec, "Keep one of the two, or pass --aggregate")

    def _read(self, forecasts: list[Forecast], spec: ev.Declared) -> list[Given]:
        return [Given(rows[0], prediction) for rows in forecasts for prediction in self._file.read(rows, spec)]

    def _only(self, given: list[Given], spec: ev.Declared, advice: str) -> Given:
        first = given[0]
        for other in given[1:]:
            if other.prediction != first.prediction:
                table = self._file.table
                field = self._file.field_of(spec, other.row)
                if other.row == first.row:
                    problem = (
                        f'id "{spec.case}" has several values for one level. '
                        "Keep one forecaster's rows with --where, or pass --aggregate median"
                    )
                    raise table.fail(other.row, field, problem, Code.DUPLICATE_PREDICTION)
                error = twice(spec.case, table.place(first.row, field), Code.DUPLICATE_PREDICTION, advice)
                raise error.at(table.place(other.row, field))
        return first

    def _middle(self, given: list[Given], spec: ev.Declared, how: str) -> Given:
        ids = self._file.rows.ids
        undated = [row for row, prediction in given if prediction.made_at is None and ids[row] != spec.case]
        row = undated[0] if undated else given[0].row
        middle = KINDS[spec.kind].aggregate(spec, [each.prediction.value for each in given], _MIDDLES[how])
        if middle is None:
            raise self._file.table.fail(
                row, self._file.field_of(spec, row), f"these predictions have no {how}. Drop --aggregate"
            )
        times = [each.prediction.made_at for each in given if each.prediction.made_at is not None]
        latest = max(times, key=datetime.fromisoformat, default=None)
        return Given(row, CheckedPrediction(middle, meta={"aggregate": how, "of": len(given)}, made_at=latest))

    def _last(self, forecasts: list[Forecast], spec: ev.Declared) -> Given | None:
        in_time = defaultdict(list)
        has_late_ones = False
        for forecast in forecasts:
            row = forecast[0]
            made_at = self._file.made_at[row]
            if made_at is None:
                if self._file.read(forecast, spec):
                    raise self._file.table.empty_cell(row, "made_at")
            elif is_late(made_at.isoformat(), spec.cutoff):
                self._late.add(row)
                has_late_ones = True
            else:
                self._in_time.add(row)
                in_time[made_at].append(forecast)

        for made_at in sorted(in_time, reverse=True):
            if given := self._read(in_time[made_at], spec):
                last = self._only(given, spec, "They were made at the same time. Keep one, or give exact times")
                last.prediction.meta = {"aggregate": "last"}
                return last
        if has_late_ones:
            self.with_only_late_forecasts.append(spec.case)
        return None
