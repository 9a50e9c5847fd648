"""A release gate on one run's score, built so that no picking of cases, runs or outcomes helps to pass it.

It is judged only on a ledger with no error. The run must be closed, not abandoned and not for training, and
`verifier.py` fails the gate for any reason that fails the run's verdict. These further rules can each be waived by a
word in the policy's `allow`:

    stale         its score was recorded after the last reveal, correction or void
    late-voids    a case that counts as voided late has the worst score
    unresolved    so does a case that has no outcome
    corrections   a corrected case counts with whichever of its outcomes is worst for the run
    thin-strata   if the plan's averaging has a thin stratum or a mixed group, the plain mean counts where that is
                  worse. If questions have unequal numbers of cutoffs, so does one vote for each question
    additions     if a separate custodian declared only some of the cases, those alone count where that is worse

`not_worse.py` has the comparison with an old run.

It counts all the cases, or the subset in the policy's `where`, and never a subset that only the ledger names.
Where every case is pending there is nothing to judge yet, and the gate skips it. But some case must be due.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

from ledger.kernel.fields import KindName
from ledger.kernel.state import Case, RunOnSplit, Split, State, all_pending
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseValue, is_clipped, score_of, unclipped_score
from ledger.verdict import not_worse
from ledger.verdict.agent_file import pins_one_file, why_not_pinned
from ledger.verdict.gate_cases import averages, counted_cases, coverage_of, coverage_problems, plain_means, weightings
from ledger.verdict.names import NamedAgent, agent_of, describe_subset
from ledger.verdict.not_worse import GateComparison
from ledger.verdict.policy import Policy
from ledger.verdict.pooling import PooledRun


class GateScore(TypedDict):
    """A run's score on one split and kind, as the gate counts it."""

    split: str
    kind: KindName
    metric: str
    custom_metric: bool
    value: float | None
    unclipped: float | None  # the value with nothing clipped to a range, if an outcome was
    plain_mean: float | None  # the value if every case weighed the same
    worst: float
    coverage: float | None
    cases: int
    counted_as_worst: int  # those of them that are unresolved or voided late


class Gate(TypedDict):
    run: str
    passed: bool
    has_demands: bool  # false if the auditor only named the run, and set it no limit
    problems: list[str]
    average_over: str | None
    scores: list[GateScore]
    pending: list[str]  # the splits in which it skipped pending cases, with nothing else of their kind to judge
    comparisons: list[GateComparison]  # with `not_worse_than`
    agents: dict[str, NamedAgent]  # of the gated run and the old one, by the run's name
    against_pinned: bool  # whether `against_file` is found to be the old run's file
    agent: str | None  # the name of the run's agent, once `agent_file` is found to be its file
    agent_config: dict[str, Any] | None  # and its config, which no file holds
    imports_unpinned: bool  # that run began before a run outside the sandbox pinned more than its own file


def failed(run: str, problem: str, policy: Policy) -> Gate:
    """Return a gate that has failed before any score was judged."""
    return {
        "run": run,
        "passed": False,
        "has_demands": policy.has_gate_demands,
        "problems": [problem],
        "average_over": None,
        "scores": [],
        "pending": [],
        "comparisons": [],
        "agents": {},
        "against_pinned": False,
        "agent": None,
        "agent_config": None,
        "imports_unpinned": False,
    }


