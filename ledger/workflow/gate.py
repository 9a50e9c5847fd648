"""A release gate on one run's score, built so that no picking of cases, runs or outcomes helps to pass it."""

from typing import Any

from ledger.core import events as ev
from ledger.core import scoring
from ledger.core.state import Case, State, Stint
from ledger.errors import Finding, some
from ledger.workflow.claims import blind_stints
from ledger.workflow.policy import Policy


def judge(state: State, policy: Policy) -> dict[str, Any]:
    """Without `split`, the run must pass on every held-out split that it took on."""
    run = state.runs.get(policy.run or "")
    stints = [s for s in run.stints.values() if policy.split in (None, s.split.name)] if run else []
    held_out = [stint for stint in stints if stint.split.role == "held-out"]
    problems, scores = [], []
    if not stints:
        problems.append(f'there is no run "{policy.run}"' + f' on "{policy.split}"' * bool(policy.split))
    for stint in held_out or stints:
        problems += _ineligible(stint, policy)
        for kind in stint.split.kinds() if stint.ranked else ():
            scores.append(figures := _figures(state, stint, kind, policy))
            problems += _missed(stint, figures, policy)
    return {"run": policy.run, "passed": not problems, "problems": problems, "scores": scores}


def unjudged(state: State, policy: Policy) -> list[Finding]:
    """A warning of held-out splits that a gate without `split` passes over, as their runs have other names."""
    if policy.split or policy.run not in state.runs:
        return []
    others = [split for split in state.held_out() if blind_stints(split) and policy.run not in split.stints]
    if not others:
        return []
    names = some(split.name for split in others)
    message = f'other runs took on {names} blind and "{policy.run}" did not, so it may be the lucky one of several.'
    return [Finding("gate-partial", message, others[0].first_run, severity="warning")]


def _ineligible(stint: Stint, policy: Policy) -> list[str]:
    if not stint.ranked:
        return [f"{stint} is {'abandoned' if stint.abandoned else 'not a closed evaluation'}"]
    # The run's own attempts on other splits are no rivals, as long as the gate judges them too.
    rivals = [r for r in _rivals(stint) if r.run is not stint.run or policy.split] if stint.mode == "blind" else []
    contested = stint.split.primary != stint.run.name or any(rival.nominated for rival in rivals)
    names = some(f"{rival.run.name} on {rival.split.name}" for rival in rivals)
    faults = {
        "any-split": stint.split.role != "held-out" and "is not held out",
        "unblinded": stint.mode != "blind" and "is unblinded",
        "stale": not all(map(stint.current, stint.split.kinds())) and "has no current recorded score",
        "not-primary": rivals and contested and f"is not the one primary run, and these ran blind too: {names}",
    }
    return [f"{stint} {fault} (--allow {lift})" for lift, fault in faults.items() if fault and lift not in policy.allow]


def _rivals(stint: Stint) -> list[Stint]:
    """Other blind runs over the same questions, even where those were declared again in another split."""
    groups = {case.group for case in stint.split.cases if not case.voided}
    shared = {split for group in groups for split in group.unvoided}
    # A copy that was voided before its split's first run was never predicted.
    splits = [s for s in shared if any(c.group in groups and (not c.voided or c.voided_late) for c in s.cases)]
    return [rival for split in splits for rival in blind_stints(split) if rival is not stint]


def _figures(state: State, stint: Stint, kind: ev.Kind, policy: Policy) -> dict[str, Any]:
    metric, allow, tag = scoring.metric_for(state, kind), policy.allow, state.plan.average_over
    scores: list[tuple[Case, float]] = []
    answered: list[tuple[Case, float]] = []
    for case, status, prediction, score in scoring.marks(stint, kind, metric):
        if status == "voided" and (not case.voided_late or "late-voids" in allow):
            continue
        lifted = status == "unresolved" and "unresolved" in allow
        # Withdrawing an outcome is a correction, so it takes both lifts to drop the case.
        withdrawn = lifted and bool(case.outcomes) and "corrections" not in allow
        if (status == "unresolved" and case.pending(policy.due)) or (lifted and not withdrawn):
            continue
        if withdrawn or (score is not None and "corrections" not in allow):
            score = max(metric.of(case, prediction, o.value) for o in case.outcomes if o.value is not None)
        scores.append((case, metric.worst if score is None else score))
        answered.append((case, score is not None and prediction is not None))
    return {
        "split": stint.split.name,
        "kind": kind,
        "metric": metric.name,
        "value": _worse(max, scores, tag, policy.due) if metric.function else None,
        "worst": metric.worst,
        "coverage": _worse(min, answered, None, policy.due),
        "cases": len(scores),
    }


def _worse(pick: Any, values: list[tuple[Case, float]], tag: str | None, due_by: str | None) -> float | None:
    """Cases that are not yet due may be revealed selectively, so they can only count against the run."""
    due = scoring.average((item for item in values if not item[0].scheduled_after(due_by)), tag)
    return None if due is None else float(pick(due, scoring.average(values, tag)))


def _missed(stint: Stint, figures: dict[str, Any], policy: Policy) -> list[str]:
    value, coverage, problems = figures["value"], figures["coverage"], []
    if value is None:
        return [f"{stint} has no {figures['kind']} score: no case is due, or the metric needs --scorer"]
    if policy.max_score is not None and not value <= policy.max_score:
        problems.append(f"{stint} scores {value:.6g} as a gate counts it, above {policy.max_score:g}")
    if policy.max_score is not None and figures["kind"] == "custom" and figures["worst"] <= policy.max_score:
        problems.append(f"the plan caps every score at {figures['worst']:g}, so no run could fail --max-score")
    if policy.min_coverage is not None and not coverage >= policy.min_coverage:
        problems.append(f"{stint} has coverage {coverage:.4g}, below {policy.min_coverage:g}")
    return problems
