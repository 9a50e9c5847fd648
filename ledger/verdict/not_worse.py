"""The gate's demand that a new run is not worse than an old one.

It passes if the upper end of the 95% interval of new less old, case by case, is within the margin. The splits that the
gate judges are pooled, and each kind of case has its own interval. `gate.py` lists the rules.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

from ledger.checks.caveats import searches, weights
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.fields import KindName
from ledger.kernel.state import Case, Split, State
from ledger.kernel.text import count, some
from ledger.scoring.intervals import Estimate, estimate, why_rough
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseValue, score_of
from ledger.verdict import gate_cases
from ledger.verdict.gate_cases import CountedCase
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import (
    PooledRun,
    differing_evidence,
    has_a_score,
    named_runs,
    names_of,
    shown_pooled,
    with_their_members,
)
from ledger.verdict.subject import with_the_runs_in_their_means

_BEST = 0.0  # of every built-in metric


class GateComparison(TypedDict):
    """The gated run's score less that of `against`, on one kind of case, as the gate counts it."""

    against: str
    splits: list[str]
    kind: KindName
    difference: float | None
    ci: list[float] | None
    margin: float
    cases: int
    clusters: int
    against_coverage: float | None  # its lowest on any of the splits


class Compared(NamedTuple):
    comparisons: list[GateComparison]
    problems: list[str]


class _Pair(NamedTuple):
    new: PooledRun
    old: PooledRun


def judge(state: State, new: str, old: str, splits_by_kind: dict[Kind, list[Split]], policy: Policy) -> Compared:
    """On the splits where the gate has judged the new run."""
    every_split = list(dict.fromkeys(split for splits in splits_by_kind.values() for split in splits))
    if problems := list(_why_not_on_the_same_cases(state, old, every_split)):
        return Compared([], problems)
    compared = Compared([], list(_why_unfair(state, _Pair(*named_runs(state, every_split, [new, old])), policy)))
    for kind, splits in splits_by_kind.items():
        _compare(state, _Pair(*named_runs(state, splits, [new, old])), kind, policy, compared)
    return compared


def is_shown_better(state: State, new: PooledRun, old: PooledRun, kind: Kind, policy: Policy) -> bool:
    """Whether the interval of new less old is all below zero, however the gate counts their cases."""
    metric = state.metric(kind)
    counted = gate_cases.counted_cases(new.splits, kind, policy)
    if _why_not_by_this_metric(new, counted, metric):
        return False
    ci = _least_favourable(_Pair(new, old), counted, metric, state.plan.average_over, policy)["ci"]
    return ci is not None and ci[1] < 0


def rough_interval_warnings(comparisons: Sequence[GateComparison]) -> Iterator[Finding]:
    for each in comparisons:
        if reason := why_rough(each["ci"], each["clusters"]):
            message = f"the gate's interval on the {each['kind']} cases {reason}, so it may well be too narrow."
            yield Finding(Code.GATE_ROUGH, message)


def _why_not_on_the_same_cases(state: State, old: str, splits: Sequence[Split]) -> Iterator[str]:
    if old not in state.runs:
        yield f'there is no run "{old}"'
    elif lacking := [split for split in splits if not has_a_score(old, split)]:
        yield f'run "{old}" has no score on {names_of(lacking)}, so the cases are not the same. Run it, or pass --split'
    if len({split.role for split in splits}) > 1:
        yield f"{names_of(splits)} have different roles, so they cannot be pooled. Pass --split"


def _why_unfair(state: State, pair: _Pair, policy: Policy) -> Iterator[str]:
    runs = with_their_members(state, pair)
    shown = shown_pooled(pair.new.splits, runs, state.plan.average_over)
    if "unblinded" not in policy.allow:  # an old run that knew the outcomes could be made to lose
        for run in pair.old.on_splits:
            if run.mode != "blind":
                yield f"{run} is unblinded (--allow unblinded)"
    if Code.DIFFERENT_EVIDENCE not in policy.allow:
        if cases := differing_evidence(runs):
            on_cases = f"{count(len(cases), 'case')}: {some(cases, 3)}"
            yield f"the two runs saw different saved evidence on {on_cases} (--allow different-evidence)"
        for caveat in searches.differing(shown):
            yield f"{caveat.message} (--allow different-evidence)"
        if cases := searches.cases_with_a_failed_search(with_the_runs_in_their_means(pair.old.on_splits)):
            on_cases = f"{count(len(cases), 'case')}: {some(cases, 3)}"
            yield f'a search by "{pair.old.name}" failed or was degraded on {on_cases} (--allow different-evidence)'
    if "narrow-interval" not in policy.allow:
        for caveat in (*weights.small_strata(shown), *weights.groups_across_clusters(shown)):
            yield f"{caveat.message} (--allow narrow-interval)"


