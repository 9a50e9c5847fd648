"""Declaring the cases of a file, with a record of what became of its rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from ledger.checks.leaks import leaks_in_file
from ledger.files.cases import STRADDLING_SPLIT, Cases, Layout, read_cases
from ledger.files.ids import duplicate_id_error
from ledger.files.outcomes import Outcomes
from ledger.kernel import events as ev
from ledger.kernel.codes import Code
from ledger.kernel.errors import LedgerError
from ledger.kernel.fields import FileRows
from ledger.kernel.rules.cases import fatal_violation, other_violations
from ledger.kernel.state import State, group_name, role_of
from ledger.kernel.text import count
from ledger.results import Notes, Result, zero_counts
from ledger.scoring.kinds.quantiles import levels_problem
from ledger.settings.evidence import duration
from ledger.settings.study import DeclareSettings
from ledger.store import advice
from ledger.store.append import Unrecordable
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.transaction import Transaction
from ledger.store.workspace import Workspace
from ledger.study.exclusions import exclude
from ledger.study.late_training import warn_after_declaring
from ledger.study.seal import seal_rows

# The field to point at, when a row breaks a rule. For any other rule it is the id.
_FIELD_AT_FAULT: dict[str, str] = {
    Code.CUTOFF_NOT_BEFORE_EVENT: "cutoff",
    Code.SPLIT_FROZEN: "split",
    Code.SPLIT_OVERLAP: "split",
}
# The rules that a row breaks by itself. For the others, the choice of splits or of the key is wrong.
_OF_ROWS = (Code.CUTOFF_NOT_BEFORE_EVENT, Code.INVALID_VALUE)
_NAMES_IN_FILES = {"case": "id", "queries": "query"}  # of an event's fields, where they differ
# What a row can say of a case.
_FROM_ROWS = sorted(field.name for field in fields(ev.Declared) if field.name not in ("meta", "inherited", "file"))


class Declaration(NamedTuple):
    result: Result
    cases: dict[str, str]  # the split, by id, of each case that the file gives: new or not, but not left out


def declare(workspace: Workspace, settings: DeclareSettings) -> Result:
    return declared(workspace, settings).result


def declared(workspace: Workspace, settings: DeclareSettings, *, reveal_follows: bool = False) -> Declaration:
    """As `declare`, and also say which cases the file gives. A reveal that follows warns of late cases itself."""
    cases = _read(workspace, settings)
    counts = zero_counts("declared", "skipped", "sealed")
    named: dict[str, list[str]] = {}
    with Session(workspace, detail=cases.has_outcomes) as session, session.locked():
        notes = session.notes
        notes += cases.table.sheet.notes
        with session.writing(session.focus(_scope(session.state, cases))) as tx:
            if not workspace.is_rehearsal:  # where any key may find that there is nothing to declare
                tx.require(ev.Declared)
            excluded = exclude(cases, settings, tx.state, notes)
            outcomes = cases.read_outcomes()
            new, file = _sift(tx, cases, outcomes, notes)
            cases.table.invalid.report(counts, notes)
            usable = {row: cases.specs[row] for row in cases.table.invalid.valid_rows()}
            _add(workspace, tx, cases, new, file)
            counts["declared"] = len(new)
            unique = {spec.case: spec for spec in usable.values()}.values()
            counts["skipped"] = len(unique) - len(new)
            counts |= {name: len(ids) for name, ids in excluded.ids.items()}
            named |= excluded.ids
            if outcomes:
                # The rest of a batch cannot be compared, once --due-by has left out a part of it.
                is_in_part = any(case.was_sealed for case in excluded.declared_earlier)
                sealing = seal_rows(session, tx, outcomes, settings.skip_sealed or is_in_part)
                if is_in_part and sealing.counts["skipped"]:
                    notes.info("They were not compared with the file, since --due-by left out some that are sealed.")
                counts["sealed"] = sealing.counts["sealed"]
                sealing.unresolved.report(counts, named, notes)
                first_rows = {spec.case: row for row, spec in reversed(usable.items())}
                with_outcomes = [(spec, outcomes.read(first_rows[spec.case], spec).value) for spec in unique]
                for warning in leaks_in_file(with_outcomes, with_tags=tx.state.separate_custodian is not None):
                    notes.warn(warning)
            unwritten = {cases.specs[row].case for row in new} if settings.dry_run else set()
            if not reveal_follows and (late := warn_after_declaring(tx.state, unwritten, notes)):
                named["late_training"] = late
            if settings.dry_run:
                tx.discard()
                notes.info("This was a dry run: nothing was written.")

    splits = dict(Counter(spec.split for spec in unique))
    if settings.split_at and (straddling := splits.get(STRADDLING_SPLIT)):
        notes.info(f'In "{STRADDLING_SPLIT}": {count(straddling, "case")} in groups that straddle {settings.split_at}.')
    if undated := [spec for spec in unique if spec.resolves is None]:
        notes.warn(
            f"`resolves` is missing for {count(len(undated), 'case')}, "
            "so nothing checks that the cutoff comes before the event."
        )
    if len(usable) > len(unique):
        notes.info(f"{count(len(usable), 'row')} gave {count(len(unique), 'case')}, since some repeat a case.")
    if counts["skipped"]:
        notes.info(f"Skipped {count(counts['skipped'], 'case')} already declared.")
    details = {"dropped": cases.dropped, "splits": splits, "dry_run": settings.dry_run, "file": file}
    return Declaration(Result(counts, named, details, notes.texts()), {spec.case: spec.split for spec in unique})


def _scope(state: State, cases: Cases) -> Scope:
    """The file's cases and groups. Only with both held-out cases and others does a warning need the whole study."""
    if not state.splits:  # there is nothing to look up
        return Scope(seals=cases.has_outcomes)
    specs = cases.specs.values()
    roles = {role_of(name) for name in {*state.splits, *(spec.split for spec in specs)}}
    if "held-out" in roles and len(roles) > 1:
        return Scope(every_case=True, seals=cases.has_outcomes)
    ids = [spec.case for spec in specs]
    return Scope(cases=ids, groups=[group_name(spec) for spec in specs], seals=cases.has_outcomes)


