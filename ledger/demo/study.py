"""Writes the demo's files, and runs its study."""

import csv
import io
import json
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

from ledger.api import Ledger
from ledger.errors import InputError, some
from ledger.sources.options import Search
from ledger.workflow.verifier import Verification

_FIRST_HELD_OUT = "2015-01-01"


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _cases(days: list[dict[str, str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "question", "cutoff", "resolves", "query", "split", "cluster", "month", "outcome"])
    train = [day for day in days[7:] if day["date"] < _FIRST_HELD_OUT]
    test = [day for day in days if day["date"] > _FIRST_HELD_OUT]
    for split, pool, size in (("train", train, 400), ("test", test, 200)):
        for row in (pool[n * len(pool) // size] for n in range(size)):
            day = date.fromisoformat(row["date"])
            year, week, _ = day.isocalendar()  # weather comes in spells, so a week's errors are correlated
            question, outcome = (f"Will it rain in Seattle on {day}?", "yes" if float(row["precipitation"]) else "no")
            about = ["Seattle weather", split, f"{year}-W{week:02}", f"{day.month:02}"]
            writer.writerow([f"rain-{day}", question, day - timedelta(1), day, *about, outcome])
    return text.getvalue()


def _observation(row: dict[str, str]) -> str:
    text = "Seattle weather on {date}: precipitation {precipitation} mm, "
    text += "high {temp_max} °C, low {temp_min} °C, wind {wind} m/s."
    indexed_at = f"{date.fromisoformat(row['date']) + timedelta(1)}T12:00:00Z"
    return (
        json.dumps(
            {"id": f"obs-{row['date']}", "indexed_at": indexed_at, "text": text.format(**row)}, ensure_ascii=False
        )
        + "\n"
    )


def write_files(folder: Path) -> None:
    """Files that a user has edited, and a ledger that is not the demo's, are never touched."""
    days = list(csv.DictReader(io.StringIO(_own("seattle.csv"))))
    texts = {"cases.csv": _cases(days), "corpus.jsonl": "".join(map(_observation, days))}
    contents = {
        name: text.encode() for name, text in (texts | {n: _own(n) for n in ("agents.py", "README.md")}).items()
    }
    taken = [
        name
        for name, content in contents.items()
        if (folder / name).exists() and (folder / name).read_bytes() != content
    ]
    if not (folder / "cases.csv").exists():
        taken += [name for name in ("ledger.db", "report.html") if (folder / name).exists()]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder: ledger demo DIR.", "exists")
    if taken:
        raise InputError(f"{folder} has its own {some(taken)}. Give another folder: ledger demo DIR.", "exists")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)


def run_demo(path: str, key: str | None) -> tuple[dict[str, Any], Verification]:
    folder = Path(path)
    write_files(folder)
    ledger = Ledger.init(folder / "ledger.db", key=key)
    ledger.declare(folder / "cases.csv", tag=["month"])
    ledger.fetch(Search(f"corpus:{folder / 'corpus.jsonl'}", recency="5d"))
    ledger.reveal(split="train")
    ledger.run("base-rate", "base-rate")
    for name in ("persistence", "recent", "seasonal"):
        ledger.run(name, f"{folder / 'agents.py'}:{name}", primary=name == "seasonal")
    ledger.reveal()
    ledger.score()
    return ledger.compare(), ledger.report(folder / "report.html")
