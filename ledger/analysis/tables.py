"""The one set of rows that audits, SQL, exports and reports read. docs/audit.md describes each column.

They come from a replay with detail, and hold nothing that is still sealed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ledger.core import events as ev
from ledger.core import scoring
from ledger.core.state import Case, Stint
from ledger.errors import Unverified
from ledger.workflow import scores
from ledger.workflow.briefs import documents
from ledger.workflow.replay import Replay

Row = dict[str, Any]
_Values = Iterator[tuple[Any, ...]]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    values: Callable[[Replay], _Values]

    def rows(self, replay: Replay) -> Iterator[Row]:
        return (dict(zip(self.columns, values, strict=True)) for values in self.values(replay))


def _cases(replay: Replay) -> _Values:
    reasons = {seq: data.reason for seq, data in replay.state.kept(ev.Voided)}
    for case in replay.state.cases.values():
        spec = case.spec
        yield (
            *(case.id, spec.split, case.split.role, spec.kind, spec.question, spec.cutoff, spec.resolves),
            *(list(spec.options) or None, case.group.name, case.cluster, spec.context, spec.tags),
            *(case.progress, case.outcome, case.seq, case.sealed or None, case.revealed or None),
            *(case.voided or None, reasons.get(case.voided)),
        )


def _evidence(replay: Replay) -> _Values:
    for seq, data in replay.state.kept(ev.Fetched):
        search = seq, data.case, data.set, data.run, data.query, data.as_of, data.source, data.status, data.problem
        try:
            shown: Iterable[Mapping[str, Any]] = documents(replay.store, data)
        except Unverified:  # a blob that does not fit its event must not be a way to block an audit
            shown = data.documents
        for rank, found in enumerate(shown, 1):
            yield *search, rank, found["id"], found["indexed_at"], True, *map(found.get, ("title", "url", "text"))
        for late in data.withheld:
            yield *search, None, late["id"], late["indexed_at"], False, None, None, None
        if not data.documents and not data.withheld:
            yield *search, *[None] * 7


def tokens(replay: Replay) -> dict[Stint, list[int]]:
    """Tokens in and out, those spent on failures included."""
    state = replay.state
    spent = {stint: [0, 0] for stint in state.stints()}
    for event in state.history:
        if usage := getattr(data := event["data"], "usage", None):
            total = spent[state.runs[data.run].stints[state.cases[data.case].split.name]]
            total[0], total[1] = total[0] + usage["input"], total[1] + usage["output"]
    return spent


def _runs(replay: Replay) -> _Values:
    for stint, spent in tokens(replay).items():
        run, agent = stint.run, stint.run.agent
        yield (
            *(run.name, stint.split.name, stint.split.role, stint.mode, stint.progress, bool(stint.nominated)),
            *(agent.kind, agent.name, agent.sha256, agent.config, agent.settings, agent.knowledge_cutoff),
            *(agent.trained_by, run.evidence, stint.started, stint.closed or None, len(stint.answers)),
            *(stint.failed, *spent),
        )


def _marks(replay: Replay) -> Iterator[tuple[Stint, scoring.Mark]]:
    for stint in replay.state.stints():
        for kind in stint.split.kinds() if stint.mode != "training" else ():
            metric = scoring.metric_for(replay.state, kind)
            for mark in scoring.marks(stint, kind, metric):
                yield stint, mark if metric.function else mark._replace(score=None)


def _predictions(replay: Replay) -> _Values:
    history = replay.state.history
    for stint, (case, _, value, score) in _marks(replay):
        if case.id in stint.answers:
            event = history[stint.answers[case.id][0]]
            data: ev.Committed = event["data"]
            usage = data.usage or {"input": None, "output": None}
            yield (
                *(event["seq"], event["time"], data.run, stint.split.name, case.id, stint.mode),
                *(data.probability, data.probabilities, value, case.outcome, score, data.confidence, data.rationale),
                *(list(data.cites) or None, stint.not_shown(case, data.cites) or None if data.cites else None),
                *(data.model, usage["input"], usage["output"], data.transcript),
            )


def _outcomes(replay: Replay) -> _Values:
    history = replay.state.history
    for case in replay.state.cases.values():
        for seq, value, resolved_on in case.outcomes:
            event, current = history[seq], seq == case.outcomes[-1].seq
            reason = getattr(event["data"], "reason", None)
            yield seq, event["time"], case.id, value, resolved_on, reason is not None, reason, current


def _scores(replay: Replay) -> _Values:
    state = replay.state
    for seq, data in state.kept(ev.Scored):
        stint = state.runs[data.run].stints[data.split]
        current = stint.scores.get(data.kind) == seq and stint.current(data.kind)
        names = data.run, data.split, data.kind, data.mode, data.metric
        figures = data.value, data.stderr, data.worst_case, *map(data.counts.get, _COUNTS)
        yield seq, *names, *figures, current, scoring.metric_for(state, data.kind).function is not None
    for stint in state.stints():
        for kind in stint.split.kinds() if stint.ranked else ():
            if not stint.current(kind) and (row := scores.planned(state, stint, kind)):
                yield None, *(row[name] for name in _SCORE), *map(row["counts"].get, _COUNTS), True, True


def _before_access(stint: Stint, case: Case) -> bool | None:
    answer = stint.answers.get(case.id)
    return answer and (not case.group.revealed or answer[0] < case.group.revealed)


def _timeline(replay: Replay) -> _Values:
    def row(stint: Stint | None, case: Case) -> tuple[Any, ...]:
        answer = stint.answers.get(case.id) if stint else None
        return (
            *(case.id, case.split.name, case.group.name, stint and stint.run.name, stint and stint.mode),
            *(case.seq, case.sealed or None, answer and answer[0], case.revealed or None),
            *(case.group.revealed or None, stint and _before_access(stint, case)),
        )

    for split in replay.state.splits.values():
        stints: list[Stint | None] = [stint for stint in split.stints.values() if stint.mode != "training"]
        yield from (row(stint, case) for stint in stints or [None] for case in split.cases)


def _accounting(replay: Replay) -> _Values:
    history = replay.state.history
    for stint, (case, status, _, score) in _marks(replay):
        answer, failed = stint.answers.get(case.id), stint.failures.get(case.id)
        ended = "predicted" if answer else "failed" if failed else "voided" if case.voided else None
        cause = history[failed]["data"].cause if failed and not answer else None
        yield (
            *(stint.run.name, stint.split.name, stint.mode, stint.progress, case.id, ended),
            *(answer[0] if answer else failed or case.voided or None, cause),
            *(status if stint.closed or status != "imputed" else "waiting", score if stint.closed or answer else None),
        )


_SCORE = ("run", "split", "kind", "mode", "metric", "value", "stderr", "worst_case")
_COUNTS = tuple(ev.Counts.__annotations__)
_DEFINITIONS: dict[str, tuple[str, Callable[[Replay], _Values]]] = {
    "cases": (
        "id split role kind question cutoff resolves options case_group cluster context tags state outcome "
        "declared_seq sealed_seq revealed_seq voided_seq void_reason",
        _cases,
    ),
    "evidence": (
        "seq case_id evidence_set run query as_of source status problem rank document_id indexed_at shown "
        "title url text",
        _evidence,
    ),
    "runs": (
        "run split role mode state is_primary agent_kind agent sha256 config settings knowledge_cutoff trained_by "
        "evidence_set started_seq closed_seq predicted failed input_tokens output_tokens",
        _runs,
    ),
    "predictions": (
        "seq time run split case_id mode probability probabilities prediction outcome score confidence rationale "
        "cites unseen model input_tokens output_tokens transcript",
        _predictions,
    ),
    "outcomes": ("seq time case_id outcome resolved_on is_correction reason is_current", _outcomes),
    "scores": (" ".join(("seq", *_SCORE, *_COUNTS, "is_current", "is_replayed")), _scores),
    "case_timeline": (
        "case_id split case_group run mode declared_seq sealed_seq predicted_seq revealed_seq access_seq before_access",
        _timeline,
    ),
    "accounting": ("run split mode run_state case_id ended_as seq cause counted_as score", _accounting),
}
TABLES = {name: Table(columns.split(), values) for name, (columns, values) in _DEFINITIONS.items()}
