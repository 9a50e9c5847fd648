"""The steps of a study file that are runs: of an agent, or of a file of predictions."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from ledger.evidence.sources.choose import kind_served_by
from ledger.files.decode import sha256_of
from ledger.kernel.codes import Code
from ledger.kernel.decoding import decode_event
from ledger.kernel.errors import InputError, RuleBroken
from ledger.kernel.fields import digest, lookup_noun
from ledger.kernel.state import DEFAULT_SET, NO_EVIDENCE, RunOnSplit, Split, State
from ledger.kernel.text import count, some
from ledger.results import Result
from ledger.runner.recording import RunRequest, has_same_pins
from ledger.runner.versions import as_next_version, as_version
from ledger.scoring import baselines
from ledger.settings.evidence import as_search
from ledger.settings.runs import CloseSettings, PredictSettings, RunSettings
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.study.apply.file import RunTable
from ledger.study.apply.rehearsal import size_of
from ledger.study.apply.steps import Command, Context, Step, StepReport, report, state_of
from ledger.study.predict import import_predictions, request_to_import
from ledger.study.run import PreparedRun, close, prepare
from ledger.verdict.names import current_version, splits_matching

_FINGERPRINT = "imported"  # the key in the `meta` of a run's start


@dataclass
class RunsOfAStudy:
    """What the runs of one command know of each other."""

    context: Context
    known_sets: list[str]  # of evidence, in the file or in the ledger
    versions: dict[str, str] = field(default_factory=dict)  # the version that each name in the file stands for
    splits: dict[str, list[str]] = field(default_factory=dict)  # that each name in the file takes on
    budgets: dict[str, float] = field(default_factory=dict)  # what is left of each run's own `max-cost`
    unfetched: dict[tuple[str, str], int] = field(default_factory=dict)  # cases, by evidence set and split
    fetched: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # the kinds of lookup there, likewise


class RunStep(Step):
    """One run on one split, or on those that a pattern matches."""

    command: Command

    def __init__(self, runs: RunsOfAStudy, table: RunTable, splits: list[Split], *, is_chosen: bool) -> None:
        self._runs = runs
        self._context = runs.context
        self._factors = table.factors
        self.place = table.place
        self.name = table.settings.name
        self.splits = [split.name for split in splits]
        runs.splits.setdefault(self.name, []).extend(self.splits)
        self.is_held_out = any(split.role == "held-out" for split in splits)
        self.is_chosen = is_chosen  # one that --only leaves out is checked, and no more
        self.is_finished = False
        self._label = table.settings.split or splits[0].name

    def is_done_but_for(self, waiting: list[RunOnSplit], state: State) -> bool:
        """Return whether it has finished, if those entries are closed."""
        return self.is_finished

    def _report(self, result: Result, requests: int = 0, cost: float | None = 0.0) -> StepReport:
        about = f"{result.details['run']} on {self._label}"
        return report(self.command, about, result.counts, requests, cost)

    def _is_closed(self, state: State, request: RunRequest) -> bool:
        run = state.runs.get(request.name)
        if run is None or not has_same_pins(run, request):
            return False
        return all(split in run.splits and run.splits[split].is_closed for split in self.splits)

    def _as_version(self, session: Session, request: RunRequest) -> RunRequest:
        request = replace(request, factors=self._factors)
        request = as_version(session, request, may_be_new=True, reserved=self._context.study.run_names)
        self._runs.versions[self.name] = request.name
        return request

    def _require_a_known_set(self, name: str | None) -> None:
        known = [*self._runs.known_sets, NO_EVIDENCE]
        if name is not None and name not in known:
            close = get_close_matches(name, known, n=1)
            advice = f'Did you mean "{close[0]}"?' if close else f"Add [evidence.{name}], or choose from {some(known)}."
            raise InputError(f'there is no evidence set "{name}". {advice}')

    def _finish(self, workspace: Workspace, result: Result, *, has_tried_all: bool) -> None:
        """Note whether the run is closed. With --close-runs, close one whose other cases have all failed."""
        self.is_finished = result.details["closed"]
        is_closing = not self.is_finished and has_tried_all and self._context.settings.close_runs
        self._context.tell(self.place, result, only_warnings=is_closing)
        if is_closing:
            closed = close(workspace, CloseSettings(result.details["run"], split=self._label))
            result.counts["left_unanswered"] = closed.counts["failed"]
            self.is_finished = True


class AgentStep(RunStep):
    command = "run"

    def __init__(self, runs: RunsOfAStudy, table: RunTable, splits: list[Split], *, is_chosen: bool) -> None:
        super().__init__(runs, table, splits, is_chosen=is_chosen)
        assert isinstance(table.settings, RunSettings)
        self._settings = table.settings
        self._kind, _, self._argument = str(table.settings.agent).partition(":")
        if table.settings.max_cost is not None and not table.settings.is_entry:  # which keeps to its own
            runs.budgets[self.name] = table.settings.max_cost

    def rehearse(self, copy: Workspace) -> StepReport | None:
        with self._prepared(copy, dry_run=True) as prepared:
            self._require_the_files_evidence(copy, prepared.request)
            self._warn_of_changed_files(copy, prepared)
            self.is_finished = self._is_closed(state_of(copy), prepared.request)
            if self.is_finished or not self.is_chosen:
                return None
            try:
                result = prepared.carry_out(copy)
            except RuleBroken as error:
                if error.code == Code.RUN_CHANGED:
                    error.message += self._advice_on_a_new_name(state_of(copy), is_model=prepared.agent.is_model)
                raise
            self.is_finished = result.details["closed"]  # where a pattern passes over the other rounds
            if self.is_finished:
                return None
            if not self._context.settings.dry_run:
                _require_access(prepared)
            self._warn_before_it_runs(copy, prepared)
        self._context.tell(self.place, result, only_warnings=True)
        requests = result.counts["requests"] if prepared.agent.is_model else 0
        result.counts = {"cases": result.counts["remaining"], "may_reuse": result.counts.get("may_reuse", 0)}
        return self._report(result, requests, result.details["estimate"])

    def carry_out(self, workspace: Workspace) -> StepReport | None:
        if self._budget() == 0:
            self._context.notes.warn("the budget is spent, so some runs were not started or finished.")
            return None
        with self._prepared(workspace, dry_run=False) as prepared:
            if self._waits_for_evidence(workspace, prepared.request) or self._waits_for_members(workspace):
                return None
            try:
                result = prepared.carry_out(workspace)
            finally:
                self._context.spent += prepared.context.spending.total or 0.0
        cost = result.details["cost"]
        if self.name in self._runs.budgets:
            self._runs.budgets[self.name] = max(0.0, self._runs.budgets[self.name] - (cost or 0.0))
        has_tried_all = result.counts["remaining"] <= result.counts["failed"] and not prepared.context.stop.is_set
        self._finish(workspace, result, has_tried_all=has_tried_all)
        is_free = prepared.agent.is_baseline or result.counts.get("reused") == result.counts["committed"]
        return self._report(result, cost=0.0 if cost is None and is_free else cost)

    def _advice_on_a_new_name(self, state: State, *, is_model: bool) -> str:
        advice = ""
        if is_model:
            advice += f' With reuse = "{self.name}", a new name pays only for new requests.'
        if state.analyses and self.name in (state.analyses[-1].run, state.analyses[-1].against):
            advice += " Give [primary] the new name too."
        run = state.runs.get(current_version(state, self.name))
        if run is not None and not all(part.is_closed for part in run.splits.values()):
            advice += f" End the old run with `ledger close {shlex.quote(self.name)} --abandon`."
        return advice

    def _warn_before_it_runs(self, copy: Workspace, prepared: PreparedRun) -> None:
        """Warn if it was renamed. Two such runs in the file are repeats, which are meant to draw fresh replies."""
        if not prepared.agent.is_model or self._settings.reuse:
            return
        request = prepared.request
        for run in state_of(copy).runs.values():
            is_dropped = run.versions[0].name not in self._context.study.run_names
            if is_dropped and any(split in run.splits for split in self.splits) and has_same_pins(run, request):
                self._context.notes.warn(
                    f'"{self.name}" is the same agent as "{run.name}", and buys its replies again. '
                    f'To take them from the record, add reuse = "{run.name}".'
                )
                return

    def _budget(self) -> float | None:
        if self._kind in baselines.KINDS:
            return None
        limits = (self._context.budget_left, self._runs.budgets.get(self.name))
        return min((limit for limit in limits if limit is not None), default=None)

    @contextmanager
    def _prepared(self, workspace: Workspace, *, dry_run: bool) -> Iterator[PreparedRun]:
        settings = replace(self._settings, dry_run=dry_run)
        if self._kind == baselines.MEAN:
            settings = replace(settings, agent=f"{baselines.MEAN}:{','.join(self._members(workspace))}")
        self._require_a_known_set(settings.evidence)
        with prepare(workspace, settings, self._context.shared, self._budget()) as prepared:
            with Session(workspace, writable=False) as session:
                request = self._as_version(session, self._with_evidence(session.state, prepared.request))
            yield prepared._replace(request=request)

    def _members(self, workspace: Workspace) -> list[str]:
        """Return the versions that a `mean:` run's names stand for."""
        state = state_of(workspace)
        names = [name.strip() for name in self._argument.split(",")]
        return [self._runs.versions.get(name) or current_version(state, name) for name in names]

    def _with_evidence(self, state: State, request: RunRequest) -> RunRequest:
        """In a study that has no evidence, a run pins that it has none. Adding some is then a change to the run."""
        sets = self._runs.known_sets
        if self._settings.evidence or self._settings.source or request.evidence is None or DEFAULT_SET in sets:
            return request
        if self.name in state.runs and state.runs[self.name].evidence == DEFAULT_SET:
            return request
        if sets:
            raise InputError(f'there is no [evidence.default]. Set `evidence` to {some(sets)}, or to "{NO_EVIDENCE}".')
        return replace(request, evidence=NO_EVIDENCE)

    def _require_the_files_evidence(self, copy: Workspace, request: RunRequest) -> None:
        """What was fetched stays in its set. So taking a source out of the file must not seem to have removed it."""
        study = self._context.study
        if request.evidence is None or not study.evidence:
            return
        sources = [table.settings.source for table in study.evidence if table.settings.name == request.evidence]
        if not sources and self._settings.evidence:  # the run names a set that only the ledger has
            return
        in_the_file = {kind_served_by(as_search(source)).name for source in sources}
        for split in self.splits:
            if (request.evidence, split) not in self._runs.fetched:
                cases = state_of(copy, Scope(splits=[split], evidence=True)).splits[split].cases
                kinds = {lookup.kind for case in cases for lookup in case.briefed(request.evidence)}
                self._runs.fetched[request.evidence, split] = kinds
            left_over = self._runs.fetched[request.evidence, split] - in_the_file
            if left_over and sources:
                problem = (
                    f'the set "{request.evidence}" has each {lookup_noun(min(left_over))} of a source that is gone.'
                )
                advice = "Restore it, or rename the set's table and name that in the run's `evidence`."
                raise RuleBroken(Code.EVIDENCE_REPLACED, f"{problem} {advice}")
            if left_over:
                names = some(dict.fromkeys(table.settings.name for table in study.evidence))
                raise InputError(
                    f'it would read the set "{request.evidence}", which is no longer in the file. '
                    f'Set `evidence` to {names}, or to "{request.evidence}" to read that all the same.'
                )

    def _warn_of_changed_files(self, copy: Workspace, prepared: PreparedRun) -> None:
        """A source's file may grow from round to round, so it is not pinned. But it may also have been corrected."""
        hashes = {each.name: each.source.corpus for each in prepared.context.sources if each.source.corpus}
        name = prepared.request.name
        if not hashes or name not in state_of(copy).runs:
            return
        parts = state_of(copy, Scope(splits=self.splits, evidence=True, runs=[name])).runs[name].splits
        for split in self.splits:
            by_case = parts[split].own_lookups if split in parts else {}
            used = {lookup.settings for lookups in by_case.values() for lookup in lookups}
            if any(each.source_name in hashes and each.corpus != hashes[each.source_name] for each in used):
                self._context.notes.warn(
                    f'"{name}" keeps the answers that it gave from an earlier version of its source\'s file. '
                    "If that file has been corrected, and has not only grown, give the run a new name."
                )
                return

    def _waits_for_evidence(self, workspace: Workspace, request: RunRequest) -> bool:
        """A run never sees what is fetched after it starts. So it does not start while its briefs have gaps."""
        evidence = request.evidence or NO_EVIDENCE
        state = state_of(workspace)
        tables = [table for table in self._context.study.evidence if table.settings.name == evidence]
        wanted: dict[str, set[str]] = defaultdict(set)  # the kinds of lookup, by split
        for table in tables:
            for each in _splits_to_fetch(state, table.settings.split):
                wanted[each.name].add(kind_served_by(as_search(table.settings.source)).name)
        for split in self.splits:
            if split not in wanted or state.run_on(request.name, split) is not None:
                continue
            if (evidence, split) not in self._runs.unfetched:
                self._runs.unfetched[evidence, split] = _count_unfetched(workspace, evidence, split, wanted[split])
            if cases := self._runs.unfetched[evidence, split]:
                self._context.notes.warn(
                    f'the set "{evidence}" lacks a search for {count(cases, "case")} of "{split}", so its runs wait '
                    f"there. Apply again to fetch the rest. To go on without, take {tables[0].place.heading} out."
                )
                return True
        return False

    def _waits_for_members(self, workspace: Workspace) -> bool:
        """A member may itself have had to wait, which a note has then said."""
        if self._kind != baselines.MEAN:
            return False
        state = state_of(workspace)
        return any(state.run_on(name, split) is None for name in self._members(workspace) for split in self.splits)


