"""Files of outcomes and of predictions."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean, median
from typing import Any

from ledger.core import events as ev
from ledger.core import values
from ledger.errors import InputError
from ledger.files import cells, forecastbench
from ledger.files.dates import Dates
from ledger.files.formats import Input
from ledger.files.options import Reading
from ledger.files.table import Table, load
from ledger.workflow.inputs import Outcomes, Predictions, Rows

OUTCOME_FIELDS = ("id", "outcome", "resolved_on")
PREDICTION_FIELDS = ("id", "probability", "probabilities", "prediction", "confidence", "rationale", "cites")


def _ids(table: Table) -> list[str]:
    return table.filled("id", table.parse("id", table.need("id", ' or --set id="{a}-{b}"'), cells.label))


def outcomes_in(table: Table, ids: list[str], dates: Dates) -> Outcomes:
    column, days = table.need("outcome"), table.optional("resolved_on", dates.day)

    def read(row: int, spec: ev.Declared) -> tuple[Any, str | None]:
        try:
            if spec.kind == "categorical":
                return cells.option(column[row], spec.options), days[row]
            return (cells.truth if spec.kind == "binary" else cells.anything)(column[row]), days[row]
        except ValueError as error:
            raise table.fail(row, "outcome", error, "invalid-value") from None

    return Rows(ids, read, table.place, "outcome", table.reading.skip_unknown, notes=table.sheet.notes)


def read_outcomes(source: Input, reading: Reading) -> Outcomes:
    sheet = load(source, reading, OUTCOME_FIELDS)
    if published := forecastbench.recognise(sheet, "resolutions"):
        sheet = forecastbench.outcomes(sheet, reading.score_unresolved)
    elif reading.score_unresolved:
        raise InputError("--score-unresolved is for ForecastBench's resolution files, and this is not one.")
    table = Table(sheet, reading)
    rows = outcomes_in(table, _ids(table), Dates([table.raw("resolved_on")], reading.date_order, reading.timezone))
    if published:
        rows.skip_unknown, rows.published = True, True
        rows.edition_of = None if reading.where else f"{published}/"
    return rows


def read_predictions(source: Input, reading: Reading) -> Predictions:
    sheet = load(source, reading, PREDICTION_FIELDS)
    if published := forecastbench.recognise(sheet, "forecasts"):
        sheet = forecastbench.forecasts(sheet)
    table = Table(sheet, reading)
    ids = _ids(table)
    columns = {name: table.raw(name) for name in ("probability", "probabilities", "prediction")}
    if not any(columns.values()):
        table.need("probability", ', or for options --set probabilities=\'{{"x": {a}, "y": {b}}}\'')
    parsers: dict[str, Any] = {"confidence": lambda cell: cells.number(cell, reading.percent)}
    parsers |= {"rationale": cells.text, "cites": cells.listing}
    extras = {n: table.optional(n, parse, "invalid-value") for n, parse in parsers.items() if table.raw(n)}

    def read(row: int, spec: ev.Declared) -> dict[str, Any] | None:
        field = values.FIELD_OF[spec.kind]
        name = field if columns.get(field) else "prediction"
        column = columns[name]
        try:
            if column is None:
                name = next(name for name, other in columns.items() if other)
                wanted = "prediction" if spec.kind == "custom" else field
                raise ValueError(f'case "{spec.case}" is {spec.kind}, so it needs a column "{wanted}"')
            value = _value(column[row], spec, reading.percent)
        except ValueError as error:
            raise table.fail(row, name, error, "invalid-value") from None
        if value is None:
            return None
        return {field: value} | {name: cell for name, column in extras.items() if (cell := column[row]) is not None}

    field = next(name for name, column in columns.items() if column)
    rows = Rows(ids, read, table.place, field, reading.skip_unknown or bool(published), notes=sheet.notes)
    if reading.percent and columns["probability"] and all(map(_small, columns["probability"])):
        sheet.notes.append("Warning: with --percent, no probability in this file is above 1%.")
    rows.cites = "cites" in extras
    if published and not reading.aggregate and len(set(ids)) < len(ids):
        raise InputError(f"{sheet.name} has several forecasts for one question. Pass --aggregate median.")
    return _aggregated(rows, reading.aggregate) if reading.aggregate else rows


def _small(cell: Any) -> bool:
    with suppress(ValueError):
        return (cells.number(cell, percent=True) or 0) <= 0.01
    return False


def _value(cell: Any, spec: ev.Declared, percent: bool) -> Any:
    if spec.kind != "categorical":
        return cells.number(cell, percent) if spec.kind == "binary" else cells.anything(cell)
    shares = cells.structure(cell)
    if not isinstance(shares, Mapping):
        if cells.is_nothing(cells.text(cell)):
            return None
        raise ValueError(f'give an object by option, such as {{"{spec.options[0]}": 0.6, ...}}')
    found = {cells.option(name, spec.options): cells.number(p, percent) for name, p in shares.items()}
    if problem := values.prediction_problem(spec, found if len(found) == len(shares) else None):
        raise ValueError(problem)
    return found


def _aggregated(rows: Predictions, how: str) -> Predictions:
    """One prediction for each case, from all its rows. Options' medians are scaled to sum to 1."""
    if how not in ("median", "mean"):
        raise InputError("aggregate is median or mean.")
    middle: Any = median if how == "median" else fmean
    members = defaultdict(list)
    for row, name in enumerate(rows.ids):
        members[name].append(row)
    ids = list(members)

    def place(at: int, field: str) -> str:
        return rows.place(members[ids[at]][0], field)

    def read(at: int, spec: ev.Declared) -> dict[str, Any] | None:
        field = values.FIELD_OF[spec.kind]
        found = [fields[field] for row in members[ids[at]] if (fields := rows.read(row, spec))]
        if not found:
            return None
        if spec.kind == "binary":
            return {field: middle(found), "meta": {"aggregate": how, "of": len(found)}}
        shares = {option: middle([each[option] for each in found]) for option in spec.options}
        if not (total := sum(shares.values())):
            raise InputError(f"these predictions have no {how}. Drop --aggregate.").at(place(at, rows.field))
        return {field: {o: p / total for o, p in shares.items()}, "meta": {"aggregate": how, "of": len(found)}}

    return Rows(ids, read, place, rows.field, rows.skip_unknown, notes=rows.notes)
