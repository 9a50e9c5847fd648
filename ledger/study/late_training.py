"""What `declare` and `reveal` say of `late-training-outcome`, so that it is known while it can still be avoided.

Before a reveal they go by the schedule alone. A sealed `resolved_on` is part of the outcome, and must not show through.
"""

from collections.abc import Collection

from ledger.checks.hindsight import late_training
from ledger.kernel.state import Case, State, is_known_after
from ledger.kernel.text import count, some
from ledger.results import Notes

_WHY = "Tuning on later outcomes lets hindsight into the test, so held-out scores get the warning late-training-outcome"
_VOID = "Void them before any run starts, with `ledger void CASE... --reason TEXT`."


def warn_after_declaring(state: State, unwritten: Collection[str], notes: Notes) -> list[str]:
    """Warn of the late cases that are still to be revealed, and return their ids.

    The state must have every case. `unwritten` has the ids of those that only a dry run has added to it.
    """
    late = late_training(state, state.cases.values())
    if late is None:
        return []
    cases = [case for case in late.cases if not case.is_revealed and not case.is_voided]
    if cases:
        advice = _advice(state, cases, late.cutoff, unwritten)
        notes.warn(f"{_scheduled_after(cases, late.cutoff)} {_WHY} once these are revealed. {advice}")
    return [case.id for case in cases]


def warn_before_revealing(state: State, to_reveal: Collection[str], notes: Notes) -> set[str]:
    """Announce the late cases among those with these ids, and return their ids."""
    late = late_training(state, state.cases.values())
    if late is None:
        return set()
    cases = [case for case in late.cases if case.id in to_reveal]
    if cases:
        notes.warn(f"{_scheduled_after(cases, late.cutoff)} This command reveals them. {_WHY}.")
        notes.announce()
    return {case.id for case in cases}


def warn_after_revealing(state: State, revealed: Collection[str], announced: set[str], notes: Notes) -> list[str]:
    """Return the ids of the late cases among those just revealed. Warn of any that the schedule did not foretell."""
    late = late_training(state, state.cases.values())
    if late is None:
        return []
    ids = [case.id for case in late.cases if case.id in revealed]
    if overdue := [name for name in ids if name not in announced]:
        message = (
            f"{count(len(overdue), 'case')} resolved after the first held-out cutoff, {late.cutoff}, "
            f"though not scheduled to: {some(overdue, 20)}. {_WHY}."
        )
        notes.warn(message if state.runs_on_splits() else f"{message} {_VOID}")
    return ids


def _scheduled_after(cases: list[Case], cutoff: str) -> str:
    splits = some(dict.fromkeys(case.split.name for case in cases), 3)
    verb = "is" if len(cases) == 1 else "are"
    return f"{count(len(cases), 'case')} in {splits} {verb} scheduled after the first held-out cutoff, {cutoff}."


def _advice(state: State, cases: list[Case], cutoff: str, unwritten: Collection[str]) -> str:
    """Return only the steps that can still keep these cases from drawing the warning."""
    are_dated = all(is_known_after(case.spec, cutoff) for case in cases)  # else --due-by would leave some in
    # --due-by would leave out the held-out cases of the same file as well.
    adds_held_out = any(state.cases[name].split.role == "held-out" for name in unwritten)
    if are_dated and not adds_held_out and all(case.id in unwritten for case in cases):
        return f"To leave them out, pass --due-by {cutoff}."
    advice = "A run has started, so a void no longer helps: leave them unrevealed." if state.runs_on_splits() else _VOID
    advice += " With --json, this command lists them under cases.late_training."
    if are_dated:
        advice += f" Or, in a new ledger, declare the train and dev cases on their own with --due-by {cutoff}."
    return advice
