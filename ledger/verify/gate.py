"""A release gate on one run's score, built so that no picking of cases, runs or outcomes helps to pass it.

It is judged only on a ledger with no error. The run must be closed, not abandoned and not for training. These further
rules can each be lifted by a word in the policy's `allow`:

    any-split     the split is held out
    unblinded     the run is blind
    stale         its score was recorded after the last reveal, correction or void
    not-primary   if other blind runs took on the same questions, this is the one primary run
    late-voids    a case that counts as voided late has the worst score
    unresolved    so does a case that has no outcome
    corrections   a corrected case counts with whichever of its outcomes is worst for the run
    thin-strata   if the plan's averaging has a thin stratum, the plain mean counts instead where that is worse
    additions     if a separate custodian declared only some of the cases, those alone count where that is worse

Where every case is pending there is nothing to judge yet, and the gate passes over it. But some case must be due.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from ledger.codes import Code
from ledger.core import scoring
from ledger.core.fields import KindName
from ledger.core.kinds import Kind
from ledger.core.metrics import Metric
from ledger.core.scoring import CaseScore, CaseValue
from ledger.core.state import Case, RunOnSplit, Split, State, all_pending
from ledger.errors import Finding
from ledger.text import some
from ledger.verify.caveats.shown import strata_of
from ledger.verify.caveats.weights import thin_among
from ledger.verify.policy import Policy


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


class Gate(TypedDict):
    run: str
    passed: bool
    problems: list[str]
    average_over: str | None
    scores: list[GateScore]
    pending: list[str]  # the splits in which it passed over pending cases, with nothing else of their kind to judge


class _Counted(NamedTuple):
    score: float
    is_answered: bool


def failed(run: str, problem: str) -> Gate:
    return {"run": run, "passed": False, "problems": [problem], "average_over": None, "scores": [], "pending": []}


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
            problems += _missed_limits(run, score, metric, policy)
    return {
        "run": name,
        "passed": not problems,
        "problems": problems,
        "average_over": state.plan.average_over,
        "scores": scores,
        "pending": pending,
    }


def _of_kind(split: Split, kind: Kind) -> Iterator[Case]:
    return (case for case in split.cases if case.kind is kind)


def unjudged_split_warnings(state: State, policy: Policy) -> list[Finding]:
    """A warning of held-out splits that a gate without `split` does not judge, as their runs have other names."""
    if policy.split is not None or policy.run not in state.runs:
        return []
    others = [split for split in state.held_out() if split.blind_runs() and policy.run not in split.runs]
    if not others:
        return []
    names = some(split.name for split in others)
    message = f'other runs took on {names} blind and "{policy.run}" did not, so it may be the lucky one of several.'
    return [Finding(Code.GATE_PARTIAL, message, others[0].first_run_at)]


def _why_ineligible(state: State, run: RunOnSplit, policy: Policy) -> list[str]:
    faults = {}  # by the word that lifts each
    if run.split.role != "held-out":
        faults["any-split"] = "is not held out"
    if run.mode != "blind":
        faults["unblinded"] = "is unblinded"
    if not run.has_current_scores():
        faults["stale"] = "has no current recorded score"
    rivals = _rivals(state, run, policy)
    is_the_one_primary = _was_named_blind(run) and not any(rival.is_primary for rival in rivals)
    if rivals and not is_the_one_primary:
        names = some(f"{rival.name} on {rival.split.name}" for rival in rivals)
        faults["not-primary"] = f"is not the one primary run, and these ran blind too: {names}"
    return [f"{run} {fault} (--allow {lift})" for lift, fault in faults.items() if lift not in policy.allow]


def _was_named_blind(run: RunOnSplit) -> bool:
    """Whether it is the primary run, and was named before any case that it was asked about was given away.

    The rules overlook a case that was voided in between, but its outcome has still shown which run did best on it.
    """
    if not run.is_primary or run.nominated_at is None:
        return False
    for case in run.split.cases:
        given_away_at = case.group.given_away_at
        if given_away_at is not None and given_away_at < run.nominated_at and not case.is_voided_before_any_run:
            return False
    return True


def _rivals(state: State, run: RunOnSplit, policy: Policy) -> list[RunOnSplit]:
    """A blind run's rivals: the other blind runs on its questions, even where those were declared in another split."""
    if run.mode != "blind":
        return []
    groups = {case.group for case in run.split.cases if not case.is_voided}
    splits_with_them = {name for group in groups for name in group.unvoided_counts}
    rivals = []
    for name in sorted(splits_with_them):
        split = state.splits[name]
        # A copy that was voided before its split's first run was never predicted.
        if any(case.group in groups and not case.is_voided_before_any_run for case in split.cases):
            rivals += [other for other in split.blind_runs() if other is not run]
    if policy.split is not None:
        return rivals
    # The run's own attempts on other splits are no rivals, since the gate judges them too.
    return [other for other in rivals if other.name != run.name]


