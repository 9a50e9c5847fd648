"""A training run: briefs and rewards from the revealed train splits, and from nothing else."""

import os
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import closing
from typing import Any, Self

from ledger import jsontext
from ledger.core import events as ev
from ledger.core import rules, scoring, values
from ledger.core.state import Case, Scorer, State
from ledger.errors import InputError, RuleBroken
from ledger.workflow import runs
from ledger.workflow.briefs import Brief, answer_fields, brief_of, in_cutoff_order
from ledger.workflow.evidence import Finder, OwnSearches
from ledger.workflow.lookup import Scope
from ledger.workflow.presence import Presence
from ledger.workflow.session import Session
from ledger.workflow.site import Site
from ledger.workflow.sources import Searching


class Training:
    """Made by `Ledger.train`. Threads may share it, and so may processes, by fork or by pickle.

    Several processes may also each open the same run. It closes when the last of them leaves its `with`
    block without an exception, and can be resumed until then.
    """

    def __init__(
        self,
        site: Site,
        entrant: runs.Entrant,
        scorers: Mapping[tuple[str, str], Scorer],
        searching: Searching | None,
        max_searches: int | None,
    ) -> None:
        self._site, self._entrant, self._scorers = site, entrant, scorers
        self._searching, self._max_searches = searching, max_searches
        self._sessions: dict[int, Session] = {}
        self._owner = os.getpid()
        self._splits: list[str] = []
        session = self._session()
        try:
            self._splits = [s.name for s in session.state.splits.values() if s.role == "train" and s.first_reveal]
            self._presence = Presence(site.path, entrant.name)
            self._presence.join()
            self._start(session)
        except BaseException:
            session.store.close()
            raise

    @property
    def name(self) -> str:
        return self._entrant.name

    def _start(self, session: Session) -> None:
        if not self._splits:
            raise InputError("no train split has a revealed outcome. Run `ledger reveal --split train` first.")
        state = session.focus(self._scope())
        if scoring.rewards(state, self._entrant.agent.reward, [(c, None) for c in self._cases(state)]) is None:
            raise InputError("these cases have a custom metric. Pass its function in `scorers`.")
        with session.transaction() as tx:
            for split in self._splits:
                resumed = tx.state.stint(self.name, split)
                runs.begin(tx, self._entrant, tx.state.splits[split], "training")
                if resumed:
                    runs.resume(tx, self._entrant, split)

    def _scope(self) -> Scope:
        return Scope(splits=self._splits, evidence=True)

    def _session(self) -> Session:
        """One for each process, since a connection must not cross a fork."""
        if (pid := os.getpid()) not in self._sessions:
            session = Session(self._site, self._scope(), detail=True, scorers=self._scorers)
            if self._sessions.setdefault(pid, session) is not session:
                session.store.close()
        return self._sessions[pid]

    def __getstate__(self) -> dict[str, Any]:
        site = Site(self._site.path, self._site.key_path)
        return vars(self) | {"_site": site, "_sessions": {}, "_presence": None, "_owner": 0, "_searching": None}

    def _cases(self, state: State) -> list[Case]:
        cases = (case for name in self._splits for case in state.splits[name].cases)
        return [case for case in cases if case.outcome is not None and not case.voided]

    def _trainable(self, state: State, name: str) -> Case:
        if name not in state.cases or state.cases[name].split.name not in self._splits:
            raise RuleBroken("unknown-case", f'"{name}" is not a case of a revealed train split.', [name])
        return rules.trainable(state, self.name, name)

    def briefs(self, case_ids: Sequence[str] | None = None) -> Iterator[Brief]:
        """The briefs of the named cases, or of every case that can be rewarded, in cutoff order."""
        session = self._session()
        state = session.refresh()
        if case_ids is None:
            case_ids = [case.id for case in in_cutoff_order(self._cases(state))]
        return self._briefs(session, [self._trainable(state, name) for name in case_ids])

    def _briefs(self, session: Session, cases: list[Case]) -> Iterator[Brief]:
        evidence, searches = self._entrant.evidence, None
        if self._searching and evidence:
            searches = OwnSearches(Finder(session, self._searching, evidence), self.name, self._max_searches)
        for case in cases:
            brief = brief_of(session.store, case, evidence, case.split.stints[self.name].started)
            yield searches.attach(brief) if searches else brief

    def reward(self, case_ids: Sequence[str], predictions: Sequence[Any]) -> list[float]:
        """Commit the predictions, and only then return their rewards. A malformed one gets the worst."""
        lists = all(isinstance(x, Sized) and not isinstance(x, str | Mapping | set) for x in (case_ids, predictions))
        if not lists or len(case_ids) != len(predictions):
            raise InputError("reward takes a list of case ids, and a list with one prediction for each.")
        if not len(case_ids):
            return []
        with self._session().transaction() as tx:
            cases = [self._trainable(tx.state, str(name)) for name in case_ids]
            answers = [_well_formed(case, answer) for case, answer in zip(cases, predictions, strict=True)]
            rewards = scoring.rewards(tx.state, self._entrant.agent.reward, zip(cases, answers, strict=True))
            batch = {"cases": [case.id for case in cases], "predictions": answers, "rewards": rewards}
            tx.add(ev.Rewarded, run=self.name, batch=tx.blob(jsontext.dumps(batch)))
        return rewards or []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with self._session() as session:
            del self._sessions[os.getpid()]
            if self._owner != os.getpid():
                return
            if self._searching:
                self._searching.source.close()
            if kind is not None:
                return self._presence.close()
            # Under the write lock, those who leave do so one at a time.
            with session.transaction() as tx, closing(self._presence):
                if self._presence.take(wait=False):
                    self._presence.remove()
                    for stint in tx.state.runs[self.name].stints.values():
                        if not stint.closed:
                            runs.close_in(tx, stint)


def _well_formed(case: Case, answer: Any) -> Any:
    try:
        return answer_fields(case.spec, answer)[values.FIELD_OF[case.spec.kind]]
    except ValueError:
        return None
