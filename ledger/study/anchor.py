"""Checkpoints to keep elsewhere, and receipts from a time-stamping authority or a witness."""

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken
from ledger.kernel.fields import AnchorKind
from ledger.kernel.log.notes import HeadDict, log_key
from ledger.results import Result
from ledger.secrets.redaction import url_without_credentials
from ledger.settings.publishing import AnchorSettings
from ledger.store.append import signed_end
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.trust import witness_key


class SignedCheckpoint(HeadDict):
    note: str
    vkey: str  # of its signer
    creator_vkey: str


def checkpoint(workspace: Workspace) -> SignedCheckpoint:
    with Session(workspace, writable=False) as session:
        size = session.store.snapshot().last_commit  # before the state is read, so that it knows the signer
        created = session.state.created
        end = signed_end(session.store, size, created.origin, session.state.keys)
    return {
        **end.head.to_dict(),
        "note": end.note().decode(),
        "vkey": str(log_key(created.origin, end.key)),
        "creator_vkey": str(log_key(created.origin, created.creator)),
    }


def anchor(workspace: Workspace, settings: AnchorSettings) -> Result:
    """Record a receipt for the history as it is verified now. Others may write while it is being obtained."""
    from ledger.providers import receipts  # httpx is slow to load
    from ledger.providers.servers import checked_url

    kind: AnchorKind = "witness" if settings.tsa is None else "tsa"
    url = checked_url(settings.tsa or settings.witness or "")
    trusted = [witness_key(vkey) for vkey in settings.witness_key]
    with Session(workspace) as session:
        with session.transaction() as tx:
            tx.require(ev.Anchored)
        if kind == "witness" and session.key.public != session.state.created.creator:
            raise RuleBroken(
                Code.NOT_AUTHORISED, "a witness knows a ledger by its creator's key. Pass that with --key."
            )

        replay = session.verified()
        head = replay.head
        details = {"kind": kind, "size": head.size, "root": head.root.hex()}
        earlier = [data for data in replay.state.anchors.values() if _is_from(data, kind, url_without_credentials(url))]
        last_size = max((data.size for data in earlier), default=0)
        if last_size >= replay.size_to_anchor:
            session.notes.info("Skipped: nothing but anchors has been added since its last receipt.")
            return Result({"anchored": 0}, details=details, notes=session.notes.texts())

        if settings.tsa is not None:
            receipt = receipts.time_stamp(settings.tsa, head)  # as it was given: an authority may need its last slash
        else:
            receipt = receipts.cosignature(url, trusted, session.key, replay, last_size)
            if not trusted:
                session.notes.info("The cosignature was stored unchecked. Pass --witness-key to check it.")
        with session.transaction() as tx:
            meta = {"url": url_without_credentials(url)}
            tx.add(ev.Anchored(kind=kind, size=head.size, root=head.root.hex(), receipt=tx.blob(receipt), meta=meta))
    return Result({"anchored": 1}, details=details, notes=session.notes.texts())


def _is_from(data: ev.Anchored, kind: AnchorKind, url: str) -> bool:
    return data.kind == kind and (data.meta or {}).get("url") == url
