"""Sealing, revealing and correcting outcomes."""

import os
from collections import defaultdict
from dataclasses import astuple
from typing import Any

from ledger.core import events as ev
from ledger.core import values
from ledger.core.state import Case, Split, State
from ledger.errors import InputError, LedgerError, RuleBroken, count, some
from ledger.log.keys import Key
from ledger.log.memory import Memory, recall
from ledger.log.notes import Checkpoint
from ledger.log.sealing import Envelope
from ledger.workflow import runs
from ledger.workflow.inputs import Outcomes
from ledger.workflow.lookup import Scope
from ledger.workflow.replay import Replay
from ledger.workflow.result import Result, counting
from ledger.workflow.session import Session, Transaction, decoded, split_named
from ledger.workflow.site import Site

_SALT = 32
_LONGEST_NUMBER = 2.2250738585072014e-308
_NUMBER_WIDTH = 1 + len(values.opening_of(_LONGEST_NUMBER, "2000-01-01"))

_New = tuple[int, Case, bytes]  # row, case, opening


class _Vault:
    """Opens sealed outcomes with the custodian's key."""

    def __init__(self, key: Key, genesis: bytes) -> None:
        self._key, self._genesis = key, genesis
        self.envelopes: dict[str, Envelope] = {}

    def open(self, seal: ev.Sealed) -> tuple[bytes, bytes]:
        """The salt and the opening."""
        try:
            if seal.wrapped_key not in self.envelopes:
                self.envelopes[seal.wrapped_key] = Envelope.unwrap(self._key, self._genesis, seal.wrapped_key)
            secret = self.envelopes[seal.wrapped_key].open(seal.case, seal.ciphertext)
        except ValueError as error:
            raise RuleBroken("commitment-mismatch", f'the seal of "{seal.case}" does not open: {error}.') from None
        return secret[:_SALT], secret[_SALT:].rstrip(b"\0")


def seal(site: Site, rows: Outcomes, skip_sealed: bool) -> Result:
    with Session(site, Scope(cases=rows.ids, seals=True), detail=True) as session, session.transaction() as tx:
        return seal_in(tx, session.key, rows, skip_sealed)


def seal_in(tx: Transaction, key: Key, rows: Outcomes, skip_sealed: bool) -> Result:
    tx.require(ev.Sealed)
    state, result = tx.state, counting("sealed", "skipped", "unresolved")
    new: list[_New] = []
    again: list[_New] = []
    for row, case, (value, resolved_on) in rows.known(state, result, "outcome-replaced"):
        if value is None:
            result.counts["unresolved"] += 1
        elif any((value, resolved_on) == known[1:] for known in case.outcomes) or (case.sealed and skip_sealed):
            result.counts["skipped"] += 1
        else:
            (again if case.sealed else new).append((row, case, values.opening_of(value, resolved_on)))
    repeats = _repeats(state, key, again, set(rows.ids))
    result.counts["skipped"] += len(again)
    if new or not repeats:
        # In the order of declaration: a file sorted by outcome must not show through.
        new.sort(key=lambda item: item[1].seq)
        _seal_batch(tx, key, rows, ([] if repeats else again[:1]) + new)
    result.counts["sealed"] = len(new)
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'outcome')} already recorded.")
    return result


def _repeats(state: State, key: Key, again: list[_New], given: set[str]) -> bool:
    """Whether these rows repeat whole earlier batches.

    Comparing single rows would let anyone at the keyboard find an outcome by guessing it.
    """
    if not again:
        return True
    vault, seals = _Vault(key, state.genesis), {data.case: data for _, data in state.kept(ev.Sealed)}
    same = [not case.outcomes and vault.open(seals[case.id])[1] == opening for _, case, opening in again]
    present: dict[str, int] = defaultdict(int)
    for name in {case.id for _, case, _ in again} | {n for n in given & seals.keys() if state.cases[n].outcomes}:
        present[seals[name].wrapped_key] += 1
    return all(same) and all(present[wrapped] == box.size for wrapped, box in vault.envelopes.items())