def judge(state: State, name: str, runs: Sequence[RunOnSplit], policy: Policy) -> Gate:
    if not runs:
        on_split = f' on "{policy.split}"' if policy.split else ""
        return failed(name, f'there is no run "{name}"{on_split}', policy)
    due_by = policy.due
    where = policy.where or {}
    runs = [run for run in runs if run.split.selected(where)]
    if not runs:
        return failed(name, f'run "{name}" has no case with {describe_subset(where)}', policy)
    cases = [case for run in runs for case in run.split.selected(where)]
    is_any_due = any(not case.is_excused and not case.is_scheduled_after(due_by) for case in cases)
    problems = []
    scores = []
    pending = []
    judged: dict[Kind, list[Split]] = defaultdict(list)
    for run in runs:
        its_kinds = PooledRun(state.runs[name], [run], where).kinds()
        kinds = its_kinds
        if is_any_due:
            kinds = [kind for kind in kinds if not all_pending(_of_kind(run.split.selected(where), kind), due_by)]
        if kinds != its_kinds:
            pending.append(run.split.name)
        if not kinds:
            continue
        if not run.is_ranked:
            progress = f"it has {len(run.predictions):,} answered and {run.failed_count:,} failed"
            problems.append(f"{run} is {'abandoned' if run.is_abandoned else 'not a closed evaluation'}: {progress}")
            continue
        if not run.has_current_scores() and "stale" not in policy.allow:
            problems.append(f"{run} has no current recorded score, which `ledger score` records (--allow stale)")
        for kind in kinds:
            metric = state.metric(kind)
            score = _gate_score(run, kind, metric, state.plan.average_over, policy)
            if not is_any_due:
                score |= {"value": None, "unclipped": None, "plain_mean": None, "coverage": None}
            scores.append(score)
            problems += _limit_problems(run, score, metric, policy)
            judged[kind].append(run.split)

    comparisons: list[GateComparison] = []
    if policy.not_worse_than is not None and is_any_due and judged:  # else it has failed already
        result = not_worse.judge(state, name, policy.not_worse_than, judged, policy)
        comparisons = result.comparisons
        problems += result.problems

    agent = None
    if policy.agent_file is not None:
        if problem := why_not_pinned(state, state.runs[name], Path(policy.agent_file)):
            problems.append(problem)
        else:
            agent = state.runs[name].agent
    old = state.runs.get(policy.not_worse_than or "")
    is_old_pinned = False
    if policy.against_file is not None and old is not None:
        if problem := why_not_pinned(state, old, Path(policy.against_file)):
            problems.append(problem)
        else:
            is_old_pinned = True
    return {
        "run": name,
        "passed": not problems,
        "has_demands": policy.has_gate_demands,
        "problems": problems,
        "average_over": state.plan.average_over,
        "scores": scores,
        "pending": pending,
        "comparisons": comparisons,
        "agents": {run.name: agent_of(run) for run in (state.runs[name], old) if run is not None},
        "against_pinned": is_old_pinned,
        "agent": None if agent is None else agent.name,
        "agent_config": None if agent is None else agent.config,
        "imports_unpinned": agent is not None and pins_one_file(state.runs[name]),
    }


def _of_kind(cases: Sequence[Case], kind: Kind) -> Iterator[Case]:
    return (case for case in cases if case.kind is kind)


def _gate_score(run: RunOnSplit, kind: Kind, metric: Metric, tag: str | None, policy: Policy) -> GateScore:
    counted = counted_cases([run.split], kind, policy)

    def scored_by(score: Callable[[Metric, Case, Any, Any], float]) -> list[CaseValue]:
        values = []
        for case, outcomes in counted:
            by_outcome = [score(metric, case, run.predictions.get(case.id), outcome) for outcome in outcomes]
            values.append((case, max(by_outcome, default=metric.worst)))
        return values

    scores = [] if metric.function is None else scored_by(score_of)
    unclipped = scored_by(unclipped_score) if any(is_clipped(case) for case, _ in counted) else []
    return {
        "split": run.split.name,
        "kind": kind.name,
        "metric": metric.name,
        "custom_metric": metric.is_custom,
        "value": max(averages(weightings(scores, tag, policy)), default=None),
        "unclipped": max(averages(weightings(unclipped, tag, policy)), default=None),
        "plain_mean": max(plain_means(scores, policy), default=None),
        "worst": metric.worst,
        "coverage": coverage_of(run, counted, policy),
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
    return problems + coverage_problems(run, coverage, policy)
