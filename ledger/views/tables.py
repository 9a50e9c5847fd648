"""The audit tables: the rows that audits, SQL, exports and reports all read.

They come from a sound replay, a few at a time, and hold nothing that is still sealed.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ledger.kernel import events as ev
from ledger.kernel.decoding import decode_batch
from ledger.kernel.errors import Unverified
from ledger.kernel.fields import ListedDocument
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, RunOnSplit, Split, State
from ledger.scoring import scores
from ledger.scoring.kinds import KINDS
from ledger.scoring.scores import CaseScore, CountedAs
from ledger.store import texts
from ledger.store.documents import documents_or_marks
from ledger.verdict.pooling import PooledRun, planned_score
from ledger.views import details
from ledger.views.columns import (
    AccountedAs,
    AccountingRow,
    CaseRow,
    EndedAs,
    EvidenceRow,
    OutcomeRow,
    PredictionRow,
    RewardRow,
    RunRow,
    ScoreRow,
    TimelineRow,
)


def case_rows(replay: Replay) -> Iterator[CaseRow]:
    reasons = details.reasons_at(replay, replay.state.void_events())
    for case in replay.state.cases.values():
        spec = case.spec
        yield {
            "id": case.id,
            "split": spec.split,
            "role": case.split.role,
            "kind": spec.kind,
            "question": spec.question,
            "cutoff": spec.cutoff,
            "resolves": spec.resolves,
            "options": list(spec.options) or None,
            "case_group": case.group.name,
            "cluster": case.cluster,
            "context": spec.context,
            "tags": spec.tags,
            "state": case.progress,
            "outcome": case.outcome,
            "declared_seq": case.declared_at,
            "sealed_seq": case.sealed_at,
            "revealed_seq": case.revealed_at,
            "voided_seq": case.voided_at,
            "void_reason": None if case.voided_at is None else reasons[case.voided_at],
            "low": spec.low,
            "high": spec.high,
            "levels": list(spec.levels) or None,
            "known_on": spec.known_on,
        }


def evidence_rows(replay: Replay) -> Iterator[EvidenceRow]:
    return evidence_rows_at(replay, replay.state.lookup_events())


def evidence_rows_at(replay: Replay, lookups: list[int]) -> Iterator[EvidenceRow]:
    """Yield a row for each document of each lookup, shown or withheld, and one row for a lookup that has none."""
    for event in replay.events_at(lookups):
        data: ev.Fetched = event["data"]
        try:
            bodies = documents_or_marks(replay.store, data)
        except Unverified:  # a blob that does not fit its event must not be a way to block an audit
            bodies = []
        of_lookup = _evidence_row(event["seq"], data, texts.problem_of(replay.store, data))
        is_text_withheld = data.texts in replay.log.withheld
        for at, listed in enumerate(data.documents):
            row = _with_document(of_lookup, listed, shown=True)
            row["rank"] = at + 1
            row["text_withheld"] = is_text_withheld
            if bodies:
                body = bodies[at]
                row["title"] = body.title
                row["url"] = body.url
                row["text"] = body.text
                row["fields"] = body.fields or None
            yield row
        for listed in data.withheld:
            yield _with_document(of_lookup, listed, shown=False)
        if not data.documents and not data.withheld:
            yield of_lookup


def _with_document(of_lookup: EvidenceRow, listed: ListedDocument, *, shown: bool) -> EvidenceRow:
    row = of_lookup.copy()
    row["document_id"] = listed["id"]
    row["indexed_at"] = listed["indexed_at"]
    row["shown"] = shown
    return row


def _evidence_row(seq: int, data: ev.Fetched, problem: str | None) -> EvidenceRow:
    """Return the row of a lookup with no document."""
    return {
        "seq": seq,
        "case_id": data.case,
        "evidence_set": data.set,
        "run": data.run,
        "query": data.query,
        "as_of": data.as_of,
        "source": data.source,
        "status": data.status,
        "problem": problem,
        "rank": None,
        "document_id": None,
        "indexed_at": None,
        "shown": None,
        "title": None,
        "url": None,
        "text": None,
        "k": min(data.k, data.top_k or data.k),
        "recency": data.recency,
        "corpus": data.corpus,
        "live": data.live,
        "text_withheld": False,
        "lookup": data.kind,
        "source_name": data.source_name,
        "fields": None,
    }


def run_rows(replay: Replay) -> Iterator[RunRow]:
    for run in replay.state.runs_on_splits():
        spent = details.spent_by(replay, run)
        yield {
            "run": run.name,
            "split": run.split.name,
            "role": run.split.role,
            "mode": run.mode,
            "state": run.progress,
            "is_primary": run.is_primary,
            "agent_kind": run.agent.kind,
            "agent": run.agent.name,
            "sha256": run.agent.sha256,
            "config": run.agent.config,
            "settings": run.agent.settings,
            "knowledge_cutoff": run.agent.knowledge_cutoff,
            "trained_by": run.agent.trained_by,
            "evidence_set": run.evidence,
            "started_seq": run.started_at,
            "closed_seq": run.closed_at,
            "predicted": len(run.predictions),
            "failed": run.failed_count,
            "input_tokens": spent["input"],
            "output_tokens": spent["output"],
            "cached_tokens": spent.get("cached", 0),
            "reasoning_tokens": spent.get("reasoning", 0),
            "cost": spent.get("cost"),
            "bundle": run.agent.bundle,
            "mounts": [mount.path for mount in run.agent.mounts] or None,
            "factors": dict(replay.state.runs[run.name].factors) or None,
            "version_of": replay.state.runs[run.name].version_of,
        }


def evaluated_cases(state: State, run: RunOnSplit) -> list[CaseScore]:
    """Score each case of the run's split. The score is None if the case is waiting, or its scorer was not given."""
    cases = []
    for kind in run.split.kinds():
        metric = state.metric(kind)
        for each in scores.case_scores(run, kind, metric):
            has_a_score = metric.function is not None and accounted_as(run, each.status) != "waiting"
            cases.append(each if has_a_score else each._replace(score=None))
    return cases


