"""Scores, their accounting and their clustered standard errors. docs/reference/format.md gives the formulas.

Sums use `math.fsum`, so that a recorded score depends on no library and on no order of cases.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import fsum, inf, sqrt
from typing import Any, Literal, NamedTuple

from ledger.kernel import formats
from ledger.kernel.fields import Counts, PinnedFunction
from ledger.kernel.state import Case, RunOnSplit, State, Where
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Figures, Metric, pinned_scorer

CountedAs = Literal["answered", "imputed", "unresolved", "voided"]
CaseValue = tuple[Case, float]  # a case and a number for it; a plain pair, since a study has millions of them


class CaseScore(NamedTuple):
    """How one case counts for one run. Only an answered or imputed case has a score."""

    case: Case
    status: CountedAs
    prediction: Any
    score: float | None


class StandardError(NamedTuple):
    value: float | None  # None below two clusters
    clusters: int


def score_of(metric: Metric, case: Case, prediction: Any, outcome: Any) -> float:
    """Score one prediction. None is a missing answer. Without the metric's function, every score is its worst."""
    if prediction is None and (metric.imputes_uniform or metric.worst == inf):
        prediction = imputed_prediction(metric, case, outcome)
    if prediction is None or metric.function is None:
        return metric.worst
    return metric.function(case.spec, prediction, outcome)


def imputed_prediction(metric: Metric, case: Case, outcome: Any) -> Any:
    """Return the prediction that the plan imputes for a missing answer."""
    if metric.imputes_uniform:
        return case.kind.uniform(case.spec)
    return case.kind.worst_prediction(case.spec, outcome)


def is_clipped(case: Case) -> bool:
    """Return whether a case has an outcome that lies outside its range."""
    if not case.kind.has_range or case.outcome is None:
        return False
    return case.kind.position_in_range(case.spec, case.outcome) is None


def unclipped_score(metric: Metric, case: Case, prediction: Any, outcome: Any) -> float:
    """Score one prediction as if nothing were clipped to the case's range. That never makes a score better."""
    score = score_of(metric, case, prediction, outcome)
    if metric.unclipped is None:
        return score
    if prediction is None:
        prediction = imputed_prediction(metric, case, outcome)
    return max(score, metric.unclipped(case.spec, prediction, outcome))


def counted_as(case: Case, prediction: Any) -> CountedAs:
    if case.voided_at is not None:
        return "voided"
    if case.outcome is None:
        return "unresolved"
    return "imputed" if prediction is None else "answered"


def case_score(case: Case, prediction: Any, metric: Metric) -> CaseScore:
    status = counted_as(case, prediction)
    if status == "voided" or status == "unresolved":
        return CaseScore(case, status, prediction, None)
    return CaseScore(case, status, prediction, score_of(metric, case, prediction, case.outcome))


def case_scores(run: RunOnSplit, kind: Kind, metric: Metric, where: Where | None = None) -> list[CaseScore]:
    """Return a CaseScore for every declared case of that kind in the run's split, so that none can go missing."""
    cases = run.split.selected(where or {})
    return [case_score(case, run.predictions.get(case.id), metric) for case in cases if case.kind is kind]


def counts_of(scores: Sequence[CaseScore]) -> Counts:
    seen = Counter([score.status for score in scores])
    return {
        "declared": len(scores),
        "voided": seen["voided"],
        "unresolved": seen["unresolved"],
        "scored": seen["answered"] + seen["imputed"],
        "answered": seen["answered"],
        "imputed": seen["imputed"],
    }


def scored(scores: Iterable[CaseScore]) -> list[CaseValue]:
    return [(each.case, each.score) for each in scores if each.score is not None]


def _strata(values: Sequence[CaseValue], tag: str | None) -> list[Sequence[CaseValue]]:
    """Group the cases by the tag that is averaged over. With no tag, they are all one stratum."""
    if not values:
        return []
    if tag is None:
        return [values]
    strata = defaultdict(list)
    for case, value in values:
        strata[case.tag(tag)].append((case, value))
    return list(strata.values())


def _mean(stratum: Sequence[CaseValue]) -> float:
    return fsum([value for _, value in stratum]) / len(stratum)


def _is_one_cluster(stratum: Sequence[CaseValue]) -> bool:
    first, _ = stratum[0]
    return all(case.cluster == first.cluster for case, _ in stratum)


def average(values: Sequence[CaseValue], tag: str | None) -> float | None:
    """Return the mean of the strata's means, or None if there are no values."""
    strata = _strata(values, tag)
    if not strata:
        return None
    return fsum([_mean(stratum) for stratum in strata]) / len(strata)


def unclipped(scores: Sequence[CaseScore], metric: Metric, tag: str | None) -> float | None:
    """Return the figure to show beside a score that has clipped an outcome, or None if it has clipped none."""
    if metric.unclipped is None:
        return None
    counted = [each for each in scores if each.score is not None]
    if not any(is_clipped(each.case) for each in counted):
        return None
    return average(
        [(case, unclipped_score(metric, case, prediction, case.outcome)) for case, _, prediction, _ in counted], tag
    )


