"""Rows for other programs, and their forms as CSV and JSON Lines."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from ledger import jsontext
from ledger.analysis.tables import TABLES, Row
from ledger.errors import InputError
from ledger.text import visible
from ledger.workflow.briefs import Brief, brief_of, in_cutoff_order
from ledger.workflow.replay import Replay
from ledger.workflow.session import split_named

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")  # noqa: RUF001
_ENTRY = ["seq", "prev", "time", "actor", "type", "data", "hash"]


def rows(replay: Replay, what: str, split: str | None, evidence: str) -> tuple[list[str], Iterator[Row]]:
    state = replay.state
    cases = split_named(state, split).cases if split else state.cases.values()
    if what == "briefs":
        ordered = in_cutoff_order(case for case in cases if not case.voided)
        return list(Brief.model_fields), (brief_of(replay.store, case, evidence).to_dict() for case in ordered)
    if what == "events":
        if split:
            raise InputError("events are exported whole, so that their chain can be checked. Drop --split.")
        stored = (row for chunk in replay.store.events(replay.head.size - 1) for row in chunk)
        return _ENTRY, (jsontext.loads(entry) | {"hash": name.decode()} for _, entry, name in stored)
    if what not in TABLES:
        raise InputError(f'cannot export "{what}". Choose from briefs, events, {", ".join(TABLES)}.')
    found = TABLES[what].rows(replay)
    if what == "scores":
        found = (row for row in found if row["is_current"])
    if split:
        found = (row for row in found if (row.get("split") or state.cases[row["case_id"]].split.name) == split)
    return TABLES[what].columns, found


def form_of(output: object, asked: str | None) -> str:
    """The format that was asked for, or else the one that a path's ending stands for."""
    ending = Path(output).suffix.lower() if isinstance(output, str | os.PathLike) else ""
    form = asked if asked is not None else "jsonl" if ending in (".jsonl", ".ndjson", ".json") else "csv"
    if ending in (".xlsx", ".xls", ".parquet"):
        form = ending
    if form not in ("csv", "jsonl"):
        raise InputError(f"there is no {form} export. Use csv or jsonl.")
    return form


def _cell(value: Any) -> Any:
    """A text that a spreadsheet would run as a formula is led by an apostrophe."""
    if isinstance(value, dict | list):
        value = jsontext.dumps(value).decode()
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + visible(value)


def write(file: TextIO, form: str, columns: list[str], found: Iterable[Row]) -> None:
    writer = csv.writer(file)
    if form == "csv":
        writer.writerow(columns)
    for row in found:
        if form == "csv":
            writer.writerow(map(_cell, row.values()))
        else:
            file.write(jsontext.dumps(row).decode() + "\n")
