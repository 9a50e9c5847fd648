"""Revealing the outcomes of a split or of several rounds, on the one history that the custodian's key knows."""

from dataclasses import replace
from typing import NamedTuple

from ledger.files.outcomes import Outcomes, read_outcomes
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.commitments import opening_of
from ledger.kernel.decoding import decode_opening
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.log.notes import Checkpoint
from ledger.kernel.replay import Replay
from ledger.kernel.rules.outcomes import blocking_runs
from ledger.kernel.state import Case, RunOnSplit, Split, State
from ledger.kernel.text import count, some
from ledger.results import Result, zero_counts
from ledger.runner import plan, recording
from ledger.runner.journal import Recovery
from ledger.settings.study import RevealSettings
from ledger.store.keys import RevealRecord, open_reveal_record
from ledger.store.session import Session, decoded
from ledger.store.transaction import Transaction, head_of
from ledger.store.workspace import Workspace
from ledger.study.late_training import warn_after_revealing, warn_before_revealing
from ledger.study.replay import load_scorers
from ledger.study.score import record_scores, scores_due
from ledger.study.seal import SealOpener, Unresolved
from ledger.verdict.analysis import runs_to_come
from ledger.verdict.names import is_pattern, splits_matching


class _ToReveal(NamedTuple):
    case: Case
    opening: str
    salt: str | None  # None for an outcome that was never sealed


class _UnusedRows(NamedTuple):
    """The cases for which a file has a row, but no outcome that is taken."""

    differing: list[str]  # from the record
    elsewhere: list[Case]  # in other splits
    unresolved: Unresolved


def reveal(workspace: Workspace, settings: RevealSettings) -> Result:
    rows = None if settings.outcomes is None else read_outcomes(settings.outcomes, settings.reading, workspace)
    with Session(workspace, scorers=load_scorers(workspace, settings.scorers)) as session:
        with session.verified_transaction(session.verified()) as (tx, replay):
            if settings.score:
                scores_due(tx.state)  # so that a missing --scorer stops the command before it reveals anything
            result = _reveal(session, tx, replay, rows, settings)
            written = tx.head()
        # A scorer is shown outcomes, so it runs only once their reveal is on the record.
        if settings.score:
            scored = record_scores(session, session.verified_after(replay, written))
            result.counts["new_scores"] = scored.counts["recorded"]
            result.details.update(scores=scored.details["scores"], caveats=scored.details["caveats"])
    return replace(result, notes=session.notes.texts())


