"""The gate's demand that a new run is not worse than an old one.

The gate's 95% interval of new minus old, case by case, must not reach above the margin. That interval is padded by a
whole cluster at the worst difference that the metric allows, since a release can do its harm in cases that the sample
lacks. The splits that the gate judges are pooled, and each kind of case has its own interval. There are three answers:

    not worse          the interval is within the margin, or the runs gave the same answers on 30 clusters or more
    worse              the interval that `compare` would show is wholly above the margin
    not enough cases   neither

The old run must have a score on the same splits, and be blind too. A case that has the worst score for the new run has
the best for the old one, and a corrected case counts with the outcome that is worst for their difference. The cases
that the old run answered must pass on their own too. Two more rules can be waived by a word in the policy's `allow`:

    different-evidence   the two runs were briefed alike and searched alike, and no search failed the old one
    narrow-interval      the gate's own interval decides, and not the shown one. Neither small strata nor a question
                         in several clusters makes it too narrow

A run that is worse by exactly the margin should pass at most 2.5% of the time. The rule for the same answers is outside
that promise: a release that differs in one case in a hundred often shows no difference on 50.

Two gaps are left to the auditor. Without `min_coverage`, the old run can be stopped after a few cases that suit the new
one. And imported predictions have no recorded evidence to compare, so `agent_file` must show that the new run is not
imported.
"""

from collections.abc import Iterator, Sequence
from math import ceil, inf, sqrt
from typing import Any, Literal, NamedTuple, TypedDict

from ledger.kernel.codes import Code
from ledger.kernel.fields import KindName
from ledger.kernel.state import Case, Split, State
from ledger.kernel.text import cases_with, count, some
from ledger.scoring.intervals import (
    ENOUGH_CLUSTERS,
    Estimate,
    Padding,
    Span,
    estimate,
    estimate_from,
    extreme_scores,
    padded_interval,
    padding_between,
)
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseValue, StandardError, score_of
from ledger.verdict import evidence, strata
from ledger.verdict.gate_cases import CountedCase, counted_cases, coverage_of, coverage_problems, weightings
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import PooledRun, has_score, named_runs, names_of, pooled_with_mean_members
from ledger.verdict.subject import with_mean_members

Answer = Literal["not worse", "worse", "not enough cases"]

_BEST_SCORE = 0.0  # of every built-in metric
_MOST_CASES = 10_000_000  # beyond this, the gate names no number of cases that would be enough


class GateComparison(TypedDict):
    """The gated run's score minus that of `against`, on one kind of case, as the gate counts it."""

    against: str
    splits: list[str]
    kind: KindName
    answer: Answer
    same_answers: bool  # whether the two runs gave the very same answer to every case
    cases_needed: int | None  # about how many would be enough to tell, if the difference stayed as it is
    difference: float | None
    ci: list[float] | None  # the interval by which the gate decides
    margin: float
    cases: int
    clusters: int
    against_coverage: float | None  # its lowest on any of the splits


class Result(NamedTuple):
    comparisons: list[GateComparison]
    problems: list[str]


class _RunPair(NamedTuple):
    new: PooledRun
    old: PooledRun


def judge(state: State, new: str, old: str, splits_by_kind: dict[Kind, list[Split]], policy: Policy) -> Result:
    """Compare the two runs on the splits where the gate has judged the new one."""
    every_split = list(dict.fromkeys(split for splits in splits_by_kind.values() for split in splits))
    if problems := list(_why_not_on_the_same_cases(state, old, every_split)):
        return Result([], problems)
    result = Result(
        [], list(_why_unfair(state, _RunPair(*named_runs(state, every_split, [new, old], policy.where)), policy))
    )
    for kind, splits in splits_by_kind.items():
        _add_comparison(state, _RunPair(*named_runs(state, splits, [new, old])), kind, policy, result)
    return result


def is_shown_better(state: State, new: PooledRun, old: PooledRun, kind: Kind, policy: Policy) -> bool:
    """Return whether the shown interval of new minus old is wholly below zero, however the gate counts their cases."""
    metric = state.metric(kind)
    counted = counted_cases(new.splits, kind, policy)
    if _why_not_by_this_metric(new, counted, metric):
        return False
    pair = _RunPair(new, old)
    estimates = _estimates(pair, counted, metric, _padding(pair, counted, metric), state.plan.average_over, policy)
    return all(each["ci"] is not None and each["ci"][1] < 0 for each in estimates)


