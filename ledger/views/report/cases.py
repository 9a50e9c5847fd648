"""The JSON that the report's scripts read: its cases, its runs' answers, and the points of its charts.

A field with no value is left out. Runs and splits are named by their positions in their lists.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ledger.kernel import events as ev
from ledger.kernel import tags
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, RunOnSplit, Split
from ledger.kernel.text import visible
from ledger.providers.usage import total_usage
from ledger.scoring import scores
from ledger.scoring.metrics import Metric
from ledger.verdict.result import Verdict
from ledger.verdict.subject import with_mean_members
from ledger.views import tables
from ledger.views.details import reasons_at
from ledger.views.labels import dollars
from ledger.views.report.attempts import Attempted, Attempts, read_attempts
from ledger.views.report.boards import MOST_LINES, DrawnBoard, DrawnStanding
from ledger.views.report.disagreements import ROWS_AT_ONCE
from ledger.views.report.texts import Json, Texts, as_written, encoded, filled, shortened
from ledger.views.report.wording import coverage, mode_marks, run_marks


class PageData:
    def __init__(self, replay: Replay, boards: Sequence[DrawnBoard], verdict: Verdict) -> None:
        state = replay.state
        ranked = [row.run.name for board in boards for row in board.rows]
        evaluated = [run.name for run in state.runs.values() if not run.is_training]
        self._replay = replay
        self._boards = boards
        self._run_numbers = {name: at for at, name in enumerate(dict.fromkeys([*ranked, *evaluated]))}
        self._cases = sorted(state.cases.values(), key=lambda case: case.split.role != "held-out")
        self._attempts = {run: Attempts(replay, run) for run in tables.evaluated_runs(state)}
        judged = [each["run"] for each in (verdict["subject"], verdict["against"]) if each is not None]
        self._texts = Texts(replay, self._attempts, list(self._run_numbers), self._cases, judged)
        self.spending = self._texts.spending

    def pieces(self) -> Iterator[bytes]:
        """Yield one JSON object in pieces, a case at a time. All the cases at once could outweigh the replay."""
        other_fields = {
            "runs": [visible(name) for name in self._run_numbers],
            "splits": [_split(split, self._run_numbers) for split in self._replay.state.splits.values()],
            "questions": _questions(self._cases),
            "texts": self._texts.values,
            "boards": [_charts(board, self._run_numbers) for board in self._boards],
            "mostLines": MOST_LINES,
            "rowsAtOnce": ROWS_AT_ONCE,
            "isPublishedCopy": bool(self._replay.log.withheld),
        }
        yield encoded(other_fields).removesuffix(b"}") + b',"cases":['
        for at, case in enumerate(self._cases_with_answers()):
            yield encoded(case) if at == 0 else b"," + encoded(case)
        yield b"]}"

    def _cases_with_answers(self) -> Iterator[Json]:
        replay = self._replay
        state = replay.state
        split_numbers = {split: at for at, split in enumerate(state.splits.values())}
        metrics = {kind: state.metric(kind) for split in state.splits.values() for kind in split.kinds()}
        reasons = _reasons(replay)
        runs_of: dict[Split, list[RunOnSplit]] = {split: [] for split in split_numbers}
        for run in self._attempts:
            runs_of[run.split].append(run)
        # Other runs have nothing but bare forecasts.
        to_read = {run: attempts for run, attempts in self._attempts.items() if run.is_annotated or run.failed_at}
        seqs = [
            seq
            for case in self._cases
            for run in runs_of[case.split]
            if run in to_read
            for seq in to_read[run].to_read(case)
        ]
        attempted = read_attempts(replay, seqs)

        for case in self._cases:
            metric = metrics[case.kind]
            answers = []
            for run in runs_of[case.split]:
                answer = _answer(self._run_numbers[run.name], run, case, metric)
                if run in to_read:
                    answer |= _of_attempts(run, case, [next(attempted) for _ in to_read[run].to_read(case)])
                if texts := self._texts.of_answer(run, case):
                    answer |= texts
                answers.append(answer)
            yield (
                _case(case, split_numbers[case.split], metric, reasons)
                | self._texts.of_case(case)
                | {"answers": answers}
            )


def _reasons(replay: Replay) -> dict[int, str]:
    """Return the reasons for the voids and the corrections, by event number."""
    corrections = [outcome.seq for case in replay.state.cases.values() for outcome in case.outcomes[1:]]
    reasons = reasons_at(replay, [*replay.state.void_events(), *corrections])
    return {seq: shortened(reason) for seq, reason in reasons.items()}


def _split(split: Split, run_numbers: dict[str, int]) -> Json:
    marks = {str(run_numbers[run.name]): run_marks(run) for run in split.runs.values() if run.mode != "training"}
    return {"name": visible(split.name), "role": split.role, "marks": marks}


def _value(metric: Metric, value: Any) -> Any:
    """Return a prediction or an outcome as the page shows it."""
    if value is not None and metric.is_custom:
        return shortened(as_written(value))
    if isinstance(value, dict):
        return {visible(name): each for name, each in value.items()}
    return visible(value) if isinstance(value, str) else value


def _case(case: Case, split_number: int, metric: Metric, reasons: dict[int, str]) -> Json:
    spec = case.spec
    outcomes = []
    for outcome in case.outcomes:
        version = {
            "seq": outcome.seq,
            "value": _value(metric, outcome.value),
            "on": outcome.resolved_on,
            "reason": reasons.get(outcome.seq),
        }
        outcomes.append(filled(version))
    void = None
    if case.voided_at is not None:
        void = {"seq": case.voided_at, "reason": reasons[case.voided_at]}
    its_tags = {visible(name): shortened(value) for name, value in (spec.tags or {}).items()}
    if (horizon := case.tag(tags.HORIZON)) is not None:
        its_tags.setdefault(tags.HORIZON, horizon)
    fields = {
        "id": case.id,  # as it is, for the address
        "label": None if visible(case.id) == case.id else visible(case.id),
        "question": shortened(spec.question),
        "split": split_number,
        "cutoff": spec.cutoff,
        "resolves": spec.resolves,
        "known": spec.known_on,
        "form": case.kind.field,
        "options": [visible(option) for option in spec.options] or None,
        "low": spec.low,
        "high": spec.high,
        "state": case.progress,
        "outcomes": outcomes,
        "void": void,
        "tags": its_tags,
    }
    return filled(fields)


def _answer(run_number: int, run: RunOnSplit, case: Case, metric: Metric) -> Json:
    """Return what the state knows of an answer. A custom metric gives no score without its function."""
    answer: Json = {"run": run_number}
    prediction = run.predictions.get(case.id)
    counted_as = tables.accounted_as(run, scores.counted_as(case, prediction))
    if metric.function is not None and counted_as in ("answered", "imputed"):
        answer["score"] = scores.score_of(metric, case, prediction, case.outcome)
        if scores.is_clipped(case):
            answer["unclipped"] = scores.unclipped_score(metric, case, prediction, case.outcome)
    if counted_as == "imputed":
        answer["imputed"] = True
    if prediction is not None:
        answer["seq"] = run.predicted_at[case.id]
        answer["forecast"] = _value(metric, prediction)
    return answer


def _of_attempts(run: RunOnSplit, case: Case, attempts: Sequence[Attempted]) -> Json:
    """Return the rest of an answer, apart from its long texts. Its tokens and cost include its failures."""
    if not attempts:
        return {}
    seq, last = attempts[-1]
    fields: Json = {"seq": seq}
    if isinstance(last, ev.Failed):
        fields["cause"] = visible(last.cause)
    else:
        fields["confidence"] = last.confidence
        fields["made"] = last.made_at
        if case.id in run.citing_unseen:  # recomputed, since the event's own `unseen` is only what its writer claims
            fields["unseen"] = shortened(", ".join(run.not_shown(case, last.cites)))
    if usage := total_usage([attempt.data.usage for attempt in attempts if attempt.data.usage is not None]):
        fields["tokens"] = usage["input"] + usage["output"]
        fields["cost"] = dollars(usage["cost"]) if "cost" in usage else None
    return filled(fields)


def _questions(cases: Sequence[Case]) -> list[list[int]]:
    """For each question that is asked at several cutoffs, return the positions of its cases in cutoff order."""
    by_question = defaultdict(list)
    group_sizes = Counter(case.group for case in cases)
    for at, case in enumerate(cases):
        spec = case.spec
        if group_sizes[case.group] > 1:
            by_question[case.group, case.question_id or spec.question, spec.kind, frozenset(spec.options)].append(at)
    questions = []
    for positions in by_question.values():
        if len({cases[at].spec.cutoff for at in positions}) > 1:
            questions.append(sorted(positions, key=lambda at: cases[at].spec.cutoff))
    return questions


def _charts(board: DrawnBoard, run_numbers: dict[str, int]) -> Json:
    rows = []
    for row in board.rows:
        standing = row.standing
        fields = {
            "run": run_numbers[standing["run"]],
            "marks": mode_marks(standing["mode"], board.role),
            "warnings": _chart_warnings(row),
            "score": row.score,
            "ci": standing["ci"],
            "dollars": row.cost,
            "cost": None if row.cost is None else dollars(row.cost),
        }
        rows.append(filled(fields))
    is_part = bool(board.where) or board.has_other_kinds  # of the cases that the runs paid for
    return filled({"rows": rows, "horizons": board.horizons, "isPart": is_part})


def _chart_warnings(row: DrawnStanding) -> list[str]:
    """Return what would make a run look better or cheaper in a chart than it is."""
    warnings = []
    share = row.standing["coverage"]
    if row.standing["low_coverage"] and share is not None:
        warnings.append(f"answered {coverage(share)}")
    if any(run.reused for run in with_mean_members(row.run.on_splits)):
        warnings.append("reused replies")
    return warnings
