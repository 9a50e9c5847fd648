"""Applying a study file, in this order:

1. Rehearse every step on a copy of the ledger. That checks the whole file, and finds the steps that have work to do.
2. Store the file, and carry those steps out. Each is a command that can be repeated, so a killed `apply` resumes.
3. With `reveal`, reveal the held-out splits, if every run of the file has finished there.
4. Record the scores of the splits that are revealed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, closing, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ledger.evidence.sources.local import LocalFiles
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, RuleBroken
from ledger.kernel.fields import digest
from ledger.kernel.replay import Replay
from ledger.kernel.state import DEFAULT_SET, State
from ledger.kernel.text import some
from ledger.results import Notes, announce
from ledger.runner.plan import first_cutoff
from ledger.settings.model import Spec
from ledger.settings.runs import RunSettings
from ledger.settings.study import ApplySettings, RevealSettings
from ledger.store import index, keys
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.transaction import require_right
from ledger.store.workspace import Workspace
from ledger.study.apply import contest, setup
from ledger.study.apply.file import Place, RunTable, StudyFile, read_study
from ledger.study.apply.foresight import warn_of_a_failing_verdict
from ledger.study.apply.rehearsal import rehearsal_of
from ledger.study.apply.runs import AgentStep, ImportStep, RunsOfAStudy, RunStep
from ledger.study.apply.steps import Context, Step, StepReport, describe_step, held_out_state, report, state_of
from ledger.study.replay import load_scorers
from ledger.study.reveal import require_no_lost_history, require_the_registered_runs, reveal
from ledger.study.run import SharedByRuns
from ledger.study.score import add_missing_scores, missing_scores
from ledger.verdict.names import splits_matching


class Applied(NamedTuple):
    steps: list[StepReport]  # those that had work to do
    versions: dict[str, str]  # the run that each name in the file stands for
    notes: Notes
    replay: Replay | None  # of the ledger as it now stands. None for a dry run


@contextmanager
def applying(workspace: Workspace, settings: ApplySettings) -> Iterator[Applied]:
    """Apply the file. The ledger stays open inside the block, for a caller who goes on to read from the replay."""
    path = Path(settings.file).absolute()
    workspace = replace(workspace, key_path=keys.path_of(workspace.key_path).absolute())
    with ExitStack() as stack:
        # An agent's command, its imports and its own code all take their paths from the working directory.
        if path.is_file() and not path.parent.samefile(Path.cwd()):
            stack.enter_context(chdir(path.parent))
        files = stack.enter_context(closing(LocalFiles()))
        context = Context(read_study(path), settings, SharedByRuns(files))
        context.notes.extend(context.study.notes)
        plan = _rehearse(workspace, context)
        context.notes.announce()
        if settings.dry_run:
            yield Applied(plan.reports, plan.versions, context.notes, None)
            return
        writer = _Writer(workspace, context)
        writer.carry_out(plan)
        scorers = load_scorers(workspace, _scorers(context.study))
        with Session(workspace, writable=keys.path_of(workspace.key_path).exists(), scorers=scorers) as session:
            replay = writer.score(session)
            yield Applied(writer.reports, plan.versions, context.notes, replay)


def _scorers(study: StudyFile) -> list[Spec]:
    metric = study.plan.settings.custom_metric
    return [] if metric is None else [metric]


# Step 1


@dataclass
class _Plan:
    steps: list[Step]  # those that have work to do
    reports: list[StepReport]  # what they would do
    runs: list[RunStep]  # all of them
    versions: dict[str, str]

    def rehearse(self, step: Step, copy: Workspace) -> None:
        with step.place.blamed():
            if would := step.rehearse(copy):
                self.steps.append(step)
                self.reports.append(would)


def _rehearse(workspace: Workspace, context: Context) -> _Plan:
    study = context.study
    chosen = _chosen_runs(context)
    plan = _Plan([], [], [], {})
    with rehearsal_of(workspace) as copy, _advice_for_another_key(copy):
        plan.rehearse(setup.Init(context), copy)
        declarations = [setup.Declare(context, table) for table in study.cases]
        for step in declarations:
            plan.rehearse(step, copy)
        setup.require_no_case_dropped(copy, declarations)
        for outcomes in study.outcomes:
            plan.rehearse(setup.Seal(context, outcomes), copy)
        used = {table.settings.evidence or DEFAULT_SET for table in study.runs if table.settings.name in chosen}
        for evidence in study.evidence:
            if evidence.settings.name in used or not context.settings.only:
                plan.rehearse(setup.Fetch(context, evidence), copy)
        if study.primary is not None:
            plan.rehearse(setup.Register(context, study.primary), copy)
        plan.rehearse(setup.RevealForTuning(context), copy)

        with Session(copy, writable=False) as session:
            sets = [*(table.settings.name for table in study.evidence), *index.evidence_sets(session.store)]
            runs = RunsOfAStudy(context, list(dict.fromkeys(sets)), plan.versions)
            plan.runs = _steps_of_runs(runs, session, chosen)
        for run in plan.runs:
            plan.rehearse(run, copy)

        if plan.steps:
            warn_of_a_failing_verdict(copy, context.study.name, context.notes)
        if context.settings.reveal:
            with Place(study.name, "--reveal").blamed():
                plan.reports += _rehearse_the_reveal(copy, plan)
    return plan


def _steps_of_runs(runs: RunsOfAStudy, session: Session, chosen: list[str]) -> list[RunStep]:
    """Return a step for each run and split. Held-out ones come last, so that a bug shows before one has begun."""
    steps: list[RunStep] = []
    for table in _in_running_order(runs.context.study.runs, session):
        with table.place.blamed():
            splits = splits_matching(session.state, table.settings.split)
        kind: type[RunStep] = ImportStep
        if isinstance(table.settings, RunSettings):
            kind = contest.EntryStep if table.settings.is_entry else AgentStep
        steps.append(kind(runs, table, splits, is_chosen=table.settings.name in chosen))
    return sorted(steps, key=lambda step: step.is_held_out)


def _in_running_order(tables: list[RunTable], session: Session) -> Iterator[RunTable]:
    """A run with a memory takes its splits by their first cutoffs, however they are listed, or it would lose notes."""

    def begins_on(table: RunTable) -> str:
        with table.place.blamed():
            names = [split.name for split in splits_matching(session.state, table.settings.split)]
        splits = session.focus(Scope(splits=names)).splits
        return min(first_cutoff(splits[name]) for name in names)

    for _, group in groupby(tables, key=lambda table: table.settings.name):
        of_one_run = list(group)
        settings = of_one_run[0].settings
        if isinstance(settings, RunSettings) and settings.memory:
            of_one_run.sort(key=begins_on)
        yield from of_one_run


def _chosen_runs(context: Context) -> list[str]:
    names = context.study.run_names
    chosen = []
    for pattern in context.settings.only:
        matching = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not matching:
            raise InputError(f'--only "{pattern}" matches no run of {context.study.name}: {some(names, 20)}.')
        chosen += matching
    return chosen or names


@contextmanager
def _advice_for_another_key(copy: Workspace) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        if error.code == Code.NOT_AUTHORISED and not _has_any_right(copy):
            error.message += f" To repeat the study under your own key, {setup.ANOTHER_LEDGER}."
        raise


def _has_any_right(workspace: Workspace) -> bool:
    return keys.load(keys.path_of(workspace.key_path)).actor in state_of(workspace).rights


def _to_reveal(workspace: Workspace) -> tuple[State, list[str]]:
    """Return the state with the held-out seals, and the splits that have sealed outcomes and a run."""
    state = held_out_state(workspace)
    return state, [split.name for split in state.held_out() if split.has_a_seal() and split.runs]


def _rehearse_the_reveal(copy: Workspace, plan: _Plan) -> list[StepReport]:
    """Refuse a reveal that could not happen, or that would be regretted. It cannot be undone."""
    state, names = _to_reveal(copy)
    if not names:
        if any(split.first_reveal_at is not None for split in state.held_out()):
            return []
        if not any(split.runs for split in state.held_out()):
            raise RuleBroken(Code.NO_RUN, "no run is on a held-out split yet. Add that split to a run's `split`.")
        raise InputError("no held-out outcome is sealed. Add an [[outcomes]] table, or an outcome column to the cases.")
    require_right(state, keys.load(keys.path_of(copy.key_path)), ev.Revealed)
    if left_out := [run.name for run in plan.runs if run.is_held_out and not run.is_chosen and not run.is_finished]:
        raise RuleBroken(
            Code.RUN_OPEN, f"--only leaves out {some(left_out)}, which could then never be blind. Drop it."
        )
    in_the_file = set(plan.versions.values())
    for split in (state.splits[name] for name in names):
        if strays := [run.name for run in split.open_blind_runs() if run.name not in in_the_file]:
            advice = "Put it back in the file, or end it with `ledger close NAME --abandon`."
            raise RuleBroken(Code.RUN_OPEN, f'{some(strays)} is still open on "{split.name}". {advice}')
        require_the_registered_runs(state, split, "Add that split to its `split`, or change [primary].")
    if copy.copy_of is not None and copy.copy_of.path.exists():
        require_no_lost_history(copy.copy_of)
    sealed = [case for name in names for case in state.splits[name].cases if case.is_still_sealed]
    return [report("reveal", ", ".join(names), {"revealed": len(sealed)})]


# Steps 2 to 4


class _Writer:
    """Makes the changes to the real ledger. The file is stored just before the first."""

    def __init__(self, workspace: Workspace, context: Context) -> None:
        self._workspace = workspace
        self._context = context
        self._is_stored = False
        self.reports: list[StepReport] = []

    def carry_out(self, plan: _Plan) -> None:
        for step in plan.steps:
            if not isinstance(step, setup.Init):
                self._store_the_file()
            with step.place.blamed():
                self._note(step.carry_out(self._workspace))
        if self._context.errors_of_entries:
            place, error = self._context.errors_of_entries[0]
            with place.blamed():
                raise error
        if any(isinstance(step, RunStep) for step in plan.steps):  # a blind run that stood in the way may have closed
            self._note(setup.RevealForTuning(self._context).carry_out(self._workspace))
        if self._context.settings.reveal:
            self._reveal(plan)

    def _note(self, done: StepReport | None) -> None:
        if done is not None:
            self.reports.append(done)
            announce(describe_step(done))
        self._context.notes.announce()

    def _store_the_file(self) -> None:
        if self._is_stored:
            return
        study = self._context.study
        text = study.text.encode()
        with Session(self._workspace) as session, session.transaction() as tx:
            if not tx.state.study_files or tx.state.study_files[-1].stored != digest(text):
                tx.add(ev.Applied(name=study.name, stored=tx.blob(text)))
        self._is_stored = True

    def _reveal(self, plan: _Plan) -> None:
        state, names = _to_reveal(self._workspace)
        waiting = contest.entries_that_only_wait(self._workspace, state.held_out())
        unfinished = [run.name for run in plan.runs if run.is_held_out and not run.is_done_but_for(waiting, state)]
        if names and unfinished:
            raise RuleBroken(
                Code.RUN_OPEN,
                f"{some(dict.fromkeys(unfinished))} has not finished, so nothing held out is revealed. Repeat the "
                "command to go on. With --close-runs, the cases that fail again stay unanswered for good.",
            )
        if unrun := [split.name for split in state.held_out() if split.has_a_seal() and not split.runs]:
            self._context.notes.info(f"{some(unrun)} has no run, and stays sealed.")
        if names:
            self._store_the_file()
            contest.close_entries(self._workspace, [run for run in waiting if run.split.name in names])
            # Several are revealed in one step, as the rounds of a pattern.
            result = reveal(self._workspace, RevealSettings(split=names[0] if len(names) == 1 else "*"))
            self._note(report("reveal", ", ".join(names), {"revealed": result.counts["revealed"]}))

    def score(self, session: Session) -> Replay:
        """Record the scores that are missing, and return the verified ledger with them."""
        replay = session.verified()
        if missing_scores(replay.state, only_revealed=True):
            self._store_the_file()
            recorded, replay = add_missing_scores(session, replay, only_revealed=True)
            self._note(report("score", "the revealed splits", {"recorded": recorded}))
        return replay