def evaluated_runs(state: State) -> list[RunOnSplit]:
    return [run for run in state.runs_on_splits() if run.mode != "training"]


def prediction_rows(replay: Replay) -> Iterator[PredictionRow]:
    for run in evaluated_runs(replay.state):
        yield from _prediction_rows_of(replay, run)


def _prediction_rows_of(replay: Replay, run: RunOnSplit) -> Iterator[PredictionRow]:
    predicted = [each for each in evaluated_cases(replay.state, run) if each.case.id in run.predictions]
    events = details.events_as_listed(replay, [run.predicted_at[each.case.id] for each in predicted])
    for each, event in zip(predicted, events, strict=True):
        case = each.case
        data: ev.Committed = event["data"]
        yield {
            "seq": event["seq"],
            "time": event["time"],
            "run": run.name,
            "split": run.split.name,
            "case_id": case.id,
            "mode": run.mode,
            "probability": data.probability,
            "probabilities": data.probabilities,
            "prediction": each.prediction,
            "outcome": case.outcome,
            "score": each.score,
            "confidence": data.confidence,
            "rationale": texts.rationale_of(replay.store, data),
            "cites": list(data.cites) or None,
            # Recomputed, since the event's own `unseen` is only what its writer claims.
            "unseen": run.not_shown(case, data.cites) if case.id in run.citing_unseen else None,
            "model": data.model,
            "input_tokens": data.usage["input"] if data.usage else None,
            "output_tokens": data.usage["output"] if data.usage else None,
            "transcript": data.transcript,
            "cached_tokens": data.usage.get("cached", 0) if data.usage else None,
            "reasoning_tokens": data.usage.get("reasoning", 0) if data.usage else None,
            "cost": data.usage.get("cost") if data.usage else None,
            "transcript_withheld": data.transcript in replay.log.withheld,
            "made_at": data.made_at,
            "memory_from": data.memory_from,
            "memory": data.memory,
        }


def reward_rows(replay: Replay) -> Iterator[RewardRow]:
    """Yield a row for each rewarded prediction. Only an episode's has its lookups and a transcript."""
    state = replay.state
    for run in state.runs.values():
        for rewarded, event in zip(run.batches, replay.events_at(each.seq for each in run.batches), strict=True):
            data: ev.Rewarded = event["data"]
            batch = decode_batch(replay.store.blob(data.batch))
            for position, case in enumerate(batch.cases):
                yield {
                    "seq": event["seq"],
                    "position": position,
                    "time": event["time"],
                    "run": run.name,
                    "split": state.cases[case].split.name,
                    "case_id": case,
                    "prediction": batch.predictions[position],
                    "reward": batch.rewards[position],
                    "is_replayed": rewarded.is_replayed,
                    "lookups": None if data.lookups is None else list(data.lookups),
                    "transcript": data.transcript,
                    "transcript_withheld": data.transcript in replay.log.withheld,
                }


