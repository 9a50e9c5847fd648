"""Working a statement out. `ledger attest` writes what this gives, and `verify` holds a file against it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from ledger.checks.caveats import Caveats, ScoreSelection
from ledger.checks.caveats.runs import weak_baseline
from ledger.checks.caveats.searches import cases_with_a_failed_search
from ledger.checks.warnings import find_warnings
from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding, InputError
from ledger.kernel.fields import AgentPins, PinnedFunction
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.state import State
from ledger.scoring import baselines
from ledger.scoring.intervals import estimate, paired_estimate
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore, average, counts_of, figures, score_of, scored
from ledger.verdict.attestation import shape
from ledger.verdict.names import run_named
from ledger.verdict.pooling import (
    PooledRun,
    default_splits,
    differing_evidence,
    named_runs,
    names_of,
    needs_scorer,
    splits_to_pool,
    with_their_members,
)
from ledger.verdict.rivals import is_the_one_primary, rivals_of, splits_with_its_questions
from ledger.verdict.subject import with_the_runs_in_their_means

NOT_AMONG_THE_CAVEATS = (
    Code.OTHER_RUNS,  # these two are fields of their own
    Code.OTHER_SPLITS,
    Code.STALE_SCORE,  # and these are about recorded scores, where a statement's are worked out afresh
    Code.OLDER_FORMULA,
)


class Attested(NamedTuple):
    run: PooledRun
    rival: PooledRun | None


def attested_runs(state: State, run: str, splits: Sequence[str], against: str | None) -> Attested:
    """With no splits, on those that `compare` would pool. It raises a LedgerError if they have no score there."""
    if run == against:
        raise InputError("a run cannot be measured against itself. Name another with --against.")
    names = [run] if against is None else [run, against]
    for name in names:
        run_named(state, name)
    found = named_runs(state, splits_to_pool(state, splits) or default_splits(state, [run]), names)
    return Attested(found[0], None if against is None else found[1])


def statement_of(state: State, head: Checkpoint, attested: Attested) -> shape.Statement:
    """The state must be as of that checkpoint."""
    run, rival = attested
    scores = scores_of(state, attested)
    if all(score["value"] is None for score in scores):
        raise InputError(
            f"no case of {names_of(run.splits)} has an outcome yet. `ledger status` says what comes first."
        )
    caveats = Caveats(state)
    own_caveats = caveats_of(caveats, [run])
    predicate: shape.Predicate = {
        "size": head.size,
        **_run(state, run),
        "splits": [split.name for split in run.splits],
        "role": run.splits[0].role,
        "average_over": state.plan.average_over,
        "missing": state.plan.missing,
        "scorer": _as_json(PinnedFunction | None, state.plan.custom),
        "scores": scores,
        "against": None if rival is None else rival_of(caveats, run, rival, own_caveats),
        "other_runs": other_runs(state, attested),
        "other_splits": [
            {"split": split.name, "cases": len(split.cases)} for split in state.held_out() if split not in run.splits
        ],
        "caveats": by_code(own_caveats),
    }
    return {
        "_type": shape.STATEMENT_TYPE,
        "subject": [{"name": head.origin, "digest": {"sha256": head.root.hex()}}],
        "predicateType": shape.PREDICATE_TYPE,
        "predicate": predicate,
    }


def scores_of(state: State, attested: Attested) -> list[shape.AttestedScore]:
    """Always by the plan, and for every kind of case, so that there is nothing to choose."""
    return [_score(state, attested, kind) for kind in attested.run.kinds()]


def _score(state: State, attested: Attested, kind: Kind) -> shape.AttestedScore:
    metric = state.metric(kind)
    if metric.function is None:
        raise needs_scorer(metric)
    tag = state.plan.average_over
    scores = attested.run.case_scores(kind, metric)

    against: shape.AttestedDifference | None = None
    if attested.rival is not None:
        rivals_scores = attested.rival.case_scores(kind, metric)
        paired = paired_estimate(scores, rivals_scores, tag)
        against = {
            "value": average(scored(rivals_scores), tag),
            "counts": counts_of(rivals_scores),
            "uncorrected": uncorrected(rivals_scores, metric, tag),
            "uniform": baselines.uniform_score(rivals_scores, metric, tag) if kind.has_mean else None,
            "difference": paired["value"],
            "stderr": paired["stderr"],
            "ci": paired["ci"],
            "p_value": paired["p_value"],
        }

    interval = estimate(scored(scores), tag)
    return {
        "kind": kind.name,
        **figures(scores, metric, tag),
        "custom_metric": metric.is_custom,
        "ci": interval["ci"],
        "clusters": interval["clusters"],
        "uncorrected": uncorrected(scores, metric, tag),
        "against": against,
    }


def uncorrected(scores: Sequence[CaseScore], metric: Metric, tag: str | None) -> float | None:
    """The score by each case's first outcome."""
    values = []
    for each in scores:
        outcomes = each.case.every_outcome()
        if outcomes and not each.case.is_voided:
            values.append((each.case, score_of(metric, each.case, each.prediction, outcomes[0])))
    return average(values, tag)