def _compare(state: State, pair: _Pair, kind: Kind, policy: Policy, compared: Compared) -> None:
    """Adds the comparison for one kind of case, and its problems."""
    new, old = pair
    metric = state.metric(kind)
    counted = gate_cases.counted_cases(new.splits, kind, policy)
    if metric.function is None or not counted:
        return  # the gate has failed the new run for having no score
    if problem := _why_not_by_this_metric(new, counted, metric):
        compared.problems.append(problem)
        return

    coverages = []
    for run in old.on_splits:
        coverage = gate_cases.coverage(run, gate_cases.counted_cases([run.split], kind, policy), policy)
        if coverage is None:
            continue
        coverages.append(coverage)
        if not run.predictions:
            compared.problems.append(f"{run} answered nothing, so there is nothing to compare with")
        compared.problems.extend(gate_cases.missed_coverage(run, coverage, policy))

    found = _least_favourable(pair, counted, metric, state.plan.average_over, policy)
    margin = policy.margin or 0.0
    if found["ci"] is None:
        compared.problems.append(f"the {kind.name} cases have no interval, since that takes two clusters")
    elif found["ci"][1] > margin:
        standing = f'is worse than "{old.name}",' if found["ci"][0] > 0 else f'may be worse than "{old.name}"'
        compared.problems.append(
            f'run "{new.name}" {standing} by up to {found["ci"][1]:.6g} on the {kind.name} cases, '
            f"which is above the margin of {margin:g}"
        )
    compared.comparisons.append(
        {
            "against": old.name,
            "splits": [split.name for split in new.splits],
            "kind": kind.name,
            "difference": found["value"],
            "ci": found["ci"],
            "margin": margin,
            "cases": found["n"],
            "clusters": found["clusters"],
            "against_coverage": min(coverages),
        }
    )


def _why_not_by_this_metric(new: PooledRun, counted: Sequence[CountedCase], metric: Metric) -> str | None:
    if not metric.is_custom:
        return None
    if without_outcome := [case.id for case, outcomes in counted if not outcomes]:
        return (
            f"a custom metric has no known best score, which the old run is due for {some(without_outcome, 3)} "
            "(--allow unresolved, --allow late-voids)"
        )
    # The operator chose that worst, and two runs that are both capped at it never differ.
    if all(_score(new, case, outcomes[-1], metric) == metric.worst for case, outcomes in counted):
        return f'the plan caps every score of run "{new.name}" at {metric.worst:g}, which hides how bad they are'
    return None


def _least_favourable(
    pair: _Pair, counted: Sequence[CountedCase], metric: Metric, tag: str | None, policy: Policy
) -> Estimate:
    """Of all the ways to count the differences, the one whose interval reaches highest, or one that has none."""
    # A worse difference can still narrow the interval, by cancelling a large gain. So the first outcomes count too.
    as_first_revealed = []
    for case, outcomes in counted:
        first = outcomes[:1] or case.every_outcome()[:1]
        as_first_revealed.append(CountedCase(case, first))

    estimates = []
    for cases in (counted, as_first_revealed):
        differences: list[CaseValue] = [(each.case, _difference(pair, each, metric)) for each in cases]
        # A case that the old run skipped is a gift to the new one, so the rest must pass without it.
        contested = [
            difference
            for difference, each in zip(differences, cases, strict=True)
            if not each.outcomes or pair.old.prediction(each.case) is not None
        ]
        for part in (differences, contested):
            estimates += [estimate(way.values, way.tag) for way in gate_cases.weighings(part, tag, policy)]
    return max(estimates, key=lambda each: float("inf") if each["ci"] is None else each["ci"][1])


def _difference(pair: _Pair, counted: CountedCase, metric: Metric) -> float:
    case, outcomes = counted
    if not outcomes:
        return metric.worst - _BEST
    return max(_score(pair.new, case, each, metric) - _score(pair.old, case, each, metric) for each in outcomes)


def _score(run: PooledRun, case: Case, outcome: Any, metric: Metric) -> float:
    return score_of(metric, case, run.prediction(case), outcome)
