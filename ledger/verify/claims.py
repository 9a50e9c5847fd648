"""When each claim is proved. docs/proofs.md says what the claims mean.

`integrity` is judged first, and is either proved or failed. For each other claim, the first of these that fits decides:

1. It is `failed` if there is an error whose code fails it (see `codes.py`). That holds even if the log is not intact,
   so that a forger cannot hide one fault behind another.
2. It is `unproved` if `integrity` has failed.
3. It is `unproved` if there is any other error, unless the claim tolerates that error (`_TOLERATED`).
4. Its own function, below, says `proved` or `unproved`.

By step 4, every rule that the claim rests on has held. So those functions do not repeat the rules. They check that
there was something for the rules to check, and whatever more the claim needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ledger import identity
from ledger.codes import ClaimName, Code
from ledger.core.state import RunOnSplit, Split, State
from ledger.errors import Finding
from ledger.text import count
from ledger.verify.anchors import Outside, TrustedTime
from ledger.verify.replay import Replay
from ledger.verify.trust import Trust

ClaimStatus = Literal["proved", "failed", "unproved"]

# Each of these errors is about one thing alone, and casts no doubt on the other events.
_LOCAL_ERRORS = {
    Code.LATE_EVIDENCE,
    Code.SCORE_MISMATCH,
    Code.UNACCOUNTED_CASE,
    Code.UNTRUSTED_CREATOR,
    Code.UNTRUSTED_CUSTODIAN,
}
# These four claims each speak of one part of the record, so a local error in another part leaves them standing. One
# in a claim's own part has already failed it, at step 1.
# The other five are taken as vouching for the study as a whole, and tolerate no error.
_TOLERATED = {
    ClaimName.ORDER: _LOCAL_ERRORS,
    ClaimName.ACCOUNTING: _LOCAL_ERRORS,
    ClaimName.CUTOFF: _LOCAL_ERRORS,
    ClaimName.SCORES: _LOCAL_ERRORS,
}


@dataclass(frozen=True)
class Claim:
    status: ClaimStatus
    reason: str


@dataclass(frozen=True)
class Facts:
    """All that the claims are judged on."""

    replay: Replay
    trust: Trust
    outside: Outside
    errors: Sequence[Finding]  # of the log, the rules, the anchors and the trusted keys
    due_by: str | None

    @property
    def state(self) -> State:
        return self.replay.state


def judge(facts: Facts) -> dict[str, Claim]:
    integrity = _integrity(facts)
    claims = {ClaimName.INTEGRITY.value: integrity}
    for name, decide in _DECIDERS.items():
        failing = [error for error in facts.errors if error.code.fails is name]
        undermining = [error for error in facts.errors if error.code not in _TOLERATED.get(name, ())]
        if failing:
            claim = Claim("failed", failing[0].message)
        elif integrity.status != "proved":
            claim = Claim("unproved", "the log is not intact")
        elif undermining:
            claim = Claim("unproved", f"the ledger has an error ({undermining[0].code})")
        else:
            claim = decide(facts)
        claims[name.value] = claim
    return claims


def _integrity(facts: Facts) -> Claim:
    """The log's checks found nothing, and every event that was judged is well formed.

    Any finding of the log fails it, even `not-authorised`: there, it means that a commit has no known signer.
    """
    damage = facts.replay.log.findings + [error for error in facts.errors if error.code.fails is ClaimName.INTEGRITY]
    if damage:
        return Claim("failed", damage[0].message)
    return Claim("proved", f"{count(facts.replay.head.size, 'event')}: every hash, link, commit and blob")


def _order(facts: Facts) -> Claim:
    """Some blind prediction, on a split of any role, is for a group that was later revealed.

    The rules have ensured two things. While a split had an unvoided case whose group was given away, no run on it
    started blind, predicted blind or was made primary (`late-prediction`). And nothing was revealed while a blind run
    that it concerned was open (`run-open`).
    """
    state = facts.state
    revealed_groups = {case.group for case in state.cases.values() if case.is_revealed}
    checked = 0
    for run in state.runs_on_splits():
        if run.mode == "blind":
            checked += len([name for name in run.predictions if state.cases[name].group in revealed_groups])
    if checked == 0:
        return Claim("unproved", "no blind prediction has a revealed outcome")
    return Claim("proved", f"{count(checked, 'blind prediction')}, each before the recorded reveal")


def _accounting(facts: Facts) -> Claim:
    """Some run is closed, training apart. An unblinded or abandoned one will do.

    The rules have ensured that each closed run has a prediction, a failure or a void for every case of its split
    (`unaccounted-case`), and that nothing follows a run's prediction for a case (`duplicate-prediction`).
    """
    closed = [run for run in facts.state.runs_on_splits() if run.is_closed and run.mode != "training"]
    if not closed:
        return Claim("unproved", "no run is closed, training apart")
    return Claim("proved", f"{count(len(closed), 'closed run')}, with every case accounted for")


def _cutoff(facts: Facts) -> Claim:
    """Some document is saved for agents to be shown, and every such document has an index time.

    The rules have ensured that none of those times is after its case's cutoff (`late-evidence`). The times are as the
    writer recorded them from the source. Every saved search counts, whether or not a run saw it.
    """
    searches = [search for case in facts.state.cases.values() for search in case.searches if search.has_documents]
    if not searches:
        return Claim("unproved", "no document was shown")
    if untimed := [search for search in searches if search.lacks_index_time]:
        return Claim("unproved", f"documents have no index time in {count(len(untimed), 'search', 'searches')}")
    checked = count(len(searches), "search", "searches")
    return Claim("proved", f"{checked}, by the index times that the source reported")


def _scores(facts: Facts) -> Claim:
    """Some score or batch of rewards is recorded, and all could be replayed.

    The rules have ensured that each equals its replay at its own event (`score-mismatch`). It need not be current.
    """
    state = facts.state
    if state.missing_scorers:
        return Claim("unproved", f"pass --scorer FILE.py:{min(state.missing_scorers)} to replay the user's function")
    if state.replayed_count == 0:
        return Claim("unproved", "no score is recorded")
    return Claim("proved", f"{count(state.replayed_count, 'recorded result')} replayed")


def tested_splits(state: State) -> list[Split]:
    """The held-out splits on which a blind run has started. `complete` and `custody` are about these alone."""
    return [split for split in state.held_out() if split.blind_runs()]


def _complete(facts: Facts) -> Claim:
    """Some case in the tested splits has an outcome, and on each of those splits:

    - every run is closed and, unless abandoned, has a current score
    - some blind run is not abandoned
    - no case was voided after the first run
    - every unvoided case has an outcome, or is pending
    """
    splits = tested_splits(facts.state)
    if not splits:
        return Claim("unproved", "no held-out split has a blind run")
    for split in splits:
        if reason := _why_incomplete(split, facts.due_by):
            return Claim("unproved", reason)

    unvoided = [case for split in splits for case in split.cases if not case.is_voided]
    if all(case.outcome is None for case in unvoided):
        return Claim("unproved", "every held-out case is voided or pending")
    reason = count(len(splits), "held-out split")
    if pending := [case for case in unvoided if case.is_pending(facts.due_by)]:
        reason += f", with {len(pending):,} pending"
    return Claim("proved", reason)


def _why_incomplete(split: Split, due_by: str | None) -> str | None:
    for run in split.runs.values():  # the unblinded ones too
        if not run.is_closed:
            return f"{run} is open"
        if not run.is_abandoned and not run.has_current_scores():
            return f"{run} has no current score"
    if all(run.is_abandoned for run in split.blind_runs()):
        return f'every blind run on "{split.name}" was abandoned'
    if late := [case for case in split.cases if case.is_voided_late]:
        return f'"{split.name}" has {count(len(late), "case")} voided after its first run'
    # These include the cases whose outcome was withdrawn. Having been revealed, those are never pending.
    if unresolved := [case for case in split.without_outcome() if not case.is_pending(due_by)]:
        return f'"{split.name}" has {count(len(unresolved), "unresolved case")}'
    return None


def _signer(facts: Facts) -> Claim:
    """The creator's key is one that the auditor named. If they named only others, that is `untrusted-creator`."""
    if facts.state.created.creator not in facts.trust.creators:
        return Claim("unproved", "no key was given with --trust")
    return Claim("proved", "the creator's key is a trusted one")