def _reveal(
    session: Session, tx: Transaction, replay: Replay, rows: Outcomes | None, settings: RevealSettings
) -> Result:
    """Add the reveals and commit the transaction. Notes go to the session."""
    counts = zero_counts("revealed", "skipped", "differing", "unresolved", "closed_runs")
    tx.require(ev.Revealed)
    splits = splits_matching(tx.state, settings.split)
    are_rounds = is_pattern(tx.state, settings.split)
    label = settings.split if are_rounds else splits[0].name
    with open_reveal_record(session.key, replay.head.origin, is_rehearsal=session.workspace.is_rehearsal) as memory:
        lost = _lost_history(replay, memory)
        if lost:
            _override(tx, lost, settings.restored)

        # The seals of these are not even opened, so that no row of the file can be compared with one.
        unrun = [split for split in splits if _lacks_a_run(split)] if are_rounds and not settings.force else []
        splits = [split for split in splits if split not in unrun]
        to_reveal = _open_seals(session, splits)
        left = (
            _UnusedRows([], [], Unresolved()) if rows is None else _add_rows(session, splits, rows, to_reveal, counts)
        )
        given = {case.split for case in left.elsewhere}
        passed_over = [split for split in unrun if split in given or split.has_a_seal()]
        if passed_over and not splits:
            raise _no_run(passed_over)
        if rows is None and not to_reveal and all(split.first_reveal_at is None for split in splits):
            raise InputError(f'split "{label}" has no sealed outcome. Give a file: `ledger reveal FILE`.')
        if to_reveal and not settings.force:
            if _lacks_a_run(splits[0]):
                raise _no_run(splits)
            for split in dict.fromkeys(each.case.split for each in to_reveal.values()):
                require_the_registered_runs(tx.state, split, "Run it first, or to reveal without it, pass --force.")
        announced = warn_before_revealing(tx.state, to_reveal, session.notes)
        recovery = Recovery(session)
        if settings.close_runs:
            # Of several rounds, one with nothing to reveal may be under way.
            runs = [] if are_rounds else splits[0].open_blind_runs()
            counts["closed_runs"] = _close_runs(tx, recovery, runs, [each.case for each in to_reveal.values()])
        for case, opening, salt in session.workspace.tracked("Revealing", to_reveal.values(), len(to_reveal)):
            tx.add(ev.Revealed(case=case.id, opening=opening, salt=salt))

        if to_reveal or lost:
            # Until an override is durable, the history that it gives up stays the known one.
            known = memory.known if lost and memory.known else replay.head
            memory.save(known, attempt=tx.head())
        tx.commit()
        recovery.finish()
        if to_reveal or lost or memory.attempt:
            memory.save(tx.head())

    counts["revealed"] = len(to_reveal)
    counts["differing"] = len(left.differing)
    counts["skipped"] = len([case for split in splits for case in split.cases if case.is_revealed]) - len(to_reveal)
    counts["unresolved"] = sum(len(split.without_outcome()) for split in splits)
    if counts["skipped"]:
        session.notes.info(f"Skipped {count(counts['skipped'], 'outcome')} already revealed.")
    if others := [case for case in left.elsewhere if case.split not in passed_over]:
        session.notes.info(f'Left {count(len(others), "row")} about other splits than "{label}" alone.')
    if passed_over:
        session.notes.info(
            f"Passed over the rounds that have no run yet: {some(_names(passed_over), plan.MOST_NAMED)}."
        )
    if spoilt := [split for split in unrun if split.given_away_count > 0]:
        session.notes.info(f"Some questions of {some(_names(spoilt))} recur from earlier rounds, and are given away.")
    details = {"split": label, "splits": _names(splits), "passed_over": _names(passed_over)}
    named = {"differing": left.differing}
    if late := warn_after_revealing(tx.state, to_reveal, announced, session.notes):
        named["late_training"] = late
    left.unresolved.report(counts, named, session.notes)
    return Result(counts, named, details)


def _names(splits: list[Split]) -> list[str]:
    return [split.name for split in splits]


def _open_seals(session: Session, splits: list[Split]) -> dict[str, _ToReveal]:
    """The splits' outcomes that are still sealed, by case."""
    state = session.state
    opener = SealOpener(session.key, state.genesis)
    cases = [case for split in splits for case in split.cases]
    seqs = sorted(case.sealed_at for case in cases if case.sealed_at is not None and not case.is_revealed)
    opened = {}
    for _, event in decoded(session.store.events_at(seqs)):
        seal: ev.Sealed = event["data"]
        salt, opening = opener.open(seal)
        opened[seal.case] = _ToReveal(state.cases[seal.case], opening.decode(), salt.hex())
    return opened


