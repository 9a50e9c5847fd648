"""The rules: is this event allowed, given those before it? Nothing here touches a clock, a file or a socket.

A rule that needs a blob asks the state, which the caller has given a function that reads one.

Writing, replay and verification all go through `apply`, which checks three rules for every event:

1. The first event is `ledger.created`.
2. Its actor may write that type of event (`keys.py`).
3. It has no field that was added in a later format than the one in force.

It then calls the type's function in `RULES`. Each module states its own rules at its top. A function checks the event
and applies it to the state. It reports a broken rule in one of two ways:

- It adds a finding to `broken` and continues, if the event can still take effect. A forged early reveal, for example,
  must give its group away, or the blind predictions after it would pass.
- It raises `RuleBroken`, if the event can have no further effect, as when its case was never declared.

A writer that meets either discards its state. Messages state facts: advice is added by `store/advice.py`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

from ledger.kernel import events as ev
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, RuleBroken, finding_of
from ledger.kernel.rules import cases, evidence, keys, lifecycle, outcomes, primary, runs, scores
from ledger.kernel.state import State

RULES: dict[type[ev.Data], Callable[[State, int, Any, list[Finding]], None]] = {
    ev.Created: lifecycle.created,
    ev.Upgraded: lifecycle.upgraded,
    ev.Anchored: lifecycle.anchored,
    ev.Applied: lifecycle.applied,
    ev.Granted: keys.granted,
    ev.Revoked: keys.revoked,
    ev.Declared: cases.declared,
    ev.Voided: cases.voided,
    ev.Sealed: outcomes.sealed,
    ev.Revealed: outcomes.revealed,
    ev.Corrected: outcomes.corrected,
    ev.Overridden: outcomes.overridden,
    ev.Fetched: evidence.fetched,
    ev.Reused: evidence.reused,
    ev.Started: runs.started,
    ev.Resumed: runs.resumed,
    ev.Nominated: primary.nominated,
    ev.Registered: primary.registered,
    ev.Committed: runs.committed,
    ev.Failed: runs.failed,
    ev.Closed: runs.closed,
    ev.Scored: scores.scored,
    ev.Rewarded: scores.rewarded,
}
# What a score rests on, apart from its own run. The claim `refereed` asks who wrote these.
_SUPPLIED = {ev.Created, ev.Registered, ev.Declared, ev.Voided, ev.Sealed, ev.Revealed, ev.Corrected, ev.Fetched}


def apply(state: State, event: ev.Event) -> list[Finding]:
    """Apply one event to the state, and return the rules that it breaks."""
    seq = event["seq"]
    actor = event["actor"]
    data = event["data"]
    model = type(data)
    if not state.has_begun:
        if model is not ev.Created:
            return [Finding(Code.INVALID_EVENT, "a ledger must begin with ledger.created", seq)]
        lifecycle.begin(state, data)

    broken: list[Finding] = []
    if not keys.may_write(state, actor, model):
        broken.append(keys.not_authorised(actor, model))  # it still takes effect, below
    if state.format < formats.NEWEST and (added := _fields_added_since(state.format, event["type"])):
        broken += _fields_too_new(event, state.format, added)
    state.actor = actor
    if model in _SUPPLIED:
        state.suppliers.add(actor)
    if state.detail:
        state.history.append(event)
    try:
        RULES[model](state, seq, data, broken)
    except RuleBroken as error:
        broken.append(finding_of(error))
    if not broken:
        return broken
    return _placed(broken, seq, data)


def _placed(findings: list[Finding], seq: int, data: ev.Data) -> list[Finding]:
    return [replace(finding, seq=seq, case=getattr(data, "case", None)) for finding in findings]


@cache
def _fields_added_since(format: int, type: str) -> list[tuple[str, Callable[[ev.Data], Any]]]:
    """Return the name of each field that a later format added to this type, and a function that reads it."""
    later = [added for since, added in formats.ADDED_FIELDS.items() if since > format]
    return [(name, attrgetter(name)) for added in later for name in added.get(type, ())]


def _fields_too_new(event: ev.Event, format: int, added: list[tuple[str, Callable[[ev.Data], Any]]]) -> list[Finding]:
    data = event["data"]
    names = []
    for name, read in added:
        value = read(data)
        if value is not None and value is not False and value != ():
            names.append(name)
    if format < formats.USAGE_IN_DETAIL and (usage := getattr(data, "usage", None)):
        names += [f"usage.{name}" for name in formats.ADDED_TO_USAGE if name in usage]
    return [Finding(Code.INVALID_EVENT, f'{event["type"]} has no field "{name}" in format {format}.') for name in names]