def outcome_rows(replay: Replay) -> Iterator[OutcomeRow]:
    cases = replay.state.cases.values()
    events = details.events_as_listed(replay, [outcome.seq for case in cases for outcome in case.outcomes])
    for case in cases:
        for outcome in case.outcomes:
            event = next(events)
            is_correction = isinstance(event["data"], ev.Corrected)
            yield {
                "seq": outcome.seq,
                "time": event["time"],
                "case_id": case.id,
                "outcome": outcome.value,
                "resolved_on": outcome.resolved_on,
                "is_correction": is_correction,
                "reason": event["data"].reason if is_correction else None,
                "is_current": outcome is case.outcomes[-1],
            }


def score_rows(replay: Replay) -> Iterator[ScoreRow]:
    """Yield the recorded scores, then the current ones that are not yet recorded."""
    state = replay.state
    for event in replay.events_at(seq for split in state.splits.values() for seq in split.score_events):
        seq = event["seq"]
        data: ev.Scored = event["data"]
        run = state.runs[data.run].splits[data.split]
        kind = KINDS[data.kind]
        is_current = run.scored_at[kind] == seq and run.has_current_score(kind)
        yield _score_row(state, seq, data, is_current=is_current, is_replayed=state.metric(kind).function is not None)
    for run in state.runs_on_splits():
        for kind in run.split.kinds():
            if run.is_ranked and not run.has_current_score(kind) and state.metric(kind).function is not None:
                yield _score_row(
                    state, None, ev.Scored(**planned_score(state, run, kind)), is_current=True, is_replayed=True
                )


def _score_row(state: State, seq: int | None, data: ev.Scored, *, is_current: bool, is_replayed: bool) -> ScoreRow:
    run = state.runs[data.run]
    return {
        "seq": seq,
        "run": data.run,
        "split": data.split,
        "kind": data.kind,
        "mode": data.mode,
        "metric": data.metric,
        "value": data.value,
        "stderr": data.stderr,
        "worst_case": data.worst_case,
        **data.counts,
        "is_current": is_current,
        "is_replayed": is_replayed,
        "average_over": state.plan.average_over,
        "unclipped": PooledRun(run, [run.splits[data.split]]).unclipped(state, KINDS[data.kind])
        if is_current
        else None,
    }


def timeline_rows(replay: Replay) -> Iterator[TimelineRow]:
    for split in replay.state.splits.values():
        for run in runs_of_timeline(split):
            for case in split.cases:
                yield timeline_row(case, run)


def runs_of_timeline(split: Split) -> Sequence[RunOnSplit | None]:
    """Return the runs for which each case has a row: all but training runs, or a single None if there are none."""
    runs = [run for run in split.runs.values() if run.mode != "training"]
    return runs if runs else [None]


def precedes_access(run: RunOnSplit, case: Case) -> bool:
    """Whether the run predicted the case before the case's group was given away. It must have predicted it."""
    return case.group.given_away_at is None or run.predicted_at[case.id] < case.group.given_away_at


def timeline_row(case: Case, run: RunOnSplit | None) -> TimelineRow:
    predicted_at = None
    before_access = None
    if run is not None and case.id in run.predictions:
        predicted_at = run.predicted_at[case.id]
        before_access = precedes_access(run, case)
    return {
        "case_id": case.id,
        "split": case.split.name,
        "case_group": case.group.name,
        "run": run.name if run else None,
        "mode": run.mode if run else None,
        "declared_seq": case.declared_at,
        "sealed_seq": case.sealed_at,
        "predicted_seq": predicted_at,
        "revealed_seq": case.revealed_at,
        "access_seq": case.group.given_away_at,
        "before_access": before_access,
    }


def accounting_rows(replay: Replay) -> Iterator[AccountingRow]:
    for run in evaluated_runs(replay.state):
        yield from accounting_rows_of(replay, run)


