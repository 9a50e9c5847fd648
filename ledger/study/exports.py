"""The rows of a verified ledger, for a caller, a query or a file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from ledger.analysis import export as exporting
from ledger.core.state import DEFAULT_SET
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
    force: bool,
) -> None:
    if force and not isinstance(output, str | os.PathLike):
        raise InputError("--force is for replacing a file. Pass -o FILE too.")
    if what == "agent":
        from ledger.study.reproducing import export_agent  # httpx is slow to load

        has_other_choices = split or format or scorers or force or evidence != DEFAULT_SET
        if run is None or has_other_choices or not isinstance(output, str | os.PathLike):
            raise InputError("`export agent` writes one run's files. Pass --run NAME and -o DIR, and no other choice.")
        export_agent(workspace, run, Path(output))
        return
    if run is not None:
        raise InputError("--run is for `export agent`. To choose among rows, use `ledger sql`.")
    form = exporting.form_of(output, format)
    if what == "sqlite":
        if split or format or evidence != DEFAULT_SET or not isinstance(output, str | os.PathLike):
            raise InputError(
                "`export sqlite` writes every table whole. Pass -o FILE, and no --split, --format or --evidence."
            )
        _export_sqlite(workspace, Path(output), scorers, force=force)
        return
    with _replay_with_rows(workspace, scorers) as replay:
        exported = exporting.exported(replay, what, split, evidence)
        if isinstance(output, str | os.PathLike):
            is_earlier = partial(exporting.is_an_export, table=exported, state=replay.state)
            with (
                output_file(Path(output), is_earlier, force=force) as draft,
                draft.open("w", encoding="utf-8", newline="") as file,
            ):
                exporting.write(file, form, exported)
            if Path(output).suffix.lower() == ".json" and form == "jsonl":
                announce(f"{output} is JSON Lines, with one object on each line. It is not one JSON array.")
        else:
            exporting.write(output, form, exported)


def _export_sqlite(workspace: Workspace, path: Path, scorers: Sequence[Spec], *, force: bool) -> None:
    from ledger.analysis.sql import is_an_export, write_database  # sqlite-utils is slow to load

    with _replay_with_rows(workspace, scorers) as replay, output_file(path, is_an_export, force=force) as draft:
        write_database(replay, draft)