def was_singled_out(state: State, run: PooledRun) -> bool:
    """Whether it alone was named the primary run for its questions, before any of them was given away."""
    for part in run.on_splits:
        rivals = [rival for rival in rivals_of(state, part) if rival not in run.on_splits]
        if not is_the_one_primary(part, rivals):
            return False
    return True


def _run(state: State, run: PooledRun) -> shape.AttestedRun:
    return {
        "run": run.name,
        "mode": run.mode,
        "primary": was_singled_out(state, run),
        "agent": _as_json(AgentPins, run.run.agent),
        "evidence": run.run.evidence,
    }


def _as_json(model: Any, pins: object) -> Any:
    """Without the fields at their defaults, so that one which a later format adds changes no older statement."""
    return TypeAdapter(model).dump_python(pins, mode="json", exclude_defaults=True)


def rival_of(caveats: Caveats, run: PooledRun, rival: PooledRun, known: Sequence[Finding]) -> shape.AttestedRival:
    state = caveats.state
    already_said = {(finding.code, finding.message) for finding in known}
    added = [each for each in caveats_of(caveats, [run, rival]) if (each.code, each.message) not in already_said]
    for kind in rival.kinds():
        metric = state.metric(kind)
        added += weak_baseline(rival.name, rival.case_scores(kind, metric), metric, state.plan.average_over)
    return {
        **_run(state, rival),
        "different_evidence": len(differing_evidence(with_their_members(state, [run, rival]))),
        "failed_searches": len(cases_with_a_failed_search(with_the_runs_in_their_means(rival.on_splits))),
        "caveats": by_code(added),
    }


def other_runs(state: State, attested: Attested, since: int = 0) -> list[shape.OtherRun]:
    """All that was tried in the whole ledger, training apart. The attested run's own other splits are among them."""
    counted = [part for run in attested if run is not None for part in run.on_splits]
    with_its_questions = {other for split in attested.run.splits for other in splits_with_its_questions(state, split)}
    return [
        {
            "run": run.name,
            "split": run.split.name,
            "mode": run.mode,
            "state": run.progress,
            "predictions": len(run.predictions),
            "same_questions": run.split in with_its_questions,
        }
        for run in state.runs_on_splits()
        if run not in counted and run.mode != "training" and run.started_at >= since
    ]


def caveats_of(caveats: Caveats, runs: Sequence[PooledRun]) -> list[Finding]:
    """What every view shows with these scores, and the other warnings of `verify` on these runs and splits."""
    state = caveats.state
    parts = with_the_runs_in_their_means([part for run in runs for part in run.on_splits])
    shown = ScoreSelection(splits=runs[0].splits, runs=parts, tag=state.plan.average_over, is_pooled=True)
    found = [*caveats.warnings(shown), *find_warnings(state, shown.splits, shown.run_names), *caveats.notes(shown)]
    return [finding for finding in found if finding.code not in NOT_AMONG_THE_CAVEATS]


def by_code(findings: Iterable[Finding]) -> list[shape.AttestedCaveat]:
    """The warnings, then the notes, each in the order of the alphabet."""
    cases: dict[Code, set[str]] = defaultdict(set)
    for finding in findings:
        cases[finding.code].update(finding.cases)
    codes = sorted(cases, key=lambda code: (code.severity != "warning", code.value))
    return [{"code": code.value, "severity": code.severity, "cases": len(cases[code]) or None} for code in codes]
