"""`ledger export` and `ledger sql`: the rows of a verified ledger, for a caller, a query or a file."""

import csv
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ledger.agents.briefs import NUMERIC_FIELDS, Brief, brief_with, in_cutoff_order
from ledger.evidence.sets import require_known_set
from ledger.kernel import jsontext
from ledger.kernel.errors import InputError
from ledger.kernel.log import merkle
from ledger.kernel.log.reader import MAX_BLOB
from ledger.kernel.replay import Replay
from ledger.kernel.state import DEFAULT_SET, Case, State
from ledger.kernel.text import visible
from ledger.results import announce
from ledger.settings.model import Spec
from ledger.settings.views import ExportSettings, RowsSettings, SqlSettings
from ledger.store.documents import documents_or_marks
from ledger.store.output import output_file
from ledger.store.workspace import Workspace
from ledger.study.replay import notes_on_the_file, sound_replay
from ledger.verdict.names import splits_matching
from ledger.views import sql as database
from ledger.views.details import events_as_listed
from ledger.views.tables import TABLES

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")  # noqa: RUF001
_EVENT_COLUMNS = ["seq", "prev", "time", "actor", "type", "data", "hash"]


class Exported(NamedTuple):
    columns: list[str]
    rows: Iterator[Mapping[str, Any]]


def exported(replay: Replay, what: str, split: str | None, evidence: str) -> Exported:
    state = replay.state
    splits = splits_matching(state, split) if split else state.splits.values()
    cases = [case for each in splits for case in each.cases]
    if what != "briefs" and evidence != DEFAULT_SET:
        raise InputError("--evidence chooses what briefs hold, and has no effect on other rows. Drop it.")
    if what == "briefs":
        require_known_set(replay.store, evidence)
        ordered = in_cutoff_order(case for case in cases if not case.is_voided)
        briefs = _briefs(replay, ordered, evidence)
        has_range = any(case.kind.has_range for case in ordered)
        return Exported([name for name in Brief.model_fields if has_range or name not in NUMERIC_FIELDS], briefs)
    if what == "events":
        if split:
            raise InputError("events are exported whole, so that their chain can be checked. Drop --split.")
        return Exported(_EVENT_COLUMNS, _events(replay))
    if what not in TABLES:
        raise InputError(f'cannot export "{what}". Choose from agent, briefs, events, {", ".join(TABLES)}.')
    rows = TABLES[what].rows(replay)
    if what == "scores":
        rows = (row for row in rows if row["is_current"])
    if split:
        names = {each.name for each in splits}
        rows = (row for row in rows if _split_of(row, state) in names)
    return Exported(TABLES[what].columns, rows)


def _events(replay: Replay) -> Iterator[dict[str, Any]]:
    for seq, entry in enumerate(replay.entries_at(range(replay.head.size))):
        yield jsontext.loads(entry) | {"hash": merkle.leaf_at(replay.log.leaves, seq).hex()}


def _briefs(replay: Replay, cases: list[Case], evidence: str) -> Iterator[dict[str, Any]]:
    seqs = [search.seq for case in cases for search in case.briefed(evidence)]
    events = events_as_listed(replay, seqs)
    for case in cases:
        searches = [next(events)["data"] for _ in case.briefed(evidence)]
        yield brief_with(case, [(search, documents_or_marks(replay.store, search)) for search in searches]).to_dict()


def _split_of(row: Mapping[str, Any], state: State) -> str:
    return str(row["split"]) if "split" in row else state.cases[row["case_id"]].split.name


def _output_format(output: object, asked: str | None) -> str:
    """Return the format that was asked for, or else the one that the path's suffix implies."""
    ending = Path(output).suffix.lower() if isinstance(output, str | os.PathLike) else ""
    if ending in (".xlsx", ".xls", ".parquet"):  # whatever was asked for, the file would not be what its name says
        raise InputError(f"there is no {ending} export. Use csv or jsonl.")
    if asked is not None:
        return asked
    return "jsonl" if ending in (".jsonl", ".ndjson", ".json") else "csv"


def is_an_export(path: Path, table: Exported, state: State) -> bool:
    """Return whether the file is an export of the same table, in either format.

    A file that holds more than this ledger does is somebody's work, and is not one.
    """
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        first_line = file.readline(MAX_BLOB)
        file.seek(0)
        is_json = first_line.startswith("{")
        try:
            found = set(json.loads(first_line) if is_json else first_line.strip().split(","))
            if not _are_columns_of(found, table.columns):
                return False
            if table.columns != TABLES["cases"].columns:
                return True
            # Cases can be declared from an export, and that file then has outcomes which a new one would lack.
            rows = map(json.loads, file) if is_json else csv.DictReader(file)
            return all(_is_already_in_ledger(row, state) for row in rows)
        except (ValueError, RecursionError, LookupError, TypeError, csv.Error):
            return False