# Whether the two runs can be compared


def _why_not_on_the_same_cases(state: State, old: str, splits: Sequence[Split]) -> Iterator[str]:
    if old not in state.runs:
        yield f'there is no run "{old}"'
    elif lacking := [split for split in splits if not has_score(old, split)]:
        yield f'run "{old}" has no score on {names_of(lacking)}, so the cases are not the same. Run it, or pass --split'
    if len({split.role for split in splits}) > 1:
        yield f"{names_of(splits)} have different roles, so they cannot be pooled. Pass --split"


def _why_unfair(state: State, pair: _RunPair, policy: Policy) -> Iterator[str]:
    if "unblinded" not in policy.allow:  # an old run that knew the outcomes could be made to lose
        for run in pair.old.on_splits:
            if run.mode != "blind":
                yield f"{run} is unblinded (--allow unblinded)"
    if Code.DIFFERENT_EVIDENCE not in policy.allow:
        for reason in _why_evidence_differs(state, pair):
            yield f"{reason} (--allow different-evidence)"
    if "narrow-interval" not in policy.allow:
        for reason in _why_too_narrow(pair.new, state.plan.average_over):
            yield f"{reason} (--allow narrow-interval)"


def _why_evidence_differs(state: State, pair: _RunPair) -> Iterator[str]:
    runs = pooled_with_mean_members(state, pair)
    if cases := evidence.differing_evidence(runs):
        yield f"the two runs saw different saved evidence on {count(len(cases), 'case')}: {some(cases, 3)}"
    if reason := evidence.why_searches_differ([part for run in runs for part in run.on_splits]):
        yield reason
    if cases := evidence.cases_with_a_failed_search(with_mean_members(pair.old.on_splits)):
        yield f'a search by "{pair.old.name}" failed or was degraded on {count(len(cases), "case")}: {some(cases, 3)}'


def _why_too_narrow(run: PooledRun, tag: str | None) -> Iterator[str]:
    if reason := strata.why_strata_are_too_small(strata.strata_by_kind(run.cases, tag), tag):
        yield reason
    if cases := strata.cases_across_clusters(run.cases):
        yield cases_with([case.id for case in cases], strata.ACROSS_CLUSTERS)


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


# The difference


def _add_comparison(state: State, pair: _RunPair, kind: Kind, policy: Policy, result: Result) -> None:
    """Add the comparison for one kind of case, and its problems, to the result."""
    new, old = pair
    metric = state.metric(kind)
    counted = counted_cases(new.splits, kind, policy)
    if metric.function is None or not counted:
        return  # the gate has failed the new run for having no score
    if problem := _why_not_by_this_metric(new, counted, metric):
        result.problems.append(problem)
        return

    coverages = []
    for run in old.on_splits:
        coverage = coverage_of(run, counted_cases([run.split], kind, policy), policy)
        if coverage is None:
            continue
        coverages.append(coverage)
        if not run.predictions:
            result.problems.append(f"{run} answered nothing, so there is nothing to compare with")
        result.problems.extend(coverage_problems(run, coverage, policy))

    test = _Test(_padding(pair, counted, metric), policy.margin or 0.0, "narrow-interval" in policy.allow)
    # Of all the ways to count, the one whose interval reaches highest decides.
    found = max(_estimates(pair, counted, metric, test.padding, state.plan.average_over, policy), key=test.upper_end)
    answer = test.answer(found)
    needed = test.cases_needed(found) if answer == "not enough cases" else None
    is_same = all(new.prediction(case) == old.prediction(case) for case, _ in counted)
    if is_same and test.margin >= 0:
        clusters = len({case.cluster for case, _ in counted if new.prediction(case) is not None})
        if clusters >= ENOUGH_CLUSTERS:
            answer, needed = "not worse", None
        elif answer == "not enough cases" and clusters > 0:
            needed = ceil(len(counted) * ENOUGH_CLUSTERS / clusters)

    interval = test.interval(found)
    comparison: GateComparison = {
        "against": old.name,
        "splits": [split.name for split in new.splits],
        "kind": kind.name,
        "answer": answer,
        "same_answers": is_same,
        "cases_needed": needed,
        "difference": found["value"],
        "ci": None if interval is None else list(interval),
        "margin": test.margin,
        "cases": found["n"],
        "clusters": found["clusters"],
        "against_coverage": min(coverages),
    }
    result.comparisons.append(comparison)
    if answer != "not worse":
        result.problems.append(_why_it_fails(new.name, comparison))


