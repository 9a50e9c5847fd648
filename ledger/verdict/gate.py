"""A release gate on one run's score, built so that no picking of cases, runs or outcomes helps to pass it.

It is judged only on a ledger with no error. The run must be closed, not abandoned and not for training. These further
rules can each be waived by a word in the policy's `allow`:

    any-split     the split is held out
    unblinded     the run is blind
    stale         its score was recorded after the last reveal, correction or void
    not-primary   if other blind runs covered the same questions, this is the one primary run
    late-voids    a case that counts as voided late has the worst score
    unresolved    so does a case that has no outcome
    corrections   a corrected case counts with whichever of its outcomes is worst for the run
    thin-strata   if the plan's averaging has a thin stratum or a mixed group, the plain mean counts where that is worse
    additions     if a separate custodian declared only some of the cases, those alone count where that is worse

With `not_worse_than`, the upper end of the 95% interval of new minus old, case by case, must be within the margin. The
splits that the gate judges are pooled, and each kind of case has its own interval.

The old run must have a score on the same splits, and be blind too. It is no rival for `not-primary`. A case that has
the worst score for the gated run has the best for the old one, and a corrected case counts with the outcome that is
worst for their difference. The cases that the old run answered must pass on their own too. There are two more rules:

    different-evidence   the two runs were briefed alike and searched alike, and no search failed the old one
    narrow-interval      neither small strata nor a question in several clusters makes their interval too narrow

Where every case is pending there is nothing to judge yet, and the gate skips it. But some case must be due.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.fields import KindName
from ledger.kernel.state import Case, RunOnSplit, Split, State, all_pending
from ledger.kernel.text import cases_with, count, some
from ledger.scoring import scores
from ledger.scoring.intervals import Estimate, estimate, why_rough
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseValue, score_of
from ledger.verdict import evidence, strata
from ledger.verdict.agent_file import pins_one_file, why_not_pinned
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import (
    PooledRun,
    has_score,
    named_runs,
    names_of,
    pooled_with_mean_members,
)
from ledger.verdict.subject import is_sole_primary, rivals_of, with_mean_members


class GateScore(TypedDict):
    """A run's score on one split and kind, as the gate counts it."""

    split: str
    kind: KindName
    metric: str
    custom_metric: bool
    value: float | None
    plain_mean: float | None  # the value if every case weighed the same
    worst: float
    coverage: float | None
    cases: int
    counted_as_worst: int  # those of them that are unresolved or voided late


class GateComparison(TypedDict):
    """The gated run's score minus that of `against`, on one kind of case, as the gate counts it."""

    against: str
    splits: list[str]
    kind: KindName
    difference: float | None
    ci: list[float] | None
    margin: float
    cases: int
    clusters: int
    against_coverage: float | None  # its lowest on any of the splits


class Gate(TypedDict):
    run: str
    passed: bool
    problems: list[str]
    average_over: str | None
    scores: list[GateScore]
    pending: list[str]  # the splits in which it skipped pending cases, with nothing else of their kind to judge
    comparisons: list[GateComparison]  # with `not_worse_than`
    agent: str | None  # the name of the run's agent, once `agent_file` is found to be its file
    agent_config: dict[str, Any] | None  # and its config, which no file holds
    imports_unpinned: bool  # that run began before a run outside the sandbox pinned more than its own file


def failed(run: str, problem: str) -> Gate:
    """Return a gate that has failed before any score was judged."""
    return {
        "run": run,
        "passed": False,
        "problems": [problem],
        "average_over": None,
        "scores": [],
        "pending": [],
        "comparisons": [],
        "agent": None,
        "agent_config": None,
        "imports_unpinned": False,
    }


