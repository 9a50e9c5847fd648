"""Which runs and splits `ledger compare` takes, given names, patterns or nothing."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.state import Split, State
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.settings.views import CompareSettings
from ledger.verdict.names import has_wildcards, require_subset, run_named, tested_version
from ledger.verdict.pooling import PooledRun, default_splits, has_score, named_runs, names_of, splits_to_pool
from ledger.views.factors import runs_with_factor

_MOST_NAMES = 20  # in one message


class Lineup(NamedTuple):
    runs: list[PooledRun]  # in the order in which they were named
    baseline: str | None
    unshared: list[str]  # the splits that `shared` left out


def lineup(state: State, settings: CompareSettings, notes: Notes) -> Lineup:
    """A run that is named in full must have a score. The others are taken only if they have one."""
    in_full = [word for word in settings.runs if not _is_pattern(state, word)]
    if len({run_named(state, name) for name in in_full}) < len(in_full):
        raise InputError("a run is named twice. Name each once.")
    names = list(dict.fromkeys(name for word in settings.runs for name in _runs_matching(state, word)))
    if settings.factor is not None:
        with_the_factor = runs_with_factor(state, names, settings.factor)
        names = names or with_the_factor

    versions = _tested_versions(state, settings, in_full, names)
    splits = _splits(state, settings, [versions.get(name, name) for name in names])
    if splits[0].role != "held-out":
        versions = {}
        splits = _splits(state, settings, names)
    _explain_versions(state, in_full, names, versions, notes)
    names = [versions.get(name, name) for name in names]
    in_full = [versions.get(name, name) for name in in_full]

    names = _with_a_score(state, settings, splits, names, in_full, notes)
    if settings.factor is not None:
        names = _latest_versions(state, names, in_full, notes)
    unshared = _unshared(splits, names, notes) if settings.shared else []
    splits = [split for split in splits if split.name not in unshared]
    runs = named_runs(state, splits, names, settings.where)
    require_subset(state, splits, settings.where or {})
    baseline = settings.baseline
    if baseline is not None:
        baseline = tested_version(state, baseline, [split.name for split in splits])
    return Lineup(runs, baseline, unshared)


def _is_pattern(state: State, word: str) -> bool:
    return word not in state.runs and has_wildcards(word)


def _runs_matching(state: State, word: str) -> list[str]:
    if not _is_pattern(state, word):
        return [word]
    names = [name for name in state.runs if fnmatchcase(name, word)]
    if not names:
        raise InputError(f'no run matches "{word}". The runs are: {some(state.runs, _MOST_NAMES) or "none"}.')
    return names


def _splits(state: State, settings: CompareSettings, names: Sequence[str]) -> list[Split]:
    any_version = settings.factor is not None
    return splits_to_pool(state, settings.split) or default_splits(state, names, any_version=any_version)


# Versions


def _is_the_only_version_named(state: State, name: str, names: Sequence[str]) -> bool:
    return not any(version.name in names for version in state.runs[name].versions if version.name != name)


def _tested_versions(
    state: State, settings: CompareSettings, in_full: Sequence[str], names: Sequence[str]
) -> dict[str, str]:
    """Return what each name stands for on held-out splits, as in `attest`. Beside another version, it is literal."""
    alone = [name for name in in_full if _is_the_only_version_named(state, name, names)]
    return {name: tested_version(state, name, settings.split) for name in alone}


def _explain_versions(
    state: State, in_full: Sequence[str], names: Sequence[str], versions: dict[str, str], notes: Notes
) -> None:
    for name in in_full:
        first, *later = state.runs[name].versions
        if versions.get(name, name) != name:
            notes.info(f'"{name}" stands for "{versions[name]}", its version on the held-out cases.')
        elif later and name == first.name and _is_the_only_version_named(state, name, names):
            of_all = count(1 + len(later), "version")
            notes.info(f'"{name}" is the first of {of_all}. For the latest, name "{later[-1].name}".')


def _latest_versions(state: State, names: Sequence[str], in_full: Sequence[str], notes: Notes) -> list[str]:
    """Leave out each run that has a later version here, unless it was named in full."""
    earlier = []
    for name in names:
        latest = [version.name for version in state.runs[name].versions if version.name in names][-1]
        if name != latest and name not in in_full:
            earlier.append(name)
    if earlier:
        notes.info(f"This takes each run's latest version with a score, and not {some(earlier, _MOST_NAMES)}.")
    return [name for name in names if name not in earlier]


# Runs that lack a score


def _with_a_score(
    state: State,
    settings: CompareSettings,
    splits: Sequence[Split],
    names: Sequence[str],
    in_full: Sequence[str],
    notes: Notes,
) -> list[str]:
    """Choose from these runs, or with no names, from all. With `shared`, a score on one split is enough."""
    enough = any if settings.shared else all
    scored = [name for name in state.runs if enough(has_score(name, split) for split in splits)]
    place = names_of(splits)
    advice = "Pass another --split."
    if len(splits) > 1 and not settings.shared:
        place = f"all of {place}"
        advice = "Pass --split or --shared."

    for word in settings.runs:
        if _is_pattern(state, word) and not set(_runs_matching(state, word)) & set(scored):
            raise RuleBroken(Code.DIFFERENT_CASES, f'no run that matches "{word}" has a score on {place}. {advice}')
    taken = [name for name in names or scored if name in scored or name in in_full]
    if not taken:
        which = "run" if settings.factor is None else f'run with the factor "{settings.factor}"'
        raise RuleBroken(Code.DIFFERENT_CASES, f"no {which} has a score on {place}. {advice}")
    if passed_over := [name for name in names if name not in taken]:
        notes.info(f"This passes over the runs that have no score on {place}: {some(passed_over, _MOST_NAMES)}.")
    return taken


def _unshared(splits: Sequence[Split], names: Sequence[str], notes: Notes) -> list[str]:
    """Return the splits on which one of the runs has no score."""
    unshared = [split for split in splits if not all(has_score(name, split) for name in names)]
    if len(unshared) == len(splits):
        message = f"{some(names)} share no split on which each has a score. If one is still open, finish it."
        raise RuleBroken(Code.DIFFERENT_CASES, message)
    for name in names:
        by_reason = defaultdict(list)
        for split in unshared:
            if name not in split.runs:
                by_reason["did not take on"].append(split.name)
            elif not has_score(name, split):
                by_reason["was abandoned on" if split.runs[name].is_abandoned else "has no score on"].append(split.name)
        for reason, left_out in by_reason.items():
            notes.info(f'This leaves out the splits that "{name}" {reason}: {some(left_out, len(left_out))}.')
    return [split.name for split in unshared]