def _seal_batch(tx: Transaction, key: Key, rows: Outcomes, batch: list[_New]) -> None:
    genesis = tx.state.genesis
    envelope = Envelope.new(key, genesis, len(batch))
    longest = max((len(opening) for _, case, opening in batch if case.spec.kind == "custom"), default=0)
    widths = {"binary": _NUMBER_WIDTH, "custom": max(1024, 1 << longest.bit_length())}
    for row, case, opening in tx.tracked("Sealing", batch, len(batch)):
        width = widths.get(case.spec.kind) or max(len(values.opening_of(o, "2000-01-01")) for o in case.spec.options)
        salt = os.urandom(_SALT)
        try:
            tx.add(
                ev.Sealed,
                case=case.id,
                commitment=values.commitment(genesis, case.id, salt, opening),
                wrapped_key=envelope.wrapped,
                ciphertext=envelope.seal(case.id, salt + opening.ljust(width, b"\0")),
            )
        except LedgerError as error:
            if case.sealed and not case.outcomes:
                error.message += (
                    " This file does not repeat its batch whole and unchanged, and sealed rows are not compared "
                    "one by one. Pass --skip-sealed to seal only the new ones."
                )
            raise error.at(rows.place(row, "outcome")) from None


def reveal(
    site: Site, rows: Outcomes | None, name: str | None, *, close_runs: bool, force: bool, restored: str | None
) -> Result:
    result = counting("revealed", "skipped", "differing", "unresolved", "closed_runs")
    with Session(site) as session, session.locked():
        replay = session.verified()
        state = replay.state
        with session.writing(state) as tx:
            tx.require(ev.Revealed)
            split = split_named(state, name)
            with recall(session.key, state.created.origin) as memory:
                forked = _forked(replay, memory)
                if forked:
                    _override(tx, forked, restored)
                openings = _openings(session, split, rows, result)
                if openings and split.role == "held-out" and not split.stints and not force:
                    raise RuleBroken(
                        "no-run",
                        f'split "{split.name}" has no run, and after a reveal none can be blind. '
                        "Run an agent first, or pass --force.",
                    )
                if close_runs:
                    result.counts["closed_runs"] = _close_runs(tx, split, [case for case, _, _ in openings])
                for case, opening, salt in tx.tracked("Revealing", openings, len(openings)):
                    tx.add(ev.Revealed, case=case.id, opening=opening.decode(), salt=salt and salt.hex())
                if openings or forked:
                    # Until an override is durable, the history that it gives up stays the known one.
                    memory.save(memory.known if forked and memory.known else replay.head, tx.log.head())
                    tx.log.commit()
                if openings or forked or memory.attempt:
                    memory.save(tx.log.head())
    result.details["split"] = split.name
    result.counts["revealed"] = len(openings)
    result.counts["skipped"] = sum(bool(case.outcomes) for case in split.cases) - len(openings)
    result.counts["unresolved"] = sum(case.outcome is None and not case.voided for case in split.cases)
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'outcome')} already revealed.")
    return result


def _openings(
    session: Session, split: Split, rows: Outcomes | None, result: Result
) -> list[tuple[Case, bytes, bytes | None]]:
    state = session.state
    vault = _Vault(session.key, state.genesis)
    found: dict[str, tuple[Case, bytes, bytes | None]] = {}
    sealed = sorted(case.sealed for case in split.cases if case.sealed and not case.outcomes)
    for _, event in decoded(session.store.events_at(sealed)):
        salt, opening = vault.open(event["data"])
        found[event["data"].case] = state.cases[event["data"].case], opening, salt
    if rows is None and not found and not split.first_reveal:
        raise InputError(f'split "{split.name}" has no sealed outcome. Give a file: `ledger reveal FILE`.')
    differing, elsewhere = [], 0
    for _, case, (value, resolved_on) in rows.known(state, result, "outcome-replaced") if rows else ():
        if case.split is not split:
            elsewhere += 1
        elif value is None:
            continue
        elif case.outcomes or case.id in found:
            record = (
                case.outcomes[-1][1:] if case.outcomes else astuple(values.read_opening(found[case.id][1].decode()))
            )
            if not _same(record, value, resolved_on):
                differing.append(case.id)
        else:
            found[case.id] = case, values.opening_of(value, resolved_on), None
    result.counts["differing"], result.cases["differing"] = len(differing), differing
    if differing:
        message = f"{count(len(differing), 'outcome')} in the file: {some(differing, 20)}"
        result.notes.append(f"Warning: the record stands, but differs from {message}. Use `ledger correct`.")
    if elsewhere:
        result.notes.append(f'Left {count(elsewhere, "row")} about other splits than "{split.name}" alone.')
    return list(found.values())


