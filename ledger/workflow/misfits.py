"""Warnings of what no verdict rests on, but `show`, `brief` and exports do. They need a replay with detail."""

from ledger.core import events as ev
from ledger.errors import Finding, Unverified, count
from ledger.workflow import lookup
from ledger.workflow.briefs import documents
from ledger.workflow.replay import Replay


def misfits(replay: Replay) -> list[Finding]:
    found = [
        ("lookup-changed", _misfiled(replay), "changed lookup columns, so `show` and `brief` may be wrong"),
        ("evidence-unreadable", _unreadable(replay), "a blob that does not hold the texts of the documents shown"),
    ]
    return [
        Finding(code, f"{count(len(seqs), 'event')} with {what}.", seqs[0], severity="warning")
        for code, seqs, what in found
        if seqs
    ]


def _misfiled(replay: Replay) -> list[int]:
    state, store = replay.state, replay.store
    if not lookup.usable(store):
        return []
    stored = (row for rows in store.lookups(replay.head.size - 1) for row in rows)
    return [row[0] for row in stored if row[1:] != lookup.columns(state, state.history[row[0]]["data"])]


def _unreadable(replay: Replay) -> list[int]:
    seqs = []
    for seq, search in replay.state.kept(ev.Fetched):
        try:
            documents(replay.store, search)
        except Unverified:
            seqs.append(seq)
    return seqs
