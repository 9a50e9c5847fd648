"""The three claims about blind runs on held-out splits: `complete`, `custody` and `prospective`.

The *tested* splits are the held-out ones on which a run of the subject has started blind. `complete` passes over
those in which every case is pending. So does `custody`, unless something in them is sealed.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ledger.kernel.identity import same_holder
from ledger.kernel.state import Case, RunOnSplit, Split, State, all_pending
from ledger.kernel.text import count
from ledger.verdict.anchors import TrustedTime
from ledger.verdict.facts import Claim, Facts

_NONE_TESTED = Claim("unproved", "no held-out split has a blind run")


def complete(facts: Facts) -> Claim:
    """Some case in the tested splits has an outcome, and on each of those splits:

    - every run of the subject is closed and, unless abandoned, has a current score
    - some blind one is not abandoned
    - no case is missing, or no more than the auditor accepts

    Unless the auditor names a split, every held-out split that a separate custodian sealed must be a tested one.
    """
    tested = facts.subject.tested_splits()
    if not tested:
        return _NONE_TESTED
    if reason := _why_passed_over(facts, tested):
        return Claim("unproved", reason)

    due_by = facts.policy.due
    splits = [split for split in tested if not all_pending(split.cases, due_by)]
    missing = 0
    for split in splits:
        if reason := _why_unfinished(split, [run for run in split.runs.values() if facts.subject.includes(run)]):
            return Claim("unproved", reason)
        gap = _missing(split, due_by)
        if gap.size > 0 and gap.size / gap.out_of > (facts.policy.max_missing or 0):
            return Claim("unproved", _why_too_many(split, gap, facts.policy.max_missing))
        missing += gap.size

    if all(case.counted_outcome() is None for split in splits for case in split.cases):
        return Claim("unproved", "every held-out case is voided, unresolved or pending")
    reason = count(len(splits), "held-out split")
    if missing:
        reason += f", with {count(missing, 'case')} voided late or unresolved, as --max-missing allows"
    if pending := [case for split in tested for case in split.cases if not case.is_voided and case.is_pending(due_by)]:
        reason += f", with {len(pending):,} pending"
    return Claim("proved", reason)


def _why_passed_over(facts: Facts, tested: list[Split]) -> str | None:
    """With a run named, another run's attempt does not count: that could be a dummy, sent to the hard split."""
    if facts.subject.split is not None or facts.state.separate_custodian is None:
        return None
    for split in facts.state.held_out():
        if split in tested or all_pending(split.cases, facts.policy.due):
            continue
        # Only the custodian's voids clear a split, since the order of reveals can have a whole one given away.
        if any(case.was_sealed and case.voided_by != facts.state.separate_custodian for case in split.cases):
            who = "no run has" if facts.subject.run is None else f'run "{facts.subject.run}" has not'
            return f'the custodian sealed "{split.name}", and {who} taken it on blind'
    return None


def _why_unfinished(split: Split, runs: list[RunOnSplit]) -> str | None:
    for run in runs:  # the unblinded ones too
        if not run.is_closed:
            return f"{run} is open"
        if not run.is_abandoned and not run.has_current_scores():
            return f"{run} has no current score"
    blind = [run for run in runs if run.mode == "blind"]
    if all(run.is_abandoned for run in blind):
        return f"{blind[0]} was abandoned"
    return None


class _Missing(NamedTuple):
    voided_late: int
    unresolved: int
    out_of: int  # those, and the cases with an outcome. Pending and excused ones could be added to dilute the share

    @property
    def size(self) -> int:
        return self.voided_late + self.unresolved


def _missing(split: Split, due_by: str | None) -> _Missing:
    voided_late = unresolved = resolved = 0
    for case in split.cases:
        if case.is_voided:
            if case.counts_as_voided_late:
                voided_late += 1
        elif case.outcome is not None:
            resolved += 1
        elif not case.is_pending(due_by):  # a withdrawn outcome was revealed, and so is never pending
            unresolved += 1
    return _Missing(voided_late, unresolved, out_of=voided_late + unresolved + resolved)


def _why_too_many(split: Split, gap: _Missing, max_missing: float | None) -> str:
    parts = []
    if gap.voided_late:
        parts.append(f"{count(gap.voided_late, 'case')} counted as voided late")
    if gap.unresolved:
        parts.append(count(gap.unresolved, "unresolved case"))
    reason = f'"{split.name}" has {" and ".join(parts)}, out of {gap.out_of:,}'
    if max_missing is not None:
        reason += f", which is more than --max-missing {max_missing:g}"
    return reason


def custody(facts: Facts) -> Claim:
    """A trusted custodian kept the tested splits' outcomes sealed, from before the first run until their reveal.

    The custodian is not the creator, and wrote no prediction, nomination, batch of rewards or override. Its
    corrections, voids, failures and closes do not bear on the claim. If the auditor named only other keys, that is
    `untrusted-custodian`.
    """
    state = facts.state
    if state.created.custodian not in facts.trust.custodians:
        return Claim("unproved", "no key was given with --trust-custodian")
    if state.separate_custodian is None:
        return Claim("unproved", "the custodian is the creator")
    if any(same_holder(state.created.custodian, state.keys[actor]) for actor in state.predictors):
        return Claim("unproved", "the custodian wrote a prediction, or named a primary run")
    if state.overrides:
        return Claim(
            "unproved", f"at event {min(state.overrides)}, the custodian went on with a history that lacks a reveal"
        )
    tested = facts.subject.tested_splits()
    if not tested:
        return _NONE_TESTED
    splits = [split for split in tested if not split.is_yet_to_come(facts.policy.due)]
    if not splits:
        return Claim("unproved", "every held-out case is pending")
    for split in splits:
        if reason := _why_not_in_custody(split):
            return Claim("unproved", reason)

    cases = [case for split in splits for case in split.cases]
    if reason := _why_told_through_a_namesake(state, cases):
        return Claim("unproved", reason)
    sealed = [case for case in cases if case.was_sealed]
    reason = f"a separate custodian sealed and revealed {count(len(sealed), 'held-out case')}"
    if len(sealed) < len(cases):
        reason += f"; {len(cases) - len(sealed):,} more have no outcome"
    if by_others := [case for case in cases if not case.is_custodians]:
        reason += f". Another key declared {len(by_others):,} of the cases"
    if any(case.searches for case in state.cases.values()):
        reason += ". Saved evidence may still tell an outcome"
    return Claim("proved", reason)


