"""Leaderboards: runs on the same cases, ranked and tested against each other. `compare` and the report show them."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, cast, get_args

from ledger.checks.registry import caveats
from ledger.checks.selection import Baseline, CheckContext, select_pooled
from ledger.kernel.errors import FindingDict, InputError
from ledger.kernel.fields import Counts, KindName
from ledger.kernel.replay import Replay
from ledger.providers.usage import total_usage
from ledger.scoring import baselines
from ledger.scoring import scores as scoring
from ledger.scoring.intervals import (
    Estimate,
    Span,
    all_possible_scores,
    estimate_from,
    gap_padding,
    gaps_between,
    paired_estimate,
    score_estimate,
)
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import (
    CaseScore,
    StandardError,
    average,
    cluster_deviations,
    counts_of,
    error_from_squares,
    scored,
)
from ledger.verdict.pooling import PooledRun, ScoreMethod, method_of, runs_on
from ledger.views.details import spent_by
from ledger.views.replay import ShownScore

MOVERS = 10
GOOD_COVERAGE = 0.95

# Runs are ranked and tested within each of these, and listed in this order. The last is not tested at all.
Tier = Literal["blind", "unblinded", "unanswered"]
TIER_HEADINGS = {
    "unblinded": "Unblinded runs could know the outcomes, so they are ranked and tested apart",
    "unanswered": "These runs answered nothing, so they are not ranked",
}


class Difference(TypedDict):
    """The score of `a` minus that of `b`, case by case."""

    a: str
    b: str
    difference: float | None
    stderr: float | None
    ci: list[float] | None
    p_value: float | None
    n: int
    clusters: int


class TestedPair(Difference):
    p_holm: float | None


class Standing(ShownScore):
    tier: Tier
    ci: list[float] | None
    skill: float | None
    coverage: float | None
    low_coverage: bool
    primary: bool
    input_tokens: int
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
        self.kind = kind
        self.metric = metric
        self.tag = tag
        self.scores = {run.name: run.case_scores(kind, metric) for run in runs}
        self._possible = {name: array("d", all_possible_scores(scores, metric)) for name, scores in self.scores.items()}
        self.clusters = len({case.cluster for case, _ in scored(self.scores[runs[0].name])})

    def difference(self, a: str, b: str) -> Difference:
        return _difference_of(a, b, paired_estimate(self.scores[a], self.scores[b], self.metric, self.tag))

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
        for run in runs_on(self.state, self.runs[0].splits):
            if run.name == name:
                scores = run.case_scores(self.kind, self.metric)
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
        tier: Tier = "blind" if label["mode"] == "blind" else "unblinded"
        if _answered_nothing(counts):
            tier = "unanswered"
            skill = None
        return {
            **label,
            **figures,
            **method_of(self.metric, self.tag),
            "tier": tier,
            "ci": score_estimate(figures, self.clusters, self.metric, self._possible[run.name])["ci"],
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

    def _test(self, standings: Sequence[Standing]) -> list[TestedPair]:
        """Test every pair in one tier, and fill in each gap to the leader."""
        if len(standings) < 2:
            return []
        best_first = {standing["run"]: self.scores[standing["run"]] for standing in standings}
        pairs = _test_pairs(best_first, self._possible, self.metric, self.tag)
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
        for tier in ("blind", "unblinded"):
            pairs += self._test([standing for standing in standings if standing["tier"] == tier])

        runs = list(self.runs)
        if baseline.run is not None and baseline.name not in self.scores:
            runs.append(baseline.run)
        against = Baseline(str(baseline.name), baseline.case_scores, self.metric)
        selection = select_pooled(context, runs[0].splits, runs, self.tag, [against])
        is_planned = self.metric.name == self.state.metric(self.kind).name and self.tag == self.state.plan.average_over
        return {
            "split": standings[0]["split"],
            "kind": self.kind.name,
            "metric": self.metric.name,
            **method_of(self.metric, self.tag),
            "exploratory": not is_planned,
            "baseline": baseline.name,
            "leaderboard": standings,
            "pairs": pairs,
            "caveats": caveats(selection),
        }


def _answered_nothing(counts: Counts) -> bool:
    return counts["scored"] > 0 and counts["answered"] == 0


def _has_low_coverage(counts: Counts) -> bool:
    return counts["scored"] > 0 and counts["answered"] / counts["scored"] < GOOD_COVERAGE


# Testing every pair of runs, without going through the cases once for each pair.
#
# All runs are scored on the same cases, since a missing answer is imputed. So the mean of two runs' gaps is the gap
# between their means, and likewise for each cluster's deviation. To rounding, the figures are `paired_estimate`'s.


_ROUNDING = 1e-6  # as a share of a score. Above this, a gap between two means has nine sound digits


class _RunSummary(NamedTuple):
    name: str
    score: float | None
    deviations: list[float]  # by cluster
    fingerprint: int  # the same for runs that score alike on every case


def _difference_of(a: str, b: str, found: Estimate) -> Difference:
    return {
        "a": a,
        "b": b,
        "difference": found["value"],
        "stderr": found["stderr"],
        "ci": found["ci"],
        "p_value": found["p_value"],
        "n": found["n"],
        "clusters": found["clusters"],
    }


def _summarise(name: str, scores: Sequence[CaseScore], tag: str | None) -> _RunSummary:
    values = scored(scores)
    fingerprint = hash(tuple([value for _, value in values]))
    return _RunSummary(name, average(values, tag), cluster_deviations(values, tag), fingerprint)


def _test_pairs(
    best_first: Mapping[str, Sequence[CaseScore]],
    possible_scores: Mapping[str, Sequence[float]],
    metric: Metric,
    tag: str | None,
) -> list[TestedPair]:
    """Test each run against each better one. All are corrected together, because the data chose the leader."""
    import numpy as np  # slow to load

    runs = [_summarise(name, scores, tag) for name, scores in best_first.items()]
    cases = len(scored(best_first[runs[0].name]))
    deviations = np.array([each.deviations for each in runs])
    possible = np.array([possible_scores[each.name] or [0.0] for each in runs])  # there are none before a reveal
    lowest_scores = possible.min(axis=1).tolist()
    case_by_case: dict[tuple[int, int], Estimate] = {}
    pairs = []
    for at, better in enumerate(runs):
        gaps = deviations[at + 1 :] - deviations[at]
        sums_of_squares = np.square(gaps).sum(axis=1).tolist()
        rounding = _ROUNDING * (abs(better.score or 0) + float(np.abs(deviations[at]).sum()))
        possible_gaps = possible[at + 1 :] - possible[at]
        reached = map(Span, possible_gaps.min(axis=1).tolist(), possible_gaps.max(axis=1).tolist())
        others = zip(runs[at + 1 :], sums_of_squares, reached, lowest_scores[at + 1 :], strict=True)
        for worse, squares, span, lowest_score in others:
            gap = None if worse.score is None or better.score is None else worse.score - better.score
            error = error_from_squares(squares, len(better.deviations))
            if gap is not None and abs(gap) <= rounding and squares <= rounding * rounding:
                # The two are so alike that rounding would decide the p-value.
                key = (worse.fingerprint, better.fingerprint)
                if key not in case_by_case:
                    case_by_case[key] = paired_estimate(best_first[worse.name], best_first[better.name], metric, tag)
                gap = case_by_case[key]["value"]
                error = StandardError(case_by_case[key]["stderr"], error.clusters)
            found = estimate_from(gap, error, cases, gap_padding(metric, span, min(lowest_score, lowest_scores[at])))
            pairs.append(cast(TestedPair, _difference_of(worse.name, better.name, found)))
    for pair, p_holm in zip(pairs, _holm([pair["p_value"] for pair in pairs]), strict=True):
        pair["p_holm"] = p_holm
    return pairs


def _holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values for the number of tests, by Holm's method."""
    import numpy as np  # slow to load

    if None in p_values:  # there are too few clusters, and so all are
        return list(p_values)
    p = np.array(p_values, dtype=float)
    lowest_first = np.argsort(p)
    raised = p[lowest_first] * np.arange(len(p), 0, -1)
    # A larger p-value is never adjusted to below a smaller one.
    p[lowest_first] = np.minimum(1.0, np.maximum.accumulate(raised))
    return list(p.tolist())
