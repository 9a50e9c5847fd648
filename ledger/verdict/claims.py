"""When each claim is proved. docs/proofs.md says what the claims mean.

`integrity` is judged first, and is either proved or failed. For each other claim, the first of these that fits decides:

1. It is `failed` if there is an error whose code fails it (see `codes.py`). That holds even if the log is not intact,
   so that a forger cannot hide one fault behind another.
2. It is `unproved` if `integrity` has failed.
3. It is `unproved` if there is any other error, unless the claim tolerates that error (`_TOLERATED`).
4. It is `unproved` if it needs a blind run, and the auditor names one that is not.
5. Its own function, below or in `held_out.py`, says `proved` or `unproved`.

Errors count wherever they are in the ledger. From step 4 on, a claim is about the subject alone: see `subject.py`.

By step 5, every rule that the claim rests on has held. So those functions do not repeat the rules. They check that
there was something for the rules to check, and whatever more the claim needs.
"""

from collections.abc import Callable

from ledger.kernel.codes import ClaimName, Code
from ledger.kernel.replay import what_is_withheld
from ledger.kernel.state import RecordedResult, SavedSearch
from ledger.kernel.text import count, some
from ledger.scoring import baselines
from ledger.verdict import held_out, reproduced
from ledger.verdict.facts import Claim, Facts
from ledger.verdict.policy import Settings
from ledger.verdict.subject import Subject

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
# The other six are taken as vouching for the study as a whole, and tolerate no error.
_TOLERATED = {
    ClaimName.ORDER: _LOCAL_ERRORS,
    ClaimName.ACCOUNTING: _LOCAL_ERRORS,
    ClaimName.CUTOFF: _LOCAL_ERRORS,
    ClaimName.SCORES: _LOCAL_ERRORS,
}


# The settings on which each claim's proof can rest. Those that came from a file are named in its reason.
_OF_THE_SUBJECT = ("run", "split")
_RESTS_ON = {
    ClaimName.INTEGRITY: ("allow",),
    ClaimName.ORDER: _OF_THE_SUBJECT,
    ClaimName.ACCOUNTING: _OF_THE_SUBJECT,
    ClaimName.CUTOFF: _OF_THE_SUBJECT,
    ClaimName.SCORES: _OF_THE_SUBJECT,
    ClaimName.COMPLETE: (*_OF_THE_SUBJECT, "due-by", "max-missing"),
    ClaimName.SIGNER: ("trust",),
    ClaimName.ANCHORED: ("checkpoint", "witness-key"),
    ClaimName.CUSTODY: (*_OF_THE_SUBJECT, "trust-custodian", "due-by"),
    ClaimName.PROSPECTIVE: (*_OF_THE_SUBJECT, "tsa-root", "witness-key"),
    ClaimName.REPRODUCED: _OF_THE_SUBJECT,
}
# These say that a run's predictions could not have known the outcomes, which is never so of an unblinded run.
_NEED_A_BLIND_RUN = (ClaimName.ORDER, ClaimName.COMPLETE, ClaimName.CUSTODY, ClaimName.PROSPECTIVE)


def judge(facts: Facts) -> dict[str, Claim]:
    integrity = _integrity(facts)
    claims = {ClaimName.INTEGRITY.value: integrity}
    unblinded = [run for run in facts.subject.runs if run.mode == "unblinded"]
    for name, decide in _DECIDERS.items():
        failing = [error for error in facts.errors if error.code.fails is name]
        undermining = [error for error in facts.errors if error.code not in _TOLERATED.get(name, ())]
        if failing:
            claim = Claim("failed", failing[0].message)
        elif integrity.status != "proved":
            claim = Claim("unproved", "the log is not intact, or not whole")
        elif undermining:
            claim = Claim("unproved", f"the ledger has an error ({undermining[0].code})")
        elif name in _NEED_A_BLIND_RUN and facts.subject.run is not None and unblinded:
            claim = Claim("unproved", f"{unblinded[0]} is unblinded")
        else:
            claim = _with_its_settings(name, decide(facts), facts.policy.settings)
        claims[name.value] = claim
    return claims


def _with_its_settings(name: ClaimName, claim: Claim, settings: Settings | None) -> Claim:
    """A settings file may be the operator's, and a proof that rests on one is then no better than their word."""
    if settings is None or claim.status != "proved":
        return claim
    used = [option for option in _RESTS_ON[name] if option in settings.options()]
    if not used:
        return claim
    return Claim(claim.status, f"{claim.reason} ({', '.join(used)} from {settings.file})")


