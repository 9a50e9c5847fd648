"""A training run: briefs and rewards from the revealed train splits, and from nothing else."""

import os
import pickle
import threading
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ledger.agents.briefs import Brief, brief_of, in_cutoff_order
from ledger.agents.predictions import checked_prediction
from ledger.evidence.kinds import Kinds
from ledger.evidence.sets import require_known_set
from ledger.evidence.source import Sources, pinned_kinds
from ledger.evidence.sources.choose import open_sources
from ledger.kernel import events as ev
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, RuleBroken, Unavailable, finding_of
from ledger.kernel.rules.scores import require_trainable
from ledger.kernel.state import Case, State
from ledger.runner import recording
from ledger.runner.episodes import Episode
from ledger.runner.lookups import RunLookups
from ledger.runner.recording import RunRequest, store_transcript, why_it_cannot_be_public
from ledger.scoring import scores
from ledger.scoring.metrics import Scorers
from ledger.secrets import detection
from ledger.secrets.redaction import Redactor
from ledger.settings.evidence import Search
from ledger.stopping import Stop
from ledger.store import advice, texts
from ledger.store.index import Scope
from ledger.store.locks import TrainingLock
from ledger.store.session import Session
from ledger.store.transaction import Transaction
from ledger.store.workspace import Workspace

_NEEDS_SCORER = "these cases have a custom metric. Pass its function in `scorers`."


