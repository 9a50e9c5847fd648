"""Caveats about runs: what they did not answer or take on, and which others were tried."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from ledger.checks.caveats.cases import about
from ledger.checks.caveats.shown import ScoreSelection, label
from ledger.kernel import formats
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import RunOnSplit, Split, State
from ledger.kernel.text import count, listed, some
from ledger.scoring import baselines
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore, average, case_scores, counts_of, planned_figures, scored

MANY_RUNS = 5
_NEWEST_FORMULAS = max(formats.LONE_CLUSTER_CENTRED, formats.EVERY_LATE_VOID_COUNTED)


def _unrun(state: State, due_by: str | None) -> list[Split]:
    """The held-out splits that no run took on blind, once some other has been."""
    if not any(split.blind_runs() for split in state.held_out()):
        return []
    return [split for split in state.held_out() if not split.blind_runs() and not split.is_yet_to_come(due_by)]


def unrun_splits(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    splits = _unrun(state, shown.due_by)
    if splits and shown.has_held_out:
        message = f"no run took on these held-out splits blind: {_with_sizes(splits)}"
        ids = [case.id for split in splits for case in split.cases]
        yield Finding(Code.UNRUN_SPLIT, message, splits[0].cases[0].declared_at, ids[0], cases=ids)


def other_splits(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    if not any(split.role == "held-out" for split in shown.scored_splits):
        return
    named = {*shown.scored_splits, *_unrun(state, shown.due_by)}
    if splits := [split for split in state.held_out() if split not in named]:
        yield Finding(Code.OTHER_SPLITS, f"no score here counts these held-out splits: {_with_sizes(splits)}")


def _with_sizes(splits: list[Split]) -> str:
    return listed(f'"{split.name}" ({count(len(split.cases), "case")})' for split in splits)


def unblinded(shown: ScoreSelection) -> Iterator[Finding]:
    runs = [run for run in shown.runs if run.mode == "unblinded" and run.split.role == "held-out"]
    if runs:
        message = (
            f"unblinded on a held-out split, and so free to know the outcomes: {listed(label(run) for run in runs)}"
        )
        yield Finding(Code.UNBLINDED_RUN, message, runs[0].started_at)


def browsed(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """Those replies were not used. But a resume asks again, and a reply need not show that its model browsed."""
    for name in shown.run_names:
        places = []
        for run in state.runs[name].splits.values():
            places += [(state.cases[case], seq) for case, seq in run.browsed_at.items()]
        what = f'a reply for which the model of run "{name}" read the live web, as it may have for its other answers'
        yield from about(Code.MODEL_BROWSED, places, what)


def many(shown: ScoreSelection) -> Iterator[Finding]:
    splits = [split for split in shown.splits if split.role == "held-out" and len(split.runs) >= MANY_RUNS]
    for split in splits:
        message = f'{len(split.runs)} runs took on "{split.name}", so the best of them is flattered by luck'
        yield Finding(Code.MANY_RUNS, message, split.first_run_at)


def others(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """The runs on the same splits that have no score here, and the shown runs' unfinished work on other splits."""
    tried = [run for split in shown.splits for run in split.runs.values()]
    for name in shown.run_names:
        tried += [run for run in state.runs[name].splits.values() if not run.is_ranked]
    with_a_score = set(shown.ranked_runs)
    left_out = []
    for run in dict.fromkeys(tried):
        if run not in with_a_score and run.mode != "training":
            left_out.append(f"{label(run)} ({run.mode}, {run.progress}, {count(len(run.predictions), 'prediction')})")
    if left_out:
        yield Finding(Code.OTHER_RUNS, f"also tried, and left out here: {listed(left_out)}")


def replaced_primaries(shown: ScoreSelection) -> Iterator[Finding]:
    for split in shown.splits:
        former = [run for run in split.runs.values() if run.nominated_at is not None and not run.is_primary]
        if former and split.primary is not None:
            names = some(run.name for run in former)
            message = f'"{split.primary}" was named the primary run of "{split.name}" after {names} was abandoned'
            yield Finding(Code.PRIMARY_REPLACED, message, split.runs[split.primary].nominated_at)