def _read(workspace: Workspace, settings: DeclareSettings) -> Cases:
    split_at = None if settings.split_at is None else str(settings.split_at)
    layout = Layout(
        split=settings.split,
        show=settings.show,
        tag=settings.tag,
        lead_days=settings.lead_days,
        split_at=split_at,
        delay=duration(settings.delay, "delay"),
    )
    with Session(workspace, writable=False) as session:
        state = session.state

    def check(part: Cases) -> None:
        if settings.due_by is not None or settings.skip_overlap:  # what they leave out is not judged
            return
        outcomes = part.read_outcomes()
        for name, rows in _rows_by_id(part).items():
            try:
                _require_one_version(part, rows)
                if name not in state.cases:  # as it is only in a ledger that has no index
                    _require_within_the_rules(state, part, rows[0])
            except LedgerError as error:
                part.table.invalid.reject(rows, error)
            if outcomes:
                outcomes.of_rows(rows, part.specs[rows[0]])

    return read_cases(settings.cases, settings.reading, layout, state, check)


def _rows_by_id(cases: Cases) -> dict[str, list[int]]:
    rows_of_id = defaultdict(list)
    for row, spec in cases.specs.items():
        rows_of_id[spec.case].append(row)
    return rows_of_id


def _sift(tx: Transaction, cases: Cases, outcomes: Outcomes | None, notes: Notes) -> tuple[list[int], FileRows]:
    """The first row of each case that is yet to be declared, and what has become of the file's rows.

    The first event counts the invalid rows, so any that are to be skipped must be found before it is added.
    """
    invalid = cases.table.invalid
    rows_of_id = _rows_by_id(cases)
    for name, rows in rows_of_id.items():
        try:
            _require_one_version(cases, rows)
            known = tx.state.cases.get(name)
            if known is None:
                if invalid.are_skipped:  # else adding it will tell
                    _require_declarable(tx, cases, rows[0], [])
            elif changed := _changed(known.spec, cases.specs[rows[0]], cases.earlier_cutoff):
                _require_declarable(tx, cases, rows[0], changed)
        except LedgerError as error:
            invalid.reject(rows, error)

    for_other_cells = invalid.count
    if invalid.are_skipped and outcomes:
        for rows in rows_of_id.values():
            outcomes.of_rows(rows, cases.specs[rows[0]])  # which rejects those that it cannot read
    for_outcomes = invalid.count - for_other_cells
    if for_outcomes:
        notes.warn(
            f"skipping {count(for_outcomes, 'row')} for the outcome can flatter a score. To keep such cases as "
            "unresolved, declare with --map outcome= and then seal the file with --skip-invalid."
        )

    new: dict[str, int] = {}
    for row in invalid.valid_rows():
        if cases.specs[row].case not in tx.state.cases:
            new.setdefault(cases.specs[row].case, row)
    file = FileRows(
        rows=cases.table.rows_read,
        left_out=cases.left_out,
        invalid=invalid.count,
        invalid_outcomes=for_outcomes,
        cases=len(new),
    )
    return list(new.values()), file


