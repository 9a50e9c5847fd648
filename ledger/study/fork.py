"""`fork`: a new ledger that starts with the cases, evidence and revealed outcomes of another."""

from collections.abc import Iterator
from typing import Any

import orjson

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.commitments import opening_of
from ledger.kernel.errors import InputError
from ledger.kernel.log.reader import inflate
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, SavedLookup
from ledger.store import texts
from ledger.store.transaction import Transaction, head_of
from ledger.store.workspace import Workspace
from ledger.study.create import new_ledger
from ledger.study.replay import meanwhile, require_every_blob, sound_replay


def fork(source: Workspace, target: Workspace) -> None:
    with sound_replay(source) as replay:
        require_every_blob(replay, "A fork")
        if target.path.exists():
            raise InputError(f"{target.path} exists, and will not be overwritten. Choose another path.", Code.EXISTS)
        try:
            with new_ledger(target, replay.state.plan, forked_from=head_of(replay.head)) as tx:
                _copy(replay, tx)
        except FileExistsError:
            raise InputError(f"{target.path} has appeared meanwhile. Choose another path.", Code.EXISTS) from None


def _copy(source: Replay, tx: Transaction) -> None:
    """Copy the cases, evidence, outcomes and voids. Sealed outcomes and runs stay behind."""
    cases = source.state.cases.values()
    lookups = [lookup.seq for case in cases for lookup in case.lookups if _is_inherited(lookup, case)]
    with meanwhile(source, _blobs_of, lookups) as blobs:
        for fields in _fields_at(source, [case.declared_at for case in cases]):
            fields["inherited"] = True
            tx.add_fields(ev.Declared, fields)
        for fields in _fields_at(source, lookups):
            fields.pop("run", None)
            problem = fields.pop("problem", None)  # from before format 3
            if problem and not fields.get("problem_blob"):
                fields["problem_blob"] = texts.stored(tx, problem)
            tx.add_fields(ev.Fetched, fields)
        _copy_outcomes_and_voids(source, tx)
        tx.compressed_blobs(blobs())


def _blobs_of(source: Replay, lookups: list[int]) -> dict[str, bytes]:
    """Return the blobs that these lookups name, as they are stored, since compressing them again is slow."""
    bodies = {}
    for fields in _fields_at(source, lookups):
        for field in ev.Fetched.TYPE.blobs:
            if name := fields.get(field):
                bodies[name] = source.store.compressed_blob(name)
                inflate(name, bodies[name])  # which raises if it has changed since the replay
    return bodies


def _copy_outcomes_and_voids(source: Replay, tx: Transaction) -> None:
    cases = source.state.cases.values()
    revealed = {case.outcomes[0].seq: case for case in cases if case.is_revealed}
    others = [outcome.seq for case in cases for outcome in case.outcomes[1:]] + source.state.void_events()
    corrections_and_voids = source.events_at(others)
    for seq in sorted([*revealed, *others]):  # in their order, so that a void after a reveal stays a late one
        if seq in revealed:
            case = revealed[seq]
            opening = opening_of(case.outcomes[0].value, case.outcomes[0].resolved_on)
            tx.add_fields(ev.Revealed, {"case": case.id, "opening": opening.decode()})
        else:
            tx.add(next(corrections_and_voids)["data"])


def _fields_at(source: Replay, seqs: list[int]) -> Iterator[dict[str, Any]]:
    """Yield the `data` of these events, in order. The replay has found them to be strict JSON."""
    return (orjson.loads(entry)["data"] for entry in source.entries_at(seqs))


def _is_inherited(lookup: SavedLookup, case: Case) -> bool:
    """With no run to belong to, an agent's own lookup counts as fetched.

    So it stays behind if it would then be in a brief, or if another stands for its query.
    """
    if lookup.query in case.queries:
        return not lookup.is_own
    standing = case.standing_lookup(lookup.set, lookup.kind, lookup.query)
    assert standing, "there is this one at least"
    return lookup.seq == standing.seq or (lookup.seq < standing.seq and not lookup.is_final)
