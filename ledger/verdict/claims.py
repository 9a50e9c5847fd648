"""When each claim is proved. `ClaimName` says what each means.

`integrity` is judged first, and is either proved or failed. For each other claim, the first of these that fits decides:

1. It is `failed` if there is an error whose code fails it (see `kernel/codes.py`). That holds even if the log is not
   intact, so that a forger cannot hide one fault behind another.
2. It is `unproved` if `integrity` has failed.
3. It is `unproved` if there is any other error, unless the claim tolerates that error (`_TOLERATED`).
4. It is `unproved` if it needs a blind run, and the auditor names one that is not.
5. Its own function, below, says `proved` or `unproved`.

Errors count wherever they are in the ledger. From step 4 on, a claim is about the subject alone: see `subject.py`.

By step 5, every rule that the claim rests on has held. So those functions do not repeat the rules. They check that
there was something for the rules to check, and whatever more the claim needs.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ledger.kernel.codes import ClaimName, Code
from ledger.kernel.errors import Finding
from ledger.kernel.fields import lookup_nouns
from ledger.kernel.identity import same_holder
from ledger.kernel.replay import Replay, describe_withheld
from ledger.kernel.state import Case, RecordedResult, RunOnSplit, SavedLookup, Split, State, all_pending
from ledger.kernel.text import count, some
from ledger.scoring import baselines
from ledger.verdict import reproduction
from ledger.verdict.anchors import AnchorResult, TrustedTime
from ledger.verdict.policy import FileSettings, Policy
from ledger.verdict.reproduction import Reproduction
from ledger.verdict.subject import Subject
from ledger.verdict.trust import Trust

ClaimStatus = Literal["proved", "failed", "unproved"]


@dataclass(frozen=True)
class Claim:
    status: ClaimStatus
    reason: str


@dataclass(frozen=True)
class ClaimInputs:
    """Everything by which the claims are judged."""

    replay: Replay
    subject: Subject
    policy: Policy
    trust: Trust
    anchors: AnchorResult
    reproductions: Sequence[Reproduction] | None  # None if no agent was run again
    errors: Sequence[Finding]  # of the log, the rules, the anchors, the trusted keys and the reproductions

    @property
    def state(self) -> State:
        return self.replay.state


# Each of these errors is about one thing alone, and casts no doubt on the other events.
_LOCAL_ERRORS = {
    Code.LATE_EVIDENCE,
    Code.SCORE_MISMATCH,
    Code.BASELINE_MISMATCH,
    Code.UNACCOUNTED_CASE,
    Code.UNTRUSTED_CREATOR,
    Code.UNTRUSTED_CUSTODIAN,
    Code.NOT_REPRODUCED,
}
# These four claims each speak of one part of the record, so a local error in another part leaves them standing. One
# in a claim's own part has already failed it, at step 1.
# The others are taken as vouching for the study as a whole, and tolerate no error.
_TOLERATED = {
    ClaimName.ORDER: _LOCAL_ERRORS,
    ClaimName.ACCOUNTING: _LOCAL_ERRORS,
    ClaimName.CUTOFF: _LOCAL_ERRORS,
    ClaimName.SCORES: _LOCAL_ERRORS,
}


# The settings on which each claim's proof can rest. Those that came from a file are named in its reason.
_SUBJECT_SETTINGS = ("run", "split")
_SETTINGS_USED = {
    ClaimName.INTEGRITY: ("allow",),
    ClaimName.ORDER: _SUBJECT_SETTINGS,
    ClaimName.ACCOUNTING: _SUBJECT_SETTINGS,
    ClaimName.CUTOFF: _SUBJECT_SETTINGS,
    ClaimName.SCORES: _SUBJECT_SETTINGS,
    ClaimName.COMPLETE: (*_SUBJECT_SETTINGS, "due-by", "max-missing"),
    ClaimName.SIGNER: ("trust",),
    ClaimName.ANCHORED: ("checkpoint", "witness-key"),
    ClaimName.CUSTODY: (*_SUBJECT_SETTINGS, "trust-custodian", "due-by"),
    ClaimName.REFEREED: (*_SUBJECT_SETTINGS, "trust-referee", "trust-custodian"),
    ClaimName.PROSPECTIVE: (*_SUBJECT_SETTINGS, "tsa-root", "witness-key"),
    ClaimName.REPRODUCED: _SUBJECT_SETTINGS,
}
# These say that a run's predictions could not have known the outcomes, which is never so of an unblinded run.
_NEED_A_BLIND_RUN = (ClaimName.ORDER, ClaimName.COMPLETE, ClaimName.CUSTODY, ClaimName.REFEREED, ClaimName.PROSPECTIVE)


def judge(inputs: ClaimInputs, only: Collection[ClaimName] = tuple(ClaimName)) -> dict[str, Claim]:
    integrity = _integrity(inputs)
    claims = {ClaimName.INTEGRITY.value: integrity}
    unblinded = [run for run in inputs.subject.runs if run.mode == "unblinded"]
    for name, decide in _DECIDERS.items():
        if name not in only:
            continue
        failing = [error for error in inputs.errors if error.code.fails is name]
        undermining = [error for error in inputs.errors if error.code not in _TOLERATED.get(name, ())]
        if failing:
            claim = Claim("failed", failing[0].message)
        elif integrity.status != "proved":
            claim = Claim("unproved", "the log is not intact, or not whole")
        elif undermining:
            claim = Claim("unproved", f"the ledger has an error ({undermining[0].code})")
        elif name in _NEED_A_BLIND_RUN and inputs.subject.run is not None and unblinded:
            claim = Claim("unproved", f"{unblinded[0]} is unblinded")
        else:
            claim = _naming_settings(name, decide(inputs), inputs.policy.settings)
        claims[name.value] = claim
    return claims


def _naming_settings(name: ClaimName, claim: Claim, settings: FileSettings | None) -> Claim:
    """Add to a proved claim's reason the settings that it took from a file.

    The file may be the operator's, and a proof that rests on it is then no better than their word.
    """
    if settings is None or claim.status != "proved":
        return claim
    used = [option for option in _SETTINGS_USED[name] if option in settings.options()]
    if not used:
        return claim
    return Claim(claim.status, f"{claim.reason} ({', '.join(used)} from {settings.file})")


def _integrity(inputs: ClaimInputs) -> Claim:
    """The log's checks found nothing, and every event that was judged is well formed.

    Any finding of the log fails it, even `not-authorised`: there, it means that a commit has no known signer.
    """
    damage = inputs.replay.log.findings + [error for error in inputs.errors if error.code.fails is ClaimName.INTEGRITY]
    if damage:
        return Claim("failed", damage[0].message)
    events = count(inputs.replay.head.size, "event")
    if not inputs.replay.log.withheld:
        return Claim("proved", f"{events}: every hash, link, commit and blob")
    reason = f"{events}: every hash, link and commit, but not the withheld {describe_withheld(inputs.replay.log)}"
    return _naming_settings(ClaimName.INTEGRITY, Claim("proved", reason), inputs.policy.settings)


def _order(inputs: ClaimInputs) -> Claim:
    """Some blind prediction, on a split of any role, is for a group that was later revealed.

    The rules have ensured two things. While a split had an unvoided case whose group was given away, no run on it
    started blind, predicted blind or was made primary (`late-prediction`). And nothing was revealed while a blind run
    that it concerned was open (`run-open`).

    This is about the recorded reveal alone. Whoever holds the custodian's key may have opened the seals earlier, which
    only `custody` or `prospective` rules out.
    """
    cases = inputs.state.cases
    checked = 0
    for run in inputs.subject.runs:
        if run.mode == "blind":
            checked += len([name for name in run.predictions if cases[name].group.revealed_at is not None])
    if checked == 0:
        return Claim("unproved", "no blind prediction has a revealed outcome")
    reason = f"{count(checked, 'blind prediction')}, each before the recorded reveal"
    if unblinded := dict.fromkeys(run.name for run in inputs.subject.runs if run.mode == "unblinded"):
        reason += f". That says nothing for the unblinded {some(unblinded)}"
    return Claim("proved", reason)


def _accounting(inputs: ClaimInputs) -> Claim:
    """Some run is closed, training apart. An unblinded or abandoned one will do.

    The rules have ensured that each closed run has a prediction, a failure or a void for every case of its split
    (`unaccounted-case`), and that nothing follows a run's prediction for a case (`duplicate-prediction`).
    """
    closed = [run for run in inputs.subject.runs if run.is_closed and run.mode != "training"]
    if not closed:
        return Claim("unproved", "no run is closed, training apart")
    return Claim("proved", f"{count(len(closed), 'closed run')}, with every case accounted for")


def _cutoff(inputs: ClaimInputs) -> Claim:
    """Some document is saved for agents to be shown, and every such document has an index time.

    The rules have ensured that none of those times is after its case's cutoff (`late-evidence`). The times are as the
    writer recorded them from the source. With no run named, every saved lookup counts, whether or not a run saw it.
    """
    lookups = [lookup for lookup in _lookups_of(inputs.subject) if lookup.has_documents]
    if not lookups:
        return Claim("unproved", "no document was shown")
    nouns = lookup_nouns(lookup.kind for lookup in lookups)
    if untimed := [lookup for lookup in lookups if lookup.lacks_index_time]:
        return Claim("unproved", f"documents have no index time in {count(len(untimed), *nouns)}")
    reason = f"{count(len(lookups), *nouns)}, by the index times that the source reported"
    if any(run.agent.memory for run in inputs.subject.runs):
        reason += ". No case began with a memory that had seen a later cutoff"
    return Claim("proved", reason)


def _lookups_of(subject: Subject) -> list[SavedLookup]:
    if subject.run is None:
        return [lookup for split in subject.splits for case in split.cases for lookup in case.lookups]
    return [lookup for run in subject.runs for case in run.split.cases for lookup in baselines.lookups_read(run, case)]


def _scores(inputs: ClaimInputs) -> Claim:
    """Some score or batch of rewards is recorded, and all could be replayed.

    The rules have ensured that each equals its replay at its own event (`score-mismatch`). It need not be current.
    And each baseline's predictions are the ones that it must give (`baseline-mismatch`).
    """
    results = [result for result in inputs.state.results if _belongs_to(inputs.subject, result)]
    if missing := [result.missing_scorer for result in results if result.missing_scorer is not None]:
        return Claim("unproved", f"pass --scorer FILE.py:{min(missing)} to replay the user's function")
    if not results:
        return Claim("unproved", "no score is recorded")
    return Claim("proved", f"{count(len(results), 'recorded result')} replayed")


def _belongs_to(subject: Subject, result: RecordedResult) -> bool:
    if subject.run not in (None, result.run):
        return False
    if result.split is None:  # a batch of rewards may span splits
        return subject.split is None
    return result.split in subject.split_names


def _signer(inputs: ClaimInputs) -> Claim:
    """The creator's key is one that the auditor named. If they named only others, that is `untrusted-creator`."""
    if inputs.state.created.creator not in inputs.trust.creators:
        return Claim("unproved", "no key was given with --trust")
    return Claim("proved", "the creator's key is a trusted one")


