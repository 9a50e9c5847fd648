"""Files of cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

from ledger import cells, jsontext
from ledger.core import events as ev
from ledger.core.fields import KindName
from ledger.core.kinds import KINDS, default_kind
from ledger.core.state import role_of
from ledger.errors import InputError
from ledger.files import forecastbench, nested
from ledger.files.answers import outcomes_in
from ledger.files.dates import Dates, Moment
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.rows import Cases
from ledger.files.table import Table, load
from ledger.running.sources import content_id
from ledger.text import count, some

FIELDS = (
    "id",
    "question",
    "cutoff",
    "resolves",
    "query",
    "options",
    "kind",
    "group",
    "cluster",
    "split",
    "outcome",
    "resolved_on",
)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What `declare` is told about a file's columns."""

    split: str | None
    show: Sequence[str]
    tag: Sequence[str]
    lead_days: int | None


def read_cases(source: Input, reading: Reading, layout: Layout, planned_tag: str | None) -> Cases:
    """The tag that the plan averages over is kept without being asked for."""
    sheet = load(source, reading, FIELDS, [*layout.show, *layout.tag])
    shown = list(layout.show)
    tagged = list(layout.tag)
    due = forecastbench.recognise(sheet, "questions")
    if due:
        sheet = forecastbench.cases(sheet)
        shown = [*forecastbench.SHOWN, *shown]
        tagged = [*forecastbench.TAGS, *tagged]
    table = Table(sheet, reading)
    if planned_tag and planned_tag not in tagged and table.title(planned_tag):
        tagged.append(planned_tag)
        sheet.notes.info(f'Kept the column "{planned_tag}" as a tag, which is public, since the plan averages over it.')

    dates = Dates(map(table.raw, ("cutoff", "resolves", "resolved_on")), reading.date_order, reading.timezone)
    specs = _specs(table, dates, layout, shown, tagged)
    outcomes = None
    if table.raw("outcome"):
        outcomes = outcomes_in(table, [spec.case for spec in specs], dates)
        if table.is_filtered_on("outcome"):
            sheet.notes.warn(
                "--where picks these cases by their outcome, and the order of cases is public, "
                "so it gives the sealed outcomes away. Declare them all at once, in a new ledger."
            )

    kept = set(table.used)
    if outcomes is None:  # its dates were read, but with no outcomes it is not recorded
        kept -= {table.title("resolved_on")}
    dropped = [] if due else [title for title in sheet.columns if title not in kept]
    if dropped:
        sheet.notes.info(f"Dropped the columns {some(dropped, 30)}. Keep one with --show or --tag.")
    return Cases(
        specs=specs,
        place=table.place,
        outcomes=outcomes,
        notes=sheet.notes,
        dropped=dropped,
        earlier_cutoff=forecastbench.day_before(due) if due else None,
    )


def _specs(table: Table, dates: Dates, layout: Layout, shown: list[str], tagged: list[str]) -> list[ev.Declared]:
    questions = table.filled("question", table.parse("question", table.need("question", " or --set"), cells.text))
    resolves = table.optional("resolves", dates.day)
    cutoffs = _cutoffs(table, dates, resolves, layout.lead_days)
    ids = _ids(table, questions, cutoffs)
    options = table.optional("options", nested.listing)
    splits = _splits(table, layout.split)
    kinds = table.optional("kind", _kind)
    queries = table.optional("query", _queries)
    groups = table.optional("group", cells.label)
    clusters = table.optional("cluster", cells.label)
    contexts = _kept(table, shown, _shown)
    tags = _kept(table, tagged, _tag)
    return [
        ev.Declared(
            case=ids[row],
            question=questions[row],
            cutoff=cutoffs[row],
            split=splits[row],
            kind=kinds[row] or default_kind(has_options=options[row] is not None),
            resolves=resolves[row],
            options=options[row] or (),
            queries=queries[row] or (),
            group=groups[row],
            cluster=clusters[row],
            context=contexts[row],
            tags=tags[row],
        )
        for row in range(table.size)
    ]


def _ids(table: Table, questions: list[str], cutoffs: list[str]) -> list[str]:
    given = table.raw("id")
    if given is None:
        return [content_id(question, cutoff) for question, cutoff in zip(questions, cutoffs, strict=True)]
    return table.filled("id", table.parse("id", given, cells.label))


