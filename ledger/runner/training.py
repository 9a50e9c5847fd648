"""A training run: briefs and rewards from the revealed train splits, and from nothing else."""

import os
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, Self

from ledger.agents.briefs import Brief, brief_of, in_cutoff_order
from ledger.agents.predictions import checked_prediction
from ledger.evidence.lookups import LookupRecorder
from ledger.evidence.sets import require_known_set
from ledger.evidence.source import ConfiguredSource
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken, finding_of
from ledger.kernel.rules.scores import require_trainable
from ledger.kernel.state import Case, State
from ledger.runner import recording
from ledger.runner.lookups import RunLookups
from ledger.runner.recording import RunRequest, why_it_cannot_be_public
from ledger.scoring import scores
from ledger.scoring.metrics import Scorers
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor
from ledger.stopping import Stop
from ledger.store import advice
from ledger.store.index import Scope
from ledger.store.locks import TrainingLock
from ledger.store.session import Session
from ledger.store.workspace import Workspace

_NEEDS_SCORER = "these cases have a custom metric. Pass its function in `scorers`."


class Training:
    """An open training run, made by `Ledger.train`.

    Threads may share it, and so may processes, by fork or by pickle. Several processes may also each open the same run.
    It closes when the last of them leaves its `with` block without an exception, and can be resumed until then.
    """

    def __init__(
        self,
        workspace: Workspace,
        request: RunRequest,
        scorers: Scorers,
        source: ConfiguredSource | None,
        max_lookups: int | None,
    ) -> None:
        self._workspace = workspace
        self._request = request
        self._scorers = scorers
        self._source = source
        self._max_lookups = max_lookups
        self._sessions: dict[int, Session] = {}  # by process
        self._owner: int | None = os.getpid()  # the process that may close the run
        self._splits: list[str] = []
        session = self._session()
        try:
            splits = session.state.splits.values()
            self._splits = [
                split.name for split in splits if split.role == "train" and split.first_reveal_at is not None
            ]
            self._lock = TrainingLock(workspace.path, request.name)
            try:
                self._start(session)
            except BaseException:
                self._lock.release()  # a caller may keep the exception, and this object with it
                raise
        except BaseException:
            session.store.close()
            raise

    @property
    def name(self) -> str:
        return self._request.name

    def _start(self, session: Session) -> None:
        if not self._splits:
            raise InputError("no train split has a revealed outcome. Declare a train split, and reveal that one.")
        state = session.focus(self._scope())
        kinds = {case.kind for case in self._cases(state)}
        if self._request.agent.reward is None and any(state.metric(kind).function is None for kind in kinds):
            raise InputError(_NEEDS_SCORER)
        with session.transaction() as tx:
            if self.name not in tx.state.runs:
                require_known_set(session.store, self._request.evidence)
            for name in self._splits:
                split = tx.state.splits[name]
                is_resumed = self.name in split.runs
                run = recording.begin(tx, self._request, split, "training")
                if is_resumed:
                    recording.resume(tx, self._request, name)
        self._request = replace(self._request, agent=run.agent)
        if self._source:
            self._source.name_as_pinned(run.agent)

    def _scope(self) -> Scope:
        return Scope(splits=self._splits, evidence=True)

    def _session(self) -> Session:
        """Return this process's own session, since a connection must not cross a fork."""
        process = os.getpid()
        if process not in self._sessions:
            session = Session(self._workspace, self._scope(), detail=True, scorers=self._scorers)
            if self._sessions.setdefault(process, session) is not session:  # another thread was quicker
                session.store.close()
        return self._sessions[process]

    def __getstate__(self) -> dict[str, Any]:
        """A copy can brief and reward. It has no connections and no source, and does not close the run."""
        workspace = Workspace(self._workspace.path, self._workspace.key_path)
        return vars(self) | {
            "_workspace": workspace,
            "_sessions": {},
            "_lock": None,
            "_owner": None,
            "_source": None,
        }

    def _cases(self, state: State) -> list[Case]:
        """Return the cases that can be rewarded."""
        cases = [case for name in self._splits for case in state.splits[name].cases]
        return [case for case in cases if case.outcome is not None and not case.is_voided]

    def _trainable(self, state: State, name: str) -> Case:
        if name not in state.cases or state.cases[name].split.name not in self._splits:
            raise RuleBroken(Code.UNKNOWN_CASE, f'"{name}" is not a case of a revealed train split.', [name])
        try:
            return require_trainable(state, self.name, name)
        except RuleBroken as error:
            raise advice.refusal(finding_of(error), ev.Rewarded) from None

    def briefs(self, case_ids: Sequence[str] | None = None) -> Iterator[Brief]:
        """Return the briefs of the named cases, or of every case that can be rewarded, in cutoff order."""
        session = self._session()
        state = session.refresh()
        if case_ids is None:
            case_ids = [case.id for case in in_cutoff_order(self._cases(state))]
        # The cases are checked here and not in the generator, so that a wrong id raises at the call.
        return self._briefs(session, [self._trainable(state, str(name)) for name in case_ids])

    def _briefs(self, session: Session, cases: list[Case]) -> Iterator[Brief]:
        evidence = self._request.evidence
        lookups = None
        if self._source and evidence:
            recorder = LookupRecorder(session, self._source, evidence)
            lookups = RunLookups(recorder, self.name, self._max_lookups, Stop(), {}, can_resume=False)
        for case in cases:
            brief = brief_of(session.store, case, case.split.runs[self.name].briefed(case))
            yield lookups.attach(brief) if lookups else brief

    def reward(self, case_ids: Sequence[str], predictions: Sequence[Any]) -> list[float]:
        """Commit the predictions, and only then return their rewards. A malformed one gets the worst reward."""
        if not _is_list(case_ids) or not _is_list(predictions) or len(case_ids) != len(predictions):
            raise InputError("reward takes a list of case ids, and a list with one prediction for each.")
        if len(case_ids) == 0:  # an array has no truth value
            return []
        with self._session().transaction() as tx:
            cases = [self._trainable(tx.state, str(name)) for name in case_ids]
            redactor = Redactor(detection.within_reach() if any(case.kind.is_free_form for case in cases) else {})
            answers = [_well_formed(case, answer, redactor) for case, answer in zip(cases, predictions, strict=True)]
            rewards = scores.rewards(tx.state, self._request.agent.reward, cases, answers)
            if rewards is None:
                raise InputError(_NEEDS_SCORER)
            batch = ev.Batch(cases=[case.id for case in cases], predictions=answers, rewards=rewards)
            tx.add(ev.Rewarded(run=self.name, batch=tx.blob(jsontext.dumps(batch))))
        return rewards

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with self._session() as session:
            del self._sessions[os.getpid()]
            if self._owner != os.getpid():
                return
            if self._source:
                self._source.source.close()
            if kind is None:
                self._close_if_last(session)
            else:
                self._lock.release()

    def _close_if_last(self, session: Session) -> None:
        # Under the write lock, processes leave one at a time.
        with session.transaction() as tx:
            try:
                if self._lock.is_last():
                    for run in tx.state.runs[self.name].splits.values():
                        if not run.is_closed:
                            recording.close(tx, run)
            finally:
                self._lock.release()


def _is_list(value: object) -> bool:
    """Whether the value can serve as a list, as a tuple, an array or a series can."""
    return isinstance(value, Sized) and not isinstance(value, str | Mapping | set)


def _well_formed(case: Case, answer: Any, redactor: Redactor) -> Any:
    """Return the prediction in an answer, or None if it has none that fits the case and can be recorded."""
    try:
        prediction = checked_prediction(case.spec, answer).value
    except (ValueError, RecursionError):
        return None
    return None if why_it_cannot_be_public(case, prediction, redactor) else prediction
