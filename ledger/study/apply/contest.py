"""The runs of a contest's entries, and their deadline.

Whatever stops one entry, the others still run. An entry that has answered nothing stays open until the reveal, which
closes it. So until then its file can be replaced, and a slip in the referee's own settings can be put right.
"""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ledger.kernel.codes import Code
from ledger.kernel.errors import LedgerError, RuleBroken
from ledger.kernel.fields import ENTRY_KIND
from ledger.kernel.state import RunOnSplit, Split, State
from ledger.runner.recording import has_failed_by_itself
from ledger.settings.runs import CloseSettings
from ledger.store.index import Scope
from ledger.store.locks import scratch_folder
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.study.apply.runs import AgentStep
from ledger.study.apply.steps import StepReport, state_of
from ledger.study.run import PreparedRun, close


class EntryStep(AgentStep):
    _recorded: bytes | None = None  # its bundle, if it goes on from the ledger's copy

    def rehearse(self, copy: Workspace) -> StepReport | None:
        try:
            would = super().rehearse(copy)
        except RuleBroken as error:
            if error.code == Code.LATE_PREDICTION:
                self._context.notes.warn(f'the entry "{self.name}" is passed over, since it came after the reveal.')
            elif error.code != Code.RUN_CHANGED:
                raise
            elif self._recorded is None and self._go_back_to_the_record(copy):
                return self.rehearse(copy)
            else:
                self._context.notes.warn(self.place.reworded(error.message))
                if self._splits_left(state_of(copy)):  # which it would miss for good, so the reveal waits
                    self._context.errors_of_entries.append((self.place, error))
            self.is_finished = True
            return None
        if self._recorded is not None:
            self._context.notes.warn(
                f'the entry "{self.name}" cannot change once it has answered, so it goes on as it began. '
                "Under another name, a new file is a new entry."
            )
        return would

    def _go_back_to_the_record(self, copy: Workspace) -> bool:
        """Take its file and its settings from the ledger. Return False if it has answered nothing.

        One that has called a model keeps the table's limits, and is refused if they have changed. Otherwise it could
        go on with a model that the others are denied.
        """
        with Session(copy, writable=False) as session:
            name = self._runs.versions[self.name]
            state = session.focus(Scope(splits=list(session.state.runs[name].splits), runs=[name]))
            run = state.runs[name]
            if run.stored is None or not run.agent.is_entry or not any(part.predictions for part in run.held_out()):
                return False
            self._recorded = state.blob(run.stored)
        self._settings = replace(self._settings, knowledge_cutoff=run.agent.knowledge_cutoff)
        if not any(part.names_a_model for part in run.splits.values()):
            self._settings = replace(self._settings, allow_model=run.agent.allowed_models)
        return True

    @contextmanager
    def _prepared(self, workspace: Workspace, *, dry_run: bool) -> Iterator[PreparedRun]:
        with ExitStack() as stack:
            if self._recorded is not None:
                file = stack.enter_context(scratch_folder()) / "recorded.bundle"
                file.write_bytes(self._recorded)
                self._settings = replace(self._settings, agent=f"{ENTRY_KIND}:{file}")
            yield stack.enter_context(super()._prepared(workspace, dry_run=dry_run))

    def _advice_on_a_new_name(self, state: State, *, is_model: bool) -> str:
        return " For that, rename the entry's file."

    def _warn_before_it_runs(self, copy: Workspace, prepared: PreparedRun) -> None:
        if (defect := prepared.agent.defect) is not None:
            self._context.notes.warn(f'"{self.name}" cannot start, so its cases fail: {defect.message:.800}')

    def carry_out(self, workspace: Workspace) -> StepReport | None:
        try:
            return super().carry_out(workspace)
        except LedgerError as error:
            self._context.notes.warn(f'the entry "{self.name}" was stopped: {self.place.reworded(error.message)}')
            error.message += (
                f" The other entries went on. To end this one, use `ledger close {shlex.quote(self.name)}`."
            )
            self._context.errors_of_entries.append((self.place, error))
            return None

    def is_done_but_for(self, waiting: list[RunOnSplit], state: State) -> bool:
        closing = [run.split.name for run in waiting if run.name == self._runs.versions[self.name]]
        return self.is_finished or all(split in closing for split in self._splits_left(state))

    def _splits_left(self, state: State) -> list[str]:
        """Return its splits that are not yet revealed, and on which it is not closed."""
        left = []
        for name in self.splits:
            run = state.run_on(self._runs.versions[self.name], name)
            if state.splits[name].first_reveal_at is None and (run is None or not run.is_closed):
                left.append(name)
        return left


def entries_that_only_wait(workspace: Workspace, held_out: list[Split]) -> list[RunOnSplit]:
    """Return the open held-out entries that have failed every case by themselves."""
    splits = [split for split in held_out if _entries(split) and split.first_reveal_at is None]
    if not splits:
        return []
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
