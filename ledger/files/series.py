"""Files of time series with vintages: each row has the value that one release gave for one date of one series.

A release may list every date, or only those that changed. An empty value, NA or "." withdraws the date's value. In
ALFRED's files, the time of release is `realtime_start`.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from ledger.files.dates import Dates
from ledger.files.loading import load_sheet
from ledger.files.table import Table
from ledger.kernel.codes import Code
from ledger.results import Notes
from ledger.scoring import cells
from ledger.settings.files import Reading

T = TypeVar("T")
FIELDS = ("series", "date", "value", "indexed_at")
_MISSING = (".", "NaN", "nan")  # as FRED and NumPy write it, besides the usual words
_RELEASE_HINT = " (when each value was published). If no value is ever revised, that can be the column of its date"


class Vintages(NamedTuple):
    """One series' rows, column by column, in the order of their release."""

    released: tuple[str, ...]  # as in "2025-01-08T00:00:00Z"
    days: tuple[str, ...]
    values: tuple[float | None, ...]  # None where that release has no value for the day


class EarlyRelease(NamedTuple):
    lead: timedelta  # from its release to the start of its date
    place: str


class SeriesFile(NamedTuple):
    series: dict[str, Vintages]  # by name
    earliest: EarlyRelease | None  # the row that came out the longest before its own date, if any did
    sha256: str | None
    notes: Notes


def read_series(path: str, reading: Reading) -> SeriesFile:
    return _series_in(Table(load_sheet(path, reading, FIELDS, check=_series_in), reading))


def _series_in(table: Table) -> SeriesFile:
    reading = table.reading
    dated = table.require("date")
    timed = table.require("indexed_at", _RELEASE_HINT)
    dates = Dates([dated, timed], reading.date_order, reading.timezone)
    names = _filled(table, "series", table.require("series", ' or --set series="{a} {b}"'), _name)
    days = _filled(table, "date", dated, dates.day)
    releases = _filled(table, "indexed_at", timed, dates.instant)
    values = table.parse("value", table.require("value"), partial(_value, lone_signs=table.lone_signs))
    valid = table.invalid.valid_rows()

    first_rows: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)  # by name, then by release and day
    for row in valid:
        first = first_rows[names[row]].setdefault((releases[row], days[row]), row)
        if values[first] != values[row]:
            # Skipping one of the two would mix two series, so --skip-invalid does not apply.
            raise table.conflict(
                (first, row),
                "value",
                f'row {table.sheet.numbers[first]} has another value of "{names[row]}" for {days[row]}, in the same '
                "release",
                "Check that indexed_at is the time of release. If they are two series, name them with "
                '--set series="{a} {b}"',
                Code.BAD_INPUT,
            )
    series = {}
    for name, rows in first_rows.items():
        in_order = sorted(rows, key=itemgetter(0))
        released, of_days = zip(*in_order, strict=True)
        series[name] = Vintages(released, of_days, tuple(values[rows[key]] for key in in_order))

    notes = table.sheet.notes
    table.invalid.report({}, notes)
    if isinstance(dates.read(dated[valid[0]]), datetime):
        notes.info(f"The dates in {table.sheet.name} have times. Each UTC day has the value that was released last.")
    earliest = None
    if early := [row for row in valid if releases[row] < days[row]]:
        leads = {
            row: datetime.fromisoformat(f"{days[row]}T00:00Z") - datetime.fromisoformat(releases[row]) for row in early
        }
        row = max(early, key=leads.__getitem__)
        earliest = EarlyRelease(leads[row], table.place(row, "indexed_at"))
    return SeriesFile(series, earliest, table.sheet.sha256, notes)


def _filled(table: Table, field: str, column: list[Any], parser: Callable[[Any], T | None]) -> list[T]:
    return table.reject_empty(field, table.parse_repetitive(field, column, parser))


def _name(cell: Any) -> str | None:
    name = cells.label(cell)
    if name is not None and (name == "*" or "\n" in name):
        raise ValueError("a series cannot be named *, or have a line break in its name. Rename it")
    return name


def _value(cell: Any, lone_signs: cells.LoneSigns) -> float | None:
    return None if cell in _MISSING else cells.quantity(cell, lone_signs)
