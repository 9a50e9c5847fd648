"""Files of cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any, get_args

from ledger import jsontext
from ledger.core.events import Kind
from ledger.errors import InputError, count, some
from ledger.files import cells, forecastbench
from ledger.files.answers import outcomes_in
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.table import Table, load
from ledger.workflow.inputs import Cases
from ledger.workflow.sources import content_id

FIELDS = (
    *("id", "question", "cutoff", "resolves", "query", "options", "kind"),
    *("group", "cluster", "split", "outcome", "resolved_on"),
)
KINDS = get_args(Kind)


@dataclass(frozen=True)
class Layout:
    """What `declare` is told about a file's columns, and the tag that the plan needs."""

    split: str | None
    show: Sequence[str]
    tag: Sequence[str]
    lead_days: int | None
    planned_tag: str | None


def read_cases(source: Input, reading: Reading, layout: Layout) -> Cases:
    sheet = load(source, reading, FIELDS, [*layout.show, *layout.tag])
    show, tag, earlier = list(layout.show), list(layout.tag), None
    if due := forecastbench.recognise(sheet, "questions"):
        sheet, earlier = forecastbench.cases(sheet), forecastbench.day_before(due)
        show, tag = [*forecastbench.SHOWN, *show], [*forecastbench.TAGS, *tag]
    table = Table(sheet, reading)
    if layout.planned_tag and layout.planned_tag not in tag and table.title(layout.planned_tag):
        tag.append(layout.planned_tag)
    dates = Dates(map(table.raw, ("cutoff", "resolves", "resolved_on")), reading.date_order, reading.timezone)
    questions = table.filled("question", table.parse("question", table.need("question", " or --set"), cells.text))
    resolves = table.optional("resolves", dates.day)
    cutoffs = _cutoffs(table, dates, resolves, layout.lead_days)
    if (given := table.raw("id")) is None:
        ids = [*map(content_id, questions, cutoffs)]
    else:
        ids = table.filled("id", table.parse("id", given, cells.label))
    options = table.optional("options", cells.listing)
    required: dict[str, list[Any]] = {
        "case": ids,
        "question": questions,
        "cutoff": cutoffs,
        "split": _splits(table, layout.split),
        "kind": [
            k or ("categorical" if o else "binary") for k, o in zip(table.optional("kind", _kind), options, strict=True)
        ],
    }
    optional: dict[str, list[Any]] = {
        "resolves": resolves,
        "options": options,
        "queries": table.optional("query", _queries),
        "group": table.optional("group", cells.label),
        "cluster": table.optional("cluster", cells.label),
        "context": _kept(table, show, _shown),
        "tags": _kept(table, tag, lambda cell: cells.label(cells.text(cell))),
    }
    fields = [dict(zip(required, row, strict=True)) for row in zip(*required.values(), strict=True)]
    for name, column in optional.items():
        for case, value in zip(fields, column, strict=True) if any(column) else ():
            if value:
                case[name] = value
    outcomes = outcomes_in(table, ids, dates) if table.raw("outcome") else None
    kept = table.used - {None if outcomes else table.title("resolved_on")}
    dropped = [] if due else [title for title in sheet.columns if title not in kept]
    notes = sheet.notes + [f"Dropped the columns {some(dropped, 30)}. Keep one with --show or --tag."] * bool(dropped)
    if outcomes:
        outcomes.notes = []
    return Cases(fields, table.place, outcomes, notes, {"dropped": dropped}, earlier)


def _cutoffs(table: Table, dates: Dates, resolves: list[str | None], lead_days: int | None) -> list[str]:
    if lead_days is not None:
        if table.raw("cutoff") is not None:
            raise InputError(f"{table.sheet.name} has a cutoff already. Drop --lead-days, or pass --map cutoff=")
        table.need("resolves", ", since --lead-days counts back from it")
        return table.parse("resolves", table.filled("resolves", resolves), cache(lambda day: _before(day, lead_days)))
    moments = table.filled("cutoff", table.parse("cutoff", table.need("cutoff", " or --lead-days N"), dates.read))
    if timed := sum(isinstance(moment, datetime) for moment in moments):
        note = f"{count(timed, 'cutoff')} had a time of day, and became the last UTC day completed by then."
        table.sheet.notes.append(note)
    return table.parse("cutoff", moments, cache(lambda m: _before(m.isoformat()[:10], isinstance(m, datetime))))


def _before(day: str, days: int) -> str:
    try:
        return (date.fromisoformat(day) - timedelta(days)).isoformat()
    except OverflowError:
        raise ValueError(f"there is no date {days} days before {day}") from None


def _splits(table: Table, split: str | None) -> list[str]:
    column = table.optional("split", cells.label)
    for row, name in enumerate(column if split else ()):
        if name not in (None, split):
            problem = (
                f'this row is in "{name}", not "{split}". Pass --where split={split}, or --map split= to ignore it'
            )
            raise table.fail(row, "split", problem)
    names = [name or split or "test" for name in column]
    if not split and any(column) and None in column:
        where = f"{count(column.count(None), 'row')}, first at {table.place(column.index(None), 'split')}"
        table.sheet.notes.append(f'Warning: the split is empty, and so "test", in {where}.')
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise table.fail(
                names.index(name), "split", f'"{name}" and "{first}" would be two splits. Spell them alike'
            )
        if name.casefold().partition("-")[0] in ("train", "dev") and not name.startswith(("train", "dev")):
            raise table.fail(names.index(name), "split", f'"{name}" would be held out. Write it in lower case')
    return names


def _kind(cell: Any) -> str | None:
    kind = (cells.text(cell) or "").casefold()
    if kind not in ("", *KINDS):
        raise ValueError(f'"{kind:.40}" is not one of {", ".join(KINDS)}. Pass --map kind= to ignore this column')
    return kind or None


def _queries(cell: Any) -> tuple[str, ...] | None:
    found = cells.listing(cell, None)
    return found if not found or len(found) == 1 else tuple(dict.fromkeys(found))


def _shown(cell: Any) -> Any:
    return cells.text(cell) if isinstance(cell, str | date) else jsontext.plain(cell)


def _kept(table: Table, names: Sequence[str], parse: Any) -> list[dict[str, Any] | None]:
    if not names:
        return []
    secret = [name for field in ("outcome", "resolved_on") for name in table.sources(field)]
    columns = {}
    for name in names:
        if any(_overlaps(table, name, other) for other in secret):
            raise InputError(f'"{name}" belongs to the outcome, which is sealed. It cannot be shown or tagged.')
        columns[name] = table.parse(name, table.column(name), parse)
    rows = zip(*columns.values(), strict=True)
    return [
        {name: value for name, value in zip(columns, row, strict=True) if value is not None} or None for row in rows
    ]


def _overlaps(table: Table, one: str, other: str) -> bool:
    """Whether two names, which may be dotted paths, reach the same value or one holds the other."""
    if table.title(one) != table.title(other):
        return False
    return all(a == b for a, b in zip(one.split(".")[1:], other.split(".")[1:], strict=False))
