"""Making a ledger, from nothing or as a fork, and choosing who may write to it."""

import secrets
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

from ledger.core import events as ev
from ledger.core import values
from ledger.core.state import State
from ledger.errors import InputError, LedgerError
from ledger.log import keys, schema
from ledger.log.append import Appender, locked
from ledger.log.disk import staged
from ledger.log.store import Store
from ledger.workflow.replay import Replay
from ledger.workflow.result import Result, counting
from ledger.workflow.session import Session, Transaction
from ledger.workflow.site import Site, building


def _create(site: Site, fill: Callable[[Transaction], None] | None = None, **created: Any) -> None:
    """The file takes its name only once it is whole."""
    key = site.key(make=True)
    origin = f"eval-ledger/{secrets.token_hex(16)}"
    created["custodian"] = created.get("custodian") or key.public
    with staged(site.path, replace=False) as draft:
        schema.create(draft)
        with Store(draft, writable=True) as store, locked(store), building():
            tx = Transaction(site, State(store.blob), Appender(store, key, origin, None), key.actor)
            try:
                tx.add(ev.Created, format=ev.FORMAT, origin=origin, creator=key.public, **created)
                if fill:
                    fill(tx)
                tx.log.commit()
            finally:
                tx.log.discard()


def create(site: Site, plan: ev.Plan, custodian: str | None) -> bool:
    """False if the same ledger was already there."""
    custodian = None if custodian is None else keys.public(custodian)
    try:
        if not site.path.exists():
            _create(site, plan=asdict(plan), custodian=custodian)
            return True
    except FileExistsError:
        pass
    try:
        with Session(site, writable=False) as session:
            made, own = session.state.created, site.key().public
        if (made.plan, made.creator, made.custodian) == (plan, own, custodian or own):
            return False
        what = "a ledger with another plan or other keys, and those never change"
    except LedgerError:
        what = "not a usable ledger, and will not be overwritten"
    raise InputError(f"{site.path} exists: it is {what}. Choose another path with --db.", "exists")


def fork(source: Replay, site: Site) -> None:
    """`source` is a sound replay with detail. Sealed outcomes and runs stay behind."""
    state, head = source.state, source.head
    if site.path.exists():
        raise InputError(f"{site.path} exists, and will not be overwritten. Choose another path.", "exists")

    def fill(tx: Transaction) -> None:
        for case in state.cases.values():
            tx.add(ev.Declared, **_fields(case.spec) | {"inherited": True})
        for _, search in state.kept(ev.Fetched):
            for name in filter(None, (search.texts, search.reply)):
                tx.blob(source.store.blob(name))
            tx.add(ev.Fetched, **_fields(search) | {"run": None, "documents": search.documents})
        for _, void in state.kept(ev.Voided):
            tx.add(ev.Voided, **_fields(void))
        for _, reveal in state.kept(ev.Revealed):
            _, value, resolved_on = state.cases[reveal.case].outcomes[0]
            tx.add(ev.Revealed, case=reveal.case, opening=values.opening_of(value, resolved_on).decode())
        for _, correction in state.kept(ev.Corrected):
            tx.add(ev.Corrected, **_fields(correction))

    origin = {"origin": head.origin, "size": head.size, "root": head.root.hex()}
    try:
        _create(site, fill, plan=asdict(state.plan), forked_from=origin)
    except FileExistsError:
        raise InputError(f"{site.path} has appeared meanwhile. Choose another path.", "exists") from None


def _fields(data: ev.Data) -> dict[str, Any]:
    return {field.name: value for field in fields(data) if (value := getattr(data, field.name)) != ()}


def grant(site: Site, word: str, label: str | None) -> Result:
    key, result = keys.public(word), counting("granted", "skipped")
    with Session(site) as session, session.transaction() as tx:
        tx.require(ev.Granted)
        if key in tx.state.granted or key == tx.state.created.creator:
            result.counts["skipped"] = 1
            result.notes.append("That key can write already.")
        else:
            tx.add(ev.Granted, key=key, label=label)
            result.counts["granted"] = 1
    return result


def revoke(site: Site, word: str) -> Result:
    key, result = keys.public(word), counting("revoked", "skipped")
    with Session(site) as session, session.transaction() as tx:
        tx.require(ev.Revoked)
        state = tx.state
        if key in state.granted or key in (state.created.creator, state.created.custodian):
            tx.add(ev.Revoked, key=key)
            result.counts["revoked"] = 1
        elif key in state.keys.values():
            result.counts["skipped"] = 1
            result.notes.append("That key is already revoked.")
        else:
            raise InputError("that key was never granted. `ledger log --type key.granted` lists those that were.")
    return result
