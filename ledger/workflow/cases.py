"""Declaring and voiding cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import lgamma, log
from typing import Any

from ledger.core import events as ev
from ledger.core.state import Case, State, default_group
from ledger.errors import InputError, LedgerError, count, some
from ledger.workflow import outcomes
from ledger.workflow.inputs import Cases, twice
from ledger.workflow.lookup import Scope
from ledger.workflow.result import Result, counting
from ledger.workflow.session import Session, Transaction, split_named
from ledger.workflow.site import Site

_FIELD_FOR = {"cutoff-not-before-event": "cutoff", "split-frozen": "split", "split-overlap": "split"}
_OPTIONAL = {"resolves", "options", "queries", "group", "cluster", "context", "tags"}


def _group(fields: dict[str, Any]) -> str:
    return fields.get("group") or default_group(fields["question"], fields.get("resolves"))


def split_by_time(cases: Cases, day: str) -> None:
    """A group trains if it resolves by `day`, and is tested if its cutoffs are all after it."""
    groups = defaultdict(list)
    for row, fields in enumerate(cases.fields):
        groups[_group(fields)].append((row, fields))
    for members in groups.values():
        if all(fields["cutoff"] > day for _, fields in members):
            split = "test"
        elif all((fields.get("resolves") or "9") <= day for _, fields in members):
            split = "train"
        else:
            split = "dev-straddle"
        for _, fields in members:
            fields["split"] = split
    straddling = sum(fields["split"] == "dev-straddle" for fields in cases.fields)
    if straddling:
        cases.notes.append(f'In "dev-straddle": {count(straddling, "case")} in groups that straddle {day}.')


def declare(site: Site, cases: Cases, *, dry_run: bool, skip_sealed: bool) -> Result:
    result = counting("declared", "skipped", "sealed")
    result.notes += cases.notes
    ids = [fields["case"] for fields in cases.fields]
    with Session(site, detail=bool(cases.outcomes)) as session, session.locked():
        fresh = not session.state.splits
        groups = () if fresh else [*map(_group, cases.fields)]
        state = session.focus(Scope(cases=() if fresh else ids, groups=groups, seals=bool(cases.outcomes)))
        with session.writing(state) as tx:
            tx.require(ev.Declared)
            _declare_new(tx, cases, result)
            if cases.outcomes:
                sealed = outcomes.seal_in(tx, session.key, cases.outcomes, skip_sealed)
                result.counts["sealed"] = sealed.counts["sealed"]
                result.notes += sealed.notes + _leaks(state, cases)
                if empty := sealed.counts["unresolved"]:
                    result.notes.append(f"The outcome is empty, and so unresolved, for {count(empty, 'case')}.")
            if dry_run:
                tx.log.discard()
                result.notes.append("This was a dry run: nothing was written.")
    unique = {fields["case"]: fields for fields in cases.fields}.values()
    result.details = cases.details | {"splits": dict(Counter(f["split"] for f in unique)), "dry_run": dry_run}
    if undated := sum("resolves" not in fields for fields in unique):
        message = "so nothing checks that the cutoff comes before the event"
        result.notes.append(f"Warning: `resolves` is missing for {count(undated, 'case')}, {message}.")
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'case')} already declared.")
    return result


def _declare_new(tx: Transaction, cases: Cases, result: Result) -> None:
    first_row: dict[str, int] = {}
    for row, fields in tx.tracked("Declaring", enumerate(cases.fields), len(cases.fields)):
        name = fields["case"]
        if (first := first_row.setdefault(name, row)) != row and cases.fields[first] != fields:
            raise twice(name, cases.place(first, "id"), "case-redeclared").at(cases.place(row, "id"))
        known = tx.state.cases.get(name)
        changed = known and _changed(known.spec, fields, cases.earlier_cutoff)
        if known and not changed:
            result.counts["skipped"] += 1
            continue
        try:
            tx.add(ev.Declared, **fields)
        except LedgerError as error:
            if changed:
                error.message += f" It differs in: {', '.join(changed)}."
            field = (
                "options" if "options" in fields and error.code == "invalid-value" else _FIELD_FOR.get(error.code, "id")
            )
            raise error.at(cases.place(row, field)) from None
        result.counts["declared"] += 1


def _changed(spec: ev.Declared, fields: dict[str, Any], earlier_cutoff: str | None) -> list[str]:
    if spec.cutoff == earlier_cutoff:
        fields = fields | {"cutoff": earlier_cutoff}
    return sorted(name for name in _OPTIONAL | fields.keys() if (getattr(spec, name) or None) != fields.get(name))


def _leaks(state: State, cases: Cases) -> list[str]:
    """Warn of a shown column, or an order of rows, from which the outcome can be read off."""
    assert cases.outcomes
    columns: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
    held_out = []
    for row, fields in enumerate(cases.fields):
        case = state.cases[fields["case"]]
        if (outcome := cases.outcomes.read(row, case.spec)[0]) is not None:
            held_out += [str(outcome)] * (case.split.role == "held-out")
            for name, value in fields.get("context", {}).items():
                columns[name].append((str(value), str(outcome)))
    notes = [
        f'Warning: the shown column "{name}" gives the outcome away. Agents will see it in their briefs.'
        for name, pairs in columns.items()
        if _tells(pairs)
    ]
    if _sorted_by_outcome(held_out):
        notes.append("Warning: the rows are grouped by outcome, and their order is public. Shuffle and start anew.")
    return notes


def _sorted_by_outcome(outcomes: list[str]) -> bool:
    """Whether each outcome is one block of rows, which under one in a thousand shuffles would give."""
    sizes = Counter(outcomes).values()
    if sum(a != b for a, b in pairwise(outcomes)) >= len(sizes):
        return False
    orders = lgamma(len(outcomes) + 1) - sum(lgamma(size + 1) for size in sizes)
    return orders - lgamma(len(sizes) + 1) > log(1000)


def _tells(pairs: list[tuple[str, str]]) -> bool:
    """Whether repeated values always go with one outcome, or one threshold parts two outcomes."""
    shown, ends = {value for value, _ in pairs}, {outcome for _, outcome in pairs}
    if len(ends) < 2:
        return False
    if len(set(pairs)) == len(shown) and (len(shown) == len(ends) < len(pairs) or 3 * len(shown) <= len(pairs)):
        return True
    if all(value.casefold() in _SPELLINGS.get(outcome, (outcome.casefold(),)) for value, outcome in pairs):
        return True
    try:
        ordered = sorted((float(value), outcome) for value, outcome in pairs)
    except ValueError:
        return False
    steps = [(a, b) for a, b in pairwise(ordered) if a[1] != b[1]]
    return len(pairs) >= 10 and len(steps) == len(ends) - 1 and all(a[0] < b[0] for a, b in steps)


_SPELLINGS = {"1.0": ("1", "1.0", "yes", "true"), "0.0": ("0", "0.0", "no", "false")}


def void(site: Site, ids: Sequence[str], reason: str, *, given_away: bool, split: str | None) -> Result:
    if not reason.strip():
        raise InputError("a void needs a reason. Pass --reason TEXT.")
    if bool(ids) == given_away:
        raise InputError("name the cases to void, or pass --given-away, but not both.")
    result = counting("voided", "skipped")
    with Session(site, Scope(cases=ids)) as session, session.locked():
        state = session.state
        if given_away:
            name = split_named(state, split).name
            state = session.focus(Scope(splits=[name]))
            ids = [case.id for case in state.splits[name].given_away()]
        with session.writing(state) as tx:
            tx.require(ev.Voided)
            done: list[Case] = []
            for name in ids:
                if name in state.cases and state.cases[name].voided:
                    result.counts["skipped"] += 1
                else:
                    tx.add(ev.Voided, case=name, reason=reason)
                    done.append(state.cases[name])
    result.counts["voided"], result.cases["voided"] = len(done), [case.id for case in done]
    if late := [case.id for case in done if case.voided_late]:
        result.notes.append(f"Warning: voided after a run began, so gates count as the worst score: {some(late)}.")
    if result.counts["skipped"]:
        result.notes.append(f"Skipped {count(result.counts['skipped'], 'case')} already voided.")
    return result
