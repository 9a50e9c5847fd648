"""The effect of one factor of a matrix of runs, such as the prompt, across the other factors.

Runs that are alike in all the other factors make one *combination*. Two levels are compared on the combinations that
have both: each level's runs are averaged case by case, and the two averages are tested as two runs are. So the unit is
the case, and adding runs does not add evidence.

The interval is about these very combinations. If an effect's `range` spans zero, it depends on the other factors.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import TypedDict

from ledger.kernel.errors import InputError
from ledger.kernel.state import Run, State
from ledger.kernel.text import listed, some
from ledger.results import Notes
from ledger.views.leaderboard import Leaderboard, Standing
from ledger.views.pairs import Series, TestedPair, corrected

Combination = tuple[tuple[str, str], ...]  # the other factors' names and levels
Design = dict[str, dict[Combination, str]]  # the name of each run, by its level and its combination


class Level(TypedDict):
    level: str
    value: float  # the mean score of its runs
    unclipped: float | None
    runs: list[str]  # one for each of its combinations


class Match(TypedDict):
    """Two runs that differ only in the factor."""

    others: dict[str, str]
    a: str
    b: str
    difference: float


class Effect(TestedPair):
    """`a` and `b` are levels. All the figures are over the combinations that have both."""

    a_value: float
    b_value: float
    combinations: int
    range: list[float]  # the lowest and the highest difference in one combination
    matches: list[Match]


class Factor(TypedDict):
    name: str
    levels: list[Level]  # the best first
    effects: list[Effect]
    unmatched: list[str]
    unblinded: list[str]  # the matched runs that could know held-out outcomes
    mixes_modes: bool  # whether other matched runs are blind, so that it is no fair test


def runs_with_factor(state: State, names: Sequence[str], factor: str) -> list[str]:
    """Return those of these runs, or of all, that have the factor. Raise InputError if none does."""
    runs = [state.runs[name] for name in names or state.runs]
    if found := [run.name for run in runs if factor in run.factors]:
        return found
    which = "none of these runs" if names else "no run"
    known = sorted({name for run in runs for name in run.factors})
    advice = f"The factors are: {some(known, 20)}." if known else "Only the runs of a study file's matrix have factors."
    raise InputError(f'{which} has the factor "{factor}". {advice}')


def factor_of(leaderboard: Leaderboard, standings: Sequence[Standing], name: str, notes: Notes) -> Factor:
    """`standings` are the leaderboard's, and must have scores."""
    tiers = {standing["run"]: standing["tier"] for standing in standings}
    if silent := [run for run, tier in tiers.items() if tier == "unanswered"]:
        notes.info(f"This leaves out the runs that answered nothing: {some(silent, 20)}.")
    runs = [each.run for each in leaderboard.runs if each.name not in silent]
    design = _matched(_design(runs, name), name)
    matched = [run for of_level in design.values() for run in of_level.values()]
    unmatched = [run.name for run in runs if run.name not in matched]
    if unmatched:
        notes.info(f'This leaves out the runs from which no other differs in "{name}" alone: {some(unmatched, 20)}.')

    scores = {standing["run"]: standing["value"] or 0.0 for standing in standings}
    unclipped = {each["run"]: each["unclipped"] for each in standings if each["unclipped"] is not None}  # all, or none
    levels: list[Level] = [
        {
            "level": level,
            "value": fmean([scores[run] for run in of_level.values()]),
            "unclipped": fmean([unclipped[run] for run in of_level.values()]) if unclipped else None,
            "runs": list(of_level.values()),
        }
        for level, of_level in design.items()
    ]
    levels.sort(key=lambda level: level["value"])
    if len({frozenset(of_level) for of_level in design.values()}) > 1:
        notes.info("The levels have different combinations, so compare them by the differences, not the mean scores.")
    unblinded = [run for run in matched if tiers[run] == "unblinded"]
    return {
        "name": name,
        "levels": levels,
        "effects": _effects(leaderboard, {level["level"]: design[level["level"]] for level in levels}, scores, notes),
        "unmatched": unmatched,
        "unblinded": unblinded,
        "mixes_modes": 0 < len(unblinded) < len(matched),
    }


def _design(runs: Sequence[Run], factor: str) -> Design:
    design: Design = defaultdict(dict)
    for run in runs:
        if factor not in run.factors:
            continue
        of_level = design[run.factors[factor]]
        others = tuple(sorted((name, level) for name, level in run.factors.items() if name != factor))
        if others in of_level:
            raise InputError(
                f'"{of_level[others]}" and "{run.name}" have the same level of every factor, so a match is ambiguous. '
                "Name the runs to compare, or give a pattern that takes only one of the two."
            )
        of_level[others] = run.name
    if len(design) < 2:
        found = f"only the level {some(design)}" if design else "no level"
        raise InputError(
            f'the runs with a result here have {found} of "{factor}", and an effect takes two. '
            "Name more runs, or pass another --split."
        )
    return design


def _matched(design: Design, factor: str) -> Design:
    """Keep the combinations that have at least two levels."""
    matched: Design = defaultdict(dict)
    for level, of_level in design.items():
        for others, run in of_level.items():
            if any(others in design[another] for another in design if another != level):
                matched[level][others] = run
    if not matched:
        raise InputError(f'no two of these runs differ in "{factor}" alone. Name runs that share their other factors.')
    return matched


def _effects(leaderboard: Leaderboard, best_first: Design, scores: dict[str, float], notes: Notes) -> list[Effect]:
    tests = leaderboard.tests
    means: dict[tuple[str, ...], Series] = {}  # where every level has every combination, there is one for each level

    def mean_of(level: str, shared: list[Combination]) -> Series:
        runs = tuple(best_first[level][others] for others in shared)
        if runs not in means:
            means[runs] = tests.mean_of(level, [leaderboard.series[run] for run in runs])
        return means[runs]

    differences = []
    matches_of_each = []
    apart = []
    for b, a in combinations(best_first, 2):
        shared = sorted(best_first[a].keys() & best_first[b].keys())
        if shared:
            differences += tests.differences([mean_of(b, shared), mean_of(a, shared)])
            matches_of_each.append([_match(each, best_first[a][each], best_first[b][each], scores) for each in shared])
        else:
            apart.append(f'"{a}" with "{b}"')
    if apart:
        notes.info(f"These levels share no combination, and are not compared: {listed(apart)}.")
    pairs = zip(corrected(differences), matches_of_each, strict=True)
    return [_effect(pair, matches, scores) for pair, matches in pairs]


def _match(others: Combination, a: str, b: str, scores: dict[str, float]) -> Match:
    return {"others": dict(others), "a": a, "b": b, "difference": scores[a] - scores[b]}


def _effect(pair: TestedPair, matches: list[Match], scores: dict[str, float]) -> Effect:
    differences = [match["difference"] for match in matches]
    return {
        **pair,
        "a_value": fmean([scores[match["a"]] for match in matches]),
        "b_value": fmean([scores[match["b"]] for match in matches]),
        "combinations": len(matches),
        "range": [min(differences), max(differences)],
        "matches": matches,
    }