def _cutoffs(table: Table, dates: Dates, resolves: list[str | None], lead_days: int | None) -> list[str]:
    """A file has few distinct days, so each is worked out once."""
    if lead_days is not None:
        if table.raw("cutoff") is not None:
            raise InputError(f"{table.sheet.name} has a cutoff already. Drop --lead-days, or pass --map cutoff=")
        table.need("resolves", ", since --lead-days counts back from it")
        return table.parse("resolves", table.filled("resolves", resolves), cache(lambda day: _before(day, lead_days)))
    moments = table.filled("cutoff", table.parse("cutoff", table.need("cutoff", " or --lead-days N"), dates.read))
    if timed := [moment for moment in moments if isinstance(moment, datetime)]:
        table.sheet.notes.info(
            f"{count(len(timed), 'cutoff')} had a time of day, and became the last UTC day completed by then."
        )
    return table.parse("cutoff", moments, cache(_last_whole_day))


def _last_whole_day(moment: Moment) -> str:
    if isinstance(moment, datetime):
        return _before(moment.date().isoformat(), 1)
    return moment.isoformat()


def _before(day: str, days: int) -> str:
    try:
        return (date.fromisoformat(day) - timedelta(days)).isoformat()
    except OverflowError:
        raise ValueError(f"there is no date {count(days, 'day')} before {day}") from None


def _splits(table: Table, split: str | None) -> list[str]:
    column = table.optional("split", cells.label)
    if split:
        for row, name in enumerate(column):
            if name not in (None, split):
                advice = f"Pass --where split={split}, or --map split= to ignore it"
                raise table.fail(row, "split", f'this row is in "{name}", not "{split}". {advice}')
    elif any(column) and None in column:
        where = f"{count(column.count(None), 'row')}, first at {table.place(column.index(None), 'split')}"
        table.sheet.notes.warn(f'the split is empty, and so "test", in {where}.')
    names = [name or split or "test" for name in column]

    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        first = spellings.setdefault(name.casefold(), name)
        if first != name:
            raise table.fail(
                names.index(name), "split", f'"{name}" and "{first}" would be two splits. Spell them alike'
            )
        if role_of(name) != role_of(name.casefold()):
            raise table.fail(names.index(name), "split", f'"{name}" would be held out. Write it in lower case')
    return names


def _kind(cell: Any) -> KindName | None:
    text = cells.text(cell)
    if text is None:
        return None
    for name in KINDS:
        if name == text.casefold():
            return name
    raise ValueError(f'"{text:.40}" is not one of {", ".join(KINDS)}. Pass --map kind= to ignore this column')


def _queries(cell: Any) -> tuple[str, ...] | None:
    """Each once. A query may hold "|", so several need a list."""
    queries = nested.listing(cell, separator=None)
    return None if queries is None else tuple(dict.fromkeys(queries))


def _shown(cell: Any) -> Any:
    return cells.text(cell) if isinstance(cell, str | date) else jsontext.plain(cell)


def _tag(cell: Any) -> str | None:
    return cells.label(cells.text(cell))


def _kept(table: Table, names: Sequence[str], parse: Callable[[Any], Any]) -> list[dict[str, Any] | None]:
    """For each row, its filled cells in these columns, by name."""
    if not names:
        return [None] * table.size
    sealed = [*table.sources("outcome"), *table.sources("resolved_on")]
    columns = {}
    for name in names:
        if any(_overlaps(table, name, other) for other in sealed):
            raise InputError(f'"{name}" belongs to the outcome, which is sealed. It cannot be shown or tagged.')
        columns[name] = table.parse(name, table.column(name), parse)
    kept = []
    for row in range(table.size):
        filled = {name: column[row] for name, column in columns.items() if column[row] is not None}
        kept.append(filled or None)
    return kept


def _overlaps(table: Table, one: str, other: str) -> bool:
    """Whether two names, which may be dotted paths, reach the same value or one holds the other."""
    if table.title(one) != table.title(other):
        return False
    return all(a == b for a, b in zip(one.split(".")[1:], other.split(".")[1:], strict=False))
