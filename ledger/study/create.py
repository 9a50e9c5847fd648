"""Making a ledger."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError
from ledger.kernel.fields import Head, PinnedFunction, Plan
from ledger.kernel.identity import parse_public_key
from ledger.kernel.state import State
from ledger.results import Notes
from ledger.settings.study import InitSettings
from ledger.store import keys, tables
from ledger.store.append import Appender
from ledger.store.atomic import staged
from ledger.store.session import Session
from ledger.store.transaction import Transaction
from ledger.store.workspace import Workspace
from ledger.usercode import loading
from ledger.usercode.loading import name_in_format_1


@contextmanager
def new_ledger(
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
            with new_ledger(workspace, plan, custodian):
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
