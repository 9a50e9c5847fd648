"""The steps of a study file that come before its runs."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from difflib import get_close_matches
from math import floor

from ledger.evidence.sources.choose import open_source
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError, LedgerError, RuleBroken
from ledger.kernel.rules.keys import may_write
from ledger.kernel.rules.outcomes import blocking_runs
from ledger.kernel.state import State
from ledger.kernel.text import count, listed, some
from ledger.results import Result
from ledger.settings.evidence import FetchSettings, as_search, scheme_of
from ledger.settings.runs import RegisterSettings
from ledger.settings.study import DeclareSettings, RevealSettings, SealSettings
from ledger.store import keys
from ledger.store.index import Scope
from ledger.store.workspace import Workspace
from ledger.study import create
from ledger.study.apply.file import Place, Table
from ledger.study.apply.steps import Context, Step, StepReport, report, state_of
from ledger.study.declare import declared
from ledger.study.fetch import fetch
from ledger.study.register import describe, register
from ledger.study.reveal import reveal
from ledger.study.seal import seal

ANOTHER_LEDGER = "start another ledger with --db PATH"


class Init(Step):
    def __init__(self, context: Context) -> None:
        self.place = context.study.plan.place
        self._settings = context.study.plan.settings

    def rehearse(self, copy: Workspace) -> StepReport | None:
        if not copy.path.exists():
            return self.carry_out(copy)
        if differences := create.plan_differences(state_of(copy).created, self._settings):
            raise RuleBroken(
                Code.EXISTS, f"{'; '.join(differences)}. A plan never changes. Restore it, or {ANOTHER_LEDGER}."
            )
        return None

    def carry_out(self, workspace: Workspace) -> StepReport:
        create.init(workspace, self._settings)
        return report("init", (workspace.copy_of or workspace).path.name, {})


class Declare(Step):
    def __init__(self, context: Context, table: Table[DeclareSettings]) -> None:
        self._context = context
        self.place = table.place
        self._settings = table.settings
        self.cases: dict[str, str] = {}  # the split of each case that its file gives

    def rehearse(self, copy: Workspace) -> StepReport | None:
        try:
            result, self.cases = declared(copy, self._settings, reveal_follows=True)
        except LedgerError as error:
            if error.code == Code.CASE_REDECLARED and (state := state_of(copy)).splits:
                error.message += f" Or restore the file and this table, or {_way_to_start_anew(state)}."
            raise
        if not result.counts["declared"] and not result.counts["sealed"]:
            return None
        self._context.tell(self.place, result, only_warnings=not self._context.settings.dry_run)
        return report("declare", str(self._settings.cases), result.counts)

    def carry_out(self, workspace: Workspace) -> StepReport:
        result = declared(workspace, self._settings, reveal_follows=True).result
        self._context.tell(self.place, result)
        return report("declare", str(self._settings.cases), result.counts)


def _way_to_start_anew(state: State) -> str:
    return ANOTHER_LEDGER if state.runs else "delete the ledger, which has no run yet"


def require_no_case_dropped(copy: Workspace, steps: Sequence[Declare]) -> None:
    """A case cannot leave a ledger. If the file no longer gives it, the two would stand for different studies."""
    given = {case for step in steps for case in step.cases}
    names = {split for step in steps for split in step.cases.values()}
    state = state_of(copy, Scope(splits=names))
    for step in steps:
        splits = [state.splits[name] for name in dict.fromkeys(step.cases.values())]
        dropped = [case for split in splits for case in split.cases if case.id not in given and not case.is_voided]
        if not dropped:
            continue
        ids = [case.id for case in dropped]
        with step.place.blamed():
            raise RuleBroken(
                Code.SPLIT_FROZEN,
                f'the ledger has {count(len(ids), "case")} in "{dropped[0].split.name}" that the file no longer gives: '
                f"{some(ids, 3)}. A case is never removed. Restore the `file` and its filters, "
                f"or take them out on the record with `ledger void`, or {_way_to_start_anew(state)}.",
                ids,
            )


class Seal(Step):
    def __init__(self, context: Context, table: Table[SealSettings]) -> None:
        self._context = context
        self.place = table.place
        self._settings = table.settings

    def rehearse(self, copy: Workspace) -> StepReport | None:
        result = seal(copy, self._settings)
        self._context.tell(self.place, result, only_warnings=True)
        return report("seal", str(self._settings.outcomes), result.counts) if result.counts["sealed"] else None

    def carry_out(self, workspace: Workspace) -> StepReport:
        result = seal(workspace, self._settings)
        self._context.tell(self.place, result)
        return report("seal", str(self._settings.outcomes), result.counts)


def may_reveal(workspace: Workspace, state: State) -> bool:
    return may_write(state, keys.load(keys.path_of(workspace.key_path)).actor, ev.Revealed)


class RevealForTuning(Step):
    """Reveals each train and dev split that has sealed outcomes, unless a blind run on it is still open."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.place = Place(context.study.name, "revealing the outcomes to tune on")

    def rehearse(self, copy: Workspace) -> StepReport | None:
        return self.carry_out(copy)

    def carry_out(self, workspace: Workspace) -> StepReport | None:
        names = [split.name for split in state_of(workspace).train_and_dev()]
        state = state_of(workspace, Scope(splits=names, seals=True))
        sealed = [split for split in state.train_and_dev() if split.has_a_seal()]
        if sealed and not may_reveal(workspace, state):
            self._context.notes.info(f"Only the custodian's key can reveal {some(split.name for split in sealed)}.")
            return None
        revealed = {}
        for split in sealed:
            if not any(blocking_runs(state, case) for case in split.cases):
                result = reveal(workspace, RevealSettings(split=split.name))
                self._context.tell(self.place, result, only_warnings=True)
                revealed[split.name] = result.counts["revealed"]
                if result.cases.get("late_training") and self._context.settings.dry_run:
                    self._context.notes.info(
                        "To leave out the cases that are scheduled later, set `due-by` to that cutoff in their "
                        "[[cases]] table. Any that are already declared need `ledger void`, before the first run."
                    )
        return report("reveal", ", ".join(revealed), {"revealed": sum(revealed.values())}) if revealed else None