def accounting_rows_of(replay: Replay, run: RunOnSplit) -> Iterator[AccountingRow]:
    causes = {event["seq"]: event["data"].cause for event in replay.events_at(run.failed_at.values())}
    tag = replay.state.plan.average_over
    evaluated = evaluated_cases(replay.state, run)
    weights = _weights_by_id(evaluated, run.split, tag)
    for each in evaluated:
        case = each.case
        ended_as: EndedAs | None = None
        seq = None
        cause = None
        if case.id in run.predictions:
            ended_as = "predicted"
            seq = run.predicted_at[case.id]
        elif case.id in run.failed_at:
            ended_as = "failed"
            seq = run.failed_at[case.id]
            cause = causes[seq]
        elif case.is_voided:
            ended_as = "voided"
            seq = case.voided_at
        yield {
            "run": run.name,
            "split": run.split.name,
            "mode": run.mode,
            "run_state": run.progress,
            "case_id": case.id,
            "ended_as": ended_as,
            "seq": seq,
            "cause": cause,
            "counted_as": accounted_as(run, each.status),
            "score": each.score,
            "kind": case.spec.kind,
            "tags": _tags_with(case, tag),
            "weight": weights.get(case.id),
        }


def _weights_by_id(evaluated: Sequence[CaseScore], split: Split, tag: str | None) -> dict[str, float]:
    """Return the weight of each case that has a score. Each kind of case is averaged by itself."""
    weights: dict[str, float] = {}
    for kind in split.kinds():
        cases = [each.case for each in evaluated if each.score is not None and each.case.kind is kind]
        weights.update(zip([case.id for case in cases], scores.weights(cases, tag), strict=True))
    return weights


def _tags_with(case: Case, averaged_over: str | None) -> dict[str, str] | None:
    """Return the declared tags, and the one that is averaged over even if it is built in: pooling splits takes it."""
    if averaged_over is None or (value := case.tag(averaged_over)) is None:
        return case.spec.tags
    return (case.spec.tags or {}) | {averaged_over: value}


def accounted_as(run: RunOnSplit, status: CountedAs) -> AccountedAs:
    """While the run is open, a missing answer may still come."""
    return "waiting" if status == "imputed" and not run.is_closed else status


def accounting_counts(run: RunOnSplit) -> Counter[str]:
    """Return how many of the run's cases are counted in each way."""
    statuses = Counter([scores.counted_as(case, run.predictions.get(case.id)) for case in run.split.cases])
    return Counter({accounted_as(run, status): cases for status, cases in statuses.items()})


@dataclass(frozen=True)
class AuditTable:
    row_type: type
    rows: Callable[[Replay], Iterator[Mapping[str, Any]]]
    key: tuple[str, ...] = ()  # its primary key, if it has one
    links: Mapping[tuple[str, ...], str] = field(default_factory=dict)  # its foreign keys, each with its table

    @property
    def columns(self) -> list[str]:
        return list(self.row_type.__annotations__)


_CASE = ("case_id",)
_RUN = ("run", "split")
# A table comes after those that it links to.
TABLES = {
    "cases": AuditTable(CaseRow, case_rows, key=("id",)),
    "evidence": AuditTable(EvidenceRow, evidence_rows, links={_CASE: "cases"}),
    "runs": AuditTable(RunRow, run_rows, key=_RUN),
    "predictions": AuditTable(PredictionRow, prediction_rows, key=("seq",), links={_CASE: "cases", _RUN: "runs"}),
    "outcomes": AuditTable(OutcomeRow, outcome_rows, key=("seq",), links={_CASE: "cases"}),
    "scores": AuditTable(ScoreRow, score_rows, links={_RUN: "runs"}),
    "case_timeline": AuditTable(
        TimelineRow,
        timeline_rows,
        links={
            _CASE: "cases",
            _RUN: "runs",
            ("predicted_seq",): "predictions",
            ("revealed_seq",): "outcomes",
        },
    ),
    "accounting": AuditTable(
        AccountingRow, accounting_rows, key=("run", "case_id"), links={_CASE: "cases", _RUN: "runs"}
    ),
    "rewards": AuditTable(RewardRow, reward_rows, key=("seq", "position"), links={_CASE: "cases", _RUN: "runs"}),
}
