"""Making a ledger, from nothing or as a fork."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import orjson

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.commitments import opening_of
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.fields import Head, PinnedFunction, Plan
from ledger.kernel.identity import parse_public_key
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, SavedLookup, State
from ledger.results import Notes
from ledger.settings.study import InitSettings
from ledger.store import keys, tables, texts
from ledger.store.append import Appender
from ledger.store.atomic import staged
from ledger.store.session import Session
from ledger.store.transaction import Transaction, head_of
from ledger.store.workspace import Workspace
from ledger.study.replay import require_every_blob, sound_replay
from ledger.usercode import loading
from ledger.usercode.loading import name_in_format_1


@contextmanager
def _new_ledger(
    workspace: Workspace, plan: Plan, custodian: str | None = None, forked_from: Head | None = None
) -> Iterator[Transaction]:
    """Its first transaction. The file takes its name only once it is whole, or raises FileExistsError."""
    key = keys.load_or_create(keys.path_of(workspace.key_path))
    created = ev.Created(
        format=formats.NEWEST,
        origin=f"eval-ledger/{secrets.token_hex(16)}",
        creator=key.public,
        custodian=custodian or key.public,
        plan=plan,
        forked_from=forked_from,
    )
    with staged(workspace.path, replace=False) as draft:
        tables.create(draft)
        with tables.WritableStore(draft) as store, tables.locked(store):
            tx = Transaction(State(store.blob), Appender(store, key, created.origin, None), Notes(), workspace.path)
            try:
                tx.add(created)
                yield tx
                tx.commit()
            finally:
                tx.discard()


def init(workspace: Workspace, settings: InitSettings) -> bool:
    """Make the ledger. Return False if the same one was already there."""
    plan = _plan_of(settings)
    custodian = _custodian_of(settings)
    if not workspace.path.exists():
        with suppress(FileExistsError):  # another process made it first
            with _new_ledger(workspace, plan, custodian):
                pass
            return True
    _require_the_same(workspace, settings)
    return False


def _plan_of(settings: InitSettings) -> Plan:
    return Plan(
        metric=settings.metric,
        missing=settings.missing,
        average_over=settings.average_over,
        custom=_pinned_metric(settings),
    )


def _custodian_of(settings: InitSettings) -> str | None:
    return None if settings.custodian is None else parse_public_key(settings.custodian)


def plan_differences(created: ev.Created, settings: InitSettings) -> list[str]:
    """Say how a ledger differs from the one that these settings would make, option by option."""
    plan = _plan_of(settings)
    if plan.custom is not None and created.format < formats.ALL_ARGUMENTS_PINNED:
        plan = replace(plan, custom=replace(plan.custom, name=name_in_format_1(plan.custom.name)))
    recorded = _as_options(created.plan, created.custodian)
    wanted = _as_options(plan, _custodian_of(settings) or created.creator)
    return [
        f"{option} is {recorded[option] or 'not set'} in the ledger, and {wanted[option] or 'not set'} here"
        for option in recorded
        if recorded[option] != wanted[option]
    ]


def _as_options(plan: Plan, custodian: str) -> dict[str, str | None]:
    custom = plan.custom
    return {
        "--metric": f'"{plan.metric}"',
        "--missing": f'"{plan.missing}"',
        "--average-over": plan.average_over and f'"{plan.average_over}"',
        "--custom-metric": None if custom is None else f'"{custom.name}" with SHA-256 {custom.sha256}',
        "--worst": None if custom is None else str(custom.worst),
        "--custodian": custodian,
    }


def _pinned_metric(settings: InitSettings) -> PinnedFunction | None:
    if settings.custom_metric is None or settings.worst is None:
        return None
    found = loading.find(settings.custom_metric)
    found.function()  # the plan is for good, so a function that cannot be loaded is refused now
    return found.pin(settings.worst)


def _require_the_same(workspace: Workspace, settings: InitSettings) -> None:
    try:
        with Session(workspace, writable=False) as session:
            created = session.state.created
            own_key = session.existing_key().public
    except LedgerError as error:
        if error.code == Code.NO_KEY:
            raise
        what = "not a usable ledger, and will not be overwritten"
    else:
        if created.creator == own_key and not plan_differences(created, settings):
            return
        what = "a ledger with another plan or other keys, and those never change"
    raise InputError(f"{workspace.path} exists: it is {what}. Choose another path with --db.", Code.EXISTS)


def fork(source: Workspace, target: Workspace) -> None:
    with sound_replay(source) as replay:
        require_every_blob(replay, "A fork")
        if target.path.exists():
            raise InputError(f"{target.path} exists, and will not be overwritten. Choose another path.", Code.EXISTS)
        try:
            with _new_ledger(target, replay.state.plan, forked_from=head_of(replay.head)) as tx:
                _copy(replay, tx)
        except FileExistsError:
            raise InputError(f"{target.path} has appeared meanwhile. Choose another path.", Code.EXISTS) from None


def _copy(source: Replay, tx: Transaction) -> None:
    """Copy the cases, evidence, outcomes and voids. Sealed outcomes and runs stay behind."""
    cases = source.state.cases.values()
    for fields in _fields_at(source, [case.declared_at for case in cases]):
        fields["inherited"] = True
        tx.add_fields(ev.Declared, fields)

    lookups = [lookup.seq for case in cases for lookup in case.lookups if _is_inherited(lookup, case)]
    for fields in _fields_at(source, lookups):
        for field in ev.Fetched.TYPE.blobs:
            if name := fields.get(field):
                tx.copy_blob(source.store, name)
        fields.pop("run", None)
        problem = fields.pop("problem", None)  # from before format 3
        if problem and not fields.get("problem_blob"):
            fields["problem_blob"] = texts.stored(tx, problem)
        tx.add_fields(ev.Fetched, fields)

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
