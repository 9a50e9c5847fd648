"""`ledger compare`: choosing the runs and cases for a leaderboard, and refusing unfair comparisons."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NotRequired, cast

from ledger.checks.registry import record_warnings
from ledger.checks.selection import CheckContext, select_pooled
from ledger.kernel.codes import Code
from ledger.kernel.errors import FindingDict, InputError, RuleBroken
from ledger.kernel.log.notes import HeadDict
from ledger.kernel.replay import Replay
from ledger.kernel.state import Split, State
from ledger.kernel.text import count, listed, some
from ledger.results import Notes
from ledger.scoring.kinds import KINDS, Kind
from ledger.settings.views import CompareSettings
from ledger.store.workspace import Workspace
from ledger.study.replay import notes_on_the_file, sound_replay
from ledger.verdict.evidence import differing_evidence
from ledger.verdict.names import run_named
from ledger.verdict.pooling import (
    PooledRun,
    default_splits,
    has_score,
    named_runs,
    names_of,
    needs_scorer,
    runs_on,
    splits_to_pool,
)
from ledger.views.leaderboard import Board, Leaderboard, Mover
from ledger.views.replay import tag_to_average_over

METRICS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in kind.metrics))


class Comparison(HeadDict, Board):
    """The keys that are not required are there for exactly two runs, and are those of `Difference`."""

    a: NotRequired[str]
    b: NotRequired[str]
    difference: NotRequired[float | None]
    stderr: NotRequired[float | None]
    ci: NotRequired[list[float] | None]
    p_value: NotRequired[float | None]
    n: NotRequired[int]
    clusters: NotRequired[int]
    movers: NotRequired[list[Mover]]
    unshared: list[str]  # the splits that `shared` left out
    warnings: list[FindingDict]  # those of `verify` on these runs and splits, beyond the caveats
    notes: list[str]


def compare(workspace: Workspace, settings: CompareSettings) -> Comparison:
    with sound_replay(workspace, settings.scorers) as replayed:
        return _comparison(replayed, settings, notes_on_the_file(replayed))


def _comparison(replay: Replay, settings: CompareSettings, notes: Notes) -> Comparison:
    state = replay.state
    names = settings.runs
    if len({run_named(state, name) for name in names}) < len(names):
        raise InputError("a run is named twice. Name each once.")
    if settings.metric not in (None, *METRICS):
        raise InputError(f"runs are compared by {listed(METRICS)}. `ledger replay` has the other metrics.")
    splits = splits_to_pool(state, settings.split) or default_splits(state, names)
    unshared = _unshared(state, splits, names, notes) if settings.shared else []
    splits = [split for split in splits if split.name not in unshared]
    runs = named_runs(state, splits, names) if names else _all_runs(state, splits)
    _check_evidence(runs, notes, allowed_to_differ=settings.different_evidence)
    kind = _one_kind(runs[0], settings.kind, settings.metric)
    tag = tag_to_average_over(state, settings.average_over)
    metric = state.metric(kind, settings.metric)
    if metric.function is None:
        raise needs_scorer(metric)

    leaderboard = Leaderboard(replay, runs, kind, metric, tag)
    context = CheckContext(state)
    board = leaderboard.board(context, settings.baseline)
    if board["leaderboard"][0]["value"] is None:
        raise InputError(f"no case of {names_of(splits)} has an outcome yet. `ledger status` says what comes first.")
    if other_kinds := [other.name for other in runs[0].kinds() if other is not kind]:
        notes.info(f"This leaves out the cases of the other kinds: {some(other_kinds)}.")
    warnings = record_warnings(select_pooled(context, splits, runs, tag))
    # mypy wants even the optional keys after a **.
    found = cast(
        Comparison,
        {**replay.head.to_dict(), **board, "unshared": unshared, "warnings": warnings, "notes": notes.texts()},
    )
    if len(names) == 2:
        a, b = names
        return {**found, **leaderboard.difference(a, b), "movers": leaderboard.movers(a, b)}
    return found


def _unshared(state: State, splits: Sequence[Split], names: Sequence[str], notes: Notes) -> list[str]:
    """Return the splits on which one of the runs has no score. With no names, take every run that has any there."""
    names = names or [name for name in state.runs if any(has_score(name, split) for split in splits)]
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


def _all_runs(state: State, splits: Sequence[Split]) -> list[PooledRun]:
    runs = runs_on(state, splits)
    if not runs:
        raise RuleBroken(
            Code.DIFFERENT_CASES, f"no run has a score on all of {names_of(splits)}. Pass --split or --shared."
        )
    return runs


def _check_evidence(runs: Sequence[PooledRun], notes: Notes, *, allowed_to_differ: bool) -> None:
    differing = differing_evidence(runs)
    if not differing:
        return
    readers = [f"{each.name} with {each.run.evidence}" for each in runs if each.run.evidence]
    message = (
        f"the runs saw different saved evidence on {count(len(differing), 'case')}: {some(differing)}. "
        f"The runs and their sets: {some(readers, 20)}."
    )
    if not allowed_to_differ:
        advice = "If that is the experiment, pass --different-evidence."
        raise RuleBroken(Code.DIFFERENT_EVIDENCE, f"{message} {advice}", differing)
    notes.info(f"Note that {message}")


def _one_kind(run: PooledRun, asked: str | None, metric: str | None) -> Kind:
    kinds = [kind for kind in run.kinds() if asked in (None, kind.name)]
    if len(kinds) > 1 and metric is not None:
        kinds = [kind for kind in kinds if metric in kind.metrics or not kind.metrics] or kinds
    if len(kinds) != 1:
        names = some(kind.name for kind in run.kinds())
        raise InputError(f"kinds are never averaged together. Pass --kind with one of {names}.")
    (kind,) = kinds
    if metric is not None and kind.metrics and metric not in kind.metrics:
        raise InputError(f"{kind.name} cases are compared by {' or '.join(kind.metrics)}. Change --metric.")
    return kind