def _anchored(facts: Facts) -> Claim:
    """The auditor's own checkpoint, or a trusted witness, has seen all the events but the receipts at the very end."""
    unchanged = facts.outside.unchanged_size
    needed = facts.replay.size_to_anchor
    if unchanged == 0:
        return Claim("unproved", "no --checkpoint was given, and no trusted witness has cosigned")
    if unchanged < needed:
        return Claim("unproved", f"the latest anchor covers {unchanged:,} of {count(needed, 'event')}")
    return Claim("proved", f"unchanged since the checkpoint of {count(unchanged, 'event')}")


def _custody(facts: Facts) -> Claim:
    """A trusted custodian kept the tested splits' outcomes sealed, from before the first run until their reveal.

    The custodian is not the creator, and wrote no prediction, batch of rewards or override. Its corrections, voids,
    failures and closes do not bear on the claim. If the auditor named only other keys, that is `untrusted-custodian`.
    """
    state = facts.state
    if state.created.custodian not in facts.trust.custodians:
        return Claim("unproved", "no key was given with --trust-custodian")
    if _same_holder(state.created.custodian, state.created.creator):
        return Claim("unproved", "the custodian is the creator")
    if any(_same_holder(state.created.custodian, state.keys[actor]) for actor in state.predictors):
        return Claim("unproved", "the custodian wrote a prediction")
    if state.overrides:
        return Claim(
            "unproved", f"at event {min(state.overrides)}, the custodian went on with a history that lacks a reveal"
        )
    splits = tested_splits(state)
    if not splits:
        return Claim("unproved", "no held-out split has a blind run")
    for split in splits:
        if reason := _why_not_in_custody(split):
            return Claim("unproved", reason)

    cases = [case for split in splits for case in split.cases]
    sealed = [case for case in cases if case.was_sealed]
    reason = f"a separate custodian sealed and revealed {count(len(sealed), 'held-out case')}"
    if len(sealed) < len(cases):
        reason += f"; {len(cases) - len(sealed):,} more have no outcome"
    if any(case.searches for case in state.cases.values()):
        reason += ". Saved evidence may still tell an outcome"
    return Claim("proved", reason)


