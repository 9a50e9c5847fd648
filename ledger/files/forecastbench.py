"""ForecastBench's question, resolution and forecast sets as published, turned into plain rows.

A case's id is ROUND/SOURCE/ID for a market, and ROUND/SOURCE/ID/DATE for each horizon of a dataset
question. Its group leaves out the round, since a market that recurs is the same question.

In a question set, a market is a question with no `resolution_dates`. In the other files a market's rows can look
just like a dataset's, so there it is a question of a source whose markets the ledger has.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

from ledger.files.dates import Dates
from ledger.files.sheet import BadRow, RowNumber, Sheet, from_objects
from ledger.kernel.errors import InputError
from ledger.kernel.text import count
from ledger.results import Notes
from ledger.store.index import Scope
from ledger.store.session import Session
from ledger.store.workspace import Workspace, today

SHOWN = ("background", "resolution_criteria", "market_info_resolution_criteria", "reference_value", "reference_note")
TAGS = ("family", "source", "market_price")
_COMMANDS = {"questions": "declare", "resolutions": "seal, reveal or correct", "forecasts": "predict"}


def recognise(sheet: Sheet, wanted: str) -> str | None:
    """Return the round's due date if this is one of ForecastBench's files. Refuse one for another command."""
    envelope = sheet.envelope
    kind = next((kind for kind in _COMMANDS if isinstance(envelope.get(kind), list)), None)
    if kind is None or "forecast_due_date" not in envelope or not {"source", "id"} <= sheet.columns.keys():
        return None
    if kind != wanted:
        raise InputError(f"{sheet.name} holds ForecastBench {kind}, not {wanted}. Give it to {_COMMANDS[kind]}.")
    try:
        return date.fromisoformat(envelope["forecast_due_date"]).isoformat()
    except (TypeError, ValueError):
        raise InputError(f"{sheet.name}: its forecast_due_date is not a date. Get the file again.") from None


def day_before(day: str) -> str:
    return (date.fromisoformat(day) - timedelta(1)).isoformat()


class _Question(NamedTuple):
    """A row of any of the three files."""

    number: RowNumber
    key: str
    row: dict[str, Any]

    def case_id(self, due: str, markets: Collection[str]) -> str:
        """Return the case of a row of resolutions or forecasts, which is about one horizon. `markets` are sources."""
        if self.source in markets:
            return f"{due}/{self.key}"
        return f"{due}/{self.key}/{self.resolution_date}"

    @property
    def source(self) -> str:
        return str(self.row["source"])

    @property
    def resolution_date(self) -> str:
        return str(self.row.get("resolution_date"))

    @property
    def is_resolved(self) -> bool:
        return self.row.get("resolved") is True


def _questions(sheet: Sheet) -> Iterator[_Question]:
    """Yield the rows, except combination questions. Those have a list for an id, and are not scored."""
    for number, *cells in zip(sheet.numbers, *sheet.columns.values(), strict=True):
        row = {name: None if cell == "N/A" else cell for name, cell in zip(sheet.columns, cells, strict=True)}
        if not isinstance(row["id"], list):
            yield _Question(number, f"{row['source']}/{row['id']}", row)


def _market_sources(questions: list[_Question], due: str, workspace: Workspace) -> set[str]:
    """Return the sources whose questions the ledger has as markets.

    A market is declared with no day in its id or its group. --set may have replaced one of the two.
    """
    sources = {question.key: question.source for question in questions}
    with Session(
        workspace, Scope(cases=[f"{due}/{key}" for key in sources], groups=sources), writable=False
    ) as session:
        state = session.state
    return {source for key, source in sources.items() if key in state.groups or f"{due}/{key}" in state.cases}


def _converted_sheet(original: Sheet, rows: list[tuple[RowNumber, dict[str, Any]]], note: str) -> Sheet:
    """Return a sheet of the converted rows, each under the number of the row that it was made from."""
    sheet = from_objects(original.name, [row for _, row in rows], [number for number, _ in rows])
    sheet.malformed = original.malformed
    sheet.notes = Notes(original.notes)
    sheet.notes.info(f"Read as ForecastBench's {note}")
    return sheet


def _fill_in_dates(text: Any, due: str, day: Any) -> Any:
    if not isinstance(text, str):
        return text
    return text.replace("{forecast_due_date}", due).replace("{resolution_date}", str(day or "the resolution date"))


def _closing_day(row: dict[str, Any]) -> str:
    """Return a market's scheduled closing day. The day on which it really resolved could give its outcome away."""
    try:
        return Dates([], None, "UTC").day(row.get("market_info_close_datetime")) or ""
    except ValueError as error:
        raise ValueError(f'column "market_info_close_datetime": {error}') from None


