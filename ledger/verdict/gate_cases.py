"""Which cases a gate counts, and with which of their outcomes. `gate.py` lists the rules."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ledger.checks.caveats.weights import weighs_unfairly
from ledger.kernel.state import Case, RunOnSplit, Split
from ledger.scoring import scores
from ledger.scoring.kinds import Kind
from ledger.scoring.scores import CaseValue
from ledger.verdict.policy import Policy


class CountedCase(NamedTuple):
    """It counts with whichever of these outcomes is worst for the run. With none, it has the worst score."""

    case: Case
    outcomes: list[Any]


class Weighing(NamedTuple):
    """One way to make a figure of the cases' values. The gate takes whichever is worst for the run."""

    values: list[CaseValue]
    tag: str | None  # that is averaged over


def counted_cases(splits: Iterable[Split], kind: Kind, policy: Policy) -> list[CountedCase]:
    counted = []
    for split in splits:
        for case in split.cases:
            if case.kind is kind and (outcomes := _outcomes_counted(case, policy)) is not None:
                counted.append(CountedCase(case, outcomes))
    return counted


def _outcomes_counted(case: Case, policy: Policy) -> list[Any] | None:
    """None if the case is left out."""
    if case.is_voided:
        if case.is_excused or "late-voids" in policy.allow:
            return None
        return []

    if case.outcome is None:
        if case.is_pending(policy.due):
            return None
        if "unresolved" not in policy.allow:
            return []
        is_withdrawn = case.is_revealed
        if is_withdrawn and "corrections" not in policy.allow:  # a withdrawal is a correction too
            return case.every_outcome()
        return None

    if "corrections" not in policy.allow:
        return case.every_outcome()
    return [case.outcome]


def coverage(run: RunOnSplit, counted: Sequence[CountedCase], policy: Policy) -> float | None:
    """The share that it answered. A case that has the worst score for want of an outcome counts as unanswered."""
    answered = [(case, 1.0 if outcomes and case.id in run.predictions else 0.0) for case, outcomes in counted]
    return min(averages(weighings(answered, None, policy)), default=None)


def missed_coverage(run: RunOnSplit, coverage: float, policy: Policy) -> list[str]:
    if policy.min_coverage is not None and coverage < policy.min_coverage:
        return [f"{run} has coverage {coverage:.4g}, below {policy.min_coverage:g}"]
    return []


def weighings(values: list[CaseValue], tag: str | None, policy: Policy) -> list[Weighing]:
    """All the cases, and some parts of them, by the tag. Where that weighs them unfairly, also by the plain mean.

    Cases that are not yet due may have been revealed selectively, and those that were added to the custodian's may
    have been picked. So both can only count against the run.
    """
    parts = [values]
    if policy.due is not None:
        parts.append([(case, value) for case, value in values if not case.is_scheduled_after(policy.due)])
    if "additions" not in policy.allow:
        parts += [[(case, value) for case, value in part if case.is_custodians] for part in parts]

    found = [Weighing(part, tag) for part in parts if part]
    if tag is not None and "thin-strata" not in policy.allow:
        found += [Weighing(part, None) for part in parts if weighs_unfairly([case for case, _ in part], tag)]
    return found


def averages(ways: Iterable[Weighing]) -> list[float]:
    return [average for values, tag in ways if (average := scores.average(values, tag)) is not None]