def without_answer(shown: ScoreSelection) -> Iterator[Finding]:
    gaps = []
    for run in shown.ranked_runs:
        if imputed := [case for case in run.unanswered() if case.outcome is not None]:
            gaps.append(f"{label(run)} ({len(imputed):,})")
    if gaps:
        message = f"these runs did not answer some resolved cases, which count by the plan: {listed(gaps)}"
        yield Finding(Code.NO_ANSWER, message)


def misnamed(shown: ScoreSelection) -> Iterator[Finding]:
    """A reader would take such a run for the baseline, and nothing recomputes it."""
    for name in (baselines.UNIFORM, baselines.BASE_RATE):
        runs = [run for run in shown.runs if run.name == name and run.agent.kind != name]
        if runs:
            message = f'run "{name}" is not the baseline of that name: its agent is {runs[0].agent.name}'
            yield Finding(Code.MISNAMED_RUN, message, runs[0].started_at)


def partial_base_rates(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """A base rate from a few outcomes is easier to beat than one from all."""
    runs = [run for run in shown.ranked_runs if run.agent.kind == baselines.BASE_RATE]
    if not runs:
        return
    training = [case for case in state.training_cases() if case.was_sealed or case.is_revealed]
    revealed_at = sorted(case.revealed_at for case in training if case.revealed_at is not None)
    partial = []
    for run in runs:
        known = bisect_left(revealed_at, run.started_at)
        if known < len(training):
            partial.append(f"{label(run)} ({known:,})")
    if partial:
        message = f"a base rate began with only some of the {len(training):,} training outcomes: {listed(partial)}"
        yield Finding(Code.PARTIAL_BASE_RATE, message)


def weak_baseline(name: str, scores: Sequence[CaseScore], metric: Metric, tag: str | None) -> Iterator[Finding]:
    """Only a view that measures runs against another asks for this. `scores` are that run's, of one kind."""
    score = average(scored(scores), tag)
    if score is None or not scores[0].case.kind.has_mean:
        return
    faults = []
    uniform = baselines.uniform_score(scores, metric, tag)
    if uniform is not None and score > uniform:
        faults.append(f"scores {score:.6f}, and so worse than uniform answers, at {uniform:.6f}")
    if imputed := counts_of(scores)["imputed"]:
        faults.append(f"did not answer {count(imputed, 'case')}")
    if faults:
        yield Finding(Code.WEAK_BASELINE, f'skill is against "{name}", which {" and ".join(faults)}')


def capped_scores(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """The operator chose a custom metric's worst score, and a low one hides bad answers."""
    if state.plan.custom is None:
        return
    places = []
    for run in shown.ranked_runs:
        for kind in run.split.kinds():
            metric = state.metric(kind)
            if not metric.is_custom or metric.function is None:
                continue
            for each in case_scores(run, kind, metric):
                if each.status == "answered" and each.score == metric.worst:
                    places.append((each.case, run.predicted_at[each.case.id]))
    what = f"an answer that the metric failed on, or scored at the cap of {state.plan.custom.worst:g}"
    yield from about(Code.CAPPED_SCORE, places, what)


def older_formulas(state: State, shown: ScoreSelection) -> Iterator[Finding]:
    """The current scores that were recorded in an older format, where today's formulas give other figures."""
    differing = []
    for run in shown.ranked_runs:
        for kind, seq in run.scored_at.items():
            is_old = run.has_current_score(kind) and state.format_at(seq) < _NEWEST_FORMULAS
            if is_old and _may_differ(state, run) and run.replayed[kind] != planned_figures(state, run, kind):
                differing.append(seq)
    if differing:
        events = listed(str(seq) for seq in differing)
        message = f"a standard error or worst case was recorded by an older formula (events {events})"
        yield Finding(Code.OLDER_FORMULA, message, differing[0])


def _may_differ(state: State, run: RunOnSplit) -> bool:
    """This only spares most runs a second scoring."""
    return state.plan.average_over is not None or any(case.is_voided for case in run.split.cases)
