"""The verdict's second question: is every case counted?

It is not, if either of these holds:

1. Too many of the due cases are *missing*: voided, filtered out by outcome, scored against a market's price,
   unresolved, or in a held-out split that the run skipped. That is judged on all the cases, and on each kind alone.
2. Voids and corrections improved the score, or its lead over a cited rival, by more than its standard error.

A case is *due* if an outcome is sealed or revealed for it, or if it is scheduled by the day of the last reveal. One
that an earlier reveal gave away is exempt.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, isclose
from typing import Any, Literal, NamedTuple

from ledger.kernel.replay import Replay
from ledger.kernel.state import Case, RunOnSplit, Split, State
from ledger.kernel.text import count, listed
from ledger.scoring.kinds import Kind
from ledger.scoring.metrics import Metric
from ledger.scoring.scores import CaseValue, average, score_of, standard_error
from ledger.verdict.attestation import AttestedRuns
from ledger.verdict.policy import MAX_MISSING, Policy

# What became of a case, for one run.
Fate = Literal["counted", "pending", "given away", "voided", "voided late", "unresolved", "priced", "skipped"]

# The fates that are missing, each with its words.
_MISSING: dict[Fate, str] = {
    "voided": "voided before any run",
    "voided late": "voided late",
    "unresolved": "left unresolved",
    "priced": "scored against what looks like a market's price (between 0 and 1, with no `resolved_on`)",
    "skipped": "in a held-out split that the run skipped or did not finish",
}
# The words for `allow` that take a fate out of the count.
_ALLOWED: dict[str, Fate] = {"late-voids": "voided late", "unresolved": "unresolved", "any-split": "skipped"}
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


def is_due(case: Case, day: str | None) -> bool:
    return case.was_sealed or not case.is_pending(day)


# 1. Missing cases


class Tally(NamedTuple):
    fates: Counter[Fate]
    filtered: int  # the rows that never became cases, because of their outcomes

    def without(self, allowed: Sequence[str]) -> "Tally":
        dropped = [_ALLOWED[word] for word in allowed if word in _ALLOWED]
        return self._replace(fates=Counter({fate: n for fate, n in self.fates.items() if fate not in dropped}))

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


def skipped_cases(state: State, runs: Sequence[RunOnSplit]) -> list[Case]:
    """Return the cases of the other held-out splits that were this run's to take on.

    Those are the splits that were open to a blind run while it was at work, and those that the same agent took on
    under another name. A copy of a question that it did take on does not count.
    """
    own = {run.split for run in runs}
    splits = [split for split in state.held_out() if split not in own]
    splits = [split for split in splits if _was_open_to(split, runs) or _has_a_twin(split, runs[0])]
    if not splits:
        return []
    asked = {case.group for split in own for case in split.cases}
    return [case for split in splits for case in split.cases if case.group not in asked]


def _was_open_to(split: Split, runs: Sequence[RunOnSplit]) -> bool:
    began_at = min(run.started_at for run in runs)
    if split.first_reveal_at is not None and split.first_reveal_at < began_at:
        return False
    return any(run.closed_at is None or split.cases[0].declared_at < run.closed_at for run in runs)


def _has_a_twin(split: Split, run: RunOnSplit) -> bool:
    """Imported predictions and baselines pin no file, so that equal pins do not make two of them one agent."""
    if run.agent.sha256 is None and run.agent.bundle is None:
        return False
    return any(other.agent == run.agent and other.evidence == run.evidence for other in split.blind_runs())


def _fate(case: Case, run: str, day: str | None) -> Fate:
    if case.void_timing == "given away":
        return "given away"
    if not is_due(case, day):
        return "pending"
    if case.is_voided:
        return "voided late" if case.counts_as_voided_late else "voided"
    if run not in case.split.runs or (case.outcome is not None and not case.split.runs[run].is_ranked):
        return "skipped"
    if case.outcome is None:
        return "unresolved"
    # A tie or a share has the same form, but it was settled on some day.
    if case.kind.could_be_a_price(case.outcome) and case.outcomes[-1].resolved_on is None:
        return "priced"
    return "counted"


def tally(state: State, run: str, cases: Sequence[Case], day: str | None) -> Tally:
    return Tally(Counter([_fate(case, run, day) for case in cases]), _rows_filtered_by_outcome(state, cases))


def _rows_filtered_by_outcome(state: State, cases: Sequence[Case]) -> int:
    """The ledger does not say to which split a row would have gone, so a file's rows are shared among its cases."""
    files = [file for file in state.files if file.rows_left_out_by_outcome]
    declared_at = sorted(case.declared_at for case in cases) if files else []
    rows = 0
    for file in files:
        size = file.counts["cases"]
        among_these = bisect_left(declared_at, file.seq + size) - bisect_left(declared_at, file.seq)
        rows += ceil(file.rows_left_out_by_outcome * among_these / size)
    return rows


class Shortfall(NamedTuple):
    message: str
    waiver: str


def limit_of(policy: Policy) -> float:
    return MAX_MISSING if policy.max_missing is None else policy.max_missing


def too_many_missing(
    state: State, run: str, cases: Sequence[Case], day: str | None, policy: Policy
) -> Shortfall | None:
    limit = limit_of(policy)
    by_noun = {"due case": cases}
    if len({case.kind for case in cases}) > 1:  # or many cases of one kind could dilute the gaps in another's score
        for kind in dict.fromkeys(case.kind for case in cases if case.counted_outcome() is not None):
            by_noun[f"due {kind.name} case"] = [case for case in cases if case.kind is kind]

    def worst(due_by: str | None, allowed: Sequence[str]) -> tuple[str, Tally]:
        tallies = {noun: tally(state, run, part, due_by).without(allowed) for noun, part in by_noun.items()}
        return max(tallies.items(), key=lambda item: item[1].share)

    noun, found = worst(day, policy.allow)
    if found.share <= limit:
        return None
    message = (
        f"{found.missing:,} of {count(found.due, noun)} ({found.share:.1%}) are missing, "
        f"which is over the limit of {100 * limit:g}%: {found.describe()}"
    )
    for earlier in _days_of_collection(cases):
        if worst(earlier, policy.allow)[1].share <= limit:
            message += f". Many are scheduled after {earlier}, when the outcomes may have been collected"
            return Shortfall(message, f"--due-by {earlier}")
    if worst(day, [*policy.allow, "any-split"])[1].share <= limit:
        return Shortfall(message, "--allow any-split")
    return Shortfall(message, f"--max-missing {ceil(100 * found.share) / 100:g}")


def _days_of_collection(cases: Sequence[Case]) -> list[str]:
    """Return the days, latest first, on which the outcomes may have been collected, if that was before their reveal.

    The last outcome's day would do, but published files give a few outcomes the later day on which they were due.
    """
    days = sorted((case.latest_known_day for case in cases if case.is_revealed), reverse=True)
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
    cases = [case for split in runs.run.splits for case in split.cases]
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
            value, earlier, error = average(now, tag), average(before, tag), standard_error(now, tag).value or 0.0
            if value is not None and earlier is not None and earlier - value > error and not isclose(earlier, value):
                yield (
                    f"{_describe_changes(changed)} improved {name} from {earlier:#.4g} to {value:#.4g}, "
                    f"which is more than its standard error of {error:#.2g}"
                )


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
