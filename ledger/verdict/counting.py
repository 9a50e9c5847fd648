"""The verdict's second question: is every case counted?

It is not, if either of these holds:

1. Too many of the due cases are *missing*: voided, filtered out by outcome, scored against a market's price,
   unresolved, or in a held-out split that the run skipped. So that other cases cannot dilute them, that is judged on
   all the cases, on each kind alone, and by whole groups and whole strata.
2. Voids and corrections improved the score, or its lead over a cited rival, by more than its standard error.

A case is *due* if an outcome is sealed or revealed for it, or if it is scheduled by the day of the last reveal. One
whose question an earlier reveal gave away is exempt.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import ceil, isclose, sqrt
from statistics import stdev
from typing import Any, Literal, NamedTuple

from ledger.kernel.replay import Replay
from ledger.kernel.state import Analysis, Case, DeclaredFile, RunOnSplit, Split, State
from ledger.kernel.text import count, listed
from ledger.scoring.intervals import ENOUGH_CLUSTERS
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseValue, average, score_of, standard_error
from ledger.verdict.attestation import AttestedRuns
from ledger.verdict.policy import MAX_MISSING, Policy
from ledger.verdict.pooling import PooledRun

# What became of a case, for one run.
Fate = Literal["counted", "pending", "given away", "voided", "voided late", "sealed", "unresolved", "priced", "skipped"]

# The fates that are missing, each with its words.
_MISSING: dict[Fate, str] = {
    "voided": "voided before any run",
    "voided late": "voided late",
    "sealed": "still sealed",
    "unresolved": "left unresolved",
    "priced": "scored against what looks like a market's price (between 0 and 1, with no `resolved_on`)",
    "skipped": "in a held-out split that the run skipped or did not finish",
}
# The words for `allow` that take a fate out of the count.
_ALLOWED: dict[str, list[Fate]] = {
    "late-voids": ["voided late"],
    "unresolved": ["sealed", "unresolved"],
    "any-split": ["skipped"],
}
_MOST_DAYS_TRIED = 20


def last_reveal_day(replayed: Replay) -> str | None:
    """Return the day of the last reveal, or None if there is none.

    An event's time is only its writer's word. So the day is no earlier than any revealed case's cutoff.
    """
    revealed = [case for case in replayed.state.cases.values() if case.outcomes]
    if not revealed:
        return None
    (event,) = replayed.events_at([max(case.outcomes[0].seq for case in revealed)])
    return max(event["time"][:10], *(case.spec.cutoff for case in revealed))


def median_day_of_outcomes(cases: Iterable[Case]) -> str | None:
    """Return the day by which half of the revealed cases had resolved, by their `resolved_on` or their schedule.

    Cases are due by then too. Otherwise all could name a distant day, and only the good ones be revealed.
    """
    days = [case.latest_known_day for case in cases if case.outcomes]
    return sorted(days)[(len(days) - 1) // 2] if days else None


def is_due(case: Case, day: str | None) -> bool:
    return case.was_sealed or not case.is_pending(day)


# 1. Missing cases


class Tally(NamedTuple):
    fates: Counter[Fate]
    filtered: int  # the rows that never became cases, because of their outcomes

    @property
    def missing(self) -> int:
        return sum(self.fates[fate] for fate in _MISSING) + self.filtered

    @property
    def due(self) -> int:
        return self.missing + self.fates["counted"]

    @property
    def share(self) -> float:
        return self.missing / self.due if self.due else 0.0

    def describe(self) -> str:
        parts = [f"{self.fates[fate]:,} {words}" for fate, words in _MISSING.items() if self.fates[fate]]
        if self.filtered:
            parts.append(f"{self.filtered:,} filtered out by outcome")
        return listed(parts, len(parts))


def skipped_cases(state: State, runs: Sequence[RunOnSplit], analysis: Analysis | None) -> list[Case]:
    """Return the cases of the other held-out splits that were this run's to take on.

    Those are the splits that were open to a blind run while it was at work, and those that the same agent took on
    under another name. A copy of a case that it did take on does not count. Nor does a split that its analysis
    set aside.
    """
    own = {run.split for run in runs}
    splits = [split for split in state.held_out() if split not in own and not _is_set_aside(split, analysis, runs)]
    splits = [split for split in splits if _was_open_to(split, runs) or _has_a_twin(split, runs[0])]
    if not splits:
        return []
    asked = {_brief_of(case) for split in own for case in split.cases}
    return [case for split in splits for case in split.cases if _brief_of(case) not in asked]


def _is_set_aside(split: Split, analysis: Analysis | None, runs: Sequence[RunOnSplit]) -> bool:
    """Return whether the analysis left the split out beforehand, with no other attempt there to be picked instead."""
    if analysis is None or split.analysis is analysis:
        return False
    if split.first_reveal_at is not None and split.first_reveal_at < analysis.seq:
        return False
    return not stood_beside(split, analysis, runs)


def stood_beside(split: Split, analysis: Analysis, runs: Sequence[RunOnSplit]) -> bool:
    """Return whether the split was open to these runs, and had a primary run of its own or was meant for them.

    They answer for such a split. Analyses side by side would leave the operator to cite whichever went best.
    """
    return (split.primary is not None or analysis.matches(split)) and _was_open_to(split, runs)


def _brief_of(case: Case) -> tuple[object, ...]:
    return (case.group, case.spec.question, case.spec.cutoff, repr(case.spec.context))


def _was_open_to(split: Split, runs: Sequence[RunOnSplit]) -> bool:
    began_at = min(run.started_at for run in runs)
    if split.first_reveal_at is not None and split.first_reveal_at < began_at:
        return False
    return any(run.closed_at is None or split.cases[0].declared_at < run.closed_at for run in runs)


def _has_a_twin(split: Split, run: RunOnSplit) -> bool:
    """Imported predictions and baselines pin no file, so that equal pins do not make two of them one agent.

    Nor do they make two entries one. Two entrants may hand in the same file, and neither answers for the other.
    """
    if run.agent.is_entry or (run.agent.sha256 is None and run.agent.bundle is None):
        return False
    return any(other.agent == run.agent and other.evidence == run.evidence for other in split.blind_runs())


def given_away_in_name_only(state: State, cases: Iterable[Case]) -> list[Case]:
    """Return the cases that were voided as given away, but ask another question than any revealed case of their group.

    That they were given away is only the word of whoever declared their groups.
    """
    voided = [case for case in cases if case.voided_at is not None and case.void_timing == "given away"]
    if not voided:
        return []
    revealed = {(case.group, case.spec.question) for case in state.cases.values() if case.was_revealed_unvoided}
    return [case for case in voided if (case.group, case.spec.question) not in revealed]


def fates_of(state: State, run: str, cases: Sequence[Case], day: str | None) -> list[Fate]:
    not_exempt = set(given_away_in_name_only(state, cases))
    scored_splits = {part.split for part in state.runs[run].splits.values() if part.is_ranked}
    fates: list[Fate] = []
    for case in cases:
        if case.outcome is not None and case.voided_at is None and case.split in scored_splits:
            fates.append("priced" if _is_priced(case) else "counted")
        elif case.void_timing == "given away" and case not in not_exempt:
            fates.append("given away")
        elif not is_due(case, day):
            fates.append("pending")
        elif case.is_voided:
            fates.append("voided late" if case.counts_as_voided_late else "voided")
        elif case.outcome is None and run in case.split.runs:
            fates.append("sealed" if case.progress == "sealed" else "unresolved")
        else:
            fates.append("skipped")
    return fates


def _is_priced(case: Case) -> bool:
    """A tie or a share has the form of a price too, but it was settled on some day."""
    return case.kind.could_be_a_price(case.outcome) and case.outcomes[-1].resolved_on is None


def tally(state: State, run: str, cases: Sequence[Case], day: str | None) -> Tally:
    return Tally(Counter(fates_of(state, run, cases, day)), _rows_filtered_by_outcome(state, cases))


def _rows_filtered_by_outcome(state: State, cases: Iterable[Case]) -> int:
    return rows_left_out(state, cases, lambda file: file.rows_left_out_by_outcome)


def rows_left_out(state: State, cases: Iterable[Case], rows_of: Callable[[DeclaredFile], int]) -> int:
    """The ledger does not say to which split a row would have gone, so a file's rows are shared among its cases.

    A subset bears the share of its whole splits. Its tags are the operator's to choose, and could dilute it at will.
    """
    files = [file for file in state.files if rows_of(file)]
    pools = {(case.split, case.kind) for case in cases} if files else set()
    declared_at = sorted(case.declared_at for split, kind in pools for case in split.cases if case.kind is kind)
    rows = 0
    for file in files:
        size = file.counts["cases"]
        among_these = bisect_left(declared_at, file.seq + size) - bisect_left(declared_at, file.seq)
        rows += ceil(rows_of(file) * among_these / size)
    return rows


class _Gap(NamedTuple):
    """How many of some units are missing."""

    noun: str
    tally: Tally


def _widest_gap(state: State, run: str, cases: Sequence[Case], day: str | None, allowed: Sequence[str]) -> _Gap:
    dropped = {fate for word in allowed for fate in _ALLOWED.get(word, [])}
    fates = dict(zip(cases, fates_of(state, run, cases, day), strict=True))
    due = {
        case: fate for case, fate in fates.items() if fate == "counted" or (fate in _MISSING and fate not in dropped)
    }
    whole = _Gap("due cases", Tally(Counter(due.values()), _rows_filtered_by_outcome(state, cases)))
    gaps = [whole]
    # A case that is voided late will never be scored, even if it is not yet due.
    if "voided late" not in dropped and (late := len([case for case in cases if case.counts_as_voided_late])):
        gaps.append(_Gap("declared cases", Tally(Counter({"voided late": late, "counted": len(cases) - late}), 0)))
    if whole.tally.missing == 0:
        return gaps[-1]
    for kind in dict.fromkeys(case.kind for case in due if case.counted_outcome() is not None):
        of_kind = [case for case in cases if case.kind is kind]
        counts = Counter(due[case] for case in of_kind if case in due)
        found = Tally(counts, _rows_filtered_by_outcome(state, of_kind))
        if found.missing > 1:  # one annulment does not fail a study for having few cases of some kind
            gaps.append(_Gap(f"due {kind.name} cases", found))
    gaps.append(_Gap("due questions", _by_unit(due, lambda case: case.group)))
    if (tag := state.plan.average_over) is not None:
        gaps.append(_Gap(f'values of "{tag}"', _by_unit(due, lambda case: case.tag(tag))))
    return max(gaps, key=lambda gap: gap.tally.share)


def _by_unit(fates: Mapping[Case, Fate], unit_of: Callable[[Case], object]) -> Tally:
    """A unit is counted if any of its cases is. Otherwise it has the fate of its first case."""
    by_unit: dict[object, Fate] = {}
    for case, fate in fates.items():
        if fate == "counted" or unit_of(case) not in by_unit:
            by_unit[unit_of(case)] = fate
    return Tally(Counter(by_unit.values()), filtered=0)


class Shortfall(NamedTuple):
    message: str
    waiver: str


def worst_case(state: State, run: PooledRun, kind: Kind, cases: Sequence[Case], day: str | None) -> float | None:
    """Return the run's score on one kind, if each due case that is missing or unanswered had the worst score."""
    metric = state.metric(kind)
    values: list[CaseValue] = []
    for case, fate in zip(cases, fates_of(state, run.name, cases, day), strict=True):
        if case.kind is not kind:
            continue
        if fate == "counted" and run.prediction(case) is not None:
            values.append((case, score_of(metric, case, run.prediction(case), case.outcome)))
        elif fate == "counted" or fate in _MISSING:
            values.append((case, metric.worst))
    return average(values, state.plan.average_over)


