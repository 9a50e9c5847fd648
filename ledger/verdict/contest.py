"""An entry's rank in its contest.

Every blind entry on its questions counts, even one that was abandoned, is still open or missed a round. So nobody moves
up because another was dropped. Each is scored on the ranked entry's own cases, where a missing answer counts as the
plan says. As on a leaderboard, those that answered nothing come last.
"""

from math import inf, isclose
from typing import TypedDict

from ledger.kernel.fields import KindName
from ledger.kernel.state import Case, Run, State
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import average, case_score, counts_of, scored
from ledger.verdict.pooling import PooledRun
from ledger.verdict.subject import rivals_of


class Rank(TypedDict):
    kind: KindName
    rank: int  # one more than the entries that did better
    tied: int  # the others that have the same rank
    entries: int  # all of them, with this one


def other_entries(state: State, entry: PooledRun) -> list[Run]:
    names = [other.name for part in entry.on_splits for other in rivals_of(state, part) if other.agent.is_entry]
    return [state.runs[name] for name in dict.fromkeys(names) if name != entry.name]


def ranks_of(state: State, entry: PooledRun) -> list[Rank]:
    """Return its rank for each kind of case that has a score. A run that is no blind entry has none."""
    if not entry.run.agent.is_entry or entry.mode != "blind":
        return []
    others = other_entries(state, entry)
    ranks: list[Rank] = []
    for kind in entry.kinds():
        metric = state.metric(kind)
        cases = [case for case in entry.cases if case.kind is kind and case.counted_outcome() is not None]
        if metric.function is None or not cases:
            continue
        own = _score(state, entry.run, cases, metric)
        scores = [_score(state, other, cases, metric) for other in others]
        tied = [score for score in scores if isclose(score, own, rel_tol=1e-12)]  # but for the rounding of a sum
        better = [score for score in scores if score < own and score not in tied]
        ranks.append({"kind": kind.name, "rank": len(better) + 1, "tied": len(tied), "entries": len(others) + 1})
    return ranks


def _score(state: State, run: Run, cases: list[Case], metric: Metric) -> float:
    blind = {name: part.predictions for name, part in run.splits.items() if part.mode == "blind"}
    scores = [case_score(case, blind.get(case.split.name, {}).get(case.id), metric) for case in cases]
    value = average(scored(scores), state.plan.average_over)
    return inf if value is None or counts_of(scores)["answered"] == 0 else value