def _anchored(inputs: ClaimInputs) -> Claim:
    """The auditor's own checkpoint, or a trusted witness, has seen all the events but the receipts at the very end."""
    unchanged = inputs.anchors.unchanged_size
    needed = inputs.replay.size_to_anchor
    if unchanged == 0:
        return Claim("unproved", "no --checkpoint was given, and no trusted witness has cosigned")
    if unchanged < needed:
        return Claim("unproved", f"the latest anchor covers {unchanged:,} of {count(needed, 'event')}")
    return Claim("proved", f"unchanged since the checkpoint of {count(unchanged, 'event')}")


def _reproduced(inputs: ClaimInputs) -> Claim:
    """The auditor's own machine made every prediction of those runs again. Nothing in a ledger can prove this."""
    if why := reproduction.why_not_reproduced(inputs.reproductions):
        return Claim("unproved", why)
    return Claim("proved", reproduction.what_was_reproduced(inputs.reproductions or []))


# The next four claims are about blind runs on held-out splits. The *tested* splits are the held-out ones on which a
# run of the subject has started blind. `complete` skips those in which every case is pending. So does `custody`, unless
# something in them is sealed.


_NONE_TESTED = Claim("unproved", "no held-out split has a blind run")


def _complete(inputs: ClaimInputs) -> Claim:
    """Some case in the tested splits has an outcome, and on each of those splits:

    - every run of the subject is closed and, unless abandoned, has a current score
    - some blind one is not abandoned
    - no case is missing, or no more than the auditor accepts

    Unless the auditor names a split, every held-out split that a separate custodian sealed must be a tested one.
    """
    tested = inputs.subject.tested_splits()
    if not tested:
        return _NONE_TESTED
    if reason := why_a_split_was_skipped(inputs, tested):
        return Claim("unproved", reason)

    due_by = inputs.policy.due
    splits = [split for split in tested if not all_pending(split.cases, due_by)]
    missing = 0
    for split in splits:
        if reason := _why_unfinished(split, [run for run in split.runs.values() if inputs.subject.includes(run)]):
            return Claim("unproved", reason)
        gap = _count_missing(split, due_by)
        if gap.size > 0 and gap.size / gap.out_of > (inputs.policy.max_missing or 0):
            return Claim("unproved", _why_too_many(split, gap, inputs.policy.max_missing))
        missing += gap.size

    if all(case.counted_outcome() is None for split in splits for case in split.cases):
        return Claim("unproved", "every held-out case is voided, unresolved or pending")
    reason = count(len(splits), "held-out split")
    if missing:
        reason += f", with {count(missing, 'case')} voided late or unresolved, as --max-missing allows"
    if pending := [case for split in tested for case in split.cases if not case.is_voided and case.is_pending(due_by)]:
        reason += f", with {len(pending):,} pending"
    return Claim("proved", reason)


