"""The rows of a verified ledger, for a caller, a query or a file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ledger.analysis import export as exporting
from ledger.errors import InputError
from ledger.results import announce
from ledger.running.code import Spec
from ledger.study.checking import notes_on_the_file, sound_replay
from ledger.verify.replay import Replay
from ledger.writer.output import output_file
from ledger.writer.workspace import Workspace


@contextmanager
def _replay_with_rows(workspace: Workspace, scorers: Sequence[Spec]) -> Iterator[Replay]:
    with sound_replay(workspace, scorers) as replay:
        notes_on_the_file(replay).announce()  # bare rows have no place for a note
        yield replay


def sql(workspace: Workspace, query: str, scorers: Sequence[Spec]) -> list[dict[str, Any]]:
    from ledger.analysis.sql import select  # sqlite-utils is slow to load

    with _replay_with_rows(workspace, scorers) as replay:
        return select(replay, query)


def rows(
    workspace: Workspace, what: str, *, split: str | None, evidence: str, scorers: Sequence[Spec]
) -> list[dict[str, Any]]:
    with _replay_with_rows(workspace, scorers) as replay:
        return [dict(row) for row in exporting.exported(replay, what, split, evidence).rows]


def export(
    workspace: Workspace,
    what: str,
    output: str | os.PathLike[str] | TextIO,
    *,
    format: str | None,
    split: str | None,
    evidence: str,
    run: str | None,
    scorers: Sequence[Spec],
) -> None:
    if what == "agent":
        from ledger.study.reproducing import export_agent  # httpx is slow to load

        if run is None or split or format or not isinstance(output, str | os.PathLike):
            raise InputError("`export agent` writes one run's files. Pass --run NAME and -o DIR, and no other choice.")
        export_agent(workspace, run, Path(output))
        return
    if run is not None:
        raise InputError("--run is for `export agent`. To choose among rows, use `ledger sql`.")
    form = exporting.form_of(output, format)
    if what == "sqlite":
        if split or not isinstance(output, str | os.PathLike):
            raise InputError("`export sqlite` writes every table whole. Pass -o FILE, and no --split.")
        _export_sqlite(workspace, Path(output), scorers)
        return
    with _replay_with_rows(workspace, scorers) as replay:
        exported = exporting.exported(replay, what, split, evidence)
        if isinstance(output, str | os.PathLike):
            with output_file(Path(output)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                exporting.write(file, form, exported)
            if Path(output).suffix.lower() == ".json" and form == "jsonl":
                announce(f"{output} is JSON Lines, with one object on each line. It is not one JSON array.")
        else:
            exporting.write(output, form, exported)


def _export_sqlite(workspace: Workspace, path: Path, scorers: Sequence[Spec]) -> None:
    from ledger.analysis.sql import write_database  # sqlite-utils is slow to load

    with _replay_with_rows(workspace, scorers) as replay, output_file(path) as draft:
        write_database(replay, draft)