def _same(record: tuple[Any, str | None], value: Any, resolved_on: str | None) -> bool:
    """A row with no `resolved_on` does not dispute the recorded one."""
    return record[0] == value and resolved_on in (None, record[1])


def _close_runs(tx: Transaction, split: Split, cases: list[Case]) -> int:
    splits = {split} | {other for case in cases for other, unvoided in case.group.unvoided.items() if unvoided}
    stints = [s for s in tx.state.stints() if s.split in splits and s.mode == "blind" and not s.closed]
    for stint in stints:
        runs.close_in(tx, stint)
    return len(stints)


def _forked(replay: Replay, memory: Memory) -> Checkpoint | None:
    """The remembered history that this ledger does not extend, if any."""
    known, attempt = memory.known, memory.attempt
    if known is None or (attempt and replay.extends(attempt)):
        return None
    if not replay.extends(known):
        return known
    # An interrupted reveal may have been read. Repeating it is safe if nobody has made a choice since.
    return attempt if attempt and _last_choice(replay.state) >= known.size else None


def _last_choice(state: State) -> int:
    blind = [stint for stint in state.stints() if stint.mode == "blind"]
    answers = (seq for stint in blind for seq, _ in stint.answers.values())
    marks = (seq for stint in blind for seq in (stint.started, stint.nominated))
    return max((0, *answers, *marks, *(case.voided for case in state.cases.values())))


def _override(tx: Transaction, remembered: Checkpoint, reason: str | None) -> None:
    if not (reason and reason.strip()):
        raise RuleBroken(
            "history-forked",
            f"this key last revealed on a history of {remembered.size} events that this file does not extend, "
            "so its outcomes may already have been read. Use that file. If it is really lost and this is "
            "a backup, pass --restored REASON, which is recorded and reported.",
        )
    head = {"origin": remembered.origin, "size": remembered.size, "root": remembered.root.hex()}
    tx.add(ev.Overridden, reason=reason, remembered=head)


def correct(site: Site, rows: Outcomes, reason: str) -> Result:
    if not reason.strip():
        raise InputError("a correction needs a reason. Pass --reason TEXT.")
    result = counting("corrected", "withdrawn", "skipped", "unrevealed")
    result.cases = {"corrected": [], "withdrawn": []}
    scope = Scope(cases=rows.ids, every_case=bool(rows.edition_of))
    with Session(site, scope) as session, session.transaction() as tx:
        tx.require(ev.Corrected)
        wanted = list(rows.known(tx.state, result, "outcome-replaced"))
        if rows.edition_of:
            listed = set(rows.ids)
            dropped = (c for c in tx.state.cases.values() if c.id.startswith(rows.edition_of) and c.id not in listed)
            wanted += [(0, case, (None, None)) for case in dropped if case.outcomes]
        for row, case, (value, resolved_on) in wanted:
            if not case.outcomes and (value is None or rows.published):
                result.counts["unrevealed"] += value is not None
            elif case.outcomes and _same(case.outcomes[-1][1:], value, resolved_on):
                result.counts["skipped"] += 1
            else:
                day = resolved_on or (case.outcomes[-1].resolved_on if case.outcomes and value is not None else None)
                try:
                    tx.add(ev.Corrected, case=case.id, reason=reason, outcome=value, resolved_on=day)
                except LedgerError as error:
                    raise error.at(rows.place(row, "id")) from None
                result.cases["withdrawn" if value is None else "corrected"].append(case.id)
    result.counts |= {name: len(ids) for name, ids in result.cases.items()}
    if withdrawn := result.cases["withdrawn"]:
        result.notes.append(f"Withdrew the outcomes that the file no longer gives: {some(withdrawn)}.")
    if result.counts["unrevealed"]:
        result.notes.append(f"Use `ledger reveal FILE` for {count(result.counts['unrevealed'], 'new outcome')}.")
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'outcome')} that the record already has.")
    return result
