"""The numbers behind the report's tables and charts. Positions are percentages of a chart's side."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from ledger.analysis import diagnostics
from ledger.analysis.leaderboard import Leaderboard, Standing
from ledger.analysis.tables import accounting_rows
from ledger.core.kinds import Kind
from ledger.core.metrics import Metric
from ledger.core.state import RewardedBatch, Role, Run, RunOnSplit, Split, State
from ledger.errors import FindingDict
from ledger.verify.caveats import Caveats
from ledger.verify.pooling import MOST_GUARDED_FIRST, PooledRun, differing_evidence, runs_on
from ledger.verify.replay import Replay

ENDS = ("answered", "imputed", "waiting", "unresolved", "voided")
_STEPS = 400  # the timeline's resolution
_CURVE_POINTS = 30  # each is the mean of its batches, since single ones are noisy


class Bar(NamedTuple):
    left: float
    width: float


@dataclass
class DrawnStanding:
    standing: Standing
    score: float
    position: float  # of the score
    interval: Bar
    bins: list[diagnostics.Bin] = field(default_factory=list)
    calibration_error: float | None = None


@dataclass(kw_only=True)
class DrawnBoard:
    role: Role
    is_pooled: bool
    split: str
    kind: Kind
    metric: Metric
    rows: list[DrawnStanding] = field(default_factory=list)
    why_empty: str = ""
    baseline: str | None = None
    caveats: list[FindingDict] = field(default_factory=list)
    differing: int = 0  # the cases on which the runs saw different evidence


class SplitAccounting(NamedTuple):
    split: Split
    states: Counter[str]  # its cases, by their progress
    runs: dict[RunOnSplit, Counter[str]]  # each one's cases, by how they are counted


class Lane(NamedTuple):
    label: str
    style: str
    mode: str  # of a run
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
    boards: list[DrawnBoard]
    accounting: list[SplitAccounting]
    timelines: list[Timeline]
    training: list[TrainingChart]


def figures_of(replay: Replay) -> ReportFigures:
    state = replay.state
    boards = list(_boards(state))
    return ReportFigures(
        boards=boards,
        accounting=_accounting(replay),
        timelines=[_timeline(state, split, replay.head.size) for split in state.splits.values()],
        training=[_training(state, run, boards) for run in state.runs.values() if run.batches],
    )


def _boards(state: State) -> Iterator[DrawnBoard]:
    """For each role, its splits pooled if there are several, and then each alone."""
    caveats = Caveats(state)
    for role in MOST_GUARDED_FIRST:
        splits = [split for split in state.splits.values() if split.role == role and split.runs]
        choices = [[split] for split in splits]
        if len(splits) > 1:
            choices.insert(0, splits)
        for chosen in choices:
            if runs := runs_on(state, chosen):
                for kind in runs[0].kinds():
                    yield _board(state, caveats, role, runs, kind)


def _board(state: State, caveats: Caveats, role: Role, runs: Sequence[PooledRun], kind: Kind) -> DrawnBoard:
    metric = state.metric(kind)
    drawn = DrawnBoard(
        role=role, is_pooled=len(runs[0].splits) > 1, split=runs[0].label(kind)["split"], kind=kind, metric=metric
    )
    if metric.function is None:
        drawn.why_empty = "These cases have a custom metric. Make the report with --scorer to see scores."
        return drawn
    leaderboard = Leaderboard(state, runs, kind, metric, state.plan.average_over)
    board = leaderboard.board(caveats)
    drawn.rows = _on_one_axis(board["leaderboard"])
    if not drawn.rows:
        drawn.why_empty = "No outcome is revealed yet."
        return drawn
    drawn.caveats = board["caveats"]
    drawn.baseline = board["baseline"]
    drawn.differing = len(differing_evidence(runs))
    if "ece" in kind.diagnostics:
        for row in drawn.rows:
            questions = diagnostics.yes_no_questions(leaderboard.scores[row.standing["run"]], metric, leaderboard.tag)
            row.bins = diagnostics.bins(questions)
            row.calibration_error = diagnostics.figures(questions)["ece"]
    return drawn


def _on_one_axis(standings: list[Standing]) -> list[DrawnStanding]:
    """The standings that have a score, on an axis that just holds all their intervals."""
    scored = [(standing, standing["value"]) for standing in standings if standing["value"] is not None]
    if not scored:
        return []
    intervals = [standing["ci"] or [score, score] for standing, score in scored]
    lowest = min(low for low, _ in intervals)
    span = max(high for _, high in intervals) - lowest

    def position(value: float) -> float:
        return 100 * (value - lowest) / span if span else 0

    return [
        DrawnStanding(standing, score, position(score), Bar(position(low), position(high) - position(low)))
        for (standing, score), (low, high) in zip(scored, intervals, strict=True)
    ]


def _accounting(replay: Replay) -> list[SplitAccounting]:
    tallies: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in accounting_rows(replay):
        tallies[row["run"], row["split"]][row["counted_as"]] += 1
    parts = []
    for split in replay.state.splits.values():
        runs = {run: tallies[run.name, split.name] for run in split.runs.values() if run.mode != "training"}
        parts.append(SplitAccounting(split, Counter(case.progress for case in split.cases), runs))
    return parts


def _timeline(state: State, split: Split, size: int) -> Timeline:
    lanes = []

    def add(label: str, style: str, events: Sequence[int | None], mode: str = "") -> None:
        if seqs := [seq for seq in events if seq is not None]:
            lanes.append(Lane(label, style, mode, _bars(seqs, size), min(seqs), max(seqs)))

    add("sealed", "seal", [case.sealed_at for case in split.cases])
    for run in split.runs.values():
        predictions = list(run.predicted_at.values())
        rewards = [batch.seq for batch in state.runs[run.name].batches]
        add(run.name, run.mode, predictions + rewards, run.mode)
    add("revealed", "reveal", [case.revealed_at for case in split.cases])
    add("corrected", "reveal", [outcome.seq for case in split.cases for outcome in case.outcomes[1:]])
    add("voided", "void", [case.voided_at for case in split.cases])
    reveal = None if split.first_reveal_at is None else 100 * _step(split.first_reveal_at, size) / _STEPS
    return Timeline(split, reveal, sorted(lanes, key=lambda lane: lane.first))


def _step(seq: int, size: int) -> int:
    return seq * _STEPS // size


def _bars(seqs: list[int], size: int) -> list[Bar]:
    """Neighbouring steps are joined, so that a lane is small however many events it has."""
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


def _training(state: State, run: Run, boards: list[DrawnBoard]) -> TrainingChart:
    """The curve is minus the reward, which by default is the score, so both share an axis."""
    width = ceil(len(run.batches) / _CURVE_POINTS)
    curve = [_loss(run.batches[at : at + width]) for at in range(0, len(run.batches), width)]
    tested = []
    for board in boards:
        for row in board.rows:
            if state.runs[row.standing["run"]].agent.trained_by == run.name and not board.is_pooled:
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
