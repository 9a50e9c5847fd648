"""A run's versions. An edited agent runs as the next version of its name: mine, mine.2, mine.3.

Once a version has answered a held-out case, the agent can no longer change, unless that version is abandoned.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

from ledger.kernel.state import Run, RunOnSplit, State
from ledger.runner.recording import RunRequest, has_same_pins
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.verdict.names import current_version


def as_version(
    session: Session, request: RunRequest, *, may_be_new: bool, reserved: Collection[str] = ()
) -> RunRequest:
    """Return the request under the name of the version that has its agent, which may be a new one.

    If there can be none, return it under the name of the current version, which will then refuse it.
    """
    state = session.state
    first = state.runs.get(request.name)
    if first is None or first.version_of is not None or first.is_training:
        return request
    tested = next((run for run in first.versions if run.is_under_test), None)
    if tested is not None and (has_same_pins(tested, request) or _has_answered(session, tested)):
        return replace(request, name=tested.name)
    for run in reversed(first.versions):
        has_given_way = run is not first.versions[-1] and any(part.is_abandoned for part in run.splits.values())
        if has_same_pins(run, request) and not has_given_way:
            return replace(request, name=run.name)
    if not may_be_new:
        return replace(request, name=current_version(state, first.name))
    return as_next_version(state, request, reserved)


def as_next_version(state: State, request: RunRequest, reserved: Collection[str]) -> RunRequest:
    """`reserved` are the names of runs that are yet to start."""
    names = (f"{request.name}.{number}" for number in count(2))
    name = next(name for name in names if name not in state.runs and name not in reserved)
    return replace(request, name=name, version_of=request.name)


def _has_answered(session: Session, run: Run) -> bool:
    """Return whether it has closed on a held-out split, or has a prediction there."""
    parts = [part for part in run.held_out() if not part.is_abandoned]
    if any(part.is_closed for part in parts):
        return True
    state = session.focus(Scope(splits=[part.split.name for part in parts], runs=[run.name]))
    return any(state.runs[run.name].splits[part.split.name].predictions for part in parts)


def other_versions(state: State, request: RunRequest) -> list[Run]:
    run = state.runs.get(request.version_of or request.name)
    return [] if run is None else [each for each in run.versions if each.name != request.name]


def to_abandon(state: State, request: RunRequest) -> list[RunOnSplit]:
    """Return what other versions have left open. It gives way to this one, since its agent is gone."""
    return [part for run in other_versions(state, request) for part in run.splits.values() if not part.is_closed]
