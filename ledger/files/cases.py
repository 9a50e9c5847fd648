"""Files of cases: each row's fields, its shown and tagged columns, and its split."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

from ledger.files import cleanup, forecastbench
from ledger.files.dates import Dates, Moment
from ledger.files.ids import content_id
from ledger.files.loading import load_sheet
from ledger.files.outcomes import Outcomes, is_outcome_column, parse_outcomes
from ledger.files.table import Table
from ledger.kernel import events as ev
from ledger.kernel import formats, jsontext
from ledger.kernel import tags as built_in_tags
from ledger.kernel.errors import InputError
from ledger.kernel.fields import ExclusionName, KindName, LeftOut
from ledger.kernel.state import State, group_name, is_known_after, role_of
from ledger.kernel.text import count, some
from ledger.results import Notes
from ledger.scoring import cells
from ledger.scoring.cells import Cells
from ledger.scoring.kinds import KINDS, default_kind
from ledger.settings.files import Reading
from ledger.settings.model import Input
from ledger.store.case_ids import id_at

FIELDS = (
    "id",
    "question",
    "cutoff",
    "resolves",
    "query",
    "options",
    "low",
    "high",
    "levels",
    "kind",
    "group",
    "cluster",
    "split",
    "outcome",
    "resolved_on",
)
STRADDLING_SPLIT = "dev-straddle"  # of the groups that --split-at can put on neither side
_IGNORE_SPLIT_COLUMN = "--map split= to ignore it"


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What `declare` is told about a file's columns."""

    split: str | None
    show: Sequence[str]
    tag: Sequence[str]
    lead_days: Sequence[int]
    split_at: str | None = None
    delay: timedelta | None = None  # from the day on which a case resolves until its outcome is known


@dataclass(kw_only=True)
class Cases:
    """What a file of cases holds. Its outcomes are read last, so that they have no say in what is left out."""

    table: Table
    specs: dict[int, ev.Declared]  # by row
    has_outcomes: bool
    dates: Dates
    hint: str  # for the message about an outcome that cannot be read
    left_out: list[LeftOut]
    dropped: list[str]  # the file's columns that are not kept
    # A cutoff that depends on the day of reading. A case already declared with this one keeps it.
    earlier_cutoff: str | None

    def leave_out(self, rows: Sequence[int], option: ExclusionName, field: str) -> list[str]:
        """Drop and count these rows, and return their ids. The other rows get new indexes.

        Where --lead-days has made copies of a row, all of them must be given.
        """
        ids = list(dict.fromkeys(self.specs[row].case for row in rows))
        in_the_file = len(rows) // self.table.invalid.copies
        self.left_out.append(LeftOut(option=option, column=field, rows=in_the_file, by_outcome=False))
        if rows:
            gone = set(rows)
            kept = [row for row in range(self.table.size) if row not in gone]
            self.specs = {new: self.specs[old] for new, old in enumerate(kept) if old in self.specs}
            self.table.drop(rows)
        return ids

    def read_outcomes(self) -> Outcomes | None:
        """Return the outcomes of the rows that are left. A row whose `resolved_on` is invalid loses its case."""
        if not self.has_outcomes:
            return None
        ids = [self.specs[row].case if row in self.specs else "" for row in range(self.table.size)]
        outcomes = parse_outcomes(self.table, ids, self.dates, self.hint)
        self.specs = {row: self.specs[row] for row in self.table.invalid.valid_rows()}
        return outcomes


def read_cases(source: Input, reading: Reading, layout: Layout, state: State, check: Callable[[Cases], None]) -> Cases:
    """`check` raises for a case that cannot be declared. It is given parts of a large file, as that is read."""
    more = [*layout.show, *layout.tag]
    sheet = load_sheet(source, reading, FIELDS, lambda part: check(_cases_in(part, layout, state, None)), more)
    due = forecastbench.recognise(sheet, "questions")
    if due:
        sheet = forecastbench.cases(sheet)
        layout = replace(layout, show=[*forecastbench.SHOWN, *layout.show], tag=[*forecastbench.TAGS, *layout.tag])
    return _cases_in(Table(sheet, reading), layout, state, due)