def _require_one_version(cases: Cases, rows: list[int]) -> None:
    first = cases.specs[rows[0]]
    for row in rows[1:]:
        if cases.specs[row] != first:
            raise duplicate_id_error(cases.table, first.case, (rows[0], row), "id", Code.CASE_REDECLARED)


def _changed(known: ev.Declared, given: ev.Declared, earlier_cutoff: str | None) -> list[str]:
    """The fields in which a row differs from the case that was declared with its id. Empty ones are all alike."""
    if known.cutoff == earlier_cutoff:
        given = replace(given, cutoff=known.cutoff)
    return [name for name in _FROM_ROWS if (getattr(known, name) or None) != (getattr(given, name) or None)]


def _require_declarable(tx: Transaction, cases: Cases, row: int, changed: list[str]) -> None:
    """Refuse what adding the case would, but leave the transaction fit to go on."""
    spec = cases.specs[row]
    try:
        tx.require_recordable(spec)
    except LedgerError as error:
        raise error.at(cases.table.place(row, _field_at_fault(error, spec))) from None
    _require_within_the_rules(tx.state, cases, row, changed)


def _require_within_the_rules(state: State, cases: Cases, row: int, changed: Sequence[str] = ()) -> None:
    spec = cases.specs[row]
    obstacle = fatal_violation(state, spec)
    if findings := [obstacle] if obstacle else other_violations(state, spec):
        error = advice.refusal_of_event(findings[0], spec, state)
        if changed:
            error.message += f" It differs in: {', '.join(changed)}."
        raise error.at(cases.table.place(row, _field_at_fault(error, spec)))


def _add(workspace: Workspace, tx: Transaction, cases: Cases, rows: list[int], file: FileRows) -> None:
    for row in workspace.tracked("Declaring", rows, len(rows)):
        spec = cases.specs[row]
        try:
            tx.add(replace(spec, file=file) if row == rows[0] else spec)
        except LedgerError as error:
            error.at(cases.table.place(row, _field_at_fault(error, spec)))
            if isinstance(error, Unrecordable) or error.code in _OF_ROWS:
                raise cases.table.invalid.with_advice(error) from None
            raise


def _field_at_fault(error: LedgerError, spec: ev.Declared) -> str:
    if isinstance(error, Unrecordable) and error.field:
        name = error.field[0]
        if name in ("context", "tags"):
            return error.field[-1]  # a column that is shown or kept
        return _NAMES_IN_FILES.get(name, name)
    if error.code == Code.INVALID_VALUE and spec.options:
        return "options"
    if error.code == Code.INVALID_VALUE and spec.levels:
        return "levels" if levels_problem(spec.levels) else "low"
    return _FIELD_AT_FAULT.get(error.code, "id")
