"""Declaring and voiding cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import date

from ledger.codes import Code
from ledger.core import events as ev
from ledger.core.kinds.quantiles import levels_problem
from ledger.core.state import Case, group_name
from ledger.errors import InputError, LedgerError, whole
from ledger.files.cases import Layout, read_cases
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import Cases, twice
from ledger.results import Result, zero_counts
from ledger.study.leaks import warn_of_leaks
from ledger.study.seals import seal_rows
from ledger.text import count, some
from ledger.verify.names import split_named
from ledger.verify.policy import iso_day
from ledger.writer.lookup import Scope
from ledger.writer.session import Session
from ledger.writer.trajectories import CaseFinder, focus_on_questions
from ledger.writer.transaction import Transaction
from ledger.writer.workspace import Workspace

# The column to point at, when a row breaks a rule. For any other rule it is the id's.
_COLUMN_AT_FAULT: dict[str, str] = {
    Code.CUTOFF_NOT_BEFORE_EVENT: "cutoff",
    Code.SPLIT_FROZEN: "split",
    Code.SPLIT_OVERLAP: "split",
}
# What a file can say of a case.
_FROM_FILES = sorted(field.name for field in fields(ev.Declared) if field.name not in ("meta", "inherited"))


def declare(
    workspace: Workspace,
    source: Input,
    reading: Reading,
    layout: Layout,
    *,
    split_at: date | str | None,
    dry_run: bool,
    skip_sealed: bool,
) -> Result:
    cases = _read(workspace, source, reading, layout, split_at)
    counts = zero_counts("declared", "skipped", "sealed")
    has_outcomes = cases.outcomes is not None
    with Session(workspace, detail=has_outcomes) as session, session.locked():
        notes = session.notes
        notes += cases.notes
        scope = Scope(seals=has_outcomes)
        if session.state.splits:  # else there is nothing to look up
            ids = [spec.case for spec in cases.specs]
            scope = replace(scope, cases=ids, groups=[group_name(spec) for spec in cases.specs])
        with session.writing(session.focus(scope)) as tx:
            tx.require(ev.Declared)
            _declare_new(workspace, tx, cases, counts)
            if cases.outcomes:
                sealing = seal_rows(session, tx, cases.outcomes, skip_sealed)
                counts["sealed"] = sealing["sealed"]
                warn_of_leaks(notes, cases.specs, cases.outcomes, with_tags=tx.state.separate_custodian is not None)
                if sealing["unresolved"]:
                    notes.info(f"The outcome is empty, and so unresolved, for {count(sealing['unresolved'], 'case')}.")
            if dry_run:
                tx.discard()
                notes.info("This was a dry run: nothing was written.")

    unique = {spec.case: spec for spec in cases.specs}.values()
    if undated := [spec for spec in unique if spec.resolves is None]:
        notes.warn(
            f"`resolves` is missing for {count(len(undated), 'case')}, "
            "so nothing checks that the cutoff comes before the event."
        )
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'case')} already declared.")
    details = {"dropped": cases.dropped, "splits": dict(Counter(spec.split for spec in unique)), "dry_run": dry_run}
    return Result(counts, details=details, notes=notes.texts())


def _read(workspace: Workspace, source: Input, reading: Reading, layout: Layout, split_at: date | str | None) -> Cases:
    layout = replace(layout, lead_days=[whole("lead_days", days, least=1) for days in layout.lead_days])
    if len(set(layout.lead_days)) < len(layout.lead_days):
        raise InputError("--lead-days has a number twice. Give each once.")
    if layout.split and split_at:
        raise InputError("--split-at chooses the splits itself. Drop --split.")
    with Session(workspace, writable=False) as session:
        state = session.state
    cases = read_cases(source, reading, layout, state)
    if split_at:
        _split_by_time(cases, iso_day(split_at, "--split-at"))
    return cases


def _split_by_time(cases: Cases, day: str) -> None:
    """A group is tested if its cutoffs are all after `day`, and trains if it resolves by then."""
    grouped = [(group_name(spec), spec) for spec in cases.specs]
    groups = defaultdict(list)
    for name, spec in grouped:
        groups[name].append(spec)
    split_of = {}
    for name, specs in groups.items():
        if all(spec.cutoff > day for spec in specs):
            split_of[name] = "test"
        elif all(spec.resolves is not None and spec.resolves <= day for spec in specs):
            split_of[name] = "train"
        else:
            split_of[name] = "dev-straddle"
    cases.specs = [replace(spec, split=split_of[name]) for name, spec in grouped]
    if straddling := [spec for spec in cases.specs if spec.split == "dev-straddle"]:
        cases.notes.info(f'In "dev-straddle": {count(len(straddling), "case")} in groups that straddle {day}.')


def _declare_new(workspace: Workspace, tx: Transaction, cases: Cases, counts: dict[str, int]) -> None:
    first_row: dict[str, int] = {}
    for row, spec in workspace.tracked("Declaring", enumerate(cases.specs), len(cases.specs)):
        first = first_row.setdefault(spec.case, row)
        if first != row and cases.specs[first] != spec:
            raise twice(spec.case, cases.place(first, "id"), Code.CASE_REDECLARED).at(cases.place(row, "id"))
        changed = []
        if known := tx.state.cases.get(spec.case):
            changed = _changed(known.spec, spec, cases.earlier_cutoff)
            if not changed:
                counts["skipped"] += 1
                continue
        try:
            tx.add(spec)
        except LedgerError as error:
            if changed:
                error.message += f" It differs in: {', '.join(changed)}."
            column = _COLUMN_AT_FAULT.get(error.code, "id")
            if error.code == Code.INVALID_VALUE and spec.options:
                column = "options"
            elif error.code == Code.INVALID_VALUE and spec.levels:
                column = "levels" if levels_problem(spec.levels) else "low"
            raise error.at(cases.place(row, column)) from None
        counts["declared"] += 1


def _changed(known: ev.Declared, given: ev.Declared, earlier_cutoff: str | None) -> list[str]:
    """The fields in which a row differs from the case that was declared with its id. Empty ones are all alike."""
    if known.cutoff == earlier_cutoff:
        given = replace(given, cutoff=known.cutoff)
    return [name for name in _FROM_FILES if (getattr(known, name) or None) != (getattr(given, name) or None)]


def void(workspace: Workspace, ids: Sequence[str], reason: str, *, given_away: bool, split: str | None) -> Result:
    if not reason.strip():
        raise InputError("a void needs a reason. Pass --reason TEXT.")
    if (ids and given_away) or (not ids and not given_away):
        raise InputError("name the cases to void, or pass --given-away, but not both.")
    voided: list[Case] = []
    with Session(workspace) as session, session.locked():
        if given_away:
            split = split_named(session.state, split).name
            state = session.focus(Scope(splits=[split], seals=True))
            ids = [case.id for case in state.splits[split].given_away()]
        else:
            state = focus_on_questions(session, Scope(cases=ids, seals=True))
            finder = CaseFinder(state)
            ids = [found for name in ids for found in [case.id for case in finder.named(name)] or [name]]
        with session.writing(state) as tx:
            tx.require(ev.Voided)
            for name in ids:
                if name not in state.cases or not state.cases[name].is_voided:  # the rules refuse an unknown one
                    tx.add(ev.Voided(case=name, reason=reason))
                    voided.append(state.cases[name])
    counts = {"voided": len(voided), "skipped": len(ids) - len(voided)}
    if late := [case.id for case in voided if case.counts_as_voided_late]:
        session.notes.warn(
            f"gates count these as the worst score: {some(late)}. "
            "A void is late after a run or the reveal, or if a separate custodian sealed the case and did not void it."
        )
    if counts["skipped"]:
        session.notes.info(f"Skipped {count(counts['skipped'], 'case')} already voided.")
    return Result(counts, cases={"voided": [case.id for case in voided]}, notes=session.notes.texts())
