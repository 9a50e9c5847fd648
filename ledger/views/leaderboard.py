"""Leaderboards: runs on the same cases, ranked and tested against each other. `compare` and the report show them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from ledger.checks.registry import caveats
from ledger.checks.selection import Baseline, CheckContext, select_pooled
from ledger.kernel.errors import FindingDict, InputError
from ledger.kernel.fields import Counts, KindName
from ledger.kernel.replay import Replay
from ledger.kernel.state import Role
from ledger.providers.usage import total_usage
from ledger.scoring import baselines
from ledger.scoring import scores as scoring
from ledger.scoring.intervals import all_possible_scores, estimate, gaps_between, padding_between, score_estimate
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseScore, average, counts_of, scored
from ledger.verdict.analysis import Choice, analysis_of, chosen_afterwards, subset_as_dict
from ledger.verdict.pooling import PooledRun, ScoreMethod, method_of, runs_on
from ledger.views.details import spent_by
from ledger.views.pairs import Difference, PairedTests, Series, TestedPair, corrected, difference_of
from ledger.views.replay import ShownScore

MOVERS = 10
GOOD_COVERAGE = 0.95

# Runs are ranked and tested within each of these, and listed in this order. The last is not tested at all.
# Blindness matters only on held-out cases. On dev and train cases, the first two give way to "tuning".
Tier = Literal["blind", "unblinded", "tuning", "unanswered"]
TUNING_REMARK = "These are scores for tuning. Only held-out cases make a test."
TIER_HEADINGS = {
    "unblinded": "Unblinded runs could know the outcomes, so they are ranked and tested apart",
    "unanswered": "These runs answered nothing, so they are not ranked",
}


class Standing(ShownScore):
    tier: Tier
    ci: list[float] | None
    skill: float | None
    coverage: float | None
    low_coverage: bool
    primary: bool
    input_tokens: int  # this and the next two are of the whole splits, even for a subset
    output_tokens: int
    cost: float | None  # in US dollars
    behind: float | None  # the gap to the leader of its tier; None for the leader
    p_holm: float | None


class Mover(TypedDict):
    case: str
    question: str
    outcome: Any
    a: Any  # the two predictions
    b: Any
    difference: float
    share: float


class Board(ScoreMethod):
    split: str
    role: Role
    where: dict[str, list[str]]  # the subset of the cases. Empty for all of them
    chosen_afterwards: list[Choice]
    kind: KindName
    metric: str
    exploratory: bool
    baseline: str | None
    leaderboard: list[Standing]
    pairs: list[TestedPair]
    caveats: list[FindingDict]


class _BaselineScore(NamedTuple):
    name: str | None
    score: float | None
    run: PooledRun | None = None
    case_scores: Sequence[CaseScore] = ()


class Leaderboard:
    """Runs on the same cases of one kind, under one metric."""

    def __init__(self, replay: Replay, runs: Sequence[PooledRun], kind: Kind, metric: Metric, tag: str | None) -> None:
        self.replay = replay
        self.state = replay.state
        self.runs = runs
        self.splits = runs[0].splits
        self.role = self.splits[0].role
        self.where = runs[0].where
        self.kind = kind
        self.metric = metric
        self.tag = tag
        self.scores = {run.name: run.case_scores(kind, metric) for run in runs}
        self.tests = PairedTests([case for case, _ in scored(self.scores[runs[0].name])], metric, tag)
        self.series = {name: self._series(name, scores) for name, scores in self.scores.items()}
        self.clusters = len({case.cluster for case in self.tests.cases})

    def _series(self, name: str, scores: Sequence[CaseScore]) -> Series:
        values = [each.score for each in scores if each.score is not None]
        return self.tests.series(name, values, all_possible_scores(scores, self.metric))

    def difference(self, a: str, b: str) -> Difference:
        one, other = self.series[a], self.series[b]
        padding = padding_between(self.metric, one.possible, other.possible)
        return difference_of(a, b, estimate(self.tests.gaps(one, other), self.tag, padding))

    def movers(self, a: str, b: str) -> list[Mover]:
        """Return the cases with the largest share in the difference. All the shares sum to it."""
        gaps = gaps_between(self.scores[a], self.scores[b])
        weights = scoring.weights([gap.case for gap in gaps], self.tag)
        movers: list[Mover] = [
            {
                "case": gap.case.id,
                "question": gap.case.spec.question,
                "outcome": gap.case.outcome,
                "a": gap.a.prediction,
                "b": gap.b.prediction,
                "difference": gap.difference,
                "share": gap.difference * weight,
            }
            for gap, weight in zip(gaps, weights, strict=True)
            if gap.difference != 0
        ]
        return sorted(movers, key=lambda mover: -abs(mover["share"]))[:MOVERS]

    def _baseline(self, name: str | None) -> _BaselineScore:
        """Choose the named run; else the best base-rate run with good coverage, blind if possible; else uniform."""
        if name is not None:
            return self._named_baseline(name)
        base_rates = []
        for run in self.runs:
            scores = self.scores[run.name]
            if run.run.agent.kind == baselines.BASE_RATE and not _has_low_coverage(counts_of(scores)):
                base_rates.append(self._as_baseline(run, scores))
        blind = [each for each in base_rates if each.run and each.run.mode == "blind"]
        if base_rates:
            return min(blind or base_rates, key=lambda each: each.score or 0)  # if one has no score, none has
        if not self.kind.has_mean:
            return _BaselineScore(None, None)
        return _BaselineScore(
            baselines.UNIFORM, baselines.uniform_score(self.scores[self.runs[0].name], self.metric, self.tag)
        )

    def _named_baseline(self, name: str) -> _BaselineScore:
        for run in runs_on(self.state, self.splits, self.where):
            if run.name == name:
                scores = self.scores.get(name) or run.case_scores(self.kind, self.metric)
                if _answered_nothing(counts_of(scores)):
                    raise InputError(f'"{name}" answered none of these cases, so it is no baseline. Name another.')
                return self._as_baseline(run, scores)
        raise InputError(f'the baseline "{name}" is not a closed run on these splits.')

    def _as_baseline(self, run: PooledRun, scores: Sequence[CaseScore]) -> _BaselineScore:
        score = average(scored(scores), self.tag)
        return _BaselineScore(run.name, score, run, scores)

    def _standing(self, run: PooledRun, baseline: _BaselineScore) -> Standing:
        scores = self.scores[run.name]
        figures = scoring.figures(scores, self.metric, self.tag)
        counts = figures["counts"]
        skill = None
        if figures["value"] is not None and baseline.score is not None and baseline.score > 0:
            skill = 1 - figures["value"] / baseline.score
        label = run.label(self.kind)
        usage = total_usage([spent_by(self.replay, part) for part in run.on_splits])
        assert usage, "a run is on at least one split"
        tier = self._tier(run, counts)
        if tier == "unanswered":
            skill = None
        return {
            **label,
            **figures,
            **method_of(self.metric, self.tag),
            "unclipped": scoring.unclipped(scores, self.metric, self.tag),
            "tier": tier,
            "ci": score_estimate(figures, self.clusters, self.metric, self.series[run.name].possible)["ci"],
            "skill": skill,
            "coverage": counts["answered"] / counts["scored"] if counts["scored"] else None,
            "low_coverage": _has_low_coverage(counts),
            "primary": all(part.is_primary for part in run.on_splits),
            "input_tokens": usage["input"],
            "output_tokens": usage["output"],
            "cost": usage.get("cost"),
            "behind": None,
            "p_holm": None,
        }

    def _tier(self, run: PooledRun, counts: Counts) -> Tier:
        if _answered_nothing(counts):
            return "unanswered"
        if self.role != "held-out":
            return "tuning"
        return "blind" if run.mode == "blind" else "unblinded"

    def _is_a_subset_chosen_afterwards(self) -> bool:
        """The subset that was registered for a primary run counts as registered, whichever runs are compared on it."""
        if self.role != "held-out" or not self.where:
            return False
        primaries = [run for run in runs_on(self.state, self.splits, self.where) if analysis_of(run.run) is not None]
        return all("subset" in chosen_afterwards(self.state, run, None) for run in primaries or self.runs[:1])

    def _test(self, standings: Sequence[Standing]) -> list[TestedPair]:
        """Test every pair in one tier, and fill in each gap to the leader."""
        if len(standings) < 2:
            return []
        pairs = corrected(self.tests.differences([self.series[standing["run"]] for standing in standings]))
        against_leader = {pair["a"]: pair for pair in pairs if pair["b"] == standings[0]["run"]}
        for standing in standings[1:]:
            standing["behind"] = against_leader[standing["run"]]["difference"]
            standing["p_holm"] = against_leader[standing["run"]]["p_holm"]
        return pairs

    def board(self, context: CheckContext, baseline_name: str | None = None) -> Board:
        baseline = self._baseline(baseline_name)
        standings = [self._standing(run, baseline) for run in self.runs]
        # If one has no value, none has.
        standings.sort(key=lambda standing: (get_args(Tier).index(standing["tier"]), standing["value"] or 0))
        pairs = []
        for tier in ("blind", "unblinded", "tuning"):
            pairs += self._test([standing for standing in standings if standing["tier"] == tier])

        runs = list(self.runs)
        if baseline.run is not None and baseline.name not in self.scores:
            runs.append(baseline.run)
        against = Baseline(str(baseline.name), baseline.case_scores, self.metric)
        selection = select_pooled(context, self.splits, runs, self.tag, [against])
        is_planned = self.metric.name == self.state.metric(self.kind).name and self.tag == self.state.plan.average_over
        afterwards: list[Choice] = ["subset"] if self._is_a_subset_chosen_afterwards() else []
        return {
            "split": standings[0]["split"],
            "role": self.role,
            "where": subset_as_dict(self.where),
            "chosen_afterwards": afterwards,
            "kind": self.kind.name,
            "metric": self.metric.name,
            **method_of(self.metric, self.tag),
            "exploratory": not is_planned or len(afterwards) > 0,
            "baseline": baseline.name,
            "leaderboard": standings,
            "pairs": pairs,
            "caveats": caveats(selection),
        }


def _answered_nothing(counts: Counts) -> bool:
    return counts["scored"] > 0 and counts["answered"] == 0


def _has_low_coverage(counts: Counts) -> bool:
    return counts["scored"] > 0 and counts["answered"] / counts["scored"] < GOOD_COVERAGE
