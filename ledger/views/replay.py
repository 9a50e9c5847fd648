"""`ledger replay`: scores recomputed from the events, by the plan's metric or any other, by tag or by case."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NotRequired, cast

from ledger.checks.registry import caveats
from ledger.checks.selection import CheckContext, select_all, select_pooled
from ledger.kernel import tags
from ledger.kernel.errors import FindingDict, InputError
from ledger.kernel.log.notes import Checkpoint, HeadDict
from ledger.kernel.state import State
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring import scores as scoring
from ledger.scoring.kinds import KINDS, Kind
from ledger.scoring.metrics import Figures, Metric
from ledger.scoring.scores import CaseScore, CountedAs, counts_of
from ledger.settings.model import Spec
from ledger.settings.views import ReplaySettings
from ledger.store.workspace import Workspace
from ledger.study.replay import notes_on_the_file, sound_replay, unpinned_among
from ledger.verdict.analysis import chosen_afterwards, subset_as_dict
from ledger.verdict.names import require_subset, require_tag
from ledger.verdict.pooling import (
    PooledRun,
    Score,
    ScoreLabel,
    ScoreMethod,
    method_of,
    needs_scorer,
    runs_on,
    splits_to_pool,
)
from ledger.views.unpinned import UnpinnedMetric, load_unpinned

DECOMPOSITION = ("reliability", "resolution", "uncertainty", "remainder")
METRICS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in (*kind.metrics, *kind.diagnostics)))


class ShownScore(Score, ScoreMethod):
    """A score as `replay` and `compare` show it."""

    unclipped: float | None  # the value with nothing clipped to a range, if an outcome was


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
    unclipped: float | None


class Recomputed(HeadDict):
    scores: list[RecomputedScore]
    where: dict[str, list[str]]  # the subset of the cases. Empty for all of them
    cases: NotRequired[list[RecomputedCase]]
    caveats: list[FindingDict]
    notes: list[str]


def replay(workspace: Workspace, settings: ReplaySettings) -> Recomputed:
    at = settings.at
    unpinned = unpinned_among(workspace, settings.scorers)
    with sound_replay(workspace, [spec for spec in settings.scorers if spec not in unpinned], until=at) as replayed:
        notes = notes_on_the_file(replayed)
        head = replayed.head
        if at is not None and at < replayed.head.size - 1:
            head = replayed.head_at(at + 1)
            later = count(replayed.head.size - 1 - at, "later event")
            notes.info(f"This is as of event {at}. It leaves out {later}, which may void or correct these cases.")
        return _recompute(replayed.state, head, settings, unpinned, notes)


def _recompute(
    state: State, head: Checkpoint, settings: ReplaySettings, unpinned: list[Spec], notes: Notes
) -> Recomputed:
    if unknown := set(settings.metric) - set(METRICS):
        raise InputError(f"there is no metric {some(unknown)}. Choose from {', '.join(METRICS)}.")
    tag = tag_to_average_over(state, settings.average_over)
    by = require_tag(state, settings.by) if settings.by else None
    where = settings.where or {}
    if settings.split:
        splits = splits_to_pool(state, settings.split)
        runs = runs_on(state, splits, where)
        selection = select_pooled(CheckContext(state), splits, runs, tag)
    else:
        splits = list(state.splits.values())
        selection = select_all(CheckContext(state), tag, where)
        runs = [PooledRun(state.runs[run.name], [run], where) for run in selection.runs]
    require_subset(state, splits, where)

    rows = _RecomputedRows(state, tag, by, settings.per_case)
    others = load_unpinned(unpinned, state, runs, notes)
    without_scorer = None
    for run in runs:
        for kind in run.kinds():
            planned = state.metric(kind)
            if planned.function is None:
                without_scorer = planned
            else:
                for name in _metrics_to_show(kind, planned, settings.metric, notes):
                    rows.add(run, kind, name)
            if planned.is_custom:
                for other in others:
                    rows.add_unpinned(run, kind, other)
    if without_scorer and not others:
        notes.warn(f"left out: {needs_scorer(without_scorer).message}")
    listed = caveats(selection)
    found = cast(Recomputed, {**head.to_dict(), "scores": rows.scores, "caveats": listed, "notes": notes.texts()})
    found["where"] = subset_as_dict(where)
    if settings.per_case:
        found["cases"] = rows.cases
    return found


def _metrics_to_show(kind: Kind, planned: Metric, asked: Sequence[str], notes: Notes) -> list[str]:
    applicable = [name for name in dict.fromkeys(asked) if name in (*kind.metrics, *kind.diagnostics)]
    if asked and not applicable:
        notes.info(f"The {kind.name} cases have no {some(asked)}, so they have the plan's metric.")
    return applicable or [planned.name]


def tag_to_average_over(state: State, name: str | None) -> str | None:
    """Return the named tag, None for "none", or by default the plan's tag."""
    if name is None:
        return state.plan.average_over
    if name == "none":
        return None
    return require_tag(state, name)


