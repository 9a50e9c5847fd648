"""Scores recomputed from a replay: the plan's, or any other, by tag or by case."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ledger.core import events as ev
from ledger.core import scoring
from ledger.core.scoring import Mark, Metric
from ledger.core.state import Run, Split, State, Stint
from ledger.errors import InputError, some
from ledger.workflow import scores
from ledger.workflow.session import split_named

PROPER = ("brier", "log")
DECOMPOSITION = ("reliability", "resolution", "uncertainty", "remainder")
METRICS = (*PROPER, "accuracy", "auc", "ece", "decomposition")


@dataclass(frozen=True)
class Entry:
    """One run on one split, or on several that are pooled."""

    run: Run
    stints: Sequence[Stint]

    @property
    def mode(self) -> str:
        return "blind" if all(stint.mode == "blind" for stint in self.stints) else "unblinded"

    def names(self, kind: ev.Kind) -> dict[str, Any]:
        split = "+".join(stint.split.name for stint in self.stints)
        return {"run": self.run.name, "split": split, "kind": kind, "mode": self.mode}

    def kinds(self) -> list[ev.Kind]:
        return sorted({kind for stint in self.stints for kind in stint.split.kinds()})

    def marks(self, kind: ev.Kind, metric: Metric) -> list[Mark]:
        return [mark for stint in self.stints for mark in scoring.marks(stint, kind, metric)]


def pooled_splits(state: State, names: Sequence[str]) -> list[Split]:
    splits = [split_named(state, name) for name in dict.fromkeys(names)]
    if len({split.role for split in splits}) > 1:
        raise InputError(f"{some(names)} have different roles, so they cannot be pooled. Choose splits of one role.")
    return splits


def entries_on(state: State, splits: Sequence[Split]) -> tuple[list[Entry], list[str]]:
    """The runs that have a score on all of these splits, and a note on those that have on only some."""
    entries, partial = [], []
    for run in state.runs.values():
        stints = [stint for split in splits if (stint := run.stints.get(split.name)) and stint.ranked]
        if len(stints) == len(splits):
            entries.append(Entry(run, stints))
        elif stints:
            partial.append(run.name)
    return entries, [f"Left out, as not closed on every pooled split: {some(partial)}."] * bool(partial)


def averaging(state: State, name: str | None) -> str | None:
    """The tag to average over: the plan's, the one named, or none for "none"."""
    return state.plan.average_over if name is None else None if name == "none" else _tag(state, name)


def _tag(state: State, name: str) -> str:
    known = {tag for case in state.cases.values() for tag in case.spec.tags or ()}
    if name not in known:
        raise InputError(f'no case has the tag "{name}". The tags are: {some(sorted(known), 20) or "none"}.')
    return name


def recompute(
    state: State,
    splits: Sequence[str],
    metrics: Sequence[str],
    average_over: str | None,
    by: str | None,
    per_case: bool,
) -> dict[str, Any]:
    if unknown := set(metrics) - set(METRICS):
        raise InputError(f"there is no metric {some(unknown)}. Choose from {', '.join(METRICS)}.")
    tag, by = averaging(state, average_over), by and _tag(state, by)
    entries, notes = [Entry(stint.run, [stint]) for stint in state.stints() if stint.ranked], list[str]()
    if splits:
        entries, notes = entries_on(state, pooled_splits(state, splits))
    rows: list[dict[str, Any]] = []
    cases: list[dict[str, Any]] = []
    for entry, kind, name in _combinations(state, entries, metrics, notes):
        metric = scoring.metric_for(state, kind, name if name in PROPER else None)
        marks = entry.marks(kind, metric)
        if name == "accuracy":
            from ledger.analysis.diagnostics import hit

            marks = [mark if mark.score is None else mark._replace(score=hit(mark, metric)) for mark in marks]
        planned = name == scoring.metric_for(state, kind).name
        exploratory = not planned or tag != state.plan.average_over or by is not None
        for label, part in _parts(marks, by):
            fixed = entry.names(kind) | label | {"exploratory": exploratory}
            rows += [fixed | figures for figures in _figures(part, name, metric, tag)]
        if per_case and name in (metric.name, "accuracy"):
            cases += [entry.names(kind) | {"metric": name, "exploratory": not planned} | _case(m) for m in marks]
    return {"scores": rows} | ({"cases": cases} if per_case else {}) | {"notes": notes + scores.left_out(state)}


def _combinations(
    state: State, entries: list[Entry], metrics: Sequence[str], notes: list[str]
) -> Iterator[tuple[Entry, ev.Kind, str]]:
    for entry in entries:
        for kind in entry.kinds():
            planned = scoring.metric_for(state, kind)
            if kind != "custom":
                yield from ((entry, kind, name) for name in dict.fromkeys(metrics or [planned.name]))
            elif planned.function:
                yield entry, kind, planned.name
            elif (note := f"Warning: left out: {scores.needs_scorer(state).message}") not in notes:
                notes.append(note)


def _parts(marks: list[Mark], by: str | None) -> Iterator[tuple[dict[str, Any], list[Mark]]]:
    if by is None:
        yield {}, marks
        return
    parts = defaultdict(list)
    for mark in marks:
        parts[mark.case.tag(by)].append(mark)
    for value in sorted(parts, key=lambda value: value or ""):
        yield {"by": by, "tag": value}, parts[value]


def _figures(marks: list[Mark], name: str, metric: Metric, tag: str | None) -> list[dict[str, Any]]:
    if name == metric.name:
        return [scoring.summary(marks, metric, tag)]
    if name == "accuracy":
        return [scoring.summary(marks, metric, tag) | {"metric": name, "worst_case": None}]
    from ledger.analysis import diagnostics

    found = diagnostics.figures(*diagnostics.pairs(marks, metric, tag))
    rest = {"stderr": None, "worst_case": None, "counts": scoring.tally(marks)}
    return [{"metric": n, "value": found.get(n)} | rest for n in (DECOMPOSITION if name == "decomposition" else [name])]


def _case(mark: Mark) -> dict[str, Any]:
    fields = {"case": mark.case.id, "status": mark.status, "prediction": mark.prediction}
    return fields | {"outcome": mark.case.outcome, "score": mark.score}