def why_a_split_was_skipped(inputs: ClaimInputs, tested: list[Split]) -> str | None:
    """Name a split that the custodian sealed and the subject did not run blind, or return None.

    With a run named, another run's attempt does not count: that could be a dummy, sent to the hard split.
    """
    if inputs.subject.split is not None or inputs.state.separate_custodian is None:
        return None
    for split in inputs.state.held_out():
        if split in tested or all_pending(split.cases, inputs.policy.due):
            continue
        # Only the custodian's voids clear a split, since the order of reveals can have a whole one given away.
        if any(case.was_sealed and case.voided_by != inputs.state.separate_custodian for case in split.cases):
            who = "no run has" if inputs.subject.run is None else f'run "{inputs.subject.run}" has not'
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


class _MissingCases(NamedTuple):
    voided_late: int
    unresolved: int
    out_of: int  # those, and the cases with an outcome. Pending and excused ones could be added to dilute the share

    @property
    def size(self) -> int:
        return self.voided_late + self.unresolved


def _count_missing(split: Split, due_by: str | None) -> _MissingCases:
    voided_late = unresolved = resolved = 0
    for case in split.cases:
        if case.is_voided:
            if case.counts_as_voided_late:
                voided_late += 1
        elif case.outcome is not None:
            resolved += 1
        elif not case.is_pending(due_by):  # a withdrawn outcome was revealed, and so is never pending
            unresolved += 1
    return _MissingCases(voided_late, unresolved, out_of=voided_late + unresolved + resolved)


