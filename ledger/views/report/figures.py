"""The numbers behind the report's accounting, timelines and training curves. Positions are percentages of a side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from ledger.checks.selection import CheckContext
from ledger.kernel.replay import Replay
from ledger.kernel.state import RewardedBatch, Role, Run, RunOnSplit, Split, State
from ledger.verdict.verifier import Verification
from ledger.views.report.boards import Bar, DrawnBoard, DrawnStanding, Unscored, boards_of
from ledger.views.report.summary import Summary, summary_of
from ledger.views.report.wording import WordedClaim, run_marks
from ledger.views.tables import accounting_counts

_STEPS = 400  # the timeline's resolution
_CURVE_POINTS = 30  # each is the mean of its batches, since single ones are noisy


class SplitAccounting(NamedTuple):
    split: Split
    states: Counter[str]  # its cases, by their progress
    runs: dict[RunOnSplit, Counter[str]]  # each one's cases, by how they are counted


class Lane(NamedTuple):
    label: str
    style: str
    marks: list[str]  # of a run
    bars: list[Bar]
    first: int
    last: int


class Timeline(NamedTuple):
    split: Split
    reveal: float | None  # the position of the first one
    lanes: list[Lane]


class TestedPolicy(NamedTuple):
    role: Role
    row: DrawnStanding


@dataclass(kw_only=True)
class TrainingChart:
    run: Run
    points: str
    levels: list[tuple[Role, float]]  # the heights of the tested policies' scores
    tested: list[TestedPolicy]
    low: float
    high: float
    last: float
    predictions: int


@dataclass(kw_only=True)
class ReportFigures:
    summary: Summary
    boards: list[DrawnBoard]
    accounting: list[SplitAccounting]
    timelines: list[Timeline]
    training: list[TrainingChart]

    @property
    def has_scores(self) -> bool:
        return any(board.rows for board in self.boards)

    def last_beside(self, board: DrawnBoard) -> int:
        """Return the position of the last board for the same splits and subset. There is one for each kind of case."""
        return max(
            at for at, each in enumerate(self.boards) if (each.splits, each.where) == (board.splits, board.where)
        )


def figures_of(replay: Replay, verdict: Verification, claims: dict[str, WordedClaim]) -> ReportFigures:
    state = replay.state
    context = CheckContext(state)
    boards = list(boards_of(replay, context, verdict.verdict))
    return ReportFigures(
        summary=summary_of(context, boards, verdict, claims),
        boards=boards,
        accounting=[_accounting(split) for split in state.splits.values()],
        timelines=[_timeline(state, split, replay.head.size) for split in state.splits.values()],
        training=[_training(run, boards) for run in state.runs.values() if run.batches],
    )


def _accounting(split: Split) -> SplitAccounting:
    runs = {run: accounting_counts(run) for run in split.runs.values() if run.mode != "training"}
    sealed = Unscored.among(split.cases).sealed
    for counts in runs.values():
        counts["unresolved"] -= sealed
        counts["sealed"] = sealed
    return SplitAccounting(split, Counter(case.progress for case in split.cases), runs)


def _timeline(state: State, split: Split, size: int) -> Timeline:
    lanes = []

    def add(label: str, style: str, events: Sequence[int | None], marks: Sequence[str] = ()) -> None:
        if seqs := [seq for seq in events if seq is not None]:
            lanes.append(Lane(label, style, list(marks), _bars(seqs, size), min(seqs), max(seqs)))

    add("sealed", "seal", [case.sealed_at for case in split.cases])
    for run in split.runs.values():
        predictions = list(run.predicted_at.values())
        rewards = [batch.seq for batch in state.runs[run.name].batches]
        marks = run_marks(run) if run.mode == "blind" else list(dict.fromkeys([run.mode, *run_marks(run)]))
        add(run.name, run.mode, predictions + rewards, marks)
    add("revealed", "reveal", [case.revealed_at for case in split.cases])
    add("corrected", "reveal", [outcome.seq for case in split.cases for outcome in case.outcomes[1:]])
    add("voided", "void", [case.voided_at for case in split.cases])
    reveal = None if split.first_reveal_at is None else 100 * _step(split.first_reveal_at, size) / _STEPS
    return Timeline(split, reveal, sorted(lanes, key=lambda lane: lane.first))


def _step(seq: int, size: int) -> int:
    return seq * _STEPS // size


def _bars(seqs: list[int], size: int) -> list[Bar]:
    """Join neighbouring steps into bars, so that a lane is small however many events it has."""
    neighbouring = 1 + _STEPS // size  # in a small ledger, events that follow each other are several steps apart
    last_of: dict[int, int] = {}  # each stretch's last step, by its first
    first = None
    for step in sorted({_step(seq, size) for seq in seqs}):
        if first is None or step - last_of[first] > neighbouring:
            first = step
        last_of[first] = step
    return [Bar(100 * first / _STEPS, 100 * (last - first + 1) / _STEPS) for first, last in last_of.items()]


def _loss(batches: list[RewardedBatch]) -> float:
    return -sum(batch.size * batch.mean_reward for batch in batches) / sum(batch.size for batch in batches)


def _training(run: Run, boards: list[DrawnBoard]) -> TrainingChart:
    """The curve is minus the reward, which by default is the score, so both share an axis."""
    width = ceil(len(run.batches) / _CURVE_POINTS)
    curve = [_loss(run.batches[at : at + width]) for at in range(0, len(run.batches), width)]
    tested = []
    for board in boards:
        for row in board.rows:
            if row.run.run.agent.trained_by == run.name and not board.is_pooled and not board.where:
                tested.append(TestedPolicy(board.role, row))
    on_the_axis = [] if run.agent.reward else tested
    values = curve + [each.row.score for each in on_the_axis]
    low, high = min(values), max(values)

    def height(value: float) -> float:
        return 95 - 90 * (value - low) / (high - low) if high > low else 95

    line = curve if len(curve) > 1 else [curve[0], curve[0]]
    return TrainingChart(
        run=run,
        points=" ".join(f"{100 * at / (len(line) - 1):.2f},{height(value):.2f}" for at, value in enumerate(line)),
        levels=[(each.role, height(each.row.score)) for each in on_the_axis],
        tested=tested,
        low=low,
        high=high,
        last=curve[-1],
        predictions=sum(batch.size for batch in run.batches),
    )