@dataclass
class _InProcess:
    """What one process has opened for a run. Neither a connection nor a source's index may cross a fork."""

    session: Session
    unread_from: int  # the first event that has not been checked for a stop
    stop: Unavailable | None = None
    sources: Sources = field(default_factory=Sources)
    lookups: RunLookups | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Training:
    """An open training run, made by `Ledger.train`.

    Threads may share it, and so may processes, by fork or by pickle. Several processes may also each open the same run.
    It closes when the last of them leaves its `with` block without an exception, and can be resumed until then.

    Only the processes of one machine count for that. Each opens the sources for itself, and has its own `max_requests`.
    """

    def __init__(
        self,
        workspace: Workspace,
        request: RunRequest,
        scorers: Scorers,
        search: Search | None,
        sources: Sources,
        max_lookups: int | None,
    ) -> None:
        """`sources` were opened from `search`, as they are again in any other process."""
        self._workspace = workspace
        self._request = request
        self._scorers = scorers
        self._search = search
        self._source_pins = [each.pins() for each in sources]
        self._max_lookups = max_lookups
        self._opened_at = 0  # how many events the ledger had then
        self._processes: dict[int, _InProcess] = {}
        self._owner: int | None = os.getpid()  # the process that may close the run
        self._splits: list[str] = []
        here = self._here()
        here.sources = sources
        session = here.session
        try:
            self._opened_at = here.unread_from = session.store.snapshot().last_event + 1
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
            sources.close()
            raise

    @property
    def name(self) -> str:
        return self._request.name

    @property
    def kinds(self) -> Kinds:
        """The kinds of lookup that its briefs can make."""
        return pinned_kinds(self._request.agent)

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

    def _scope(self) -> Scope:
        return Scope(splits=self._splits, evidence=True, runs=[self.name])

    def _here(self) -> _InProcess:
        process = os.getpid()
        if process not in self._processes:
            session = Session(self._workspace, self._scope(), detail=True, scorers=self._scorers)
            if self._processes.setdefault(process, _InProcess(session, self._opened_at)).session is not session:
                session.store.close()  # another thread was quicker
        return self._processes[process]

    def __getstate__(self) -> dict[str, Any]:
        """A copy opens its own connections and sources, and does not close the run."""
        workspace = Workspace(self._workspace.path, self._workspace.key_path)
        state: dict[str, Any] = vars(self) | {"_workspace": workspace, "_processes": {}, "_lock": None, "_owner": None}
        try:
            pickle.dumps(self._search)
        except Exception:  # such as a lambda. The copy can still brief and reward
            state["_search"] = None
        return state

    def _lookups(self) -> RunLookups | None:
        """Return what answers this process's lookups, if anything does."""
        here = self._here()
        with here.lock:
            if here.lookups is None and self._search is not None:
                if not here.sources:
                    here.sources = self._reopened(self._search)
                here.sources.name_as_pinned(self._request.agent)
                run = here.session.state.runs[self.name]
                here.lookups = RunLookups(here.session, run, here.sources, self._max_lookups, Stop(), {})
            return here.lookups

    def _reopened(self, search: Search) -> Sources:
        sources = open_sources(search)
        if [each.pins() for each in sources] != self._source_pins:
            sources.close()
            raise RuleBroken(Code.RUN_CHANGED, f'a source of "{self.name}" has been edited since it began. Restore it.')
        return sources

    def _stop_in(self, state: State) -> Unavailable | None:
        """Return the error of a lookup that has stopped the run since it was opened, such as for spent credit.

        A trainer shows its policy a tool's error, and goes on. The lookup may also have been another process's. So
        this is read from the ledger.
        """
        here = self._here()
        with here.session.store.lock:
            for event in reversed(state.history):
                if event["seq"] < here.unread_from:
                    break
                data = event["data"]
                if isinstance(data, ev.Fetched) and data.run == self.name and "stopped_by" in (data.meta or {}):
                    assert data.meta
                    problem = str(texts.problem_of(here.session.store, data)).rstrip(".")
                    message = f"{problem}. That has stopped the training. To go on, open it again under the same name."
                    here.stop = Unavailable(str(data.meta["stopped_by"]), message)
            here.unread_from = max(here.unread_from, state.history[-1]["seq"] + 1)
        return here.stop

    def _require_not_stopped(self, state: State) -> None:
        if stop := self._stop_in(state):
            raise stop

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
        state = self._here().session.refresh()
        self._require_not_stopped(state)
        if case_ids is None:
            case_ids = [case.id for case in in_cutoff_order(self._cases(state))]
        # The cases are checked here and not in the generator, so that a wrong id raises at the call.
        cases = [self._trainable(state, _id_of(each)) for each in case_ids]
        return (self._brief(case) for case in cases)

    def episode(self, case: str | Brief) -> Episode:
        """Start one rollout on a case, which is named by its id or its brief. It has its own budget of lookups."""
        state = self._here().session.refresh()
        self._require_not_stopped(state)
        if self.kinds and self._search is None:
            raise InputError(
                "this run's source cannot be pickled, so this copy has none. "
                "Define it at the top level of a module, or name it as FILE.py:FUNCTION."
            )
        served: list[int] = []
        brief = self._brief(self._trainable(state, _id_of(case)), served)
        return Episode(self, brief, served)

    def _brief(self, case: Case, served: list[int] | None = None) -> Brief:
        brief = brief_of(self._here().session.store, case, case.split.runs[self.name].briefed(case))
        lookups = self._lookups()
        return brief if lookups is None else lookups.attach(brief, served)

    def reward(
        self,
        case_ids: Sequence[str] | Sequence[Episode],
        predictions: Sequence[Any],
        *,
        transcripts: Sequence[Any] = (),
    ) -> list[float]:
        """Commit the predictions, and only then return their rewards. A malformed one gets the worst reward.

        In place of ids it takes episodes, perhaps with a transcript for each, to commit many of those at once.
        """
        if not _is_list(case_ids) or not _is_list(predictions) or len(case_ids) != len(predictions):
            raise InputError("reward takes a list of case ids, and a list with one prediction for each.")
        episodes = [each for each in case_ids if isinstance(each, Episode)]
        if episodes and len(set(episodes)) != len(case_ids):
            raise InputError("reward takes either case ids or episodes, and each episode once.")
        if not _is_list(transcripts) or len(transcripts) not in (0, len(episodes)):
            raise InputError("transcripts are for episodes. Give a list with one for each.")
        if len(case_ids) == 0:  # an array has no truth value
            return []
        session = self._here().session
        with session.store.lock:  # so that no two threads can both reward one episode
            with session.transaction() as tx:
                self._require_not_stopped(tx.state)
                names = [_id_of(each) for each in case_ids]
                batch = self._batch(tx.state, names, predictions)
                if episodes:
                    self._add_episodes(tx, episodes, batch, predictions, list(transcripts) or [None] * len(episodes))
                else:
                    tx.add(ev.Rewarded(run=self.name, batch=tx.blob(jsontext.dumps(batch))))
            for episode in episodes:
                episode.end()
        return batch.rewards

    def _batch(self, state: State, names: list[str], predictions: Sequence[Any]) -> ev.Batch:
        cases = [self._trainable(state, name) for name in names]
        redactor = Redactor(detection.within_reach() if any(case.kind.is_free_form for case in cases) else {})
        answers = [_well_formed(case, answer, redactor) for case, answer in zip(cases, predictions, strict=True)]
        rewards = scores.rewards(state, self._request.agent.reward, cases, answers)
        if rewards is None:
            raise InputError(_NEEDS_SCORER)
        return ev.Batch(cases=names, predictions=answers, rewards=rewards)

    def _add_episodes(
        self,
        tx: Transaction,
        episodes: list[Episode],
        batch: ev.Batch,
        predictions: Sequence[Any],
        transcripts: list[Any],
    ) -> None:
        redactor = Redactor.of_environment(detection.within_reach())
        for at, (episode, prediction) in enumerate(zip(episodes, predictions, strict=True)):
            episode.require_open()
            own = ev.Batch([batch.cases[at]], [batch.predictions[at]], [batch.rewards[at]])
            transcript = store_transcript(tx, episode.transcript_of(prediction, transcripts[at]), redactor)
            blob = tx.blob(jsontext.dumps(own))
            tx.add(ev.Rewarded(run=self.name, batch=blob, lookups=tuple(episode.lookups), transcript=transcript))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        here = self._here()
        try:
            if self._owner == os.getpid() and kind is None:
                self._close_if_last(here.session)
            elif self._owner == os.getpid():
                self._lock.release()
        finally:
            del self._processes[os.getpid()]
            here.sources.close()
            here.session.store.close()

    def _close_if_last(self, session: Session) -> None:
        """A run that has been stopped stays open, so that it can go on."""
        # Under the write lock, processes leave one at a time.
        with session.transaction() as tx:
            try:
                if self._lock.is_last() and self._stop_in(tx.state) is None:
                    for run in tx.state.runs[self.name].splits.values():
                        if not run.is_closed:
                            recording.close(tx, run)
            finally:
                self._lock.release()


def _id_of(case: object) -> str:
    if isinstance(case, Episode):
        return case.brief.id
    return case.id if isinstance(case, Brief) else str(case)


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