def _cases_in(table: Table, layout: Layout, state: State, due: str | None) -> Cases:
    """`due` is the day of a round of ForecastBench."""
    sheet = table.sheet
    reading = table.reading
    shown = list(layout.show)
    tagged = list(layout.tag)
    if len(layout.lead_days) > 1:
        # The copies share their shown columns, so those must hold nothing that was learned after the first cutoff.
        table.repeat(len(layout.lead_days))
    planned_tag = state.plan.average_over
    if planned_tag and planned_tag not in tagged and _keeps_planned_tag(table, planned_tag, state):
        tagged.append(planned_tag)
        sheet.notes.info(f'Kept the column "{planned_tag}" as a tag, which is public, since the plan averages over it.')

    dates = Dates(map(table.raw, ("cutoff", "resolves", "resolved_on")), reading.date_order, reading.timezone)
    specs = _assign_splits(
        table, _parse_cases(table, dates, layout, shown, tagged, state), layout.split, layout.split_at
    )
    hint = ""
    if table.has("low") and table.has("high") and not table.has("kind") and not table.is_explicit("low"):
        hint = "If low and high are the ranges of numeric cases, those need --set kind=numeric."
    has_outcomes = bool(table.raw("outcome"))
    left_out = _left_out(table)

    kept = set(table.used)
    if not has_outcomes:  # its dates were read, but with no outcomes it is not recorded
        kept -= {table.title("resolved_on")}
    dropped = [] if due else [title for title in sheet.columns if title not in kept]
    if dropped:
        sheet.notes.info(f"Dropped the columns {some(dropped, 30)}. Keep one with --show or --tag.")
    if hint:
        sheet.notes.info(hint)
    return Cases(
        table=table,
        specs=specs,
        has_outcomes=has_outcomes,
        dates=dates,
        hint=hint,
        left_out=left_out,
        dropped=dropped,
        earlier_cutoff=forecastbench.day_before(due) if due else None,
    )


def _left_out(table: Table) -> list[LeftOut]:
    """Return what is recorded about each filter, and warn of one that picks cases by their outcome."""
    left_out = []
    for filter, rows in table.filtered:
        by_outcome = is_outcome_column(table, filter.column)
        left_out.append(LeftOut(option=filter.option, column=filter.column, rows=rows, by_outcome=by_outcome))
        if by_outcome and filter.option == "where":
            table.sheet.notes.warn(
                "--where picks these cases by their outcome, and the order of cases is public, "
                "so it gives the sealed outcomes away. Declare them all at once, in a new ledger."
            )
        elif by_outcome:
            table.sheet.notes.warn(
                "--where-not picks these cases by their outcome, which can flatter a score and give outcomes away. "
                "Annulled and open questions need no filter."
            )
    return left_out


def _keeps_planned_tag(table: Table, tag: str, state: State) -> bool:
    """Return whether to keep a column unasked, as the tag that the plan averages over. A built-in tag may serve."""
    if not table.title(tag):
        return False
    if tag not in built_in_tags.BUILT_IN or tag in state.tag_names:
        return True
    is_the_field = tag in FIELDS and table.sources(tag) == [tag]
    return not state.cases and not is_the_field


