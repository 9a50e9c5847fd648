"""Writes the demo's files, and runs its study."""

import csv
import io
import json
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path

from ledger.api import Ledger
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.text import some
from ledger.views.compare import Comparison
from ledger.views.verify import Verification

_FIRST_HELD_OUT = "2015-01-01"


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _cases(days: list[dict[str, str]]) -> str:
    train = [day for day in days[7:] if day["date"] < _FIRST_HELD_OUT]  # the first week has too little before it
    test = [day for day in days if day["date"] > _FIRST_HELD_OUT]
    rows = [_case(day, "train") for day in _evenly(train, 400)] + [_case(day, "test") for day in _evenly(test, 200)]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _evenly(days: list[dict[str, str]], size: int) -> list[dict[str, str]]:
    return [days[n * len(days) // size] for n in range(size)]


def _case(row: dict[str, str], split: str) -> dict[str, object]:
    day = date.fromisoformat(row["date"])
    year, week, _ = day.isocalendar()
    return {
        "id": f"rain-{day}",
        "question": f"Will it rain in Seattle on {day}?",
        "cutoff": day - timedelta(1),
        "resolves": day,
        "query": "Seattle weather",
        "split": split,
        "cluster": f"{year}-W{week:02}",  # weather comes in spells, so a week's errors are correlated
        "month": f"{day.month:02}",
        "outcome": "yes" if float(row["precipitation"]) > 0 else "no",
    }


def _observation(row: dict[str, str]) -> str:
    document = {
        "id": f"obs-{row['date']}",
        "indexed_at": f"{date.fromisoformat(row['date']) + timedelta(1)}T12:00:00Z",
        "text": (
            f"Seattle weather on {row['date']}: precipitation {row['precipitation']} mm, "
            f"high {row['temp_max']} °C, low {row['temp_min']} °C, wind {row['wind']} m/s."
        ),
    }
    return json.dumps(document, ensure_ascii=False) + "\n"


def write_files(folder: Path) -> None:
    """Files that a user has edited, and a ledger that is not the demo's, are never touched."""
    days = list(csv.DictReader(io.StringIO(_own("seattle.csv"))))
    contents = {
        "cases.csv": _cases(days).encode(),
        "corpus.jsonl": "".join(_observation(day) for day in days).encode(),
        "agents.py": _own("agents.py").encode(),
        "study.toml": _own("study.toml").encode(),
        "README.md": _own("README.md").encode(),
    }
    taken = []
    for name, content in contents.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            taken.append(name)
    if not (folder / "cases.csv").exists():
        taken += [name for name in ("ledger.db", "report.html") if (folder / name).exists()]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder: ledger demo DIR.", Code.EXISTS)
    if taken:
        raise InputError(f"{folder} has its own {some(taken)}. Give another folder: ledger demo DIR.", Code.EXISTS)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)


def run_demo(path: str, key: str | None) -> tuple[Comparison, Verification]:
    folder = Path(path)
    write_files(folder)
    applied = Ledger.apply(folder / "study.toml", reveal=True, key=key)
    (leaderboard,) = applied.details["leaderboards"]
    return leaderboard, Ledger.open(applied.details["ledger"]).report(folder / "report.html")
