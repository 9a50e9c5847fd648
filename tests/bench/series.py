"""An agent that asks for a series in each case: python tests/bench/series.py CASES

It uses the published vintages under LEDGER_TEST_DATA. Each case has its own pair of a series and a cutoff.

The agent is a function in the command's own process, whose lookups in a file are saved with its answers. Any other
lookup is synced to disk before the agent sees it, and so takes longer.
"""

import os
import sys
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from pyarrow import parquet

from inputs import write
from measure import command, in_turn, row
from stages import copy_of, kept

AGENTS = """
def instant(brief):
    return 0.5

def reader(brief):
    return 0.5 if brief.series(brief.context["series"]) else 0.1
"""
OPTIONS = ["--map", "date=target_end_date", "--map", "value=observation", "--map", "indexed_at=as_of"]
OPTIONS += ["--set", "series={location} {target}"]


def make(file, size):
    rows = parquet.read_table(file, columns=["location", "target"]).to_pylist()
    names = sorted({f"{each['location']} {each['target']}" for each in rows})
    cases = []
    for n in range(size):
        cutoff = date(2025, 7, 1) + timedelta(weeks=2 * (n // len(names)))
        cases.append({"id": f"c{n}", "question": f"Will c{n} rise?", "cutoff": cutoff, "series": names[n % len(names)]})
    write("cases.csv", cases)
    Path("agents.py").write_text(AGENTS)
    command("init")
    command("declare", "cases.csv", "--show", "series")


def seconds(folder, *words):
    with copy_of(folder):
        return command("run", "r", *words)


def main(size):
    file = Path(os.environ["LEDGER_TEST_DATA"], "vintages/cdc-covid-time-series.parquet")
    run = partial(seconds, kept(f"{size}-series", partial(make, file, size)))
    source = ["--source", f"series:{file}", *OPTIONS]
    times = in_turn(
        5,
        {
            "reading the file, and an instant agent": partial(run, "--agent", "agents.py:instant", *source),
            "an agent that asks for a series in each case": partial(run, "--agent", "agents.py:reader", *source),
        },
    )
    for name, value in times.items():
        row(f"{size:,} cases: {name}", value, "s")
    without, asking = times.values()
    row("  the second over the first", asking / without, "times")


if __name__ == "__main__":
    main(int(sys.argv[1]))
