"""The JSON that the report's scripts read: its cases, its runs' answers, and the points of its charts.

A field with no value is left out. Runs and splits are named by their positions in their lists.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ledger.analysis import tables
from ledger.analysis.columns import AccountingRow
from ledger.core import events as ev
from ledger.core import tags
from ledger.core.state import Case, RunOnSplit, Split, State
from ledger.report.boards import MOST_LINES, DrawnBoard
from ledger.report.texts import Attempted, Json, PagedAnswer, Texts, TextsGiven, as_written, encoded, filled, shortened
from ledger.running.usage import total_usage
from ledger.text import dollars, visible
from ledger.verify.replay import Replay


class PageData(NamedTuple):
    json: bytes
    spending: dict[str, TextsGiven]


def page_data(replay: Replay, boards: Sequence[DrawnBoard]) -> PageData:
    state = replay.state
    ranked = [row.run.name for board in boards for row in board.rows]
    evaluated = [run.name for run in state.runs.values() if not run.is_training]
    run_numbers = {name: at for at, name in enumerate(dict.fromkeys([*ranked, *evaluated]))}
    split_numbers = {name: at for at, name in enumerate(state.splits)}
    held_out_first = sorted(state.cases.values(), key=lambda case: case.split.role != "held-out")
    cases = {case.id: _case(state, case, split_numbers[case.split.name]) for case in held_out_first}

    attempts = _attempts(state)
    answers: dict[str, list[PagedAnswer]] = {name: [] for name in run_numbers}
    for row in tables.accounting_rows(replay):
        case = state.cases[row["case_id"]]
        run = case.split.runs[row["run"]]
        its_attempts = attempts.get((run.name, case.id), [])
        answer = {"run": run_numbers[run.name]} | _answer(state, run, case, row, its_attempts)
        cases[case.id]["answers"].append(answer)
        answers[run.name].append(PagedAnswer(run, case, row["score"], its_attempts, answer, cases[case.id]))
    texts = Texts(replay.store)
    texts.add_to(answers.values())
    texts.add_the_rest_to((case, cases[case.id]) for case in held_out_first)

    data = {
        "runs": [visible(name) for name in run_numbers],
        "splits": [_split(split, run_numbers) for split in state.splits.values()],
        "cases": list(cases.values()),
        "questions": _questions(held_out_first),
        "texts": texts.values,
        "boards": [_charts(board, run_numbers) for board in boards],
        "mostLines": MOST_LINES,
    }
    return PageData(encoded(data), texts.spending)


def _split(split: Split, run_numbers: dict[str, int]) -> Json:
    """`marks` has what a reader must know of each run there: that it is unblinded, open or abandoned."""
    marks = {}
    for run in split.runs.values():
        if run.mode != "training":
            marks[str(run_numbers[run.name])] = [
                word for word in (run.mode, run.progress) if word not in ("blind", "closed")
            ]
    return {"name": visible(split.name), "marks": marks}


def _value(state: State, case: Case, value: Any) -> Any:
    """A prediction or an outcome."""
    if value is not None and state.metric(case.kind).is_custom:
        return shortened(as_written(value))
    return _visible(value)


def _visible(value: Any) -> Any:
    if isinstance(value, dict):
        return {visible(name): each for name, each in value.items()}
    return visible(value) if isinstance(value, str) else value


def _case(state: State, case: Case, split_number: int) -> Json:
    spec = case.spec
    outcomes = []
    for outcome in case.outcomes:
        data = state.history[outcome.seq]["data"]
        reason = shortened(data.reason) if isinstance(data, ev.Corrected) else None
        version = {"seq": outcome.seq, "value": _value(state, case, outcome.value), "on": outcome.resolved_on}
        outcomes.append(filled(version | {"reason": reason}))
    void = None
    if case.voided_at is not None:
        void = {"seq": case.voided_at, "reason": shortened(state.history[case.voided_at]["data"].reason)}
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
        "form": case.kind.field,
        "options": [visible(option) for option in spec.options] or None,
        "low": spec.low,
        "high": spec.high,
        "state": case.progress,
        "outcomes": outcomes,
        "void": void,
        "tags": its_tags,
        "answers": [],
    }
    return filled(fields)


def _attempts(state: State) -> dict[tuple[str, str], list[Attempted]]:
    """By run and case."""
    attempts = defaultdict(list)
    for event in state.history:
        data = event["data"]
        if isinstance(data, ev.Committed | ev.Failed):
            attempts[data.run, data.case].append(Attempted(event["seq"], data))
    return attempts


def _answer(state: State, run: RunOnSplit, case: Case, row: AccountingRow, attempts: Sequence[Attempted]) -> Json:
    """Without its long texts. Its tokens and cost take in its failures."""
    fields: Json = {"score": row["score"], "cause": row["cause"] and visible(row["cause"])}
    if row["counted_as"] == "imputed":
        fields["imputed"] = True
    if not attempts:
        return filled(fields)
    seq, last = attempts[-1]
    fields["seq"] = seq
    if isinstance(last, ev.Committed):
        fields["forecast"] = _value(state, case, run.predictions[case.id])
        fields["confidence"] = last.confidence
        fields["made"] = last.made_at
        if case.id in run.citing_unseen:  # as the replay finds it. The event's own `unseen` is only its writer's word
            fields["unseen"] = shortened(", ".join(run.not_shown(case, last.cites)))
    if usage := total_usage([attempt.data.usage for attempt in attempts if attempt.data.usage is not None]):
        fields["tokens"] = usage["input"] + usage["output"]
        fields["cost"] = dollars(usage["cost"]) if "cost" in usage else None
    return filled(fields)


def _questions(cases: Sequence[Case]) -> list[list[int]]:
    """The positions of each question's cases, by cutoff, for those that are asked at several."""
    by_question = defaultdict(list)
    for at, case in enumerate(cases):
        spec = case.spec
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
        cost = standing["cost"]
        fields = {
            "run": run_numbers[standing["run"]],
            "marks": [] if standing["mode"] == "blind" else [standing["mode"]],
            "score": row.score,
            "ci": standing["ci"],
            "dollars": cost,
            "cost": None if cost is None else dollars(cost),
        }
        rows.append(filled(fields))
    return filled({"rows": rows, "horizons": board.horizons})