def _same_holder(key: str, other: str) -> bool:
    """A public key joins a signing key and a sealing key. Two that share either count as one holder's."""
    return not set(identity.halves(key)).isdisjoint(identity.halves(other))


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


def _prospective(facts: Facts) -> Claim:
    """Some blind run is closed, and each one is known to have been closed before its cases resolved.

    That takes in splits of every role, and abandoned runs. An open run has no score yet, and so is left out. The days
    on which cases resolve are the word of whoever declared and revealed them.
    """
    runs = [run for run in facts.state.runs_on_splits() if run.mode == "blind" and run.is_closed]
    if not runs:
        return Claim("unproved", "no blind run is closed")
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
    stamped_on = _day_finished_by(run, times)
    if stamped_on is None:
        if run.is_primary:
            return f"no trusted time stamp covers the close of {run} and its choice as primary"
        return f"no trusted time stamp covers the close of {run}"
    # A late void does not take a case out: it could be a way to drop one that had already resolved.
    cases = [case for case in run.split.cases if not case.is_voided_early]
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
    return None


def _day_finished_by(run: RunOnSplit, times: Sequence[TrustedTime]) -> str | None:
    """The UTC day of the earliest trusted time that covers the run's close and its nomination, if it has one."""
    if run.closed_at is None:
        return None
    last = run.closed_at if run.nominated_at is None else max(run.closed_at, run.nominated_at)
    covering = [each.time for each in times if each.size > last]  # the first `size` events are 0 to size - 1
    return min(covering).date().isoformat() if covering else None


_DECIDERS: dict[ClaimName, Callable[[Facts], Claim]] = {
    ClaimName.ORDER: _order,
    ClaimName.ACCOUNTING: _accounting,
    ClaimName.CUTOFF: _cutoff,
    ClaimName.SCORES: _scores,
    ClaimName.COMPLETE: _complete,
    ClaimName.SIGNER: _signer,
    ClaimName.ANCHORED: _anchored,
    ClaimName.CUSTODY: _custody,
    ClaimName.PROSPECTIVE: _prospective,
}
