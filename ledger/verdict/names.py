"""Names: finding the case, run or split that a user means, and saying what agent is behind a run's name.

For an unknown name, the error says what exists.
"""

from fnmatch import fnmatchcase
from typing import Any, TypedDict

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case, Run, Split, State
from ledger.kernel.text import some


class NamedAgent(TypedDict):
    """What made a run's predictions. The run's own name says nothing, since the operator chose it."""

    kind: str
    name: str
    sha256: str | None  # of its source file, prompt or bundle
    config: dict[str, Any] | None
    hosts: list[str]  # where its model calls went, by the operator's word


def agent_of(run: Run) -> NamedAgent:
    agent = run.agent
    return {
        "kind": agent.kind,
        "name": agent.name,
        "sha256": agent.bundle or agent.sha256,
        "config": agent.config,
        "hosts": hosts_of(run),
    }


def hosts_of(run: Run) -> list[str]:
    """Behind the gateway, a run records a server for each provider, whether or not its agent calls a model."""
    parts = run.splits.values()
    if run.agent.kind != "openai" and not any(part.names_a_model for part in parts):
        return []
    return sorted({_host(address) for part in parts for address in part.servers})


def _host(address: str) -> str:
    """Return the host and port. `urlsplit` would raise on some of the strings that a ledger can hold."""
    return address.split("://", 1)[-1].partition("/")[0].partition("?")[0].rpartition("@")[2]


def case_named(state: State, name: str) -> Case:
    if name not in state.cases:
        raise InputError(f'case "{name}" is not declared. `ledger export cases` lists the ids.', Code.UNKNOWN_CASE)
    return state.cases[name]


def run_named(state: State, name: str) -> Run:
    if not isinstance(name, str) or name not in state.runs:
        raise InputError(f'there is no run "{name}". The runs are: {some(state.runs, 20) or "none"}.')
    return state.runs[name]


def split_named(state: State, name: str | None) -> Split:
    """Return the named split, or with no name, the only held-out one."""
    if not state.splits:
        raise InputError("the ledger has no cases yet. Run `ledger declare FILE` first.")
    if name is None:
        held_out = state.held_out()
        if len(held_out) != 1:
            raise InputError(f"there is no single held-out split. Pass --split with one of {some(state.splits, 20)}.")
        return held_out[0]
    if name not in state.splits:
        raise InputError(f'there is no split "{name}". The splits are {some(state.splits, 20)}.')
    return state.splits[name]


def is_pattern(state: State, name: str | None) -> bool:
    """Return whether the name is a glob. If a split has this very name, it is not, whatever signs are in it."""
    return isinstance(name, str) and name not in state.splits and any(sign in name for sign in "*?[")


def splits_matching(state: State, name: str | None) -> list[Split]:
    """Like `split_named`, but a pattern such as "week-*" returns all its matches, in the order of declaration."""
    if name is None or not state.splits or not is_pattern(state, name):
        return [split_named(state, name)]
    splits = [split for split in state.splits.values() if fnmatchcase(split.name, name)]
    if not splits:
        raise InputError(f'no split matches "{name}". The splits are {some(state.splits, 20)}.')
    return splits