def _parse_cases(
    table: Table, dates: Dates, layout: Layout, shown: list[str], tagged: list[str], state: State
) -> dict[int, ev.Declared]:
    """Return the case of each valid row, by index. Their splits are assigned later."""
    options = _options(table)  # first, while no row has been rejected for another cell
    questions = table.reject_empty(
        "question", table.parse("question", table.require("question", " or --set"), cells.text)
    )
    resolves = table.optional("resolves", dates.day)
    cutoffs = _cutoffs(table, dates, resolves, layout.lead_days)
    if len(layout.lead_days) > 1:
        question_ids = _ids(table, questions, table.reject_empty("resolves", resolves))
        ids = [id_at(name, cutoff) for name, cutoff in zip(question_ids, cutoffs, strict=True)]
    else:
        ids = _ids(table, questions, cutoffs)
    known_on = table.parse("resolves", resolves, cache(lambda day: _known_on(day, layout.delay)))
    kinds = _kinds(table, options)
    scales = _scales(table, kinds)
    queries = table.optional("query", _parse_queries)
    groups = table.optional("group", cells.label)
    clusters = table.optional("cluster", cells.label)
    contexts = _kept_columns(table, shown, _parse_shown)
    label = cleanup.signed_label if state.created.format >= formats.SIGNED_TAGS else cells.label
    tags = _kept_columns(table, tagged, lambda cell: label(cells.text(cell)))
    return {
        row: ev.Declared(
            case=ids[row],
            question=questions[row],
            cutoff=cutoffs[row],
            split=layout.split or "test",
            kind=kinds[row],
            resolves=resolves[row],
            known_on=known_on[row],
            options=options[row] or (),
            low=scales[row].low,
            high=scales[row].high,
            levels=scales[row].levels,
            queries=queries[row] or (),
            group=groups[row],
            cluster=clusters[row],
            context=contexts[row],
            tags=tags[row],
        )
        for row in table.invalid.valid_rows()
    }


def _options(table: Table) -> list[tuple[str, ...] | None]:
    """Return each row's options. No case has just one, so rows of a case that each give one have them all together."""
    options = table.optional("options", cleanup.string_list)
    single = {row: given[0] for row, given in enumerate(options) if given is not None and len(given) == 1}
    if not single:
        return options
    if table.sheet.is_part:
        raise InputError("the rest of the file may have more options.")
    if table.invalid.count:
        raise InputError(f"{table.invalid.first.message} Its case would lack an option, so it cannot be skipped.")

    # These cells may not be valid. Such a row still gives its option, and is rejected afterwards.
    columns = (
        [table.raw("id")] if table.sources("id") else [table.raw(name) for name in ("question", "cutoff", "resolves")]
    )
    rows_of_case = defaultdict(list)
    for row in single:
        rows_of_case[tuple(str(column[row]).strip() for column in columns if column is not None)].append(row)
    orders: dict[tuple[str, ...], None] = {}
    for rows in rows_of_case.values():
        gathered = tuple(dict.fromkeys(single[row] for row in rows))
        orders[gathered] = None
        for row in rows:
            options[row] = gathered
    _explain_order(list(orders), table.sheet.notes)
    return options


def _explain_order(orders: list[tuple[str, ...]], notes: Notes) -> None:
    """Rows are often sorted by name or by probability, and then do not give the order that the options have."""
    advice = 'The metric rps goes by that order. To give another, pass --set options="A|B|C" in place of --map.'
    notes.info(f"Gathered each case's options in the order of its rows, as in {some(orders[0], 10)}. {advice}")
    if len({frozenset(order) for order in orders}) < len({min(order, order[::-1]) for order in orders}):
        notes.warn("cases that have the same options list them in different orders, so rps would not be right for all.")


def _known_on(resolves: str | None, delay: timedelta | None) -> str | None:
    if resolves is None or delay is None:
        return None
    return _add_days(resolves, delay.days)


def _kinds(table: Table, options: list[tuple[str, ...] | None]) -> list[KindName]:
    """Return each row's kind. Columns that are only named low and high, as prices are, do not make a case numeric."""
    named = table.optional("kind", _parse_kind)
    lows = table.require("low") if table.is_explicit("low") else [None] * table.size
    kinds = []
    for kind, its_options, low in zip(named, options, lows, strict=True):
        has_range = low is not None and not cells.is_null(str(low).strip() or None)
        kinds.append(kind or default_kind(has_options=its_options is not None, has_range=has_range))
    return kinds


class _Scale(NamedTuple):
    low: float | None = None
    high: float | None = None
    levels: tuple[float, ...] = ()