def _why_told_through_a_namesake(state: State, tested: list[Case]) -> str | None:
    """The custodian's row for an ID goes to the case with that very id, or else to each ID@CUTOFF in one group.

    So a decoy of the other form takes the row. One of the same form does if it is declared first. The same row is
    then refused for the real case, unless the decoy is voided, or the custodian seals that case as it declares it.
    """
    by_question = defaultdict(list)
    for case in state.cases.values():
        if case.is_revealed and not case.is_custodians:
            by_question[case.question_id or case.id].append(case)
    for case in tested:
        for decoy in by_question.get(case.question_id or case.id, []):
            could_take_its_row = case.is_custodians or decoy.is_voided or None in (case.question_id, decoy.question_id)
            came_first = decoy.revealed_at is not None and decoy.revealed_at < (case.group.revealed_at or 0)
            if decoy.group is not case.group and could_take_its_row and came_first:
                return (
                    f'"{decoy.id}" was revealed before "{case.id}", whose id it shares, and may have told its outcome'
                )
    return None


def _why_not_in_custody(split: Split) -> str | None:
    for case in split.cases:  # the voided ones too
        if not case.was_sealed and not case.is_revealed:
            continue  # it never had an outcome, so there was nothing to hold
        if not case.was_sealed_before_any_run:
            return f'"{case.id}" was not sealed before the first run on "{split.name}"'
        if not case.is_revealed:
            return f'"{case.id}" is still sealed'
    if split.first_reveal_at is None:  # the loop also passes a split with no outcomes at all
        return f'"{split.name}" has not been sealed and revealed'
    return None


def prospective(facts: Facts) -> Claim:
    """Some blind run on a held-out split is closed, and each is known to have been closed before its cases resolved.

    That takes in abandoned runs. An open run has no score yet, and so is left out. The days on which cases resolve
    are the word of whoever declared and revealed them.
    """
    runs = [run for run in facts.subject.held_out_blind_runs() if run.is_closed]
    if not runs:
        return Claim("unproved", "no blind run on a held-out split is closed")
    if not facts.trust.tsa_roots and not facts.trust.witnesses:
        return Claim("unproved", "no --tsa-root or --witness-key was given, so no time stamp is trusted")
    for run in runs:
        if reason := why_not_prospective(run, facts.outside.times):
            return Claim("unproved", reason)

    reason = f"{count(len(runs), 'blind run')} stamped before the declared days of the events"
    witnessed = [time for time in facts.outside.times if time.by_witness]
    if any(why_not_prospective(run, witnessed) for run in runs):
        reason += ". With no witness from then, other versions may have been stamped too"
    return Claim("proved", reason)


def why_not_prospective(run: RunOnSplit, times: Sequence[TrustedTime]) -> str | None:
    """None if a trusted time covers the run's close and any nomination, on a day before any of its cases resolved."""
    stamp = _first_covering(run, times)
    if stamp is None:
        if run.nominated_at is not None:
            return f"no trusted time stamp covers the close of {run} and its choice as primary"
        return f"no trusted time stamp covers the close of {run}"
    stamped_on = stamp.time.date().isoformat()
    # A late void does not take a case out: it could be a way to drop one that had already resolved.
    cases = [case for case in run.split.cases if not case.is_excused]
    if not cases:
        return f"{run} has no cases"
    for case in cases:
        if case.spec.resolves is None:
            return f'case "{case.id}" has no `resolves`'
        # The earliest day that was ever given counts, so that a correction cannot help.
        resolved_days = [outcome.resolved_on for outcome in case.outcomes if outcome.resolved_on is not None]
        resolved_on = min([case.spec.resolves, *resolved_days])
        if stamped_on >= resolved_on:
            return f'{run} was stamped on {stamped_on}, which is not before {resolved_on}, the day of "{case.id}"'
        if _had_an_outcome_within(case, stamp.size):
            return f'the outcome of "{case.id}" was in the ledger before {run} was stamped'
    return None


def _first_covering(run: RunOnSplit, times: Sequence[TrustedTime]) -> TrustedTime | None:
    """The earliest trusted time that covers the run's close and its nomination, if it has one."""
    if run.closed_at is None:
        return None
    last = run.closed_at if run.nominated_at is None else max(run.closed_at, run.nominated_at)
    covering = [each for each in times if each.size > last]  # the first `size` events are 0 to size - 1
    return min(covering, key=lambda each: (each.time.date(), each.size), default=None)


def _had_an_outcome_within(case: Case, size: int) -> bool:
    """Whatever its `resolves` says, a case that is sealed or revealed has resolved."""
    return any(seq is not None and seq < size for seq in (case.sealed_at, case.revealed_at))