class Fetch(Step):
    def __init__(self, context: Context, table: Table[FetchSettings]) -> None:
        self._context = context
        self.place = table.place
        self._settings = table.settings
        self._is_paid = False

    def rehearse(self, copy: Workspace) -> StepReport | None:
        context = self._context
        result = self._fetch(copy, replace(self._settings, dry_run=True))
        if others := result.details["other_sources"]:
            problem = f"the set was fetched with another `source`, or other options for it: {listed(others)}."
            raise RuleBroken(Code.EVIDENCE_REPLACED, f"{problem} Restore that, or start a new set with --name.")
        context.tell(self.place, result, only_warnings=True)
        searches, requests = result.counts["remaining"], result.counts["requests"]
        if not searches:
            return None
        self._is_paid = requests > 0
        if self._is_paid and result.details["cost"] is None and context.settings.max_cost is not None:
            raise InputError("the price of a search is not known, so --max-cost could not be enforced. Add `price`.")
        if not context.settings.dry_run:
            self._require_access()
        elif scheme_of(as_search(self._settings.source).source) in ("corpus", "series", "saved"):
            self._fetch(copy, self._settings)  # which is free, and puts the documents in the prompts that are priced
        cost = result.details["cost"] if self._is_paid else 0.0
        return report("fetch", self._settings.name, {"searches": searches}, requests, cost)

    def _require_access(self) -> None:
        if self._is_paid:
            with closing(open_source(as_search(self._settings.source)).source) as source:
                source.prepare()

    def carry_out(self, workspace: Workspace) -> StepReport:
        context = self._context
        settings = self._settings
        if self._is_paid and settings.price and context.budget_left is not None:
            search = as_search(settings.source)
            affordable = floor(round(context.budget_left / settings.price, 6))
            most = affordable if search.max_requests is None else min(affordable, search.max_requests)
            settings = replace(settings, source=replace(search, max_requests=most))
        result = self._fetch(workspace, settings)
        cost = result.details["cost"] if result.counts["requests"] and self._is_paid else 0.0
        context.spent += cost or 0.0
        context.tell(self.place, result, only_warnings=result.counts["skipped"] > 0)
        return report("fetch", settings.name, result.counts, cost=cost)

    def _fetch(self, workspace: Workspace, settings: FetchSettings) -> Result:
        return fetch(workspace, settings, self._context.shared.files)


class Register(Step):
    def __init__(self, context: Context, table: Table[RegisterSettings]) -> None:
        self._context = context
        self.place = table.place
        self._settings = table.settings

    def rehearse(self, copy: Workspace) -> StepReport | None:
        known = [*self._context.study.run_names, *state_of(copy).runs]
        for key, name in (("run", self._settings.run), ("against", self._settings.against)):
            if name is not None and name not in known:
                close = get_close_matches(name, known, n=1)
                advice = f'Did you mean "{close[0]}"?' if close else f"The runs are: {some(known, 20) or 'none'}."
                raise InputError(f'`{key}` is "{name}", and the study has no such run. {advice}')
        return self.carry_out(copy)

    def carry_out(self, workspace: Workspace) -> StepReport | None:
        result = register(workspace, self._settings, to_come=self._context.study.run_names)
        if not result.counts["registered"]:
            return None
        is_tentative = workspace.is_rehearsal and not self._context.settings.dry_run
        self._context.tell(self.place, result, only_warnings=is_tentative)
        return report("register", describe(state_of(workspace).analyses[-1]), {})
