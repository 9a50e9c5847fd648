"""The report's leaderboards, and the figures for their charts. Positions are percentages of a chart's side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from ledger.checks.selection import CheckContext
from ledger.kernel import tags
from ledger.kernel.errors import FindingDict
from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, Role, Run, Split, State, Where
from ledger.kernel.text import some, visible
from ledger.providers.usage import total_usage
from ledger.scoring import baselines
from ledger.scoring import scores as scoring
from ledger.scoring.intervals import why_rough
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import average
from ledger.verdict.evidence import differing_evidence
from ledger.verdict.pooling import ROLES_BY_PRIORITY, PooledRun, runs_on
from ledger.verdict.result import Verdict
from ledger.verdict.subject import with_mean_members
from ledger.views import diagnostics
from ledger.views.details import spent_by
from ledger.views.leaderboard import Leaderboard, Standing, Tier
from ledger.views.pairs import TestedPair

MOST_LINES = 8  # runs in one chart, each with a colour of its own
_MOST_HORIZONS = 10  # beyond these, neighbouring ones are joined
_MOST_STRATA_NAMED = 3  # for one point


class Bar(NamedTuple):
    left: float
    width: float


@dataclass
class DrawnStanding:
    run: PooledRun
    standing: Standing
    score: float
    position: float  # of the score
    interval: Bar
    cost: float | None = None  # in US dollars
    gap: TestedPair | None = None  # to the leader of its tier
    bins: list[diagnostics.Bin] = field(default_factory=list)
    calibration_error: float | None = None


class HorizonPoint(TypedDict):
    label: str  # its days
    size: int  # in cases
    strata: int  # how many values of the tag that is averaged over it has
    thinnest: list[tuple[str, int]]  # the few of those with the fewest cases, each with how many it has


class HorizonChart(TypedDict):
    points: list[HorizonPoint]  # from the longest horizon down
    scores: list[list[float | None]]  # for each of the board's first runs, at each point
    tag: str | None  # that is averaged over
    strata: int  # its values, at all the points together
    undated: int  # the scored cases that have no `resolves`


class Unscored(NamedTuple):
    """The cases that have no outcome that counts. A recorded score counts the sealed ones as unresolved."""

    voided: int
    sealed: int
    unresolved: int

    @classmethod
    def among(cls, cases: Iterable[Case]) -> "Unscored":
        states = Counter(case.progress for case in cases)
        return cls(states["voided"], states["sealed"], states["unresolved"] + states["withdrawn"])

    def in_words(self) -> str:
        """As in "1 voided and 3 unresolved". It is empty if there are none."""
        numbers = {"voided": self.voided, "still sealed": self.sealed, "unresolved": self.unresolved}
        parts = [f"{number:,} {word}" for word, number in numbers.items() if number]
        return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


@dataclass(kw_only=True, eq=False)
class DrawnBoard:
    role: Role
    splits: list[Split]
    where: Where
    kind: Kind
    metric: Metric
    runs: list[PooledRun]
    left_off: dict[str, str]  # by name, why each other run is not on the board
    rows: list[DrawnStanding] = field(default_factory=list)
    why_empty: str = ""
    baseline: str | None = None
    uniform: float | None = None  # the score of uniform answers
    rough: str | None = None  # what makes the leader's interval a poor guide
    caveats: list[FindingDict] = field(default_factory=list)
    shared_caveats: list[FindingDict] = field(default_factory=list)  # with the boards of the splits' other kinds
    differing: int = 0  # the cases on which the runs saw different evidence
    horizons: HorizonChart | None = None

    @property
    def is_pooled(self) -> bool:
        return len(self.splits) > 1

    @property
    def split(self) -> str:
        return "+".join(split.name for split in self.splits)

    @property
    def cases(self) -> list[Case]:
        return [case for case in self.cases_of_any_kind if case.kind is self.kind]

    @property
    def cases_of_any_kind(self) -> list[Case]:
        return [case for split in self.splits for case in split.selected(self.where)]

    @property
    def unscored(self) -> Unscored:
        return Unscored.among(self.cases)

    def count_among_its_cases(self, ids: Iterable[str]) -> int:
        return len(set(ids) & {case.id for case in self.cases})

    @property
    def is_for_tuning(self) -> bool:
        return self.role != "held-out"

    @property
    def contenders(self) -> list[DrawnStanding]:
        """The rows among which the summary looks for a real gap."""
        return self.rows_in("tuning" if self.is_for_tuning else "blind")

    def rows_in(self, tier: Tier) -> list[DrawnStanding]:
        return [row for row in self.rows if row.standing["tier"] == tier]

    @property
    def has_other_kinds(self) -> bool:
        return any(case.kind is not self.kind for case in self.cases_of_any_kind)

    @property
    def has_costs(self) -> bool:
        return any(row.cost for row in self.rows)


def boards_of(replay: Replay, context: CheckContext, verdict: Verdict) -> Iterator[DrawnBoard]:
    """Yield the boards of each role: its scored splits pooled, if there are several, and then each split alone.

    If the verdict is about a subset of the cases, the boards of that subset come first.
    """
    state = context.state
    judged = [state.splits[name] for name in verdict["splits"]]
    subset = [case for split in judged for case in split.selected(verdict["where"])]
    if len(subset) < sum(len(split.cases) for split in judged):
        yield from _board_of_each_kind(replay, context, judged, verdict["where"])
    for role in ROLES_BY_PRIORITY:
        of_the_role = [split for split in state.splits.values() if split.role == role]
        tried = [split for split in of_the_role if any(run.mode != "training" for run in split.runs.values())]
        scored = [split for split in tried if any(run.is_ranked for run in split.runs.values())]
        choices = [[split] for split in tried]
        if len(scored) > 1:
            choices.insert(0, scored)
        for splits in choices:
            yield from _board_of_each_kind(replay, context, splits, {})


def _board_of_each_kind(replay: Replay, context: CheckContext, splits: list[Split], where: Where) -> list[DrawnBoard]:
    """Most checks look at whole splits. What they find for every one of the boards is kept apart, to be said once."""
    kinds = sorted({case.kind for split in splits for case in split.selected(where)}, key=lambda kind: kind.name)
    boards = [_board(replay, context, splits, where, kind) for kind in kinds]
    scored = [board for board in boards if board.rows]
    if len(scored) > 1:
        shared = [caveat for caveat in scored[0].caveats if all(caveat in board.caveats for board in scored)]
        for board in boards:
            board.shared_caveats = shared
            board.caveats = [caveat for caveat in board.caveats if caveat not in shared]
    return boards


def _board(replay: Replay, context: CheckContext, splits: list[Split], where: Where, kind: Kind) -> DrawnBoard:
    state = context.state
    metric = state.metric(kind)
    runs = runs_on(state, splits, where)
    drawn = DrawnBoard(
        role=splits[0].role,
        splits=splits,
        where=where,
        kind=kind,
        metric=metric,
        runs=runs,
        left_off=_left_off(state, splits),
    )
    if not runs:
        drawn.why_empty = "No run has finished all of these cases."
        return drawn
    if metric.function is None:
        drawn.why_empty = "These cases have a custom metric. Make the report with --scorer to see scores."
        return drawn
    leaderboard = Leaderboard(replay, runs, kind, metric, state.plan.average_over)
    board = leaderboard.board(context)
    drawn.rows = _on_one_axis(board["leaderboard"], {run.name: run for run in runs})
    if not drawn.rows:
        drawn.why_empty = f"None of these cases has an outcome that counts: {drawn.unscored.in_words()}."
        return drawn
    drawn.caveats = board["caveats"]
    drawn.baseline = board["baseline"]
    drawn.rough = why_rough(drawn.rows[0].standing["ci"], leaderboard.clusters)
    drawn.differing = drawn.count_among_its_cases(differing_evidence(runs))
    drawn.horizons = _by_horizon(leaderboard, [row.run.name for row in drawn.rows[:MOST_LINES]])
    if kind.has_mean:
        drawn.uniform = baselines.uniform_score(leaderboard.scores[runs[0].name], metric, leaderboard.tag)
    leaders = {row.run.name for row in drawn.rows if row.standing["behind"] is None}
    gaps = {pair["a"]: pair for pair in board["pairs"] if pair["b"] in leaders}
    for row in drawn.rows:
        row.gap = gaps.get(row.run.name)
        row.cost = _cost_of(replay, row)
        if "ece" in kind.diagnostics and row.standing["tier"] != "unanswered":
            questions = diagnostics.yes_no_questions(leaderboard.scores[row.run.name], metric, leaderboard.tag)
            row.bins = diagnostics.bins(questions)
            row.calibration_error = diagnostics.figures(questions)["ece"]
    return drawn


def _cost_of(replay: Replay, row: DrawnStanding) -> float | None:
    """A baseline calls no model, so it is free. But a mean of runs could not be had without paying for those."""
    if not all(baselines.is_baseline(part) for part in row.run.on_splits):
        return row.standing["cost"]
    members = [run for run in with_mean_members(row.run.on_splits) if not baselines.is_baseline(run)]
    usage = total_usage([spent_by(replay, run) for run in members])
    return 0.0 if usage is None else usage.get("cost")


def _left_off(state: State, splits: Sequence[Split]) -> dict[str, str]:
    reasons = {run.name: _why_left_off(run, splits) for run in state.runs.values() if not run.is_training}
    return {name: reason for name, reason in reasons.items() if reason is not None}


def _why_left_off(run: Run, splits: Sequence[Split]) -> str | None:
    """Return the reason, or None for a run that has a score on all of these splits."""
    by_status = defaultdict(list)
    for split in splits:
        if split.name not in run.splits:
            by_status["not run"].append(split.name)
        elif not run.splits[split.name].is_ranked:
            by_status["abandoned" if run.splits[split.name].is_abandoned else "still open"].append(split.name)
    reasons = []
    for status, names in by_status.items():
        reasons.append(f"{status} on {'these cases' if len(names) == len(splits) else some(names, 3)}")
    return ", and ".join(reasons) or None


def _on_one_axis(standings: list[Standing], runs: dict[str, PooledRun]) -> list[DrawnStanding]:
    """Place the standings that have a score on an axis that just holds all their intervals."""
    scored = [(standing, standing["value"]) for standing in standings if standing["value"] is not None]
    if not scored:
        return []
    intervals = [standing["ci"] or [score, score] for standing, score in scored]
    lowest = min(low for low, _ in intervals)
    span = max(high for _, high in intervals) - lowest

    def position(value: float) -> float:
        return 100 * (value - lowest) / span if span else 0

    return [
        DrawnStanding(
            runs[standing["run"]], standing, score, position(score), Bar(position(low), position(high) - position(low))
        )
        for (standing, score), (low, high) in zip(scored, intervals, strict=True)
    ]


def _by_horizon(leaderboard: Leaderboard, names: list[str]) -> HorizonChart | None:
    """Return None unless the scored cases have several horizons. Each point is averaged as the whole score is."""
    by_days = defaultdict(list)
    undated = 0
    for case, _ in scoring.scored(leaderboard.scores[names[0]]):
        days = tags.built_in(tags.HORIZON, case.spec, case.group.name)
        if days is None:
            undated += 1
        else:
            by_days[int(days)].append(case)
    if len(by_days) < 2:
        return None
    bands = _bands({days: len(cases) for days, cases in by_days.items()})
    cases_of_bands = [[case for days in band for case in by_days[days]] for band in bands]
    scores = []
    for name in names:
        score_of = dict(scoring.scored(leaderboard.scores[name]))
        scores.append(
            [average([(case, score_of[case]) for case in cases], leaderboard.tag) for cases in cases_of_bands]
        )
    tag = leaderboard.tag
    return {
        "points": [_point(band, cases, tag) for band, cases in zip(bands, cases_of_bands, strict=True)],
        "scores": scores,
        "tag": tag and visible(tag),
        "strata": len(_stratum_sizes([case for cases in cases_of_bands for case in cases], tag)),
        "undated": undated,
    }


def _stratum_sizes(cases: Sequence[Case], tag: str | None) -> Counter[str]:
    return Counter() if tag is None else Counter(str(case.tag(tag)) for case in cases)


def _point(band: list[int], cases: Sequence[Case], tag: str | None) -> HorizonPoint:
    sizes = _stratum_sizes(cases, tag)
    thinnest = sorted(sizes, key=lambda value: sizes[value])[:_MOST_STRATA_NAMED]
    return {
        "label": f"{band[0]:,}" if len(band) == 1 else f"{band[-1]:,}\N{EN DASH}{band[0]:,}",
        "size": len(cases),
        "strata": len(sizes),
        "thinnest": [(visible(value), sizes[value]) for value in thinnest],
    }


def _bands(sizes: dict[int, int]) -> list[list[int]]:
    """Group the horizons, longest first: each alone if they are few, or else in bands of about as many cases."""
    longest_first = sorted(sizes, reverse=True)
    if len(sizes) <= _MOST_HORIZONS:
        return [[days] for days in longest_first]
    total = sum(sizes.values())
    bands = defaultdict(list)
    before = 0
    for days in longest_first:
        middle = before + sizes[days] // 2
        bands[middle * (_MOST_HORIZONS // 2) // total].append(days)
        before += sizes[days]
    return list(bands.values())