def judge(state: State, name: str, runs: Sequence[RunOnSplit], policy: Policy) -> Gate:
    if not runs:
        return failed(
            name, f'there is no run "{name}" on "{policy.split}"' if policy.split else f'there is no run "{name}"'
        )
    due_by = policy.due
    cases = [case for run in runs for case in run.split.cases]
    is_any_due = any(not case.is_excused and not case.is_scheduled_after(due_by) for case in cases)
    problems = []
    scores = []
    pending = []
    judged: dict[Kind, list[Split]] = defaultdict(list)
    for run in runs:
        kinds = run.split.kinds()
        if is_any_due:
            kinds = [kind for kind in kinds if not all_pending(_of_kind(run.split, kind), due_by)]
        if kinds != run.split.kinds():
            pending.append(run.split.name)
        if not kinds:
            continue
        if not run.is_ranked:
            problems.append(f"{run} is {'abandoned' if run.is_abandoned else 'not a closed evaluation'}")
            continue
        problems += _why_ineligible(state, run, policy)
        for kind in kinds:
            metric = state.metric(kind)
            score = _gate_score(run, kind, metric, state.plan.average_over, policy)
            if not is_any_due:
                score |= {"value": None, "plain_mean": None, "coverage": None}
            scores.append(score)
            problems += _limit_problems(run, score, metric, policy)
            judged[kind].append(run.split)

    comparisons: list[GateComparison] = []
    if policy.not_worse_than is not None and is_any_due and judged:  # else it has failed already
        result = _judge_not_worse(state, name, policy.not_worse_than, judged, policy)
        comparisons = result.comparisons
        problems += result.problems

    agent = None
    if policy.agent_file is not None:
        if problem := why_not_pinned(state, state.runs[name], Path(policy.agent_file)):
            problems.append(problem)
        else:
            agent = state.runs[name].agent
    return {
        "run": name,
        "passed": not problems,
        "problems": problems,
        "average_over": state.plan.average_over,
        "scores": scores,
        "pending": pending,
        "comparisons": comparisons,
        "agent": None if agent is None else agent.name,
        "agent_config": None if agent is None else agent.config,
        "imports_unpinned": agent is not None and pins_one_file(state.runs[name]),
    }


def _of_kind(split: Split, kind: Kind) -> Iterator[Case]:
    return (case for case in split.cases if case.kind is kind)


def _why_ineligible(state: State, run: RunOnSplit, policy: Policy) -> list[str]:
    problems = {}  # by the word that waives each
    if run.split.role != "held-out":
        problems["any-split"] = "is not held out"
    if run.mode != "blind":
        problems["unblinded"] = "is unblinded"
    if not run.has_current_scores():
        problems["stale"] = "has no current recorded score, which `ledger score` records"
    rivals = _rivals(state, run, policy)
    if rivals and not is_sole_primary(run, rivals):
        names = some(f"{rival.name} on {rival.split.name}" for rival in rivals)
        problems["not-primary"] = f"is not the one primary run, and these ran blind too: {names}"
    return [f"{run} {problem} (--allow {waiver})" for waiver, problem in problems.items() if waiver not in policy.allow]


def _rivals(state: State, run: RunOnSplit, policy: Policy) -> list[RunOnSplit]:
    if run.mode != "blind":
        return []
    # The auditor chose the old run, so the gated one was not picked over it.
    rivals = [other for other in rivals_of(state, run) if other.name != policy.not_worse_than]
    if policy.split is not None:
        return rivals
    # The run's own attempts on other splits are no rivals, since the gate judges them too.
    return [other for other in rivals if other.name != run.name]


def _gate_score(run: RunOnSplit, kind: Kind, metric: Metric, tag: str | None, policy: Policy) -> GateScore:
    counted = _counted_cases([run.split], kind, policy)
    scores: list[CaseValue] = []
    if metric.function is not None:
        for case, outcomes in counted:
            by_outcome = [score_of(metric, case, run.predictions.get(case.id), outcome) for outcome in outcomes]
            scores.append((case, max(by_outcome, default=metric.worst)))
    return {
        "split": run.split.name,
        "kind": kind.name,
        "metric": metric.name,
        "custom_metric": metric.is_custom,
        "value": max(_averages(_weightings(scores, tag, policy)), default=None),
        "plain_mean": max(_averages(_weightings(scores, None, policy)), default=None),
        "worst": metric.worst,
        "coverage": _coverage(run, counted, policy),
        "cases": len(counted),
        "counted_as_worst": len([each for each in counted if not each.outcomes]),
    }


def _limit_problems(run: RunOnSplit, score: GateScore, metric: Metric, policy: Policy) -> list[str]:
    value, coverage = score["value"], score["coverage"]
    if value is None or coverage is None:
        return [f"{run} has no {score['kind']} score: no case is due, or the metric needs --scorer"]
    problems = []
    if policy.max_score is not None:
        if value > policy.max_score:
            where = f" on its {score['kind']} cases" if len(run.split.seen_kinds) > 1 else ""
            problems.append(f"{run} scores {value:.6g}{where} as a gate counts it, above {policy.max_score:g}")
        if metric.is_custom and metric.worst <= policy.max_score:  # the operator chose that worst
            problems.append(f"the plan caps every score at {metric.worst:g}, so no run could fail --max-score")
    return problems + _coverage_problems(run, coverage, policy)


# Which cases count, and with which of their outcomes


class _CountedCase(NamedTuple):
    """A case counts with whichever of these outcomes is worst for the run. With none, it has the worst score."""

    case: Case
    outcomes: list[Any]


