"""Sealing outcomes, and opening seals with the custodian's key."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.files.outcomes import GivenOutcome, Outcomes, read_outcomes
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.commitments import commitment, opening_of
from ledger.kernel.errors import LedgerError, RuleBroken
from ledger.kernel.state import Case, State
from ledger.kernel.text import count, some
from ledger.results import Notes, Result, zero_counts
from ledger.scoring.kinds import Kind
from ledger.settings.study import SealSettings
from ledger.store.case_ids import focus_on_questions
from ledger.store.index import Scope
from ledger.store.keys import Key
from ledger.store.sealing import Envelope
from ledger.store.session import Session
from ledger.store.transaction import Transaction
from ledger.store.workspace import Workspace


@dataclass
class Unresolved:
    """The cases for which a file has a row, but no outcome."""

    empty: list[str] = field(default_factory=list)
    annulled: list[str] = field(default_factory=list)

    def add(self, case: Case, given: GivenOutcome) -> None:
        if given.is_annulled:
            self.annulled.append(case.id)
        else:
            self.empty.append(case.id)

    def report(self, counts: dict[str, int], cases: dict[str, list[str]], notes: Notes) -> None:
        if self.empty:
            cases["empty"] = self.empty
            notes.info(f"The outcome is empty, and so unresolved, for {_named(self.empty)}.")
        if self.annulled:
            cases["annulled"] = self.annulled
            counts["annulled"] = len(self.annulled)
            notes.info(f"The outcome is annulled, and so unresolved, for {_named(self.annulled)}.")


def _named(ids: list[str]) -> str:
    return f"{count(len(ids), 'case')}: {some(ids, 10)}"


_SALT_SIZE = 32


class Unsealed(NamedTuple):
    salt: bytes
    opening: bytes


class SealResult(NamedTuple):
    counts: dict[str, int]
    unresolved: Unresolved


class _RowToSeal(NamedTuple):
    row: int
    case: Case
    opening: bytes


class SealOpener:
    def __init__(self, key: Key, genesis: bytes) -> None:
        self._key = key
        self._genesis = genesis
        self.envelopes: dict[str, Envelope] = {}  # of the batches met so far, by their wrapped keys

    def open(self, seal: ev.Sealed) -> Unsealed:
        try:
            if seal.wrapped_key not in self.envelopes:
                self.envelopes[seal.wrapped_key] = Envelope.unwrap(self._key, self._genesis, seal.wrapped_key)
            secret = self.envelopes[seal.wrapped_key].open(seal.case, seal.ciphertext)
        except ValueError as error:
            raise RuleBroken(Code.COMMITMENT_MISMATCH, f'the seal of "{seal.case}" does not open: {error}.') from None
        return Unsealed(salt=secret[:_SALT_SIZE], opening=secret[_SALT_SIZE:].rstrip(b"\0"))


def seal(workspace: Workspace, settings: SealSettings) -> Result:
    rows = read_outcomes(settings.outcomes, settings.reading, workspace)
    with (
        Session(workspace, detail=True) as session,
        session.locked(),
        session.writing(focus_on_questions(session, Scope(cases=rows.ids, seals=True))) as tx,
    ):
        counts, unresolved = seal_rows(session, tx, rows, settings.skip_sealed)
    named: dict[str, list[str]] = {}
    unresolved.report(counts, named, session.notes)
    return Result(counts, named, notes=session.notes.texts())


def seal_rows(session: Session, tx: Transaction, rows: Outcomes, skip_sealed: bool) -> SealResult:
    """In a session with detail, and with these cases' seals in its scope."""
    if not session.workspace.is_rehearsal:  # where any key may find that all are revealed already
        tx.require(ev.Sealed)
    counts = zero_counts("sealed", "skipped", "unresolved")
    new: list[_RowToSeal] = []
    again: list[_RowToSeal] = []  # their cases are sealed already
    ids_in_file = set()
    unresolved = Unresolved()
    annulled_since = []
    for row, case, given in rows.of_known_cases(session, counts):
        ids_in_file.add(case.id)
        if given.value is None:
            counts["unresolved"] += 1
            if not case.is_still_sealed and case.outcome is None:
                unresolved.add(case, given)
            elif given.is_annulled:
                annulled_since.append(case.id)
        elif _was_revealed_as(case, given) or (case.was_sealed and skip_sealed):
            counts["skipped"] += 1
        elif case.was_sealed:
            again.append(_RowToSeal(row, case, opening_of(given.value, given.resolved_on)))
        else:
            new.append(_RowToSeal(row, case, opening_of(given.value, given.resolved_on)))

    if again:
        tx.require(ev.Sealed)  # only that key can open the seals
    if again and not _repeat_whole_batches(tx.state, session.key, again, ids_in_file):
        # The rules refuse this. It is the first such row, whichever one differs, so that the error tells nothing.
        _seal_batch(session, tx, rows, again[:1])
    if new:
        # In the order of declaration: a file that is sorted by outcome must not show through.
        _seal_batch(session, tx, rows, sorted(new, key=lambda each: each.case.declared_at))
    counts["sealed"] = len(new)
    counts["skipped"] += len(again)
    if counts["skipped"]:
        session.notes.info(f"Skipped {count(counts['skipped'], 'outcome')} already recorded.")
    if annulled_since:
        session.notes.warn(
            f"the record stands, but the file annuls {count(len(annulled_since), 'case')} with an outcome: "
            f"{some(annulled_since, 20)}. After the reveal, `ledger correct` withdraws them."
        )
    return SealResult(counts, unresolved)


