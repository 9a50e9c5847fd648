"""`ledger compare`: a leaderboard, with what its reader must know about how the runs differ and what was registered."""

import shlex
from collections.abc import Sequence
from typing import NotRequired, cast

from ledger.checks.registry import record_warnings
from ledger.checks.selection import CheckContext, select_pooled
from ledger.kernel.codes import Code
from ledger.kernel.errors import FindingDict, InputError, RuleBroken
from ledger.kernel.log.notes import HeadDict
from ledger.kernel.replay import Replay
from ledger.kernel.state import Analysis, State
from ledger.kernel.text import count, listed, some
from ledger.results import Notes
from ledger.runner.pins import Pinned, differences
from ledger.scoring.kinds import KINDS, Kind
from ledger.settings.views import CompareSettings
from ledger.store.workspace import Workspace
from ledger.study.replay import notes_on_the_file, sound_replay
from ledger.verdict.analysis import analysis_of, governs, has_the_registered_cases, rival_in
from ledger.verdict.evidence import differing_evidence
from ledger.verdict.names import describe_subset
from ledger.verdict.pooling import PooledRun, names_of, needs_scorer
from ledger.views.factors import Factor, factor_of
from ledger.views.leaderboard import Board, Leaderboard, Mover
from ledger.views.lineup import lineup
from ledger.views.replay import tag_to_average_over

METRICS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in kind.metrics))


class Comparison(HeadDict, Board):
    """The keys that are not required are there for exactly two named runs, and no `factor`."""

    a: NotRequired[str]
    b: NotRequired[str]
    difference: NotRequired[float | None]
    stderr: NotRequired[float | None]
    ci: NotRequired[list[float] | None]
    p_value: NotRequired[float | None]
    n: NotRequired[int]
    clusters: NotRequired[int]
    movers: NotRequired[list[Mover]]
    differences: NotRequired[list[str]]  # in what the two runs pin
    factor: Factor | None
    unshared: list[str]  # the splits that `shared` left out
    warnings: list[FindingDict]  # those of `verify` on these runs and splits, beyond the caveats
    notes: list[str]


def compare(workspace: Workspace, settings: CompareSettings) -> Comparison:
    with sound_replay(workspace, settings.scorers) as replayed:
        return comparison(replayed, settings, notes_on_the_file(replayed))


def comparison(replay: Replay, settings: CompareSettings, notes: Notes) -> Comparison:
    """Compare runs in a sound replay. This adds to `notes`, and the result has all of them."""
    state = replay.state
    if settings.metric not in (None, *METRICS):
        raise InputError(f"runs are compared by {listed(METRICS)}. `ledger replay` has the other metrics.")
    runs, baseline, unshared = lineup(state, settings, notes)
    splits = runs[0].splits
    _check_evidence(runs, notes, allowed_to_differ=settings.different_evidence or _is_an_experiment(runs))
    kind = _one_kind(runs[0], settings.kind, settings.metric)
    tag = tag_to_average_over(state, settings.average_over)
    metric = state.metric(kind, settings.metric)
    if metric.function is None:
        raise needs_scorer(metric)

    leaderboard = Leaderboard(replay, runs, kind, metric, tag)
    context = CheckContext(state)
    board = leaderboard.board(context, baseline)
    if board["leaderboard"][0]["value"] is None:
        cases = names_of(splits) + (f" with {describe_subset(settings.where)}" if settings.where else "")
        raise InputError(f"no case of {cases} has an outcome yet. `ledger status` says what comes first.")
    if other_kinds := [other.name for other in runs[0].kinds() if other is not kind]:
        notes.info(f"This leaves out the cases of the other kinds: {some(other_kinds)}.")
    if settings.where is None or "subset" in board["chosen_afterwards"]:
        _point_to_the_registered_subset(state, runs, notes)

    factor = None
    paired = {}
    if settings.factor is not None:
        factor = factor_of(leaderboard, board["leaderboard"], settings.factor, notes)
    elif settings.runs and len(runs) == 2:
        a, b = runs
        paired = {
            **leaderboard.difference(a.name, b.name),
            "movers": leaderboard.movers(a.name, b.name),
            "differences": differences(Pinned.of(state, a.run), Pinned.of(state, b.run)),
        }
        if remark := _about_another_rival(state, a, b) or _about_another_rival(state, b, a):
            board["chosen_afterwards"].insert(0, "rival")
            notes.info(remark)
    warnings = record_warnings(select_pooled(context, splits, runs, tag))
    remarks = {"unshared": unshared, "warnings": warnings, "notes": notes.texts()}
    # mypy wants even the optional keys after a **.
    return cast(Comparison, {**replay.head.to_dict(), **board, "factor": factor, **remarks, **paired})


def _analysis_here(run: PooledRun) -> Analysis | None:
    """Return the run's registered analysis, if that governs any of these splits."""
    analysis = analysis_of(run.run)
    return analysis if any(split.analysis is analysis for split in run.splits) else None


def _point_to_the_registered_subset(state: State, runs: Sequence[PooledRun], notes: Notes) -> None:
    is_tuning = runs[0].splits[0].role != "held-out"
    for run in runs:
        analysis = _analysis_here(run)
        if is_tuning and state.analyses and state.analyses[-1].is_about(run.run):
            analysis = state.analyses[-1]
        if analysis is None or not analysis.where or has_the_registered_cases(run):
            continue
        options = []
        for tag, values in analysis.where.items():
            for value in values:
                options += ["--where", f"{tag}={value}"]
        if not is_tuning and not governs(analysis, run.splits):
            for split in run.splits:
                if split.analysis is analysis:
                    options += ["--split", split.name]
        notes.info(
            f'The registered analysis of "{analysis.run}" is about the cases with {describe_subset(analysis.where)}. '
            f"For those, pass {shlex.join(options)}"
        )


def _about_another_rival(state: State, run: PooledRun, other: PooledRun) -> str | None:
    analysis = _analysis_here(run)
    rival = None if analysis is None else rival_in(state, analysis)
    if rival in (None, other.name):
        return None
    return f'The registered rival of "{run.name}" is "{rival}", so "{other.name}" was chosen afterwards.'


def _is_an_experiment(runs: Sequence[PooledRun]) -> bool:
    """A run of a matrix, or a later version, was made to differ from the others."""
    return any(each.run.factors or each.run.version_of is not None for each in runs)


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
