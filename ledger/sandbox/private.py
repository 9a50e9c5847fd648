"""What must never be within an agent's reach."""

from ledger.errors import InputError
from ledger.sandbox import system
from ledger.writer.keys import home
from ledger.writer.workspace import Workspace


def refuse_a_readable_ledger(workspace: Workspace) -> None:
    readable = [path.resolve() for path in system.readable()]
    for path in (workspace.path, workspace.key_path or home()):
        if system.is_within(path.resolve(), readable):
            raise InputError(f"{path} lies among the system's or Python's files, which the sandbox can read. Move it.")
