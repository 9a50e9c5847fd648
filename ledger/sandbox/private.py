"""What must never be within an agent's reach."""

import stat
from pathlib import Path

from ledger.errors import InputError
from ledger.sandbox import system
from ledger.writer.keys import home
from ledger.writer.output import is_a_key, may_be_a_ledger
from ledger.writer.workspace import Workspace

_SQLITE = b"SQLite format 3\0"


def kind_of_private(file: Path) -> str | None:
    """A ledger or a key is known by its content, so that a copy under any name is found too."""
    mode = file.lstat().st_mode
    if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
        return "a socket or a pipe, and so a way out"
    if not stat.S_ISREG(mode):
        return None
    with file.open("rb") as opened:
        start = opened.read(1024)
    if start.startswith(_SQLITE) and may_be_a_ledger(file):
        return "a ledger"
    if b"PRIVATE KEY" in start and is_a_key(file):
        return "a ledger's key"
    return None


def refuse_a_readable_ledger(workspace: Workspace) -> None:
    readable = [path.resolve() for path in system.readable()]
    for path in (workspace.path, workspace.key_path or home()):
        if system.is_within(path.resolve(), readable):
            raise InputError(f"{path} lies among the system's or Python's files, which the sandbox can read. Move it.")