def _why_it_fails(new: str, found: GateComparison) -> str:
    old = found["against"]
    kind = found["kind"]
    margin = found["margin"]
    if found["answer"] == "worse":
        return (
            f'run "{new}" is worse than "{old}", by {found["difference"]:.6g} on the {kind} cases, '
            f"which is above the margin of {margin:g}"
        )
    message = f'there are not enough cases to tell whether run "{new}" is worse than "{old}": '
    if found["ci"] is None:
        message += f"the {kind} cases have no interval, since that takes two clusters"
    else:
        cases = count(found["cases"], f"{kind} case")
        message += f"on {cases} it may be worse by up to {found['ci'][1]:.6g}, which is above the margin of {margin:g}"
    if found["cases_needed"] is None:
        return f"{message}. If the difference stays as it is, no number of cases would do: widen --margin"
    return f"{message}. About {found['cases_needed']:,} cases like these would be enough"


def _padding(pair: _RunPair, counted: Sequence[CountedCase], metric: Metric) -> Padding:
    new: list[float] = []
    old: list[float] = []
    for case, outcomes in counted:
        if not outcomes:
            new.append(metric.worst)
            old.append(_BEST_SCORE)
            continue
        for run, scores in ((pair.new, new), (pair.old, old)):
            scores += [_score(run, case, outcome, metric) for outcome in outcomes]
            scores += extreme_scores(metric, case, run.prediction(case))
    return padding_between(metric, new, old)


def _estimates(
    pair: _RunPair, counted: Sequence[CountedCase], metric: Metric, padding: Padding, tag: str | None, policy: Policy
) -> list[Estimate]:
    """Return an estimate of the difference for each way to count it."""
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
            estimates += [estimate(way.values, way.tag, padding) for way in weightings(part, tag, policy)]
    return estimates


def _difference(pair: _RunPair, counted: CountedCase, metric: Metric) -> float:
    case, outcomes = counted
    if not outcomes:
        return metric.worst - _BEST_SCORE
    return max(_score(pair.new, case, each, metric) - _score(pair.old, case, each, metric) for each in outcomes)


def _score(run: PooledRun, case: Case, outcome: Any, metric: Metric) -> float:
    return score_of(metric, case, run.prediction(case), outcome)


# The three answers


class _Test(NamedTuple):
    padding: Padding
    margin: float
    is_narrow: bool  # whether the shown interval stands in for the gate's

    def interval(self, found: Estimate) -> Span | None:
        if found["ci"] is None or found["value"] is None or found["stderr"] is None:
            return None
        if self.is_narrow:
            return Span(*found["ci"])
        at_the_limits = Padding(extremes=self.padding.possible, possible=self.padding.possible)
        clusters = found["clusters"]
        return padded_interval(found["value"], found["stderr"], clusters, at_the_limits, share=1 / (clusters + 1))

    def upper_end(self, found: Estimate) -> float:
        interval = self.interval(found)
        return inf if interval is None else interval.high

    def answer(self, found: Estimate) -> Answer:
        if self.upper_end(found) <= self.margin:
            return "not worse"
        if found["ci"] is not None and found["ci"][0] > self.margin:
            return "worse"
        return "not enough cases"

    def cases_needed(self, found: Estimate) -> int | None:
        """Return about how many cases would give either of the other answers, with this difference and this spread."""
        times = 1.0
        while found["n"] * times < _MOST_CASES:
            times *= 1.05
            clusters = ceil(found["clusters"] * times)
            # With one cluster the spread is unknown, and the padding alone sets the number.
            error = StandardError((found["stderr"] or 0.0) / sqrt(times), clusters)
            cases = ceil(found["n"] * times)
            if self.answer(estimate_from(found["value"], error, cases, self.padding)) != "not enough cases":
                step: int = 10 ** max(len(str(cases)) - 2, 0)
                return ceil(cases / step) * step  # rounded up to two significant digits
        return None