class _Weighting(NamedTuple):
    """One way to average the cases' values. The gate takes whichever is worst for the run."""

    values: list[CaseValue]
    tag: str | None  # the tag to average over


def _counted_cases(splits: Iterable[Split], kind: Kind, policy: Policy) -> list[_CountedCase]:
    counted = []
    for split in splits:
        for case in split.cases:
            if case.kind is kind and (outcomes := _outcomes_counted(case, policy)) is not None:
                counted.append(_CountedCase(case, outcomes))
    return counted


def _outcomes_counted(case: Case, policy: Policy) -> list[Any] | None:
    """Return the outcomes of a `_CountedCase`, or None if the case is left out."""
    if case.is_voided:
        if case.is_excused or "late-voids" in policy.allow:
            return None
        return []

    if case.outcome is None:
        if case.is_pending(policy.due):
            return None
        if "unresolved" not in policy.allow:
            return []
        is_withdrawn = case.is_revealed
        if is_withdrawn and "corrections" not in policy.allow:  # a withdrawal is a correction too
            return case.every_outcome()
        return None

    if "corrections" not in policy.allow:
        return case.every_outcome()
    return [case.outcome]


def _coverage(run: RunOnSplit, counted: Sequence[_CountedCase], policy: Policy) -> float | None:
    """Return the share of cases answered. One that has the worst score for lack of an outcome counts as unanswered."""
    answered = [(case, 1.0 if outcomes and case.id in run.predictions else 0.0) for case, outcomes in counted]
    return min(_averages(_weightings(answered, None, policy)), default=None)


def _coverage_problems(run: RunOnSplit, coverage: float, policy: Policy) -> list[str]:
    if policy.min_coverage is not None and coverage < policy.min_coverage:
        return [f"{run} has coverage {coverage:.4g}, below {policy.min_coverage:g}"]
    return []


def _weightings(values: list[CaseValue], tag: str | None, policy: Policy) -> list[_Weighting]:
    """Return each way to average: all the cases and some subsets, by the tag, and where that is unfair, by the mean.

    Cases that are not yet due may have been revealed selectively, and those that were added to the custodian's may
    have been picked. So both can only count against the run.
    """
    parts = [values]
    if policy.due is not None:
        parts.append([(case, value) for case, value in values if not case.is_scheduled_after(policy.due)])
    if "additions" not in policy.allow:
        parts += [[(case, value) for case, value in part if case.is_custodians] for part in parts]

    found = [_Weighting(part, tag) for part in parts if part]
    if tag is not None and "thin-strata" not in policy.allow:
        found += [
            _Weighting(part, None) for part in parts if strata.is_weighted_unfairly([case for case, _ in part], tag)
        ]
    return found


def _averages(weightings: Iterable[_Weighting]) -> list[float]:
    return [average for values, tag in weightings if (average := scores.average(values, tag)) is not None]


# Not worse than an old run


_BEST_SCORE = 0.0  # of every built-in metric


class _NotWorseResult(NamedTuple):
    comparisons: list[GateComparison]
    problems: list[str]


class _RunPair(NamedTuple):
    new: PooledRun
    old: PooledRun


def _judge_not_worse(
    state: State, new: str, old: str, splits_by_kind: dict[Kind, list[Split]], policy: Policy
) -> _NotWorseResult:
    """Compare the two runs on the splits where the gate has judged the new one."""
    every_split = list(dict.fromkeys(split for splits in splits_by_kind.values() for split in splits))
    if problems := list(_why_not_on_the_same_cases(state, old, every_split)):
        return _NotWorseResult([], problems)
    result = _NotWorseResult(
        [], list(_why_unfair(state, _RunPair(*named_runs(state, every_split, [new, old])), policy))
    )
    for kind, splits in splits_by_kind.items():
        _add_comparison(state, _RunPair(*named_runs(state, splits, [new, old])), kind, policy, result)
    return result


def is_shown_better(state: State, new: PooledRun, old: PooledRun, kind: Kind, policy: Policy) -> bool:
    """Return whether the interval of new minus old is wholly below zero, however the gate counts their cases."""
    metric = state.metric(kind)
    counted = _counted_cases(new.splits, kind, policy)
    if _why_not_by_this_metric(new, counted, metric):
        return False
    ci = _least_favourable(_RunPair(new, old), counted, metric, state.plan.average_over, policy)["ci"]
    return ci is not None and ci[1] < 0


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
        for reason in _why_too_narrow(pair.new.splits, state.plan.average_over):
            yield f"{reason} (--allow narrow-interval)"


