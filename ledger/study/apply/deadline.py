"""A contest's deadline. An entry that has answered nothing stays open until the reveal, which closes it.

So until then its file can be replaced, and a slip in the referee's own settings can be put right.
"""

from ledger.kernel.codes import Code
from ledger.kernel.errors import RuleBroken
from ledger.kernel.state import RunOnSplit, Split
from ledger.runner.recording import has_failed_by_itself
from ledger.settings.runs import CloseSettings
from ledger.store.index import Scope
from ledger.store.workspace import Workspace
from ledger.study.apply.steps import state_of
from ledger.study.run import close


def entries_that_only_wait(workspace: Workspace) -> list[RunOnSplit]:
    """Return the open held-out entries that have failed every case by themselves."""
    splits = [split for split in state_of(workspace).held_out() if _entries(split) and split.first_reveal_at is None]
    names = {run.name for split in splits for run in _entries(split)}
    state = state_of(workspace, Scope(splits=[split.name for split in splits], runs=names))
    entries = [run for split in splits for run in _entries(state.splits[split.name])]
    silent = [run for run in entries if not run.is_closed and not run.predictions]
    return [run for run in silent if all(has_failed_by_itself(run, case) for case in run.unanswered())]


def close_entries(workspace: Workspace, waiting: list[RunOnSplit]) -> None:
    for split in {run.split for run in waiting}:
        _require_a_working_contest(split)
    for run in waiting:
        close(workspace, CloseSettings(run.name, split=run.split.name))


def _require_a_working_contest(split: Split) -> None:
    """Refuse the reveal if the entries fail in a way that points at the referee's settings."""
    entries = _entries(split)
    if not any(run.predictions for run in entries):
        sign, suspect = "no entry has answered a case", "`timeout` and the other limits"
    elif any("rejected" in run.causes.values() for run in entries) and not any(run.names_a_model for run in entries):
        sign, suspect = "every entry that called a model was refused", "`allow-model`"
    else:
        return
    raise RuleBroken(
        Code.RUN_OPEN,
        f'on "{split.name}", {sign}, so nothing held out is revealed. Check {suspect}, and repeat the command. '
        "If the entries are at fault, add --close-runs.",
    )


def _entries(split: Split) -> list[RunOnSplit]:
    return [run for run in split.blind_runs() if run.agent.is_entry and not run.is_abandoned]