def limit_of(policy: Policy) -> float:
    return MAX_MISSING if policy.max_missing is None else policy.max_missing


def too_many_missing(
    state: State, run: str, cases: Sequence[Case], day: str | None, policy: Policy
) -> Shortfall | None:
    limit = limit_of(policy)
    noun, found = _widest_gap(state, run, cases, day, policy.allow)
    if found.share <= limit:
        return None
    message = (
        f"{found.missing:,} of {found.due:,} {noun} ({found.share:.1%}) are missing, "
        f"which is over the limit of {100 * limit:g}%: {found.describe()}"
    )
    for earlier in _days_of_collection(cases):
        if _widest_gap(state, run, cases, earlier, policy.allow).tally.share <= limit:
            message += f". Many are scheduled after {earlier}, when the outcomes may have been collected"
            return Shortfall(message, f"--due-by {earlier}")
    if _widest_gap(state, run, cases, day, [*policy.allow, "any-split"]).tally.share <= limit:
        return Shortfall(message, "--allow any-split")
    return Shortfall(message, f"--max-missing {ceil(100 * found.share) / 100:g}")


def _days_of_collection(cases: Sequence[Case]) -> list[str]:
    """Return the days, latest first, on which the outcomes may have been collected, if that was before their reveal.

    The last outcome's day would do, but published files give a few outcomes the later day on which they were due.
    """
    settled = [case for case in cases if case.outcome is not None and not _is_priced(case)]
    days = sorted((case.latest_known_day for case in settled), reverse=True)
    return list(dict.fromkeys(days[: min(1 + len(days) // 20, _MOST_DAYS_TRIED)]))


# 2. Flattering changes


def flattering_changes(state: State, runs: AttestedRuns, policy: Policy) -> Shortfall | None:
    messages = list(_improvements(state, runs, policy.allow))
    if not messages:
        return None
    for word in ("corrections", "late-voids"):
        if not any(_improvements(state, runs, [*policy.allow, word])):
            return Shortfall(messages[0], f"--allow {word}")
    return Shortfall(messages[0], "--allow corrections,late-voids")


def _improvements(state: State, runs: AttestedRuns, allowed: Sequence[str]) -> Iterator[str]:
    cases = runs.run.cases
    changed = [case for case in cases if case.outcomes and _first_outcome(case, allowed) != case.counted_outcome()]
    for kind in dict.fromkeys(case.kind for case in changed):
        metric = state.metric(kind)
        if metric.function is None:
            continue  # so there is no score to vouch for
        figures = {f"the {kind.name} score": AttestedRuns(runs.run, None)}
        if runs.rival is not None:
            figures[f'the difference from "{runs.rival.name}"'] = runs
        for name, of_runs in figures.items():
            now = _values(of_runs, metric, kind, [(case, case.counted_outcome()) for case in cases])
            before = _values(of_runs, metric, kind, [(case, _first_outcome(case, allowed)) for case in cases])
            tag = state.plan.average_over
            value = average(now, tag)
            earlier = average(before, tag)
            error = _standard_error(now, tag)
            if value is not None and earlier is not None and earlier - value > error and not isclose(earlier, value):
                yield (
                    f"{_describe_changes(changed)} improved {name} from {earlier:#.4g} to {value:#.4g}, "
                    f"which is more than its standard error of {error:#.2g}"
                )


def _standard_error(values: Sequence[CaseValue], tag: str | None) -> float:
    """With few clusters, the clustered one is absent or can be made huge, so the plain one caps it."""
    clustered, clusters = standard_error(values, tag)
    if clustered is not None and clusters >= ENOUGH_CLUSTERS:
        return clustered
    plain = stdev(value for _, value in values) / sqrt(len(values)) if len(values) > 1 else 0.0
    return plain if clustered is None else min(plain, clustered)


def _describe_changes(cases: Sequence[Case]) -> str:
    voided = len([case for case in cases if case.is_voided])
    numbers = {"voiding": voided, "correcting the outcome of": len(cases) - voided}
    return " and ".join(f"{verb} {count(number, 'case')}" for verb, number in numbers.items() if number)


def _first_outcome(case: Case, allowed: Sequence[str]) -> Any:
    """Return the outcome by which the case would count if nothing had been changed, or None.

    A late void counts even if it came before the reveal, since whoever made it may have known the outcome.
    """
    if not case.outcomes or case.is_excused or (case.is_voided and "late-voids" in allowed):
        return None
    return case.outcome if "corrections" in allowed else case.outcomes[0].value


def _values(runs: AttestedRuns, metric: Metric, kind: Kind, outcomes: Sequence[tuple[Case, Any]]) -> list[CaseValue]:
    """Return the run's scores by these outcomes, less the rival's if there is one."""
    values = []
    for case, outcome in outcomes:
        if case.kind is kind and outcome is not None:
            value = score_of(metric, case, runs.run.prediction(case), outcome)
            if runs.rival is not None:
                value -= score_of(metric, case, runs.rival.prediction(case), outcome)
            values.append((case, value))
    return values
