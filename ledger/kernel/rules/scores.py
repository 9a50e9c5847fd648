"""Rules for recorded scores and training rewards.

1. A score is for a closed evaluation run, and for a kind of case that its split has.
2. Its figures and counts equal those that the events before it give, to within `TOLERANCE`.
3. A reward is for an open training run, and for an unvoided train case whose outcome is revealed.
4. A batch has a reward and a valid prediction, or null, for each of its cases. Each reward equals the recomputed one.
5. An episode's batch has one case, and each of its lookups was served to that run for that case.

Values that need a user's function are checked only if the caller has supplied it. `State.results` says which were not.
"""

from collections.abc import Mapping
from math import fsum

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.decoding import decode_batch
from ledger.kernel.errors import Finding, RuleBroken, Unverified
from ledger.kernel.rules.cases import require_case, require_run
from ledger.kernel.state import Case, RecordedResult, RewardedBatch, RunOnSplit, State
from ledger.scoring import scores
from ledger.scoring.kinds import KINDS

TOLERANCE = 1e-12


def _agree(recorded: object, replayed: object) -> bool:
    if isinstance(recorded, float) and isinstance(replayed, float):
        return abs(recorded - replayed) <= TOLERANCE
    return recorded == replayed


def scored(state: State, seq: int, data: ev.Scored, broken: list[Finding]) -> None:
    run = state.run_on(data.run, data.split)
    kind = KINDS[data.kind]
    if run is None or not run.is_closed or run.mode == "training" or kind not in run.split.seen_kinds:
        message = f'run "{data.run}" has no closed {data.kind} evaluation on "{data.split}" to score.'
        raise RuleBroken(Code.SCORE_MISMATCH, message)

    # These are cached, or a ledger could repeat a large score until verifying it took forever.
    replayed = scores.current_figures(state, run, kind, state.format)
    run.replayed[kind] = replayed

    metric = state.metric(kind)
    if metric.function is None:
        # Only the counts can be checked. The values are the operator's word, and `scores` stays unproved.
        state.results.append(RecordedResult(run.name, run.split.name, missing_scorer=metric.name))
        _require_equal(run, data, {"metric": metric.name, "counts": replayed["counts"], "mode": run.mode})
    else:
        state.results.append(RecordedResult(run.name, run.split.name, missing_scorer=None))
        _require_equal(run, data, {**replayed, "mode": run.mode})
    run.scored_at[kind] = seq
    run.split.score_events.append(seq)


def _require_equal(run: RunOnSplit, data: ev.Scored, expected: Mapping[str, object]) -> None:
    for name, value in expected.items():
        recorded = getattr(data, name)
        if not _agree(recorded, value):
            raise RuleBroken(Code.SCORE_MISMATCH, f"{run} records {name} {recorded}, but replay gives {value}.")


def require_trainable(state: State, run_name: str, case_id: str) -> Case:
    """Return the case, or raise RuleBroken unless that run may be briefed on it and rewarded for it (rule 3)."""
    case = require_case(state, case_id)
    if case.split.role != "train":
        raise RuleBroken(Code.UNKNOWN_CASE, f'"{case_id}" is a {case.split.role} case, which training may not touch.')
    run = require_run(state, run_name, case.split.name)
    if run.mode != "training" or run.is_closed:
        raise RuleBroken(Code.RUN_CHANGED, f"{run} is not open for training.")
    if case.is_voided or case.outcome is None:
        raise RuleBroken(Code.UNKNOWN_CASE, f'"{case_id}" is voided or has no revealed outcome, so it gives no reward.')
    return case


def _read_batch(state: State, name: str) -> ev.Batch:
    try:
        batch = decode_batch(state.blob(name))
    except (ValueError, Unverified) as error:
        raise RuleBroken(Code.INVALID_VALUE, f"the batch cannot be read: {error!s:.200}") from None
    if not batch.cases or not len(batch.cases) == len(batch.predictions) == len(batch.rewards):
        raise RuleBroken(Code.INVALID_VALUE, "a batch needs a prediction and a reward for each of its cases.")
    return batch


def rewarded(state: State, seq: int, data: ev.Rewarded, broken: list[Finding]) -> None:
    batch = _read_batch(state, data.batch)
    cases = [require_trainable(state, data.run, name) for name in batch.cases]
    for case, prediction in zip(cases, batch.predictions, strict=True):
        if prediction is not None and (problem := case.kind.prediction_problem(case.spec, prediction)):
            raise RuleBroken(Code.INVALID_VALUE, f'the prediction for "{case.id}": {problem}.')

    state.predictors.add(state.actor)
    run = state.runs[data.run]
    size = len(cases)
    if size > 1 and (data.lookups is not None or data.transcript is not None):
        raise RuleBroken(Code.INVALID_VALUE, f"an episode has one prediction, and this has {size:,}.")
    for lookup in data.lookups or ():
        if run.served.get(lookup) != cases[0].id:
            message = f'event {lookup} is no lookup that was served to "{run.name}" for "{cases[0].id}".'
            raise RuleBroken(Code.INVALID_VALUE, message)

    replayed = scores.rewards(state, run.agent.reward, cases, batch.predictions)
    # Each is divided before the sum, which forged rewards could otherwise overflow.
    mean = fsum([reward / size for reward in batch.rewards])
    run.batches.append(RewardedBatch(seq, size, mean, is_replayed=replayed is not None))
    if replayed is None:
        missing = run.agent.reward or state.plan.custom
        assert missing, "only a user's function can be missing"
        state.results.append(RecordedResult(run.name, None, missing_scorer=missing.name))
        return
    state.results.append(RecordedResult(run.name, None, missing_scorer=None))
    for case, recorded, value in zip(cases, batch.rewards, replayed, strict=True):
        if not _agree(recorded, value):
            message = f'the reward for "{case.id}" is {recorded}, but replay gives {value}.'
            raise RuleBroken(Code.SCORE_MISMATCH, message)
