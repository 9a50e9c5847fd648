"""Whether one run really beats another: paired differences, with clustered t intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from scipy.special import stdtr, stdtrit

from ledger.analysis import tables
from ledger.analysis.recompute import PROPER, Entry, averaging, entries_on, pooled_splits
from ledger.core import events as ev
from ledger.core import scoring
from ledger.core.scoring import Mark
from ledger.core.state import Case, Split, State
from ledger.errors import InputError, RuleBroken, count, some
from ledger.workflow import scores
from ledger.workflow.replay import Replay
from ledger.workflow.session import run_named

MOVERS = 10


def estimate(values: Sequence[tuple[Case, float]], tag: str | None) -> dict[str, Any]:
    """The mean, with its 95% interval and the two-sided p-value against zero."""
    mean, (stderr, clusters) = scoring.average(values, tag), scoring.standard_error(values, tag)
    interval = p_value = None
    if mean is not None and stderr is not None:
        margin = float(stdtrit(clusters - 1, 0.975)) * stderr
        interval = [mean - margin, mean + margin]
        p_value = float(2 * stdtr(clusters - 1, -abs(mean) / stderr)) if stderr else float(mean == 0)
    return {"value": mean, "stderr": stderr, "ci": interval, "p_value": p_value, "n": len(values), "clusters": clusters}


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    ranked = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, at) in enumerate(ranked):
        adjusted[at] = floor = min(1.0, max(floor, (len(ranked) - rank) * p))
    return adjusted


def differing_evidence(entries: Sequence[Entry]) -> list[str]:
    """The cases on which runs that read saved evidence were briefed differently."""
    readers = [entry for entry in entries if entry.run.evidence]
    found = []
    for stints in zip(*(entry.stints for entry in readers), strict=True):
        for case in stints[0].split.cases:
            briefs = {
                tuple(
                    (s.ids, s.data and s.data.texts) for s in case.briefed(stint.run.evidence, stint.started) if s.ids
                )
                for stint in stints
            }
            if len(briefs) > 1 and not case.voided:
                found.append(case.id)
    return found


@dataclass
class Contest:
    """Runs on the same cases of one kind, under one metric."""

    replay: Replay
    entries: Sequence[Entry]
    kind: ev.Kind
    metric: scoring.Metric
    tag: str | None

    def __post_init__(self) -> None:
        self.marks = {entry.run.name: entry.marks(self.kind, self.metric) for entry in self.entries}

    def _paired(self, a: str, b: str) -> list[tuple[Mark, Mark, float]]:
        pairs = zip(self.marks[a], self.marks[b], strict=True)
        return [(x, y, x.score - y.score) for x, y in pairs if x.score is not None and y.score is not None]

    def difference(self, a: str, b: str) -> dict[str, Any]:
        found = estimate([(x.case, gap) for x, _, gap in self._paired(a, b)], self.tag)
        return {"a": a, "b": b, "difference": found.pop("value")} | found

    def movers(self, a: str, b: str) -> list[dict[str, Any]]:
        """The cases with the largest share in the difference. All the shares sum to it."""
        paired = self._paired(a, b)
        weight_of = scoring.weigher((x.case for x, _, _ in paired), self.tag)
        rows = [
            {"case": x.case.id, "question": x.case.spec.question, "outcome": x.case.outcome}
            | {"a": x.prediction, "b": y.prediction, "difference": gap, "share": gap * weight_of(x.case)}
            for x, y, gap in paired
            if gap
        ]
        return sorted(rows, key=lambda row: -abs(row["share"]))[:MOVERS]

    def _reference(self, baseline: str | None) -> tuple[str | None, float | None]:
        """The named run, else a base-rate run, else uniform answers."""
        if baseline is None:
            baseline = next((e.run.name for e in self.entries if e.run.agent.kind == "base-rate"), None)
        if baseline is not None:
            runs, _ = entries_on(self.replay.state, [stint.split for stint in self.entries[0].stints])
            for entry in runs:
                if entry.run.name == baseline:
                    return baseline, scoring.average(scoring.scored(entry.marks(self.kind, self.metric)), self.tag)
            raise InputError(f'the baseline "{baseline}" is not a closed run on these splits.')
        if self.kind == "custom":
            return None, None
        cases = (case for case, _ in scoring.scored(next(iter(self.marks.values()))))
        values = [(case, self.metric.of(case, scoring.uniform(case.spec), case.outcome)) for case in cases]
        return "uniform", scoring.average(values, self.tag)

    def board(self, baseline: str | None = None) -> dict[str, Any]:
        """Every pair is tested and Holm-corrected together, because the data chose the leader."""
        baseline, reference = self._reference(baseline)
        spent, rows = tables.tokens(self.replay), []
        for entry in self.entries:
            marks = self.marks[entry.run.name]
            row = entry.names(self.kind) | scoring.summary(marks, self.metric, self.tag)
            row["ci"], counts = estimate(scoring.scored(marks), self.tag)["ci"], row["counts"]
            row["skill"] = 1 - row["value"] / reference if reference and reference > 0 else None
            row["coverage"] = counts["answered"] / counts["scored"] if counts["scored"] else None
            row["primary"] = all(stint.nominated for stint in entry.stints)
            row["input_tokens"], row["output_tokens"] = (sum(spent[s][n] for s in entry.stints) for n in (0, 1))
            rows.append(row)
        rows.sort(key=lambda row: row["value"] or 0)
        pairs = [self.difference(worse["run"], better["run"]) for better, worse in combinations(rows, 2)]
        for pair, adjusted in zip(pairs, holm([pair["p_value"] for pair in pairs]), strict=True):
            pair["p_holm"] = adjusted
        for row, pair in zip(rows, [{}, *pairs], strict=False):  # the leader's pairs come first
            row["behind"], row["p_holm"] = pair.get("difference"), pair.get("p_holm")
        plan = self.replay.state.plan
        planned = scoring.metric_for(self.replay.state, self.kind).name, plan.average_over
        return {
            "split": rows[0]["split"],
            "kind": self.kind,
            "metric": self.metric.name,
            "exploratory": (self.metric.name, self.tag) != planned,
            "baseline": baseline,
            "leaderboard": rows,
            "pairs": pairs,
        }


def _default_splits(state: State, runs: Sequence[str]) -> list[Split]:
    """The splits of the most guarded role that the runs have scores on."""
    taken = [[s.split for s in state.runs[name].stints.values() if s.ranked] for name in runs or state.runs]
    for role in ("held-out", "dev", "train"):
        if splits := [
            split for split in state.splits.values() if split.role == role and any(split in t for t in taken)
        ]:
            return splits
    raise InputError("no run is closed, so there is nothing to compare. See `ledger status`.")


def compare(
    replay: Replay,
    runs: Sequence[str],
    splits: Sequence[str],
    *,
    kind: str | None,
    metric: str | None,
    average_over: str | None,
    baseline: str | None,
    different_evidence: bool,
) -> dict[str, Any]:
    state = replay.state
    if len({run_named(state, name) for name in runs}) < len(runs):
        raise InputError("a run is named twice. Name each once.")
    if metric not in (None, *PROPER):
        raise InputError("runs are compared by brier or log. `ledger replay` has the other metrics.")
    chosen = pooled_splits(state, splits) or _default_splits(state, runs)
    entries, notes = entries_on(state, chosen)
    where = some([split.name for split in chosen])
    if runs:
        named = {entry.run.name: entry for entry in entries}
        if absent := [name for name in runs if name not in named]:
            advice = "Runs are compared on the same cases: close it, or pass --split with a split that all took on."
            raise RuleBroken("different-cases", f"{some(absent)} has no score on all of {where}. {advice}")
        entries, notes = [named[name] for name in runs], []
    elif not entries:
        raise RuleBroken("different-cases", f"no run has a score on all of {where}. Pass --split.")
    if differing := differing_evidence(entries):
        readers = some([f"{entry.run.name} with {entry.run.evidence}" for entry in entries if entry.run.evidence], 20)
        message = f"the runs saw different saved evidence on {count(len(differing), 'case')}: {some(differing)}."
        message += f" The runs and their sets: {readers}."
        if not different_evidence:
            advice = "If that is the experiment, pass --different-evidence."
            raise RuleBroken("different-evidence", f"{message} {advice}", differing)
        notes.append(f"Note that {message}")
    kinds = [found for found in entries[0].kinds() if kind in (None, found)]
    if len(kinds) != 1:
        raise InputError(f"kinds are never averaged together. Pass --kind with one of {some(entries[0].kinds())}.")
    contest = Contest(
        replay, entries, kinds[0], scoring.metric_for(state, kinds[0], metric), averaging(state, average_over)
    )
    if contest.metric.function is None:
        raise scores.needs_scorer(state)
    found = contest.board(baseline)
    if found["leaderboard"][0]["value"] is None:
        raise InputError(f"no case of {where} has an outcome yet. Run `ledger reveal` first.")
    if len(runs) == 2:
        found |= contest.difference(*runs) | {"movers": contest.movers(*runs)}
    return found | {"notes": notes + ([] if runs else scores.left_out(state))}