def _why_too_many(split: Split, gap: _MissingCases, max_missing: float | None) -> str:
    parts = []
    if gap.voided_late:
        parts.append(f"{count(gap.voided_late, 'case')} counted as voided late")
    if gap.unresolved:
        parts.append(count(gap.unresolved, "unresolved case"))
    reason = f'"{split.name}" has {" and ".join(parts)}, out of {gap.out_of:,}'
    if max_missing is not None:
        reason += f", which is more than --max-missing {max_missing:g}"
    return reason


def _custody(inputs: ClaimInputs) -> Claim:
    """A trusted custodian kept the tested splits' outcomes sealed, from before the first run until their reveal.

    The custodian is not the creator, and wrote no prediction, nomination, batch of rewards or override. Its
    corrections, voids, failures and closes do not bear on the claim. If the auditor named only other keys, that is
    `untrusted-custodian`.
    """
    state = inputs.state
    if state.created.custodian not in inputs.trust.custodians:
        return Claim("unproved", "no key was given with --trust-custodian")
    if state.separate_custodian is None:
        return Claim("unproved", "the custodian is the creator")
    if any(same_holder(state.created.custodian, state.keys[actor]) for actor in state.predictors):
        return Claim("unproved", "the custodian wrote a prediction, or named a primary run")
    if state.overrides:
        return Claim(
            "unproved", f"at event {min(state.overrides)}, the custodian went on with a history that lacks a reveal"
        )
    tested = inputs.subject.tested_splits()
    if not tested:
        return _NONE_TESTED
    splits = [split for split in tested if not split.is_yet_to_come(inputs.policy.due)]
    if not splits:
        return Claim("unproved", "every held-out case is pending")
    for split in splits:
        if reason := _why_not_in_custody(split):
            return Claim("unproved", reason)

    cases = [case for split in splits for case in split.cases]
    if reason := _why_leaked_through_a_shared_id(state, cases):
        return Claim("unproved", reason)
    sealed = [case for case in cases if case.was_sealed]
    reason = f"a separate custodian sealed and revealed {count(len(sealed), 'held-out case')}"
    if len(sealed) < len(cases):
        reason += f"; {len(cases) - len(sealed):,} more have no outcome"
    if by_others := [case for case in cases if not case.is_custodians]:
        reason += f". Another key declared {len(by_others):,} of the cases"
    if any(case.lookups for case in state.cases.values()):
        reason += ". Saved evidence may still tell an outcome"
    return Claim("proved", reason)