def _weight(strata: int, cases_in_its_stratum: int) -> float:
    return 1 / (strata * cases_in_its_stratum)


def weights(cases: Sequence[Case], tag: str | None) -> list[float]:
    """Return the weight that each of these cases has in their `average`."""
    values = [None if tag is None else case.tag(tag) for case in cases]
    sizes = Counter(values)
    weight_of = {value: _weight(len(sizes), size) for value, size in sizes.items()}
    return [weight_of[value] for value in values]


def cluster_deviations(values: Sequence[CaseValue], tag: str | None, format: int = formats.NEWEST) -> list[float]:
    """Return each cluster's weighted sum of residuals. The cases alone decide the order of the clusters."""
    strata = _strata(values, tag)
    means = [_mean(stratum) for stratum in strata]
    total_of_means = fsum(means)
    deviations = defaultdict(list)
    for stratum, centre in zip(strata, means, strict=True):
        if format >= formats.LONE_CLUSTER_CENTRED and _is_one_cluster(stratum):
            centre = total_of_means / len(means)  # about its own mean, it would seem to have no error at all
        weight = _weight(len(strata), len(stratum))
        for case, value in stratum:
            deviations[case.cluster].append(weight * (value - centre))
    return [fsum(cluster) for cluster in deviations.values()]


def error_from_squares(squares: float, clusters: int) -> StandardError:
    """Return the standard error, given the sum of the squares of `cluster_deviations`."""
    if clusters < 2:
        return StandardError(None, clusters)
    return StandardError(sqrt(clusters / (clusters - 1) * squares), clusters)


def standard_error(values: Sequence[CaseValue], tag: str | None, format: int = formats.NEWEST) -> StandardError:
    """Return the cluster-robust standard error of `average`: cases of one cluster may err together."""
    deviations = cluster_deviations(values, tag, format)
    return error_from_squares(fsum([each * each for each in deviations]), len(deviations))


def _is_left_out_of_the_worst_case(case: Case, format: int) -> bool:
    if format >= formats.EARLY_VOIDS_COUNTED:
        return case.void_timing == "given away"
    if format >= formats.EVERY_LATE_VOID_COUNTED:
        return case.is_excused
    return case.is_voided_before_any_run


def _worst_case(scores: Sequence[CaseScore], metric: Metric, tag: str | None, format: int) -> float | None:
    """Return the average if every case that is imputed, unresolved or voided had the worst score."""
    if metric.worst == inf:
        return None
    values = []
    for case, status, _, score in scores:
        if status == "answered" and score is not None:
            values.append((case, score))
        elif not _is_left_out_of_the_worst_case(case, format):
            values.append((case, metric.worst))
    return average(values, tag)


def figures(scores: Sequence[CaseScore], metric: Metric, tag: str | None, format: int = formats.NEWEST) -> Figures:
    """Return the figures that a score records. An older `format` is only for checking a score recorded in it."""
    values = scored(scores)
    return {
        "metric": metric.name,
        "value": average(values, tag),
        "stderr": standard_error(values, tag, format).value,
        "worst_case": _worst_case(scores, metric, tag, format),
        "counts": counts_of(scores),
    }


def planned_figures(state: State, run: RunOnSplit, kind: Kind, format: int = formats.NEWEST) -> Figures:
    """Return a run's current score under the plan."""
    metric = state.metric(kind)
    return figures(case_scores(run, kind, metric), metric, state.plan.average_over, format)


def current_figures(state: State, run: RunOnSplit, kind: Kind, format: int = formats.NEWEST) -> Figures:
    """As `planned_figures`, but reuse the run's last score if nothing has changed since."""
    if run.has_current_score(kind) and state.format_at(run.scored_at[kind]) == format:
        return run.replayed[kind]
    return planned_figures(state, run, kind, format)


def rewards(
    state: State, pin: PinnedFunction | None, cases: Sequence[Case], predictions: Sequence[Any]
) -> list[float] | None:
    """Return training rewards, or None if they need a function that was not supplied.

    With no pinned function, a reward is minus the plan's score. A prediction of None is malformed, and gets the worst.
    """
    pairs = zip(cases, predictions, strict=True)
    if pin is not None:
        reward = pinned_scorer(state.scorers, pin, higher_is_better=True)
        if reward is None:
            return None
        return [pin.worst if prediction is None else reward(prediction, case.outcome) for case, prediction in pairs]
    metrics = {kind: state.metric(kind) for kind in {case.kind for case in cases}}
    found = []
    for case, prediction in pairs:
        metric = metrics[case.kind]
        if metric.function is None:
            return None
        score = metric.worst if prediction is None else metric.function(case.spec, prediction, case.outcome)
        found.append(0.0 - score)  # a plain minus would turn a perfect score into -0.0
    return found
