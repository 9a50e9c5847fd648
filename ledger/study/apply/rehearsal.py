"""A copy of the ledger on which every step of a study file is tried, before anything is written or paid for.

The steps are the real ones, so whatever they would refuse is refused there. No agent is asked and no held-out outcome
is opened. The copy is in a private folder, and is deleted afterwards.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ledger.kernel.codes import Code
from ledger.kernel.errors import LedgerError, Unavailable
from ledger.store import keys
from ledger.store.locks import remove_abandoned_scratch, scratch_folder
from ledger.store.reading import open_store
from ledger.store.workspace import Workspace


@contextmanager
def rehearsal_of(workspace: Workspace) -> Iterator[Workspace]:
    """Yield the copy's workspace. If the ledger does not exist yet, nor does the copy."""
    remove_abandoned_scratch()
    with scratch_folder() as folder:
        own_key = keys.path_of(workspace.key_path)
        # Someone with no key can still be told that there is nothing to do, and a dry run makes no key.
        key = own_key if own_key.exists() else keys.create(folder / "key.pem").path
        copy = Workspace(folder / "ledger.db", key, copy_of=workspace)
        if workspace.path.exists():
            _copy(workspace.path, copy.path)
        try:
            yield copy
        except LedgerError as error:
            error.message = error.message.replace(str(copy.path), str(workspace.path)).replace(str(key), str(own_key))
            raise


def _copy(ledger: Path, copy: Path) -> None:
    with open_store(ledger) as store:
        store.snapshot()  # which waits for a writer, and undoes what a killed one left
        try:
            with closing(sqlite3.connect(copy)) as connection:
                connection.execute("PRAGMA synchronous = OFF")
                store.db.backup(connection)
        except sqlite3.Error as error:
            advice = "Make room there, or set TMPDIR to another folder."
            raise Unavailable(Code.STORAGE, f"cannot copy the ledger to {copy.parent}: {error}. {advice}") from None


def size_of(workspace: Workspace) -> int:
    with open_store(workspace.path) as store:
        return store.snapshot().last_event + 1
