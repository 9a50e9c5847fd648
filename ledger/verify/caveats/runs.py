"""Caveats about runs: what they did not answer or take on, and which others were tried."""

from collections.abc import Iterator

from ledger.codes import Code
from ledger.core import baselines, formats, scoring
from ledger.core.state import RunOnSplit, SavedSearch, Split, State, all_pending
from ledger.errors import Finding
from ledger.text import count, listed, some
from ledger.verify.caveats.cases import about
from ledger.verify.caveats.shown import Shown

MANY_RUNS = 5


def _label(run: RunOnSplit) -> str:
    return f'"{run.name}" on "{run.split.name}"'


def _shows_held_out(shown: Shown) -> bool:
    return any(split.role == "held-out" for split in shown.splits)


def _unrun(state: State, due_by: str | None) -> list[Split]:
    """The held-out splits that no run took on blind, once some other has been."""
    if not any(split.blind_runs() for split in state.held_out()):
        return []
    unrun = []
    for split in state.held_out():
        if split.blind_runs() or all(case.is_excused for case in split.cases):
            continue
        is_yet_to_come = all_pending(split.cases, due_by) and not any(case.was_sealed for case in split.cases)
        if not is_yet_to_come:
            unrun.append(split)
    return unrun


def unrun_splits(state: State, shown: Shown) -> Iterator[Finding]:
    splits = _unrun(state, shown.due_by)
    if splits and _shows_held_out(shown):
        sizes = listed(f'"{split.name}" ({count(len(split.cases), "case")})' for split in splits)
        message = f"no run took on {count(len(splits), 'held-out split')} blind, so no blind score counts {sizes}"
        ids = [case.id for split in splits for case in split.cases]
        yield Finding(Code.UNRUN_SPLIT, message, splits[0].cases[0].declared_at, ids[0], cases=ids)


def other_splits(state: State, shown: Shown) -> Iterator[Finding]:
    if not _shows_held_out(shown):
        return
    named = {*shown.splits, *_unrun(state, shown.due_by)}
    if names := [split.name for split in state.held_out() if split not in named]:
        yield Finding(Code.OTHER_SPLITS, f"the ledger has {count(len(names), 'other held-out split')}: {some(names)}")


def unblinded(shown: Shown) -> Iterator[Finding]:
    runs = [run for run in shown.runs if run.mode == "unblinded" and run.split.role == "held-out"]
    if runs:
        message = (
            f"unblinded on a held-out split, and so free to know the outcomes: {listed(_label(run) for run in runs)}"
        )
        yield Finding(Code.UNBLINDED_RUN, message, runs[0].started_at)


def many(shown: Shown) -> Iterator[Finding]:
    splits = [split for split in shown.splits if split.role == "held-out" and len(split.runs) >= MANY_RUNS]
    for split in splits:
        message = f'{len(split.runs)} runs took on "{split.name}", so the best of them is flattered by luck'
        yield Finding(Code.MANY_RUNS, message, split.first_run_at)


def others(shown: Shown) -> Iterator[Finding]:
    """The runs on the same splits that have no score here."""
    with_a_score = set(shown.ranked_runs)
    left_out = []
    for split in shown.splits:
        for run in split.runs.values():
            if run not in with_a_score and run.mode != "training":
                left_out.append(f"{_label(run)} ({run.mode}, {run.progress})")
    if left_out:
        yield Finding(Code.OTHER_RUNS, f"also tried, and left out here: {listed(left_out)}")


def replaced_primaries(shown: Shown) -> Iterator[Finding]:
    for split in shown.splits:
        former = [run for run in split.runs.values() if run.nominated_at is not None and not run.is_primary]
        if former and split.primary is not None:
            names = some(run.name for run in former)
            message = f'"{split.primary}" was named the primary run of "{split.name}" after {names} was abandoned'
            yield Finding(Code.PRIMARY_REPLACED, message, split.runs[split.primary].nominated_at)


def without_answer(shown: Shown) -> Iterator[Finding]:
    gaps = []
    for run in shown.ranked_runs:
        if imputed := [case for case in run.unanswered() if case.outcome is not None]:
            gaps.append(f"{_label(run)} ({len(imputed):,})")
    if gaps:
        message = f"some scores include cases that the run did not answer, counted by the plan: {listed(gaps)}"
        yield Finding(Code.NO_ANSWER, message)


def misnamed(shown: Shown) -> Iterator[Finding]:
    """A reader would take such a run for the baseline, and nothing recomputes it."""
    for name in (baselines.UNIFORM, baselines.BASE_RATE):
        runs = [run for run in shown.runs if run.name == name and run.agent.kind != name]
        if runs:
            message = f'run "{name}" is not the baseline of that name: its agent is {runs[0].agent.name}'
            yield Finding(Code.MISNAMED_RUN, message, runs[0].started_at)


def mismatched_searches(state: State, shown: Shown) -> Iterator[Finding]:
    for run in shown.runs:
        places = []
        for name, searches in run.own_searches.items():
            places += [(state.cases[name], search.seq) for search in searches if not _is_as_pinned(search, run)]
        what = f"a search that was served to {_label(run)} with another source, k or recency than that run pinned"
        yield from about(Code.SEARCH_MISMATCH, places, what)


def _is_as_pinned(search: SavedSearch, run: RunOnSplit) -> bool:
    pinned = (run.agent.settings or {}).get("search")
    if not isinstance(pinned, dict):
        return False
    served = search.settings
    return (served.source, served.k, served.recency) == (pinned.get("source"), pinned.get("k"), pinned.get("recency"))


def capped_scores(state: State, shown: Shown) -> Iterator[Finding]:
    """The operator chose a custom metric's worst score, and a low one hides bad answers."""
    if state.plan.custom is None:
        return
    places = []
    for run in shown.ranked_runs:
        for kind in run.split.kinds():
            metric = state.metric(kind)
            if not metric.is_custom or metric.function is None:
                continue
            for each in scoring.case_scores(run, kind, metric):
                if each.status == "answered" and each.score == metric.worst:
                    places.append((each.case, run.predicted_at[each.case.id]))
    what = f"an answer that the metric failed on, or scored at the cap of {state.plan.custom.worst:g}"
    yield from about(Code.CAPPED_SCORE, places, what)


def older_formulas(state: State, shown: Shown) -> Iterator[Finding]:
    """The current scores that were recorded in an older format, where today's formulas give other figures."""
    differing = []
    for run in shown.ranked_runs:
        for kind, seq in run.scored_at.items():
            is_old = run.has_current_score(kind) and state.format_at(seq) < formats.NEWEST
            if is_old and _may_differ(state, run) and run.replayed[kind] != scoring.planned_figures(state, run, kind):
                differing.append(seq)
    if differing:
        events = listed(str(seq) for seq in differing)
        message = f"a standard error or worst case was recorded by an older formula (events {events})"
        yield Finding(Code.OLDER_FORMULA, message, differing[0])


def _may_differ(state: State, run: RunOnSplit) -> bool:
    """This only spares most runs a second scoring."""
    return state.plan.average_over is not None or any(case.is_voided for case in run.split.cases)
