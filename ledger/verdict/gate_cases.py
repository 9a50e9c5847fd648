"""Which cases the gate counts, with which of their outcomes, and with what weights. `gate.py` lists the rules."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ledger.kernel.state import Case, RunOnSplit, Split
from ledger.scoring import scores
from ledger.scoring.kinds import Kind
from ledger.scoring.scores import CaseValue
from ledger.verdict import strata
from ledger.verdict.policy import Policy


class CountedCase(NamedTuple):
    """A case counts with whichever of these outcomes is worst for the run. With none, it has the worst score."""

    case: Case
    outcomes: list[Any]


class Weighting(NamedTuple):
    """One way to average the cases' values. The gate takes whichever is worst for the run."""

    values: list[CaseValue]
    tag: str | None  # the tag to average over


def counted_cases(splits: Iterable[Split], kind: Kind, policy: Policy) -> list[CountedCase]:
    counted = []
    for split in splits:
        for case in split.selected(policy.where or {}):
            if case.kind is kind and (outcomes := _outcomes_counted(case, policy)) is not None:
                counted.append(CountedCase(case, outcomes))
    return counted


def _outcomes_counted(case: Case, policy: Policy) -> list[Any] | None:
    """Return the outcomes of a `CountedCase`, or None if the case is left out."""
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


def coverage_of(run: RunOnSplit, counted: Sequence[CountedCase], policy: Policy) -> float | None:
    """Return the share of cases answered. One that has the worst score for lack of an outcome counts as unanswered."""
    answered = [(case, 1.0 if outcomes and case.id in run.predictions else 0.0) for case, outcomes in counted]
    return min(plain_means(answered, policy), default=None)


def coverage_problems(run: RunOnSplit, coverage: float, policy: Policy) -> list[str]:
    if policy.min_coverage is not None and coverage < policy.min_coverage:
        return [f"{run} has coverage {coverage:.4g}, below {policy.min_coverage:g}"]
    return []


def subsets(values: list[CaseValue], policy: Policy) -> list[list[CaseValue]]:
    """Return all the values, and each subset that counts where it is worse.

    Cases that are not yet due may have been revealed selectively, and those that were added to the custodian's may
    have been picked. So both can only count against the run.
    """
    parts = [values]
    if policy.due is not None:
        parts.append([(case, value) for case, value in values if not case.is_scheduled_after(policy.due)])
    if "additions" not in policy.allow:
        parts += [[(case, value) for case, value in part if case.is_custodians] for part in parts]
    return [part for part in parts if part]


def weightings(values: list[CaseValue], tag: str | None, policy: Policy) -> list[Weighting]:
    """Return each way to average each subset: as the plan says, and where that is unfair, in the fair ways too."""
    parts = subsets(values, policy)
    found = [Weighting(part, tag) for part in parts]
    if "thin-strata" in policy.allow:
        return found
    for part in parts:
        if tag is not None and strata.is_weighted_unfairly([case for case, _ in part], tag):
            found.append(Weighting(part, None))
        found += [Weighting(votes, None) for votes in strata.one_vote_each(part)]
    return found


def averages(ways: Iterable[Weighting]) -> list[float]:
    return [average for values, tag in ways if (average := scores.average(values, tag)) is not None]


def plain_means(values: list[CaseValue], policy: Policy) -> list[float]:
    return averages(Weighting(part, None) for part in subsets(values, policy))