def _scales(table: Table, kinds: list[KindName]) -> list[_Scale]:
    """Return each row's range and levels. These cells are not read in the rows of kinds that have no range."""
    with_a_range = [KINDS[kind].has_range for kind in kinds]
    if not any(with_a_range):
        return [_Scale()] * table.size

    def read(field: str, column: list[Any], parse: Callable[[Any], Any]) -> list[Any]:
        cells_to_read = [cell if is_read else None for cell, is_read in zip(column, with_a_range, strict=True)]
        return table.parse(field, cells_to_read, parse)

    def read_end(field: str) -> list[Any]:
        reader = Cells(lone_signs=table.lone_signs_of(field))
        return read(field, table.require(field, f" or --set {field}=NUMBER"), reader.quantity)

    lows = read_end("low")
    highs = read_end("high")
    levels = read("levels", table.raw("levels") or [None] * table.size, _parse_levels)
    return [_Scale(lows[row], highs[row], levels[row] or KINDS[kind].default_levels) for row, kind in enumerate(kinds)]


def _parse_levels(cell: Any) -> tuple[float, ...]:
    """Return the quantile levels, sorted. In a string with no "|", commas or spaces separate them."""
    if cells.is_empty(cell):
        return ()
    given = cleanup.unpack(cell)
    if isinstance(given, str) and "|" not in given:
        given = given.replace(",", " ").split()
    return tuple(sorted(Cells().level(level) for level in cells.items(given)))


def _ids(table: Table, questions: list[str], days: list[str]) -> list[str]:
    given = table.raw("id")
    if given is None:
        return [content_id(question, day) for question, day in zip(questions, days, strict=True)]
    return table.reject_empty("id", table.parse("id", given, cells.label))


def _cutoffs(table: Table, dates: Dates, resolves: list[str | None], lead_days: Sequence[int]) -> list[str]:
    """Return each row's cutoff. A file has few distinct days, so the result for each is cached."""
    if lead_days:
        if table.raw("cutoff") is not None:
            raise InputError(f"{table.sheet.name} has a cutoff already. Drop --lead-days, or pass --map cutoff=")
        table.require("resolves", ", since --lead-days counts back from it")
        # By now, the table has each row once for each lead.
        days_and_steps = list(zip(table.reject_empty("resolves", resolves), cycle(-lead for lead in lead_days)))
        return table.parse("resolves", days_and_steps, cache(lambda pair: _add_days(*pair)))
    moments = table.reject_empty(
        "cutoff", table.parse("cutoff", table.require("cutoff", " or --lead-days N"), dates.read)
    )
    if timed := [moment for moment in moments if isinstance(moment, datetime)]:
        table.sheet.notes.info(
            f"{count(len(timed), 'cutoff')} had a time of day, and became the last UTC day completed by then."
        )
        if all(moment.time() == time() for moment in timed):
            table.sheet.notes.info("All were at midnight. If they stand for whole days, write them as YYYY-MM-DD.")
    return table.parse("cutoff", moments, cache(_last_whole_day))


def _last_whole_day(moment: Moment) -> str:
    """A time is taken for the moment of the forecast, so its own day, which had not ended, would show the future.

    A midnight with no zone has been read as a plain date. But a Unix time always has a zone, so cutoffs that pandas
    writes to JSON fall back by a day, unless it is given `date_format="iso"`.
    """
    if isinstance(moment, datetime):
        return _add_days(moment.date().isoformat(), -1)
    return moment.isoformat()


def _add_days(day: str, days: int) -> str:
    try:
        return (date.fromisoformat(day) + timedelta(days)).isoformat()
    except OverflowError:
        direction = "after" if days > 0 else "before"
        raise ValueError(f"there is no date {count(abs(days), 'day')} {direction} {day}") from None


def _parse_kind(cell: Any) -> KindName | None:
    text = cells.text(cell)
    if text is None:
        return None
    for name in KINDS:
        if name == text.casefold():
            return name
    raise ValueError(f'"{text:.40}" is not one of {", ".join(KINDS)}. Pass --map kind= to ignore this column')