def _add_rows(
    session: Session, splits: list[Split], rows: Outcomes, to_reveal: dict[str, _ToReveal], counts: dict[str, int]
) -> _UnusedRows:
    """Add the file's new outcomes to `to_reveal`."""
    differing = []
    elsewhere = []
    emptied = []
    unresolved = Unresolved()
    chosen = set(splits)
    for _, case, given in rows.of_known_cases(session, counts):
        if given.value is None:
            if case.split not in chosen or case.is_voided:
                continue
            if case.outcome is not None or (given.is_annulled and case.id in to_reveal):
                emptied.append(case.id)
            elif case.id not in to_reveal:
                unresolved.add(case, given)
            continue
        if case.split not in chosen:
            elsewhere.append(case)
        elif case.is_revealed:
            latest = case.outcomes[-1]
            if not given.agrees_with(latest.value, latest.resolved_on):
                differing.append(case.id)
        elif case.id in to_reveal:
            sealed = decode_opening(to_reveal[case.id].opening)
            if not given.agrees_with(sealed.outcome, sealed.resolved_on):
                differing.append(case.id)
        else:
            to_reveal[case.id] = _ToReveal(case, opening_of(given.value, given.resolved_on).decode(), None)
    if differing:
        session.notes.warn(
            f"the record stands, but differs from {count(len(differing), 'outcome')} in the file: "
            f"{some(differing, 20)}. If the file is right, `ledger correct` records that."
        )
    if emptied:
        session.notes.warn(
            f"the record stands, but the file has no outcome for {count(len(emptied), 'revealed case')}: "
            f"{some(emptied, 20)}. If those were annulled, `ledger correct` withdraws them."
        )
    return _UnusedRows(differing, elsewhere, unresolved)


def _lacks_a_run(split: Split) -> bool:
    return split.role == "held-out" and not split.runs


def _no_run(splits: list[Split]) -> RuleBroken:
    message = f"split {some(_names(splits))} has no run, and after a reveal none can be blind."
    return RuleBroken(Code.NO_RUN, f"{message} Run an agent first. If none is ever to be blind on it, pass --force.")


def require_the_registered_runs(state: State, split: Split, advice: str) -> None:
    if names := runs_to_come(state, split):
        problem = f'the primary analysis needs {some(names)} to run on "{split.name}" before the reveal.'
        raise RuleBroken(Code.NO_RUN, f"{problem} {advice}")


def _close_runs(tx: Transaction, recovery: Recovery, in_any_case: list[RunOnSplit], cases: list[Case]) -> int:
    """Close those runs, and any others that are in the way of revealing these cases."""
    runs = set(in_any_case)
    for case in cases:
        runs.update(blocking_runs(tx.state, case))
    for run in tx.state.runs_on_splits():  # a set has no order of its own
        if run in runs:
            recovery.record(tx, run)
            recording.close(tx, run)
    return len(runs)


def require_no_lost_history(workspace: Workspace) -> None:
    """Raise now what a reveal would, so that no run is paid for in vain."""
    with Session(workspace, writable=False) as session:
        replay = session.verified()
        with open_reveal_record(session.existing_key(), replay.head.origin) as memory:
            if lost := _lost_history(replay, memory):
                raise _forked(lost)


def _lost_history(replay: Replay, memory: RevealRecord) -> Checkpoint | None:
    """A history on which this key has revealed, or may have, and which this ledger does not extend."""
    known, attempt = memory.known, memory.attempt
    if known is None:
        return None
    if attempt is not None and replay.extends(attempt):
        return None  # the interrupted reveal did reach this file
    if not replay.extends(known):
        return known
    # An interrupted reveal may have been read. Repeating it is safe if nobody has made a choice since.
    if attempt is not None and any(seq >= known.size for seq in _choices(replay.state)):
        return attempt
    return None


def _choices(state: State) -> list[int]:
    """The events that someone who knew the outcomes could have turned to their advantage."""
    seqs = [case.voided_at for case in state.cases.values()]
    seqs += [analysis.seq for analysis in state.analyses]
    for run in state.runs_on_splits():
        if run.mode == "blind":
            seqs += [run.started_at, run.nominated_at]
            seqs += run.predicted_at.values()
    return [seq for seq in seqs if seq is not None]


def _forked(lost: Checkpoint) -> RuleBroken:
    return RuleBroken(
        Code.HISTORY_FORKED,
        f"this key last revealed on a history of {lost.size} events that this file does not extend, "
        "so its outcomes may already have been read. Use that file. If it is really lost and this is "
        "a backup, give `ledger reveal` --restored REASON, which is recorded and reported.",
    )


def _override(tx: Transaction, lost: Checkpoint, reason: str | None) -> None:
    if not reason or not reason.strip():
        raise _forked(lost)
    tx.add(ev.Overridden(reason=reason, remembered=head_of(lost)))