def _are_columns_of(found: set[str], columns: list[str]) -> bool:
    """Return whether this release or an earlier one would have exported these columns of a table.

    An audit table grows only at its end. A file with just a few of its first columns is somebody's own choice of them.
    """
    if any(columns == table.columns for table in TABLES.values()):
        return found == set(columns[: len(found)]) and len(found) > len(columns) / 2
    return found - NUMERIC_FIELDS == set(columns) - NUMERIC_FIELDS  # briefs have those only where a case is numeric


def _is_already_in_ledger(row: Mapping[str, Any], state: State) -> bool:
    case = state.cases.get(row["id"]) or state.cases.get(row["id"].removeprefix("'"))
    return case is not None and (case.is_revealed or row["outcome"] in (None, ""))


def write(file: TextIO, form: str, table: Exported) -> None:
    if form == "jsonl":
        for row in table.rows:
            file.write(jsontext.dumps(row).decode() + "\n")
        return
    writer = csv.writer(file)
    writer.writerow(table.columns)
    for row in table.rows:
        writer.writerow(map(_csv_cell, map(row.get, table.columns)))


def _csv_cell(value: Any) -> Any:
    """Format a cell. A string that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        return "'" + visible(value) if _FORMULA.match(value) else visible(value)
    if isinstance(value, (dict, list)):
        return visible(jsontext.dumps(value).decode())
    return value


@contextmanager
def _replay_with_rows(workspace: Workspace, scorers: Sequence[Spec]) -> Iterator[Replay]:
    with sound_replay(workspace, scorers) as replay:
        notes_on_the_file(replay).announce()  # bare rows have no place for a note
        yield replay


def sql(workspace: Workspace, settings: SqlSettings) -> list[dict[str, Any]]:
    with _replay_with_rows(workspace, settings.scorers) as replay:
        return database.select(replay, settings.query)


def rows(workspace: Workspace, settings: RowsSettings) -> list[dict[str, Any]]:
    with _replay_with_rows(workspace, settings.scorers) as replay:
        return [dict(row) for row in exported(replay, settings.what, settings.split, settings.evidence).rows]


def export(workspace: Workspace, settings: ExportSettings) -> None:
    output = settings.output
    if settings.force and not isinstance(output, str | os.PathLike):
        raise InputError("--force is for replacing a file. Pass -o FILE too.")
    if settings.what == "agent":
        from ledger.study.reproduce import export_agent  # httpx is slow to load

        has_other_choices = settings.given("split", "format", "scorers", "force", "evidence")
        if settings.run is None or has_other_choices or not isinstance(output, str | os.PathLike):
            raise InputError("`export agent` writes one run's files. Pass --run NAME and -o DIR, and no other choice.")
        export_agent(workspace, settings.run, Path(output))
        return
    if settings.run is not None:
        raise InputError("--run is for `export agent`. To choose among rows, use `ledger sql`.")
    form = _output_format(output, settings.format)
    if settings.what == "sqlite":
        if settings.given("split", "format", "evidence") or not isinstance(output, str | os.PathLike):
            raise InputError(
                "`export sqlite` writes every table whole. Pass -o FILE, and no --split, --format or --evidence."
            )
        _export_sqlite(workspace, Path(output), settings.scorers, force=settings.force)
        return
    with _replay_with_rows(workspace, settings.scorers) as replay:
        table = exported(replay, settings.what, settings.split, settings.evidence)
        if isinstance(output, str | os.PathLike):
            is_earlier = partial(is_an_export, table=table, state=replay.state)
            with (
                output_file(Path(output), is_earlier, force=settings.force) as draft,
                draft.open("w", encoding="utf-8", newline="") as file,
            ):
                write(file, form, table)
            if Path(output).suffix.lower() == ".json" and form == "jsonl":
                announce(f"{output} is JSON Lines, with one object on each line. It is not one JSON array.")
        else:
            write(output, form, table)


def _export_sqlite(workspace: Workspace, path: Path, scorers: Sequence[Spec], *, force: bool) -> None:
    with (
        _replay_with_rows(workspace, scorers) as replay,
        output_file(path, database.is_an_export, force=force) as draft,
    ):
        database.write_database(replay, draft)