def _why_leaked_through_a_shared_id(state: State, tested: list[Case]) -> str | None:
    """Name a decoy case whose reveal may have given away a tested case's outcome, or return None.

    The custodian's row for an ID goes to the case with exactly that id, or else to each ID@CUTOFF in one group. So a
    decoy of the other form takes the row. One of the same form does if it is declared first. The same row is then
    refused for the real case, unless the decoy is voided, or the custodian seals that case as it declares it.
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


def _refereed(inputs: ClaimInputs) -> Claim:
    """Each blind held-out run is an entry, of which a trusted referee wrote every event. With no run named, baselines
    are left aside.

    The referee or a trusted custodian wrote all else that a score rests on. That goes for the whole ledger, since a
    reply that was saved for one case can serve as evidence for another.

    That an entry ran in the sandbox is the referee's word: `ledger run` has no other way to start one.
    """
    state, trust = inputs.state, inputs.trust
    if not trust.referees:
        return Claim("unproved", "no key was given with --trust-referee")
    runs = inputs.subject.held_out_blind_runs()
    if inputs.subject.run is None:
        runs = [run for run in runs if not baselines.is_baseline(run)]
    if not runs:
        return _NONE_TESTED
    for run in runs:
        if not run.agent.is_entry:
            return Claim("unproved", f"{run} was not handed in as a bundle")
        if others := sorted({state.keys[actor] for actor in run.writers} - set(trust.referees)):
            return Claim("unproved", f"{run} has events by {others[0]}, which you do not trust as a referee")

    trusted = set(trust.referees)
    if state.created.custodian in trust.custodians:
        trusted.add(state.created.custodian)
    if others := sorted({state.keys[actor] for actor in state.suppliers} - trusted):
        supplied = "the plan, an analysis, cases, outcomes or evidence"
        return Claim("unproved", f"{supplied} came from {others[0]}, which you trust as neither referee nor custodian")
    entries = count(len({run.name for run in runs}), "entry", "entries")
    return Claim("proved", f"a trusted referee ran {entries} in the sandbox, on cases and evidence from trusted keys")


def _prospective(inputs: ClaimInputs) -> Claim:
    """Some blind run on a held-out split is closed, and each is known to have been closed before its cases resolved.

    That includes abandoned runs. An open run has no score yet, and so is left out. The days on which cases resolve
    are the word of whoever declared and revealed them, so a false `resolves` proves the claim for a past event.
    """
    runs = [run for run in inputs.subject.held_out_blind_runs() if run.is_closed]
    if not runs:
        return Claim("unproved", "no blind run on a held-out split is closed")
    if not inputs.trust.tsa_roots and not inputs.trust.witnesses:
        return Claim("unproved", "no --tsa-root or --witness-key was given, so no time stamp is trusted")
    for run in runs:
        if reason := why_not_prospective(run, inputs.anchors.times):
            return Claim("unproved", reason)

    reason = f"{count(len(runs), 'blind run')} stamped before the declared days of the events"
    witnessed = [time for time in inputs.anchors.times if time.by_witness]
    if any(why_not_prospective(run, witnessed) for run in runs):
        reason += ". With no witness from then, other versions may have been stamped too"
    return Claim("proved", reason)


def why_not_prospective(run: RunOnSplit, times: Sequence[TrustedTime]) -> str | None:
    """Return the reason, or None if the run is known to be earlier than its cases' outcomes.

    That takes a trusted time that covers the run's close and any nomination, on a day before any of its cases resolved.
    """
    stamp = _earliest_covering_time(run, times)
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


def _earliest_covering_time(run: RunOnSplit, times: Sequence[TrustedTime]) -> TrustedTime | None:
    """Return the earliest trusted time that covers the run's close and its nomination, if it has one."""
    if run.closed_at is None:
        return None
    last = run.closed_at if run.nominated_at is None else max(run.closed_at, run.nominated_at)
    covering = [each for each in times if each.size > last]  # the first `size` events are 0 to size - 1
    return min(covering, key=lambda each: (each.time.date(), each.size), default=None)


def _had_an_outcome_within(case: Case, size: int) -> bool:
    """Return whether the first `size` events seal or reveal the case. If so it had resolved, whatever it declared."""
    return any(seq is not None and seq < size for seq in (case.sealed_at, case.revealed_at))


_DECIDERS: dict[ClaimName, Callable[[ClaimInputs], Claim]] = {
    ClaimName.ORDER: _order,
    ClaimName.ACCOUNTING: _accounting,
    ClaimName.CUTOFF: _cutoff,
    ClaimName.SCORES: _scores,
    ClaimName.COMPLETE: _complete,
    ClaimName.SIGNER: _signer,
    ClaimName.ANCHORED: _anchored,
    ClaimName.CUSTODY: _custody,
    ClaimName.REFEREED: _refereed,
    ClaimName.PROSPECTIVE: _prospective,
    ClaimName.REPRODUCED: _reproduced,
}