def _integrity(facts: Facts) -> Claim:
    """The log's checks found nothing, and every event that was judged is well formed.

    Any finding of the log fails it, even `not-authorised`: there, it means that a commit has no known signer.
    """
    damage = facts.replay.log.findings + [error for error in facts.errors if error.code.fails is ClaimName.INTEGRITY]
    if damage:
        return Claim("failed", damage[0].message)
    events = count(facts.replay.head.size, "event")
    if not facts.replay.log.withheld:
        return Claim("proved", f"{events}: every hash, link, commit and blob")
    reason = f"{events}: every hash, link and commit, but not the withheld {what_is_withheld(facts.replay.log)}"
    return _with_its_settings(ClaimName.INTEGRITY, Claim("proved", reason), facts.policy.settings)


def _order(facts: Facts) -> Claim:
    """Some blind prediction, on a split of any role, is for a group that was later revealed.

    The rules have ensured two things. While a split had an unvoided case whose group was given away, no run on it
    started blind, predicted blind or was made primary (`late-prediction`). And nothing was revealed while a blind run
    that it concerned was open (`run-open`).
    """
    cases = facts.state.cases
    checked = 0
    for run in facts.subject.runs:
        if run.mode == "blind":
            checked += len([name for name in run.predictions if cases[name].group.revealed_at is not None])
    if checked == 0:
        return Claim("unproved", "no blind prediction has a revealed outcome")
    reason = f"{count(checked, 'blind prediction')}, each before the recorded reveal"
    if unblinded := dict.fromkeys(run.name for run in facts.subject.runs if run.mode == "unblinded"):
        reason += f". That says nothing for the unblinded {some(unblinded)}"
    return Claim("proved", reason)


def _accounting(facts: Facts) -> Claim:
    """Some run is closed, training apart. An unblinded or abandoned one will do.

    The rules have ensured that each closed run has a prediction, a failure or a void for every case of its split
    (`unaccounted-case`), and that nothing follows a run's prediction for a case (`duplicate-prediction`).
    """
    closed = [run for run in facts.subject.runs if run.is_closed and run.mode != "training"]
    if not closed:
        return Claim("unproved", "no run is closed, training apart")
    return Claim("proved", f"{count(len(closed), 'closed run')}, with every case accounted for")


def _cutoff(facts: Facts) -> Claim:
    """Some document is saved for agents to be shown, and every such document has an index time.

    The rules have ensured that none of those times is after its case's cutoff (`late-evidence`). The times are as the
    writer recorded them from the source. With no run named, every saved search counts, whether or not a run saw it.
    """
    searches = [search for search in _searches_of(facts.subject) if search.has_documents]
    if not searches:
        return Claim("unproved", "no document was shown")
    if untimed := [search for search in searches if search.lacks_index_time]:
        return Claim("unproved", f"documents have no index time in {count(len(untimed), 'search', 'searches')}")
    checked = count(len(searches), "search", "searches")
    return Claim("proved", f"{checked}, by the index times that the source reported")


def _searches_of(subject: Subject) -> list[SavedSearch]:
    if subject.run is None:
        return [search for split in subject.splits for case in split.cases for search in case.searches]
    return [search for run in subject.runs for case in run.split.cases for search in baselines.searches_read(run, case)]


def _scores(facts: Facts) -> Claim:
    """Some score or batch of rewards is recorded, and all could be replayed.

    The rules have ensured that each equals its replay at its own event (`score-mismatch`). It need not be current.
    And each baseline's predictions are the ones that it must give (`baseline-mismatch`).
    """
    results = [result for result in facts.state.results if _is_of(facts.subject, result)]
    if missing := [result.missing_scorer for result in results if result.missing_scorer is not None]:
        return Claim("unproved", f"pass --scorer FILE.py:{min(missing)} to replay the user's function")
    if not results:
        return Claim("unproved", "no score is recorded")
    return Claim("proved", f"{count(len(results), 'recorded result')} replayed")


def _is_of(subject: Subject, result: RecordedResult) -> bool:
    if subject.run not in (None, result.run):
        return False
    if result.split is None:  # a batch of rewards may span splits
        return subject.split is None
    return result.split in subject.split_names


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


def _reproduced(facts: Facts) -> Claim:
    """The auditor's own machine made every prediction of those runs again. Nothing in a ledger can prove this."""
    if why := reproduced.why_not_reproduced(facts.reproductions):
        return Claim("unproved", why)
    return Claim("proved", reproduced.what_was_reproduced(facts.reproductions or []))


_DECIDERS: dict[ClaimName, Callable[[Facts], Claim]] = {
    ClaimName.ORDER: _order,
    ClaimName.ACCOUNTING: _accounting,
    ClaimName.CUTOFF: _cutoff,
    ClaimName.SCORES: _scores,
    ClaimName.COMPLETE: held_out.complete,
    ClaimName.SIGNER: _signer,
    ClaimName.ANCHORED: _anchored,
    ClaimName.CUSTODY: held_out.custody,
    ClaimName.PROSPECTIVE: held_out.prospective,
    ClaimName.REPRODUCED: _reproduced,
}
