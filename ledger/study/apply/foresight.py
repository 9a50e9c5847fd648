"""Warning of a verdict that is bound to fail, before its runs are paid for and its outcomes are revealed."""

from ledger.kernel.text import some
from ledger.results import Notes
from ledger.scoring import baselines
from ledger.store.workspace import Workspace, today
from ledger.study.apply.steps import held_out_state
from ledger.verdict.counting import is_due
from ledger.verdict.policy import MAX_MISSING


def warn_of_a_failing_verdict(copy: Workspace, file: str, notes: Notes) -> None:
    unrevealed = [split for split in held_out_state(copy).held_out() if split.first_reveal_at is None]
    for split in unrevealed:
        own = [run for run in split.blind_runs() if not baselines.is_baseline(run) and not run.agent.is_entry]
        runs = [run.name for run in own if not run.is_abandoned]
        if len(runs) > 1 and split.primary is None and split.analysis is None:
            notes.warn(
                f'{some(runs)} run on "{split.name}", and none is primary, so no score there can pass the verdict. '
                f'Before the reveal, add [primary] and run = "NAME" to {file}.'
            )
            break

    sealed = [split for split in unrevealed if split.has_a_seal()]
    cases = [case for split in sealed for case in split.selected(split.analysis.where if split.analysis else {})]
    day = today()
    due = [case for case in cases if is_due(case, day) and not case.is_voided]
    missing = len([case for case in due if not case.was_sealed])
    if missing > MAX_MISSING * len(due):
        notes.warn(
            f"{missing:,} of the {len(due):,} held-out cases that are due have no outcome, and the verdict fails above "
            f"{MAX_MISSING:.0%}. Add the outcomes before the reveal. If they were collected on an earlier day, "
            "declare the cases with `due-by` set to that day. `ledger apply --dry-run` tries that for free."
        )
    notes.announce()
