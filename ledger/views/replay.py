"""Scores recomputed from a replay: the plan's, or any other, by tag or by case."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, cast

from ledger.checks.caveats import Caveats
from ledger.kernel import tags
from ledger.kernel.errors import FindingDict, InputError
from ledger.kernel.log.notes import Checkpoint, HeadDict
from ledger.kernel.state import State
from ledger.kernel.text import some
from ledger.results import Notes
from ledger.scoring import scores as scoring
from ledger.scoring.kinds import KINDS, Kind
from ledger.scoring.metrics import Figures, Metric
from ledger.scoring.scores import CaseScore, CountedAs, counts_of
from ledger.verdict.pooling import PooledRun, ScoreLabel, needs_scorer, runs_on, shown_pooled, splits_to_pool
from ledger.views.selection import ShownScore, averaging, method_of, shown_apart, tag_named

DECOMPOSITION = ("reliability", "resolution", "uncertainty", "remainder")
METRICS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in (*kind.metrics, *kind.diagnostics)))


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    splits: Sequence[str]
    metrics: Sequence[str]
    average_over: str | None
    by: str | None
    per_case: bool


class RecomputedScore(ShownScore):
    exploratory: bool
    by: NotRequired[str]
    tag: NotRequired[str | None]  # this row's value of the tag `by`


class RecomputedCase(ScoreLabel):
    metric: str
    custom_metric: bool
    exploratory: bool
    case: str
    status: CountedAs
    prediction: Any
    outcome: Any
    score: float | None


class Recomputed(HeadDict):
    scores: list[RecomputedScore]
    cases: NotRequired[list[RecomputedCase]]
    caveats: list[FindingDict]
    notes: list[str]


def recompute(state: State, head: Checkpoint, options: ReplayOptions, notes: Notes) -> Recomputed:
    if unknown := set(options.metrics) - set(METRICS):
        raise InputError(f"there is no metric {some(unknown)}. Choose from {', '.join(METRICS)}.")
    tag = averaging(state, options.average_over)
    by = tag_named(state, options.by) if options.by else None
    if options.splits:
        splits = splits_to_pool(state, options.splits)
        runs = runs_on(state, splits)
        shown = shown_pooled(splits, runs, tag)
    else:
        shown = shown_apart(state, tag)
        runs = [PooledRun(state.runs[run.name], [run]) for run in shown.runs]

    rows = _RecomputedRows(state, tag, by, options.per_case)
    without_scorer = None
    for run in runs:
        for kind in run.kinds():
            planned = state.metric(kind)
            if planned.function is None:
                without_scorer = planned
                continue
            its_own = [name for name in dict.fromkeys(options.metrics) if name in (*kind.metrics, *kind.diagnostics)]
            if options.metrics and not its_own:
                notes.info(f"The {kind.name} cases have no {some(options.metrics)}, so they have the plan's metric.")
            for name in its_own or [planned.name]:
                rows.add(run, kind, name)
    if without_scorer:
        notes.warn(f"left out: {needs_scorer(without_scorer).message}")
    caveats = Caveats(state).listed(shown)
    found = cast(Recomputed, {**head.to_dict(), "scores": rows.scores, "caveats": caveats, "notes": notes.texts()})
    if options.per_case:
        found["cases"] = rows.cases
    return found


class _RecomputedRows:
    def __init__(self, state: State, tag: str | None, by: str | None, per_case: bool) -> None:
        self.state = state
        self.tag = tag
        self.by = by
        self.per_case = per_case
        self.scores: list[RecomputedScore] = []
        self.cases: list[RecomputedCase] = []

    def add(self, run: PooledRun, kind: Kind, name: str) -> None:
        """The rows for one of `METRICS`, or for the kind's own metric. A diagnostic imputes as the plan's does."""
        metric = self.state.metric(kind, name if name in kind.metrics else None)
        by_metric = _case_by_case(run.case_scores(kind, metric), kind, name, metric)
        label = run.label(kind)
        is_planned = name == self.state.metric(kind).name

        exploratory = not is_planned or self.tag != self.state.plan.average_over or self.by is not None
        for shown_as, scores in by_metric.items():
            parts = {None: scores} if self.by is None else _by_tag(self.state, scores, self.by)
            for value, part in parts.items():
                for figures in self._figures(part, kind, shown_as, metric):
                    method = method_of(metric, self.tag)
                    row = cast(RecomputedScore, {**label, "exploratory": exploratory, **figures, **method})
                    if self.by is not None:
                        row["by"] = self.by
                        row["tag"] = value
                    self.scores.append(row)
            if self.per_case and not _is_of_all_cases_together(kind, name):
                self.cases += [_case_row(label, shown_as, metric, each, is_planned=is_planned) for each in scores]

    def _figures(self, scores: list[CaseScore], kind: Kind, name: str, metric: Metric) -> list[Figures]:
        if name == metric.name:
            return [scoring.figures(scores, metric, self.tag)]
        if not _is_of_all_cases_together(kind, name):
            return [{**scoring.figures(scores, metric, self.tag), "metric": name, "worst_case": None}]
        from ledger.views import diagnostics  # NumPy is slow to load

        values = diagnostics.figures(diagnostics.yes_no_questions(scores, metric, self.tag))
        counts = counts_of(scores)
        parts = DECOMPOSITION if name == "decomposition" else (name,)
        return [
            {"metric": part, "value": values.get(part), "stderr": None, "worst_case": None, "counts": counts}
            for part in parts
        ]


def _is_of_all_cases_together(kind: Kind, name: str) -> bool:
    """A custom metric may have the name of a diagnostic."""
    return name in kind.diagnostics and name in ("auc", "ece", "decomposition")


def _case_by_case(scores: list[CaseScore], kind: Kind, name: str, metric: Metric) -> dict[str, list[CaseScore]]:
    """Each case's value of a metric, under the name that its rows have. Coverage has one for each interval."""
    if name not in kind.diagnostics or _is_of_all_cases_together(kind, name):
        return {name: scores}
    from ledger.views import diagnostics  # NumPy is slow to load

    if name == "accuracy":
        return {name: diagnostics.accuracies(scores, metric)}
    return {f"{name}-{width}": inside for width, inside in diagnostics.coverages(scores, metric).items()}


def _case_row(label: ScoreLabel, name: str, metric: Metric, each: CaseScore, *, is_planned: bool) -> RecomputedCase:
    return {
        **label,
        "metric": name,
        "custom_metric": metric.is_custom,
        "exploratory": not is_planned,
        "case": each.case.id,
        "status": each.status,
        "prediction": each.prediction,
        "outcome": each.case.outcome,
        "score": each.score,
    }


def _by_tag(state: State, scores: list[CaseScore], tag: str) -> dict[str | None, list[CaseScore]]:
    """In the order of the tag's values, after the cases that lack it."""
    parts = defaultdict(list)
    for each in scores:
        parts[each.case.tag(tag)].append(each)
    values = sorted(parts, key=lambda value: value or "")
    if tag == tags.HORIZON and tag not in state.tag_names:
        values.sort(key=lambda value: int(value or 0))
    return {value: parts[value] for value in values}
