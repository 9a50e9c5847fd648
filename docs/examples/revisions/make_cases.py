"""Write cases.csv: on each Wednesday with a release, each state's COVID-19 admissions in the week under way.

It reads time-series.parquet, which is the target data of the CDC's COVID-19 Forecast Hub.
"""

import csv
from datetime import date, timedelta

from pyarrow import parquet

LAST_RELEASE = date(2026, 8, 19)
WEDNESDAY = 2

rows = parquet.read_table("time-series.parquet", filters=[("target", "=", "wk inc covid hosp")]).to_pylist()
rows = [row for row in rows if row["location"] != "US"]
final = {(row["location"], row["target_end_date"]): row["observation"] for row in rows if row["as_of"] == LAST_RELEASE}
cutoffs = sorted({row["as_of"] for row in rows if row["as_of"].weekday() == WEDNESDAY})

with open("cases.csv", "w", newline="") as file:
    cases = csv.writer(file)
    cases.writerow(["id", "question", "cutoff", "resolves", "query", "cluster", "outcome"])
    for cutoff in cutoffs:
        saturday = cutoff + timedelta(days=3)
        for (state, week), admissions in final.items():
            if week == saturday:
                question = f"How many COVID-19 admissions will state {state} have in the week to {week}?"
                cases.writerow([f"{state}-{week}", question, cutoff, week, state, week, admissions])
