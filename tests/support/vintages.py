"""A small file of series with vintages, and the published one."""

import csv

from ledger import Reading, Search

# When each value of "rain" came out, the day that it is about, and the value. Most tests' cutoff is 1 March.
RAIN = [
    *((f"2025-02-0{day + 1}T09:00:00Z", f"2025-02-0{day}", day) for day in range(1, 7)),
    ("2025-03-01T23:59:59Z", "2025-02-01", 1.5),
    ("2025-03-02T00:00:00Z", "2025-02-02", 99),
]
AT_THE_CUTOFF = [["2025-02-01", 1.5], *([f"2025-02-0{day}", day] for day in range(2, 7))]
ROWS = [*(("rain", *row) for row in RAIN), ("snow", "2025-03-02", "2025-03-01", 7)]

PUBLISHED = "vintages/cdc-covid-time-series.parquet"
COLUMNS = {"date": "target_end_date", "value": "observation", "indexed_at": "as_of"}
NAMES = {"series": "{location} {target}"}


def series_file(rows=ROWS, name="series.csv", header=("series", "indexed_at", "date", "value")):
    """Return the source."""
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return f"series:{name}"


def published(data):
    return Search(f"series:{data / PUBLISHED}", reading=Reading(map=COLUMNS, set=NAMES))


def plain(points):
    return [[day.isoformat(), value] for day, value in points]


def forecaster(brief):
    """Asks two kinds of lookup with one query."""
    seen = {"documents": [document.text for document in brief.search("rain")], "points": plain(brief.series("rain"))}
    return {"probability": seen["points"][0][1] / 10, "transcript": seen}
