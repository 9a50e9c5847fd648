"""Names: finding the case, run or split that a user means, and saying what agent is behind a run's name.

For an unknown name, the error says what exists.

Names are compared exactly. Two runs can have names that look alike, as with a space at the end, and nothing warns of
it.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, TypedDict

from ledger.kernel import tags
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.kernel.state import Case, Run, Split, State, Where, role_of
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
    """Behind the gateway, a run records each server that it could call, whether or not its agent calls a model."""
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


def current_version(state: State, name: str) -> str:
    """Return the version for which a run's first name stands: the one on the held-out splits, or else the latest."""
    run = state.runs.get(name)
    if run is None or run.version_of is not None:
        return name
    return max(reversed(run.versions), key=lambda each: (each.is_under_test, len(each.held_out()) > 0)).name


def tested_version(state: State, name: str, splits: Sequence[str]) -> str:
    """Like `current_version`, but only for a held-out score. `splits` are those that the user names, if any."""
    current = current_version(state, name)
    if current != name and state.runs[current].held_out() and all(role_of(split) == "held-out" for split in splits):
        return current
    return name


def require_tag(state: State, name: str) -> str:
    known = state.tag_names.union(tags.BUILT_IN)
    if name not in known:
        raise InputError(f'no case has the tag "{name}". The tags are: {some(sorted(known), 20)}.')
    return name


def require_subset(state: State, splits: Sequence[Split], where: Where) -> None:
    """Refuse a subset that selects no case of these splits, or that has a value which none of them has."""
    for tag, values in where.items():
        require_tag(state, tag)
        known = {case.own_tag(tag) for split in splits for case in split.cases}
        if unknown := [value for value in values if value not in known]:
            choices = some(sorted(value for value in known if value is not None), 20) or "none"
            raise InputError(f'none of these cases has {some(unknown)} as its "{tag}". Their values are: {choices}.')
    if where and not any(split.selected(where) for split in splits):
        raise InputError(f"none of these cases has {describe_subset(where)}. Choose other values.")


def describe_subset(where: Where) -> str:
    """Return words such as: "family" = "market" and "horizon" = "7" or "30"."""
    return " and ".join(f'"{tag}" = ' + " or ".join(f'"{value}"' for value in values) for tag, values in where.items())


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
    return isinstance(name, str) and name not in state.splits and has_wildcards(name)


def has_wildcards(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def splits_matching(state: State, name: str | None) -> list[Split]:
    """Like `split_named`, but a pattern such as "week-*" returns all its matches, in the order of declaration."""
    if name is None or not state.splits or not is_pattern(state, name):
        return [split_named(state, name)]
    splits = [split for split in state.splits.values() if fnmatchcase(split.name, name)]
    if not splits:
        raise InputError(f'no split matches "{name}". The splits are {some(state.splits, 20)}.')
    return splits