def _require_access(prepared: PreparedRun) -> None:
    """Raise now for a missing API key, before an earlier step has spent anything."""
    with closing(prepared.agent):
        prepared.agent.connect()
    for configured in prepared.context.sources:
        configured.source.prepare()


def _splits_to_fetch(state: State, name: str | None) -> list[Split]:
    return list(state.splits.values()) if name is None else splits_matching(state, name)


def _count_unfetched(workspace: Workspace, evidence: str, split: str, kinds: set[str]) -> int:
    unfetched = 0
    for case in state_of(workspace, Scope(splits=[split], evidence=True)).splits[split].cases:
        searches = [search for search in case.briefed(evidence) if search.kind in kinds and search.status != "failed"]
        if len(searches) < len(case.queries) * len(kinds) and not case.is_voided:
            unfetched += 1
    return unfetched


class ImportStep(RunStep):
    command = "predict"

    def __init__(self, runs: RunsOfAStudy, table: RunTable, splits: list[Split], *, is_chosen: bool) -> None:
        super().__init__(runs, table, splits, is_chosen=is_chosen)
        assert isinstance(table.settings, PredictSettings)
        self._settings = table.settings
        self._request = request_to_import(table.settings)

    def rehearse(self, copy: Workspace) -> StepReport | None:
        self._require_a_known_set(self._settings.evidence)
        fingerprint = self._fingerprint()
        with Session(copy, writable=False) as session:
            request = replace(request_to_import(self._settings), meta={_FINGERPRINT: fingerprint})
            self._request = self._as_version(session, request)
            state = session.state
            self.is_finished = self._is_closed(state, self._request)
            if (self.is_finished and self._began_with(session, fingerprint)) or not self.is_chosen:
                return None
        size = size_of(copy)
        try:
            result = self._import(copy)
        except RuleBroken as error:
            is_edited = error.code in (Code.DUPLICATE_PREDICTION, Code.RUN_CHANGED)
            if not is_edited or any(run.is_under_test for run in state.runs[self._request.name].versions):
                raise
            self._request = as_next_version(
                state, replace(self._request, name=self.name), self._context.study.run_names
            )
            self._runs.versions[self.name] = self._request.name
            result = self._import(copy)
        self._context.tell(self.place, result, only_warnings=True)
        self.is_finished = result.details["closed"]
        if size_of(copy) == size and (self.is_finished or not self._context.settings.close_runs):
            return None
        return self._report(result)

    def carry_out(self, workspace: Workspace) -> StepReport:
        result = self._import(workspace)
        self._finish(workspace, result, has_tried_all=True)
        return self._report(result)

    def _import(self, workspace: Workspace) -> Result:
        return import_predictions(workspace, self._settings, self._request, self._runs.splits[self.name])

    def _fingerprint(self) -> str:
        """Return a hash of the file and of how it is read, by which a large one is spared a second reading."""
        file = sha256_of(os.fspath(str(self._settings.predictions)))
        return digest(f"{file} {self._settings.reading.as_recorded()}".encode())

    def _began_with(self, session: Session, fingerprint: str) -> bool:
        for split in self.splits:
            entry = session.store.entry(session.state.runs[self._request.name].splits[split].started_at)
            assert entry, "the session has read it"
            if (decode_event(entry)["data"].meta or {}).get(_FINGERPRINT) != fingerprint:
                return False
        return True