def _parse_queries(cell: Any) -> tuple[str, ...] | None:
    """Return the distinct queries. A query may contain "|", so several need a list."""
    queries = cleanup.string_list(cell, separator=None)
    return None if queries is None else tuple(dict.fromkeys(queries))


def _parse_shown(cell: Any) -> Any:
    return cells.text(cell) if isinstance(cell, str | date) else jsontext.plain(cell)


def _kept_columns(table: Table, names: Sequence[str], parse: Callable[[Any], Any]) -> list[dict[str, Any] | None]:
    """Return for each row its non-empty cells in these columns, by name."""
    if not names:
        return [None] * table.size
    sealed = [*table.sources("outcome"), *table.sources("resolved_on")]
    columns = {}
    for name in names:
        if table.belongs_to(name, sealed):
            raise InputError(f'"{name}" belongs to the outcome, which is sealed. It cannot be shown or tagged.')
        columns[name] = table.parse(name, table.column(name), parse)
    kept = []
    for row in range(table.size):
        filled = {name: column[row] for name, column in columns.items() if column[row] is not None}
        kept.append(filled or None)
    return kept


# Splits


def _assign_splits(
    table: Table, specs: dict[int, ev.Declared], split: str | None, day: str | None
) -> dict[int, ev.Declared]:
    """Return the same cases, each in its split: from the file's column, from --split, or by the `day` of --split-at."""
    named = table.optional("split", cells.label)
    specs = {row: specs[row] for row in table.invalid.valid_rows()}
    names = _splits_by_name(table, specs, named, split) if day is None else _splits_by_time(table, specs, named, day)
    return {row: spec if spec.split == names[row] else replace(spec, split=names[row]) for row, spec in specs.items()}


def _splits_by_name(
    table: Table, specs: dict[int, ev.Declared], named: list[str | None], split: str | None
) -> dict[int, str]:
    """Return each row's split, from --split or else from `named`, which is the file's column."""
    if split:
        names = dict.fromkeys(specs, split)
        _require_agreement(table, named, names, f"Pass --where split={split}, or {_IGNORE_SPLIT_COLUMN}")
    else:
        names = {row: named[row] or "test" for row in specs}
        gaps = [row for row in specs if named[row] is None]
        if 0 < len(gaps) < len(specs):
            where = f"{count(len(gaps), 'row')}, first at {table.place(gaps[0], 'split')}"
            table.sheet.notes.warn(f'the split is empty, and so "test", in {where}.')

    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names.values()):
        first = spellings.setdefault(name.casefold(), name)
        if first != name:
            problem = f'"{name}" and "{first}" would be two splits. Spell them alike'
        elif role_of(name) != role_of(name.casefold()):
            problem = f'"{name}" would be held out. Write it in lower case'
        else:
            continue
        raise table.error(next(row for row in names if names[row] == name), "split", problem)
    return names


def _splits_by_time(table: Table, specs: dict[int, ev.Declared], named: list[str | None], day: str) -> dict[int, str]:
    """Return each row's split: test if its group's cutoffs are all after `day`, train if the group resolves by then."""
    rows_of_group = defaultdict(list)
    for row, spec in specs.items():
        rows_of_group[group_name(spec)].append(row)
    names: dict[int, str] = {}
    for rows in rows_of_group.values():
        group = [specs[row] for row in rows]
        if all(spec.cutoff > day for spec in group):
            name = "test"
        elif all(spec.resolves is not None and not is_known_after(spec, day) for spec in group):
            name = "train"
        else:
            name = STRADDLING_SPLIT
        names |= dict.fromkeys(rows, name)
    _require_agreement(table, named, names, f"Drop --split-at to follow the column, or pass {_IGNORE_SPLIT_COLUMN}")
    return names


def _require_agreement(table: Table, named: list[str | None], chosen: dict[int, str], advice: str) -> None:
    for row in sorted(chosen):
        if named[row] not in (None, chosen[row]):
            raise table.error(row, "split", f'this row is in "{named[row]}", not "{chosen[row]}". {advice}')
