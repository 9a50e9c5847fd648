"""Every rule of a ledger. Writing, replay and verification all go through `apply`.

Each type of event has one function, which checks the event and takes it into the state. It reports a broken rule
in one of two ways:

- It adds a finding to `broken` and goes on, if the event can still take effect. A forged early reveal, for one,
  must give its group away, or the blind predictions after it would pass.
- It raises `RuleBroken`, if the event can take no further effect, as when its case was never declared.

A writer that meets either discards its state. Messages state facts: advice is added by `writer/advice.py`.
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
from ledger.kernel.rules import cases, evidence, keys, outcomes, runs, scores, study
from ledger.kernel.state import State

RULES: dict[type[ev.Data], Callable[[State, int, Any, list[Finding]], None]] = {
    ev.Created: study.created,
    ev.Upgraded: study.upgraded,
    ev.Anchored: study.anchored,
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
    ev.Nominated: runs.nominated,
    ev.Committed: runs.committed,
    ev.Failed: runs.failed,
    ev.Closed: runs.closed,
    ev.Scored: scores.scored,
    ev.Rewarded: scores.rewarded,
}


def apply(state: State, event: ev.Event) -> list[Finding]:
    """Apply one event to the state, and return the rules that it breaks."""
    seq = event["seq"]
    actor = event["actor"]
    data = event["data"]
    model = type(data)
    if not state.has_begun:
        if model is not ev.Created:
            return [Finding(Code.INVALID_EVENT, "a ledger must begin with ledger.created", seq)]
        study.begin(state, data)

    broken: list[Finding] = []
    if not keys.may_write(state, actor, model):
        broken.append(keys.not_authorised(actor, model))  # it still takes effect, below
    if state.format < formats.NEWEST and (added := _fields_added_since(state.format, event["type"])):
        broken += _fields_too_new(event, state.format, added)
    state.actor = actor
    if state.detail:
        state.history.append(event)
    try:
        RULES[model](state, seq, data, broken)
    except RuleBroken as error:
        broken.append(finding_of(error))
    if not broken:
        return broken
    return [replace(finding, seq=seq, case=getattr(data, "case", None)) for finding in broken]


@cache
def _fields_added_since(format: int, type: str) -> list[tuple[str, Callable[[ev.Data], Any]]]:
    """Each one's name, and a function that reads it."""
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
