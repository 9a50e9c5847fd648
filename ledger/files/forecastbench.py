"""ForecastBench's question, resolution and forecast sets as published, turned into plain rows.

A case's id is ROUND/SOURCE/ID for a market, and ROUND/SOURCE/ID/DATE for each horizon of a dataset
question. Its group leaves out the round, since a market that recurs is the same question.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from ledger.errors import InputError
from ledger.files.dates import Dates
from ledger.files.formats import Sheet, from_objects
from ledger.workflow.site import today

MARKETS = ("manifold", "metaculus", "infer", "polymarket")
SHOWN = ("background", "resolution_criteria", "market_info_resolution_criteria", "reference_value", "reference_note")
TAGS = ("family", "source", "market_price")
_COMMANDS = {"questions": "declare", "resolutions": "seal, reveal or correct", "forecasts": "predict"}


def recognise(sheet: Sheet, wanted: str) -> str | None:
    """The round's due date, if this is one of ForecastBench's files."""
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


def _rows(sheet: Sheet) -> Iterator[tuple[int, str, bool, dict[str, Any]]]:
    """Each row's number, question key, whether it is a market, and fields. Combinations are not scored."""
    for number, *cells in zip(sheet.numbers, *sheet.columns.values(), strict=True):
        row = {name: None if cell == "N/A" else cell for name, cell in zip(sheet.columns, cells, strict=True)}
        if not isinstance(row["id"], list):
            yield number, f"{row['source']}/{row['id']}", row["source"] in MARKETS, row


def _sheet(original: Sheet, rows: list[tuple[int, dict[str, Any]]], note: str) -> Sheet:
    sheet = from_objects(original.name, [row for _, row in rows], [number for number, _ in rows])
    sheet.notes = [*original.notes, f"Read as ForecastBench's {note}"]
    return sheet


def _filled(text: Any, due: str, day: Any) -> Any:
    if not isinstance(text, str):
        return text
    return text.replace("{forecast_due_date}", due).replace("{resolution_date}", str(day or "the resolution date"))


def _day(sheet: Sheet, number: int, time: Any) -> str:
    try:
        return Dates([], None, "UTC").day(time) or ""
    except ValueError as error:
        raise InputError(f'{sheet.name}, row {number}, column "market_info_close_datetime": {error}.') from None


def cases(sheet: Sheet) -> Sheet:
    due = sheet.envelope["forecast_due_date"]
    cutoff, found = due if due < today() else day_before(due), []
    for number, key, market, row in _rows(sheet):
        days = [None] if market else row.get("resolution_dates")
        if not isinstance(days, list):
            raise InputError(f'{sheet.name}, row {number}, column "resolution_dates": this is not a list of dates.')
        # The scheduled day. The one in the outcomes file is when it really resolved, which can give it away.
        closes = _day(sheet, number, row.get("market_info_close_datetime"))
        value, meaning = row.get("freeze_datetime_value"), row.get("freeze_datetime_value_explanation")
        for day in days:
            group = key if market else f"{key}/{day}"
            fields = dict.fromkeys(SHOWN) | {name: _filled(cell, due, day) for name, cell in row.items()}
            fields |= {"id": f"{due}/{group}", "cutoff": cutoff, "group": group, "cluster": key}
            if market:
                fields |= {"family": "market", "resolves": closes if closes > due else None, "market_price": value}
            else:
                fields |= {"family": "dataset", "resolves": day, "market_price": None}
                fields |= {"reference_value": value, "reference_note": _filled(meaning, due, day)}
            found.append((number, fields))
    return _sheet(sheet, found, f"questions due on {due}, with the cutoff {cutoff}.")


def _id(due: str, key: str, market: bool, row: dict[str, Any]) -> str:
    return f"{due}/{key}" if market else f"{due}/{key}/{row.get('resolution_date')}"


def outcomes(sheet: Sheet, score_unresolved: bool) -> Sheet:
    due = sheet.envelope["forecast_due_date"]
    days: dict[str, list[tuple[str, int, dict[str, Any]]]] = {}
    for number, key, market, row in _rows(sheet):
        days.setdefault(_id(due, key, market, row), []).append((str(row.get("resolution_date")), number, row))
    found = []
    for name, rows in days.items():
        _, number, row = max(rows, key=lambda item: item[:2])
        resolved = row.get("resolved") is True
        outcome = row.get("resolved_to") if resolved or score_unresolved else None
        # Early editions repeat a resolved market at every horizon; the first is nearest to the real day.
        day = min(day for day, _, other in rows if other.get("resolved") is True) if resolved else None
        found.append((number, row | {"id": name, "outcome": outcome, "resolved_on": day}))
    treatment = "scored against their price" if score_unresolved else "left unresolved"
    return _sheet(sheet, found, f"resolutions, with open markets {treatment}.")


def forecasts(sheet: Sheet) -> Sheet:
    due = sheet.envelope["forecast_due_date"]
    found = [
        (
            number,
            row
            | {"id": _id(due, key, market, row), "probability": row.get("forecast"), "rationale": row.get("reasoning")},
        )
        for number, key, market, row in _rows(sheet)
    ]
    return _sheet(sheet, found, "forecasts.")
