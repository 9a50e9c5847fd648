"""Handing a run's memory from case to case.

A case starts from what the answered case before it left, in cutoff order. So a failed attempt leaves nothing behind,
and a retry never gets what a later case wrote. The first case of a split starts from the run's other splits.

Notes of splits that overlap in time are not merged, and a new version of a run starts with none. Outside the sandbox,
nothing keeps an agent from writing notes elsewhere, and the folder's path differs from case to case.
"""

import threading
from collections import OrderedDict
from dataclasses import replace

from ledger.agents.base import Attempt, Failure, Success
from ledger.agents.briefs import cutoff_order, in_cutoff_order
from ledger.agents.memory import CaseMemory, Files, require_a_tree, with_changes
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unverified
from ledger.kernel.state import Case, RunOnSplit, State
from ledger.runner.recording import as_failure
from ledger.secrets.redaction import Redactor
from ledger.store.session import Session

_STATES_KEPT = 8  # enough for the cases that a reproduction runs at once


class RecordedMemory:
    """Rebuilds a run's states from their recorded changes. Threads can share it."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._recent: OrderedDict[str, Files] = OrderedDict()  # by case
        self._lock = threading.Lock()

    def left_by(self, state: State, case: str | None) -> Files:
        """Return the memory as a case left it, or an empty one for None. Raise ValueError for a bad record."""
        if case is None:
            return {}
        steps = state.runs[self._run].memory
        with self._lock:
            blobs: list[str | None] = []
            earlier: str | None = case
            while earlier is not None and earlier not in self._recent:
                if earlier not in steps or len(blobs) > len(steps):
                    raise ValueError(f'it does not lead back from "{case}" to an empty folder')
                blobs.append(steps[earlier].changes)
                earlier = steps[earlier].start
            files = {} if earlier is None else self._recent[earlier]
            for blob in filter(None, reversed(blobs)):
                files = with_changes(files, state.blob(blob))
            require_a_tree(files)
            self._recent[case] = files
            if len(self._recent) > _STATES_KEPT:
                self._recent.popitem(last=False)
            return files


class RunMemory:
    """The memory of a run on one split. The session must have the run's answers on all its splits."""

    def __init__(self, session: Session, run: RunOnSplit) -> None:
        self._session = session
        self._run = run.name
        self._recorded = RecordedMemory(run.name)
        self._cases = in_cutoff_order(run.split.cases)
        self._places = {case.id: place for place, case in enumerate(self._cases)}

    def start_of(self, case: Case) -> tuple[str | None, CaseMemory]:
        """Return the case whose memory this one starts from, and that memory. Every earlier attempt must be saved."""
        state = self._session.state
        start = self._predecessor(state, case)
        try:
            return start, CaseMemory(self._recorded.left_by(state, start))
        except ValueError as error:
            message = f'the memory of run "{self._run}" cannot be read: {error!s:.200}. Use a new run name.'
            raise Unverified(Code.BLOB_MISMATCH, message) from None

    def _predecessor(self, state: State, case: Case) -> str | None:
        answered = state.runs[self._run].memory
        for place in reversed(range(self._places[case.id])):
            if self._cases[place].id in answered:
                return self._cases[place].id
        elsewhere = [state.cases[name] for name in answered if name not in self._places]
        earlier = [other for other in elsewhere if other.spec.cutoff <= case.spec.cutoff]
        return max(earlier, key=cutoff_order).id if earlier else None


def with_memory(attempt: Attempt, start: str | None, memory: CaseMemory, redactor: Redactor) -> Attempt:
    """Add to an answer what it did to the memory. If that cannot be kept, the case has failed."""
    if not isinstance(attempt, Success):
        return attempt
    problem = memory.problem
    for path in memory.changed() if problem is None else ():
        # Redacting it would hand the next case something else than this one left.
        if redactor.has_secret(f"{path} {memory.after.get(path, b'').decode(errors='replace')}"):
            problem = f"{path!r:.200} holds a secret"
    if problem is not None:
        return as_failure(attempt, Failure("invalid", f"its memory cannot be kept: {problem}", secrets=attempt.secrets))
    return replace(attempt, prediction=replace(attempt.prediction, memory_from=start, memory=memory.changes()))
