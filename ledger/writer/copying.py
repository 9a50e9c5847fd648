"""Writing a published copy. It is built row by row, so that no free page of the original comes with it."""

import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

from ledger.core import events as ev
from ledger.core.decoding import decode_event
from ledger.log.store import WITHHELD
from ledger.verify.replay import Replay
from ledger.writer import lookup
from ledger.writer.tables import filling_a_published_copy
from ledger.writer.workspace import Workspace


def write_published_copy(workspace: Workspace, source: Replay, draft: Path, public_rationales: set[str]) -> None:
    """Of the events that were verified, though a writer may have added more since. Rationales go by their hashes."""
    with filling_a_published_copy(draft) as copy:
        is_public = _copy_events(workspace, source, copy, public_rationales)
        commits = source.store.commits(source.head.size, 1)
        rows = ((commit.size, commit.signer.decode(), commit.signature, commit.frontier) for commit in commits)
        copy.executemany("INSERT INTO commits VALUES (?, ?, ?, ?)", rows)
        copy.executemany("INSERT INTO blobs VALUES (?, ?)", _blobs(source, is_public))


def _copy_events(
    workspace: Workspace, source: Replay, copy: sqlite3.Connection, public_rationales: set[str]
) -> dict[str, bool]:
    """Returns the blobs that they name, and whether each stays public."""
    is_public: dict[str, bool] = {}
    for chunk in source.store.events(source.head.size - 1, 0):
        rows = []
        for seq, entry, stored_hash in chunk:
            data = decode_event(entry)["data"]
            rows.append((seq, entry.decode(), stored_hash.decode(), *lookup.columns(source.state, data)))
            for field in data.TYPE.blobs:
                if name := getattr(data, field):
                    is_public[name] = is_public.get(name) or field not in ev.WITHHOLDABLE or name in public_rationales
        copy.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        workspace.report("Copying", seq + 1, source.head.size)
    return is_public


def _blobs(source: Replay, is_public: dict[str, bool]) -> Iterator[tuple[str, bytes]]:
    """One that no event names is left out. It can be the texts of a search that was too large to record."""
    for name, stays in is_public.items():
        yield name, zlib.compress(source.store.blob(name)) if stays else WITHHELD
