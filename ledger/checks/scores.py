"""Checks on baselines, custom metrics and recorded scores."""

from bisect import bisect_left
from collections.abc import Iterator

from ledger.checks.registry import Observation, about, check
from ledger.checks.selection import Selection
from ledger.kernel import formats
from ledger.kernel.state import RunOnSplit, State
from ledger.kernel.text import count, listed
from ledger.scoring import baselines
from ledger.scoring.scores import average, case_scores, counts_of, planned_figures, scored
from ledger.verdict.pooling import run_label

_NEWEST_FORMULAS = max(formats.LONE_CLUSTER_CENTRED, formats.EVERY_LATE_VOID_COUNTED, formats.EARLY_VOIDS_COUNTED)


# Baselines


@check("misnamed-run", severity="note", order=120, clause="it is not the baseline whose name it has")
def misnamed_runs(selection: Selection) -> Iterator[Observation]:
    """A run is called `uniform` or `base-rate`, but its agent is not that baseline.

    A reader would take such a run for the baseline, and nothing recomputes it.
    """
    for name in (baselines.UNIFORM, baselines.BASE_RATE):
        runs = [run for run in selection.runs if run.name == name and run.agent.kind != name]
        if runs:
            message = f'run "{name}" is not the baseline of that name: its agent is {runs[0].agent.name}'
            yield Observation(message, runs[0].started_at)


@check(
    "partial-base-rate",
    severity="note",
    order=140,
    clause="the base rate rests on only some of the training outcomes",
)
def partial_base_rates(selection: Selection) -> Iterator[Observation]:
    """A `base-rate` run started before all the training outcomes were revealed.

    A base rate from a few outcomes is easier to beat than one from all.
    """
    runs = [run for run in selection.ranked_runs if run.agent.kind == baselines.BASE_RATE]
    if not runs:
        return
    training = [case for case in selection.state.training_cases() if case.was_sealed or case.is_revealed]
    revealed_at = sorted(case.revealed_at for case in training if case.revealed_at is not None)
    partial = []
    for run in runs:
        known = bisect_left(revealed_at, run.started_at)
        if known < len(training):
            partial.append(f"{run_label(run)} ({known:,})")
    if partial:
        message = f"a base rate began with only some of the {len(training):,} training outcomes: {listed(partial)}"
        yield Observation(message)


@check("weak-baseline", severity="note", order=200)
def weak_baselines(selection: Selection) -> Iterator[Observation]:
    """A leaderboard measures skill against a run that does worse than uniform answers, or did not answer every case."""
    for name, scores, metric in selection.baselines:
        score = average(scored(scores), selection.tag)
        if score is None or not scores[0].case.kind.has_mean:
            continue
        faults = []
        uniform = baselines.uniform_score(scores, metric, selection.tag)
        if uniform is not None and score > uniform:
            faults.append(f"scores {score:.6f}, and so worse than uniform answers, at {uniform:.6f}")
        if imputed := counts_of(scores)["imputed"]:
            faults.append(f"did not answer {count(imputed, 'case')}")
        if faults:
            yield Observation(f'skill is against "{name}", which {" and ".join(faults)}')


# Custom metrics


@check("capped-score", severity="warning", order=230, clause="the metric was capped on {cases}")
def capped_scores(selection: Selection) -> Iterator[Observation]:
    """A custom metric failed on an answer, or gave it the worst score.

    The operator chose that worst score, and a low one hides bad answers.
    """
    if selection.state.plan.custom is None:
        return
    places = []
    for run in selection.ranked_runs:
        for kind in run.split.kinds():
            metric = selection.state.metric(kind)
            if not metric.is_custom or metric.function is None:
                continue
            for each in case_scores(run, kind, metric):
                if each.status == "answered" and each.score == metric.worst:
                    places.append((each.case, run.predicted_at[each.case.id]))
    problem = f"an answer that the metric failed on, or scored at the cap of {selection.state.plan.custom.worst:g}"
    yield from about(places, problem)


# Recorded scores


@check("older-formula", severity="note", order=190)
def older_formulas(selection: Selection) -> Iterator[Observation]:
    """A score recorded in an older format has another standard error or worst case than today's formulas give."""
    state = selection.state
    differing = []
    for run in selection.ranked_runs:
        for kind, seq in run.scored_at.items():
            is_old = run.has_current_score(kind) and state.format_at(seq) < _NEWEST_FORMULAS
            if is_old and _may_differ(state, run) and run.replayed[kind] != planned_figures(state, run, kind):
                differing.append(seq)
    if differing:
        events = listed(str(seq) for seq in differing)
        message = f"a standard error or worst case was recorded by an older formula (events {events})"
        yield Observation(message, differing[0])


def _may_differ(state: State, run: RunOnSplit) -> bool:
    """A quick test, which spares most runs a second scoring."""
    return state.plan.average_over is not None or any(case.is_voided for case in run.split.cases)
