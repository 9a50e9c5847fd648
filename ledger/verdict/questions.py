"""The three questions by which a run's score stands or falls.

    known     Could it have known?      `hindsight.py`, and the leaks that the caller's checks find
    counted   Is every case counted?    `counting.py`
    picked    Was it picked?            below

A run was picked if other blind runs took on its questions and it is not the primary one. Its figure was picked if that
is not the one which the ledger now gives for all the run's held-out cases, or for the subset that was registered.

A wrong answer is an *objection*. Only the auditor's policy can waive one: nothing in a ledger or a statement does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from ledger.kernel.codes import Code
from ledger.kernel.errors import Finding
from ledger.kernel.state import Analysis, Case, RunOnSplit, State, Where
from ledger.kernel.text import count, some
from ledger.scoring import baselines
from ledger.verdict import counting, hindsight
from ledger.verdict.analysis import (
    analysis_of,
    chosen_afterwards,
    governs,
    registered_rival,
)
from ledger.verdict.attestation import AttestedRuns, Cited
from ledger.verdict.names import describe_subset
from ledger.verdict.policy import WAIVER_OPTIONS, Policy
from ledger.verdict.pooling import ROLES_BY_PRIORITY, PooledRun, names_of, runs_on
from ledger.verdict.subject import is_sole_primary, rivals_of, subject_of, with_mean_members

Question = Literal["known", "counted", "picked"]


class Objection(NamedTuple):
    question: Question
    finding: Finding
    waiver: str  # the options that would waive it

    @classmethod
    def ignorable(cls, question: Question, finding: Finding) -> "Objection":
        return cls(question, finding, f"--ignore {finding.code}")


@dataclass(frozen=True)
class JudgedRun:
    """One run, as the verdict judges it under one policy."""

    state: State
    name: str
    policy: Policy
    cited: Cited | None  # what an attestation says of it
    last_reveal_day: str | None

    @cached_property
    def due_by(self) -> str | None:
        if self.policy.due is not None or self.last_reveal_day is None:
            return self.policy.due
        median = counting.median_day_of_outcomes(case for part in self.parts for case in part.split.cases)
        return max(self.last_reveal_day, median or "")

    @property
    def split(self) -> str | None:
        """The split that the auditor chose. A cited figure is judged whole, whatever they chose for the gate."""
        return self.policy.split if self.cited is None else None

    @cached_property
    def analysis(self) -> Analysis | None:
        """The registered analysis, if it is what is judged.

        It is not if the auditor or the attestation names other splits. Nor is it for a gate, whose limit the operator
        could otherwise meet by registering easy cases.
        """
        analysis = analysis_of(self.state.runs[self.name])
        if analysis is None or self.policy.has_gate_demands:
            return None
        named = [self.split] if self.cited is None else self.cited.splits
        splits = [split for name, split in self.state.splits.items() if name in named]
        return analysis if governs(analysis, splits) else None

    @cached_property
    def where(self) -> Where:
        if self.cited is not None:
            return self.cited.where
        if self.policy.where is not None:
            return self.policy.where
        return {} if self.analysis is None else self.analysis.where

    @cached_property
    def parts(self) -> list[RunOnSplit]:
        """The run on each split that is judged, finished or not.

        With no analysis, that includes later rounds in which it only served as the old release. Registering each
        release keeps its verdict to its own rounds.
        """
        if self.cited is not None and "any-split" in self.policy.allow:
            return [part for name, part in self.state.runs[self.name].splits.items() if name in self.cited.splits]
        parts = subject_of(self.state, self.name, self.split).runs
        analysis = self.analysis
        if analysis is None:
            return parts
        registered = [part for part in parts if part.split.analysis is analysis]
        if not registered:
            return parts
        return [part for part in parts if part in registered or counting.stood_beside(part.split, analysis, registered)]

    @cached_property
    def scored(self) -> AttestedRuns | None:
        """The run on the splits that make its score, with its rival if that has one there. None if it has none."""
        for role in ROLES_BY_PRIORITY:
            # A split whose outcomes were all voided or withdrawn stays in, so that those changes are judged too.
            splits = [part.split for part in self.parts if part.split.role == role and part.is_ranked]
            splits = [split for split in splits if split.first_reveal_at is not None]
            if any(case.counted_outcome() is not None for split in splits for case in split.selected(self.where)):
                by_name = {run.name: run for run in runs_on(self.state, splits, self.where)}
                run = by_name[self.name]
                return AttestedRuns(run, by_name.get(self.rival_of(run) or ""))
        return None

    def rival_of(self, run: PooledRun) -> str | None:
        """Return the cited rival, or else the registered one."""
        if self.cited is not None and self.cited.against is not None:
            return self.cited.against
        return registered_rival(self.state, run)

    @cached_property
    def cases(self) -> list[Case]:
        """The cases that the run answers for."""
        cases = [case for part in self.parts for case in part.split.cases]
        if self.split is None and self.parts[0].split.role == "held-out":
            cases += counting.skipped_cases(self.state, self.parts, self.analysis)
        return [case for case in cases if case.is_in(self.where)] if self.where else cases

    def rivals(self, part: RunOnSplit) -> list[RunOnSplit]:
        """Return the other attempts from which this one could have been picked."""
        rivals = [other for other in rivals_of(self.state, part) if other not in self.parts]
        rivals = [other for other in rivals if _competes(other, part)]
        return [other for other in rivals if other.name != self.policy.chosen_rival]

    def without_waivers(self) -> "JudgedRun":
        return replace(self, policy=replace(self.policy, allow=(), ignore=(), due_by=None, max_missing=None))


def _competes(other: RunOnSplit, run: RunOnSplit) -> bool:
    """A baseline is no attempt to win, unless it was named primary, or one column or mean is cited among several.

    An entry in a contest is its own author's one attempt. It has a rank in place of rivals: see `contest.py`.
    """
    if other.agent.is_entry or run.agent.is_entry:
        return False
    if other.is_primary or not baselines.is_baseline(other):
        return True
    return baselines.is_baseline(run) and other.agent.kind in (baselines.COLUMN, baselines.MEAN)


class Objections(NamedTuple):
    """The objections to one run, before `ignore` is applied."""

    raised: list[Objection]  # under the policy's `allow`, `due_by` and `max_missing`
    by_default: list[Objection]  # without those

    def adding(self, question: Question, findings: Iterable[Finding]) -> "Objections":
        more = [Objection.ignorable(question, finding) for finding in findings]
        return Objections(self.raised + more, self.by_default + more)

    def standing(self, policy: Policy) -> list[Objection]:
        return [each for each in self.raised if each.finding.code not in policy.ignore]

    def waived(self, policy: Policy) -> list[Objection]:
        standing = {each.finding.code for each in self.standing(policy)}
        return [each for each in self.by_default if each.finding.code not in standing]


def objections_to(run: JudgedRun) -> Objections:
    raised = _ask(run)
    return Objections(raised, _ask(run.without_waivers()) if run.policy.given(*WAIVER_OPTIONS) else raised)


def _ask(run: JudgedRun) -> list[Objection]:
    return [*_could_it_have_known(run), *_is_every_case_counted(run), *_was_it_picked(run)]


def _could_it_have_known(run: JudgedRun) -> Iterator[Objection]:
    runs = with_mean_members(run.parts)
    if "unblinded" not in run.policy.allow:
        for finding in hindsight.unblinded_runs(runs):
            yield Objection("known", finding, "--allow unblinded")
    for finding in (*hindsight.late_forecasts(run.state, runs), *hindsight.browsing_models(run.state, runs)):
        yield Objection.ignorable("known", finding)


def _is_every_case_counted(run: JudgedRun) -> Iterator[Objection]:
    if run.scored is None:
        return
    if found := counting.too_many_missing(run.state, run.name, run.cases, run.due_by, run.policy):
        message = found.message
        if run.policy.due is None and run.due_by != run.last_reveal_day:
            message += (
                ". Most outcomes were revealed ahead of their day, with no earlier `resolved_on`, "
                f"so all cases up to {run.due_by} are due"
            )
        yield Objection("counted", Finding(Code.MISSING_CASES, message), found.waiver)
    if found := counting.flattering_changes(run.state, run.scored, run.policy):
        yield Objection("counted", Finding(Code.FLATTERING_CHANGES, found.message), found.waiver)


def _was_it_picked(run: JudgedRun) -> Iterator[Objection]:
    if Code.NOT_PRIMARY not in run.policy.allow and (message := _why_not_primary(run)):
        yield Objection("picked", Finding(Code.NOT_PRIMARY, message), f"--allow {Code.NOT_PRIMARY}")
    if "any-split" not in run.policy.allow and (message := _why_partial(run)):
        yield Objection("picked", Finding(Code.PARTIAL_SCORE, message), "--allow any-split")
    if run.scored is not None and "subset" in chosen_afterwards(run.state, *run.scored):
        message = f"the score is on the cases with {describe_subset(run.where)}, a subset that was chosen afterwards"
        yield Objection.ignorable("picked", Finding(Code.PARTIAL_SCORE, message))


def _why_not_primary(run: JudgedRun) -> str | None:
    for part in run.parts:
        rivals = run.rivals(part) if part.mode == "blind" else []
        if rivals and not is_sole_primary(part, rivals):
            message = f"{part} is not the one primary run, and these ran blind too: {_labels(rivals)}"
            if primaries := [rival for rival in rivals if rival.is_primary]:
                message += f". Named primary: {_labels(primaries)}"
            return message
    return None


def _labels(runs: Sequence[RunOnSplit]) -> str:
    return some(f"{run.name} on {run.split.name}" for run in runs)


def _why_partial(run: JudgedRun) -> str | None:
    splits = [part.split for part in run.parts]
    if run.cited is not None:
        splits = [split for split in run.state.splits.values() if split.name in run.cited.splits]
    if not_held_out := [split for split in splits if split.role != "held-out"]:
        return f"the score is on {names_of(not_held_out)}, which is not held out, so the run may be tuned to it"
    scored: PooledRun | None = None if run.scored is None else run.scored.run
    if scored is not None and (left_out := [split for split in scored.splits if split not in splits]):
        of_all = count(len(scored.splits), "held-out split")
        return (
            f"the attestation cites {names_of(splits)} alone. Of the run's {of_all}, it leaves out {names_of(left_out)}"
        )
    return None