def _was_revealed_as(case: Case, given: GivenOutcome) -> bool:
    return any(known.value == given.value and known.resolved_on == given.resolved_on for known in case.outcomes)


def _repeat_whole_batches(state: State, key: Key, again: list[_RowToSeal], ids_in_file: set[str]) -> bool:
    """Whether these rows repeat earlier batches, each whole and unchanged.

    Comparing single rows would let anyone at the keyboard find an outcome by guessing it.
    """
    opener = SealOpener(key, state.genesis)
    seals = {seal.case: seal for _, seal in state.kept(ev.Sealed)}
    unchanged = [not case.is_revealed and opener.open(seals[case.id]).opening == opening for _, case, opening in again]
    # A batch is also whole if the file has the rest of it among the cases that have since been revealed.
    present = {each.case.id for each in again}
    present |= {name for name in ids_in_file & seals.keys() if state.cases[name].is_revealed}
    present_of_batch = Counter(seals[name].wrapped_key for name in present)
    whole = [present_of_batch[wrapped] == envelope.size for wrapped, envelope in opener.envelopes.items()]
    return all(unchanged) and all(whole)


def _seal_batch(session: Session, tx: Transaction, rows: Outcomes, batch: list[_RowToSeal]) -> None:
    genesis = tx.state.genesis
    envelope = Envelope.new(session.key, genesis, len(batch))
    longest: dict[Kind, int] = {}
    for _, case, opening in batch:
        longest[case.kind] = max(longest.get(case.kind, 0), len(opening))
    for row, case, opening in session.workspace.tracked("Sealing", batch, len(batch)):
        salt = os.urandom(_SALT_SIZE)
        padded = opening.ljust(case.kind.seal_width(case.spec, longest[case.kind]), b"\0")
        sealed = ev.Sealed(
            case=case.id,
            commitment=commitment(genesis, case.id, salt, opening),
            wrapped_key=envelope.wrapped,
            ciphertext=envelope.seal(case.id, salt + padded),
        )
        try:
            tx.add(sealed)
        except LedgerError as error:
            if case.is_still_sealed:
                error.message += (
                    " This file does not repeat its batch whole and unchanged, and sealed rows are not compared "
                    "one by one. Pass --skip-sealed to seal only the new ones."
                )
            raise error.at(rows.table.place(row, "outcome")) from None
