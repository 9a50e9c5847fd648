"""Making one prediction for a case, from all the forecasts that a file has for it.

Without --aggregate, there must be just one, or several that are equal. With it:

1. A forecast that was made after the cutoff day is left out.
2. Each forecaster's last forecast supersedes their earlier ones.
3. `mean` and `median` combine what is left. `last` is for one forecaster, and so has nothing to combine.

If the file names no forecasters, `last` takes all the forecasts for one's, and the others take each for another's.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from ledger.files.ids import duplicate_id_error
from ledger.files.predictions import SAY_WHICH_CAME_LAST, Forecast, Predictions
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import is_late
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring.kinds import KINDS
from ledger.store.predictions import CheckedPrediction

_AVERAGES: dict[str, Callable[[list[float]], float]] = {"median": median, "mean": fmean}
_TIME_TITLE = re.compile("time|date|day|week|month|quarter|year|round|made|created|submitted|^ts$|_at$", re.IGNORECASE)
_NAME_THEM = "--map forecaster=COLUMN"


class SourcedPrediction(NamedTuple):
    """A prediction, with the rows that it comes from."""

    row: int  # the one to name in a message. Of several, one that has no time and names only the question is preferred
    prediction: CheckedPrediction
    rows: list[int]  # all of them


class Aggregator:
    def __init__(self, file: Predictions) -> None:
        self._file = file
        self._method = file.table.reading.aggregate
        if self._method == "last" and file.has_forecasters:
            _require_one_forecaster(file)
        # Forecasts by their first rows. One can be too late for a question's first cutoff, count for the second, and be
        # superseded by the third.
        self._late: set[int] = set()
        self._in_time: set[int] = set()
        self._superseded: set[int] = set()
        self._counted: set[int] = set()
        self._empty: set[int] = set()
        self._doubt: str | None = None  # the first that a column raises about what is averaged
        self._undated: set[int] = set()  # in an average, where others have a time
        self._over_time: list[str] = []  # the cases whose average has unnamed forecasts of different times
        self.with_only_late_forecasts: list[str] = []

    @property
    def late_count(self) -> int:
        """How many forecasts were left out, as too late for every case that they are about."""
        return len(self._late - self._in_time)

    @property
    def is_averaging(self) -> bool:
        return self._method in _AVERAGES

    def leaves_out(self, row: int, spec: ev.Declared) -> bool:
        """Return whether a row is left out of a case, as made after its cutoff."""
        made_at = self._file.made_at[row]
        return self._method is not None and made_at is not None and is_late(made_at.isoformat(), spec.cutoff)

    def of_case(self, rows: list[int], spec: ev.Declared) -> SourcedPrediction | None:
        """Return the case's prediction, or None if no row holds one that counts."""
        if len(rows) == 1 and not self._method and self._file.has_a_forecast_in_each_row(spec):
            # The fast path, for most cases.
            predictions = self._file.read(rows, spec)
            return SourcedPrediction(rows[0], predictions[0], rows) if predictions else None
        if self._method is not None:
            self._file.reject_percentages(rows, spec)
        forecasts = self._file.forecasts(rows, spec)
        if self._method is None:
            advice = "Keep one of the two, or pass --aggregate median, mean or last"
            if self._file.has_forecasters:
                advice = "Choose one forecaster with --where, or pass --aggregate median or mean"
            return self._unanimous(self._read(forecasts, spec), spec, advice)

        in_time = self._made_in_time(forecasts, spec)
        if self._method == "last" or self._file.has_forecasters:
            by_forecaster = defaultdict(list)
            for forecast in in_time:
                by_forecaster[self._file.forecasters[forecast[0]]].append(forecast)
            given = [last for own in by_forecaster.values() if (last := self._last(own, spec))]
        else:
            given = self._read(in_time, spec)
            if len({each.prediction.made_at for each in given} - {None}) > 1:
                self._over_time.append(spec.case)
        if not given:
            if any(self.leaves_out(forecast[0], spec) for forecast in forecasts):
                self.with_only_late_forecasts.append(spec.case)
            return None
        if self._method == "last":
            given[0].prediction.meta = {"aggregate": "last"}
            return given[0]
        return self._average(given, spec, self._method)

    def _read(self, forecasts: list[Forecast], spec: ev.Declared) -> list[SourcedPrediction]:
        given = []
        for rows in forecasts:
            given += [SourcedPrediction(rows[0], prediction, rows) for prediction in self._file.read(rows, spec)]
            if rows[0] in self._file.empty_rows:
                self._empty.add(rows[0])
        return given

    def _made_in_time(self, forecasts: list[Forecast], spec: ev.Declared) -> list[Forecast]:
        in_time = []
        for forecast in forecasts:
            row = forecast[0]
            if self.leaves_out(row, spec):
                self._late.add(row)
            else:
                self._in_time.add(row)
                in_time.append(forecast)
        return in_time

    def _last(self, forecasts: list[Forecast], spec: ev.Declared) -> SourcedPrediction | None:
        """Return the latest valid prediction among one forecaster's."""
        by_time = defaultdict(list)
        undated = []
        for forecast in forecasts:
            if made_at := self._file.made_at[forecast[0]]:
                by_time[made_at].append(forecast)
            else:
                undated.append(forecast)
        if not by_time and self._method != "last":
            return self._unanimous(self._read(undated, spec), spec, SAY_WHICH_CAME_LAST)

        table = self._file.table
        for each in self._read(undated, spec):  # nothing says whether these came first or last
            table.invalid.reject(each.rows, table.empty_cell_error(each.row, "made_at"))
        advice = "They were made at the same time. Give exact times, or pass --skip-invalid to take the one before"
        if not self._file.has_forecasters:
            advice += f". If they are by several forecasters, pass {_NAME_THEM} and --aggregate median or mean"
        times = sorted(by_time)
        while times:
            if last := self._unanimous(self._read(by_time[times.pop()], spec), spec, advice):
                self._counted.add(last.row)
                self._superseded.update(forecast[0] for time in times for forecast in by_time[time])
                return last
        return None

    def _unanimous(self, given: list[SourcedPrediction], spec: ev.Declared, advice: str) -> SourcedPrediction | None:
        """Return the first prediction if all are equal. Otherwise reject their rows."""
        if not given:
            return None
        first = given[0]
        for other in given[1:]:
            if other.prediction != first.prediction:
                table = self._file.table
                field = self._file.field_of(spec, other.row)
                code = Code.DUPLICATE_PREDICTION
                if other.row == first.row:
                    problem = f'id "{spec.case}" has several values for one level or option'
                    advice = f"Keep one forecaster's rows with --where, or pass {_NAME_THEM} and --aggregate median"
                    error = table.conflict(self._with_one_part(other.rows, spec), field, problem, advice, code)
                else:
                    error = duplicate_id_error(table, spec.case, (first.row, other.row), field, code, advice)
                table.invalid.reject(_rows_of(given), error)
                return None
        return first

    def _with_one_part(self, rows: list[int], spec: ev.Declared) -> list[int]:
        """Return those rows that are for the same level or option as the first."""
        part = self._file.part_of(rows[0], spec)
        return [row for row in rows if self._file.part_of(row, spec) == part]

    def _average(self, given: list[SourcedPrediction], spec: ev.Declared, method: str) -> SourcedPrediction | None:
        ids = self._file.rows.ids
        undated = [each.row for each in given if each.prediction.made_at is None and ids[each.row] != spec.case]
        row = undated[0] if undated else given[0].row
        average = KINDS[spec.kind].aggregate(spec, [each.prediction.value for each in given], _AVERAGES[method])
        if average is None:
            advice = "Pass --aggregate mean" if KINDS[spec.kind].has_mean else "Keep one, or pass --aggregate last"
            problem = f"these predictions have no {method}. {advice}"
            table = self._file.table
            table.invalid.reject(_rows_of(given), table.error(row, self._file.field_of(spec, row), problem))
            return None
        times = [each.prediction.made_at for each in given if each.prediction.made_at is not None]
        if self._doubt is None and len(given) > 1 and not self._file.is_published:
            self._doubt = self._doubt_about(given, spec)
        if self._file.has_times:
            self._undated.update(each.row for each in given if each.prediction.made_at is None)
        prediction = CheckedPrediction(
            average,
            meta={"aggregate": method, "of": len(given)},
            interpolated=max(each.prediction.interpolated for each in given),
            made_at=max(times, key=datetime.fromisoformat, default=None),
        )
        return SourcedPrediction(row, prediction, _rows_of(given))

    def _doubt_about(self, given: list[SourcedPrediction], spec: ev.Declared) -> str | None:
        """An average passes over whatever else tells its rows apart, and that may be a target, a round or a time."""
        if self._file.has_forecasters and self._file.has_times:
            return None
        titles = list(self._file.table.differing_columns(self._with_one_part(_rows_of(given), spec)))
        if self._file.has_forecasters:  # with no times, one whose rows for two targets differ is refused
            titles = [title for title in titles if _TIME_TITLE.search(title)]
            advice = "If that says when they were made, pass --map made_at=COLUMN, or late ones count too."
        else:
            advice = (
                "If that is another target or round, choose one with --where. If it is who made them, "
                f"pass {_NAME_THEM}, and if it is when, --map made_at=COLUMN."
            )
        if not titles:
            return None
        return f'the {self._method} for "{spec.case}" combines rows that differ in {some(titles)}. {advice}'

    def explain(self, notes: Notes) -> None:
        """Say which forecasts were left out, and what was taken for granted."""
        if self.late_count:
            notes.info(f"Left out {count(self.late_count, 'forecast')} made after the cutoff day.")
        if cases := self.with_only_late_forecasts:
            notes.info(f"No forecast was made in time for {count(len(cases), 'case')}: {some(cases)}.")
        if superseded := self._superseded - self._counted:
            passed_over = f"Passed over {count(len(superseded), 'earlier forecast')}"
            if self._file.has_forecasters:
                notes.info(f"{passed_over}, since only each forecaster's last counts.")
            else:
                notes.info(
                    f"{passed_over}, taking all for one forecaster's. If they are a crowd's, this scores whoever came "
                    f"last: pass {_NAME_THEM} and --aggregate median or mean, under a new run name."
                )
        if self._method is not None and self._empty:
            notes.info(f"Passed over {count(len(self._empty), 'empty forecast')}. An empty one supersedes no other.")
        if self._doubt:
            notes.warn(self._doubt)
        if self._undated:
            notes.warn(
                f"the {self._method} takes in {count(len(self._undated), 'forecast')} with no time, which may be late. "
                f"The first: {self._file.table.place(min(self._undated), 'made_at')}."
            )
        if self._over_time:
            notes.warn(
                f"the {self._method} takes in forecasts of different times for {count(len(self._over_time), 'case')}, "
                f"even those that their forecaster later replaced. To count only each one's last, pass {_NAME_THEM}, "
                "under a new run name."
            )


def _require_one_forecaster(file: Predictions) -> None:
    names = list(dict.fromkeys(file.forecasters[row] for row in file.table.invalid.valid_rows()))
    if len(names) > 1:
        raise InputError(
            f"{file.table.sheet.name} has {count(len(names), 'forecaster')}, such as {some(names[:2])}, and "
            "--aggregate last would score whichever came last. For the crowd, pass --aggregate median or mean. For "
            "one of them, choose their rows with --where. If the rows are one series, as a market's price after "
            "each bet is, pass --map forecaster= to ignore the names."
        )


def _rows_of(given: list[SourcedPrediction]) -> list[int]:
    return [row for each in given for row in each.rows]