def _why_evidence_differs(state: State, pair: _RunPair) -> Iterator[str]:
    runs = pooled_with_mean_members(state, pair)
    if cases := evidence.differing_evidence(runs):
        yield f"the two runs saw different saved evidence on {count(len(cases), 'case')}: {some(cases, 3)}"
    if reason := evidence.why_searches_differ([part for run in runs for part in run.on_splits]):
        yield reason
    if cases := evidence.cases_with_a_failed_search(with_mean_members(pair.old.on_splits)):
        yield f'a search by "{pair.old.name}" failed or was degraded on {count(len(cases), "case")}: {some(cases, 3)}'


def _why_too_narrow(splits: Sequence[Split], tag: str | None) -> Iterator[str]:
    if reason := strata.why_strata_are_too_small(strata.strata_by_kind(splits, tag), tag):
        yield reason
    if cases := strata.cases_across_clusters(splits):
        yield cases_with([case.id for case in cases], strata.ACROSS_CLUSTERS)


def _add_comparison(state: State, pair: _RunPair, kind: Kind, policy: Policy, result: _NotWorseResult) -> None:
    """Add the comparison for one kind of case, and its problems, to the result."""
    new, old = pair
    metric = state.metric(kind)
    counted = _counted_cases(new.splits, kind, policy)
    if metric.function is None or not counted:
        return  # the gate has failed the new run for having no score
    if problem := _why_not_by_this_metric(new, counted, metric):
        result.problems.append(problem)
        return

    coverages = []
    for run in old.on_splits:
        coverage = _coverage(run, _counted_cases([run.split], kind, policy), policy)
        if coverage is None:
            continue
        coverages.append(coverage)
        if not run.predictions:
            result.problems.append(f"{run} answered nothing, so there is nothing to compare with")
        result.problems.extend(_coverage_problems(run, coverage, policy))

    found = _least_favourable(pair, counted, metric, state.plan.average_over, policy)
    margin = policy.margin or 0.0
    if found["ci"] is None:
        result.problems.append(f"the {kind.name} cases have no interval, since that takes two clusters")
    elif found["ci"][1] > margin:
        standing = f'is worse than "{old.name}",' if found["ci"][0] > 0 else f'may be worse than "{old.name}"'
        result.problems.append(
            f'run "{new.name}" {standing} by up to {found["ci"][1]:.6g} on the {kind.name} cases, '
            f"which is above the margin of {margin:g}"
        )
    result.comparisons.append(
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


def _why_not_by_this_metric(new: PooledRun, counted: Sequence[_CountedCase], metric: Metric) -> str | None:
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
    pair: _RunPair, counted: Sequence[_CountedCase], metric: Metric, tag: str | None, policy: Policy
) -> Estimate:
    """Of all the ways to count the differences, return the estimate whose interval reaches highest, or has none."""
    # A worse difference can still narrow the interval, by cancelling a large gain. So the first outcomes count too.
    as_first_revealed = []
    for case, outcomes in counted:
        first = outcomes[:1] or case.every_outcome()[:1]
        as_first_revealed.append(_CountedCase(case, first))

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
            estimates += [estimate(weighting.values, weighting.tag) for weighting in _weightings(part, tag, policy)]
    return max(estimates, key=lambda each: float("inf") if each["ci"] is None else each["ci"][1])


def _difference(pair: _RunPair, counted: _CountedCase, metric: Metric) -> float:
    case, outcomes = counted
    if not outcomes:
        return metric.worst - _BEST_SCORE
    return max(_score(pair.new, case, each, metric) - _score(pair.old, case, each, metric) for each in outcomes)


def _score(run: PooledRun, case: Case, outcome: Any, metric: Metric) -> float:
    return score_of(metric, case, run.prediction(case), outcome)


# Warnings about a gate


def unjudged_split_warnings(state: State, policy: Policy) -> list[Finding]:
    """Warn of held-out splits that a gate without `split` does not judge, because their runs have other names."""
    if policy.split is not None or policy.run not in state.runs:
        return []
    others = [split for split in state.held_out() if split.blind_runs() and policy.run not in split.runs]
    if not others:
        return []
    names = some(split.name for split in others)
    message = f'other runs took on {names} blind and "{policy.run}" did not, so it may be the lucky one of several.'
    return [Finding(Code.GATE_PARTIAL, message, others[0].first_run_at)]


def rough_interval_warnings(comparisons: Sequence[GateComparison]) -> Iterator[Finding]:
    for each in comparisons:
        if reason := why_rough(each["ci"], each["clusters"]):
            message = f"the gate's interval on the {each['kind']} cases {reason}, so it may well be too narrow."
            yield Finding(Code.GATE_ROUGH, message)