def _counted(each: CaseScore, metric: Metric, policy: Policy) -> _Counted | None:
    """How the gate counts one case, or None if it leaves the case out."""
    case = each.case
    if each.status == "voided":
        if case.is_excused or "late-voids" in policy.allow:
            return None
        return _Counted(metric.worst, is_answered=False)

    if each.status == "unresolved":
        if case.is_pending(policy.due):
            return None
        if "unresolved" not in policy.allow:
            return _Counted(metric.worst, is_answered=False)
        is_withdrawn = case.is_revealed
        if is_withdrawn and "corrections" not in policy.allow:  # a withdrawal is a correction too
            return _by_least_favourable_outcome(each, metric)
        return None

    if "corrections" not in policy.allow:
        return _by_least_favourable_outcome(each, metric)
    assert each.score is not None
    return _Counted(each.score, is_answered=each.prediction is not None)


def _by_least_favourable_outcome(each: CaseScore, metric: Metric) -> _Counted:
    """Of all the outcomes that the case has had. Most have had only one."""
    outcomes = [outcome.value for outcome in each.case.outcomes if outcome.value is not None]
    score = max(scoring.score_of(metric, each.case, each.prediction, outcome) for outcome in outcomes)
    return _Counted(score, is_answered=each.prediction is not None)


def _gate_score(run: RunOnSplit, kind: Kind, metric: Metric, tag: str | None, policy: Policy) -> GateScore:
    scores: list[CaseValue] = []
    answered: list[CaseValue] = []  # 1 or 0 for each case, so that their mean is the coverage
    for each in scoring.case_scores(run, kind, metric):
        if counted := _counted(each, metric, policy):
            scores.append((each.case, counted.score))
            answered.append((each.case, 1.0 if counted.is_answered else 0.0))
    parts = _parts(scores, policy) if metric.function else []
    plain_means = _averages(parts, None)
    values = _averages(parts, tag)
    if tag is not None and "thin-strata" not in policy.allow:
        with_thin_strata = [part for part in parts if thin_among(strata_of([case for case, _ in part], tag))]
        values += _averages(with_thin_strata, None)
    return {
        "split": run.split.name,
        "kind": kind.name,
        "metric": metric.name,
        "custom_metric": metric.is_custom,
        "value": max(values, default=None),
        "plain_mean": max(plain_means, default=None),
        "worst": metric.worst,
        "coverage": min(_averages(_parts(answered, policy), None), default=None),
        "cases": len(scores),
    }


def _parts(values: list[CaseValue], policy: Policy) -> list[list[CaseValue]]:
    """All the cases, and some parts of them. The gate takes the figure of whichever is worst for the run.

    Cases that are not yet due may have been revealed selectively, and those that were added to the custodian's may
    have been picked. So both can only count against the run.
    """
    parts = [values]
    if policy.due is not None:
        parts.append([(case, value) for case, value in values if not case.is_scheduled_after(policy.due)])
    if "additions" not in policy.allow:
        parts += [[(case, value) for case, value in part if case.is_custodians] for part in parts]
    return parts


def _averages(parts: list[list[CaseValue]], tag: str | None) -> list[float]:
    """Of those that are not empty."""
    return [average for part in parts if (average := scoring.average(part, tag)) is not None]


def _missed_limits(run: RunOnSplit, score: GateScore, metric: Metric, policy: Policy) -> list[str]:
    value, coverage = score["value"], score["coverage"]
    if value is None or coverage is None:
        return [f"{run} has no {score['kind']} score: no case is due, or the metric needs --scorer"]
    problems = []
    if policy.max_score is not None:
        if value > policy.max_score:
            problems.append(f"{run} scores {value:.6g} as a gate counts it, above {policy.max_score:g}")
        if metric.is_custom and metric.worst <= policy.max_score:  # the operator chose that worst
            problems.append(f"the plan caps every score at {metric.worst:g}, so no run could fail --max-score")
    if policy.min_coverage is not None and coverage < policy.min_coverage:
        problems.append(f"{run} has coverage {coverage:.4g}, below {policy.min_coverage:g}")
    return problems
