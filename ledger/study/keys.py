"""Making keys, and choosing who may write to a ledger."""

from pathlib import Path

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.identity import parse_public_key
from ledger.results import Result, zero_counts
from ledger.settings.study import GrantSettings
from ledger.store import keys
from ledger.store.session import Session
from ledger.store.workspace import Workspace


def new_key(path: Path) -> str:
    try:
        return keys.create(path).public
    except FileExistsError:
        raise InputError(f"{path} exists, and will not be overwritten. Choose another path.", Code.EXISTS) from None


def public_key(path: Path | None) -> str:
    if path is None:
        return keys.load_or_create(keys.path_of(None)).public
    return keys.load(path).public


def grant(workspace: Workspace, settings: GrantSettings) -> Result:
    key = parse_public_key(settings.public_key)
    counts = zero_counts("granted", "skipped")
    with Session(workspace) as session, session.transaction() as tx:
        tx.require(ev.Granted)
        if key in tx.state.granted or key == tx.state.created.creator:
            counts["skipped"] = 1
            session.notes.info("That key can write already.")
        else:
            tx.add(ev.Granted(key=key, label=settings.label))
            counts["granted"] = 1
    return Result(counts, notes=session.notes.texts())


def revoke(workspace: Workspace, word: str) -> Result:
    key = parse_public_key(word)
    counts = zero_counts("revoked", "skipped")
    with Session(workspace) as session, session.transaction() as tx:
        tx.require(ev.Revoked)
        state = tx.state
        if key in state.granted or key in (state.created.creator, state.created.custodian):
            tx.add(ev.Revoked(key=key))  # the rules refuse it for those two, and say why
            counts["revoked"] = 1
        elif key in state.keys.values():
            counts["skipped"] = 1
            session.notes.info("That key is already revoked.")
        else:
            raise InputError("that key was never granted. `ledger log --type key.granted` lists those that were.")
    return Result(counts, notes=session.notes.texts())
