"""Voiding cases."""

from ledger.kernel import events as ev
from ledger.kernel.state import Case
from ledger.kernel.text import count, some
from ledger.results import Result
from ledger.settings.study import VoidSettings
from ledger.store.case_ids import CaseFinder, focus_on_questions
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace
from ledger.verdict.names import split_named


def void(workspace: Workspace, settings: VoidSettings) -> Result:
    voided: list[Case] = []
    spared = []
    with Session(workspace) as session, session.locked():
        if settings.given_away:
            split = split_named(session.state, settings.split).name
            state = session.focus(Scope(splits=[split], seals=True, runs=list(session.state.splits[split].runs)))
            ids = []
            for case in state.splits[split].given_away():
                if _has_a_result(case):
                    spared.append(case.id)
                else:
                    ids.append(case.id)
        else:
            state = focus_on_questions(session, Scope(cases=settings.cases, seals=True))
            finder = CaseFinder(state)
            ids = [found for name in settings.cases for found in [case.id for case in finder.named(name)] or [name]]
        with session.writing(state) as tx:
            tx.require(ev.Voided)
            for name in ids:
                if name not in state.cases or not state.cases[name].is_voided:  # the rules refuse an unknown one
                    tx.add(ev.Voided(case=name, reason=settings.reason))
                    voided.append(state.cases[name])
    counts = {"voided": len(voided), "skipped": len(ids) - len(voided)}
    if late := [case.id for case in voided if case.counts_as_voided_late]:
        session.notes.warn(
            f"gates count these as the worst score: {some(late)}. "
            "A void is late after a run or the reveal, or if a separate custodian sealed the case and did not void it."
        )
    if spared:
        session.notes.info(
            f"Left alone {count(len(spared), 'case')} with a revealed outcome or a blind run's answer, since scores "
            f"rest on those: {some(spared)}. So a new run on this split takes --unblinded."
        )
    if counts["skipped"]:
        session.notes.info(f"Skipped {count(counts['skipped'], 'case')} already voided.")
    return Result(counts, cases={"voided": [case.id for case in voided]}, notes=session.notes.texts())


def _has_a_result(case: Case) -> bool:
    return case.is_revealed or any(case.id in run.predictions for run in case.split.blind_runs())
