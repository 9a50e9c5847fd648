"""Rules for sealing, revealing and correcting outcomes.

1. An outcome is sealed at most once, and not after its reveal.
2. It is revealed at most once, and not while a blind run is open on its split, or on any split that has an unvoided
   case of its group.
3. The reveal of a sealed outcome matches its commitment. The reveal of one that was never sealed has no salt.
4. A reveal gives the case's whole group away, even if it breaks a rule.
5. Only a revealed outcome can be corrected or withdrawn. Its earlier values stay in the record.
6. A revealed or corrected outcome is valid for its kind of case.
"""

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


def blocking_runs(state: State, case: Case) -> list[RunOnSplit]:
    """Return the open blind runs that keep this case from being revealed (rule 2)."""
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
    if runs := blocking_runs(state, case):
        broken.append(Finding(Code.RUN_OPEN, f'blind {runs[0]} is open, so "{case.id}" cannot be revealed.'))

    # The opening is public now, even if it turns out below not to be a valid outcome.
    give_away(state, case.group, seq)
    if case.group.revealed_at is None:
        case.group.revealed_at = seq
    if case.is_custodians and case.group.custodians_revealed_at is None:
        case.group.custodians_revealed_at = seq
    if case.split.first_reveal_at is None:
        case.split.first_reveal_at = seq

    if not _matches_commitment(state, case, data):
        broken.append(Finding(Code.COMMITMENT_MISMATCH, f'the reveal of "{case.id}" does not open what was sealed.'))
    case.commitment = None  # to save memory

    try:
        opening = decode_opening(data.opening)
    except ValueError as error:
        raise RuleBroken(Code.INVALID_VALUE, f'the opening of "{case.id}": {explain(error)}') from None
    _require_valid(case, opening.outcome)
    _record(case, Outcome(seq, opening.outcome, opening.resolved_on))


def _matches_commitment(state: State, case: Case, data: ev.Revealed) -> bool:
    if case.commitment is None:
        return data.salt is None  # it was never sealed, and must not pretend to have been
    if data.salt is None:
        return False
    return commitment(state.genesis, case.id, bytes.fromhex(data.salt), data.opening.encode()) == case.commitment


def corrected(state: State, seq: int, data: ev.Corrected, broken: list[Finding]) -> None:
    case = require_case(state, data.case)
    if not case.outcomes:
        give_away(state, case.group, seq)  # it corrects nothing, but it does disclose an outcome
        raise RuleBroken(Code.OUTCOME_REPLACED, f'"{case.id}" has no revealed outcome to correct.')
    if data.outcome is not None:  # None withdraws the outcome
        _require_valid(case, data.outcome)
    _record(case, Outcome(seq, data.outcome, data.resolved_on))


def _require_valid(case: Case, outcome: object) -> None:
    if problem := case.kind.outcome_problem(case.spec, outcome):
        raise RuleBroken(Code.INVALID_VALUE, f'the outcome of "{case.id}": {problem}.')


def _record(case: Case, outcome: Outcome) -> None:
    case.outcomes += (outcome,)
    case.outcome = outcome.value
    case.split.changed_at = outcome.seq


def overridden(state: State, seq: int, data: ev.Overridden, broken: list[Finding]) -> None:
    """Record an override. It breaks no rule, but it draws a warning and leaves `custody` unproved."""
    state.overrides[seq] = data
