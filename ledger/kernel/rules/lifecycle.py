"""Rules for the ledger as a whole.

1. A ledger is created once, by event 0. Its plan, its creator and its custodian never change.
2. An upgrade raises the format.
3. An anchor covers at least one event, and only events before itself.
4. A study file is only stored. No rule reads it, since the events that follow say what was done.
"""

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.identity import actor_of, same_holder
from ledger.kernel.rules.keys import assign_rights
from ledger.kernel.state import State


def begin(state: State, data: ev.Created) -> None:
    """Apply event 0. It names the keys, so it must take effect before anyone asks who may write it."""
    state.has_begun = True
    state.created = data
    state.format = data.format
    if not same_holder(data.custodian, data.creator):
        state.separate_custodian = actor_of(data.custodian)
    assign_rights(state)


def created(state: State, seq: int, data: ev.Created, broken: list[Finding]) -> None:
    if data is not state.created:
        raise RuleBroken(Code.INVALID_EVENT, "a ledger is created once, and its plan never changes")


def upgraded(state: State, seq: int, data: ev.Upgraded, broken: list[Finding]) -> None:
    if data.format <= state.format:
        message = f"the ledger is in format {state.format}, so it cannot be upgraded to format {data.format}."
        raise RuleBroken(Code.INVALID_EVENT, message)
    state.format = data.format
    state.upgrades[seq] = data.format


def anchored(state: State, seq: int, data: ev.Anchored, broken: list[Finding]) -> None:
    """The receipt itself is checked by `verdict`, which has the tree and knows whom the auditor trusts."""
    if not 0 < data.size <= seq:
        raise RuleBroken(Code.ANCHOR_INVALID, f"an anchor at event {seq} cannot cover {data.size} events.")
    state.anchors[seq] = data


def applied(state: State, seq: int, data: ev.Applied, broken: list[Finding]) -> None:
    state.study_files.append(data)
