"""Rules for sealing, revealing and correcting outcomes."""

from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.commitments import commitment
from ledger.kernel.decoding import decode_opening, explain
from ledger.kernel.errors import Finding, RuleBroken
from ledger.kernel.rules.cases import give_away, require_case
from ledger.kernel.state import Case, Outcome, RunOnSplit, State


def sealed(state: State, seq: int, data: ev.Sealed, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    if case.outcomes:
        raise RuleBroken(Code.OUTCOME_REPLACED, f'the outcome of "{case.id}" was revealed at event {case.revealed_at}.')
    if case.sealed_at is not None:
        raise RuleBroken(Code.OUTCOME_REPLACED, f'the outcome of "{case.id}" was sealed at event {case.sealed_at}.')
    case.sealed_at = seq
    case.commitment = data.commitment
    if case.is_voided_without_custodian:
        case.split.changed_at = seq  # the void may now count as late, which changes the worst case


def runs_in_the_way(state: State, case: Case) -> list[RunOnSplit]:
    """The open blind runs on the case's split, or on any split with an unvoided case of its group."""
    runs: list[RunOnSplit] = []
    for name, unvoided in case.group.unvoided_counts.items():
        split = state.splits[name]
        if split.open_blind_count > 0 and (unvoided > 0 or split is case.split):
            runs += split.open_blind_runs()
    return runs


def revealed(state: State, seq: int, data: ev.Revealed, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    if case.outcomes:
        raise RuleBroken(Code.OUTCOME_REPLACED, f'"{case.id}" was revealed at event {case.revealed_at}.')
    if runs := runs_in_the_way(state, case):
        broken.append(Finding(Code.RUN_OPEN, f'blind {runs[0]} is open, so "{case.id}" cannot be revealed.'))

    # The text is public now, even if it turns out below to be no valid outcome.
    give_away(state, case.group, seq)
    if case.group.revealed_at is None:
        case.group.revealed_at = seq
    if case.is_custodians and case.group.custodians_revealed_at is None:
        case.group.custodians_revealed_at = seq
    if case.split.first_reveal_at is None:
        case.split.first_reveal_at = seq

    if not _opens_its_seal(state, case, data):
        broken.append(Finding(Code.COMMITMENT_MISMATCH, f'the reveal of "{case.id}" does not open what was sealed.'))
    case.commitment = None  # to save memory

    try:
        opening = decode_opening(data.opening)
    except ValueError as error:
        raise RuleBroken(Code.INVALID_VALUE, f'the opening of "{case.id}": {explain(error)}') from None
    _require_fitting(case, opening.outcome)
    _record(case, Outcome(seq, opening.outcome, opening.resolved_on))


def _opens_its_seal(state: State, case: Case, data: ev.Revealed) -> bool:
    if case.commitment is None:
        return data.salt is None  # it was never sealed, and must not pretend to have been
    if data.salt is None:
        return False
    return commitment(state.genesis, case.id, bytes.fromhex(data.salt), data.opening.encode()) == case.commitment


def corrected(state: State, seq: int, data: ev.Corrected, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    if not case.outcomes:
        give_away(state, case.group, seq)  # it is no correction, but it does show an outcome
        raise RuleBroken(Code.OUTCOME_REPLACED, f'"{case.id}" has no revealed outcome to correct.')
    if data.outcome is not None:  # None withdraws the outcome
        _require_fitting(case, data.outcome)
    _record(case, Outcome(seq, data.outcome, data.resolved_on))


def _require_fitting(case: Case, outcome: object) -> None:
    if problem := case.kind.outcome_problem(case.spec, outcome):
        raise RuleBroken(Code.INVALID_VALUE, f'the outcome of "{case.id}": {problem}.')


def _record(case: Case, outcome: Outcome) -> None:
    case.outcomes += (outcome,)
    case.outcome = outcome.value
    case.split.changed_at = outcome.seq


def overridden(state: State, seq: int, data: ev.Overridden, broken: list[Finding]) -> None:
    """It breaks no rule. It draws a warning, and leaves `custody` unproved."""
    state.overrides[seq] = data