def _horizons(row: dict[str, Any]) -> list[Any]:
    days = row.get("resolution_dates") or []
    if not isinstance(days, list):
        raise ValueError('column "resolution_dates": this is not a list of dates')
    return days


def cases(sheet: Sheet) -> Sheet:
    """Convert a question set to a sheet of cases."""
    due = sheet.envelope["forecast_due_date"]
    cutoff = due if due < today() else day_before(due)  # a day that has not ended cannot be searched
    found = []
    questions = list(_questions(sheet))
    for number, key, row in questions:
        try:
            horizons = _horizons(row)
            closes = _closing_day(row)
        except ValueError as error:
            sheet.malformed.append(BadRow(number, InputError(f"{sheet.name}, row {number}, {error}.")))
            continue
        market = not horizons
        value = row.get("freeze_datetime_value")
        meaning = row.get("freeze_datetime_value_explanation")
        for day in horizons or [None]:
            group = key if market else f"{key}/{day}"
            fields = dict.fromkeys(SHOWN) | {name: _fill_in_dates(cell, due, day) for name, cell in row.items()}
            fields |= {"id": f"{due}/{group}", "cutoff": cutoff, "group": group, "cluster": key}
            if market:
                fields |= {"family": "market", "resolves": closes if closes > due else None, "market_price": value}
            else:
                fields |= {"family": "dataset", "resolves": day, "market_price": None}
                fields |= {"reference_value": value, "reference_note": _fill_in_dates(meaning, due, day)}
            found.append((number, fields))
    note = f"questions due on {due}, with the cutoff {cutoff}."
    if combinations := len(sheet.numbers) - len(questions):
        note += f" Left out {count(combinations, 'combination question')}, which the benchmark no longer scores."
    return _converted_sheet(sheet, found, note)


def outcomes(sheet: Sheet, workspace: Workspace, score_unresolved: bool) -> Sheet:
    """Convert a resolution set to a sheet of outcomes."""
    due = sheet.envelope["forecast_due_date"]
    questions = list(_questions(sheet))
    markets = _market_sources(questions, due, workspace)
    rows_of_case = defaultdict(list)
    for question in questions:
        rows_of_case[question.case_id(due, markets)].append(question)
    found = []
    for name, rows in rows_of_case.items():
        latest = max(reversed(rows), key=lambda each: each.resolution_date)
        outcome = latest.row.get("resolved_to") if latest.is_resolved or score_unresolved else None
        resolved_on = None
        if latest.is_resolved:
            # Early editions repeat a resolved market at every horizon; the first is nearest to the real day.
            resolved_on = min(each.resolution_date for each in rows if each.is_resolved)
        found.append((latest.number, latest.row | {"id": name, "outcome": outcome, "resolved_on": resolved_on}))
    treatment = "scored against their price" if score_unresolved else "left unresolved"
    return _converted_sheet(sheet, found, f"resolutions, with open markets {treatment}.")


def forecasts(sheet: Sheet, workspace: Workspace) -> Sheet:
    """Convert a forecast set to a sheet of predictions."""
    due = sheet.envelope["forecast_due_date"]
    questions = list(_questions(sheet))
    markets = _market_sources(questions, due, workspace)
    found = []
    for question in questions:
        row = question.row
        name = question.case_id(due, markets)
        fields = {"id": name, "probability": row.get("forecast"), "rationale": row.get("reasoning")}
        found.append((question.number, row | fields))
    return _converted_sheet(sheet, found, "forecasts.")