class _RecomputedRows:
    def __init__(self, state: State, tag: str | None, by: str | None, per_case: bool) -> None:
        self.state = state
        self.tag = tag
        self.by = by
        self.per_case = per_case
        self.scores: list[RecomputedScore] = []
        self.cases: list[RecomputedCase] = []

    def add(self, run: PooledRun, kind: Kind, name: str) -> None:
        """Add the rows for one of `METRICS`, or for the kind's own metric. A diagnostic imputes as the plan does."""
        metric = self.state.metric(kind, name if name in kind.metrics else None)
        by_metric = _case_by_case(run.case_scores(kind, metric), kind, name, metric)
        self._add(run, kind, name, metric, by_metric)

    def add_unpinned(self, run: PooledRun, kind: Kind, other: UnpinnedMetric) -> None:
        cases = run.case_scores(kind, replace(self.state.metric(kind), function=None))  # not to run the plan's again
        name = other.metric.name
        self._add(run, kind, name, other.metric, {name: other.rescore(cases, run)})

    def _add(
        self, run: PooledRun, kind: Kind, name: str, metric: Metric, by_metric: dict[str, list[CaseScore]]
    ) -> None:
        label = run.label(kind)
        is_planned = name == self.state.metric(kind).name
        is_regrouped = self.tag != self.state.plan.average_over or self.by is not None
        exploratory = not is_planned or is_regrouped or "subset" in chosen_afterwards(self.state, run, None)
        for shown_as, scores in by_metric.items():
            parts = {None: scores} if self.by is None else _by_tag(self.state, scores, self.by)
            for value, part in parts.items():
                for figures in self._figures(part, kind, shown_as, metric):
                    method = method_of(metric, self.tag)
                    row = cast(RecomputedScore, {**label, "exploratory": exploratory, **figures, **method})
                    row["unclipped"] = scoring.unclipped(part, metric, self.tag) if shown_as == metric.name else None
                    if self.by is not None:
                        row["by"] = self.by
                        row["tag"] = value
                    self.scores.append(row)
            if self.per_case and not _is_aggregate_only(kind, name):
                self.cases += [_case_row(label, shown_as, metric, each, is_planned=is_planned) for each in scores]

    def _figures(self, scores: list[CaseScore], kind: Kind, name: str, metric: Metric) -> list[Figures]:
        if name == metric.name:
            figures = scoring.figures(scores, metric, self.tag)
            if len(scoring.scored(scores)) < figures["counts"]["scored"]:  # an unpinned metric left some without one
                figures["value"] = figures["stderr"] = None
            return [figures]
        if not _is_aggregate_only(kind, name):
            return [{**scoring.figures(scores, metric, self.tag), "metric": name, "worst_case": None}]
        from ledger.views import diagnostics  # NumPy is slow to load

        values = diagnostics.figures(diagnostics.yes_no_questions(scores, metric, self.tag))
        counts = counts_of(scores)
        parts = DECOMPOSITION if name == "decomposition" else (name,)
        return [
            {"metric": part, "value": values.get(part), "stderr": None, "worst_case": None, "counts": counts}
            for part in parts
        ]


def _is_aggregate_only(kind: Kind, name: str) -> bool:
    """Return whether the metric has no value for a single case. A custom metric may have a diagnostic's name."""
    return name in kind.diagnostics and name in ("auc", "ece", "decomposition")


def _case_by_case(scores: list[CaseScore], kind: Kind, name: str, metric: Metric) -> dict[str, list[CaseScore]]:
    """Return each case's value of a metric, by the name that its rows have. Coverage has one for each interval."""
    if name not in kind.diagnostics or _is_aggregate_only(kind, name):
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
        "unclipped": scoring.unclipped([each], metric, None) if name == metric.name else None,
    }


def _by_tag(state: State, scores: list[CaseScore], tag: str) -> dict[str | None, list[CaseScore]]:
    """Group the scores by the tag's values, in order. The cases that lack the tag come first."""
    parts = defaultdict(list)
    for each in scores:
        parts[each.case.tag(tag)].append(each)
    values = sorted(parts, key=lambda value: value or "")
    if tag == tags.HORIZON and tag not in state.tag_names:
        values.sort(key=lambda value: int(value or 0))
    return {value: parts[value] for value in values}
